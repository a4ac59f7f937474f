# MOVED
from sma.dialogue.store import StoredCore as StoredCore
