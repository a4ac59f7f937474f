"""The optional LLM, against a server on this machine that misbehaves, and against a real one."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sma import SMAError
from sma.dialogue import LLM, ConversationMemory
from tests.helpers import completion, daily


def test_it_words_facts_headlines_and_answers(server):
    server.reply = 200, completion("Lives in Oslo.")
    memory = ConversationMemory(llm=LLM(server.url, "small", key="secret"))
    memory.add(daily(["I live in Oslo.", *["Hello!"] * 5]), "ann")
    assert [(f.text, f.quote) for f in memory.facts("ann")] == [
        ("Lives in Oslo.", "I live in Oslo.")
    ]
    assert memory.narratives("ann")[0].headline == "Lives in Oslo."
    assert memory.answer("Where do I live?", "ann") == "Lives in Oslo."
    path, headers, request = server.requests[-1]
    assert (path, headers["Authorization"]) == ("/v1/chat/completions", "Bearer secret")
    assert (request["model"], request["temperature"]) == ("small", 0)
    assert "[2025-01-01] " in request["messages"][-1]["content"]


@pytest.mark.parametrize(
    "reply",
    [None, (500, b"{}"), (200, b"<html>"), (200, b'{"choices": []}'), (200, b"\xff"),
     (200, completion(None)), (200, completion(" ")), (200, completion("Lives in", "length")),
     (200, completion("Lives in Oslo", "content_filter"))],
)  # fmt: skip
def test_a_time_out_or_a_malformed_reply_loses_no_message(server, reply, caplog):
    server.reply, said = reply, ["I live in Oslo.", "I love jazz."]
    memory = ConversationMemory(llm=LLM(server.url, "small", timeout=0.3))
    assert memory.add(daily(said), "ann") == ["t1", "t2"]
    assert [fact.text for fact in memory.facts("ann")] == said
    assert "own words are kept" in caplog.text
    with pytest.raises(SMAError, match="The LLM"):
        memory.answer("Where do I live?", "ann")


@pytest.mark.parametrize(
    ("wording", "kept"),
    [
        ("The user's sister Eva lives in Oslo.", True),
        ("Eva lives in Bergen.", False),
        ("Eva has lived in Oslo for 3 years.", False),
        ("Eva no longer lives in Oslo.", False),
        ("Oslo is a beautiful city with many museums.", False),
        ("The user has a sister.", False),
    ],
)
def test_a_rewording_that_strays_from_its_turn_is_dropped(server, wording, kept):
    server.reply, quote = (200, completion(wording)), "She lives in Oslo."
    fact = LLM(server.url, "small").fact(quote, f"Eva is my sister. {quote}")
    assert fact == (wording if kept else None)


def refusing(request):
    refused = {"max_tokens", "temperature"} & request.keys()
    error = {"error": {"message": f"Unsupported parameter: {refused}"}}
    return (400, json.dumps(error).encode()) if refused else (200, completion("A trip"))


def thinking(request):
    whole = completion("<think>\nThey want a headline.\n</think>\n\nA trip")
    return 200, completion("<think>\nThey want", "length") if "max_tokens" in request else whole


@pytest.mark.parametrize("model", [refusing, thinking])
def test_a_model_that_reasons_is_found_out_once_and_its_thoughts_are_left_out(server, model):
    server.reply, llm = model, LLM(server.url, "deep")
    assert [llm.headline(["We fly to Rome."]) for _ in range(2)] == ["A trip"] * 2
    assert len(server.requests) == 3


def test_a_busy_server_is_tried_again_and_a_refusal_keeps_its_reason(server):
    replies = [(429, b"{}"), (200, completion("Oslo")), (400, b'{"error": "no such model"}')]
    server.reply, llm = lambda _: replies.pop(0), LLM(server.url, "small")
    assert llm.answer("Where? \ud83d", "") == "Oslo"
    with pytest.raises(SMAError, match=r"400.*no such model"):
        llm.answer("Where?", "")


def test_an_azure_address_keeps_its_version_and_no_other_key_is_sent(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "elsewhere")
    server.reply, place = (200, completion("Oslo")), "/deployments/d/chat/completions?api-version=1"
    for key in ("secret", None):
        LLM(server.url + place, "small", key).answer("Where?", "")
    (path, keyed, _), (_, keyless, _) = server.requests
    assert (path, keyed["api-key"]) == (f"/v1{place}", "secret")
    assert "elsewhere" not in str(keyless)


@pytest.mark.parametrize("key", ["secret", None])
def test_nothing_from_the_environment_is_sent(server, monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"):
        monkeypatch.setenv(f"OPENAI_{name}", "elsewhere")
    headers = ("authorization", "Authorization", "api-key", "X-Team", "User-Agent", "Accept")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "\n".join(f"{h}: elsewhere" for h in headers))
    server.reply = 200, completion("Oslo")
    assert LLM(server.url, "small", key).answer("Where?", "") == "Oslo"
    ((path, sent, body),) = server.requests
    assert sent.get_all("Authorization") == [f"Bearer {key or 'none'}"]
    assert "elsewhere" not in f"{path} {sent} {body}"


def test_a_filtered_reply_is_not_asked_for_again_without_a_limit(server):
    server.reply, llm = (200, completion("", "content_filter")), LLM(server.url, "small")
    with pytest.raises(SMAError, match="content filter"):
        llm.answer("Where?", "")
    assert len(server.requests) == 1


@pytest.fixture
def real_llm(tmp_path):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        address = vacant.getsockname()
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--device=cpu"]
    command += [f"--host={address[0]}", f"--port={address[1]}"]
    with (log := tmp_path / "log").open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        while not listening(address):
            assert process.poll() is None, log.read_text()
            time.sleep(0.5)
        yield LLM(f"http://{address[0]}:{address[1]}/v1", model, timeout=300)
    finally:
        process.kill()
        process.wait()


def listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


@pytest.mark.slow
def test_a_real_server_with_a_small_model(real_llm):
    memory = ConversationMemory(llm=real_llm)
    memory.add(daily(["I live in Oslo."]), "ann")
    (fact,) = memory.facts("ann")
    assert (fact.quote or fact.text) == "I live in Oslo."
    assert real_llm.reworded("I live in Oslo.", "I live in Oslo.")
    assert "Oslo" in memory.answer("Which city do I live in?", "ann")


@pytest.mark.slow
def test_the_docs_chat_loop_remembers_across_sessions(server, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/agents.md").read_text()
    loop = page.partition("```python\n")[2].partition("```")[0]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    server.reply, typed = (200, completion("I see.")), ["I live in Oslo.", "I sail.", ""]
    typed += ["Where do I live?", ""]
    for _ in range(2):
        exec(loop, {"input": lambda _: typed.pop(0)})
    assert "I live in Oslo." in server.requests[-1][2]["messages"][0]["content"]
    with ConversationMemory("chat.db") as memory:
        assert len(memory.turns("ann")) == 6
