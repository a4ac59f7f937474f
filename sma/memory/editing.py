"""Describing and renaming labels, and erasing with as much of the trace as can be told."""

from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from sma._utils.arrays import checked_labels
from sma._utils.errors import SMAError, require
from sma.consolidation import upkeep
from sma.consolidation.context import NO_IDS
from sma.consolidation.spread import drop_groundless, infer
from sma.encoders.layout import Embedded
from sma.encoders.units import Units
from sma.memory.backend import Backend, Kind
from sma.memory.classifier import Classifier, standardised
from sma.memory.reteaching import replaced_by
from sma.semantic.concepts import Knowledge, tidy
from sma.semantic.graph import LABEL, PARENT
from sma.semantic.rules import NO_RULES
from sma.storage.state import Array, Label, Vocabulary
from sma.storage.table import text_bytes

Labels = list[Label]
Texts = list[str]
Parents = Mapping[Label, Label | None]

_HANDFUL = 32  # The units of fewer rows than this may be some of their own values.


def describe(backend: Backend, descriptions: Any, parents: Any) -> None:
    """Give the descriptions to their kind of input, and the parents to every kind."""
    labels, parents = _checked(descriptions, parents, backend.current())
    inputs: Any = list(descriptions.values())
    if inputs and all(isinstance(each, Embedded) for each in inputs):
        inputs = Embedded([each.vectors for each in inputs], [each.texts for each in inputs])
    with backend.teaching(inputs, labels) as (batch, kind):
        if kind:
            texts, trains = batch.texts or [""] * len(labels), kind.engine.model.trains_encoder
            require(not trains, "A memory that trains its encoder takes no descriptions.")
            backend.admit(kind, batch, _added_bytes(kind.engine, labels, texts, parents))
            _write(kind.engine, labels, batch.vectors, texts, parents)
        if parents:
            with backend.changing():
                others = [other.engine for other in backend.kinds if other != kind]
                for engine in others:
                    names = engine.vocabulary.extended([*parents, *_linked(parents)])
                    needed = names.nbytes + _added_bytes(engine, [], [], parents)
                    engine.require_room(len(names), needed)
                for engine in others:
                    _write(engine, [], np.zeros(0), [], parents)


def _checked(descriptions: Any, parents: Any, kinds: list[Kind]) -> tuple[Labels, Parents]:
    """The labels that are described, and all parents: these, over those that the `kinds` have."""
    require(isinstance(descriptions, Mapping), "Give descriptions as {label: text}.")
    require(isinstance(parents, Mapping), "Give parents as {label: parent}.")
    for label, description in descriptions.items():
        blank = description is None or (isinstance(description, str) and not description.strip())
        require(label != "", "A description needs a label that is not empty.")
        require(not blank, f"The description of {label!r} is empty.")
    labels, children = (checked_labels(list(keys), len(keys)) for keys in (descriptions, parents))
    named = [None if up is None else checked_labels([up], 1)[0] for up in parents.values()]
    known = {None, *(kinds[0].engine.names if kinds else []), *labels}
    advice = "describe it, or teach it an example, first"
    for child, parent in zip(children, named, strict=True):
        require(child in known, f"The label {child!r} is unknown: {advice}.")
        require(parent in known, f"The parent {parent!r} is unknown: {advice}.")
    parents = parents_of(kinds) | dict(zip(children, named, strict=True))
    try:
        TopologicalSorter({child: [parent] for child, parent in parents.items()}).prepare()
    except CycleError as error:
        cycle = ", ".join(map(repr, error.args[1]))
        raise SMAError(f"The parents form a cycle: {cycle}.") from None
    return labels, parents


def _added_bytes(engine: Classifier, labels: Labels, texts: Texts, parents: Parents) -> int:
    """What `_write` would add at the lowest precision."""
    held = _node_texts(engine)
    added = {*labels, *_linked(parents)} - held.keys()
    freed = sum(text_bytes(held.get(label, "")) for label in labels)
    return len(added) * engine.graph.node_bytes + sum(map(text_bytes, texts)) - freed


def _write(engine: Classifier, labels: Labels, rows: Array, texts: Texts, parents: Parents) -> None:
    """Give the `labels` their descriptions, and all the children their `parents`."""
    graph, nodes = engine.graph, engine.graph.nodes
    engine.vocabulary = engine.vocabulary.extended([*labels, *parents, *_linked(parents)])
    scores = standardised(engine, rows.reshape(len(labels), graph.width))
    wanted = engine.vocabulary.numbers([*labels, *_linked(parents)]) + 1
    added = np.setdiff1d(wanted, Knowledge.of(graph).labels)
    nodes.append(len(added), kind=LABEL, label=added)
    known = Knowledge.of(graph)

    def rows_of(names: list[Label]) -> Array:
        places = known.positions(engine.vocabulary.numbers(names) + 1)
        return np.asarray(known.rows[places[places >= 0]])

    nodes.write(rows_of(labels), scores, graph.bits)
    nodes.set_texts(rows_of(labels), texts)
    graph.edges.remove(graph.links(PARENT, nodes["id"][rows_of(list(parents))]))
    graph.connect(PARENT, *nodes["id"][rows_of(_linked(parents))].reshape(-1, 2).T)
    tidy(graph)
    engine.fit_graph()
    engine.fit_budget()


def _linked(parents: Parents) -> list[Label]:
    """A parent, its child, the next parent, and so on."""
    return [label for child, up in parents.items() if up is not None for label in (up, child)]


def parents_of(kinds: Sequence[Kind]) -> dict[Label, Label]:
    parents: dict[Label, Label] = {}
    for kind in kinds:
        names, places = list(_node_texts(kind.engine)), Knowledge.of(kind.engine.graph).parents
        parents |= {names[child]: names[up] for child, up in enumerate(places) if up >= 0}
    return parents


def descriptions_of(kinds: Sequence[Kind]) -> dict[Label, str]:
    texts = (pair for kind in kinds for pair in _node_texts(kind.engine).items())
    return {label: text for label, text in texts if text}


def _node_texts(engine: Classifier) -> dict[Label, str]:
    """The description, or "", of each label that has a node of its own."""
    known = Knowledge.of(engine.graph)
    names = engine.vocabulary.decode(known.labels - 1).tolist()
    return dict(zip(names, engine.graph.nodes.texts(known.rows), strict=True))


def rename(engines: list[Classifier], changes: Mapping[Label, Label]) -> None:
    """Rename labels all at once. A label that others join keeps its own description."""
    require(isinstance(changes, Mapping), "Give rename a dictionary from old labels to new ones.")
    old, new = (checked_labels([*side], len(changes)) for side in (changes, changes.values()))
    known = engines[0].vocabulary.labels if engines else []
    for label in old:
        require(label in known, f"The memory has no label {label!r} to rename.")
    require("" not in new, "A label cannot be renamed to an empty text.")
    renamed = dict(zip(old, new, strict=True))
    plans = [[renamed.get(name, name) for name in engine.vocabulary.labels] for engine in engines]
    for engine, vocabulary in zip(engines, map(Vocabulary, plans), strict=True):
        engine.require_room(len(vocabulary), vocabulary.nbytes)
    for engine, names in zip(engines, plans, strict=True):
        nodes = engine.graph.nodes
        stays = np.array([renamed.get(name, name) == name for name in engine.names])
        unmoved = nodes["id"][stays[nodes["label"]]]
        _relabel(engine, names)
        tidy(engine.graph, preferred=unmoved)
        # A residual was trained to tell its label from the one that it has now joined.
        joined = np.bincount(engine.vocabulary.numbers(names) + 1, None, 1) > 1
        engine.model.residuals.discard(nodes["id"][joined[nodes["label"]]])
        if joined.any():
            engine.graph.rules = NO_RULES
            engine.end_batch(engine.bank.last_id + 1)


def _relabel(engine: Classifier, names: Sequence[Label | None]) -> None:
    """Give each label its entry in `names`. Labels with one name join, and None drops a label."""
    engine.vocabulary = Vocabulary(name for name in names if name is not None)
    known = {name: number for number, name in enumerate(engine.names)}
    numbers = np.array([known[name] for name in (None, *names)])
    for table in (engine.bank, engine.graph.nodes):
        moved = np.flatnonzero(numbers[table["label"]] != table["label"])
        table.set(moved, label=numbers[table["label"][moved]])
    engine.graph.terms = engine.graph.terms.relabelled(numbers)
    engine.clear_caches()  # They hold decoded episodes.
    engine.fit_budget()


def erase_from(kinds: Sequence[Kind], ids: Sequence[int] | Array, labels: Sequence[Label]) -> int:
    """Erase episodes, with those that they corrected, and labels. Count the episodes."""
    ids = np.asarray(ids)
    require(ids.dtype.kind in "iu" or not ids.size, "Episodes are erased by integer id.")
    ids, labels = ids.astype(np.int64).ravel(), checked_labels(labels, len(labels))
    count, kept = 0, set[Label]()
    for kind in reversed(kinds):
        engine, bank, gone = kind.engine, kind.engine.bank, set(labels)
        listed = set() if kind.base else kept  # The first kind lists the others' labels.
        if len(kinds) > 1:
            gone |= set(engine.vocabulary.labels) - engine.used_labels() - listed
        numbers = np.flatnonzero([label in gone for label in engine.names])
        rows = np.flatnonzero(np.isin(kind.ids, ids) | np.isin(bank["label"], numbers))
        count += erase(engine, np.union1d(rows, replaced_by(bank, rows)), numbers, listed)
        kept |= set(engine.vocabulary.labels)
        engine.end_batch(bank.last_id + 1)  # Rules are due to be mined again.
    return count


def erase(
    engine: Classifier,
    rows: Array,
    labels: Array = NO_IDS,
    kept: Collection[Label] = (),
    concepts: Array = NO_IDS,
) -> int:
    """Erase the episodes in `rows`, and all of these `labels` (from 1). Returns how many went.

    The names in `kept` stay even if nothing here has them. The `concepts` go as well.
    """
    bank, nodes, context = engine.bank, engine.graph.nodes, engine.context()
    rows = np.union1d(rows, np.flatnonzero(np.isin(bank["label"], labels)))
    if not len(rows) and not len(labels) and not len(concepts):
        return 0
    settled, guessed = bank["concept"][rows].any(), rows[bank["inferred"][rows] > 0]
    upkeep.leave_concepts(context, rows[~np.isin(bank["label"][rows], labels)])
    if len(guessed):
        infer(context, guessed, np.array(0))
    whole = np.isin(nodes["id"], concepts) | np.isin(nodes["label"], labels)
    if len(concepts) or len(labels):  # They stand for forgotten texts too.
        upkeep.lessen_terms(context, nodes["label"][whole], nodes["count"][whole], rows)
    bank.remove(rows)

    upkeep.remove_concepts(context, nodes["id"][whole])
    tidy(engine.graph)
    drop_groundless(context)
    if (settled or whole.any()) and engine.graph.covariance.freedom < upkeep.CROWD + len(rows):
        upkeep.renew_covariance(context)
    renew_units(engine, len(rows))
    engine.graph.rules = NO_RULES  # They were mined from these episodes too.

    # A name may be private too. Later labels move down to fill the gap.
    used = engine.used_labels().union(kept)
    _relabel(engine, [name if name in used else None for name in engine.vocabulary.labels])
    return len(rows)


def renew_units(engine: Classifier, erased: int) -> None:
    """Measure them again from what remains, if they were made from only a handful of rows."""
    units, context = engine.model.units, engine.context()
    if 0 < units.count < _HANDFUL + erased:
        upkeep.rescale(context, Units.blank(len(units)).updated(upkeep.held_inputs(context)))
