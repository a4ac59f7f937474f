"""What the shipped policy learns from. Only data whose licence allows any use may be named here."""

from collections.abc import Sequence

from sma.data.conversations.history import History
from sma.data.conversations.invented import invented_history
from sma.dialogue.reward import RewardModel
from sma.dialogue.training.corpus import texts_of
from sma.dialogue.training.examples import Example, make_example
from sma.dialogue.training.questions import as_friends, with_turn_questions
from sma.encoders.frozen import Remembering

INVENTED = 100


def open_examples(
    encoder: Remembering,
    memora: Sequence[History],
    invented: int = INVENTED,
    reward: RewardModel | None = None,
) -> list[list[Example]]:
    """The examples of invented conversations, and those of Memora's."""
    histories = list(map(invented_history, range(invented)))
    encoder.read(texts_of(*histories))
    for history in memora:
        encoder.read(texts_of(history))
    sources = histories, [*map(with_turn_questions, memora), *map(as_friends, memora)]
    return [[make_example(history, encoder, reward=reward) for history in own] for own in sources]
