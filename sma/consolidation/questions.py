"""Questions for the readout: episodes that are held out of the memory while they are asked."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sma._utils.arrays import group_sums, rank_in_group
from sma.consolidation.context import Context
from sma.episodic.bank import KEPT_BACK
from sma.prediction.evidence import Labels
from sma.prediction.view import View
from sma.storage.state import Array

_FOLDS = 8  # At most one in this many of the episodes is held out at a time.
_ROWS_A_WEIGHT = 3
_FINE = 3  # Bits.


class Fold(NamedTuple):
    """The `labels` without the `questions` [q, d], whose `answers` [q] are positions among them.

    `rates` [labels] say how many questions each label could be expected to have.
    """

    labels: Labels
    questions: Array
    answers: Array
    rates: Array


def fine_rows(view: View) -> Array:
    """A coarse code or a gist is a poor question: it lies nearer its centre than a query does."""
    bank, rows = view.bank, np.flatnonzero(view.owners >= 0)
    rows = rows[rank_in_group(view.owners[rows]) > 0]  # So that no concept is left empty.
    fine = bank["bits"][rows] >= min(bank["bits"].max(initial=0), _FINE)
    return np.asarray(rows[fine & (bank["merged"][rows] == 0)])


def askable(view: View) -> tuple[Array, Array]:
    """The rows that may be questions, and those of them that must not train the residuals."""
    rows = fine_rows(view)
    unseen = rows[view.bank.lots(rows) < KEPT_BACK]
    # With many rows for each weight, a residual cannot have learned any of them by heart.
    plenty = len(rows) >= _ROWS_A_WEIGHT * view.labels.centres.size
    return rows if plenty else unseen, unseen


def folds(context: Context, view: View, rows: Array, most: int) -> Iterator[Fold]:
    """Up to `most` of the `rows`, as the sampler weighs them."""
    bank, whole, weights = context.bank, view.labels, context.replay_weights(rows)
    rows, weights = rows[weights > 0], weights[weights > 0]
    rows = rows[np.argsort(context.random.exponential(1 / weights))[:most]]
    if not len(rows):
        return
    # In a sorted stream many questions are of the newest labels, which also have more and finer
    # episodes. Unless that is allowed for, the readout learns that the newest label wins.
    pending = view.owners[bank.pending]
    new = np.bincount(whole.of_concept[pending[pending >= 0]], minlength=len(whole))
    old, asked = np.maximum(whole.counts - new, 0), (bank["id"][rows] > bank.consolidated_id).sum()
    rates = new * (asked + 1) / (new.sum() + 1) + old * (len(rows) - asked + 1) / (old.sum() + 1)

    for held in np.array_split(rows, min(-(-_FOLDS * len(rows) // len(bank)), len(rows))):
        concepts, homes, owners = view.concepts, view.owners[held], view.owners.copy()
        owners[held] = -1
        deviations = bank.deviations(held, concepts.vectors, homes)
        counts = np.maximum(concepts.counts - np.bincount(homes, minlength=len(concepts)), 1)
        shifts = group_sums(deviations, homes, len(concepts)) / counts[:, None].astype(np.float32)
        without = replace(concepts, vectors=concepts.vectors - shifts, counts=counts)
        labels = replace(whole, concepts=without, owners=owners, partial=True)
        yield Fold(labels, concepts.vectors[homes] + deviations, whole.of_concept[homes], rates)
