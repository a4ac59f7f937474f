"""Replay using memory indexing, REMIND (Hayes et al. 2020)."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster.vq import kmeans2, vq
from torch import Tensor

from sma._utils.arrays import fixed_chance
from sma.learners.base import Bits, Count, Weight
from sma.learners.buffer import best_first
from sma.learners.network import NetworkLearner, NetworkSettings
from sma.storage.state import Array, State, nest, part, state_bytes
from sma.storage.table import Table
from sma.storage.weights import to_array


@dataclass
class REMINDSettings(NetworkSettings):
    network: str = "none"
    head: str = "cosine"
    replayed: Count = 128  # Stored examples added to each batch.
    mixup: Weight = 0.1  # Two stored examples are mixed by a draw from Beta(mixup, mixup).
    span: Count = 4  # The coordinates that one code stands for.
    code_bits: Bits = 8


class REMIND(NetworkLearner):
    """Replays product-quantised features, mixed in pairs, and drops those of the fullest label.

    The paper fits the quantiser to a large first task. Here examples stay as they are until they
    fill the budget, and it is fitted to those. Under a budget of exemplars it is never needed.
    """

    Settings = REMINDSettings
    settings: REMINDSettings

    def build(self) -> None:
        super().build()
        span, bits = self.settings.span, self.settings.code_bits
        self.quantiser = ProductQuantiser(self.setup.width, span, bits)
        self._network_bytes = state_bytes(super().arrays())
        self.room(self._network_bytes + self.quantiser.trained_bytes + self.setup.width + 64)
        self._start_table()

    def _start_table(self) -> None:
        self.stored = Table(label=int)
        self.stored.declare("code", np.uint8, (self.quantiser.width,))

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        if not len(self.stored):
            return super().loss(inputs, targets)
        mixup, count = self.settings.mixup, self.settings.replayed
        (first, first_labels), (second, second_labels) = self._draw(count), self._draw(count)
        shares = torch.distributions.Beta(mixup, mixup).sample((count,)) if mixup else torch.ones(1)
        shares = shares.to(self.device)
        mixed = second.lerp(first, shares[:, None]).view(-1, *self.setup.shape)
        new, old = self.logits(torch.cat([inputs, mixed])).split([len(inputs), count])
        errors = [F.cross_entropy(old, y, reduction="none") for y in (second_labels, first_labels)]
        total = F.cross_entropy(new, targets, reduction="sum")
        total = total + errors[0].lerp(errors[1], shares).sum()
        return total / (len(inputs) + count)

    def _draw(self, count: int) -> tuple[Tensor, Tensor]:
        rows = torch.randint(len(self.stored), (count,)).numpy()
        new = np.unique(rows[~self._decoded[rows]])
        self._vectors[new] = self.quantiser.decode(self.stored["code"][new])
        self._decoded[new] = True
        labels = torch.tensor(self.stored["label"][rows], device=self.device)
        return torch.as_tensor(self._vectors[rows], device=self.device), labels

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self._vectors = np.empty((len(self.stored), self.setup.width), np.float32)
        self._decoded = np.zeros(len(self.stored), dtype=bool)
        super().fit(inputs, targets)
        codes = self.quantiser.encode(to_array(inputs.flatten(1)))
        self.stored.append(len(inputs), label=to_array(targets), code=codes)
        if self._capacity() < len(self.stored) and not self.quantiser.trained:
            vectors, labels = self.quantiser.decode(self.stored["code"]), self.stored["label"]
            self.quantiser.train(vectors, self.setup.seed)
            self._start_table()
            self.stored.append(len(labels), label=labels, code=self.quantiser.encode(vectors))
        lots = fixed_chance(np.arange(len(self.stored)), self.setup.seed + self.calls)
        kept = best_first(self.stored["label"], lots, "random", self.setup)[: self._capacity()]
        self.stored.remove(np.bincount(kept, minlength=len(self.stored)) == 0)

    def _capacity(self) -> int:
        spare = self.room(self._network_bytes + self.quantiser.centroids.nbytes + 8)
        return int(min(spare, 2**62) // self.stored.row_bytes)

    def sizes(self) -> dict[str, int]:
        return {"episodes": len(self.stored), "episode_bytes": self.stored.nbytes}

    def arrays(self) -> State:
        parts = nest(network=super().arrays(), stored=self.stored.state())
        return parts | {"centroids": self.quantiser.centroids}

    def load(self, arrays: State) -> None:
        super().load(part(arrays, "network"))
        self.quantiser.centroids = arrays["centroids"]
        self._start_table()
        self.stored.restore(part(arrays, "stored"))


class ProductQuantiser:
    """Codes each `span` coordinates as the nearest of 2^`bits` centroids (Jegou et al. 2011).

    Until it is trained, a vector's code is its own bytes. FAISS has such a quantiser, but may crash
    beside torch on macOS.
    """

    def __init__(self, numbers: int, span: int, bits: int) -> None:
        self._numbers, self._span, self._bits = numbers, span, bits
        self._parts = -(-numbers // span)
        self.trained_bytes = 2 * self._parts * span * 2**bits
        self.centroids = np.zeros((0, 2**bits, span), np.float16)

    @property
    def trained(self) -> bool:
        return bool(len(self.centroids))

    @property
    def width(self) -> int:
        """The bytes of one code."""
        return -(-self._parts * self._bits // 8) if self.trained else 4 * self._numbers

    def train(self, vectors: Array, seed: int) -> None:
        random, centroids = np.random.default_rng(seed), []
        for points in self._split(vectors):
            # Equal starts, which sparse vectors and images are full of, would waste their codes.
            distinct = random.permutation(np.unique(points, axis=0))
            starts = np.resize(distinct, self.centroids.shape[1:])
            with warnings.catch_warnings(action="ignore"):  # About empty clusters.
                centroids.append(kmeans2(points, starts, minit="matrix")[0])
        self.centroids = np.array(centroids, dtype=np.float16)

    def encode(self, vectors: Array) -> Array:
        if not self.trained:
            return np.ascontiguousarray(vectors, dtype="<f4").view(np.uint8)
        pairs = zip(self._split(vectors), self.centroids.astype(np.float32), strict=True)
        nearest = np.stack([vq(*pair)[0] for pair in pairs], axis=1).astype(np.uint8)
        bits = np.unpackbits(nearest[:, :, None], axis=2, count=self._bits, bitorder="little")
        return np.packbits(bits.reshape(len(vectors), -1), axis=1)

    def decode(self, codes: Array) -> Array:
        if not self.trained:
            return codes.copy().view("<f4")
        bits = np.unpackbits(codes, axis=1, count=self._parts * self._bits)
        nearest = bits.reshape(len(codes), self._parts, self._bits) @ (1 << np.arange(self._bits))
        vectors = self.centroids.astype(np.float32)[np.arange(self._parts), nearest]
        return np.asarray(vectors.reshape(len(codes), self._parts * self._span)[:, : self._numbers])

    def _split(self, vectors: Array) -> Array:
        """[parts, n, span]."""
        padded = np.pad(vectors, ((0, 0), (0, self._parts * self._span - self._numbers)))
        return padded.reshape(len(vectors), self._parts, self._span).swapaxes(0, 1)
