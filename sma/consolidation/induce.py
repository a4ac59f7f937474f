"""The episodes of a table become rules, by LightGBM's gradient boosting."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from sma._utils.settings import at_least, within
from sma.consolidation.context import Context
from sma.consolidation.quiz import askable, gains, quiz
from sma.episodic.bank import KEPT_BACK
from sma.semantic.rules import MOST_LEAVES, NO_RULES, RULE_BYTES, Rules
from sma.semantic.terms import padded, summed
from sma.storage.state import Array

_FEWEST, _FEWEST_EACH, _FEWEST_USUAL = 200, 8, 32  # Episodes: in all, of a label, of the mean one.
_MOST_ROWS, _MOST_CELLS = 2**15, 2**20  # Episodes that are mined, and those times their labels.
_MOST_PAIRS = 2**13  # Of a column and a label.
_SHARE = 0.25  # Of the budget.
_TRIAL_ROWS, _TRIAL_ROUNDS = 3000, 8  # Of a short trial of whether rules help.
_PROMISING, _IDLE = 0.3, 0.2  # The least weight in the mix: of trial rules, and of those that stay.
# The mean label's staleness at which that weight is learned again: if they are kept, and if not.
_UNQUIZZED, _RETRY = 0.17, 0.3
_LATEST, _CLEARLY = 256, 1.5  # Episodes that test the old rules; deviations of a clear harm.
_UNEVEN = 0.5  # The most by which those episodes' shares of the labels may be off, in all.
_BLUR, _LEVEL = 2.0, 3.0  # In the noise's deviations: of the smoothing, and the most of one level.
_CELLS = 2**14  # The most in a column's histogram.
_FIT = 0.6  # The least cosine between a row's category and a value.
_STEPS = 12.0  # The rounds times the learning rate.
_LIGHTGBM = {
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

Leaf = tuple[float, int, float, int]  # Its weight; the column, cut and first of the split after it.


@dataclass
class Induce:
    """Mine rules from the columns of the episodes, by gradient boosting.

    They are mined afresh, between batches, whenever they have grown stale. Rules that were mined
    without some episodes are first quizzed on those, and are kept only if they earn their weight.
    They also go if they have misled on the episodes that came after them.

    Attributes:
        rounds: Of boosting. Each adds a tree for every label, if the budget has room.
        staleness: How much of what is known the rules may have missed, from 0 to 1.
        questions: The most episodes that are put to the readout in one quiz.
    """

    rounds: int = 60
    staleness: float = 0.04
    questions: int = 2048

    def __post_init__(self) -> None:
        within(self, rounds=at_least(1), staleness=(0, 1), questions=at_least(0))

    def due(self, context: Context) -> bool:
        bank, rules = context.bank, context.graph.rules
        if "rules" not in context.model.kinds or len(bank) < _FEWEST:
            return False
        # Counting takes a pass over the bank, so it is done whenever the stream has grown by 1%.
        before, now = (100 * math.log(n) for n in (max(context.batch.start - 1, 1), bank.last_id))
        if len(context.batch) and int(before) == int(now):
            return False
        columns = len(context.model.table_columns)
        if not columns:
            return False
        counts = _examples(context)
        labels = np.count_nonzero(counts)
        too_few = labels < 2 or len(bank) < _FEWEST_USUAL * (len(counts) - 1)
        if too_few or labels * columns > _MOST_PAIRS:
            return False
        if "idle" in context.state:
            return _staleness(context.state["idle"], counts, 0) > _RETRY
        return _staleness(rules.counts, counts, 0.5) > self.staleness * (not context.requested)

    def __call__(self, context: Context) -> None:
        bank, graph, state, counts = context.bank, context.graph, context.state, _examples(context)
        rows = np.flatnonzero(bank.in_force & (counts[bank["label"]] > 0))
        most = min(_MOST_ROWS, _MOST_CELLS // int(np.count_nonzero(counts)))
        if len(rows) > most:
            weights = np.bincount(bank["label"][rows])[bank["label"][rows]] ** -0.5
            lots = context.random.exponential(size=len(rows)) / weights
            rows = np.sort(rows[lots.argpartition(most)[:most]])

        if not self.questions or self._are_wanted(context, rows, counts):
            graph.rules = self._mined(context, rows, counts, self.rounds)
        state.pop("idle", None)
        if not len(graph.rules):
            state["idle"] = counts.astype(np.float32)

    def _are_wanted(self, context: Context, rows: Array, counts: Array) -> bool:
        """Learn the rules' weight in the mix again if that is due, and say if it is enough."""
        model, graph, state = context.model, context.graph, context.state
        had_rules, weighs_rules = bool(graph.rules), "quizzed" in state and "idle" not in state
        misleading = had_rules and _have_misled(context, counts)
        graph.rules = NO_RULES
        if misleading:
            quiz(context.view(), self.questions, context.random)
            return False
        # Rules that have gone since the last quiz took its weights with them.
        if had_rules and weighs_rules and _staleness(state["quizzed"], counts, 0) < _UNQUIZZED:
            return True
        unseen = rows[context.bank.lots(rows) >= KEPT_BACK]
        before = model.gate.weights.copy(), model.mix.weights.copy()

        def weight(rows: Array, rounds: int, questions: int) -> float:
            rules = self._mined(context, rows, counts, rounds)
            quiz(replace(context.view(), rules=rules), questions, context.random)
            return model.mix["rules"] * bool(rules)

        # Many tables gain nothing from rules, and a short trial spares them the full cost.
        few = unseen[:: len(unseen) // _TRIAL_ROWS + 1]
        promising = had_rules or weight(few, _TRIAL_ROUNDS, self.questions // 2) >= _PROMISING
        if promising and weight(unseen, self.rounds, self.questions) >= _IDLE:
            state["quizzed"] = counts.astype(np.float32)
            return True
        if had_rules or weighs_rules:  # The readout must learn to do without them.
            quiz(context.view(), self.questions, context.random)
        else:
            model.gate.weights, model.mix.weights = before
        return False

    def _mined(self, context: Context, rows: Array, counts: Array, rounds: int) -> Rules:
        bank, columns = context.bank, context.model.table_columns
        points, errors = bank.unbiased(rows)
        noise = float(np.sqrt(errors.sum() / max(points.size, 1)))
        table = points.copy()
        for column in columns:
            table[:, column] = snapped(points[:, column], noise)
        for places, signs in context.model.categories:
            table[:, places] = decoded(points[:, places], signs)
        room = int(_SHARE * context.graph.allowance) // RULE_BYTES
        weights, labels = np.sqrt(1.0 + bank["merged"][rows]), bank["label"][rows]
        rules = boosted(table[:, columns], labels, weights, rounds, room, bank.last_id % 2**31)
        counts = counts * np.isin(np.arange(len(counts)), rules.labels)
        tested = columns[rules.columns].astype(np.uint16)
        return replace(rules, columns=tested, counts=counts.astype(np.uint32)) if rules else rules


def _have_misled(context: Context, counts: Array) -> bool:
    """Whether the rules did harm on the latest episodes, as they may where the inputs wander.

    A quiz on a random sample cannot tell that. Nor can this, if those have only some of the labels.
    """
    view, mined = context.view(), context.graph.rules.counts
    news = summed(counts, -mined.astype(float)).clip(0)
    if np.abs(summed(news / max(news.sum(), 1), -counts / counts.sum())).sum() > _UNEVEN:
        return False
    latest = askable(view)[::-1][: min(int(news.sum()), _LATEST)]
    gained = gains(view, latest, "rules")
    return bool(gained.sum() < -_CLEARLY * np.linalg.norm(gained))


def _examples(context: Context) -> Array:
    """Each label's examples in force, by its number, or 0 if it has too few episodes."""
    bank, nodes, rows = context.bank, context.graph.nodes, context.graph.labelled_rows
    loose = np.bincount(bank["label"][bank.loose], 1.0 + bank["merged"][bank.loose])
    counts = summed(np.bincount(nodes["label"][rows], nodes["count"][rows]), loose)
    held = np.bincount(bank["label"], bank.in_force, len(counts))
    return np.asarray(padded(counts, len(held)) * (held >= _FEWEST_EACH))


def _staleness(then: Array, now: Array, power: float) -> float:
    """The mean of (1 - fewer / more)^1.5 over labels' counts, each weighted by more^`power`."""
    gaps = np.abs(summed(now, -then.astype(float)))
    most = (summed(now, then) + gaps) / 2
    return float(np.average((gaps / most.clip(1)) ** 1.5, weights=most**power * (most > 0)))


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
    """Mine at `most` so many rules from rows [n, k], with their `labels` and `weights` [n]."""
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
    settings = _LIGHTGBM | {"num_class": len(names), "num_leaves": leaves, "seed": seed}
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
    """The leaves of a tree in LightGBM's text, from the left. Its child ~k is the k-th leaf."""
    lines = dict(re.findall(r"^(\w+)=(.*)$", tree, re.MULTILINE))
    values, cuts = (list(map(float, lines[key].split())) for key in ("leaf_value", "threshold"))
    keys = "split_feature", "left_child", "right_child"
    columns, lefts, rights = (list(map(int, lines[key].split())) for key in keys)
    leaves: list[Leaf] = []

    def visit(node: int, after: tuple[int, float, int]) -> None:
        if node < 0:
            leaves.append((values[~node], *after))
        else:
            visit(lefts[node], (columns[node], cuts[node], len(leaves)))
            visit(rights[node], after)

    visit(0 if columns else -1, (0, 0.0, 0))
    return leaves
