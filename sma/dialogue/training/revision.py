"""Training the reviser, on sentences that are labelled by what they do to a claim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, permutations, product

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from sma._utils.arrays import seeded
from sma._utils.tensors import descend
from sma.data.conversations.threads import Thread
from sma.dialogue.models import reviser as r
from sma.dialogue.text.anchors import ANCHORS, usual_cosine
from sma.dialogue.text.claims import gap_features
from sma.encoders.frozen import Remembering
from sma.storage.modules import round_to_half
from sma.storage.state import Array

_STANCES = {"idle": r.IDLES, "paste": r.PASTES, "undo": r.UNDOES}
# What a line with the second label does to one of the same thread with the first.
_RELATIONS = {
    ("fact", "fact"): r.REPEATS,
    **dict.fromkeys(
        [("fact", "new"), ("fact", "over"), ("new", "fact"), ("new", "new")], r.REPLACES
    ),
    ("fact", "fix"): r.AMENDS,
    **dict.fromkeys(product(["fact"], ["also", "plan", "idle"]), r.LEAVES),
    **dict.fromkeys(
        [("also", "fact"), ("also", "also"), ("also", "new"), ("new", "also")], r.LEAVES
    ),
}
_SAME_SUBJECT = 0.6  # Threads whose facts are nearer than this may revise each other.
_PARAPHRASE = 0.85  # Lines of a chat that are nearer than this may say the same.
_ANCHORS, _STRANGERS, _TOGETHER = 512, 8, 40
_JOINERS = (" and", ", and", ",", "", "", " but", ", but", ";", " and", " also", ", plus")


@dataclass
class Recipe:
    steps: int = 3000
    batch: int = 256
    learning_rate: float = 0.004
    decay: float = 0.1
    wordless: float = 0.25  # The share of words that are dropped, where there is a meaning.
    meaningless: float = 0.3  # The share of examples with no meaning, as under hashing.
    noise: float = 0.8  # Added to each vector, relative to its size.
    seed: int = 0


@dataclass
class Lines:
    """All lines of some threads, and `pairs` [n, 4]: earlier, later, relation, and if adjacent."""

    texts: list[str]
    stances: Tensor
    vectors: Tensor
    grams: Tensor
    pairs: Tensor
    values: Tensor
    overlap: Tensor


def prepared(threads: Sequence[Thread], encoder: Remembering, random: np.random.Generator) -> Lines:
    rows = [(number, *line) for number, thread in enumerate(threads) for line in thread.lines]
    owners, labels, texts = (np.array(column) for column in zip(*rows, strict=True))
    vectors = encoder(texts.astype(object))
    related = [*_within(owners, labels, vectors, random)]
    related += _across(threads, owners, labels, vectors, random)
    pairs = np.array(related)
    adjacent = (random.random(len(pairs)) < 0.3) & (labels[pairs[:, 1]] != "fix")
    adjacent |= (pairs[:, 2] == r.AMENDS) & (random.random(len(pairs)) < 0.8)
    wordings = list(map(r.wording, texts.tolist()))
    values, overlap = zip(
        *(r.compared(wordings[a], wordings[b]) for a, b, _ in related), strict=True
    )
    cosines = np.einsum("nd,nd->n", vectors[pairs[:, 0]], vectors[pairs[:, 1]])
    anchor_vectors = encoder(np.array(ANCHORS, dtype=object))
    usual = usual_cosine(anchor_vectors, anchor_vectors.T)
    return Lines(
        texts.tolist(),
        torch.tensor([_STANCES.get(label, r.STATES) for label in labels]),
        torch.from_numpy(vectors),
        r.padded([own.grams for own in wordings]),
        torch.from_numpy(np.column_stack([pairs, adjacent])),
        torch.from_numpy(
            np.column_stack([values, (cosines - usual) / (1 - usual), adjacent])
        ).float(),
        r.padded(overlap),
    )


def _within(
    owners: Array, labels: Array, vectors: Array, random: np.random.Generator
) -> Iterator[tuple[int, ...]]:
    for thread in np.unique(owners):
        rows = np.flatnonzero(owners == thread).tolist()
        if "fact" in labels[rows]:
            for a, b in permutations(rows, 2):
                relation = _RELATIONS.get((labels[a], labels[b]))
                if relation is not None and (labels[a] == "fact" or random.random() < 0.3):
                    yield a, b, relation
        elif "paste" not in labels[rows]:  # One person's chat, in which nothing is revised.
            for row in rows[1:]:
                earlier = np.arange(rows[0], row)
                earlier = earlier[vectors[earlier] @ vectors[row] < _PARAPHRASE]
                count = _STRANGERS if labels[row] == "also" else _STRANGERS // 2
                yield from _some_near(row, earlier, vectors, count, random)


def _across(
    threads: Sequence[Thread],
    owners: Array,
    labels: Array,
    vectors: Array,
    random: np.random.Generator,
) -> Iterator[tuple[int, ...]]:
    """Lines with facts of other threads, near ones above all, which they leave as they are."""
    facts = np.flatnonzero(labels == "fact")
    stated = np.flatnonzero(np.isin(labels, ("fact", "new")))
    centres = np.zeros((len(threads), vectors.shape[1]))
    np.add.at(centres, owners[facts], vectors[facts])
    centres /= np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-9)
    titles = np.array([thread.title for thread in threads])
    # Threads of one title have one subject, so each is near whatever their mean is near.
    centres = (titles[:, None] == titles) @ centres * centres.any(axis=1, keepdims=True)
    centres /= np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-9)
    apart = centres @ centres.T < _SAME_SUBJECT
    for row in np.flatnonzero(centres.any(axis=1)[owners] & (labels != "idle")).tolist():
        others = stated[apart[owners[row], owners[stated]]]
        count = _STRANGERS // 2 if labels[row] in ("fact", "new", "over", "fix") else 1
        yield from _some_near(row, others, vectors, count, random)
        # Threads that were written together have one style, which must not pass for a revision.
        beside = others[abs(owners[others] - owners[row]) < _TOGETHER]
        yield from _some_near(row, beside, vectors, count, random)


def _some_near(
    row: int, others: Array, vectors: Array, count: int, random: np.random.Generator
) -> Iterator[tuple[int, ...]]:
    """Pairs that revise nothing. The nth nearest is drawn with a chance that falls as 1 / n."""
    if len(others):
        nearest = others[np.argsort(-(vectors[others] @ vectors[row]))]
        ranks = ((len(nearest) + 1) ** random.random(count)).astype(int) - 1
        yield from ((int(other), row, r.LEAVES) for other in nearest[np.unique(ranks)])


def train_reviser(
    threads: Sequence[Thread], compounds: Sequence[list[str]], encoder: Remembering, recipe: Recipe
) -> r.Reviser:
    with seeded(recipe.seed) as random, torch.enable_grad():
        lines = prepared(threads, encoder, random)
        chosen = random.choice(len(lines.texts), _ANCHORS, replace=False)
        reviser = r.Reviser([lines.texts[row] for row in chosen])
        mean, mixing = r.mixing(anchors := lines.vectors.numpy()[chosen])
        basis = torch.from_numpy(anchors - mean)
        mixed = (lines.vectors - torch.from_numpy(mean)) @ (
            torch.from_numpy(mixing).float() @ basis
        )
        projection = _fit(reviser, lines, mixed, recipe)
        reviser.meaning.copy_(projection(basis).detach())
        reviser.gaps.copy_(_gap_weights(threads, compounds, random))
    round_to_half(reviser)
    return reviser.eval().requires_grad_(False)


def _fit(reviser: r.Reviser, lines: Lines, mixed: Tensor, recipe: Recipe) -> nn.Linear:
    """Returns the map from a mix of anchors to a meaning, which starts as the main components."""
    projection = nn.Linear(mixed.shape[1], r.MEANING, bias=False)
    components = torch.linalg.eigh(mixed.T @ mixed).eigenvectors.T.flip(0)
    projection.weight.data = 4 * torch.cat(
        [components[: r.TOPIC], components[: r.MEANING - r.TOPIC]]
    )
    weights = [*reviser.parameters(), projection.weight]
    optimiser = torch.optim.AdamW(weights, weight_decay=recipe.decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.learning_rate, recipe.steps)

    jitter = recipe.noise * mixed.std() * torch.randn(4096, mixed.shape[1])

    def thinned(hashes: Tensor, meant: Tensor) -> Tensor:
        return hashes * (torch.rand(hashes.shape) >= recipe.wordless * meant)

    def read(rows: Tensor, meant: Tensor) -> tuple[Tensor, Tensor]:
        meanings = projection(mixed[rows] + jitter[torch.randint(len(jitter), rows.shape)]) * meant
        return meanings, reviser.read(meanings, thinned(lines.grams[rows], meant))

    for _ in range(recipe.steps):
        rows = torch.randint(len(lines.pairs), (recipe.batch,))
        meant = torch.rand(recipe.batch, 1) >= recipe.meaningless
        pairs, values = lines.pairs[rows], lines.values[rows]
        values[:, -2:-1] *= meant
        both = read(pairs[:, :2].flatten(), meant.repeat_interleave(2, dim=0))
        meanings, readings = (own.unflatten(0, (-1, 2)) for own in both)
        logits = reviser.relate(meanings, readings, values, thinned(lines.overlap[rows], meant))
        single = torch.randint(len(lines.texts), (recipe.batch // 2,))
        stances = reviser.stance(read(single, meant[::2])[1])
        loss = (
            F.cross_entropy(logits, pairs[:, 2])
            + F.cross_entropy(stances, lines.stances[single]) / 2
        )
        descend(optimiser, loss)
        schedule.step()
    return projection


def _gap_weights(
    threads: Sequence[Thread], compounds: Sequence[list[str]], random: np.random.Generator
) -> Tensor:
    """Beside the compounds, it learns from single claims, and from short ones that are joined."""
    whole = [t for own in threads for label, t in own.lines if label in ("fact", "new", "over")]
    short = [
        t.rstrip(".!")
        for t in whole
        if len(t.split()) < 10
        and t.split()[0].lower() in ("i", "i'm", "im", "my", "we")
        and "," not in t
    ]
    examples = [
        *compounds,
        *compounds,
        *([whole[n]] for n in random.permutation(len(whole))[:3000]),
    ]
    for first, second in random.choice(short, (800, 2)).tolist():
        mark, _, word = _JOINERS[random.integers(len(_JOINERS))].partition(" ")
        examples.append([first + mark, f"{word} {second}"])
    buckets, answers = [], []
    for parts in examples:
        starts = set(accumulate(len(part.split()) for part in parts))
        for place, own in enumerate(gap_features(" ".join(parts).split()), 1):
            buckets.append(r.gap_buckets(own))
            answers.append(place in starts)
    columns, ends = np.concatenate(buckets), np.cumsum([0, *map(len, buckets)])
    features = csr_array((np.ones(len(columns)), columns, ends), (len(buckets), r.GAP_BUCKETS))
    model = LogisticRegression(max_iter=200).fit(features, answers)
    return torch.tensor([*model.coef_[0], *model.intercept_])
