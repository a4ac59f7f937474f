"""Taking episodes out of their concepts, and summing up those that remain."""

import numpy as np
import torch

from sma.consolidation.context import Context
from sma.episodic.bank import EpisodicBank
from sma.semantic.clusters import Cluster
from sma.semantic.covariance import Covariance
from sma.storage.state import Array

CROWD = 2000  # In a covariance of fewer examples than this, a single one may show.


def set_aside(context: Context, rows: Array, mark: int) -> None:
    """Take episodes out of force. With `aside=0` they count again at once, as new ones do."""
    if len(rows):
        leave_concepts(context, rows)
        context.bank.set(rows, aside=mark, corrected=False)


def leave_concepts(context: Context, rows: Array) -> None:
    """Each concept becomes the mean of its other examples, and goes if it has none."""
    bank, nodes = context.bank, context.graph.nodes
    rows = rows[bank["concept"][rows] > 0]
    homes = bank["concept"][rows]
    touched = np.unique(homes)
    leaving = [cluster_of(bank, rows[homes == concept]) for concept in touched]
    context.assign(rows, np.array(0))
    for concept, cluster in zip(touched, leaving, strict=True):
        _subtract(context, concept, cluster)
    emptied = touched[nodes["count"][nodes.rows(touched)] == 0]
    context.graph.remove(emptied)
    context.model.residuals.discard(emptied)


def _subtract(context: Context, concept: int, leaving: Cluster) -> None:
    bank, nodes, ids = context.bank, context.graph.nodes, np.array([concept])
    row, kept = nodes.rows(ids), bank.members(ids)
    held = len(kept) + int(bank["merged"][kept].sum())
    size = max(int(nodes["count"][row[0]]) - leaving.size, held)
    if not size:
        nodes.set(row, count=0)
        return
    if held and (held == size or leaving.size > size):
        # Subtracting most of a mean would magnify the error of the codes.
        rest = cluster_of(bank, kept)
        nodes.set(row, spread=rest.spread)
        centre = rest.centre
    else:
        (centre,) = nodes.vectors(row)
        centre += (centre - leaving.centre) * leaving.size / size
    nodes.set(row, count=size)
    context.move_concepts(ids, centre[None])


def cluster_of(bank: EpisodicBank, rows: Array) -> Cluster:
    """In which a gist counts for all of its members."""
    points, weights = bank.embeddings(rows), 1 + bank["merged"][rows]
    centre = np.average(points, 0, weights).astype(np.float32)
    spread = float(np.average(np.square(points - centre).sum(1), 0, weights))
    return Cluster(centre, int(weights.sum()), spread)


def renew_covariance(context: Context) -> None:
    bank, graph = context.bank, context.graph
    rows = np.flatnonzero((bank["concept"] > 0) & (bank["label"] > 0))[-2 * CROWD :]
    ids, owners = np.unique(bank["concept"][rows], return_inverse=True)
    graph.covariance = Covariance(torch.zeros_like(graph.covariance.factor))
    if len(rows):
        deviations = bank.deviations(rows, graph.nodes.vectors(graph.nodes.rows(ids)), owners)
        scatter = torch.as_tensor(deviations, device=context.model.device)
        graph.covariance = graph.covariance.updated(scatter, len(rows) - len(ids))
