"""The options that open a conversation memory. Reading them loads nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sma._utils.settings import fill
from sma.evaluation.options import read_settings


@dataclass
class _Data:
    encoding: str | None = None


@dataclass
class Opening:
    budget: str | None = "auto"
    encoder: str = "auto"
    device: str = "auto"
    policy: str | None = None
    reward: str | None = None
    wait: float = 60
    plugins: list[str] = field(default_factory=list)
    sma: dict[str, Any] = field(default_factory=dict)
    llm: dict[str, Any] = field(default_factory=dict)
    data: _Data = field(default_factory=_Data)


def read_opening(arguments: Sequence[str]) -> Opening:
    return fill(Opening, read_settings(arguments))
