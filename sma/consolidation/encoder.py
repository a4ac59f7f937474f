"""Training the encoder, and keeping the graph in step with it. Idle when the encoder is frozen."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from sma._utils.arrays import group_sums, rank_in_group, squared_distances
from sma._utils.settings import at_least, within
from sma.consolidation.context import Context
from sma.encoders.networks import image_shape
from sma.semantic.concepts import Clusters, Concepts
from sma.storage.state import Array

_BATCH, _NEW = 64, 12  # Episodes in one step, and new ones among them.
_SHARPNESS = 16  # Logits for a cosine of 1.
_WARMUP = 0.1  # The part of the steps over which the learning rate rises.
_REFRESHED = 64  # The most episodes of one concept that are encoded again.


@dataclass
class Represent:
    """Train the encoder's network on real episodes, to tell their labels apart by cosine.

    Attributes:
        passes: How many episodes are replayed for each new one.
        learning_rate: Adam's, at its peak.
        distortion: How far images are shifted, turned and sheared at random.
    """

    passes: float = 16.0
    learning_rate: float = 0.005
    distortion: float = 0.12

    def __post_init__(self) -> None:
        within(self, passes=at_least(0), learning_rate=at_least(0), distortion=(0, 1))

    def __call__(self, context: Context) -> None:
        bank = context.bank
        new = bank.pending[bank["label"][bank.pending] > 0]
        if not context.model.trains_encoder or not len(new):
            return
        import torch
        import torch.nn.functional as F

        from sma._utils.tensors import descend
        from sma.encoders.layers import distort
        from sma.storage.weights import training

        model, random, rows = context.model, context.random, np.flatnonzero(bank["label"])
        labels, directions = _label_directions(context)
        head = F.normalize(torch.as_tensor(directions, device=model.device)).requires_grad_()

        def errors(network: Any, batch: Array, distortion: float = 0) -> Any:
            inputs = torch.as_tensor(bank.vectors(batch), device=model.device)
            images = inputs.view(-1, *(image_shape(model.shape) or model.shape))
            outputs = network(distort(images, distortion, "border").view(-1, *model.shape))
            logits = _SHARPNESS * F.normalize(outputs) @ F.normalize(head).T
            targets = torch.as_tensor(labels.searchsorted(bank["label"][batch]))
            return F.cross_entropy(logits, targets.to(model.device), reduction="none")

        def losses(chosen: Array, trial: bool) -> Array:
            network = deepcopy(model.network)
            if trial:
                optimiser = torch.optim.Adam(network.parameters(), self.learning_rate)
                descend(optimiser, errors(network, new).mean())
            with torch.no_grad():
                return np.asarray(errors(network, chosen).cpu())

        def draw(pool: Array, count: int) -> Array:
            odds = weights if pool is rows else weights[rows.searchsorted(pool)]
            return random.choice(pool, count, p=odds / odds.sum() if np.ptp(odds) else None)

        with torch.enable_grad():
            weights = context.replay_weights(rows, losses)
        if not weights.any():
            return
        fresh = new if weights[rows.searchsorted(new)].any() else rows
        optimiser = torch.optim.Adam([head, *model.network.parameters()], fused=True)
        steps = round(self.passes * len(new) / _BATCH)
        with torch.enable_grad(), training(model.network):
            for step in range(steps):
                # A new optimiser's first steps are erratic, and the last should settle.
                ramp = min((step + 1) / (_WARMUP * steps + 1), 1 - step / steps)
                optimiser.param_groups[0]["lr"] = self.learning_rate * ramp
                batch = np.append(draw(fresh, _NEW), draw(rows, _BATCH - _NEW))
                descend(optimiser, errors(model.network, batch, self.distortion).mean())


def _label_directions(context: Context) -> tuple[Array, Array]:
    """Every label, and the sum of its examples: the graph stands in for a stored output layer."""
    bank, concepts = context.bank, Concepts.of(context.graph)
    owners = np.concatenate([concepts.labels, bank["label"][bank.loose]])
    labels = np.union1d(owners, bank["label"][bank["label"] > 0])
    sums = concepts.vectors * concepts.counts[:, None].astype(np.float32)
    sums = np.vstack([sums, bank.embeddings(bank.loose)])
    return labels, group_sums(sums, labels.searchsorted(owners), len(labels))


@dataclass
class Refresh:
    """Encode the episodes again after the encoder has drifted, and move the concepts after them."""

    def __call__(self, context: Context) -> None:
        bank, graph = context.bank, context.graph
        if not context.model.trains_encoder or not bank["concept"].any():
            return
        rows = context.random.permutation(np.flatnonzero(bank["concept"]))
        rows = np.sort(rows[rank_in_group(bank["concept"][rows]) < _REFRESHED])
        ids, groups = np.unique(bank["concept"][rows], return_inverse=True)
        embeddings = bank.embeddings(rows)
        means, _, spreads = Clusters.of(embeddings, groups)

        # A concept with no episodes left drifts as the nearest one with episodes did.
        before = Concepts.of(graph, graph.concept_rows)
        known = before.ids.searchsorted(ids)
        guides = squared_distances(before.vectors, before.vectors[known]).argmin(axis=1)
        guides[known] = np.arange(len(ids))
        context.move_concepts(before.ids, before.vectors + (means - before.vectors[known])[guides])
        graph.nodes.set(graph.nodes.rows(ids), spread=spreads)
        deviations, freedom = embeddings - means[groups], len(rows) - len(ids)
        graph.covariance = graph.covariance.emptied().updated(deviations, freedom)
