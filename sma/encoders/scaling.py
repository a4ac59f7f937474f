"""Numeric features, brought to one scale."""

from dataclasses import dataclass, field, replace

import numpy as np

from sma.storage.state import Array

_EMBEDDING_WIDTH, _EVEN = 32, 10
_SOFT_LIMIT = 3.0


@dataclass(frozen=True)
class Scaling:
    """x becomes 3 asinh((x - centre) / 3 scale), and NaN is the centre.

    That is a z-score which grows only as a logarithm far out. So neither an outlier, nor a feature
    that hardly varied in the first data, can swamp the rest. A scale of 0 leaves x as it is.

    Features that have only been `empty` or `constant` have always become 0, so they can still be
    given any scale. `gains` and their first `total` are a `Weighing`'s, if it has any.
    """

    centres: list[float]
    scales: list[float]
    gains: list[float] = field(default_factory=list)
    total: float = 0.0
    empty: list[int] = field(default_factory=list)
    constant: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, features: Array, *, embedding: bool = False) -> "Scaling":
        """From `features` [n, k]. What may be an `embedding`, and looks like one, is not scaled."""
        if not features.shape[1]:
            return cls([], [])
        sample = features[:: len(features) // 20_000 + 1].astype(np.float64)
        sample[:, np.isnan(sample).all(axis=0)] = 0
        low, centres, high = np.nanpercentile(sample, [1, 50, 99], axis=0, method="nearest")
        scales = np.nanstd(sample.clip(low, high), axis=0) * (low < high)
        if embedding and len(scales) >= _EMBEDDING_WIDTH:
            least, usual, most = np.percentile(scales, [25, 50, 100])
            if most <= _EVEN * usual and usual <= _EVEN * least:
                return cls(centres.tolist(), [0.0] * len(scales))
        for otherwise in (np.nanmax(np.abs(sample - centres), axis=0), np.abs(centres), 1):
            scales = np.where(scales > 0, scales, otherwise)
        return cls(centres.tolist(), scales.tolist())

    def awaiting(self, features: Array, places: Array) -> "Scaling":
        """With those of the `places` left open at which the first `features` never vary."""
        lowest, highest = np.fmin.reduce(features)[places], np.fmax.reduce(features)[places]
        empty, constant = places[np.isnan(lowest)], places[lowest == highest]
        return replace(self, empty=empty.tolist(), constant=constant.tolist())

    def completed(self, features: Array) -> "Scaling":
        """With a centre and a scale for each open feature that later `features` [n, k] show."""
        centres, scales, empty, constant = list(self.centres), list(self.scales), [], []
        for place in [*self.empty, *self.constant]:
            values = features[:, place][~np.isnan(features[:, place])]
            if place in self.empty:
                if not len(values):
                    empty.append(place)
                    continue
                centres[place] = Scaling.of(values[:, None]).centres[0]
            if (values == centres[place]).all():
                constant.append(place)
                scales[place] = abs(centres[place]) or 1.0
            else:
                scales[place] = Scaling.of(np.append(values, centres[place])[:, None]).scales[0]
        return replace(self, centres=centres, scales=scales, empty=empty, constant=sorted(constant))

    def __call__(self, features: Array, weight: float | Array = 1.0) -> Array:
        """[n, k] float32. Only the features that are scaled are multiplied by `weight`."""
        centres, scales = np.array(self.centres), np.array(self.scales)
        result = np.where(np.isnan(features), centres.astype(features.dtype), features)
        if (scaled := scales > 0).any():
            scores = (result[:, scaled] - centres[scaled]) / (_SOFT_LIMIT * scales[scaled])
            result[:, scaled] = (
                np.broadcast_to(weight, len(scales))[scaled] * _SOFT_LIMIT * np.arcsinh(scores)
            )
        return np.asarray(result, dtype=np.float32)

    def inverse(self, scores: Array, weight: Array) -> Array:
        """A feature of no `weight` is at its centre."""
        scales, features = np.array(self.scales), scores.astype(np.float64)
        scaled, weight = scales > 0, np.where(weight > 0, weight, np.inf)
        plain = _SOFT_LIMIT * np.sinh(features[:, scaled] / (_SOFT_LIMIT * weight[scaled]))
        features[:, scaled] = np.array(self.centres)[scaled] + scales[scaled] * plain
        features[:, self.constant] = np.array(self.centres)[self.constant]
        features[:, self.empty] = np.nan
        return features
