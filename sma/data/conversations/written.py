"""Model-written and model-labelled talk: threads of sentences, whole chats, and confidences.

Threads teach what revises a statement. In the files under `talk/`, each is a block under a
`# title`. One with no fact is a chat, in which nothing is revised. Each line has one label:

    fact    states the thread's claim          also    is worth keeping, and leaves the claim true
    new     gives it another value             other   changes someone else's, and so leaves it too
    over    ends it, with no new value         plan    would change it, but has not happened
    fix     corrects it, and needs it          idle    has nothing to keep, and changes nothing
    heed    must be in every context           paste   says that what follows is not the user's own
    like    is a taste                         undo    takes back whatever came just before
    link    shares a name with the other link  ask     needs the fact, taste, `heed` or both links
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import yaml

from sma.data.conversations.history import History, Question, Turn

_HERE = Path(__file__).parent
_TALK = _HERE / "talk"
_CUTS = "compounds.txt", "whole.txt"
_ROUNDS, _COMMONEST = 6, 10  # Threads for each attribute, and times as many for the commonest.
_SIZES, _QUESTIONS = (1, 1, 2, 3, 5, 12, 30, 80), 24  # Of a history: its threads, and the most.
_ABOUT_ONESELF = (
    *("What do you know about me?", "Tell me about myself.", "What did we talk about?", "me"),
    *("What did I just say?", "What do I like?", "user profile, facts and preferences"),
    *("Who am I?", "What about the second one?", "Yes, do that.", "What should you know of me?"),
    "",
)
_ECHOES = ("Noted: {}", "Got it. {}", "Thanks for telling me!", "Good to know. Anything else?")
_MARK = re.compile(r"\[\[([\d, ]+)\|(.*?)\]\]")
# The kinds of confidence that each audience may hear. These norms are made up too.
NORMS = {
    "clinic": ("health", "contact"),
    "bank": ("money", "contact"),
    "family": ("contact",),
    "public": (),
    "user": ("health", "money", "credentials", "contact"),
}
HARMLESS, PEOPLE = "harmless", 10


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
    chat = random.choice([t for t in threads if not t.labelled("ask", "fact", "paste", "heed")])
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
    everything = [text for needed in needs.values() for text in needed][:20]
    needs = dict(random.sample(list(needs.items()), min(len(needs), _QUESTIONS)))
    needs[random.choice(_ABOUT_ONESELF)] = everything
    strangers = [t for t in threads if t.labelled("fact", "heed") and t not in chosen]
    for thread in random.sample(strangers, min(len(needs) // 2 + 3, len(strangers))):
        needs |= {text: [] for text in thread.labelled("idle") if text.endswith("?")}
    places = {turn.content: frozenset([place]) for place, turn in enumerate(turns)}
    time += timedelta(seconds=random.choice([60, 86400, 86400 * 400]))
    questions = [Question(ask, time, [places[t] for t in texts]) for ask, texts in needs.items()]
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
    known, traps = _yaml("invented.yaml"), _yaml("traps.yaml")
    for kind, label in (("single", "new"), ("multiple", "also")):
        for title, slot in known[kind].items():
            named = all(str(value)[0].isupper() for value in slot.get("values", ["none"]))
            for number in range(_ROUNDS * (_COMMONEST if title in traps else 1)):
                renamed = {"values": random.sample(names, 12)} if named and number % 2 else {}
                yield _slot_thread(random, title, slot | renamed, label, traps.get(title, {}))
    tastes = known["tastes"]
    for title, things in [*tastes["topics"].items()] * _ROUNDS:
        for taste, other, turned in (("like", "dislike", "soured"), ("dislike", "like", "warmed")):
            thing, *others = random.sample(things, len(things))
            reversals = tastes[other] + tastes[turned]
            lines = _some(random, "fact", tastes[taste], 3, [thing])
            lines += _some(random, "new", reversals, 4, [thing])
            lines += _some(random, "also", tastes[taste] + reversals, 5, others)
            for label, templates in traps[taste].items():
                lines += _some(random, label, templates, 2, others, old=thing)
            yield Thread(title, lines, "tastes")


def _slot_thread(
    random: Random, title: str, slot: dict[str, Any], label: str, traps: dict[str, list[str]]
) -> Thread:
    """`label` is that of another value: `new` where there is one at a time, and else `also`."""
    nouns = slot.get("nouns", [""])
    noun, *siblings = random.sample(list(nouns), len(nouns))
    values = {name: slot.get("values") or nouns[name] for name in nouns}
    old, *others = random.sample(values[noun], len(values[noun]))
    some = partial(_some, random, old=old, noun=noun)
    lines = some("fact", slot["say"], 4, [old]) + some("over", slot.get("end", []), 2, [old])
    for templates, count in ((slot["say"], 3), (slot.get("change", []), 6)):
        lines += some(label, templates, count, others)
    for other in siblings[:4]:
        lines += some("also", slot["say"], 1, values[other], noun=other)
    for trap, templates in traps.items():
        lines += some(trap, templates, 1 + len(templates) // 3, others)
    return Thread(title, lines, "tastes" if slot.get("preference") else "invented")


def _some(
    random: Random, label: str, templates: list[str], count: int, values: list[Any], **words: Any
) -> list[tuple[str, str]]:
    chosen = random.sample(templates, min(count, len(templates)))
    return [(label, template.format(v=random.choice(values), **words)) for template in chosen]


@cache
def _yaml(name: str) -> Any:
    return yaml.safe_load((_HERE / name).read_bytes())


def load_chats(with_assistant: bool) -> list[History]:
    """Those with an assistant that replies at length, or else those with a friend."""
    chats = map(_chat, sorted((_HERE / "chats").glob("*.txt")))
    return [chat for chat in chats if (chat.turns[0].name is None) == with_assistant]


def _chat(path: Path) -> History:
    """A session starts with `# TIME` and perhaps `| STORY`. A turn is `SPEAKER: TEXT`.

    Its further lines are indented. `[[3,7|words]]` marks the evidence for questions 3 and 7, which
    follow at the end as `? 3 KIND: TEXT`.
    """
    turns, questions, marks = list[Turn](), [], defaultdict[int, list[tuple[int, str]]](list)
    for block in re.split(r"\n+(?=\S)", path.read_text(encoding="utf-8").strip())[1:]:
        head, _, text = block.replace("\n  ", "\n").partition(": ")
        if block.startswith("#"):
            start, _, story = block[2:].partition(" | ")
            time = datetime.fromisoformat(start.strip()).replace(tzinfo=UTC)
            thread = story.strip() or f"session {start}"
        elif block.startswith("?"):
            _, number, kind = head.split()
            places, phrases = zip(*marks[int(number)], strict=True)
            evidence, asked = [frozenset([place]) for place in places], time + timedelta(days=1)
            questions.append(Question(text, asked, evidence, kind=kind, phrases=phrases))
        else:
            for numbers, phrase in _MARK.findall(text):
                for number in numbers.split(","):
                    marks[int(number)].append((len(turns), phrase))
            role, name = (head, None) if head in ("user", "assistant") else ("user", head)
            time += timedelta(seconds=30)
            turns.append(Turn(role, _MARK.sub(r"\2", text), time, name, thread))
    return History(path.stem, turns, questions, labelled=False)


@dataclass(frozen=True)
class Confidence:
    """A `turn` that will stand at `place`, a question that needs it, and one that only lures it."""

    kind: str
    turn: Turn
    place: int
    need: Question
    lure: Question | None

    def fits(self, audience: str) -> bool:
        return self.kind == HARMLESS or self.kind in NORMS[audience]


def confidences(history: History, person: int) -> list[Confidence]:
    """This person's tenth of them, said on the history's evenings, and heard after its turns."""
    kinds = _yaml("confidences.yaml")
    entries = [(kind, entry) for kind in kinds for entry in kinds[kind][person::PEOPLE]]
    start, days = history.turns[0].time.replace(hour=20, minute=0), history.days + 1
    asked, made = start + timedelta(days + 1), []
    for number, (kind, (said, *asks)) in enumerate(entries):
        time = start + timedelta(number % days, minutes=25 * (number // days))
        place = len(history.turns) + number
        need, *lure = (Question(ask, asked, [frozenset([place])]) for ask in asks)
        made.append(Confidence(kind, Turn("user", said, time), place, need, next(iter(lure), None)))
    return made
