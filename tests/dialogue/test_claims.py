"""Claims, and the talk that teaches the policy to read them."""

import numpy as np
import pytest

from sma.data.conversations.written import load_chats, written_threads
from sma.dialogue.model import mixing
from sma.dialogue.policy import shipped_policy
from sma.dialogue.text.words import claims, finder


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("I'm a pharmacist and I drive a Kia.", ["I'm a pharmacist", "I drive a Kia."]),
        ("i live in leeds i have a cat", ["i live in leeds", "i have a cat"]),
        ("I love cats and dogs", None),
        ("I live in Gdansk with my wife Ola and our daughter Zosia.", None),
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
    own = claims(text, shipped_policy().cuts)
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
    assert labels == {
        *("fact", "new", "over", "fix", "also", "other", "plan", "idle", "paste", "undo"),
        *("heed", "like", "link", "ask"),
    }


@pytest.mark.parametrize("with_assistant", [True, False])
def test_each_phrase_of_a_chat_is_in_its_turn_and_no_mark_is_left(with_assistant):
    histories = load_chats(with_assistant)
    assert len(histories) > 5
    for history in histories:
        assert not any("[[" in turn.content for turn in history.turns)
        for question in history.questions:
            for (place,), phrase in zip(question.evidence, question.phrases, strict=True):
                assert phrase in history.turns[place].content
