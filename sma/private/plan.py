"""How a release divides its privacy, and finds the rows' centre and scales with no bounds given.

No choice here affects the guarantee, only the accuracy.
"""

from dataclasses import replace

import numpy as np

from sma.encoders.layout import Layout
from sma.encoders.scaling import Scaling
from sma.private.accountant import Accountant, lengths_of, snapped
from sma.storage.state import Array

# Shares of the whole. The labels' sums get what the others leave.
TOTAL = 0.005  # The number of rows, by which the rest is planned.
COLUMNS = 0.4  # The most for the columns' medians and scales.
MEAN = 0.02
COUNTS = 0.03
COVARIANCE = 0.1
QUANTILE = 0.001, 0.05  # The least and the most for one radius.
CHOICE = 0.002, 0.03  # Likewise for the metric, and again for the confidence.

# Rows for each unit of noise, with which a quantile is surely found, and with which it mostly is.
SURE, LIKELY = 40, 15
DISCERNING = 300  # Likewise, with which the better of two options is chosen.
WIDEST_TABLE = 128  # Wider rows are taken for embeddings, whose columns share one scale.

_LENGTHS = 2.0 ** np.arange(-30, 50, 1 / 8)  # A private scale or radius is one of these.
_FINE = 1024  # Candidates for a median, up to the usual size of a value.
_PHANTOMS = 9  # For each unit of noise: enough to outweigh all wrong candidates together.
_DEVIATION = 1.48  # Of a normal law, over its median absolute deviation.


class Plan:
    """An `accountant`, the noisy number of `rows`, and the shares that suit so many."""

    def __init__(self, accountant: Accountant, rows: int) -> None:
        (noisy,) = accountant.counts(np.zeros(rows, dtype=int), 1, TOTAL)
        self.accountant, self.rows = accountant, max(noisy, accountant.deviation(TOTAL), 1)
        self.quantile_share = float(np.clip(self._share_for(SURE), *QUANTILE))
        self.choice_share = float(np.clip(self._share_for(DISCERNING), *CHOICE))

    def _share_for(self, rows_per_unit: float) -> float:
        """The share at which the noise in a count is this small a part of the rows."""
        return (rows_per_unit * self.accountant.deviation(1) / self.rows) ** 2

    def length(self, vectors: Array, level: float, candidates: Array) -> float:
        """A quantile of the lengths of `vectors` [n, d]."""
        return self.accountant.quantile(lengths_of(vectors), candidates, level, self.quantile_share)

    def centre_and_radius(self, vectors: Array, usual: float | None) -> tuple[Array, float]:
        """The mean [d] of `vectors`, which are `usual`ly so long, and their median gap to it."""
        bound = usual or self.length(vectors, 0.5, _LENGTHS)
        (total,) = self.accountant.sums(vectors / bound, np.zeros(len(vectors), int), 1, MEAN)
        # James and Stein's factor, so that a mean that is mostly noise moves nothing.
        noise = len(total) * self.accountant.deviation(MEAN) ** 2
        centre = total * bound / self.rows * max(1 - noise / max(total @ total, 1e-30), 0)
        least = 1 / 4 if usual else 1 / 256
        return centre, self.length(vectors - centre, 0.5, around(bound, least, 2))

    def column_scaling(self, columns: Array) -> Scaling | None:
        """Of `columns` [n, k], with three quantiles each, if there are rows enough."""
        count = 3 * columns.shape[1]
        if columns.shape[1] > WIDEST_TABLE or count * self._share_for(LIKELY) > COLUMNS:
            return None
        accountant, share = self.accountant, min(self._share_for(SURE), COLUMNS / count)

        def usual(sizes: Array, candidates: Array) -> float:
            # Where too few are above 0 to be measured, these win, and the column counts for little.
            phantoms = np.full(int(_PHANTOMS * accountant.deviation(share)), candidates[-1])
            padded = np.append(sizes[sizes > 0], phantoms)
            return accountant.quantile(padded, candidates, 0.5, share)

        medians, scales = [], []
        for column in columns.T:
            values = column[~np.isnan(column)]
            size = usual(np.abs(values), _LENGTHS)
            grid = size / _FINE * np.arange(-_FINE * 3 // 2, _FINE * 3 // 2 + 1)
            medians.append(accountant.quantile(values, grid, 0.5, share))
            gaps = np.abs(snapped(values, grid) - medians[-1])
            scales.append(_DEVIATION * usual(gaps, around(size, 1 / _FINE, 2)))
        return Scaling(medians, scales)

    def fitted(self, layout: Layout, features: Array, ranges: Array | None) -> tuple[Layout, bool]:
        """As `Layout.fitted`, privately. Also whether each column that needs a scale has one."""
        centres, scales, gains = (np.full(layout.width, value) for value in (0.0, 1.0, 1.0))
        wanted, measured = layout.weighing.of_kind("numbers", "value", "vector"), True
        for kind, places in layout.weighing.parts:
            if kind == "vector" and len(scales[places]) > WIDEST_TABLE:
                wanted[places], scales[places] = False, 0
            if kind == "date":  # It counts as one number, and only its count of days needs a scale.
                wanted[places.start], gains[places] = True, 1 / len(gains[places])
        if ranges is not None:
            shown = wanted & ~np.isnan(ranges).all(axis=0)
            public = Scaling.of(ranges[:, shown])
            centres[shown], scales[shown] = public.centres, public.scales
            wanted &= ~shown
        if wanted.any():
            if scaling := self.column_scaling(features[:, wanted]):
                centres[wanted], scales[wanted] = scaling.centres, scaling.scales
            else:
                length = self.length(np.nan_to_num(features[:, wanted]), 0.5, _LENGTHS)
                scales[wanted], measured = length / wanted.sum() ** 0.5, False
        scaling = Scaling(centres.tolist(), scales.tolist(), gains.tolist() if layout.dates else [])
        return replace(layout, scaling=scaling), measured


def around(length: float, least: float, most: float) -> Array:
    """Candidates from `least` to `most` times a length that is known."""
    return np.asarray(length * 2.0 ** np.arange(np.log2(least), np.log2(most) + 1 / 32, 1 / 16))
