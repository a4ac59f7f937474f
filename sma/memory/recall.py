"""The episodes that a query recalls, and the concepts that explain its prediction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from sma.episodic.bank import REPLACED, EpisodicBank
from sma.memory.backend import Kind
from sma.memory.editing import descriptions_of, parents_of
from sma.memory.readable import deciding_rules, deciding_terms
from sma.prediction.readout import Learned, reasons
from sma.prediction.view import Texts, View
from sma.semantic.graph import SIMILAR
from sma.storage.state import Array, Label
from sma.storage.table import CHUNK

Nearest = Iterator[tuple[Array, Array]]  # For each query, rows of the bank and their distances.

_UNLIKELY = 0.001  # A label or a concept with less chance is passed over.
_INDEXED: WeakKeyDictionary[View, tuple[Array, Any]] = WeakKeyDictionary()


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
    bank, names, episodes = kind.engine.bank, kind.engine.names, []
    guesses = kind.engine.graph.inferred_labels(bank["inferred"][rows])
    for row, distance, guess in zip(rows, distances.tolist(), guesses, strict=True):
        number, label, text = kind.base + int(bank["id"][row]), bank["label"][row], bank.text(row)
        count, aside = 1 + int(bank["merged"][row]), bool(bank["aside"][row])
        episodes.append(Episode(number, names[label], text, distance, count, names[guess], aside))
    return episodes


def nearest(source: Kind, target: Kind, vectors: Array, texts: Texts, k: int) -> Nearest:
    """Find `k` episodes of the `target` kind for each query of the `source` kind.

    Between two spaces, the distance is the probability that the two labels differ.
    """
    engine = target.engine
    if engine is source.engine or source.intake.shares_space(target.intake):
        yield from _search(engine.bank, engine.model.embed(vectors), k)
        return
    view, k = engine.view, min(k, int((engine.bank["aside"] == 0).sum()))
    if not k or not len(view.concepts):
        yield from repeat((np.zeros(0, np.int64), np.zeros(0)), len(vectors))
        return
    if view not in _INDEXED or _INDEXED[view][1].shape[1] != len(engine.vocabulary):
        _INDEXED[view] = _indexed(view, len(engine.vocabulary))
    rows, labels = _INDEXED[view]
    for query in chain.from_iterable(source.probabilities(vectors, texts, engine.vocabulary)):
        same = labels @ query
        best = np.flatnonzero((same >= np.partition(same, -k)[-k]) & (same > 0))
        best = best[np.argsort(-same[best], kind="stable")[:k]]
        yield rows[best], np.maximum(1 - same[best], 0)


def _search(bank: EpisodicBank, queries: Array, k: int, depth: int = 1) -> Nearest:
    """Search the bank, passing over the episodes that a correction has replaced."""
    for query, rows, distances in zip(queries, *bank.search(queries, depth * k), strict=True):
        shown = np.flatnonzero(bank["aside"][rows] != REPLACED)[:k]
        if len(shown) < k and depth * k < len(bank):
            yield from _search(bank, query[None], k, 4 * depth)
        else:
            yield rows[shown], distances[shown]


def _indexed(view: View, known: int) -> tuple[Array, Any]:
    """The rows not set aside, in the order that breaks ties, and their chances [rows, known].

    Those of an episode that was given no label are predicted. The most typical of their concepts
    come first. Gists would be, but they come last: they stand for no input that can be looked up.
    """
    bank, concepts = view.bank, view.concepts
    distances, blocks = np.full(len(bank), np.inf), []
    for rows in np.split(np.arange(len(bank)), range(CHUNK, len(bank), CHUNK)):
        points, given = bank.embeddings(rows), view.owners[rows] >= 0
        deviations = points[given] - concepts.vectors[view.owners[rows[given]]]
        distances[rows[given]] = np.square(concepts.metric.whiten(deviations)).sum(axis=1)
        chances = np.zeros((len(rows), known), np.float32)
        chances[given, bank["label"][rows[given]] - 1] = 1
        chances[~given] = view.label_probabilities(points[~given], known)
        blocks.append(sparse.csr_array(chances * (chances >= _UNLIKELY)))
    order = np.lexsort((distances, bank["merged"] > 0))
    order = order[bank["aside"][order] == 0]
    return order, sparse.vstack(blocks, format="csr")[order]


def explanations(
    kinds: Sequence[Kind], kind: Kind, inputs: Array, texts: Texts, k: int
) -> Iterator[list[Evidence]]:
    """The `k` likeliest concepts of one kind, with what any kind was told of their labels."""
    view, names, embeddings = kind.engine.view, kind.engine.names, kind.engine.model.embed(inputs)
    concepts, bank, graph = view.concepts, view.bank, view.graph
    descriptions, parents = descriptions_of(kinds), parents_of(kinds)
    probabilities = view.concept_probabilities(embeddings, texts)
    for query, text, chances in zip(embeddings, texts or repeat(None), probabilities, strict=False):
        order = np.argsort(-chances, kind="stable")
        learned, explained = isinstance(view.model.readout, Learned), []
        logits = reasons(view, query[None], None if text is None else [text]) if learned else None
        for concept in order[: max(np.count_nonzero(chances[order[:k]] >= _UNLIKELY), 1)]:
            label, node = concepts.labels[concept], concepts.ids[[concept]]
            rival = order[(concepts.labels[order] != label).argmax()]
            rows = view.episodes_of(concept)
            gaps = bank.searched_as(bank.embeddings(rows)) - bank.searched_as(query[None])
            distances = np.vecdot(gaps, gaps)
            closest = distances.argsort()[:k]
            sources = view.positions(graph.edges["source"][graph.links(SIMILAR, node)])
            linked = dict.fromkeys(concepts.labels[sources])
            line = [names[label]]
            while line[-1] in parents and parents[line[-1]] not in line:
                line.append(parents[line[-1]])
            evidence = Evidence(
                label=names[label],
                probability=float(chances[concept]),
                node=kind.base + int(node[0]) if node <= graph.nodes.last_id else None,
                examples=int(concepts.counts[concept]),
                neighbours=[names[other] for other in linked if other != label],
                episodes=episodes_at(kind, rows[closest], distances[closest]),
                reasons=_leads(view, concept, rival, chances, *logits) if logits else {},
                description=descriptions.get(names[label]),
                parents=line[1:],
                terms=deciding_terms(view, text, label, concepts.labels[rival]),
                rules=deciding_rules(kind, query, label, concepts.labels[rival]),
            )
            explained.append(evidence)
        yield explained


def _leads(
    view: View, concept: int, rival: int, chances: Array, logits: dict[str, Array], heard: Array
) -> dict[str, float]:
    """What each kind of evidence gave a concept over its rival, if its group was `heard`."""
    ours, theirs = view.groups.of_concept[[concept, rival]]
    if view.groups.practice[[ours, theirs]].min() < 1:
        # A scarce label is judged by its centre, so the lead is split as that is made up.
        lead = float(np.log(chances[concept] + 1e-30) - np.log(chances[rival] + 1e-30))
        worth = view.centres.worth[concept]
        examples, prior, inferred = (lead * worth / worth.sum()).tolist()
        told = prior * (view.concepts.labels[concept] in view.knowledge.labels)
        return {"centre": examples + prior - told, "description": told, "unlabelled": inferred}
    return {kind: float(by[ours] - by[theirs]) for kind, by in logits.items() if ours in heard}
