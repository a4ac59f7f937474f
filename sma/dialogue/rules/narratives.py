"""The rules that bind turns into narratives, and consolidate those that have gone quiet.

A *scene* is a run of turns with no long silence in it. Until it closes, it is working memory. Then
it continues a narrative, as a subplot, or starts one.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sma._utils.settings import at_least, within
from sma.dialogue.index import Index, TextIndex
from sma.dialogue.items import Narrative
from sma.dialogue.policy import floats
from sma.dialogue.rules import DialogueContext
from sma.dialogue.schema import (
    ENDING,
    MENTIONS,
    NARRATIVE,
    SCENE_GAP,
    drop_unmentioned,
    earliest_expiry,
    entity_ids,
    local_time,
    mention,
    mentioned,
    quote,
)
from sma.dialogue.text.words import names, sentences
from sma.dialogue.view import View, turn_names
from sma.episodic.bank import EpisodicBank
from sma.storage.state import Array
from sma.storage.texts import TextTable

_COMPARED = 4  # Of a story's latest scenes.
_FEW_TURNS = 20  # With fewer, their mean is more of a topic than a style.
_LONGEST_HEADLINE = 160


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
                nodes.set_texts(nodes.rows(ids), [headline(bank, nodes, context.index, rows)])
                (narrative,) = ids
            _join(context, rows, centre, np.array([narrative]))
            mention(graph, np.array([narrative]), [named])


def _continued(
    context: DialogueContext, rule: Bind, rows: Array, centre: Array, named: list[str]
) -> int:
    """The id of the narrative that the scene in `rows` continues, or 0."""
    bank, graph, nodes = context.bank, context.graph, context.graph.nodes
    narratives = np.flatnonzero(nodes["kind"] == NARRATIVE)
    cosines = context.index.nodes["vector"][narratives] @ centre
    near = np.argsort(-cosines)[: min(rule.nearest, (cosines > rule.least_cosine).sum())]
    known = entity_ids(graph)
    links = graph.links(MENTIONS, np.array([known[name] for name in named if name in known], int))
    sharing = np.bincount(nodes.rows(graph.edges["source"][links]), minlength=len(nodes))[
        narratives
    ]
    by_name = np.argsort(-sharing, kind="stable")[: min(rule.nearest, np.count_nonzero(sharing))]
    ids = nodes["id"][narratives[np.union1d(near, by_name)]]
    stories = {own: members for own in ids if len(members := bank.members(own[None]))}
    if not stories:
        return 0
    features = kinship(context, rows, stories.values())
    logits = context.model.policy.bind(floats(features))[:, 0]
    return int([*stories][logits.argmax()]) if logits.max() > 0 else 0


def kinship(context: DialogueContext, scene: Array, stories: Iterable[Array]) -> Array:
    """[stories, 2]: how near a scene is to each story's latest scenes, in meaning and in terms.

    What all of this user's scenes share does not count. And it is a mean over scenes, since a
    narrative that grew nearer with its length would swallow all the others.
    """
    bank, turns = context.bank, context.index.turns
    usual = turns["vector"].sum(axis=0) / (len(bank) + _FEW_TURNS)

    def described(rows: Array) -> tuple[Array, Array]:
        centre = _weights(bank, rows) @ (turns["vector"][rows] - usual)
        terms = np.unique(np.concatenate([*turns["terms"][rows]]))
        return centre / max(np.linalg.norm(centre), 1e-9), terms

    centre, ours = described(scene)
    edges = turns.terms.edges(ours)
    degrees = np.bincount(np.unique(edges.terms << 32 | bank["scene"][edges.texts]) >> 32)
    by_chance = (degrees - 1) / max(len(np.unique(bank["scene"])) - 1, _COMPARED)

    def nearness(rows: Array) -> tuple[float, float]:
        other, theirs = described(rows)
        shared = (np.isin(ours, theirs) - by_chance) / degrees.clip(2)
        return float(centre @ other), 10 * shared.sum() / max(len(ours) * len(theirs), 1) ** 0.5

    found = []
    for story in stories:
        scenes = bank["scene"][story]
        latest = np.unique(scenes)[-_COMPARED:]
        found.append(np.mean([nearness(story[scenes == each]) for each in latest], axis=0))
    return np.array(found)


def _closed_scenes(bank: EpisodicBank, longest: int) -> list[Array]:
    rows = np.flatnonzero(bank["scene"] == 0)
    rows = rows[bank["time"][rows].argsort(kind="stable")]
    runs = np.split(rows, 1 + np.flatnonzero(np.diff(bank["time"][rows]) > SCENE_GAP))
    scenes = [run[n : n + longest] for run in runs for n in range(0, len(run), longest)]
    ongoing = scenes and bank["time"][rows[-1]] >= bank["time"].max() - SCENE_GAP
    return scenes[:-1] if ongoing else scenes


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
                nodes.set_texts(row, [written or headline(bank, nodes, context.index, rows)])
                nodes.write(row, nodes.vectors(row), graph.bits)
            if len(links := mentioned(graph, nodes["id"][row[0]])) > self.characters:
                main = [known.get(name, 0) for name in main_characters(bank, rows, self.characters)]
                minor += links[~np.isin(graph.edges["target"][links], main)].tolist()
        nodes.set(due, quiet=True)
        if minor:
            graph.edges.remove(np.array(minor))
            drop_unmentioned(graph)


def names_in(bank: EpisodicBank, rows: Array) -> Counter[str]:
    spoken = rows[bank["users"][rows]]
    return Counter(name for row in spoken for name in names(bank.text(row) or ""))


def main_characters(bank: EpisodicBank, rows: Array, most: int) -> list[str]:
    counts = names_in(bank, rows)
    return sorted(counts, key=lambda name: -counts[name] * len(name))[:most]


def centre_of(bank: EpisodicBank, turns: TextIndex, rows: Array) -> Array:
    centre = _weights(bank, rows) @ turns["vector"][rows]
    return np.asarray(centre / max(np.linalg.norm(centre), 1e-9))


def _weights(bank: EpisodicBank, rows: Array) -> Array:
    """Long and salient turns count for more than greetings."""
    sizes = np.minimum(bank["text_bytes"][rows], 200)
    return np.asarray(sizes * (64 + bank["salience"][rows]), np.float32)


def most_central(bank: EpisodicBank, turns: TextIndex, rows: Array) -> Array:
    nearness = turns["vector"][rows] @ centre_of(bank, turns, rows)
    return rows[np.argsort(-nearness - bank["users"][rows] - bank["salience"][rows] / 1000)]


def headline(bank: EpisodicBank, nodes: TextTable, index: Index, rows: Array) -> str:
    """The statement of these turns that is most like them all, or failing any, such a sentence."""
    stated = np.flatnonzero(np.isin(nodes["episode"], bank["id"][rows]) & (nodes["kind"] < ENDING))
    if len(stated):
        nearness = index.nodes["vector"][stated] @ centre_of(bank, index.turns, rows)
        line = quote(nodes, stated[nearness.argmax()])
    else:
        text = bank.text(most_central(bank, index.turns, rows)[0]) or ""
        line = max(sentences(text), key=len, default="")
    return line if len(line) <= _LONGEST_HEADLINE else f"{line[:_LONGEST_HEADLINE]}…"


def as_narrative(view: View, index: Index, entry: int) -> Narrative:
    bank, nodes, graph, row = view.bank, view.nodes, view.graph, entry - len(view.bank)
    turns = view.in_order(bank.members(nodes["id"][row][None]))
    scenes = [turns[bank["scene"][turns] == s] for s in dict.fromkeys(bank["scene"][turns])]
    characters = nodes.rows(graph.edges["target"][mentioned(graph, nodes["id"][row])])
    start, end = (local_time(nodes[n][row], nodes["zone"][row]) for n in ("valid_from", "active"))
    return Narrative(
        nodes.text(row) or "",
        tuple(nodes.text(character) or "" for character in characters),
        tuple(headline(bank, nodes, index, scene) for scene in scenes),
        turn_names(view, bank["id"][turns]),
        start,
        end,
        bool(nodes["quiet"][row]),
        view.name(entry),
    )


def list_narratives(view: View, index: Index) -> list[Narrative]:
    entries = np.flatnonzero(view.shown & (view.kind == NARRATIVE))
    return [as_narrative(view, index, entry) for entry in entries.tolist()]
