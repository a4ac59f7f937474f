"""What the graph knows of labels besides their examples: descriptions, parents, inferred means."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sma._utils.arrays import rank_in_group
from sma.semantic.graph import INFERRED, LABEL, PARENT, SemanticGraph
from sma.storage.state import Array


@dataclass(frozen=True, eq=False)
class Knowledge:
    """The `labels` [n] that have a node of their own, ascending, and those nodes' `rows`.

    `vectors` [n, d] are their descriptions, where they are `described`. `parents` are positions
    among the labels, or -1 for none.
    """

    labels: Array
    rows: Array
    described: Array
    vectors: Array
    parents: Array

    @classmethod
    def of(cls, graph: SemanticGraph) -> "Knowledge":
        nodes, links = graph.nodes, graph.links(PARENT)
        rows = np.flatnonzero(nodes["kind"] == LABEL)
        rows = rows[np.argsort(nodes["label"][rows])]
        labels, parents = nodes["label"][rows], np.full(len(rows), -1)
        parent, child = (
            labels.searchsorted(nodes["label"][nodes.rows(graph.edges[end][links])])
            for end in ("source", "target")
        )
        parents[child] = parent
        return cls(labels, rows, nodes["bits"][rows] > 0, nodes.vectors(rows), parents)

    def positions(self, labels: Array) -> Array:
        """Of any labels, with -1 for those that have no node."""
        places = self.labels.searchsorted(labels)
        return np.where(np.append(self.labels, 0)[places] == labels, places, -1)

    @cached_property
    def predictable(self) -> Array:
        """The positions of the labels that need no example: a parent only groups others."""
        return np.setdiff1d(np.flatnonzero(self.described), self.parents)

    @cached_property
    def lineage(self) -> Array:
        """[n, parents]: whether each parent is the label itself or one of its ancestors."""
        parents = np.unique(self.parents[self.parents >= 0])
        lineage, reached = np.arange(len(self))[:, None] == parents, self.parents
        while (new := (reached[:, None] == parents) & ~lineage).any():
            lineage |= new
            reached = np.append(self.parents, -1)[reached]
        return np.asarray(lineage)

    def __len__(self) -> int:
        return len(self.labels)


def tidy(graph: SemanticGraph, preferred: Array | None = None) -> None:
    """Leave each label at most one node and one parent, and leave no cycle.

    The latest edge wins, and so does the latest description, unless a node has a `preferred` id.
    """
    nodes, edges = graph.nodes, graph.edges
    if not len(rows := np.flatnonzero(nodes["kind"] == LABEL)[::-1]):
        return
    others = ~np.isin(nodes["id"][rows], [] if preferred is None else preferred)
    rows = rows[np.lexsort((others, nodes["bits"][rows] == 0))]
    kept = rank_in_group(nodes["label"][rows]) == 0
    heirs = np.zeros(nodes["label"].max() + 1, int)
    heirs[nodes["label"][rows[kept]]] = nodes["id"][rows[kept]]
    links = graph.links(PARENT)[::-1]
    parents, children = (
        heirs[nodes["label"][nodes.rows(edges[end][links])]] for end in ("source", "target")
    )
    edges.set(links, source=parents, target=children)
    above: dict[int, int] = {}
    sound = np.zeros(len(links), dtype=bool)
    for place, (parent, child) in enumerate(zip(parents.tolist(), children.tolist(), strict=True)):
        root = parent
        while root in above:
            root = above[root]
        if child not in above and root != child:
            above[child], sound[place] = parent, True
    edges.remove(links[~sound])
    idle = (nodes["bits"][rows] == 0) & ~np.isin(nodes["id"][rows], [*above, *above.values()])
    graph.remove(nodes["id"][rows[~kept | idle]])


def inferred_labels(graph: SemanticGraph, marks: Array) -> Array:
    """The labels, or 0, that the `inferred` marks of some episodes stand for."""
    nodes, labels = graph.nodes, np.zeros(graph.nodes.last_id + 1, int)
    own = nodes["kind"] == INFERRED
    labels[nodes["id"][own]] = nodes["label"][own]
    return np.asarray(labels[marks])
