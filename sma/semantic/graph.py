"""Typed nodes and typed, weighted edges, under a share of the budget."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sma._utils.settings import at_least, within
from sma.semantic.covariance import Covariance
from sma.semantic.rules import NO_RULES, Rules
from sma.semantic.terms import Terms
from sma.storage.codec import MAX_BITS, RotatedCodec
from sma.storage.state import Array, State, nest, part
from sma.storage.table import ALL_ROWS, Table, TextTable

# Kinds of node, and kinds of edge. A rule may use any other number for a kind of its own.
CONCEPT, INFERRED, LABEL = 0, 254, 255
SIMILAR, CONFUSED, RULE, TERM, PARENT = 0, 1, 253, 254, 255

LARGEST_SHARE = 0.7  # Of the budget. Beyond it, a label's concepts merge.
CONFUSIONS = 2  # The most *confused* edges that lead into a concept.
_FEWEST_BITS = 3  # Of a centre.
_COVARIANCE_SHARE = 0.05  # Of the budget.
_COLUMN_BYTES, _EDGE_BYTES = 24, 7


@dataclass
class GraphSettings:
    """The settings under `graph`.

    Attributes:
        share: The part of the budget beyond which concepts lose precision.
        neighbours: How many *similar* edges lead into a concept.
        whitening: How distances are measured, from 0 (Euclidean) to 1 (as in LDA).
    """

    share: float = 0.125
    neighbours: int = 8
    whitening: float = 0.3

    def __post_init__(self) -> None:
        within(self, share=(0, LARGEST_SHARE), neighbours=at_least(0), whitening=(0, 1))


class Nodes(TextTable):
    """Nodes are few and often read, so each keeps its vector decoded.

    Until there have been `exact` nodes, each also stores what its code lost, in 16 bits. A centre
    is rounded at every update, and LDA magnifies that where columns are correlated.
    """

    def __init__(self, width: int) -> None:
        super().__init__(RotatedCodec(width), kind=int, label=int, count=int, spread=np.float32)
        self.declare("_decoded", np.float32, (width,))
        self.exact = 0

    def vectors(self, rows: Array | slice = ALL_ROWS) -> Array:
        vectors = self["_decoded"].take(np.arange(len(self))[rows], axis=0)
        if "remainder" in self.stored:
            vectors += self["remainder"][rows]
        return vectors

    def _coded(self, rows: Array, vectors: Array) -> None:
        self.set(rows, _decoded=super().vectors(rows))
        if self.last_id <= self.exact:
            self.declare("remainder", np.float16, (self.codec.width,))
            self.set(rows, remainder=vectors - self["_decoded"][rows])
        elif "remainder" in self.stored:
            self.drop("remainder")

    def _set_levels(self, rows: Array | slice, levels: Array, bits: Array) -> None:
        super()._set_levels(rows, levels, bits)
        self.set(rows, _decoded=super().vectors(rows))


class SemanticGraph:
    """`nodes` have a `kind`, a vector, a `label` (0 for none), a `count` and a `spread`.

    A concept's vector is the mean of the `count` examples that it has absorbed, and `spread` is
    their mean squared distance from it. All concepts share one `covariance`, of at most `rank`
    directions. `edges` have a `kind`, a `weight`, and the ids of their `source` and `target`.

    A *label* node holds a label's description, and a *parent* edge leads into it from its parent's.
    An *inferred* node is the mean of the unlabelled episodes that were inferred to have its label.

    The nodes of `terms` and of `rules`, with their edges into labels, are too many for such tables,
    and are packed apart.
    """

    def __init__(self, width: int, allowance: int, settings: GraphSettings, rank: int) -> None:
        self.width, self.settings = width, settings
        self.nodes = Nodes(width)
        self.edges = Table(kind=int, source=int, target=int, weight=np.float16)
        self.covariance = Covariance(np.zeros((min(rank, width), width), np.float32))
        self.terms, self.rules = Terms(), NO_RULES
        self.allow(allowance)

    def allow(self, allowance: int) -> None:
        """Set the bytes that the graph shares with the bank."""
        self.allowance = allowance
        affordable = int(_COVARIANCE_SHARE * allowance) // (2 * self.width)
        self.covariance = self.covariance.leading(affordable)

    @property
    def concept_rows(self) -> Array:
        """The rows of the nodes that are concepts."""
        return np.flatnonzero(self.nodes["kind"] == CONCEPT)

    @property
    def labelled_rows(self) -> Array:
        """The concepts that predict: those with a label."""
        return np.flatnonzero((self.nodes["kind"] == CONCEPT) & (self.nodes["label"] > 0))

    @property
    def bits(self) -> int:
        """The precision at which each concept's centre and residual fit in the graph's share."""
        kinds, labels = self.nodes["kind"], self.nodes["label"]
        # These have no residual, and do not make the labels' concepts coarser until they are many.
        light = (kinds == LABEL) | (kinds == INFERRED) | ((kinds == CONCEPT) & (labels == 0))
        each = self.allowance / max(len(kinds) - light.sum(), light.sum() / 2, 1)
        bit = 2 * self.nodes.plane_bytes
        spare = LARGEST_SHARE * each - self.concept_bytes
        bits = min(self.settings.share * each / bit, _FEWEST_BITS + spare / bit, MAX_BITS)
        return max(int(bits), _FEWEST_BITS)

    @property
    def capacity(self) -> int:
        """The most concepts that the graph may hold, at the lowest precision."""
        return int(LARGEST_SHARE * self.allowance / self.concept_bytes)

    @property
    def node_bytes(self) -> int:
        """What a node with one edge takes at the lowest precision."""
        return _FEWEST_BITS * self.nodes.plane_bytes + _COLUMN_BYTES + _EDGE_BYTES

    @property
    def concept_bytes(self) -> int:
        """What a concept takes at the lowest precision, with a residual and all its edges."""
        edges = self.settings.neighbours + CONFUSIONS
        return self.node_bytes + _FEWEST_BITS * self.nodes.plane_bytes + _EDGE_BYTES * edges

    def links(self, kind: int, targets: Array | None = None) -> Array:
        """The rows of the edges of this kind, into the nodes with these ids or into any."""
        chosen = self.edges["kind"] == kind
        if targets is not None:
            chosen &= np.isin(self.edges["target"], targets)
        return np.flatnonzero(chosen)

    def connect(self, kind: int, sources: Array, targets: Array, weights: ArrayLike = 0) -> None:
        """Add an edge of this kind from each of the `sources` to its target. Both are ids."""
        self.edges.append(len(sources), kind=kind, source=sources, target=targets, weight=weights)

    def neighbours(self, ids: Array, *kinds: int) -> Array:
        """The ids of the nodes that have an edge of one of these kinds into one of `ids`."""
        rows = np.concatenate([self.links(kind, ids) for kind in kinds])
        return np.unique(self.edges["source"][rows])

    def inferred_labels(self, marks: Array) -> Array:
        """The labels, or 0, that the `inferred` marks of some episodes stand for."""
        nodes, labels = self.nodes, np.zeros(self.nodes.last_id + 1, int)
        labels[nodes["id"]] = nodes["label"] * (nodes["kind"] == INFERRED)
        return np.asarray(labels[marks])

    def extend(self, other: "SemanticGraph", /, **values: ArrayLike) -> None:
        """Add its nodes, but for these `values`, and its edges. Ids rise by this one's last."""
        ends = {end: other.edges[end] + self.nodes.last_id for end in ("source", "target")}
        self.edges.extend(other.edges, **ends)
        self.nodes.extend(other.nodes, **values)

    def remove(self, ids: Array) -> None:
        """Remove nodes and their edges. No episode may still belong to one of them."""
        if len(ids):
            edges = self.edges
            edges.remove(np.isin(edges["source"], ids) | np.isin(edges["target"], ids))
            self.nodes.remove(self.nodes.rows(ids))

    @property
    def nbytes(self) -> int:
        packed = self.covariance.nbytes + self.terms.nbytes + self.rules.nbytes
        return self.nodes.nbytes + self.edges.nbytes + packed

    def state(self, rows: slice = ALL_ROWS) -> State:
        nodes, edges = self.nodes.state(rows), self.edges.state(rows)
        packed = nest(terms=self.terms.state(), rules=self.rules.state())
        return nest(nodes=nodes, edges=edges, covariance=self.covariance.state()) | packed

    def restore(self, state: State) -> None:
        self.nodes.restore(part(state, "nodes"))
        self.edges.restore(part(state, "edges"))
        self.covariance = Covariance.restored(part(state, "covariance"))
        self.terms = Terms.restored(part(state, "terms"))
        self.rules = Rules.restored(part(state, "rules"))
