"""A policy, applied. No learned score enters here, and none can overrule it."""

import time
from dataclasses import dataclass, field

import numpy as np

from sma.dialogue.privacy.policy import ANYONE, OWN, SHARED, USUAL_POLICY, Category, PrivacyPolicy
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
        reasons = np.full(len(marks), "", dtype=object)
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
        # In the common memory, the user who asks is seldom the one who wrote.
        audience = SHARED if self.common and self.audience == OWN else self.audience
        hidden = np.zeros(len(marks), dtype=bool)
        for name, rules in self.policy.categories.items():
            barred = audience is not None and _barred(rules, audience)
            hidden |= self.policy.having(marks, name) & (barred | self._expired(rules, times))
        return hidden

    def consented(self, marks: Array) -> Array:
        """Whether the user has consented to each of an entry's categories."""
        lacking = np.zeros(len(marks), dtype=bool)
        for name in self.policy.named(np.bitwise_or.reduce(marks)):
            lacking |= self.policy.having(marks, name) & (name not in self.consents)
        return np.asarray((marks > 0) & ~lacking)

    def _expired(self, rules: Category, times: Array) -> Array:
        return np.asarray(times < self.now - 86400 * (rules.keep_days or np.inf))


def _barred(rules: Category, audience: str) -> bool:
    return {audience, ANYONE}.isdisjoint(rules.audiences)
