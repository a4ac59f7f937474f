"""Invented conversations, from model-written templates.

They teach what Memora lacks: which facts replace each other, plain ways of saying things, and talk
between two named people.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import yaml

from sma.data.conversations.history import Change, History, Question, Turn

_SINGLE, _MULTIPLE, _TASTES, _EVENTS, _SESSIONS = 8, 9, 5, 5, 24
_QUESTIONS = 16


class _Remark(NamedTuple):
    """`lines` alternate between the speaker and the listener. `asks` lead to (question, line)."""

    lines: list[str]
    changes: tuple[Change, ...]
    asks: list[tuple[str, int]]


@cache
def material() -> dict[str, Any]:
    return dict(yaml.safe_load(Path(__file__).with_name("invented.yaml").read_bytes()))


def invented_history(seed: int) -> History:
    """An even seed gives a user and an assistant, and an odd one two friends."""
    random, known = Random(seed), material()
    people: list[str | None] = random.sample(known["names"], 2) if seed % 2 else [None]
    sessions: list[list[tuple[str | None, _Remark]]] = [[] for _ in range(_SESSIONS)]
    for person in people:
        for remarks in _storylines(random):
            places = sorted(random.choices(range(_SESSIONS), k=len(remarks)))
            for place, remark in zip(places, remarks, strict=True):
                sessions[place].append((person, remark))

    turns: list[Turn] = []
    asked: dict[str, list[tuple[int, tuple[Change, ...]]]] = {}
    time = datetime(2024, 1, 1, 9, tzinfo=UTC)
    for number, session in enumerate(sessions):
        time += timedelta(days=random.randint(1, 20))
        for person, remark in session:
            own = tuple(
                Change(f"{person} {c.key}", c.value, c.ends, c.preference) for c in remark.changes
            )
            chat = [random.choice(known[kind]) for kind in ("chatter", "replies")]
            lines = [
                *chat * (random.random() < 0.5),
                *remark.lines,
                random.choice(known["replies"]),
            ]
            first = len(turns) + len(lines) - len(remark.lines) - 1
            for place, line in enumerate(lines):
                name = people[(people.index(person) + place) % len(people)]
                role = "assistant" if place % 2 and not name else "user"
                time += timedelta(seconds=20)
                changes = own * (len(turns) == first)
                turns.append(Turn(role, line, time, name, f"chat {number}", changes))
            for question, line in remark.asks:
                words = _pronouns(person) | {"month": time.strftime("%B %Y")}
                asked.setdefault(question.format(**words), []).append((first + line, own))
    questions = list(_questions(asked, time + timedelta(days=1)))
    return History(f"invented {seed}", turns, random.sample(questions, _QUESTIONS))


def _pronouns(name: str | None) -> dict[str, str]:
    return (
        {"I": name, "my": f"{name}'s", "do": "does"} if name else {"I": "I", "my": "my", "do": "do"}
    )


def _questions(
    asked: dict[str, list[tuple[int, tuple[Change, ...]]]], time: datetime
) -> Iterator[Question]:
    for text, answers in asked.items():
        holding: dict[str, tuple[str, set[int]]] = {}
        forgotten = []
        for turn, changes in answers:
            for change in sorted(changes, key=lambda change: not change.ends):
                if not change.ends:
                    holding.setdefault(change.key, (change.value, set()))[1].add(turn)
                elif holding.pop(change.key, None):
                    forgotten.append((change.value, frozenset([turn])))
        live = {value for value, _ in holding.values()}
        if evidence := [frozenset(turns) for _, turns in holding.values()]:
            yield Question(text, time, evidence, [f for f in forgotten if f[0] not in live])


def _storylines(random: Random) -> Iterator[list[_Remark]]:
    """Each is a list of remarks, in order."""
    known = material()
    for name in dict.fromkeys(
        ["employer", "city", "favourite", *random.sample(list(known["single"]), _SINGLE)]
    ):
        slot = known["single"][name]
        nouns = slot.get("nouns", [""])
        for noun in random.sample(list(nouns), min(len(nouns), 3)):
            values = slot.get("values") or nouns[noun]
            yield list(
                _one_at_a_time(random, f"{name} {noun}", slot | {"noun": noun, "values": values})
            )
    for name in random.sample(list(known["multiple"]), _MULTIPLE):
        slot = known["multiple"][name]
        ask = random.choice(slot["ask"])
        for value in random.sample(slot["values"], random.randint(1, 4)):
            change = Change(f"{name} {value}", value)
            says = random.choices(slot["say"], k=random.choice([1, 1, 2, 3]))
            remarks = [_remark(random, say, ask, (change,), v=value) for say in says]
            if "end" in slot and random.random() < 0.3:
                ending = (Change(change.key, value, ends=True),)
                remarks.append(_remark(random, random.choice(slot["end"]), ask, ending, old=value))
            yield remarks
    for ask, things in random.sample(list(known["tastes"]["topics"].items()), _TASTES):
        for thing in random.sample(things, random.randint(3, 4)):
            yield list(_taste(random, thing, ask))
    for did, do, question, answer, quiz in random.sample(known["events"], _EVENTS):
        lines = [f"I {did} {random.choice(known['whens'])}.", question, answer]
        asks = [(f"When did {{I}} {do}?", 0), (quiz, 2), ("What did {I} do in {month}?", 0)]
        yield [_Remark(lines, (Change(do, did),), asks)]


def _one_at_a_time(random: Random, name: str, slot: dict[str, Any]) -> Iterator[_Remark]:
    ask, old, liked = random.choice(slot["ask"]), "", slot.get("preference", False)
    noun, steps = slot["noun"], random.randint(1, 4) if "change" in slot else 1
    ask = ask.replace("{noun}", noun)
    values = random.sample(slot["values"], min(steps, len(slot["values"])))
    for step, value in enumerate(values):
        start = Change(f"{name} {value}", value, preference=liked)
        ends = tuple(Change(f"{name} {v}", v, True, liked) for v in values[:step])
        newsy = "change" in slot and random.random() < (0.6 if old else 0.15)
        usable = [t for t in slot["change" if newsy else "say"] if old or "{old}" not in t]
        template = random.choice(usable or slot["say"])
        yield _remark(random, template, ask, (start, *ends), v=value, old=old, noun=noun)
        for say in random.choices(slot["say"], k=random.choice([0, 0, 1, 2])):
            yield _remark(random, say, ask, (start, *ends), v=value, noun=noun)
        old = value
    if "end" in slot and random.random() < 0.25:
        ends = tuple(Change(f"{name} {value}", value, ends=True) for value in values)
        yield _remark(random, random.choice(slot["end"]), ask, ends, old=old)


def _taste(random: Random, thing: str, ask: str) -> Iterator[_Remark]:
    tastes, likes = material()["tastes"], random.random() < 0.6
    for step in range(random.choice([1, 1, 2, 3])):
        turned = step > 0 and random.random() < 0.55
        likes ^= turned
        now, other = ("like", "dislike") if likes else ("dislike", "like")
        templates = tastes[now] + 2 * turned * tastes["warmed" if likes else "soured"]
        changes = tuple(Change(f"{f} {thing}", thing, f == other, True) for f in (now, other))
        yield _remark(random, random.choice(templates), ask, changes, v=thing)


def _remark(
    random: Random, template: str, ask: str, changes: tuple[Change, ...], **words: str
) -> _Remark:
    news = any(change.ends for change in changes) and random.random() < 0.5
    text, opener = (
        template.format(**words),
        random.choice(material()["updates" if news else "openers"]),
    )
    if opener and text.startswith(("My ", "We", "The ", "You ", "It ", "Call ")):
        text = text[0].lower() + text[1:]
    text = opener + text
    if news and random.random() < 0.3:
        text = text[:-1] + random.choice([" now.", " these days."])
    text = text[0].upper() + text[1:]
    casual = random.random()
    text = (
        text.lower()
        if casual < 0.05
        else text[:-1] + "!" * (casual < 0.1)
        if casual < 0.2
        else text
    )
    return _Remark([text], changes, [(ask, 0)])
