"""Training the stages before recall, on labelled claims and pairs from the threads and Memora.

A stage's reward is 1 for a right decision. Each has few choices, so its expected reward is known
exactly and need not be sampled: the loss is minus its logarithm.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, permutations, product
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from sma._utils.tensors import descend
from sma.data.conversations.history import Change, History, Turn
from sma.data.conversations.written import Thread
from sma.dialogue import policy as p
from sma.dialogue.model import DialogueModel, mixing, unit
from sma.dialogue.policy import AMENDS, APART, CHOICES, MEANING, SUBJECT, Policy, floats, padded
from sma.dialogue.text.words import GAP_BUCKETS, compared, gap_features, sentences, terms, wording
from sma.encoders.frozen import Remembering
from sma.storage.state import Array

UNKNOWN = -1
_FACT, _PREFERENCE, _ENDING = range(3)
_STANCES = {"idle": p.IDLES, "ask": p.IDLES, "paste": p.PASTES, "undo": p.UNDOES, "plan": p.PLANS}
_FACTUAL = ("home", "invented", "life", "links", "progress", "relatives", "wishes", "work")
# What a line with the second label does to one of the same thread with the first.
_RELATIONS = {
    ("fact", "fact"): p.REPEATS,
    ("fact", "fix"): AMENDS,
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
_BATCH, _RATE, _DECAY = 256, 0.004, 0.25
_WORDLESS = 0.25  # The share of words that are dropped, where there is a meaning.
_MEANINGLESS = 0.15  # The share of examples with no meaning, as under hashing.
_NOISE = 0.8  # Added to each vector, relative to its size.
_RARITY = 6  # In a memory, claims on one matter are so many times rarer than in the lessons.
_JOINERS = (" and", ", and", ",", "", "", " but", ", but", ";", " and", " also", ", plus")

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
    rows = [(n, t.source, *line) for n, t in enumerate(threads) for line in t.lines]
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
    pairs = [(*pair, often[pair[1]]) for pair in _within(owners, labels, plain, vectors, random)]
    titles = [thread.title for thread in threads]
    pairs += [(*pair, 1) for pair in _across(titles, owners, labels, vectors, random)]
    attributes = np.where(plain, np.array(titles)[owners], "")
    pairs += [(*pair, _PLAIN // 2) for pair in _unrelated(attributes, labels, vectors, random)]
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
                yield from ((a, row, APART) for a in _near(row, earlier, vectors, count, random))


def _across(
    titles: list[str], owners: Array, labels: Array, vectors: Array, random: Random
) -> _Pairs:
    """Lines with facts of other threads, near ones above all, which they leave as they are."""
    facts, topics = labels == "fact", np.unique(titles, return_inverse=True)[1][owners]
    centres = np.zeros((len(titles), vectors.shape[1]))
    telling = np.isin(labels, ("fact", "new", "over", "ask"))  # In their mean, the values cancel.
    np.add.at(centres, topics[telling], vectors[telling])
    centres = unit(centres)
    apart, stated = centres @ centres.T < _SAME_SUBJECT, np.flatnonzero(facts | (labels == "new"))
    for row in np.flatnonzero(np.isin(labels, ("fact", "new", "over", "fix"))).tolist():
        others = stated[apart[topics[row], topics[stated]]]
        # Threads that were written together have one style, which must not pass for a revision.
        together = others[abs(owners[others] - owners[row]) < _TOGETHER]
        for drawn in (others[random.random(len(others)) < 0.2], together):
            yield from ((a, row, APART) for a in _near(row, drawn, vectors, 3, random))
    # Most of what follows a fact has nothing to do with it, however it is worded.
    for row in np.flatnonzero(~np.isin(labels, ("undo", "fix"))).tolist():
        others = random.choice(stated, 2)
        far = (vectors[others] @ vectors[row] < _UNLIKE) & apart[topics[row], topics[others]]
        yield from ((a, row, APART) for a in others[far].tolist())


def _unrelated(attributes: Array, labels: Array, vectors: Array, random: Random) -> _Pairs:
    """However alike they sound, "I moved to Graz" leaves "I joined Hooli" true."""
    attributes = np.array([_TIED.get(name, name) for name in attributes])
    stated = np.flatnonzero((attributes != "") & np.isin(labels, ("fact", "new")))
    for row in stated.tolist():
        others = stated[attributes[stated] != attributes[row]]
        others = others[random.random(len(others)) < 0.1]
        yield from ((a, row, APART) for a in _near(row, others, vectors, 3, random))


def _near(row: int, others: Array, vectors: Array, count: int, random: Random) -> list[int]:
    """The nth nearest of the `others` is drawn with a chance that falls as 1 / n."""
    nearest = others[np.argsort(-(vectors[others] @ vectors[row]))]
    ranks = ((len(nearest) + 1) ** random.random(count)).astype(int) - 1
    return list(nearest[np.unique(ranks)].tolist()) if len(others) else []


def changes_in(turn: Turn, sentence: str) -> list[Change] | None:
    """None if the turn is worth keeping, but no sentence of it can be singled out."""

    def stated(text: str) -> list[Change]:
        said, values = set(terms(text)), [(c, set(terms(c.value))) for c in turn.changes]
        return [c for c, value in values if value and len(value & said) >= _ENOUGH * len(value)]

    if turn.changes and not any(map(stated, sentences(turn.content))):
        return None
    # Outside documents, what ends need not be named: "I moved to Oslo" ends "Lyon".
    implied = [c for c in turn.changes if c.ends and turn.thread.startswith("session")]
    return stated(sentence) and stated(sentence) + implied


def history_lessons(history: History, encoder: Remembering, random: Random) -> Lessons:
    """Talk as it comes, in which little is revised and less must be heeded.

    If its turns have no `changes`, it is not known what is worth keeping.
    """
    updates = [question for question in history.questions if question.kind == "update"]
    revised = set[int]().union(*chain.from_iterable(question.evidence for question in updates))
    said, answers, pairs = [], [], []
    for place, turn in enumerate(history.turns):
        if turn.role == "user" and place not in revised:
            said += [(text, changes_in(turn, text)) for text in sentences(turn.content)]
    share = _IDLE / len(said)
    said = [(text, c) for text, c in said if c or (c == [] and random.random() < share)]
    texts = [text for text, _ in said]
    vectors, keys = encoder(np.array(texts, dtype=object)), list[tuple[set[str], set[str]]]()
    for row, (_, changes) in enumerate(said):
        begins, ends = ({c.key for c in changes or () if c.ends == e} for e in (False, True))
        if changes:
            kind = _PREFERENCE if changes[0].preference else _FACT if begins else _ENDING
            answers.append((p.STATES, kind, 0))
        else:
            answers.append((p.IDLES if history.labelled else UNKNOWN, UNKNOWN, 0))
        akin = [a for a, (began, ended) in enumerate(keys) if (begins | ends) & (began | ended)]
        near = _near(row, np.arange(row), vectors, 8, random)
        for earlier in {*akin[-4:], *near, row - 1} if row else ():
            began, ended = keys[earlier]
            replaced = began & ends or (not began and ended & begins)
            relation = p.REPEATS if began and began == begins else APART
            pairs.append((earlier, row, p.REPLACES if replaced else relation, 1))
        keys.append((begins, ends))
    pairs_array = np.array(pairs, int).reshape(-1, 4)
    return Lessons(texts, vectors, np.array(answers), np.ones(len(texts)), pairs_array)


def train_reading(model: DialogueModel, sources: Sequence[Lessons], steps: int) -> None:
    """The map from a mix of anchors to a meaning starts as the main components, and learns too."""
    policy, texts = model.policy, [text for lessons in sources for text in lessons.texts]
    starts = np.cumsum([0, *(len(lessons.texts) for lessons in sources[:-1])])
    pairs = np.vstack([np.add(s.pairs, [n, n, 0, 0]) for s, n in zip(sources, starts, strict=True)])
    vectors = np.vstack([lessons.vectors for lessons in sources])
    answers = torch.from_numpy(np.vstack([lessons.answers for lessons in sources]))
    wordings = list(map(wording, texts))
    grams = padded([each.grams[:80] for each in wordings])
    comparisons = (compared(wordings[a], wordings[b]) for a, b in pairs[:, :2])
    values, overlaps = zip(*comparisons, strict=True)
    nearness = model.nearness(np.array([vectors[a] @ vectors[b] for a, b in pairs[:, :2]]))
    described, overlap = floats(np.c_[values, nearness]), padded([row[:60] for row in overlaps])

    mean, mix = mixing(anchors := model.embed(policy.anchors))
    mixed = floats((vectors - mean) @ (mix @ (anchors - mean)))
    projection = nn.Linear(mixed.shape[1], MEANING, bias=False)
    components = torch.linalg.eigh(mixed.T @ mixed).eigenvectors.T.flip(0)
    projection.weight.data = 4 * components[torch.arange(MEANING) % SUBJECT % len(components)]
    parts = policy.grams, policy.overlap, policy.reader, policy.heads, policy.judge, projection
    parameters = nn.ModuleList(parts).parameters()
    optimiser = torch.optim.AdamW(parameters, weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, max(steps, 10))
    jitter = _NOISE * mixed.std() * torch.randn(4096, mixed.shape[1])

    often = pairs[:, 3], np.concatenate([lessons.weights for lessons in sources])
    drawing = [floats(weights.cumsum() / weights.sum()) for weights in often]

    def thinned(hashes: Tensor, meant: Tensor) -> Tensor:
        return hashes * (torch.rand(hashes.shape) >= _WORDLESS * meant)

    def read(rows: Tensor, meant: Tensor) -> tuple[Tensor, Tensor]:
        meanings = projection(mixed[rows] + jitter[torch.randint(len(jitter), rows.shape)]) * meant
        return meanings, policy.read(meanings, thinned(grams[rows], meant))

    for _ in range(steps):
        rows, single = (torch.searchsorted(shares, torch.rand(_BATCH)) for shares in drawing)
        meant = (torch.rand(_BATCH, 1) >= _MEANINGLESS) & model.knows_meaning
        batch = torch.from_numpy(pairs[rows])
        adjacent = torch.rand(_BATCH) < torch.where(batch[:, 2] == AMENDS, 0.8, 0.3)
        seen = torch.column_stack([described[rows], adjacent])
        seen[:, -2:-1] *= meant
        both = read(batch[:, :2].flatten(), meant.repeat_interleave(2, dim=0))
        meanings, readings = (flat.unflatten(0, (-1, 2)) for flat in both)
        logits = policy.relate(meanings, readings, seen, thinned(overlap[rows], meant))
        loss, readings = F.cross_entropy(logits, batch[:, 2]), read(single, meant)[1]
        for action, right in zip(CHOICES, answers[single].T, strict=True):
            logits = policy.heads[action](readings)
            loss += F.cross_entropy(logits, right, ignore_index=UNKNOWN, reduction="sum") / _BATCH
        descend(optimiser, loss)
        schedule.step()
    known = (heed := answers[:, -1].numpy()) != UNKNOWN
    weights = np.minimum(often[1], 4)[known] / 4
    plain = LogisticRegression(C=5, max_iter=300).fit(mixed[known], heed[known], weights)
    columns = torch.vstack([projection.weight.detach(), floats(plain.coef_)])
    policy.meaning.copy_(floats(anchors - mean) @ columns.T)
    policy.heeding.copy_(floats(plain.intercept_))
    policy.get_parameter("judge.3.bias").data[APART] += np.log(_RARITY)


def train_cuts(
    policy: Policy, compounds: list[list[str]], claims: list[str], random: Random
) -> None:
    """Beside the `compounds`, it learns from single `claims`, and from short ones joined."""
    mine = [text for text in claims if text.split()[0].lower() in ("i", "i'm", "im", "my", "we")]
    short = [text.rstrip(".!") for text in mine if len(text.split()) < 10 and "," not in text]
    examples = [*compounds * 4, *([text] for text in random.choice(claims, 3000).tolist())]
    for first, second in random.choice(short, (800, 2)).tolist():
        mark, _, word = _JOINERS[random.integers(len(_JOINERS))].partition(" ")
        examples.append([first + mark, f"{word} {second}"])
    buckets, answers = [], []
    for parts in examples:
        starts = set(accumulate(len(part.split()) for part in parts))
        buckets += (gaps := gap_features(" ".join(parts).split()))
        answers += [place + 1 in starts for place in range(len(gaps))]
    columns, ends = np.concatenate(buckets), np.cumsum([0, *map(len, buckets)])
    features = csr_array((np.ones(len(columns)), columns, ends), (len(buckets), GAP_BUCKETS))
    fitted = LogisticRegression(max_iter=200).fit(features, answers)
    policy.gaps.copy_(torch.tensor([*fitted.coef_[0], *fitted.intercept_]))
