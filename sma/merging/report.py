"""What a merge is asked for, and what it has to say."""

from dataclasses import dataclass, field
from typing import Any

from sma._utils.errors import require
from sma._utils.settings import parse_budget
from sma.encoders.intake import Intake


@dataclass(frozen=True)
class Conflict:
    """A disagreement between two files, and how the merge settled it.

    Attributes:
        about: The input or the user that the files disagree about.
        kept: The label, fact or consent that won.
        kept_from: The file that it came from.
        lost: The label, fact or consent that lost.
        lost_from: The file that it came from.
        reason: Why the winner won, such as `later` or `named later`.
    """

    about: str
    kept: str
    kept_from: str
    lost: str
    lost_from: str
    reason: str


@dataclass
class Merged:
    """The report of a merge.

    Attributes:
        conflicts: Each disagreement between the files.
        notes: Other things that the user should know, such as what was left out.
    """

    conflicts: list[Conflict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Job:
    """A merge under way. `sources`, by name, and `out` are the arguments that open each file."""

    sources: dict[str, dict[str, Any]]
    out: dict[str, Any]
    semantic_only: bool
    budget: str | int | None
    report: Merged

    def budget_for(self, budgets: list[int | None]) -> int | None:
        """The one that was asked for, or else the largest of the sources' `budgets`."""
        if self.budget != "auto":
            return parse_budget(self.budget)
        return None if None in budgets else max(budget or 0 for budget in budgets)


def require_one_encoder(intakes: dict[str, Intake], whose: str = "") -> None:
    (first, ours), *others = intakes.items()
    for name, theirs in others:
        a, b, end = ours.fingerprint, theirs.fingerprint, f"{whose}: they cannot merge."
        require(a == b, f"{first} has the encoder {a}, and {name} has {b}{end}")
        alike = ours.agrees_with(theirs)
        require(alike, f"The encoder {a} gave {first} and {name} different vectors{end}")


def by_time(kept: float, lost: float) -> str:
    return "later" if kept > lost else "named later"
