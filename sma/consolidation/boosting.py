"""From a table to rules, by LightGBM's gradient boosting."""

import math
import re

import numpy as np

from sma.semantic.rules import MOST_LEAVES, NO_RULES, Rules
from sma.storage.state import Array

Leaf = tuple[float, int, float, int]  # Its weight; the column, cut and first of the split after it.

_STEPS = 12.0  # The rounds times the learning rate.
_BLUR, _LEVEL = 2.0, 3.0  # In the noise's deviations: of the smoothing, and the most of one level.
_FIT = 0.6  # The least cosine between a row's category and a value.
_CELLS = 2**14
_SETTINGS = {
    "objective": "multiclass",
    "min_data_in_leaf": 5,
    "lambda_l2": 0.3,
    "max_delta_step": 2.0,
    "feature_fraction_bynode": 0.7,
    "max_bin": 127,
    "num_threads": 1,
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}


def snapped(values: Array, noise: float) -> Array:
    """A column [n] whose discrete levels are freed of the `noise` that coding has added.

    Or trees would split within a level, and learn the noise. A level is a peak of the column's
    density that is about as narrow as the noise. Other values stay as they are.
    """
    from scipy.ndimage import gaussian_filter1d

    step = max(noise, float(np.ptp(values)) / _CELLS, 1e-9)
    cells = ((values - values.min()) / step).astype(int)
    slopes = np.diff(gaussian_filter1d(np.bincount(cells) * 1.0, _BLUR, mode="constant"), prepend=0)
    peaks = np.cumsum(np.diff(slopes > 0, prepend=True) & (slopes > 0))[cells]
    counts = np.bincount(peaks).clip(1)
    means = (np.bincount(peaks, values) / counts)[peaks]
    is_level = np.bincount(peaks, (values - means) ** 2) / counts < (_LEVEL * step) ** 2
    return np.where(is_level[peaks], means, values)


def decoded(block: Array, signs: Array) -> Array:
    """A category's coordinates [n, k], each row moved to the value in `signs` [v, k] that it fits.

    So even a code of one bit gives the category back exactly.
    """
    products = block @ signs.T
    best, sizes = products.argmax(axis=1), products.max(axis=1) / signs.shape[1]
    fits = sizes > _FIT * np.sqrt(np.square(block).mean(axis=1))
    return np.where(fits[:, None], signs[best] * np.median(sizes), block)


def boosted(
    table: Array, labels: Array, weights: Array, rounds: int, most: int, seed: int
) -> Rules:
    """At `most` so many rules, from rows [n, k] with their `labels` and `weights` [n]."""
    names, answers = np.unique(labels, return_inverse=True)
    room = most // max(len(names), 1)
    leaves = min(MOST_LEAVES, math.isqrt(room))
    if len(names) < 2 or leaves < 3 or not np.ptp(table, axis=0).any():
        return NO_RULES
    import lightgbm  # It is slow to import, and only tables need it.

    # Boosting starts from how common each label is, so its trees hold only the rest.
    common = np.tile(np.log(np.bincount(answers, weights)), (len(labels), 1))
    floor = table.min(axis=0) - 1  # LightGBM always cuts at 0, which may be the middle of a level.
    rows = lightgbm.Dataset(table - floor, answers, weight=weights, init_score=common)
    rounds = min(rounds, room // (leaves + 1))
    settings = _SETTINGS | {"num_class": len(names), "num_leaves": leaves, "seed": seed}
    settings["learning_rate"] = min(_STEPS / rounds, 0.5)
    booster = lightgbm.train(settings, rows, rounds, keep_training_booster=True)

    trees = list(map(_leaves, booster.model_to_string().split("\nTree=")[1:]))
    if not any(len(tree) > 1 for tree in trees):
        return NO_RULES
    values, columns, cuts, firsts = np.array([leaf for tree in trees for leaf in tree]).T
    return Rules(
        np.resize(names, len(trees)).astype(np.uint32),
        np.array(list(map(len, trees)), np.uint8),
        values.astype(np.float16),
        columns.astype(np.uint16),
        (cuts + floor[columns.astype(int)]).clip(-2e4, 2e4).astype(np.float16),
        firsts.astype(np.uint8),
        np.bincount(labels).astype(np.uint32),
    )


def _leaves(tree: str) -> list[Leaf]:
    """Those of a tree in LightGBM's text, from the left. There, the child ~k is the k-th leaf."""
    lines = dict(re.findall(r"^(\w+)=(.*)$", tree, re.MULTILINE))
    values, cuts = ([*map(float, lines[key].split())] for key in ("leaf_value", "threshold"))
    columns, lefts, rights = (
        [*map(int, lines[key].split())] for key in ("split_feature", "left_child", "right_child")
    )
    found: list[Leaf] = []

    def visit(node: int, after: tuple[int, float, int]) -> None:
        if node < 0:
            found.append((values[~node], *after))
        else:
            visit(lefts[node], (columns[node], cuts[node], len(found)))
            visit(rights[node], after)

    visit(0 if columns else -1, (0, 0.0, 0))
    return found
