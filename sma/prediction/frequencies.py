"""How common each label is taken to be."""

import numpy as np

from sma.episodic.bank import EpisodicBank
from sma.prediction.settings import ReadoutSettings
from sma.semantic.concepts import Concepts
from sma.storage.state import Array


def label_weights(bank: EpisodicBank, concepts: Concepts, settings: ReadoutSettings) -> Array:
    """By a label's number, how many examples each of its own counts for in its frequency.

    A new label has few examples because it has had little time, and need not be rare. So a scarce
    label's frequency is n / m, for its n examples among the m rows since it first came, though it
    does not rise above the mean label's. That allowance fades from `plenty` examples to twice so
    many. A label that is only described is taken to be as common as the mean one.
    """
    counts = np.bincount(concepts.labels, concepts.counts)
    parts = np.bincount(concepts.labels, concepts.counts.clip(1)).clip(1)
    if settings.frequencies == "equal":
        return np.asarray(1 / parts)
    newness = (2 - counts / settings.plenty).clip(0, 1)
    first_ids = np.full(len(counts), bank.last_id + 1)
    rows = np.flatnonzero(bank.in_force)
    rows = rows[newness[bank["label"][rows]] > 0]
    np.minimum.at(first_ids, bank["label"][rows], bank["id"][rows])
    # A large batch has no order, and a label that came before one has had its time.
    since = bank.last_id + 1 - first_ids
    since[first_ids < bank.bulk.stop] = bank.last_id + 1 - bank.bulk.start
    since[(first_ids < bank.bulk.start) | (first_ids > bank.last_id)] = bank.last_id
    usual = counts.sum() / max(np.count_nonzero(counts), 1)
    weights = np.where(counts > 0, np.minimum(bank.last_id / since.clip(1), usual / parts), usual)
    return np.asarray(weights.clip(1) ** newness)
