"""Memora (Genies, Apache-2.0): simulated chats in which facts are added, changed and deleted."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from sma.data.conversations.history import Change, History, Question, Turn
from sma.data.download import fetch_json_files

_ADDRESS = (
    "https://github.com/geniesinc/Memora/archive/a6493188efc836d6511ed5e4163fe3ba87da30ff.zip"
)
_FILES = r"data/(weekly/\w+|quarterly/(content_writer|software_engineer))/.*\.json"
_SHA256 = "6ee1fb74fad36508daab1484d644cbf55068e2fefdaa1d23e6e9010dc1b172a2"
# Sessions have only a date, so they are spread over it in their order.
_SESSION_GAP, _TURN_GAP = timedelta(minutes=40), timedelta(seconds=10)


def load_memora() -> list[History]:
    """Two personas over 90 days, then ten over a week."""
    folders = defaultdict(list)
    for name, content in fetch_json_files("memora/memora.zip", _ADDRESS, _FILES, _SHA256).items():
        folders[tuple(name.split("/")[1:3])].append(content)
    return [_history(files[:-1], files[-1]) for files in folders.values()]


def _history(sessions: list[dict[str, Any]], asked: dict[str, Any]) -> History:
    turns: list[Turn] = []
    shared: dict[int, frozenset[int]] = {}
    earlier_that_day: Counter[str] = Counter()
    documents: dict[str, set[str]] = defaultdict(set)
    for session in sessions:
        start = _day(session["date"]) + earlier_that_day[session["date"]] * _SESSION_GAP
        earlier_that_day[session["date"]] += 1
        details, talk = session["operation_details"] or {}, session["conversation"]
        changes = tuple(_changes(session, documents)) if session["operation"] else ()
        idle = "chat" if session["session_type"] == "no_memory" else "session"
        about = details["item"] if "content_data" in details else None
        thread = about or f"{idle} {session['session_id']}"
        marked = [len(turns) + number for number, turn in enumerate(talk) if turn["share_memory"]]
        shared[session["session_id"]] = frozenset(marked)
        for number, turn in enumerate(talk):
            role = "user" if turn["speaker"] == "user_agent" else "assistant"
            own, time = changes * turn["share_memory"], start + number * _TURN_GAP
            turns.append(Turn(role, turn["message"], time, thread=thread, changes=own))

    questions = []
    for kind, group in asked["questions"].items():
        for question in group:
            evidence = [shared[n] for n in dict.fromkeys(_sessions(question["memory_evidence"]))]
            items = (question.get("forgetting_evidence") or {}).get("forgotten_items", [])
            gone = [(str(i["value"]), shared[i["session_id"]]) for i in items if "value" in i]
            time = _day(question["question_date"]) + timedelta(hours=23, minutes=59)
            if evidence:
                questions.append(Question(question["question"], time, evidence, gone, kind))
    return History(asked["persona"], turns, questions)


def _changes(session: dict[str, Any], documents: dict[str, set[str]]) -> Iterator[Change]:
    details, operation = session["operation_details"], session["operation"]
    item = details["item"]
    if "content_data" in details:
        before, documents[item] = documents[item], set(_values(details["content_data"]))
        for value in sorted(before ^ documents[item]):
            yield Change(f"{item} {value}", value, ends=value in before)
    elif session["session_type"] == "preference":
        yield Change(f"{details['preference']} {item}", item, operation == "delete", True)
        if old := details.get("old_preference"):
            was = details.get("old_item", item)
            yield Change(f"{old} {was}", was, ends=True, preference=True)
    elif session["session_type"] == "goal":
        yield from (Change(f"goal {details['subcategory']}", str(item), e) for e in (False, True))
    elif name := item.get("description") or item.get("event_name"):
        ends = {"add": [False], "update": [False, True], "delete": [True]}[operation]
        yield from (Change(name, name, each) for each in ends)
    else:
        yield Change(str(session["session_id"]), str(item.get("amount") or item["step_count"]))


def _values(content: Any) -> Iterator[str]:
    if isinstance(content, dict | list):
        for part in content.values() if isinstance(content, dict) else content:
            yield from _values(part)
    elif content is not None:
        yield str(content)


def _sessions(evidence: Any) -> Iterator[int]:
    if isinstance(evidence, dict):
        yield from [evidence["session_id"]] if "session_id" in evidence else ()
        yield from evidence.get("session_history", ())
        evidence = list(evidence.values())
    for part in evidence if isinstance(evidence, list) else ():
        yield from _sessions(part)


def _day(date: str) -> datetime:
    return datetime.fromisoformat(date).replace(tzinfo=UTC)
