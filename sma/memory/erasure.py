"""Erasing episodes and labels, and as much of their trace as can be told from the rest."""

from collections.abc import Sequence

import numpy as np

from sma.consolidation.context import NO_IDS
from sma.consolidation.spread import drop_groundless, mark
from sma.consolidation.upkeep import CROWD, leave_concepts, renew_covariance
from sma.encoders.units import Units
from sma.memory.classifier import ClassifierCore
from sma.memory.relabelling import relabel
from sma.memory.rescaling import held_inputs, rescale
from sma.semantic.knowledge import tidy
from sma.storage.labels import Label
from sma.storage.state import Array

_HANDFUL = 32


def erase(
    core: ClassifierCore,
    rows: Array,
    labels: Array,
    kept: Sequence[Label] = (),
    concepts: Array = NO_IDS,
) -> int:
    """Erase the episodes in `rows`, and all of these `labels` (from 1). Returns how many went.

    The names in `kept` stay even if nothing here has them. The `concepts` go as well.
    """
    bank, nodes = core.bank, core.graph.nodes
    rows = np.union1d(rows, np.flatnonzero(np.isin(bank["label"], labels)))
    if not len(rows) and not len(labels) and not len(concepts):
        return 0
    settled = bank["concept"][rows].any()
    leave_concepts(core.context(), rows[~np.isin(bank["label"][rows], labels)])
    if len(guessed := rows[bank["inferred"][rows] > 0]):
        mark(core.context(), guessed, np.array(0))
    bank.remove(rows)

    gone = nodes["id"][np.isin(nodes["label"], labels) | np.isin(nodes["id"], concepts)]
    core.graph.remove(gone)
    core.model.residuals.discard(gone)
    tidy(core.graph)
    drop_groundless(core.context())
    if (settled or len(gone)) and core.graph.covariance.freedom < CROWD + len(rows):
        renew_covariance(core.context())
    renew_units(core, len(rows))
    _drop_unused_labels(core, kept)
    core.model.clear_cache()  # It holds decoded episodes.
    core.changed()
    return len(rows)


def renew_units(core: ClassifierCore, erased: int) -> None:
    """From what remains, if there were few rows: their centres are some of their own values."""
    if 0 < (units := core.model.units).count < _HANDFUL + erased:
        rescale(core.context(), Units.blank(len(units)).updated(held_inputs(core.context())))


def _drop_unused_labels(core: ClassifierCore, kept: Sequence[Label] = ()) -> None:
    """A name may be private too. Later labels move down to fill the gap."""
    used = np.zeros(len(core.vocabulary) + 1, dtype=bool)
    used[core.vocabulary.numbers(list(kept)) + 1] = True
    used[np.union1d(core.bank["label"], core.graph.nodes["label"])] = True
    names = zip(core.vocabulary.labels, used[1:], strict=True)
    relabel(core, [name if stays else None for name, stays in names])
