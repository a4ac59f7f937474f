"""The settings of prediction."""

from dataclasses import dataclass, field

from sma._utils.errors import look_up
from sma._utils.settings import at_least, refuse_removed, within

GRAPH_KINDS, EPISODE_KINDS = ("centre", "lda", "residual"), ("nearest", "subspace")
MESSAGE_KINDS = "terms", "rules"
KINDS = GRAPH_KINDS + EPISODE_KINDS + MESSAGE_KINDS


@dataclass
class ReadoutSettings:
    """The settings under `readout`. A readout of your own need heed none of them.

    Attributes:
        name: The readout. `readout=NAME` is short for this.
        frequencies: Whether labels are taken to be as common as `observed`, or `equal` in that.
        evidence: The built-in kinds of evidence that settle a close call: `centre`, `lda` and
            `residual` from the concepts, `nearest` and `subspace` from the episodes, and the
            messages of `terms` and `rules`.
        shortlist: The most labels that contend for one query.
        plenty: A label with this many examples is judged on all the evidence, and one with a single
            example on its centre alone.
        doubt: How far the error of a scarce label's centre is taken off the distance to it. At 0
            such a label is seldom predicted, and at 1 too often.
        gnn: Whether messages are sent. Without them, the graph keeps no terms or rules.
        edges: Those that messages follow: `similar` for the true ones, `shuffled`, or `none`.
    """

    name: str = "learned"
    frequencies: str = "observed"
    evidence: list[str] = field(default_factory=lambda: [*KINDS])
    shortlist: int = 32
    plenty: int = 16
    doubt: float = 0.5
    gnn: bool = True
    edges: str = "similar"

    def __post_init__(self) -> None:
        within(self, shortlist=at_least(1), plenty=at_least(2), doubt=(0, 1))
        look_up("kind of edges", self.edges, dict.fromkeys(("similar", "none", "shuffled")))
        look_up("frequencies", self.frequencies, dict.fromkeys(("equal", "observed")))
        for kind in self.evidence:
            refuse_removed(f"readout.evidence={kind}")
            look_up("kind of evidence", kind, dict.fromkeys(KINDS))
