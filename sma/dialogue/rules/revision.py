"""The rule that finds which statements repeat, end or may replace others.

That is decided for a pair, in order of time. So it does not matter which of them arrived first.
Hiding a true fact is far worse than showing an old one, so most of what may have been replaced is
only doubted: it is still recalled, after the later statement.
"""

from dataclasses import dataclass
from datetime import date
from operator import ne
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from sma._utils.arrays import rank_in_group
from sma._utils.settings import at_least, within
from sma.dialogue.policy import AMENDS, REPEATS, REPLACES, STATES, UNDOES
from sma.dialogue.rules import DialogueContext
from sma.dialogue.schema import REVISES, SAME, local_time, quote, statements
from sma.dialogue.text.dates import is_older_news
from sma.dialogue.text.wording import tells_of_change
from sma.dialogue.text.words import names, terms, words
from sma.dialogue.view import linked_rows, same_groups
from sma.semantic.graph import SemanticGraph
from sma.storage.state import Array

_MOST_DOUBTED = 4  # By one statement.
_RECENT = 4  # Statements that a new one is compared with, whatever they are about.
_PER_TERM = 0.5  # Logits, for each term of the earlier claim that an ending would hide.
_SHORT = 5  # Terms. A longer claim has details that no one revision covers.
_SAME_SUBJECT = 0.85  # A cosine. "I was born in Leeds" and "I live in Leeds" have 0.7.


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
    belated = context.index.nodes["days"][pairs[:, 1], 0] > 0
    belated[belated] = [
        is_older_news(*_said(graph, b), *_said(graph, a)) for a, b in pairs[belated]
    ]
    pairs[belated] = pairs[belated, ::-1]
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
    ended &= (nodes["expires"][pairs[:, 1]] == 0) & ~belated

    _link(graph, SAME, pairs[merged & ~ended])
    _link(graph, REVISES, pairs[doubted | ended])
    _end(graph, *pairs[ended].T)
    _take_back(graph, pairs[ended & verdicts.undoes, 0])


def _said(graph: SemanticGraph, row: int) -> tuple[str, date]:
    nodes = graph.nodes
    return quote(nodes, row), local_time(nodes["valid_from"][row], nodes["zone"][row]).date()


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
    nodes, vectors = context.graph.nodes, context.index.nodes["vector"]
    if not len(new):
        return np.zeros((0, 2), int)
    subjects, times = context.index.nodes["subject"], nodes["valid_from"]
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
    involved, places = np.unique(pairs, return_inverse=True)
    index, adjacent = context.index.nodes, _adjacent(context, pairs)
    texts = [quote(context.graph.nodes, row) for row in involved]
    relations, stances = context.model.relations(texts, index["vector"][involved], places, adjacent)
    relations, stances = relations.clip(1e-6, 1 - 1e-6), stances.clip(1e-6, 1 - 1e-6)
    amends = adjacent & (relations[:, AMENDS] > relations[:, REPLACES])
    revises = relations[:, REPLACES] + adjacent * relations[:, AMENDS]

    # An ending needs more, the more it would hide. Both claims must state what has happened.
    own = [set(terms(text)) for text in texts]
    hidden = np.array([len(own[a] - own[b]) + max(len(own[a]) - _SHORT, 0) for a, b in places])
    evidence = logit(relations[:, REPLACES]) - _PER_TERM * (hidden + 1)
    evidence = np.minimum(evidence, 2 * logit(stances[places[:, 1], STATES]))
    quoted = np.array([text.startswith(('"', "\u201c")) for text in texts])
    evidence[quoted[places[:, 1]]] = -np.inf  # They may be someone else's words.
    undoing = stances[places[:, 1], UNDOES]
    undoes = adjacent & (undoing > 0.5)
    revises[undoes], evidence[undoes] = undoing[undoes], logit(undoing[undoes]) - 1

    spelt, repeats = list(map(words, texts)), relations[:, REPEATS]
    same = np.array([spelt[a] == spelt[b] for a, b in places])
    repeats[same], revises[same], evidence[same] = 1 - 1e-6, 0, -np.inf
    for place in np.flatnonzero(repeats > 0.5):
        paraphrase = np.vecdot(*index["subject"][pairs[place]]) > _SAME_SUBJECT
        repeats[place] *= _covers(texts[places[place, 0]], texts[places[place, 1]], paraphrase)
    hints = np.array(list(map(tells_of_change, texts)))
    return Verdicts(repeats, revises, evidence, hints[places[:, 1]] | undoes, amends, undoes)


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
