"""The error that SMA raises for anything a user can put right."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")


class SMAError(ValueError):
    """Bad input, settings or files. The message is one sentence that names the cause."""


class DoesNotFit(SMAError):
    """The budget cannot hold even the smallest form of what was asked for."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise SMAError(message)


def unknown(kind: str, name: str, known: Iterable[str]) -> SMAError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}."
    return SMAError(f"Unknown {kind} {name!r}: {hint}")


def look_up(kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]


def first_line(error: BaseException) -> str:
    """Another library's error, cut down to fit inside one of our sentences."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__
