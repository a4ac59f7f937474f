# MOVED
from sma.data.conversations.written import load_chats as load_chats
