"""A stored memory of a million episodes that arrive label by label, beside exact search.

python experiments/million.py [EPISODES] [--beside CHECKOUT] [--out FOLDER]
"""

import argparse
import gc
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import faiss
import numpy as np
from measuring import HERE, TABLES, answer, ask, generated, intents, publish, seconds

from sma import StoredMemory

BATCH, QUERIES, SINGLES, K = 1000, 1000, 200, 10


def batches(real: dict[str, np.ndarray], total: int) -> Iterator[tuple[np.ndarray, list[str]]]:
    random = np.random.default_rng(0)
    labels = random.permutation(np.unique(real["labels"]))
    for start in range(0, total, BATCH):
        own = labels[np.arange(start, start + BATCH) * len(labels) // total].tolist()
        reals = {label: real["inputs"][real["labels"] == label] for label in dict.fromkeys(own)}
        yield np.vstack([generated(r, own.count(n), random) for n, r in reals.items()]), own


def learn(memory: StoredMemory, real: dict[str, np.ndarray], total: int) -> np.ndarray:
    """Seconds for each batch. A search after each makes the index follow the stream."""
    return np.array(
        [
            seconds(memory.observe, points, labels) + seconds(memory.recall, points[:1])
            for points, labels in batches(real, total)
        ]
    )


def search(memory: StoredMemory, queries: np.ndarray) -> tuple[np.ndarray, float, str]:
    """The ids found, seconds for one query, and the time for all over that of bare FAISS."""
    found = np.array([[e.id for e in episodes] for episodes in memory.recall(queries, K)])
    single = float(np.mean([seconds(memory.recall, query[None], K) for query in queries[:SINGLES]]))
    # No public name leads to the memory's index, and a small memory has none.
    indexes = [thing for thing in gc.get_objects() if issubclass(type(thing), faiss.IndexIVF)]
    if not indexes:
        return found, single, "n/a"
    bare = max(indexes, key=lambda index: index.ntotal)
    pairs = [
        (seconds(memory.recall, queries, K), seconds(bare.search, queries, K)) for _ in range(3)
    ]
    return found, single, f"{np.divide(*np.sum(pairs, axis=0)):.2f}×"


def peak_bytes() -> int:
    """Of this process, on Linux. `getrusage` would count the process that started it too."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(total: int, vectors: str) -> dict[str, str]:
    real, path = dict(np.load(vectors)), Path("memory.db")
    queries = real["queries"]
    with StoredMemory(path, device="cpu") as memory:
        times = learn(memory, real, total)
        searches = {"streamed": search(memory, queries)}
    del memory
    gc.collect()  # Its parts refer to each other.
    with StoredMemory(path, device="cpu", read_only=True) as memory:
        indexing = seconds(memory.recall, queries[:1])
        searches["reopened"] = search(memory, queries)
    del memory
    gc.collect()
    opening = seconds(lambda: StoredMemory(path, device="cpu", read_only=True).close())
    peak = peak_bytes()

    exact = faiss.IndexFlatL2(queries.shape[1])
    for points, _ in batches(real, total):
        exact.add(points)
    truth = exact.search(queries, K)[1] + 1
    slow = np.mean([seconds(exact.search, query[None], K) for query in queries[:30]])

    # The last 30% of a stream holds about one training of the index, whatever its length.
    early, late = (times[7 * n // 10 : n].mean() / BATCH for n in (len(times) // 10, len(times)))
    rows = {
        "seconds to learn": f"{times.sum():.0f}",
        f"microseconds an observation, at {total // 10:,}": f"{1e6 * early:.0f}",
        f"microseconds an observation, at {total:,}": f"{1e6 * late:.0f}",
        "their ratio": f"{late / early:.2f}×",
        "milliseconds for one exact query": f"{1e3 * slow:.0f}",
    }
    for name, (found, single, batched) in searches.items():
        recall = np.mean([np.isin(*pair) for pair in zip(truth, found, strict=True)])
        rows[f"{name}: recall@{K}"] = f"{recall:.3f}"
        rows[f"{name}: one query's speed over exact"] = f"{slow / single:.0f}×"
        rows[f"{name}: a batch's time over bare FAISS"] = batched
    return rows | {
        "peak memory, GB": f"{peak / 1e9:.2f}",
        "file, GB": f"{path.stat().st_size / 1e9:.2f}",
        "seconds to open": f"{opening:.0f}",
        "seconds to rebuild the index": f"{indexing:.0f}",
    }


def main() -> None:
    from sma.reporting.table import Table

    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("episodes", nargs="?", type=int, default=1_000_000)
    parser.add_argument("--beside", type=Path, help="another checkout to measure")
    parser.add_argument("--out", type=Path, default=TABLES, help="the folder for million.md")
    options = parser.parse_args()
    if options.episodes < 10 * BATCH or options.episodes % BATCH:
        parser.error(f"episodes must be a multiple of {BATCH}, and at least {10 * BATCH}.")
    checkouts = [options.beside, HERE] if options.beside else [HERE]
    header = [options.beside.resolve().name, "Now"] if options.beside else ["Value"]

    # Every checkout gets this one's vectors, and so needs no text model or cache of its own.
    train, test = intents().train, intents().test
    queries = np.random.default_rng(0).permutation(test.inputs)[:QUERIES]
    with tempfile.TemporaryDirectory() as folder:
        vectors = f"{folder}/intents.npz"
        np.savez(vectors, inputs=train.inputs, labels=train.labels.astype(str), queries=queries)
        columns = [ask(checkout, __file__, options.episodes, vectors) for checkout in checkouts]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    title = f"{options.episodes:,} episodes in a stored memory"
    publish(Table("million", title, ["Measure", *header], rows), options.out)


if __name__ == "__main__":
    answer(measure)
    main()
