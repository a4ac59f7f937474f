# MOVED
from sma.data.conversations.public import load_prefeval as load_prefeval
