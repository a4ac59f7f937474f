"""Recall on LoCoMo, Memora, PrefEval and the chats, and what it costs over long histories."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from itertools import accumulate, chain, combinations, groupby, product
from random import Random
from statistics import fmean
from typing import Any

import numpy as np

from sma.data.conversations.history import History, Question, Turn
from sma.data.conversations.public import load_prefeval
from sma.dialogue import ConversationMemory
from sma.dialogue.model import DialogueModel
from sma.dialogue.recall import size
from sma.dialogue.text.words import sentences
from sma.evaluation.dialogue import contexts
from sma.evaluation.dialogue.contexts import BASELINES, Blend, MemoryMethod, Method, Transcript
from sma.evaluation.dialogue.study import ABLATIONS, Study, Tally, folds_of
from sma.evaluation.statistics import AGES, failure_rate
from sma.storage.table import text_bytes

TOKENS, TURNS = 512, 10
AMPLE_TOKENS = 1024  # Room for more than `TURNS` turns.
_LEFT_OUT = "its data left out"
_UNRELATED_TURNS = 300
_CHECKS, _TIMED_QUESTIONS = 4, 40  # Along a long history.


def _scores(benchmark: str, history: History, method: Method) -> Counter[str]:
    """Summed over the history's questions."""
    total: Any = Counter()
    for question in history.questions:
        items, kind = method(question, TOKENS), question.kind
        if benchmark == "memora":
            total.update(contexts.profile_scores(question, items))
            if isinstance(method, MemoryMethod):
                total.update(contexts.earliest_stages(question, items, method))
            continue
        share = contexts.evidence_share(question, items)
        if question.phrases:
            total.update({f"{kind} evidence": share, f"{kind} questions": 1})
        if benchmark == "locomo":
            items = contexts.first_turns(method(question, AMPLE_TOKENS), TURNS)
            recall = fmean(contexts.hits_among(question, contexts.cited(items)[:TURNS]))
            total.update({"recall": recall, kind: recall, f"{kind} questions": 1})
        total.update(questions=1, evidence=share, tokens=size(items))
    return Counter(total)


def _histories(study: Study, benchmark: str) -> Iterator[History]:
    if benchmark != "prefeval":
        yield from study.locomo if benchmark == "locomo" else study.sources[benchmark]
        return
    pairs = load_prefeval()[:: 100 if study.quick else 1]
    study.encoder.read(text for pair in pairs for text in (*pair, *sentences(pair[0])))
    weeks = list({history.person: history for history in study.memora}.values())
    for number, (preference, request) in enumerate(pairs):
        # The preference, then idle chat from somewhere in a persona's week, then the question.
        week = weeks[number % len(weeks)]
        idle = [turn for turn in week.turns if turn.thread.startswith("chat")]
        start = Random(number).randrange(max(len(idle) - _UNRELATED_TURNS, 1))
        chat = idle[start : start + _UNRELATED_TURNS]
        said = Turn("user", preference, chat[0].time - timedelta(minutes=1))
        question = Question(request, chat[-1].time + timedelta(minutes=1), [frozenset([0])])
        yield History(week.person, [said, *chat], [question])


def _sma(benchmark: str, history: History, model: DialogueModel) -> Counter[str]:
    return _scores(benchmark, history, MemoryMethod(model, history.turns))


def left_out(study: Study) -> Iterator[Tally]:
    """The shipped policy has not seen LoCoMo. PrefEval's idle chat is Memora's."""
    for benchmark in ("locomo", "memora", "prefeval", "friends", "assistant"):
        source = "memora" if benchmark == "prefeval" else benchmark
        model = study.shipped if benchmark == "locomo" else study.without(source)
        for history in _histories(study, benchmark):
            yield benchmark, _LEFT_OUT, history.person, _sma(benchmark, history, model)


def cross_validated(study: Study) -> Iterator[Tally]:
    for history in study.memora:
        model = study.held_out(history.person)
        yield "memora", "cross-validated", history.person, _sma("memora", history, model)


def ablations(study: Study) -> Iterator[Tally]:
    """Of a policy that has seen neither LoCoMo nor the assistant chats."""
    for name in ("", *ABLATIONS):
        model = study.without("assistant", name)
        for benchmark in ("locomo", "assistant"):
            for history in _histories(study, benchmark):
                scores = _sma(benchmark, history, model)
                yield f"{benchmark} ablations", name or "sma", history.person, scores
    # Of the pairs of closed scenes: those of one story, those of one narrative, and both.
    for history in study.sources["assistant"]:
        bank = MemoryMethod(study.without("assistant"), history.turns).core.bank
        scores = Counter(told=0, bound=0, both=0)
        for first, second in combinations(np.flatnonzero(bank["scene"] == bank["id"]), 2):
            told = int(history.turns[first].thread == history.turns[second].thread)
            bound = int(bank["concept"][first] == bank["concept"][second])
            scores.update(told=told, bound=bound, both=told * bound)
        yield "stories", "sma", history.person, scores


def baselines(study: Study) -> Iterator[Tally]:
    for benchmark in ("locomo", "memora", "prefeval", "assistant", "friends"):
        totals = defaultdict[tuple[Blend | None, str], Counter[str]](Counter)
        for history in _histories(study, benchmark):
            if history.turns[0].name:
                read_spoken(history, study)
            transcript, asked = Transcript(history.turns, study.encoder), len(history.questions)
            for blend in chain(*BASELINES.values()):
                scores = _scores(benchmark, history, partial(transcript.context, blend))
                totals[blend, history.person].update(scores)
            whole = size(transcript.items)
            totals[None, history.person].update(questions=asked, tokens=asked * whole)
        folds = folds_of([*_histories(study, "memora" if benchmark == "prefeval" else benchmark)])
        for person in [person for blend, person in totals if blend is None]:
            for name, blend in tuned_blends(totals, folds, person).items():
                yield benchmark, name, person, totals[blend, person]
            yield benchmark, "full history", person, totals[None, person]


def read_spoken(history: History, study: Study) -> None:
    """Encode in advance what a `Transcript` needs."""
    study.encoder.read(f"{turn.name}: " * bool(turn.name) + turn.content for turn in history.turns)


def tuned_blends(totals: Mapping[Any, Any], folds: dict[str, int], person: str) -> dict[str, Blend]:
    """Each baseline's weights that did best in the other folds, by `totals[blend, person]`."""

    def merit(blend: Blend) -> float:
        total = Counter[str]()
        for other in folds:
            if folds[other] != folds[person]:
                total.update(totals.get((blend, other), {}))
        return -float(failure_rate(total)) if "missed" in total else total["evidence"]

    return {name: max(blends, key=merit) for name, blends in BASELINES.items()}


def _milliseconds(work: Callable[[Any], object], inputs: Sequence[Any]) -> float:
    """The CPU time of one call for each input."""
    started = time.process_time()
    for argument in inputs:
        work(argument)
    return 1000 * (time.process_time() - started)


def latency(study: Study) -> Iterator[Tally]:
    """As a user meets it: a message at a time, and with nothing encoded in advance."""
    history = study.locomo[0]
    person, questions = history.person, history.questions
    transcript = Transcript(history.turns, study.encoder.bare)
    for name, blends in BASELINES.items():
        spent = _milliseconds(partial(transcript.context, blends[0], tokens=TOKENS), questions)
        yield "latency", name, person, {"questions": len(questions), "ms": spent}
    memory = ConversationMemory(encoder=study.config.encoder, device=study.config.device)
    first, *messages = ([turn.message] for turn in history.turns)
    memory.add(first, person)  # This loads the encoder.
    adding = _milliseconds(partial(memory.add, user=person), messages)
    spent = _milliseconds(lambda q: memory.recall(q.text, person, TOKENS, now=q.time), questions)
    scores = {"questions": len(questions), "ms": spent, "messages": len(messages), "adding": adding}
    yield "latency", _LEFT_OUT, person, scores


def horizons(study: Study) -> Iterator[Tally]:
    """Long histories, added a day at a time, at a budget that forces forgetting."""
    for history in study.locomo:
        if history.days >= 180:
            yield from _horizon(study, "locomo", history, study.shipped, 96 * 2**10)
    for history in study.memora:
        if history.days >= 80:
            yield from _horizon(study, "memora", history, study.held_out(history.person), 2**19)


def _horizon(
    study: Study, benchmark: str, history: History, model: DialogueModel, budget: int
) -> Iterator[Tally]:
    memory, asked = MemoryMethod(model, budget=budget), history.questions[:_TIMED_QUESTIONS]
    days = [list(turns) for _, turns in groupby(history.turns, lambda turn: turn.time.date())]
    for check, part in enumerate(np.array_split(range(len(days)), _CHECKS), 1):
        for day in part:
            memory.add(days[day])
        _, spent = (_milliseconds(partial(memory, tokens=TOKENS), asked) for _ in ("cold", "warm"))
        scores = {"histories": 1, "heard": memory.heard, "questions": len(asked), "ms": spent}
        scores |= {"bytes": memory.core.nbytes, "turns": len(memory.core.bank), "budget": budget}
        yield f"{benchmark} growth", f"{check}/{_CHECKS}", history.person, scores

    # The rival keeps as many of the latest turns as fit, with vectors of two bits a dimension.
    vector, by_turns = model.embed([]).shape[1] // 4, benchmark == "locomo"
    costs = (text_bytes(t.content) + vector for t in history.turns[::-1] if t.role == "user")
    recent = Transcript(history.turns, study.encoder, sum(n <= budget for n in accumulate(costs)))
    methods: dict[str, Method] = {
        "sma": memory,
        "sma, no budget": MemoryMethod(model, history.turns),
        "latest turns": partial(recent.context, Blend(1, 1 if by_turns else 0.3)),
    }
    for (name, method), question in product(methods.items(), history.questions):
        turns = contexts.cited(method(question, AMPLE_TOKENS if by_turns else TOKENS))
        hits = contexts.hits_among(question, turns[:TURNS] if by_turns else turns)
        for evidence, hit in zip(question.evidence, hits, strict=True):
            if evidence:
                age = (question.time - history.turns[max(evidence)].time).days
                band = max(start for start in AGES if start <= max(age, 0))
                scores = {f"asked {band}": 1, f"found {band}": hit}
                yield f"{benchmark} ages", name, history.person, scores
