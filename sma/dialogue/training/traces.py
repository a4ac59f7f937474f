"""A group of traces for one question: every stage's decisions, sampled, and how they turn out."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributions import Categorical

from sma.dialogue.policy import CHOICES, Policy
from sma.dialogue.training.examples import Case, Example

GROUP = 8
_LONGEST, _IDLE_PAIRS = 40, 192
_END = CHOICES["relate"].index("end")


class Stage(NamedTuple):
    """The log-probabilities [group, d] of decisions, each of which bears on a `candidate` [d].

    `blocked` [group, candidates] is whether the stage stood in a candidate's way.
    """

    log_chances: Tensor
    candidate: Tensor
    blocked: Tensor


@dataclass
class Traces:
    """`picks` [group, places] rank the candidates by `scores`. Those `chosen` fit the budget."""

    case: Case
    stages: dict[str, Stage]  # In the order in which they happen.
    scores: Tensor
    picks: Tensor
    chosen: Tensor
    log_chances: Tensor

    def doing(self, effects: Tensor) -> Tensor:
        """[group, places, m], of the chosen candidates' `effects` [candidates, m]."""
        return effects[self.picks] & self.chosen[..., None]

    @property
    def stale(self) -> Tensor:
        return self.doing(self.case.shows).any(1) & ~self.doing(self.case.excuses).any(1)

    @property
    def outcomes(self) -> Tensor:
        """The share of the evidence that is cited, less the share of forgotten items shown."""
        stale = self.stale.sum(1) / max(self.stale.shape[1], 1)
        return self.doing(self.case.cites).any(1).float().mean(1) - stale


def sample(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Choices [group, n], and their log-probabilities."""
    choices = Categorical(logits=logits, validate_args=False)
    drawn = choices.sample((GROUP,))
    return drawn, choices.log_prob(drawn)


def trace(policy: Policy, example: Example, case: Case, seen: Tensor, unbound: Tensor) -> Traces:
    """Recall sees the features marked in `seen`, or `unbound` where binding went wrong."""
    stages = _stages(policy, example, case) if example.features else {}
    scores = policy("recall", case.features.float() * seen)[:, 0].expand(GROUP, -1)
    gone = torch.zeros_like(scores, dtype=torch.bool)
    for name, stage in stages.items():
        if name != "bind":
            gone |= stage.blocked
        elif len(rows := stage.candidate):
            alone = policy("recall", case.features[rows].float() * unbound)[:, 0]
            mixed = torch.where(stage.blocked[:, rows], alone, scores[:, rows])
            scores = scores.index_copy(1, rows, mixed)

    # Gumbel noise turns sorting into drawing without replacement (Plackett-Luce).
    open_scores = scores.masked_fill(gone, -1e4)
    order = (open_scores - torch.empty_like(scores).exponential_().log()).argsort(
        1, descending=True
    )
    ranked = open_scores.gather(1, order)
    log_chances = (ranked - ranked.flip(1).logcumsumexp(1).flip(1))[:, :_LONGEST]
    picks = order[:, :_LONGEST]
    chosen = (case.costs[picks].cumsum(1) <= 1.001) & ~gone.gather(1, picks)
    return Traces(case, stages, scores, picks, chosen, log_chances * chosen)


def _stages(policy: Policy, example: Example, case: Case) -> dict[str, Stage]:
    def decided(action: str, rows: Tensor) -> tuple[Tensor, Tensor]:
        """A row that recurs is decided once."""
        if not len(rows):
            return torch.zeros(GROUP, 0, dtype=torch.long), torch.zeros(GROUP, 0)
        distinct, which = rows.unique(return_inverse=True)
        drawn, log_chances = sample(policy(action, example.features[action][distinct].float()))
        return drawn[:, which], log_chances[:, which] / which.bincount()[which]

    def stage(log_chances: Tensor, candidate: Tensor, blocks: Tensor) -> Stage:
        blocked = torch.zeros(GROUP, len(case.costs)).index_add(1, candidate, blocks.float())
        return Stage(log_chances, candidate, blocked > 0)

    ending = example.answers["relate"][case.pairs[:, 0]] == _END
    pairs = case.pairs[ending | (torch.rand(len(ending)) * len(ending) < _IDLE_PAIRS)]
    stated, bound = (torch.nonzero(rows >= 0)[:, 0] for rows in (case.sentence, case.binding))
    kept, keeping = decided("filter", torch.cat([case.sentence[stated], pairs[:, 2]]))
    related, relating = decided("relate", pairs[:, 0])
    joined, joining = decided("bind", case.binding[bound])
    own = len(stated)
    return {
        "filter": stage(keeping[:, :own], stated, kept[:, :own] == 0),
        "relate": stage(
            relating + keeping[:, own:], pairs[:, 1], (related == _END) & (kept[:, own:] == 1)
        ),
        "bind": stage(joining, bound, joined == 0),
    }
