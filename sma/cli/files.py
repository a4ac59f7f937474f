"""The commands that read a memory's file whole: to inspect, merge or release it."""

import json
import os
import warnings
from contextlib import closing
from dataclasses import astuple
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import sma
from sma._utils.errors import plural, require
from sma.cli import common
from sma.cli.common import LOADING, Json, Memory, Options, read_keys, say, show, show_table
from sma.cli.memories import KEYS, opened

app = Typer()


@app.command()
def inspect(
    path: Memory,
    options: Options = None,
    as_json: Json = False,
    check: Annotated[bool, Option("--check", help="Look for damage instead.")] = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a page instead.")] = None,
) -> None:
    """Show what a stored or saved memory holds, check it, or write a page to explore it on."""
    from sma.storage.snapshot import is_snapshot

    require(not (html and (check or as_json)), "--html goes with neither --check nor --json.")
    file = path.expanduser()
    saved = file.suffix == ".safetensors" or is_snapshot(file)
    keys = read_keys(options, **LOADING if saved and not check else KEYS)
    if check:
        _check(file, saved, keys.get("wait", 60), as_json)
    elif html:
        _write_page(file, saved, keys, html.expanduser())
    else:
        _summarise(file, saved, keys, as_json)


def _check(file: Path, saved: bool, wait: float, as_json: bool) -> None:
    """This needs neither the memory's encoder nor its plug-ins."""
    from sma.storage.database import Database
    from sma.storage.snapshot import load_snapshot

    summed, key = True, os.environ.get("SMA_KEY")
    if saved:
        load_snapshot(file, None)
    else:
        with closing(Database(file, read_only=True, wait=wait, key=key)) as database:
            summed = database.check()
    if as_json:
        print(json.dumps({"sound": True, "checksums": summed}))
    elif summed:
        show(f"{file} is sound: all that it holds matches its checksums.")
    else:
        lack = "format 1 has no checksums, so what it holds is unchecked. Its next write adds them"
        show(f"The structure of {file} is sound, but {lack}.")


def _write_page(file: Path, saved: bool, keys: dict[str, Any], out: Path) -> None:
    """An earlier page may be replaced, and nothing else."""
    from sma._utils.files import write_atomically
    from sma.memory.contents import contents, shown
    from sma.reporting.explorer import explorer_page, left_out

    page, sides = out.resolve(), ("", "-wal", "-shm", "-journal")
    taken = page in [Path(f"{file.resolve()}{ending}") for ending in sides]
    linked = page.exists() and file.exists() and page.samefile(file)
    require(not (taken or linked), f"{out} is the memory's own file: name another page.")
    if out.exists():
        spare = page.suffix.lower() in (".html", ".htm") or not page.stat().st_size
        require(page.is_file() and spare, f"{out} is no .html file, so it is left alone.")
    if saved:
        held, graph = contents(sma.SyntheticMemory.load(file, **keys)._backend, {})  # noqa: SLF001
        encrypted = False
    else:
        with opened(file, keys, read_only=True) as (_, backend):
            database = backend.database
            others = database.rows("memories", None, "SELECT 1 FROM memories WHERE owner != ''")
            require(
                backend.kinds or not others,
                f"{file} is a conversation memory, and --html shows only a memory of labels: "
                f"`sma dialogue list {file} --user NAME` shows what it holds of one user.",
            )
            (held, graph), encrypted = contents(backend, backend.origins()), database.encrypted
    held |= {"name": shown(file.name), "file": file.stat().st_size, "encrypted": encrypted}
    write_atomically(page, explorer_page(held, graph))
    if encrypted:
        warning = f"{file} is encrypted, but {out} is not: whoever has it can read its texts."
        warnings.warn(warning, stacklevel=1)
    if note := left_out(held):
        say(note)
    show(f"Wrote {out}: open it in a browser.")


def _summarise(file: Path, saved: bool, keys: dict[str, Any], as_json: bool) -> None:
    from sma.memory.contents import summary
    from sma.memory.stored import summary_of
    from sma.reporting.table import size

    if saved:
        facts = summary(sma.SyntheticMemory.load(file, **keys)._backend, file)  # noqa: SLF001
    else:
        with opened(file, keys, read_only=True) as (memory, _):
            facts = summary_of(memory)
    if as_json:
        common.show_json(facts)
        return
    labels, kinds, columns = facts["labels"], facts.pop("kinds", []), facts["columns"]
    facts |= {key: size(facts[key]) for key in ("budget", "used", "file")}
    facts |= {"labels": len(labels), "encoder": "" if kinds else facts["encoder"]}
    facts["columns"] = ", ".join(columns[:12]) + (", ..." if columns[12:] else "")
    rows: list[Any] = [(key.replace("_", " "), fact) for key, fact in facts.items() if fact != ""]
    show_table(str(file), ["", ""], rows)
    rows = [[k["kind"], k["encoder"], size(k["used"]), k["episodes"], k["concepts"]] for k in kinds]
    show_table("Kinds of input", ["Kind", "Encoder", "Used", "Episodes", "Concepts"], rows, 3)
    counts = ["seen", "episodes", *facts.keys() & {"set_aside"}, "concepts"]
    header = [name.replace("_", " ").capitalize() for name in ("label", *counts)]
    show_table("Labels", header, list(map(itemgetter("label", *counts), labels)), len(counts))
    rows = [(label["label"], ", ".join(label["terms"])) for label in labels if label["terms"]]
    show_table("Strongest terms", ["Label", "Terms"], rows)
    rows = [(label["label"], rule) for label in labels for rule in label["rules"]]
    show_table("Strongest rules", ["Label", "Rule"], rows)


@app.command()
def merge(
    arguments: Annotated[list[str], Argument(metavar="MEMORY")],
    out: Annotated[Path, Option(help="A new file.")],
    semantic: Annotated[bool, Option("--semantic-only", help="Take no episode or text.")] = False,
    as_json: Json = False,
) -> None:
    """Join stored memories, of labels or of conversations, and report their conflicts.

    \b
    budget=auto          after the files; by default the largest of theirs
    """
    pairs = [word for word in arguments if "=" in word and not Path(word).exists()]
    files = [word for word in arguments if word not in pairs]
    keys = read_keys(pairs, **LOADING, budget=object)
    report = sma.merge(files, out, semantic_only=semantic, key=os.environ.get("SMA_KEY"), **keys)
    if as_json:
        common.show_json(report)
        return
    rows = list(map(astuple, report.conflicts))
    show_table("Conflicts", ["About", "Kept", "From", "Over", "From", "Why"], rows)
    show("\n".join([f"Wrote {out}, and settled {plural(len(rows), 'conflict')}.", *report.notes]))


@app.command()
def export(
    path: Memory,
    epsilon: Annotated[float, Option(help="Above 0. Less is more private.")],
    options: Options = None,
    delta: Annotated[float, Option(help="The chance that the bound fails.")] = 1e-6,
    out: Annotated[Path | None, Option(help="A new file. By default, NAME.private.db.")] = None,
    rows: Annotated[Path | None, Option(help="The rows, unless MEMORY holds all as texts.")] = None,
    labels: Annotated[
        Path | None, Option(help="The public labels, one a line. By default, MEMORY's.")
    ] = None,
    ranges: Annotated[Path | None, Option(help="Public rows: the lowest and highest.")] = None,
    kind: Annotated[str | None, Option(help="text, image or numbers, if it has several.")] = None,
) -> None:
    """Write a graph-only memory that is differentially private for each example.

    \b
    data.label=COLUMN    how to read the rows, of which nothing is guessed; also
                         data.format=, data.decimal=, data.encoding=, data.multiline=
    data.numbers=[A,B]   columns to use instead of MEMORY's; also data.texts=, data.categories=
    """
    from sma._utils.files import read_text
    from sma.data.own.sheet import as_text
    from sma.private import ReleaseOptions

    keys = read_keys(options, **LOADING, data=ReleaseOptions)
    how = {"reading": keys.pop("data"), "rows": rows, "ranges": ranges, "kind": kind}
    if labels:
        require(labels.is_file(), f"{labels} is no file: list the public labels in one.")
        lines = read_text(labels).replace("\u00a0", " ").split("\n")
        how["labels"] = list(filter(None, map(as_text, lines)))
    with sma.StoredMemory(path, read_only=True, key=os.environ.get("SMA_KEY"), **keys) as memory:
        out = out or path.with_suffix(".private.db")
        report = sma.export(memory, out, epsilon=epsilon, delta=delta, say=say, **how)
    guarantee = f"differentially private for each row, with epsilon {epsilon:g} and delta {delta:g}"
    show(f"Wrote {out}. It is {guarantee}.")
    listed = f"{plural(len(report.labels), 'label')} of {labels or path}"
    columns = f", the columns {', '.join(report.columns)}," if report.columns else ""
    for note in (f"Taken to be public: the {listed}{columns} and the encoder.", *report.notes):
        show(note)
