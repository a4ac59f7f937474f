"""Concepts get edges."""

from dataclasses import dataclass

import numpy as np
import torch

from sma._utils.arrays import rank_in_group
from sma._utils.tensors import squared_distances
from sma.consolidation.context import Context
from sma.semantic.concepts import Concepts
from sma.semantic.graph import CONFUSED, SIMILAR, SemanticGraph
from sma.semantic.vicinity import searched
from sma.storage.state import Array


@dataclass
class Link:
    """Join concepts to their nearest ones, and to those that their episodes are mistaken for."""

    def __call__(self, context: Context) -> None:
        if len(context.changed):
            concepts = searched(context.graph, context.changed)
            _link_similar(context.graph, concepts, concepts.positions(context.changed))
            _link_confused(context, concepts)


def _link_similar(graph: SemanticGraph, concepts: Concepts, changed: Array) -> None:
    """Renew the edges into the changed concepts, and into any that one of them now comes near."""
    rows = graph.links(SIMILAR, concepts.ids)
    targets = concepts.positions(graph.edges["target"][rows])
    reach = np.zeros(len(concepts))
    np.maximum.at(reach, targets, graph.edges["weight"][rows].astype(float))
    reach[np.bincount(targets, minlength=len(concepts)) < graph.settings.neighbours] = np.inf
    gaps = squared_distances(concepts.centres, concepts.centres[changed]).amin(1).cpu().numpy()
    renewed = np.union1d(changed, np.flatnonzero(gaps < reach))

    # Their present neighbours stay in the running, though the search may not have reached them.
    ids = concepts.ids[renewed]
    if len(unseen := np.setdiff1d(graph.neighbours(ids, SIMILAR), concepts.ids)):
        concepts = Concepts.among(graph, np.union1d(concepts.ids, unseen))
        renewed = concepts.positions(ids)
    sources, places = concepts.nearest(renewed)
    lengths = (concepts.centres[sources] - concepts.centres[renewed[places]]).square().sum(1)
    graph.edges.remove(graph.links(SIMILAR, concepts.ids[renewed]))
    weights = lengths.clamp_max(torch.finfo(torch.float16).max).cpu().numpy()
    graph.connect(SIMILAR, concepts.ids[sources], concepts.ids[renewed[places]], weights)


def _link_confused(context: Context, concepts: Concepts) -> None:
    """Count the new episodes that lie nearest another label's concept; keep the commonest."""
    bank, graph = context.bank, context.graph
    rows = bank.pending[np.isin(bank["concept"][bank.pending], concepts.ids)]
    distances = squared_distances(concepts.project(bank.embeddings(rows)), concepts.centres)
    taken_for = distances.argmin(1).cpu().numpy()
    wrong = concepts.labels[taken_for] != bank["label"][rows]

    old = graph.links(CONFUSED, context.changed)
    targets = np.concatenate([graph.edges["target"][old], bank["concept"][rows[wrong]]])
    sources = np.concatenate([graph.edges["source"][old], concepts.ids[taken_for[wrong]]])
    (targets, sources), which = np.unique([targets, sources], axis=1, return_inverse=True)
    times = np.bincount(which, np.concatenate([graph.edges["weight"][old], np.ones(wrong.sum())]))
    order = np.lexsort((-times, targets))
    kept = order[rank_in_group(targets[order]) < graph.settings.confusions]
    graph.edges.remove(old)
    graph.connect(CONFUSED, sources[kept], targets[kept], np.minimum(times[kept], 2048))
