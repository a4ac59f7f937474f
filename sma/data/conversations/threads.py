"""Model-written and model-labelled sentences, which teach what revises a statement.

In the files under `talk/`, a *thread* is a block under a `# title`. One with no fact is a chat, in
which nothing is revised. Each line has one label:

    fact    states the thread's claim          also    is worth keeping, and leaves the claim true
    new     gives it another value             plan    would change it, but has not happened
    over    ends it, with no new value         idle    has nothing to keep, and changes nothing
    fix     corrects it, and cannot stand alone
    paste   says that what follows is not the user's own
    undo    takes back whatever came just before
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import yaml

from sma.data.conversations.invented import material

_TALK = Path(__file__).with_name("talk")
_COMPOUNDS = "compounds.txt"
_ROUNDS, _COMMONEST = (
    3,
    10,
)  # Threads for each attribute, and how many times more for the commonest.


class Thread(NamedTuple):
    title: str
    lines: list[tuple[str, str]]  # Each label and text, in order.


def written_threads() -> list[Thread]:
    threads = []
    for path in sorted(path for path in _TALK.glob("*.txt") if path.name != _COMPOUNDS):
        threads.append(Thread(path.stem, []))
        for line in _lines(path):
            if line.startswith("#"):
                threads.append(Thread(line.strip("# "), []))
            else:
                label, _, text = line.partition(": ")
                threads[-1].lines.append((label, text))
    return [thread for thread in threads if thread.lines]


def compounds() -> list[list[str]]:
    """Sentences, each as its independent claims."""
    return [line.split(" | ") for line in _lines(_TALK / _COMPOUNDS)]


def _lines(path: Path) -> list[str]:
    lines = map(str.strip, path.read_text(encoding="utf-8").splitlines())
    return [line for line in lines if line and not line.startswith("//")]


def invented_threads() -> Iterator[Thread]:
    """The plainest ways to say the commonest things, from the invented conversations' templates."""
    random, known = Random(0), material()
    traps = yaml.safe_load(Path(__file__).with_name("traps.yaml").read_bytes())
    for kind, label in (("single", "new"), ("multiple", "also")):
        for title, slot in known[kind].items():
            for _ in range(_ROUNDS * (_COMMONEST if title in traps else 1)):
                yield _slot_thread(random, title, slot, label, traps.get(title, {}))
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
            yield Thread(title, lines)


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
    return Thread(title, lines)


def _some(
    random: Random, label: str, templates: list[str], count: int, values: list[Any], **words: Any
) -> list[tuple[str, str]]:
    chosen = random.sample(templates, min(count, len(templates)))
    return [(label, template.format(v=random.choice(values), **words)) for template in chosen]
