"""Teaching an input again with another label, which is either a correction or one more vote.

A correction sets the input's earlier episodes aside. Each comes back if its label is taught again.
To know an input again takes a *fingerprint*: a checksum of 2 or 4 bytes an episode.
"""

import zlib

import numpy as np

from sma.consolidation.upkeep import set_aside
from sma.episodic.bank import REPLACED, EpisodicBank
from sma.memory.classifier import Classifier
from sma.prediction.view import Texts
from sma.storage.state import Array

SHORT = 2**16 - 1  # The greatest fingerprint of two bytes.

_ORDINARY, _FEWEST = 0.05, 16  # Of all rows, and in number: the most repeats where they are rare.
_MIXED, _TELLING = 0.2, 10  # Likewise, of the repeats that agree and of those that do not.
_PACE = 0.1  # At which the usual size of a batch follows the latest.


def is_correction(novel: Array, deliberate: Array | bool, ordinary: bool) -> Array:
    """Whether each new label [n] is a correction, which takes two of three signs.

    The label is not yet in force for the input (`novel` [n]); it came on purpose, and not in the
    run of the stream (`deliberate`); and inputs do not often come again by chance (`ordinary`).
    """
    return np.asarray(novel.astype(int) + deliberate + (not ordinary) >= 2)


def is_ordinary(engine: Classifier, arriving: int = 0) -> bool:
    """Whether inputs often come again by chance in this memory."""
    (repeats,) = engine.states.get("repeats", {}).get("rows", [0])
    return bool(repeats > max(_ORDINARY * (engine.bank.last_id + arriving), _FEWEST))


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


def reteach(
    engine: Classifier, inputs: Array, labels: Array, texts: Texts, pinned: bool, first_id: int
) -> dict[str, Array]:
    """Set aside what a batch corrects, and give its rows' columns. It began with `first_id`."""
    bank, state = engine.bank, engine.states.setdefault("repeats", {})
    # A checksum above 0 of each text, or else of each row. Embedding a text is not exact.
    plain = np.ascontiguousarray(inputs, np.float32) + np.float32(0)  # So that -0 is 0.
    encoded = [text.encode(errors="surrogatepass") for text in texts or [""] * len(plain)]
    prints = np.array([zlib.crc32(x or row) or 1 for x, row in zip(encoded, plain, strict=True)])
    asked, rows = _copies(engine, inputs, prints)
    size = bank.last_id + 1 - first_id + len(labels)
    (usual,) = state.get("batch", [max(bank.last_id, size)])
    # Two bytes are enough where the budget holds few episodes, and there bytes are dear.
    few = engine.budget < 4 * SHORT * (bank.plane_bytes + 8)
    columns = {"fingerprint": _shortened(prints) if few else prints}
    paced = np.array([usual + _PACE * (size - usual)])
    if state:
        state["batch"] = paced
    if not len(rows) and len(set(prints.tolist())) == len(prints):
        return columns

    # The new rows `asked` repeat the earlier episodes in `rows`.
    heard = bank["aside"][rows] <= REPLACED
    asked, rows = asked[heard], rows[heard]
    _, firsts, input_of = np.unique(prints, return_index=True, return_inverse=True)
    owners = input_of[asked]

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
    by_chance = is_ordinary(engine) or not _is_copy(latest[input_of])
    repeated, returns = inputs_with(agrees & by_chance), opposed & inputs_with(agrees)
    repeats = len(labels) - len(firsts) + repeated.sum() + returns[owners].sum()
    if repeats:
        state |= {"rows": state.get("rows", 0) + np.array([repeats]), "batch": paced}
    ordinary = is_ordinary(engine, len(labels)) or is_mixed(opposed[inputs_with(in_force)])

    unusual = 2 * size < usual  # Where rows come one by one, a lone row is nothing special.
    corrects = opposed & ~split & is_correction(novel, unusual and bool(opposed.all()), ordinary)
    pins = in_force & bank["pinned"][rows] & (not pinned)
    yields = corrects & inputs_with(pins & ~agrees)
    corrects &= ~yields
    returning = (agrees & ~yields[owners]) | split[owners]
    bank.set(rows[returning & ~in_force], aside=0)
    bank.set(rows[(opposed | split)[owners] & bank["corrected"][rows]], corrected=False)
    bank.set(rows[pins & yields[owners]], corrected=True)
    set_aside(engine.context(), rows[corrects[owners] & in_force & ~agrees], REPLACED)
    return columns | {"corrected": corrects[input_of], "aside": REPLACED * yields[input_of]}


def _shortened(prints: Array) -> Array:
    return np.asarray(1 + (prints - 1) % SHORT)


def _copies(engine: Classifier, inputs: Array, prints: Array) -> tuple[Array, Array]:
    """Pairs of an input's position and the row of a labelled episode of the same input.

    A fingerprint finds the episode however far it has faded, and its code rules out chance. Of the
    inputs that share a fingerprint, only the first is paired.
    """
    keys, stored = np.concatenate([prints, _shortened(prints)]), engine.bank["fingerprint"]
    if len(prints) == 1:  # Both ways are far quicker than `np.isin`.
        (rows,) = ((stored == keys[0]) | (stored == keys[1])).nonzero()
    else:
        wanted = np.zeros(SHORT + 1, dtype=bool)
        wanted[keys & SHORT] = True
        (rows,) = wanted.take(stored & SHORT).nonzero()
    if not len(rows):
        return rows, rows
    keys, firsts = np.unique(keys, return_index=True)
    places = keys.searchsorted(stored[rows]).clip(max=len(keys) - 1)
    matches = (keys[places] == stored[rows]) & (engine.bank["merged"][rows] == 0)
    rows, asked = rows[matches], firsts[places[matches]] % len(prints)
    same = engine.bank.could_be(rows, engine.model.embed(inputs[asked]))
    return asked[same], rows[same]


def replaced_by(bank: EpisodicBank, rows: Array) -> Array:
    """The rows of the episodes that have the input of one in `rows`, and were replaced."""
    prints, replaced = bank["fingerprint"], np.flatnonzero(bank["aside"] == REPLACED)
    rows = rows[np.isin(prints[rows], prints[replaced]) & (bank["aside"][rows] != REPLACED)]
    inputs = {(prints[row], bank.text(row)) for row in rows.tolist()}
    return replaced[[(prints[row], bank.text(row)) in inputs for row in replaced.tolist()]]
