"""The rules that bind turns into narratives, and consolidate those that have gone quiet.

A *scene* is a run of turns with no long silence in it. Until it closes, it is working memory. Then
it continues a narrative, as a subplot, or starts one.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sma._utils.settings import at_least, within
from sma.dialogue import schema
from sma.dialogue.items import Narrative
from sma.dialogue.policy import floats
from sma.dialogue.schema import ENDING, MENTIONS, NARRATIVE, SCENE_GAP, local_time, rows_with
from sma.dialogue.text.words import names, sentences
from sma.dialogue.view import DialogueContext, View
from sma.episodic.bank import EpisodicBank
from sma.storage.state import Array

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
        bank, longest = context.bank, self.longest_scene
        if context.common:  # It has no narratives, so that no text in it has two authors.
            bank.set(bank.pending, scene=bank["id"][bank.pending])
            return
        rows = np.flatnonzero(bank["scene"] == 0)
        rows = rows[bank["time"][rows].argsort(kind="stable")]
        runs = np.split(rows, 1 + np.flatnonzero(np.diff(bank["time"][rows]) > SCENE_GAP))
        scenes = [run[n : n + longest] for run in runs for n in range(0, len(run), longest)]
        ongoing = scenes and bank["time"][rows[-1]] >= bank["time"].max() - SCENE_GAP
        for scene in scenes[:-1] if ongoing else scenes:
            self._bind(context, scene)

    def _bind(self, context: DialogueContext, rows: Array) -> None:
        bank, graph, nodes = context.bank, context.graph, context.graph.nodes
        named, centre, times = _names_in(bank, rows), _centre(context, rows), bank["time"][rows]
        if len(ids := self._continued(context, rows, centre, named)):
            row = nodes.rows(ids)
            (scenes,) = nodes["count"][row]
            nodes.write(row, (scenes * nodes.vectors(row) + centre) / (scenes + 1), graph.bits)
        else:
            first = {"valid_from": times[0], "active": times[-1], "zone": bank["zone"][rows[0]]}
            ids = nodes.add(centre[None], graph.bits, kind=NARRATIVE, valid_until=np.nan, **first)
            nodes.set_texts(row := nodes.rows(ids), [_headline(context, rows)])
        nodes.set(
            row,
            count=nodes["count"][row] + 1,
            turns=nodes["turns"][row] + len(rows),
            quiet=False,
            expires=min(filter(None, [*nodes["expires"][row], *bank["expires"][rows]]), default=0),
            marks=nodes["marks"][row] | np.bitwise_or.reduce(bank["marks"][rows]),
            valid_from=np.minimum(nodes["valid_from"][row], times[0]),
            active=np.maximum(nodes["active"][row], times[-1]),
        )
        bank.set(rows, concept=ids, scene=bank["id"][rows[0]])
        nodes.set(rows_with(nodes, "episode", bank["id"][rows]), narrative=ids)
        schema.mention(graph, ids, [named])

    def _continued(
        self, context: DialogueContext, rows: Array, centre: Array, named: Iterable[str]
    ) -> Array:
        """The id [1] of the narrative that the scene in `rows` continues, or none."""
        bank, graph, nodes = context.bank, context.graph, context.graph.nodes
        narratives, entities = np.flatnonzero(nodes["kind"] == NARRATIVE), schema.entity_ids(graph)
        cosines = context.index.nodes["vector"][narratives] @ centre
        near = np.argsort(-cosines)[: min(self.nearest, (cosines > self.least_cosine).sum())]
        links = graph.links(MENTIONS, np.array([entities[n] for n in named if n in entities], int))
        naming = np.bincount(nodes.rows(graph.edges["source"][links]), minlength=len(nodes))
        shared = naming[narratives]
        by_name = np.argsort(-shared, kind="stable")[: min(self.nearest, np.count_nonzero(shared))]
        ids = nodes["id"][narratives[np.union1d(near, by_name)]]
        if not len(ids := ids[np.isin(ids, bank["concept"])]):
            return ids
        features = kinship(context, rows, map(bank.members, ids[:, None]))
        logits = context.model.policy.bind(floats(features))[:, 0].numpy()
        return np.asarray(ids[[logits.argmax()]] if logits.max() > 0 else ids[:0])


def kinship(context: DialogueContext, scene: Array, stories: Iterable[Array]) -> Array:
    """[stories, 2]: how near a scene is to each story's latest scenes, in meaning and in terms.

    What all of this user's scenes share does not count. And it is a mean over scenes, since a
    narrative that grew nearer with its length would swallow all the others.
    """
    bank, turns = context.bank, context.index.turns
    usual = turns["vector"].sum(axis=0) / (len(bank) + _FEW_TURNS)
    centre, ours = _centre(context, scene, usual), np.unique(np.hstack([*turns["terms"][scene]]))
    edges = turns.terms.edges(ours)
    degrees = np.bincount(np.unique(edges.terms << 32 | bank["scene"][edges.texts]) >> 32)
    by_chance = (degrees - 1) / max(len(np.unique(bank["scene"])) - 1, _COMPARED)

    def nearness(rows: Array) -> tuple[float, float]:
        theirs = np.unique(np.hstack([*turns["terms"][rows]]))
        shared = (np.isin(ours, theirs) - by_chance) / degrees.clip(2)
        cosine = float(centre @ _centre(context, rows, usual))
        return cosine, 10 * shared.sum() / max(len(ours) * len(theirs), 1) ** 0.5

    features = []
    for story in stories:
        scenes = bank["scene"][story]
        latest = np.unique(scenes)[-_COMPARED:]
        features.append(np.mean([nearness(story[scenes == each]) for each in latest], axis=0))
    return np.array(features)


@dataclass
class Settle:
    """A narrative gone quiet gets a headline for the whole, and keeps its main characters."""

    quiet_days: float = 3.0
    characters: int = 8

    def __post_init__(self) -> None:
        within(self, quiet_days=at_least(0), characters=at_least(0))

    def __call__(self, context: DialogueContext) -> None:
        bank, graph, nodes = context.bank, context.graph, context.graph.nodes
        quiet = nodes["active"] < bank["time"].max(initial=0) - 86400 * self.quiet_days
        due = np.flatnonzero((nodes["kind"] == NARRATIVE) & quiet & ~nodes["quiet"])
        entities, minor = schema.entity_ids(graph) if len(due) else {}, []
        for row in due[:, None]:
            if not len(rows := bank.members(nodes["id"][row])):
                continue
            if (llm := context.model.llm) or nodes["count"][row] > 1:
                gist = bank.texts(np.sort(_most_central(context, rows)[:8]))
                written = llm and llm.headline([text[:300] for text in gist])
                nodes.set_texts(row, [written or _headline(context, rows)])
                nodes.write(row, nodes.vectors(row), graph.bits)
            if len(links := schema.mentions_from(graph, nodes["id"][row])) > self.characters:
                main = [entities.get(name, 0) for name in self.main_characters(bank, rows)]
                minor += links[~np.isin(graph.edges["target"][links], main)].tolist()
        nodes.set(due, quiet=True)
        if minor:
            graph.edges.remove(np.array(minor))
            schema.drop_unmentioned(graph)

    def main_characters(self, bank: EpisodicBank, rows: Array) -> list[str]:
        counts = _names_in(bank, rows)
        return sorted(counts, key=lambda name: -counts[name] * len(name))[: self.characters]


def recompose(context: DialogueContext, ids: Array, rule: Settle | None) -> None:
    """Make these narratives again from the turns that they still have, or else remove them."""
    bank, graph, nodes = context.bank, context.graph, context.graph.nodes
    empty = np.setdiff1d(ids, bank["concept"])
    nodes.set(rows_with(nodes, "narrative", empty), narrative=0)
    graph.remove(empty)
    graph.edges.remove(np.isin(graph.edges["source"], ids))
    for narrative in np.setdiff1d(ids, empty)[:, None]:
        row, rows = nodes.rows(narrative), bank.members(narrative)
        nodes.set(
            row,
            turns=len(rows),
            expires=min(filter(None, bank["expires"][rows]), default=0),
            count=len(np.unique(bank["scene"][rows])),
            marks=np.bitwise_or.reduce(bank["marks"][rows]),
            valid_from=bank["time"][rows].min(),
            active=bank["time"][rows].max(),
        )
        nodes.set_texts(row, [_headline(context, rows)])
        nodes.write(row, _centre(context, rows)[None], graph.bits)
        schema.mention(graph, narrative, [(rule or Settle()).main_characters(bank, rows)])


def _names_in(bank: EpisodicBank, rows: Array) -> Counter[str]:
    return Counter(name for text in bank.texts(rows[bank["users"][rows]]) for name in names(text))


def _centre(context: DialogueContext, rows: Array, origin: Array | float = 0) -> Array:
    """A unit vector, in which long and salient turns count for more than greetings."""
    bank, vectors = context.bank, context.index.turns["vector"][rows] - origin
    weights = np.minimum(bank["text_bytes"][rows], 200) * (64 + bank["salience"][rows])
    centre = weights.astype(np.float32) @ vectors
    return np.asarray(centre / max(np.linalg.norm(centre), 1e-9))


def _most_central(context: DialogueContext, rows: Array) -> Array:
    bank, nearness = context.bank, context.index.turns["vector"][rows] @ _centre(context, rows)
    return rows[np.argsort(-nearness - bank["users"][rows] - bank["salience"][rows] / 1000)]


def _headline(context: DialogueContext, rows: Array) -> str:
    """The statement of these turns that is most like them all, or failing any, such a sentence."""
    bank, nodes = context.bank, context.graph.nodes
    stated = np.flatnonzero(np.isin(nodes["episode"], bank["id"][rows]) & (nodes["kind"] < ENDING))
    if len(stated):
        nearness = context.index.nodes["vector"][stated] @ _centre(context, rows)
        line = schema.quote(nodes, stated[nearness.argmax()])
    else:
        line = max(sentences(bank.text(_most_central(context, rows)[0]) or ""), key=len, default="")
    return line if len(line) <= _LONGEST_HEADLINE else f"{line[:_LONGEST_HEADLINE]}…"


def as_narrative(view: View, entry: int) -> Narrative:
    bank, nodes, graph, row = view.bank, view.nodes, view.context.graph, entry - len(view.bank)
    turns = view.in_order(bank.members(view.ids[[entry]]))
    scenes = [turns[bank["scene"][turns] == s] for s in dict.fromkeys(bank["scene"][turns])]
    characters = graph.edges["target"][schema.mentions_from(graph, view.ids[[entry]])]
    return Narrative(
        view.text(entry),
        tuple(nodes.texts(nodes.rows(characters))),
        tuple(_headline(view.context, scene) for scene in scenes),
        view.sources(turns),
        local_time(nodes["valid_from"][row], nodes["zone"][row]),
        local_time(nodes["active"][row], nodes["zone"][row]),
        bool(nodes["quiet"][row]),
        view.name(entry),
    )
