"""The settings of a memory. Once made they are complete: every part's defaults are written in."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from sma._utils.errors import SMAError, require
from sma._utils.names import short_name
from sma._utils.plugins import Offered, Registry
from sma._utils.settings import at_least, fill, refuse_removed, within
from sma.consolidation import RULE_REGISTRY, RULES, Rule
from sma.consolidation.sampling import SAMPLERS
from sma.encoders.networks import NETWORKS, check_network
from sma.forgetting.eviction import EVICTIONS
from sma.forgetting.settings import SIGNALS, ForgettingSettings
from sma.prediction.mix import MIX
from sma.prediction.readout import EVIDENCE, GNNS, READOUTS
from sma.prediction.settings import KINDS, ReadoutSettings
from sma.semantic.graph import PARENT, RULE, SIMILAR, TERM, GraphSettings
from sma.storage.codec import MAX_BITS


@dataclass
class CoreSettings:
    """The settings that every memory has, whether of labels or of conversations.

    Attributes:
        period: How many observations pass between consolidations.
        bits: The precision of a new episode, in bits for each coordinate.
        keep_episodes: Without it, episodes are dropped once consolidated, unless they are pinned.
        rules: The consolidation rules, in order.
        extra_rules: Rules that run after those.
        rule_settings: Under a rule's name, its own settings.
        eviction: The eviction policy.
        eviction_settings: Its own settings.
        graph: The settings of the semantic graph.
        forgetting: The settings of importance and forgetting.
    """

    RULES: ClassVar[Registry] = Registry("rule", {})

    period: int = 256
    bits: int = MAX_BITS
    keep_episodes: bool = True
    rules: list[str] = field(default_factory=list)
    extra_rules: list[str] = field(default_factory=list)
    rule_settings: dict[str, Any] = field(default_factory=dict)
    eviction: str = "importance"
    eviction_settings: dict[str, Any] = field(default_factory=dict)
    graph: GraphSettings = field(default_factory=GraphSettings)
    forgetting: ForgettingSettings = field(default_factory=ForgettingSettings)

    def __post_init__(self) -> None:
        within(self, period=at_least(1), bits=(1, MAX_BITS))
        self.rules = list(map(self.RULES.pin, self.rules))
        self.extra_rules = list(map(self.RULES.pin, self.extra_rules))
        self.rule_settings = self.RULES.settings_by_name(self.all_rules, self.rule_settings)
        self.build_rules()
        self._complete("eviction", EVICTIONS)

    def _complete(self, part: str, registry: Registry) -> None:
        """Pin a part's name, and write its defaults into its own settings."""
        values, key = vars(self), f"{part}_settings"
        values[part], values[key] = registry.complete(values[part], values[key])

    @classmethod
    def stored(cls, settings: dict[str, Any], offered: Offered) -> Self:
        """Read a file's settings, taking each plug-in that they name from those `offered`."""
        settings, forgetting = dict(settings), settings["forgetting"]
        parts = {"network": NETWORKS, "gnn": GNNS, "sampler": SAMPLERS, "eviction": EVICTIONS}
        lists = {"rules": cls.RULES, "extra_rules": cls.RULES, "extra_evidence": EVIDENCE}
        for key in filter(settings.get, parts):
            if settings[key] != "auto":
                settings[key] = offered(settings[key], parts[key])
        for key in filter(settings.get, lists):
            settings[key] = [offered(name, lists[key]) for name in settings[key]]
        readout = settings.get("readout")
        if readout:
            settings["readout"] = readout | {"name": offered(readout["name"], READOUTS)}
        signals = {offered(name, SIGNALS): weight for name, weight in forgetting["signals"].items()}
        return fill(cls, settings | {"forgetting": forgetting | {"signals": signals}})

    @property
    def all_rules(self) -> list[str]:
        return self.rules + self.extra_rules

    def build_rules(self) -> dict[str, Rule]:
        return self.RULES.build_all(self.all_rules, self.rule_settings)


@dataclass
class MemorySettings(CoreSettings):
    """The keywords of `SyntheticMemory`: those of `CoreSettings`, and these.

    Attributes:
        reteach: An input that is taught again with another label loses the old one at once.
        standardise: Bring the columns of vectors to one scale, which follows the stream.
        columns: How many of a vector's last numbers are a table's columns, from which rules are
            mined. By default, those of a file, or all of an array that is not like an embedding.
        entropy_coded: Under a tight budget, entropy-code the images kept for a trainable encoder.
        network: The trainable encoder. `auto` gives one to small images, and none to other inputs.
        network_settings: Its own settings.
        gnn: `auto` for the built-in GNN, one of your own, or None for fixed messages alone.
        gnn_settings: Its own settings.
        gnn_edges: The kinds of edge that your GNN is given. 0 is *similar*, 1 *confused*, 253
            leads from a rule, 254 from a term, and 255 joins labels that have one parent.
        sampler: The replay sampler.
        sampler_settings: Its own settings.
        readout: The readout, or the settings of prediction.
        readout_settings: The own settings of a readout of yours.
        extra_evidence: Kinds of evidence of your own, which are weighed with the rest.
        evidence_settings: Under the name of one, its own settings.
        exemplars: With `budget=None`, the most rows that the bank holds, uncompressed.
        label_exemplars: The same, for each label.
    """

    RULES: ClassVar[Registry] = RULE_REGISTRY

    rules: list[str] = field(default_factory=lambda: [*RULES])
    reteach: bool = True
    standardise: bool = True
    columns: int | None = None
    entropy_coded: bool = True
    network: str = "auto"
    network_settings: dict[str, Any] = field(default_factory=dict)
    gnn: str | None = "auto"
    gnn_settings: dict[str, Any] = field(default_factory=dict)
    gnn_edges: list[int] = field(default_factory=lambda: [SIMILAR, PARENT, TERM, RULE])
    sampler: str = "uniform"
    sampler_settings: dict[str, Any] = field(default_factory=dict)
    readout: ReadoutSettings = field(default_factory=ReadoutSettings)
    readout_settings: dict[str, Any] = field(default_factory=dict)
    extra_evidence: list[str] = field(default_factory=list)
    evidence_settings: dict[str, Any] = field(default_factory=dict)
    exemplars: int | None = None
    label_exemplars: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        within(self, columns=at_least(0), exemplars=at_least(1), label_exemplars=at_least(1))
        self.network = check_network(self.network)
        self._complete("network", NETWORKS)
        if self.own_gnn:
            refuse_removed(f"gnn={self.gnn}")
            self._complete("gnn", GNNS)
        else:
            require(not self.gnn_settings, "gnn_settings needs a GNN of your own as gnn.")
        extra = self.extra_evidence = list(map(EVIDENCE.pin, self.extra_evidence))
        self.evidence_settings = EVIDENCE.settings_by_name(extra, self.evidence_settings)
        for name in {*MIX, *KINDS, "gnn", "frequency"}.intersection(map(short_name, extra)):
            raise SMAError(f"SMA has evidence called {name} already: give yours another name.")
        self._complete("sampler", SAMPLERS)
        readout, kinds = self.readout, self.gnn_edges
        readout.name, self.readout_settings = READOUTS.complete(readout.name, self.readout_settings)
        distinct = len(set(kinds)) == len(kinds) and min(kinds, default=0) >= 0
        require(distinct, f"gnn_edges lists kinds of edge from 0 up, each once, not {kinds}.")

    @property
    def own_gnn(self) -> str | None:
        return None if self.gnn == "auto" else self.gnn
