"""What `sma export` does with its arguments."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sma import private
from sma._utils.errors import plural, printable, require
from sma._utils.files import read_text
from sma._utils.settings import fill
from sma.data.own.sheet import as_text
from sma.evaluation.options import read_settings
from sma.memory.stored import StoredMemory
from sma.reporting.console import say


@dataclass
class _Exporting:
    data: private.ReleaseOptions = field(default_factory=private.ReleaseOptions)
    device: str = "auto"
    plugins: list[str] = field(default_factory=list)


def export(
    path: Path,
    arguments: Sequence[str],
    epsilon: float,
    delta: float,
    out: Path | None,
    rows: Path | None,
    labels: Path | None,
    ranges: Path | None,
    kind: str | None,
) -> None:
    options, key = fill(_Exporting, read_settings(arguments)), os.environ.get("SMA_KEY")
    with StoredMemory(
        path, read_only=True, key=key, device=options.device, plugins=options.plugins
    ) as memory:
        out = out or path.with_suffix(".private.db")
        report = private.export(
            memory,
            out,
            epsilon=epsilon,
            delta=delta,
            rows=rows,
            labels=_lines(labels) if labels else None,
            ranges=ranges,
            kind=kind,
            reading=options.data,
            say=say,
        )
    guarantee = f"differentially private for each row, with epsilon {epsilon:g} and delta {delta:g}"
    print(printable(f"Wrote {out}. It is {guarantee}."))
    listed = f"{plural(len(report.labels), 'label')} of {labels or path}"
    columns = f", the columns {', '.join(report.columns)}," if report.columns else ""
    print(printable(f"Taken to be public: the {listed}{columns} and the encoder."))
    for note in report.notes:
        print(note)


def _lines(path: Path) -> list[str]:
    require(path.is_file(), f"{path} is no file: list the public labels in one, a label a line.")
    names = (as_text(line).replace("\u00a0", " ") for line in read_text(path).split("\n"))
    return [name for name in names if name]
