"""What a conversation memory forgets first."""

import numpy as np

from sma.consolidation import Context
from sma.dialogue.entities import drop_unmentioned
from sma.dialogue.schema import ENDING, ENTITY, NARRATIVE
from sma.episodic.bank import EpisodicBank
from sma.storage.state import Array

GRAPH_SHARE = 0.55  # Of the budget.
SIGNALS = {
    f"{__name__}:salience": 2.0,
    f"{__name__}:working": 8.0,
    f"{__name__}:worth": 2.0,
    "use": 1.0,
    "recency": 0.1,
}
_PRUNED = 0.05  # Of the graph's share: freed beyond need.


def salience(bank: EpisodicBank) -> Array:
    """How near the filter came to keeping a sentence of the turn. Users' turns come first."""
    return np.asarray(0.1 * bank["users"] + 0.9 * np.sqrt(bank["salience"] / 255))


def working(bank: EpisodicBank) -> Array:
    """1 for the turns of the open scene."""
    return np.asarray(bank["scene"] == 0, dtype=float)


def worth(bank: EpisodicBank) -> Array:
    """The reward model's chance that keeping the turn is preferred, or 0 without one."""
    return bank["worth"] / 255


def prune(context: Context) -> None:
    """Keep the graph within its share.

    First go narratives that have no statement, then statements that have ended or only end
    another, then the least salient of the rest. Of equals, the oldest goes. Pinned ones stay.
    """
    bank, graph, nodes = context.bank, context.graph, context.graph.nodes
    while (excess := graph.nbytes - GRAPH_SHARE * graph.allowance) > 0:
        over = ~np.isnan(nodes["valid_until"]) | (nodes["kind"] == ENDING)
        value = np.where(over, 1, 2 + nodes["salience"] // 16).astype(float)
        told = np.zeros(len(nodes) + 1)
        np.maximum.at(told, np.where(nodes["narrative"], nodes.rows(nodes["narrative"]), -1), value)
        # A narrative of one scene says little that its statements do not.
        narratives = np.where(nodes["count"] > 1, told[:-1], np.minimum(told[:-1], 1)) - 0.5
        value = np.where(nodes["kind"] == NARRATIVE, narratives, value)
        loose = np.flatnonzero((nodes["kind"] != ENTITY) & ~nodes["pinned"])
        if not len(order := loose[np.lexsort((nodes["valid_from"][loose], value[loose]))]):
            return
        sizes = nodes["bits"] * nodes.plane_bytes + nodes["text_bytes"] + nodes.row_bytes
        needed = excess + _PRUNED * GRAPH_SHARE * graph.allowance
        ids = nodes["id"][order[: np.cumsum(sizes[order]).searchsorted(needed) + 1]]
        bank.set(bank.members(ids), concept=0)
        nodes.set(np.flatnonzero(np.isin(nodes["narrative"], ids)), narrative=0)
        graph.remove(ids)
        drop_unmentioned(graph)
