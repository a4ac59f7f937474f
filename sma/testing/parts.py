"""A check for each kind of part of a memory."""

from typing import Any

import numpy as np

from sma._utils.names import name_of, short_name
from sma.encoders.intake import Intake
from sma.memory.settings import MemorySettings
from sma.testing.invariants import SHAPE, check_stream, expect

_NETWORKS = ("none", "mlp:16")


def check_rule(name: Any, **settings: Any) -> None:
    """Run a rule after the built-in ones, with a frozen and with a trainable encoder.

    Args:
        name: The rule.
        **settings: Its settings.
    """
    rule = name_of(name)
    own = {"rule_settings": {short_name(rule): settings}}
    extra = {"extra_rules": [] if rule in MemorySettings().rules else [rule]}
    for network in _NETWORKS:
        check_stream("rule", {"network": network, **own, **extra})


def check_signal(name: Any, **settings: Any) -> None:
    """Forget by an importance signal, beside the built-in ones.

    Args:
        name: The signal.
        **settings: Its settings.
    """
    signal = name_of(name)
    own = {"signals": {signal: 1}, "signal_settings": {short_name(signal): settings}}
    check_stream("signal", {"forgetting": own})


def check_eviction(name: Any, **settings: Any) -> None:
    """Forget by an eviction policy.

    Args:
        name: The policy.
        **settings: Its settings.
    """
    check_stream("eviction policy", {"eviction": name, "eviction_settings": settings})


def check_sampler(name: Any, **settings: Any) -> None:
    """Replay by a sampler, with a frozen and with a trainable encoder.

    Args:
        name: The sampler.
        **settings: Its settings.
    """
    for network in _NETWORKS:
        check_stream("sampler", {"network": network, "sampler": name, "sampler_settings": settings})


def check_readout(name: Any, **settings: Any) -> None:
    """Predict by a readout, with a frozen and with a trainable encoder.

    Args:
        name: The readout.
        **settings: Its settings.
    """
    for network in _NETWORKS:
        check_stream("readout", {"network": network, "readout": name, "readout_settings": settings})


def check_evidence(name: Any, **settings: Any) -> None:
    """Weigh a kind of evidence with the built-in ones.

    Args:
        name: The evidence.
        **settings: Its settings.
    """
    evidence = name_of(name)
    own = {"extra_evidence": [evidence], "evidence_settings": {short_name(evidence): settings}}
    check_stream("evidence", own)


def check_gnn(name: Any, **settings: Any) -> None:
    """Train a GNN, whose weights must change. Embeddings are 16 wide.

    Args:
        name: The GNN, or a torch-geometric layer.
        **settings: Its settings.
    """
    check_stream("gnn", {"gnn": name, "gnn_settings": settings}, trained=True)


def check_network(name: Any, shape: tuple[int, ...] = SHAPE, **settings: Any) -> None:
    """Train a network, whose weights must change.

    Args:
        name: The network.
        shape: Of one input.
        **settings: Its settings.
    """
    check_stream("network", {"network": name, "network_settings": settings}, shape, trained=True)


def check_encoder(name: Any, inputs: Any) -> None:
    """Check that a frozen encoder always gives an input the same vector.

    Args:
        name: The encoder.
        inputs: A batch of a few inputs that differ.
    """
    first, second = (Intake(name, "cpu").settled(inputs) for _ in range(2))
    vectors = first(inputs, None)[0]
    for others, invariant in (
        (first(inputs, None)[0], "it gives the same vectors each time"),
        (second(inputs, None)[0], "it gives the same vectors when it is made again"),
        (first(inputs[:1], None)[0], "a vector does not depend on the rest of its batch"),
    ):
        same = others.shape[1:] == vectors.shape[1:]
        expect(
            "encoder", same and np.allclose(others, vectors[: len(others)], atol=1e-4), invariant
        )
    expect("encoder", first.fingerprint == second.fingerprint, "its fingerprint stays the same")
    expect("encoder", np.ptp(vectors, axis=0).any(), "inputs that differ get vectors that differ")
