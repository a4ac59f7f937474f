"""Private releases in a merge, whose units and centres are noisy."""

from dataclasses import replace

import numpy as np

from sma.memory.classifier import Classifier
from sma.merging.claims import Part
from sma.storage.codec import MAX_BITS

_HANDFUL = 32  # Units that come from fewer rows are worse than a release's.
_BLURRED = 4.0  # A release that varies by this many of the leader's scales has not seen a column.


def is_release(engine: Classifier) -> bool:
    """Or a merge of releases: it has a covariance that no consolidation made."""
    return engine.graph.covariance.freedom > 0 and not engine.consolidations


def leader(engines: dict[str, Classifier]) -> str:
    """The file whose settings and units a merge takes: the first, unless there are releases."""
    releases = [name for name, engine in engines.items() if is_release(engine)]
    taught = [
        n for n, engine in engines.items() if n not in releases and engine.bank.last_id >= _HANDFUL
    ]
    return (taught + releases)[0] if releases else next(iter(engines))


def adopted(part: Part, first: Part) -> Part:
    """A release, moved into the space of the `first` part. Any other part is left as it is.

    In a column that hardly varies, the release has only noise, which would dwarf all else.
    """
    if part.engine is first.engine or not is_release(part.engine):
        return part
    graph, units = part.engine.graph, first.engine.model.units
    nodes, covariance, everyone = graph.nodes, graph.covariance, np.arange(len(graph.nodes))
    if not is_release(first.engine):
        # Beside real examples, a noisy centre counts for as many as would give one that is as good.
        errors = np.maximum(nodes["spread"] / covariance.spread - 1, 1e-9)
        nodes.set(everyone, count=np.clip(np.round(1 / errors), 1, nodes["count"]).astype(np.int64))

    before = np.sqrt(covariance.diagonal * covariance.spread)
    low, high = part.in_units(units, nodes.vectors().mean(axis=0) + np.outer([-1, 1], before))
    scale = 1 if len(units) else first.engine.graph.covariance.spread**0.5 / 2 or np.inf
    seen = high - low < 2 * _BLURRED * scale
    nodes.write(
        everyone, part.in_units(units, nodes.vectors()) * seen, MAX_BITS * (nodes["bits"] > 0)
    )
    after = np.where(seen, (high - low) / 2, bool(len(units))).clip(1e-9)
    spread = float(after @ after)
    gains = after / np.maximum(before, 1e-30) * (covariance.spread / spread) ** 0.5
    nodes.set(everyone, spread=nodes["spread"] * (spread / covariance.spread))
    factor = covariance.factor * gains.astype(np.float32)
    graph.covariance = replace(covariance, factor=factor, spread=spread)
    part.engine.model.units = units
    return part._replace(convert=None)
