"""Looking inside a memory: why it predicts what it does, and what its graph has found."""

import re
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np

from sma._utils.arrays import group_means
from sma.episodic.index import new_index
from sma.memory.classifier import ClassifierCore
from sma.memory.descriptions import descriptions_of, parents_of
from sma.prediction.readout import Learned
from sma.prediction.reasons import reasons
from sma.semantic.graph import CONFUSED, INFERRED, LABEL, PARENT
from sma.semantic.knowledge import inferred_labels
from sma.storage.labels import Label
from sma.storage.state import Array, nest

_THEME_NEIGHBOURS = 8
_UNLIKELY = 0.001
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Episode:
    """A stored episode.

    Attributes:
        id: What `observe` gave it, and `erase` takes.
        label: Its label, or None if it was given none.
        text: Its text, or None if the input was numbers or an image.
        distance: The squared Euclidean distance from the query's embedding. If the two lie in
            different spaces, as a text and an image do, the probability that their labels differ.
        examples: Over 1 if it is a *gist*: the mean of so many examples, which has no text.
        inferred: The label that consolidation has guessed for it, if it was given none.
        set_aside: Whether later examples contradict it, so that it counts in no prediction.
    """

    id: int
    label: Label | None
    text: str | None
    distance: float
    examples: int = 1
    inferred: Label | None = None
    set_aside: bool = False


@dataclass(frozen=True)
class Evidence:
    """A concept behind a prediction.

    Attributes:
        label: The concept's label.
        probability: The probability that the query is of this concept.
        node: Its id in the graph, or None before its first consolidation.
        examples: How many examples it was built from, forgotten ones included.
        neighbours: The other labels whose concepts have edges into it.
        episodes: Those of its episodes that lie nearest the query.
        reasons: The logits that each kind of evidence gave the label over its best rival. It is
            empty for a label that was not in the running, and with a readout of your own.
        description: The label's description, if it was given as a text.
        parents: The label's parent, then that one's, and so on.
    """

    label: Label
    probability: float
    node: int | None
    examples: int
    neighbours: list[Label]
    episodes: list[Episode]
    reasons: dict[str, float] = field(default_factory=dict)
    description: str | None = None
    parents: list[Label] = field(default_factory=list)

    @property
    def decided_by(self) -> str | None:
        """The kind of evidence that did most to put the label ahead of its rival, or behind."""
        sign = np.sign(sum(self.reasons.values()))
        return max(self.reasons, key=lambda kind: sign * self.reasons[kind]) if sign else None


def episodes_at(core: ClassifierCore, rows: Array, distances: Array) -> list[Episode]:
    bank, names = core.bank, [None, *core.vocabulary.labels]
    guesses = inferred_labels(core.graph, bank["inferred"][rows])
    return [
        Episode(
            int(bank["id"][row]),
            names[bank["label"][row]],
            bank.text(row),
            distance,
            1 + int(bank["merged"][row]),
            names[guess],
            bool(bank["aside"][row]),
        )
        for row, distance, guess in zip(rows, distances.tolist(), guesses, strict=True)
    ]


def explanations(core: ClassifierCore, embeddings: Array, k: int) -> list[list[Evidence]]:
    chances, readout = core.view.concept_probabilities(embeddings).cpu().numpy(), core.model.readout
    given = (
        reasons(readout, core.view, embeddings, chances)
        if isinstance(readout, Learned)
        else [{}] * len(chances)
    )
    return [_evidence(core, *own, k) for own in zip(embeddings, chances, given, strict=True)]


def _evidence(
    core: ClassifierCore, embedding: Array, chances: Array, why: dict[int, dict[str, float]], k: int
) -> list[Evidence]:
    """The `k` likeliest concepts, given the probabilities `chances` of all."""
    view, concepts, names = core.view, core.view.concepts, core.vocabulary.labels
    measured = core.bank.searched_as
    found: list[Evidence] = []
    for position in np.argsort(-chances, kind="stable")[:k]:
        if found and chances[position] < _UNLIKELY:
            break
        rows, label = view.episodes_of(position), concepts.labels[position]
        distances = np.square(measured(core.bank.embeddings(rows)) - measured(embedding[None])).sum(
            axis=1
        )
        nearest = distances.argsort()[:k]
        linked = dict.fromkeys(concepts.labels[view.edges[0][view.edges[1] == position]])
        node = int(concepts.ids[position])
        found.append(
            Evidence(
                names[label - 1],
                float(chances[position]),
                node if node <= core.graph.nodes.last_id else None,
                int(concepts.counts[position]),
                [names[other - 1] for other in linked if other != label],
                episodes_at(core, rows[nearest], distances[nearest]),
                why.get(position, {}),
            )
        )
    return found


def sizes(core: ClassifierCore | None) -> dict[str, int]:
    names = "episodes", "nodes", "edges", "evictions", "consolidations"
    if core is None:
        return dict.fromkeys(names, 0)
    held = len(core.bank), len(core.graph.nodes), len(core.graph.edges)
    counts = dict(zip(names, (*held, core.evictions, core.consolidations), strict=True))
    if aside := int(np.count_nonzero(core.bank["aside"])):
        counts["set_aside"] = aside
    kept = ((name.removeprefix("rules."), array) for name, array in nest(**core.states).items())
    return counts | {name: a.item() for name, a in kept if a.size == 1 and a.dtype.kind in "iu"}


def label_counts(core: ClassifierCore) -> list[dict[str, Any]]:
    """For each label: the examples in force, the episodes kept and set aside, and its concepts."""
    bank, nodes, size = core.bank, core.graph.nodes, len(core.vocabulary) + 1
    loose = np.bincount(bank["label"][bank.in_force & (bank["concept"] == 0)], minlength=size)
    labels, examples = (nodes[name][core.graph.concept_rows] for name in ("label", "count"))
    counts = {
        "seen": loose + np.bincount(labels, examples, size),
        "episodes": np.bincount(bank["label"], minlength=size),
        "set_aside": np.bincount(bank["label"][bank["aside"] > 0], minlength=size),
        "concepts": np.bincount(labels, minlength=size),
    }
    return [
        {"label": label} | {name: int(own[number]) for name, own in counts.items()}
        for number, label in enumerate(core.vocabulary.labels, 1)
    ]


def themes(core: ClassifierCore) -> list[list[Label]]:
    """Louvain communities of the graph that joins each label to its nearest, largest first."""
    concepts = core.view.concepts
    labels, which = np.unique(concepts.labels, return_inverse=True)
    graph: Any = nx.empty_graph(len(labels))
    if len(labels) > 1:
        centres = group_means(concepts.centres.cpu().numpy(), which)
        index = new_index(len(centres), centres.__getitem__, core.model.device)
        index.add(np.arange(len(centres)), centres)
        count = min(_THEME_NEIGHBOURS, len(labels) // 2)
        for label, nearest in enumerate(index.search(centres, count + 1)[0].tolist()):
            for rank, other in enumerate([other for other in nearest if other != label][:count]):
                before = graph.get_edge_data(label, other, {"weight": 0})["weight"]
                graph.add_edge(label, other, weight=before + 1 / (2 + rank))
    found = sorted(map(sorted, nx.community.louvain_communities(graph, seed=0)), key=len)
    return [[core.vocabulary.labels[labels[n] - 1] for n in theme] for theme in reversed(found)]


def as_networkx(core: ClassifierCore) -> Any:
    """Theme, label and concept nodes, with `member`, `similar`, `confused` and `parent` edges."""
    graph: Any = nx.MultiDiGraph()
    names = {label: f"label {number}" for number, label in enumerate(core.vocabulary.labels, 1)}
    for label, name in names.items():
        graph.add_node(name, kind="label", label=_NOT_XML.sub("\ufffd", str(label)))
    for theme, labels in enumerate(themes(core)):
        graph.add_node(f"theme {theme}", kind="theme")
        for label in labels:
            graph.nodes[names[label]]["theme"] = theme
            graph.add_edge(names[label], f"theme {theme}", kind="member")
    for label, text in descriptions_of(core).items():
        if text is not None:
            graph.nodes[names[label]]["description"] = _NOT_XML.sub("\ufffd", text)
    for label, parent in parents_of(core).items():
        graph.add_edge(names[label], names[parent], kind="parent")
    nodes, edges = core.graph.nodes, core.graph.edges
    columns = (nodes[name].tolist() for name in ("id", "kind", "label", "count"))
    for node, kind, label, count in zip(*columns, strict=True):
        if kind != LABEL:
            role = "inferred" if kind == INFERRED else "concept"
            graph.add_node(f"concept {node}", kind=role, examples=count)
            if label:
                graph.add_edge(f"concept {node}", f"label {label}", kind="member")
    columns = (edges[name].tolist() for name in ("kind", "source", "target", "weight"))
    for kind, source, target, weight in zip(*columns, strict=True):
        if kind == PARENT:
            continue
        name = ("similar", "confused")[kind] if kind <= CONFUSED else str(kind)
        graph.add_edge(f"concept {source}", f"concept {target}", kind=name, weight=weight)
    return graph
