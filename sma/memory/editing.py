"""Erasing episodes and labels, with as much of their trace as can be told; and renaming labels.

A gist's words are unknown, so erasing one lowers every term's edge into its label. A label that
others are renamed to keeps its own description.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from sma._utils.arrays import checked_labels
from sma._utils.errors import require
from sma.consolidation import upkeep
from sma.consolidation.context import NO_IDS
from sma.consolidation.spread import drop_groundless, remark
from sma.encoders.units import Units
from sma.episodic.copies import replaced_by
from sma.memory.backend import Kind
from sma.memory.classifier import Classifier, used_labels
from sma.semantic.knowledge import tidy
from sma.semantic.rules import NO_RULES
from sma.storage.labels import Label, Vocabulary
from sma.storage.state import Array

_HANDFUL = 32


def erase_from(kinds: Sequence[Kind], ids: Sequence[int] | Array, labels: Sequence[Label]) -> int:
    """What an episode has replaced goes with it, and a label's name with its last use."""
    ids = np.asarray(ids)
    require(ids.dtype.kind in "iu" or not ids.size, "Episodes are erased by integer id.")
    ids, labels = ids.astype(np.int64).ravel(), checked_labels(labels, len(labels))
    count, kept = 0, set[Label]()
    for kind in reversed(kinds):
        engine, bank, gone = kind.engine, kind.engine.bank, set(labels)
        listed = set() if kind.base else kept  # The first kind lists the others' labels.
        if len(kinds) > 1:
            gone |= set(engine.vocabulary.labels) - used_labels(engine) - listed
        numbers = 1 + np.flatnonzero([label in gone for label in engine.vocabulary.labels])
        rows = np.flatnonzero(
            np.isin(bank["id"], kind.local(ids)) | np.isin(bank["label"], numbers)
        )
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
    settled = bank["concept"][rows].any()
    upkeep.leave_concepts(context, rows[~np.isin(bank["label"][rows], labels)])
    if len(guessed := rows[bank["inferred"][rows] > 0]):
        remark(context, guessed, np.array(0))
    if len(concepts) or len(labels):  # They stand for forgotten texts too.
        whole = np.isin(nodes["id"], concepts) | np.isin(nodes["label"], labels)
        upkeep.lessen_terms(context, nodes["label"][whole], nodes["count"][whole], rows)
    bank.remove(rows)

    gone = nodes["id"][np.isin(nodes["label"], labels) | np.isin(nodes["id"], concepts)]
    upkeep.remove_concepts(context, gone)
    tidy(engine.graph)
    drop_groundless(context)
    if (settled or len(gone)) and engine.graph.covariance.freedom < upkeep.CROWD + len(rows):
        upkeep.renew_covariance(context)
    renew_units(engine, len(rows))

    engine.graph.rules = NO_RULES  # They were mined from these episodes too.

    # A name may be private too. Later labels move down to fill the gap.
    used = {*bank["label"].tolist(), *nodes["label"].tolist()}
    names = enumerate(engine.vocabulary.labels, 1)
    _relabel(engine, [name if n in used or name in kept else None for n, name in names])
    return len(rows)


def renew_units(engine: Classifier, erased: int) -> None:
    """From what remains, if there were few rows: their centres are some of their own values."""
    if 0 < (units := engine.model.units).count < _HANDFUL + erased:
        context = engine.context()
        upkeep.rescale(context, Units.blank(len(units)).updated(upkeep.held_inputs(context)))


def rename(engines: list[Classifier], changes: Mapping[Label, Label]) -> None:
    """All at once, so two labels can swap their names."""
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
        stays = [renamed.get(name, name) == name for name in engine.vocabulary.labels]
        unmoved = nodes["id"][np.array([False, *stays])[nodes["label"]]]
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
    known = {name: number for number, name in enumerate(engine.vocabulary.labels, 1)}
    numbers = np.array([0, *(0 if name is None else known[name] for name in names)])
    for table in (engine.bank, engine.graph.nodes):
        moved = np.flatnonzero(numbers[table["label"]] != table["label"])
        table.set(moved, label=numbers[table["label"][moved]])
    engine.graph.terms = engine.graph.terms.relabelled(numbers)
    engine.clear_caches()  # They hold decoded episodes.
    engine.fit_budget()
