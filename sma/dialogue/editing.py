"""Erasing, editing, pinning and marking entries, with all that was made from them."""

from collections.abc import Callable, Iterable
from itertools import compress

import numpy as np

from sma._utils.errors import require
from sma.dialogue import privacy, schema
from sma.dialogue.core import DialogueCore
from sma.dialogue.marks import Thread, marks_of, passed_on
from sma.dialogue.rules.narratives import Settle, recompose
from sma.dialogue.rules.statements import Distil, Relate
from sma.dialogue.schema import ENDING, NARRATIVE, REPLY_GAP, SCENE_GAP, quote, rows_with
from sma.dialogue.text.words import finder, names, sentences, terms
from sma.dialogue.view import View
from sma.storage.state import Array, Vocabulary
from sma.storage.table import text_bytes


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
    bank, nodes, turns = core.bank, core.graph.nodes, list(turns)
    gone = np.isin(nodes["episode"], turns) | np.isin(nodes["id"], list(others))
    touched, is_narrative = [*turns, *changed], nodes["kind"] == NARRATIVE
    narratives = [bank["concept"][rows_with(bank, "id", touched)], nodes["id"][gone & is_narrative]]
    narratives.append(nodes["narrative"][gone | np.isin(nodes["episode"], touched)])
    stated = np.flatnonzero(gone & ~is_narrative)
    revived = _revive(core, stated) if revive else stated[:0]
    core.graph.remove(nodes["id"][stated])
    bank.remove(np.isin(bank["id"], turns))
    recompose(core.context(), np.setdiff1d(np.hstack(narratives), 0), core.rule(Settle))
    schema.drop_unmentioned(core.graph)

    # A speaker's name goes with the last that they said.
    spoken = [(bank, np.arange(len(bank))), (nodes, schema.statements(nodes))]
    numbers = np.concatenate([table["speaker"][rows] for table, rows in spoken])
    if not (used := np.isin(np.arange(len(core.vocabulary)), numbers)).all():
        core.vocabulary = Vocabulary(compress(core.vocabulary.labels, used))
        for table, rows in spoken:
            table.set(rows, speaker=(np.cumsum(used) - 1)[table["speaker"][rows]])
    _relate_again(core, revived)


def _revive(core: DialogueCore, rows: Array) -> Array:
    """Undo the endings that these statements caused. Returns the ids of those revived."""
    nodes, until = core.graph.nodes, core.graph.nodes["valid_until"].copy()
    ended = np.setdiff1d(rows_with(nodes, "valid_until", nodes["valid_from"][rows]), rows)
    if not len(ended):
        return ended
    # Others may have been said at the same moment, so see which of them these would end again.
    nodes.set(ended, valid_until=np.nan)
    relate(core, ended, rows)
    revived = ended[~np.isnan(nodes["valid_until"][ended])]
    until[revived] = np.nan
    differing = np.flatnonzero(~np.isclose(until, nodes["valid_until"], 0, 0, equal_nan=True))
    nodes.set(differing, valid_until=until[differing])
    return np.asarray(nodes["id"][revived])


def _relate_again(core: DialogueCore, ids: Array) -> None:
    relate(core, rows_with(core.graph.nodes, "id", ids), schema.statements(core.graph.nodes))


def relate(core: DialogueCore, new: Array, rows: Array) -> None:
    """As the memory's own rule would, if it has that rule."""
    if rule := core.rule(Relate):
        rule.between(core.context(), new, rows)


def replace_sentence(
    core: DialogueCore, turn: int, old: str, new: str = "", marks: int = 0
) -> list[int]:
    """Put `new` in place of a sentence of a turn. Returns the turns that must go."""
    whole = "".join(core.bank.texts(rows_with(core.bank, "id", turn))) or old
    rest, parts = whole, []
    for sentence in sentences(whole):
        gap, _, rest = rest.partition(sentence)
        if sentence != old or new:
            parts += [gap, new if sentence == old else sentence]
    # A claim may be a part of a sentence, or run over a line's end.
    text = "".join(parts) if old in sentences(whole) else finder(old).sub(lambda _: new, whole)
    return rewrite(core, turn, whole, text.strip(), marks)


def rewrite(core: DialogueCore, turn: int, old: str, new: str = "", marks: int = 0) -> list[int]:
    """Give a turn, which may be forgotten, a new text. Returns the turns that must go.

    Those are replies that repeat a word which it has lost, and with no text it and its own replies.
    """
    bank, nodes = core.bank, core.graph.nodes
    rows, stated = rows_with(bank, "id", turn), rows_with(nodes, "episode", turn)
    # An LLM saw the whole turn when it worded each of its facts.
    nodes.set_texts(stated, [quote(nodes, row) for row in stated.tolist()])
    nodes.write(stated, nodes.vectors(stated), core.graph.bits)
    lost, (replies, direct) = set(terms(old)) - set(terms(new)), _replies(core, turn)
    if new or not direct:
        replies = [row for row in replies if lost & set(terms(bank.text(row) or ""))]
    if not new:
        return list(bank["id"][replies + rows.tolist()].tolist())
    bank.set_texts(rows, [new] * len(rows))
    bank.set(rows, marks=bank["marks"][rows] | marks)
    vectors = core.model.embed_turns([new] * len(rows), bank["users"][rows])
    bank.write(rows, vectors, core.settings.bits)
    return list(bank["id"][replies].tolist())


def _replies(core: DialogueCore, turn: int) -> tuple[list[int], bool]:
    """The rows of what assistants and tools next said, and whether no user spoke in between."""
    bank, nodes, times = core.bank, core.graph.nodes, core.bank["time"]
    spoken = times[(bank["id"] == turn) & bank["users"]]
    if not (said := [*spoken, *nodes["valid_from"][nodes["episode"] == turn]]):
        return [], True
    rows = np.flatnonzero((times > said[0]) | (times == said[0]) & (bank["id"] > turn))
    replies, last, direct = list[int](), said[0], True
    for row in rows[times[rows].argsort(kind="stable")].tolist():
        user = bank["users"][row]
        if (user and replies) or times[row] - last > (SCENE_GAP if user or replies else REPLY_GAP):
            break
        replies += [] if user else [row]
        last, direct = times[row], direct and not user
    return replies, direct


def erase(core: DialogueCore, view: View, entries: Iterable[int]) -> None:
    """As if never said. A fact leaves its turns, and a narrative takes its turns with it."""
    speakers, turns, nodes, changed = view.column("speaker"), [], [], []
    facts = set()  # Their speakers and quotes.
    for entry in entries:
        if view.kind[entry] == NARRATIVE:
            nodes.append(view.ids[entry])
            members = np.append(view.bank["concept"], view.nodes["narrative"]) == view.ids[entry]
            turns += view.turn[members].tolist()
        elif view.kind[entry]:
            nodes += view.ids[view.alike(entry)].tolist()
            facts |= {(int(speakers[each]), view.quote(each)) for each in view.alike(entry)}
        else:
            turns += rewrite(core, view.turn[entry], view.text(entry))
    for speaker, claim in facts:
        # Turns are searched too, since what is said again just after a recall makes no statement.
        pattern, saying = finder(claim), set()
        for entry in np.flatnonzero((speakers == speaker) & (view.kind <= ENDING)).tolist():
            text = view.quote(entry)
            if pattern.search(text) and claim in (text, *sentences(text), *core.model.claims(text)):
                saying.add(view.turn[entry])
                nodes += [view.ids[entry]] if view.kind[entry] else []
        for turn in sorted(saying):
            changed.append(turn)
            turns += replace_sentence(core, turn, claim)
    remove(core, turns, nodes, revive=True, changed=changed)


def edit(core: DialogueCore, view: View, entry: int, text: str) -> None:
    """An edit can add marks, and never clears one."""
    scope, alike = view.scope, view.alike(entry)
    require(view.kind[entry] <= ENDING, "A narrative is made from its turns: edit one of those.")
    (marks,) = core.model.marks(scope.policy, [text], np.ones(1, bool))
    refusal = max(scope.refusals(privacy.binding(view.marks[alike]) | marks, view.times[alike]))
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
    kept = {*after, *sentences(text)}  # A statement of format 1 quotes a whole sentence.
    replies = rewrite(core, turn, old, text, marks)
    quotes = {nodes["id"][node]: quote(nodes, node) for node in rows_with(nodes, "episode", turn)}
    lost = {node: said for node, said in quotes.items() if said not in kept}
    new = [c for c in after if c not in before or any(c in said for said in lost.values())]
    remove(core, replies, lost, revive=True, changed=[turn])
    if by_user and new and (rule := core.rule(Distil)):
        _relate_again(core, rule.state(core.context(), [turn] * len(new), new))


def _edit_statements(core: DialogueCore, rows: Array, line: str, marks: int) -> None:
    """They change in their turns too."""
    nodes, edges = core.graph.nodes, core.graph.edges
    ids, turns = nodes["id"][rows], nodes["episode"][rows].tolist()
    revived, replies = _revive(core, rows), []
    for row, turn in zip(rows.tolist(), turns, strict=True):
        replies += replace_sentence(core, turn, quote(nodes, row), line, marks)
    judged = np.isin(edges["kind"], (schema.SAME, schema.REVISES)) & np.isin(edges["target"], ids)
    edges.remove(np.isin(edges["source"], ids) | judged)
    nodes.set(rows, valid_until=np.nan, marks=nodes["marks"][rows] | marks)
    nodes.set_texts(rows, [line] * len(rows))
    nodes.write(rows, core.model.embed([line] * len(rows)), core.graph.bits)
    schema.mention(core.graph, ids, [names(line)] * len(rows))
    remove(core, replies, [], revive=False, changed=turns)
    _relate_again(core, np.union1d(ids, revived))


def pin(view: View, entries: Iterable[int], pinned: bool) -> None:
    """A turn's facts go with it."""
    turns, chosen = len(view.bank), np.zeros_like(view.known)
    for entry in entries:
        require(view.kind[entry] <= ENDING, "A narrative cannot be pinned, but its turns can.")
        chosen[view.alike(entry)] = True
    chosen |= np.isin(view.turn_entry, np.flatnonzero(chosen))
    view.bank.set(np.flatnonzero(chosen[:turns]), pinned=pinned)
    view.nodes.set(np.flatnonzero(chosen[turns:]), pinned=pinned)


def mark_again(core: DialogueCore, old: privacy.PrivacyPolicy, new: privacy.PrivacyPolicy) -> None:
    """For a new policy. The marks of categories that have lost no word stand."""

    def carried(marks: Array) -> Array:
        kept = marks & privacy.BUILT_IN_BITS
        for name in old.word_bits.keys() & new.word_bits.keys():
            if set(old.categories[name].words) <= set(new.categories[name].words):
                kept |= (marks & old.word_bits[name] > 0) * new.word_bits[name]
        return np.asarray(kept)

    texts = (table.texts(np.arange(len(table))) for table in (core.bank, core.graph.nodes))
    _mark(core, carried, *map(new.worded, texts))
    core.fit_budget()


def mark_background(core: DialogueCore) -> None:
    """For a file that knew only the `DETAILS`, with the words' bits just after theirs."""

    def widened(marks: Array) -> Array:
        words, details = np.divmod(marks, 2 ** len(privacy.DETAILS))
        return np.asarray(details | words << privacy.FIRST_WORD_BIT)

    bank, nodes, late = core.bank, core.graph.nodes, []
    for table, index in ((bank, core.index.turns), (nodes, core.index.nodes)):
        chances = core.model.sensitivities(index["vector"])  # No text is encoded again.
        marks = marks_of(table.texts(np.arange(len(table))), chances) & privacy.BACKGROUND_BITS
        late.append(marks | (marks > 0) * privacy.LATE)
    turn_marks, node_marks = late
    node_marks[nodes["kind"] > ENDING] = 0
    # One sentence may stand out where its whole turn does not.
    held = rows_with(nodes, "episode", bank["id"])
    np.bitwise_or.at(turn_marks, bank.rows(nodes["episode"][held]), node_marks[held])
    _mark(core, widened, turn_marks, node_marks)


def _mark(
    core: DialogueCore, convert: Callable[[Array], Array], turn_marks: Array, node_marks: Array
) -> None:
    """Convert the old marks, and add these. A node has the marks of all its turns."""
    bank, nodes = core.bank, core.graph.nodes
    told, asked = convert(np.array([core.thread.told, core.thread.asked])).tolist()
    core.thread = core.thread._replace(told=told, asked=asked)
    texts = bank.texts(np.arange(len(bank)))
    turn_marks, _ = passed_on(turn_marks, texts, bank["users"], bank["time"], Thread())
    bank.set(slice(None), marks=convert(bank["marks"]) | turn_marks)
    marks = convert(nodes["marks"]) | node_marks * (nodes["kind"] <= NARRATIVE)
    held, bound = rows_with(nodes, "episode", bank["id"]), bank["concept"] > 0
    marks[held] |= bank["marks"][bank.rows(nodes["episode"][held])]
    np.bitwise_or.at(marks, nodes.rows(bank["concept"][bound]), bank["marks"][bound])
    nodes.set(slice(None), marks=marks)
