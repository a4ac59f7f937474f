"""A release: a blank memory, filled with noisy answers and with nothing else."""

from dataclasses import replace
from typing import Any

import numpy as np

from sma.consolidation.link import Link
from sma.encoders.kinds import Intakes
from sma.encoders.layout import Records
from sma.encoders.units import Units
from sma.memory.backend import Backend
from sma.memory.classifier import Classifier
from sma.private import plan as shares
from sma.private.accountant import Accountant
from sma.private.estimates import Estimates, estimate
from sma.private.plan import Plan
from sma.private.rows import Rows
from sma.private.scales import centre_and_radius, column_scaling, with_scaling
from sma.semantic.covariance import Covariance
from sma.storage.labels import Vocabulary
from sma.storage.state import Array

_NORMAL_MOMENTS = 0, 0.8, 1  # As `Units` measures them, for scores that need no mending.
_FAINT = 0.08  # With less signal in the sums, the user is told.


def fill(blank: Backend, rows: Rows, accountant: Accountant) -> list[str]:
    """Give a `blank` memory, whose intake is public, the release. Returns notes on it."""
    plan = Plan.of(accountant, len(rows.numbers))
    layout, measured = blank.intake.layout, True
    if layout and layout.width:
        layout, measured = with_scaling(plan, layout, _features(rows.inputs), rows.ranges)
        blank.intakes = Intakes(replace(blank.intake, layout=layout))
    inputs = blank.intake(rows.inputs, rows.shape)[0]
    blank.put(blank.new_kind(None, blank.intake, inputs.shape[1:], pictures=False))
    engine = blank.kinds[0].engine
    engine.vocabulary = Vocabulary(rows.labels)
    engine.require_room(len(rows.labels), engine.vocabulary.nbytes)

    width = engine.graph.width
    vectors = inputs.reshape(len(inputs), width).astype(np.float64)
    offsets, scales = np.zeros(width), np.ones(width)
    if not layout and blank.intake.kind == "identity" and len(engine.model.units):
        if scaling := column_scaling(plan, vectors, rows.ranges):
            offsets, scales = np.array(scaling.centres), np.array(scaling.scales)
        measured = bool(scaling)
    unit_long = blank.intake.kind in ("text", "hashing") and not (layout and layout.width)
    centre, radius = centre_and_radius(plan, (vectors - offsets) / scales, 1 if unit_long else None)
    if len(engine.model.units):
        engine.model.units = Units(
            offsets + scales * centre,
            (scales * radius / width**0.5).astype(np.float32),
            np.outer(_NORMAL_MOMENTS, np.ones(width)).astype(np.float32),
            round(plan.rows),
        )
        vectors, centre, radius = engine.model.units(vectors), np.zeros(width), width**0.5

    rank = len(engine.graph.covariance.factor)
    found = estimate(plan, vectors - centre, radius, rows.numbers, len(rows.labels), rank)
    _write(engine, found, centre)
    return _notes(found, len(rows.labels), measured or width > shares.WIDEST_TABLE)


def _features(records: Any) -> Array:
    assert isinstance(records, Records) and records.numbers is not None
    return records.numbers.astype(np.float64)


def _write(engine: Classifier, estimates: Estimates, origin: Array) -> None:
    found, labels = estimates.model, estimates.present + 1
    graph, counts = engine.graph, found.counts.astype(np.int64)
    centres = (origin + found.centres).astype(np.float32)
    spreads = found.spread + estimates.errors  # A merge reads from these how good each centre is.
    ids = graph.nodes.add(centres, graph.bits, label=labels, count=counts, spread=spreads)
    engine.fit_graph()
    factor = (found.directions * found.variances[:, None] ** 0.5).astype(np.float16)
    # The covariance is already as shrunk as it should be, so the memory must not doubt it.
    freedom = max(float(counts.sum()), 100.0 * graph.width)
    graph.covariance = Covariance(factor.astype(np.float32), found.spread, freedom)
    Link()(engine.context(revisit=ids))
    # No episode can train the readout, so it is set to be LDA. It starts afresh if any come.
    for mix in (engine.model.gate, engine.model.mix):
        mix.weights[:], mix["LDA's likelihood"] = 0, -found.sharpness
    engine.fit_budget()


def _notes(found: Estimates, labels: int, measured: bool) -> list[str]:
    notes = []
    if absent := labels - len(found.present):
        notes.append(
            f"It never predicts {absent:,} of the labels, whose rows were too few to show through "
            "the noise."
        )
    if not measured:
        notes.append(
            "The rows were too few to measure each column privately, so all share one scale. "
            "If their units differ, give public ranges."
        )
    if found.signal < _FAINT:
        notes.append("It is mostly noise: it needs more rows for each label, or a larger epsilon.")
    return notes
