"""What ten times as many labels cost.

python experiments/many_labels.py [LABELS]
"""

import sys

import numpy as np
from measuring import intents, publish, seconds
from threadpoolctl import threadpool_limits

from sma import SyntheticMemory
from sma.reporting.table import Table
from sma.semantic.concepts import Concepts
from sma.storage.state import Array
from sma.tensors import group_means

EXAMPLES, AT_ONCE, TESTS = 100, 2, 2000


def measure(count: int, seed: int) -> tuple[float, float, float]:
    """Seconds to learn, accuracy, and the share of the true nearest concepts that have an edge."""
    train, random = intents().train, np.random.default_rng(seed)
    which = np.unique(train.labels, return_inverse=True)[1]
    means = group_means(train.inputs, which)
    deviations = train.inputs - means[which]
    centres = sum(weight * random.choice(means, count) for weight in (0.7, 0.5, 0.35))

    def examples(labels: Array) -> tuple[Array, Array]:
        return centres[labels] + random.choice(deviations, len(labels)), labels

    memory = SyntheticMemory(device="cpu", seed=seed)
    tasks = np.arange(count).reshape(-1, AT_ONCE).repeat(EXAMPLES, axis=1)
    spent = sum(seconds(memory.observe, *examples(random.permutation(task))) for task in tasks)
    points, labels = examples(random.integers(count, size=TESTS))
    concepts = Concepts.of(graph := memory._core.graph)
    everyone = np.arange(len(concepts))
    exact, found = (
        set(map(tuple, edges.T))
        for edges in (concepts.nearest(everyone), concepts.edges(graph, everyone))
    )
    return spent, (memory.predict(points) == labels).mean(), len(exact & found) / len(exact)


def main(most: int) -> Table:
    measure(20, 0)  # Imports and first calls are not the cost of labels.
    few = [measure(most // 10, seed) for seed in range(2)]
    many = measure(most, 0)
    few = np.mean([*few, *(measure(most // 10, seed) for seed in range(2, 4))], axis=0)
    rows = [
        [f"{count:,}", f"{spent:.1f}", f"{spent / few[0]:.1f}×", f"{right:.1%}", f"{edges:.1%}"]
        for count, (spent, right, edges) in ((most // 10, few), (most, many))
    ]
    header = ["Labels", "CPU seconds", "Ratio", "Accuracy", "Nearest concepts found"]
    note = "The first row is the mean of four seeds, two before the second row's run and two after."
    return Table("many-labels", f"Learning {EXAMPLES} examples a label", header, rows, [note])


if __name__ == "__main__":
    with threadpool_limits(1):
        publish(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
