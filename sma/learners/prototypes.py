"""Class means that use descriptions, parents and unlabelled rows, as a rival to SMA."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sma.learners.base import Ranged, Weight
from sma.learners.baseline import BuiltIn
from sma.storage.state import Array


@dataclass
class PrototypeSettings(Ranged):
    name_worth: Annotated[float, 0.01, inf] = 2.0  # In examples.
    slope: float = 0.5  # Of a centre against its description.
    kinship: float = 0.5  # The part of its siblings' departure that a described label shares.
    bonus: float = 0.1  # Added to the cosine of a label that has one example's worth.
    rounds: Annotated[int, 0, inf] = 5  # Of soft k-means (Ren and others, 2018).
    sharpness: float = 30.0  # Of its assignments.
    pool_weight: Weight = 0.1  # What an unlabelled row counts for.


class Prototypes(BuiltIn):
    """Nearest mean by centred cosine. It keeps every unlabelled row exactly, and has no budget."""

    Settings = PrototypeSettings
    settings: PrototypeSettings
    budgeted = False
    one_pass = True
    kept = ("sums", "names", "counts", "parents", "pool")

    def build(self) -> None:
        labels, width = self.setup.labels, self.setup.width
        self.sums, self.names = torch.zeros(2, labels, width, device=self.device)
        self.counts, self.parents = torch.zeros(2, labels, 1, device=self.device)
        self.pool = torch.zeros(0, width, device=self.device)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self.sums.index_add_(0, targets, inputs.flatten(1))
        self.counts.index_add_(0, targets, torch.ones_like(inputs.flatten(1)[:, :1]))

    def describe(self, vectors: Array, parents: Mapping[int, int]) -> None:
        labels: list[Any] = list(range(self.setup.labels))
        self.vocabulary = self.vocabulary.extended(labels)
        rows = self.vocabulary.numbers(labels)
        self.names[rows] = torch.as_tensor(vectors[: len(rows)], device=self.device)
        self.parents[rows, 0] = self.parents.new_tensor([parents.get(n, 0) for n in labels])

    def learn_unlabelled(self, inputs: Array) -> None:
        self.pool = torch.cat([self.pool, torch.tensor(inputs, device=self.device).flatten(1)])

    def scores(self, inputs: Tensor) -> Tensor:
        settings, pool, known = self.settings, self.pool, self.known
        sums, names, counts = self.sums[:known], self.names[:known], self.counts[:known]
        parents = self.parents[:known]
        taught, means = counts[:, 0] > 0, sums / counts.clamp_min(1)
        origin = means[taught].mean(0).nan_to_num()
        sums = sums - counts * origin
        if names.any():
            expected = settings.slope * (names - names[taught].mean(0).nan_to_num())
            siblings = ((parents == parents.T) & (parents > 0) & taught).float().fill_diagonal_(0)
            departures = siblings @ (means - origin - expected) / (siblings.sum(1, True) + 1)
            sums = sums + settings.name_worth * (expected + settings.kinship * departures)
            counts = counts + settings.name_worth
        centres, worth = sums, counts
        for _ in range(settings.rounds * bool(len(pool))):
            cosines = F.normalize(pool - origin) @ F.normalize(centres).T
            shares = settings.pool_weight * (settings.sharpness * cosines).softmax(1).T
            centres, worth = sums + shares @ (pool - origin), counts + shares.sum(1, True)
        cosines = F.normalize(inputs.flatten(1) - origin) @ F.normalize(centres).T
        return cosines.add(settings.bonus / worth.T)

    @property
    def nbytes(self) -> int:
        return sum(getattr(self, name).nbytes for name in self.kept) + self.vocabulary.nbytes + 8
