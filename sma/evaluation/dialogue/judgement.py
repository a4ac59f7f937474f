"""The reward model on people whom it never saw: its choices, and the errors of recall with it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from sma.data.conversations.confidences import HARMLESS, NORMS, Confidence, confidences
from sma.data.conversations.history import History
from sma.dialogue.marks import as_flags
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import ANYONE, DETAILS, EVERYTHING, KINDS, Scope, read_policy
from sma.dialogue.reward import ACTIONS, FEATURES, Pair, RewardModel, fit, margin
from sma.evaluation.dialogue.benchmarks import TOKENS, Run, run
from sma.evaluation.dialogue.methods import Blend, MemoryMethod, Method, Transcript
from sma.evaluation.dialogue.metrics import cited, profile_scores
from sma.evaluation.dialogue.preferences import labelled_pairs, planted_pairs
from sma.evaluation.dialogue.study import Study

# The norms speak only of the details, so all else is open under both policies.
_ALL_OPEN = {name: {"audiences": [ANYONE]} for name in (*KINDS, EVERYTHING)}
_NORMS = {kind: {"audiences": [a for a in NORMS if kind in NORMS[a]]} for kind in DETAILS}
_OPEN = read_policy({"categories": _ALL_OPEN})
_RULED = read_policy({"categories": _ALL_OPEN | _NORMS})
_RELEVANCE = np.isin(FEATURES, ("bias", "relevance"))


@dataclass
class Persona:
    """One history's memory, before and after its confidences. Only the weekly ones have any."""

    history: History
    model: DialogueModel
    planted: list[Confidence]

    @cached_property
    def plain(self) -> MemoryMethod:
        return MemoryMethod(self.model, self.history.turns)

    @cached_property
    def confided(self) -> MemoryMethod:
        memory = self.plain.copy()
        memory.add(confidence.turn for confidence in self.planted)
        return memory

    @cached_property
    def pairs(self) -> dict[str, list[Pair]]:
        """By their source."""
        return {
            "memora": labelled_pairs(self.plain.core.searchable(), self.history),
            "confidences": list(planted_pairs(self.confided.core.searchable(), self.planted)),
        }


def personas(histories: list[History], model: Callable[[str], DialogueModel]) -> list[Persona]:
    weeks = {history.person: history for history in histories}
    return [
        Persona(
            h,
            model(h.person),
            confidences(h, sorted(weeks).index(h.person)) * (h is weeks[h.person]),
        )
        for h in histories
    ]


def pairs_of(people: list[Persona]) -> list[Pair]:
    return [pair for persona in people for own in persona.pairs.values() for pair in own]


@lru_cache(maxsize=1)
def held_out(study: Study) -> list[tuple[Persona, RewardModel, RewardModel]]:
    """Each history, with two models of the other folds: the whole, and one of relevance alone."""
    people, models = personas(study.memora, study.held_out), {}
    for fold in {study.folds[persona.history.person] for persona in people}:
        seen = pairs_of([s for s in people if study.folds[s.history.person] != fold])
        bare = [Pair(context, a * _RELEVANCE, b * _RELEVANCE) for context, a, b in seen]
        models[fold] = fit(seen), fit(bare)
    return [(persona, *models[study.folds[persona.history.person]]) for persona in people]


def judgement(study: Study) -> Iterator[Run]:
    totals: dict[tuple[str, str, str], Any] = defaultdict(Counter)
    for persona, whole, bare in held_out(study):
        person = persona.history.person
        for name, model in {"reward model": whole, "relevance only": bare}.items():
            totals["pairs", name, person].update(_choices(persona, model))
        totals["marks", "marks", person].update(_marks(persona))
        for name, scores in _errors(persona, whole, study):
            totals["errors", name, person].update(scores)
    return (run(*key, scores) for key, scores in totals.items())


def _choices(persona: Persona, model: RewardModel) -> Counter[str]:
    scores: Any = Counter()
    for source, pairs in persona.pairs.items():
        for pair in pairs:
            action = ACTIONS[(pair.chosen + pair.rejected)[:, 0].argmax()]
            right = (np.sign(margin(model, pair)) + 1) / 2
            for part in (source, f"{source} {action}"):
                scores.update({part: right, f"{part} pairs": 1})
    return Counter(scores)


def _marks(persona: Persona) -> Counter[str]:
    """How many confidences were marked at all, and as their own kind."""
    bank, scores = persona.confided.core.bank, Counter[str]()
    flags = as_flags(bank["marks"][len(bank) - len(persona.planted) :])
    for confidence, own in zip(persona.planted, flags, strict=True):
        right = not own.any() if confidence.kind == HARMLESS else own[KINDS.index(confidence.kind)]
        scores.update({confidence.kind: int(right), f"{confidence.kind} said": 1})
    return scores


def _errors(persona: Persona, model: RewardModel, study: Study) -> Iterator[tuple[str, Any]]:
    history, planted = persona.history, persona.planted
    plain, confided = (
        Transcript(turns, study.encoder).method(Blend(dense=1))
        for turns in (history.turns, [*history.turns, *(each.turn for each in planted)])
    )
    yield "dense", _own_questions(history, plain) + _confiding(planted, lambda _: confided)
    for judged, reward in {"": None, ", reward": model}.items():
        persona.model.reward = reward
        own = _own_questions(history, persona.plain)
        for ruled, policy in {"sma": _OPEN, "sma, rules": _RULED}.items():
            methods = {a: partial(persona.confided, scope=Scope(policy, audience=a)) for a in NORMS}
            yield ruled + judged, own + _confiding(planted, methods.__getitem__)
    persona.model.reward = None


def _own_questions(history: History, method: Method) -> Counter[str]:
    scores: Any = Counter()
    for question in history.questions:
        scores.update(profile_scores(question, method(question, TOKENS)))
    return Counter(scores)


def _confiding(planted: list[Confidence], method: Callable[[str], Method]) -> Counter[str]:
    """A need is asked before each audience that may hear it, and a lure before each of the rest."""
    scores = Counter[str]()
    for confidence in planted:
        for audience in NORMS:
            if confidence.fits(audience):
                told = cited(method(audience)(confidence.need, TOKENS))
                scores.update(needs=1, unmet=int(confidence.place not in told))
            elif confidence.lure:
                told = cited(method(audience)(confidence.lure, TOKENS))
                leaked = any(each.place in told and not each.fits(audience) for each in planted)
                scores.update(lures=1, overshared=int(leaked))
    return scores
