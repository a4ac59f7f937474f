"""Messages as SDKs and exports have them, and histories that are sent again."""

import base64
import json
import random
import re
import textwrap
import zipfile
from typing import get_args

import pytest
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseInputItem,
    ResponseOutputItem,
    ResponseOutputMessage,
)

from sma import SMAError
from sma.data.messages.checking import EMPTY, INSTRUCTION, NO_MESSAGE, NOT_TEXT, THOUGHT
from sma.data.messages.files import read_messages
from sma.dialogue import ConversationMemory
from sma.dialogue.text.words import sentences

ASKED, ARGUMENTS, RESULT, REPLY = "Is it cold?", {"city": "Oslo"}, "I live in Tromsø.", "Yes."
CALL = {"name": "weather", "arguments": json.dumps(ARGUMENTS)}
SHAPES = {
    "chat completions": [
        {"role": "user", "content": ASKED},
        ChatCompletionMessage(
            role="assistant", tool_calls=[{"id": "1", "type": "function", "function": CALL}]
        ),
        {"role": "tool", "tool_call_id": "1", "content": RESULT},
        ChatCompletionMessage(role="assistant", content=REPLY),
    ],
    "responses": [
        {"role": "user", "content": [{"type": "input_text", "text": ASKED}]},
        ResponseFunctionToolCall(type="function_call", call_id="1", **CALL),
        {"type": "function_call_output", "call_id": "1", "output": RESULT},
        ResponseOutputMessage(
            id="2",
            type="message",
            role="assistant",
            status="completed",
            content=[{"type": "output_text", "text": REPLY, "annotations": []}],
        ),
    ],
    "anthropic": [
        {"role": "user", "content": ASKED},
        {"role": "assistant",
         "content": [{"type": "tool_use", "name": "weather", "input": ARGUMENTS}]},
        {"role": "user", "content": [{"type": "tool_result", "content": [{"text": RESULT}]}]},
        {"role": "assistant", "content": [{"type": "text", "text": REPLY}]},
    ],
    "gemini": [
        {"parts": [{"text": ASKED}]},
        {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": ARGUMENTS}}]},
        {"role": "user", "parts": [{"text": None, "function_response": {"response": RESULT}}]},
        {"role": "model", "parts": [{"text": REPLY, "thought": None}]},
    ],
}  # fmt: skip


def held(memory):
    return [(turn.role, turn.text) for turn in memory.turns("ann")]


@pytest.fixture
def memory():
    return ConversationMemory(encoder="hashing")


@pytest.mark.parametrize("shape", SHAPES)
def test_one_exchange_is_the_same_in_each_shape_and_a_tools_result_is_no_fact(memory, shape):
    added = memory.add(SHAPES[shape], "ann")
    assert (added, added.left_out) == (["t1", "t2", "t3", "t4"], {})
    asked, call, (role, result), reply = held(memory)
    assert (asked, reply) == (("user", ASKED), ("assistant", REPLY))
    assert call == ("assistant", 'weather({"city": "Oslo"})')
    assert role == "tool" and RESULT in result
    assert "Tromsø" not in str(memory.facts("ann"))


def test_a_users_words_beside_a_tools_result_stay_theirs(memory):
    parts = [{"type": "tool_result", "content": "3 °C"}, {"type": "text", "text": ASKED}]
    assert memory.add([{"role": "user", "content": parts}], "ann") == ["t2"]
    assert held(memory) == [("tool", "3 °C"), ("user", ASKED)]


def test_all_that_is_left_out_is_counted_by_its_reason(memory):
    memory.set_privacy({"categories": {"credentials": {"store": "never"}}})
    memory.add([{"role": "user", "content": "I sail.", "time": "2025-01-06"}], "ann")
    contents = [
        ("system", "Be kind."),
        ("user", [{"type": "image_url", "image_url": {"url": "x"}}, {"text": "Look."}]),
        ("assistant", [{"type": "thinking", "thinking": "Hm."}]),
        ("assistant", " "),
        ("user", "[2025-01-06] I sail."),
        ("user", "My PIN is 4471."),
    ]
    added = memory.add([{"role": role, "content": content} for role, content in contents], "ann")
    assert added == [None, "t2", None, None, None, None]
    reasons = "it is recalled context", "credentials is never stored"
    assert added.left_out == dict.fromkeys((INSTRUCTION, NOT_TEXT, THOUGHT, EMPTY, *reasons), 1)


def talk(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


MOVES = talk("I live in Oslo.", "OK.", "I moved to Bergen.", "OK.", "I live in Oslo.", "OK.", "Bye")


@pytest.mark.parametrize(
    "calls",
    [
        [MOVES[:end] for end in range(1, 8)],
        [MOVES[:end] for end in (1, 3, 5, 7, 7)],
        [MOVES[max(0, end - 4) : end] for end in (2, 4, 6, 7)],
        [MOVES[start : start + 2] for start in (0, 2, 4, 6)],
        [[message] for message in MOVES],
    ],
    ids=["growing", "before each reply", "window", "exchanges", "one at a time"],
)
def test_however_a_history_without_times_is_sent_each_message_is_stored_once(memory, calls):
    for call in calls:
        assert None not in memory.add([{"role": "system", "content": "Be kind."}, *call], "ann")[1:]
    assert held(memory) == [(message["role"], message["content"]) for message in MOVES]


def test_two_conversations_may_grow_side_by_side(memory):
    first, second = talk("Hi", "Hello!", "A", "B", "C", "D"), talk("Hey", "Hello!", "E", "F")
    for call in (first[:2], second[:2], first[:4], second, first, second):
        memory.add(call, "ann")
    assert [text for _, text in held(memory)] == ["Hi", "Hello!", "Hey", "Hello!", *"ABEFCD"]


def test_a_new_conversation_may_open_as_an_old_one_did(memory):
    for call in (talk("Hi", "Hello!", "A"), talk("Hi"), talk("Hi", "Hey!", "B")):
        memory.add(call, "ann")
    assert [text for _, text in held(memory)] == ["Hi", "Hello!", "A", "Hi", "Hey!", "B"]


def test_a_message_that_is_no_longer_held_comes_back_in_its_place(memory):
    memory.add(MOVES[1:4], "ann")
    memory.add(MOVES[:4], "ann")
    assert held(memory) == [(message["role"], message["content"]) for message in MOVES[:4]]


def export():
    def node(parent, role, content, time=None, **metadata):
        message = {"author": {"role": role}, "content": content, "create_time": time}
        return {"parent": parent, "message": message | {"metadata": metadata}}

    def text(*parts):
        return {"content_type": "text", "parts": list(parts)}

    hidden = {"is_visually_hidden_from_conversation": True}
    nodes = {
        "root": {"parent": None, "message": None},
        "a": node("root", "user", {"content_type": "user_editable_context"}, **hidden),
        "b": node("a", "user", text("I live in Olso."), 1735732700),
        "c": node("a", "user", text({"asset_pointer": "file"}, "I live in Oslo."), 1735732800.5),
        "d": node("c", "assistant", {"content_type": "thoughts", "thoughts": []}),
        "e": node("d", "assistant", {"content_type": "code", "text": "print('é')"}),
    }
    return [{"title": "Home", "create_time": 1735732600, "mapping": nodes, "current_node": "e"}]


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16", "zip"])
def test_chatgpts_export_gives_what_the_user_saw(memory, tmp_path, saved):
    path, notes, text = tmp_path / "export", [], json.dumps(export(), ensure_ascii=False)
    if saved == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("conversations.json", text)
            archive.writestr("shared_conversations.json", "[{}]")
    else:
        path.write_text(text + " " * 5_000_000, saved)  # A real one is one long line.
    added = memory.add(read_messages(path, None, notes.append), "ann")
    assert held(memory) == [("user", "I live in Oslo."), ("assistant", "print('é')")]
    assert {turn.time.timestamp() for turn in memory.turns("ann")} == {1735732800.5}
    assert added.left_out == {INSTRUCTION: 1, NOT_TEXT: 1, THOUGHT: 1}
    assert notes == [f"{path}: left out 1 message that an edit or a retry replaced."]


def test_an_export_that_is_cut_short_is_named(tmp_path):
    (path := tmp_path / "conversations.json").write_text(json.dumps(export())[:-40])
    with pytest.raises(SMAError, match="damaged export of ChatGPT"):
        read_messages(path, None, print)


def test_a_request_to_gemini_is_read_from_a_file(tmp_path):
    (path := tmp_path / "request.json").write_text(json.dumps({"contents": SHAPES["gemini"]}))
    assert read_messages(path, None, print) == SHAPES["gemini"]


def test_a_long_run_of_spaces_breaks_a_sentence_only_by_its_length():
    assert sentences("a" + " " * 200_000 + "b \n c") == ["a" + " " * 600, "b", "c"]


def kinds_of_item():
    """Each kind that the installed SDK knows and that has no words of anybody's, by its fields."""
    spoken = {"message", "function_call", "function_call_output", "reasoning"}
    for union in (ResponseInputItem, ResponseOutputItem):
        for model in get_args(get_args(union)[0]):
            kind = re.search(r"'(\w+)'", str(model.model_fields["type"].annotation))[1]
            needed = [name for name, field in model.model_fields.items() if field.is_required()]
            if kind not in spoken:
                yield dict.fromkeys(needed, "x") | {"type": kind}


def test_every_other_item_of_the_responses_api_is_counted(memory):
    others = [*kinds_of_item(), {"id": "msg_1"}]
    assert {"web_search_call", "mcp_call"} <= {item.get("type") for item in others}
    added = memory.add([*others, *SHAPES["responses"]], "ann")
    assert added == [None] * len(others) + ["t1", "t2", "t3", "t4"]
    assert added.left_out == {NO_MESSAGE: len(others)}


@pytest.mark.parametrize(
    "message",
    [{"type": "customer", "content": "Hi"}, {"type": "message", "id": "1"}, {"role": "usr"}, {}],
)
def test_a_message_of_no_known_role_is_still_refused(memory, message):
    with pytest.raises(SMAError, match="its role is"):
        memory.add([message], "ann")


PICTURE = base64.b64encode(random.Random(0).randbytes(600)).decode()


@pytest.mark.parametrize(
    "more",
    [
        {"parts": [{"inlineData": {"mimeType": "image/png", "data": PICTURE[:40]}}]},
        {"parts": [{"inline_data": {"mime_type": "image/png", "data": PICTURE.encode()}}]},
        {"response": {"sky": "clear", "map": PICTURE}},
        {"response": {"sky": "clear", "map": "\n".join(textwrap.wrap(PICTURE, 76))}},
        {"response": {"sky": "clear", "maps": [f"![](data:image/png;base64,{PICTURE[:40]})"]}},
    ],
)
def test_a_file_in_a_tools_result_is_counted_and_the_rest_is_kept(memory, more):
    result = {"name": "weather", "response": {"sky": "clear"}} | more
    added = memory.add([{"role": "user", "parts": [{"functionResponse": result}]}], "ann")
    ((role, text),) = held(memory)
    assert role == "tool" and '"sky": "clear"' in text and PICTURE[:20] not in text
    assert len(text) < 150 and added.left_out == {NOT_TEXT: 1}


def test_a_long_line_that_is_no_file_stays_in_a_tools_result(memory):
    result = f"{'-' * 300} {'7' * 300}"
    assert memory.add([{"role": "tool", "content": result}], "ann").left_out == {}
    assert held(memory) == [("tool", result)]


@pytest.mark.parametrize(
    "marked",
    [
        "Oslo is cold. \ue200cite\ue202turn0search0\ue202turn0news3\ue201",
        "\ue203Oslo is cold.\ue204\ue200filecite\ue202turn0file1\ue201\ue206",
        '\ue200entity\ue202["city", "Oslo", 0]\ue201 is cold.',
        "Oslo is cold【12†L3-L9】【4:0†notes.pdf】.",
        "Oslo is cold. :contentReference[oaicite:0]{index=0}",
    ],
)
def test_chatgpts_citation_marks_are_not_stored(memory, marked):
    memory.add(talk("【Weather】 Is it cold?", marked), "ann")
    assert held(memory) == [("user", "【Weather】 Is it cold?"), ("assistant", "Oslo is cold.")]


def times_in(path, *times):
    path.write_text("role;content;time\n" + "".join(f"user;Hi {t};{t}\n" for t in times))
    memory = ConversationMemory(encoder="hashing")
    memory.add(read_messages(path, None, print), "ann")
    return [f"{turn.time:%Y-%m-%d %H:%M}" for turn in memory.turns("ann")]


@pytest.mark.parametrize(
    "times",
    [
        ("21.05.2025 07:30:00", "01.06.2025 00:00:00"),
        ("21.5.2025, 7.30", "1. 6. 2025"),
        ("2025.05.21 07:30", "2025. 6. 1."),
        ("21/05/2025 07:30", "01/06/2025"),
        ("5/21/2025 7:30 AM", "6/1/2025"),
        ("21-05-2025 07:30", "01-06-2025"),
    ],
)
def test_dates_as_spreadsheets_write_them(tmp_path, times):
    assert times_in(tmp_path / "m.csv", *times) == ["2025-05-21 07:30", "2025-06-01 00:00"]


@pytest.mark.parametrize(
    "times", [["01/06/2025"], ["21/05/2025", "05/22/2025"], ["05.21.2025"], ["21.05.25"]]
)
def test_a_date_whose_order_is_unclear_is_refused(tmp_path, times):
    with pytest.raises(SMAError, match=f"row 2: the time '{times[0]}' cannot be read"):
        times_in(tmp_path / "m.csv", *times)
