"""The candidates for a query, and what the policy sees of each."""

import re
from datetime import datetime

import numpy as np

from sma.dialogue.cues import marks
from sma.dialogue.dates import absolute_dates, relative_dates
from sma.dialogue.gnn import messages, neighbours
from sma.dialogue.reading import bm25, hashed_terms, rarities
from sma.dialogue.schema import STATEMENTS, local_days, role_and_name
from sma.dialogue.stores import Stores
from sma.dialogue.words import names, words
from sma.storage.state import Array

MATCHES = ("dense", "bm25", "cover")
# Set by eye. They choose the candidates, and are where the policy's training starts.
PRIOR = {
    "dense": 4.0,
    "bm25": 2.0,
    "before: dense": 1.0,
    "before: bm25": 1.0,
    "after: bm25": 0.5,
    "scene: dense": 1.0,
    "scene: bm25": 1.0,
    "window cover": 2.0,
    "speaker": 1.5,
    "date": 3.0,
    "salience": 1.0,
}
_MOST_TURNS, _MOST_STATEMENTS = 120, 360
_MOST_TERMS = 64
_OURSELVES = frozenset(["i", "me", "my", "we", "our", "you"])
_WHEN = re.compile(r"\b(when|how long|what (year|month|day|date))\b", re.IGNORECASE)


def candidates(
    stores: Stores, query: str, now: datetime, allowed: Array
) -> tuple[Array, dict[str, Array]]:
    """Some of the `allowed` entries [n], and their features [n] or [n, k] by name."""
    core, turns = stores.core, len(stores.bank)
    speaker, topic = _named_speakers(stores, query)
    (vector,) = core.mind.embed([topic])
    features = _matches(stores, vector, topic) | {
        "speaker": speaker,
        "date": _date_match(stores, query, now),
        "salience": stores.column("salience") / 255,
    }
    prior = sum(weight * features[name] for name, weight in PRIOR.items())
    order = np.argsort(-np.where(allowed, prior, -np.inf), kind="stable")[: allowed.sum()]
    own, stated = order[order < turns][:_MOST_TURNS], order[order >= turns][:_MOST_STATEMENTS]
    entries = np.concatenate([own, stated])
    features = {name: values[entries] for name, values in features.items()}

    texts, times = [stores.text(entry)[:2000] for entry in entries], stores.times[entries]
    topics = core.mind.topics(stores.vectors(entries))
    shared = topics * core.mind.topics(vector[None])
    asks_when = bool(_WHEN.search(query))
    return entries, features | {
        "kind": stores.kind[entries, None] == list(STATEMENTS),
        "users": np.append(stores.bank["users"][own], np.ones(len(stated))),
        "age": np.log1p(np.maximum(now.timestamp() - times, 0) / 86400) / 5,
        "dated answer": np.array(
            [asks_when and bool(relative_dates(t, now.date())) for t in texts]
        ),
        "marks": marks(texts) / 2,
        "shared topic": shared.max(axis=1, initial=0),
        "topics": shared,
        # The hidden layer learns what belongs in a user's own profile. On questions about others
        # it carries that over, and does harm.
        "personal": np.full(len(entries), not (speaker.any() or _asks_of_others(query))),
    }


def _asks_of_others(query: str) -> bool:
    return "?" in query and bool(names(query)) and _OURSELVES.isdisjoint(words(query))


def _matches(stores: Stores, vector: Array, topic: str) -> dict[str, Array]:
    """Each entry's own match, as a share of the best, and those of the entries around it."""
    readings, known = (stores.core.turns, stores.core.nodes), stores.known
    wanted = np.array(list(dict.fromkeys(hashed_terms(topic).tolist()))[:_MOST_TERMS])
    counts = np.vstack([reading.terms.counts(wanted) for reading in readings])
    lengths = np.concatenate([reading.terms.lengths for reading in readings])
    weights = rarities(counts[known])
    shares = weights / max(weights.sum(), 1e-9)
    cosines = np.concatenate([reading.vectors @ vector for reading in readings])
    dense = np.maximum(cosines - min(np.median(cosines[known]), 0.3), 0)
    matches = np.stack([dense, bm25(counts, lengths, weights), (counts > 0) @ shares], axis=1)
    matches[:, :2] /= np.maximum(matches[known, :2].max(axis=0), 0.1)

    features = {"cosine": cosines} | dict(zip(MATCHES, matches.T, strict=True))
    for path, heard in messages(stores, matches).items():
        features |= {f"{path}: {name}": own for name, own in zip(MATCHES, heard.T, strict=True)}
    having = np.vstack([counts > 0, np.zeros(len(wanted), bool)])
    near = [having[:-1], *(having[neighbours(stores, step)] for step in (-2, -1, 0, 1))]
    return features | {"window cover": np.any(near, axis=0) @ shares}


def _named_speakers(stores: Stores, query: str) -> tuple[Array, str]:
    """1 for each entry by a speaker whom the query names, and the query without those names."""
    vocabulary, asked = stores.core.vocabulary, words(query)
    called = [words(role_and_name(vocabulary, n)[1] or "")[:1] for n in range(len(vocabulary))]
    named = np.array([bool(name) and name[0] in asked for name in called])
    if not named.any():
        return np.zeros(len(stores.times)), query
    for name in (name[0] for name, own in zip(called, named, strict=True) if own):
        query = re.sub(rf" ?\b{re.escape(name)}\b(['\u2019]s)?", "", query, flags=re.IGNORECASE)
    return named[stores.column("speaker")] / named.sum(), query


def _date_match(stores: Stores, query: str, now: datetime) -> Array:
    """1 for what was said on the days that the query names. It fades, more slowly afterwards."""
    days = local_days(stores.times, stores.column("zone"))
    match = np.zeros(len(days))
    for span in absolute_dates(query, now.date()) + relative_dates(query, now.date()):
        early, late = np.datetime64(span.first) - days, days - np.datetime64(span.last)
        off = np.maximum(early.astype(int) / 2, late.astype(int) / 6).clip(0)
        match = np.maximum(match, np.exp(-off))
    return match


def stacked(features: dict[str, Array]) -> Array:
    return np.column_stack(list(features.values())).astype(np.float32)
