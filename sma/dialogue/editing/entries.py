"""Erasing, editing and pinning entries, with all that was made from them."""

from collections.abc import Iterable

import numpy as np

from sma._utils.errors import require
from sma.dialogue.core import DialogueCore
from sma.dialogue.editing.removal import relate_again, remove, revive_ended
from sma.dialogue.editing.rewriting import replace_sentence, rewrite
from sma.dialogue.privacy.scope import binding
from sma.dialogue.rules.statements import Distil, Said, add_statements
from sma.dialogue.schema import ENDING, NARRATIVE, REVISES, SAME, quote
from sma.dialogue.state.entities import mention
from sma.dialogue.state.view import View
from sma.dialogue.text.claims import finder
from sma.dialogue.text.words import names, sentences
from sma.storage.state import Array
from sma.storage.texts import text_bytes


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
    still = {*after, *sentences(text)}  # The first release quoted whole sentences.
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
