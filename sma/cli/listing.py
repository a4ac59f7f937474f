"""`sma list`."""

import inspect
from collections.abc import Mapping
from typing import Any

from sma._utils.deferred import Deferred
from sma._utils.plugins import installed
from sma.benchmarks.build import BENCHMARK_REGISTRY
from sma.consolidation import RULE_REGISTRY
from sma.consolidation.sampling import SAMPLERS
from sma.encoders.frozen import ENCODERS
from sma.encoders.networks import NETWORKS
from sma.evaluation.options import protocols
from sma.forgetting.policies import EVICTIONS
from sma.forgetting.signals import SIGNALS
from sma.learners import METHOD_REGISTRY
from sma.prediction.readout import EVIDENCE, GNNS, READOUTS
from sma.reporting.console import print_table
from sma.reporting.table import Table


def print_names() -> None:
    rows = [
        [name, path.read_text("utf-8").splitlines()[0].lstrip("# ")]
        for name, path in protocols().items()
    ]
    print_table(Table("protocol", "Protocols", ["Name", "What"], rows, text_columns=2))
    registries = BENCHMARK_REGISTRY, METHOD_REGISTRY, RULE_REGISTRY, SIGNALS, ENCODERS, NETWORKS
    for registry in (*registries, GNNS, EVIDENCE, READOUTS, SAMPLERS, EVICTIONS):
        kind = registry.kind
        rows = [[name, _summary(registry.built_in, name)] for name in registry.built_in]
        rows += [[name, point.value] for name, point in installed(kind).items()]
        titles = {"gnn": "GNNs", "evidence": "Evidence", "eviction": "Eviction policies"}
        if rows:
            title = titles.get(kind, f"{kind.title()}s")
            print_table(Table(kind, title, ["Name", "What"], rows, text_columns=2))


def _summary(parts: Mapping[str, Any], name: str) -> str:
    """The first line of its docstring."""
    if isinstance(parts, Deferred):
        text = parts.docstring(name)
    else:
        text = getattr(parts[name], "description", None) or inspect.getdoc(parts[name]) or ""
    return text.partition("\n")[0]
