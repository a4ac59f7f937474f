"""The six rules of a conversation memory and its settings, with those on what it forgets first."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy.special import expit

from sma._utils.names import Plugin
from sma._utils.plugins import Registry
from sma._utils.settings import within
from sma.dialogue.judgement import keep_features
from sma.dialogue.privacy import OWN
from sma.dialogue.reward import weights_of
from sma.dialogue.rules.narratives import Bind, Settle
from sma.dialogue.rules.statements import Distil, Relate
from sma.dialogue.schema import ENDING, ENTITY, NARRATIVE, drop_unmentioned, rows_with
from sma.dialogue.view import DialogueContext, View
from sma.episodic.bank import EpisodicBank
from sma.forgetting.settings import ForgettingSettings
from sma.memory.settings import CoreSettings
from sma.semantic.graph import GraphSettings
from sma.storage.state import Array

_SIGNALS: dict[str, Callable[[EpisodicBank], Array]] = {
    # How near the filter came to keeping a sentence of the turn. Users' turns come first.
    "salience": lambda bank: 0.1 * bank["users"] + 0.9 * np.sqrt(bank["salience"] / 255),
    "working": lambda bank: (bank["scene"] == 0).astype(float),  # The turns of the open scene.
    "worth": lambda bank: bank["worth"] / 255,  # What `weigh` has set.
}
_WEIGHTS = {"salience": 2.0, "working": 8.0, "worth": 2.0, "use": 1.0, "recency": 0.1}


def weigh(context: DialogueContext) -> None:
    """Set the worth of new turns, and of those that they ended: P(store is preferred to forget)."""
    if reward := context.model.reward:
        bank, view = context.bank, View(context, np.inf)
        ended = np.isin(view.until[: len(bank)], bank["time"][bank.pending])
        rows = np.union1d(bank.pending, np.flatnonzero(ended))
        gap = weights_of(reward, "store", OWN) - weights_of(reward, "forget", OWN)
        bank.set(rows, worth=np.rint(255 * expit(keep_features(view, rows) @ gap)))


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
            best, bound = np.zeros(len(nodes)), nodes["narrative"] > 0
            np.maximum.at(best, nodes.rows(nodes["narrative"][bound]), value[bound])
            # A narrative of one scene says little that its statements do not.
            narratives = np.where(nodes["count"] > 1, best, np.minimum(best, 1)) - 0.5
            value = np.where(nodes["kind"] == NARRATIVE, narratives, value)
            loose = np.flatnonzero((nodes["kind"] != ENTITY) & ~nodes["pinned"])
            if not len(order := loose[np.lexsort((nodes["valid_from"][loose], value[loose]))]):
                return
            sizes = nodes["bits"] * nodes.plane_bytes + nodes["text_bytes"] + nodes.row_bytes
            needed = excess + self.slack * self.share * graph.allowance
            ids = nodes["id"][order[: np.cumsum(sizes[order]).searchsorted(needed) + 1]]
            bank.set(bank.members(ids), concept=0)
            nodes.set(rows_with(nodes, "narrative", ids), narrative=0)
            graph.remove(ids)
            drop_unmentioned(graph)


_RULES = {rule.__name__.lower(): rule for rule in (Distil, Relate, Bind, Settle, weigh, Prune)}


@dataclass
class DialogueForgetting(ForgettingSettings):
    """With the signals that only conversations have. Messages never merge into gists."""

    signals: dict[str, float] = field(default_factory=_WEIGHTS.copy)
    gists: bool = False
    spared: float = 0.0

    def __post_init__(self) -> None:
        extra = {name: Plugin(name, given=signal) for name, signal in _SIGNALS.items()}
        self.signals = {extra.get(name, name): weight for name, weight in self.signals.items()}
        super().__post_init__()


@dataclass
class DialogueSettings(CoreSettings):
    """The keywords of `ConversationMemory`: those of `CoreSettings`, with defaults of its own."""

    RULES: ClassVar[Registry] = Registry("rule", _RULES)

    rules: list[str] = field(default_factory=lambda: list(_RULES))
    # `share` allows for a residual beside each vector, which no node has here. So it is half of the
    # share that the rule `prune` keeps to.
    graph: GraphSettings = field(default_factory=lambda: GraphSettings(share=0.275))
    forgetting: DialogueForgetting = field(default_factory=DialogueForgetting)
