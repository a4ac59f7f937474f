"""Labels with few examples, or none.

The readout's evidence favours labels with many episodes, and its quizzes seldom meet others. So a
scarce label is compared with the rest on the one thing that all have: a centre.
"""

import numpy as np

from sma._utils.arrays import group_sums, softmax, squared_distances
from sma.episodic.bank import EpisodicBank
from sma.prediction.evidence import FLOOR, Groups
from sma.prediction.model import Model
from sma.prediction.settings import ReadoutSettings
from sma.semantic.concepts import Concepts, Knowledge
from sma.semantic.covariance import Covariance
from sma.semantic.graph import INFERRED, SemanticGraph
from sma.storage.state import Array

_MOST_TEACHERS = 512  # The cost is cubic in this.
_IMAGINED = 2  # Labels that bear out the first guesses below.
_SLOPE = 0.5  # Of a centre against its description.
_ERRORS = np.array([1.0, 0.5])  # In spreads, without a description and with one.
_LIKENESS, _KINSHIP = 0.5, 0.2  # How far similar descriptions, and an ancestor, make labels alike.
_REACH = 1.8  # A stray few have no chance beyond so many times the winner's squared distance.
_INFERRED_WORTH = 8  # The most examples that unlabelled episodes count for.


class Prior:
    """A Gaussian process from what the graph knows of a label to its centre c.

    With t its description, less the mean of the others', c = mean + a t + f + noise. The slope a is
    fitted to all labels. The function f is fitted to the labels with `plenty` of examples, and is
    alike for labels with similar descriptions or shared ancestors. So those pass messages to it.
    The noise has the size and the directions of the errors that remain when each is left out.
    """

    def __init__(self, concepts: Concepts, knowledge: Knowledge, plenty: int) -> None:
        taught, pooled = concepts.by_label()
        taught, (centres, counts, _) = taught[pooled.counts > 0], pooled.at(pooled.counts > 0)
        self._knowledge, places = knowledge, knowledge.positions(taught)
        described, texts = knowledge.described, knowledge.vectors
        named = places[described[places]]
        imagined = texts[described].sum(axis=0) / max(int(described.sum()), 1)
        middle = (texts[named].sum(axis=0) + _IMAGINED * imagined) / (len(named) + _IMAGINED)
        texts = (texts - middle) * described[:, None]
        length = float(np.square(texts).sum()) / max(int(described.sum()), 1) or 1.0
        origin = centres.mean(axis=0) if len(centres) else imagined
        agreement = np.vdot(texts[places], centres - origin) + _IMAGINED * _SLOPE * length
        slope = agreement / (np.square(texts[places]).sum() + _IMAGINED * length)
        self._means = origin + np.float32(slope) * texts
        errors = centres - self._means[places]

        teachers = np.argsort(-counts, kind="stable")[:_MOST_TEACHERS]
        teachers = teachers[counts[teachers] >= plenty]
        if len(knowledge.labels):
            likeness, kinship = (_LIKENESS / length) ** 0.5, _KINSHIP**0.5
            features = np.hstack([texts * likeness, knowledge.lineage * kinship])
            kernel = features @ features[places[teachers]].T
            inverse = np.linalg.inv(kernel[places[teachers]] + np.eye(len(teachers), dtype="f4"))
            weights = inverse @ errors[teachers]
            self._means += kernel @ weights
            errors = centres - self._means[places]
            errors[teachers] = weights / inverse.diagonal()[:, None]

        sizes, covariance = np.vecdot(errors, errors), concepts.covariance
        # With one example each, the labels' spread cannot be told from their errors: call it half.
        self.spread = covariance.spread or float(sizes.sum()) / max(2 * len(sizes), 1) or length
        kinds = described[places] * 1
        excess = np.bincount(kinds, sizes / self.spread - 1 / counts, 2).clip(0)
        self._errors = (excess + _IMAGINED * _ERRORS) / (np.bincount(kinds, None, 2) + _IMAGINED)
        self._directions, self._ratios = _directions(errors[teachers], covariance)

    def updated(self, labels: Array, centres: Array, counts: Array) -> tuple[Array, Array]:
        """The likeliest centres [n, d], given the means of `counts` [n] examples of the `labels`.

        Also how many examples [n] the prior was worth for each.
        """
        places = self._knowledge.positions(labels)
        gaps = (centres - self._means[places]) * (counts > 0)[:, None]
        # A label that lies further off than expected is no ordinary one, and is trusted more.
        measured = np.vecdot(gaps, gaps) / self.spread - 1 / counts.clip(1)
        errors = np.maximum(self._errors[self._knowledge.described[places] * 1], measured)
        odds = (counts * errors)[:, None] * self._ratios
        gains = odds / (1 + odds)
        along = (gaps @ self._directions.T) * (gains[:, :-1] - gains[:, -1:])
        moves = gains[:, -1:] * gaps + along @ self._directions
        return (self._means[places] + moves).astype(np.float32), 1 / errors


def _directions(errors: Array, covariance: Covariance) -> tuple[Array, Array]:
    """The principal directions [r, d] of the errors [n, d], and their ratios [r + 1].

    A ratio is a direction's part of the errors' variance over its part of the examples'. The last
    is for all other directions.
    """
    width = errors.shape[1]
    if len(errors) < 2 or not errors.any() or not covariance.freedom:
        return errors[:0], np.ones(1)
    variances, vectors = np.linalg.eigh((errors @ errors.T).astype(float))
    kept = variances > 1e-5 * variances[-1]
    directions = (vectors[:, kept] / np.sqrt(variances[kept])).T.astype(np.float32) @ errors
    trust = len(errors) / (len(errors) + width / 2)
    between = np.append(trust * variances[kept] / variances.sum(), 0) + (1 - trust) / width
    within = np.square(directions @ covariance.factor.T).sum(axis=1) + covariance.rest
    others = max(1 - within.sum(), 0) / max(width - len(within), 1)
    return directions, between / (np.append(within, others) + 0.01 / width)


class Centres:
    """Each concept's likeliest centre, given its examples, its `prior` and unlabelled episodes.

    `worth` [concepts, 3] says for how many examples each of those three counts.
    """

    def __init__(
        self, groups: Groups, graph: SemanticGraph, prior: Prior, model: Model, frequencies: Array
    ) -> None:
        concepts, nodes = groups.concepts, graph.nodes
        self._groups, self.practice = groups, groups.practice[groups.of_concept]
        scarce = np.flatnonzero(self.practice < 1)
        labels, counts = concepts.labels[scarce], concepts.counts[scarce]

        rows = np.flatnonzero(nodes["kind"] == INFERRED)
        owners, size = nodes["label"][rows], concepts.labels.max() + 1
        # More of them lessen the noise in their mean, but not the harm of wrong guesses.
        many = nodes["count"][rows].astype(np.float32)
        weights = _INFERRED_WORTH * many / (many + 2 * _INFERRED_WORTH)
        inferred = np.bincount(owners, weights, size)[labels]
        sums = group_sums(nodes.vectors(rows) * weights[:, None], owners, size)[labels]
        sums += concepts.vectors[scarce] * counts[:, None]
        seen = counts + inferred

        vectors = concepts.vectors.copy()
        vectors[scarce], worth = prior.updated(labels, sums / seen.clip(1e-9)[:, None], seen)
        self.worth = np.zeros((len(concepts), 3))
        self.worth[:, 0] = concepts.counts
        self.worth[scarce, 1], self.worth[scarce, 2] = worth, inferred
        self._whitened = groups.metric.whiten(groups.centred(vectors))
        self._floor = FLOOR * prior.spread / groups.metric.spread
        self._doubts = model.settings.doubt * np.log1p(1 / self.worth.sum(axis=1, keepdims=True))
        self._sharpness, self.common = model.sharpness, np.log(frequencies, dtype="f4")[:, None]

    def distances(self, embeddings: Array) -> Array:
        """Log squared distances [concepts, m], less what doubt adds."""
        queries = self._groups.metric.whiten(self._groups.centred(embeddings))
        distances = np.log(squared_distances(self._whitened, queries) + np.float32(self._floor))
        return np.asarray(distances - self._doubts.astype(np.float32))

    def logits(self, embeddings: Array) -> Array:
        """The logits [concepts, m] from the centres alone."""
        return np.asarray(self.common - self._sharpness * self.distances(embeddings))

    def chances(self, embeddings: Array) -> Array:
        return softmax(self.logits(embeddings), axis=0)

    def concerned(self, embeddings: Array, learned: Array) -> Array:
        """The queries that a scarce concept could win from the readout's `learned` [concepts, m].

        That is all of them, unless each is only a stray few of a label that has plenty.
        """
        concepts, scarce = self._groups.concepts, self.practice < 1
        if not np.isin(concepts.labels[scarce], concepts.labels[~scarce]).all():
            return np.arange(len(embeddings))
        nearest = squared_distances(embeddings, concepts.vectors[scarce]).min(axis=1)
        asked = np.flatnonzero(nearest < _REACH**2 * self._groups.metric.spread)  # A quick test.
        gaps = embeddings[asked] - concepts.vectors[learned[:, asked].argmax(axis=0)]
        return np.asarray(asked[nearest[asked] < _REACH * np.vecdot(gaps, gaps)])

    def blended(self, chances: Array, learned: Array) -> Array:
        """Each concept hands over the part `practice` of its chance, for the readout to share."""
        kept, handed = chances * (1 - self.practice)[:, None], self.practice @ chances
        return np.asarray(kept + handed * learned)


def label_weights(bank: EpisodicBank, concepts: Concepts, settings: ReadoutSettings) -> Array:
    """By a label's number, how many examples each of its own counts for in its frequency.

    A new label has few examples because it has had little time, and need not be rare. So a scarce
    label's frequency is n / m, for its n examples among the m labelled rows since it first came,
    though it does not rise above the mean label's. That allowance fades from `plenty` examples to
    twice so many. A label that is only described is taken to be as common as the mean one.
    """
    counts = np.bincount(concepts.labels, concepts.counts)
    parts = np.bincount(concepts.labels, concepts.counts.clip(1)).clip(1)
    if settings.frequencies == "equal":
        return np.asarray(1 / parts)
    newness = (2 - counts / settings.plenty).clip(0, 1)
    if not newness[1:].any():
        return np.ones(len(counts))
    rows = np.flatnonzero(bank.in_force)
    ids, labels = bank["id"][rows], bank["label"][rows]
    first_ids = np.full(len(counts), bank.last_id + 1)
    np.minimum.at(first_ids, labels, ids)
    # A large batch has no order, and a label that came before one has had its time.
    first_ids[(first_ids < bank.bulk.start) | (first_ids > bank.last_id)] = 0
    first_ids[(first_ids > 0) & (first_ids < bank.bulk.stop)] = bank.bulk.start
    before = np.append(0, np.cumsum(1 + bank["merged"][rows]))
    lateness = before[-1] / (before[-1] - before[ids.searchsorted(first_ids)]).clip(1)
    usual = counts.sum() / max(np.count_nonzero(counts), 1)
    weights = np.where(counts > 0, np.minimum(lateness, usual / parts), usual)
    return np.asarray(weights.clip(1) ** newness)
