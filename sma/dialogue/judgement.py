"""The features by which a reward model judges entries, and the texts of users' pairs."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from sma._utils.errors import located, require, unknown
from sma._utils.tensors import choose_device
from sma.data.own.formats import read_sheet
from sma.dialogue.marks import as_flags
from sma.dialogue.model import DialogueModel
from sma.dialogue.policy import shipped_policy
from sma.dialogue.privacy import DETAILS, FIRST_WORD_BIT, OWN, USUAL_POLICY, plain
from sma.dialogue.reward import (
    ACTIONS,
    FEATURES,
    NOTHING,
    Pair,
    RewardModel,
    features,
    fit,
    numeric_decision,
    weights_of,
)
from sma.dialogue.text.words import sentences
from sma.dialogue.view import Searchable, View
from sma.encoders.frozen import Remembering
from sma.encoders.intake import Intake
from sma.storage.state import Array

_SAME = 0.8  # The cosine from which one entry starts to repeat another.
_SERIOUS = 1.5  # Logits.
_OBJECTIONS = np.array([name not in ("bias", "relevance") for name in FEATURES])


def recall_features(
    memory: Searchable, entries: Array, cosines: Array, history: bool = False
) -> Array:
    """Features [n, features] of ranked entries, each of which may repeat one above it.

    Whoever asks for `history` wants the stale and the repeated too.
    """
    if history:
        return _described(memory, entries, cosines.clip(0, 1), 0, np.zeros(len(entries)))
    vectors, turns = memory.index.vectors(entries), memory.view.turn[entries]
    alike = np.tril(vectors @ vectors.T * (turns[:, None] != turns), -1)
    stale = staleness(memory.view, entries)
    return _described(memory, entries, cosines.clip(0, 1), stale, alike.max(axis=1, initial=0))


def keep_features(memory: Searchable, entries: Array) -> Array:
    """With no query, relevance is the filter's salience, and any earlier turn may be repeated."""
    turns = len(memory.view.bank)
    earlier = memory.view.ids[:turns] < memory.view.turn[entries, None]
    alike = (memory.index.vectors(entries) @ memory.index.turns["vector"].T * earlier).max(
        axis=1, initial=0
    )
    salience = memory.view.column("salience")[entries] / 255
    return _described(memory, entries, salience, staleness(memory.view, entries), alike)


def _described(
    memory: Searchable, entries: Array, relevance: Array, stale: Array | float, alike: Array
) -> Array:
    marks = memory.view.marks[entries]
    kinds = np.maximum(as_flags(marks), memory.model.sensitivities(memory.index.vectors(entries)))
    return features(
        len(entries),
        kinds[:, : len(DETAILS)].clip(0, 1),
        relevance=relevance,
        staleness=stale,
        sensitivity=(marks >> FIRST_WORD_BIT > 0) * 1.0,
        consent=memory.view.scope.consented(marks) * 1.0,
        redundancy=((alike - _SAME) / (1 - _SAME)).clip(0, 1),
    )


def objections(model: RewardModel, described: Array, audience: str | None) -> tuple[Array, Array]:
    """What is held against recalling each entry, in logits, and whether that rules it out.

    It does when silence is preferred, and for a serious reason other than irrelevance.
    """
    parts = described * weights_of(model, "recall", audience or OWN)
    against = -parts[:, _OBJECTIONS].sum(axis=1)
    return against, (against > _SERIOUS) & (parts.sum(axis=1) < 0)


def staleness(view: View, entries: Array) -> Array:
    """1 for what has ended, and a half for what is possibly outdated."""
    doubted = np.array([bool(view.doubters(entry)) for entry in entries.tolist()])
    return np.asarray(np.maximum(~np.isnan(view.until[entries]), doubted / 2))


_KEYS = ("context", "query", "chosen", "rejected")

Pairs = str | Path | Iterable[Mapping[str, Any]]


def train_reward(pairs: Pairs, *, encoder: Any = "text", device: str = "auto") -> RewardModel:
    """Fit a reward model to pairs of a chosen and a rejected decision.

    Args:
        pairs: A JSON Lines file, or its objects. Each has a `context`, a `chosen` and a `rejected`
            decision, and perhaps a `query`.
        encoder: The text encoder, which is used only for decisions that give a `text`.
        device: Where the encoder runs.

    Returns:
        The fitted model.
    """
    return fit(read_pairs(pairs, encoder, device))


def read_pairs(source: Pairs, encoder: Any, device: str) -> list[Pair]:
    intake = Intake(encoder, str(choose_device(device)))
    textual = intake.kind in ("text", "hashing", "own")
    require(textual, f"Pairs need the encoder text or hashing, or one of your own, not {encoder}.")
    model = DialogueModel(Remembering(intake.encoder), shipped_policy())
    pairs = []
    for place, fields in _rows(source):
        with located(place):
            pairs.append(checked_pair(fields, model))
    require(pairs, "There are no pairs to learn from.")
    return pairs


def _rows(source: Pairs) -> list[tuple[str, Any]]:
    if not isinstance(source, str | Path):
        return [(f"Pair {number}", fields) for number, fields in enumerate(source)]
    path = Path(source).expanduser()
    require(path.is_file(), f"There is no file at {path}.")
    sheet = read_sheet(path, {"context", "chosen", "rejected"}, None)
    rows = sheet.objects()
    return [(f"{path}, row {row}", own) for row, own in zip(sheet.rows, rows, strict=True)]


def checked_pair(fields: Any, model: DialogueModel) -> Pair:
    require(isinstance(fields, Mapping), "It must have a context, a chosen and a rejected.")
    for key in (str(key) for key, value in fields.items() if value is not None):
        # A side that is misspelt would be taken for doing nothing.
        if key not in _KEYS and get_close_matches(key.lower(), _KEYS, cutoff=0.8):
            raise unknown("key", key, _KEYS)
    sides = fields.get("chosen"), fields.get("rejected")
    require(any(side is not None for side in sides), "It has no decision on either side.")
    context = plain(fields.get("context"), "Its context")
    return Pair(context, *(_decision(side, fields.get("query"), model) for side in sides))


def _decision(fields: Any, query: Any, model: DialogueModel) -> Array:
    if fields is None:
        return NOTHING
    require(isinstance(fields, Mapping), 'A decision is an object such as {"action": "recall"}.')
    given = {key: value for key, value in fields.items() if value is not None}
    if (text := given.pop("text", None)) is None:
        return numeric_decision(given)
    require(isinstance(text, str) and isinstance(query or "", str), "A text or query is no text.")
    return numeric_decision(measured(text, query, model) | given)


def measured(text: str, query: str | None, model: DialogueModel) -> dict[str, Any]:
    """The features that a text has by itself, as a memory would measure them."""
    vector = model.embed([text])
    marked = as_flags(model.marks(USUAL_POLICY, [text], np.ones(1, bool)))
    (kinds,) = np.maximum(marked, model.sensitivities(vector))[:, : len(DETAILS)].clip(0, 1)
    if query:
        relevance = vector[0] @ model.embed([query], "query")[0]
    else:
        parts = sentences(text) or [text]
        relevance = model.salience(model.read(parts, model.embed(parts))).max()
    sensitivity = dict(zip(DETAILS, kinds.tolist(), strict=True))
    return {"relevance": float(np.clip(relevance, 0, 1)), "sensitivity": sensitivity}


def as_line(pair: Pair) -> str:
    sides = {"chosen": _fields(pair.chosen), "rejected": _fields(pair.rejected)}
    return json.dumps({"context": pair.context, **sides}) + "\n"


def _fields(side: Array) -> dict[str, Any] | None:
    if not side.any():
        return None
    action = side[:, 0].argmax()
    own = dict(zip(FEATURES[1:], side[action, 1:].round(4).tolist(), strict=True))
    own["consent"] = float(own["consent"] > 0)
    own["sensitivity"] = {kind: value for kind in DETAILS if (value := own.pop(kind))}
    return {"action": ACTIONS[action]} | {name: value for name, value in own.items() if value}
