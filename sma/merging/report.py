"""What a merge has to say."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Conflict:
    """Two files disagree `about` an input or a user. What the one says is `kept`, and why."""

    about: str
    kept: str
    kept_from: str
    lost: str
    lost_from: str
    reason: str


@dataclass
class Merged:
    conflicts: list[Conflict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def by_time(kept: float, lost: float) -> str:
    return "later" if kept > lost else "named later"
