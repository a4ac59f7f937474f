"""A membership test of one private release, after Steinke, Nasr and Jagielski (2023).

Each canary is an odd row that joins the real ones on the toss of a coin. The attacker knows every
real row and every canary, and guesses the tosses from the release. Under (epsilon, delta)-DP, the
right guesses are about as few as if each were right with the chance e^epsilon / (1 + e^epsilon).
"""

from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.special import logit
from scipy.stats import beta
from sklearn.metrics import roc_auc_score

from sma import StoredMemory, SyntheticMemory, export
from sma.private.accountant import Accountant


class Audit(NamedTuple):
    auroc: float
    right: int
    guesses: int
    epsilon: float  # The least that the guesses leave plausible.
    rho: float


def without_noise():
    """A broken release: its sums and counts are exact, whatever epsilon it claims."""
    return patch.object(Accountant, "_noisy", lambda self, totals, *_: totals.astype(float))


def least_epsilon(right, guesses, canaries, delta, risk):
    """The true epsilon is below this with a chance of at most `risk`, delta included."""
    chance = beta.ppf(risk - 2 * canaries * delta, right, guesses - right + 1) if right else 0
    return float(logit(max(chance, 0.5)))


def audit(inputs, labels, epsilon, delta, canaries, seed, noise=True, risk=0.05):
    """`labels` [n] count from 0. The surest eighth of the canaries at each end are guessed."""
    random, size = np.random.default_rng(seed), labels.max() + 1
    homes, joined = np.arange(canaries) % size, random.random(canaries) < 0.5
    # The real rows would hide a canary, so it points where their means do not.
    means = [[inputs[labels == label].mean(0), inputs.mean(0)] for label in range(size)]
    known = np.linalg.qr(np.swapaxes(means, 1, 2)).Q[homes]

    def unknown(vectors):
        vectors = vectors - np.einsum("ndk,nk->nd", known, np.einsum("ndk,nd->nk", known, vectors))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    directions = unknown(random.standard_normal((canaries, inputs.shape[1])))
    odd = inputs.mean(0) + 1.5 * np.linalg.norm(inputs, axis=1).mean() * directions
    rows = np.vstack([inputs, odd[joined]]), np.append(labels, homes[joined])
    with TemporaryDirectory() as folder, nullcontext() if noise else without_noise():
        out, public = Path(folder, "release.db"), list(range(size))
        report = export(
            SyntheticMemory(), out, epsilon=epsilon, delta=delta, rows=rows, labels=public
        )
        with StoredMemory(out, read_only=True) as release:
            core, centres = release._engine, random.standard_normal((size, inputs.shape[1]))
            names = core.vocabulary.decode(core.graph.nodes["label"] - 1)
            centres[names] = core.model.units.inverse(core.graph.nodes.vectors())

    scores = (directions * unknown(centres[homes])).sum(axis=1)
    ranked, end = joined[np.argsort(scores)], canaries // 8
    right = int(ranked[-end:].sum() + (~ranked[:end]).sum())
    least = least_epsilon(right, 2 * end, canaries, delta, risk)
    return Audit(roc_auc_score(joined, scores), right, 2 * end, least, report.rho)
