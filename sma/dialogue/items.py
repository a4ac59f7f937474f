"""What a conversation memory gives back, and how it reads in a prompt."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sma.dialogue.text.dates import relative_dates

LINE = re.compile(
    r"\[(\d{4}-\d\d-\d\d)(?:, until \d{4}-\d\d-\d\d|, possibly outdated)?\](?: (.+))?"
)
_CODE = re.compile(r"^(?: {2,}\S|\t+\S|```|~~~)|[{};]\r?\n", re.MULTILINE)


@dataclass(frozen=True)
class Item:
    """One statement or turn. Its `str` is a dated line for a prompt. Code keeps its lines.

    Attributes:
        text: What was said, an excerpt of it, or an LLM's rewording of it.
        time: When it was last said.
        sources: The ids of the turns that it rests on.
        kind: `fact`, `preference`, `ending` (a sentence that only cancels a fact) or `turn`.
        role: `user`, `assistant` or `tool`.
        name: The speaker's name, if the message had one.
        until: When it stopped holding, or `None` if it still holds.
        quote: The user's own words, if an LLM wrote the `text`.
        id: Its id, such as `t7` for a turn or `f7` for a statement.
        sensitive: The categories of the privacy policy that it is marked with.
        pinned: Whether it is kept from being forgotten.
        common: Whether it comes from the common memory.
        doubted_by: The ids of later statements that may have replaced it. If there are any, its
            line says that it is possibly outdated.
        message_id: The `id` that its message came with.
        session: The session of its message.
        metadata: The metadata of its message.
        expires: When it will be erased, or `None` for never.
        score: From `recall`, how relevant it is, from 0 to 1.
        since: When it happened or began to hold, if its words name a past date.
    """

    text: str
    time: datetime
    sources: tuple[str, ...]
    kind: str
    role: str = "user"
    name: str | None = None
    until: datetime | None = None
    quote: str | None = None
    id: str = ""
    sensitive: tuple[str, ...] = ()
    pinned: bool = False
    common: bool = False
    doubted_by: tuple[str, ...] = ()
    message_id: str | None = None
    session: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    expires: datetime | None = None
    score: float | None = field(default=None, compare=False)
    since: datetime | None = None

    def __str__(self) -> str:
        today = self.time.date()
        doubt = ", possibly outdated" * bool(self.doubted_by)
        ended = f", until {self.until.date()}" if self.until else doubt
        speaker = " ".join((self.name or self.role * (self.role != "user")).split())
        spans = relative_dates(self.text, today)
        dates = "; ".join({str(s): 0 for s in spans if not s.first <= today <= s.last})
        first, *rest = laid_out(self.text)
        first = f"{speaker}: " * bool(speaker) + first + f" ({dates})" * bool(dates)
        return "\n".join([f"[{today}{ended}] {' '.join(first.split())}".strip(), *rest])


def laid_out(text: str) -> list[str]:
    """One line, or those of code. A mark keeps any of them from passing for an item of its own."""
    first, *rest = text.strip().splitlines() or [""]
    if not (rest and _CODE.search(text)):
        return [" ".join(text.split())]
    lines = ["", first, *rest] if first.startswith(("```", "~~~")) else [first, *rest]
    return [lines[0], *("> " * bool(LINE.match(line.strip())) + line for line in lines[1:])]


class Added(list[str | None]):
    """What `add` gives: a list with the id of each message's turn, or `None` if it has none.

    Attributes:
        left_out: How many messages, or parts of them, were not stored, for each reason.
    """

    def __init__(self, ids: Iterable[str | None], left_out: Mapping[str, int]) -> None:
        super().__init__(ids)
        self.left_out = dict(left_out)


class Profile(list[Item]):
    """What `recall` gives: a list of `Item` objects, with the most relevant first.

    Its `str` has a dated line for each item, and is the context to put into a prompt.
    """

    def __str__(self) -> str:
        return "\n".join(map(str, self))


@dataclass(frozen=True)
class Narrative:
    """Scenes of conversation that belong to one story.

    Attributes:
        headline: One sentence that stands for the whole.
        characters: The people, places and titles that it names.
        subplots: A headline for each of its scenes that is still held.
        sources: The ids of the turns of those scenes.
        start: The time of its first turn.
        end: The time of its latest turn.
        quiet: Whether it has had no new scene for some days, and so has been summed up.
        id: Its id, such as `n7`.
    """

    headline: str
    characters: tuple[str, ...]
    subplots: tuple[str, ...]
    sources: tuple[str, ...]
    start: datetime
    end: datetime
    quiet: bool
    id: str

    def __str__(self) -> str:
        return f"[{self.start.date()} to {self.end.date()}] {self.headline}"
