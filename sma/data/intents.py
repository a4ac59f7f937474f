# MOVED
from sma.data.public import load_banking77 as load_banking77, load_intents as load_intents
