"""Model-written and model-labelled sentences, which teach what revises a statement.

In the files under `talk/`, a *thread* is a block under a `# title`. One with no fact is a chat, in
which nothing is revised. Each line has one label:

    fact    states the thread's claim          also    is worth keeping, and leaves the claim true
    new     gives it another value             other   changes someone else's, and so leaves it too
    over    ends it, with no new value         plan    would change it, but has not happened
    fix     corrects it, and needs it          idle    has nothing to keep, and changes nothing
    heed    must be in every context           paste   says that what follows is not the user's own
    like    is a taste                         undo    takes back whatever came just before
    link    shares a name with the other link  ask     needs the fact, taste, `heed` or both links
"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import yaml

from sma.data.conversations.history import History, Question, Turn

_TALK = Path(__file__).with_name("talk")
_CUTS = "compounds.txt", "whole.txt"
_ROUNDS, _COMMONEST = 6, 10  # Threads for each attribute, and times as many for the commonest.
_SIZES, _QUESTIONS = (1, 1, 2, 3, 5, 12, 30, 80), 24  # Of a history: its threads, and the most.
_ABOUT_ONESELF = (
    *("What do you know about me?", "Tell me about myself.", "What did we talk about?", "me"),
    *(
        "What did I just say?",
        "What do I like?",
        "user profile, facts and preferences",
        "Who am I?",
    ),
    *("What about the second one?", "Yes, do that.", "What should you know of me?", ""),
)
_ECHOES = ("Noted: {}", "Got it. {}", "Thanks for telling me!", "Good to know. Anything else?")


class Thread(NamedTuple):
    title: str
    lines: list[tuple[str, str]]  # Each label and text, in order.
    source: str = ""  # Its file, or `tastes` for invented ones on those.

    def labelled(self, *labels: str) -> list[str]:
        return [text for label, text in self.lines if label in labels]


def written_threads() -> list[Thread]:
    threads = []
    for path in sorted(path for path in _TALK.glob("*.txt") if path.name not in _CUTS):
        threads.append(Thread(path.stem, [], path.stem))
        for line in _lines(path):
            if line.startswith("#"):
                threads.append(Thread(line.strip("# "), [], path.stem))
            else:
                label, _, text = line.partition(": ")
                threads[-1].lines.append((label, text))
    return [thread for thread in threads if thread.lines]


def compounds() -> list[list[str]]:
    """Sentences, each as its independent claims, of which some have only one."""
    return [line.split(" | ") for name in _CUTS for line in _lines(_TALK / name)]


def thread_history(threads: Sequence[Thread], seed: int) -> History:
    """Some threads' lines among a chat's, with their questions and some that need nothing."""
    random, asked = Random(seed), [thread for thread in threads if thread.labelled("ask")]
    if seed % 5 == 1:  # Links are few, and the hardest to learn.
        asked = [thread for thread in asked if thread.labelled("link")] or asked
    chosen = random.sample(asked, min(_SIZES[seed % len(_SIZES)], len(asked)))
    chat = random.choice(
        [own for own in threads if not own.labelled("ask", "fact", "paste", "heed")]
    )
    said = [(random.random(), text) for _, text in chat.lines[: random.choice([0, 0, 6, 60])]]
    needs = {}
    for thread in chosen:
        lines, needs[thread.labelled("ask")[0]] = _scenario(thread, random)
        said += zip(sorted(random.random() for _ in lines), lines, strict=True)

    time, turns, replies = datetime(2024, 1, 1, 9, tzinfo=UTC), [], random.random() < 0.3
    gaps = random.choice([[30], [30, 30, 86400], [86400]])
    for _, text in sorted(said):
        time += timedelta(seconds=random.choice(gaps))
        turns.append(Turn("user", text, time))
        echo = Turn("assistant", random.choice(_ECHOES).format(text), time + timedelta(seconds=5))
        turns += [echo] * replies
    everything = [text for own in needs.values() for text in own][:20]
    needs = dict(random.sample(list(needs.items()), min(len(needs), _QUESTIONS)))
    needs[random.choice(_ABOUT_ONESELF)] = everything
    strangers = [own for own in threads if own.labelled("fact", "heed") and own not in chosen]
    for thread in random.sample(strangers, min(len(needs) // 2 + 3, len(strangers))):
        needs |= {text: [] for text in thread.labelled("idle") if text.endswith("?")}
    places = {turn.content: frozenset([place]) for place, turn in enumerate(turns)}
    time += timedelta(seconds=random.choice([60, 86400, 86400 * 400]))
    questions = [Question(ask, time, [places[t] for t in own]) for ask, own in needs.items()]
    return History(f"threads {seed}", turns, questions, labelled=False)


def _scenario(thread: Thread, random: Random) -> tuple[list[str], list[str]]:
    """What is said of it, and which of that answers its question."""
    if links := thread.labelled("link"):
        return links, links
    first = random.choice(thread.labelled("fact", "like", "heed"))
    label = random.choice(["", "new", "new", "over", "other", "plan", "also"])
    later = random.sample(thread.labelled(label), bool(thread.labelled(label)))
    return [first, *later], [first, *later * (label in ("new", "over"))]


def _lines(path: Path) -> list[str]:
    lines = map(str.strip, path.read_text(encoding="utf-8").splitlines())
    return [line for line in lines if line and not line.startswith("//")]


def invented_threads() -> Iterator[Thread]:
    """The plainest ways to say the commonest things, from templates.

    A name sways a vector most, so half of the threads on named things take any names at all.
    """
    random = Random(0)
    written = " ".join(text for thread in written_threads() for _, text in thread.lines)
    names = sorted(set(re.findall(r"(?<= at )[A-Z][a-z]+|(?<= (?:in|to) )[A-Z][a-z]+", written)))
    known = yaml.safe_load(Path(__file__).with_name("invented.yaml").read_bytes())
    traps = yaml.safe_load(Path(__file__).with_name("traps.yaml").read_bytes())
    for kind, label in (("single", "new"), ("multiple", "also")):
        for title, slot in known[kind].items():
            named = all(str(value)[0].isupper() for value in slot.get("values", ["none"]))
            for number in range(_ROUNDS * (_COMMONEST if title in traps else 1)):
                own = slot | {"values": random.sample(names, 12)} if named and number % 2 else slot
                yield _slot_thread(random, title, own, label, traps.get(title, {}))
    tastes = known["tastes"]
    for title, things in [*tastes["topics"].items()] * _ROUNDS:
        for own, opposite, turned in (("like", "dislike", "soured"), ("dislike", "like", "warmed")):
            thing, *others = random.sample(things, len(things))
            lines = _some(random, "fact", tastes[own], 3, [thing])
            lines += _some(random, "new", tastes[opposite] + tastes[turned], 4, [thing])
            lines += _some(
                random, "also", tastes[own] + tastes[opposite] + tastes[turned], 5, others
            )
            for label, templates in traps[own].items():
                lines += _some(random, label, templates, 2, others, old=thing)
            yield Thread(title, lines, "tastes")


def _slot_thread(
    random: Random, title: str, slot: dict[str, Any], label: str, traps: dict[str, list[str]]
) -> Thread:
    """`label` is that of another value: `new` where there is one at a time, and else `also`."""
    nouns = slot.get("nouns", [""])
    noun, *siblings = random.sample(list(nouns), len(nouns))
    values = {own: slot.get("values") or nouns[own] for own in nouns}
    old, *others = random.sample(values[noun], len(values[noun]))
    some = partial(_some, random, old=old, noun=noun)
    lines = some("fact", slot["say"], 4, [old]) + some("over", slot.get("end", []), 2, [old])
    for templates, count in ((slot["say"], 3), (slot.get("change", []), 6)):
        lines += some(label, templates, count, others)
    for other in siblings[:4]:
        lines += some("also", slot["say"], 1, values[other], noun=other)
    for own, templates in traps.items():
        lines += some(own, templates, 1 + len(templates) // 3, others)
    return Thread(title, lines, "tastes" if slot.get("preference") else "invented")


def _some(
    random: Random, label: str, templates: list[str], count: int, values: list[Any], **words: Any
) -> list[tuple[str, str]]:
    chosen = random.sample(templates, min(count, len(templates)))
    return [(label, template.format(v=random.choice(values), **words)) for template in chosen]
