"""Telling what was erased when it comes again, in a message or in another file.

A sentence's *place* is its time, and whether a user said it. Where that is one message's alone,
nothing that was made from its words is kept.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sma.data.messages.checking import Message
from sma.data.messages.shapes import USER
from sma.dialogue.core import DialogueCore
from sma.dialogue.echoes import without_recalled
from sma.dialogue.editing import remove, replace_sentence, rewrite
from sma.dialogue.items import LINE
from sma.dialogue.schema import ENDING, quote
from sma.dialogue.text.words import sentences
from sma.storage.erasures import Erased, Erasure, news_to


class Sentence(NamedTuple):
    common: bool
    time: float
    by_user: bool
    text: str

    @property
    def place(self) -> object:
        return self.common, self.time, self.by_user

    @property
    def words(self) -> object:
        return self.common, self.text

    def erasures(self, erased: Erased, undated: bool = False) -> set[Erasure]:
        """An `undated` message gets another time whenever it is sent, so only its words tell it."""
        worded = erased.of(self.words)
        placed = {each for each in erased.of(self.place) if each.words is None or each in worded}
        return placed | worded if undated else placed


def said(core: DialogueCore | None, user: str, claims: bool = False) -> dict[Sentence, bool]:
    """The user's sentences in turns and statements, and whether each needs its words to tell it.

    With `claims`, a turn's claims count too: one may be erased after its turn was forgotten.
    """
    if core is None:
        return {}
    bank, found = core.bank, {}
    sharing = Counter(zip(bank["time"].tolist(), bank["users"].tolist(), strict=True))
    undated = set(bank["time"][bank["undated"]].tolist())
    for own in _by_entry(core, user, claims).values():
        for each in own:
            # A date or a whole minute may yet be given to other messages.
            alone = sharing[each.time, each.by_user] == 1 and each.time % 60
            found[each] = not alone or each.time in undated
    return found


def lost(
    before: Mapping[Sentence, bool], after: Collection[Sentence]
) -> list[tuple[object, object]]:
    """What to record of the sentences that have gone."""
    gone = (each for each in before if each not in after)
    return [(each.place, each.words if before[each] else None) for each in gone]


def sent_again(
    core: DialogueCore,
    messages: Sequence[Message | None],
    undated: Collection[float],
    erased: Erased,
) -> set[Message]:
    """Those of the messages that hold something erased.

    With no time, a user's only message is news, and so is a last one that repeats an earlier one.
    """
    given = [message for message in messages if message] if erased else []
    asked = [message for message in given if not message.is_reply]
    if len(asked) == 1 or (asked and asked[-1].content in [m.content for m in asked[:-1]]):
        undated = {time for time in undated if time < asked[-1].time.timestamp()}
    latest, found = max((erasure.time for erasure in erased.all), default=0), set()
    for message in given:
        time, content = message.time.timestamp(), without_recalled(core, message.content)
        by_user = message.role == USER
        own = (Sentence(core.common, time, by_user, s) for s in _parts(core, content, by_user))
        # A recalled line is known as such only while its item is held.
        quoting = any(LINE.fullmatch(line.strip()) for line in content.splitlines())
        if (quoting and (time < latest or time in undated)) or any(
            each.erasures(erased, time in undated) for each in own
        ):
            found.add(message)
    return found


def leave_out(
    cores: Mapping[str, DialogueCore | None], user: str, files: Mapping[str, Erased]
) -> Counter[str]:
    """Erase from each file's core what another's has lost by erasure, and count it by file."""
    counts, news = Counter[str](), {name: news_to(name, files) for name in files}
    if not any(news.values()):
        return counts
    held = {name: said(core, user, claims=True) for name, core in cores.items()}
    for name, core in cores.items():
        if not core or not news[name]:
            continue
        undated = set(core.bank["time"][core.bank["undated"]].tolist())
        gone = {
            each
            for each in held[name]
            for erasure in each.erasures(news[name], each.time in undated)
            if each.time <= erasure.time or erasure in each.erasures(news[name])
            if any(erasure in files[other].all and each not in held[other] for other in files)
        }
        counts[name] = _erase(core, user, gone, files[name])
    return +counts


def _erase(core: DialogueCore, user: str, gone: set[Sentence], own: Erased) -> int:
    """The other file has what is left of a turn, unless this one has changed that turn too."""
    view, size = core.visible(), len(core.bank)
    entries = _by_entry(core, user, claims=True)
    hit = {entry: found for entry, each in entries.items() if (found := gone & set(each))}
    turns, changed = [], [int(view.turn[entry]) for entry in hit]
    for entry, turn in zip(hit, changed, strict=True):
        for each in sorted(hit[entry], key=lambda part: -len(part.text)) if entry < size else ():
            if own.of(each.place):
                turns += replace_sentence(core, turn, each.text, "", 0)
            else:
                turns += rewrite(core, turn, view.text(entry), "", 0)
    if hit:
        stated = [view.ids[entry] for entry in hit if entry >= size]
        remove(core, turns, stated, revive=True, changed=changed)
    return len(set(changed))


def _parts(core: DialogueCore, text: str, claims: bool) -> list[str]:
    return sentences(text) + (core.model.claims(text) if claims else [])


def _by_entry(core: DialogueCore, user: str, claims: bool) -> dict[int, list[Sentence]]:
    view, size, found = core.visible(), len(core.bank), {}
    for entry in np.flatnonzero(view.by(user) & (view.kind <= ENDING)).tolist():
        if entry < size:
            texts = _parts(core, view.text(entry), claims and view.bank["users"][entry])
        else:
            texts = sentences(quote(view.nodes, entry - size))
        place = (
            core.common,
            float(view.times[entry]),
            entry >= size or bool(view.bank["users"][entry]),
        )
        found[entry] = [Sentence(*place, text) for text in texts]
    return found
