"""Claims, and the reviser's data and training."""

import numpy as np
import pytest

from sma.data.conversations.threads import compounds, invented_threads, written_threads
from sma.dialogue.models.reviser import MEANING, REPLACES, judge_pairs, mixing, shipped_reviser
from sma.dialogue.text.claims import claims, finder
from sma.dialogue.training.revision import Recipe, train_reviser
from sma.encoders.frozen import Remembering
from sma.encoders.hashing import HashingEncoder


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("I'm a pharmacist and I drive a Kia.", ["I'm a pharmacist", "I drive a Kia."]),
        ("i live in leeds i have a cat", ["i live in leeds", "i have a cat"]),
        ("I love cats and dogs", None),
        ("I left Boeing and started at Intel.", None),
        ("My sister is a vet and lives in Rome.", None),
        ("I  work\r\nat\tAcme.", ["I work at Acme."]),
        ("About me:\n- vegan\n- two kids\n\nThanks", ["About me:", "vegan", "two kids", "Thanks"]),
        ("Why?\n```\nI live in Rome\n```\nThanks", ["Why?", "Thanks"]),
        ("> I quit my job\nWow.", ["Wow."]),
        ("Help:\nhome = 'I live in Rome'", ["Help:"]),
        ('My TV is 55" wide. I love it.', ['My TV is 55" wide.', "I love it."]),
    ],
)
def test_claims_worked_by_hand(text, found):
    own = claims(text, shipped_reviser().cuts)
    assert own == (found or [text])
    assert all(finder(claim).search(text) for claim in own)


def test_a_vector_is_written_as_its_mix_of_anchors():
    anchors = np.random.default_rng(0).normal(size=(5, 40))
    mean, mix = mixing(anchors)
    assert (anchors[:2].mean(0) - mean) @ mix == pytest.approx(
        [0.3, 0.3, -0.2, -0.2, -0.2], abs=0.01
    )


def test_every_line_of_the_talk_has_a_known_label():
    labels = {label for thread in written_threads() for label, text in thread.lines if text}
    assert labels == {"fact", "new", "over", "fix", "also", "plan", "idle", "paste", "undo"}


@pytest.mark.slow
def test_training_teaches_a_move_from_somebody_elses_home():
    threads, encoder = list(invented_threads())[::3], Remembering(HashingEncoder(256))
    reviser = train_reviser(
        threads, compounds()[::10], encoder, Recipe(900, 128, 0.02, meaningless=1)
    )
    texts = ["I live in Graz.", "I moved to Cork.", "My parents live in Cork."]
    meanings = np.zeros((len(texts), MEANING))
    pairs, zeros = np.array([[0, 1], [0, 2]]), np.zeros(2)
    chances, _ = judge_pairs(reviser, texts, meanings, pairs, zeros, zeros)
    assert chances[0, REPLACES] > 0.5 > chances[1, REPLACES]
