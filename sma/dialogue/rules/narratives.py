"""The rules that bind turns into narratives, and consolidate those that have gone quiet.

A *scene* is a run of turns with no long silence in it. Until it closes, it is working memory. Then
it continues a narrative, as a subplot, or starts one.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sma._utils.settings import at_least, within
from sma.dialogue.index import TextIndex
from sma.dialogue.items import Narrative
from sma.dialogue.models.inputs import stacked
from sma.dialogue.rules import DialogueContext
from sma.dialogue.schema import (
    MENTIONS,
    NARRATIVE,
    SCENE_GAP,
    drop_unmentioned,
    earliest_expiry,
    entity_ids,
    local_time,
    mention,
    mentioned,
)
from sma.dialogue.text.words import names, sentences
from sma.dialogue.view import View, turn_names
from sma.episodic.bank import EpisodicBank
from sma.storage.state import Array


@dataclass
class Bind:
    """Put each scene that has closed into a narrative."""

    longest_scene: int = 48  # In turns.
    nearest: int = 3  # Narratives that a scene may join: so many by meaning, and so many by names.
    least_cosine: float = 0.3  # Of those by meaning.

    def __post_init__(self) -> None:
        within(self, longest_scene=at_least(1), nearest=at_least(0), least_cosine=(-1, 1))

    def __call__(self, context: DialogueContext) -> None:
        bank, graph, nodes = context.bank, context.graph, context.graph.nodes
        if context.common:  # It has no narratives, so that no text in it has two authors.
            bank.set(bank.pending, scene=bank["id"][bank.pending])
            return
        for rows in _closed_scenes(bank, self.longest_scene):
            named, centre = list(names_in(bank, rows)), centre_of(bank, context.index.turns, rows)
            if not (narrative := _continued(context, self, rows, centre, named)):
                first = {"valid_from": bank["time"][rows[0]], "zone": bank["zone"][rows[0]]}
                ids = nodes.add(
                    centre[None], graph.bits, kind=NARRATIVE, valid_until=np.nan, **first
                )
                nodes.set_texts(nodes.rows(ids), [headline(bank, context.index.turns, rows)])
                (narrative,) = ids
            _join(context, rows, centre, np.array([narrative]))
            mention(graph, np.array([narrative]), [named])


def _continued(
    context: DialogueContext, rule: Bind, rows: Array, centre: Array, named: list[str]
) -> int:
    """The id of the narrative that the scene in `rows` continues, or 0."""
    bank, ids = context.bank, context.graph.nodes["id"]
    candidates, shared = _candidates(context, rule, centre, named)
    if not len(candidates):
        return 0
    members = [bank.members(ids[candidate][None]) for candidate in candidates]
    features = [
        _features(context, rows, centre, *each)
        for each in zip(candidates, members, shared, strict=True)
    ]
    about = [(bank["id"][rows], bank["id"][theirs]) for theirs in members]
    logits = context.model.decide("bind", np.vstack(features), about)
    gains = logits[:, 1] - logits[:, 0]
    return int(ids[candidates[gains.argmax()]] * (gains.max() > 0))


def _closed_scenes(bank: EpisodicBank, longest: int) -> list[Array]:
    rows = np.flatnonzero(bank["scene"] == 0)
    rows = rows[bank["time"][rows].argsort(kind="stable")]
    runs = np.split(rows, 1 + np.flatnonzero(np.diff(bank["time"][rows]) > SCENE_GAP))
    scenes = [run[n : n + longest] for run in runs for n in range(0, len(run), longest)]
    ongoing = scenes and bank["time"][rows[-1]] >= bank["time"].max() - SCENE_GAP
    return scenes[:-1] if ongoing else scenes


def _candidates(
    context: DialogueContext, rule: Bind, centre: Array, named: list[str]
) -> tuple[Array, Array]:
    """Rows of the narratives nearest in meaning or characters, and [n, 2] how near in those."""
    graph, nodes, known = context.graph, context.graph.nodes, entity_ids(context.graph)
    rows = np.flatnonzero(nodes["kind"] == NARRATIVE)
    links = graph.links(MENTIONS, np.array([known[name] for name in named if name in known], int))
    sources, targets = (nodes.rows(graph.edges[end][links]) for end in ("source", "target"))
    narrated = nodes["kind"][sources] == NARRATIVE
    sources, targets = sources[narrated], targets[narrated]
    # A long name that few narratives have is the best evidence.
    worth = np.minimum(nodes["text_bytes"][targets], 40) / 20 / np.bincount(targets)[targets]
    shared = np.zeros((len(nodes), 2))
    np.add.at(shared[:, 0], sources, worth / 2)
    np.maximum.at(shared[:, 1], sources, worth)
    cosines = context.index.nodes.vectors @ centre
    near = rows[cosines[rows] > rule.least_cosine]
    by_meaning = near[np.argsort(-cosines[near])[: rule.nearest]]
    by_name = np.argsort(-shared[:, 0], kind="stable")[: rule.nearest]
    candidates = np.union1d(by_meaning, by_name[shared[by_name, 0] > 0])
    return candidates, np.minimum(shared[candidates], 3)


def _features(
    context: DialogueContext,
    ours: Array,
    centre: Array,
    candidate: int,
    theirs: Array,
    shared: Array,
) -> Array:
    """[1, width], of a scene's turns and a narrative's."""
    bank, vectors = context.bank, context.index.turns.vectors
    centres = np.stack([centre, context.index.nodes.vectors[candidate]])
    ours, theirs = (rows[bank["text_bytes"][rows] > 60] for rows in (ours, theirs[-256:]))
    cosines = (vectors[ours] @ vectors[theirs].T).max(axis=1, initial=0)
    best = np.sort(np.resize(np.sort(cosines)[-3:], 3))
    silence = abs(bank["time"][ours[:1]].sum() - context.graph.nodes["active"][candidate])
    nearness = 4 * np.array([centres[0] @ centres[1], *best]) - 2.5
    features = {
        "cosine": nearness[0],
        "nearest turns": nearness[1:],
        "shared names": shared,
        "close in time": silence < SCENE_GAP,
        "shared topics": context.model.topics(centres).min(axis=0) / 2,
    }
    return stacked("bind", {name: np.array([values]) for name, values in features.items()})


def _join(context: DialogueContext, rows: Array, centre: Array, narrative: Array) -> None:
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
        expires=earliest_expiry(*nodes["expires"][row], *bank["expires"][rows]),
        marks=nodes["marks"][row] | np.bitwise_or.reduce(bank["marks"][rows]),
        valid_from=np.minimum(nodes["valid_from"][row], times[0]),
        active=np.maximum(nodes["active"][row], times[-1]) if scenes else times[-1],
    )
    bank.set(rows, concept=narrative, scene=bank["id"][rows[0]])
    nodes.set(np.flatnonzero(np.isin(nodes["episode"], bank["id"][rows])), narrative=narrative)


@dataclass
class Settle:
    """A narrative gone quiet gets a headline for the whole, and keeps its main characters."""

    quiet_days: float = 3.0
    characters: int = 8

    def __post_init__(self) -> None:
        within(self, quiet_days=at_least(0), characters=at_least(0))

    def __call__(self, context: DialogueContext) -> None:
        bank, graph, nodes = context.bank, context.graph, context.graph.nodes
        turns, llm = context.index.turns, context.model.llm
        awake = (nodes["kind"] == NARRATIVE) & ~nodes["quiet"]
        due = np.flatnonzero(
            awake & (nodes["active"] < bank["time"].max(initial=0) - 86400 * self.quiet_days)
        )
        known, minor = entity_ids(graph) if len(due) else {}, []
        for row in due[:, None]:
            if not len(rows := bank.members(nodes["id"][row])):
                continue
            if llm or nodes["count"][row] > 1:
                gist = [
                    (bank.text(r) or "")[:300] for r in np.sort(most_central(bank, turns, rows)[:8])
                ]
                written = llm and llm.headline(gist)
                nodes.set_texts(row, [written or headline(bank, turns, rows)])
                nodes.write(row, nodes.vectors(row), graph.bits)
            if len(links := mentioned(graph, nodes["id"][row[0]])) > self.characters:
                main = [known.get(name, 0) for name in main_characters(bank, rows, self.characters)]
                minor += links[~np.isin(graph.edges["target"][links], main)].tolist()
        nodes.set(due, quiet=True)
        if minor:
            graph.edges.remove(np.array(minor))
            drop_unmentioned(graph)


_LONGEST_HEADLINE = 120


def names_in(bank: EpisodicBank, rows: Array) -> Counter[str]:
    spoken = rows[bank["users"][rows]]
    return Counter(name for row in spoken for name in names(bank.text(row) or ""))


def main_characters(bank: EpisodicBank, rows: Array, most: int) -> list[str]:
    counts = names_in(bank, rows)
    return sorted(counts, key=lambda name: -counts[name] * len(name))[:most]


def centre_of(bank: EpisodicBank, turns: TextIndex, rows: Array) -> Array:
    """Long and salient turns count for more than greetings."""
    weights = np.minimum(bank["text_bytes"][rows], 200) * (64 + bank["salience"][rows])
    centre = weights.astype(np.float32) @ turns.vectors[rows]
    return np.asarray(centre / max(np.linalg.norm(centre), 1e-9))


def most_central(bank: EpisodicBank, turns: TextIndex, rows: Array) -> Array:
    nearness = turns.vectors[rows] @ centre_of(bank, turns, rows)
    return rows[np.argsort(-nearness - bank["users"][rows] - bank["salience"][rows] / 1000)]


def headline(bank: EpisodicBank, turns: TextIndex, rows: Array) -> str:
    """The longest sentence of the turn that is most like them all."""
    text = bank.text(most_central(bank, turns, rows)[0]) or ""
    sentence = max(sentences(text), key=len, default="")
    return sentence if len(sentence) <= _LONGEST_HEADLINE else f"{sentence[:_LONGEST_HEADLINE]}…"


def as_narrative(view: View, index: TextIndex, entry: int) -> Narrative:
    """`index` is that of the turns."""
    bank, nodes, graph, row = view.bank, view.nodes, view.graph, entry - len(view.bank)
    turns = view.in_order(bank.members(nodes["id"][row][None]))
    scenes = [turns[bank["scene"][turns] == s] for s in dict.fromkeys(bank["scene"][turns])]
    characters = nodes.rows(graph.edges["target"][mentioned(graph, nodes["id"][row])])
    start, end = (local_time(nodes[n][row], nodes["zone"][row]) for n in ("valid_from", "active"))
    return Narrative(
        nodes.text(row) or "",
        tuple(nodes.text(character) or "" for character in characters),
        tuple(headline(bank, index, scene) for scene in scenes),
        turn_names(view, bank["id"][turns]),
        start,
        end,
        bool(nodes["quiet"][row]),
        view.name(entry),
    )


def list_narratives(view: View, index: TextIndex) -> list[Narrative]:
    entries = np.flatnonzero(view.shown & (view.kind == NARRATIVE))
    return [as_narrative(view, index, entry) for entry in entries.tolist()]
