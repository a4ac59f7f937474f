"""Class means that use descriptions, parents and unlabelled rows, as a rival to SMA."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sma._utils.settings import at_least, within
from sma.learners.baseline import Baseline
from sma.storage.modules import to_array
from sma.storage.state import Array, State


@dataclass
class PrototypeSettings:
    name_worth: float = 2.0  # In examples.
    slope: float = 0.5  # Of a centre against its description.
    kinship: float = 0.5  # The part of its siblings' departure that a described label shares.
    bonus: float = 0.1  # Added to the cosine of a label that has one example's worth.
    rounds: int = 5  # Of soft k-means (Ren and others, 2018).
    sharpness: float = 30.0  # Of its assignments.
    pool_weight: float = 0.1  # What an unlabelled row counts for.

    def __post_init__(self) -> None:
        within(self, name_worth=at_least(0.01), rounds=at_least(0), pool_weight=at_least(0))


class Prototypes(Baseline):
    """Nearest mean by centred cosine. It keeps every unlabelled row exactly, and has no budget."""

    Settings = PrototypeSettings
    settings: PrototypeSettings
    budgeted = False
    one_pass = True

    def build(self) -> None:
        labels, width = self.setup.labels, self.setup.width
        shapes = {"sums": (labels, width), "names": (labels, width), "pool": (0, width)}
        shapes |= {"counts": (labels, 1), "parents": (labels, 1)}
        self.load({name: np.zeros(shape, np.float32) for name, shape in shapes.items()})

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self._kept["sums"].index_add_(0, targets, inputs.flatten(1))
        self._kept["counts"].index_add_(0, targets, torch.ones_like(inputs.flatten(1)[:, :1]))

    def describe(self, vectors: Array, parents: Mapping[int, int]) -> None:
        labels = range(self.setup.labels)
        self.vocabulary = self.vocabulary.extended(list(labels))
        rows = self.vocabulary.numbers(list(labels))
        self._kept["names"][rows] = torch.as_tensor(vectors[: len(rows)], device=self.device)
        own = torch.tensor([parents.get(label, 0) for label in labels], device=self.device)
        self._kept["parents"][rows, 0] = own.float()

    def learn_unlabelled(self, inputs: Array) -> None:
        self._pool.append(torch.tensor(inputs, device=self.device).flatten(1))

    def scores(self, inputs: Tensor) -> Tensor:
        settings, pool = self.settings, torch.cat(self._pool)
        sums, names, counts, parents = (
            self._kept[name][: self.known] for name in ("sums", "names", "counts", "parents")
        )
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
        return cosines + settings.bonus / worth.T

    @property
    def nbytes(self) -> int:
        own = sum(own.nbytes for own in (*self._kept.values(), *self._pool))
        return own + self.vocabulary.nbytes + 8

    def arrays(self) -> State:
        kept = self._kept | {"pool": torch.cat(self._pool)}
        return {name: to_array(own) for name, own in kept.items()}

    def load(self, arrays: State) -> None:
        self._kept = {name: torch.tensor(own, device=self.device) for name, own in arrays.items()}
        self._pool = [self._kept.pop("pool")]
