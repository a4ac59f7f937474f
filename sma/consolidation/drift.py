"""Training the encoder, and keeping the graph in step with it. Idle when the encoder is frozen."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sma._utils.arrays import group_means, rank_in_group
from sma._utils.settings import at_least, within
from sma._utils.tensors import descend, squared_distances
from sma.consolidation.context import Context
from sma.consolidation.sampling import choose
from sma.encoders.layers import distort
from sma.encoders.networks import image_shape
from sma.semantic.covariance import Covariance
from sma.storage.state import Array
from sma.storage.weights import training


@dataclass
class Represent:
    """Train the encoder's network on real episodes, to tell their labels apart by cosine.

    Attributes:
        passes: How many episodes are replayed for each new one.
        batch_size: Of one step.
        learning_rate: Adam's, at its peak.
        new_share: The part of each batch that is new. The rest is drawn from the whole bank.
        sharpness: Logits for a cosine of 1.
        distortion: How far images are shifted, turned and sheared at random.
        warmup: The part of the steps over which the learning rate rises.
    """

    passes: float = 12.0
    batch_size: int = 64
    learning_rate: float = 0.005
    new_share: float = 0.2
    sharpness: float = 16.0
    distortion: float = 0.12
    warmup: float = 0.1

    def __post_init__(self) -> None:
        within(self, passes=at_least(0), batch_size=at_least(2), learning_rate=at_least(0))
        within(self, new_share=(0, 1), sharpness=at_least(0), distortion=(0, 1), warmup=(0, 1))

    def __call__(self, context: Context) -> None:
        bank, model, random = context.bank, context.model, context.random
        new = bank.pending[bank["label"][bank.pending] > 0]
        if not model.trains_encoder or not len(new):
            return
        rows = np.flatnonzero(bank["label"])
        if not (weights := context.replay_weights(rows)).any():
            return
        own = weights[np.searchsorted(rows, new)]
        new_rows, new_weights = (new, own) if own.any() else (rows, weights)
        labels, head = _label_directions(context)
        head.requires_grad_()
        optimiser = torch.optim.Adam([head, *model.network.parameters()], fused=True)
        steps, fresh = (
            round(self.passes * len(new) / self.batch_size),
            self.new_share * self.batch_size,
        )
        shape = image_shape(model.shape) or model.shape
        bank.forget_index()
        with training(model.network):
            for step in range(steps):
                # A new optimiser's first steps are erratic, and the last should settle.
                ramp = min((step + 1) / (self.warmup * steps + 1), 1 - step / steps)
                optimiser.param_groups[0]["lr"] = self.learning_rate * ramp
                old = choose(random, rows, weights, self.batch_size - int(fresh))
                batch = np.concatenate([choose(random, new_rows, new_weights, int(fresh)), old])
                inputs = torch.as_tensor(bank.vectors(batch), device=model.device)
                inputs = distort(inputs.view(-1, *shape), self.distortion, "border")
                outputs = model.network(inputs.view(-1, *model.shape))
                logits = self.sharpness * F.normalize(outputs) @ F.normalize(head).T
                targets = torch.as_tensor(np.searchsorted(labels, bank["label"][batch]))
                descend(optimiser, F.cross_entropy(logits, targets.to(model.device)))


def _label_directions(context: Context) -> tuple[Array, Tensor]:
    """Every label, and the direction of its mean: the graph stands in for a stored output layer."""
    bank, nodes = context.bank, context.graph.nodes
    rows = context.graph.concept_rows
    loose = np.flatnonzero((bank["label"] > 0) & (bank["concept"] == 0))
    sums = nodes.vectors(rows) * nodes["count"][rows, None].astype(np.float32)
    owners = np.concatenate([nodes["label"][rows], bank["label"][loose]])
    labels = np.union1d(owners, bank["label"])
    totals = np.zeros((len(labels), context.model.width), dtype=np.float32)
    parts = np.concatenate([sums, bank.embeddings(loose)])
    np.add.at(totals, np.searchsorted(labels, owners), parts)
    return labels, F.normalize(torch.as_tensor(totals, device=context.model.device))


@dataclass
class Refresh:
    """Encode the episodes again after the encoder has drifted, and move the concepts after them.

    Attributes:
        most: The most episodes of one concept that are encoded, or None for all.
    """

    most: int | None = 64

    def __post_init__(self) -> None:
        within(self, most=at_least(1))

    def __call__(self, context: Context) -> None:
        bank, graph, model = context.bank, context.graph, context.model
        if not model.trains_encoder or not len(rows := np.flatnonzero(bank["concept"])):
            return
        if self.most:
            rows = context.random.permutation(rows)
            rows = np.sort(rows[rank_in_group(bank["concept"][rows]) < self.most])
        ids, which, sizes = np.unique(
            bank["concept"][rows], return_inverse=True, return_counts=True
        )
        embeddings = bank.embeddings(rows)
        means = group_means(embeddings, which)

        # A concept with no episodes left drifts as the nearest one with episodes did.
        everyone = graph.nodes["id"][graph.concept_rows]
        before, known = graph.nodes.vectors(graph.concept_rows), np.searchsorted(everyone, ids)
        gaps = squared_distances(torch.from_numpy(before), torch.from_numpy(before[known]))
        guides = gaps.argmin(1).numpy()
        guides[known] = np.arange(len(ids))
        context.move_concepts(everyone, before + (means - before[known])[guides])

        deviations = embeddings - means[which]
        scatter = np.bincount(which, np.square(deviations).sum(axis=1))
        graph.nodes.set(graph.nodes.rows(ids), spread=scatter / sizes)
        empty = Covariance(torch.zeros_like(graph.covariance.factor))
        freedom = len(rows) - len(ids)
        graph.covariance = empty.updated(torch.as_tensor(deviations, device=model.device), freedom)
