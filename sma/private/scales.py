"""Where the rows lie and how widely they vary, found privately and with no bounds given."""

from dataclasses import replace

import numpy as np

from sma.encoders.layout import Layout
from sma.encoders.scaling import Scaling
from sma.private import plan as shares
from sma.private.accountant import snapped
from sma.private.plan import LENGTHS, Plan, around
from sma.storage.state import Array

_FINE = 1024  # Candidates for a median, up to the usual size of a value.
_PHANTOMS = 9  # For each unit of noise: enough to outweigh all wrong candidates together.
_DEVIATION = 1.48  # Of a normal law, over its median absolute deviation.


def column_scaling(plan: Plan, columns: Array, ranges: Array | None) -> Scaling | None:
    """For `columns` [n, k]: from public `ranges`, or else privately, if there are rows enough."""
    if ranges is not None:
        return Scaling.of(ranges)
    count = 3 * columns.shape[1]
    if (
        columns.shape[1] > shares.WIDEST_TABLE
        or count * plan.share_for(shares.LIKELY) > shares.COLUMNS
    ):
        return None
    share = min(plan.share_for(shares.SURE), shares.COLUMNS / count)
    found = [_median_and_scale(plan, own[~np.isnan(own)], share) for own in columns.T]
    return Scaling([centre for centre, _ in found], [scale for _, scale in found])


def _median_and_scale(plan: Plan, values: Array, share: float) -> tuple[float, float]:
    accountant = plan.accountant

    def usual(sizes: Array, candidates: Array) -> float:
        # Where too few are above 0 to be measured, these win, and the column counts for little.
        phantoms = np.full(int(_PHANTOMS * accountant.deviation(share)), candidates[-1])
        return accountant.quantile(np.append(sizes[sizes > 0], phantoms), candidates, 0.5, share)

    size = usual(np.abs(values), LENGTHS)
    grid = size / _FINE * np.arange(-_FINE * 3 // 2, _FINE * 3 // 2 + 1)
    median = accountant.quantile(values, grid, 0.5, share)
    gaps = np.abs(snapped(values, grid) - median)
    return median, _DEVIATION * usual(gaps, around(size, 1 / _FINE, 2))


def with_scaling(
    plan: Plan, layout: Layout, features: Array, ranges: Array | None
) -> tuple[Layout, bool]:
    """As `Layout.fitted`, privately. Also whether each column that needs a scale has its own."""
    centres, scales, gains = np.zeros(layout.width), np.ones(layout.width), np.ones(layout.width)
    wanted, measured = layout.weighing.of_kind("numbers", "value", "vector"), True
    for kind, places in layout.weighing.parts:
        if kind == "vector" and len(scales[places]) > shares.WIDEST_TABLE:
            wanted[places], scales[places] = False, 0
        if kind == "date":  # It counts as one number, and only its count of days needs a scale.
            wanted[places.start], gains[places] = True, 1 / len(gains[places])
    if ranges is not None:
        shown = wanted & ~np.isnan(ranges).all(axis=0)
        public = Scaling.of(ranges[:, shown])
        centres[shown], scales[shown] = public.centres, public.scales
        wanted &= ~shown
    if wanted.any():
        scaling = column_scaling(plan, features[:, wanted], None)
        if scaling:
            centres[wanted], scales[wanted] = scaling.centres, scaling.scales
        else:
            length = plan.length(np.nan_to_num(features[:, wanted]), 0.5, LENGTHS)
            scales[wanted], measured = length / wanted.sum() ** 0.5, False
    scaling = Scaling(centres.tolist(), scales.tolist(), gains.tolist() if layout.dates else [])
    return replace(layout, scaling=scaling), measured


def centre_and_radius(plan: Plan, vectors: Array, usual: float | None) -> tuple[Array, float]:
    """The mean [d] of `vectors` and their median distance from it. They are `usual`ly so long."""
    bound = usual or plan.length(vectors, 0.5, LENGTHS)
    everyone = np.zeros(len(vectors), dtype=int)
    (total,) = plan.accountant.sums(vectors / bound, everyone, 1, shares.MEAN)
    # James and Stein's factor, so that a mean that is mostly noise moves nothing.
    noise = len(total) * plan.accountant.deviation(shares.MEAN) ** 2
    centre = total * bound / plan.rows * max(1 - noise / max(total @ total, 1e-30), 0)
    least = 1 / 4 if usual else 1 / 256
    return centre, plan.length(vectors - centre, 0.5, around(bound, least, 2))
