"""Telling a memory what its labels mean, and which is a kind of which."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from sma._utils.arrays import checked_labels
from sma._utils.errors import SMAError, require
from sma.encoders.layout import Embedded
from sma.memory.backend import Backend, Batch, Kind
from sma.memory.classifier import Classifier, standardised
from sma.semantic.graph import LABEL, PARENT
from sma.semantic.knowledge import Knowledge, tidy
from sma.storage.labels import Label
from sma.storage.state import Array
from sma.storage.texts import text_bytes

Parents = Mapping[Label, Label | None]


def describe(backend: Backend, descriptions: Any, parents: Any) -> None:
    """The descriptions go to their kind of input, and the parents to every kind."""
    labels, parents = _checked(descriptions, parents, backend.current())
    told: Any = list(descriptions.values())
    if told and all(isinstance(each, Embedded) for each in told):
        told = Embedded([each.vectors for each in told], [each.texts for each in told])
    with backend.teaching(told, labels) as batch:
        kind = backend.learner(batch) if labels else None
        if kind:
            backend.admit(kind, batch, _added_bytes(kind.engine, batch, parents))
            _write(kind.engine, batch, parents)
        if parents:
            with backend.changing():
                others = [other.engine for other in backend.kinds if other != kind]
                empty = batch._replace(vectors=np.zeros(0), texts=None, labels=[])
                for engine in others:
                    names = engine.vocabulary.extended([*parents, *_linked(parents)])
                    needed = names.nbytes + _added_bytes(engine, empty, parents)
                    engine.require_room(len(names), needed)
                for engine in others:
                    _write(engine, empty, parents)


def _checked(descriptions: Any, parents: Any, kinds: list[Kind]) -> tuple[list[Label], Parents]:
    """The labels that are described, and all parents: these, over those that the `kinds` have."""
    require(isinstance(descriptions, Mapping), "Give descriptions as {label: text}.")
    require(isinstance(parents, Mapping), "Give parents as {label: parent}.")
    for label, description in descriptions.items():
        blank = description is None or (isinstance(description, str) and not description.strip())
        require(label != "", "A description needs a label that is not empty.")
        require(not blank, f"The description of {label!r} is empty.")
    labels, children = (checked_labels(list(keys), len(keys)) for keys in (descriptions, parents))
    named = [None if up is None else checked_labels([up], 1)[0] for up in parents.values()]
    everyone = {None, *(kinds[0].engine.vocabulary.labels if kinds else []), *labels}
    for role, names in (("label", children), ("parent", named)):
        for name in names:
            advice = "describe it, or teach it an example, first"
            require(name in everyone, f"The {role} {name!r} is unknown: {advice}.")
    parents = parents_of(kinds) | dict(zip(children, named, strict=True))
    try:
        TopologicalSorter(
            {child: [up] for child, up in parents.items() if up is not None}
        ).prepare()
    except CycleError as error:
        cycle = ", ".join(map(repr, error.args[1]))
        raise SMAError(f"The parents form a cycle: {cycle}.") from None
    return labels, parents


def _added_bytes(engine: Classifier, batch: Batch, parents: Parents) -> int:
    """What `_write` would add at the lowest precision. It refuses what `_write` cannot do."""
    trains = batch.labels and engine.model.trains_encoder
    require(not trains, "A memory that trains its encoder takes no descriptions.")
    held = _texts(engine)
    added = {*batch.labels, *_linked(parents)} - held.keys()
    freed = sum(text_bytes(held.get(label) or "") for label in batch.labels)
    return len(added) * engine.graph.node_bytes + sum(map(text_bytes, batch.texts or [])) - freed


def _write(engine: Classifier, batch: Batch, parents: Parents) -> None:
    graph, nodes, labels = engine.graph, engine.graph.nodes, batch.labels
    engine.vocabulary = engine.vocabulary.extended([*labels, *parents, *_linked(parents)])
    scores = standardised(engine, batch.vectors.reshape(len(labels), graph.width))
    wanted = engine.vocabulary.numbers([*labels, *_linked(parents)]) + 1
    added = np.setdiff1d(wanted, Knowledge.of(graph).labels)
    nodes.append(len(added), kind=LABEL, label=added)
    known = Knowledge.of(graph)

    def rows_of(names: list[Label]) -> Array:
        places = known.positions(engine.vocabulary.numbers(names) + 1)
        return np.asarray(known.rows[places[places >= 0]])

    nodes.write(rows_of(labels), scores, graph.bits)
    nodes.set_texts(rows_of(labels), batch.texts or [""] * len(labels))
    graph.edges.remove(graph.links(PARENT, nodes["id"][rows_of(list(parents))]))
    graph.connect(PARENT, *nodes["id"][rows_of(_linked(parents))].reshape(-1, 2).T)
    tidy(graph)
    engine.fit_graph()
    engine.fit_budget()


def parents_of(kinds: Sequence[Kind]) -> dict[Label, Label]:
    found: dict[Label, Label] = {}
    for kind in kinds:
        names, ups = list(_texts(kind.engine)), Knowledge.of(kind.engine.graph).parents
        found |= {names[child]: names[up] for child, up in enumerate(ups) if up >= 0}
    return found


def descriptions_of(kinds: Sequence[Kind]) -> dict[Label, str]:
    return {label: text for kind in kinds for label, text in _texts(kind.engine).items() if text}


def _texts(engine: Classifier) -> dict[Label, str | None]:
    """For each label that has a node of its own."""
    known, names = Knowledge.of(engine.graph), engine.vocabulary.labels
    pairs = zip(known.labels, known.rows, strict=True)
    return {names[number - 1]: engine.graph.nodes.text(row) for number, row in pairs}


def _linked(parents: Parents) -> list[Label]:
    """A parent, its child, the next parent, and so on."""
    return [label for child, up in parents.items() if up is not None for label in (up, child)]
