"""Consolidation: an ordered list of rules that move the gist of episodes into the graph."""

from sma._utils.plugins import Registry
from sma.consolidation.abstract import Abstract, Appraise, Link
from sma.consolidation.context import Context, Rule
from sma.consolidation.encoder import Refresh, Represent
from sma.consolidation.induce import Induce
from sma.consolidation.reconsolidate import Reconsolidate
from sma.consolidation.replay import Replay
from sma.consolidation.spread import Spread

__all__ = ["RULES", "Abstract", "Context", "Replay", "Rule"]

RULES: dict[str, type[Rule]] = {
    "reconsolidate": Reconsolidate,
    "represent": Represent,
    "refresh": Refresh,
    "abstract": Abstract,
    "link": Link,
    "replay": Replay,
    "appraise": Appraise,
    "spread": Spread,
    "induce": Induce,
}
RULE_REGISTRY = Registry("rule", RULES)
