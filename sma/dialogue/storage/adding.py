"""Adding messages, with the file and its lock free while the core learns from them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from sma.dialogue.core import Admitted
from sma.dialogue.editing.erased import sent_again
from sma.dialogue.state.recalled import without_recalled
from sma.dialogue.state.resent import backdated
from sma.dialogue.storage.store import ADDED, FULL, Store, standing
from sma.dialogue.text.messages import Message
from sma.storage.database import COMMON


def add_messages(
    store: Store,
    messages: Sequence[Message | None],
    undated: Collection[float],
    user: str,
    owner: str,
    anew: bool,
) -> Admitted:
    """If another writer changes what the work rests on, it is done again under the lock."""
    attempt = partial(_attempt, store, messages, undated, user, owner, anew)
    with store.turn_of(owner):
        if admitted := attempt():
            return admitted
        with store.writing():
            return cast(Admitted, attempt())


def _attempt(
    store: Store,
    messages: Sequence[Message | None],
    undated: Collection[float],
    user: str,
    owner: str,
    anew: bool,
) -> Admitted | None:
    common = owner == COMMON
    with store.writing():
        store.enforce(owner)
        if other := store.core(user if common else COMMON):
            messages = [
                m and replace(m, content=without_recalled(other, m.content)) for m in messages
            ]
        last_context = None if common else store.last_context(user)
        scope, erased = store.scope(user, owner), store.ledger.erasures.of(user)
        uses, before = store.reads.uses(owner), standing(store.core(owner))
        draft = store.check_out(owner)

    core = draft.opened()
    core.count_uses(uses)
    messages, undated = backdated(core, messages, undated)
    again = () if anew else sent_again(core, messages, undated, erased)
    admitted = core.add(messages, scope, last_context, again, undated)

    with store.writing():
        same = replace(store.scope(user, owner), now=scope.now) == scope
        if not (
            same and store.ledger.erasures.of(user).all == erased.all and store.check_in(draft)
        ):
            return None
        with store.changing(owner, user, ADDED, FULL, before):
            store.reads.clear_uses(owner)
        if common and not store.core(user):
            with (stored := store.stored(user)).changing():
                stored.opened()  # Whoever writes is one of the `users`.
        for reason, count in admitted.refusals.items():
            store.ledger.log(user, "refused", [], f"{reason}: {count:,} of the messages")
    return admitted
