"""How much each column of a table counts in a row's vector.

A part with the gain 0 has been 0 in every stored vector, so a later batch can still give it one.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sma.encoders.relevance import date_relevance, relevance
from sma.encoders.scaling import Scaling
from sma.storage.state import Array

_TEXT_WEIGHT = 20  # A text or an embedding counts for at least this many numeric columns.
# As how many numbers a part counts, if it tells nothing of the labels and if it tells all.
_GAINS = {"date": (0.0, 4.0), "value": (0.25, 2.0), "code": (0.25, 4.0)}
_GAINS_BESIDE_TEXT = {
    "date": (0.0, 12.0),
    "value": (0.25, 12.0),
    "code": (0.5, 12.0),
    "category": (0.75, 12.0),
}


class Part(NamedTuple):
    """The features at `places` in a row, which are scaled and weighed together."""

    kind: str
    places: slice


@dataclass(frozen=True)
class Weighing:
    """For features [n, width] made of these `parts`, with `labels` [n] or None."""

    parts: list[Part]
    beside_text: bool

    @property
    def width(self) -> int:
        return int(self.parts[-1].places.stop)

    def of_kind(self, *kinds: str) -> Array:
        """Which features [width] belong to parts of these kinds."""
        chosen = np.zeros(self.width, dtype=bool)
        for kind, places in self.parts:
            chosen[places] = kind in kinds
        return chosen

    def fitted(self, features: Array, labels: Array | None) -> Scaling:
        """From the first batch."""
        centres, scales = [0.0] * self.width, [1.0] * self.width
        for kind, places in self.parts:
            if kind in ("numbers", "value", "vector"):
                measured = Scaling.of(features[:, places], embedding=kind == "vector")
                centres[places], scales[places] = measured.centres, measured.scales
        scaling = Scaling(centres, scales)
        scaling = scaling.awaiting(features, np.flatnonzero(self.of_kind("numbers", "value")))
        weighed = self.of_kind(*self._ranges(scaling))
        if not weighed.any():
            return scaling
        for kind, places in self.parts:
            block = features[:, places]
            if kind in ("category", "code") and weighed[places].all() and (block == block[0]).all():
                centres[places] = block[0].tolist()
        scaling = replace(scaling, centres=centres, gains=(~weighed).astype(float).tolist())
        scaling = self._with_gains(scaling, features, labels)
        return replace(scaling, total=float(self._shares(scaling).sum()) or 1.0)

    def completed(self, scaling: Scaling, features: Array, labels: Array | None) -> Scaling:
        """With what a later batch shows of the parts that have counted for nothing so far."""
        return self._with_gains(scaling.completed(features), features, labels)

    def joined(self, ours: Scaling, theirs: Scaling) -> Scaling:
        """Ours, completed as if it had learned the rows that `theirs` has scaled."""
        gains = np.array(theirs.gains or [1.0] * self.width)
        spreads = np.where(gains > 0, theirs.scales, 0)
        spreads[theirs.constant] = 0
        rows = np.array(theirs.centres) + np.outer([-1, 0, 1], spreads)
        rows[:, theirs.empty] = np.nan
        joined = self.completed(ours, rows, None)
        if not joined.gains:
            return joined
        adopted = self.of_kind("date") & (np.array(joined.gains) == 0)
        return replace(
            joined,
            centres=np.where(adopted, theirs.centres, joined.centres).tolist(),
            scales=np.where(adopted, theirs.scales, joined.scales).tolist(),
            gains=np.where(adopted, gains, joined.gains).tolist(),
        )

    def scaled(self, scaling: Scaling, features: Array) -> Array:
        return scaling(self._with_zeros(features), self.weights(scaling))

    def _with_zeros(self, features: Array) -> Array:
        """An empty category is a value of its own, where an empty number is a typical one."""
        signs = self.of_kind("category", "code")
        return np.where(signs & np.isnan(features), 0, features) if signs.any() else features

    def weights(self, scaling: Scaling) -> Array:
        """[width], for a length of about 1, as an embedding has."""
        shares = self._shares(scaling)
        least = _TEXT_WEIGHT * (self._ranges(scaling) is _GAINS_BESIDE_TEXT)
        return np.asarray(np.sqrt(shares / max(scaling.total or shares.sum(), least)))

    def _shares(self, scaling: Scaling) -> Array:
        """Before its gain, a category or a code counts as one number."""
        shares = (np.array(scaling.scales) > 0).astype(float)
        for kind, places in self.parts:
            if kind in ("category", "code"):
                shares[places] /= len(shares[places])
        return np.asarray(shares * (scaling.gains or 1))

    def _ranges(self, scaling: Scaling) -> dict[str, tuple[float, float]]:
        embedding = not all(scaling.scales)
        return _GAINS_BESIDE_TEXT if self.beside_text or embedding else _GAINS

    def _with_gains(self, scaling: Scaling, features: Array, labels: Array | None) -> Scaling:
        """A part gets its gain once it varies, and a date's once it tells labels apart."""
        if all(scaling.gains):
            return scaling
        centres, scales, gains = list(scaling.centres), list(scaling.scales), list(scaling.gains)
        ranges = self._ranges(scaling)
        moved = np.abs(self._with_zeros(features) - centres) > 0
        for kind, places in self.parts:
            block, first = features[:, places], places.start
            if all(gains[places]):
                continue
            if kind == "date":
                told = self._date_relevance(scaling, features, labels, places)
                if not gains[first]:
                    measured = Scaling.of(block[:, :1])
                    centres[first], scales[first] = measured.centres[0], measured.scales[0]
            elif moved[:, places].any():
                told = np.full(block.shape[1], relevance(block, labels))
            else:
                continue
            least, most = ranges[kind]
            found = (least + (most - least) * told).round(3).tolist()
            gains[places] = [old or new for old, new in zip(gains[places], found, strict=True)]
        if gains == scaling.gains and scaling.total:
            return scaling
        return replace(scaling, centres=centres, scales=scales, gains=gains)

    def _date_relevance(
        self, scaling: Scaling, features: Array, labels: Array | None, places: slice
    ) -> Array:
        if self.beside_text:
            return date_relevance(features[:, places], labels, None)
        undated = ~self.of_kind("date")
        others = scaling(features, np.sqrt(self._shares(replace(scaling, gains=[]))))[:, undated]
        told = date_relevance(features[:, places], labels, others)
        return told if undated.any() else np.maximum(told, 0.1)  # There is nothing else to go by.
