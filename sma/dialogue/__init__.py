"""The long-term memory of a conversational agent."""

from sma.dialogue.items import Added, Item, Narrative, Profile
from sma.dialogue.judgement import train_reward
from sma.dialogue.ledger import Event
from sma.dialogue.llm import LLM
from sma.dialogue.memory import ConversationMemory
from sma.dialogue.reward import RewardModel

__all__ = [
    "LLM",
    "Added",
    "ConversationMemory",
    "Event",
    "Item",
    "Narrative",
    "Profile",
    "RewardModel",
    "train_reward",
]
