"""The core of a memory of labels: the shared one, with the parts that classify."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from sma._utils.arrays import seeded
from sma._utils.errors import require
from sma.consolidation.context import NO_IDS
from sma.consolidation.reconsolidate import Reconsolidate
from sma.consolidation.sampling import SAMPLERS
from sma.encoders.layers import build_network
from sma.encoders.networks import chosen_network
from sma.encoders.units import Units
from sma.episodic.bank import EpisodicBank, ImageBank
from sma.forgetting.exemplars import crowds, thin
from sma.memory.core import Core
from sma.memory.rescaling import rescale
from sma.memory.settings import MemorySettings
from sma.prediction.gnn import build_gnn
from sma.prediction.model import Model
from sma.prediction.readout import READOUTS, Learned
from sma.prediction.settings import EPISODE_KINDS
from sma.prediction.view import View
from sma.storage.codec import MAX_BITS, ExactCodec, codec_for
from sma.storage.state import Array, State, module_state, nest, part

# A budget with room for this many episodes at 8 bits is not tight. What stored codes mean depends
# on this, so a change needs a new file format.
_AMPLE = 2**16
_ROW_BITS, _NARROWEST_BITS = 96, 6
_UNITS_SHARE = 0.05  # Of the budget: the most that standardising the columns may take.


class ClassifierCore(Core[Model]):
    """A memory of inputs of one `shape`."""

    settings: MemorySettings

    def __init__(
        self,
        shape: tuple[int, ...],
        budget: int | None,
        settings: MemorySettings,
        seed: int,
        device: torch.device,
    ) -> None:
        with seeded(seed):
            model = _build_model(shape, budget, settings, device)
        units = Units.blank(model.width)
        affordable = budget is None or units.nbytes <= _UNITS_SHARE * budget
        if settings.standardise and affordable and len(shape) == 1 and not model.trains_encoder:
            model.units = units
            settings = _with_floor(settings, model.width)
        if not settings.keep_episodes:
            model.kinds, model.keeps_episodes = model.kinds.difference(EPISODE_KINDS), False
        super().__init__(
            model,
            model.width,
            budget,
            settings,
            seed,
            device,
            model.parts,
            {"residuals": model.residuals},
            model.units.nbytes,
        )
        self.shape, nodes = shape, self.graph.nodes
        self._limits = settings.exemplars, settings.label_exemplars
        if any(self._limits):
            require(
                budget is None and settings.bits == MAX_BITS,
                "Exemplars are stored uncompressed: give budget=None, and leave bits alone.",
            )
            embed = model.embed if model.trains_encoder else None
            self.bank = EpisodicBank(ExactCodec(math.prod(shape)), embed=embed, device=device)
        elif model.trains_encoder:
            codec = codec_for(shape)
            coded = len(shape) > 1 and self.graph.allowance < _AMPLE * codec.width
            kind = ImageBank if coded and settings.entropy_coded else EpisodicBank
            self.bank = kind(codec, embed=model.embed, device=device)
        # An anchor that moves has its episodes coded again, which only a tight budget repays.
        elif settings.anchored and self.graph.allowance < _tight(model.width, settings):
            self.bank = EpisodicBank(nodes.codec, nodes, device=device)
        elif len(model.units) == len(self.graph.covariance.factor) > 0:
            nodes.exact = int(settings.graph.share * self.graph.allowance) // (2 * model.width)
        self.states["repeats"] = {}
        self._view: View | None = None
        self._awaits_training = model.trains_encoder and "represent" not in settings.all_rules

    @property
    def view(self) -> View:
        self._view = self._view or View(self.bank, self.graph, self.model)
        return self._view

    def _outdate(self) -> None:
        self._view = None

    def observe(
        self,
        inputs: Array,
        labels: Array,
        texts: Sequence[str] | None,
        pinned: bool,
        notes: Sequence[str] | None = None,
        **columns: Array,
    ) -> Array:
        return super().observe(self.standardised(inputs), labels, texts, pinned, notes, **columns)

    def end_batch(self, first_id: int) -> None:
        """The episodes from this id on were one batch, which can be judged only as a whole."""
        if not self.bank["label"][self.bank["id"].searchsorted(first_id) :].any():
            return
        self._outdate()
        self.bank.note_batch(first_id)
        if isinstance(rule := self.rules.get("reconsolidate"), Reconsolidate):
            with self._calling("rules.reconsolidate", len(self.rules), first_id) as context:
                rule.after_batch(context, first_id)
        self.fit_budget()

    def _overflows(self) -> bool:
        return super()._overflows() or any(crowds(self.bank, *self._limits))

    def fit_budget(self) -> None:
        if not any(crowds(self.bank, *self._limits)):
            super().fit_budget()
        elif len(self.bank.pending):
            self.consolidate()
        else:
            self._outdate()
            importance = self._importance(self.bank, self.graph)
            priorities = self._priorities(importance).reshape(len(self.bank), -1)[:, 0]
            self.evictions += thin(
                self.bank, *self._limits, priorities, importance, self.settings.forgetting
            )

    def standardised(self, inputs: Array) -> Array:
        """In the memory's units, which first adapt to them."""
        if not (units := self.model.units.updated(inputs)).maps_as(self.model.units):
            rescale(self.context(), units)
        self.model.units = units
        return units(inputs)

    def _own_state(self) -> State:
        return super()._own_state() | nest(units=self.model.units.state())

    def restore(self, state: State) -> None:
        # Format 1 has a GNN that had another job, and no readout: those two start afresh.
        if isinstance(self.model.readout, Learned) and not part(state, "model.readout"):
            fresh = nest(model=self.weights.state())
            state = {name: own for name, own in state.items() if not name.startswith("model.gnn.")}
            state = fresh | state
        super().restore(state)
        self.model.units = Units.restored(part(state, "units"))
        self.bank.searched_as = self.model.units.offsets

    def consolidate(self, revisit: Array = NO_IDS) -> None:
        """Any rule may train the network, so only its weights tell whether one has."""
        if not self.model.trains_encoder:
            super().consolidate(revisit)
            return
        labelled = self.bank["label"][self.bank.pending].any()
        before = module_state(self.model.network)
        super().consolidate(revisit)
        after = module_state(self.model.network)
        if not all(np.array_equal(before[name], after[name]) for name in before):
            self._awaits_training = False
            self.bank.forget_index()
        elif self._awaits_training and labelled:
            self._awaits_training = False
            warnings.warn(
                f"No rule has trained the network {self.settings.network}, since `rules` leaves "
                "out represent. To keep the default rules, give your own as extra_rules.",
                stacklevel=2,
            )


def _with_floor(settings: MemorySettings, width: int) -> MemorySettings:
    """A narrow vector's bits cost less than the rest of its row, so it merges before it blurs."""
    fewest = min(_ROW_BITS // width, _NARROWEST_BITS, settings.bits)
    if fewest <= settings.forgetting.fewest_bits:
        return settings
    return replace(settings, forgetting=replace(settings.forgetting, fewest_bits=fewest))


def _tight(width: int, settings: MemorySettings) -> int:
    """Standardised vectors are already centred, and so gain less from an anchor."""
    return _AMPLE // 4 * width if settings.standardise else _AMPLE * max(width, 64)


def _build_model(
    shape: tuple[int, ...], budget: int | None, settings: MemorySettings, device: torch.device
) -> Model:
    trainable = settings.keep_episodes and {"represent", "refresh"} <= set(settings.all_rules)
    name = chosen_network(settings.network, budget, trainable)
    network, width = build_network(name, shape, settings.network_settings)
    parts = {
        "network": network,
        "gnn": build_gnn(settings.gnn, settings.gnn_settings),
        "readout": READOUTS.build_callable(
            settings.readout.name,
            settings.readout_settings,
            width=width,
            sharpness=settings.readout.sharpness_at(width),
        ),
        "sampler": SAMPLERS.build_callable(settings.sampler, settings.sampler_settings),
    }
    for own in parts.values():
        if isinstance(own, torch.nn.Module):
            own.to(device).eval()
    return Model(
        parts, shape, width, settings.readout, device, settings.novelty, settings.gnn_edges
    )
