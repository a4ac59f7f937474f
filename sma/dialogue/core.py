"""One user's conversation memory: the shared core, with the rules and signals of dialogue."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch

from sma.core import Core, MemorySettings
from sma.dialogue.forgetting import GRAPH_SHARE, SIGNALS, prune
from sma.dialogue.items import LINE, shows
from sma.dialogue.messages import USER, Message
from sma.dialogue.mind import Mind
from sma.dialogue.narratives import bind, settle
from sma.dialogue.reading import Reading
from sma.dialogue.schema import NODE_COLUMNS, TURN_COLUMNS, local_days, role_and_name
from sma.dialogue.statements import distil, relate
from sma.forgetting.eviction import ForgettingSettings
from sma.semantic.covariance import Covariance
from sma.semantic.graph import GraphSettings
from sma.storage.texts import text_bytes

_COLUMN_BYTES = 24  # Beyond those of any episode.

_Key = tuple[float, str, str, int]


class DialogueCore(Core):
    def __init__(self, mind: Mind, width: int, budget: int | None) -> None:
        settings = MemorySettings(
            anchored=False,
            rules=[],
            graph=GraphSettings(share=GRAPH_SHARE / 2),
            forgetting=ForgettingSettings(SIGNALS),
        )
        super().__init__((width,), budget, settings, 0, torch.device("cpu"))
        self.graph.covariance = Covariance(torch.zeros(0, width))
        for table, columns in ((self.bank, TURN_COLUMNS), (self.graph.nodes, NODE_COLUMNS)):
            for name, kind in columns.items():
                table.declare(name, kind)
        self.mind, self.turns, self.nodes = mind, Reading(self.bank), Reading(self.graph.nodes)
        self.echoes: set[str] = set()  # The sentences of the last profile.
        self.rules = {
            "distil": partial(distil, mind, self.echoes),
            "relate": partial(relate, mind, self.nodes),
            "bind": partial(bind, mind, self.turns, self.nodes),
            "settle": partial(settle, mind, self.turns),
            "prune": prune,
        }
        self.rule_states = {name: {} for name in self.rules}

    @property
    def episode_bytes(self) -> int:
        return super().episode_bytes + _COLUMN_BYTES

    def add(self, messages: Sequence[Message | None]) -> list[int | None]:
        """Each message's turn: that which it already has, or None if it has nothing to store."""
        keys = _numbered(
            (m.time.timestamp(), m.speaker, self._unrecalled(m.content)) if m else (0, "", "")
            for m in messages
        )
        held = self._turns_at([key[0] for key in keys])
        pairs = zip(keys, messages, strict=True)
        new = {key: m for key, m in pairs if m and key[2] and key not in held}
        if new:
            times, speakers, texts, _ = (list(column) for column in zip(*new, strict=True))
            vocabulary = self.vocabulary.extended(speakers)
            self.require_room(0, vocabulary.nbytes, max(map(text_bytes, texts)))
            vectors, self.vocabulary = self.mind.embed(texts), vocabulary
            ids = self.observe(
                vectors,
                np.zeros(len(new), dtype=int),
                texts,
                pinned=False,
                time=np.array(times),
                zone=np.array([_hours_ahead(message) for message in new.values()]),
                speaker=vocabulary.numbers(speakers),
                users=np.array([message.role == USER for message in new.values()]),
            )
            self.consolidate()
            held |= zip(new, ids.tolist(), strict=True)
        return [held.get(key) for key in keys]

    def _turns_at(self, times: list[float]) -> dict[_Key, int]:
        bank, speakers = self.bank, self.vocabulary.labels
        rows = np.flatnonzero(np.isin(bank["time"], times)).tolist()
        keys = _numbered(
            (bank["time"][row], str(speakers[bank["speaker"][row]]), bank.text(row) or "")
            for row in rows
        )
        return dict(zip(keys, bank["id"][rows].tolist(), strict=True))

    def _unrecalled(self, content: str) -> str:
        """Without the lines that are this memory's own output."""
        lines = content.splitlines(keepends=True)
        kept = [line for line in lines if not self._wrote(line.strip())]
        return content if len(kept) == len(lines) else "".join(kept).strip()

    def _wrote(self, line: str) -> bool:
        if not (match := LINE.fullmatch(line)):
            return False
        for table, column in ((self.graph.nodes, "valid_from"), (self.bank, "time")):
            days = local_days(table[column], table["zone"]).astype(str)
            for row in np.flatnonzero(days == match[1]).tolist():
                text = table.text(row) or ""
                shown = text if table is self.bank else text.rpartition("\n")[2]
                role, name = role_and_name(self.vocabulary, table["speaker"][row])
                if shown and shows(match[2], shown, name or role):
                    return True
        return False


def _numbered(said: Iterable[tuple[float, str, str]]) -> list[_Key]:
    """Each time, speaker and text, with its count so far: one day may well hold "Yes" twice."""
    counts, keys = Counter[object](), []
    for each in said:
        counts[each] += 1
        keys.append((*each, counts[each]))
    return keys


def _hours_ahead(message: Message) -> float:
    offset = message.time.utcoffset()
    return offset.total_seconds() / 3600 if offset else 0.0
