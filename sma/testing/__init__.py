"""Checks for parts of your own, to call from your tests.

Each raises `AssertionError`, naming the invariant, if the part breaks one. A part is given as
anywhere else: as `file.py:Name`, `module:Name`, the name of an entry point, or an object.
"""

from sma.testing.parts import (
    check_encoder,
    check_eviction,
    check_evidence,
    check_gnn,
    check_network,
    check_readout,
    check_rule,
    check_sampler,
    check_signal,
)
from sma.testing.runs import check_benchmark, check_learner

__all__ = [
    "check_benchmark",
    "check_encoder",
    "check_eviction",
    "check_evidence",
    "check_gnn",
    "check_learner",
    "check_network",
    "check_readout",
    "check_rule",
    "check_sampler",
    "check_signal",
]
