"""What a group's episodes say about a query. What is decoded is kept while they stay the same."""

import math
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from sma._utils.arrays import fixed_chance, group_order
from sma.episodic.bank import EpisodicBank
from sma.prediction.groups import FLOOR, Groups
from sma.prediction.model import Model
from sma.storage.codec import distortion
from sma.storage.state import Array

_NEAREST = np.array([1, 3, 10, 30])
_CLOSEST = 1e-3  # The floor for an episode, which in few dimensions may be very near.
_NARROW = 16  # In more dimensions, the number of episodes hardly moves the distance to the nearest.
_PRIOR, _PRIOR_WIDTH = 0.8, 128  # In fewer dimensions, chance shapes a group more easily.
_GIST_WEIGHT = 0.25  # A gist of n examples counts in a subspace for n to this power.
_MOST_DIRECTIONS = 512  # The cost of a subspace is cubic in this.
_MOST_NUMBERS, _FEWEST = 2**24, 64  # Coordinates that are read in all, and episodes of each group.
SLIGHT = 0.1  # So many new examples for each old one hardly move a centre or a subspace.
_CELLS = 2**20  # Queries times episodes at once.


class Points(NamedTuple):
    """Decoded episodes: `ids`, `vectors` [n, d], their codes' squared `errors`, and `weights`."""

    ids: Array
    vectors: Array
    errors: Array
    weights: Array

    @classmethod
    def of(cls, bank: EpisodicBank, rows: Array, bits: Array) -> "Points":
        weights = (1 + bank["merged"][rows]).astype(np.float32) ** _GIST_WEIGHT
        weights *= 1 - distortion(bits) * bank.holds_embeddings
        return cls(bank["id"][rows], *bank.unbiased(rows, bits), weights)

    def at(self, chosen: Array) -> "Points":
        return Points(*(column[chosen] for column in self))


class Subspace:
    """A group's episodes, as weighted rows E less its centre, show in which directions it varies.

    Its covariance is taken to be proportional to S = I + E'E / prior, and the episodes *explain*
    |z|^2 - z' S^-1 z of a query z. If E is tall, S itself is factored. Otherwise Woodbury's
    identity gives that as |WEz|^2, from a system only as large as the number of rows.
    """

    def __init__(self, points: Points, centre: Array, prior: float) -> None:
        rows, weights = points.vectors - centre, points.weights / np.float32(prior**0.5)
        (self.size, width), self._rows = rows.shape, rows
        self._half_lengths = (np.vecdot(rows, rows) - points.errors) / 2
        self.newcomers: tuple[Array, Array] | None = None
        self._is_tall = width <= _MOST_DIRECTIONS and self.size > min(2 * width, _MOST_DIRECTIONS)
        # If rows and columns are both too many, an even sample of the rows stands in.
        self._sample = slice(None, None, math.ceil(self.size / _MOST_DIRECTIONS) or 1)
        if self._is_tall:
            rows = rows * weights[:, None]
            lower, weights = _cholesky(rows.T @ rows), np.ones(width, np.float32)
        else:
            rows, weights = rows[self._sample], weights[self._sample]
            lower = _cholesky((rows @ rows.T) * weights * weights[:, None])
        self.log_volume = 2 * float(np.log(lower.diagonal()).sum()) / width
        self._solver = lapack.strtri(lower, lower=True)[0] * weights if self.size else lower

    def beside(self, points: Points, centre: Array) -> "Subspace":
        """With more episodes, which may be the nearest but leave the shape as it is."""
        rows, other = points.vectors - centre, copy(self)
        other.size += len(rows)
        other.newcomers = rows, (np.vecdot(rows, rows) - points.errors) / 2
        return other

    def measure(self, queries: Array, nearest: Array, explained: Array) -> None:
        """For `queries` z [m, d], fill `explained` [m] and `nearest` [m, k].

        That is (|z - e|^2 - |z|^2) / 2 for the nearest episodes e. The farthest fills any gap.
        """
        products, count = queries @ self._rows.T, nearest.shape[1]
        gaps = self._half_lengths - products
        if self.newcomers is not None:
            rows, half_lengths = self.newcomers
            gaps = np.hstack([gaps, half_lengths - queries @ rows.T])
        if count == 1:
            gaps = gaps.min(axis=1, keepdims=True)
        elif self.size > 8 * count:
            gaps = np.partition(gaps, count)[:, :count]
        gaps.sort()
        nearest[:, : self.size], nearest[:, self.size :] = gaps[:, :count], gaps[:, -1:]
        if self._is_tall:
            solved = blas.strmm(1, self._solver, queries.T, lower=1).T
            explained[:] = np.vecdot(queries, queries) - np.vecdot(solved, solved)
        else:
            products = products[:, self._sample]
            solved = blas.strmm(1, self._solver, products.T, lower=1, overwrite_b=1).T
            np.vecdot(solved, solved, out=explained)


def _cholesky(gram: Array) -> Array:
    """Of I + `gram`. The relative term keeps it sound beside an episode that is vastly far out."""
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-4) + 1
    return np.asarray(lapack.spotrf(gram.T, lower=True, overwrite_a=True)[0])


@dataclass
class Episodes:
    """Those of the `groups`, with the `loose` ones in their `loose_groups`.

    If any are held out, `kept` says by id which are not.
    """

    bank: EpisodicBank
    model: Model
    groups: Groups
    loose: Points
    loose_groups: Array
    kept: Array | None
    _subspaces: dict[int, Subspace] = field(default_factory=dict)

    def evidence(self, embeddings: Array, askers: Array, groups: Array) -> Array:
        """[n, 7] for n pairs of a query's number and a group, in order of their `groups`.

        The columns are the mean log squared distance to the nearest 1, 3, 10 and 30 episodes; the
        log of their number; log(det(S)^(1/d) z' S^-1 z), which is the negative log-likelihood of a
        heavy-tailed law of that shape; and log det(S) / d.
        """
        queries, spread = self.groups.centred(embeddings), np.float32(self.groups.metric.spread)
        # In wide embeddings, the nearest episode tells all that the next few would.
        counts = _NEAREST if self.model.pools_concepts else np.ones_like(_NEAREST)
        nearest = np.zeros((len(groups), counts[-1]), np.float32)
        lengths, explained, sizes, volumes = np.zeros((4, len(groups)), np.float32)
        bounds = [0, *(np.flatnonzero(groups[1:] != groups[:-1]) + 1).tolist(), len(groups)]
        for first, last in pairwise(bounds):
            group = int(groups[first])
            subspace = self._subspace(group)
            sizes[first:last], volumes[first:last] = subspace.size, subspace.log_volume
            step = _CELLS // (subspace.size + 512) + 1
            for start in range(first, last, step):
                span = slice(start, min(start + step, last))
                asked = queries.take(askers[span], axis=0)
                asked -= self.groups.offsets[group]
                np.vecdot(asked, asked, out=lengths[span])
                if subspace.size:
                    subspace.measure(asked, nearest[span], explained[span])

        logs = np.log(np.maximum(2 * nearest + lengths[:, None], 0) / spread + _CLOSEST)
        means = logs @ ((np.arange(counts[-1])[:, None] < counts) / counts).astype(np.float32)
        kept = np.log(sizes + 30) * min(_NARROW / queries.shape[1], 1)
        left = np.log(np.exp(volumes) * np.maximum(lengths - explained, 0) / spread + FLOOR)
        return np.column_stack([means, kept, left - self.groups.doubts[groups], volumes])

    def _subspace(self, group: int) -> Subspace:
        if group in self._subspaces:
            return self._subspaces[group]
        bank, model, key = self.bank, self.model, self.groups.keys[group]
        rows, keys, bits, marks = self._shelf
        span = slice(*keys.searchsorted([key, key + 1]))
        edition = marks[span].tobytes()
        settled = model.cached(("points", key), edition, Points.of, bank, rows[span], bits[span])
        loose, centre = self.loose.at(self.loose_groups == group), self.groups.centres[group]
        # Rounded, so that a subspace need not be made again at every consolidation.
        spread = 2 ** (round(2 * math.log2(self.groups.metric.spread)) / 2)
        prior = spread * _PRIOR * max(_PRIOR_WIDTH / model.width, 1)

        def make() -> Subspace:
            points = Points(*map(np.concatenate, zip(settled, loose, strict=True)))
            points = points if self.kept is None else points.at(self.kept[points.ids])
            return Subspace(points, centre, prior)

        depends_on: tuple[object, ...] = edition, prior, centre.tobytes()
        if self.kept is not None:
            made = make()
        elif len(loose.ids) > SLIGHT * len(settled.ids):
            depends_on += (loose.errors.tobytes(),)
            made = model.cached(("subspace", key), depends_on, make)
        else:
            made = model.cached(("subspace", key), depends_on, Subspace, settled, centre, prior)
            made = made.beside(loose, centre) if len(loose.ids) else made
        return self._subspaces.setdefault(group, made)

    @cached_property
    def _shelf(self) -> tuple[Array, ...]:
        """What `_shelved` gives. New episodes with no concept yet leave it as it is."""
        bank, pending = self.bank, self.bank.pending
        settled = len(bank) - (0 if bank["concept"][pending].any() else len(pending))
        most = 2 ** round(math.log2(max(_MOST_NUMBERS / self.groups.centres.size, _FEWEST)))
        depends_on = bank.edition(settled), bank.anchors and bank.anchors.written_at, most
        self.model.limit_cache(4 * len(self.groups))
        key = "label" if self.model.pools_concepts else "concept"
        return self.model.cached("shelf", depends_on, _shelved, bank, key, most)


def _shelved(bank: EpisodicBank, key: str, most: int) -> tuple[Array, ...]:
    """The rows with a concept, about `most` for each `key`, and in its order; their keys and bits.

    Last come marks, which change whenever a row would decode otherwise.
    """
    rows = np.flatnonzero((bank["concept"] > 0) & (bank["label"] > 0))
    thinning = 2 ** np.log2(np.bincount(bank[key][rows], None, 1).clip(1) / most).round()
    rows = rows[fixed_chance(bank["id"][rows], -2) * thinning[bank[key][rows]] < 1]
    rows = rows[group_order(bank[key][rows])]
    bits = bank["bits"][rows]
    if len(rows) and bank.holds_embeddings:
        # Finer codes would win more often, so all are read as the coarsest twentieth are.
        bits = np.minimum(bits, np.bincount(bits).cumsum().searchsorted(len(rows) / 20))
    marks = [bank["id"][rows], bank["_coded_at"][rows], bits]
    if bank.anchors:
        marks.append(bank.anchors["_written"][bank.anchors.rows(bank["concept"][rows])])
    return rows, bank[key][rows], bits, np.column_stack(marks)
