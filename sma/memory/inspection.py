"""Looking inside a memory: why it predicts what it does, and what its graph has found."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from sma._utils.arrays import smallest, squared_distances
from sma.episodic.bank import REPLACED
from sma.memory.backend import Backend, Kind
from sma.memory.classifier import used_labels
from sma.memory.descriptions import descriptions_of, parents_of
from sma.memory.readable import deciding_rules, deciding_terms, strongest
from sma.prediction.readout import Learned, reasons
from sma.prediction.view import Texts, View
from sma.semantic.graph import SIMILAR
from sma.semantic.knowledge import inferred_labels
from sma.storage.labels import Label, Vocabulary
from sma.storage.state import Array, nest

_THEME_NEIGHBOURS = 8
_UNLIKELY = 0.001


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
        terms: The words of the query that most favour the label over that rival, with their logits.
        rules: Likewise, the rules that the query's columns meet.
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
    terms: dict[str, float] = field(default_factory=dict)
    rules: dict[str, float] = field(default_factory=dict)

    @property
    def decided_by(self) -> str | None:
        """The kind of evidence that did most to put the label ahead of its rival, or behind."""
        sign = np.sign(sum(self.reasons.values()))
        return max(self.reasons, key=lambda kind: sign * self.reasons[kind]) if sign else None


def episodes_at(kind: Kind, rows: Array, distances: Array) -> list[Episode]:
    bank, names = kind.engine.bank, [None, *kind.engine.vocabulary.labels]
    guesses = inferred_labels(kind.engine.graph, bank["inferred"][rows])
    found = []
    for row, distance, guess in zip(rows, distances.tolist(), guesses, strict=True):
        number, label, text = kind.base + int(bank["id"][row]), bank["label"][row], bank.text(row)
        count, aside = 1 + int(bank["merged"][row]), bool(bank["aside"][row])
        found.append(Episode(number, names[label], text, distance, count, names[guess], aside))
    return found


def explanations(
    kinds: Sequence[Kind], kind: Kind, inputs: Array, texts: Texts, k: int
) -> list[list[Evidence]]:
    """The `k` likeliest concepts of one kind, with what any kind was told of their labels."""
    engine, view, names = kind.engine, kind.engine.view, [None, *kind.engine.vocabulary.labels]
    concepts, bank, graph = view.concepts, engine.bank, engine.graph
    descriptions, parents = descriptions_of(kinds), parents_of(kinds)

    def evidence(
        position: int, query: Array, text: str | None, chances: Array, why: dict[str, float]
    ) -> Evidence:
        label = concepts.labels[position]
        rival = concepts.labels[np.where(concepts.labels == label, -1, chances).argmax()]
        rows, node = view.episodes_of(position), concepts.ids[[position]]
        gaps = bank.searched_as(bank.embeddings(rows)) - bank.searched_as(query[None])
        nearest = (distances := np.vecdot(gaps, gaps)).argsort()[:k]
        sources = view.positions(graph.edges["source"][graph.links(SIMILAR, node)])
        line: list[Any] = [names[concepts.labels[position]]]
        linked: Any = dict.fromkeys(names[number] for number in concepts.labels[sources])
        while line[-1] in parents and parents[line[-1]] not in line:
            line.append(parents[line[-1]])
        return Evidence(
            label=line[0],
            probability=float(chances[position]),
            node=kind.base + int(node[0]) if node <= graph.nodes.last_id else None,
            examples=int(concepts.counts[position]),
            neighbours=[other for other in linked if other != line[0]],
            episodes=episodes_at(kind, rows[nearest], distances[nearest]),
            reasons=why,
            description=descriptions.get(line[0]),
            parents=line[1:],
            terms=deciding_terms(kind, text, label, rival),
            rules=deciding_rules(kind, query, label, rival),
        )

    embeddings, found = engine.model.embed(inputs), []
    everyone = view.concept_probabilities(embeddings, texts)
    for query, text, chances in zip(embeddings, texts or repeat(None), everyone, strict=False):
        order = np.argsort(-chances, kind="stable")
        shown = [order[0], *order[1:k][chances[order[1:k]] >= _UNLIKELY]]
        leads = _leads(view, query, text, chances, order, shown)
        found.append([evidence(each, query, text, chances, leads.get(each, {})) for each in shown])
    return found


def _leads(
    view: View, query: Array, text: str | None, chances: Array, order: Array, shown: list[int]
) -> dict[int, dict[str, float]]:
    """The logits that each kind of evidence gave a concept over the likeliest of another label."""
    if not isinstance(view.model.readout, Learned):
        return {}
    (logits, heard), found = reasons(view, query[None], None if text is None else [text]), {}
    labels, groups = view.concepts.labels, view.groups.of_concept
    for concept in shown:
        rival = order[(labels[order] != labels[concept]).argmax()]
        ours, theirs = groups[concept], groups[rival]
        if view.groups.practice[[ours, theirs]].min() < 1:
            # The lead is split as the label's centre is made up.
            lead = float(np.log(chances[concept] + 1e-30) - np.log(chances[rival] + 1e-30))
            worth = view.centres.worth[concept]
            examples, prior, inferred = (lead * worth / worth.sum()).tolist()
            told = prior * (labels[concept] in view.knowledge.labels)
            centre = examples + prior - told
            found[concept] = {"centre": centre, "description": told, "unlabelled": inferred}
        elif ours in heard:
            found[concept] = {name: float(x[ours] - x[theirs]) for name, x in logits.items()}
    return found


def known_labels(kinds: Sequence[Kind]) -> Vocabulary:
    """All but those whose every example was corrected, as a misspelt label's is."""
    everyone = kinds[0].engine.vocabulary if kinds else Vocabulary()
    if not any("aside" in kind.engine.bank.stored for kind in kinds):
        return everyone
    known = set[Label]()
    for kind in kinds:
        known |= used_labels(kind.engine, kind.engine.bank["aside"] != REPLACED)
    return Vocabulary(label for label in everyone.labels if label in known)


def summary(backend: Backend, file: Path) -> dict[str, Any]:
    """What `sma inspect` shows."""
    kinds, layout, known = backend.kinds, backend.intake.layout, strongest(backend.kinds)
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
        "labels": [own | known[own["label"]] for own in label_counts(kinds)],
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


def label_counts(kinds: Sequence[Kind]) -> list[dict[str, Any]]:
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

    found: list[list[Label]] = []
    for engine in (kind.engine for kind in kinds if len(kind.engine.view.concepts)):
        concepts, placed = engine.view.concepts, {label for theme in found for label in theme}
        numbers, groups = np.unique(concepts.labels, return_inverse=True)
        centres = concepts.metric.whiten(concepts.pooled(groups).centres - concepts.vectors[0])
        graph, count = nx.empty_graph(len(numbers)), min(_THEME_NEIGHBOURS, len(numbers) // 2)
        for label, centre in enumerate(centres):
            nearest = smallest(squared_distances(centre[None], centres), count + 1)[0].tolist()
            for rank, other in enumerate([other for other in nearest if other != label][:count]):
                before = graph.get_edge_data(label, other, {"weight": 0})["weight"]
                graph.add_edge(label, other, weight=before + 1 / (2 + rank))
        for community in nx.community.louvain_communities(graph, seed=0):
            names = engine.vocabulary.decode(numbers[sorted(community)] - 1).tolist()
            found.append([name for name in names if name not in placed])
    return sorted(filter(None, found), key=len, reverse=True)
