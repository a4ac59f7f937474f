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
from sma.dialogue import reward
from sma.dialogue.marks import as_flags
from sma.dialogue.model import DialogueModel
from sma.dialogue.policy import shipped_policy
from sma.dialogue.privacy import DETAILS, FIRST_WORD_BIT, OWN, USUAL_POLICY, plain
from sma.dialogue.reward import ACTIONS, FEATURES, NOTHING, Pair, RewardModel
from sma.dialogue.text.words import sentences
from sma.dialogue.view import View
from sma.encoders.frozen import Remembering
from sma.encoders.intake import Intake
from sma.storage.state import Array

_SAME = 0.8  # The cosine from which one entry starts to repeat another.
_SERIOUS = 1.5  # Logits.
_OBJECTIONS = np.array([name not in ("bias", "relevance") for name in FEATURES])
_KEYS = ("context", "query", "chosen", "rejected")

Pairs = str | Path | Iterable[Mapping[str, Any]]


def recall_features(view: View, entries: Array, cosines: Array, history: bool = False) -> Array:
    """Features [n, features] of ranked entries, each of which may repeat one above it.

    Whoever asks for `history` wants the stale and the repeated too.
    """
    vectors, turns = view.index.vectors(entries), view.turn[entries]
    alike = np.tril(vectors @ vectors.T * (turns[:, None] != turns), -1)
    return _described(view, entries, cosines.clip(0, 1), alike, history)


def keep_features(view: View, entries: Array) -> Array:
    """With no query, relevance is the filter's salience, and any earlier turn may be repeated."""
    earlier = view.bank["id"] < view.turn[entries, None]
    alike = view.index.vectors(entries) @ view.index.turns["vector"].T * earlier
    return _described(view, entries, view.column("salience")[entries] / 255, alike, False)


def _described(view: View, entries: Array, relevance: Array, alike: Array, history: bool) -> Array:
    """`alike` [n, m] has the cosines to what each entry may repeat."""
    marks, stale, nearest = view.marks[entries], np.zeros(len(entries)), np.zeros(len(entries))
    if not history:
        doubted = np.array([bool(view.doubters(entry)) for entry in entries.tolist()])
        stale = np.maximum(~np.isnan(view.until[entries]), doubted / 2)
        nearest = alike.max(axis=1, initial=0)
    kinds = np.maximum(as_flags(marks), view.model.sensitivities(view.index.vectors(entries)))
    return reward.features(
        len(entries),
        kinds[:, : len(DETAILS)].clip(0, 1),
        relevance=relevance,
        staleness=stale,
        sensitivity=(marks >> FIRST_WORD_BIT > 0) * 1.0,
        consent=view.scope.consented(marks) * 1.0,
        redundancy=((nearest - _SAME) / (1 - _SAME)).clip(0, 1),
    )


def objections(view: View, entries: Array, cosines: Array, history: bool) -> tuple[Array, Array]:
    """What any reward model holds against recalling each entry, and whether that rules it out.

    It does when silence is preferred, and for a serious reason other than irrelevance.
    """
    if not view.model.reward:
        return np.zeros(len(entries)), np.zeros(len(entries), bool)
    weights = reward.weights_of(view.model.reward, "recall", view.scope.audience or OWN)
    parts = recall_features(view, entries, cosines, history) * weights
    against = -parts[:, _OBJECTIONS].sum(axis=1)
    return against, (against > _SERIOUS) & (parts.sum(axis=1) < 0)


def train_reward(pairs: Pairs, *, encoder: Any = "text", device: str = "auto") -> RewardModel:
    """Fit a reward model to pairs of a chosen and a rejected decision.

    Args:
        pairs: A JSON Lines file, or its objects. Each has a `context`, a `chosen` and a `rejected`
            decision, and perhaps a `query`.
        encoder: The text encoder, which is used only for decisions that give a `text`.
        device: Where the encoder runs.
    """
    return reward.fit(read_pairs(pairs, encoder, device))


def read_pairs(source: Pairs, encoder: Any, device: str) -> list[Pair]:
    intake = Intake(encoder, str(choose_device(device)))
    textual = intake.kind in ("text", "hashing", "own")
    require(textual, f"Pairs need the encoder text or hashing, or one of your own, not {encoder}.")
    model = DialogueModel(Remembering(intake.encoder), shipped_policy())
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        require(path.is_file(), f"There is no file at {path}.")
        sheet = read_sheet(path, {"context", "chosen", "rejected"}, None)
        places = (f"{path}, row {row}" for row in sheet.rows)
        rows: list[tuple[str, Any]] = list(zip(places, sheet.objects(), strict=True))
    else:
        rows = [(f"Pair {number}", fields) for number, fields in enumerate(source)]
    require(rows, "There are no pairs to learn from.")
    pairs = []
    for place, fields in rows:
        with located(place):
            pairs.append(_checked_pair(fields, model))
    return pairs


def _checked_pair(fields: Any, model: DialogueModel) -> Pair:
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
    if (text := given.pop("text", None)) is not None:
        textual = isinstance(text, str) and isinstance(query or "", str)
        require(textual, "A text or query is no text.")
        given = measured(text, query, model) | given
    return reward.numeric_decision(given)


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
    line: dict[str, Any] = {"context": pair.context, "chosen": None, "rejected": None}
    for name, side in (("chosen", pair.chosen), ("rejected", pair.rejected)):
        for action in np.flatnonzero(side.any(axis=1)):
            given = dict(zip(FEATURES[1:], side[action, 1:].round(4).tolist(), strict=True))
            given["consent"] = float(given["consent"] > 0)
            given["sensitivity"] = {kind: value for kind in DETAILS if (value := given.pop(kind))}
            line[name] = {"action": ACTIONS[action]} | {k: v for k, v in given.items() if v}
    return json.dumps(line) + "\n"
