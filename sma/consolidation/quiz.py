"""Training the readout on episodes that are held out of the memory while they are asked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sma._utils.arrays import rank_in_group, softmax
from sma.episodic.bank import KEPT_BACK, EpisodicBank
from sma.prediction.mix import Questions
from sma.prediction.readout import shortlist, weighed
from sma.prediction.settings import EPISODE_KINDS
from sma.prediction.view import Contenders, View
from sma.storage.state import Array

Contest = tuple[View, Contenders, Questions]

_FOLDS = 8  # At most one in this many of the episodes is held out at a time.
_FINE = 3  # Bits.
_ROWS_A_WEIGHT = 3  # With so many, a residual cannot have learned any episode by heart.
_LIKELY_RIVALS, _ANY_RIVALS = 64, 8  # For each question, drawn by the gate's odds and evenly.


class Fold(NamedTuple):
    """The `view` without the `questions` [q, d] and their `texts`, whose `answers` [q] are groups.

    `rates` [groups] say how many questions each group could be expected to have.
    """

    view: View
    questions: Array
    answers: Array
    rates: Array
    texts: list[str] | None


def is_fine(bank: EpisodicBank, rows: Array) -> Array:
    """Which `rows` make fair questions. A coarse code or a gist lies too near its centre."""
    bits = bank["bits"][rows]
    return np.asarray((bits >= min(bits.max(initial=0), _FINE)) & (bank["merged"][rows] == 0))


def askable(view: View) -> Array:
    """The rows that can be held out. The first of each concept stays, so that none is emptied."""
    rows = np.flatnonzero(view.owners >= 0)
    rows = rows[rank_in_group(view.owners[rows]) > 0]
    return np.asarray(rows[is_fine(view.bank, rows)])


def folds(view: View, rows: Array) -> Iterator[Fold]:
    """Hold out the episodes in `rows`, some at a time."""
    bank, groups = view.bank, view.groups
    # In a sorted stream many questions are of the newest labels, which also have more and finer
    # episodes. Unless that is allowed for, the readout learns that the newest label wins.
    pending = view.owners[bank.pending]
    new = np.bincount(groups.of_concept[pending[pending >= 0]], minlength=len(groups))
    old, asked = np.maximum(groups.counts - new, 0), (bank["id"][rows] > bank.consolidated_id).sum()
    rates = new * (asked + 1) / (new.sum() + 1) + old * (len(rows) - asked + 1) / (old.sum() + 1)
    count = min(-(-_FOLDS * len(rows) // max(len(bank), 1)), len(rows))
    for held in (np.sort(rows[start::count]) for start in range(count)):
        questions, answers = bank.embeddings(held), groups.of_concept[view.owners[held]]
        texts = bank.texts(held) if bank.total("text_bytes") else None
        yield Fold(view.without(held, questions), questions, answers, rates, texts)


def quiz(view: View, most: int, random: np.random.Generator) -> None:
    """Train the gate, and then the mix and a user's GNN on the close calls that the gate leaves."""
    rows, model = askable(view), view.model
    if len(view.rules) or len(rows) < _ROWS_A_WEIGHT * view.groups.centres.size:
        rows = rows[view.bank.lots(rows) < KEPT_BACK]  # Nothing has been trained on these.
    asked = list(folds(view, random.permutation(rows)[:most]))
    if not asked:
        return
    model.gate.learn([_gate_questions(fold, random) for fold in asked])
    contests = list(filter(None, map(_close_calls, asked)))
    if contests:
        model.mix.learn([questions for _, _, questions in contests])
    if contests and model.gnn is not None and model.settings.gnn:
        from sma.prediction.gnn import train_gnn

        train_gnn(contests, *model.gnn_training)


def gains(view: View, rows: Array, column: str) -> Array:
    """By how much a `column` of the mix lowers the loss of each close call among these `rows`."""
    mix, gained = view.model.mix, [np.zeros(0)]
    without = mix.weights * (np.array(mix.columns) != column)
    for _, _, questions in filter(None, map(_close_calls, folds(view, rows))):
        gained.append(questions.losses(without) - questions.losses(mix.weights))
    return np.concatenate(gained)


def _gate_questions(fold: Fold, random: np.random.Generator) -> Questions:
    """The right group of each question, and a sample of its rivals that favours the likely.

    Each choice's score is offset by its chance of being drawn, so the fit is that to all rivals
    (McFadden's correction). With only the likeliest, a right answer would stand out as the one that
    the gate dislikes.
    """
    groups = fold.view.groups
    evidence, common = groups.gate_evidence(groups.centred(fold.questions)), np.log(groups.counts)
    logits = np.tensordot(fold.view.model.gate.weights, evidence, 1).T + common
    chances = np.minimum(_LIKELY_RIVALS * softmax(logits, axis=1) + _ANY_RIVALS / len(groups), 1)
    drawn = random.random(chances.shape, np.float32) < chances
    drawn &= groups.labels != groups.labels[fold.answers, None]
    drawn[np.arange(len(drawn)), fold.answers] = True
    askers, chosen = drawn.nonzero()
    offsets = common[chosen] - np.log(chances[askers, chosen])
    right, labels = chosen == fold.answers[askers], groups.labels[chosen]
    return Questions(evidence[:, chosen, askers].T, offsets, askers, right, labels)


def _close_calls(fold: Fold) -> Contest | None:
    """The close calls between the right group and another label's, if the gate leaves any."""
    view, groups = fold.view, fold.view.groups
    contenders = shortlist(view, fold.questions, fold.texts)[1]
    askers, chosen = contenders.askers, contenders.groups
    right = chosen == fold.answers[askers]
    rivals = contenders.labels != groups.labels[fold.answers[askers]]
    fair = (np.bincount(askers, right) * np.bincount(askers, rivals) > 0)[askers] & (right | rivals)
    if not fair.any():
        return None
    rates = fold.rates if view.model.kinds.intersection(EPISODE_KINDS) else groups.counts
    evidence, offsets = weighed(view, contenders), np.log(rates[chosen])
    questions = Questions(evidence, offsets, askers, right, contenders.labels)
    return view, contenders.at(fair), questions.at(fair)
