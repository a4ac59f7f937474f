"""A differentially private release of what a memory's rows teach."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sma.data.own import FileOptions
from sma.encoders.kinds import Intakes
from sma.memory.stored import StoredMemory, backend_of
from sma.memory.synthetic import SyntheticMemory
from sma.private.accountant import Accountant
from sma.private.options import ReleaseOptions
from sma.private.release import fill
from sma.private.rows import gather
from sma.storage.labels import Label
from sma.storage.new_file import new_file, require_free

__all__ = ["ReleaseOptions", "Released", "export"]

DELTA = 1e-6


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

    Returns:
        The report.
    """
    options = ReleaseOptions(**vars(reading or FileOptions()))
    accountant = Accountant(epsilon, delta)
    taken = f"{out} exists, and a release never overwrites: name a new file."
    require_free(out, taken)
    with ExitStack() as stack:
        if not isinstance(memory, SyntheticMemory):
            memory = stack.enter_context(StoredMemory(memory, read_only=True))
        if isinstance(memory, StoredMemory) and backend_of(memory).database.exists:
            stack.enter_context(backend_of(memory).transaction())
        source = memory._backend  # noqa: SLF001
        source.current()
        intake, gathered = gather(source, kind, rows, labels, ranges, options, say)

    with new_file(out, taken) as draft:
        readout = {"frequencies": source.settings.readout.frequencies}
        release = StoredMemory(draft, source.budget, device=str(intake.device), readout=readout)
        with release, (blank := backend_of(release)).changing():
            blank.intakes = Intakes(intake)
            notes = fill(blank, gathered, accountant)
    columns = intake.layout.columns if intake.layout else []
    return Released(accountant.rho, gathered.labels, notes, columns)
