"""LoCoMo, Memora, PrefEval and the chats. A run has one method's scores for one person, as sums."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import timedelta
from random import Random
from typing import Any

import numpy as np

from sma.data.conversations.history import History, Question, Turn
from sma.data.conversations.prefeval import load_prefeval
from sma.dialogue.items import Item
from sma.dialogue.model import DialogueModel
from sma.dialogue.recall import size
from sma.dialogue.text.words import sentences
from sma.evaluation.dialogue.methods import BASELINES, MemoryMethod, Method, Transcript, transcribed
from sma.evaluation.dialogue.metrics import (
    cited,
    earliest_stages,
    evidence_share,
    first_turns,
    found,
    profile_scores,
    story_scores,
)
from sma.evaluation.dialogue.study import ABLATIONS, CROSS_VALIDATED, LEFT_OUT, Study
from sma.evaluation.statistics import failure_rate

Run = dict[str, Any]
Scores = dict[str, float]

TOKENS, TURNS = 512, 10
AMPLE_TOKENS = 1024  # Room for more than `TURNS` turns.
_UNRELATED_TURNS = 300


def run(benchmark: str, method: str, person: str, scores: Scores) -> Run:
    rounded = {name: round(float(value), 4) for name, value in scores.items()}
    return {"benchmark": benchmark, "method": method, "person": person, "scores": rounded}


def _locomo(question: Question, method: Method) -> Scores:
    items = first_turns(method(question, AMPLE_TOKENS), TURNS)
    share = float(np.mean(found(question, cited(items)[:TURNS])))
    by_kind = {question.kind: share, f"{question.kind} questions": 1}
    return _chats(question, method) | {"recall": share, "tokens": size(items), **by_kind}


def _chats(question: Question, method: Method) -> Scores:
    items = method(question, TOKENS)
    share, kind = evidence_share(question, items), question.kind
    by_kind = {f"{kind} evidence": share, f"{kind} questions": 1} if question.phrases else {}
    return {"questions": 1, "evidence": share, "tokens": size(items), **by_kind}


def _memora(question: Question, method: Method) -> Scores:
    items = method(question, TOKENS)
    stages = earliest_stages(question, items, method) if isinstance(method, MemoryMethod) else {}
    return profile_scores(question, items) | stages


_SCORERS: dict[str, Callable[[Question, Method], Scores]] = {
    "locomo": _locomo,
    "memora": _memora,
    "prefeval": _chats,
    "assistant": _chats,
    "friends": _chats,
}


def _histories(study: Study, benchmark: str) -> Iterator[History]:
    if benchmark != "prefeval":
        yield from study.locomo if benchmark == "locomo" else study.sources[benchmark]
        return
    pairs = load_prefeval()[:: 100 if study.quick else 1]
    weeks = {history.person: history for history in study.memora}.values()
    idle = [(h.person, [t for t in h.turns if t.thread.startswith("chat")]) for h in weeks]
    histories = [_buried(*pair, *idle[n % len(idle)], Random(n)) for n, pair in enumerate(pairs)]
    study.encoder.read(text for pair in pairs for text in (*pair, *sentences(pair[0])))
    yield from histories


def _buried(preference: str, ask: str, person: str, idle: list[Turn], random: Random) -> History:
    """The preference, then idle chat from somewhere in a persona's week, then the question."""
    start = random.randrange(max(len(idle) - _UNRELATED_TURNS, 1))
    chat = idle[start : start + _UNRELATED_TURNS]
    said = Turn("user", preference, chat[0].time - timedelta(minutes=1))
    question = Question(ask, chat[-1].time + timedelta(minutes=1), [frozenset([0])])
    return History(person, [said, *chat], [question])


def _add_scores(total: Counter[str], benchmark: str, history: History, method: Method) -> None:
    for question in history.questions:
        total.update(_SCORERS[benchmark](question, method))


def _sma(
    study: Study, benchmark: str, name: str, model: Callable[[str], DialogueModel]
) -> Iterator[Run]:
    totals: dict[str, Any] = defaultdict(Counter)
    models: dict[str, DialogueModel] = {}
    for history in _histories(study, benchmark):
        if history.person not in models:
            models[history.person] = model(history.person)
        memory = MemoryMethod(models[history.person], history.turns)
        _add_scores(totals[history.person], benchmark, history, memory)
    return (run(benchmark, name, person, scores) for person, scores in totals.items())


def left_out(study: Study) -> Iterator[Run]:
    """The shipped policy has not seen LoCoMo. PrefEval's idle chat is Memora's."""
    yield from _sma(study, "locomo", LEFT_OUT, lambda _: study.shipped)
    for benchmark in ("memora", "prefeval", "friends", "assistant"):
        model = study.without("memora" if benchmark == "prefeval" else benchmark)
        yield from _sma(study, benchmark, LEFT_OUT, lambda _, model=model: model)  # type: ignore[misc]


def cross_validated(study: Study) -> Iterator[Run]:
    return _sma(study, "memora", CROSS_VALIDATED, study.held_out)


def ablations(study: Study) -> Iterator[Run]:
    """Of a policy that has seen neither of these."""
    for name in ("", *ABLATIONS):
        model = study.without("assistant", name)
        for benchmark in ("locomo", "assistant"):
            for own in _sma(study, benchmark, name or "sma", lambda _, model=model: model):  # type: ignore[misc]
                yield own | {"benchmark": f"{benchmark} ablations"}
    for history in study.sources["assistant"]:
        yield run(
            "stories", "sma", history.person, story_scores(history, study.without("assistant"))
        )


def baselines(study: Study) -> Iterator[Run]:
    """Each person is tested with the weights that did best on the other folds."""
    for benchmark in _SCORERS:
        totals: dict[Any, dict[str, Any]] = defaultdict(lambda: defaultdict(Counter))
        for history in _histories(study, benchmark):
            if history.turns[0].name:
                study.encoder.read(transcribed(history.turns))
            transcript = Transcript(history.turns, study.encoder)
            for blend in (blend for blends in BASELINES.values() for blend in blends):
                method = transcript.method(blend)
                _add_scores(totals[blend][history.person], benchmark, history, method)
            whole = size(
                [Item(t.content, t.time, (), "turn", t.role, t.name) for t in history.turns]
            )
            asked = len(history.questions)
            totals[None][history.person].update(questions=asked, tokens=asked * whole)
        for person, scores in totals[None].items():
            others = [p for p in totals[None] if study.folds[p] != study.folds[person]]
            for name, blends in BASELINES.items():
                merits = [_merit([totals[blend][p] for p in others]) for blend in blends]
                yield run(benchmark, name, person, totals[blends[np.argmax(merits)]][person])
            yield run(benchmark, "full history", person, scores)


def _merit(people: list[Scores]) -> float:
    total: Scores = {name: sum(each[name] for each in people) for name in people[0]}
    return -float(failure_rate(total)) if "missed" in total else total["evidence"]
