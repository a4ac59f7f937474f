"""Telling that an input is the very one that an episode was made from."""

import zlib
from collections.abc import Sequence

import numpy as np

from sma.episodic.bank import REPLACED, EpisodicBank
from sma.storage.codec import distortion
from sma.storage.state import Array

EQUAL = 4e-4  # Squared distance, over squared length, within which two codes of 8 bits lie.
SHORT = 2**16 - 1  # The greatest fingerprint of two bytes.

_RECODINGS = 4  # A code may have been made again from itself, and lost as much each time.
_COARSEST = 0.5  # Of its squared length: the most that any code is taken to have lost.


def fingerprints(inputs: Array, texts: Sequence[str] | None) -> Array:
    """A checksum [n] above 0 of each text, or else of each row. Embedding a text is not exact."""
    rows = np.ascontiguousarray(inputs, np.float32) + np.float32(0)  # So that -0 is 0.
    given = zip(rows, texts or [""] * len(rows), strict=True)
    sums = [zlib.crc32(text.encode(errors="surrogatepass") or row) for row, text in given]
    return np.maximum(np.array(sums, dtype=np.int64), 1)


def shortened(prints: Array) -> Array:
    return np.asarray(1 + (prints - 1) % SHORT)


def copies(bank: EpisodicBank, prints: Array, embeddings: Array) -> tuple[Array, Array]:
    """Pairs of an input's position and the row of a labelled episode of the same input.

    A fingerprint finds the episode however far it has faded, and its code rules out chance. Of the
    inputs that share a fingerprint, only the first is paired.
    """
    keys, firsts = np.unique(np.concatenate([prints, shortened(prints)]), return_index=True)
    wanted = np.zeros(SHORT + 1, dtype=bool)
    wanted[keys & SHORT] = True
    rows = np.flatnonzero(wanted[bank["fingerprint"] & SHORT])
    places = keys.searchsorted(bank["fingerprint"][rows]).clip(max=len(keys) - 1)
    found = (keys[places] == bank["fingerprint"][rows]) & (bank["merged"][rows] == 0)
    rows, asked = rows[found], firsts[places[found]] % len(prints)
    same = fits(bank, rows, embeddings[asked])
    return asked[same], rows[same]


def replaced_by(bank: EpisodicBank, rows: Array) -> Array:
    """The rows of the episodes that have the input of one in `rows`, and were replaced."""
    prints, replaced = bank["fingerprint"], np.flatnonzero(bank["aside"] == REPLACED)
    rows = rows[np.isin(prints[rows], prints[replaced]) & (bank["aside"][rows] != REPLACED)]
    inputs = {(prints[row], bank.text(row)) for row in rows.tolist()}
    return replaced[[(prints[row], bank.text(row)) in inputs for row in replaced.tolist()]]


def fits(bank: EpisodicBank, rows: Array, embeddings: Array, slack: float = EQUAL) -> Array:
    """Whether the episode in each of the `rows` [n] could be a code of that embedding [n, d]."""
    if not len(rows):
        return np.zeros(0, dtype=bool)
    lost = np.minimum(_RECODINGS * distortion(bank["bits"][rows]), _COARSEST)
    apart = embeddings - bank.anchor_vectors(rows)
    coded, whole, gaps = (
        np.square(own).sum(1)
        for own in (apart, embeddings, apart - bank.codec.decode(bank.code(rows)))
    )
    return np.asarray(gaps <= lost * coded + slack * whole)
