"""Training the built-in GNN on the episodes that still have their texts."""

import numpy as np

from sma._utils.arrays import smallest
from sma.consolidation.context import Context
from sma.prediction.mix import Column, Mix, Questions
from sma.prediction.reading import Reading
from sma.prediction.view import View
from sma.storage.state import Array

_QUESTIONS, _FEWEST = 2048, 256  # Episodes that are looked at.
_RIVALS = 7
_EASY = 4.0  # An episode that its centre wins by so many logits teaches little.
_BATCH, _FULL = 256, 1024  # Close calls in one step; and fewer in all move the GNN by less.
_PACE = 0.6  # Adam's rate, as a part of that of plain descent.
# What the GNN must add to: the distance to a centre, how common a label is, and fixed messages.
_BASE = {
    "centre": Column("centre", -0.6, 0.6, distance=True),
    "frequency": Column("frequency", 1, 1),
    "terms": Column("terms", 0.5, 1),
}


def train_messages(context: Context, view: View, passes: int, rate: float) -> None:
    """Each text is taken out of the counts, and must win over the labels nearest to its episode.

    Unlike a quiz, this takes coarsely coded episodes too, which are many times as many. So it
    learns what the edges should send, and leaves it to the quiz how far that counts.
    """
    bank, model = context.bank, context.model
    rows = np.flatnonzero((view.owners >= 0) & (bank["text_bytes"] > 0))
    if len(rows) < _FEWEST or not passes:
        return
    rows, choices, distances = _close_calls(view, context.random.permutation(rows)[:_QUESTIONS])
    if len(rows) < _FEWEST // 4:
        return
    from sma.prediction.term_gnn import trained

    reading = Reading(view, bank.texts(rows), bank["label"][rows])
    labels = view.groups.labels[choices]
    parts, width = np.array_split(np.arange(len(rows)), len(rows) // _BATCH + 1), choices.shape[1]
    lits = [reading.lit(part.repeat(width), labels[part].ravel()) for part in parts]
    common, fixed = np.log(view.groups.counts)[choices], np.concatenate([lit.fixed for lit in lits])
    evidence = np.column_stack([distances.ravel(), common.ravel(), fixed])
    askers, places = np.divmod(np.arange(len(evidence)), width)
    base = Mix(_BASE, model.sharpness, loose=False)
    weights = base.fitted(Questions(evidence, 0 * fixed, askers, places == 0, askers), base.weights)
    others = (evidence @ weights).astype(np.float32).reshape(choices.shape)

    batches = [(lit, others[part]) for lit, part in zip(lits, parts, strict=True)]
    steps, rate = passes * (len(batches) + 1) // 2, _PACE * rate * min(len(rows) / _FULL, 1)
    model.message_weights = trained(model.message_weights, batches, steps, rate)


def _close_calls(view: View, rows: Array) -> tuple[Array, Array, Array]:
    """Those of the `rows` [q]; their groups [q, c], the right one first; and the log distances."""
    groups, answers = view.groups, view.groups.of_concept[view.owners[rows]]
    centres, counts = groups.centres[answers], groups.counts[answers, None]
    # As far from its centre as it would be if it had never been learned.
    points = centres + (view.bank.unbiased(rows)[0] - centres) * counts / np.maximum(counts - 1, 1)
    distances = groups.log_distances(points)
    losses = -_BASE["centre"].mean * view.model.sharpness * distances - np.log(groups.counts)
    rivals = np.where(groups.labels == groups.labels[answers, None], np.inf, losses)
    count = min(_RIVALS, len(groups) - np.bincount(groups.labels).max())
    choices = np.column_stack([answers, smallest(rivals, count)])
    right, rival = np.take_along_axis(losses, choices[:, :2], axis=1).T
    close = rival - right < _EASY
    return rows[close], choices[close], np.take_along_axis(distances, choices, axis=1)[close]
