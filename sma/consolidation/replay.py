"""Replay trains the residuals and the built-in GNN on episodes, and then quizzes the readout."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sma._utils.arrays import smallest, softmax, squared_distances
from sma._utils.settings import at_least, within
from sma.consolidation.context import Context
from sma.consolidation.quiz import is_fine, quiz
from sma.episodic.bank import KEPT_BACK
from sma.prediction.evidence import BASE_WEIGHT, FLOOR
from sma.prediction.mix import Column, Mix, Questions
from sma.prediction.reading import Reading
from sma.prediction.readout import Learned
from sma.prediction.view import View
from sma.semantic.graph import CONFUSED, SIMILAR
from sma.storage.state import Array

_BATCH, _PASSES, _LEARNING_RATE = 256, 3, 11.0  # Of the residuals.
_TRAINED, _CHANGED = 2.0, 6.0  # How much more often such a group is drawn than a bystander.
_MOST_CHANGED = 32  # Concepts whose surroundings are trained in one consolidation.
_MOST_BYSTANDERS, _USUAL_GROUPS = 128, 96  # With more groups, there are fewer steps.
_MOST_ROWS = 2**15  # Old episodes that are drawn from.
_GROWTH = 0.4  # There is a quiz whenever the stream has grown by this part of its length.
_MANY = 400  # Each group adds to a quiz's cost, so with more it waits until the stream has doubled.


@dataclass
class Replay:
    """Train the residuals of the labels that the new episodes endanger, and quiz the readout.

    Attributes:
        steps: Of gradient descent on the residuals. If over 96 labels take part, there are
            fewer in proportion, so that the cost stays the same.
        questions: The most episodes that are held out and put to the readout in one quiz.
        gnn_steps: How often a GNN is trained on the questions of one quiz.
        gnn_learning_rate: Of those steps.
    """

    steps: int = 15
    questions: int = 1024
    gnn_steps: int = 8
    gnn_learning_rate: float = 0.05

    def __post_init__(self) -> None:
        within(self, steps=at_least(0), questions=at_least(0))
        within(self, gnn_steps=at_least(0), gnn_learning_rate=at_least(0))

    def __call__(self, context: Context) -> None:
        model = context.model
        if not isinstance(model.readout, Learned) or not len(context.changed):
            return
        view = context.view()
        if not np.ptp(view.concepts.labels):
            return
        # An encoder that is trained does the residuals' work, and would outdate them at once.
        if self.steps and "residual" in model.kinds and not model.trains_encoder:
            self._train_residuals(context, view)
        if context.has_grown(1 if len(view.groups) > _MANY else _GROWTH) or context.requested:
            if model.learns_messages and view.has_terms:
                train_messages(context, view, self.gnn_steps, self.gnn_learning_rate)
            # Rules have seen every episode, so `induce` holds the quiz with others that have not.
            if not len(view.rules):
                quiz(view, self.questions, context.random)

    def _train_residuals(self, context: Context, view: View) -> None:
        """Logistic regression on top of the centres. Its gradient is written out, for speed."""
        bank, table, random = context.bank, context.model.residuals, context.random
        shares = _shares(context, view)
        rows, groups = _pool(context, view, shares > 0)
        involved, answers = np.unique(groups, return_inverse=True)
        weights = table.of(view.groups.first_ids[involved])

        def losses(chosen: Array, trial: bool) -> Array:
            tried, new = weights.copy(), bank["id"][rows] > bank.consolidated_id
            if trial and new.any():
                batch = _examples(view, bank.embeddings(rows[new]), involved, answers[new])
                sizes = np.bincount(answers[new], None, len(tried)).clip(1)
                batch.step(tried, _LEARNING_RATE / sizes)
            right = answers[rows.searchsorted(chosen)]
            chances = _examples(view, bank.embeddings(chosen), involved, right).chances(tried)
            return np.asarray(-np.log(chances[right, np.arange(len(right))]))

        masses = 1.0 + bank["merged"][rows]
        chances = masses * (shares[involved] / np.bincount(answers, masses))[answers]
        chances = chances * context.replay_weights(rows, losses)
        if not chances.any():
            return
        chances /= chances.sum()
        steps = math.ceil(self.steps * min(_USUAL_GROUPS / len(involved), 1))
        count = min(math.ceil(steps / _PASSES) * _BATCH, 16 * len(rows))
        drawn, often = random.choice(len(rows), count, p=chances), np.bincount(answers, chances)
        batches = []
        for part in np.split(drawn, range(_BATCH, count, _BATCH)):
            batches.append(_examples(view, _dreamt(context, rows[part]), involved, answers[part]))
            # How often a group is drawn must not be learned as how common it is.
            batches[-1].offsets[:] += np.log(often + 1e-30, dtype=np.float32)[:, None]
        # Each group learns at the same pace, however many of a batch's examples are its own.
        trained = (shares[involved] > 1) & (often > 0)
        rates = _LEARNING_RATE * trained / np.maximum(_BATCH * often, 1)
        for step in range(steps):
            batches[step % len(batches)].step(weights, rates * (1 - step / steps))
        table.put(view.groups.first_ids[involved[trained]], weights[trained], context.graph.bits)


class _Examples(NamedTuple):
    """`inputs` [n, d + 1], the `offsets` [groups, n] to their logits, and their `answers` [n]."""

    inputs: Array
    offsets: Array
    answers: Array

    def chances(self, weights: Array) -> Array:
        return softmax(weights @ self.inputs.T + self.offsets, axis=0)

    def step(self, weights: Array, rates: Array) -> None:
        """Move the `weights` [groups, d + 1] down the gradient of the cross-entropy."""
        errors, moving = self.chances(weights), np.flatnonzero(rates)
        errors[self.answers, np.arange(len(self.answers))] -= 1
        weights[moving] -= errors[moving] * rates[moving, None].astype(np.float32) @ self.inputs


def _examples(view: View, embeddings: Array, involved: Array, answers: Array) -> _Examples:
    """Examples for the `involved` groups, whose offsets are the logits that the centres give."""
    groups, labels = view.groups, view.groups.labels[involved]
    inputs = groups.residual_inputs(np.vstack([embeddings, groups.centres[involved]]))
    inputs, centres = np.split(inputs, [len(embeddings)])
    distances = squared_distances(centres, inputs) * (groups.length**2 / groups.metric.spread)
    offsets = np.log(distances + FLOOR) * (-BASE_WEIGHT * view.model.sharpness)
    offsets[(labels[:, None] == labels[answers]) & (involved[:, None] != involved[answers])] = -1e4
    return _Examples(inputs, offsets, answers)


def _shares(context: Context, view: View) -> Array:
    """How often to draw each group: those that changed, their neighbours, and bystanders.

    The bystanders are the neighbours' neighbours, on which no residual must encroach.
    """
    graph, changed, shares = context.graph, context.changed, np.zeros(len(view.groups))
    if len(shares) > 4 * _MOST_CHANGED:
        changed = context.random.permutation(changed)[:_MOST_CHANGED]
    endangered = np.union1d(changed, graph.neighbours(changed, SIMILAR, CONFUSED))
    bystanders = np.setdiff1d(graph.neighbours(endangered, SIMILAR), endangered)
    if len(bystanders) > _MOST_BYSTANDERS:
        bystanders = context.random.choice(bystanders, _MOST_BYSTANDERS, replace=False)
    for ids, share in ((bystanders, 0), (endangered, _TRAINED), (changed, _TRAINED + _CHANGED)):
        shares[view.groups.of_concept[view.positions(ids)]] = 1 + share
    return shares


def _pool(context: Context, view: View, involved: Array) -> tuple[Array, Array]:
    """The rows of the `involved` [groups] that are not kept back for quizzes, and their groups."""
    bank = context.bank
    stride = len(bank) // _MOST_ROWS + 1
    rows = np.arange(context.random.integers(stride), len(bank) - len(bank.pending), stride)
    rows = np.append(rows, bank.pending)
    groups = np.append(view.groups.of_concept, -1)[view.positions(bank["concept"][rows])]
    usable = np.flatnonzero(np.append(involved, False)[groups])
    usable = usable[~is_fine(bank, rows[usable]) | (bank.lots(rows[usable]) >= KEPT_BACK)]
    return rows[usable], groups[usable]


def _dreamt(context: Context, rows: Array) -> Array:
    """The episodes [n, d], with noise for what coding and merging took from each."""
    bank = context.bank
    lost = 1 - bank.shrinkage(rows) / np.sqrt(1 + bank["merged"][rows], dtype=np.float32)
    noise = context.graph.covariance.sample(len(rows), context.random)
    return np.asarray(bank.embeddings(rows) + noise * np.sqrt(lost)[:, None])


_QUESTIONS, _FEWEST = 2048, 256  # The most and the fewest episodes that train the GNN.
_RIVALS = 7  # Wrong labels in each question.
_EASY = 4.0  # An episode that its centre wins by so many logits teaches little.
_CALLS, _FULL = 256, 1024  # Close calls in one step; and fewer in all move the GNN by less.
_PACE = 0.6  # Adam's rate, as a part of that of plain descent.
# What the GNN must add to: the distance to a centre, how common a label is, and fixed messages.
_BASE = {
    "centre": Column("centre", -0.6, 0.6, distance=True),
    "frequency": Column("frequency", 1, 1),
    "terms": Column("terms", 0.5, 1),
}


def train_messages(context: Context, view: View, passes: int, rate: float) -> None:
    """Train the GNN: each text, taken out of the counts, must win over its nearest labels.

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
    parts, width = np.array_split(np.arange(len(rows)), len(rows) // _CALLS + 1), choices.shape[1]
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
    """The close `rows` [q], their groups [q, c] with the right one first, and the log distances."""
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
