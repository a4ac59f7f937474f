"""How a conversation is laid out in the bank and the graph.

An episode is a turn. Its `concept` is its narrative, and its `scene` the id of the first turn of
its run, or 0 while that run is open. A *statement* is a node that quotes one claim of the turn
`episode`. Times are Unix seconds, with the `zone` in hours; an open `valid_until` is NaN.
"""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

import numpy as np

from sma.semantic.graph import SemanticGraph
from sma.storage.labels import Vocabulary
from sma.storage.state import Array
from sma.storage.texts import TextTable

FACT, PREFERENCE, ENDING, NARRATIVE, ENTITY = range(1, 6)
STATEMENTS = {FACT: "fact", PREFERENCE: "preference", ENDING: "ending"}
# Edges: from a statement to an earlier one that says the same; from a statement or a narrative to
# an entity; from a statement to an earlier one that it ends or may replace.
SAME, MENTIONS, REVISES = 2, 3, 4

TURN_COLUMNS = {
    "time": float,
    "zone": np.float16,
    "speaker": int,
    "users": bool,  # Said by a user, rather than an assistant or a tool.
    "salience": int,  # The filter's chance of keeping its best sentence, from 0 to 255.
    "scene": int,
    "marks": int,  # See privacy.py.
    "expires": float,  # 0 for never.
    "worth": int,  # A reward model's chance that it is better kept than forgotten, up to 255.
}
NODE_COLUMNS = {
    "valid_from": float,
    "valid_until": float,
    "zone": np.float16,
    "speaker": int,
    "episode": int,
    "salience": int,
    "narrative": int,
    "active": float,  # A narrative's latest turn.
    "quiet": bool,
    "marks": int,
    "expires": float,
    "pinned": bool,
    "turns": int,  # How many a narrative was made from, of which some may be forgotten.
}
SCENE_GAP = 1200  # Seconds of silence that end a scene.
REPLY_GAP = 86400  # Seconds within which a first reply is taken to answer a user.


def statements(nodes: TextTable) -> Array:
    return np.flatnonzero(nodes["kind"] <= ENDING)


def item_id(kind: int, number: int, common: bool) -> str:
    """t7 is a turn, whose kind is 0, f7 a statement and n7 a narrative. ct7 is a common turn."""
    return "c" * common + ("n" if kind == NARRATIVE else "f" if kind else "t") + str(number)


def turn_number(name: str) -> int:
    return int(name.lstrip("ct"))


def item_text(bank: TextTable, nodes: TextTable, name: str) -> str:
    """What the turn or statement with this id shows, or nothing if it has gone."""
    table = bank if "t" in name else nodes
    rows = np.flatnonzero(table["id"] == int(name.lstrip("ctf"))).tolist()
    text = "".join(table.text(row) or "" for row in rows)
    return text if table is bank else text.rpartition("\n")[2]


def quote(nodes: TextTable, row: int) -> str:
    """A statement's text is its quote and then, on a second line, any wording by an LLM."""
    return (nodes.text(row) or "").partition("\n")[0]


def local_time(seconds: float, zone: float) -> datetime:
    offset = timezone(timedelta(minutes=round(60 * float(zone))))
    return datetime(1970, 1, 1, tzinfo=offset) + timedelta(seconds=seconds) + offset.utcoffset(None)


def local_days(seconds: Array, zones: Array) -> Array:
    return np.asarray((seconds + 3600 * zones.astype(float)) // 86400).astype("datetime64[D]")


def role_and_name(speakers: Vocabulary, number: int) -> tuple[str, str | None]:
    role, name = json.loads(str(speakers.labels[number]))
    return role, name


def earliest_expiry(*expires: float) -> float:
    return min(filter(None, expires), default=0)


_LONGEST_NAME = 200


def entity_ids(graph: SemanticGraph) -> dict[str, int]:
    nodes = graph.nodes
    rows = np.flatnonzero(nodes["kind"] == ENTITY).tolist()
    return {nodes.text(row) or "": int(nodes["id"][row]) for row in rows}


def mention(graph: SemanticGraph, ids: Array, named: Sequence[Sequence[str]]) -> None:
    """Link each of these nodes to the entities that it names, unless it is linked already."""
    nodes, edges, known = graph.nodes, graph.edges, entity_ids(graph)
    pairs = [
        (i, n[:_LONGEST_NAME]) for i, own in zip(ids.tolist(), named, strict=True) for n in own
    ]
    if new := list(dict.fromkeys(name for _, name in pairs if name not in known)):
        rows = nodes.append(len(new), kind=ENTITY, valid_until=np.nan)
        nodes.set_texts(rows, new)
        known |= zip(new, nodes["id"][rows].tolist(), strict=True)
    links = graph.links(MENTIONS)
    links = links[np.isin(edges["source"][links], ids)]
    linked = set(zip(edges["source"][links].tolist(), edges["target"][links].tolist(), strict=True))
    if wanted := sorted({(source, known[name]) for source, name in pairs} - linked):
        graph.connect(MENTIONS, *np.array(wanted).T)


def mentioned(graph: SemanticGraph, source: int) -> Array:
    """The rows of the edges from this node to its entities."""
    return np.flatnonzero((graph.edges["kind"] == MENTIONS) & (graph.edges["source"] == source))


def drop_unmentioned(graph: SemanticGraph) -> None:
    entities = graph.nodes["id"][graph.nodes["kind"] == ENTITY]
    graph.remove(np.setdiff1d(entities, graph.edges["target"]))
