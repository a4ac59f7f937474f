"""A policy, applied. No learned score enters here, and none can overrule it."""

import time
from dataclasses import dataclass, field

import numpy as np

from sma.dialogue.privacy.policy import (
    ANYONE,
    BACKGROUND_BITS,
    EVERYTHING,
    LATE,
    OWN,
    SHARED,
    USUAL_POLICY,
    Category,
    PrivacyPolicy,
)
from sma.storage.state import Array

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
            barred |= self.policy.having(marks, name) & _barred(rules, audience)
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
