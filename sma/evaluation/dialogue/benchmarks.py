"""Recall on LoCoMo, Memora, PrefEval and the chats, and what it costs over long histories.

docs/dialogue-results.md defines the scores. An item's sources are places in the history, from t1.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import accumulate, chain, combinations, groupby, product
from random import Random
from statistics import fmean
from typing import Any

import numpy as np
from scipy.stats import rankdata

from sma.data.conversations.history import History, Question, Turn
from sma.data.conversations.public import load_prefeval
from sma.dialogue import ConversationMemory
from sma.dialogue.core import DialogueCore
from sma.dialogue.index import Terms, bm25, hashed_terms, rarities
from sma.dialogue.items import Item
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import Scope
from sma.dialogue.recall import build_profile, fitting, size
from sma.dialogue.schema import turn_number
from sma.dialogue.text.words import count_tokens, sentences, stem, terms, words
from sma.dialogue.training import hear, remembered
from sma.encoders.frozen import Encoder
from sma.encoders.pretrained import in_role
from sma.evaluation.dialogue.study import ABLATIONS, Study, Tally, folds_of
from sma.evaluation.statistics import AGES, failure_rate
from sma.storage.state import Array
from sma.storage.table import text_bytes

TOKENS, TURNS = 512, 10
AMPLE_TOKENS = 1024  # Room for more than `TURNS` turns.
_LEFT_OUT = "its data left out"
_UNRELATED_TURNS = 300
_CHECKS, _TIMED_QUESTIONS = 4, 40  # Along a long history.

Method = Callable[[Question, int], list[Item]]  # Its context within so many tokens.


@dataclass(frozen=True)
class Blend:
    """A turn scores dense z + lexical z + recency (its position, from 0 to 1), so weighted.

    It also gets a share of the positive scores of the turns `before` and `after` it. With `ranks`,
    each z is instead 1 / (ranks + its rank), scaled. With `replies`, those are searched too.
    """

    dense: float = 0
    lexical: float = 0
    recency: float = 0
    before: float = 0
    after: float = 0
    ranks: int = 0
    replies: bool = False


_NEIGHBOURS = ((0, 0), (0.3, 0.15), (0.6, 0.3))
BASELINES = {
    "recent window": [Blend(recency=1)],
    "BM25": [Blend(0, 1, 0, *shares) for shares in _NEIGHBOURS],
    "dense": [Blend(1, 0, 0, *shares) for shares in _NEIGHBOURS],
    "tuned fusion": [
        *(Blend(1, w, r) for w in (0.1, 0.3, 0.6, 1) for r in (0, 0.5, 1, 2)),
        *(Blend(1, w, 0, *shares) for w in (0.3, 0.6, 1) for shares in _NEIGHBOURS[1:]),
        *(Blend(1, w, 0, n, n / 2, k) for w in (0.3, 1) for n in (0, 0.3) for k in (10, 60)),
        *(Blend(1, w, ranks=k, replies=True) for w in (0.3, 1) for k in (0, 60)),
    ],
}


class Transcript:
    """The turns, kept whole, or only the `latest`."""

    def __init__(self, turns: Sequence[Turn], encoder: Encoder, latest: int = 0) -> None:
        items = [
            Item(turn.content, turn.time, (f"t{place}",), "turn", turn.role, turn.name)
            for place, turn in enumerate(turns, 1)
        ]
        self.items = [item for item in items if item.role == "user"][-latest:] if latest else items
        self._users = np.array([item.role == "user" for item in self.items])
        texts = [f"{item.name}: " * bool(item.name) + item.text for item in self.items]
        self._encoder = in_role(encoder, "query")
        self._vectors = in_role(encoder, "passage")(np.array(texts, dtype=object))
        self._terms = Terms(list(map(hashed_terms, texts)))

    def ranking(self, blend: Blend, question: Question) -> Array:
        """Places among the `items`, best first."""
        searched = self._users | blend.replies
        match = np.zeros(searched.sum())
        if blend.dense:
            (query,) = self._encoder(np.array([question.text], dtype=object))
            match += blend.dense * _standard((self._vectors @ query)[searched], blend.ranks)
        if blend.lexical:
            edges = self._terms.edges(np.unique(hashed_terms(question.text)))
            edges = edges.at(searched[edges.texts])
            edges = edges._replace(texts=searched.cumsum()[edges.texts] - 1)
            weights = rarities(np.bincount(edges.terms), len(match))
            parts = bm25(edges, self._terms.lengths[searched], weights)
            lexical = np.bincount(edges.texts, parts, len(match))
            match += blend.lexical * _standard(lexical, blend.ranks)
        scores = match + np.linspace(0, blend.recency, len(match))
        scores[1:] += blend.before * match[:-1].clip(0)
        scores[:-1] += blend.after * match[1:].clip(0)
        return np.flatnonzero(searched)[np.argsort(scores, kind="stable")[::-1]]

    def context(self, blend: Blend, question: Question, tokens: int) -> list[Item]:
        """With a blend given, it is a `Method`."""
        ranked = (self.items[place] for place in self.ranking(blend, question))
        return fitting(ranked, tokens, count_tokens)


def _standard(scores: Array, ranks: int) -> Array:
    if ranks:
        return np.asarray(ranks / (ranks + rankdata(-scores, "max")))
    return np.asarray((scores - scores.mean()) / (scores.std() + 1e-9))


def recalled(
    core: DialogueCore, question: Question, tokens: int, scope: Scope | None = None
) -> list[Item]:
    """With SMA's memory given, it is a `Method`. It changes nothing."""
    views = [core.visible(scope)]
    return build_profile(views, question.text, question.time, False, tokens, count_tokens)[0]


def cited(items: Sequence[Item]) -> list[int]:
    """Distinct positions in the history, from 0, in order of citation."""
    return list(dict.fromkeys(turn_number(source) - 1 for item in items for source in item.sources))


def hits_among(question: Question, turns: Sequence[int]) -> list[bool]:
    """For each piece of the evidence, whether one of these turns has it."""
    return [not evidence.isdisjoint(turns) for evidence in question.evidence]


def evidence_share(question: Question, items: Sequence[Item]) -> float:
    """Where a question has `phrases`, the context must hold their terms, and not only cite them."""
    hits = hits_among(question, cited(items))
    for place, phrase in enumerate(question.phrases):
        citing = [item.text for item in items if question.evidence[place] & set(cited([item]))]
        hits[place] &= set(terms(phrase)) <= set(terms(" ".join(citing)))
    return fmean(hits)


def retrieval_scores(
    question: Question, turns: Sequence[int], history: Sequence[Turn]
) -> dict[str, float]:
    hits, reached = hits_among(question, turns), {history[turn].thread for turn in turns}
    sessions = {history[turn].thread for evidence in question.evidence for turn in evidence}
    shares = {"recall": fmean(hits), "session": len(sessions & reached) / len(sessions)}
    return {"questions": 1, "any": any(hits), "all": all(hits), **shares}


def token_f1(answer: str, truth: str) -> float:
    """As SQuAD has it, on stems."""
    ours, theirs = (
        Counter(stem(word) for word in words(text) if word not in ("a", "an", "the"))
        for text in (answer, truth)
    )
    return 2 * (ours & theirs).total() / max(ours.total() + theirs.total(), 1)


def stale(question: Question, items: Sequence[Item]) -> list[bool]:
    current, turns = [item.text.casefold() for item in items if not item.until], cited(items)
    return [
        any(value.casefold() in text for text in current) and enders.isdisjoint(turns)
        for value, enders in question.forgotten
    ]


def first_turns(items: Sequence[Item], count: int) -> list[Item]:
    """The fewest leading items that cite this many turns."""
    ends = (n for n in range(len(items)) if len(cited(items[:n])) >= count)
    return list(items[: next(ends, len(items))])


def profile_scores(question: Question, items: Sequence[Item]) -> dict[str, float]:
    """Sums over questions give each rate's numerator and denominator."""
    share, wrong = fmean(hits_among(question, cited(items))), stale(question, items)
    return {
        "questions": 1,
        "evidence": share,
        "missed": 1 - share,
        "revised": bool(wrong),
        "stale": fmean(wrong or [0]),
        "consistent": share >= 0.5 and not any(wrong),
        "tokens": size(items),
    }


def earliest_stages(
    question: Question, items: Sequence[Item], core: DialogueCore
) -> dict[str, float]:
    """Each missed or stale thing, put down to the first stage that could have prevented it."""
    view, stages = core.visible(), defaultdict[str, float](float)
    entries = np.flatnonzero(view.known & (view.kind > 0))
    places, live = view.turn[entries] - 1, np.isnan(view.until[entries])
    for evidence, hit in zip(question.evidence, hits_among(question, cited(items)), strict=True):
        facts = np.isin(places, list(evidence))
        stage = "recall" if live[facts].any() else "consolidate" if facts.any() else "filter"
        stages[stage] += (not hit) / len(question.evidence)
    for (_, enders), shown in zip(question.forgotten, stale(question, items), strict=True):
        stage = "consolidate" if np.isin(places, list(enders)).any() else "filter"
        stages[stage] += shown / len(question.forgotten)
    return stages


def _scores(
    benchmark: str, history: History, method: Method, core: DialogueCore | None = None
) -> Counter[str]:
    """Summed over the history's questions. `core` is the method's memory, if that is SMA."""
    total: Any = Counter()
    for question in history.questions:
        items, kind = method(question, TOKENS), question.kind
        if benchmark == "memora":
            total.update(profile_scores(question, items))
            if core:
                total.update(earliest_stages(question, items, core))
            continue
        share = evidence_share(question, items)
        if question.phrases:
            total.update({f"{kind} evidence": share, f"{kind} questions": 1})
        if benchmark == "locomo":
            items = first_turns(method(question, AMPLE_TOKENS), TURNS)
            recall = fmean(hits_among(question, cited(items)[:TURNS]))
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
    core = remembered(model, history.turns)
    return _scores(benchmark, history, partial(recalled, core), core)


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
        bank = remembered(study.without("assistant"), history.turns).bank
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
    core, asked = remembered(model, [], budget), history.questions[:_TIMED_QUESTIONS]
    days = [list(turns) for _, turns in groupby(history.turns, lambda turn: turn.time.date())]
    for check, part in enumerate(np.array_split(range(len(days)), _CHECKS), 1):
        for day in part:
            hear(core, days[day])
        ask = partial(recalled, core, tokens=TOKENS)
        _, spent = (_milliseconds(ask, asked) for _ in ("cold", "warm"))
        scores = {"histories": 1, "heard": core.bank.last_id, "questions": len(asked), "ms": spent}
        scores |= {"bytes": core.nbytes, "turns": len(core.bank), "budget": budget}
        yield f"{benchmark} growth", f"{check}/{_CHECKS}", history.person, scores

    # The rival keeps as many of the latest turns as fit, with vectors of two bits a dimension.
    vector, by_turns = model.embed([]).shape[1] // 4, benchmark == "locomo"
    costs = (text_bytes(t.content) + vector for t in history.turns[::-1] if t.role == "user")
    recent = Transcript(history.turns, study.encoder, sum(n <= budget for n in accumulate(costs)))
    methods: dict[str, Method] = {
        "sma": partial(recalled, core),
        "sma, no budget": partial(recalled, remembered(model, history.turns)),
        "latest turns": partial(recent.context, Blend(1, 1 if by_turns else 0.3)),
    }
    for (name, method), question in product(methods.items(), history.questions):
        turns = cited(method(question, AMPLE_TOKENS if by_turns else TOKENS))
        hits = hits_among(question, turns[:TURNS] if by_turns else turns)
        for evidence, hit in zip(question.evidence, hits, strict=True):
            if evidence:
                age = (question.time - history.turns[max(evidence)].time).days
                band = max(start for start in AGES if start <= max(age, 0))
                scores = {f"asked {band}": 1, f"found {band}": hit}
                yield f"{benchmark} ages", name, history.person, scores
