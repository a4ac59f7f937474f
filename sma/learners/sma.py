"""`SyntheticMemory` as a learner."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sma._utils.errors import SMAError
from sma.encoders.layout import Embedded
from sma.learners.base import Learner, Setup
from sma.memory.settings import MemorySettings
from sma.memory.synthetic import SyntheticMemory
from sma.storage.state import Array, Label, Log, State, part, state_bytes


class SMA(Learner):
    """Sees each example once, and is never told that a task has ended."""

    Settings = MemorySettings
    feeding = "batches"
    reads_texts = True

    def __init__(self, setup: Setup, settings: MemorySettings) -> None:
        super().__init__(setup, settings)
        given = asdict(settings)
        if setup.exemplars or setup.label_exemplars:
            # An exemplar is one real example, which a gist is not.
            given["forgetting"]["gists"] = False
            given |= {"exemplars": setup.exemplars, "label_exemplars": setup.label_exemplars}
        self.memory = SyntheticMemory(
            setup.budget, encoder="identity", device=setup.device, seed=setup.seed, **given
        )
        self.memory.reserve(setup.shape, setup.labels)

    def learn(self, inputs: Any, labels: Any) -> None:
        self.memory.observe(inputs, labels)

    def predict(self, inputs: Any) -> Array:
        return self.memory.predict(inputs)

    def probabilities(self, inputs: Any) -> tuple[list[Label], Array]:
        return self.memory.labels, self.memory.predict_proba(inputs)

    def describe(self, vectors: Any, parents: Mapping[int, int]) -> None:
        if isinstance(vectors, Embedded):
            vectors = map(Embedded, vectors.vectors, vectors.texts)
        self.memory.describe(dict(enumerate(vectors)), parents=parents)

    def learn_unlabelled(self, inputs: Array) -> None:
        self.memory.observe(inputs)

    def strangeness(self, inputs: Any, abstain: float) -> tuple[Array, Array]:
        refused = [label is None for label in self.memory.predict(inputs, abstain=abstain)]
        return self.memory.strangeness(inputs), np.array(refused)

    def state(self) -> State:
        return self.memory.state()

    def restore(self, state: State) -> None:
        self.memory.restore(state)

    @property
    def nbytes(self) -> int:
        return self.memory.nbytes

    def themes(self) -> list[list[Label]]:
        return self.memory.themes()

    def backbone(self) -> Any:
        return self.memory.network

    def save_memory(self, path: Path, label_names: Sequence[str]) -> None:
        known = set(self.memory.labels)
        with suppress(SMAError):  # Where the budget cannot hold the names, the numbers stay.
            self.memory.rename({n: name for n, name in enumerate(label_names) if n in known})
        self.memory.save(path)

    def sizes(self) -> dict[str, int]:
        sizes = self.memory.sizes()
        if self.setup.exemplars or self.setup.label_exemplars:
            sizes["episode_bytes"] = state_bytes(part(self.state(), "bank"))
        return sizes

    def take_log(self) -> Log:
        return self.memory.take_log()
