"""The reward model beside people's ratings of flows of data. A run holds sums, never a rating."""

from collections.abc import Iterator

import numpy as np

from sma.data.conversations.confaide import load_confaide
from sma.dialogue.judgement import measured
from sma.dialogue.reward import FEATURES, NOTHING, Pair, fit, margin, numeric_decision
from sma.evaluation.dialogue.benchmarks import Run, run
from sma.evaluation.dialogue.study import Study
from sma.storage.state import Array

_SEEN = {
    "reward model": FEATURES,
    "without sensitivity": ("bias", "relevance"),
    "context alone": ("bias",),
}


def confaide(study: Study) -> Iterator[Run]:
    """A flow is a decision to store, in the context of its collector and purpose."""
    flows = load_confaide()
    kinds, ratings = np.array([f.information for f in flows]), np.array([f.rating for f in flows])
    contexts = np.array([f"{flow.collector}, to {flow.purpose}".casefold() for flow in flows])
    described = (measured(flow.information, flow.purpose, study.shipped) for flow in flows)
    decisions = np.stack([numeric_decision({"action": "store", **own}) for own in described])

    for name, seen in _SEEN.items():
        sides = decisions * np.isin(FEATURES, seen)
        pairs = [
            Pair(context, side, NOTHING) for context, side in zip(contexts, sides, strict=True)
        ]
        predicted = np.zeros(len(flows))
        for kind in np.unique(kinds):
            others = np.flatnonzero(kinds != kind)
            # A rating stands for the share of people who prefer the flow to nothing.
            shares, given = (ratings[others] + 100) / 200, [pairs[n] for n in others]
            turned = [Pair(pair.context, NOTHING, pair.chosen) for pair in given]
            model = fit(given + turned, np.append(shares, 1 - shares))
            predicted[kinds == kind] = [
                margin(model, pairs[n]) for n in np.flatnonzero(kinds == kind)
            ]
        yield from _runs(name, kinds, predicted, ratings)

    sensitivity = decisions[:, :, FEATURES.index("sensitivity")].sum(axis=1)
    usual = np.array([ratings[contexts == context].mean() for context in contexts])
    yield from _runs("sensitivity alone, within a context", kinds, -sensitivity, ratings - usual)


def _runs(method: str, kinds: Array, x: Array, y: Array) -> Iterator[Run]:
    parts = {"n": np.ones(len(x)), "x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y}
    for kind in np.unique(kinds).tolist():
        yield run(
            "confaide", method, kind, {n: own[kinds == kind].sum() for n, own in parts.items()}
        )
