"""A privacy policy: what may be stored, with what consent, for how long, and for whom.

An entry's *marks* are bits: one for each of the built-in `KINDS`, then `LATE`, and then one for
each category whose `words` it has. Those last are set again when the policy changes.
A `Scope` applies a policy. No learned score enters there, and none can overrule it.
"""

import json
import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sma._utils.errors import located, look_up, require
from sma._utils.files import read_yaml
from sma._utils.limits import LONGEST_LABEL
from sma._utils.settings import as_number
from sma.dialogue.text.words import terms
from sma.storage.state import Array

# What each kind covers is plain from its examples, under sensitive/.
# Each group has a classifier of its own, since a text may well be of a kind in both.
DETAILS = ("health", "money", "credentials", "contact")
BACKGROUND = ("religion", "politics", "sexuality", "legal")
KINDS = (*DETAILS, *BACKGROUND)
EVERYTHING = "everything"
OWN, SHARED, ANYONE = "user", "common", "anyone"  # The audiences that have a meaning here.
BUILT_IN_BITS = 2 ** len(KINDS) - 1
BACKGROUND_BITS = BUILT_IN_BITS & -(2 ** len(DETAILS))
LATE = 2 ** len(KINDS)  # It was stored before SMA knew the `BACKGROUND` kinds, and has one.
FIRST_WORD_BIT = len(KINDS) + 1
_MOST_CATEGORIES = 48  # Beside the built-in ones.
_MARK_BITS = 63  # Marks are stored as signed integers.


@dataclass(frozen=True)
class Category:
    """Only `EVERYTHING` may have no `audiences`. Then each other category opens its own items."""

    store: str = "always"
    keep_days: float | None = None
    audiences: tuple[str, ...] | None = (OWN,)
    words: tuple[str, ...] = ()


_USUAL = dict.fromkeys(KINDS, Category()) | {EVERYTHING: Category(audiences=None)}


@dataclass(frozen=True)
class PrivacyPolicy:
    """`categories` are the built-in ones, and then the others by name."""

    categories: Mapping[str, Category]
    log_days: float | None = None

    def describe(self) -> dict[str, Any]:
        """As `read_policy` takes it."""
        return dict(json.loads(json.dumps(asdict(self))))

    def worded(self, texts: Sequence[str]) -> Array:
        """Marks for the categories' words. Those of a phrase may come in any order and form."""
        marks = np.zeros(len(texts), dtype=int)
        if not any(rules.words for rules in self.categories.values()):
            return marks
        said = [set(terms(text)) for text in texts]
        for name, bit in self.word_bits.items():
            for phrase in (set(terms(word)) for word in self.categories[name].words):
                marks[np.array([phrase <= each for each in said], dtype=bool)] |= bit
        return marks

    @cached_property
    def word_bits(self) -> dict[str, int]:
        """By category. Files rely on their order."""
        first = (*DETAILS, EVERYTHING)
        worded = {name for name, rules in self.categories.items() if rules.words}
        names = [*first, *sorted(worded.difference(first))]
        return {name: 1 << place for place, name in enumerate(names, FIRST_WORD_BIT)}

    @cached_property
    def _bits(self) -> dict[str, int]:
        built_in = {name: 1 << place for place, name in enumerate(KINDS)}
        return {n: built_in.get(n, 0) | self.word_bits.get(n, 0) for n in self.categories}

    def having(self, marks: Array, names: Collection[str]) -> Array:
        """Whether each entry is in any of these categories."""
        bits = sum(self._bits[name] for name in names)
        return np.asarray((marks & bits > 0) | (EVERYTHING in names))

    def barring(self, audience: str) -> list[str]:
        """The categories that name audiences, but not this one."""
        admitting = {audience, ANYONE}
        return [n for n in self.opening if admitting.isdisjoint(self.categories[n].audiences or ())]

    @property
    def opening(self) -> list[str]:
        """The categories that name audiences. An entry with no mark may be a secret too."""
        return [name for name, rules in self.categories.items() if rules.audiences is not None]

    def opens_to(self, audience: str) -> bool:
        """Whether it lets this audience see anything at all."""
        barring = self.barring(audience)
        return EVERYTHING not in barring and len(barring) < len(self.opening)

    def named(self, marks: int) -> tuple[str, ...]:
        """The categories of one entry."""
        return tuple(n for n, bits in self._bits.items() if marks & bits and n != EVERYTHING)


USUAL_POLICY = PrivacyPolicy(_USUAL)


def read_policy(source: str | Path | Mapping[str, Any]) -> PrivacyPolicy:
    """From a YAML file, or what one would hold. Anything unclear is refused, never guessed."""
    if not isinstance(source, Mapping):
        path = Path(source).expanduser()
        require(path.is_file(), f"There is no policy at {path}.")
        content = read_yaml(path)
        with located(path):
            return read_policy(content)
    for key in source:
        look_up("key", str(key), asdict(USUAL_POLICY))
    listed: Any = source.get("categories")
    require(isinstance(listed, Mapping), "A policy needs categories:, with the rules of each.")
    named = dict(zip(_names(list(listed), "categories"), listed.values(), strict=True))
    require(len(named) == len(listed), "Two categories have the same name.")
    added = sorted(named.keys() - _USUAL.keys())
    require(len(added) <= _MOST_CATEGORIES, f"There are over {_MOST_CATEGORIES} categories.")
    categories = {name: _category(name, named.get(name, {})) for name in [*_USUAL, *added]}
    policy = PrivacyPolicy(categories, _days(source.get("log_days"), "log_days"))
    extra = FIRST_WORD_BIT + len(policy.word_bits) - _MARK_BITS
    require(extra <= 0, f"Too many categories have words: {extra} more than a file can mark.")
    return policy


def _category(name: str, given: Any) -> Category:
    require(isinstance(given, Mapping), f"The category {name} needs rules, such as store: consent.")
    for key in given:
        look_up(f"key of {name}", str(key), asdict(Category()))
    rules = replace(_USUAL.get(name, Category()), **given)
    known = rules.store in ("always", "consent", "never")
    require(known, f"The store of {name} is always, consent or never, not {rules.store!r}.")
    unset = name == EVERYTHING and rules.audiences is None
    audiences = None if unset else _names(rules.audiences, f"audiences of {name}")
    words = _names(rules.words, f"words of {name}")
    for word in words:
        require(terms(word), f"The word {word!r} of {name} is too common to tell anything.")
    if not words:  # It may be a built-in one, misspelt.
        look_up("category without words", name, _USUAL)
    return Category(rules.store, _days(rules.keep_days, f"keep_days of {name}"), audiences, words)


def _names(value: Any, what: str) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        value = value.split(",") if isinstance(value, str) else [value]
    return tuple(plain(str(v) if type(v) is int else v, f"Each of the {what}") for v in value)


def plain(name: Any, what: str) -> str:
    """The name of a category or an audience, in which case and padding do not count."""
    named = isinstance(name, str) and name.isprintable() and 0 < len(name.strip()) <= LONGEST_LABEL
    require(named, f"{what} must be a text, not {name!r}.")
    return str(name).strip().casefold()


def _days(value: Any, key: str) -> float | None:
    valid = value is None or (value is not True and 0 < as_number(value) < math.inf)
    require(valid, f"The {key} must be a number above 0, or null for no limit, not {value!r}.")
    return None if value is None else float(value)


@dataclass(frozen=True)
class Scope:
    """For a user with these `consents`, in their own memory or the `common` one.

    With no `audience`, it is the user who looks at what is held. Entries are given by their marks
    and times [n], and their age is by the clock, whenever a query says that it is asked.
    """

    policy: PrivacyPolicy = USUAL_POLICY
    consents: frozenset[str] = frozenset()
    audience: str | None = None
    common: bool = False
    now: float = field(default_factory=time.time)

    @property
    def restricts(self) -> bool:
        """Whether anything at all may be refused."""
        limited = (r.keep_days or r.store != "always" for r in self.policy.categories.values())
        return self.common or any(limited)

    def refusals(self, marks: Array, times: Array, expires: Array | float = 0) -> Array:
        """Why each may not be stored, or "" if it may."""
        reasons, marks = np.full(len(marks), "", dtype=object), binding(marks)
        unshared = self.policy.barring(SHARED) if self.common else []
        for name, rules in self.policy.categories.items():
            for reason, applies in (
                (f"{name} is kept for {rules.keep_days or 0:g} days", self._too_old(rules, times)),
                (f"{name} is not for the common memory", name in unshared),
                (f"{name} needs consent", rules.store == "consent" and name not in self.consents),
                (f"{name} is never stored", rules.store == "never"),
            ):
                if np.any(applies):
                    reasons[self.policy.having(marks, [name]) & applies] = reason
        reasons[np.broadcast_to(self.past(expires), reasons.shape)] = "it has expired"
        return reasons

    def past(self, expires: Array | float) -> Array:
        return np.asarray((expires > 0) & (expires <= self.now))

    def withheld(self, marks: Array, times: Array, expires: Array) -> Array:
        policy, hidden, bound = self.policy, self.past(expires), binding(marks)
        for name, rules in policy.categories.items():
            if rules.keep_days:
                hidden |= policy.having(bound, [name]) & self._too_old(rules, times)
        if self.audience == OWN:  # In the common memory, who asks is seldom the one who wrote.
            hidden |= policy.having(bound, policy.barring(SHARED if self.common else OWN))
        elif self.audience is not None:
            hidden |= policy.having(marks, policy.barring(self.audience))
            hidden |= ~policy.having(marks, policy.opening)
        return hidden

    def consented(self, marks: Array) -> Array:
        """Whether the user has consented to each of an entry's categories."""
        lacking = self.policy.categories.keys() - self.consents - {EVERYTHING}
        return np.asarray((marks > 0) & ~self.policy.having(marks, lacking))

    def _too_old(self, rules: Category, times: Array) -> Array:
        return np.asarray(times < self.now - 86400 * (rules.keep_days or np.inf))


def binding(marks: Array) -> Array:
    """Marks that came `LATE` keep an entry from other audiences, but take nothing from its user."""
    return np.where(marks & LATE, marks & ~(BACKGROUND_BITS | LATE), marks)
