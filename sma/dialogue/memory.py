"""`ConversationMemory`, the one object that a conversational agent holds."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from numbers import Real
from pathlib import Path
from types import EllipsisType
from typing import Any, Self

import numpy as np

from sma._utils.errors import SMAError, look_up, require
from sma._utils.limits import LONGEST_LABEL, LONGEST_ROW
from sma._utils.names import plugins_in
from sma._utils.plugins import pinned
from sma._utils.settings import fill, parse_budget
from sma._utils.tensors import choose_device
from sma.data.messages.checking import USER, Time, as_time, checked_messages, matcher
from sma.dialogue import editing
from sma.dialogue.core import DialogueCore
from sma.dialogue.items import Added, Item, Narrative, Profile
from sma.dialogue.ledger import Event
from sma.dialogue.llm import LLM
from sma.dialogue.model import DialogueModel
from sma.dialogue.policy import Policy, shipped_policy
from sma.dialogue.privacy import OWN, plain, read_policy
from sma.dialogue.recall import FLOOR, build_profile
from sma.dialogue.reward import RewardModel
from sma.dialogue.rules import DialogueSettings
from sma.dialogue.rules.narratives import as_narrative
from sma.dialogue.schema import ENDING, NARRATIVE, item_id, local_time, turn_number
from sma.dialogue.store import FULL, Options, Store
from sma.dialogue.text.words import count_tokens
from sma.dialogue.view import View, as_item
from sma.encoders.intake import Intake
from sma.storage.database import COMMON, Database, Unfiled
from sma.storage.table import Table

Ids = str | Iterable[str] | None
_ASKED = "the user asked"


class ConversationMemory:
    """The long-term memory of an agent: a private memory for each user, and a common one.

    Input that is refused changes nothing. Threads may share one object, and one user's `add` does
    not hold up another's calls.

    Args:
        path: A SQLite file, which is made at the first write. Without it, the memory lives only in
            this process.
        budget: The most bytes for each user, such as `"1MiB"`, or `None` for no limit. A user's
            first message fixes it. `"auto"` is what was fixed, or 256 MiB for a new user.
        encoder: `"text[:MODEL]"`, `"hashing[:WIDTH]"`, or a text encoder of your own, by name or as
            an object. A user's first message fixes it. `"auto"` is what was fixed, or `"text"` for
            a new user.
        policy: A file from `sma dialogue train`. By default, the policy that comes with SMA.
        reward: A `RewardModel`, a file from `sma reward train`, or `"shipped"`.
        llm: A language model that rewords facts, writes headlines and answers questions.
        device: Where the encoder runs, such as `"cpu"` or `"cuda"`.
        read_only: Whether to write nothing, not even the audit log.
        wait: How many seconds to wait for another writer.
        key: A passphrase with which the file is encrypted.
        plugins: The parts of your own that the file's memories were made with. A file never decides
            what code runs, so they must be named again.
        **settings: Such as `extra_rules`, `rules`, `rule_settings` and `forgetting`. A user's first
            message fixes them.

    Example:
        >>> memory = ConversationMemory(encoder="hashing")
        >>> memory.add([{"role": "user", "content": "I love jazz.", "time": "2025-01-06"}], "ann")
        ['t1']
        >>> print(memory.recall("Which music do I love?", "ann"))
        [2025-01-06] I love jazz.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        budget: str | int | None = "auto",
        *,
        encoder: Any = "auto",
        policy: str | Path | None = None,
        reward: str | Path | RewardModel | None = None,
        llm: LLM | None = None,
        device: str = "auto",
        read_only: bool = False,
        wait: float = 60,
        key: str | None = None,
        plugins: Sequence[Any] = (),
        **settings: Any,
    ) -> None:
        intake = Intake(encoder, str(choose_device(device)))
        textual = intake.kind in ("auto", "text", "hashing", "own")
        require(textual, f"Conversations need the encoder text or hashing, not {encoder}.")
        require(isinstance(plugins, list | tuple), "Give plugins as a list.")
        filled = fill(DialogueSettings, settings)
        offered = [*map(pinned, plugins), *plugins_in(asdict(filled))]
        require(llm is None or isinstance(llm, LLM), "Give the llm as LLM(url, model).")
        reward = RewardModel.load(reward) if isinstance(reward, str | Path) else reward
        require(isinstance(reward, RewardModel | None), 'Give the reward as a file, or "shipped".')
        require(path is not None or key is None, "A key encrypts a file: give a path too.")
        network = Policy.load(policy) if policy else shipped_policy()
        self._model = DialogueModel(intake.encoder, network, llm, reward)
        if path is None:
            database: Database = Unfiled()
        else:
            database = Database(Path(path).expanduser(), read_only=read_only, wait=wait, key=key)
        size = budget if budget == "auto" else parse_budget(budget)
        self._store = Store(database, Options(self._model, intake, size, settings, filled, offered))
        self.users()  # Refuse a bad file now.

    def add(
        self,
        messages: Iterable[Any],
        user: str,
        *,
        common: bool = False,
        anew: bool = False,
        session: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        expires: Time | timedelta | None = None,
    ) -> Added:
        """Store messages and learn from them, in one transaction.

        Args:
            messages: Dictionaries with a `role`, a `content`, and perhaps a `time`, `name`, `id`,
                `session`, `metadata` and `expires`; or messages as the OpenAI, Anthropic and Gemini
                SDKs have them. A history that is sent again is stored only once.
            user: Whose conversation it is.
            common: Whether to put them in the common memory, as said by this user, so that all
                users can recall them.
            anew: Whether to store even the messages that were erased or edited.
            session: The session of the messages that name none.
            metadata: Keys and values for all the messages, to which each may add its own.
            expires: When to erase the messages that do not say: a time, or how long after each.

        Returns:
            The id of each message's turn, such as `t7`. It is `None` for what is not stored, which
            is an instruction, an empty message, recalled context, what was erased, or what the
            privacy policy refuses. Its `left_out` counts them by reason.
        """
        _checked_user(user)
        require(isinstance(metadata, Mapping | None), "Give the metadata as a dictionary.")
        listed = messages if isinstance(messages, str | Mapping) else list(messages)
        usual = {"session": session, "metadata": metadata, "expires": expires}
        left_out = Counter[str]()
        checked = checked_messages(listed, left_out=left_out, usual=usual)
        if common:
            checked = [replace(message, role=USER, name=user) for message in checked]
        ids: list[str | None] = [None] * len(listed)
        if not checked:
            return Added(ids, left_out)
        turns, refusals = self._store.add(checked, user, COMMON if common else user, anew)
        for message, turn in zip(checked, turns, strict=True):
            if turn:
                ids[message.place] = item_id(0, turn, bool(common))
        left_out["it is recalled context"] = turns.count(None) - refusals.total()
        return Added(ids, left_out + refusals)

    def recall(
        self,
        query: str,
        user: str,
        tokens: int = 512,
        *,
        audience: str = OWN,
        private: bool = False,
        now: Time | None = None,
        as_of: Time | None = None,
        history: bool = False,
        count: Callable[[str], int] = count_tokens,
        where: Mapping[str, Any] | None = None,
        floor: float = FLOOR,
    ) -> Profile:
        """Build the context for a query from the items that bear most on it.

        It notes in the file the ids of what it gave, for the audit log and for the next `add`. It
        waits for no other program, and for no other user's `add` but one to the common memory.

        Args:
            query: What the context is for, such as the user's latest message.
            user: Whose memory to search.
            tokens: The most tokens that the context may take.
            audience: Who will see it. Any but `"user"` gets only what the policy opens to it.
            private: Whether to leave out the common memory.
            now: When the query is asked. By default `as_of`, or else the present.
            as_of: Give only what had been said, and still held, at this time.
            history: Whether to include what no longer holds.
            count: A function that counts a text's tokens. The default is an estimate.
            where: Give only items with this `session`, `message_id` or metadata, as in
                `{"session": "s1", "project": ["a", "b"]}`. A list allows any of its values.
            floor: The least `score` of an item, outside the standing profile and the latest turns.
                With 0, even an unrelated query gets the nearest items.

        Returns:
            The most relevant items first, then the standing profile, and the latest turns last.
        """
        require(isinstance(query, str), f"The query must be a text, not {type(query).__name__}.")
        require(len(query) <= LONGEST_ROW, f"The query is over {LONGEST_ROW:,} characters long.")
        counted = isinstance(tokens, int | np.integer) and tokens >= 0
        require(counted, f"tokens must be 0 or more, not {tokens!r}.")
        audience, given = plain(audience, "An audience"), as_of if now is None else now
        bounded = isinstance(floor, Real) and 0 <= float(floor) <= 1
        require(bounded, f"floor must be from 0 to 1, not {floor!r}.")
        owners = [user] if private else [user, COMMON]
        with self._views(user, owners, audience, where, as_of) as views:
            if not views:
                return Profile()
            bank, nodes = views[0].bank, views[0].nodes
            now = datetime.now().astimezone() if given is None else _moment_of(given, bank)
            with views[0].model.caching():
                profile, excerpts = build_profile(views, query, now, history, tokens, count, floor)
            items = {item.id: excerpts.get(item.id) for item in profile}
            shown = None if views[0].common else (items, nodes.last_id)
        uses = [(COMMON if i.common else user, turn_number(s)) for i in profile for s in i.sources]
        if audience != OWN:  # What others ask must not decide what is forgotten.
            uses, shown = [], shown if profile else None
        self._store.ledger.record(user, "recalled", items, f"a query for {audience}", uses, shown)
        return profile

    def answer(self, question: str, user: str, tokens: int = 512, **options: Any) -> str:
        """Have the LLM answer a question from what `recall` gives for it, with these `options`.

        Raises:
            SMAError: If the memory has no `llm`, or that gives no usable reply.
        """
        if self._model.llm is None:
            raise SMAError("Answers need an LLM: pass llm=LLM(url, model).")
        return self._model.llm.answer(question, str(self.recall(question, user, tokens, **options)))

    def facts(
        self,
        user: str,
        *,
        as_of: Time | None = None,
        history: bool = False,
        common: bool = False,
        audience: str | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> list[Item]:
        """List a user's facts and preferences that hold, oldest first.

        Args:
            as_of: List those that held at this time instead.
            history: Whether to include those that have ended, and the endings themselves.
            common: Whether to list those of the common memory instead.
            audience: List only those that it may be shown.
            where: List only those with this session or metadata, as in `recall`.
        """
        with self._views(user, [COMMON if common else user], audience, where, as_of) as views:
            if not views:
                return []
            view, entries = views[0], views[0].in_order(np.flatnonzero(views[0].kind))
            if not history:
                entries = entries[view.holds[entries] & (view.kind[entries] != ENDING)]
            return [as_item(view, entry) for entry in entries if entry == view.alike(entry)[-1]]

    def turns(
        self,
        user: str,
        *,
        common: bool = False,
        audience: str | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> list[Item]:
        """List the turns that have not been forgotten, oldest first. Options are as in `facts`."""
        with self._views(user, [COMMON if common else user], audience, where) as views:
            return [as_item(views[0], turn) for turn in views[0].turns] if views else []

    def narratives(self, user: str) -> list[Narrative]:
        """List the narratives that group a user's conversations, in the order of their making."""
        with self._views(user, [user]) as views:
            shown = np.flatnonzero(views[0].shown & (views[0].kind == NARRATIVE)) if views else ()
            return [as_narrative(views[0], int(entry)) for entry in shown]

    def users(self) -> list[str]:
        """List the names of the users who have a memory here, sorted."""
        return self._store.database.owners()

    def consents(self, user: str) -> list[str]:
        """List the categories that a user has consented to, in alphabetical order."""
        return sorted(self._store.ledger.consents(_checked_user(user)))

    def consent(self, user: str, category: str, *, given: bool = True) -> None:
        """Record a user's consent to store a category of the privacy policy, such as `health`.

        `given=False` withdraws the consent, and erases what was stored only because of it.
        """
        require(isinstance(given, bool), f"Consent is given=True or given=False, not {given!r}.")
        name, ledger = plain(category, "A category"), self._store.ledger
        look_up("category", name, ledger.policy().categories)
        with self._store.writing() if given else self._store.erasing(user, COMMON):
            ledger.set_consent(_checked_user(user), name, given, time.time())
            ledger.log(user, "consented" if given else "withdrew", [], name)
            if not given:
                self._store.enforce(user)
                self._store.enforce(COMMON)

    def privacy(self) -> dict[str, Any]:
        """Give the policy in force as `set_privacy` takes it, with every default spelled out."""
        return self._store.ledger.policy().describe()

    def set_privacy(self, policy: str | Path | Mapping[str, Any], *, erase: bool = False) -> None:
        """Store a privacy policy in the file, where it binds every program that opens it.

        Args:
            policy: The path of a YAML file, or what such a file would hold.
            erase: Whether to erase anything already held that the new policy forbids.

        Raises:
            SMAError: If the policy is unclear, or forbids something held and `erase` is false.
        """
        new, store = read_policy(policy), self._store
        with store.erasing():
            store.enforce_everywhere()
            old = store.ledger.policy()
            store.ledger.set_policy(new)
            store.ledger.log(None, "policy", [], "it was replaced")
            forbidden = store.enforce_everywhere(marked_by=old)
            causes = "; ".join(list(forbidden)[:5]) + "; ..." * (len(forbidden) > 5)
            cause = f"The policy forbids {forbidden.total():,} of the items held ({causes})"
            remedy = "record any consents first, or let it erase them (erase=True, or --erase)"
            require(erase or not forbidden, f"{cause}: {remedy}.")

    def expire(self) -> int:
        """Erase all users' items that have expired or outlived `keep_days`, and count them."""
        if not self._store.database.exists:
            return 0
        with self._store.erasing():
            count = self._store.enforce_everywhere().total()
            self._store.ledger.trim()
        return count

    def audit(self, user: str | None = None, *, since: Time | None = None) -> list[Event]:
        """Give the audit log's events `since` a time, oldest first: a `user`'s, or everyone's."""
        start = 0 if since is None else as_time(since).timestamp()
        return self._store.ledger.events(None if user is None else _checked_user(user), start)

    def view(self, user: str, id: str) -> Item | Narrative:
        """Look up a user's turn, statement or narrative by its `id`, such as `t7`, `f7` or `n7`.

        Raises:
            SMAError: If the user has nothing with that id.
        """
        with self._store.reading():
            ((_, view, (entry,)),) = self._chosen(user, [id]).values()
            return (as_narrative if view.kind[entry] == NARRATIVE else as_item)(view, entry)

    def export(self, user: str, ids: Ids = None) -> dict[str, Any]:
        """Give out all that is held of a user, or the items and narratives with these `ids`.

        Returns:
            A dictionary that JSON can hold, with `user`, `items`, `narratives`, and `messages` that
            `add` can read. Without `ids`, it has the user's `consents` and `audit` log too.
        """
        items, narratives, names = [], [], []
        with self._store.reading():
            for _, view, entries in self._chosen(user, ids).values():
                items += [as_item(view, e) for e in entries if view.kind[e] != NARRATIVE]
                narratives += [as_narrative(view, e) for e in entries if view.kind[e] == NARRATIVE]
                names += [view.name(view.alike(entry)[-1]) for entry in entries]
            messages = [_as_message(i) for i in items if i.kind == "turn" and not i.common]
            content = {"user": user, "messages": messages, "items": items, "narratives": narratives}
            if ids is None:
                content |= {"consents": self.consents(user), "audit": self.audit(user)}
        self._store.ledger.record(user, "exported", names, _ASKED)
        return dict(json.loads(json.dumps(content, default=_as_json)))

    def edit(self, user: str, id: str, text: str) -> None:
        """Give a user's turn or fact a new text. It keeps its id and its time.

        A fact also changes in the turns that said it. Replies that repeat a word which the edit
        took out are erased, and no copy of the old text stays in the file.
        """
        require(isinstance(text, str) and text.strip(), "An edit needs a text: or erase the item.")
        require(len(text) <= LONGEST_ROW, f"The text is over {LONGEST_ROW:,} characters long.")
        store, item = self._store, self.view(user, id)  # A wrong path must make no file.
        owner = COMMON if item.id.startswith("c") else user
        with store.erasing(owner):
            core, view, (entry,) = self._chosen(user, [id])[owner]
            store.ledger.log(user, "changed", [view.name(entry)], f"{_ASKED} for an edit")
            with store.changing_for_good(owner, user, f"{_ASKED} for an edit"):
                editing.edit(core, view, entry, text)
            with store.changing(owner, user, _ASKED, FULL):
                core.require_room(0, core.vocabulary.nbytes)
                core.fit_budget()

    def pin(self, user: str, ids: Ids = None, *, pinned: bool = True) -> None:
        """Put items in the standing profile, and keep them from being forgotten for want of room.

        Without `ids`, it takes all that are the user's. `pinned=False` unpins them. The privacy
        policy's `keep_days` still holds.

        Raises:
            SMAError: If pinned items would take more than a fifth of the budget.
        """
        store, action = self._store, "pinned" if pinned else "unpinned"
        with store.writing() if store.database.exists else store.reading():
            for owner, (core, view, entries) in self._chosen(user, ids).items():
                entries = [e for e in entries if ids is not None or view.kind[e] != NARRATIVE]
                with store.changing(owner, user, _ASKED, FULL):
                    store.ledger.log(user, action, map(view.name, entries), _ASKED)
                    editing.pin(view, entries, pinned)
                    core.require_room(0, core.vocabulary.nbytes)
                    core.fit_budget()

    def erase(self, user: str, ids: str | Iterable[str] | EllipsisType = ...) -> None:
        """Erase items or a whole user for good, with all that was made from them.

        The file is then rewritten, so that no copy stays in it. What was erased stays out if its
        message is added again, and in a merge with an older copy.

        Args:
            user: Whose data to erase.
            ids: The id of an item or a narrative, or several. Leave it out to erase the user's
                whole memory, their consents and what they wrote to the common memory. That needs
                none of the memory's plug-ins.
        """
        _checked_user(user)
        require(ids is not None, "To erase a whole user, leave out the ids: None is not enough.")
        if not self._store.database.exists:
            self._chosen(user, None if ids is ... else ids)
            return
        with self._store.erasing(user, COMMON):
            if ids is ...:
                self._store.erase_user(user, _ASKED)
                return
            for owner, (core, view, entries) in self._chosen(user, ids).items():
                with self._store.changing_for_good(owner, user, _ASKED):
                    editing.erase(core, view, entries)

    def close(self) -> None:
        """Write any recalls that had to wait, and let go of the file. A later call reopens it."""
        try:
            self._store.ledger.flush()
        finally:
            self._store.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _views(
        self,
        user: str,
        owners: list[str],
        audience: str | None = None,
        where: Mapping[str, Any] | None = None,
        as_of: Time | None = None,
    ) -> Iterator[list[View]]:
        """Of those of the one or two `owners` who have a memory."""
        _checked_user(user)
        store, views, matches = self._store, [], None if where is None else matcher(where)
        audience = None if audience is None else plain(audience, "An audience")
        with store.turn_of(owners[0]), store.turn_of(owners[-1]), store.reading():
            for owner in owners:
                if core := store.core(owner):
                    moment = np.inf if as_of is None else _moment_of(as_of, core.bank).timestamp()
                    views.append(core.visible(store.scope(user, owner, audience), moment, matches))
            yield views

    def _chosen(self, user: str, ids: Ids) -> dict[str, tuple[DialogueCore, View, list[int]]]:
        """The entries, by owner."""
        listed = ids if isinstance(ids, Iterable | None) and not isinstance(ids, str) else [ids]
        wanted = None if listed is None else dict.fromkeys(str(i).strip().lower() for i in listed)
        chosen, names = {}, set()
        for owner in (_checked_user(user), COMMON):
            if (core := self._store.core(owner)) is None:
                continue
            view = core.visible(self._store.scope(user, owner))
            order = view.times.argsort(kind="stable")
            entries = order[(view.shown & view.by(user))[order]].tolist()
            if wanted is None:  # A fact that was repeated is one item.
                entries = [e for e in entries if not view.known[e] or view.alike(e)[-1] == e]
            else:
                entries = [entry for entry in entries if view.name(entry) in wanted]
                names |= set(map(view.name, entries))
            if entries:
                chosen[owner] = core, view, entries
        if missing := [name for name in wanted or () if name not in names]:
            raise SMAError(f"The user {user!r} has no item {missing[0]!r}: ids look like t7 or f7.")
        return chosen


def store_of(memory: ConversationMemory) -> Store:
    """For merging and serving, which need more than users do."""
    return memory._store  # noqa: SLF001


def _as_message(turn: Item) -> dict[str, Any]:
    said = {"role": turn.role, "content": turn.text, "time": turn.time, "name": turn.name}
    tags = {name: getattr(turn, name) for name in ("session", "metadata", "expires")}
    return said | {name: tag for name, tag in ({"id": turn.message_id} | tags).items() if tag}


def _as_json(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime) else asdict(value)


def _checked_user(user: str) -> str:
    named = isinstance(user, str) and user.isprintable() and 0 < len(user) <= LONGEST_LABEL
    require(named, f"A user is a printable text of 1 to {LONGEST_LABEL:,} characters.")
    return user


def _moment_of(time: Time, bank: Table) -> datetime:
    """A date or time with no zone is in that of the user's last message."""
    return as_time(time, day_end=True, zone=local_time(0, bank["zone"][-1:].sum()).tzinfo or UTC)
