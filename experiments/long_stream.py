"""A stored memory that is fed far more than its budget holds.

python experiments/long_stream.py [OBSERVATIONS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
from measuring import generated, intents, publish, seconds
from threadpoolctl import threadpool_limits

from sma import StoredMemory
from sma.reporting.table import Table

BUDGET, BATCH, AT_ONCE, ROWS = "1MiB", 500, 4, 8


def main(total: int, path: Path) -> Table:
    train, test, random = intents().train, intents().test, np.random.default_rng(0)
    reals = {label: train.inputs[train.labels == label] for label in np.unique(train.labels)}
    turns, rows = np.resize(random.permutation(list(reals)), (total // BATCH, AT_ONCE)), []
    with StoredMemory(path, BUDGET, device="cpu") as memory:
        for part, own in enumerate(np.array_split(turns, ROWS), 1):
            spent = 0.0
            for labels in own:
                points = np.vstack([generated(reals[n], BATCH // AT_ONCE, random) for n in labels])
                spent += seconds(memory.observe, points, labels.repeat(BATCH // AT_ONCE))
                spent += seconds(memory.recall, points[:1])
            accuracy = (memory.predict(test.inputs) == test.labels).mean()
            memory.close()
            rows.append(
                [
                    f"{part * total // ROWS:,}",
                    f"{memory.sizes()['episodes']:,}",
                    f"{path.stat().st_size / 2**20:.2f}",
                    f"{psutil.Process().memory_info().rss / 2**20:.0f}",
                    f"{1e6 * spent / len(own) / BATCH:.0f}",
                    f"{accuracy:.1%}",
                ]
            )
    header = ["Observed", "Episodes", "File, MiB", "Process, MiB", "Microseconds each", "Accuracy"]
    return Table("long-stream", f"A stored memory with a budget of {BUDGET}", header, rows)


if __name__ == "__main__":
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        publish(main(int(sys.argv[1]) if sys.argv[1:] else 320_000, Path(folder) / "memory.db"))
