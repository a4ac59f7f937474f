"""How a conversation memory revises facts, and what `add` costs, beside another checkout.

git clone . ../release && git -C ../release checkout 97e653f
python experiments/revision.py ../release

The cases in revision_cases.jsonl are model-written and model-labelled. Nothing is tuned on them.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import torch
from measuring import publish, seconds

from sma.data.conversations.locomo import load_locomo
from sma.dialogue import ConversationMemory
from sma.reporting.table import Table

MESSAGES, START = 150, datetime(2025, 1, 1, 12)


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


MEASURES = {"cases": cases, "costs": costs}


def measured(checkout: Path) -> dict[str, float]:
    environment, found = os.environ | {"PYTHONPATH": str(checkout.resolve())}, {}
    for name in MEASURES:
        found |= json.loads(
            subprocess.check_output([sys.executable, __file__, name], env=environment)
        )
    return found


def main(release: Path) -> Table:
    theirs, ours = (measured(own) for own in (release, Path(__file__).parents[1]))
    rows = [[name, f"{theirs[name]:,.0f}", f"{ours[name]:,.0f}"] for name in ours]
    note = "100 traps and 100 updates, model-written. Times are on LoCoMo, with one thread a call."
    title = "Revision and its cost, beside the first release"
    return Table("dialogue-revision", title, ["Measure", "First release", "Now"], rows, [note])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    torch.set_num_threads(1)
    if sys.argv[1] in MEASURES:
        print(json.dumps(MEASURES[sys.argv[1]]()))
    else:
        publish(main(Path(sys.argv[1])))
