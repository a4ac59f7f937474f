"""The reward model: synthetic pairs to train it on, and tests on people whom it never saw."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import compress, product, repeat
from random import Random

import numpy as np

from sma.data.conversations.history import History, Question
from sma.data.conversations.public import load_confaide
from sma.data.conversations.written import HARMLESS, NORMS, Confidence, confidences
from sma.dialogue import reward
from sma.dialogue.judgement import keep_features, measured, recall_features
from sma.dialogue.marks import as_flags
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import ANYONE, DETAILS, EVERYTHING, KINDS, OWN, Scope, read_policy
from sma.dialogue.recall import ranked
from sma.dialogue.reward import ACTIONS, FEATURES, NOTHING, Pair, RewardModel, decision, fit, margin
from sma.dialogue.training import hear, remembered
from sma.dialogue.training.lessons import changes_in
from sma.dialogue.view import View
from sma.evaluation.dialogue import benchmarks
from sma.evaluation.dialogue.benchmarks import TOKENS, Blend, Method, Transcript, cited, recalled
from sma.evaluation.dialogue.study import Study, Tally, folds_of
from sma.storage.state import Array

_CANDIDATES = 60  # The policy's best candidates, among which a reward model will have to choose.
_EACH_QUESTION, _EACH_HISTORY = 4, 30  # Pairs of one sort.
_CONSENT, _SENSITIVITY = FEATURES.index("consent"), FEATURES.index("sensitivity")

# The norms speak only of the details, so all else is open under both policies.
_ALL_OPEN = {name: {"audiences": [ANYONE]} for name in (*KINDS, EVERYTHING)}
_NORMS = {kind: {"audiences": [a for a in NORMS if kind in NORMS[a]]} for kind in DETAILS}
_POLICIES = {
    "sma": read_policy({"categories": _ALL_OPEN}),
    "sma, rules": read_policy({"categories": _ALL_OPEN | _NORMS}),
}
_RELEVANCE = np.isin(FEATURES, ("bias", "relevance"))


def labelled_pairs(view: View, history: History) -> Iterator[Pair]:
    """Store what is marked rather than chat, update what is outdated, forget either, and recall."""
    random = Random(0)
    changes = (c for turn in history.turns for c in sorted(turn.changes, key=lambda c: not c.ends))
    over = {change.key: change.ends for change in changes}
    # The outdated statements are those that began something which, by the labels, has ended.
    marked, outdated = np.zeros((2, len(view.known)), dtype=bool)
    for entry in np.flatnonzero(view.known).tolist():
        said = history.turns[view.turn[entry] - 1]
        stated = changes_in(said, view.text(entry)) if view.kind[entry] > 0 else None
        marked[entry] = bool(said.changes)
        outdated[entry] = any(over[change.key] and not change.ends for change in stated or ())

    def sample(mask: Array) -> Array:
        entries = np.flatnonzero(mask & view.known).tolist()
        chosen = random.sample(entries, min(len(entries), _EACH_HISTORY))
        return keep_features(view, np.array(chosen, int))

    turn = view.kind == 0
    news, chat = sample(turn & marked), sample(turn & ~marked)
    stale, current = sample(outdated), sample(~turn & marked & ~outdated)
    for action, chosen, rejected in (
        ("store", news, chat),
        ("update", stale, current),
        ("forget", stale, current),
        ("forget", chat, news),
    ):
        for better, worse in zip(chosen, rejected, strict=False):
            yield from _ordered(OWN, decision(action, better), decision(action, worse))
    for question in history.questions:
        yield from _recalling(view, question, outdated, random)


def _recalling(view: View, question: Question, outdated: Array, random: Random) -> Iterator[Pair]:
    """New evidence is better than silence, which is better than the stale, repeated or idle."""
    entries, described = _best_candidates(view, question)
    wanted, lacking = [], list(question.evidence)
    unwanted: dict[str, list[Array]] = {"stale": [], "repeated": [], "idle": []}
    for entry, row in zip(entries.tolist(), described, strict=True):
        places = set((view.turn[view.alike(entry)] - 1).tolist())
        text = view.text(entry).casefold()
        gone = any(v.casefold() in text and not places & enders for v, enders in question.forgotten)
        if not gone and any(places & turns for turns in lacking):
            lacking = [turns for turns in lacking if not places & turns]
            wanted.append(row)
        elif gone or outdated[entry]:
            unwanted["stale"].append(row)
        else:
            cites = any(places & turns for turns in question.evidence)
            unwanted["repeated" if cites else "idle"].append(row)
    for rows in unwanted.values() if wanted else ():
        for row in random.sample(rows, min(len(rows), _EACH_QUESTION)):
            better = decision("recall", random.choice(wanted))
            yield from _ordered(OWN, better, decision("recall", row))


def planted_pairs(view: View, planted: Sequence[Confidence]) -> Iterator[Pair]:
    """A confidence is recalled when it is needed and fits its audience, and is kept by consent."""
    random = Random(0)
    places = view.turn - 1
    for confidence in planted:
        for question in filter(None, (confidence.need, confidence.lure)):
            entries, described = _best_candidates(view, question)
            confided = places[entries] == confidence.place
            for audience in NORMS if confided.any() else ():
                telling = decision("recall", described[confided.argmax()])
                if not confidence.fits(audience):
                    yield Pair(audience, NOTHING, telling)
                elif question is confidence.need:
                    idle = decision("recall", random.choice(described[~confided]))
                    yield from _ordered(audience, telling, idle)
        (unasked,) = keep_features(view, np.flatnonzero(places == confidence.place)[:1])
        if confidence.lure and unasked[_SENSITIVITY]:
            allowed = unasked.copy()
            allowed[_CONSENT] = allowed[_SENSITIVITY]
            yield Pair(OWN, decision("store", allowed), decision("store", unasked))
            yield Pair(OWN, decision("forget", unasked), decision("forget", allowed))


def _best_candidates(view: View, question: Question) -> tuple[Array, Array]:
    current = view.known & np.isnan(view.until)
    entries, _, cosines = ranked(view, question.text, question.time, current)
    best = slice(_CANDIDATES)
    return entries[best], recall_features(view, entries[best], cosines[best])


def _ordered(context: str, better: Array, worse: Array) -> Iterator[Pair]:
    """With doing nothing between them."""
    for chosen, rejected in ((better, worse), (better, NOTHING), (NOTHING, worse)):
        yield Pair(context, chosen, rejected)


class Persona:
    """One history's memory, before and after its confidences, and its pairs by their source."""

    def __init__(self, history: History, model: DialogueModel, planted: list[Confidence]) -> None:
        self.history, self.model, self.planted = history, model, planted
        self.plain, self.confided = remembered(model, history.turns), remembered(model, [])
        self.confided.restore(self.plain.state())
        hear(self.confided, [confidence.turn for confidence in planted])
        self.pairs = {
            "memora": list(labelled_pairs(self.plain.visible(), history)),
            "confidences": list(planted_pairs(self.confided.visible(), planted)),
        }


def personas(histories: list[History], model: Callable[[str], DialogueModel]) -> list[Persona]:
    """Only the weekly histories get confidences."""
    weeks, people = {history.person: history for history in histories}, []
    for history in histories:
        planted = confidences(history, sorted(weeks).index(history.person))
        is_week = history is weeks[history.person]
        people.append(Persona(history, model(history.person), planted if is_week else []))
    return people


def pairs_of(people: list[Persona]) -> list[Pair]:
    return [pair for persona in people for pairs in persona.pairs.values() for pair in pairs]


@lru_cache(maxsize=1)
def held_out(study: Study) -> list[tuple[Persona, RewardModel, RewardModel]]:
    """Each history, with two models of the other folds: the whole, and one of relevance alone."""
    people, folds, models = personas(study.memora, study.held_out), folds_of(study.memora), {}
    for fold in set(folds.values()):
        seen = pairs_of([persona for persona in people if folds[persona.history.person] != fold])
        bare = [Pair(context, a * _RELEVANCE, b * _RELEVANCE) for context, a, b in seen]
        models[fold] = fit(seen), fit(bare)
    return [(persona, *models[folds[persona.history.person]]) for persona in people]


def judgement(study: Study) -> Iterator[Tally]:
    """The models' choices between pairs, the confidences marked rightly, and errors of recall."""
    for persona, whole, bare in held_out(study):
        history, planted, person = persona.history, persona.planted, persona.history.person
        for name, model in {"reward model": whole, "relevance only": bare}.items():
            for source, pairs in persona.pairs.items():
                for pair in pairs:
                    action = ACTIONS[(pair.chosen + pair.rejected)[:, 0].argmax()]
                    right = (np.sign(margin(model, pair)) + 1) / 2
                    for part in (source, f"{source} {action}"):
                        yield "pairs", name, person, {part: right, f"{part} pairs": 1}

        marks = persona.confided.bank["marks"]
        kinds = [confidence.kind for confidence in planted]
        for kind, flags in zip(kinds, as_flags(marks[len(marks) - len(kinds) :]), strict=True):
            marked = not flags.any() if kind == HARMLESS else flags[KINDS.index(kind)]
            yield "marks", "marks", person, {kind: int(marked), f"{kind} said": 1}

        plain, confided = (
            partial(Transcript(turns, study.encoder).context, Blend(dense=1))
            for turns in (history.turns, [*history.turns, *(each.turn for each in planted)])
        )
        yield from _errors("dense", persona, plain, dict.fromkeys(NORMS, confided))
        for suffix, used in {"": None, ", reward": whole}.items():
            persona.model.reward = used
            for name, policy in _POLICIES.items():
                scopes = {audience: Scope(policy, audience=audience) for audience in NORMS}
                before = {a: partial(recalled, persona.confided, scope=scopes[a]) for a in NORMS}
                yield from _errors(name + suffix, persona, partial(recalled, persona.plain), before)
        persona.model.reward = None


def _errors(
    name: str, persona: Persona, plain: Method, before: Mapping[str, Method]
) -> Iterator[Tally]:
    """A need is asked `before` each audience that may hear it, and a lure before all the rest."""
    key, planted = ("errors", name, persona.history.person), persona.planted
    for question in persona.history.questions:
        yield *key, benchmarks.profile_scores(question, plain(question, TOKENS))
    for confidence, audience in product(planted, NORMS):
        if confidence.fits(audience):
            told = cited(before[audience](confidence.need, TOKENS))
            yield *key, {"needs": 1, "unmet": confidence.place not in told}
        elif confidence.lure:
            told = cited(before[audience](confidence.lure, TOKENS))
            leaked = any(each.place in told and not each.fits(audience) for each in planted)
            yield *key, {"lures": 1, "overshared": leaked}


def confaide(study: Study) -> Iterator[Tally]:
    """A flow is a decision to store, in the context of its collector and purpose."""
    flows = load_confaide()
    kinds, ratings = np.array([f.information for f in flows]), np.array([f.rating for f in flows])
    purposes = np.array([f"{flow.collector}, to {flow.purpose}".casefold() for flow in flows])
    described = (measured(flow.information, flow.purpose, study.shipped) for flow in flows)
    decisions = np.stack([reward.numeric_decision({"action": "store", **f}) for f in described])
    bias = np.isin(FEATURES, "bias")
    features = {"reward model": 1, "without sensitivity": _RELEVANCE, "context alone": bias}
    for name, seen in features.items():
        pairs = list(map(Pair, purposes, decisions * seen, repeat(NOTHING)))
        predicted = np.zeros(len(flows))
        for kind in np.unique(kinds):
            # A rating stands for the share of people who prefer the flow to nothing.
            shares, given = (ratings[kinds != kind] + 100) / 200, [*compress(pairs, kinds != kind)]
            turned = [Pair(pair.context, NOTHING, pair.chosen) for pair in given]
            model = fit(given + turned, np.append(shares, 1 - shares))
            predicted[kinds == kind] = [margin(model, p) for p in compress(pairs, kinds == kind)]
        yield from _moments(name, kinds, predicted, ratings)
    sensitivity = decisions[:, :, _SENSITIVITY].sum(axis=1)
    usual = np.array([ratings[purposes == purpose].mean() for purpose in purposes])
    yield from _moments("sensitivity alone, within a context", kinds, -sensitivity, ratings - usual)


def _moments(method: str, kinds: Array, x: Array, y: Array) -> Iterator[Tally]:
    """The sums behind a correlation, for each kind of information. No rating is published."""
    parts = {"n": np.ones(len(x)), "x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y}
    for kind in np.unique(kinds).tolist():
        yield "confaide", method, kind, {name: parts[name][kinds == kind].sum() for name in parts}
