"""The labels that are left in a close call."""

from dataclasses import dataclass, replace

import numpy as np

from sma.prediction.reading import Reading
from sma.prediction.view import Texts, View
from sma.storage.state import Array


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

    def reading(self, view: View) -> tuple[Reading, Array] | None:
        """Of the texts that are in a close call, and the number [n] of each pair's among them."""
        if self.texts is None or not view.has_terms:
            return None
        asked, askers = np.unique(self.askers, return_inverse=True)
        own = None if view.held_labels is None else view.held_labels[asked]
        return Reading(view, [self.texts[number] for number in asked.tolist()], own), askers
