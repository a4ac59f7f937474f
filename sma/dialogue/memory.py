"""`ConversationMemory`, the one object that a conversational agent holds."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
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
from sma.data.messages.checking import Time, checked_messages
from sma.data.messages.shapes import USER
from sma.dialogue.controls import Controls, checked_user, moment_of
from sma.dialogue.core import Undated
from sma.dialogue.items import Added, Profile
from sma.dialogue.llm import LLM
from sma.dialogue.model import DialogueModel
from sma.dialogue.policy import Policy, shipped_policy
from sma.dialogue.privacy import OWN, plain
from sma.dialogue.recall import FLOOR, build_profile
from sma.dialogue.reward import RewardModel
from sma.dialogue.rules import DialogueSettings
from sma.dialogue.schema import item_id, turn_number
from sma.dialogue.store import Options, Store
from sma.dialogue.text.words import count_tokens
from sma.encoders.intake import Intake
from sma.storage.database import COMMON, Database, Unfiled


class ConversationMemory(Controls):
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
        checked_user(user)
        require(isinstance(metadata, Mapping | None), "Give the metadata as a dictionary.")
        listed = messages if isinstance(messages, str | Mapping) else list(messages)
        usual = {"session": session, "metadata": metadata, "expires": expires}
        left_out, start = Counter[str](), datetime.now(UTC)
        checked = list(filter(None, checked_messages(listed, left_out=left_out, usual=usual)))
        # Those that came with no time have got that of the clock, 10 microseconds apart.
        end = datetime.now(UTC) + timedelta(microseconds=10 * len(listed))
        checked = [Undated(**vars(m)) if start < m.time <= end else m for m in checked]
        if common:
            checked = [replace(m, role=USER, name=user, was_reply=m.is_reply) for m in checked]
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
            first = views[0]
            asked = datetime.now().astimezone() if given is None else moment_of(given, first.bank)
            with first.model.caching():
                profile, excerpts = build_profile(
                    views, query, asked, history, tokens, count, floor
                )
            items = {item.id: excerpts.get(item.id) for item in profile}
            shown = None if first.common else (items, first.nodes.last_id)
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
