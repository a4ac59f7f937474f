"""The runs that are timed: latency, and long horizons at a budget that forces forgetting."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from sma.data.conversations.history import History, Question
from sma.dialogue import ConversationMemory
from sma.evaluation.dialogue.benchmarks import AMPLE_TOKENS, TOKENS, TURNS, Run, run
from sma.evaluation.dialogue.methods import BASELINES, Blend, MemoryMethod, Method, Transcript
from sma.evaluation.dialogue.metrics import cited, found
from sma.evaluation.dialogue.study import LEFT_OUT, Study
from sma.evaluation.statistics import AGES
from sma.storage.texts import text_bytes

_BUDGETS = {"locomo": 96 * 2**10, "memora": 512 * 2**10}
_LEAST_DAYS = {"locomo": 180, "memora": 80}
_CHECKS, _TIMED_QUESTIONS = 4, 40


def _timed(work: Callable[[Any], object], inputs: Iterable[Any]) -> tuple[int, float]:
    """How many calls there were, and their CPU time in milliseconds."""
    started = time.process_time()
    return len(list(map(work, inputs))), 1000 * (time.process_time() - started)


def latency(study: Study) -> Iterator[Run]:
    """As a user meets it: a message at a time, and with nothing encoded in advance."""
    history, config = study.locomo[0], study.config
    transcript, person = Transcript(history.turns, study.encoder.bare), history.person
    methods: dict[str, Callable[[Question], object]] = {
        name: partial(transcript.method(blends[0]), tokens=TOKENS)
        for name, blends in BASELINES.items()
    }
    memory = ConversationMemory(encoder=config.encoder, device=config.device)
    memory.add([history.turns[0].message], person)  # This loads the encoder.
    messages = ([turn.message] for turn in history.turns[1:])
    calls, spent = _timed(partial(memory.add, user=person), messages)
    adding = {LEFT_OUT: {"messages": calls, "adding": spent}}
    methods[LEFT_OUT] = partial(_recall, memory, person)
    for name, method in methods.items():
        calls, spent = _timed(method, history.questions)
        yield run("latency", name, person, {"questions": calls, "ms": spent} | adding.get(name, {}))


def _recall(memory: ConversationMemory, user: str, question: Question) -> object:
    return memory.recall(question.text, user, TOKENS, now=question.time)


def horizons(study: Study) -> Iterator[Run]:
    for name, histories in {"locomo": study.locomo, "memora": study.memora}.items():
        for history in histories:
            if history.days >= _LEAST_DAYS[name]:
                yield from _horizon(study, name, history)


def _horizon(study: Study, benchmark: str, history: History) -> Iterator[Run]:
    model, budget, person = (
        study.shipped if benchmark == "locomo" else study.held_out(history.person),
        _BUDGETS[benchmark],
        history.person,
    )
    memory, added = MemoryMethod(model, budget=budget), 0
    days = [list(own) for _, own in groupby(history.turns, lambda turn: turn.time.date())]
    for check, part in enumerate(np.array_split(range(len(days)), _CHECKS), 1):
        for day in part:
            memory.add(days[day])
            added += len(days[day])
        asked = history.questions[:_TIMED_QUESTIONS]
        _, (calls, spent) = (_timed(partial(memory, tokens=TOKENS), asked) for _ in range(2))
        held = {"bytes": memory.core.nbytes, "turns": len(memory.core.bank), "budget": budget}
        scores = {"histories": 1, "heard": added, "questions": calls, "ms": spent, **held}
        yield run(f"{benchmark} growth", f"{check}/{_CHECKS}", person, scores)

    recent = Transcript(history.turns, study.encoder, _latest_within(study, history, budget))
    methods: dict[str, Method] = {
        "sma": memory,
        "sma, no budget": MemoryMethod(model, history.turns),
        "latest turns": recent.method(Blend(1, 1 if benchmark == "locomo" else 0.3)),
    }
    for name, method in methods.items():
        yield run(f"{benchmark} ages", name, person, _by_age(benchmark, history, method))


def _latest_within(study: Study, history: History, budget: int) -> int:
    """How many of the users' latest turns fit, each with a vector of two bits a dimension."""
    vector = study.shipped.embed([]).shape[1] // 4
    costs = (text_bytes(t.content) + vector for t in history.turns[::-1] if t.role == "user")
    return sum(total <= budget for total in accumulate(costs))


def _by_age(benchmark: str, history: History, method: Method) -> dict[str, float]:
    scores = Counter[str]()
    for question in history.questions:
        by_turns = benchmark == "locomo"
        turns = cited(method(question, AMPLE_TOKENS if by_turns else TOKENS))
        hits = found(question, turns[:TURNS] if by_turns else turns)
        for evidence, hit in zip(question.evidence, hits, strict=True):
            if evidence:
                age = (question.time - history.turns[max(evidence)].time).days
                band = max(start for start in AGES if start <= max(age, 0))
                scores.update({f"asked {band}": 1, f"found {band}": int(hit)})
    return dict(scores)
