"""Which pairs of statements are worth comparing, and what the models make of each."""

from operator import ne
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from sma.dialogue.models.features import pair_features
from sma.dialogue.models.inputs import stacked
from sma.dialogue.models.policy import CHOICES
from sma.dialogue.models.reviser import AMENDS, REPEATS, REPLACES, STATES, UNDOES
from sma.dialogue.rules.context import DialogueContext
from sma.dialogue.rules.statements import Said
from sma.dialogue.schema import quote, statements
from sma.dialogue.text.parsing import tells_of_change
from sma.dialogue.text.words import names, terms, words
from sma.storage.state import Array

_RECENT = 4  # Statements that a new one is compared with, whatever they are about.
_MERGE, _END = (CHOICES["relate"].index(choice) for choice in ("merge", "end"))
# In logits. They were set on model-written cases and the development conversations, for precision.
_SUREST = 9
_SILENCE, _VETO = -1.2, -3.3  # The most that the policy, and the reviser, can say against a doubt.
_DISCOUNT = 0.6  # The reviser is too sure of itself on talk unlike its training data.
_ALONE = 4.5  # How much surer the reviser must be of an ending that the policy does not see.
_PER_TERM = 0.5  # For each term of the earlier claim that an ending would hide.
_SAME_SUBJECT = 0.85  # A cosine. "I was born in Leeds" and "I live in Leeds" have 0.7.
_SHORT = 5  # Terms. A longer claim has details that no one revision covers.


class Verdicts(NamedTuple):
    """By pair. `repeats` and `revises` are chances, and `evidence` is the logit of an ending."""

    repeats: Array
    revises: Array
    evidence: Array
    hinted: Array  # A word of the later statement speaks of a change.
    amends: Array  # The later one needs the earlier, if it revises it.
    undoes: Array  # The later one takes the earlier back.


def likely_pairs(
    context: DialogueContext, new: Array, rows: Array, most: int, least_cosine: float
) -> Array:
    """The rows [pairs, 2] of an earlier and a later statement by one speaker, one of them `new`."""
    nodes, vectors = context.graph.nodes, context.index.nodes.vectors
    if not len(new):
        return np.zeros((0, 2), int)
    subjects, times = context.model.subjects(vectors), nodes["valid_from"]
    nearness = np.maximum(*(own[new] @ own[rows].T for own in (vectors, subjects)))
    eligible = (rows < new[:, None]) | ~np.isin(rows, new)
    eligible &= nodes["speaker"][rows] == nodes["speaker"][new, None]
    # A correction such as "no wait, 6,000" is like nothing else.
    ranks = np.argsort(np.argsort(times, kind="stable"))
    apart = np.where(eligible, abs(ranks[rows] - ranks[new, None]), np.inf)
    recent = np.argsort(apart, axis=1, kind="stable")[:, :_RECENT]
    np.put_along_axis(nearness, recent, np.take_along_axis(nearness, recent, 1) + 0.999, 1)
    nearness[~eligible] = -1
    nearest = np.argsort(-nearness, axis=1, kind="stable")[:, :most]
    which, rank = np.nonzero(np.take_along_axis(nearness, nearest, 1) >= least_cosine)
    pairs = np.stack([rows[nearest[which, rank]], new[which]], axis=1)
    return np.take_along_axis(pairs, ranks[pairs].argsort(axis=1), 1)


def judged(context: DialogueContext, pairs: Array) -> Verdicts:
    nodes, model = context.graph.nodes, context.model
    involved, places = np.unique(pairs, return_inverse=True)
    vectors, adjacent = context.index.nodes.vectors[involved], _adjacent(context, pairs)
    said = [Said(int(nodes["episode"][row]), quote(nodes, row)) for row in involved]
    texts, about = [own.sentence for own in said], [(said[a], said[b]) for a, b in places]
    relations, stances = model.relations(texts, vectors, places, adjacent)
    features = pair_features(
        [(texts[a], texts[b]) for a, b in places],
        model.topics(vectors)[places],
        vectors[places].prod(axis=1).sum(axis=1),
        np.diff(nodes["valid_from"][pairs])[:, 0],
    )
    opinions = softmax(model.decide("relate", stacked("relate", features), about), axis=1)
    replacing, ending = _logits(relations[:, REPLACES]), _logits(opinions[:, _END])
    stating = _logits(stances[places, STATES].min(axis=1))
    undoing = _logits(stances[places[:, 1], UNDOES])

    # Either model may raise a doubt. The policy knows few wordings, so its silence says little.
    revises = expit(np.maximum(_DISCOUNT * replacing, _VETO) + np.maximum(ending, _SILENCE))
    amends = adjacent & (relations[:, AMENDS] > revises)
    revises[amends] = relations[amends, AMENDS]
    # An ending needs both, or a far surer reviser; and needs more, the more it would hide.
    own = [set(terms(text)) for text in texts]
    hidden = np.array([len(own[a] - own[b]) + max(len(own[a]) - _SHORT, 0) for a, b in places])
    agreed = np.minimum(replacing, np.maximum(ending, replacing - _ALONE))
    evidence = np.minimum(agreed - _PER_TERM * (hidden + 1), stating)
    undoes = adjacent & (undoing > 0)
    revises[undoes], evidence[undoes] = expit(undoing[undoes]), undoing[undoes] - 1

    repeats = np.sqrt(relations[:, REPEATS] * opinions[:, _MERGE])
    # The reviser never met the very same words twice, and they revise nothing.
    spelled = [words(text) for text in texts]
    same = np.array([spelled[a] == spelled[b] for a, b in places])
    repeats[same], revises[same], evidence[same] = opinions[same, _MERGE], 0, -_SUREST
    for place in np.flatnonzero(repeats > 0.5):
        paraphrase = model.subjects(vectors[places[place]]).prod(axis=0).sum() > _SAME_SUBJECT
        repeats[place] *= _covers(texts[places[place, 0]], texts[places[place, 1]], paraphrase)
    hints = np.array(list(map(tells_of_change, texts)))
    return Verdicts(repeats, revises, evidence, hints[places[:, 1]] | undoes, amends, undoes)


def _logits(chances: Array) -> Array:
    return np.asarray(logit(chances).clip(-_SUREST, _SUREST))


def _adjacent(context: DialogueContext, pairs: Array) -> Array:
    """Whether the later one follows straight on: in one turn, or from the speaker's last."""
    bank, nodes = context.bank, context.graph.nodes
    times, turns = nodes["valid_from"][pairs], nodes["episode"][pairs]
    between, speakers = np.zeros(len(pairs), int), nodes["speaker"][pairs[:, 0]]
    for speaker in np.unique(speakers):
        own, spoken = speakers == speaker, np.sort(bank["time"][bank["speaker"] == speaker])
        between[own] = spoken.searchsorted(times[own, 1]) - spoken.searchsorted(
            times[own, 0], "right"
        )
    rows = statements(nodes)
    first = np.diff(nodes["episode"][rows], prepend=0)[rows.searchsorted(pairs[:, 1])] != 0
    in_a_row = np.diff(rows.searchsorted(pairs))[:, 0] == 1
    # Turns that share a date tell their order by their ids.
    near = (between <= 0) & ((times[:, 0] < times[:, 1]) | (np.diff(turns)[:, 0] <= 2))
    return np.asarray(np.where(turns[:, 0] == turns[:, 1], in_a_row, near & first))


def _covers(earlier: str, later: str, paraphrase: bool) -> bool:
    """A merge shows only the later words, so those need every term of the earlier.

    Of a `paraphrase` they need only the names and numbers. Not every name has its capital, so no
    sentence repeats one in which only a word or two differ.
    """
    a, b = words(earlier), words(later)
    if len(a) == len(b) and 0 < sum(map(ne, a, b)) <= min(2, len(a) // 2):
        return False
    needed = terms(earlier)
    if paraphrase:
        needed = [*terms(" ".join(names(earlier))), *(own for own in needed if own[0].isdigit())]
    return set(needed) <= set(terms(later))
