"""Telling a memory's own output when it comes back in a message."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sma.dialogue.items import LINE, lines_showing
from sma.dialogue.schema import local_days, role_and_name, statements
from sma.memory.engine import Engine
from sma.storage.texts import TextTable


@dataclass(frozen=True)
class LastContext:
    """The `claims` of a user's last recall, made when `last_node` was the newest node's id."""

    claims: frozenset[str] = frozenset()
    last_node: int = 0

    def repeats(self, nodes: TextTable) -> frozenset[str]:
        """The claims that are no news. None is, once a new statement may have outdated them."""
        outdated = (nodes["id"][statements(nodes)] > self.last_node).any()
        return frozenset() if outdated else self.claims


def without_recalled(core: Engine[Any], content: str) -> str:
    """Without the lines that are this memory's own output."""
    lines = content.splitlines(keepends=True)
    kept, place = [], 0
    while place < len(lines):
        own = _written(core, lines, place)
        kept += [lines[place]] * (not own)
        place += own or 1
    return content if len(kept) == len(lines) else "".join(kept).strip()


def _written(core: Engine[Any], lines: list[str], place: int) -> int:
    """How many lines, from this place on, are one of its items."""
    if not (match := LINE.fullmatch(lines[place].strip())):
        return 0
    given, most = [match[2] or "", *lines[place + 1 :]], 0
    for table, column in ((core.graph.nodes, "valid_from"), (core.bank, "time")):
        days = local_days(table[column], table["zone"]).astype(str)
        for row in np.flatnonzero(days == match[1]).tolist():
            text = table.text(row) or ""
            shown = text if table is core.bank else text.rpartition("\n")[2]
            role, name = role_and_name(core.vocabulary, table["speaker"][row])
            most = max(most, lines_showing(given, shown, name or role) if shown else 0)
    return most
