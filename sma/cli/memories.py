"""The commands that teach, ask and correct a stored memory of labels."""

import csv
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from sma._utils.errors import SMAError, look_up, plural, printable, require, unknown
from sma.cli import common
from sma.cli.common import File, Json, Memory, Options, Query, read_keys, say, show, show_table

if TYPE_CHECKING:
    from sma import Episode, StoredMemory
    from sma.data.own import FileOptions
    from sma.encoders.layout import Records
    from sma.memory.stored import FileBackend

app = Typer()

KEYS = common.OPENING | {"seed": int}
Count = Annotated[int, Option("--k", min=1, help="How many episodes to show.")]
_BATCH = 1024
_NUMBERS = re.compile(r"[-+\d.,e\s\[\]]*\d[.\s\]]*")


@contextmanager
def opened(
    path: Path, keys: dict[str, Any], read_only: bool = False
) -> Iterator[tuple["StoredMemory", "FileBackend"]]:
    """A reader sees one state of the file throughout."""
    from sma._utils.settings import fill
    from sma.data.own.sheet import counted
    from sma.memory.settings import MemorySettings
    from sma.memory.stored import StoredMemory, backend_of

    settings, key = keys.pop("sma", {}), os.environ.get("SMA_KEY")
    fill(MemorySettings, settings, prefix="sma.")  # So that an error names the whole key.
    with StoredMemory(path, read_only=read_only, key=key, **keys, **settings) as memory:
        backend = backend_of(memory)
        if users := backend.database.owners():
            whose = counted(users, "user")
            say(f"{path} has conversations of {whose}, which only `sma dialogue` reads.")
        with backend.transaction() if read_only else nullcontext():
            yield memory, backend


@app.command()
def learn(
    path: Memory,
    file: File,
    options: Options = None,
    skip: Annotated[int, Option(min=0, help="Rows that a stopped run has stored.")] = 0,
    unlabelled: Annotated[bool, Option("--unlabelled", help="Also rows with no label.")] = False,
) -> None:
    """Teach a stored memory a file or a folder of images. The first use makes the memory.

    \b
    data.label=COLUMN    if it has no usual name; also data.task=, data.columns=[A,B]
    encoder=hashing      works offline; by default, the one that suits the data
    budget=1GiB
    sma.period=256       any setting of the memory
    wait=60              seconds to wait for another writer
    """
    import numpy as np

    from sma.data.own import FileOptions
    from sma.data.own.images import is_image
    from sma.data.own.records import as_known, in_task_order

    keys = read_keys(options, **KEYS, data=FileOptions)
    reading, images = keys.pop("data"), file.is_dir() or is_image(file)
    pixels = images and keys.get("encoder") == "identity" and path.exists()
    if pixels:
        keys["encoder"] = {"image": "identity"}  # The memory may have begun with texts.
    with opened(path, keys) as (memory, backend):
        if pixels and (held := {kind.name for kind in backend.kinds}):
            require(held & {"text", "image"}, f"{file} holds images, unlike the data learned.")
        records = _read(backend, file, reading, known=memory.labels, unlabelled=unlabelled)
        if records.tasks is not None:
            places = {task: place for place, task in enumerate(in_task_order(records.tasks))}
            records = records[np.argsort([places[task] for task in records.tasks], kind="stable")]
        require(skip <= len(records), f"{file} has only {len(records):,} rows to skip.")
        labels = np.array(as_known(np.asarray(records.labels), memory.labels), dtype=object)
        backend.encode(records[:1], learning=True)  # Refuse before a file is made.
        evictions = memory.sizes()["evictions"]
        for start in range(skip, len(records), _BATCH):
            batch, names = records[start : start + _BATCH], labels[start : start + _BATCH]
            given, last = names != "", start + len(batch) == len(records)
            with backend.changing():
                backend.observe(batch[given], names[given], False, start, last and given.all())
                if not given.all():
                    backend.observe(batch[~given], None, False, start + int(given.sum()), last)
            show(f"Stored {start + len(batch)} of {len(records)} rows.")
        memory.consolidate()
        sizes = memory.sizes()
        show(f"{path} holds {sizes['episodes']:,} episodes of {len(memory.labels):,} labels.")
    if aside := sizes.get("set_aside"):
        show(f"Later examples contradict {aside:,} of them, which are set aside.")
    if forgotten := sizes["evictions"] - evictions:
        show(f"To fit the budget, {plural(forgotten, 'episode')} had to merge or go.")


@app.command()
def describe(path: Memory, file: File, options: Options = None) -> None:
    """Tell a stored memory what labels mean, from the columns label, description and parent."""
    import numpy as np

    from sma.data.own import FileOptions
    from sma.data.own.records import as_known, label_notes, read_descriptions

    keys = read_keys(options, **KEYS, data=FileOptions)
    texts, parents = read_descriptions(file, keys.pop("data"), say)
    with opened(path, keys) as (memory, _):
        names = np.array([*texts, *parents, *parents.values()], dtype=object)
        known = dict(zip(names, as_known(names, memory.labels), strict=True))
        for note in label_notes(map(str, known.values()), memory.labels):
            say(f"{file}: {note}.")
        memory.describe(
            {known[label]: text for label, text in texts.items()},
            parents={known[label]: known[parent] for label, parent in parents.items()},
        )
    told = f"{plural(len(texts), 'description')} and {plural(len(parents), 'parent')}"
    show(f"{path} has learned {told}.")


@app.command()
def discover(
    path: Memory,
    options: Options = None,
    k: Count = 5,
    smallest: Annotated[int, Option(min=1, help="The fewest rows in a cluster.")] = 5,
    as_json: Json = False,
) -> None:
    """Show clusters of unlabelled rows that fit no label, so that you can name them."""
    clusters, rows = [], []
    with opened(path, read_keys(options, **KEYS), read_only=True) as (memory, _):
        require(memory.labels, f"{path} knows no labels yet: `sma learn` teaches it some.")
        for number, cluster in enumerate(memory.discover(k, smallest=smallest), 1):
            examples = [_with_provenance(memory, episode) for episode in cluster.examples]
            clusters.append(asdict(cluster) | {"examples": examples})
            rows += [[number, e["id"], e["text"], e["source"], len(cluster.ids)] for e in examples]
    if as_json:
        common.show_json(clusters)
    elif rows:
        header = ["Cluster", "Id", "Text", "Source", "Cluster's size"]
        show_table("What fits no label", header, rows, numeric=1)
    else:
        show("No cluster of unlabelled rows lies apart. `sma learn --unlabelled` stores such rows.")


@app.command()
def predict(
    path: Memory,
    file: File,
    options: Options = None,
    abstain: Annotated[
        float, Option(help="Leave empty what fits no label, and about this share of what does.")
    ] = 0.0,
) -> None:
    """Print CSV with a prediction and a confidence for each row of a file."""
    import numpy as np

    from sma.data.own import FileOptions
    from sma.data.own.sheet import counted
    from sma.reporting.table import inert

    keys = read_keys(options, **KEYS, data=FileOptions)
    reading = keys.pop("data")
    with opened(path, keys, read_only=True) as (memory, backend):
        labels = memory.labels
        require(labels, f"{path} knows no labels yet: `sma learn` teaches it some.")
        records = _read(backend, file, reading, known=labels, labelled=False)
        table = np.full((len(records), 4), "", dtype=object)
        table[:, 0] = list(map(str, records.rows))
        usable = np.flatnonzero(~records.blank)
        for rows in np.split(usable, range(8 * _BATCH, len(usable), 8 * _BATCH)):
            for row, chances in zip(rows, memory.predict_proba(records[rows]), strict=True):
                table[row, 1:3] = str(labels[chances.argmax()]), f"{chances.max():.4f}"
            if abstain:
                answers = memory.predict(records[rows], abstain=abstain)
                table[rows[[answer is None for answer in answers]], 1:3] = ""
    table[:, 3] = "" if records.faults is None else records.faults
    unread = records.rows[table[:, 3] != ""].tolist()
    header = ["row", "prediction", "confidence", "error"][: 4 if unread else 3]
    if blank := len(records) - len(usable) - len(unread):
        say(f"{file}: {blank:,} of the rows have no input, and so no prediction.")
    safe = (lambda cell: printable(inert(cell))) if sys.stdout.isatty() else inert
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows(map(safe, row) for row in [header, *table[:, : len(header)].tolist()])
    require(not unread, f"Could not read {counted(unread, 'image')}; the rest are answered.")


@app.command(context_settings=common.ANY_TEXT)
def recall(
    path: Memory,
    query: Query,
    options: Options = None,
    k: Count = 5,
    kind: Annotated[str | None, Option(help="text or image. By default, like the query.")] = None,
    as_json: Json = False,
) -> None:
    """Show the episodes nearest a text, an image file, or numbers such as 5.1,3.5."""
    with opened(path, read_keys(options, **KEYS), read_only=True) as (memory, backend):
        nearest = memory.recall(_as_input(backend, query), k, kind=kind)[0] if memory.nbytes else []
        episodes = [_with_provenance(memory, episode) for episode in nearest]
    if as_json:
        common.show_json(episodes)
        return
    rows = []
    for e in episodes:
        label = e["label"] if e["inferred"] is None else f"{e['inferred']} (inferred)"
        label = f"{label} (set aside)" if e["set_aside"] else label
        source = f"a gist of {e['examples']} examples" if e["examples"] > 1 else e["source"]
        rows.append([e["id"], label, e["text"], source, f"{e['distance']:.3f}"])
    show_table("Nearest episodes", ["Id", "Label", "Text", "Source", "Distance"], rows, numeric=1)


@app.command()
def erase(
    path: Memory,
    options: Options = None,
    ids: Annotated[list[int] | None, Option("--id", min=1, max=2**62, help="An episode.")] = None,
    names: Annotated[list[str] | None, Option("--label", help="A whole label.")] = None,
) -> None:
    """Remove episodes or labels from a stored memory for good. Both options may be repeated."""
    from sma.memory.contents import label_counts

    ids, names = ids or [], names or []
    require(ids or names, "Say what to erase, with --id or --label.")
    require(path.exists() and path.stat().st_size, f"There is no memory at {path}.")
    with opened(path, read_keys(options, **KEYS)) as (memory, backend):
        labels = _by_spelling(counts["label"] for counts in label_counts(backend.kinds))
        if strange := [name for name in names if name not in labels]:
            memory.erase()  # An earlier attempt may have left the file to be cleared.
            raise unknown("label", strange[0], labels)
        absent = [str(n) for n in ids if not any(n in kind.ids for kind in backend.kinds)]
        count = memory.erase(ids, labels=[labels[name] for name in names])
    show(f"Erased {plural(count, 'episode')}.")
    require(not absent, f"{path} has no episode with the id {' or '.join(absent)}.")


@app.command()
def rename(
    path: Memory,
    old: Annotated[str, Argument(metavar="OLD")],
    new: Annotated[str, Argument(metavar="NEW")],
    options: Options = None,
) -> None:
    """Give a label another name. If a label has that name already, the two become one."""
    require(path.exists() and path.stat().st_size, f"There is no memory at {path}.")
    with opened(path, read_keys(options, **KEYS)) as (memory, _):
        labels = _by_spelling(memory.labels)
        memory.rename({look_up("label", old, labels): labels.get(new, new)})
    joined = new in labels and labels[new] != labels[old]
    show(f"Joined {old} to {new}." if joined else f"Renamed {old} to {new}.")


def _by_spelling(labels: Iterable[str | int]) -> dict[str, str | int]:
    """As they are, and as `sma predict` marks those that look like formulas."""
    from sma.reporting.table import inert

    plain = {str(label): label for label in labels}
    return {inert(name): label for name, label in plain.items()} | plain


def _with_provenance(memory: "StoredMemory", episode: "Episode") -> dict[str, Any]:
    source, time = memory.provenance(episode.id)
    return asdict(episode) | {"source": source, "time": time}


def _read(backend: "FileBackend", file: Path, reading: "FileOptions", **how: Any) -> "Records":
    """The file as the kind of input that it holds. A table is tried as texts, then as numbers."""
    from sma.data.own import read_records
    from sma.data.own.images import is_image
    from sma.encoders.intake import kind_of
    from sma.semantic.graph import LABEL

    kinds = ["image"] if file.is_dir() or is_image(file) else ["text", "numbers"]
    intakes, errors = [backend.place(kind)[1] for kind in kinds], []
    for intake in intakes[:1] if intakes[0] == intakes[-1] else intakes:
        notes: list[str] = []
        how |= {"layout": intake.file_layout, "encoder": intake.name}
        try:
            records = read_records(file, reading, notes.append, **how)
        except SMAError as error:
            errors.append(error)
            continue
        if intake == intakes[-1] or kind_of(records) == "text":
            for note in notes:
                say(note)
            if intake.fingerprint is not None:
                return records
            # The whole file counts, not only its first batch.
            return replace(records, layout=records.layout.fitted(records.numbers, records.labels))
    described = backend.kinds and LABEL in backend.kinds[0].engine.graph.nodes["kind"]
    advice = "A memory that begins with descriptions takes one column of text: learn a table first."
    require(not described or backend.intake.layout, f"{errors[0]} {advice}")
    raise errors[0]


def _as_input(backend: "FileBackend", query: str) -> Any:
    """A batch of one text, image or row of numbers, as the memory takes."""
    from sma.data.own import FileOptions, read_records
    from sma.data.own.images import is_image

    intakes = backend.intakes | {kind.name: kind.intake for kind in backend.kinds}
    kinds = {backend.kinds[0].name, *filter(None, intakes)}
    # `Path.exists` would raise for a long text.
    path, exists = Path(query), os.path.exists(query)  # noqa: PTH110
    names_image = is_image(path) and (exists or " " not in query)
    if "image" in kinds and (names_image or len(kinds) == 1):
        cause = f"{query!r} is no image file, and this memory has learned no texts."
        require(names_image or exists, cause)
        return _read(backend, path, FileOptions(), labelled=False)[:1]
    if "text" in kinds and not ("numbers" in kinds and _NUMBERS.fullmatch(query)):
        return [query]
    if layout := intakes.get("numbers", backend.intake).file_layout:
        if layout.embeds_texts:
            return [query]
        if layout.image_side:
            return read_records(path, FileOptions(), say, layout=layout, labelled=False)[:1]
        require(not layout.categories, "This memory has categories, which a query cannot give.")
    try:
        return [[float(part) for part in re.split(r"[,\s]+", query.strip("[] "))]]
    except ValueError as error:
        raise SMAError(f"This memory takes numbers, such as 5.1,3.5, not {query!r}.") from error
