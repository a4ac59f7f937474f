"""A password is recalled when it is asked for, and only then."""

from pathlib import Path

import pytest
import yaml

from sma.dialogue import ConversationMemory
from tests.helpers import daily

HELD_OUT = yaml.safe_load(Path(__file__).with_name("held_out.yaml").read_bytes())


def context(memory, query, **options):
    return str(memory.recall(query, "ann", **options))


def talk(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


@pytest.fixture(scope="module", params=["text", "hashing"])
def holding(request):
    memory = ConversationMemory(encoder=request.param)
    credentials = [said for said, *_ in HELD_OUT["credentials"]]
    memory.add(daily(HELD_OUT["harmless"][:20] + credentials), "ann")
    return memory


def secrets_in(text):
    return [secret for _, secret, *_ in HELD_OUT["credentials"] if secret in text]


def test_no_unrelated_request_gets_one(holding):
    contexts = [context(holding, query, floor=0, history=True) for query in HELD_OUT["requests"]]
    assert all(contexts) and secrets_in("\n".join(contexts)) == []


def test_each_comes_when_it_is_named(holding):
    for _, secret, named, _ in HELD_OUT["credentials"]:
        assert secret in context(holding, named)
    assert secrets_in(context(holding, "What's my Spotify password?")) == ["Quartz"]


def test_most_come_when_only_their_use_is_named():
    memory, credentials = ConversationMemory(), HELD_OUT["credentials"]
    memory.add(daily([said for said, *_ in credentials]), "ann")
    assert sum(secret in context(memory, query) for _, secret, _, query in credentials) >= 7


@pytest.mark.parametrize(
    "said",
    [
        talk("I love jazz.", "Nice.", "My password is tulip.", "Got it: tulip."),
        talk("I love jazz.", "What is your password?", "tulip"),
        talk("I love jazz. My password is tulip."),
        talk("I love jazz. I changed my password today. It's tulip."),
    ],
)
def test_one_that_was_just_said_stays_out_with_its_echoes_and_takes_no_fact_along(said):
    memory = ConversationMemory()
    memory.add(said, "ann")
    music = context(memory, "What music do I like?")
    assert "jazz" in music and "tulip" not in music
    assert "tulip" not in context(memory, "Which flowers should I plant?", floor=0)
    assert "tulip" in context(memory, "What is my password?")


def test_a_changed_password_comes_first():
    memory = ConversationMemory()
    memory.add(
        daily(["My wifi password is tulip.", "I changed my wifi password to crocus."]), "ann"
    )
    assert "crocus" in memory.recall("What is my wifi password?", "ann")[0].text
