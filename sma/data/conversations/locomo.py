# MOVED
from sma.data.conversations.public import load_locomo as load_locomo
