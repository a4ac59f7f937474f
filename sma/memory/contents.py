"""What a memory holds, as plain data: its counts, its graph, and what the explorer's page shows.

A label is known by its number in the memory's vocabulary, with 0 for none.
"""

import base64
import heapq
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from sma._utils.arrays import rank_in_group, smallest, squared_distances
from sma._utils.errors import printable
from sma.encoders.intake import kind_of
from sma.memory.backend import Backend, Kind
from sma.memory.classifier import Classifier
from sma.memory.editing import descriptions_of, parents_of
from sma.memory.readable import strongest
from sma.semantic.graph import CONFUSED, INFERRED, LABEL, PARENT, SIMILAR
from sma.semantic.rules import RULE_BYTES
from sma.storage.codec import MAX_BITS, ExactCodec
from sma.storage.persistent import Provenance
from sma.storage.state import Array, Label, nest
from sma.storage.table import VectorTable

Record = dict[str, Any]

MOST_LABELS, MOST_CONCEPTS, MOST_EDGES, MOST_EPISODE_BYTES = 3000, 10_000, 100_000, 8_000_000
_LONGEST_NAME, _LONGEST_TEXT = 200, 1000
_THUMBNAIL_SIDE, _AT_ONCE = 48, 64
_THEME_NEIGHBOURS = 8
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


def summary(backend: Backend, file: Path) -> Record:
    """What `sma inspect` shows."""
    kinds, layout, wordings = backend.kinds, backend.intake.layout, strongest(backend.kinds)
    each = [
        {"kind": name, "encoder": intake.name, "used": engine.nbytes}
        | {"episodes": len(engine.bank), "concepts": len(engine.graph.concept_rows)}
        for name, intake, engine, _ in kinds
    ]
    return {
        "encoder": backend.intake.name,
        "columns": layout.columns if layout else [],
        "budget": backend.budget,
        "used": sum(kind.engine.nbytes for kind in kinds),
        "file": file.stat().st_size,
        **sizes(kinds),
        **({"kinds": each} if len(each) > 1 else {}),
        "labels": [counts | wordings[counts["label"]] for counts in label_counts(kinds)],
    }


def sizes(kinds: Sequence[Kind]) -> dict[str, int]:
    total = Counter(episodes=0, nodes=0, edges=0, evictions=0, consolidations=0)
    for _, _, engine, _ in kinds:
        total.update({name: len(engine.tables[name]) for name in ("episodes", "nodes", "edges")})
        total.update(evictions=engine.evictions, consolidations=engine.consolidations)
        total.update(+Counter(term_edges=len(engine.graph.terms), rules=len(engine.graph.rules)))
        if engine.bank.total("aside"):
            total["set_aside"] += int(np.count_nonzero(engine.bank["aside"]))
        for name, array in nest(**engine.states).items():
            if array.size == 1 and array.dtype.kind in "iu":
                total[name.removeprefix("rules.")] += array.item()
    return dict(total)


def label_counts(kinds: Sequence[Kind]) -> list[Record]:
    """For each label: the examples in force, the episodes kept and set aside, and its concepts."""
    totals: dict[Label, Counter[str]] = defaultdict(Counter)
    for _, _, engine, _ in kinds:
        bank, nodes, size = engine.bank, engine.graph.nodes, len(engine.vocabulary) + 1
        labels, examples = (nodes[name][engine.graph.concept_rows] for name in ("label", "count"))
        loose = np.bincount(bank["label"][bank.loose], minlength=size)
        counts = {
            "seen": loose + np.bincount(labels, examples, size),
            "episodes": np.bincount(bank["label"], minlength=size),
            "set_aside": np.bincount(bank["label"][bank["aside"] > 0], minlength=size),
            "concepts": np.bincount(labels, minlength=size),
        }
        for number, label in enumerate(engine.vocabulary.labels, 1):
            totals[label].update({name: int(column[number]) for name, column in counts.items()})
    return [{"label": label, **counts} for label, counts in totals.items()]


def themes(kinds: Sequence[Kind]) -> list[list[Label]]:
    """Louvain communities of the graph that joins each label to its nearest, largest first.

    A label has its theme from the first kind that has examples of it.
    """
    import networkx as nx

    groups: list[list[Label]] = []
    for engine in (kind.engine for kind in kinds if len(kind.engine.view.concepts)):
        concepts, placed = engine.view.concepts, set().union(*groups)
        numbers, pooled = concepts.by_label()
        centres = concepts.metric.whiten(pooled.centres - concepts.vectors[0])
        graph, count = nx.empty_graph(len(numbers)), min(_THEME_NEIGHBOURS, len(numbers) // 2)
        for label, centre in enumerate(centres):
            nearest = smallest(squared_distances(centre[None], centres), count + 1)[0]
            for rank, other in enumerate(nearest[nearest != label][:count].tolist()):
                before = graph.get_edge_data(label, other, {"weight": 0})["weight"]
                graph.add_edge(label, other, weight=before + 1 / (2 + rank))
        for community in nx.community.louvain_communities(graph, seed=0):
            names = engine.vocabulary.decode(numbers[sorted(community)] - 1).tolist()
            groups.append([name for name in names if name not in placed])
    return sorted(filter(None, groups), key=len, reverse=True)


def as_networkx(kinds: Sequence[Kind]) -> Any:
    """Theme, label and concept nodes, with `member`, `similar`, `confused` and `parent` edges.

    A `term` or a `rule` is a node with an edge of that kind into a label.
    With several kinds of input, a concept says in `input` of which it is.
    """
    import networkx as nx

    graph, labels = nx.MultiDiGraph(), kinds[0].engine.vocabulary.labels if kinds else []
    names = {label: f"label {number}" for number, label in enumerate(labels, 1)}
    for label, name in names.items():
        graph.add_node(name, kind="label", label=_NOT_XML.sub("\ufffd", str(label)))
    for theme, members in enumerate(themes(kinds)):
        graph.add_node(f"theme {theme}", kind="theme")
        for label in members:
            graph.nodes[names[label]]["theme"] = theme
            graph.add_edge(names[label], f"theme {theme}", kind="member")
    for label, text in descriptions_of(kinds).items():
        graph.nodes[names[label]]["description"] = _NOT_XML.sub("\ufffd", text)
    for label, parent in parents_of(kinds).items():
        graph.add_edge(names[label], names[parent], key="parent", kind="parent")
    for label, wordings in strongest(kinds).items():
        for role in ("term", "rule"):
            for rank, wording in enumerate(wordings[f"{role}s"], 1):
                text = _NOT_XML.sub("\ufffd", wording)
                graph.add_node(f"{role} {text}", kind=role, text=text)
                graph.add_edge(f"{role} {text}", names[label], kind=role, rank=rank)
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


def _concepts(kinds: Sequence[Kind]) -> Iterator[Record]:
    """Yield a record for each concept. An `inferred` one is the mean of unlabelled episodes."""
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
        for row in np.flatnonzero(nodes["kind"] != LABEL):
            concept = {key: column[row].item() for key, column in columns.items()}
            yield concept | {"input": kind.name if len(kinds) > 1 else None}


def _links(kinds: Sequence[Kind]) -> Iterator[tuple[int, int, str, float]]:
    """The source, target, kind and weight of each edge between concepts."""
    names = {SIMILAR: "similar", CONFUSED: "confused"}
    for _, _, engine, base in kinds:
        edges = engine.graph.edges
        columns = (edges[key].tolist() for key in ("source", "target", "kind", "weight"))
        for source, target, kind, weight in zip(*columns, strict=True):
            if kind != PARENT:
                yield base + source, base + target, names.get(kind, str(kind)), weight


def _numbers(kinds: Sequence[Kind], kind: Kind) -> Array:
    """The memory's number for each of one kind's labels."""
    return np.append(0, kinds[0].engine.vocabulary.numbers(kind.engine.vocabulary.labels) + 1)


def contents(backend: Backend, sources: Mapping[int, Provenance]) -> tuple[Record, Any]:
    """The page's data, of a bounded size, and the graph. Its `totals` count what it omits too."""
    kinds, graph = backend.kinds, as_networkx(backend.kinds)
    labels, links = list(_labels(kinds, graph)), list(_links(kinds))
    concepts = sorted(_concepts(kinds), key=lambda concept: -concept["seen"])
    totals = {"labels": len(labels) - 1, "concepts": len(concepts), "edges": len(links)}
    totals |= {key: sum(label[key] for label in labels) for key in ("episodes", "gists")}
    totals["inferred"] = sum(concept["inferred"] for concept in concepts)

    by_size = sorted(range(1, len(labels)), key=lambda number: -labels[number]["seen"])
    listed = sorted([0, *by_size[:MOST_LABELS]])
    graph.remove_nodes_from(f"label {number}" for number in by_size[MOST_LABELS:])
    owners = np.array([concept["label"] for concept in concepts], int)
    turns = np.argsort(rank_in_group(owners), kind="stable")
    concepts = [concepts[n] for n in turns[np.isin(owners[turns], listed)][:MOST_CONCEPTS]]
    ids = {concept["id"] for concept in concepts}
    links = [link for link in links if ids.issuperset(link[:2])][:MOST_EDGES]

    episodes, room = [], MOST_EPISODE_BYTES
    queues = [_episodes(kind, _numbers(kinds, kind), listed) for kind in kinds]
    for _, episode in heapq.merge(*queues, key=lambda entry: entry[0]):
        episode["source"] = shown(sources.get(episode["id"], [None])[0] or "")
        episode = {key: value for key, value in episode.items() if value}
        room -= len(json.dumps(episode, ensure_ascii=False).replace("<", r"\u003c").encode())
        if room < 0:
            break
        episodes.append(episode)
    return {
        "budget": backend.budget,
        "used": sum(kind.engine.nbytes for kind in kinds),
        "kinds": list(map(_footprint, kinds)),
        "totals": totals,
        "labels": [labels[number] for number in listed],
        "concepts": concepts,
        "edges": [[a, b, role, int(n) if role == "confused" else 0] for a, b, role, n in links],
        "episodes": sorted(episodes, key=lambda episode: episode["id"]),
    }, graph


def shown(text: object, longest: int = _LONGEST_NAME) -> str:
    """Cut short, and with what would be invisible or turn other text around spelled out."""
    whole = str(text).replace("\r\n", "\n")
    more = f"… ({len(whole) - longest:,} more characters)" if len(whole) > longest else ""
    return printable(whole[:longest]) + more


def _labels(kinds: Sequence[Kind], graph: Any) -> Iterator[Record]:
    labels: list[Record] = [{"label": "", "seen": 0}, *label_counts(kinds)]
    numbers = {label["label"]: number for number, label in enumerate(labels)}
    parents = {numbers[child]: numbers[parent] for child, parent in parents_of(kinds).items()}
    sums = np.zeros((len(labels), 5), np.int64)
    for kind in kinds:
        sums[_numbers(kinds, kind)] += _sums_by_label(kind.engine)
    for number, (episodes, gists, *nbytes) in enumerate(sums.tolist()):
        node = graph.nodes.get(f"label {number}", {})
        sources = [graph.nodes[name] for name in graph.pred.get(f"label {number}", ())]
        yield {
            "id": number,
            "name": shown(labels[number]["label"]),
            "theme": node.get("theme"),
            "description": shown(node.get("description", ""), _LONGEST_TEXT),
            "terms": [shown(n["text"], _LONGEST_TEXT) for n in sources if n["kind"] == "term"],
            "rules": [shown(n["text"], _LONGEST_TEXT) for n in sources if n["kind"] == "rule"],
            "parent": parents.get(number),
            "seen": labels[number]["seen"],
            "episodes": episodes,
            "gists": gists,
            "bytes": nbytes,
        }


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
    """The bytes of each of a kind's `parts`, which sum to its engine's `nbytes`."""
    parts = dict.fromkeys(_PARTS.values(), 0)
    for name, array in kind.engine.state().items():
        parts[next(part for key, part in _PARTS.items() if name.startswith(key))] += array.nbytes
    return {"name": kind.name, "encoder": shown(kind.intake.name), "parts": parts}


def _episodes(kind: Kind, numbers: Array, listed: list[int]) -> Iterator[tuple[int, Record]]:
    """Yield the `listed` labels' episodes with their turns. Each label has one in every turn.

    Within a label, its concepts, pinned episodes and gists take turns too, newest first.
    """
    bank = kind.engine.bank
    rows = np.flatnonzero(np.isin(numbers[bank["label"]], listed))[::-1]
    traits = [bank[name][rows] for name in ("label", "concept", "inferred", "pinned")]
    sorts = np.unique([*traits, bank["merged"][rows] > 0], axis=1, return_inverse=True)[1]
    rows = rows[np.argsort(rank_in_group(sorts), kind="stable")]
    turns = rank_in_group(bank["label"][rows])
    rows = rows[np.argsort(turns, kind="stable")]
    guesses = numbers[kind.engine.graph.inferred_labels(bank["inferred"])]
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
    for turn, row, image in zip(np.sort(turns), rows, _thumbnails(kind.engine, rows), strict=True):
        record = {key: column[row].item() for key, column in columns.items()}
        yield turn, record | {"text": shown(bank.text(row) or "", _LONGEST_TEXT), "image": image}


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
