"""Numeric features, brought to one scale."""

from dataclasses import dataclass

import numpy as np

from sma.storage.state import Array

_EMBEDDING_WIDTH, _EVEN = 32, 10
_SOFT_LIMIT = 3.0


@dataclass(frozen=True)
class Scaling:
    """x becomes 3 asinh((x - centre) / 3 scale), and NaN is the centre.

    That is a z-score which grows only as a logarithm far out. So neither an outlier, nor a feature
    that hardly varied in the first data, can swamp the rest. A scale of 0 leaves x as it is.
    """

    centres: list[float]
    scales: list[float]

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
        scales, features = np.array(self.scales), scores.astype(np.float64)
        own = scales > 0
        plain = _SOFT_LIMIT * np.sinh(features[:, own] / (_SOFT_LIMIT * weight[own]))
        features[:, own] = np.array(self.centres)[own] + scales[own] * plain
        return features
