"""The rule that finds which statements repeat, end or may replace others.

That is decided for a pair, in order of time. So it does not matter which of them arrived first.
Hiding a true fact is far worse than showing an old one, so most of what may have been replaced is
only doubted: it is still recalled, after the later statement.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from sma._utils.arrays import rank_in_group
from sma._utils.settings import at_least, within
from sma.dialogue.rules.context import DialogueContext
from sma.dialogue.rules.pairs import judged, likely_pairs
from sma.dialogue.schema import REVISES, SAME, quote, statements
from sma.dialogue.state.view import linked_rows, same_groups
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
