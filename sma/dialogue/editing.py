"""Erasing, editing and pinning entries, with all that was made from them."""

from collections.abc import Iterable
from itertools import compress

import numpy as np

from sma.dialogue.attributes import attributes
from sma.dialogue.core import DialogueCore
from sma.dialogue.entities import drop_unmentioned, mention
from sma.dialogue.narratives import recompose
from sma.dialogue.privacy.marking import own_marks
from sma.dialogue.schema import ENDING, NARRATIVE, REPLY_GAP, SAME, SCENE_GAP, quote, statements
from sma.dialogue.statements import Said, relate_rows, state
from sma.dialogue.stores import Stores
from sma.dialogue.words import names, sentences, terms
from sma.errors import require
from sma.storage.labels import Vocabulary
from sma.storage.state import Array
from sma.storage.texts import text_bytes


def erase(stores: Stores, entries: Iterable[int]) -> None:
    """As if never said. A fact leaves its turns, and a narrative takes its turns with it."""
    core, nodes, turns, told, stories = stores.core, stores.nodes, [], [], []
    for entry in entries:
        if stores.kind[entry] == NARRATIVE:
            stories.append(stores.ids[entry])
            members = np.append(stores.bank["concept"], nodes["narrative"]) == stories[-1]
            turns += stores.turn[members].tolist()
        elif stores.kind[entry]:
            told += (stores.alike(entry) - len(stores.bank)).tolist()
        else:
            turns += _rewrite(core, int(stores.turn[entry]), stores.text(entry), "", 0)
    # A sentence that was said again just after a recall made no new statement.
    said = {(nodes["speaker"][row], quote(nodes, row)) for row in told}
    speakers, gone, changed = stores.column("speaker"), nodes["id"][told].tolist(), []
    for speaker, sentence in said:
        for entry in np.flatnonzero((speakers == speaker) & (stores.kind <= ENDING)).tolist():
            own = (
                stores.text(entry).partition("\n")[0] if stores.kind[entry] else stores.text(entry)
            )
            if sentence in own and sentence in (own, *sentences(own)):
                changed.append(int(stores.turn[entry]))
                gone += [stores.ids[entry]] * bool(stores.kind[entry])
                turns += _replace(core, changed[-1], sentence, "", 0)
    remove(core, turns, gone + stories, revive=True, changed=changed)


def edit(stores: Stores, entry: int, text: str) -> None:
    """A fact changes in its turns too. An edit can add marks, and never clears one."""
    core, bank, nodes, scope = stores.core, stores.bank, stores.nodes, stores.scope
    require(stores.kind[entry] <= ENDING, "A narrative is made from its turns: edit one of those.")
    alike = stores.alike(entry)
    marks = own_marks(core.mind, scope.policy, [text], np.ones(1, bool))
    refusal = max(scope.refusals(stores.marks[alike] | marks, stores.times[alike]))
    require(not refusal, f"The policy refuses that text: {refusal}.")
    core.require_room(0, core.vocabulary.nbytes, text_bytes(text))
    if not stores.kind[entry]:
        turn, before, after = (
            int(stores.turn[entry]),
            sentences(stores.text(entry)),
            sentences(text),
        )
        echoing = _rewrite(core, turn, stores.text(entry), text, marks[0])
        own = np.flatnonzero(nodes["episode"] == turn).tolist()
        lost = [nodes["id"][row] for row in own if quote(nodes, row) not in after]
        remove(core, echoing, lost, revive=True, changed=[turn])
        new = [Said(turn, part) for part in dict.fromkeys(after) if part not in before]
        if new and bank["users"][bank.rows(np.array(turn))]:
            _relate(core, state(core.mind, set(), core.context(), new))
        return

    line, ids, rows = " ".join(text.split()), stores.ids[alike], alike - len(bank)
    revived, edges, echoing = _revive(core, rows), core.graph.edges, []
    for row in rows.tolist():
        echoing += _replace(core, int(nodes["episode"][row]), quote(nodes, row), line, marks[0])
    edges.remove(
        np.isin(edges["source"], ids) | (edges["kind"] == SAME) & np.isin(edges["target"], ids)
    )
    nodes.set(
        rows, attributes=attributes(line), valid_until=np.nan, marks=nodes["marks"][rows] | marks
    )
    nodes.set_texts(rows, [line] * len(rows))
    nodes.write(rows, core.mind.embed([line] * len(rows)), core.graph.bits)
    mention(core.graph, ids, [names(line)] * len(rows))
    remove(core, echoing, [], revive=False, changed=nodes["episode"][rows].tolist())
    _relate(core, np.union1d(ids, revived))


def pin(stores: Stores, entries: Iterable[int], pinned: bool) -> None:
    """A turn's facts go with it."""
    core, bank, nodes, chosen = stores.core, stores.bank, stores.nodes, np.zeros_like(stores.known)
    for entry in entries:
        require(stores.kind[entry] <= ENDING, "A narrative cannot be pinned, but its turns can.")
        chosen[stores.alike(entry)] = True
    chosen |= np.isin(stores.home, np.flatnonzero(chosen))
    bank.set(np.flatnonzero(chosen[: len(bank)]), pinned=pinned)
    nodes.set(np.flatnonzero(chosen[len(bank) :]), pinned=pinned)
    core.require_room(0, core.vocabulary.nbytes)
    core.fit_budget()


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
    touched, story = [*turns, *changed], nodes["kind"] == NARRATIVE
    stories = [
        bank["concept"][np.isin(bank["id"], touched)],
        nodes["narrative"][gone | np.isin(nodes["episode"], touched)],
        nodes["id"][gone & story],
    ]
    told = np.flatnonzero(gone & ~story)
    revived = _revive(core, told) if revive else told[:0]
    core.graph.remove(nodes["id"][told])
    bank.remove(np.isin(bank["id"], turns))
    recompose(core.turns, core.context(), np.setdiff1d(np.concatenate(stories), 0))
    drop_unmentioned(core.graph)
    _drop_unused_speakers(core)
    _relate(core, revived)
    core.echoes.clear()


def _replace(core: DialogueCore, turn: int, old: str, text: str, marks: int) -> list[int]:
    """Put `text` in place of a sentence of a turn. Returns the turns that must go."""
    bank = core.bank
    whole = next((bank.text(r) or "" for r in np.flatnonzero(bank["id"] == turn).tolist()), old)
    rest, parts = whole, []
    for sentence in sentences(whole):
        gap, _, rest = rest.partition(sentence)
        parts += [gap, sentence] if sentence != old else [gap, text] * bool(text)
    # An edit may have joined the sentence to another.
    new = "".join(parts) if old in sentences(whole) else whole.replace(old, text)
    return _rewrite(core, turn, whole, new.strip(), marks)


def _rewrite(core: DialogueCore, turn: int, old: str, text: str, marks: int) -> list[int]:
    """Give a turn, which may be forgotten, a new text. Returns the turns that must go.

    Those are replies that repeat a word which it has lost, and with no text it and its own replies.
    """
    bank, nodes, rows = core.bank, core.graph.nodes, np.flatnonzero(core.bank["id"] == turn)
    # An LLM saw the whole turn when it worded each of its facts.
    own = np.flatnonzero(nodes["episode"] == turn)
    nodes.set_texts(own, [quote(nodes, row) for row in own.tolist()])
    nodes.write(own, nodes.vectors(own), core.graph.bits)
    lost, (replies, direct) = set(terms(old)) - set(terms(text)), _replies(core, turn)
    echoes = [r for r in replies if (direct and not text) or lost & set(terms(bank.text(r) or ""))]
    if text:
        bank.set_texts(rows, [text] * len(rows))
        bank.set(rows, marks=bank["marks"][rows] | marks)
        bank.write(rows, core.mind.embed([text] * len(rows)), core.settings.bits)
    return list(bank["id"][echoes + rows.tolist() * (not text)].tolist())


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


def _revive(core: DialogueCore, rows: Array) -> Array:
    """Undo the endings that these statements caused. Returns the ids of those revived."""
    nodes, until = core.graph.nodes, core.graph.nodes["valid_until"].copy()
    then = np.setdiff1d(np.flatnonzero(np.isin(until, nodes["valid_from"][rows])), rows)
    if not len(then):
        return then
    # Others may have been said at the same moment, so see which of them these would end again.
    nodes.set(then, valid_until=np.nan)
    relate_rows(core.mind, core.nodes, core.graph, then, rows)
    revived = then[~np.isnan(nodes["valid_until"][then])]
    until[revived] = np.nan
    differing = np.flatnonzero(~np.isclose(until, nodes["valid_until"], 0, 0, equal_nan=True))
    nodes.set(differing, valid_until=until[differing])
    return nodes["id"][revived]


def _relate(core: DialogueCore, ids: Array) -> None:
    if len(rows := np.flatnonzero(np.isin(core.graph.nodes["id"], ids))):
        relate_rows(core.mind, core.nodes, core.graph, rows, statements(core.graph.nodes))


def _drop_unused_speakers(core: DialogueCore) -> None:
    bank, nodes = core.bank, core.graph.nodes
    spoken = [(bank, np.arange(len(bank))), (nodes, statements(nodes))]
    numbers = np.concatenate([table["speaker"][rows] for table, rows in spoken])
    if not (used := np.isin(np.arange(len(core.vocabulary)), numbers)).all():
        core.vocabulary = Vocabulary(compress(core.vocabulary.labels, used))
        for table, rows in spoken:
            table.set(rows, speaker=(np.cumsum(used) - 1)[table["speaker"][rows]])
