"""A benchmark made from the user's files."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sma._utils.errors import require
from sma.benchmarks.catalogue import Benchmark
from sma.benchmarks.stream import as_given, class_incremental
from sma.data.dataset import Dataset, Examples, hold_out
from sma.data.own import FileOptions, read_records
from sma.data.own.records import as_known, in_task_order
from sma.data.own.sheet import counted
from sma.encoders.layout import Layout, Records
from sma.encoders.pretrained import unreadable_note
from sma.storage.state import Array

_HELD_OUT = 0.2
_MOST_TASKS = 100


@dataclass(frozen=True)
class OwnBenchmark(Benchmark):
    """If it is `weighted`, standardising its inputs would undo the weights of its columns."""

    weighted: bool = False
    columns: int | None = None  # The setting of that name, for SMA.


@dataclass
class DataSettings(FileOptions):
    train: str | None = None
    test: str | None = None  # Without it, a fifth of each label's rows is held out.
    seed: int = 0  # Of that split.

    def stamped(self, encoder: str | None) -> dict[str, Any]:
        """The settings of `OwnData`, for the files as they are now."""
        require(self.train, "Name the file to learn from, as data.train=FILE.")
        settings, digest = asdict(self), hashlib.sha256()
        for split in filter(settings.get, ("train", "test")):
            path = Path(settings[split]).expanduser()
            require(path.exists(), f"{path} does not exist.")
            files = filter(Path.is_file, [path, *sorted(path.rglob("*"))])
            stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
            digest.update(repr(stamps).encode())
            settings[split] = str(path)
        return settings | {"encoder": encoder or "auto", "digest": digest.hexdigest()[:16]}


@dataclass
class OwnData(DataSettings):
    encoder: str = "auto"  # Decides the size of images, and whether the language is looked at.
    digest: str = ""  # Of the files, so that an edit makes a new config.

    def __call__(self) -> Benchmark:
        return _benchmark(json.dumps(asdict(self)))


@lru_cache(maxsize=2)
def _benchmark(described: str) -> Benchmark:
    settings, notes = OwnData(**json.loads(described)), list[str]()
    path = Path(str(settings.train))
    train = read_records(path, settings, notes.append, encoder=settings.encoder)
    if not settings.test:
        held = _held_out(train, settings.seed)
        too_few = f"{path} has too few rows of each label to hold any out: give data.test=."
        require(held.any(), too_few)
        train, test = train[~held], train[held]
        counts = f"{len(test):,} rows are held out to test on, and {len(train):,} train"
        notes.append(f"{path}: {counts}.")
    layout, known = train.layout.fitted(train.numbers, train.labels), np.unique(_labels(train))
    if settings.test:
        names = known.tolist()
        test = read_records(Path(settings.test), settings, notes.append, layout=layout, known=names)
        test = replace(test, labels=np.array(as_known(_labels(test), names)))
        unknown = ~np.isin(_labels(test), known)
        if unknown.any():
            require(not unknown.all(), f"{settings.test} has none of the labels of {path}.")
            dropped, test = counted(test.rows[unknown]), test[~unknown]
            notes.append(f"{settings.test}: dropped {dropped} whose label {path} lacks.")

    english = settings.encoder == "text" or (settings.encoder, layout.encoder) == ("auto", "text")
    texts = [*np.asarray(train.texts), *np.asarray(test.texts)] if layout.embeds_texts else []
    if english and (note := unreadable_note(texts)):
        notes.append(f"{note}.")
    require(len(known) > 1, f"{path} has only one label, so there is nothing to tell apart.")
    order = [] if train.tasks is None else in_task_order(train.tasks)
    validation = _held_out(train, settings.seed + 1)
    dataset = Dataset(_examples(train, layout, order), _examples(test, layout, order), validation)
    return OwnBenchmark(
        f"The examples in {path}",
        lambda: dataset,
        layout.encoder,
        as_given if order else class_incremental,
        tasks=len(order) or min(max(len(known) // 2, 2), _MOST_TASKS),
        name=path.resolve().stem,
        notes=tuple(notes),
        weighted=layout.is_mixed,
        columns=layout.width if layout.is_mixed and not layout.vectors else None,
    )


def _labels(records: Records) -> Array:
    return np.asarray(records.labels, dtype=str)


def _held_out(records: Records, seed: int) -> Array:
    """Copies of one input stay on one side, unless that would leave nothing to test on."""
    groups = _labels(records)
    if records.tasks is not None:
        groups = np.char.add(np.char.add(groups, "\n"), records.tasks.astype(str))
    parts = [part for part in (records.texts, records.numbers, records.images) if part is not None]
    contents = (b"".join(map(_content, row)) for row in zip(*parts, strict=True))
    families = [f"{seed} {hashlib.sha256(content).hexdigest()}" for content in contents]
    held = hold_out(groups, _HELD_OUT, families)
    if held.any():
        return held
    return hold_out(groups, _HELD_OUT, [f"{seed} {row}" for row in range(len(held))])


def _content(part: str | Array) -> bytes:
    if isinstance(part, str):
        return part.encode(errors="surrogatepass")
    return part.astype("<f4").tobytes()


def _examples(records: Records, layout: Layout, order: list[str]) -> Examples:
    features = None if records.numbers is None else layout.scaled(records.numbers)
    inputs = records.texts if layout.embeds_texts else records.images
    examples = Examples(np.asarray(features), _labels(records))
    if inputs is not None:
        examples = replace(examples, inputs=inputs, features=features)
    if not order or records.tasks is None:
        return examples
    numbers = {task: number for number, task in enumerate(order)}
    for row, task in zip(records.rows, records.tasks, strict=True):
        lack = f"{records.file}, row {row}: no training row has the task {task!r}."
        require(task in numbers, lack)
    return replace(examples, tasks=np.array([numbers[task] for task in records.tasks]))
