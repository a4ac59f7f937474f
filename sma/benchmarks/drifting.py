"""Streams whose labels change their meaning, scored predict-then-learn.

A task learns one small batch and is tested on the next. So a run's `learning_accuracy` is the share
of rows that were predicted right before they were learned.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from sma._utils.errors import require
from sma.benchmarks.stream import Stream, Task
from sma.data.dataset import Examples, concatenate
from sma.storage.state import Array

Generate = Callable[[int, int, int], Examples]  # Of a meaning's number, a size and a seed.

BATCH = 50
_MEANINGS = 4
_RELABELLED = 0.25  # The share of a data set's labels that change places at each change.

# Each row's meaning, from how far through the stream it is [n] and a draw from -1 to 1 [n].
DRIFTS: dict[str, Callable[[Array, Array], Array]] = {
    "sudden": lambda times, draws: _MEANINGS * times,
    "gradual": lambda times, draws: _MEANINGS * times + draws / 4,
    "recurring": lambda times, draws: 6 * times % 2,
    "own": lambda times, draws: 0 * times,
}


def drifting(
    train: Examples, generate: Generate | None, drift: str, tasks: int, seed: int
) -> Stream:
    """From a generator if there is one, and else from the `train` examples."""
    size, random = BATCH * (tasks + 1), np.random.default_rng([seed, 3])
    meanings = DRIFTS[drift](np.arange(size) / size, random.uniform(-1, 1, size))
    meanings = meanings.astype(int).clip(0, _MEANINGS - 1)
    if generate:
        pools = [generate(own, size, _MEANINGS * seed + own) for own in range(meanings.max() + 1)]
        rows = concatenate(pools)[size * meanings + np.arange(size)]
    else:
        require(
            size <= len(train),
            f"{len(train):,} rows cannot fill {tasks + 1} batches of {BATCH}: lower tasks=.",
        )
        rows = train[:size] if drift == "own" else _shuffled(train, size, random)
    names, labels = np.unique(rows.labels, return_inverse=True)
    if not generate:
        labels = _relabelled(labels, meanings, random)
    whole = Examples(rows.inputs, labels, texts=rows.texts)
    batches = [whole[start : start + BATCH] for start in range(0, size, BATCH)]
    steps = [Task(*pair) for pair in pairwise(batches)]
    return Stream(steps, [str(name) for name in names], drifts=True)


def _shuffled(train: Examples, size: int, random: np.random.Generator) -> Examples:
    """Of as few labels as it takes, though at least two, so that each comes often."""
    names, counts = np.unique(train.labels, return_counts=True)
    order = random.permutation(len(names))
    chosen = names[order[: max(int(np.cumsum(counts[order]).searchsorted(size)) + 1, 2)]]
    return train[random.permutation(np.flatnonzero(np.isin(train.labels, chosen)))[:size]]


def _relabelled(labels: Array, meanings: Array, random: np.random.Generator) -> Array:
    """Each meaning is the one before, with some labels passed round in a ring."""
    count = labels.max() + 1
    tables = np.tile(np.arange(count), (_MEANINGS, 1))
    for meaning in range(1, _MEANINGS):
        ring = random.permutation(count)[: max(round(_RELABELLED * count), 2)]
        tables[meaning:, ring] = tables[meaning - 1, np.roll(ring, 1)]
    return np.asarray(tables[meanings, labels])
