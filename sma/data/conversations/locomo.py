"""LoCoMo (Maharana et al. 2024, CC BY-NC 4.0): ten long conversations between two people."""

import json
import re
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile
from typing import Any

from dateutil.parser import parse

from sma.data.conversations.history import History, Question, Turn
from sma.data.download import fetch

_ADDRESS = (
    "https://raw.githubusercontent.com/snap-research/locomo/"
    "3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376/data/locomo10.json"
)
_SHA256 = "79fa87e90f04081343b8c8debecb80a9a6842b76a7aa537dc9fdf651ea698ff4"
_KINDS = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


def load_locomo() -> list[History]:
    path = fetch("locomo/locomo10.json", _ADDRESS, _SHA256)
    return [_history(sample) for sample in json.loads(path.read_bytes())]


def _history(sample: dict[str, Any]) -> History:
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
        if evidence and qa["category"] in _KINDS:
            kind, answer = _KINDS[qa["category"]], str(qa["answer"])
            questions.append(Question(qa["question"], asked, evidence, kind=kind, answer=answer))
    return History(sample["sample_id"], turns, questions, labelled=False)
