"""The settings of prediction."""

from dataclasses import dataclass, field

from sma._utils.errors import look_up
from sma._utils.settings import at_least, within

GRAPH_KINDS, EPISODE_KINDS = ("centre", "lda", "residual", "description"), ("nearest", "subspace")


@dataclass
class ReadoutSettings:
    """The settings under `readout`. A readout of your own need heed none of them.

    Attributes:
        name: The readout. `readout=NAME` is short for this.
        frequencies: Whether labels are taken to be as common as `observed`, or `equal` in that.
        evidence: The kinds of evidence that settle a close call: `centre`, `lda`, `residual` and
            `description` from the graph, and `nearest` and `subspace` from the episodes.
        shortlist: The most labels that contend for one query.
        least_odds: A label does not contend if the graph makes it less likely than this, against
            the best.
        gnn: Without it, the evidence is only mixed linearly.
        edges: Those between contenders: `similar`, `none`, or `shuffled` among the queries.
        senders: How many of the leading contenders send messages to the others.
        sharpness: Before any training, the logits for a factor of e in a squared distance. It is
            at most half the width of an embedding, or else 4.
        prior: The larger it is, the more episodes it takes to give a label a subspace.
        lenders: How many of a label's neighbours lend episodes to its subspace.
        lent: How many episodes each of them lends.
        lent_weight: What a lent episode counts for.
        gist_weight: A gist of n examples counts in a subspace for n to this power.
        most_numbers: The episodes that give evidence are thinned to about this many coordinates.
        widest_pooled: Up to this width a label's concepts are judged as one, since in few
            dimensions clustering cuts up even a plain Gaussian.
        plenty: A label with this many examples is judged on all the evidence, and one with a single
            example on its centre alone.
        doubt: How far the error of a scarce label's centre is taken off the distance to it. At 0
            such a label is seldom predicted, and at 1 too often.
        likeness: How far labels with similar descriptions are expected to depart from them alike.
        kinship: How far labels with a shared ancestor are.
        inferred_worth: The most examples that unlabelled episodes count for, in such a centre.
        vote: 0 leaves out the evidence `subspace`. Other values have no effect.
        duel: 0 leaves out the evidence `nearest`. Other values have no effect.
    """

    name: str = "learned"
    frequencies: str = "observed"
    evidence: list[str] = field(default_factory=lambda: [*GRAPH_KINDS, *EPISODE_KINDS])
    shortlist: int = 32
    least_odds: float = 0.002
    gnn: bool = True
    edges: str = "similar"
    senders: int = 3
    sharpness: float = 20.0
    prior: float = 0.8
    lent: int = 24
    lent_weight: float = 0.5
    gist_weight: float = 0.25
    most_numbers: int = 2**24
    widest_pooled: int = 128
    vote: float = 1.0
    duel: float = 1.0
    lenders: int = 3
    plenty: int = 16
    doubt: float = 0.5
    likeness: float = 0.5
    kinship: float = 0.2
    inferred_worth: float = 8.0

    def __post_init__(self) -> None:
        within(self, shortlist=at_least(1), least_odds=(0, 0.99), senders=at_least(0))
        within(self, sharpness=at_least(0.01), prior=at_least(0.001), most_numbers=at_least(1))
        within(self, vote=(0, 1), duel=at_least(0), lenders=at_least(0), lent=at_least(0))
        within(self, lent_weight=(0, 1), gist_weight=(0, 1), widest_pooled=at_least(0))
        within(self, plenty=at_least(2), doubt=(0, 1), inferred_worth=(0, 1e6))
        within(self, likeness=(0, 100), kinship=(0, 100))
        look_up("kind of edges", self.edges, dict.fromkeys(("similar", "none", "shuffled")))
        look_up("frequencies", self.frequencies, dict.fromkeys(("equal", "observed")))
        for kind in self.evidence:
            look_up("kind of evidence", kind, dict.fromkeys(GRAPH_KINDS + EPISODE_KINDS))

    @property
    def kinds(self) -> set[str]:
        """The evidence that is in use."""
        silenced = {"subspace": not self.vote, "nearest": not self.duel}
        return {kind for kind in self.evidence if not silenced.get(kind)}

    def sharpness_at(self, width: int) -> float:
        """In few dimensions a distance is weaker evidence."""
        return min(self.sharpness, max(width / 2, 4))
