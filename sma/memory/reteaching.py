"""Teaching an input again with another label, which is either a correction or one more vote.

A correction sets the input's earlier episodes aside. Each comes back if its label is taught again.
"""

from collections.abc import Sequence

import numpy as np

from sma.consolidation.upkeep import set_aside
from sma.episodic.bank import REPLACED
from sma.episodic.copies import SHORT, copies, fingerprints, shortened
from sma.memory.classifier import ClassifierCore
from sma.storage.state import Array

_ORDINARY, _FEWEST = (
    0.05,
    16,
)  # Of all rows, and in number: the most that repeat where that is rare.
_MIXED, _TELLING = 0.2, 10  # Likewise, of the repeats that agree and of those that do not.
_PACE = 0.1  # At which the usual size of a batch follows the latest.


def is_correction(novel: Array, deliberate: Array | bool, ordinary: bool) -> Array:
    """It takes two of three signs.

    Args:
        novel: Whether the label is not yet in force for each input [n].
        deliberate: Whether it came on purpose, rather than in the run of the stream.
        ordinary: Whether inputs often come again by chance here, which speaks against it.
    """
    return np.asarray(novel.astype(int) + deliberate + (not ordinary) >= 2)


def chance_repeats(core: ClassifierCore) -> int:
    return int(core.states["repeats"].get("rows", [0])[0])


def is_ordinary(repeats: int, seen: int) -> bool:
    return repeats > max(_ORDINARY * seen, _FEWEST)


def is_mixed(contradicts: Array) -> bool:
    """Whether these repeats [n] are neither a list of corrections nor a copy with a few in it."""
    fewer = min(contradicts.sum(), len(contradicts) - contradicts.sum())
    return bool(fewer >= max(_MIXED * len(contradicts), _TELLING))


def _is_copy(earlier: Array) -> bool:
    """Whether a batch is a file that is taught again, whole or in its old order.

    `earlier` [n] has the row of the bank that each of its rows repeats, or -1.
    """
    known = earlier >= 0
    in_order = known[:-1] & (np.diff(earlier) == 1)
    whole = known.mean() >= 1 - _MIXED
    return bool(known.sum() >= _TELLING and (whole or in_order.sum() >= known.sum() / 2))


def teach(
    core: ClassifierCore,
    inputs: Array,
    labels: Array,
    texts: Sequence[str] | None,
    pinned: bool,
    first_id: int,
) -> Array:
    """`core.observe`, and set aside what the batch corrects. It began with the id `first_id`."""
    if not core.settings.reteach or core.model.trains_encoder or not labels.any():
        return core.observe(inputs, labels, texts, pinned)
    prints = fingerprints(inputs, texts)
    wins, loses = _settle(core, prints, core.model.embed(inputs), labels, pinned, first_id)
    # Two bytes are enough where the budget holds few episodes, and there bytes are dear.
    few = core.budget < 4 * SHORT * (core.bank.plane_bytes + 8)
    prints, aside = shortened(prints) if few else prints, REPLACED * loses
    return core.observe(
        inputs, labels, texts, pinned, fingerprint=prints, corrected=wins, aside=aside
    )


def _settle(
    core: ClassifierCore,
    prints: Array,
    embeddings: Array,
    labels: Array,
    pinned: bool,
    first_id: int,
) -> tuple[Array, Array]:
    """Mark the earlier episodes. Returns which new rows [n] correct them, and which yield."""
    bank, state = core.bank, core.states["repeats"]
    _, firsts, input_of = np.unique(prints, return_index=True, return_inverse=True)
    asked, rows = copies(bank, prints, embeddings)
    heard = bank["aside"][rows] <= REPLACED
    rows, owners = rows[heard], input_of[asked[heard]]

    def inputs_with(which: Array) -> Array:
        return np.bincount(owners[which], minlength=len(firsts)) > 0

    agrees = np.isin(owners << 31 | bank["label"][rows], input_of << 31 | labels)
    in_force, same_batch = bank["aside"][rows] == 0, bank["id"][rows] >= first_id
    split = np.bincount(input_of, labels != labels[firsts][input_of]) > 0
    split |= inputs_with(same_batch & ~agrees)
    opposed, novel = inputs_with(in_force & ~agrees), ~inputs_with(in_force & agrees)

    # No correction explains equal rows in one batch, a label that returns, or scattered repeats.
    latest = np.full(len(firsts), -1)
    np.maximum.at(latest, owners, rows)
    by_chance = is_ordinary(chance_repeats(core), bank.last_id) or not _is_copy(latest[input_of])
    repeated, returns = inputs_with(agrees & by_chance), opposed & inputs_with(agrees)
    if repeats := len(labels) - len(firsts) + repeated.sum() + returns[owners].sum():
        state["rows"] = np.array([chance_repeats(core) + repeats])
    ordinary = is_ordinary(chance_repeats(core), bank.last_id + len(labels))
    ordinary |= is_mixed(opposed[inputs_with(in_force)])
    # In a stream that comes a row at a time, a lone row is nothing special.
    size = bank.last_id + 1 - first_id + len(labels)
    (usual,) = state.get("batch", [max(bank.last_id, size)])
    deliberate = bool(opposed.all()) and 2 * size < usual
    if state:
        state["batch"] = np.array([usual + _PACE * (size - usual)])

    corrects = opposed & ~split & is_correction(novel, deliberate, ordinary)
    pins = in_force & bank["pinned"][rows] & (not pinned)
    yields = corrects & inputs_with(pins & ~agrees)
    corrects &= ~yields
    if len(rows):
        bank.set(rows[(agrees & ~yields[owners]) | split[owners]], aside=0)
        bank.set(rows[(opposed | split)[owners]], corrected=False)
        bank.set(rows[pins & yields[owners]], corrected=True)
        set_aside(core.context(), rows[corrects[owners] & in_force & ~agrees], REPLACED)
    return corrects[input_of], yields[input_of]
