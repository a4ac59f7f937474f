"""Telling what comes again: a memory's own output, and a history that is sent once more."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from sma.data.messages.checking import Message, ids_in
from sma.dialogue.items import LINE, lines_showing
from sma.dialogue.schema import local_days, local_time, role_and_name, statements
from sma.memory.engine import Engine
from sma.storage.texts import TextTable, text_bytes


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


_BETWEEN = 1000  # Turns of other conversations that may have come since.


def backdated(
    core: Engine[Any], messages: Sequence[Message | None], undated: Collection[float]
) -> tuple[list[Message | None], set[float]]:
    """The messages and their `undated` times, where those sent before have their turns' times.

    One among them that is not held, perhaps as it was forgotten, comes just before the next.
    """
    given = {n: m for n, m in enumerate(messages) if m and m.time.timestamp() in undated}
    said = {
        n: (m.speaker, without_recalled(core, m.content), *ids_in(m.note)) for n, m in given.items()
    }
    said = {n: each for n, each in said.items() if each[1]}
    named = {n: each for n, each in said.items() if each[-1] is not None}
    if len(said) < 2 and not named:  # A lone message is news, even if it is "Yes" again.
        return list(messages), set(undated)
    bank, speakers = core.bank, core.vocabulary.labels
    rows = bank["time"].argsort(kind="stable")[-len(said) - _BETWEEN :].tolist()

    def key(row: int) -> tuple[str, str, str | None, str | None]:
        return str(speakers[bank["speaker"][row]]), bank.text(row) or "", *ids_in(bank.note(row))

    sessions = {each[2] for each in said.values()}
    held = [(row, own) for row in rows if (own := key(row))[2] in sessions]
    places, matches = list(said), {}
    lined_up = _sent_before([own[:3] for _, own in held], [own[:3] for own in said.values()])
    for a, b in lined_up * (len(said) > 1):
        (row, own), sent = held[a], said[places[b]]
        if None in (own[3], sent[3]):  # An SDK's object has an id, and its dictionary may not.
            matches[places[b]] = row
    if named:  # An id tells a message however long ago it came.
        sizes = [text_bytes(each[1]) for each in named.values()]
        alike = np.isin(bank["text_bytes"] - bank["note_bytes"], sizes)
        rows_by_key = {key(row): row for row in np.flatnonzero(alike).tolist()}
        matches |= {n: rows_by_key[each] for n, each in named.items() if each in rows_by_key}
    dated, times, time = list(messages), set(undated), None
    for place in reversed(given):
        if (row := matches.get(place)) is not None:
            time = local_time(float(bank["time"][row]), bank["zone"][row])
        if time:
            dated[place] = replace(given[place], time=time)
            times.add(time.timestamp())
            time -= timedelta(microseconds=1)
    return dated, times


def _sent_before(held: Sequence[object], sent: Sequence[object]) -> list[tuple[int, int]]:
    """Pairs of places in both. People do repeat themselves, so a short match is not enough."""
    pairs, sure = list[tuple[int, int]](), 0
    # Backwards, so that of two equal matches the later one wins.
    blocks = SequenceMatcher(None, held[::-1], sent[::-1], autojunk=False).get_matching_blocks()
    for held_after, sent_after, size in reversed(blocks[:-1]):
        a, b = len(held) - held_after - size, len(sent) - sent_after - size
        pairs += [(a + step, b + step) for step in range(size)]
        latest, in_a_row, mostly = not held_after, size > 1, 2 * len(pairs) > b + size
        if latest + in_a_row + mostly > 1 and (latest or len(pairs) + bool(sent_after) > 2):
            sure = len(pairs)
    return pairs[:sure]
