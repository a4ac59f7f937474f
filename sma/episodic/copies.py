"""Telling that an input is the very one that an episode was made from."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np

from sma._utils.arrays import squared_distances
from sma.episodic.bank import REPLACED, EpisodicBank
from sma.storage.codec import distortion
from sma.storage.state import Array

EQUAL = 4e-4  # Squared distance, over squared length, within which two codes of 8 bits lie.
SHORT = 2**16 - 1  # The greatest fingerprint of two bytes.

_FINE = 4  # Bits. A coarser code would fit the input's neighbours too.
_RECODINGS = 4  # A code may have been made again from itself, and lost as much each time.
_EARLY, _EARLY_LOSS = 16, 0.005  # While rows are so few, each changes the units and every code.
_COARSEST = 0.5  # Of its squared length: the most that any code is taken to have lost.


def fingerprints(inputs: Array, texts: Sequence[str] | None) -> Array:
    """A checksum [n] above 0 of each text, or else of each row. Embedding a text is not exact."""
    rows = np.ascontiguousarray(inputs, np.float32) + np.float32(0)  # So that -0 is 0.
    given = zip(rows, texts or [""] * len(rows), strict=True)
    return np.array(
        [zlib.crc32(text.encode(errors="surrogatepass") or row) or 1 for row, text in given]
    )


def shortened(prints: Array) -> Array:
    return np.asarray(1 + (prints - 1) % SHORT)


def copies(
    bank: EpisodicBank, prints: Array, embed: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Pairs of an input's position and the row of a labelled episode of the same input.

    A fingerprint finds the episode however far it has faded, and its code rules out chance. Of the
    inputs that share a fingerprint, only the first is paired. `embed` takes inputs' positions.
    """
    keys, stored = np.concatenate([prints, shortened(prints)]), bank["fingerprint"]
    if len(prints) == 1:
        (rows,) = ((stored == keys[0]) | (stored == keys[1])).nonzero()
    else:
        wanted = np.zeros(SHORT + 1, dtype=bool)
        wanted[keys & SHORT] = True
        (rows,) = wanted.take(stored & SHORT).nonzero()
    if not len(rows):
        return rows, rows
    keys, firsts = np.unique(keys, return_index=True)
    places = keys.searchsorted(bank["fingerprint"][rows]).clip(max=len(keys) - 1)
    found = (keys[places] == bank["fingerprint"][rows]) & (bank["merged"][rows] == 0)
    rows, asked = rows[found], firsts[places[found]] % len(prints)
    same = fits(bank, rows, embed(asked))
    return asked[same], rows[same]


def replaced_by(bank: EpisodicBank, rows: Array) -> Array:
    """The rows of the episodes that have the input of one in `rows`, and were replaced."""
    prints, replaced = bank["fingerprint"], np.flatnonzero(bank["aside"] == REPLACED)
    rows = rows[np.isin(prints[rows], prints[replaced]) & (bank["aside"][rows] != REPLACED)]
    inputs = {(prints[row], bank.text(row)) for row in rows.tolist()}
    return replaced[[(prints[row], bank.text(row)) in inputs for row in replaced.tolist()]]


def corrected(bank: EpisodicBank, embeddings: Array) -> tuple[Array, Array]:
    """The positions of the queries that were taught again with another label, and their rows."""
    rows = np.flatnonzero(bank["corrected"]) if bank.total("corrected") else np.zeros(0, np.int64)
    if not len(rows := rows[(bank["bits"][rows] >= _FINE) & (bank["merged"][rows] == 0)]):
        return rows, rows
    points = bank.vectors(rows)
    distances = squared_distances(points, embeddings)
    bounds = _COARSEST * np.vecdot(points, points)[:, None] + 1  # These spare most the test.
    asked = np.flatnonzero((distances < bounds).any(axis=0))
    nearest = rows[distances[:, asked].argmin(axis=0)]
    same = fits(bank, nearest, embeddings[asked], slack=1e-5)  # No fingerprint vouches here.
    return asked[same], nearest[same]


def fits(bank: EpisodicBank, rows: Array, embeddings: Array, slack: float = EQUAL) -> Array:
    """Whether the episode in each of the `rows` [n] could be a code of that embedding [n, d]."""
    lost = np.minimum(_RECODINGS * distortion(bank["bits"][rows]), _COARSEST)
    lost += _EARLY_LOSS * (bank["id"][rows] <= _EARLY)
    coded, gaps = embeddings - bank.anchor_vectors(rows), embeddings - bank.vectors(rows)
    allowed = lost * np.vecdot(coded, coded) + slack * np.vecdot(embeddings, embeddings)
    return np.asarray(np.vecdot(gaps, gaps) <= allowed)
