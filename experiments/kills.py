"""Kill `sma learn` at random moments, and see what the file holds.

python experiments/kills.py [KILLS]
"""

import csv
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
from measuring import publish

from sma import StoredMemory
from sma.reporting.table import Table

ROWS, KILLS_A_FILE, WITHIN = 100_000, 5, 0.75


def kill_once(path: Path, data: Path, skip: int, delay: float) -> int:
    """The rows acknowledged before a kill `delay` seconds after the data was read."""
    command = [
        sys.executable,
        "-m",
        "sma",
        "learn",
        path,
        data,
        "encoder=hashing",
        f"--skip={skip}",
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        # Before the file exists, the first note marks the start of work; after, the first batch.
        first = (run.stdout if skip else run.stderr).readline()
        time.sleep(delay)
        if run.poll() is not None:
            raise RuntimeError(f"It ended before it was killed: {first}{run.stderr.read()}")
        run.kill()
        lines = [first, *run.stdout]
    return max([skip, *(int(line.split()[1]) for line in lines if line.startswith("Stored"))])


def held_texts(path: Path) -> list[str]:
    if not path.exists():
        return []
    with StoredMemory(path, read_only=True) as memory:
        found = memory.recall(["any"], ROWS)[0] if memory.nbytes else []
    with closing(sqlite3.connect(path)) as connection:
        if connection.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
            raise RuntimeError(f"{path} fails SQLite's own check.")
    return [episode.text for episode in sorted(found, key=lambda episode: episode.id)]


def main(kills: int, folder: Path) -> Table:
    random, outcomes, held = np.random.default_rng(0), Counter[str](), []
    texts = [f"note {row} on topic{row // 1000} and item{row % 17}" for row in range(ROWS)]
    with (data := folder / "data.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text", "label"], *([t, t.split()[3]] for t in texts)])
    for kill in range(kills):
        path = folder / f"{kill // KILLS_A_FILE}.db"
        skip = len(held) if kill % KILLS_A_FILE else 0
        acknowledged = kill_once(path, data, skip, random.uniform(0, WITHIN))
        held = held_texts(path)
        outcomes["kills"] += 1
        outcomes["before the file was made"] += not path.exists()
        outcomes["the file opened, and passed SQLite's check"] += path.exists()
        outcomes["acknowledged rows lost"] += max(acknowledged - len(held), 0)
        outcomes["files with a wrong row or part of a batch"] += bool(
            held != texts[: len(held)] or len(held) % 1024
        )
    rows = [[name, str(count)] for name, count in outcomes.items()]
    return Table("kills", "Killing sma learn", ["Outcome", "Count"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        publish(main(int(sys.argv[1]) if sys.argv[1:] else 50, Path(folder)))
