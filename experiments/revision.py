"""What a conversation memory heeds, links and revises, and its cost, beside another checkout.

git clone . ../release && git -C ../release checkout 623b1dd
python experiments/revision.py ../release

The cases are model-written and model-labelled, without sight of the code.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path
from random import Random
from statistics import mean, median
from tempfile import TemporaryDirectory

import torch
from measuring import publish, seconds

from sma.data.conversations.public import load_locomo
from sma.dialogue import ConversationMemory
from sma.reporting.table import Table

MESSAGES, REMARKS, START = 150, 30, datetime(2025, 1, 1, 12)
TITLES = {
    "in_context": "a constraint is in the context",
    "not_doubted": "a fact that holds is given without a doubt",
    "ended_or_doubted": "a fact that has changed is ended or doubted",
    "both_in_context": "both of two linked facts are given",
}


def cases() -> dict[str, float]:
    memory, hidden, ahead, first, marked = ConversationMemory(device="cpu"), [], [], [], []
    lines = Path(__file__).with_name("revision_cases.jsonl").read_bytes().splitlines()
    for user, case in enumerate(map(json.loads, lines)):
        for day, text in enumerate(case["said"]):
            message = {"role": "user", "content": text, "time": START + timedelta(day)}
            memory.add([message], str(user))
        shown = [" ".join(str(item).split()) for item in memory.recall(case["ask"], str(user))]
        place = {
            key: next((n for n, own in enumerate(shown) if case[key] in own), len(shown))
            for key in case.keys() & {"holds", "first", "old"}
        }
        if "holds" in case:
            hidden.append(place["holds"] == len(shown))
            marked.append(not hidden[-1] and "possibly outdated" in shown[place["holds"]])
        else:
            ahead.append(place["first"] < place["old"])
            first.append(bool(shown) and place["first"] == 0)
    return {
        "traps: the true fact is hidden, %": 100 * mean(hidden),
        "traps: it is marked as possibly outdated, %": 100 * mean(marked),
        "updates: the new comes before the old, %": 100 * mean(ahead),
        "updates: the new comes first of all, %": 100 * mean(first),
    }


def listed_cases() -> dict[str, float]:
    """Each case alone, and then among the remarks of a chat that has nothing to do with it."""
    memory, found = ConversationMemory(device="cpu"), {}
    lists = json.loads(Path(__file__).with_name("context_cases.json").read_bytes())
    chat = lists.pop("small_talk")
    for (name, own), remarks in product(lists.items(), (0, REMARKS)):
        passed = []
        for number, case in enumerate(own):
            user, talk = f"{name} {remarks} {number}", Random(number).sample(chat, remarks)
            said = [case["said"], *talk[::2], *filter(None, [case.get("later")]), *talk[1::2]]
            days = (START + timedelta(day) for day in range(len(said)))
            ids = memory.add(
                [{"role": "user", "content": c, "time": next(days)} for c in said], user
            )
            context = memory.recall(case["query"], user)
            first, later = (
                [item for item in context if text in said and ids[said.index(text)] in item.sources]
                for text in (case["said"], case.get("later"))
            )
            facts = memory.facts(user, history=True)
            ended = any(fact.until and ids[0] in fact.sources for fact in facts)
            doubted = any(item.doubted_by for item in first)
            verdicts = {"in_context": first, "not_doubted": first and not doubted}
            verdicts |= {"ended_or_doubted": ended or doubted, "both_in_context": first and later}
            passed.append(bool(verdicts[name]))
        found[f"{TITLES[name]}{f', among {remarks} remarks' * bool(remarks)}, %"] = 100 * mean(
            passed
        )
    return found


def costs() -> dict[str, float]:
    talk, other = load_locomo()[:2]
    messages, questions = [turn.message for turn in talk.turns], talk.questions[:30]
    with TemporaryDirectory() as folder, ConversationMemory(f"{folder}/m.db", device="cpu") as own:

        def recall(number: int) -> float:
            started = time.perf_counter()
            own.recall(questions[number % len(questions)].text, "ann")
            return 1000 * (time.perf_counter() - started)

        own.add(messages[:MESSAGES], "ann")
        adding = mean(seconds(own.add, [m], "ann") for m in messages[MESSAGES : 2 * MESSAGES])
        alone, beside = median(map(recall, range(len(questions)))), []
        with ThreadPoolExecutor(1) as pool:
            batch = pool.submit(own.add, [turn.message for turn in other.turns], "bob")
            while not batch.done():
                time.sleep(0.05)
                beside.append(recall(len(beside)))
    return {
        "add, CPU ms a message": 1000 * adding,
        "recall, median ms": alone,
        "recall during another user's long add, median ms": median(beside),
        "the same, at its slowest": max(beside),
    }


MEASURES = {"listed": listed_cases, "cases": cases, "costs": costs}


def measured(checkout: Path, name: str) -> dict[str, float]:
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    return json.loads(subprocess.check_output([sys.executable, __file__, name], env=environment))


def main(release: Path) -> Table:
    theirs, ours = {}, {}
    for name in MEASURES:  # In turns, so that both are timed under the same load.
        theirs |= measured(release, name)
        ours |= measured(Path(__file__).parents[1], name)
    rows = [
        [name, *(f"{own[name]:,.{int('ms' in name)}f}" for own in (theirs, ours))] for name in ours
    ]
    note = "100 model-written cases for each rate. Times are on LoCoMo, with one thread a call."
    title = "What is heeded, linked and revised, and at what cost"
    return Table("dialogue-revision", title, ["Measure", "623b1dd", "Now"], rows, [note])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    torch.set_num_threads(1)
    if sys.argv[1] in MEASURES:
        print(json.dumps(MEASURES[sys.argv[1]]()))
    else:
        publish(main(Path(sys.argv[1])))
