"""Everything that is fitted to the stream: the units, the network, the residuals, the readout."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from sma._utils.errors import require
from sma.encoders.units import Units
from sma.prediction.mix import GATE, MIX, SUBSPACE_MIX, WIDE_MIX, Column, Mix
from sma.prediction.settings import ReadoutSettings
from sma.storage.codec import RotatedCodec
from sma.storage.state import Array, State, nest, part
from sma.storage.table import ALL_ROWS, VectorTable
from sma.storage.weights import Weights

T = TypeVar("T")

_WIDEST_POOLED = 128  # In fewer dimensions, clustering cuts up even a plain Gaussian.


class Residuals(VectorTable):
    """Each label's logistic regression on top of the centres, kept under its first `concept`."""

    def of(self, concept_ids: Array) -> Array:
        """The weights [n, d + 1], with the bias last. They are zero for the untrained."""
        weights = np.zeros((len(concept_ids), self.codec.width + 1), dtype=np.float32)
        _, places, rows = np.intersect1d(concept_ids, self["concept"], True, return_indices=True)
        weights[places, :-1], weights[places, -1] = self.vectors(rows), self["bias"][rows]
        return weights

    def put(self, concept_ids: Array, weights: Array, bits: int = 8) -> None:
        """Replace these concepts' `weights` [n, width + 1], which have the bias last."""
        shape = len(concept_ids), self.codec.width + 1
        require(weights.shape == shape, f"Residuals need weights {shape}, not {weights.shape}.")
        self.discard(concept_ids)
        self.add(weights[:, :-1], bits, concept=concept_ids, bias=weights[:, -1])

    def discard(self, concept_ids: Array) -> None:
        self.remove(np.isin(self["concept"], concept_ids))


@dataclass(eq=False, repr=False)
class Model(Weights):
    """With the bank and the graph, all that a prediction depends on.

    Attributes:
        units: The centre and the scale of each column.
        network: The trainable encoder, as a torch module. It only flattens if there is none.
        residuals: The table of each label's logistic regression.
        gate: The weights by which the built-in `readout` shortlists labels.
        mix: Those by which it settles a close call.
        evidence: Your own kinds of evidence, by name.
        message_weights: Those of the built-in GNN, in one array. It is empty until trained.
        gnn: Your GNN, or None.
    """

    shape: tuple[int, ...]  # Of one input.
    width: int  # Of an embedding.
    settings: ReadoutSettings
    extra_evidence: list[str]
    novelty: float  # That of the rule `abstract`, whose next step a prediction anticipates.
    keeps_episodes: bool
    learns_messages: bool  # Whether the built-in GNN is trained.
    gnn_edges: list[int]  # The kinds of edge that a user's GNN is given.
    gnn_training: tuple[int, float]  # Its steps and its learning rate, in each quiz.

    gnn = property(lambda self: self.parts.get("gnn"), lambda self, new: self.swap("gnn", new))
    readout = property(lambda self: self.parts["readout"])
    evidence = property(lambda self: part(self.parts, "evidence"))
    trains_encoder = property(lambda self: "network" in self.parts)

    def __post_init__(self) -> None:
        super().__init__()
        self.pools_concepts = self.width <= _WIDEST_POOLED
        # The logits for a factor of e in a squared distance, which tells less in few dimensions.
        self.sharpness = min(max(self.width / 2, 4), 20)
        self.units, self.device = Units.blank(0), "cpu"
        self.residuals = Residuals(RotatedCodec(self.width), concept=int, bias=np.float16)
        self.tables["residuals"], self.message_weights = self.residuals, np.zeros(0, np.float16)
        self.kinds = {*self.settings.evidence, *self.extra_evidence}  # The evidence that is heard.
        extra = {name: Column(name) for name in self.extra_evidence}
        loose = self.pools_concepts  # The best weights vary from one table to the next.
        self.gate = Mix(GATE, self.sharpness, loose)
        wide = SUBSPACE_MIX if self.keeps_episodes and "subspace" in self.kinds else WIDE_MIX
        self.mix = Mix((MIX if loose else wide) | extra, self.sharpness, loose)
        self.columns: Array | None = np.zeros(0, np.int64)  # A table's, or None for a bare array.
        self.categories: list[tuple[slice, Array]] = []  # Each one's places, and values' signs.
        self._cache: dict[Hashable, tuple[object, Any]] = {}

    @property
    def network(self) -> Any:
        from torch import nn

        return self.parts.get("network", nn.Flatten())

    @network.setter
    def network(self, network: Any) -> None:
        self.swap("network", network)

    @property
    def table_columns(self) -> Array:
        """The coordinates that rules may test: the `columns`, or all of an array that is a table.

        A wide array is taken for an embedding if its columns are all continuous and of one scale.
        """
        if self.columns is not None:
            return self.columns
        return np.arange(self.width if self.pools_concepts or self.units.are_uneven else 0)

    def embed(self, inputs: Array) -> Array:
        """Inputs [n, ...], flattened or not, to embeddings [n, width]."""
        if not self.trains_encoder or not len(inputs):
            return self.units(inputs.reshape(len(inputs), self.width))
        import torch

        with torch.no_grad():
            batches = torch.as_tensor(inputs).float().view(-1, *self.shape).split(256)
            outputs = torch.cat([self.network(batch.to(self.device)) for batch in batches])
        return np.asarray(torch.nn.functional.normalize(outputs).cpu())

    def cached(self, key: Hashable, depends_on: object, make: Callable[..., T], *given: Any) -> T:
        """What `make(*given)` gives. It is called again only when `depends_on` has changed."""
        if key not in self._cache or self._cache[key][0] != depends_on:
            self._cache[key] = depends_on, make(*given)
        return self._cache[key][1]  # type: ignore[no-any-return]

    def limit_cache(self, most: int) -> None:
        """Clear a cache of over `most` entries, where those of concepts that have gone pile up."""
        if len(self._cache) > most + 16:
            self.clear_cache()

    def clear_cache(self) -> None:
        self._cache.clear()

    @property
    def nbytes(self) -> int:
        return self.reserved + self.residuals.nbytes + self.message_weights.nbytes

    @property
    def reserved(self) -> int:
        mixes = self.gate.weights.nbytes + self.mix.weights.nbytes
        return int(super().reserved + self.units.nbytes + mixes)

    def state(self, rows: slice = ALL_ROWS) -> State:
        state = super().state() | nest(units=self.units.state())
        state |= nest(residuals=self.residuals.state(rows))
        if len(self.message_weights):
            state["messages"] = self.message_weights.copy()
        return state | {"gate": self.gate.weights.copy(), "mix": self.mix.weights.copy()}

    def restore(self, state: State) -> None:
        """A gate or a mix that the state lacks stays untrained."""
        super().restore(state)
        self.units = Units.restored(part(state, "units"))
        self.residuals.restore(part(state, "residuals"))
        self.gate.weights[:] = state.get("gate", self.gate.weights)
        self.mix.weights[:] = state.get("mix", self.mix.weights)
        self.message_weights = state.get("messages", self.message_weights[:0]).copy()
