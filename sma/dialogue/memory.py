"""`ConversationMemory`, the one object that a conversational agent holds."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from sma.dialogue.account import Account, StoredAccount
from sma.dialogue.items import Item, Narrative, Profile
from sma.dialogue.llm import LLM
from sma.dialogue.messages import Time, as_time, checked_messages
from sma.dialogue.mind import Mind
from sma.dialogue.policy import SHIPPED, Policy
from sma.dialogue.profile import build_profile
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
        self._database = None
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
        with account.changing():
            return account.opened().add(checked, account.recalled)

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
        asked = datetime.now().astimezone() if given is None else as_time(given, day_end=True)
        profile = Profile(
            self._read(
                user, as_of, lambda s: build_profile(s, query, asked, history, tokens, count)
            )
        )
        account = self._account(user)
        account.recalled = {sentence for item in profile for sentence in sentences(item.text)}
        if profile and not (self._database and self._database.read_only):
            with account.changing():
                if account.core is not None:
                    account.core.count_uses(np.concatenate([item.sources for item in profile]))
        return profile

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
        if self._database is None:
            return sorted(user for user, account in self._accounts.items() if account.core)
        if not self._database.exists:
            return []
        with self._database.transaction() as connection:
            query = "SELECT owner FROM memories WHERE owner != '' ORDER BY owner"
            return [owner for (owner,) in connection.execute(query)]

    def close(self) -> None:
        """Let go of the file. A later call opens it again."""
        if self._database is not None:
            self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, user: str, as_of: Time | None, read: Callable[[Stores], list[T]]) -> list[T]:
        moment = np.inf if as_of is None else as_time(as_of, day_end=True).timestamp()
        with (account := self._account(user)).reading():
            return read(Stores(account.core, moment)) if account.core else []

    def _account(self, user: str) -> Account:
        named = isinstance(user, str) and user.isprintable() and 0 < len(user) <= LONGEST_LABEL
        require(named, f"A user is a printable text of 1 to {LONGEST_LABEL:,} characters.")
        if user not in self._accounts:
            shared = self._mind, self._intake, self._budget
            self._accounts[user] = (
                StoredAccount(self._database, user, *shared) if self._database else Account(*shared)
            )
        return self._accounts[user]
