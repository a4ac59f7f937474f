"""The texts of a history that a memory will encode."""

from sma.data.conversations.history import History
from sma.dialogue.models.reviser import shipped_reviser
from sma.dialogue.text.claims import claims
from sma.dialogue.text.words import sentences


def texts_of(*histories: History) -> list[str]:
    turns = [turn for history in histories for turn in history.turns]
    own = [turn.content for turn in turns if turn.role == "user"]
    parts = [
        part for text in own for part in (*sentences(text), *claims(text, shipped_reviser().cuts))
    ]
    questions = [question.text for history in histories for question in history.questions]
    return [*(turn.content for turn in turns), *parts, *questions]
