"""The long-term memory of a conversational agent."""

from sma.dialogue.items import Item, Narrative, Profile
from sma.dialogue.judgement.pairs import train_reward
from sma.dialogue.judgement.reward import RewardModel
from sma.dialogue.llm import LLM
from sma.dialogue.memory import ConversationMemory
from sma.dialogue.privacy.ledger import Event

__all__ = [
    "LLM",
    "ConversationMemory",
    "Event",
    "Item",
    "Narrative",
    "Profile",
    "RewardModel",
    "train_reward",
]
