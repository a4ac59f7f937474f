"""The candidates for a query, and what the policy sees of each.

An entry matches a query by its vector and by BM25, and the fusion of the two is where its score
starts. Matches also spread along the graph: to the turns nearby, through scenes and narratives, and
through terms. The best matches light their own rare terms, such as a name, so that "My sister is
called Nadia" leads on to "Nadia moved to Porto".
"""

import re
from datetime import datetime
from typing import NamedTuple

import numpy as np
import torch

from sma._utils.arrays import rank_in_group, smallest
from sma.dialogue.index import Edges, bm25, hashed_terms, rarities
from sma.dialogue.policy import FEATURES, PERSONAL, Candidates, floats
from sma.dialogue.schema import ENTITY, STATEMENTS, local_days, speaker_names
from sma.dialogue.text.dates import absolute_dates, relative_dates
from sma.dialogue.text.words import words
from sma.dialogue.view import View
from sma.storage.state import Array

_FUSION = np.array([10.0, 4.0])  # Logits, for an entry's nearness and its share of BM25's most.
_STEPS = {"before": -1, "after": 1, "two before": -2, "two after": 2}
_MOST_TURNS, _MOST_STATEMENTS, _MOST_TERMS = 100, 200, 64
_SEEDS, _RARE = 4, 24  # Statements that light their terms, and the most entries of a rare one.
_EPOCH = np.datetime64("0000-12-31")  # The day whose ordinal is 0.


def candidates(
    view: View, query: str, now: datetime, allowed: Array
) -> tuple[Array, Array, Candidates]:
    """The `allowed` entries that promise most, their cosines to the query, and their features."""
    index, model = view.index, view.model
    speaker, topic = named_speakers(view, query)
    (vector,) = model.embed([topic], "query")
    cosines, lengths = index.cosines("vector", vector), index.lengths
    wanted = np.unique(hashed_terms(topic)[:_MOST_TERMS])
    lit, shares = _asked(view, wanted)
    worded = np.bincount(lit.edges.texts, lit.messages, len(lengths))
    match = np.stack([model.nearness(cosines, vector), worded]).clip(0) * view.known
    relative, fusion = match / match.max(axis=1, keepdims=True).clip(0.1), _FUSION @ match
    neighbours, bridges = _neighbours(view), _bridges(view, wanted, fusion * allowed)
    # A scene is known by the id of its first turn, which may be forgotten.
    scenes = np.append(np.unique(view.bank["scene"], return_inverse=True)[1], len(view.bank))
    messages, dates = _messages(view, relative, neighbours, scenes), _dates(view, query, now)
    bridged = np.bincount(bridges.edges.texts, bridges.messages, len(lengths))
    subject = index.cosines("subject", model.subjects(vector[None])[0])
    salience = view.column("salience") / 255

    nearby = (messages["before"] + messages["scene"] + messages["narrative"] / 2).sum(axis=0)
    promise = fusion + nearby[view.turn_entry] + salience + 1.5 * speaker[0]
    promise += 3 * (dates.max(axis=0) + bridged + subject)
    order = np.flatnonzero(allowed)[np.argsort(-promise[allowed], kind="stable")]
    is_turn = view.kind[order] == 0
    entries = np.concatenate([order[is_turn][:_MOST_TURNS], order[~is_turn][:_MOST_STATEMENTS]])

    turns, has = view.turn_entry[entries], np.zeros((len(lengths) + 1, len(wanted)), bool)
    has[lit.edges.texts, lit.edges.terms] = True
    whole = [*match.max(axis=1), np.log(view.known.sum()) / 8, np.log1p(len(wanted)) / 2]
    whole += [speaker.any(), dates.any(), model.knows_meaning]
    described = {
        "own": np.vstack([2 * match[:, entries], relative[:, entries]]).T,
        "cover": has[entries] @ shares,
        **{f"from {path}": received[:, turns].T for path, received in messages.items()},
        "from window": (has[entries] | has[neighbours[:-1, turns]].any(axis=0)) @ shares,
        "from scene rivals": _rivalry(view, promise * allowed, scenes)[turns],
        "from terms": bridged[entries],
        "speaker": speaker[:, entries].T,
        "subject": subject[entries],
        "salience": salience[entries],
        "date": dates[:, entries].T,
        "dated": index.column("days")[entries, 0] > 0,
        "kind": view.kind[entries, None] == list(STATEMENTS),
        "reply": np.append(~view.bank["users"], False)[entries.clip(max=len(view.bank))],
        "heeded": np.tanh(index.column("heeded")[entries] / 3),
        "questioned": view.questioned[entries],
        "length": np.log1p(lengths[entries]) / 3,
        "age": np.log1p(np.maximum(now.timestamp() - view.times[entries], 0) / 86400) / 5,
        "query": np.tile(whole, (len(entries), 1)),
    }
    for name in PERSONAL if speaker.any() else ():
        described[name] = 0 * described[name]
    seen = Candidates(
        floats(fusion[entries] - _FUSION[0]),
        floats(np.column_stack([described[name] for name in FEATURES])),
        model.read([topic[:300]], vector[None]).expand(len(entries), -1),
        *_graph(view, entries, lit, bridges),
    )
    return entries, cosines[entries], seen


class _Lit(NamedTuple):
    """The `edges` from some terms to the entries that are known, with their fixed `messages` [e].

    `features` [terms, 7] are those that the GNN takes, but for an edge's message and count.
    """

    edges: Edges
    messages: Array
    features: Array


def _edges(view: View, terms: Array) -> tuple[Edges, Array, Array]:
    """Into the entries that are known; and by term, how many those are, and if it is an entity."""
    edges = view.index.edges(terms)
    is_entity = np.bincount(edges.terms, view.kind[edges.texts] == ENTITY, len(terms)) > 0
    edges = edges.at(view.known[edges.texts])
    return edges, np.bincount(edges.terms, minlength=len(terms)), is_entity


def _asked(view: View, terms: Array) -> tuple[_Lit, Array]:
    """The query's own terms, which send BM25's messages; and their shares of all its rarity."""
    edges, degrees, is_entity = _edges(view, terms)
    rarity = rarities(degrees, int(view.known.sum()))
    shares, none = rarity / max(rarity.sum(), 1e-9), 0 * rarity
    features = [1 / (1 + degrees), rarity, np.log1p(degrees), shares, none, none, is_entity]
    return _Lit(edges, bm25(edges, view.index.lengths, shares), np.array(features).T), shares


def _bridges(view: View, asked: Array, fusion: Array) -> _Lit:
    """The other terms of the best statements. Each is lit by the best that has it."""
    terms, turns, lit = view.index.nodes["terms"], len(view.bank), {}
    for seed in turns + smallest(-fusion[None, turns:], _SEEDS)[0, ::-1]:
        if fusion[seed] > 0:
            strength = (fusion[seed] / max(fusion.max(), 1)) ** 2
            for place, term in enumerate(terms[seed - turns].tolist()):
                lit[term] = strength, view.turn[seed], place == 0
    wanted = np.setdiff1d(np.array([*lit], np.uint32), asked)
    strengths, homes, is_first = np.array([lit[term] for term in wanted.tolist()]).reshape(-1, 3).T
    edges, degrees, is_entity = _edges(view, wanted)
    telling = is_entity | (degrees <= _RARE)
    edges = edges.at(telling[edges.terms] & (view.turn[edges.texts] != homes[edges.terms]))
    # A name that starts a sentence is no entity yet.
    sent = strengths * (0.2 + 0.8 * np.maximum(is_entity, is_first / 2)) / degrees.clip(4) ** 0.5
    rarity, ones = rarities(degrees, int(view.known.sum())), np.ones(len(wanted))
    features = [1 / (1 + degrees), rarity, np.log1p(degrees), strengths / 3, is_first, ones]
    return _Lit(edges, 2 * sent[edges.terms], np.array([*features, is_entity]).T)


def _graph(view: View, entries: Array, *lit: _Lit) -> list[torch.Tensor]:
    """The arguments of the GNN, for the edges into these entries."""
    places = np.full(len(view.ids), -1)
    places[entries] = np.arange(len(entries))
    targets, features = [], []
    for edges, messages, by_term in lit:
        into = places[edges.texts] >= 0
        targets.append(places[edges.texts[into]])
        parts = [6 * messages[into], np.log(edges.counts[into]), by_term[edges.terms[into]]]
        features.append(np.column_stack(parts))
    sizes = np.log1p(view.index.lengths[entries]) / 3, view.kind[entries] == 0
    rest = np.vstack(features), np.full(len(entries), 0.5), np.column_stack(sizes)
    return [torch.from_numpy(np.concatenate(targets)), *map(floats, rest)]


def _neighbours(view: View) -> Array:
    """[steps, turns + 1]: the turn so many places on in the same scene, or -1, as for no turn."""
    turns, scenes = view.turns, view.bank["scene"][view.turns]
    neighbours = np.full((len(_STEPS), len(view.bank) + 1), -1)
    for row, step in zip(neighbours, _STEPS.values(), strict=True):
        places = np.arange(max(-step, 0), len(turns) - max(step, 0))
        places = places[scenes[places] == scenes[places + step]]
        row[turns[places]] = turns[places + step]
    return neighbours


def _greatest(values: Array, groups: Array, size: int) -> Array:
    """[kinds, size + 1] for `values` [kinds, n] of at least 0. The group -1 gets nothing."""
    pooled = np.zeros((len(values), size + 1))
    for row, sent in zip(pooled, values, strict=True):
        np.maximum.at(row, groups, sent)
    pooled[:, -1] = 0
    return pooled


def _rivalry(view: View, promise: Array, scenes: Array) -> Array:
    """[turns + 1, 2]: how many turns of each one's scene promise more, and by how much at most.

    A question's evidence is mostly spread over scenes, with one turn in each.
    """
    by_turn = _greatest(promise[None], view.turn_entry, len(view.bank))
    order, ranks = np.argsort(-by_turn[0], kind="stable"), np.zeros(len(scenes))
    ranks[order] = rank_in_group(scenes[order])
    behind = _greatest(by_turn, scenes, len(view.bank))[0, scenes] - by_turn[0]
    return np.column_stack([np.log1p(ranks) / 2, behind.clip(0, 6) / 3])


def _messages(view: View, matches: Array, neighbours: Array, scenes: Array) -> dict[str, Array]:
    """For `matches` [2, entries] of at least 0, what each turn receives along each path.

    They are [2, turns + 1], where the last is for a statement whose turn is forgotten.
    """
    bank, size = view.bank, len(view.bank)
    by_turn = _greatest(matches, view.turn_entry, size)
    received = {"turn": by_turn, "scene": _greatest(by_turn, scenes, size)[:, scenes]}
    received |= zip(_STEPS, by_turn[:, neighbours].swapaxes(0, 1), strict=True)
    sums = np.array([np.bincount(scenes, row) for row in by_turn])
    sizes = np.bincount(scenes, np.append(view.known[:size], 0))
    received["scene mean"] = (sums / sizes.clip(1))[:, scenes]
    narratives = np.append(np.where(bank["concept"] > 0, view.nodes.rows(bank["concept"]), -1), -1)
    received["narrative"] = _greatest(by_turn, narratives, len(view.nodes))[:, narratives]
    return received


def named_speakers(view: View, query: str) -> tuple[Array, str]:
    """Whose entries the query asks about, and the query without their names.

    Of [2, entries], one row shares 1 among the speakers whom it names. The other marks the first.
    """
    asked, called = words(query), [words(name)[:1] for name in speaker_names(view.context.speakers)]
    places = {n: asked.index(name[0]) for n, name in enumerate(called) if set(name) & set(asked)}
    if not places:
        return np.zeros((2, len(view.times))), query
    named = np.zeros((2, len(called)))
    for number, place in places.items():
        named[:, number] = 1 / len(places), place == min(places.values())
        name = re.escape(asked[place])
        query = re.sub(rf" ?\b{name}\b(['\u2019]s)?", "", query, flags=re.IGNORECASE)
    return named[:, view.column("speaker")], query


def _dates(view: View, query: str, now: datetime) -> Array:
    """[2, entries]: 1 for what was said on the days that the query names, and what speaks of them.

    It fades with the distance, and more slowly afterwards.
    """
    match = np.zeros((2, len(view.ids)))
    for span in absolute_dates(query, now.date()) + relative_dates(query, now.date()):
        said = (local_days(view.times, view.column("zone")) - _EPOCH).astype(int)
        days = np.stack([[said, said], view.index.column("days").T])  # The first, and the last.
        early, late = span.first.toordinal() - days[:, 1], days[:, 0] - span.last.toordinal()
        match = np.maximum(match, np.exp(-np.maximum(early / 2, late / 6).clip(0)))
    return match
