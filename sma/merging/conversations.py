"""Merging the conversation memories of files, owner by owner."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from sma._utils.errors import plural, require
from sma.dialogue import schema
from sma.dialogue.core import DialogueCore, numbered
from sma.dialogue.echoes import leave_out
from sma.dialogue.editing import relate, remove
from sma.dialogue.memory import ConversationMemory, store_of
from sma.dialogue.privacy import USUAL_POLICY
from sma.dialogue.schema import ENDING, NARRATIVE, entity_ids, quote, statements
from sma.dialogue.store import ADDED, FULL, Store, StoredCore
from sma.dialogue.view import as_item
from sma.merging.report import Conflict, Job, Merged, by_time, require_one_encoder
from sma.storage.database import COMMON
from sma.storage.state import Array

_CONSENT = {True: "consent to {}", False: "no consent to {}"}
_AT_ONCE = 256  # Statements that are related to the other side's in one step.


def merge_conversations(job: Job) -> None:
    with ExitStack() as stack:
        stores = {}
        for name, opening in job.sources.items():
            stores[name] = store = store_of(stack.enter_context(ConversationMemory(**opening)))
            stack.enter_context(store.reading())  # As it stands now, whatever is written meanwhile.
            if job.semantic_only and store.database.owners():
                job.report.notes.append(f"{name}: left out its conversations, which are all text.")
        if not job.semantic_only:
            out = store_of(stack.enter_context(ConversationMemory(**job.out)))
            out.ledger.erasures.inherit([store.ledger.erasures for store in stores.values()])
            _merge_stores(job, out, stores)


def _merge_stores(job: Job, out: Store, stores: dict[str, Store]) -> None:
    policies = {name: store.ledger.policy() for name, store in stores.items()}
    binding = [n for n in stores if policies[n] != USUAL_POLICY or stores[n].database.owners()]
    if not binding and not any(store.ledger.events(None, 0) for store in stores.values()):
        return
    for name in binding:
        differ = f"{binding[0]} and {name} have different privacy policies: set one in both."
        require(policies[name] == policies[binding[0]], differ)
    with out.writing():
        out.ledger.set_policy(policies[binding[0]] if binding else USUAL_POLICY)
        out.ledger.inherit([store.ledger for store in stores.values()])
        _merge_consents(out, stores, job.report)
        for owner in sorted({owner for store in stores.values() for owner in store.owners()}):
            if held := _unerased(stores, owner, job.report.notes):
                _merge_owner(job, out, owner, held)
            for store in (out, *stores.values()):
                store.release(owner)
        if refused := sum(out.enforce(owner).total() for owner in out.owners()):
            job.report.notes.append(f"The policy let go of {plural(refused, 'item')}.")
    users = plural(len(out.database.owners()), "user")
    job.report.notes.append(f"It holds the conversations of {users}.")


def _merge_consents(out: Store, stores: dict[str, Store], report: Merged) -> None:
    latest: dict[tuple[str, str], tuple[float, bool, str]] = {}
    rows = [(name, row) for name, store in stores.items() for row in store.ledger.all_consents()]
    for name, (user, category, given, time) in sorted(rows, key=lambda each: each[1][3]):
        if time <= _erased_at(stores, name, user):
            continue
        then, before, source = latest.get((user, category), (time, given, name))
        if before != given:
            kept, lost = (_CONSENT[bool(each)].format(category) for each in (given, before))
            report.conflicts.append(Conflict(user, kept, name, lost, source, by_time(time, then)))
        latest[user, category] = time, given, name
        out.ledger.set_consent(user, category, given, time)


def _erased_at(stores: dict[str, Store], name: str, user: str) -> float:
    """When the user was last erased, if this file has yet to learn of it; or else 0."""
    latest = max(store.ledger.erased_at(user) for store in stores.values())
    return latest * (latest > stores[name].ledger.erased_at(user))


def _unerased(stores: dict[str, Store], owner: str, notes: list[str]) -> dict[str, StoredCore]:
    """Each file's memory of this owner, without the users and messages that another has erased."""
    cores = {name: core for name, store in stores.items() if (core := store.core(owner))}
    speakers = {user for core in cores.values() for user in core.speakers}
    users = sorted(speakers) if owner == COMMON else [owner]
    held = {name: stores[name].stored(owner) for name in cores}
    for name, core in cores.items():
        core.count_uses(stores[name].ledger.uses(owner))
        for user in core.speakers if owner == COMMON else users:
            if erased_at := _erased_at(stores, name, user):
                _erase_until(stores[name], core, user, erased_at)
                note = f"{name}: left out what {user} said before another file erased them."
                notes += [] if note in notes else [note]
                if user == owner and not len(core.bank) + len(core.graph.nodes):
                    del held[name]
    for user in users:
        erased = {name: store.ledger.erasures.of(user) for name, store in stores.items()}
        for name, count in leave_out(dict.fromkeys(stores) | cores, user, erased).items():
            what = f"{plural(count, 'message')} of {user}"
            notes.append(f"{name}: left out {what} that another file had erased or edited.")
    return held


def _erase_until(store: Store, core: DialogueCore, user: str, time: float) -> None:
    """Remove what the user had stored by this `time`, and all narratives."""
    events, view = store.ledger.events(user, time), core.visible()
    later = {item for e in events if (e.action, e.reason) == ("stored", ADDED) for item in e.items}
    earlier = view.by(user) & (view.kind <= ENDING)
    earlier &= np.array([view.name(entry) not in later for entry in range(len(earlier))], bool)
    turn, narratives = view.kind == 0, view.ids[view.kind == NARRATIVE]
    remove(core, view.ids[earlier & turn], [*view.ids[earlier & ~turn], *narratives], revive=False)


def _merge_owner(job: Job, out: Store, owner: str, held: dict[str, StoredCore]) -> None:
    names, (first, *others) = list(held), held.values()
    user = None if owner == COMMON else owner
    intakes = {name: stored.intake for name, stored in held.items()}
    require_one_encoder(intakes, f" for {user or 'the common memory'}")
    with out.changing(owner, user, "a merge", FULL) as merged:
        core = merged.copy(first, job.budget_for([stored.budget for stored in held.values()]))
        nodes, shifts = core.graph.nodes, []
        for other in others:
            shifts.append(nodes.last_id)
            revisions, view = _absorb(core, other.opened()), core.visible()
            for rows in revisions:
                lost, kept = (as_item(view, len(core.bank) + row) for row in rows)
                lost_from, kept_from = (names[bisect_left(shifts, nodes["id"][r])] for r in rows)
                reason = by_time(kept.time.timestamp(), lost.time.timestamp())
                reason += "" if lost.until else ", but the other still shows as possibly outdated"
                about = user or f"{lost.name}, in the common memory"
                conflict = Conflict(about, kept.text, kept_from, lost.text, lost_from, reason)
                job.report.conflicts.append(conflict)
        core.require_room(0, core.vocabulary.nbytes)
        core.consolidate()


def _absorb(core: DialogueCore, other: DialogueCore) -> list[tuple[int, int]]:
    """Add all that `other` holds and this lacks. Its ids rise by this one's `last_id`s.

    Returns the rows of each statement that one from the other side has revised, and of that one.
    """
    bank, nodes, theirs = core.bank, core.graph.nodes, other.graph.nodes
    turn_shift, shift, known = bank.last_id, nodes.last_id, entity_ids(core.graph)
    core.vocabulary = core.vocabulary.extended(other.vocabulary.labels)
    speakers = np.append(core.vocabulary.numbers(other.vocabulary.labels), 0)
    links = theirs.shifted(episode=turn_shift, narrative=shift)
    core.graph.extend(other.graph, speaker=speakers[theirs["speaker"]], **links)
    links = other.bank.shifted(scene=turn_shift, concept=shift)
    bank.extend(other.bank, speaker=speakers[other.bank["speaker"]], **links)
    bank.consolidated_id = bank.last_id
    same = {node + shift: known[n] for n, node in entity_ids(other.graph).items() if n in known}
    core.graph.edges.set(slice(None), target=_renamed(core.graph.edges["target"], same))
    _drop_copies(core, turn_shift, shift)

    rows, held, linked = statements(nodes), np.isnan(nodes["valid_until"]), _revisions(core)
    old, new = rows[nodes["id"][rows] <= shift], rows[nodes["id"][rows] > shift]
    for start in range(0, len(new) * bool(len(old)), _AT_ONCE):
        relate(core, new[start : start + _AT_ONCE], old)
    return [pair for pair in sorted(_revisions(core) - linked) if held[pair[0]]]


def _drop_copies(core: DialogueCore, turn_shift: int, shift: int) -> None:
    """Of what both sides were stated. Either may have forgotten a turn whose statements it kept."""
    bank, nodes, rows = core.bank, core.graph.nodes, statements(core.graph.nodes)
    keys = zip(bank["time"], bank["speaker"], map(bank.text, range(len(bank))), strict=True)
    turns = _duplicates(list(keys), bank["id"] > turn_shift)
    said = [(nodes["valid_from"][r], nodes["speaker"][r], quote(nodes, r)) for r in rows.tolist()]
    stated = rows[_duplicates(said, nodes["id"][rows] > shift)]
    for table, pairs in ((bank, turns), (nodes, stated)):
        table.set(pairs[:, 0], pinned=table["pinned"][pairs].any(axis=1))

    held = set(bank["id"].tolist())
    pairs = np.vstack([nodes["episode"][stated], bank["id"][turns]]).tolist()
    survivors = dict((new, old) if old in held else (old, new) for old, new in pairs)
    nodes.set(slice(None), episode=_renamed(nodes["episode"], survivors))
    remove(core, bank["id"][turns[:, 1]], nodes["id"][stated[:, 1]], revive=False)


def _duplicates(keys: Sequence[object], new: Array) -> Array:
    """The places [n, 2] of old and new rows with one key. An old row is used once."""
    old_count = int((~new).sum())  # The old rows come first.
    old_keys, new_keys = numbered(keys[:old_count]), numbered(keys[old_count:])
    old = {key: place for place, key in enumerate(old_keys)}
    pairs = [(old[key], place) for place, key in enumerate(new_keys, old_count) if key in old]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _revisions(core: DialogueCore) -> set[tuple[int, int]]:
    """The rows of each earlier statement and a later one that ends it or may replace it."""
    later, earlier = schema.linked_rows(core.graph, schema.REVISES).tolist()
    return set(zip(earlier, later, strict=True))


def _renamed(ids: Array, new_ids: dict[int, int]) -> Array:
    return np.array([new_ids.get(old, old) for old in ids.tolist()], dtype=int)
