"""The edges between the labels that contend for one query."""

import numpy as np
import torch
from torch import Tensor

from sma._utils.arrays import fixed_chance
from sma._utils.tensors import squared_distances
from sma.prediction.episodes import FLOOR
from sma.prediction.evidence import Labels
from sma.semantic.graph import PARENT, SIMILAR, SemanticGraph


def rival_edges(
    graph: SemanticGraph, labels: Labels, contending: Tensor, names: Tensor
) -> dict[str, Tensor]:
    """`edge_index`, `edge_type` and `edge_attr` for the n nodes marked in `contending` [m, k].

    `names` [n] are the nodes' labels. A *similar* edge leads from each of a query's leading
    contenders to every other. An edge of another kind joins two contenders whose concepts have one
    in the graph, and a *parent* edge two whose labels share ancestors. An edge's type is the place
    of its kind in `gnn_edges`.
    """
    settings, numbers = (
        labels.model.settings,
        contending.flatten().cumsum(0).view_as(contending) - 1,
    )
    present, names = names.unique(return_inverse=True)
    ends, types, values = [numbers.new_zeros(2, 0)], [names[:0]], [labels.whitened[:0, 0]]
    for place, kind in enumerate(labels.model.edge_kinds if settings.edges != "none" else ()):
        if kind == PARENT and not labels.knowledge.lineage.size:
            continue
        senders = contending[:, : settings.senders if kind in (SIMILAR, PARENT) else None]
        query, source, target = (senders[:, :, None] & contending[:, None]).nonzero().T
        pairs = torch.stack([numbers[query, source], numbers[query, target]])[:, source != target]
        if kind == SIMILAR:
            centres = labels.whitened[present]
            table = (squared_distances(centres, centres) + FLOOR).log().clamp_max(4)
        elif kind == PARENT:
            table = _kinship(labels, present)
        else:
            table = _weights(graph, labels, kind)[present][:, present]
        own = table[names[pairs[0]], names[pairs[1]]]
        ends.append(pairs[:, ~own.isnan()])
        values.append(own[~own.isnan()])
        types.append(torch.full_like(ends[-1][0], place))
    edges = torch.cat(ends, 1)
    if settings.edges == "shuffled":
        edges[0] = labels.concepts.tensor(fixed_chance(np.arange(len(names)), 0).argsort())[
            edges[0]
        ]
    return {
        "edge_index": edges,
        "edge_type": torch.cat(types),
        "edge_attr": torch.cat(values)[:, None],
    }


def _kinship(labels: Labels, present: Tensor) -> Tensor:
    """Minus the number of ancestors [p, p] that two labels share, or NaN for none."""
    places = labels.knowledge.positions(labels.names[present.cpu().numpy()])
    lineage = np.pad(labels.knowledge.lineage, ((0, 1), (0, 0)))[places].astype(np.float32)
    shared = labels.concepts.tensor(lineage @ lineage.T)
    return (-shared).masked_fill_(shared == 0, torch.nan)


def _weights(graph: SemanticGraph, labels: Labels, kind: int) -> Tensor:
    """The greatest weight [labels, labels] of an edge from one to the other, or NaN for none."""
    concepts, rows = labels.concepts, graph.links(kind)
    ids = np.stack([graph.edges[end][rows] for end in ("source", "target")])
    inside = np.isin(ids, concepts.ids).all(axis=0)
    table = np.full((len(labels), len(labels)), np.nan, np.float32)
    ends = labels.of_concept[concepts.positions(ids[:, inside])]
    np.fmax.at(table, tuple(ends), graph.edges["weight"][rows[inside]])
    return concepts.tensor(table)
