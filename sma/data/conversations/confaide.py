# MOVED
from sma.data.conversations.public import load_confaide as load_confaide
