"""The groups of concepts that contend for a query, and the graph's evidence for each."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from sma._utils.arrays import group_order, squared_distances
from sma.prediction.mix import GATE, filled, log_shares
from sma.prediction.model import Model
from sma.semantic.concepts import Concepts
from sma.semantic.covariance import EXACT, PARTIAL, PLAIN, Metric
from sma.storage.state import Array

FLOOR = 0.05  # Of a label's spread. It is added to a squared distance to keep its logarithm finite.
BASE_WEIGHT = 0.5  # Of the sharpness: how much the distance to a centre counts under a residual.

_FARTHEST = 1e8  # In spreads. Beyond it, a squared distance could overflow.
_LONGEST = 3.0  # Of an input to the residuals.
_PRACTISED = 8  # A residual counts for half when its label has this many examples.
_LINEAR_RANGE = 8.0  # Nats over which LDA's log-likelihood is taken as it is.
_GATHERED = 32  # A product of two gathered rows costs as much as so many in a matrix product.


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
        """[m]: what brings `centred` queries that lie very far out back to a sensible length."""
        lengths = np.sqrt(np.vecdot(queries, queries)) / (_LONGEST * self.length)
        return np.asarray(1 / np.maximum(lengths, 1))

    def residual_inputs(self, embeddings: Array) -> Array:
        """[m, d + 1]. Their products with a residual's weights are its logits.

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
        """The gate's columns are linear in the query but for the first, and fold into one matrix.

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
        """[n, 7] for n pairs of a `centred` query and a group, whose nearest concept is in `homes`.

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
        """Their weights [g, d], their biases [g], and how far each counts [g]."""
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
    """[n], of each group's vector with its asker's query, by whichever way is cheaper."""
    if _GATHERED * len(groups) < len(vectors) * len(queries):
        return np.asarray(np.vecdot(vectors[groups], queries[askers]))
    return np.asarray((vectors @ queries.T)[groups, askers])
