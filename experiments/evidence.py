"""The learned readout beside each single kind of evidence.

python experiments/evidence.py [BENCHMARK ...]

One memory learns each benchmark. Copies of it then fit another readout to the same questions.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from measuring import publish
from threadpoolctl import threadpool_limits

from sma import SyntheticMemory
from sma.benchmarks import StreamSettings, build_stream
from sma.consolidation import Context, Replay
from sma.consolidation.quiz import quiz
from sma.data.public import TABLES
from sma.prediction.mix import MIX, Column, Mix
from sma.prediction.settings import EPISODE_KINDS, GRAPH_KINDS
from sma.reporting.table import Table

KINDS = [*GRAPH_KINDS, *EPISODE_KINDS]


def refit(context: Context) -> None:
    """A rule that fits a fresh mix. Its prior is vague, as the usual one expects all evidence."""
    model, vague = context.model, {name: Column(column.kind) for name, column in MIX.items()}
    model.mix = Mix(vague, model.sharpness, loose=False)
    quiz(context.view(), Replay.questions, context.random)


def measure(benchmark: str) -> list[float]:
    stream = build_stream(StreamSettings(benchmark), 0, "cpu")
    test = stream.test
    usual = {"frequencies": "observed" if benchmark.startswith("table-") else "equal"}
    memory = SyntheticMemory("1MiB", device="cpu", readout=usual)
    for task in stream.tasks:
        memory.observe(task.train.given(True), task.train.labels)

    def accuracy(readout: dict[str, Any], rules: list[Callable[[Context], None]]) -> float:
        copy = SyntheticMemory("1MiB", device="cpu", readout=usual | readout, rules=rules)
        copy.restore(memory.state())
        if rules:
            copy.consolidate()
        return 100 * float(np.mean(copy.predict(test.given(True)) == test.labels))

    return [accuracy({}, []), *(accuracy({"evidence": [kind]}, [refit]) for kind in KINDS)]


def main(benchmarks: list[str]) -> Table:
    scores = np.array([measure(benchmark) for benchmark in benchmarks])
    named = zip([*benchmarks, "mean"], [*scores, scores.mean(axis=0)], strict=True)
    rows = [[name, *(f"{score:.1f}" for score in own)] for name, own in named]
    header = ["Benchmark", "Learned", *KINDS]
    note = (
        "Accuracy in % over all test examples, for one seed and 1 MiB. In the last five columns, "
        "one kind of the vectors' evidence settles the close calls that the shortlist leaves."
    )
    return Table("evidence", "What each kind of evidence achieves", header, rows, [note])


if __name__ == "__main__":
    with threadpool_limits(1):
        usual = ["intents", "icd10", "cifar100", *(f"table-{name}" for name in TABLES)]
        publish(main(sys.argv[1:] or usual))
