"""The settings of a conversation memory."""

from dataclasses import dataclass, field
from typing import ClassVar

from sma._utils.names import Plugin
from sma._utils.plugins import Registry
from sma.dialogue.rules.forgetting import SIGNALS, Prune, weigh
from sma.dialogue.rules.narratives import Bind, Settle
from sma.dialogue.rules.revision import Relate
from sma.dialogue.rules.statements import Distil
from sma.forgetting.settings import ForgettingSettings
from sma.memory.settings import CoreSettings
from sma.semantic.graph import GraphSettings

RULES = Registry(
    "rule",
    {
        "distil": Distil,
        "relate": Relate,
        "bind": Bind,
        "settle": Settle,
        "weigh": weigh,
        "prune": Prune,
    },
)


@dataclass
class DialogueForgetting(ForgettingSettings):
    """With the signals that only conversations have. Messages never merge into gists."""

    signals: dict[str, float] = field(
        default_factory=lambda: {
            "salience": 2.0,
            "working": 8.0,
            "worth": 2.0,
            "use": 1.0,
            "recency": 0.1,
        }
    )

    gists: bool = False
    spared: float = 0.0

    def __post_init__(self) -> None:
        own = {name: Plugin(name, given=signal) for name, signal in SIGNALS.items()}
        self.signals = {own.get(name, name): weight for name, weight in self.signals.items()}
        super().__post_init__()


@dataclass
class DialogueSettings(CoreSettings):
    """The keywords of `ConversationMemory`: those of `CoreSettings`, with defaults of its own."""

    RULES: ClassVar[Registry] = RULES

    rules: list[str] = field(
        default_factory=lambda: ["distil", "relate", "bind", "settle", "weigh", "prune"]
    )
    # `share` allows for a residual beside each vector, which no node has here. So it is half of the
    # share that the rule `prune` keeps to.
    graph: GraphSettings = field(default_factory=lambda: GraphSettings(share=0.275))
    forgetting: DialogueForgetting = field(default_factory=DialogueForgetting)
