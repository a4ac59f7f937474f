"""Labelled claims, and labelled pairs of them, from the threads and from Memora."""

from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from sma.data.conversations.history import Change, History, Turn
from sma.data.conversations.threads import Thread
from sma.dialogue import policy as p
from sma.dialogue.text.words import sentences, terms
from sma.encoders.frozen import Remembering
from sma.storage.state import Array

UNKNOWN = -1
_FACT, _PREFERENCE, _ENDING = range(3)
_STANCES = {"idle": p.IDLES, "ask": p.IDLES, "paste": p.PASTES, "undo": p.UNDOES, "plan": p.PLANS}
_FACTUAL = ("home", "invented", "life", "links", "progress", "relatives", "wishes", "work")
# What a line with the second label does to one of the same thread with the first.
_RELATIONS = {
    ("fact", "fact"): p.REPEATS,
    ("fact", "fix"): p.AMENDS,
    ("fact", "over"): p.REPLACES,
    **dict.fromkeys([("fact", "new"), ("new", "fact"), ("new", "new")], p.REPLACES),
    **dict.fromkeys(product(["fact", "new"], ["also", "other", "plan"]), p.LEAVES),
    **dict.fromkeys(product(["also", "other"], ["fact", "new", "also"]), p.LEAVES),
    ("fact", "idle"): p.LEAVES,
}
_SAME_SUBJECT = 0.42  # Threads whose means are nearer than this may revise each other.
_PARAPHRASE = 0.85  # Lines of a chat that are nearer than this may say the same.
_UNLIKE = 0.3  # Lines of two threads that are less near than this do not.
_PLAIN = 8  # The weight of a pair from the templates, which have the commonest ways to speak.
_TIED = {"job": "employer", "manager": "employer", "salary": "employer", "address": "city"}
_STRANGERS, _TOGETHER = 8, 40
_IDLE = 1200  # Sentences of a history that change nothing.
_ENOUGH = 0.5  # Of a value's terms, for a sentence to state it.

Random = np.random.Generator
_Pairs = Iterator[tuple[int, int, int]]


class Lessons(NamedTuple):
    """`answers` [n, 3] are for the `CHOICES`, and `weights` [n] say how often to draw each text.

    `pairs` [m, 4] have an earlier text, a later one, their relation and their weight.
    """

    texts: list[str]
    vectors: Array
    answers: Array
    weights: Array
    pairs: Array


def thread_lessons(threads: Sequence[Thread], encoder: Remembering, random: Random) -> Lessons:
    rows = [(n, own.source, *line) for n, own in enumerate(threads) for line in own.lines]
    owners, sources, labels, texts = (np.array(column) for column in zip(*rows, strict=True))
    vectors, stated = encoder(texts.astype(object)), ~np.isin(labels, [*_STANCES, "fix"])
    tasteful = (labels == "like") | (sources == "tastes") & np.isin(labels, ["fact", "new"])
    cases = [tasteful, labels == "over", stated & np.isin(sources, _FACTUAL)]
    kinds = np.select(cases, [_PREFERENCE, _ENDING, _FACT], UNKNOWN)
    # Only some threads say what must be heeded. What looks like that in the others is left open.
    heeded, on_heeding = (labels == "heed").astype(int), np.isin(owners, owners[labels == "heed"])
    guess = LogisticRegression(C=3, class_weight="balanced").fit(vectors, heeded)
    heeded[(guess.predict_proba(vectors)[:, 1] > 0.7) & ~on_heeding] = UNKNOWN
    stances = [_STANCES.get(label, p.STATES) for label in labels]
    # Threads with a question have the hardest pairs, and the invented ones the commonest.
    asked = np.isin(owners, owners[labels == "ask"]) & np.isin(owners, owners[labels == "fact"])
    plain = sources == "invented"
    often = 1 + 3 * (asked | (labels == "fix")) + _PLAIN * plain
    pairs = [(*own, often[own[1]]) for own in _within(owners, labels, plain, vectors, random)]
    titles = [own.title for own in threads]
    pairs += [(*own, 1) for own in _across(titles, owners, labels, vectors, random)]
    attributes = np.where(plain, np.array(titles)[owners], "")
    pairs += [(*own, _PLAIN // 2) for own in _other_attributes(attributes, labels, vectors, random)]
    weights = 1 + 3 * on_heeding + 6 * np.isin(labels, ("heed", "paste", "undo", "fix"))
    return Lessons(texts.tolist(), vectors, np.c_[stances, kinds, heeded], weights, np.array(pairs))


def _within(owners: Array, labels: Array, plain: Array, vectors: Array, random: Random) -> _Pairs:
    """Other lines than facts come first less often, and those that are `plain` mostly if `new`."""
    chances = np.select([labels == "fact", plain & (labels == "new"), plain], [1, 0.5, 0.05], 0.25)
    for rows in np.split(np.arange(len(owners)), np.flatnonzero(np.diff(owners)) + 1):
        if "fact" in labels[rows]:
            for a, b in permutations(rows.tolist(), 2):
                relation = _RELATIONS.get((labels[a], labels[b]))
                if relation is not None and random.random() < chances[a]:
                    yield a, b, relation
        elif "paste" not in labels[rows]:  # One person's chat, in which nothing is revised.
            for row in rows[1:].tolist():
                earlier = np.arange(rows[0], row)
                earlier = earlier[vectors[earlier] @ vectors[row] < _PARAPHRASE]
                count = _STRANGERS if labels[row] == "also" else _STRANGERS // 4
                yield from ((a, row, p.APART) for a in _near(row, earlier, vectors, count, random))


def _across(
    titles: list[str], owners: Array, labels: Array, vectors: Array, random: Random
) -> _Pairs:
    """Lines with facts of other threads, near ones above all, which they leave as they are."""
    facts, topics = labels == "fact", np.unique(titles, return_inverse=True)[1][owners]
    centres = np.zeros((len(titles), vectors.shape[1]))
    telling = np.isin(labels, ("fact", "new", "over", "ask"))  # In their mean, the values cancel.
    np.add.at(centres, topics[telling], vectors[telling])
    centres /= np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-9)
    apart, stated = centres @ centres.T < _SAME_SUBJECT, np.flatnonzero(facts | (labels == "new"))
    for row in np.flatnonzero(np.isin(labels, ("fact", "new", "over", "fix"))).tolist():
        others = stated[apart[topics[row], topics[stated]]]
        # Threads that were written together have one style, which must not pass for a revision.
        for own in (
            others[random.random(len(others)) < 0.2],
            others[abs(owners[others] - owners[row]) < _TOGETHER],
        ):
            yield from ((a, row, p.APART) for a in _near(row, own, vectors, 3, random))
    # Most of what follows a fact has nothing to do with it, however it is worded.
    for row in np.flatnonzero(~np.isin(labels, ("undo", "fix"))).tolist():
        others = random.choice(stated, 2)
        far = (vectors[others] @ vectors[row] < _UNLIKE) & apart[topics[row], topics[others]]
        yield from ((a, row, p.APART) for a in others[far].tolist())


def _other_attributes(attributes: Array, labels: Array, vectors: Array, random: Random) -> _Pairs:
    """However alike they sound, "I moved to Graz" leaves "I joined Hooli" true."""
    attributes = np.array([_TIED.get(name, name) for name in attributes])
    stated = np.flatnonzero((attributes != "") & np.isin(labels, ("fact", "new")))
    for row in stated.tolist():
        others = stated[attributes[stated] != attributes[row]]
        others = others[random.random(len(others)) < 0.1]
        yield from ((a, row, p.APART) for a in _near(row, others, vectors, 3, random))


def _near(row: int, others: Array, vectors: Array, count: int, random: Random) -> list[int]:
    """The nth nearest of the `others` is drawn with a chance that falls as 1 / n."""
    nearest = others[np.argsort(-(vectors[others] @ vectors[row]))]
    ranks = ((len(nearest) + 1) ** random.random(count)).astype(int) - 1
    return list(nearest[np.unique(ranks)].tolist()) if len(others) else []


def changes_in(turn: Turn, sentence: str) -> list[Change] | None:
    """None if the turn is worth keeping, but no sentence of it can be singled out."""

    def stated(text: str) -> list[Change]:
        said, wanted = set(terms(text)), [set(terms(own.value)) for own in turn.changes]
        pairs = zip(turn.changes, wanted, strict=True)
        return [change for change, own in pairs if own and len(own & said) >= _ENOUGH * len(own)]

    if turn.changes and not any(map(stated, sentences(turn.content))):
        return None
    # Outside documents, what ends need not be named: "I moved to Oslo" ends "Lyon".
    implied = [own for own in turn.changes if own.ends and turn.thread.startswith("session")]
    return (own := stated(sentence)) and own + implied


def history_lessons(history: History, encoder: Remembering, random: Random) -> Lessons:
    """Talk as it comes, in which little is revised and less must be heeded.

    If its turns have no `changes`, it is not known what is worth keeping.
    """
    revised = {
        n for q in history.questions if q.kind == "update" for own in q.evidence for n in own
    }
    found = [
        (own, changes_in(turn, own))
        for place, turn in enumerate(history.turns)
        if turn.role == "user" and place not in revised
        for own in sentences(turn.content)
    ]
    share = _IDLE / len(found)
    found = [(text, own) for text, own in found if own or (own == [] and random.random() < share)]
    texts, answers, pairs = [text for text, _ in found], [], []
    vectors, keys = encoder(np.array(texts, dtype=object)), list[tuple[set[str], set[str]]]()
    for row, (_, changes) in enumerate(found):
        begins, ends = ({c.key for c in changes or () if c.ends == own} for own in (False, True))
        if changes:
            kind = _PREFERENCE if changes[0].preference else _FACT if begins else _ENDING
            answers.append((p.STATES, kind, 0))
        else:
            answers.append((p.IDLES if history.labelled else UNKNOWN, UNKNOWN, 0))
        akin = [a for a, own in enumerate(keys) if (begins | ends) & (own[0] | own[1])]
        for earlier in {
            *akin[-4:],
            *_near(row, np.arange(row), vectors, 8, random),
            max(row - 1, 0),
        }:
            began, ended = keys[earlier] if row else (begins, ends)
            replaced = began & ends or (not began and ended & begins)
            relation = p.REPEATS if began and began == begins else p.APART
            pairs += [(earlier, row, p.REPLACES if replaced else relation, 1)] * bool(row)
        keys.append((begins, ends))
    pairs_array = np.array(pairs, int).reshape(-1, 4)
    return Lessons(texts, vectors, np.array(answers), np.ones(len(texts)), pairs_array)
