"""Training the stages before recall: cutting, reading and relating claims.

A stage's reward is 1 for a right decision. Each has few choices, so its expected reward is known
exactly and need not be sampled: the loss is minus its logarithm.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from sma._utils.tensors import descend
from sma.dialogue.model import DialogueModel, mixing
from sma.dialogue.policy import AMENDS, APART, CHOICES, MEANING, SUBJECT, Policy, floats, padded
from sma.dialogue.text.claims import GAP_BUCKETS, gap_features
from sma.dialogue.text.wording import compared, wording
from sma.dialogue.training.lessons import UNKNOWN, Lessons, Random

ANCHORS = 512
_BATCH, _RATE, _DECAY = 256, 0.004, 0.25
_WORDLESS = 0.25  # The share of words that are dropped, where there is a meaning.
_MEANINGLESS = 0.15  # The share of examples with no meaning, as under hashing.
_NOISE = 0.8  # Added to each vector, relative to its size.
_RARITY = 6  # In a memory, claims on one matter are so many times rarer than in the lessons.
_JOINERS = (" and", ", and", ",", "", "", " but", ", but", ";", " and", " also", ", plus")


def train_reading(model: DialogueModel, sources: Sequence[Lessons], steps: int) -> None:
    """The map from a mix of anchors to a meaning starts as the main components, and learns too."""
    policy, texts = model.policy, [text for own in sources for text in own.texts]
    starts = accumulate((len(own.texts) for own in sources), initial=0)
    pairs = np.vstack(
        [np.add(own.pairs, [n, n, 0, 0]) for own, n in zip(sources, starts, strict=False)]
    )
    vectors = np.vstack([own.vectors for own in sources])
    answers = torch.from_numpy(np.vstack([own.answers for own in sources]))
    wordings = list(map(wording, texts))
    grams = padded([own.grams[:80] for own in wordings])
    values, overlaps = zip(
        *(compared(wordings[a], wordings[b]) for a, b in pairs[:, :2]), strict=True
    )
    nearness = model.nearness(np.array([vectors[a] @ vectors[b] for a, b in pairs[:, :2]]))
    described, overlap = floats(np.c_[values, nearness]), padded([own[:60] for own in overlaps])

    mean, mix = mixing(anchors := model.embed(policy.anchors))
    mixed = floats((vectors - mean) @ (mix @ (anchors - mean)))
    projection = nn.Linear(mixed.shape[1], MEANING, bias=False)
    components = torch.linalg.eigh(mixed.T @ mixed).eigenvectors.T.flip(0)
    projection.weight.data = 4 * components[torch.arange(MEANING) % SUBJECT % len(components)]
    parts = policy.grams, policy.overlap, policy.reader, policy.heads, policy.judge, projection
    optimiser = torch.optim.AdamW(
        nn.ModuleList(parts).parameters(), weight_decay=_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, max(steps, 10))
    jitter = _NOISE * mixed.std() * torch.randn(4096, mixed.shape[1])

    often = pairs[:, 3], np.concatenate([own.weights for own in sources])
    drawing = [floats(own.cumsum() / own.sum()) for own in often]

    def thinned(hashes: Tensor, meant: Tensor) -> Tensor:
        return hashes * (torch.rand(hashes.shape) >= _WORDLESS * meant)

    def read(rows: Tensor, meant: Tensor) -> tuple[Tensor, Tensor]:
        meanings = projection(mixed[rows] + jitter[torch.randint(len(jitter), rows.shape)]) * meant
        return meanings, policy.read(meanings, thinned(grams[rows], meant))

    for _ in range(steps):
        rows, single = (torch.searchsorted(own, torch.rand(_BATCH)) for own in drawing)
        meant = (torch.rand(_BATCH, 1) >= _MEANINGLESS) & model.knows_meaning
        batch = torch.from_numpy(pairs[rows])
        adjacent = torch.rand(_BATCH) < torch.where(batch[:, 2] == AMENDS, 0.8, 0.3)
        seen = torch.column_stack([described[rows], adjacent])
        seen[:, -2:-1] *= meant
        both = read(batch[:, :2].flatten(), meant.repeat_interleave(2, dim=0))
        meanings, readings = (own.unflatten(0, (-1, 2)) for own in both)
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
    own = [text for text in claims if text.split()[0].lower() in ("i", "i'm", "im", "my", "we")]
    short = [text.rstrip(".!") for text in own if len(text.split()) < 10 and "," not in text]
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
