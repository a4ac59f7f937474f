"""A table of text, and how numbers are written in it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sma.evaluation.statistics import estimate

UNDEFINED = "n/a"


@dataclass
class Table:
    """The first `text_columns` columns hold words, and the rest numbers."""

    name: str
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1


def percent(fractions: Iterable[float | None], sign: str = "") -> str:
    """The mean in percent, with its 95% interval if there are several values."""
    if (value := estimate(fractions)) is None:
        return UNDEFINED
    margin = "" if value.margin is None else f" ± {100 * value.margin:.1f}"
    return f"{100 * value.mean:{sign}z.1f}{margin}"


def mean(values: Iterable[float | None], style: str) -> str:
    value = estimate(values)
    return UNDEFINED if value is None else format(value.mean, style)


def size(nbytes: int | None) -> str:
    if nbytes is None:
        return "no limit"
    if nbytes >= 1000 * 2**20:
        return f"{nbytes / 2**30:.3g} GiB"
    return f"{nbytes / 2**20:.3g} MiB" if nbytes >= 2**18 else f"{nbytes / 2**10:.3g} KiB"
