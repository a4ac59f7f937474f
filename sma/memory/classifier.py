"""The engine of a memory of labels, put together from its settings."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from sma._utils.arrays import is_module, seeded
from sma._utils.errors import require
from sma._utils.names import short_name
from sma.consolidation import Abstract, Replay
from sma.consolidation.sampling import SAMPLERS
from sma.consolidation.upkeep import fit_capacity, rescale
from sma.encoders.networks import chosen_network, image_shape
from sma.encoders.units import Units
from sma.episodic.bank import EpisodicBank, ImageBank
from sma.memory.engine import Engine
from sma.memory.settings import MemorySettings
from sma.prediction.model import Model
from sma.prediction.readout import EVIDENCE, GNNS, READOUTS, Learned
from sma.prediction.settings import EPISODE_KINDS, MESSAGE_KINDS
from sma.prediction.view import View
from sma.storage.codec import MAX_BITS, ExactCodec, codec_for
from sma.storage.state import Array, Label, State
from sma.storage.table import ALL_ROWS

_AMPLE = 2**16  # A budget with room for this many episodes at 8 bits is not tight.
_COVARIANCE_RANK = 128  # The most directions that the shared covariance keeps.
_ROW_BITS, _NARROWEST_BITS = 96, 6  # A row's other columns; the highest floor of precision.
_MINED, _MINED_BITS = 2**14, 5  # With room for so many rows so finely, rules gain by no more.
_UNITS_SHARE = 0.05  # Of the budget: the most that standardising the columns may take.


class Classifier(Engine[Model]):
    """The engine for inputs of one `shape`. It is blank, or the one that had this `state`."""

    def __init__(
        self,
        shape: tuple[int, ...],
        budget: int | None,
        settings: MemorySettings,
        seed: int = 0,
        device: str = "cpu",
        state: State | None = None,
    ) -> None:
        model = _new_model(shape, budget, settings, seed, device)
        if len(model.units):
            settings = _with_finer_floor(settings, model, budget or 0)
        super().__init__(model, model, model.width, budget, settings, seed, _COVARIANCE_RANK)
        self.shape, self.limits = shape, (settings.exemplars, settings.label_exemplars)
        self._view: tuple[object, Any] = None, None

        graph, width, size = self.graph, model.width, math.prod(shape)
        embed = model.embed if model.trains_encoder else None
        if any(self.limits):
            advice = "Exemplars are stored uncompressed: give budget=None, and leave bits alone."
            require(budget is None and settings.bits == MAX_BITS, advice)
            self.bank = EpisodicBank(ExactCodec(size), None, embed, device)
        elif model.trains_encoder:
            coded = settings.entropy_coded and len(shape) > 1 and graph.allowance < _AMPLE * size
            coded = "bank.entropy_coded" in state if state else coded
            kind = ImageBank if coded else EpisodicBank
            self.bank = kind(codec_for(shape), None, embed, device)
        else:
            # An anchor that moves has its episodes coded again, which only a tight budget repays.
            # Standardised vectors are already centred, and so gain less from one.
            ample = _AMPLE // 4 * width if settings.standardise else _AMPLE * max(width, 64)
            anchored = "bank.anchored" in state if state else graph.allowance < ample
            anchors = graph.nodes if anchored else None
            self.bank = EpisodicBank(graph.nodes.codec, anchors, None, device)
            if not anchored and len(model.units) == len(graph.covariance.factor) > 0:
                graph.nodes.exact = int(settings.graph.share * graph.allowance) // (2 * width)
        if state:
            self.restore(state)
            self.bank.searched_as = model.units.offsets

    @property
    def view(self) -> View:
        """The memory as a query meets it. It is kept until the memory changes."""
        versions: list[object] = [table.version for table in self.tables.values()]
        versions += self.graph.covariance, self.graph.terms, self.graph.rules
        if self._view[0] != versions:
            self._view = versions, View.of(self.bank, self.graph, self.model)
        view: View = self._view[1]
        return view

    def clear_caches(self) -> None:
        self._view = None, None
        super().clear_caches()

    @property
    def names(self) -> list[Any]:
        """Each label at the number by which tables store it. 0 is None."""
        return [None, *self.vocabulary.labels]

    def used_labels(self, rows: Array | slice = ALL_ROWS) -> set[Label]:
        """The labels of all nodes, and of the episodes in `rows`."""
        uses = np.bincount(np.append(self.bank["label"][rows], self.graph.nodes["label"]))
        return {self.vocabulary.labels[number] for number in np.flatnonzero(uses[1:])}

    def resize(self, budget: int) -> None:
        """Live within another budget, as an engine that shares one must."""
        self.budget = budget
        self.graph.allow(budget - self.weights.reserved)
        fit_capacity(self.context())
        self.fit_graph()
        self.fit_budget()


def standardised(engine: Classifier, inputs: Array) -> Array:
    """The `inputs` in the memory's units, which first adapt to them."""
    units = engine.model.units.updated(inputs)
    if not units.maps_as(engine.model.units):
        rescale(engine.context(), units)
    engine.model.units = units
    return units(inputs)


def _with_finer_floor(settings: MemorySettings, model: Model, budget: int) -> MemorySettings:
    """A narrow vector's bits cost less than the rest of its row, so it merges before it blurs."""
    fewest = min(_ROW_BITS // model.width, _NARROWEST_BITS)
    if model.pools_concepts and budget > _MINED * (model.width * _MINED_BITS // 8 + 12):
        fewest = max(fewest, _MINED_BITS)
    fewest = max(min(fewest, settings.bits), settings.forgetting.fewest_bits)
    return replace(settings, forgetting=replace(settings.forgetting, fewest_bits=fewest))


def _new_model(
    shape: tuple[int, ...], budget: int | None, settings: MemorySettings, seed: int, device: str
) -> Model:
    parts: dict[str, Any] = {}
    trainable = settings.keep_episodes and {"represent", "refresh"} <= set(settings.all_rules)
    network, width = chosen_network(settings.network, budget, trainable), math.prod(shape)
    if network != "none" and (network != "auto" or image_shape(shape)):
        from sma.encoders.layers import build_network

        with seeded(seed):
            parts["network"], width = build_network(network, shape, settings.network_settings)
    if settings.own_gnn:
        from sma.prediction.gnn import build_gnn

        with seeded(seed, 1):
            parts["gnn"] = build_gnn(GNNS, settings.own_gnn, settings.gnn_settings)

    readout, extra = settings.readout, {short_name(name): name for name in settings.extra_evidence}
    abstract = vars(Abstract()) | settings.rule_settings.get("abstract", {})
    replay = vars(Replay()) | settings.rule_settings.get("replay", {})
    model = Model(
        shape,
        width,
        readout,
        extra_evidence=list(extra),
        novelty=abstract["novelty"],
        keeps_episodes=settings.keep_episodes,
        learns_messages=settings.gnn == "auto",
        gnn_edges=settings.gnn_edges,
        gnn_training=(replay["gnn_steps"], replay["gnn_learning_rate"]),
    )
    with seeded(seed, 2):
        given = {"width": width, "sharpness": model.sharpness}
        parts["readout"] = READOUTS.build_callable(readout.name, settings.readout_settings, **given)
        parts["sampler"] = SAMPLERS.build_callable(settings.sampler, settings.sampler_settings)
        for short, name in extra.items():
            chosen = settings.evidence_settings.get(short, {})
            parts[f"evidence.{short}"] = EVIDENCE.build_callable(name, chosen, width=width)
    for name, part in parts.items():
        if is_module(part):
            from sma._utils.tensors import choose_device, learning_device

            model.device = str(learning_device(choose_device(device)))
            part.to(model.device).eval()
        model.put(name, part)

    if not settings.keep_episodes:
        model.kinds -= set(EPISODE_KINDS)
    if not readout.gnn or readout.edges == "none" or not isinstance(model.readout, Learned):
        model.kinds -= set(MESSAGE_KINDS)
    units = Units.blank(width)
    affordable = budget is None or units.nbytes <= _UNITS_SHARE * budget
    if settings.standardise and affordable and len(shape) == 1 and not model.trains_encoder:
        model.units = units
    return model
