"""The episodes of a table become rules."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sma._utils.settings import at_least, within
from sma.consolidation.boosting import boosted, decoded, snapped
from sma.consolidation.context import Context
from sma.consolidation.quiz import quiz
from sma.episodic.bank import KEPT_BACK
from sma.semantic.rules import NO_RULES, RULE_BYTES, Rules
from sma.semantic.terms import summed
from sma.storage.state import Array

_FEWEST, _FEWEST_EACH = 200, 8  # Episodes in all, and of a label that gets rules.
_MOST_ROWS, _MOST_CELLS = 2**15, 2**20  # Episodes that are mined, and those times their labels.
_MOST_PAIRS = 2**13  # Of a column and a label.
_SHARE = 0.25  # Of the budget.
_IDLE = 0.2  # Rules with less weight in the mix are dropped.
# The mean label's staleness at which that weight is learned again: if they are kept, and if not.
_UNQUIZZED, _RETRY = 0.17, 0.3


@dataclass
class Induce:
    """Mine rules from the columns of the episodes, by gradient boosting.

    They are mined afresh, between batches, whenever they have grown stale. Rules that were mined
    without some episodes are first quizzed on those, and are kept only if they earn their weight.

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
        counts = _examples(context)
        labels, columns = np.count_nonzero(counts), len(context.model.table_columns)
        if labels < 2 or not 0 < labels * columns <= _MOST_PAIRS:
            return False
        if "idle" in context.state:
            return _staleness(context.state["idle"], counts, 0) > _RETRY
        return _staleness(rules.counts, counts, 0.5) > self.staleness * (not context.requested)

    def __call__(self, context: Context) -> None:
        bank, graph, state, counts = context.bank, context.graph, context.state, _examples(context)
        rows = np.flatnonzero(bank.in_force & (np.append(counts, 0)[bank["label"]] > 0))
        most = min(_MOST_ROWS, _MOST_CELLS // int(np.count_nonzero(counts)))
        if len(rows) > most:
            weights = np.bincount(bank["label"][rows])[bank["label"][rows]] ** -0.5
            lots = context.random.exponential(size=len(rows)) / weights
            rows = np.sort(rows[lots.argpartition(most)[:most]])

        if self.questions and _staleness(state.get("quizzed", counts[:0]), counts, 0) > _UNQUIZZED:
            unseen = rows[bank.lots(rows) >= KEPT_BACK]
            blind = replace(context.view(), rules=self._mined(context, unseen, counts))
            quiz(blind, self.questions, context.random)
            state["quizzed"] = counts.astype(np.float32)
        state.pop("idle", None)
        graph.rules = NO_RULES
        if context.model.mix["rules"] >= _IDLE:
            graph.rules = self._mined(context, rows, counts)
        if not len(graph.rules):
            state["idle"] = counts.astype(np.float32)
            quiz(context.view(), self.questions, context.random)

    def _mined(self, context: Context, rows: Array, counts: Array) -> Rules:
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
        rules = boosted(
            table[:, columns], labels, weights, self.rounds, room, context.bank.last_id % 2**31
        )
        counts = counts * np.isin(np.arange(len(counts)), rules.labels)
        tested = columns[rules.columns].astype(np.uint16)
        return replace(rules, columns=tested, counts=counts.astype(np.uint32)) if rules else rules


def _examples(context: Context) -> Array:
    """By a label's number, its examples in force, or 0 if it has too few episodes."""
    bank, chosen = context.bank, context.bank.in_force
    counts = np.bincount(bank["label"], chosen * (1.0 + bank["merged"]))
    return np.asarray(counts * (np.bincount(bank["label"], chosen) >= _FEWEST_EACH))


def _staleness(then: Array, now: Array, power: float) -> float:
    """From 0 to 1: how far labels' examples have changed. Each weighs as theirs to this `power`."""
    gaps = np.abs(summed(now, -then.astype(float)))
    most = (summed(now, then) + gaps) / 2
    return float(np.average((gaps / most.clip(1)) ** 1.5, weights=most**power * (most > 0)))
