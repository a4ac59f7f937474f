"""The graph's rules: conjunctions like `age > 60 and smoker = yes`, each with an edge to a label.

Rules are the leaves of boosted trees. A row meets just one rule of each tree, and a label's
evidence is the sum of the weights of the edges that lead to it from those.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from functools import cached_property

import numpy as np

from sma._utils.arrays import rank_in_group
from sma.storage.state import Array, State

MOST_LEAVES = 32  # Of a tree, so that one 32-bit word has a bit for each.
RULE_BYTES = 7

_SPAN = 1e5  # Beyond any cut, so that all columns' cuts lie in order on one line.
_CELLS = 2**21  # Rows times trees times columns at once.


@dataclass(frozen=True, eq=False)
class Rules:
    """Trees, each of `sizes` [t] rules that lead to one of the `labels` [t].

    A tree's rules are numbered from left to right, and have `weights` [r]. Between each and the
    next lies a split, which is stored beside the former: where the value in `columns` [r] is above
    `cuts` [r], the rules from the number `firsts` [r] up to that one fail. A row meets the first
    rule that has not failed, as in QuickScorer (Lucchese and others, 2015).

    `counts` has, by a label's number, how many examples it had when they were mined.
    """

    labels: Array
    sizes: Array
    weights: Array
    columns: Array
    cuts: Array
    firsts: Array
    counts: Array

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def trees(self) -> Array:
        """The tree [r] of each rule."""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum(self.sizes, dtype=np.int32) - self.sizes

    @cached_property
    def _sieve(self) -> tuple[Array, Array, Array]:
        """The columns in use; their cuts, in order; and above each, the rules left in each tree."""
        numbers = rank_in_group(self.trees)
        splits = np.flatnonzero(numbers < self.sizes[self.trees] - 1)
        used, columns = np.unique(self.columns[splits], return_inverse=True)
        floors, cuts = _SPAN * (np.arange(len(used)) - 0.5), _SPAN * columns + self.cuts[splits]
        line = np.union1d(floors, cuts)
        failing = (2 << numbers[splits]) - (1 << self.firsts[splits].astype(np.int64))
        left = np.full((len(line), len(self.sizes)), 2**MOST_LEAVES - 1, np.uint32)
        cells = line.searchsorted(cuts), self.trees[splits]
        np.bitwise_and.at(left, cells, ~failing.astype(np.uint32))
        for column in np.split(left, line.searchsorted(floors[1:])):
            np.bitwise_and.accumulate(column, out=column)
        return used, line, left

    def met(self, rows: Array) -> Array:
        """The rules [n, t] that the `rows` [n, d] meet."""
        (used, line, left), rules = self._sieve, []
        step = _CELLS // max(len(used) * len(self.sizes), 1) + 1
        for start in range(0, max(len(rows), 1), step):
            values = rows[start : start + step, used].clip(-_SPAN / 4, _SPAN / 4)
            places = line.searchsorted(values + _SPAN * np.arange(len(used))) - 1
            bits = np.bitwise_and.reduce(left[places.T])
            rules.append(self._starts + np.bitwise_count(~bits & (bits - 1)))  # The lowest bit set.
        return np.concatenate(rules)

    @cached_property
    def _sums(self) -> tuple[Array, Array]:
        owners = self.labels[:, None] == np.arange(len(self.counts))
        return self.weights.astype(np.float32), owners.astype(np.float32)

    def logits(self, rows: Array) -> Array:
        """The labels' logits [n, len(counts)], which leave out how common each label is."""
        weights, owners = self._sums
        parts = np.array_split(rows, len(rows) * len(self.sizes) // _CELLS + 1)
        return np.concatenate([weights.take(self.met(part)) @ owners for part in parts])

    def conditions(self, rule: int) -> Iterator[tuple[int, float, bool]]:
        """Each column that a rule tests, the cut, and whether the value must be above it."""
        start = int(self._starts[self.trees[rule]])
        low, high = 0, int(self.sizes[self.trees[rule]]) - 1
        while low < high:
            split = low + int(np.flatnonzero(self.firsts[start + low : start + high] == low)[-1])
            above = rule - start > split
            yield int(self.columns[start + split]), float(self.cuts[start + split]), above
            low, high = (split + 1, high) if above else (low, split)

    @property
    def nbytes(self) -> int:
        return RULE_BYTES * len(self) + 5 * len(self.sizes) + self.counts.nbytes

    def state(self) -> State:
        return asdict(self) if len(self) else {}

    @classmethod
    def restored(cls, state: State) -> "Rules":
        return cls(**state) if state else NO_RULES


NO_RULES = Rules(*np.zeros((len(fields(Rules)), 0), np.uint8))
