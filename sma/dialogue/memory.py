"""`ConversationMemory`, the one object that a conversational agent holds."""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from threading import RLock
from typing import Any, Self, TypeVar

import numpy as np

from sma.dialogue.account import Account, StoredAccount
from sma.dialogue.core import DialogueCore
from sma.dialogue.items import Item, Narrative, Profile
from sma.dialogue.llm import LLM
from sma.dialogue.messages import Time, as_time, checked_messages
from sma.dialogue.mind import Mind
from sma.dialogue.policy import SHIPPED, Policy
from sma.dialogue.profile import build_profile
from sma.dialogue.schema import local_time
from sma.dialogue.stores import Stores
from sma.dialogue.words import count_tokens, sentences
from sma.encoders.intake import Intake
from sma.errors import SMAError, require
from sma.limits import LONGEST_LABEL, LONGEST_ROW
from sma.settings import parse_budget
from sma.storage.database import Database
from sma.tensors import choose_device

T = TypeVar("T")


class ConversationMemory:
    """A long-term memory for each user, in the SQLite file at `path` or else in this process.

    `budget` is for each user, and like the `encoder` is fixed by that user's first message.
    `policy` is a file from `sma dialogue train`. Input that is refused changes nothing.
    Threads may share one, and take turns.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        budget: str | int | None = "auto",
        *,
        encoder: str = "auto",
        policy: str | Path | None = None,
        llm: LLM | None = None,
        device: str = "auto",
        read_only: bool = False,
        wait: float = 60,
    ) -> None:
        self._budget = budget if budget == "auto" else parse_budget(budget)
        self._intake = Intake(encoder, choose_device(device))
        textual = self._intake.kind in ("auto", "text", "hashing")
        require(textual, f"Conversations need the encoder text or hashing, not {encoder}.")
        require(llm is None or isinstance(llm, LLM), "Give the llm as LLM(url, model).")
        self._mind = Mind(self._intake.encoder, Policy.load(policy or SHIPPED), llm)
        self._accounts: dict[str, Account] = {}
        self._database, self._lock = None, RLock()
        if path is not None:
            self._database = Database(Path(path).expanduser(), read_only=read_only, wait=wait)
            self.users()  # Refuse a bad file now.

    def add(self, messages: Iterable[Mapping[str, Any]], user: str) -> list[int | None]:
        """Store messages, each with a `role`, a `content` and perhaps a `time` and a `name`.

        Returns their turns' ids, which items give as `sources`. An instruction, an empty message
        and recalled context are not stored, and get None. A timed message is stored only once.
        """
        account, checked = self._account(user), checked_messages(messages)
        if not any(checked):
            return [None] * len(checked)
        with self._lock, account.changing():
            core = account.opened()
            core.count_uses(np.array(account.cited, dtype=int))  # Now, so that recall only reads.
            account.cited.clear()
            return core.add(checked)

    def recall(
        self,
        query: str,
        user: str,
        tokens: int = 512,
        *,
        now: Time | None = None,
        as_of: Time | None = None,
        history: bool = False,
        count: Callable[[str], int] = count_tokens,
    ) -> Profile:
        """The items that bear most on `query`, in at most `tokens` as `count` counts them.

        `as_of` gives what was said and held at that time. `history` adds what no longer holds,
        marked as such. `now` is when the query is asked, which is `as_of` if that is given.
        """
        require(isinstance(query, str), f"The query must be a text, not {type(query).__name__}.")
        require(len(query) <= LONGEST_ROW, f"The query is over {LONGEST_ROW:,} characters long.")
        counted = isinstance(tokens, int | np.integer) and tokens >= 0
        require(counted, f"tokens must be 0 or more, not {tokens!r}.")
        given = as_of if now is None else now

        def build(stores: Stores) -> Profile:
            asked = datetime.now().astimezone() if given is None else _moment(given, stores.core)
            profile = build_profile(stores, query, asked, history, tokens, count)
            stores.core.echoes.clear()
            stores.core.echoes.update(part for item in profile for part in sentences(item.text))
            self._account(user).cited.extend(turn for item in profile for turn in item.sources)
            return profile

        return Profile(self._read(user, as_of, build))

    def answer(self, question: str, user: str, tokens: int = 512, **options: Any) -> str:
        """The LLM's answer from what `recall` gives with the same arguments."""
        if self._mind.llm is None:
            raise SMAError("Answers need an LLM: pass llm=LLM(url, model).")
        return self._mind.llm.answer(question, str(self.recall(question, user, tokens, **options)))

    def facts(self, user: str, *, as_of: Time | None = None, history: bool = False) -> list[Item]:
        """The facts and preferences that hold, oldest first."""
        return self._read(user, as_of, lambda stores: stores.facts(history))

    def turns(self, user: str) -> list[Item]:
        """The turns that have not been forgotten, oldest first."""
        return self._read(user, None, lambda stores: list(map(stores.item, stores.turns)))

    def narratives(self, user: str) -> list[Narrative]:
        return self._read(user, None, Stores.narratives)

    def users(self) -> list[str]:
        if self._database is not None:
            return self._database.owners()
        with self._lock:
            return sorted(user for user, account in self._accounts.items() if account.core)

    def close(self) -> None:
        """Let go of the file. A later call opens it again."""
        if self._database is not None:
            self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, user: str, as_of: Time | None, read: Callable[[Stores], list[T]]) -> list[T]:
        with self._lock, (account := self._account(user)).reading():
            if (core := account.core) is None:
                return []
            return read(Stores(core, np.inf if as_of is None else _moment(as_of, core).timestamp()))

    def _account(self, user: str) -> Account:
        named = isinstance(user, str) and user.isprintable() and 0 < len(user) <= LONGEST_LABEL
        require(named, f"A user is a printable text of 1 to {LONGEST_LABEL:,} characters.")
        with self._lock:
            if user not in self._accounts:
                shared, file = (self._mind, self._intake, self._budget), self._database
                self._accounts[user] = (
                    StoredAccount(file, user, *shared) if file else Account(*shared)
                )
            return self._accounts[user]


def _moment(time: Time, core: DialogueCore) -> datetime:
    """A date or time with no zone is in that of the user's last message."""
    zone = local_time(0, core.bank["zone"][-1:].sum()).tzinfo
    return as_time(time, day_end=True, zone=zone or UTC)
