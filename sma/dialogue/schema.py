"""How a conversation is laid out in the bank and the graph.

An episode is a turn. Its `concept` is its narrative, and its `scene` the id of the first turn of
its run, or 0 while that run is open. A *statement* is a node that quotes one claim of the turn
`episode`: its text is the quote and then, on a second line, any wording by an LLM. Times are Unix
seconds, with the `zone` in hours; an open `valid_until` is NaN.
"""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta, timezone

import numpy as np

from sma.semantic.graph import SemanticGraph
from sma.storage.state import Array, Vocabulary
from sma.storage.table import TextTable

FACT, PREFERENCE, ENDING, NARRATIVE, ENTITY = range(1, 6)
STATEMENTS = {FACT: "fact", PREFERENCE: "preference", ENDING: "ending"}
# Edges: from a statement to an earlier one that says the same; from a statement or a narrative to
# an entity; from a statement to an earlier one that it ends or may replace.
SAME, MENTIONS, REVISES = 2, 3, 4

_SHARED_COLUMNS = {
    "zone": np.float16,
    "speaker": int,
    "salience": int,  # The filter's chance of keeping its best sentence, from 0 to 255.
    "marks": int,  # See privacy.py.
    "expires": float,  # 0 for never.
}
TURN_COLUMNS = _SHARED_COLUMNS | {
    "time": float,
    "undated": bool,  # Its time is only when it was added.
    "users": bool,  # Said by a user, rather than an assistant or a tool.
    "scene": int,
    "worth": int,  # A reward model's chance that it is better kept than forgotten, up to 255.
}
NODE_COLUMNS = _SHARED_COLUMNS | {
    "valid_from": float,
    "valid_until": float,
    "episode": int,
    "narrative": int,
    "active": float,  # A narrative's latest turn.
    "quiet": bool,
    "pinned": bool,
    "turns": int,  # How many a narrative was made from, of which some may be forgotten.
}
SCENE_GAP = 1200  # Seconds of silence that end a scene.
REPLY_GAP = 86400  # Seconds within which a first reply is taken to answer a user.
_LONGEST_NAME = 200


def statements(nodes: TextTable) -> Array:
    return np.flatnonzero(nodes["kind"] <= ENDING)


def rows_with(table: TextTable, column: str, values: Array | Sequence[float] | int) -> Array:
    return np.flatnonzero(np.isin(table[column], values))


def item_id(kind: int, number: int, common: bool) -> str:
    """t7 is a turn, whose kind is 0, f7 a statement and n7 a narrative. ct7 is a common turn."""
    return "c" * common + ("n" if kind == NARRATIVE else "f" if kind else "t") + str(number)


def turn_number(name: str) -> int:
    """The number in the id of a turn or a statement."""
    return int(name.lstrip("ctf"))


def quote(nodes: TextTable, row: int) -> str:
    return (nodes.text(row) or "").partition("\n")[0]


def shown_text(table: TextTable, row: int) -> str:
    """What a turn or a statement says in a context."""
    text = table.text(row) or ""
    return text.rpartition("\n")[2] if "episode" in table.stored else text


def local_time(seconds: float, zone: float) -> datetime:
    offset = timezone(timedelta(minutes=round(60 * float(zone))))
    return datetime(1970, 1, 1, tzinfo=offset) + timedelta(seconds=seconds) + offset.utcoffset(None)


def local_days(seconds: Array, zones: Array) -> Array:
    return np.asarray((seconds + 3600 * zones.astype(float)) // 86400).astype("datetime64[D]")


def role_and_name(speakers: Vocabulary, number: int) -> tuple[str, str | None]:
    role, name = json.loads(str(speakers.labels[number]))
    return role, name


def speaker_names(speakers: Vocabulary) -> list[str]:
    """By number, with "" for a speaker who has none."""
    return [role_and_name(speakers, number)[1] or "" for number in range(len(speakers))]


def linked_rows(graph: SemanticGraph, kind: int) -> Array:
    """The rows [2, edges] of the later and the earlier node of each edge of this kind."""
    links = graph.links(kind)
    return np.stack([graph.nodes.rows(graph.edges[end][links]) for end in ("source", "target")])


def same_groups(graph: SemanticGraph) -> Array:
    """A number [nodes] that is equal for statements that say the same."""
    ends, groups = linked_rows(graph, SAME), np.arange(len(graph.nodes))
    while (groups[ends[0]] != groups[ends[1]]).any():  # Each takes the least number around it.
        np.minimum.at(groups, ends, groups[ends[::-1]])
        groups = groups[groups]
    return groups


def entity_ids(graph: SemanticGraph) -> dict[str, int]:
    rows = np.flatnonzero(graph.nodes["kind"] == ENTITY)
    return dict(zip(graph.nodes.texts(rows), graph.nodes["id"][rows].tolist(), strict=True))


def mention(graph: SemanticGraph, ids: Array, named: Iterable[Iterable[str]]) -> None:
    """Link each of these nodes to the entities that it names, unless it is linked already."""
    nodes, edges, entities, pairs = graph.nodes, graph.edges, entity_ids(graph), []
    for source, names in zip(ids.tolist(), named, strict=True):
        pairs += [(source, name[:_LONGEST_NAME]) for name in names]
    if new := list(dict.fromkeys(name for _, name in pairs if name not in entities)):
        rows = nodes.append(len(new), kind=ENTITY, valid_until=np.nan)
        nodes.set_texts(rows, new)
        entities |= zip(new, nodes["id"][rows].tolist(), strict=True)
    links = mentions_from(graph, ids)
    linked = set(zip(edges["source"][links].tolist(), edges["target"][links].tolist(), strict=True))
    if wanted := sorted({(source, entities[name]) for source, name in pairs} - linked):
        graph.connect(MENTIONS, *np.array(wanted).T)


def mentions_from(graph: SemanticGraph, ids: Array) -> Array:
    """The rows of the edges from these nodes to their entities."""
    links = graph.links(MENTIONS)
    return np.asarray(links[np.isin(graph.edges["source"][links], ids)])


def drop_unmentioned(graph: SemanticGraph) -> None:
    entities = graph.nodes["id"][graph.nodes["kind"] == ENTITY]
    graph.remove(np.setdiff1d(entities, graph.edges["target"]))
