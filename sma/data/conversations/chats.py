"""Model-written and model-labelled chats: with an assistant that replies at length, or a friend.

In the files under `chats/`, a session starts with `# TIME` and perhaps `| STORY`. A turn is
`SPEAKER: TEXT`, with any further lines indented. `[[3,7|words]]` marks the evidence for questions
3 and 7, which follow at the end as `? 3 KIND: TEXT`.
"""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sma.data.conversations.history import History, Question, Turn

_MARK = re.compile(r"\[\[([\d, ]+)\|(.*?)\]\]")


def load_chats(with_assistant: bool) -> list[History]:
    histories = map(_history, sorted(Path(__file__).with_name("chats").glob("*.txt")))
    return [own for own in histories if (own.turns[0].name is None) == with_assistant]


def _history(path: Path) -> History:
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
