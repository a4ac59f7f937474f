"""The rule that finds which statements repeat, end or may replace others.

That is decided for a pair, in order of time. So it does not matter which of them arrived first.
Hiding a true fact is far worse than showing an old one, so most of what may have been replaced is
only doubted: it is still recalled, after the later statement.
"""

from dataclasses import dataclass
from operator import ne
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from sma._utils.arrays import rank_in_group
from sma._utils.settings import at_least, within
from sma.dialogue.models.features import pair_features
from sma.dialogue.models.inputs import stacked
from sma.dialogue.models.reviser import AMENDS, REPEATS, REPLACES, STATES, UNDOES
from sma.dialogue.policy import CHOICES
from sma.dialogue.rules import DialogueContext
from sma.dialogue.rules.statements import Said
from sma.dialogue.schema import REVISES, SAME, quote, statements
from sma.dialogue.text.parsing import tells_of_change
from sma.dialogue.text.words import names, terms, words
from sma.dialogue.view import linked_rows, same_groups
from sma.semantic.graph import SemanticGraph
from sma.storage.state import Array

_MOST_DOUBTED = 4  # By one statement.


@dataclass
class Relate:
    """Compare each new statement with its speaker's nearest: it may repeat or revise them."""

    neighbours: int = 32  # The most that a new statement is compared with.
    least_cosine: float = 0.2  # Of a pair that is compared, unless the earlier one is recent.
    margin: float = 1.0  # In logits: how sure it must be to merge or end.
    unhinted_margin: float = 4.0  # The same for an ending, where no word hints at a change.
    doubt: float = 0.5  # The chance of a revision above which a statement is possibly outdated.
    ask_llm: bool = False  # Whether the memory's LLM settles the doubts.

    def __post_init__(self) -> None:
        within(self, neighbours=at_least(1), least_cosine=(0, 1), doubt=(0, 1))
        within(self, margin=at_least(0), unhinted_margin=at_least(0))

    def __call__(self, context: DialogueContext) -> None:
        rows = statements(context.graph.nodes)
        new = rows[context.graph.nodes["episode"][rows] > context.bank.consolidated_id]
        relate_rows(context, self, new, rows)


def relate_rows(context: DialogueContext, rule: Relate, new: Array, rows: Array) -> None:
    """Between the `new` statements and those in `rows`."""
    graph, nodes = context.graph, context.graph.nodes
    if not len(pairs := likely_pairs(context, new, rows, rule.neighbours, rule.least_cosine)):
        return
    verdicts = judged(context, pairs)
    merged = logit(verdicts.repeats) > rule.margin
    needed = rule.margin + np.where(verdicts.hinted, 0, max(rule.unhinted_margin - rule.margin, 0))
    ended = verdicts.evidence > needed
    doubted = _strongest(pairs[:, 1], verdicts.revises, (verdicts.revises > rule.doubt) & ~merged)
    if rule.ask_llm and (llm := context.model.llm):
        for place in np.flatnonzero(doubted & ~ended & ~verdicts.amends):
            if (said := llm.outdates(*(quote(nodes, row) for row in pairs[place]))) is not None:
                doubted[place] = ended[place] = said
    # What will expire must not take a lasting statement with it.
    ended &= nodes["expires"][pairs[:, 1]] == 0

    _link(graph, SAME, pairs[merged & ~ended])
    _link(graph, REVISES, pairs[doubted | ended])
    _end(graph, *pairs[ended].T)
    _take_back(graph, pairs[ended & verdicts.undoes, 0])


def _strongest(later: Array, chances: Array, chosen: Array) -> Array:
    order = np.flatnonzero(chosen)[np.argsort(-chances[chosen], kind="stable")]
    return np.isin(np.arange(len(later)), order[rank_in_group(later[order]) < _MOST_DOUBTED])


def _link(graph: SemanticGraph, kind: int, pairs: Array) -> None:
    """Unless they are linked already, as after an edit."""
    size = len(graph.nodes)
    new = ~np.isin(pairs @ [1, size], [size, 1] @ linked_rows(graph, kind))
    earlier, later = graph.nodes["id"][pairs[new]].T
    graph.connect(kind, later, earlier)


def _end(graph: SemanticGraph, earlier: Array, later: Array) -> None:
    """A statement ends when the first later one ends it, or ends one that says the same."""
    nodes = graph.nodes
    starts, until = nodes["valid_from"], nodes["valid_until"].copy()
    np.fmin.at(until, earlier, starts[later])
    groups = same_groups(graph)
    for row in np.flatnonzero(~np.isnan(until) & (np.bincount(groups)[groups] > 1)):
        alike = (groups == groups[row]) & (starts < until[row])
        until[alike] = np.fmin(until[alike], until[row])
    changed = np.flatnonzero(~np.isnan(until) & (until != nodes["valid_until"]))
    nodes.set(changed, valid_until=until[changed])


def _take_back(graph: SemanticGraph, rows: Array) -> None:
    """What these statements had ended or doubted holds again."""
    nodes, (later, earlier) = graph.nodes, linked_rows(graph, REVISES)
    if (own := np.isin(later, rows)).any():
        groups, until = same_groups(graph), nodes["valid_until"]
        revised = np.isin(groups, groups[earlier[own]])
        nodes.set(
            np.flatnonzero(revised & np.isin(until, nodes["valid_from"][rows])), valid_until=np.nan
        )
        graph.edges.remove(graph.links(REVISES)[own])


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
