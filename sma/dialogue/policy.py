"""One small network that takes every decision of a conversation memory."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sma._utils.errors import SMAError, first_line, require
from sma.dialogue.models.inputs import difference, policy_inputs, width_of
from sma.storage.modules import module_state, restore_module
from sma.storage.snapshot import load_snapshot, save_snapshot
from sma.storage.state import Array

SHIPPED = Path(__file__).with_name("policy.safetensors")
# The features of every policy whose file has format 1, which holds only widths. Never change it.
_FORMAT_1_INPUTS = Path(__file__).parent / "models/format-1-inputs.json"
CHOICES = {
    "filter": ("drop", "keep"),
    "store": ("fact", "preference", "ending"),
    "relate": ("add", "merge", "end"),
    "bind": ("apart", "together"),
    "recall": ("score",),
}
_HIDDEN, _DROPOUT = 48, 0.1


class Policy(nn.Module):
    """For action a with features x: logits = D_a x + H_a relu(S relu(A_a x)). S is shared.

    For recall, the last feature multiplies the second term.
    """

    def __init__(self) -> None:
        super().__init__()
        widths = {action: width_of(inputs) for action, inputs in policy_inputs().items()}
        self.adapters = nn.ModuleDict({a: nn.Linear(widths[a], _HIDDEN) for a in CHOICES})
        self.shared = nn.Sequential(
            nn.ReLU(), nn.Dropout(_DROPOUT), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU()
        )
        self.heads = nn.ModuleDict({a: nn.Linear(_HIDDEN, len(c)) for a, c in CHOICES.items()})
        self.direct = nn.ModuleDict({a: nn.Linear(widths[a], len(c)) for a, c in CHOICES.items()})
        for parameter in (*self.heads.parameters(), *self.direct.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, action: str, features: Tensor) -> Tensor:
        hidden = self.shared(self.adapters[action](features))
        gate = features[:, -1:] if action == "recall" else 1
        logits: Tensor = self.direct[action](features) + gate * self.heads[action](hidden)
        return logits

    @torch.no_grad()
    def logits(self, action: str, features: Array) -> Array:
        return self.forward(action, torch.as_tensor(features, dtype=torch.float32)).numpy()

    def save(self, path: str | Path) -> None:
        save_snapshot(path, "policy", {"features": policy_inputs()}, module_state(self))

    @staticmethod
    def load(path: str | Path) -> "Policy":
        description, state = load_snapshot(Path(path).expanduser(), "policy")
        try:
            _check_features(path, description)
            with torch.random.fork_rng(devices=[]):
                restore_module(policy := Policy(), state)
        except (LookupError, TypeError, AttributeError, RuntimeError) as error:
            raise SMAError(f"{path} is another kind of policy ({first_line(error)}).") from error
        return policy.eval()


def _check_features(path: str | Path, description: dict[str, Any]) -> None:
    widths_only = "features" not in description
    theirs = json.loads(_FORMAT_1_INPUTS.read_bytes()) if widths_only else description["features"]
    for action, ours in policy_inputs().items():
        if action not in (description if widths_only else theirs):
            cause: str | None = "it lacks that action"
        elif widths_only and description[action] != width_of(theirs[action]):
            cause = f"it takes {description[action]} values, not {width_of(ours)}"
        else:
            cause = difference(theirs[action], ours)
        require(
            cause is None,
            f"The policy {path} does not match the features of the action {action!r} ({cause}): "
            "train it again with `sma dialogue train`.",
        )
