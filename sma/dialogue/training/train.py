"""The training loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sma._utils.arrays import seeded
from sma._utils.errors import look_up
from sma._utils.settings import at_least, within
from sma._utils.tensors import descend
from sma.dialogue.candidates import PRIOR
from sma.dialogue.policy import CHOICES, Policy
from sma.dialogue.training.examples import Example
from sma.dialogue.training.labels import UNKNOWN
from sma.dialogue.training.losses import contrastive_loss, decision_loss, outcome_loss, ranking_loss
from sma.dialogue.training.traces import trace
from sma.storage.modules import round_to_half

_DECISIONS = 8  # The weight of a batch of single decisions, against one question.
_NARRATIVE = ("scene", "narrative", "headline")
_BATCHES = {"filter": 128, "store": 32, "relate": 512, "bind": 32}
# An answer is drawn as often as its count to this power, so that rare ones are met.
_EVENNESS = {"filter": 0.6, "store": 0.5, "relate": 0.85, "bind": 0.8}


@dataclass
class Training:
    steps: int = 2000
    learning_rate: float = 0.01
    decay: float = 0.05
    rewards: list[str] = field(default_factory=lambda: ["outcome", "stages", "contrast"])
    narratives: bool = True  # Whether recall sees scenes and narratives.
    gnn: bool = True  # Whether it sees any message at all.
    seed: int = 0

    def __post_init__(self) -> None:
        within(self, steps=at_least(1), learning_rate=(0, 1), decay=(0, 1), seed=at_least(0))
        for name in self.rewards:
            look_up("reward", name, dict.fromkeys(("outcome", "stages", "contrast")))


def train(sources: Sequence[Sequence[Example]], settings: Training) -> Policy:
    """Each step takes a question from one of the `sources`, and single decisions from each."""
    labelled = [
        own for examples in sources if (own := [each for each in examples if each.features])
    ]
    columns = labelled[0][0].columns
    unbound = _visible(columns, narratives=False, gnn=settings.gnn)
    seen = _visible(columns, settings.narratives, settings.gnn)
    pools = {action: _pool(labelled, action) for action in _EVENNESS}
    questions = [[(each, case) for each in examples for case in each.cases] for examples in sources]

    with seeded(settings.seed) as random, torch.enable_grad():
        policy = Policy()
        prior = torch.tensor([PRIOR.get(name, 0.0) for name in columns])
        policy.get_parameter("direct.recall.weight").data[0] = prior
        optimiser = _optimiser(policy, settings)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, settings.steps)
        for step in range(settings.steps):
            source = questions[step % len(questions)]
            example, case = source[random.integers(len(source))]
            traces = trace(policy, example, case, seen, unbound)
            loss = outcome_loss(traces, traces.outcomes) * ("outcome" in settings.rewards)
            if case.rewards is not None:
                loss = loss + outcome_loss(
                    traces, (case.rewards[traces.picks] * traces.chosen).sum(1)
                )
            if "stages" in settings.rewards:
                loss = loss + ranking_loss(traces)
                for action, (features, answers, chances) in pools.items():
                    rows = torch.searchsorted(chances, torch.rand(_BATCHES[action])).clamp_max(
                        len(answers) - 1
                    )
                    loss = loss + _DECISIONS * decision_loss(
                        policy, action, features[rows], answers[rows]
                    )
            if "contrast" in settings.rewards:
                loss = loss + contrastive_loss(traces) / 2
            descend(optimiser, loss)
            schedule.step()

    for layer in ("adapters", "direct"):
        policy.get_parameter(f"{layer}.recall.weight").data *= seen
    round_to_half(policy)
    return policy.eval()


def _optimiser(policy: Policy, settings: Training) -> torch.optim.Optimizer:
    """Recall has few questions to learn from, so it moves slowly, and keeps its prior."""
    prior, adapter = (
        list(part["recall"].parameters()) for part in (policy.direct, policy.adapters)
    )
    slow = [*adapter, *policy.heads["recall"].parameters()]
    rest = [p for p in policy.parameters() if not any(p is other for other in prior + slow)]
    groups: list[dict[str, Any]] = [
        {"params": rest},
        {"params": slow, "lr": settings.learning_rate / 3},
        {"params": prior, "weight_decay": 0},
    ]
    return torch.optim.AdamW(
        groups, settings.learning_rate, weight_decay=settings.decay, fused=True
    )


def _visible(columns: list[str], narratives: bool, gnn: bool) -> Tensor:
    spread = np.array([":" in name or name == "window cover" for name in columns])
    narrative = np.array([name.startswith(_NARRATIVE) for name in columns])
    return torch.tensor((gnn | ~spread) & (narratives | ~narrative), dtype=torch.float32)


def _pool(sources: list[list[Example]], action: str) -> tuple[Tensor, Tensor, Tensor]:
    """Features, answers, and cumulative chances of being drawn that are equal between sources."""
    features, answers, chances = [], [], []
    for examples in sources:
        own = [example for example in examples if action in example.features]
        given = torch.cat([example.answers[action] for example in own])
        if len(given := given[(known := given != UNKNOWN)]):
            counts = given.bincount(minlength=len(CHOICES[action])).double()
            weights = counts[given] ** (_EVENNESS[action] - 1)
            features.append(torch.cat([example.features[action] for example in own])[known])
            answers.append(given)
            chances.append(weights / weights.sum() * (given.max() > 0))
    total = torch.cat(chances).cumsum(0)
    return torch.cat(features), torch.cat(answers), (total / total[-1]).float()
