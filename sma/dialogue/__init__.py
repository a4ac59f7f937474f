"""The long-term memory of a conversational agent."""

from sma.dialogue.items import Item, Narrative, Profile
from sma.dialogue.llm import LLM
from sma.dialogue.memory import ConversationMemory

__all__ = ["LLM", "ConversationMemory", "Item", "Narrative", "Profile"]
