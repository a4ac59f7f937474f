"""The columns of evidence, and a linear mix of them that learns from held-out questions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sma._utils.arrays import group_sums
from sma.storage.state import Array

_STEPS = 10  # Of Newton's method, at most.
_SETTLED = 0.01  # Nats that a step must be expected to gain.
_CHANCE = 1.5  # Standard errors by which new weights may seem worse than the old.
_RETENTION = 0.9  # The part by which a loose prior's mean follows the weights.
_CHECKED = 4  # One question in this many checks the new weights, and does not train them.


class Column(NamedTuple):
    """One measure of a `kind` of evidence. Its weight starts at `mean`, give or take `deviation`.

    Those of a log squared `distance` are in units of the sharpness. A `capped` weight may not rise
    above 0, since nearer is never worse. With no `deviation`, the column's own scale decides.
    """

    kind: str
    mean: float = 0
    deviation: float = np.inf
    capped: bool = False
    distance: bool = False


# The distances to a centre are nearly alike. Their differences are evidence too, so their weights
# may take either sign.
GRAPH = {
    "nearest concept": Column("centre", 0, 0.5, capped=True, distance=True),
    "centre": Column("centre", 0, 0.75, distance=True),
    "centre, partly whitened": Column("centre", 0, 0.75, distance=True),
    "centre, whitened": Column("lda", 0, 0.75, distance=True),
    "LDA's likelihood": Column("lda", 0, 0.5, capped=True),
    "residual": Column("residual", -0.7, 0.3, capped=True),
    "cosine": Column("centre", 0, 0.05, distance=True),
}
EPISODES = {
    "nearest 1": Column("nearest", 0, 3, capped=True),
    "nearest 3": Column("nearest", -1, 3, capped=True),
    "nearest 10": Column("nearest", 0, 3, capped=True),
    "nearest 30": Column("nearest", 0, 3, capped=True),
    "episodes kept": Column("nearest", 0, 1),
    "unexplained": Column("subspace", -0.5, 0.2, capped=True, distance=True),
    "volume": Column("subspace", 0, 0.15, distance=True),
}
MESSAGES = {
    "terms": Column("terms", 0.5, 0.1),
    "terms, learned": Column("terms", 0.8, 0.2),
    "rules": Column("rules", 0.25, 0.4),
}
MIX = GRAPH | EPISODES | MESSAGES
# In wide embeddings the best weights are much the same everywhere, and questions are few.
WIDE_MIX = MIX | {
    "centre, partly whitened": Column("centre", 0.4, 0.5, distance=True),
    "residual": Column("residual", -0.55, 0.15, capped=True),
    "cosine": Column("centre", -0.25, 0.1, distance=True),
    **{f"nearest {k}": Column("nearest", -0.25, 0.4, capped=True) for k in (1, 3, 10, 30)},
    "rules": Column("rules", 0.7, 0.4),
    "unexplained": Column("subspace", -0.58, 0.05, capped=True, distance=True),
}
# Beside a subspace the centres add little, and a small quiz would only fit noise to them. These
# means lie between those above and a fit to the validation splits of four data sets together.
SUBSPACE_MIX = WIDE_MIX | {
    "nearest concept": Column("centre", 0, 0.08, capped=True, distance=True),
    "centre": Column("centre", 0.2, 0.12, distance=True),
    "centre, partly whitened": Column("centre", 0.1, 0.12, distance=True),
    "centre, whitened": Column("lda", -0.08, 0.12, distance=True),
    "LDA's likelihood": Column("lda", -0.04, 0.02, capped=True),
    "residual": Column("residual", -0.45, 0.15, capped=True),
    "unexplained": Column("subspace", -0.52, 0.05, capped=True, distance=True),
    "volume": Column("subspace", -0.4, 0.15, distance=True),
}
GATE = GRAPH | {
    "centre, partly whitened": Column("centre", -0.25, 0.75, distance=True),
    "cosine": Column("centre", 0, 0.25, distance=True),
    "no residual": Column("residual", 2, 1),
}


class Questions(NamedTuple):
    """n choices, each for the question `askers` [n], with `evidence` [n, k].

    Each is of a label in `labels` [n], and one for each question is `right` [n]. `offsets` [n] are
    added to their scores.
    """

    evidence: Array
    offsets: Array
    askers: Array
    right: Array
    labels: Array

    def at(self, chosen: Array) -> "Questions":
        return Questions(*(column[chosen] for column in self))

    def log_shares(self, weights: Array) -> Array:
        return log_shares(self.evidence @ weights + self.offsets, self.askers)

    def losses(self, weights: Array) -> Array:
        return np.asarray(-self.log_shares(weights)[self.right])


def log_shares(scores: Array, askers: Array) -> Array:
    """The log-softmax of `scores` [n] over those that have the same asker."""
    best = np.full(askers.max(initial=0) + 1, -np.inf, scores.dtype)
    np.maximum.at(best, askers, scores)
    scores = scores - best[askers]
    return np.asarray(scores - np.log(np.bincount(askers, np.exp(scores))[askers]))


def filled(values: Array, practice: Array, shares: Array, askers: Array) -> Array:
    """A contender's `values` count for the part `practice`. The rest is its rivals' mean value.

    That is by their `shares`, so that to lack a kind of evidence neither helps nor harms.
    """
    shares = shares * practice
    usual = np.bincount(askers, shares * values) / (np.bincount(askers, shares) + 1e-30)
    return np.asarray(usual[askers] + practice * (values - usual[askers]))


class Mix:
    """Scores w . e for evidence e: a logistic regression over a query's contenders.

    `mix["centre"]` reads or sets a weight by its column's name, and `columns` lists those. Each
    weight has a Gaussian prior, so a few questions move it only a little.

    Where the priors are `loose`, their means follow the weights, so that small quizzes add up. And
    one of a quiz's n questions may be odd: an answer's loss is -log(p + 1/n), so that an outlier
    cannot carry the weights away.
    """

    def __init__(self, columns: Mapping[str, Column], sharpness: float, loose: bool) -> None:
        self._loose = loose
        self.columns, self.kinds = list(columns), [column.kind for column in columns.values()]
        fields = zip(*columns.values(), strict=True)
        _, means, deviations, self._capped, distances = map(np.array, fields)
        self.scales = np.where(distances, sharpness, 1)  # The logits that a unit is roughly worth.
        self._means, self._deviations = means * self.scales, deviations * self.scales
        self.reset()

    def reset(self) -> None:
        self.weights: Array = self._means.astype(np.float32)

    def __getitem__(self, column: str) -> float:
        return float(self.weights[self.columns.index(column)])

    def __setitem__(self, column: str, weight: float) -> None:
        self.weights[self.columns.index(column)] = weight

    def learn(self, asked: Sequence[Questions]) -> None:
        """Fit the weights anew, unless that does worse on held-out questions of all the labels."""
        most = max(fold.askers.max() for fold in asked) + 1
        apart = (fold._replace(askers=fold.askers + n * most) for n, fold in enumerate(asked))
        questions = Questions(*map(np.concatenate, zip(*apart, strict=True)))
        answers = questions.at(questions.right)
        checks = answers.askers[answers.labels.argsort(kind="stable")][_CHECKED - 1 :: _CHECKED]
        checked = np.isin(questions.askers, checks)
        tried = self.fitted(questions.at(~checked), self._means)
        harm = questions.at(checked).losses(tried) - questions.at(checked).losses(self.weights)
        if harm.sum() <= _CHANCE * np.linalg.norm(harm):
            self.weights = self.fitted(questions, tried).astype(np.float32)

    def fitted(self, questions: Questions, weights: Array) -> Array:
        """The likeliest weights, by Newton's method from these."""
        evidence, _, askers, right, _ = questions
        by_scale = (evidence.var(axis=0, dtype=float) + 1e-12) / 9
        prior = np.where(np.isinf(self._deviations), by_scale, self._deviations**-2.0)  # Precision.
        means = self._means + self._loose * _RETENTION * (self.weights - self._means)
        log_odd = -np.log(max(right.sum(), 1)) if self._loose else -np.inf

        def loss(weights: Array) -> float:
            fit = np.logaddexp(-questions.losses(weights), log_odd).sum()
            return float(prior @ (weights - means) ** 2 / 2 - fit)

        def moved(step: Array) -> Array:
            return np.where(self._capped, np.minimum(weights + step, 0), weights + step)

        for _ in range(_STEPS):
            logs = questions.log_shares(weights)
            chances = np.exp(logs)[:, None]
            centred = evidence - group_sums(chances * evidence, askers)[askers]
            # A question counts as far as it is likely to be no odd one.
            heeded = centred * expit(np.bincount(askers, logs * right) - log_odd)[askers, None]
            curvature = np.diag(prior) + (chances * heeded).T @ centred
            slope = heeded[right].sum(axis=0) - prior * (weights - means)
            step, before = _newton(curvature, slope, self._capped & (weights >= 0)), loss(weights)
            while step @ slope > _SETTLED and loss(moved(step)) > before:
                step /= 2
            if not step @ slope > _SETTLED:
                break
            weights = moved(step)
        return weights


def _newton(curvature: Array, slope: Array, at_cap: Array) -> Array:
    """Newton's step, in which a weight at its cap is held if it would rise."""
    free = ~(at_cap & (slope > 0))
    while True:
        step = np.zeros_like(slope)
        step[free] = np.linalg.solve(curvature[free][:, free], slope[free])
        rising = at_cap & (step > 0)
        if not rising.any():
            return step
        free &= ~rising
