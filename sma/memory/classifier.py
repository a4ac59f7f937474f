"""Putting together the engine of a memory of labels."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from sma._utils.arrays import is_module, seeded
from sma._utils.errors import require
from sma._utils.names import short_name
from sma.consolidation.abstract import Abstract
from sma.consolidation.replay import Replay
from sma.consolidation.sampling import SAMPLERS
from sma.consolidation.upkeep import rescale
from sma.encoders.networks import chosen_network, image_shape
from sma.encoders.units import Units
from sma.episodic.bank import EpisodicBank, ImageBank
from sma.memory.engine import Engine
from sma.memory.settings import MemorySettings
from sma.prediction.model import Model
from sma.prediction.readout import EVIDENCE, GNNS, READOUTS, Learned
from sma.prediction.settings import EPISODE_KINDS, MESSAGE_KINDS
from sma.storage.codec import MAX_BITS, ExactCodec, codec_for
from sma.storage.labels import Label
from sma.storage.state import Array, State
from sma.storage.table import ALL_ROWS

Classifier = Engine[Model]

_AMPLE = 2**16  # A budget with room for this many episodes at 8 bits is not tight.
_COVARIANCE_RANK = 128
_ROW_BITS, _NARROWEST_BITS = 96, 6
_MINED, _MINED_BITS = 2**14, 5  # With room for so many rows so finely, rules gain by no more.
_UNITS_SHARE = 0.05  # Of the budget: the most that standardising the columns may take.


def new_classifier(
    shape: tuple[int, ...],
    budget: int | None,
    settings: MemorySettings,
    seed: int = 0,
    device: str = "cpu",
    state: State | None = None,
) -> Classifier:
    """For inputs of one `shape`: a blank one, or the one that had this `state`."""
    model = _new_model(shape, budget, settings, seed, device)
    if len(model.units):
        # A narrow vector's bits cost less than the rest of its row, so it merges before it blurs.
        forgetting, fewest = settings.forgetting, min(_ROW_BITS // model.width, _NARROWEST_BITS)
        if model.pools_concepts and (budget or 0) > _MINED * (model.width * _MINED_BITS // 8 + 12):
            fewest = max(fewest, _MINED_BITS)
        fewest = max(min(fewest, settings.bits), forgetting.fewest_bits)
        settings = replace(settings, forgetting=replace(forgetting, fewest_bits=fewest))
    engine = Engine(model, model, model.width, budget, settings, seed, _COVARIANCE_RANK)
    engine.shape, engine.limits = shape, (settings.exemplars, settings.label_exemplars)

    graph, embed = engine.graph, model.embed if model.trains_encoder else None
    if any(engine.limits):
        exact = budget is None and settings.bits == MAX_BITS
        require(exact, "Exemplars are stored uncompressed: give budget=None, and leave bits alone.")
        engine.bank = EpisodicBank(ExactCodec(math.prod(shape)), None, embed, device)
    elif model.trains_encoder:
        tight = graph.allowance < _AMPLE * math.prod(shape)
        coded = settings.entropy_coded and len(shape) > 1 and tight
        coded = "bank.entropy_coded" in state if state else coded
        kind = ImageBank if coded else EpisodicBank
        engine.bank = kind(codec_for(shape), None, embed, device)
    else:
        # An anchor that moves has its episodes coded again, which only a tight budget repays.
        # Standardised vectors are already centred, and so gain less from one.
        ample = _AMPLE // 4 * model.width if settings.standardise else _AMPLE * max(model.width, 64)
        anchored = "bank.anchored" in state if state else graph.allowance < ample
        anchors = graph.nodes if anchored else None
        engine.bank = EpisodicBank(graph.nodes.codec, anchors, None, device)
        if not anchored and len(model.units) == len(graph.covariance.factor) > 0:
            graph.nodes.exact = int(settings.graph.share * graph.allowance) // (2 * model.width)
    if state:
        engine.restore(state)
        engine.bank.searched_as = model.units.offsets
    return engine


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
    extra = {short_name(name): name for name in settings.extra_evidence}
    model = Model(shape, width, settings.readout, list(extra))
    with seeded(seed, 2):
        given = {"width": width, "sharpness": model.sharpness}
        name, chosen = settings.readout.name, settings.readout_settings
        parts["readout"] = READOUTS.build_callable(name, chosen, **given)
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

    model.kinds -= set() if settings.keep_episodes else set(EPISODE_KINDS)
    silent = not settings.readout.gnn or settings.readout.edges == "none"
    if silent or not isinstance(model.readout, Learned):
        model.kinds -= set(MESSAGE_KINDS)
    model.learns_messages = settings.gnn == "auto"
    model.keeps_episodes, model.edge_kinds = settings.keep_episodes, settings.gnn_edges
    model.novelty = settings.rule_settings.get("abstract", {}).get("novelty", Abstract.novelty)
    replay = vars(Replay()) | settings.rule_settings.get("replay", {})
    model.gnn_training = replay["gnn_steps"], replay["gnn_learning_rate"]
    units = Units.blank(width)
    affordable = budget is None or units.nbytes <= _UNITS_SHARE * budget
    if settings.standardise and affordable and len(shape) == 1 and not model.trains_encoder:
        model.units = units
    return model


def standardised(engine: Classifier, inputs: Array) -> Array:
    """In the memory's units, which first adapt to them."""
    if not (units := engine.model.units.updated(inputs)).maps_as(engine.model.units):
        rescale(engine.context(), units)
    engine.model.units = units
    return units(inputs)


def used_labels(engine: Classifier, rows: Array | slice = ALL_ROWS) -> set[Label]:
    """Those of any node, or of an episode in `rows`."""
    uses = np.bincount(np.concatenate([engine.bank["label"][rows], engine.graph.nodes["label"]]))
    return {engine.vocabulary.labels[number] for number in np.flatnonzero(uses[1:])}
