"""Telling what comes again: a memory's own output, a history sent once more, and what was erased.

An erased sentence is known by its *place*: its time, and whether a user said it. Where that is one
message's alone, nothing that was made from its words is kept.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from difflib import SequenceMatcher
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from sma.data.messages.checking import USER, Message, tags_of
from sma.dialogue.core import DialogueCore
from sma.dialogue.editing import remove, replace_sentence, rewrite
from sma.dialogue.items import LINE, laid_out
from sma.dialogue.schema import ENDING, local_days, local_time, role_and_name, shown_text
from sma.dialogue.text.words import sentences
from sma.storage.erasures import Erased, Erasure, news_to
from sma.storage.table import text_bytes

_DATES = re.compile(r" ?\([^()]+ = [^()]+\d\)$")
_BETWEEN = 1000  # Turns of other conversations that may have come since a history was last sent.
_Key = tuple[str, str, str | None, str | None]  # A speaker, a text, a session and an id.


def without_recalled(core: DialogueCore, message: Message) -> Message:
    """Without the lines that are this memory's own output."""
    lines = message.content.splitlines(keepends=True)
    kept, place = [], 0
    while place < len(lines):
        match = LINE.fullmatch(lines[place].strip())
        recalled = _item_lines(core, match[1], match[2] or "", lines[place + 1 :]) if match else 0
        if not recalled:
            kept.append(lines[place])
        place += recalled or 1
    return message if len(kept) == len(lines) else replace(message, content="".join(kept).strip())


def _item_lines(core: DialogueCore, day: str, line: str, following: list[str]) -> int:
    """How many lines, from this one on, show an item of that day or an excerpt of it."""
    most = 0
    for table, column in ((core.graph.nodes, "valid_from"), (core.bank, "time")):
        days = local_days(table[column], table["zone"]).astype(str)
        for row in np.flatnonzero(days == day).tolist():
            role, name = role_and_name(core.vocabulary, table["speaker"][row])
            if text := shown_text(table, row):
                most = max(most, _lines_showing(line, following, text, name or role))
    return most


def _lines_showing(line: str, following: list[str], text: str, speaker: str) -> int:
    whole, (first, *rest) = " ".join(text.split()), laid_out(text)
    code = [each.strip(" …\t") for each in rest]
    follows = len(list(takewhile(lambda each: each.strip(" …\t\r\n") in code, following)))
    for body in (line, line.removeprefix(f"{speaker}:").strip()):
        for bare in (body, _DATES.sub("", body)):
            excerpted = "…" in (bare[:1], bare[-1:]) and bare.strip("… ") in whole
            if bare == whole or excerpted or (follows and bare == " ".join(first.split())):
                return 1 + min(follows, len(code))
    return 0


def backdated(core: DialogueCore, messages: list[Message]) -> list[Message]:
    """The messages, where the undated ones that were sent before have their turns' times.

    One among them that is not held, perhaps as it was forgotten, comes just before the next.
    """
    undated = {n: m for n, m in enumerate(messages) if m.undated}
    sent = {n: _key(m.speaker, m.content, m.note) for n, m in undated.items() if m.content}
    named = {place: key for place, key in sent.items() if key[3] is not None}
    bank, speakers, matches = core.bank, core.vocabulary.labels, {}

    def key_of(row: int) -> _Key:
        return _key(str(speakers[bank["speaker"][row]]), bank.text(row) or "", bank.note(row))

    if len(sent) > 1:  # A lone message is news, even if it is "Yes" again.
        rows = bank["time"].argsort(kind="stable")[-len(sent) - _BETWEEN :].tolist()
        sessions, places = {key[2] for key in sent.values()}, list(sent)
        held = [(row, key) for row in rows if (key := key_of(row))[2] in sessions]
        for a, b in _sent_before([key[:3] for _, key in held], [key[:3] for key in sent.values()]):
            row, key = held[a]
            if None in (key[3], sent[places[b]][3]):  # An SDK's dictionary may lack the id.
                matches[places[b]] = row
    if named:  # An id tells a message however long ago it came.
        sizes = [text_bytes(key[1]) for key in named.values()]
        alike = np.isin(bank["text_bytes"] - bank["note_bytes"], sizes)
        rows_by_key = {key_of(row): row for row in np.flatnonzero(alike).tolist()}
        matches |= {place: rows_by_key[key] for place, key in named.items() if key in rows_by_key}
    dated, time = list(messages), None
    for place in reversed(undated):
        if place in matches:
            time = local_time(float(bank["time"][matches[place]]), bank["zone"][matches[place]])
        if time:
            dated[place] = replace(undated[place], time=time)
            time -= timedelta(microseconds=1)
    return dated


def _key(speaker: str, text: str, note: str) -> _Key:
    tags = tags_of(note)
    return speaker, text, tags.get("session"), tags.get("message_id")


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


class Sentence(NamedTuple):
    place: tuple[bool, float, bool]  # Whether it is common, its time, and whether a user said it.
    text: str

    @property
    def words(self) -> object:
        return self.place[0], self.text

    def erasures(self, erased: Erased, undated: bool = False) -> set[Erasure]:
        """An `undated` message gets another time whenever it is sent, so only its words tell it."""
        worded = erased.of(self.words)
        placed = {each for each in erased.of(self.place) if each.words is None or each in worded}
        return placed | worded if undated else placed


def _sentences(core: DialogueCore, user: str, claims: bool) -> list[tuple[int, Sentence]]:
    """The user's, in turns and statements, each after its entry.

    With `claims`, a turn's claims count too: one may be erased after its turn was forgotten.
    """
    view, held = core.visible(), []
    for entry in np.flatnonzero(view.by(user) & (view.kind <= ENDING)).tolist():
        text, by_user = view.quote(entry), bool(view.kind[entry] or core.bank["users"][entry])
        parts = core.model.claims(text) if claims and by_user and not view.kind[entry] else []
        place = core.common, float(view.times[entry]), by_user
        held += [(entry, Sentence(place, part)) for part in sentences(text) + parts]
    return held


def said(core: DialogueCore | None, user: str) -> dict[Sentence, tuple[object, object]]:
    """The user's sentences, each with what to record if it is erased: its place, and any words."""
    if core is None:
        return {}
    bank, records = core.bank, dict[Sentence, tuple[object, object]]()
    sharing = Counter(zip(bank["time"].tolist(), bank["users"].tolist(), strict=True))
    undated = set(bank["time"][bank["undated"]].tolist())
    for _, sentence in _sentences(core, user, claims=False):
        _, time, by_user = sentence.place
        # A date or a whole minute may yet be given to other messages.
        alone = sharing[time, by_user] == 1 and time % 60 and time not in undated
        records[sentence] = sentence.place, None if alone else sentence.words
    return records


def sent_again(core: DialogueCore, messages: list[Message], erased: Erased) -> Collection[Message]:
    """Those of the messages that hold something erased.

    With no time, a user's only message is news, and so is a last one that repeats an earlier one.
    """
    asked, news_from = [message for message in messages if not message.is_reply], np.inf
    if len(asked) == 1 or any(m.content and m.content == asked[-1].content for m in asked[:-1]):
        news_from = asked[-1].time.timestamp()
    latest, again = max(erasure.time for erasure in erased.all), set()
    for message in messages:
        time, text, by_user = message.time.timestamp(), message.content, message.role == USER
        undated = message.undated and time < news_from
        parts = sentences(text) + (core.model.claims(text) if by_user else [])
        known = (Sentence((core.common, time, by_user), p).erasures(erased, undated) for p in parts)
        # A recalled line is known as such only while its item is held.
        quoting = any(LINE.fullmatch(line.strip()) for line in text.splitlines())
        if (quoting and (time < latest or undated)) or any(known):
            again.add(message)
    return again


def leave_out(
    cores: Mapping[str, DialogueCore | None], user: str, files: Mapping[str, Erased]
) -> Counter[str]:
    """Erase from each file's core what another's has lost by erasure, and count it by file."""
    counts, news = Counter[str](), {name: news_to(name, files) for name in files}
    if not any(news.values()):
        return counts
    entries = {name: _sentences(c, user, claims=True) if c else [] for name, c in cores.items()}
    held = {name: {sentence for _, sentence in pairs} for name, pairs in entries.items()}

    def is_lost(name: str, sentence: Sentence, undated: set[float]) -> bool:
        time, placed = sentence.place[1], sentence.erasures(news[name])
        earlier = {e for e in sentence.erasures(news[name], time in undated) if time <= e.time}
        lacking = (files[other].all for other in files if sentence not in held[other])
        return any((placed | earlier) & erasures for erasures in lacking)

    for name, core in cores.items():
        if not core or not news[name]:
            continue
        view, undated = core.visible(), set(core.bank["time"][core.bank["undated"]].tolist())
        lost = [pair for pair in entries[name] if is_lost(name, pair[1], undated)]
        turns, stated, changed = [], [], {int(view.turn[entry]) for entry, _ in lost}
        for entry, sentence in sorted(set(lost), key=lambda pair: (pair[0], -len(pair[1].text))):
            if view.kind[entry]:
                stated.append(view.ids[entry])
            elif files[name].of(sentence.place):
                turns += replace_sentence(core, view.turn[entry], sentence.text)
            else:  # The other file has what is left of a turn that this one has not changed.
                turns += rewrite(core, view.turn[entry], view.text(entry))
        if lost:
            remove(core, turns, stated, revive=True, changed=changed)
            counts[name] = len(changed)
    return counts
