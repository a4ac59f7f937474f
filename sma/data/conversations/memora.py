# MOVED
from sma.data.conversations.public import load_memora as load_memora
