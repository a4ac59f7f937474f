"""Labels that are not what they seem: lists of labels, and one label spelt in two ways."""

import re
from collections.abc import Iterable

import numpy as np

from sma.data.own.categories import plain_value
from sma.data.own.sheet import Sheet
from sma.storage.labels import Label
from sma.storage.state import Array

_MOST_SHOWN = 6


def refuse_lists(sheet: Sheet, column: str, labels: Array) -> None:
    """As Python or JSON prints them. Intervals such as `[0, 10]` are labels like any other."""
    distinct = set(labels.tolist()) - {""}
    if not distinct or not all(
        re.fullmatch(r"\[.*\]|\(.*\)|\{.*\}", x, re.DOTALL) for x in distinct
    ):
        return
    quoted = any(label[1] in "'\"" for label in distinct)
    lengths = {label.count(",") for label in distinct}
    if quoted or len(lengths) > 1:
        row = int(np.argmax([len(label) for label in labels]))
        raise sheet.error(row, f"{column!r} holds several values, where one is needed")


def label_notes(labels: Iterable[str], known: Iterable[Label]) -> list[str]:
    """About those of a file's `labels` that are not `known`, and look like others."""
    old = [str(label) for label in known]
    everyone = dict.fromkeys([*old, *labels])
    new = set(everyone) - {*old, ""}
    spellings: dict[str, list[str]] = {}
    for label in everyone:
        spellings.setdefault(plain_value(label.rstrip(".,;:!")), []).append(label)
    twins = [same for same in spellings.values() if len(same) > 1 and new.intersection(same)]
    joined = [label for label in everyone if label in new and _joins(label, everyone)]
    notes = []
    if twins:
        pairs = [" and ".join(map(repr, same)) for same in twins]
        shown = "; ".join(pairs[:_MOST_SHOWN]) + "; ..." * (len(pairs) > _MOST_SHOWN)
        notes.append(f"these labels are spelt nearly alike, but count as different: {shown}")
    if joined:
        notes.append(f"a row has only one label, so {joined[0]!r} is a label of its own")
    return notes


def _joins(label: str, everyone: dict[str, None]) -> bool:
    parts = re.split(r"\s*[,;|]\s*", label)
    return len(parts) > 1 and all(part and part in everyone for part in parts)
