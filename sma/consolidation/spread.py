"""Labels spread to the episodes that were given none.

Guesses do little for a label that is not one compact cluster.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sma._utils.arrays import group_sums, rank_in_group, smallest, squared_distances
from sma._utils.settings import within
from sma.consolidation.context import Context
from sma.prediction.view import View
from sma.semantic.concepts import Clusters
from sma.semantic.graph import INFERRED
from sma.storage.state import Array

_GROWTH = 0.4  # Labels flow whenever the stream has grown by this part of its length.
_MOST, _CELLS = 2**15, 2**24  # The latest episodes in the graph, and those times the labels.
_SEEDS, _SUMMED = 32, 96  # Of a label's own episodes in the graph, and inferred ones in a mean.
_NEIGHBOURS = 10  # To which each episode is joined.
_CELL, _NEAR_CELLS = 96, 12  # Points in a cell, and the cells in which their neighbours are sought.
_HINT = 0.1  # What the centres tell an episode over a whole flow, against a given label's 1.
_BALANCE = 0.75  # What a label spreads in all goes as the episodes that it attracts, to this power.
_ROUNDS = 3  # Between flows, how often the new episodes and the centres are fitted to each other.


@dataclass
class Spread:
    """Infer labels for unlabelled episodes, and sum those up in an *inferred* node for each label.

    Labels flow along the graph that joins each episode to its nearest (Zhou and others, 2004). That
    is dear, so in between, new episodes only take the label of the nearest centre. Episodes keep
    their `label` of 0: what is inferred is in the column `inferred`.

    Attributes:
        reach: The part of what an episode receives that it passes on.
    """

    reach: float = 0.9

    def __post_init__(self) -> None:
        within(self, reach=(0, 0.999))

    def __call__(self, context: Context) -> None:
        bank, model = context.bank, context.model
        # An encoder that is trained would outdate the inferred means at once.
        if bank["label"].all() or model.trains_encoder or not model.keeps_episodes:
            return
        view, rows = context.view(), bank.pending[bank["label"][bank.pending] == 0]
        if not 0 < 2 * len(view.concepts) <= context.graph.capacity:
            infer(context, np.flatnonzero(bank["inferred"]), np.array(0))
        elif context.requested or context.has_grown(_GROWTH):
            most = min(_MOST, _CELLS // len(view.concepts) + 1)
            rows = np.flatnonzero(bank["label"] == 0)[-most:]
            infer(context, rows, self._flow(view, rows))
        elif len(rows):
            points = bank.unbiased(rows)[0]
            for _ in range(_ROUNDS if view.groups.practice.min() < 1 else 1):
                view = context.view()
                labels = view.concepts.labels[view.centres.chances(points).argmax(axis=0)]
                infer(context, rows, labels)

    def _flow(self, view: View, rows: Array) -> Array:
        """The labels of the unlabelled `rows`."""
        bank, groups = view.bank, view.groups
        names, columns = np.unique(view.concepts.labels, return_inverse=True)
        seeds = np.flatnonzero(view.owners >= 0)[::-1]
        seeds = seeds[rank_in_group(bank["label"][seeds]) < _SEEDS]
        points = bank.unbiased(np.concatenate([rows, seeds]))[0]
        chances = group_sums(view.centres.chances(points[: len(rows)]), columns).T

        # Each label sends as much, from its own episodes or, failing those, from its centre.
        given = names.searchsorted(bank["label"][seeds])
        counts = np.bincount(given, minlength=len(names))
        start = np.zeros((len(points), len(names)), np.float32)
        start[len(rows) + np.arange(len(seeds)), given] = 1 / counts[given]
        hint = _HINT * (1 - self.reach)
        start[: len(rows)] = chances * np.where(counts > 0, hint, 1 / chances.sum(axis=0).clip(1))
        points = groups.metric.whiten(groups.centred(points))
        if not view.model.pools_concepts:  # In wide spaces, a short vector is near every other.
            points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-12
        graph, flowed = _neighbourhood(points) * np.float32(self.reach), start
        for _ in range(round(2 / (1 - self.reach))):
            flowed = graph @ flowed + start
        # Or a label whose example happens to be well connected would flood the others.
        flowed = flowed[: len(rows)]
        flowed *= chances.sum(axis=0) ** _BALANCE / flowed.sum(axis=0).clip(1e-30)
        return np.asarray(names[flowed.argmax(axis=1)])


def _neighbourhood(points: Array) -> sparse.csr_array:
    """The symmetric, normalised graph [n, n] that joins each of the `points` to its nearest.

    The points fall into cells, and each looks only in those near its own, so the cost is linear.
    """
    centres, sources, targets = points[::_CELL], [], []
    for _ in range(2):
        cells = np.unique(squared_distances(points, centres).argmin(axis=1), return_inverse=True)[1]
        centres = Clusters.of(points, cells).centres
    members = np.split(cells.argsort(kind="stable"), np.bincount(cells).cumsum()[:-1])
    near_cells = smallest(squared_distances(centres, centres), _NEAR_CELLS)
    for inside, near in zip(members, near_cells, strict=True):
        others = np.concatenate([members[cell] for cell in near])
        for part in np.array_split(inside, len(inside) // (4 * _CELL) + 1):
            distances = squared_distances(points[part], points[others])
            nearest = others[smallest(distances, _NEIGHBOURS + 1)]
            sources.append(part.repeat(nearest.shape[1]))
            targets.append(nearest.ravel())
    ends = np.concatenate(sources), np.concatenate(targets)
    graph = sparse.csr_array(((ends[0] != ends[1]).astype(np.float32), ends), (len(points),) * 2)
    graph += graph.T
    scale = sparse.diags_array(graph.sum(axis=1).clip(1) ** -0.5)
    return scale @ graph @ scale


def infer(context: Context, rows: Array, labels: Array) -> None:
    """Infer these `labels`, or 0 for none, for some `rows`, and renew the means that they touch."""
    bank, graph, nodes = context.bank, context.graph, context.graph.nodes
    inferred = graph.inferred_labels(bank["inferred"])
    touched = np.setdiff1d(np.union1d(inferred[rows], labels), 0)
    inferred[rows] = labels
    members = np.flatnonzero(np.isin(inferred, touched))[::-1]
    names, owners, counts = np.unique(inferred[members], return_inverse=True, return_counts=True)
    homes = np.zeros(touched.max(initial=0) + 1, int)  # By label, the id of its inferred node.
    old = np.flatnonzero((nodes["kind"] == INFERRED) & np.isin(nodes["label"], touched))
    homes[nodes["label"][old]] = nodes["id"][old]
    graph.remove(np.setdiff1d(nodes["id"][old], homes[names]))
    fresh = names[homes[names] == 0]
    homes[fresh] = nodes.last_id + 1 + np.arange(len(fresh))
    nodes.append(len(fresh), kind=INFERRED, label=fresh)
    moved = np.union1d(rows, members[bank["inferred"][members] != homes[inferred[members]]])
    bank.set(moved, inferred=homes[inferred[moved]])
    summed = rank_in_group(owners) < _SUMMED
    means = Clusters.of(bank.unbiased(members[summed])[0], owners[summed]).centres
    nodes.write(nodes.rows(homes[names]), means, graph.bits)
    nodes.set(nodes.rows(homes[names]), count=counts)


def drop_groundless(context: Context) -> None:
    """Take back what was inferred for labels of which nothing else is left."""
    bank, nodes = context.bank, context.graph.nodes
    inferred, taught = nodes["kind"] == INFERRED, bank["label"][bank.in_force]
    grounded = np.isin(nodes["label"], np.union1d(taught, nodes["label"][~inferred]))
    context.graph.remove(nodes["id"][inferred & ~grounded])
    stale = (bank["inferred"] > 0) & (context.graph.inferred_labels(bank["inferred"]) == 0)
    bank.set(np.flatnonzero(stale), inferred=0)
