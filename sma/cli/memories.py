"""What each command on a stored memory does with its arguments."""

import csv
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sma._utils.errors import plural, printable, require, unknown
from sma._utils.settings import fill
from sma.cli.inputs import holds_images, read_input, read_query
from sma.data.own import FileOptions
from sma.data.own.records import as_known
from sma.data.own.sheet import counted
from sma.data.own.tasks import in_task_order
from sma.encoders.kinds import PAIR
from sma.evaluation.options import read_settings
from sma.memory.inspection import Episode, label_counts
from sma.memory.inspection import summary as summarised
from sma.memory.settings import MemorySettings
from sma.memory.stored import StoredMemory, backend_of, summary_of
from sma.memory.synthetic import SyntheticMemory
from sma.reporting.console import print_table, say
from sma.reporting.formats import inert
from sma.reporting.table import Table, size
from sma.storage.snapshot import is_snapshot

_BATCH = 1024
_OPENING = {
    "budget": None,
    "encoder": str | dict,
    "device": str,
    "seed": int,
    "wait": int | float,
    "plugins": list,
}


@dataclass
class _Merging:
    budget: str | None = "auto"
    device: str = "auto"
    plugins: list[str] = field(default_factory=list)


@dataclass
class _Loading:
    device: str = "auto"
    plugins: list[str] = field(default_factory=list)


def learn(path: Path, file: Path, arguments: Sequence[str], skip: int, unlabelled: bool) -> None:
    options = read_settings(arguments)
    reading = fill(FileOptions, options.pop("data", {}), prefix="data.")
    if pixels := options.get("encoder") == "identity" and holds_images(file) and path.exists():
        options["encoder"] = {"image": "identity"}  # The memory may have begun with texts.
    with open_memory(path, options) as memory:
        if pixels and (held := {kind.name for kind in backend_of(memory).kinds}):
            require(held & PAIR, f"{file} holds images, unlike the data learned.")
        records = read_input(memory, file, reading, True, unlabelled)[1]
        if records.tasks is not None:
            places = {task: place for place, task in enumerate(in_task_order(records.tasks))}
            records = records[np.argsort([places[task] for task in records.tasks], kind="stable")]
        require(skip <= len(records), f"{file} has only {len(records):,} rows to skip.")
        labels = np.array(as_known(np.asarray(records.labels), memory.labels), dtype=object)
        backend = backend_of(memory)
        backend.encode(records[:1], learning=True)  # Refuse before a file is made.
        evictions = memory.sizes()["evictions"]
        for start in range(skip, len(records), _BATCH):
            batch, own = records[start : start + _BATCH], labels[start : start + _BATCH]
            given, last = own != "", start + len(batch) == len(records)
            with backend.changing():
                backend.observe(batch[given], own[given], False, start, last and given.all())
                if not given.all():
                    backend.observe(batch[~given], None, False, start + int(given.sum()), last)
            print(f"Stored {start + len(batch)} of {len(records)} rows.", flush=True)
        memory.consolidate()
        sizes, known = memory.sizes(), len(memory.labels)
    print(printable(f"{path} holds {sizes['episodes']:,} episodes of {known:,} labels."))
    if aside := sizes.get("set_aside"):
        print(f"Later examples contradict {aside:,} of them, which are set aside.")
    if forgotten := sizes["evictions"] - evictions:
        print(f"To fit the budget, {plural(forgotten, 'episode')} had to merge or go.")


def predict(path: Path, file: Path, arguments: Sequence[str], abstain: float) -> None:
    options = read_settings(arguments)
    reading = fill(FileOptions, options.pop("data", {}), prefix="data.")
    with open_memory(path, options, read_only=True) as memory, backend_of(memory).transaction():
        labels = memory.labels
        require(labels, f"{path} knows no labels yet: `sma learn` teaches it some.")
        records = read_input(memory, file, reading, labelled=False)[1]
        answers = [["", ""] for _ in records.rows]
        usable = np.flatnonzero(~records.blank)
        for rows in np.split(usable, range(8 * _BATCH, len(usable), 8 * _BATCH)):
            for row, chances in zip(rows, memory.predict_proba(records[rows]), strict=True):
                answers[row] = [str(labels[chances.argmax()]), f"{chances.max():.4f}"]
            if abstain:
                for row, label in zip(
                    rows, memory.predict(records[rows], abstain=abstain), strict=True
                ):
                    answers[row] = ["", ""] if label is None else answers[row]
    faults = np.full(len(records), "") if records.faults is None else records.faults
    unread = records.rows[faults != ""]
    if blank := len(records) - len(usable) - len(unread):
        say(f"{file}: {blank:,} of the rows have no input, and so no prediction.")
    table = [["row", "prediction", "confidence", "error"]]
    table += ([str(row), *answers[n], faults[n]] for n, row in enumerate(records.rows))
    safe = (lambda cell: printable(inert(cell))) if sys.stdout.isatty() else inert
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows(map(safe, row if len(unread) else row[:-1]) for row in table)
    require(not len(unread), f"Could not read {counted(unread, 'image')}; the rest are answered.")


def recall(
    path: Path, query: str, arguments: Sequence[str], k: int, as_json: bool, kind: str | None = None
) -> None:
    with (
        open_memory(path, read_settings(arguments), read_only=True) as memory,
        backend_of(memory).transaction(),
    ):
        episodes = (
            memory.recall(read_query(memory, query), k, kind=kind)[0] if memory.nbytes else []
        )
        found = [shown(memory, episode) for episode in episodes]
    if as_json:
        print(json.dumps(found, indent=1))
        return
    for own in found:
        if own["examples"] > 1:
            own["source"] = f"a gist of {own['examples']} examples"
        if own["inferred"] is not None:
            own["label"] = f"{own['inferred']} (inferred)"
        if own["set_aside"]:
            own["label"] = f"{own['label']} (set aside)"
    words = ("label", "text", "source")
    rows = [
        [
            str(e["id"]),
            *("" if e[key] is None else str(e[key]) for key in words),
            f"{e['distance']:.3f}",
        ]
        for e in found
    ]
    header = ["Id", "Label", "Text", "Source", "Distance"]
    print_table(Table("recall", "Nearest episodes", header, rows, text_columns=4))


def shown(memory: StoredMemory, episode: Episode) -> dict[str, Any]:
    source, time = memory.provenance(episode.id)
    return asdict(episode) | {"source": source, "time": time and time.isoformat()}


def inspect(path: Path, arguments: Sequence[str], as_json: bool) -> None:
    options = read_settings(arguments)
    if (saved := saved_memory(path.expanduser(), options)) is not None:
        summary = summarised(saved._backend, path.expanduser())  # noqa: SLF001
    else:
        with open_memory(path, options, read_only=True) as memory:
            summary = summary_of(memory)
    if as_json:
        print(json.dumps(summary, indent=1))
        return
    labels, kinds = summary.pop("labels"), summary.pop("kinds", [])
    summary |= {"encoder": ""} if kinds else {}
    summary |= {key: size(summary[key]) for key in ("budget", "used", "file")}
    summary |= {
        "columns": ", ".join(summary["columns"][:12]) + ", ..." * (len(summary["columns"]) > 12)
    }
    facts = [
        [name.replace("_", " "), str(value)]
        for name, value in (summary | {"labels": len(labels)}).items()
        if value != ""
    ]
    print_table(Table("memory", str(path), ["", ""], facts, text_columns=2))
    if rows := [
        [
            own["kind"],
            own["encoder"],
            size(own["used"]),
            f"{own['episodes']:,}",
            f"{own['concepts']:,}",
        ]
        for own in kinds
    ]:
        header = ["Kind", "Encoder", "Used", "Episodes", "Concepts"]
        print_table(Table("kinds", "Kinds of input", header, rows, text_columns=2))
    columns = ["seen", "episodes", *["set_aside"] * ("set_aside" in summary), "concepts"]
    rows = [[str(label["label"]), *(f"{label[name]:,}" for name in columns)] for label in labels]
    header = [name.replace("_", " ").capitalize() for name in ("label", *columns)]
    print_table(Table("labels", "Labels", header, rows))
    if rows := [[str(own["label"]), ", ".join(own["terms"])] for own in labels if own["terms"]]:
        print_table(Table("terms", "Strongest terms", ["Label", "Terms"], rows, text_columns=2))
    if rows := [[str(own["label"]), rule] for own in labels for rule in own["rules"]]:
        print_table(Table("rules", "Strongest rules", ["Label", "Rule"], rows, text_columns=2))


def erase(path: Path, arguments: Sequence[str], ids: list[int], names: list[str]) -> None:
    require(ids or names, "Say what to erase, with --id or --label.")
    require(path.exists() and path.stat().st_size, f"There is no memory at {path}.")
    with open_memory(path, read_settings(arguments)) as memory:
        # As they are, or as `sma predict` marks those that look like formulas.
        listed = [counts["label"] for counts in label_counts(backend_of(memory).kinds)]
        known = {mark(str(label)): label for mark in (inert, str) for label in listed}
        if strange := [name for name in names if name not in known]:
            memory.erase()  # An earlier attempt may have left the file to be cleared.
            raise unknown("label", strange[0], map(str, known.values()))
        held = [kind.ids for kind in backend_of(memory).kinds]
        absent = [str(episode) for episode in ids if not any(episode in each for each in held)]
        count = memory.erase(ids, labels=[known[name] for name in names])
    print(f"Erased {plural(count, 'episode')}.")
    require(not absent, f"{path} has no episode with the id {' or '.join(absent)}.")


def rename(path: Path, old: str, new: str, arguments: Sequence[str]) -> None:
    require(path.exists() and path.stat().st_size, f"There is no memory at {path}.")
    with open_memory(path, read_settings(arguments)) as memory:
        known = {mark(str(label)): label for mark in (inert, str) for label in memory.labels}
        if old not in known:
            raise unknown("label", old, map(str, known.values()))
        memory.rename({known[old]: known.get(new, new)})
    joined = new in known and known[new] != known[old]
    print(printable(f"Joined {old} to {new}." if joined else f"Renamed {old} to {new}."))


def merge(paths: list[str], out: Path, semantic_only: bool, as_json: bool) -> None:
    from sma import merging

    pairs = [argument for argument in paths if "=" in argument and not Path(argument).exists()]
    options = fill(_Merging, read_settings(pairs))
    files, key = [path for path in paths if path not in pairs], os.environ.get("SMA_KEY")
    report = merging.merge(files, out, semantic_only=semantic_only, key=key, **asdict(options))
    if as_json:
        print(json.dumps(asdict(report), indent=1))
        return
    if rows := [list(astuple(conflict)) for conflict in report.conflicts]:
        header = ["About", "Kept", "From", "Over", "From", "Why"]
        print_table(Table("conflicts", "Conflicts", header, rows, text_columns=len(header)))
    print(printable(f"Wrote {out}, and settled {plural(len(report.conflicts), 'conflict')}."))
    for note in report.notes:
        print(printable(note))


def saved_memory(file: Path, options: dict[str, Any]) -> SyntheticMemory | None:
    """The memory in a file that `save` wrote. None for any other file."""
    if file.suffix != ".safetensors" and not is_snapshot(file):
        return None
    return SyntheticMemory.load(file, **asdict(fill(_Loading, options)))


def open_memory(path: Path, options: dict[str, Any], read_only: bool = False) -> StoredMemory:
    settings = options.pop("sma", {})
    require(isinstance(settings, dict), "Give the memory's settings as sma.KEY=VALUE.")
    for key, value in options.items():
        if key not in _OPENING:
            raise unknown("key", key, [*_OPENING, "data.label", "sma.period"])
        require(isinstance(value, _OPENING[key] or object), f"Bad value for {key}: {value!r}.")
    fill(MemorySettings, settings, prefix="sma.")
    memory = StoredMemory(
        path, read_only=read_only, key=os.environ.get("SMA_KEY"), **options, **settings
    )
    if users := backend_of(memory).database.owners():
        whose = counted(users, "user")
        say(f"{path} has conversations of {whose}, which only `sma dialogue` reads.")
    return memory
