"""The rules that bind turns into narratives, and consolidate those that have gone quiet.

A *scene* is a run of turns with no long silence in it. Until it closes, it is working memory. Then
it continues a narrative, as a subplot, or starts one.
"""

from collections import Counter

import numpy as np

from sma.consolidation import Context
from sma.dialogue.entities import drop_unmentioned, entity_ids, mention, mentioned
from sma.dialogue.mind import Mind
from sma.dialogue.reading import Reading
from sma.dialogue.schema import MENTIONS, NARRATIVE, SCENE_GAP
from sma.dialogue.words import names, sentences
from sma.episodic.bank import EpisodicBank
from sma.storage.state import Array

_LONGEST_SCENE = 48
_LEAST_COSINE = 0.3
_QUIET_AFTER = 3 * 86400
_NEAREST, _MOST_CHARACTERS, _LONGEST_HEADLINE = 3, 8, 120


def bind(mind: Mind, turns: Reading, reading: Reading, context: Context) -> None:
    bank, graph, nodes = context.bank, context.graph, context.graph.nodes
    for rows in _closed_scenes(bank):
        named = list(_names(bank, rows))
        centre, narrative = _centre(bank, turns, rows), 0
        rivals, shared = _rivals(context, reading, centre, named)
        if len(rivals):
            members = [bank.members(nodes["id"][rival][None]) for rival in rivals]
            features = np.stack(
                [
                    _features(
                        mind,
                        context,
                        turns,
                        rows,
                        theirs,
                        rival,
                        np.stack([centre, reading.vectors[rival]]),
                        own,
                    )
                    for rival, theirs, own in zip(rivals, members, shared, strict=True)
                ]
            )
            logits = mind.decide(
                "bind", features, [(bank["id"][rows], bank["id"][m]) for m in members]
            )
            gains = logits[:, 1] - logits[:, 0]
            narrative = nodes["id"][rivals[gains.argmax()]] * (gains.max() > 0)
        if not narrative:
            first = {"valid_from": bank["time"][rows[0]], "zone": bank["zone"][rows[0]]}
            (narrative,) = nodes.add(
                centre[None], graph.bits, kind=NARRATIVE, valid_until=np.nan, **first
            )
            nodes.set_texts(nodes.rows(narrative[None]), [headline(bank, turns, rows)])
        _join(context, rows, centre, np.array([narrative]))
        mention(graph, np.array([narrative]), [named])


def _closed_scenes(bank: EpisodicBank) -> list[Array]:
    rows = np.flatnonzero(bank["scene"] == 0)
    rows = rows[bank["time"][rows].argsort(kind="stable")]
    runs = np.split(rows, 1 + np.flatnonzero(np.diff(bank["time"][rows]) > SCENE_GAP))
    scenes = [
        run[n : n + _LONGEST_SCENE] for run in runs for n in range(0, len(run), _LONGEST_SCENE)
    ]
    ongoing = scenes and bank["time"][rows[-1]] >= bank["time"].max() - SCENE_GAP
    return scenes[:-1] if ongoing else scenes


def _names(bank: EpisodicBank, rows: Array) -> Counter[str]:
    spoken = rows[bank["users"][rows]]
    return Counter(name for row in spoken for name in names(bank.text(row) or ""))


def _centre(bank: EpisodicBank, turns: Reading, rows: Array) -> Array:
    """Long and salient turns count for more than greetings."""
    weights = np.minimum(bank["text_bytes"][rows], 200) * (64 + bank["salience"][rows])
    centre = weights.astype(np.float32) @ turns.vectors[rows]
    return np.asarray(centre / max(np.linalg.norm(centre), 1e-9))


def _rivals(
    context: Context, reading: Reading, centre: Array, named: list[str]
) -> tuple[Array, Array]:
    """Rows of the narratives nearest in meaning or characters, and [n, 2] how near in those."""
    graph, nodes, known = context.graph, context.graph.nodes, entity_ids(context.graph)
    rows = np.flatnonzero(nodes["kind"] == NARRATIVE)
    links = graph.links(MENTIONS, np.array([known[name] for name in named if name in known], int))
    sources, targets = (nodes.rows(graph.edges[end][links]) for end in ("source", "target"))
    told = nodes["kind"][sources] == NARRATIVE
    sources, targets = sources[told], targets[told]
    # A long name that few narratives have is the best evidence.
    worth = np.minimum(nodes["text_bytes"][targets], 40) / 20 / np.bincount(targets)[targets]
    shared = np.zeros((len(nodes), 2))
    np.add.at(shared[:, 0], sources, worth / 2)
    np.maximum.at(shared[:, 1], sources, worth)
    cosines = reading.vectors @ centre
    near = rows[cosines[rows] > _LEAST_COSINE]
    by_meaning = near[np.argsort(-cosines[near])[:_NEAREST]]
    by_name = np.argsort(-shared[:, 0], kind="stable")[:_NEAREST]
    rivals = np.union1d(by_meaning, by_name[shared[by_name, 0] > 0])
    return rivals, np.minimum(shared[rivals], 3)


def _features(
    mind: Mind,
    context: Context,
    turns: Reading,
    ours: Array,
    theirs: Array,
    rival: int,
    centres: Array,
    shared: Array,
) -> Array:
    bank = context.bank
    ours, theirs = (rows[bank["text_bytes"][rows] > 60] for rows in (ours, theirs[-256:]))
    cosines = (turns.vectors[ours] @ turns.vectors[theirs].T).max(axis=1, initial=0)
    best = np.sort(np.resize(np.sort(cosines)[-3:], 3))
    silence = abs(bank["time"][ours[:1]].sum() - context.graph.nodes["active"][rival])
    nearness = 4 * np.array([centres[0] @ centres[1], *best]) - 2.5
    topics = mind.topics(centres).min(axis=0)
    return np.concatenate([nearness, shared, [silence < SCENE_GAP], topics / 2], dtype=np.float32)


def _join(context: Context, rows: Array, centre: Array, narrative: Array) -> None:
    bank, nodes = context.bank, context.graph.nodes
    row, times = nodes.rows(narrative), bank["time"][rows]
    (scenes,) = nodes["count"][row]
    if scenes:
        nodes.write(row, (scenes * nodes.vectors(row) + centre) / (scenes + 1), context.graph.bits)
    nodes.set(
        row,
        count=scenes + 1,
        turns=nodes["turns"][row] + len(rows),
        quiet=False,
        marks=nodes["marks"][row] | np.bitwise_or.reduce(bank["marks"][rows]),
        valid_from=np.minimum(nodes["valid_from"][row], times[0]),
        active=np.maximum(nodes["active"][row], times[-1]) if scenes else times[-1],
    )
    bank.set(rows, concept=narrative, scene=bank["id"][rows[0]])
    nodes.set(np.flatnonzero(np.isin(nodes["episode"], bank["id"][rows])), narrative=narrative)


def settle(mind: Mind, turns: Reading, context: Context) -> None:
    """A narrative gone quiet gets a headline for the whole, and keeps its main characters."""
    bank, graph, nodes = context.bank, context.graph, context.graph.nodes
    awake = (nodes["kind"] == NARRATIVE) & ~nodes["quiet"]
    due = np.flatnonzero(awake & (nodes["active"] < bank["time"].max(initial=0) - _QUIET_AFTER))
    known, minor = entity_ids(graph) if len(due) else {}, []
    for row in due[:, None]:
        if not len(rows := bank.members(nodes["id"][row])):
            continue
        if mind.llm or nodes["count"][row] > 1:
            gist = [(bank.text(r) or "")[:300] for r in np.sort(_central(bank, turns, rows)[:8])]
            written = mind.llm and mind.llm.headline(gist)
            nodes.set_texts(row, [written or headline(bank, turns, rows)])
            nodes.write(row, nodes.vectors(row), graph.bits)
        if len(links := mentioned(graph, nodes["id"][row[0]])) > _MOST_CHARACTERS:
            main = [known.get(name, 0) for name in _characters(bank, rows)]
            minor += links[~np.isin(graph.edges["target"][links], main)].tolist()
    nodes.set(due, quiet=True)
    if minor:
        graph.edges.remove(np.array(minor))
        drop_unmentioned(graph)


def recompose(turns: Reading, context: Context, ids: Array) -> None:
    """Make these narratives again from the turns that they still have, or else remove them."""
    bank, graph, nodes = context.bank, context.graph, context.graph.nodes
    empty = np.setdiff1d(ids, bank["concept"])
    nodes.set(np.flatnonzero(np.isin(nodes["narrative"], empty)), narrative=0)
    graph.remove(empty)
    graph.edges.remove(np.isin(graph.edges["source"], ids))
    for narrative in np.setdiff1d(ids, empty)[:, None]:
        row, rows = nodes.rows(narrative), bank.members(narrative)
        nodes.set(
            row,
            turns=len(rows),
            count=len(np.unique(bank["scene"][rows])),
            marks=np.bitwise_or.reduce(bank["marks"][rows]),
            valid_from=bank["time"][rows].min(),
            active=bank["time"][rows].max(),
        )
        nodes.set_texts(row, [headline(bank, turns, rows)])
        nodes.write(row, _centre(bank, turns, rows)[None], graph.bits)
        mention(graph, narrative, [_characters(bank, rows)])


def stand_alone(context: Context) -> None:
    """In place of binding: each turn is a scene, in no narrative."""
    rows = context.bank.pending
    context.bank.set(rows, scene=context.bank["id"][rows])


def _characters(bank: EpisodicBank, rows: Array) -> list[str]:
    counts = _names(bank, rows)
    return sorted(counts, key=lambda name: -counts[name] * len(name))[:_MOST_CHARACTERS]


def _central(bank: EpisodicBank, turns: Reading, rows: Array) -> Array:
    nearness = turns.vectors[rows] @ _centre(bank, turns, rows)
    return rows[np.argsort(-nearness - bank["users"][rows] - bank["salience"][rows] / 1000)]


def headline(bank: EpisodicBank, turns: Reading, rows: Array) -> str:
    """The longest sentence of the turn that is most like them all."""
    sentence = max(sentences(bank.text(_central(bank, turns, rows)[0]) or ""), key=len, default="")
    return sentence if len(sentence) <= _LONGEST_HEADLINE else f"{sentence[:_LONGEST_HEADLINE]}…"
