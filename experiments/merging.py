"""Two memories that each learned half of `intents`, merged, beside one that learned it all.

python experiments/merging.py [validation]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from measuring import publish

from sma import StoredMemory, SyntheticMemory, merge
from sma.benchmarks import build_stream
from sma.evaluation.config import plan
from sma.evaluation.runner import BATCH_SIZE
from sma.reporting.table import Table, percent

BUDGET, SEEDS = "1MiB", [0, 1, 2, 3, 4]


def learned(tasks, seed, settings):
    memory = SyntheticMemory(BUDGET, seed=seed, device="cpu", **settings)
    for train in tasks:
        for start in range(0, len(train), BATCH_SIZE):
            batch = train[start : start + BATCH_SIZE]
            memory.observe(batch.floats(), batch.labels)
    return memory


def final_accuracy(memory, tests):
    return np.mean([np.mean(memory.predict(test.floats()) == test.labels) for test in tests])


def measure(job, folder):
    stream, settings = build_stream(job.stream, job.seed, "cpu"), job.config["settings"]
    trains, tests = [task.train for task in stream.tasks], [task.test for task in stream.tasks]
    scores = {"one memory of it all": final_accuracy(learned(trains, job.seed, settings), tests)}
    ways = {
        "by task": [trains[:50], trains[50:]],
        "by example": [[train[half::2] for train in trains] for half in (0, 1)],
    }
    for way, halves in ways.items():
        paths = [folder / f"{way} {half}.db" for half in (0, 1)]
        for path, half in zip(paths, halves, strict=True):
            with StoredMemory(path, BUDGET, seed=job.seed, device="cpu", **settings) as stored:
                stored.restore(learned(half, job.seed, settings).state())
        for name, semantic_only in {"merged": False, "semantic only": True}.items():
            merge(
                paths, out := folder / f"{way} {name}.db", semantic_only=semantic_only, device="cpu"
            )
            with StoredMemory(out, read_only=True, device="cpu") as memory:
                assert memory.nbytes <= 2**20
                scores[f"halves {way}, {name}"] = final_accuracy(memory, tests)
    return scores


def main(split="test"):
    torch.set_num_threads(1)
    _, jobs = plan({"benchmark": "intents", "methods": ["sma"], "seeds": SEEDS, "split": split})
    runs = []
    for job in jobs:
        with TemporaryDirectory() as folder:
            runs.append(measure(job, Path(folder)))
    whole = next(iter(runs[0]))
    rows = [
        [
            name,
            percent(run[name] for run in runs),
            percent((run[name] - run[whole] for run in runs), "+") * (name != whole),
        ]
        for name in runs[0]
    ]
    title = f"intents, {split} split: merging two halves, with {BUDGET} for every memory"
    note = f"Final accuracy in %, with 95% intervals over {len(SEEDS)} seeds, paired."
    publish(Table("merging", title, ["Memory", "Accuracy", "Difference"], rows, [note]))


if __name__ == "__main__":
    main(*sys.argv[1:])
