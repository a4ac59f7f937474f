"""Giving labels other names and numbers."""

import operator
from collections.abc import Mapping, Sequence

import numpy as np

from sma._utils.arrays import checked_labels
from sma._utils.errors import require
from sma.memory.classifier import ClassifierCore
from sma.semantic.knowledge import tidy
from sma.storage.labels import Label, Vocabulary


def relabel(core: ClassifierCore, names: Sequence[Label | None]) -> None:
    """Give each label its entry in `names`. Labels with one name join, and None drops a label."""
    core.vocabulary = Vocabulary(name for name in names if name is not None)
    known = {name: number for number, name in enumerate(core.vocabulary.labels, 1)}
    numbers = np.array([0, *(0 if name is None else known[name] for name in names)])
    for table in (core.bank, core.graph.nodes):
        moved = np.flatnonzero(numbers[table["label"]] != table["label"])
        table.set(moved, label=numbers[table["label"][moved]])


def rename(cores: list[ClassifierCore], changes: Mapping[Label, Label]) -> None:
    """All at once, so two labels can swap their names."""
    require(isinstance(changes, Mapping), "Give rename a dictionary from old labels to new ones.")
    old, new = (checked_labels([*own], len(changes)) for own in (changes, changes.values()))
    known = cores[0].vocabulary.labels if cores else []
    for label in old:
        require(label in known, f"The memory has no label {label!r} to rename.")
    require("" not in new, "A label cannot be renamed to an empty text.")
    renamed = dict(zip(old, new, strict=True))
    plans = [[renamed.get(own, own) for own in core.vocabulary.labels] for core in cores]
    for core, vocabulary in zip(cores, map(Vocabulary, plans), strict=True):
        core.require_room(len(vocabulary), vocabulary.nbytes)
    for core, names in zip(cores, plans, strict=True):
        _rename(core, names)


def _rename(core: ClassifierCore, names: list[Label]) -> None:
    nodes, stays = core.graph.nodes, map(operator.eq, names, core.vocabulary.labels)
    unmoved = nodes["id"][np.array([False, *stays])[nodes["label"]]]
    relabel(core, names)
    tidy(core.graph, preferred=unmoved)
    # A residual was trained to tell its label from the one that it has now joined.
    joined = np.bincount(core.vocabulary.numbers(names) + 1, None, 1) > 1
    core.model.residuals.discard(nodes["id"][joined[nodes["label"]]])
    core.model.clear_cache()
    core.changed()
