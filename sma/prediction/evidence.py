"""The groups of concepts that contend for a query, and what their centres and episodes say."""

import math
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from sma._utils.arrays import fixed_chance, group_order, squared_distances
from sma.episodic.bank import EpisodicBank
from sma.prediction.mix import GATE, filled, log_shares
from sma.prediction.model import Model
from sma.semantic.concepts import Concepts
from sma.semantic.covariance import EXACT, PARTIAL, PLAIN, Metric
from sma.storage.codec import distortion
from sma.storage.state import Array

FLOOR = 0.05  # Of a label's spread. It is added to a squared distance to keep its logarithm finite.
BASE_WEIGHT = 0.5  # Of the sharpness: how much the distance to a centre counts under a residual.
SLIGHT = 0.1  # So many new examples for each old one hardly move a centre or a subspace.

_FARTHEST = 1e8  # In spreads. Beyond it, a squared distance could overflow.
_LONGEST = 3.0  # Of an input to the residuals.
_PRACTISED = 8  # A residual counts for half when its label has this many examples.
_LINEAR_RANGE = 8.0  # Nats over which LDA's log-likelihood is taken as it is.
_GATHERED = 32  # A product of two gathered rows costs as much as so many in a matrix product.
_NEAREST = np.array([1, 3, 10, 30])
_CLOSEST = 1e-3  # The floor for an episode, which in few dimensions may be very near.
_NARROW = 16  # In more dimensions, the number of episodes hardly moves the distance to the nearest.
_PRIOR, _PRIOR_WIDTH = 0.8, 128  # In fewer dimensions, chance shapes a group more easily.
_GIST_WEIGHT = 0.25  # A gist of n examples counts in a subspace for n to this power.
_MOST_DIRECTIONS = 512  # The cost of a subspace is cubic in this.
_MOST_NUMBERS, _FEWEST = 2**24, 64  # Coordinates that are read in all, and episodes of each group.
_PAIRS = 2**20  # Queries times episodes at once.


class Groups:
    """A group is all the concepts of a label if the model `pools_concepts`, and else one concept.

    A group is known by its position. It has a label in `labels`, a centre in `centres` [g, d] and
    examples in `counts`. `of_concept` gives each concept's group. `practice` is how far a group is
    judged by all the evidence, rather than by its centre.
    """

    def __init__(self, concepts: Concepts, metric: Metric, model: Model) -> None:
        self.concepts, self.metric, self._model = concepts, metric, model
        keys = concepts.labels if model.pools_concepts else concepts.ids
        self.keys, firsts, self.of_concept = np.unique(keys, return_index=True, return_inverse=True)
        self.labels, self.first_ids = concepts.labels[firsts], concepts.ids[firsts]
        self.centres, counts, _ = concepts.pooled(self.of_concept)
        self.counts = np.maximum(counts, 1).astype(np.float32)
        # A stray few of a plentiful label are as new to the readout as a scarce label is.
        examples = np.bincount(self.labels, counts)[self.labels]
        examples = np.where(counts < _PRACTISED, counts, examples)
        self.practice = ((examples - 1) / (model.settings.plenty - 1)).clip(0, 1).astype("f4")
        # A mean of n examples is itself off, and so lies 1 + 1/n times as far from a new one.
        self.doubts = np.log1p(1 / self.counts)
        self.origin = self.centres.sum(axis=0) / len(self)
        self.offsets = self.centres - self.origin
        self._squares = np.vecdot(self.offsets, self.offsets)
        self.length = math.sqrt(metric.spread + self._squares.mean())  # Of a usual query.
        self._gate: tuple[Any, ...] = (None,)

    def __len__(self) -> int:
        return len(self.labels)

    def centred(self, embeddings: Array) -> Array:
        queries, farthest = embeddings - self.origin, _FARTHEST * self.metric.spread**0.5
        return np.asarray(queries.clip(-farthest, farthest, out=queries))

    def log_distances(self, embeddings: Array) -> Array:
        """The logs [m, g] of the partly whitened squared distances to the centres, in spreads."""
        whitened = self.metric.whiten(self.centred(embeddings)), self.metric.whiten(self.offsets)
        return np.asarray(np.log(squared_distances(*whitened) + FLOOR))

    def damping(self, queries: Array) -> Array:
        """Factors [m] that bring `centred` queries that lie very far out back to a usual length."""
        lengths = np.sqrt(np.vecdot(queries, queries)) / (_LONGEST * self.length)
        return np.asarray(1 / np.maximum(lengths, 1))

    def residual_inputs(self, embeddings: Array) -> Array:
        """The inputs [m, d + 1] whose products with a residual's weights are its logits.

        They are whitened, which speeds up training, and the last is a constant for the bias.
        """
        queries, width = self.centred(embeddings), embeddings.shape[1]
        scales = self.damping(queries) * np.float32(self.metric.spread**0.5 / self.length)
        inputs = np.full((len(queries), width + 1), width**-0.5, np.float32)
        np.multiply(self.metric.whiten(queries), scales[:, None], out=inputs[:, :-1])
        return inputs

    def gate(self, queries: Array, weights: Array) -> tuple[Array, Array]:
        """The logits [g, m] for `centred` queries, and each group's nearest concept [g, m]."""
        if self._gate[0] != weights.tobytes():
            self._gate = weights.tobytes(), *self._folded(*weights[1:].tolist())
        logits = self._linear(queries, *self._gate[1:])
        if not self._model.pools_concepts:
            return logits, np.broadcast_to(np.arange(len(self))[:, None], logits.shape)
        order = group_order(self.of_concept).astype(np.int32)
        starts = self.of_concept[order].searchsorted(np.arange(len(self)))
        gaps = squared_distances(self.concepts.vectors[order] - self.origin, queries)
        least = np.minimum.reduceat(gaps, starts)
        is_nearest = gaps == least[self.of_concept[order]]
        homes = np.maximum.reduceat(order[:, None] * is_nearest, starts)
        return logits + weights[0] * np.log(least / np.float32(self.metric.spread) + FLOOR), homes

    def _linear(self, queries: Array, matrix: Array, constants: Array) -> Array:
        logits: Array = matrix @ queries.T
        logits += constants
        logits *= self.damping(queries)
        return logits

    def _folded(self, *weights: float) -> tuple[Array, Array]:
        """Fold the gate's columns, all linear but the first, into a matrix [g, d] and constants.

        A squared distance is linear too, once the query's own squared length is left out.
        """
        *distances, residual, cosine, lacking = weights
        (along, lengths), (residuals, biases, practice) = self._placed, self._residuals
        scaled = np.array(distances, np.float32)
        scaled[EXACT] *= self.offsets.shape[1] / 2
        factors = np.tile(-2 * scaled, (len(self), 1))
        factors[:, PARTIAL] -= cosine / np.sqrt(lengths[:, PARTIAL] + FLOOR)
        matrix = self.metric.products(self.offsets, along, factors)
        matrix -= residual / self.length * practice[:, None] * residuals
        constants = lengths @ scaled - residual * practice * biases + lacking * (1 - practice)
        return matrix, constants[:, None]

    def gate_evidence(self, queries: Array) -> Array:
        """The gate's columns [k, g, m], one by one."""
        first, *others = np.eye(len(GATE), dtype=np.float32)
        linear = (self._linear(queries, *self._folded(*row[1:].tolist())) for row in others)
        return np.stack([self.gate(queries, first)[0], *linear])

    def evidence(self, queries: Array, askers: Array, groups: Array, homes: Array) -> Array:
        """Evidence [n, 7] for pairs of a `centred` query and a group, nearest at its `homes`.

        The columns are the log squared distance to that concept, and to the group's centre by three
        of the `Metric`'s measures; LDA's negative log-likelihood; minus the residual's logit; and
        minus the cosine to the centre. So in each, less speaks for the group.
        """
        (along, lengths), (residuals, biases, practice) = self._placed, self._residuals
        squares, asked = np.vecdot(queries, queries), queries @ self.metric.directions
        products = _products(self.offsets, groups, queries, askers)
        plain = squares[askers] + self._squares[groups] - 2 * products
        distances = self.metric.lengths(asked[askers] - along[groups], plain)
        nearest = distances[:, PLAIN]
        if len(self.concepts) > len(self):
            gaps = queries[askers] + self.origin - self.concepts.vectors[homes]
            nearest = np.vecdot(gaps, gaps) / self.metric.spread
        logs = np.log(np.column_stack([nearest, distances[:, :EXACT]]) + FLOOR)

        nats = distances[:, EXACT] * (queries.shape[1] / 2) / np.exp(self.doubts[groups])
        least = np.full(len(queries), np.inf, np.float32)
        np.minimum.at(least, askers, nats)
        likelihoods = _LINEAR_RANGE * np.log1p((nats - least[askers]) / _LINEAR_RANGE)

        logits = _products(residuals, groups, queries, askers)
        logits *= self.damping(queries)[askers] / self.length
        logits += biases[groups]
        base = BASE_WEIGHT * self._model.sharpness * logs[:, 1 + PARTIAL]
        logits = filled(logits, practice[groups], np.exp(log_shares(logits - base, askers)), askers)

        sides = lengths[groups, PARTIAL], self.metric.lengths(asked, squares)[askers, PARTIAL]
        cosines = (sides[0] + sides[1] - distances[:, PARTIAL]) / 2
        cosines /= np.sqrt(sides[0] + FLOOR) * np.sqrt(sides[1] + FLOOR)
        return np.column_stack([logs - self.doubts[groups, None], likelihoods, -logits, -cosines])

    @cached_property
    def _residuals(self) -> tuple[Array, Array, Array]:
        """The residuals' weights [g, d], their biases [g], and how far each counts [g]."""
        table = self._model.residuals

        def whitened() -> tuple[Array, Array, Array]:
            # They were trained on whitened inputs. Whitening the weights instead gives the same.
            stored = table.of(self.first_ids)
            weights = self.metric.whiten(stored[:, :-1]) * np.float32(self.metric.spread**0.5)
            return weights, stored[:, -1] * table.codec.width**-0.5, np.asarray(stored.any(axis=1))

        depends_on = table.version, self.first_ids.tobytes(), self.metric
        weights, biases, trained = self._model.cached("residuals", depends_on, whitened)
        return weights, biases, trained / (1 + (_PRACTISED / self.counts) ** 2)

    @cached_property
    def _placed(self) -> tuple[Array, Array]:
        """The centres along the metric's directions [g, rank], and their squared lengths [g, 4]."""
        along = self.offsets @ self.metric.directions
        return along, self.metric.lengths(along, self._squares)


def _products(vectors: Array, groups: Array, queries: Array, askers: Array) -> Array:
    """The products [n] of each group's vector with its asker's query, by the cheaper way."""
    if _GATHERED * len(groups) < len(vectors) * len(queries):
        return np.asarray(np.vecdot(vectors[groups], queries[askers]))
    return np.asarray((vectors @ queries.T)[groups, askers])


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
        """A copy with more episodes, which may be the nearest but leave the shape as it is."""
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
    """The Cholesky factor of I + `gram`. The relative term keeps it sound beside a far outlier."""
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-4) + 1
    return np.asarray(lapack.spotrf(gram.T, lower=True, overwrite_a=True)[0])


@dataclass
class Episodes:
    """The episodes of each of the `groups`. What is decoded is cached while they stay the same."""

    bank: EpisodicBank
    model: Model
    groups: Groups
    loose: Points  # Those that belong to no concept yet,
    loose_groups: Array  # and the groups that they would join.
    kept: Array | None  # If any are held out: by id, which are not.
    _subspaces: dict[int, Subspace] = field(default_factory=dict)

    def evidence(self, embeddings: Array, askers: Array, groups: Array) -> Array:
        """Evidence [n, 7] for pairs of a query's number and a group, in order of their `groups`.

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
            step = _PAIRS // (subspace.size + 512) + 1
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
