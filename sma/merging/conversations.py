"""Merging the conversation memories of files, owner by owner."""

from bisect import bisect_left
from collections.abc import Iterable

import numpy as np

from sma._utils.errors import plural, require
from sma._utils.settings import parse_budget
from sma.dialogue.core import DialogueCore
from sma.dialogue.editing import relate, remove
from sma.dialogue.erased import leave_out
from sma.dialogue.owner import StoredCore
from sma.dialogue.privacy import USUAL_POLICY
from sma.dialogue.schema import ENDING, NARRATIVE, REVISES, entity_ids, quote, statements
from sma.dialogue.store import ADDED, FULL, Store
from sma.dialogue.view import as_item, linked_rows
from sma.merging.report import Conflict, Merged, by_time
from sma.storage.database import COMMON
from sma.storage.state import Array

_CONSENT = {True: "consent to {}", False: "no consent to {}"}


def merge_conversations(
    out: Store, stores: dict[str, Store], budget: str | int | None, report: Merged
) -> None:
    policies = {
        name: policy
        for name, store in stores.items()
        if (policy := store.ledger.policy()) != USUAL_POLICY or store.database.owners()
    }
    if not policies and not any(store.ledger.events(None, 0) for store in stores.values()):
        return
    first, policy = next(iter(policies.items()), ("", USUAL_POLICY))
    for name, own in policies.items():
        require(
            own == policy, f"{first} and {name} have different privacy policies: set one in both."
        )
    with out.writing():
        out.ledger.set_policy(policy)
        out.ledger.inherit([store.ledger for store in stores.values()])
        _merge_consents(out, stores, report)
        for owner in sorted({owner for store in stores.values() for owner in store.owners()}):
            owners = {name: _unerased(name, stores, owner, report) for name in stores}
            _leave_out_erased(stores, owner, report)
            if held := {name: stored for name, stored in owners.items() if stored}:
                _merge_owner(out, owner, held, budget, report)
            for store in (out, *stores.values()):
                store.release(owner)
        refused = sum(out.enforce(owner).total() for owner in out.owners())
    report.notes += [f"The policy let go of {plural(refused, 'item')}."] * bool(refused)
    report.notes.append(
        f"It holds the conversations of {plural(len(out.database.owners()), 'user')}."
    )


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


def _unerased(name: str, stores: dict[str, Store], owner: str, report: Merged) -> StoredCore | None:
    """Without what a user had stored by the time that another file erased them."""
    if (core := stores[name].core(owner)) is None:
        return None
    core.count_uses(stores[name].reads.uses(owner))
    for user in core.speakers if owner == COMMON else [owner]:
        if not (erased_at := _erased_at(stores, name, user)):
            continue
        since = stores[name].ledger.events(user, erased_at)
        later = {
            item for e in since if (e.action, e.reason) == ("stored", ADDED) for item in e.items
        }
        view = core.visible()
        earlier = view.by(user) & (view.kind <= ENDING)
        earlier &= np.array([view.name(entry) not in later for entry in range(len(earlier))], bool)
        turn = view.kind == 0
        narratives = view.ids[view.kind == NARRATIVE]
        remove(
            core, view.ids[earlier & turn], [*view.ids[earlier & ~turn], *narratives], revive=False
        )
        note = f"{name}: left out what {user} said before another file erased them."
        report.notes += [note] * (note not in report.notes)
        if user == owner and not len(core.bank) + len(core.graph.nodes):
            return None
    return stores[name].stored(owner)


def _leave_out_erased(stores: dict[str, Store], owner: str, report: Merged) -> None:
    cores = {name: store.core(owner) for name, store in stores.items()}
    speakers = {user for core in cores.values() if core for user in core.speakers}
    for user in sorted(speakers) if owner == COMMON else [owner]:
        erased = {name: store.ledger.erasures.of(user) for name, store in stores.items()}
        for name, count in leave_out(cores, user, erased).items():
            what = f"{plural(count, 'message')} of {user}"
            report.notes.append(f"{name}: left out {what} that another file had erased or edited.")


def _merge_owner(
    out: Store, owner: str, held: dict[str, StoredCore], budget: str | int | None, report: Merged
) -> None:
    names, (first, *others) = list(held), held.values()
    user, whom = (None, "the common memory") if owner == COMMON else (owner, owner)
    for name, stored in held.items():
        a, b = first.intake.fingerprint, stored.intake.fingerprint
        require(
            a == b,
            f"{names[0]} has the encoder {a} for {whom}, and {name} has {b}.",
        )
        require(
            stored is first or first.intake.agrees_with(stored.intake),
            f"The encoder {a} gave {names[0]} and {name} different vectors for {whom}.",
        )
    budgets = [stored.budget for stored in held.values()]
    with out.changing(owner, user, "a merge", FULL) as stored:
        core = stored.copy(first, largest(budgets) if budget == "auto" else parse_budget(budget))
        nodes, shifts = core.graph.nodes, []
        for other in others:
            shifts.append(nodes.last_id)
            revised = absorb(core, other.opened())
            view = core.visible()
            for pair in revised:
                lost, kept = (
                    as_item(view, len(core.bank) + row) for row in nodes.rows(np.array(pair))
                )
                lost_from, kept_from = (names[bisect_left(shifts, each)] for each in pair)
                reason = by_time(kept.time.timestamp(), lost.time.timestamp())
                reason += ", but the other still shows as possibly outdated" * (not lost.until)
                about = user or f"{lost.name}, in the common memory"
                report.conflicts.append(
                    Conflict(about, kept.text, kept_from, lost.text, lost_from, reason)
                )
        core.require_room(0, core.vocabulary.nbytes)
        core.consolidate()


def largest(budgets: list[int | None]) -> int | None:
    return None if None in budgets else max(budget or 0 for budget in budgets)


_AT_ONCE = 256


def absorb(core: DialogueCore, other: DialogueCore) -> list[tuple[int, int]]:
    """Add all that `other` holds and this lacks. Its ids rise by this one's `last_id`s.

    Returns the ids of each statement that one from the other side has revised, and of that one.
    """
    bank, nodes, theirs = core.bank, core.graph.nodes, other.graph.nodes
    turn_shift, shift, known = bank.last_id, nodes.last_id, entity_ids(core.graph)
    core.vocabulary = core.vocabulary.extended(other.vocabulary.labels)
    speakers = np.append(core.vocabulary.numbers(other.vocabulary.labels), 0)
    core.graph.extend(
        other.graph,
        speaker=speakers[theirs["speaker"]],
        episode=_shifted(theirs["episode"], turn_shift),
        narrative=_shifted(theirs["narrative"], shift),
    )
    bank.extend(
        other.bank,
        speaker=speakers[other.bank["speaker"]],
        scene=_shifted(other.bank["scene"], turn_shift),
        concept=_shifted(other.bank["concept"], shift),
    )
    bank.consolidated_id = bank.last_id
    same = {own + shift: known[n] for n, own in entity_ids(other.graph).items() if n in known}
    core.graph.edges.set(slice(None), target=_renamed(core.graph.edges["target"], same))
    _drop_copies(core, turn_shift, shift)

    rows, held, linked = statements(nodes), np.isnan(nodes["valid_until"]), _revisions(core)
    old, new = rows[nodes["id"][rows] <= shift], rows[nodes["id"][rows] > shift]
    for start in range(0, len(new) * bool(len(old)), _AT_ONCE):
        relate(core, new[start : start + _AT_ONCE], old)
    ids, found = nodes["id"].tolist(), sorted(_revisions(core) - linked)
    return [(ids[earlier], ids[later]) for earlier, later in found if held[earlier]]


def _drop_copies(core: DialogueCore, turn_shift: int, shift: int) -> None:
    """Of what both sides were stated. Either may have forgotten a turn whose statements it kept."""
    bank, nodes, rows = core.bank, core.graph.nodes, statements(core.graph.nodes)
    keys = zip(bank["time"], bank["speaker"], map(bank.text, range(len(bank))), strict=True)
    turns = _duplicates(keys, bank["id"] > turn_shift)
    said = [(nodes["valid_from"][r], nodes["speaker"][r], quote(nodes, r)) for r in rows.tolist()]
    stated = rows[_duplicates(said, nodes["id"][rows] > shift)]
    for table, pairs in ((bank, turns), (nodes, stated)):
        table.set(pairs[:, 0], pinned=table["pinned"][pairs].any(axis=1))

    held = set(bank["id"].tolist())
    pairs = np.vstack([nodes["episode"][stated], bank["id"][turns]]).tolist()
    survivors = dict((new, old) if old in held else (old, new) for old, new in pairs)
    nodes.set(slice(None), episode=_renamed(nodes["episode"], survivors))
    remove(core, bank["id"][turns[:, 1]], nodes["id"][stated[:, 1]], revive=False)


def _duplicates(keys: Iterable[object], new: Array) -> Array:
    """The places [n, 2] of old and new rows with one key. An old row is used once."""
    waiting: dict[object, list[int]] = {}
    pairs = []
    for place, key in enumerate(keys):
        if not new[place]:
            waiting.setdefault(key, []).append(place)
        elif waiting.get(key):
            pairs.append((waiting[key].pop(0), place))
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _revisions(core: DialogueCore) -> set[tuple[int, int]]:
    """The rows of each earlier statement and a later one that ends it or may replace it."""
    return {(earlier, later) for later, earlier in linked_rows(core.graph, REVISES).T.tolist()}


def _shifted(ids: Array, shift: int) -> Array:
    return np.asarray(ids + shift * (ids > 0))


def _renamed(ids: Array, names: dict[int, int]) -> Array:
    return np.array([names.get(own, own) for own in ids.tolist()], dtype=int)
