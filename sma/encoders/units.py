"""A centre and a scale for each column, which follow the stream."""

from dataclasses import dataclass, replace

import numpy as np

from sma.storage.state import Array, State

_KNEE = 4.5  # Beyond it, a score grows only as a logarithm.
_CLIP = 3.0  # No value counts for more towards its column's scale.
_SIZE = 0.8  # The mean of |z| for a standard normal z.
_DENSE = 0.4  # A column in which fewer values than this differ from the centre is sparse.
_TOLERANCE = 1.4  # The factor by which a scale may be off before all that is stored is rescaled.
_SAMPLE = 2**22  # The most numbers of a batch that are looked at.
_FEW = 16  # Rows, after which the first centres have given way.
_UNEVEN = 10  # The scales of an embedding's columns differ by less than this factor.
_FARTHEST = 60.0  # A greater score could overflow on its way back.


@dataclass(frozen=True)
class Units:
    """x becomes the score z = (x - centre) / scale, with only a logarithm of what lies beyond 4.5.

    The scale is a mean absolute deviation, in which no value counts for more than 3 scales, so an
    outlier cannot flatten its column. In a sparse column the centre is the usual value, and the
    scale comes from the others, so a rare flag counts no more than a common one. A column that
    has never varied has the scale 0.

    `moments` [3, d] are the means of z, of |z| and of z != 0 over `count` rows, with z clipped to
    3. Units of no columns leave any input as it is.
    """

    centres: Array
    scales: Array
    moments: Array
    count: int = 0

    @classmethod
    def blank(cls, width: int) -> "Units":
        return cls(np.zeros(width), np.zeros(width, np.float32), np.zeros((3, width), np.float32))

    def __len__(self) -> int:
        return len(self.centres)

    def __call__(self, inputs: Array) -> Array:
        """Inputs [n, d] to scores, in float32."""
        if not len(self):
            return inputs.astype(np.float32, copy=False)
        with np.errstate(over="ignore"):
            scores = _linear(inputs, self.centres.astype(inputs.dtype), self.scales)
        flat = scores.reshape(-1)
        if len(far := (np.abs(flat) > _KNEE).nonzero()[0]):
            beyond = np.minimum(np.abs(flat[far]), 1e30) - _KNEE
            flat[far] = np.copysign(_KNEE + np.log1p(beyond), flat[far])
        return flat.astype(np.float32, copy=False).reshape(inputs.shape)

    def offsets(self, scores: Array) -> Array:
        """The inputs that have these `scores`, less the centres."""
        if not len(self):
            return scores
        linear, far = scores.copy(), np.abs(scores) > _KNEE
        beyond = np.minimum(np.abs(scores[far]), _FARTHEST) - _KNEE
        linear[far] = np.copysign(_KNEE + np.expm1(beyond), scores[far])
        linear *= self.scales
        return linear

    def inverse(self, scores: Array) -> Array:
        return self.offsets(scores) + self.centres if len(self) else scores

    def updated(self, inputs: Array) -> "Units":
        """With `inputs` [n, d] counted. The centres and scales change only if some are far off."""
        if not len(self) or not len(inputs):
            return self
        sample, rows = inputs[:: inputs.size // _SAMPLE + 1], len(inputs)
        units = self
        if not self.count:
            units = replace(self, centres=np.quantile(sample, 0.5, 0, method="lower").astype(float))
        flat = units.scales == 0
        if np.count_nonzero((np.abs(sample - units.centres) > 1e-30) & flat):
            gaps = np.abs(sample - units.centres)
            usual = np.median(gaps, axis=0)
            gaps = np.where(usual > 0, usual, gaps.mean(axis=0)).astype(np.float32)
            units = replace(units, scales=np.where(flat & (gaps > 1e-30), gaps, units.scales))
        counted = _counting(units, sample, rows)
        # The first centres are one row's own values, which should not be kept for long.
        looks = counted.count // _FEW > self.count // _FEW  # A row alone moves the moments little.
        if self.count < _FEW or (looks and _is_off(counted, _TOLERANCE)):
            units = _recentred(units, counted, sample)
            for _ in range(100):
                counted = _counting(units, sample, rows)
                if not _is_off(counted, 1.05, centres=False):
                    break
                units = _moved(units, units.centres, units.scales * _misfit(counted))
        return counted

    @property
    def are_uneven(self) -> bool:
        """Whether many columns keep to one value, or have scales far from the others'."""
        if not (varied := self.scales > 0).any():
            return False
        low, high = np.quantile(self.scales[varied], [0.1, 0.9])
        return bool(high > _UNEVEN * low or (self.moments[2][varied] < 0.75).mean() > 0.25)

    def maps_as(self, other: "Units") -> bool:
        pairs = (self.centres, other.centres), (self.scales, other.scales)
        return all(ours is theirs or np.array_equal(ours, theirs) for ours, theirs in pairs)

    @property
    def nbytes(self) -> int:
        return self.centres.nbytes + self.scales.nbytes + self.moments.nbytes + 8 * bool(len(self))

    def state(self) -> State:
        fields = vars(self) | {"count": [self.count]}
        return {name: np.array(values) for name, values in fields.items()} if len(self) else {}

    @classmethod
    def restored(cls, state: State) -> "Units":
        if not state:
            return cls.blank(0)
        centres, scales, moments = (state[name].copy() for name in ("centres", "scales", "moments"))
        return cls(centres, scales, moments, int(state["count"][0]))


def _linear(inputs: Array, centres: Array, scales: Array) -> Array:
    scores: Array = inputs - centres
    scores /= np.where(scales > 0, scales, np.inf)
    return scores


def _counting(units: Units, sample: Array, rows: int) -> Units:
    scores = np.maximum(np.minimum(_linear(sample, units.centres, units.scales), _CLIP), -_CLIP)
    sums = np.add.reduce([scores, np.abs(scores), scores != 0], 1)
    share = rows / (units.count + rows)
    moments = (1 - share) * units.moments + share / len(sample) * sums
    return Units(units.centres, units.scales, moments.astype(np.float32), units.count + rows)


def _misfit(units: Units) -> Array:
    """The factor [d] by which each scale is too small."""
    _, size, varied = units.moments
    usual = _SIZE * np.minimum(varied / _DENSE + 1e-30, 1)
    return np.where(size > 0, np.maximum(size / usual, 1e-3), 1)


def _is_off(units: Units, tolerance: float, centres: bool = True) -> bool:
    mean, size, varied = units.moments
    # Nearly all values lie on one side of such a centre, and few on it.
    aside = (np.abs(mean) > 0.85 * size) & (varied > 0.9)
    misfits = np.abs(np.log(_misfit(units))) > np.log(tolerance)
    return bool(misfits.any() or (centres and aside.any()))


def _recentred(units: Units, counted: Units, sample: Array) -> Units:
    """A centre that few values equal moves to the mean, or to a value that most of them are."""
    mean, _, varied = counted.moments
    usual = np.quantile(sample, 0.5, 0, method="lower")
    common = (sample == usual).sum(axis=0) > max(0.6 * len(sample), 4)
    centres = np.where(common, usual, units.centres + units.scales * mean)
    return _moved(units, np.where(varied > 0.9, centres, units.centres), units.scales)


def _moved(units: Units, centres: Array, scales: Array) -> Units:
    """The moments are exact for a new scale, and for a new centre if the values are equal."""
    mean, size, varied = units.moments.astype(float)
    shifted = mean - _linear(centres, units.centres, units.scales)
    # Values that all lie on one side of the centre have size = |mean| too, however they vary.
    varying = np.maximum(size**2 - mean**2, (size / 2) ** 2 * (units.count >= _FEW))
    size = np.where(shifted == mean, size, np.sqrt(varying + shifted**2))
    gains = _linear(units.scales, np.zeros(1), scales)
    moments = np.stack([shifted * gains, size * gains, varied]).clip(-_CLIP, _CLIP)
    return Units(centres, scales.astype(np.float32), moments.astype(np.float32), units.count)
