"""Erasing, editing and pinning entries, with all that was made from them."""

from collections.abc import Iterable
from itertools import compress

import numpy as np

from sma._utils.errors import require
from sma.dialogue.core import DialogueCore
from sma.dialogue.privacy import binding
from sma.dialogue.rules.narratives import Settle, centre_of, headline, main_characters
from sma.dialogue.rules.revision import Relate, relate_rows
from sma.dialogue.rules.statements import Distil, Said, add_statements
from sma.dialogue.schema import (
    ENDING,
    NARRATIVE,
    REPLY_GAP,
    REVISES,
    SAME,
    SCENE_GAP,
    drop_unmentioned,
    earliest_expiry,
    mention,
    quote,
    statements,
)
from sma.dialogue.text.claims import finder
from sma.dialogue.text.words import names, sentences, terms
from sma.dialogue.view import View
from sma.storage.labels import Vocabulary
from sma.storage.state import Array
from sma.storage.texts import text_bytes


def remove(
    core: DialogueCore,
    turns: Iterable[int],
    others: Iterable[int],
    revive: bool,
    changed: Iterable[int] = (),
) -> None:
    """Remove turns with their statements, and the `others`, which are ids of nodes.

    A narrative that held any of them, or a `changed` turn, is made again from the rest. With
    `revive`, what they had ended is judged again.
    """
    bank, nodes, turns, others = core.bank, core.graph.nodes, list(turns), list(others)
    gone = np.isin(nodes["episode"], turns) | np.isin(nodes["id"], others)
    touched, narrative = [*turns, *changed], nodes["kind"] == NARRATIVE
    narratives = [
        bank["concept"][np.isin(bank["id"], touched)],
        nodes["narrative"][gone | np.isin(nodes["episode"], touched)],
        nodes["id"][gone & narrative],
    ]
    stated = np.flatnonzero(gone & ~narrative)
    revived = revive_ended(core, stated) if revive else stated[:0]
    core.graph.remove(nodes["id"][stated])
    bank.remove(np.isin(bank["id"], turns))
    _recompose(core, np.setdiff1d(np.concatenate(narratives), 0))
    drop_unmentioned(core.graph)
    _drop_unused_speakers(core)
    relate_again(core, revived)


def revive_ended(core: DialogueCore, rows: Array) -> Array:
    """Undo the endings that these statements caused. Returns the ids of those revived."""
    nodes, until = core.graph.nodes, core.graph.nodes["valid_until"].copy()
    then = np.setdiff1d(np.flatnonzero(np.isin(until, nodes["valid_from"][rows])), rows)
    if not len(then):
        return then
    # Others may have been said at the same moment, so see which of them these would end again.
    nodes.set(then, valid_until=np.nan)
    relate(core, then, rows)
    revived = then[~np.isnan(nodes["valid_until"][then])]
    until[revived] = np.nan
    differing = np.flatnonzero(~np.isclose(until, nodes["valid_until"], 0, 0, equal_nan=True))
    nodes.set(differing, valid_until=until[differing])
    return nodes["id"][revived]


def relate_again(core: DialogueCore, ids: Array) -> None:
    if len(rows := np.flatnonzero(np.isin(core.graph.nodes["id"], ids))):
        relate(core, rows, statements(core.graph.nodes))


def relate(core: DialogueCore, new: Array, rows: Array) -> None:
    """As the memory's own rule would, if it has that rule."""
    if rule := core.rule(Relate):
        relate_rows(core.context(), rule, new, rows)


def _recompose(core: DialogueCore, ids: Array) -> None:
    """Make these narratives again from the turns that they still have, or else remove them."""
    bank, graph, nodes = core.bank, core.graph, core.graph.nodes
    turns, most = core.index.turns, (core.rule(Settle) or Settle()).characters
    empty = np.setdiff1d(ids, bank["concept"])
    nodes.set(np.flatnonzero(np.isin(nodes["narrative"], empty)), narrative=0)
    graph.remove(empty)
    graph.edges.remove(np.isin(graph.edges["source"], ids))
    for narrative in np.setdiff1d(ids, empty)[:, None]:
        row, rows = nodes.rows(narrative), bank.members(narrative)
        nodes.set(
            row,
            turns=len(rows),
            expires=earliest_expiry(*bank["expires"][rows]),
            count=len(np.unique(bank["scene"][rows])),
            marks=np.bitwise_or.reduce(bank["marks"][rows]),
            valid_from=bank["time"][rows].min(),
            active=bank["time"][rows].max(),
        )
        nodes.set_texts(row, [headline(bank, nodes, core.index, rows)])
        nodes.write(row, centre_of(bank, turns, rows)[None], graph.bits)
        mention(graph, narrative, [main_characters(bank, rows, most)])


def _drop_unused_speakers(core: DialogueCore) -> None:
    bank, nodes = core.bank, core.graph.nodes
    spoken = [(bank, np.arange(len(bank))), (nodes, statements(nodes))]
    numbers = np.concatenate([table["speaker"][rows] for table, rows in spoken])
    if not (used := np.isin(np.arange(len(core.vocabulary)), numbers)).all():
        core.vocabulary = Vocabulary(compress(core.vocabulary.labels, used))
        for table, rows in spoken:
            table.set(rows, speaker=(np.cumsum(used) - 1)[table["speaker"][rows]])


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


def erase(core: DialogueCore, view: View, entries: Iterable[int]) -> None:
    """As if never said. A fact leaves its turns, and a narrative takes its turns with it."""
    nodes, turns, stated, narratives = view.nodes, [], [], []
    for entry in entries:
        if view.kind[entry] == NARRATIVE:
            narratives.append(view.ids[entry])
            members = np.append(view.bank["concept"], nodes["narrative"]) == narratives[-1]
            turns += view.turn[members].tolist()
        elif view.kind[entry]:
            stated += (view.alike(entry) - len(view.bank)).tolist()
        else:
            turns += rewrite(core, int(view.turn[entry]), view.text(entry), "", 0)
    gone, changed = nodes["id"][stated].tolist(), []
    for speaker, sentence in {(int(nodes["speaker"][row]), quote(nodes, row)) for row in stated}:
        saying = _saying(core, view, speaker, sentence)
        gone += view.ids[saying[view.kind[saying] > 0]].tolist()
        for turn in np.unique(view.turn[saying]).tolist():
            changed.append(turn)
            turns += replace_sentence(core, turn, sentence, "", 0)
    remove(core, turns, gone + narratives, revive=True, changed=changed)


def _saying(core: DialogueCore, view: View, speaker: int, sentence: str) -> Array:
    """Turns are searched too, since what is said again just after a recall makes no statement."""
    found, own = [], (view.column("speaker") == speaker) & (view.kind <= ENDING)
    pattern = finder(sentence)
    for entry in np.flatnonzero(own).tolist():
        text = quote(view.nodes, entry - len(view.bank)) if view.kind[entry] else view.text(entry)
        if pattern.search(text) and sentence in (text, *sentences(text), *core.model.claims(text)):
            found.append(entry)
    return np.array(found, dtype=int)


def edit(core: DialogueCore, view: View, entry: int, text: str) -> None:
    """An edit can add marks, and never clears one."""
    scope, alike = view.scope, view.alike(entry)
    require(view.kind[entry] <= ENDING, "A narrative is made from its turns: edit one of those.")
    (marks,) = core.model.marks(scope.policy, [text], np.ones(1, bool))
    refusal = max(scope.refusals(binding(view.marks[alike]) | marks, view.times[alike]))
    require(not refusal, f"The policy refuses that text: {refusal}.")
    core.require_room(0, core.vocabulary.nbytes, text_bytes(text))
    if view.kind[entry]:
        _edit_statements(core, alike - len(view.bank), " ".join(text.split()), marks)
    else:
        _edit_turn(core, entry, text, marks)


def _edit_turn(core: DialogueCore, row: int, text: str, marks: int) -> None:
    """Sentences that it has lost take their facts along, and new ones may give some."""
    bank, nodes = core.bank, core.graph.nodes
    turn, old, by_user = int(bank["id"][row]), bank.text(row) or "", bool(bank["users"][row])
    before, after = map(core.model.claims, (old, text))
    still = {*after, *sentences(text)}  # A statement of format 1 quotes a whole sentence.
    replies = rewrite(core, turn, old, text, marks)
    own = np.flatnonzero(nodes["episode"] == turn).tolist()
    lost = {nodes["id"][node]: said for node in own if (said := quote(nodes, node)) not in still}
    new = [Said(turn, c) for c in after if c not in before or any(c in s for s in lost.values())]
    remove(core, replies, lost, revive=True, changed=[turn])
    if by_user and new and (rule := core.rule(Distil)):
        relate_again(core, add_statements(core.context(), new, rule.threshold))


def _edit_statements(core: DialogueCore, rows: Array, line: str, marks: int) -> None:
    """They change in their turns too."""
    nodes, edges = core.graph.nodes, core.graph.edges
    ids, turns, revived = (
        nodes["id"][rows],
        nodes["episode"][rows].tolist(),
        revive_ended(core, rows),
    )
    replies = []
    for row, turn in zip(rows.tolist(), turns, strict=True):
        replies += replace_sentence(core, turn, quote(nodes, row), line, marks)
    judged = np.isin(edges["kind"], (SAME, REVISES)) & np.isin(edges["target"], ids)
    edges.remove(np.isin(edges["source"], ids) | judged)
    nodes.set(rows, valid_until=np.nan)
    nodes.set(rows, marks=nodes["marks"][rows] | marks)
    nodes.set_texts(rows, [line] * len(rows))
    nodes.write(rows, core.model.embed([line] * len(rows)), core.graph.bits)
    mention(core.graph, ids, [names(line)] * len(rows))
    remove(core, replies, [], revive=False, changed=turns)
    relate_again(core, np.union1d(ids, revived))


def pin(core: DialogueCore, view: View, entries: Iterable[int], pinned: bool) -> None:
    """A turn's facts go with it."""
    bank, nodes, chosen = view.bank, view.nodes, np.zeros_like(view.known)
    for entry in entries:
        require(view.kind[entry] <= ENDING, "A narrative cannot be pinned, but its turns can.")
        chosen[view.alike(entry)] = True
    chosen |= np.isin(view.turn_entry, np.flatnonzero(chosen))
    bank.set(np.flatnonzero(chosen[: len(bank)]), pinned=pinned)
    nodes.set(np.flatnonzero(chosen[len(bank) :]), pinned=pinned)
    core.require_room(0, core.vocabulary.nbytes)
    core.fit_budget()
