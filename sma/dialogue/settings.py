# MOVED
from sma.dialogue.rules import DialogueSettings as DialogueSettings
