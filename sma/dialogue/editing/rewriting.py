"""Changing the text of a turn, and finding the replies that repeat what it said."""

import numpy as np

from sma.dialogue.core import DialogueCore
from sma.dialogue.schema import REPLY_GAP, SCENE_GAP, quote
from sma.dialogue.text.claims import finder
from sma.dialogue.text.words import sentences, terms


def replace_sentence(core: DialogueCore, turn: int, old: str, text: str, marks: int) -> list[int]:
    """Put `text` in place of a sentence of a turn. Returns the turns that must go."""
    bank = core.bank
    whole = next((bank.text(r) or "" for r in np.flatnonzero(bank["id"] == turn).tolist()), old)
    rest, parts = whole, []
    for sentence in sentences(whole):
        gap, _, rest = rest.partition(sentence)
        parts += [gap, sentence] if sentence != old else [gap, text] * bool(text)
    # A claim may be a part of a sentence, or run over a line's end.
    new = "".join(parts) if old in sentences(whole) else finder(old).sub(lambda _: text, whole)
    return rewrite(core, turn, whole, new.strip(), marks)


def rewrite(core: DialogueCore, turn: int, old: str, text: str, marks: int) -> list[int]:
    """Give a turn, which may be forgotten, a new text. Returns the turns that must go.

    Those are replies that repeat a word which it has lost, and with no text it and its own replies.
    """
    bank, nodes, rows = core.bank, core.graph.nodes, np.flatnonzero(core.bank["id"] == turn)
    # An LLM saw the whole turn when it worded each of its facts.
    own = np.flatnonzero(nodes["episode"] == turn)
    nodes.set_texts(own, [quote(nodes, row) for row in own.tolist()])
    nodes.write(own, nodes.vectors(own), core.graph.bits)
    lost, (replies, direct) = set(terms(old)) - set(terms(text)), _replies(core, turn)
    repeating = [
        r for r in replies if (direct and not text) or lost & set(terms(bank.text(r) or ""))
    ]
    if text:
        bank.set_texts(rows, [text] * len(rows))
        bank.set(rows, marks=bank["marks"][rows] | marks)
        vectors = core.model.embed_turns([text] * len(rows), bank["users"][rows])
        bank.write(rows, vectors, core.settings.bits)
    return list(bank["id"][repeating + rows.tolist() * (not text)].tolist())


def _replies(core: DialogueCore, turn: int) -> tuple[list[int], bool]:
    """The rows of what assistants and tools next said, and whether no user spoke in between."""
    bank, nodes, times = core.bank, core.graph.nodes, core.bank["time"]
    spoken = times[(bank["id"] == turn) & bank["users"]]
    if not (said := [*spoken, *nodes["valid_from"][nodes["episode"] == turn]]):
        return [], True
    rows = np.flatnonzero((times > said[0]) | (times == said[0]) & (bank["id"] > turn))
    replies: list[int] = []
    last, direct = said[0], True
    for row in rows[times[rows].argsort(kind="stable")].tolist():
        user = bank["users"][row]
        if (user and replies) or times[row] - last > (SCENE_GAP if user or replies else REPLY_GAP):
            break
        replies += [row] * (not user)
        last, direct = times[row], direct and not user
    return replies, direct
