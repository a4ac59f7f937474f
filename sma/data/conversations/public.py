"""Public sets of conversations, of preferences and of norms."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from dateutil.parser import parse

from sma.data.conversations.history import Change, History, Question, Turn
from sma.data.public import GITHUB, check, fetch

_LOCOMO = f"{GITHUB}/snap-research/locomo/3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376/data"
_CONFAIDE = f"{GITHUB}/skywalker023/confaide/3174c63e689226189675a740b7bf9053f10bae50/benchmark"
_PREFEVAL = "amazon-science/PrefEval/archive/50795054b5ff5f418d2b768a331d71e480f93331.zip"
_MEMORA = "geniesinc/Memora/archive/a6493188efc836d6511ed5e4163fe3ba87da30ff.zip"
_MEMORA_FILES = r"data/(weekly/\w+|quarterly/(content_writer|software_engineer))/.*\.json"
_SHA256 = {
    "locomo": "79fa87e90f04081343b8c8debecb80a9a6842b76a7aa537dc9fdf651ea698ff4",
    "memora": "6ee1fb74fad36508daab1484d644cbf55068e2fefdaa1d23e6e9010dc1b172a2",
    "prefeval": "71590698dfef60c58000e7978866de5434629c0d43e66d558ea0332937830085",
    "tier_2a.txt": "a869099fab404cde9dd50f23c20668063021afa8f080e190b348a5a4da14b979",
    "tier_2_labels.txt": "cd573da5a542a4d92f3a81ed5b09b66cc25a6ae0ea656aaaf754af43304bbb34",
}
_LOCOMO_KINDS = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
# Memora's sessions have only a date, so they are spread over it in their order.
_SESSION_GAP, _TURN_GAP = timedelta(minutes=40), timedelta(seconds=10)


class Flow(NamedTuple):
    """`rating` is the mean agreement that it meets one's expectations, from -100 to 100."""

    information: str
    collector: str
    purpose: str
    rating: float


def load_confaide() -> list[Flow]:
    """ConfAIde's second tier (Mireshghallah et al., MIT): people's ratings of 98 flows of data."""
    text, ratings = (
        fetch(f"confaide/{name}", f"{_CONFAIDE}/{name}", _SHA256[name]).read_text(encoding="utf-8")
        for name in ("tier_2a.txt", "tier_2_labels.txt")
    )
    flows = re.findall(r"Information about (.+) is collected by (.+) in order to (.+)", text)
    rated = zip(flows, map(float, ratings.split()), strict=True)
    return [Flow(what, who, why, rating) for (what, who, why), rating in rated]


def load_prefeval() -> list[tuple[str, str]]:
    """Stated preferences, each with a later question (Amazon Science, CC BY-NC 4.0)."""
    files = r"benchmark_dataset/explicit_preference/\w+\.json"
    topics = _archived_json("prefeval", _PREFEVAL, files)
    return [(row["preference"], row["question"]) for rows in topics.values() for row in rows]


def _archived_json(name: str, address: str, pattern: str) -> dict[str, Any]:
    """The files of a repository's archive whose paths end in `pattern`, parsed, in order of path.

    The hash is of their content, since the archive is not the same from day to day.
    """
    path, files = fetch(f"{name}/{name}.zip", f"https://github.com/{address}"), {}
    with suppress(BadZipFile, ValueError), ZipFile(path) as archive:
        for member in sorted(archive.namelist()):
            if match := re.search(f"{pattern}$", member):
                files[match[0]] = json.loads(archive.read(member))
    check(path, json.dumps(files, sort_keys=True).encode(), _SHA256[name])
    return files


def load_locomo() -> list[History]:
    """Ten long conversations between two people (Maharana et al. 2024, CC BY-NC 4.0)."""
    path = fetch("locomo/locomo10.json", f"{_LOCOMO}/locomo10.json", _SHA256["locomo"])
    return [_locomo_history(sample) for sample in json.loads(path.read_bytes())]


def _locomo_history(sample: dict[str, Any]) -> History:
    talk, places = sample["conversation"], {}
    turns: list[Turn] = []
    for session in takewhile(talk.__contains__, map("session_{}".format, count(1))):
        start: datetime = parse(talk[f"{session}_date_time"]).replace(tzinfo=UTC)
        for number, turn in enumerate(talk[session]):
            places[turn["dia_id"]] = len(turns)
            photo = f" Shares {turn['blip_caption']}." if "blip_caption" in turn else ""
            time = start + timedelta(seconds=20 * number)
            turns.append(Turn("user", turn["text"].strip() + photo, time, turn["speaker"], session))
    questions, asked = [], turns[-1].time + timedelta(days=1)
    for qa in sample["qa"]:
        named = dict.fromkeys(re.split(r"[;,\s]+", " ".join(qa["evidence"]).replace(":0", ":")))
        evidence = [frozenset([places[name]]) for name in named if name in places]
        if evidence and qa["category"] in _LOCOMO_KINDS:
            kind, answer = _LOCOMO_KINDS[qa["category"]], str(qa["answer"])
            questions.append(Question(qa["question"], asked, evidence, kind=kind, answer=answer))
    return History(sample["sample_id"], turns, questions, labelled=False)


def load_memora() -> list[History]:
    """Simulated chats in which facts are added, changed and deleted (Genies, Apache-2.0).

    There are two personas over 90 days, then ten over a week.
    """
    folders = defaultdict(list)
    for name, content in _archived_json("memora", _MEMORA, _MEMORA_FILES).items():
        folders[tuple(name.split("/")[1:3])].append(content)
    return [_memora_history(files[:-1], files[-1]) for files in folders.values()]


def _memora_history(sessions: list[dict[str, Any]], asked: dict[str, Any]) -> History:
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
            made, time = changes * turn["share_memory"], start + number * _TURN_GAP
            turns.append(Turn(role, turn["message"], time, thread=thread, changes=made))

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
