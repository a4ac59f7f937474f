"""The commands that tell a stored memory about its labels, and ask it for new ones."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from sma._utils.errors import plural, printable, require
from sma._utils.settings import fill
from sma.cli.memories import open_memory, shown
from sma.data.own import FileOptions
from sma.data.own.descriptions import read_descriptions
from sma.data.own.labels import label_notes
from sma.data.own.records import as_known
from sma.evaluation.options import read_settings
from sma.memory.stored import backend_of
from sma.reporting.console import print_table, say
from sma.reporting.table import Table


def describe(path: Path, file: Path, arguments: Sequence[str]) -> None:
    options = read_settings(arguments)
    reading = fill(FileOptions, options.pop("data", {}), prefix="data.")
    texts, parents = read_descriptions(file, reading, say)
    with open_memory(path, options) as memory:
        names = np.array([*texts, *parents, *parents.values()], dtype=object)
        known = dict(zip(names, as_known(names, memory.labels), strict=True))
        for note in label_notes(map(str, known.values()), memory.labels):
            say(f"{file}: {note}.")
        memory.describe(
            {known[label]: text for label, text in texts.items()},
            parents={known[label]: known[parent] for label, parent in parents.items()},
        )
    told = f"{plural(len(texts), 'description')} and {plural(len(parents), 'parent')}"
    print(printable(f"{path} has learned {told}."))


def discover(path: Path, arguments: Sequence[str], k: int, smallest: int, as_json: bool) -> None:
    with (
        open_memory(path, read_settings(arguments), read_only=True) as memory,
        backend_of(memory).transaction(),
    ):
        require(memory.labels, f"{path} knows no labels yet: `sma learn` teaches it some.")
        found = [
            asdict(own) | {"examples": [shown(memory, episode) for episode in own.examples]}
            for own in memory.discover(k, smallest=smallest)
        ]
    rows = [
        [str(number), e["text"] or "", e["source"] or "", str(e["id"]), f"{len(own['ids']):,}"]
        for number, own in enumerate(found, 1)
        for e in own["examples"]
    ]
    if as_json:
        print(json.dumps(found, indent=1))
    elif rows:
        header = ["Cluster", "Text", "Source", "Id", "Cluster's size"]
        print_table(Table("discover", "What fits no label", header, rows, text_columns=3))
    else:
        print(
            "No cluster of unlabelled rows lies apart. `sma learn --unlabelled` stores such rows."
        )
