"""How common each label is taken to be."""

import numpy as np

from sma.episodic.bank import EpisodicBank
from sma.prediction.settings import ReadoutSettings
from sma.semantic.concepts import Concepts
from sma.storage.state import Array


def label_weights(bank: EpisodicBank, concepts: Concepts, settings: ReadoutSettings) -> Array:
    """By a label's number, how many examples each of its own counts for in its frequency.

    A new label has few examples because it has had little time, and need not be rare. So a scarce
    label's frequency is n / m, for its n examples among the m labelled rows since it first came,
    though it does not rise above the mean label's. That allowance fades from `plenty` examples to
    twice so many. A label that is only described is taken to be as common as the mean one.
    """
    counts = np.bincount(concepts.labels, concepts.counts)
    parts = np.bincount(concepts.labels, concepts.counts.clip(1)).clip(1)
    if settings.frequencies == "equal":
        return np.asarray(1 / parts)
    newness = (2 - counts / settings.plenty).clip(0, 1)
    if not newness[1:].any():
        return np.ones(len(counts))
    rows = np.flatnonzero(bank.in_force)
    ids, labels = bank["id"][rows], bank["label"][rows]
    first_ids = np.full(len(counts), bank.last_id + 1)
    np.minimum.at(first_ids, labels, ids)
    # A large batch has no order, and a label that came before one has had its time.
    first_ids[(first_ids < bank.bulk.start) | (first_ids > bank.last_id)] = 0
    first_ids[(first_ids > 0) & (first_ids < bank.bulk.stop)] = bank.bulk.start
    before = np.append(0, np.cumsum(1 + bank["merged"][rows]))
    lateness = before[-1] / (before[-1] - before[ids.searchsorted(first_ids)]).clip(1)
    usual = counts.sum() / max(np.count_nonzero(counts), 1)
    weights = np.where(counts > 0, np.minimum(lateness, usual / parts), usual)
    return np.asarray(weights.clip(1) ** newness)
