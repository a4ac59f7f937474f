"""Fixed sentences on everyday topics, against which any encoder's vectors are measured.

The policy sees a vector only through its likeness to these, so one policy serves any encoder.
"""

from pathlib import Path

import numpy as np

from sma.storage.state import Array

ANCHORS = Path(__file__).with_name("anchors.txt").read_text(encoding="utf-8").splitlines()


def likeness(vectors: Array, anchor_vectors: Array) -> Array:
    """[n, anchors]: how much nearer each anchor is than the others, and 0 if it is not."""
    cosines = vectors @ anchor_vectors.T
    return np.asarray(4 * np.maximum(cosines - cosines.mean(axis=1, keepdims=True) - 0.05, 0))


def usual_cosine(anchor_vectors: Array, others: Array) -> float:
    """What an encoder gives for unrelated texts, such as the anchors and `others` [width, ...]."""
    return min(float(np.median(anchor_vectors @ others)), 0.99)
