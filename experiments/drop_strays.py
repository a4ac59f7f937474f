"""An example of a consolidation rule."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from sma.consolidation import Context


@dataclass
class DropStrays:
    """Drop new episodes that lie much nearer another label's concept: their label is suspect."""

    ratio: float = 1.3  # Of the squared distances to the episode's own concept and to the other.

    def __call__(self, context: Context) -> None:
        bank, nodes = context.bank, context.graph.nodes
        rows = bank.pending
        rows = rows[(bank["label"][rows] > 0) & ~bank["pinned"][rows]]
        concepts = context.graph.concept_rows
        concepts = concepts[nodes["label"][concepts] > 0]

        distances = cdist(bank.embeddings(rows), nodes.vectors(concepts), "sqeuclidean")
        same = bank["label"][rows, None] == nodes["label"][concepts]
        own = distances.min(axis=1, where=same, initial=np.inf)
        other = distances.min(axis=1, where=~same, initial=np.inf)
        strays = rows[own > self.ratio * other]

        bank.remove(strays)
        context.state["dropped"] = context.state.get("dropped", 0) + np.array([len(strays)])
