"""What a conversation memory forgets first."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from sma._utils.settings import within
from sma.dialogue.judgement import keep_features
from sma.dialogue.privacy import OWN
from sma.dialogue.reward import weights_of
from sma.dialogue.rules import DialogueContext
from sma.dialogue.schema import ENDING, ENTITY, NARRATIVE, drop_unmentioned
from sma.dialogue.view import Searchable, View
from sma.episodic.bank import EpisodicBank
from sma.storage.state import Array


def salience(bank: EpisodicBank) -> Array:
    """How near the filter came to keeping a sentence of the turn. Users' turns come first."""
    return np.asarray(0.1 * bank["users"] + 0.9 * np.sqrt(bank["salience"] / 255))


def working(bank: EpisodicBank) -> Array:
    """1 for the turns of the open scene."""
    return np.asarray(bank["scene"] == 0, dtype=float)


def worth(bank: EpisodicBank) -> Array:
    """The reward model's chance that keeping the turn is preferred, or 0 without one."""
    return bank["worth"] / 255


SIGNALS = {signal.__name__: signal for signal in (salience, working, worth)}


def weigh(context: DialogueContext) -> None:
    """Set the worth of new turns, and of those that they ended: P(store is preferred to forget)."""
    if not (reward := context.model.reward):
        return
    bank = context.bank
    view = View(bank, context.graph, context.speakers, context.common, context.scope)
    ended = np.isin(view.until[: len(bank)], bank["time"][bank.pending])
    rows = np.union1d(bank.pending, np.flatnonzero(ended))
    features = keep_features(Searchable(view, context.index, context.model), rows)
    gap = weights_of(reward, "store", OWN) - weights_of(reward, "forget", OWN)
    bank.set(rows, worth=np.rint(255 * expit(features @ gap)))


@dataclass
class Prune:
    """Keep the graph within its share.

    First go narratives that have no statement, then statements that have ended or only end
    another, then the least salient of the rest, and last what must always be heeded. Of equals,
    the oldest goes. Pinned ones stay.
    """

    share: float = 0.55  # Of the budget.
    slack: float = 0.05  # Of that share: freed beyond need, so that pruning works in batches.

    def __post_init__(self) -> None:
        within(self, share=(0, 1), slack=(0, 1))

    def __call__(self, context: DialogueContext) -> None:
        bank, graph, nodes = context.bank, context.graph, context.graph.nodes
        while (excess := graph.nbytes - self.share * graph.allowance) > 0:
            over = ~np.isnan(nodes["valid_until"]) | (nodes["kind"] == ENDING)
            heeded = context.index.nodes["heeded"] > 0
            value = np.where(over, 1, 2.0 + nodes["salience"] // 16 + 16 * heeded)
            best = np.zeros(len(nodes) + 1)
            np.maximum.at(
                best, np.where(nodes["narrative"], nodes.rows(nodes["narrative"]), -1), value
            )
            # A narrative of one scene says little that its statements do not.
            narratives = np.where(nodes["count"] > 1, best[:-1], np.minimum(best[:-1], 1)) - 0.5
            value = np.where(nodes["kind"] == NARRATIVE, narratives, value)
            loose = np.flatnonzero((nodes["kind"] != ENTITY) & ~nodes["pinned"])
            if not len(order := loose[np.lexsort((nodes["valid_from"][loose], value[loose]))]):
                return
            sizes = nodes["bits"] * nodes.plane_bytes + nodes["text_bytes"] + nodes.row_bytes
            needed = excess + self.slack * self.share * graph.allowance
            ids = nodes["id"][order[: np.cumsum(sizes[order]).searchsorted(needed) + 1]]
            bank.set(bank.members(ids), concept=0)
            nodes.set(np.flatnonzero(np.isin(nodes["narrative"], ids)), narrative=0)
            graph.remove(ids)
            drop_unmentioned(graph)
