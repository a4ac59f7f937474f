"""Baselines that train a network on each task together with stored examples."""

from copy import deepcopy
from dataclasses import dataclass, field
from math import inf
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sma._utils.errors import require
from sma.consolidation.sampling import SAMPLERS
from sma.learners.base import Bits, Count, Share, Weight
from sma.learners.buffer import Keeps, Reservoir
from sma.learners.network import NetworkLearner, NetworkSettings
from sma.learners.sampling import Bank, Sampling
from sma.storage.state import Array, Log, state_bytes
from sma.storage.weights import round_to_half


@dataclass
class ReplaySettings(NetworkSettings):
    bits: Bits = 2  # For each coordinate of a stored example.
    capacity: Annotated[int | None, 1, inf] = None  # Examples; as many as fit, unless given.
    replayed: Count = 128  # Stored examples added to each batch.
    entropy_coded: bool = False  # Whether stored images are.
    balanced: bool = False  # Store as many examples of each label, rather than a uniform sample.
    sampler: str = "uniform"  # It says how often each stored example is replayed.
    sampler_settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sampler, self.sampler_settings = SAMPLERS.complete(self.sampler, self.sampler_settings)


class Replay(NetworkLearner):
    """Adds to each batch examples from a uniform sample of the past (Chaudhry et al. 2019)."""

    Settings: ClassVar[type] = ReplaySettings
    settings: ReplaySettings
    kept: ClassVar[tuple[str, ...]] = ("network", "sampling", "buffer")
    logit_bits = 0  # With more, each stored example keeps its logits.

    def build(self) -> None:
        super().build()
        settings, self.sampling = self.settings, None
        if settings.sampler != "uniform":
            # A subclass with a loss of its own draws its examples in its own way.
            require(type(self).loss is Replay.loss, f"{type(self).__name__} takes no sampler.")
            self.sampling = Sampling(settings.sampler, settings.sampler_settings)
        keeps: Keeps = "random" if settings.balanced else "uniform"
        self.buffer = Reservoir(self, self._model_bytes(), keeps, self.logit_bits)

    def _model_bytes(self) -> int:
        return state_bytes(self.state_of(name for name in self.kept if name != "buffer"))

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        if len(self.buffer) and len(rows := self._replayed_rows(inputs, targets)):
            old_inputs, old_targets = self.buffer.read(rows)
            inputs, targets = torch.cat([inputs, old_inputs]), torch.cat([targets, old_targets])
        return F.cross_entropy(self.logits(inputs), targets)

    def _replayed_rows(self, inputs: Tensor, targets: Tensor) -> Array:
        if self.sampling is None:
            return self.buffer.draw(self.settings.replayed)
        bank = Bank(self.buffer)
        return self.sampling.draw(self.settings.replayed, self, bank, (inputs, targets))

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        super().fit(inputs, targets)
        self.derive()
        self.remember(inputs, targets)

    def derive(self) -> None:
        if self.sampling:  # Its state may have grown, and the examples then make room.
            self.buffer.reserved = self._model_bytes()

    def remember(self, inputs: Tensor, targets: Tensor) -> None:
        self.buffer.add(inputs, targets)

    @property
    def nbytes(self) -> int:
        return self.buffer.nbytes + self.vocabulary.nbytes + 8

    def trained_counts(self) -> Array | None:
        return self.buffer.counts

    def take_log(self) -> Log:
        return self.sampling.take_log() if self.sampling else {}


@dataclass
class CosineReplaySettings(ReplaySettings):
    network: str = "none"
    head: str = "cosine"


class CosineReplay(Replay):
    """Replay with one prototype for each label, compared by cosine."""

    Settings = CosineReplaySettings


@dataclass
class DERSettings(ReplaySettings):
    alpha: Weight = 0.1
    beta: Annotated[float | None, 0, inf] = 1.0  # With None, every example weighs alike.
    logit_bits: Bits = 3
    online: bool = False  # Store each batch as it is trained on, not each task when it ends.

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.epochs == 1 or not self.online, "derpp.online needs epochs=1.")


class DERPlusPlus(Replay):
    """Replay that holds stored examples to the logits that they had (Buzzega et al. 2020).

    loss = CE(new) + alpha MSE(logits, stored logits) + beta CE(stored), on two separate draws.
    With alpha = 0 no logits are stored, and with beta = None too it is plain replay.
    """

    Settings = DERSettings
    settings: DERSettings

    def build(self) -> None:
        self.logit_bits = self.settings.logit_bits if self.settings.alpha else 0
        super().build()

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        loss = self._loss(inputs, targets)
        if self.settings.online:
            self._store(inputs, targets)
        return loss

    def _loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        if not len(self.buffer):
            return F.cross_entropy(self.logits(inputs), targets)
        alpha, beta, replayed = self.settings.alpha, self.settings.beta, self.settings.replayed
        rows = self.buffer.draw(replayed * (2 if alpha else 1))
        old_inputs, old_targets = self.buffer.read(rows)
        new, old = self.logits(torch.cat([inputs, old_inputs])).split([len(inputs), len(rows)])
        new_loss = F.cross_entropy(new, targets)
        old_loss = F.cross_entropy(old[-replayed:], old_targets[-replayed:])
        if beta is None:
            loss = new_loss.lerp(old_loss, replayed / (replayed + len(inputs)))
        else:
            loss = new_loss + beta * old_loss
        if alpha:
            stored = self.buffer.logits(rows[:replayed])[:, : self.outputs]
            loss += alpha * F.mse_loss(old[:replayed], stored)
        return loss

    def remember(self, inputs: Tensor, targets: Tensor) -> None:
        if not self.settings.online:
            self._store(inputs, targets)

    @torch.no_grad()
    def _store(self, inputs: Tensor, targets: Tensor) -> None:
        logits = torch.cat([self.scores(chunk) for chunk in inputs.split(1024)])
        self.buffer.add(inputs, targets, logits if self.logit_bits else None)


@dataclass
class CLSERSettings(CosineReplaySettings):
    consistency: Weight = 0.1
    decay: Annotated[float | None, 0, 1] = 0.95
    plastic_rate: Share = 1.0  # The chance that a step updates the plastic average.
    stable_rate: Share = 0.9


class CLSER(Replay):
    """Replay with a plastic and a stable moving average of the network (Arani et al. 2022).

    On stored examples the network is held to the logits of whichever average is surer of the
    true label. The stable one predicts. All three count towards the budget.
    With decay = None there are no averages, and it is plain replay.
    """

    Settings = CLSERSettings
    settings: CLSERSettings
    kept = (*Replay.kept, "averages", "steps")

    def build(self) -> None:
        self.averages, self.steps = nn.ModuleList(), np.zeros(0, np.int64)
        super().build()
        if self.settings.decay is not None:
            self.averages.extend(deepcopy(self.network) for _ in range(2))
            self.steps = np.zeros(1, np.int64)
            self.buffer.reserved = self._model_bytes()
            self.room(self.buffer.reserved)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        if not (len(self.buffer) and self.averages):
            return super().loss(inputs, targets)
        old_inputs, old_targets = self.buffer.read(self.buffer.draw(self.settings.replayed))
        logits = self.logits(torch.cat([inputs, old_inputs]))
        with torch.no_grad():
            plastic, stable = (net(old_inputs)[:, : self.outputs] for net in self.averages)
            doubts = [F.cross_entropy(z, old_targets, reduction="none") for z in (plastic, stable)]
            taught = torch.where((doubts[0] < doubts[1])[:, None], plastic, stable)
        fit = F.cross_entropy(logits, torch.cat([targets, old_targets]))
        return fit + self.settings.consistency * F.mse_loss(logits[len(inputs) :], taught)

    @torch.no_grad()
    def after_step(self) -> None:
        if self.settings.decay is None:
            return
        self.steps += 1
        decay = min(1 - 1 / int(self.steps[0]), self.settings.decay)
        rates = self.settings.plastic_rate, self.settings.stable_rate
        for average, rate in zip(self.averages, rates, strict=True):
            if torch.rand(()) < rate:
                for old, new in zip(_floats(average), _floats(self.network), strict=True):
                    old.lerp_(new, 1 - decay)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        super().fit(inputs, targets)
        round_to_half(self.averages)

    def scores(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.averages[1](inputs) if self.averages else super().scores(inputs)
        return outputs


def _floats(network: nn.Module) -> list[Tensor]:
    return [t for t in (*network.parameters(), *network.buffers()) if t.is_floating_point()]


class ERACE(Replay):
    """Replay in which new examples compete only among their batch's labels (Caccia et al. 2022).

    So they never push an old label down: loss = CE(new, among its labels) + CE(replayed).

    Only replayed examples teach all labels apart, and the paper's buffer fills as a task goes on.
    Here a task is stored when it ends. So the replayed batch also draws on the task, in proportion
    to its part of the stream.
    """

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self._task = inputs, targets
        super().fit(inputs, targets)
        del self._task

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        old_inputs, old_targets = self._replayed()
        logits = self.logits(torch.cat([inputs, old_inputs]))
        present, positions = targets.unique(return_inverse=True)
        new = F.cross_entropy(logits[: len(inputs), present], positions)
        return new + F.cross_entropy(logits[len(inputs) :], old_targets)

    def _replayed(self) -> tuple[Tensor, Tensor]:
        (inputs, targets), count = self._task, self.settings.replayed
        if not len(self.buffer):
            rows = torch.randint(len(inputs), (count,))
            return inputs[rows], targets[rows]
        places = torch.randint(len(inputs) + self.buffer.examples.last_id, (count,))
        rows = places[places < len(inputs)]
        old_inputs, old_targets = self.buffer.read(self.buffer.draw(count - len(rows)))
        return torch.cat([inputs[rows], old_inputs]), torch.cat([targets[rows], old_targets])
