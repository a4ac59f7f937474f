"""The candidates for a query, and what the policy sees of each."""

import re
from datetime import datetime

import numpy as np

from sma.dialogue.index import bm25, hashed_terms, rarities
from sma.dialogue.models.features import Features
from sma.dialogue.models.inputs import MATCHES
from sma.dialogue.retrieval.gnn import messages, neighbours
from sma.dialogue.retrieval.relevance import relevance
from sma.dialogue.schema import STATEMENTS, local_days, role_and_name
from sma.dialogue.text.dates import absolute_dates, relative_dates
from sma.dialogue.text.parsing import markers
from sma.dialogue.text.words import names, words
from sma.dialogue.view import Searchable, View
from sma.storage.state import Array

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
    memory: Searchable, query: str, now: datetime, allowed: Array
) -> tuple[Array, Features, Array]:
    """Some `allowed` entries [n], their features [n] or [n, k] by name, and their `relevance`."""
    view, model, turns = memory.view, memory.model, len(memory.view.bank)
    speaker, topic = _named_speakers(view, query)
    (vector,) = model.embed([topic], "query")
    features = _matches(memory, vector, topic) | {
        "speaker": speaker,
        "date": _date_match(view, query, now),
        "salience": view.column("salience") / 255,
    }
    prior = sum(weight * features[name] for name, weight in PRIOR.items())
    order = np.argsort(-np.where(allowed, prior, -np.inf), kind="stable")[: allowed.sum()]
    own, stated = order[order < turns][:_MOST_TURNS], order[order >= turns][:_MOST_STATEMENTS]
    entries = np.concatenate([own, stated])
    features = {name: values[entries] for name, values in features.items()}

    texts, times = [view.text(entry)[:2000] for entry in entries], view.times[entries]
    topics = model.topics(vectors := memory.index.vectors(entries))
    shared = topics * model.topics(vector[None])
    asks_when = bool(_WHEN.search(query))
    features |= {
        "kind": view.kind[entries, None] == list(STATEMENTS),
        "users": np.append(view.bank["users"][own], np.ones(len(stated))),
        "age": np.log1p(np.maximum(now.timestamp() - times, 0) / 86400) / 5,
        "dated answer": np.array(
            [asks_when and bool(relative_dates(t, now.date())) for t in texts]
        ),
        "markers": markers(texts) / 2,
        "shared topic": shared.max(axis=1, initial=0),
        "topics": shared,
        # The hidden layer learns what belongs in a user's own profile. On questions about others
        # it carries that over, and does harm.
        "personal": np.full(len(entries), not (speaker.any() or _asks_of_others(query))),
    }
    return entries, features, relevance(model, vector, vectors, features)


def names_speaker_or_date(view: View, query: str, now: datetime) -> bool:
    """Such a query looks back over what was said, rather than asking what holds."""
    dated = absolute_dates(query, now.date()) or relative_dates(query, now.date())
    return bool(dated and dated[0].last < now.date()) or _named_speakers(view, query)[1] != query


def _asks_of_others(query: str) -> bool:
    return "?" in query and bool(names(query)) and _OURSELVES.isdisjoint(words(query))


def _matches(memory: Searchable, vector: Array, topic: str) -> Features:
    """Each entry's own match, as a share of the best, and those of the entries around it."""
    view, known = memory.view, memory.view.known
    indexes = memory.index.turns, memory.index.nodes
    wanted = np.array(list(dict.fromkeys(hashed_terms(topic).tolist()))[:_MOST_TERMS])
    counts = np.vstack([index.terms.counts(wanted) for index in indexes])
    lengths = np.concatenate([index.terms.lengths for index in indexes])
    weights = rarities(counts[known])
    shares = weights / max(weights.sum(), 1e-9)
    cosines = np.concatenate([index.vectors @ vector for index in indexes])
    dense = np.maximum(cosines - min(np.median(cosines[known]), 0.3), 0)
    matches = np.stack([dense, bm25(counts, lengths, weights), (counts > 0) @ shares], axis=1)
    matches[:, :2] /= np.maximum(matches[known, :2].max(axis=0), 0.1)

    features = {"cosine": cosines} | dict(zip(MATCHES, matches.T, strict=True))
    for path, received in messages(view, matches).items():
        features |= {f"{path}: {name}": own for name, own in zip(MATCHES, received.T, strict=True)}
    having = np.vstack([counts > 0, np.zeros(len(wanted), bool)])
    near = [having[:-1], *(having[neighbours(view, step)] for step in (-2, -1, 0, 1))]
    return features | {"window cover": np.any(near, axis=0) @ shares}


def _named_speakers(view: View, query: str) -> tuple[Array, str]:
    """1 for each entry by a speaker whom the query names, and the query without those names."""
    vocabulary, asked = view.speakers, words(query)
    called = [words(role_and_name(vocabulary, n)[1] or "")[:1] for n in range(len(vocabulary))]
    named = np.array([bool(name) and name[0] in asked for name in called])
    if not named.any():
        return np.zeros(len(view.times)), query
    for name in (name[0] for name, own in zip(called, named, strict=True) if own):
        query = re.sub(rf" ?\b{re.escape(name)}\b(['\u2019]s)?", "", query, flags=re.IGNORECASE)
    return named[view.column("speaker")] / named.sum(), query


def _date_match(view: View, query: str, now: datetime) -> Array:
    """1 for what was said on the days that the query names. It fades, more slowly afterwards."""
    days = local_days(view.times, view.column("zone"))
    match = np.zeros(len(days))
    for span in absolute_dates(query, now.date()) + relative_dates(query, now.date()):
        early, late = np.datetime64(span.first) - days, days - np.datetime64(span.last)
        off = np.maximum(early.astype(int) / 2, late.astype(int) / 6).clip(0)
        match = np.maximum(match, np.exp(-off))
    return match
