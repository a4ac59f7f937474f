"""What a memory holds, as plain data: its graph, and what the explorer's page shows.

A label is known by its number in the memory's vocabulary, with 0 for none.
"""

import base64
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from sma._utils.arrays import rank_in_group
from sma._utils.errors import printable
from sma.encoders.kinds import kind_of
from sma.memory.backend import Backend, Kind
from sma.memory.classifier import Classifier
from sma.memory.descriptions import descriptions_of, parents_of
from sma.memory.inspection import label_counts, themes
from sma.memory.readable import strongest
from sma.semantic.graph import CONFUSED, INFERRED, LABEL, PARENT, SIMILAR
from sma.semantic.knowledge import inferred_labels
from sma.semantic.rules import RULE_BYTES
from sma.storage.codec import MAX_BITS, ExactCodec
from sma.storage.mirror import Provenance
from sma.storage.state import Array
from sma.storage.vectors import VectorTable

MOST_LABELS, MOST_CONCEPTS, MOST_EDGES = 3000, 10_000, 100_000
MOST_EPISODE_BYTES = 8_000_000
_LONGEST_NAME, _LONGEST_TEXT = 200, 1000
_THUMBNAIL_SIDE, _AT_ONCE = 48, 64
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# An array of the state belongs to the first part with whose key its name starts.
_PARTS = {
    "bank.planes": "Episodes' vectors",
    "bank.texts": "Episodes' texts",
    "bank.": "Episodes' ids and counts",
    "graph.nodes.": "Concepts and descriptions",
    "graph.edges.": "Edges",
    "graph.terms.": "Terms",
    "graph.rules.": "Rules",
    "graph.covariance.": "Shared covariance",
    "model.residuals.": "Residuals",
    "model.network.": "Trainable encoder",
    "model.units.": "Units",
    "model.": "Readout and GNN",
    "labels.": "Labels' names",
    "": "Rules' state and counters",
}

Record = dict[str, Any]


def as_networkx(kinds: Sequence[Kind]) -> Any:
    """Theme, label and concept nodes, with `member`, `similar`, `confused` and `parent` edges.

    A `term` or a `rule` is a node with an edge of that kind into a label.
    With several kinds of input, a concept says in `input` of which it is.
    """
    import networkx as nx

    graph, everyone = nx.MultiDiGraph(), kinds[0].engine.vocabulary.labels if kinds else []
    names = {label: f"label {number}" for number, label in enumerate(everyone, 1)}
    for label, name in names.items():
        graph.add_node(name, kind="label", label=_NOT_XML.sub("\ufffd", str(label)))
    for theme, labels in enumerate(themes(kinds)):
        graph.add_node(f"theme {theme}", kind="theme")
        for label in labels:
            graph.nodes[names[label]]["theme"] = theme
            graph.add_edge(names[label], f"theme {theme}", kind="member")
    for label, text in descriptions_of(kinds).items():
        graph.nodes[names[label]]["description"] = _NOT_XML.sub("\ufffd", text)
    for label, parent in parents_of(kinds).items():
        graph.add_edge(names[label], names[parent], key="parent", kind="parent")
    for label, known in strongest(kinds).items():
        for role, wordings in (("term", known["terms"]), ("rule", known["rules"])):
            for rank, wording in enumerate(_NOT_XML.sub("\ufffd", own) for own in wordings):
                graph.add_node(f"{role} {wording}", kind=role, text=wording)
                graph.add_edge(f"{role} {wording}", names[label], kind=role, rank=rank + 1)
    for concept in _concepts(kinds):
        name, role = f"concept {concept['id']}", "inferred" if concept["inferred"] else "concept"
        graph.add_node(name, kind=role, examples=concept["seen"])
        if len(kinds) > 1:
            graph.nodes[name]["input"] = concept["input"]
        if concept["label"]:
            graph.add_edge(name, f"label {concept['label']}", kind="member")
    for source, target, role, weight in _links(kinds):
        graph.add_edge(f"concept {source}", f"concept {target}", kind=role, weight=weight)
    return graph


def contents(backend: Backend, sources: Mapping[int, Provenance]) -> tuple[Record, Any]:
    """Of a bounded size, with the graph of its labels. Its `totals` count what it omits too."""
    kinds, graph = backend.kinds, as_networkx(backend.kinds)
    everyone, links = _labels(kinds, graph), list(_links(kinds))
    concepts = sorted(_concepts(kinds), key=lambda concept: -concept["seen"])
    totals = {"labels": len(everyone) - 1, "concepts": len(concepts), "edges": len(links)}
    totals |= {key: sum(label[key] for label in everyone) for key in ("episodes", "gists")}
    totals["inferred"] = sum(concept["inferred"] for concept in concepts)

    by_size = sorted(range(1, len(everyone)), key=lambda number: -everyone[number]["seen"])
    listed = sorted([0, *by_size[:MOST_LABELS]])
    graph.remove_nodes_from(f"label {number}" for number in by_size[MOST_LABELS:])
    owners = np.array([concept["label"] for concept in concepts], int)
    turns = np.argsort(rank_in_group(owners), kind="stable")
    concepts = [concepts[n] for n in turns[np.isin(owners[turns], listed)][:MOST_CONCEPTS]]
    ids = {concept["id"] for concept in concepts}
    links = [link for link in links if ids.issuperset(link[:2])][:MOST_EDGES]
    return {
        "budget": backend.budget,
        "used": sum(kind.engine.nbytes for kind in kinds),
        "kinds": list(map(_footprint, kinds)),
        "totals": totals,
        "labels": [everyone[number] for number in listed],
        "concepts": concepts,
        "edges": [[a, b, role, int(n) if role == "confused" else 0] for a, b, role, n in links],
        "episodes": _episodes(kinds, listed, sources),
    }, graph


def shown(text: object, longest: int = _LONGEST_NAME) -> str:
    """Cut short, and with what would be invisible or turn other text around spelled out."""
    whole = str(text).replace("\r\n", "\n")
    more = f"… ({len(whole) - longest:,} more characters)" * (len(whole) > longest)
    return printable(whole[:longest]) + more


def _numbers(kinds: Sequence[Kind], kind: Kind) -> Array:
    """The memory's number for each of one kind's."""
    return np.append(0, kinds[0].engine.vocabulary.numbers(kind.engine.vocabulary.labels) + 1)


def _records(columns: Mapping[str, Array], rows: Iterable[int]) -> Iterator[Record]:
    return ({key: column[row].item() for key, column in columns.items()} for row in rows)


def _concepts(kinds: Sequence[Kind]) -> Iterator[Record]:
    """One that is `inferred` is the mean of unlabelled episodes."""
    for kind in kinds:
        bank, nodes = kind.engine.bank, kind.engine.graph.nodes
        held = np.bincount(np.append(bank["concept"], bank["inferred"]), None, nodes.last_id + 1)
        columns = {
            "id": nodes["id"] + kind.base,
            "label": _numbers(kinds, kind)[nodes["label"]],
            "inferred": nodes["kind"] == INFERRED,
            "seen": nodes["count"],
            "episodes": held[nodes["id"]],
        }
        for concept in _records(columns, np.flatnonzero(nodes["kind"] != LABEL)):
            yield concept | {"input": kind.name if len(kinds) > 1 else None}


def _links(kinds: Sequence[Kind]) -> Iterator[tuple[int, int, str, float]]:
    """The source, target, kind and weight of each edge between concepts."""
    names = {SIMILAR: "similar", CONFUSED: "confused"}
    for _, _, engine, base in kinds:
        columns = (
            engine.graph.edges[key].tolist() for key in ("source", "target", "kind", "weight")
        )
        for source, target, kind, weight in zip(*columns, strict=True):
            if kind != PARENT:
                yield base + source, base + target, names.get(kind, str(kind)), weight


def _labels(kinds: Sequence[Kind], graph: Any) -> list[Record]:
    labels = [{"label": "", "seen": 0}, *label_counts(kinds)]
    numbers = {label["label"]: number for number, label in enumerate(labels)}
    parents = {numbers[child]: numbers[parent] for child, parent in parents_of(kinds).items()}
    sums = np.zeros((len(labels), 5), np.int64)
    for kind in kinds:
        sums[_numbers(kinds, kind)] += _sums_by_label(kind.engine)
    return [
        {
            "id": number,
            "name": shown(labels[number]["label"]),
            "theme": (node := graph.nodes.get(f"label {number}", {})).get("theme"),
            "description": shown(node.get("description", ""), _LONGEST_TEXT),
            "terms": _leading_to(graph, f"label {number}", "term"),
            "rules": _leading_to(graph, f"label {number}", "rule"),
            "parent": parents.get(number),
            "seen": labels[number]["seen"],
            "episodes": episodes,
            "gists": gists,
            "bytes": taken,
        }
        for number, (episodes, gists, *taken) in enumerate(sums.tolist())
    ]


def _leading_to(graph: Any, label: str, role: str) -> list[str]:
    sources = graph.predecessors(label) if label in graph else []
    nodes = (graph.nodes[source] for source in sources)
    return [shown(node["text"], _LONGEST_TEXT) for node in nodes if node["kind"] == role]


def _sums_by_label(engine: Classifier) -> Array:
    """[1 + labels, 5]: episodes, gists, and the bytes of their rows, their texts and the graph.

    An edge counts for the label that it leads into.
    """
    bank, nodes, edges = engine.bank, engine.graph.nodes, engine.graph.edges
    residuals, size = engine.model.residuals, len(engine.vocabulary) + 1
    owners = np.zeros(nodes.last_id + 1, int)
    owners[nodes["id"]] = nodes["label"]
    graph = np.zeros(size) + np.bincount(owners[edges["target"]], None, size) * edges.row_bytes
    graph += np.bincount(nodes["label"], _row_bytes(nodes) + nodes["text_bytes"], size)
    graph += np.bincount(owners[residuals["concept"]], _row_bytes(residuals), size)
    terms, rules = engine.graph.terms, engine.graph.rules
    graph += np.bincount(terms.labels, None, size) * terms.nbytes / max(len(terms), 1)
    graph += np.bincount(rules.labels.astype(int), rules.sizes, size) * RULE_BYTES
    weights = None, bank["merged"] > 0, _row_bytes(bank), bank["text_bytes"]
    sums = [np.bincount(bank["label"], each, size) for each in weights]
    return np.column_stack([*sums, graph]).astype(np.int64)


def _row_bytes(table: VectorTable) -> Array:
    """What each row takes without its text."""
    held = np.arange(MAX_BITS) < table["bits"][:, None]
    return np.asarray(table.row_bytes + table.plane_sizes.sum(axis=1, where=held))


def _footprint(kind: Kind) -> Record:
    """Its `parts` sum to its engine's `nbytes`."""
    parts = dict.fromkeys(_PARTS.values(), 0)
    for name, array in kind.engine.state().items():
        parts[next(part for key, part in _PARTS.items() if name.startswith(key))] += array.nbytes
    return {"name": kind.name, "encoder": shown(kind.intake.name), "parts": parts}


def _episodes(
    kinds: Sequence[Kind], listed: list[int], sources: Mapping[int, Provenance]
) -> list[Record]:
    """As many as fit, by id. Every label has its first turn before any has its second."""
    turns, queues = [], []
    for place, kind in enumerate(kinds):
        # Within a label, its concepts, pinned episodes and gists take turns, newest first.
        bank, numbers = kind.engine.bank, _numbers(kinds, kind)
        rows = np.flatnonzero(np.isin(numbers[bank["label"]], listed))[::-1]
        sorts = [bank[name][rows] for name in ("label", "concept", "inferred", "pinned")]
        sort = np.unique([*sorts, bank["merged"][rows] > 0], axis=1, return_inverse=True)[1]
        rows = rows[np.argsort(rank_in_group(sort), kind="stable")]
        ranks = rank_in_group(bank["label"][rows])
        turns += [(rank, place) for rank in ranks.tolist()]
        queues.append(_episode_records(kind, numbers, rows[np.argsort(ranks, kind="stable")]))
    episodes, room = [], MOST_EPISODE_BYTES
    for _, place in sorted(turns):
        episode = next(queues[place])
        episode["source"] = shown(sources.get(episode["id"], [None])[0] or "")
        episode = {key: value for key, value in episode.items() if value}
        room -= len(json.dumps(episode, ensure_ascii=False).replace("<", r"\u003c").encode())
        if room < 0:
            break
        episodes.append(episode)
    return sorted(episodes, key=lambda episode: episode["id"])


def _episode_records(kind: Kind, numbers: Array, rows: Array) -> Iterator[Record]:
    bank, images = kind.engine.bank, _thumbnails(kind.engine, rows)
    guesses = numbers[inferred_labels(kind.engine.graph, bank["inferred"])]
    columns = {
        "id": kind.ids,
        "label": numbers[bank["label"]],
        "concept": np.where(bank["concept"], bank["concept"] + kind.base, 0),
        "guess": guesses,
        "guessed_by": np.where(guesses, bank["inferred"].astype(np.int64) + kind.base, 0),
        "gist": np.where(bank["merged"], bank["merged"] + 1, 0),
        "bits": bank["bits"] * (4 if isinstance(bank.codec, ExactCodec) else 1),
        "bytes": _row_bytes(bank) + bank["text_bytes"],
        "uses": bank["uses"],
        "pinned": bank["pinned"],
        "aside": bank["aside"] > 0,
        "pending": bank["id"] > bank.consolidated_id,
    }
    for row, record, image in zip(rows, _records(columns, rows), images, strict=True):
        yield record | {"text": shown(bank.text(row) or "", _LONGEST_TEXT), "image": image}


def _thumbnails(engine: Classifier, rows: Array) -> Iterator[str | None]:
    """For each row, a PNG in Base64 of what its code has left, or None if that is no image."""
    from PIL import Image

    shape, bank = engine.shape, engine.bank
    small = len(shape) == 2 and min(shape) >= 8
    if not len(rows) or not (small or kind_of(np.empty((0, *shape))) == "image"):
        yield from repeat(None, len(rows))
        return
    low, high = np.quantile(bank.vectors(rows[:_AT_ONCE]), [0.001, 0.999])
    if low > -0.7 and high < 1.7:  # They ran from 0 to 1, and a coarse code overshoots.
        low, high = 0, 1
    for start in range(0, len(rows), _AT_ONCE):
        shares = (bank.vectors(rows[start : start + _AT_ONCE]) - low) / max(high - low, 1e-9)
        for pixels in np.rint(255 * shares.clip(0, 1)).astype(np.uint8).reshape(-1, *shape):
            if len(shape) == 3 and shape[0] in (1, 3):
                pixels = pixels[0] if shape[0] == 1 else pixels.transpose(1, 2, 0)
            image, file = Image.fromarray(pixels), io.BytesIO()
            image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
            image.save(file, "PNG")
            yield base64.b64encode(file.getvalue()).decode()
