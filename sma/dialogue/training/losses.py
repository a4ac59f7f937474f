"""Group-relative policy gradient: a trace is rewarded by how it compares with its group."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sma.dialogue.policy import Policy
from sma.dialogue.training.traces import Traces, sample

_UPSTREAM = 0.02  # Hundreds of earlier decisions share one outcome, so each gets little of it.
_SPREADING = 0.5


def advantages(rewards: Tensor) -> Tensor:
    """(r - mean) / deviation, over the group along the first axis."""
    return (rewards - rewards.mean(0)) / (rewards.std(0) + 1e-4)


def outcome_loss(traces: Traces, rewards: Tensor) -> Tensor:
    """`rewards` [group] are for each trace as a whole."""
    earlier = sum(stage.log_chances.sum(1) for stage in traces.stages.values())
    log_chances = (
        traces.log_chances.sum(1) / traces.chosen.sum(1).clamp_min(1) + _UPSTREAM * earlier
    )
    return -(advantages(rewards) * log_chances).mean()


def decision_loss(policy: Policy, action: str, features: Tensor, answers: Tensor) -> Tensor:
    """A stage's own reward: 1 for each right decision."""
    logits = policy(action, features.float())
    drawn, log_chances = sample(logits)
    rewards = (drawn == answers).float()
    # A group that is all wrong has no advantage to learn from, so it is made to spread out.
    spreading = _SPREADING * ((rewards.sum(0) == 0) * -logits.log_softmax(1).mean(1)).mean()
    loss: Tensor = spreading - (advantages(rewards) * log_chances).mean()
    return loss


def ranking_loss(traces: Traces) -> Tensor:
    """Recall's own reward: each pick earns the new evidence that it cites, and loses if stale."""
    cited = traces.doing(traces.case.cites)
    new = (cited & (cited.cumsum(1) == 1)).any(2)
    stale = (traces.doing(traces.case.shows) & traces.stale[:, None]).any(2)
    return -(advantages(new.float() - stale.float()) * traces.log_chances).sum(1).mean() / 4


def contrastive_loss(traces: Traces) -> Tensor:
    """Prefer the best trace to the worst, at the earliest stage at which the worst went wrong."""
    case, right, wrong = traces.case, traces.outcomes.argmax(), traces.outcomes.argmin()
    cited, stale = traces.doing(case.cites).any(1), traces.stale
    taken = torch.zeros_like(traces.scores, dtype=torch.bool).scatter(
        1, traces.picks, traces.chosen
    )
    lacking = taken[right] & (case.cites & cited[right] & ~cited[wrong]).any(1)
    misleading = taken[wrong] & (case.shows & stale[wrong] & ~stale[right]).any(1)

    margins = []
    for name, stage in traces.stages.items():
        blamed = lacking & stage.blocked[wrong] & ~stage.blocked[right]
        if name == "relate":
            blamed |= misleading & stage.blocked[right]
        own = stage.log_chances[:, blamed[stage.candidate]]
        margins += [(own[right] - own[wrong]).sum()[None]] * bool(blamed.any())
        lacking, misleading = lacking & ~blamed, misleading & ~blamed
    idle = taken[wrong] & ~taken[right] & ~case.cites.any(1)
    for better, worse in ((lacking, idle), (taken[right] & ~taken[wrong], misleading)):
        if better.any() and worse.any():
            scores = traces.scores[right]
            margins.append((scores[better, None] - scores[worse]).flatten())
    return sum((F.softplus(-margin).mean() for margin in margins), 0 * traces.scores.sum())
