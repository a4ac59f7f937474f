"""A differentially private release: a blank memory, filled with noisy answers and nothing else."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sma.consolidation.abstract import Link
from sma.data.own import FileOptions
from sma.encoders.scaling import Scaling
from sma.encoders.units import Units
from sma.memory.backend import Backend
from sma.memory.classifier import Classifier
from sma.memory.stored import StoredMemory, backend_of
from sma.memory.synthetic import SyntheticMemory
from sma.private.accountant import Accountant
from sma.private.plan import WIDEST_TABLE, Estimates, Plan, estimate
from sma.private.rows import Rows, gather
from sma.private.splitting import ReleaseOptions
from sma.semantic.covariance import Covariance
from sma.storage.database import new_file
from sma.storage.state import Array, Label, Vocabulary

__all__ = ["ReleaseOptions", "Released", "export"]

DELTA = 1e-6
_NORMAL_MOMENTS = 0, 0.8, 1  # As `Units` measures them, for scores that need no mending.
_FAINT = 0.08  # With less signal in the sums, the user is told.


@dataclass(frozen=True)
class Released:
    """The report of a private release. It is as safe to share as the release.

    Attributes:
        rho: The guarantee as zero-concentrated differential privacy. Over several releases of the
            same rows, these add up.
        labels: The labels, which were taken to be public.
        notes: What the noise has cost, such as labels that the release cannot predict.
        columns: The names of the input columns, which were taken to be public too.
    """

    rho: float
    labels: list[Label]
    notes: list[str]
    columns: list[str]


def export(
    memory: SyntheticMemory | str | Path,
    out: str | Path,
    *,
    epsilon: float,
    delta: float = DELTA,
    rows: str | Path | tuple[Any, Any] | None = None,
    labels: Sequence[Label] | None = None,
    ranges: Any = None,
    kind: str | None = None,
    reading: FileOptions | None = None,
    say: Callable[[str], None] = lambda note: None,
) -> Released:
    """Write a graph-only stored memory that is (epsilon, delta)-differentially private.

    The guarantee is for adding or removing one labelled row. Each call spends privacy anew.

    Args:
        memory: A memory, or the file of a stored one, which is only read. Its encoder, budget and
            columns' names are taken to be public. It may be new, if `rows` and `labels` are given.
        out: A file that does not exist yet. It appears whole or not at all, and is not encrypted.
        epsilon: From 0.001 to 1000. Less is more private.
        delta: The chance that the bound fails. Keep it well below one over the number of rows.
        rows: The private rows, as a file or as a pair of inputs and labels. Only a memory of texts
            that has forgotten none can do without them.
        labels: The public list of labels. By default it is the memory's. Rows with other labels are
            left out.
        ranges: Public rows of numbers that show each column's scale, such as its lowest and highest
            values, as a file or an array. Without them, privacy is spent on measuring the columns.
        kind: `text`, `image` or `numbers`, if the memory holds several. A release has one.
        reading: How to read the rows, as `ReleaseOptions`. Nothing about that is guessed from them,
            so a new memory needs the columns' names. A row that cannot be read is left out, with a
            warning.
        say: A function such as `print`. It is told of rows with other labels, which is not private.
    """
    options = ReleaseOptions(**vars(reading or FileOptions()))
    accountant = Accountant(epsilon, delta)
    with ExitStack() as stack:
        if not isinstance(memory, SyntheticMemory):
            memory = stack.enter_context(StoredMemory(memory, read_only=True))
        if isinstance(memory, StoredMemory) and backend_of(memory).database.exists:
            stack.enter_context(backend_of(memory).transaction())
        source = memory._backend  # noqa: SLF001
        source.current()
        intake, gathered = gather(source, kind, rows, labels, ranges, options, say)

    with new_file(out, f"{out} exists, and a release never overwrites: name a new file.") as draft:
        readout = {"frequencies": source.settings.readout.frequencies}
        release = StoredMemory(draft, source.budget, device=str(intake.device), readout=readout)
        with release, (blank := backend_of(release)).changing():
            blank.intakes = {None: intake}
            notes = _fill(blank, gathered, accountant)
    columns = intake.layout.columns if intake.layout else []
    return Released(accountant.rho, gathered.labels, notes, columns)


def _fill(blank: Backend, rows: Rows, accountant: Accountant) -> list[str]:
    """Give a `blank` memory, whose intake is public, the release. Returns notes on it."""
    plan = Plan(accountant, len(rows.numbers))
    layout, measured = blank.intake.layout, True
    if layout and layout.width:
        layout, measured = plan.fitted(layout, rows.inputs.numbers.astype(np.float64), rows.ranges)
        blank.intakes = {None: replace(blank.intake, layout=layout)}
    inputs = blank.intake(rows.inputs, rows.shape)[0]
    blank.put(blank.new_kind(None, blank.intake, inputs.shape[1:], pictures=False))
    engine = blank.kinds[0].engine
    engine.vocabulary = Vocabulary(rows.labels)
    engine.require_room(len(rows.labels), engine.vocabulary.nbytes)

    width = engine.graph.width
    vectors = inputs.reshape(len(inputs), width).astype(np.float64)
    offsets, scales = np.zeros(width), np.ones(width)
    if not layout and blank.intake.kind == "identity" and len(engine.model.units):
        scaling = plan.column_scaling(vectors) if rows.ranges is None else Scaling.of(rows.ranges)
        if scaling:
            offsets, scales = np.array(scaling.centres), np.array(scaling.scales)
        measured = bool(scaling)
    unit_long = blank.intake.kind in ("text", "hashing") and not (layout and layout.width)
    centre, radius = plan.centre_and_radius((vectors - offsets) / scales, 1 if unit_long else None)
    if len(engine.model.units):
        engine.model.units = Units(
            offsets + scales * centre,
            (scales * radius / width**0.5).astype(np.float32),
            np.outer(_NORMAL_MOMENTS, np.ones(width)).astype(np.float32),
            round(plan.rows),
        )
        vectors, centre, radius = engine.model.units(vectors), np.zeros(width), width**0.5

    rank = len(engine.graph.covariance.factor)
    estimates = estimate(plan, vectors - centre, radius, rows.numbers, len(rows.labels), rank)
    _write(engine, estimates, centre)
    notes = []
    if absent := len(rows.labels) - len(estimates.present):
        notes.append(
            f"It never predicts {absent:,} of the labels, whose rows were too few to show through "
            "the noise."
        )
    if not measured and width <= WIDEST_TABLE:
        notes.append(
            "The rows were too few to measure each column privately, so all share one scale. "
            "If their units differ, give public ranges."
        )
    if estimates.signal < _FAINT:
        notes.append("It is mostly noise: it needs more rows for each label, or a larger epsilon.")
    return notes


def _write(engine: Classifier, estimates: Estimates, origin: Array) -> None:
    model, labels = estimates.model, estimates.present + 1
    graph, counts = engine.graph, model.counts.astype(np.int64)
    centres = (origin + model.centres).astype(np.float32)
    spreads = model.spread + estimates.errors  # A merge reads from these how good each centre is.
    ids = graph.nodes.add(centres, graph.bits, label=labels, count=counts, spread=spreads)
    engine.fit_graph()
    factor = (model.directions * model.variances[:, None] ** 0.5).astype(np.float16)
    # The covariance is already as shrunk as it should be, so the memory must not doubt it.
    freedom = max(float(counts.sum()), 100.0 * graph.width)
    graph.covariance = Covariance(factor.astype(np.float32), model.spread, freedom)
    Link()(engine.context(revisit=ids))
    # No episode can train the readout, so it is set to be LDA. It starts afresh if any come.
    for mix in (engine.model.gate, engine.model.mix):
        mix.weights[:], mix["LDA's likelihood"] = 0, -model.sharpness
    engine.fit_budget()
