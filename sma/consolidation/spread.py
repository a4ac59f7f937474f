"""Labels spread to the episodes that were given none."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from sma._utils.arrays import group_means, rank_in_group
from sma._utils.settings import at_least, within
from sma._utils.tensors import squared_distances
from sma.consolidation.context import Context
from sma.prediction.view import View
from sma.semantic.graph import INFERRED
from sma.semantic.knowledge import inferred_labels
from sma.storage.state import Array

_CELLS = 2**24  # Episodes times labels in one graph.
_SEEDS = 32  # Of a label's own episodes, in the graph.
_SUMMED = 256  # Of a label's inferred episodes, in their mean.


@dataclass
class Spread:
    """Infer labels for unlabelled episodes, and sum those up in an *inferred* node for each label.

    Labels flow along the graph that joins each episode to its nearest (Zhou and others, 2004). That
    is dear, so in between, new episodes only take the label of the nearest centre. Episodes keep
    their `label` of 0: what is inferred is in the column `inferred`.

    Attributes:
        neighbours: Of an episode, in the graph.
        reach: The part of what an episode receives that it passes on.
        steps: Of the flow.
        hint: What the centres tell an episode, against the 1 of a given label.
        balance: What a label spreads in all is in proportion to the episodes that its centre
            attracts, to this power.
        most: The most unlabelled episodes in the graph: the latest.
        growth: Labels flow whenever the stream has grown by this part, and when you consolidate.
        rounds: In between, how often the new episodes and the centres are fitted to each other.
    """

    neighbours: int = 10
    reach: float = 0.9
    steps: int = 20
    hint: float = 0.01
    balance: float = 0.75
    most: int = 32768
    growth: float = 0.25
    rounds: int = 3

    def __post_init__(self) -> None:
        within(self, neighbours=at_least(1), reach=(0, 1), steps=at_least(1), hint=at_least(0))
        within(self, balance=(0, 1), most=at_least(1), growth=at_least(1e-9), rounds=at_least(0))

    @torch.no_grad()
    def __call__(self, context: Context) -> None:
        bank, model = context.bank, context.model
        # An encoder that is trained would outdate the inferred means at once.
        if bank["label"].all() or model.trains_encoder or not model.keeps_episodes:
            return
        view, rows = context.view(), np.flatnonzero(bank["label"] == 0)
        if not 0 < 2 * len(view.concepts) <= context.graph.capacity:
            mark(context, rows, np.array(0))
        elif context.requested or context.has_grown(self.growth):
            rows = rows[-min(self.most, _CELLS // len(view.concepts) + 1) :]
            mark(context, rows, self._flow(view, rows))
        elif len(rows := rows[bank["id"][rows] > bank.consolidated_id]):
            points = bank.full_length(rows)
            for _ in range(self.rounds if view.labels.practice.min() < 1 else min(self.rounds, 1)):
                view = context.view()
                nearest = view.centres.chances(view.labels.centred(points)).argmax(1)
                mark(context, rows, view.concepts.labels[nearest.cpu().numpy()])

    def _flow(self, view: View, rows: Array) -> Array:
        """The labels of the unlabelled `rows`."""
        bank, labels = view.bank, view.labels
        names, columns = np.unique(view.concepts.labels, return_inverse=True)
        seeds = np.flatnonzero(view.owners >= 0)[::-1]
        seeds = seeds[rank_in_group(bank["label"][seeds]) < _SEEDS]
        points = labels.centred(bank.full_length(np.concatenate([rows, seeds])))
        chances = view.centres.chances(points[: len(rows)]).cpu().numpy()
        chances = chances @ sparse.eye_array(len(names), dtype="f4", format="csr")[columns]

        # Each label sends as much, from its own episodes or, failing those, from its centre.
        own = names.searchsorted(bank["label"][seeds])
        counts = np.bincount(own, minlength=len(names))
        start = np.zeros((len(points), len(names)), np.float32)
        start[len(rows) + np.arange(len(seeds)), own] = 1 / counts[own]
        start[: len(rows)] = chances * np.where(counts > 0, self.hint, 1 / chances.sum(0).clip(1))
        points = labels.metric.whiten(points)
        if not view.model.pools_concepts:  # In wide spaces, a short vector is near every other.
            points = F.normalize(points)
        graph, flowed = _neighbourhood(points, self.neighbours) * self.reach, start
        for _ in range(self.steps):
            flowed = graph @ flowed + start
        # Or a label whose example happens to be well connected would flood the others.
        flowed = flowed[: len(rows)]
        flowed *= chances.sum(0) ** self.balance / flowed.sum(0).clip(1e-30)
        return np.asarray(names[flowed.argmax(1)])


def _neighbourhood(points: Tensor, count: int) -> sparse.csr_array:
    """The symmetric, normalised graph [n, n] that joins each of the `points` to its nearest."""
    size, count = len(points), min(count + 1, len(points))
    nearest = [
        squared_distances(chunk, points).topk(count, largest=False, sorted=False).indices
        for chunk in points.split(512)
    ]
    ends = np.repeat(np.arange(size), count), torch.cat(nearest).flatten().cpu().numpy()
    graph = sparse.csr_array(((ends[0] != ends[1]).astype(np.float32), ends), (size, size))
    graph += graph.T
    scale = sparse.diags_array(graph.sum(1).clip(1) ** -0.5)
    return scale @ graph @ scale


def mark(context: Context, rows: Array, labels: Array) -> None:
    """Infer these `labels`, or 0 for none, for some `rows`, and renew the means that they touch."""
    bank, graph, nodes = context.bank, context.graph, context.graph.nodes
    inferred = inferred_labels(graph, bank["inferred"])
    touched = np.setdiff1d(np.union1d(inferred[rows], labels), 0)
    inferred[rows] = labels
    members = np.flatnonzero(np.isin(inferred, touched))[::-1]
    names, owners, counts = np.unique(inferred[members], return_inverse=True, return_counts=True)

    existing = np.flatnonzero((nodes["kind"] == INFERRED) & np.isin(nodes["label"], touched))
    first = rank_in_group(nodes["label"][existing]) == 0
    graph.remove(nodes["id"][existing[~(first & np.isin(nodes["label"][existing], names))]])
    fresh = np.setdiff1d(names, nodes["label"][nodes["kind"] == INFERRED])
    nodes.append(len(fresh), kind=INFERRED, label=fresh)
    homes = np.flatnonzero((nodes["kind"] == INFERRED) & np.isin(nodes["label"], names))
    homes = homes[np.argsort(nodes["label"][homes])]
    marks = np.zeros(len(bank), int)
    marks[members] = nodes["id"][homes][owners]
    moved = np.union1d(rows, members)
    moved = moved[marks[moved] != bank["inferred"][moved]]
    bank.set(moved, inferred=marks[moved])
    if len(names):
        summed = rank_in_group(owners) < _SUMMED
        points = bank.full_length(members[summed])
        nodes.write(homes, group_means(points, owners[summed]), graph.bits)
        nodes.set(homes, count=counts)


def drop_groundless(context: Context) -> None:
    """Take back what was inferred for labels of which nothing else is left."""
    bank, nodes = context.bank, context.graph.nodes
    inferred, taught = nodes["kind"] == INFERRED, bank["label"][bank.in_force]
    grounded = np.isin(nodes["label"], np.union1d(taught, nodes["label"][~inferred]))
    context.graph.remove(nodes["id"][inferred & ~grounded])
    stale = (bank["inferred"] > 0) & (inferred_labels(context.graph, bank["inferred"]) == 0)
    bank.set(np.flatnonzero(stale), inferred=0)
