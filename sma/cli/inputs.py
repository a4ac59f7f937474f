"""Reading a file or a query as the kind of input that it is."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from sma._utils.errors import SMAError, require
from sma.data.own import FileOptions, read_records
from sma.data.own.images import is_image
from sma.encoders.intake import Intake
from sma.encoders.kinds import kind_of
from sma.encoders.layout import Records
from sma.memory.stored import StoredMemory, backend_of
from sma.reporting.console import say
from sma.semantic.graph import LABEL

_NUMBERS = re.compile(r"[-+\d.,e\s\[\]]*\d[.\s\]]*")


def holds_images(file: Path) -> bool:
    return file.is_dir() or is_image(file)


def read_input(
    memory: StoredMemory, file: Path, reading: FileOptions, labelled: bool, unlabelled: bool = False
) -> tuple[Intake, Records]:
    """As the kind of input that the file holds. A table may hold texts or numbers."""
    backend, errors = backend_of(memory), []
    kinds = ["image"] if holds_images(file) else ["text", "numbers"]
    intakes = [backend.place(kind)[1] for kind in kinds]
    for intake in intakes[:1] if intakes[0] == intakes[-1] else intakes:
        notes: list[str] = []
        try:
            records = read_records(
                file,
                reading,
                notes.append,
                layout=intake.file_layout,
                labelled=labelled,
                encoder=intake.name,
                unlabelled=unlabelled,
                known=memory.labels,
            )
        except SMAError as error:
            errors.append(error)
            continue
        if intake == intakes[-1] or kind_of(records) == "text":
            for note in notes:
                say(note)
            if intake.fingerprint is None:  # The whole file counts, not only its first batch.
                layout = records.layout.fitted(records.numbers, records.labels)
                records = replace(records, layout=layout)
            return intake, records
    described = any((kind.engine.graph.nodes["kind"] == LABEL).any() for kind in backend.kinds[:1])
    if described and not backend.intake.layout:
        raise SMAError(
            f"{errors[0]} A memory that begins with descriptions takes one column of text. "
            "For more columns, learn a table first and describe the labels afterwards."
        ) from errors[0]
    raise errors[0]


def read_query(memory: StoredMemory, query: str) -> Any:
    """A text, the path of an image, or numbers, as the memory takes."""
    backend, path = backend_of(memory), Path(query)
    known = {kind.name: kind.intake for kind in backend.kinds} | dict(backend.intakes.others)
    # `Path.exists` would raise for a long text.
    is_file = is_image(path) and (" " not in query or os.path.exists(query))  # noqa: PTH110
    if "image" in known and (is_file or len(known) == 1):
        found = is_file or os.path.exists(query)  # noqa: PTH110
        require(found, f"{query!r} is no image file, and this memory has learned no texts.")
        return read_input(memory, path, FileOptions(), labelled=False)[1][:1]
    if "text" in known and not ("numbers" in known and _NUMBERS.fullmatch(query)):
        return [query]
    layout = known.get("numbers", backend.intake).file_layout
    if layout and layout.embeds_texts:
        return [query]
    if layout and layout.image_side:
        return read_records(path, FileOptions(), say, layout=layout, labelled=False)[:1]
    require(
        not (layout and layout.categories), "This memory has categories, which a query cannot give."
    )
    try:
        return [[float(part) for part in re.split(r"[,\s]+", query.strip("[] "))]]
    except ValueError as error:
        raise SMAError(
            f"This memory takes numbers: write a query such as 5.1,3.5, not {query!r}."
        ) from error
