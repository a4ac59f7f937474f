"""What a memory holds, as plain data of a bounded size, for the explorer's page.

A label is known by its number in the memory's vocabulary, with 0 for none.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sma._utils.arrays import rank_in_group
from sma._utils.errors import printable
from sma.memory import kinds
from sma.memory.backend import Backend
from sma.memory.footprint import bytes_by_label, bytes_by_part, row_bytes
from sma.memory.kinds import Kind
from sma.memory.thumbnails import thumbnails
from sma.semantic.knowledge import inferred_labels
from sma.storage.codec import ExactCodec
from sma.storage.mirror import Provenance
from sma.storage.state import Array

MOST_LABELS, MOST_CONCEPTS, MOST_EDGES = 3000, 10_000, 100_000
MOST_EPISODE_BYTES = 8_000_000
_LONGEST_NAME, _LONGEST_TEXT = 200, 1000

Record = dict[str, Any]


def contents(backend: Backend, sources: Mapping[int, Provenance]) -> tuple[Record, Any]:
    """With the graph of the labels that it lists. Its `totals` also count what it leaves out."""
    found = backend.kinds
    graph = kinds.graph(found)
    everyone = _labels(found, graph)
    by_size = sorted(everyone[1:], key=lambda label: -label["seen"])
    labels = sorted([everyone[0], *by_size[:MOST_LABELS]], key=lambda label: label["id"])
    listed = [label["id"] for label in labels]
    concepts = _concepts(found, graph)
    links = [edge for edge in graph.edges(data=True) if edge[2]["kind"] not in ("member", "parent")]
    totals = {"labels": len(by_size), "concepts": len(concepts), "edges": len(links)}
    totals |= {key: sum(label[key] for label in everyone) for key in ("episodes", "gists")}
    totals["inferred"] = sum(concept["inferred"] for concept in concepts)

    owners = np.array([concept["label"] for concept in concepts], int)
    turns = np.argsort(rank_in_group(owners), kind="stable")
    concepts = [concepts[n] for n in turns[np.isin(owners[turns], listed)][:MOST_CONCEPTS]]
    ids = {f"concept {concept['id']}": concept["id"] for concept in concepts}
    edges = [
        [ids[a], ids[b], own["kind"], int(own["weight"]) if own["kind"] == "confused" else 0]
        for a, b, own in links
        if a in ids and b in ids
    ]
    graph.remove_nodes_from(f"label {label['id']}" for label in by_size[MOST_LABELS:])
    return {
        "budget": backend.budget,
        "used": sum(kind.core.nbytes for kind in found),
        "kinds": [
            {"name": own.name, "encoder": shown(own.intake.name), "parts": bytes_by_part(own.core)}
            for own in found
        ],
        "totals": totals,
        "labels": labels,
        "concepts": concepts,
        "edges": edges[:MOST_EDGES],
        "episodes": _episodes(found, listed, sources),
    }, graph


def shown(text: object, longest: int = _LONGEST_NAME) -> str:
    """Cut short, and with what would be invisible or turn other text around spelled out."""
    whole = str(text).replace("\r\n", "\n")
    more = f"… ({len(whole) - longest:,} more characters)" * (len(whole) > longest)
    return printable(whole[:longest]) + more


def _numbers(found: Sequence[Kind], kind: Kind) -> Array:
    """The memory's number for each of one kind's."""
    return np.append(0, found[0].core.vocabulary.numbers(kind.core.vocabulary.labels) + 1)


def _labels(found: Sequence[Kind], graph: Any) -> list[Record]:
    counts = [{"label": "", "seen": 0}, *kinds.label_counts(found)]
    sums = np.zeros((len(counts), 5), np.int64)
    for kind in found:
        numbers, bank = _numbers(found, kind), kind.core.bank
        held = [np.bincount(bank["label"], w, len(numbers)) for w in (None, bank["merged"] > 0)]
        sums[numbers] += np.column_stack([*held, bytes_by_label(kind.core)]).astype(np.int64)
    parents = {a: _number(b) for a, b, kind in graph.edges(data="kind") if kind == "parent"}
    labels = []
    for number, (episodes, gists, *taken) in enumerate(sums.tolist()):
        node = graph.nodes.get(f"label {number}", {})
        labels.append(
            {
                "id": number,
                "name": shown(counts[number]["label"]),
                "theme": node.get("theme"),
                "description": shown(node.get("description", ""), _LONGEST_TEXT),
                "parent": parents.get(f"label {number}"),
                "seen": counts[number]["seen"],
                "episodes": episodes,
                "gists": gists,
                "bytes": taken,
            }
        )
    return labels


def _concepts(found: Sequence[Kind], graph: Any) -> list[Record]:
    """Largest first. One that is `inferred` is the mean of unlabelled episodes."""
    held: Counter[int] = Counter()
    for _, _, core, base in found:
        for ids in (core.bank["concept"], core.bank["inferred"]):
            held.update((base + ids[ids > 0].astype(np.int64)).tolist())
    owners = {a: b for a, b, kind in graph.edges(data="kind") if kind == "member"}
    concepts = [
        {
            "id": _number(node),
            "label": _number(owners.get(node, "label 0")),
            "inferred": own["kind"] == "inferred",
            "input": own.get("input"),
            "seen": own["examples"],
            "episodes": held[_number(node)],
        }
        for node, own in graph.nodes.items()
        if "examples" in own
    ]
    return sorted(concepts, key=lambda concept: -concept["seen"])


def _number(node: str) -> int:
    return int(node.split()[1])


def _episodes(
    found: Sequence[Kind], listed: list[int], sources: Mapping[int, Provenance]
) -> list[Record]:
    """As many as fit, by id. Every label has its first turn before any has its second."""
    queues = [_queue(kind, _numbers(found, kind), listed) for kind in found]
    turns = sorted((turn, n) for n, (own, _) in enumerate(queues) for turn in own.tolist())
    records = [_records(found, kind, own[1]) for kind, own in zip(found, queues, strict=True)]
    episodes, room = [], MOST_EPISODE_BYTES
    for _, n in turns:
        episode = next(records[n])
        episode["source"] = shown(sources.get(episode["id"], [None])[0] or "")
        episode = {key: value for key, value in episode.items() if value}
        room -= len(json.dumps(episode, ensure_ascii=False).replace("<", r"\u003c").encode())
        if room < 0:
            break
        episodes.append(episode)
    return sorted(episodes, key=lambda episode: episode["id"])


def _queue(kind: Kind, numbers: Array, listed: list[int]) -> tuple[Array, Array]:
    """Turns and rows. A label's concepts, pinned episodes and gists take turns, newest first."""
    bank = kind.core.bank
    rows = np.flatnonzero(np.isin(numbers[bank["label"]], listed))[::-1]
    sorts = [bank[name][rows] for name in ("label", "concept", "inferred", "pinned")]
    sort = np.unique([*sorts, bank["merged"][rows] > 0], axis=1, return_inverse=True)[1]
    rows = rows[np.argsort(rank_in_group(sort), kind="stable")]
    order = np.argsort(turns := rank_in_group(bank["label"][rows]), kind="stable")
    return turns[order], rows[order]


def _records(found: Sequence[Kind], kind: Kind, rows: Array) -> Iterator[Record]:
    bank, numbers = kind.core.bank, _numbers(found, kind)
    guesses = numbers[inferred_labels(kind.core.graph, bank["inferred"])]
    nodes = np.where(guesses, bank["inferred"], 0)
    columns = {
        "id": bank["id"] + kind.base,
        "label": numbers[bank["label"]],
        "concept": np.where(bank["concept"], bank["concept"] + kind.base, 0),
        "guess": guesses,
        "guessed_by": np.where(nodes, nodes.astype(np.int64) + kind.base, 0),
        "gist": np.where(bank["merged"], bank["merged"] + 1, 0),
        "bits": bank["bits"] * (4 if isinstance(bank.codec, ExactCodec) else 1),
        "bytes": row_bytes(bank) + bank["text_bytes"],
        "uses": bank["uses"],
        "pinned": bank["pinned"],
        "aside": bank["aside"] > 0,
        "pending": bank["id"] > bank.consolidated_id,
    }
    for row, image in zip(rows, thumbnails(kind.core, rows), strict=True):
        text = shown(bank.text(row) or "", _LONGEST_TEXT)
        yield {key: own[row].item() for key, own in columns.items()} | {
            "text": text,
            "image": image,
        }
