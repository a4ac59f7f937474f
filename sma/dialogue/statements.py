"""The rules that turn sentences into facts and preferences, and revise them.

Whether one statement repeats or ends another is decided for the pair, in order of time. So it does
not matter which of them arrived first.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from sma.consolidation import Context
from sma.dialogue.attributes import attributes, subject
from sma.dialogue.cues import pair_features, sentence_features
from sma.dialogue.entities import mention
from sma.dialogue.handicaps import handicaps
from sma.dialogue.mind import Mind
from sma.dialogue.policy import CHOICES
from sma.dialogue.reading import Reading
from sma.dialogue.schema import FACT, SAME, quote, statements
from sma.dialogue.words import names, sentences
from sma.semantic.graph import SemanticGraph
from sma.storage.state import Array

_MOST_RIVALS, _LEAST_COSINE = 32, 0.2
_MERGE, _END = (CHOICES["relate"].index(choice) for choice in ("merge", "end"))


class Said(NamedTuple):
    turn: int
    sentence: str


def distil(mind: Mind, echoes: set[str], context: Context) -> None:
    """Filter the sentences of users' new turns, and put those worth keeping in a store.

    `echoes` are no news, until other news may have outdated them: that empties the set.
    """
    bank = context.bank
    said = [
        Said(int(bank["id"][row]), sentence)
        for row in bank.pending[bank["users"][bank.pending]]
        for sentence in dict.fromkeys(sentences(bank.text(row) or ""))
    ]
    if said:
        state(mind, echoes, context, said)


def state(mind: Mind, echoes: set[str], context: Context, said: list[Said]) -> Array:
    """Returns the ids of the new statements."""
    bank, graph = context.bank, context.graph
    turns, texts = zip(*said, strict=True)
    rows, vectors = bank.rows(np.array(turns)), mind.embed(texts)
    features = sentence_features(texts, mind.topics(vectors))
    chances = softmax(mind.decide("filter", features, said), axis=1)[:, 1]
    salience, rising = np.rint(255 * chances), chances.argsort()
    bank.set(rows[rising], salience=salience[rising])
    echoed, worthy = np.array([text in echoes for text in texts]), chances > 0.5
    if not (news := worthy & ~echoed).any():
        return rows[:0]
    kept = np.flatnonzero(news | (worthy & (rows > rows[news].min())))
    echoes.clear()

    rows, quotes = rows[kept], [texts[place] for place in kept]
    ids = graph.nodes.add(
        vectors[kept],
        graph.bits,
        kind=FACT + mind.decide("store", features[kept], [said[n] for n in kept]).argmax(axis=1),
        episode=bank["id"][rows],
        valid_from=bank["time"][rows],
        valid_until=np.nan,
        salience=salience[kept],
        attributes=list(map(attributes, quotes)),
        zone=bank["zone"][rows],
        **{name: bank[name][rows] for name in ("speaker", "marks", "pinned")},
        narrative=bank["concept"][rows],
    )
    worded = [
        f"{own}\n{wording}"
        if (wording := mind.llm and mind.llm.fact(own, bank.text(row) or ""))
        else own
        for own, row in zip(quotes, rows, strict=True)
    ]
    graph.nodes.set_texts(graph.nodes.rows(ids), worded)
    mention(graph, ids, [names(own) for own in quotes])
    return ids


def relate(mind: Mind, reading: Reading, context: Context) -> None:
    """Merge, supersede or retract, between each new statement and the nearest of its speaker's."""
    rows = statements(context.graph.nodes)
    new = rows[context.graph.nodes["episode"][rows] > context.bank.consolidated_id]
    relate_rows(mind, reading, context.graph, new, rows)


def relate_rows(
    mind: Mind, reading: Reading, graph: SemanticGraph, new: Array, rows: Array
) -> None:
    """Between the `new` statements and those in `rows`."""
    nodes = graph.nodes
    cosines = reading.vectors[new] @ reading.vectors[rows].T
    eligible = (rows < new[:, None]) | ~np.isin(rows, new)
    eligible &= nodes["speaker"][rows] == nodes["speaker"][new, None]
    ours, theirs = nodes["attributes"][new, None], nodes["attributes"][rows]
    shared = ours & theirs > 0
    eligible &= shared | (ours == 0) | (theirs == 0)
    cosines += _LEAST_COSINE * shared
    cosines[~eligible | (nodes["episode"][rows] == nodes["episode"][new, None])] = -1
    nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :_MOST_RIVALS]
    which, rank = np.nonzero(np.take_along_axis(cosines, nearest, 1) >= _LEAST_COSINE)
    pairs = np.stack([rows[nearest[which, rank]], new[which]], axis=1)
    subjects = {row: subject(quote(nodes, row)) for row in np.unique(pairs)}
    if not len(pairs := pairs[np.array([subjects[a] == subjects[b] for a, b in pairs], bool)]):
        return
    times = nodes["valid_from"]
    pairs = np.sort(pairs, axis=1)  # Of two at one time, the first to arrive is the earlier.
    pairs = np.take_along_axis(pairs, times[pairs].argsort(axis=1, kind="stable"), 1)

    involved, places = np.unique(pairs, return_inverse=True)
    said = [Said(int(nodes["episode"][row]), quote(nodes, row)) for row in involved]
    about = [(said[earlier], said[later]) for earlier, later in places]
    features = pair_features(
        [(earlier.sentence, later.sentence) for earlier, later in about],
        mind.topics(reading.vectors[involved])[places],
        reading.vectors[pairs].prod(axis=1).sum(axis=1),
        np.diff(times[pairs])[:, 0],
    )
    logits = mind.decide("relate", features, about)
    choices = (logits - [handicaps(a.sentence, b.sentence) for a, b in about]).argmax(axis=1)
    earlier, later = nodes["id"][pairs[choices == _MERGE]].T
    graph.connect(SAME, later, earlier)
    _end(graph, *pairs[choices == _END].T)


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


def same_groups(graph: SemanticGraph) -> Array:
    """A number [nodes] that is equal for statements that say the same."""
    links, size = graph.links(SAME), len(graph.nodes)
    ends = tuple(graph.nodes.rows(graph.edges[end][links]) for end in ("source", "target"))
    joined = coo_array((np.ones(len(links)), ends), shape=(size, size))
    return np.asarray(connected_components(joined, directed=False)[1]) if size else links
