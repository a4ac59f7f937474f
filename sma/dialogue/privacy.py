"""A privacy policy: what may be stored, with what consent, for how long, and for whom.

An entry's *marks* are bits: one for each of the built-in `KINDS`, then `LATE`, and then one for
each category whose `words` it has. Those last are set again when the policy changes.
A `Scope` applies a policy. No learned score enters there, and none can overrule it.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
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
        categories = {
            name: {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(own).items()}
            for name, own in self.categories.items()
        }
        return {"categories": categories, "log_days": self.log_days}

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
        return {own: built_in.get(own, 0) | self.word_bits.get(own, 0) for own in self.categories}

    def having(self, marks: Array, name: str) -> Array:
        return np.asarray((marks & self._bits[name] > 0) | (name == EVERYTHING))

    def opens_to(self, audience: str) -> bool:
        """Whether it lets this audience see anything at all."""
        allowed = self.categories[EVERYTHING].audiences
        if allowed is None:
            allowed = sum((rules.audiences or () for rules in self.categories.values()), ())
        return audience in allowed or ANYONE in allowed

    def named(self, marks: int) -> tuple[str, ...]:
        """The categories of one entry."""
        return tuple(own for own, bits in self._bits.items() if marks & bits and own != EVERYTHING)


USUAL_POLICY = PrivacyPolicy(_USUAL)


def read_policy(source: str | Path | Mapping[str, Any]) -> PrivacyPolicy:
    """From a YAML file, or what one would hold. Anything unclear is refused, never guessed."""
    if isinstance(source, Mapping):
        return _policy(source)
    path = Path(source).expanduser()
    require(path.is_file(), f"There is no policy at {path}.")
    content = read_yaml(path)
    with located(path):
        return _policy(content)


def _policy(given: Mapping[str, Any]) -> PrivacyPolicy:
    for key in given:
        look_up("key", str(key), dict.fromkeys(("categories", "log_days")))
    listed = given.get("categories")
    require(isinstance(listed, Mapping), "A policy needs categories:, with the rules of each.")
    named = {_name(name, "A category"): rules for name, rules in given["categories"].items()}
    require(len(named) == len(given["categories"]), "Two categories have the same name.")
    added = sorted(named.keys() - _USUAL.keys())
    require(len(added) <= _MOST_CATEGORIES, f"There are over {_MOST_CATEGORIES} categories.")
    names = [*_USUAL, *added]
    categories = {name: _category(name, named.get(name, {})) for name in names}
    return PrivacyPolicy(categories, _days(given.get("log_days"), "log_days"))


def _category(name: str, given: Any) -> Category:
    require(isinstance(given, Mapping), f"The category {name} needs rules, such as store: consent.")
    for key in given:
        look_up(f"key of {name}", str(key), {field.name: 0 for field in fields(Category)})
    own = replace(_USUAL.get(name, Category()), **given)
    known = own.store in ("always", "consent", "never")
    require(known, f"The store of {name} is always, consent or never, not {own.store!r}.")
    unset = name == EVERYTHING and own.audiences is None
    audiences = None if unset else _names(own.audiences, f"audiences of {name}")
    words = _names(own.words, f"words of {name}")
    for word in words:
        require(terms(word), f"The word {word!r} of {name} is too common to tell anything.")
    if not words:  # It may be a built-in one, misspelt.
        look_up("category without words", name, _USUAL)
    return Category(own.store, _days(own.keep_days, f"keep_days of {name}"), audiences, words)


def _names(value: Any, what: str) -> tuple[str, ...]:
    if isinstance(value, str):
        value = value.split(",")
    listed = value if isinstance(value, list | tuple) else [value]
    return tuple(_name(each, f"Each of the {what}") for each in listed)


def _name(value: Any, what: str) -> str:
    return plain(str(value) if type(value) is int else value, what)


def plain(name: Any, what: str) -> str:
    """The name of a category or an audience, in which case and padding do not count."""
    named = isinstance(name, str) and name.isprintable() and 0 < len(name.strip()) <= LONGEST_LABEL
    require(named, f"{what} must be a text, not {name!r}.")
    return str(name).strip().casefold()


def _days(value: Any, key: str) -> float | None:
    valid = value is None or (value is not True and 0 < as_number(value) < math.inf)
    require(valid, f"The {key} must be a number above 0, or null for no limit, not {value!r}.")
    return None if value is None else float(value)


EXPIRED = "it has expired"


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
        rules = self.policy.categories.values()
        return self.common or any(own.keep_days or own.store != "always" for own in rules)

    def refusals(self, marks: Array, times: Array, expires: Array | float = 0) -> Array:
        """Why each may not be stored, or "" if it may."""
        reasons, marks = np.full(len(marks), "", dtype=object), binding(marks)
        for name, rules in self.policy.categories.items():
            unconsented = rules.store == "consent" and name not in self.consents
            for reason, applies in (
                (f"{name} is kept for {rules.keep_days or 0:g} days", self._expired(rules, times)),
                (f"{name} is not for the common memory", self.common and _barred(rules, SHARED)),
                (f"{name} needs consent", unconsented),
                (f"{name} is never stored", rules.store == "never"),
            ):
                if np.any(applies):
                    reasons[self.policy.having(marks, name) & applies] = reason
        reasons[np.broadcast_to(self.past(expires), reasons.shape)] = EXPIRED
        return reasons

    def past(self, expires: Array | float) -> Array:
        return np.asarray((expires > 0) & (expires <= self.now))

    def withheld(self, marks: Array, times: Array) -> Array:
        hidden, bound = np.zeros(len(marks), dtype=bool), binding(marks)
        for name, rules in self.policy.categories.items():
            if rules.keep_days:
                hidden |= self.policy.having(bound, name) & self._expired(rules, times)
        if self.audience is None:
            return hidden
        if self.audience == OWN:
            # In the common memory, the user who asks is seldom the one who wrote.
            return np.asarray(hidden | self._barring(bound, SHARED if self.common else OWN))
        return np.asarray(hidden | self._barring(marks, self.audience) | ~self._opened(marks))

    def _barring(self, marks: Array, audience: str) -> Array:
        """Whether an entry has a category that does not admit the audience."""
        barred = np.zeros(len(marks), dtype=bool)
        for name, rules in self.policy.categories.items():
            if _barred(rules, audience):
                barred |= self.policy.having(marks, name)
        return barred

    def _opened(self, marks: Array) -> Array:
        """Whether any rule names audiences for an entry. One with no mark may be a secret too."""
        everything = self.policy.categories[EVERYTHING]
        opened = np.full(len(marks), everything.audiences is not None)
        for name in self.policy.categories.keys() - {EVERYTHING}:
            opened |= self.policy.having(marks, name)
        return opened

    def consented(self, marks: Array) -> Array:
        """Whether the user has consented to each of an entry's categories."""
        lacking = np.zeros(len(marks), dtype=bool)
        for name in self.policy.named(np.bitwise_or.reduce(marks)):
            lacking |= self.policy.having(marks, name) & (name not in self.consents)
        return np.asarray((marks > 0) & ~lacking)

    def _expired(self, rules: Category, times: Array) -> Array:
        return np.asarray(times < self.now - 86400 * (rules.keep_days or np.inf))


def binding(marks: Array) -> Array:
    """Marks that came `LATE` keep an entry from other audiences, but take nothing from its user."""
    return np.where(marks & LATE, marks & ~(BACKGROUND_BITS | LATE), marks)


def _barred(rules: Category, audience: str) -> bool:
    return rules.audiences is not None and {audience, ANYONE}.isdisjoint(rules.audiences)
