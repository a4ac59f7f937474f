"""The memory as a query meets it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import proxy

import numpy as np

from sma._utils.arrays import as_floats, group_sums, is_tensor
from sma._utils.errors import require
from sma.episodic.bank import EpisodicBank
from sma.prediction.evidence import SLIGHT, Episodes, Groups, Points
from sma.prediction.model import Model
from sma.prediction.scarce import Centres, Prior, label_weights
from sma.semantic.concepts import Clusters, Concepts, Knowledge
from sma.semantic.covariance import Metric
from sma.semantic.graph import SemanticGraph
from sma.semantic.rules import NO_RULES, Rules
from sma.semantic.terms import Terms, padded
from sma.storage.state import Array

Texts = Sequence[str] | None

_AWAKENED = 100  # Times its variance so far, at which a column has begun to vary.


@dataclass(eq=False)
class View:
    """What a readout is given. It changes nothing, and is stale once the memory changes.

    Episodes that belong to no concept yet count too, so a label can be predicted from its first
    example. So does a label that is only described, as a concept of no examples.
    A concept is known here by its position in `concepts`.

    Attributes:
        bank: The episodes.
        graph: The semantic graph.
        model: The trained parts.
        concepts: Their `labels` and `counts` [c], and their centres as `vectors` [c, d].
    """

    bank: EpisodicBank
    graph: SemanticGraph
    model: Model
    concepts: Concepts
    knowledge: Knowledge
    rules: Rules
    _settled: Concepts  # Those that the covariance is of.
    _loose: Points
    _loose_owners: Array
    _held: Array = field(default_factory=lambda: np.zeros(0, int))

    @classmethod
    def of(cls, bank: EpisodicBank, graph: SemanticGraph, model: Model) -> "View":
        version, rows = graph.nodes.version, bank.loose
        known = model.cached("known", (version, graph.covariance), Concepts.of, graph)
        knowledge = model.cached("knowledge", (version, graph.edges.version), Knowledge.of, graph)
        loose = Points.of(bank, rows, bank["bits"][rows])
        concepts, owners = _preview(known, loose.vectors, bank["label"][rows], graph, model)
        lone = knowledge.without_examples(concepts.labels)
        if len(lone):
            described = Clusters(knowledge.vectors[lone], 0 * lone, 0.0 * lone)
            first_id = concepts.ids.max(initial=graph.nodes.last_id) + 1
            concepts = concepts.extended(first_id, knowledge.labels[lone], described)
        settled = known.covariance.freedom and known.covariance is concepts.covariance
        rules = graph.rules if "rules" in model.kinds else NO_RULES
        given = bank, graph, model, concepts, knowledge, rules
        return cls(*given, known if settled else concepts, loose, owners)

    def without(self, rows: Array, embeddings: Array) -> "View":
        """A view as if the episodes in these `rows` (ascending) had never been learned.

        The counts stay, or a readout could learn that the answer is the concept that has shrunk.
        """
        concepts, owners = self.concepts, self.owners[rows]
        counts = np.maximum(concepts.counts - np.bincount(owners, minlength=len(concepts)), 1)
        sums = group_sums(embeddings - concepts.vectors[owners], owners, len(concepts))
        vectors = concepts.vectors - sums / counts[:, None].astype(np.float32)
        return replace(self, concepts=replace(concepts, vectors=vectors), _held=rows)

    @property
    def held_labels(self) -> Array | None:
        """If episodes are held out, the labels of those: they are then the queries."""
        return self.bank["label"][self._held] if len(self._held) else None

    @cached_property
    def label_count(self) -> int:
        """One more than the highest number of a label."""
        known = self.concepts.labels, self.knowledge.labels, [len(self.graph.terms.sizes) - 1]
        return int(np.concatenate(known).max(initial=1)) + 1

    @cached_property
    def new_terms(self) -> Terms:
        """The terms that the graph does not store: of descriptions, and of loose episodes."""
        nodes, known = self.graph.nodes, self.knowledge
        described = self.model.cached("described", known, Terms.of_rows, nodes, known.rows)
        return described.joined(Terms.of_rows(self.bank, self.bank.rows(self._loose.ids)))

    @cached_property
    def rule_practice(self) -> Array:
        """By a label's number, how far its rules count: less, the more they have missed."""
        counts = np.bincount(self.concepts.labels, self.concepts.counts, len(self.rules.counts))
        mined = padded(self.rules.counts, max(len(counts), self.label_count))
        return np.asarray(np.minimum(2.0 * mined / padded(counts, len(mined)).clip(1), 1))

    @cached_property
    def has_terms(self) -> bool:
        texts = self.bank.total("text_bytes") + self.graph.nodes.total("text_bytes")
        return "terms" in self.model.kinds and bool(texts or len(self.graph.terms))

    @cached_property
    def owners(self) -> Array:
        """The position of each episode's concept, or -1 for an episode that does not count."""
        owners = self.positions(self.bank["concept"])
        owners[self.bank.rows(self._loose.ids)] = self._loose_owners
        owners[self._held] = -1
        return owners

    def positions(self, ids: Array) -> Array:
        """The positions of the concepts with these ids, or -1 for one that is not in the view."""
        positions = np.full(self.concepts.ids.max(initial=self.graph.nodes.last_id) + 1, -1)
        positions[self.concepts.ids] = np.arange(len(self.concepts))
        return np.asarray(positions[ids])

    def episodes_of(self, position: int) -> Array:
        """The rows of a concept's episodes, oldest first."""
        return np.flatnonzero(self.owners == position)

    @cached_property
    def groups(self) -> Groups:
        settled, model = self._settled, self.model
        shared = settled.label_covariance if model.pools_concepts else settled.covariance
        metric = model.cached("metric", shared, Metric, shared, settled.whitening)
        depends_on = self.concepts, metric, model.residuals.version
        return model.cached("groups", depends_on, Groups, self.concepts, metric, proxy(model))

    @cached_property
    def episodes(self) -> Episodes:
        loose_groups, kept = self.groups.of_concept[self._loose_owners], None
        if len(self._held):
            kept = np.ones(self.bank.last_id + 1, dtype=bool)
            kept[self.bank["id"][self._held]] = False
        return Episodes(self.bank, self.model, self.groups, self._loose, loose_groups, kept)

    @cached_property
    def centres(self) -> Centres:
        """The evidence on which labels with few examples are judged."""
        given, settings = (self._settled, self.knowledge), self.model.settings
        prior = self.model.cached("prior", given, Prior, *given, settings.plenty)
        return Centres(self.groups, self.graph, prior, self.model, self.frequencies)

    @cached_property
    def frequencies(self) -> Array:
        """How common each concept is taken to be."""
        weights = label_weights(self.bank, self.concepts, self.model.settings)
        return np.asarray(np.maximum(self.concepts.counts, 1) * weights[self.concepts.labels])

    @cached_property
    def log_priors(self) -> Array:
        """The log [g] of how common each group is, times how far the readout judges it."""
        common = np.bincount(self.groups.of_concept, self.frequencies)
        return np.asarray(np.log(common * np.maximum(self.groups.practice, 1e-20)), np.float32)

    def concept_probabilities(self, embeddings: Array, texts: Texts = None) -> Array:
        """Probabilities [m, c] of the concepts, by the memory's readout."""
        readout = self.model.readout
        reads_texts = getattr(readout, "reads_texts", False)
        given = readout(self, embeddings, texts) if reads_texts else readout(self, embeddings)
        chances = np.asarray(as_floats(given) if is_tensor(given) else given, dtype=np.float32)
        valid = chances.shape == (len(embeddings), len(self.concepts))
        valid = valid and chances.min() >= 0 and np.abs(chances.sum(axis=1) - 1).max() < 0.01
        wanted = "probabilities [queries, concepts], with each row summing to 1"
        require(valid, f"The readout {self.model.settings.name} must give {wanted}.")
        # The readout cannot heed a correction: it is trained to give a stray episode little weight.
        asked, rows = self.bank.corrections(embeddings)
        if len(asked):
            chances = chances.copy()
            chances[asked] *= 0.01  # So that no label is impossible.
            chances[asked, self.owners[rows]] += 0.99
        return chances

    def label_probabilities(self, embeddings: Array, labels: int, texts: Texts = None) -> Array:
        """Probabilities [m, labels]. Column j is the label that is stored as j + 1."""
        if not len(self.concepts) or not len(embeddings):
            return np.zeros((len(embeddings), labels), np.float32)
        chances = self.concept_probabilities(embeddings, texts)
        return group_sums(chances.T, self.concepts.labels - 1, labels).T


@dataclass(frozen=True)
class Contenders:
    """The n pairs of a query and a label that are in a close call.

    Attributes:
        embeddings: All the queries [m, d].
        askers: The number [n] of each pair's query.
        labels: Its label [n], as the bank stores it.
        concepts: The position [n] in `view.concepts` of that label's concept nearest the query.
        texts: Those of all the queries, or None.
    """

    embeddings: Array
    askers: Array
    labels: Array
    concepts: Array
    groups: Array  # Ascending.
    graph_evidence: Array
    texts: Texts
    rule_logits: Array  # [n]

    def at(self, chosen: Array) -> "Contenders":
        names = "askers", "labels", "concepts", "groups", "graph_evidence", "rule_logits"
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})


def _preview(
    known: Concepts, points: Array, labels: Array, graph: SemanticGraph, model: Model
) -> tuple[Concepts, Array]:
    """All concepts as the next consolidation would leave them, and each loose point's among them.

    A label's `points` [n, d] join its nearest concept. If they lie apart from that, or there is
    none, they form a provisional concept. Too few to matter leave their concept as it is.
    """
    if not len(points):
        return known, labels
    names, groups = np.unique(labels, return_inverse=True)
    clusters = Clusters.of(points, groups)
    homes = known.homes(clusters, names, model.novelty)
    novel = homes < 0
    moving = ~novel & (clusters.counts > SLIGHT * np.append(known.counts, 0)[homes])
    homes[novel] = len(known) + np.arange(novel.sum())

    def previewed() -> Concepts:
        concepts = known.extended(graph.nodes.last_id + 1, names[novel], clusters.at(novel))
        moved, grown = homes[moving], known.clusters.at(homes[moving]).joined(clusters.at(moving))
        concepts.vectors[moved], concepts.counts[moved], concepts.spreads[moved] = grown
        return concepts

    changes = (names[novel | moving], homes[novel | moving], *clusters.at(novel | moving))
    concepts = model.cached("preview", (known, [each.tobytes() for each in changes]), previewed)
    # LDA would let a column that had never varied outweigh all others.
    covariance, deviations = known.covariance, points - concepts.vectors[homes[groups]]
    variances = np.einsum("ij,ij->j", deviations, deviations) / len(points)
    if (variances > _AWAKENED * covariance.spread * covariance.diagonal).any():
        covariance = covariance.updated(deviations, max(len(points) - int(novel.sum()), 1))
        concepts = replace(concepts, covariance=covariance)
    return concepts, homes[groups]
