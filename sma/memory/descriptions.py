"""Telling a memory what its labels mean, and which is a kind of which."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from sma._utils.arrays import checked_labels
from sma._utils.errors import SMAError, require
from sma.memory.classifier import ClassifierCore
from sma.semantic.graph import LABEL, PARENT
from sma.semantic.knowledge import Knowledge, tidy
from sma.storage.labels import Label
from sma.storage.state import Array
from sma.storage.texts import text_bytes

Parents = Mapping[Label, Label | None]


def checked(
    descriptions: Any, parents: Any, cores: list[ClassifierCore]
) -> tuple[list[Label], Parents]:
    """The labels that are described, and all parents: these, over those that the `cores` have."""
    require(isinstance(descriptions, Mapping), "Give descriptions as {label: text}.")
    require(isinstance(parents, Mapping), "Give parents as {label: parent}.")
    for label, description in descriptions.items():
        blank = description is None or (isinstance(description, str) and not description.strip())
        require(label != "", "A description needs a label that is not empty.")
        require(not blank, f"The description of {label!r} is empty.")
    labels, children = (checked_labels(list(own), len(own)) for own in (descriptions, parents))
    named = [None if own is None else checked_labels([own], 1)[0] for own in parents.values()]
    everyone = {None, *(cores[0].vocabulary.labels if cores else []), *labels}
    for role, names in (("label", children), ("parent", named)):
        if strange := [name for name in names if name not in everyone]:
            raise SMAError(
                f"The {role} {strange[0]!r} is unknown: describe it, or teach it an example, first."
            )
    held = {child: up for core in cores for child, up in parents_of(core).items()}
    return labels, _acyclic({**held, **dict(zip(children, named, strict=True))})


def added_bytes(
    core: ClassifierCore, labels: list[Label], texts: list[str] | None, parents: Parents
) -> int:
    """What `describe` would add at the lowest precision. It refuses what `describe` cannot do."""
    require(
        not (labels and core.model.trains_encoder),
        "A memory that trains its encoder takes no descriptions.",
    )
    held = descriptions_of(core)
    added = {*labels, *_linked(parents)} - held.keys()
    freed = sum(text_bytes(held.get(label) or "") for label in labels)
    return len(added) * core.graph.node_bytes + sum(map(text_bytes, texts or [])) - freed


def describe(
    core: ClassifierCore,
    labels: list[Label],
    vectors: Array,
    texts: list[str] | None,
    parents: Parents,
) -> None:
    """Give `labels` these descriptions [n, d], and any labels these parents."""
    graph, nodes = core.graph, core.graph.nodes
    core.vocabulary = core.vocabulary.extended([*labels, *parents, *_linked(parents)])
    scores = core.standardised(vectors.reshape(len(labels), graph.width))
    wanted = core.vocabulary.numbers([*labels, *_linked(parents)]) + 1
    added = np.setdiff1d(wanted, Knowledge.of(graph).labels)
    nodes.append(len(added), kind=LABEL, label=added)
    known = Knowledge.of(graph)

    def rows_of(names: list[Label]) -> Array:
        places = known.positions(core.vocabulary.numbers(names) + 1)
        return np.asarray(known.rows[places[places >= 0]])

    nodes.write(rows_of(labels), scores, graph.bits)
    nodes.set_texts(rows_of(labels), texts or [""] * len(labels))
    graph.edges.remove(graph.links(PARENT, nodes["id"][rows_of(list(parents))]))
    graph.connect(PARENT, *nodes["id"][rows_of(_linked(parents))].reshape(-1, 2).T)
    tidy(graph)
    core.fit_graph()
    core.changed()


def link(cores: list[ClassifierCore], parents: Parents) -> None:
    """Give each core these parents, and no description."""
    for core in cores:
        vocabulary = core.vocabulary.extended([*parents, *_linked(parents)])
        needed = vocabulary.nbytes + added_bytes(core, [], None, parents)
        core.require_room(len(vocabulary), needed)
    for core in cores:
        describe(core, [], np.zeros(0), None, parents)


def parents_of(core: ClassifierCore) -> dict[Label, Label]:
    known = Knowledge.of(core.graph)
    names = [core.vocabulary.labels[number - 1] for number in known.labels]
    return {names[own]: names[parent] for own, parent in enumerate(known.parents) if parent >= 0}


def descriptions_of(core: ClassifierCore) -> dict[Label, str | None]:
    known, names = Knowledge.of(core.graph), core.vocabulary.labels
    pairs = zip(known.labels, known.rows, strict=True)
    return {names[number - 1]: core.graph.nodes.text(row) for number, row in pairs}


def _linked(parents: Parents) -> list[Label]:
    """A parent, its child, the next parent, and so on."""
    return [own for child, up in parents.items() if up is not None for own in (up, child)]


def _acyclic(parents: Parents) -> Parents:
    linked = {own: [up] for own, up in parents.items() if up is not None}
    try:
        TopologicalSorter(linked).prepare()
    except CycleError as error:
        raise SMAError(
            f"The parents form a cycle: {', '.join(map(repr, error.args[1]))}."
        ) from None
    return parents
