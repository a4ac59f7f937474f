"""How much an entry bears on a query, on a scale that is the same for every query."""

import numpy as np

from sma.dialogue.model import DialogueModel
from sma.dialogue.models.features import Features
from sma.storage.state import Array

FLOOR = 0.33  # A query gets nothing unless some entry reaches this.


def relevance(model: DialogueModel, query: Array, vectors: Array, features: Features) -> Array:
    """From 0 to 1 [n]: the best of an entry's matches by meaning, words, date and speaker."""
    # "Where do I work?" is far from "I joined Globex" except by its subject.
    subject = model.subjects(vectors) @ model.subjects(query[None])[0] - 0.1
    meant = np.maximum(model.nearness(features["cosine"], query), subject)
    # "Who am I?" is far from everything, yet everything bears on it.
    meant += features["shared topic"] / 10 + max(model.asks_about_oneself(query), 0) / 2
    matches = [meant, features["cover"] ** 2 / 2, features["date"] / 2, features["speaker"] * FLOOR]
    return np.asarray(np.max(matches, axis=0).clip(0, 1))
