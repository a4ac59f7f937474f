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

    `vectors` [n + 1, d] are their descriptions, where they are `described` [n + 1]. `parents` are
    positions among the labels. The last position, -1, stands for any label that has no node.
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
        labels, parents = nodes["label"][rows], np.full(len(rows) + 1, -1)
        parent, child = (
            labels.searchsorted(nodes["label"][nodes.rows(graph.edges[end][links])])
            for end in ("source", "target")
        )
        parents[child] = parent
        vectors = np.vstack([nodes.vectors(rows), np.zeros(graph.width, np.float32)])
        return cls(labels, rows, np.append(nodes["bits"][rows] > 0, False), vectors, parents)

    def positions(self, labels: Array) -> Array:
        places = self.labels.searchsorted(labels)
        return np.where(np.append(self.labels, 0)[places] == labels, places, -1)

    def without_examples(self, taught: Array) -> Array:
        """The positions of the labels to predict by description alone. A parent only groups."""
        lone = self.described.copy()
        lone[self.parents] = lone[self.positions(taught)] = False
        return np.flatnonzero(lone)

    @cached_property
    def lineage(self) -> Array:
        """[n + 1, parents]: 1 where a parent is the label itself or one of its ancestors."""
        parents = np.unique(self.parents[self.parents >= 0])
        lineage, reached = np.arange(len(self.parents))[:, None] == parents, self.parents
        while (new := (reached[:, None] == parents) & ~lineage).any():
            lineage, reached = lineage | new, self.parents[reached]
        return np.asarray(lineage, np.float32)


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
