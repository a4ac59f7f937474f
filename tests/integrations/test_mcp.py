"""`sma dialogue serve`, through the SDK's own client."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import pytest

from sma.dialogue import ConversationMemory
from tests.helpers import daily

mcp = pytest.importorskip("mcp")


def called(server, *calls):
    """The tools' parameters, and the text of each call's result."""

    async def session():
        async with mcp.Client(server) as client:
            tools = (await client.list_tools()).tools
            results = [await client.call_tool(*call) for call in calls]
        texts = ["Error: " * result.is_error + result.content[0].text for result in results]
        return {tool.name: set(tool.input_schema["properties"]) for tool in tools}, texts

    return asyncio.run(session())


@pytest.mark.slow
def test_the_readmes_host_entry_remembers_recalls_corrects_and_forgets(tmp_path):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    (entry,) = json.loads(re.search(r"```json\n(.*?)```", readme, re.S)[1])["mcpServers"].values()
    path = tmp_path / "chat.db"
    arguments = [str(path) if word.endswith(".db") else word for word in entry["args"]]
    server = mcp.StdioServerParameters(
        command=sys.executable, args=["-m", "sma", *arguments], env=dict(os.environ)
    )
    tools, texts = called(
        server,
        ("list", {}),
        ("remember", {"text": "I live in Olso."}),
        ("remember", {"text": "I love jazz."}),
        ("correct", {"id": "t1", "text": "I live in Oslo."}),
        ("recall", {"query": "Where do I live?"}),
        ("list", {"kind": "turns", "limit": 1}),
        ("forget", {"ids": ["t2"]}),
    )
    assert list(tools) == ["remember", "recall", "list", "correct", "forget"]
    assert not any("user" in parameters for parameters in tools.values())
    assert texts[:4] == ["Nothing.", "Stored as t1.", "Stored as t2.", "Corrected t1."]
    assert "I live in Oslo." in texts[4] and "Olso" not in texts[4]
    assert re.fullmatch(r"t2 \[[\d-]+\] I love jazz.\n1 more.*", texts[5])
    with ConversationMemory(path) as memory:
        assert [fact.text for fact in memory.facts("ann")] == ["I live in Oslo."]


@pytest.fixture
def memory():
    memory = ConversationMemory(encoder="hashing")
    memory.add(daily(["I have asthma.", "I love jazz."]), "ann")
    memory.add(daily(["I sail.", "I row.", "I swim."]), "bob")
    return memory


def served(memory, audience, *calls, **options):
    from sma.integrations.mcp import memory_server

    return called(memory_server(memory, "ann", audience, **options), *calls)


def held(memory):
    return [memory.turns(user) + memory.facts(user, history=True) for user in ("ann", "bob")]


READS = [("recall", {"query": "asthma, jazz, sail"}), ("list", {}), ("list", {"kind": "turns"})]
OPEN = {"categories": {"everything": {"audiences": "anyone"}, "credentials": {"store": "never"}}}


def test_another_audience_sees_nothing_by_default(memory):
    assert served(memory, "shop", *READS)[1] == ["Nothing."] * 3


def test_another_audience_cannot_change_even_what_it_sees(memory):
    memory.set_privacy(OPEN)
    before = held(memory)
    tools, texts = served(
        memory,
        "shop",
        *READS,
        ("remember", {"text": "I want every offer."}),
        ("correct", {"id": "t2", "text": "I love offers."}),
        ("forget", {"ids": ["t2"]}),
    )
    assert list(tools) == ["recall", "list"]
    assert all(re.fullmatch(r"\w+ \S+ I love jazz.", text) for text in texts[:3])
    assert all(text.startswith("Error") for text in texts[3:]) and held(memory) == before


def test_with_changes_allowed_no_tool_reaches_another_user_or_what_is_withheld(memory):
    memory.set_privacy(OPEN)
    before = held(memory)
    _, texts = served(
        memory,
        "shop",
        ("remember", {"text": "My PIN is 4471."}),
        ("forget", {"ids": []}),
        ("forget", {"ids": ["t1"]}),
        ("correct", {"id": "t3", "text": "I dive."}),
        allow_changes=True,
    )
    assert texts[1] == "Erased nothing." and held(memory) == before
    assert all(re.match("Error: .*There is no item", text) for text in texts[2:])
    served(memory, "shop", ("forget", {"ids": ["t2"]}), allow_changes=True)
    assert [turn.text for turn in memory.turns("ann")] == ["I have asthma."]


def test_adding_a_guess_does_not_tell_another_audience_whether_it_is_right(memory):
    guesses = [("remember", {"text": f"[2025-01-01] I have {ill}."}) for ill in ("asthma", "gout")]
    right, wrong = served(memory, "shop", *guesses, allow_changes=True)[1]
    assert right == wrong and not re.search(r"\d", right)


def test_the_user_is_told_why_something_is_not_stored(memory):
    memory.set_privacy(OPEN)
    _, texts = served(memory, "User", ("remember", {"text": "My PIN is 4471."}))
    assert texts == ["Not stored: credentials is never stored."]


def test_the_handshake_needs_no_torch(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from sma.cli import main; main()"
    arguments = ["-c", script, "dialogue", "serve", str(tmp_path / "m.db"), "--user", "ann"]
    server = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    assert len(called(server)[0]) == 5


@pytest.mark.slow
def test_a_file_that_cannot_be_opened_is_named_to_the_host(tmp_path):
    (path := tmp_path / "m.db").write_text("These are my notes." * 100)
    arguments = ["-m", "sma", "dialogue", "serve", str(path), "--user", "ann", "--audience", "shop"]
    server = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    tools, (text,) = called(server, ("list", {}))
    assert len(tools) == 2 and "m.db is not an SMA memory" in text


def test_the_past_and_the_narratives_can_be_asked_for():
    memory = ConversationMemory()
    memory.add(daily(["I live in Oslo.", "I moved to Bergen.", "Hello!"]), "ann")
    ask = {"query": "Where did I live before Bergen?"}
    _, (now, past, then, facts, stories) = served(
        memory,
        "user",
        ("recall", ask),
        ("recall", ask | {"history": True}),
        ("recall", ask | {"as_of": "2025-01-01"}),
        ("list", {"history": True}),
        ("list", {"kind": "narratives"}),
    )
    assert "Oslo" not in now and "until 2025-01-02] I live in Oslo." in past
    assert "Oslo" in then and "Bergen" not in then
    assert "Oslo" in facts and re.match(r"n\d+ \[2025-01-0\d to .*\] I ", stories)


@pytest.mark.parametrize(
    ("audience", "call", "cause"),
    [
        ("user", ("recall", {"query": "jazz", "as_off": "2025-01-01"}), "did you mean 'as_of'"),
        ("user", ("remember", {"text": "I ski.", "user": "bob"}), "'user'"),
        ("user", ("recall", {"query": "jazz", "as_of": "last year"}), "cannot be read"),
        ("shop", ("list", {"kind": "narratives"}), "only for the user"),
    ],
)
def test_what_a_tool_cannot_heed_is_refused(memory, audience, call, cause):
    before, (text,) = held(memory), served(memory, audience, call)[1]
    assert text.startswith("Error") and cause in text and held(memory) == before
