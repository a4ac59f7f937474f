"""`ConversationMemory`, the one object that a conversational agent holds."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np

from sma._utils.errors import SMAError, require
from sma._utils.limits import LONGEST_ROW
from sma._utils.names import plugins_in
from sma._utils.plugins import pinned
from sma._utils.settings import fill, parse_budget
from sma._utils.tensors import choose_device
from sma.data.messages.checking import Message, Time, as_time, checked_messages, matcher
from sma.data.messages.shapes import USER
from sma.dialogue.controls import ItemControls
from sma.dialogue.items import Added, Item, Narrative, Profile
from sma.dialogue.ledger import Shown
from sma.dialogue.llm import LLM
from sma.dialogue.model import DialogueModel
from sma.dialogue.owner import Options
from sma.dialogue.policy import Policy, shipped_policy
from sma.dialogue.privacy import OWN, plain
from sma.dialogue.recall import FLOOR, build_profile
from sma.dialogue.reward import RewardModel
from sma.dialogue.rules.narratives import list_narratives
from sma.dialogue.schema import item_id, local_time, turn_number
from sma.dialogue.settings import DialogueSettings
from sma.dialogue.store import Store, add_messages, checked_user
from sma.dialogue.text.words import count_tokens
from sma.dialogue.view import Searchable, as_item, list_facts
from sma.encoders.intake import Intake
from sma.episodic.bank import EpisodicBank
from sma.storage.database import COMMON, Database, Unfiled


class Listings:
    """A part of `ConversationMemory`. No call changes anything."""

    _store: Store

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
        """List the facts and preferences that hold.

        Args:
            user: Whose to list.
            as_of: List those that held at this time instead.
            history: Whether to include those that have ended, and the endings themselves.
            common: Whether to list those of the common memory instead.
            audience: List only those that it may be shown.
            where: List only those with this session or metadata, as in `recall`.

        Returns:
            The items, oldest first.
        """
        with self._reading(user, common, as_of, audience, where) as memory:
            return list_facts(memory.view, history) if memory else []

    def turns(
        self,
        user: str,
        *,
        common: bool = False,
        audience: str | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> list[Item]:
        """List the turns that have not been forgotten.

        Args:
            user: Whose to list.
            common: Whether to list those of the common memory instead.
            audience: List only those that it may be shown.
            where: List only those with this session or metadata, as in `recall`.

        Returns:
            The items, oldest first.
        """
        with self._reading(user, common, None, audience, where) as memory:
            return [as_item(memory.view, turn) for turn in memory.view.turns] if memory else []

    def narratives(self, user: str) -> list[Narrative]:
        """List the narratives into which a user's conversations have been grouped.

        Args:
            user: Whose to list.

        Returns:
            The narratives, in the order in which they were made.
        """
        with self._reading(user, False, None, None, None) as memory:
            return list_narratives(memory.view, memory.index) if memory else []

    def users(self) -> list[str]:
        """List the users who have a memory here.

        Returns:
            Their names, sorted.
        """
        return self._store.database.owners()

    @contextmanager
    def _reading(
        self,
        user: str,
        common: bool,
        as_of: Time | None,
        audience: str | None,
        where: Mapping[str, Any] | None,
    ) -> Iterator[Searchable | None]:
        owner = [checked_user(user), COMMON][bool(common)]
        audience = None if audience is None else plain(audience, "An audience")
        with self._store.turn_of(owner), self._store.reading():
            yield self._searchable(user, owner, as_of, audience, where)

    def _searchable(
        self,
        user: str,
        owner: str,
        as_of: Time | None,
        audience: str | None,
        where: Mapping[str, Any] | None,
    ) -> Searchable | None:
        matches = None if where is None else matcher(where)
        if (core := self._store.core(owner)) is None:
            return None
        moment = np.inf if as_of is None else moment_of(as_of, core.bank).timestamp()
        return core.searchable(
            core.visible(self._store.scope(user, owner, audience), moment, matches)
        )


def moment_of(time: Time, bank: EpisodicBank) -> datetime:
    """A date or time with no zone is in that of the user's last message."""
    zone = local_time(0, bank["zone"][-1:].sum()).tzinfo
    return as_time(time, day_end=True, zone=zone or UTC)


class ConversationMemory(ItemControls, Listings):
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
        self._model = DialogueModel(
            intake.encoder, Policy.load(policy) if policy else shipped_policy(), llm, reward
        )
        database = (
            Unfiled()
            if path is None
            else Database(Path(path).expanduser(), read_only=read_only, wait=wait, key=key)
        )
        own_budget = budget if budget == "auto" else parse_budget(budget)
        self._store = Store(
            database, Options(self._model, intake, own_budget, settings, filled, offered)
        )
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
        store, owner = self._store, [checked_user(user), COMMON][bool(common)]
        listed = messages if isinstance(messages, str | Mapping) else list(messages)
        require(isinstance(metadata, Mapping | None), "Give the metadata as a dictionary.")
        usual = {"session": session, "metadata": metadata, "expires": expires}
        checked, undated = _dated(listed, left_out := Counter[str](), usual)
        ids: list[str | None] = [None] * len(listed)
        if not any(checked):
            return Added(ids, left_out)
        if common:
            checked = [
                each and replace(each, role=USER, name=user, was_reply=each.is_reply)
                for each in checked
            ]
        turns, refusals = add_messages(store, checked, undated, user, owner, anew)
        unstored = 0
        for message, turn in zip(checked, turns, strict=True):
            if message and turn:
                ids[message.place] = item_id(0, turn, bool(common))
            unstored += bool(message and not turn)
        left_out["it is recalled context"] = unstored - refusals.total()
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
        owners = [checked_user(user), *[COMMON] * (not private)]
        with self._store.turn_of(user), self._store.turn_of(owners[-1]), self._store.reading():
            found = {o: self._searchable(user, o, as_of, audience, where) for o in owners}
            held = {owner: memory for owner, memory in found.items() if memory}
            if not (memories := list(held.values())):
                return Profile()
            first = memories[0].view
            asked = datetime.now().astimezone() if given is None else moment_of(given, first.bank)
            with memories[0].model.caching():
                profile, excerpts = build_profile(
                    memories, query, asked, history, tokens, count, floor
                )
            items = {item.id: excerpts.get(item.id) for item in profile}
            shown = Shown(items, first.nodes.last_id) if user in held else None
        uses = [(COMMON if i.common else user, turn_number(s)) for i in profile for s in i.sources]
        if audience != OWN:  # What others ask must not decide what is forgotten.
            uses, shown = [], shown if profile else None
        self._store.reads.record(user, "recalled", items, f"a query for {audience}", uses, shown)
        return profile

    def answer(self, question: str, user: str, tokens: int = 512, **options: Any) -> str:
        """Have the LLM answer a question from what `recall` gives for it.

        Args:
            question: The question, which is also the query.
            user: Whose memory to search.
            tokens: The most tokens that the context may take.
            **options: The other arguments of `recall`.

        Returns:
            The LLM's answer.

        Raises:
            SMAError: If the memory has no `llm`, or that gives no usable reply.
        """
        if self._model.llm is None:
            raise SMAError("Answers need an LLM: pass llm=LLM(url, model).")
        return self._model.llm.answer(question, str(self.recall(question, user, tokens, **options)))

    def close(self) -> None:
        """Write any recalls that had to wait, and let go of the file. A later call reopens it."""
        try:
            self._store.reads.flush()
        finally:
            self._store.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def store_of(memory: ConversationMemory) -> Store:
    """For merging and serving, which need more than users do."""
    return memory._store  # noqa: SLF001


def _dated(
    given: Iterable[Any], left_out: Counter[str], usual: Mapping[str, Any]
) -> tuple[list[Message | None], set[float]]:
    """The messages, and the times of those that got theirs from the clock."""
    start = datetime.now(UTC)
    checked = checked_messages(given, left_out=left_out, usual=usual)
    end = datetime.now(UTC) + timedelta(microseconds=10 * len(checked))
    return checked, {m.time.timestamp() for m in checked if m and start < m.time <= end}
