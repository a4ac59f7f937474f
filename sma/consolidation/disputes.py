"""Setting the latest episodes against the earlier ones, where the two disagree."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sma._utils.arrays import smallest, squared_distances
from sma.episodic.bank import EpisodicBank
from sma.storage.state import Array
from sma.storage.table import CHUNK

_VOTERS = 5
_ENOUGH = 24  # With this many arrivals since its change, a label needs no old episode near them.
_TAIL = 0.05  # The share of one side's episodes that lie too far out to vouch for the other's.
_SAMPLE = 100  # Episodes that show where that tail begins.
_RIVAL = 1 / 8  # Of a label's wins, the least that it must have from another to have ousted it.
_NEARLY_ALL = 0.8
_SELDOM = 0.1  # A label with less than this part of its old share has not come lately.
_SWITCHES = 4  # Between labels, the fewest in a stream that is not sorted.
_SHIFT, _SURE = 0.1, 0.001  # The least Kolmogorov distance that tells samples apart, and its test.


class Witnesses(NamedTuple):
    """At least two `rows` [m] of the bank, ascending, with their `points` [m, d] and `labels`."""

    rows: Array
    points: Array
    labels: Array

    @classmethod
    def of(cls, bank: EpisodicBank, rows: Array) -> "Witnesses":
        return cls(rows, bank.vectors(rows), bank["label"][rows])

    def at(self, chosen: Array | slice) -> "Witnesses":
        return Witnesses(*(column[chosen] for column in self))

    def on(self, asked: "Witnesses") -> "Verdict":
        """What the nearest say of each. None is its own neighbour."""
        origin, count, heard = self.points.mean(axis=0), min(_VOTERS, len(self.rows) - 1), []
        latest = self.at(slice(None, None, -1))  # Of those that are equally near, they are heard.
        for start in range(0, max(len(asked.rows), 1), 256):
            chunk = asked.at(slice(start, start + 256))
            gaps = squared_distances(chunk.points - origin, latest.points - origin)
            gaps[chunk.rows[:, None] == latest.rows] = np.inf
            heard.append((latest.labels[smallest(gaps, count)], gaps.min(axis=1)))
        said, gaps = map(np.concatenate, zip(*heard, strict=True))
        weights = np.arange(1, count + 1) ** -0.5
        votes = (said[:, :, None] == said[:, None]) @ weights
        against = (said != asked.labels[:, None]) @ weights / weights.sum()
        winners = said[np.arange(len(said)), votes.argmax(axis=1)]
        return Verdict(winners, gaps, against**2, (said == said[:, :1]).all(axis=1))


class Verdict(NamedTuple):
    """Of n votes in which the k-th nearest witness counts 1 / sqrt(k)."""

    labels: Array  # That won.
    gaps: Array  # The squared distances to the nearest witness.
    errors: Array  # The squared shares of the votes against the true label.
    unanimous: Array


class Claim(NamedTuple):
    """Of the arrivals that the new episodes give to `label` and the old ones do not."""

    label: int
    wins: int  # How many of them the new are right about.
    losses: int  # How many the old are right about.
    rivals: Array  # The labels at whose cost it wins.
    shift: float  # How many times as common it has become beside those.


class Dispute:
    """Between `old` and `new` witnesses.

    A point's *lean* is how much nearer it is to the old than to the new. Where the two mingle,
    their leans are alike, whatever the density there and however a code has shrunk. `latest` are
    the labels of all recent episodes, in order, of which the `new` may be only the last few.
    """

    def __init__(self, old: Witnesses, new: Witnesses, latest: Array) -> None:
        self.old, self.new, self._latest = old, new, latest
        self._then, self._now = old.on(new), new.on(new)
        self._leans = self._now.gaps - self._then.gaps

    def claim(self, label: int) -> Claim | None:
        """None unless most of what it claims has the label, and lies among the old episodes."""
        old, new, then = self.old, self.new, self._then.labels
        claimed = (self._now.labels == label) & (then != label)
        won = claimed & (new.labels == label)
        if 2 * won.sum() <= claimed.sum():
            return None
        rivals = np.flatnonzero(np.bincount(then[won]) >= min(_RIVAL * won.sum(), 4))
        then_share, now_share = ((side.labels == rivals[:, None]).mean(1) for side in (old, new))
        present = (now_share >= _SELDOM * then_share) & self._is_fair
        if not present.all() and not self._took_over(label, won):
            rivals = rivals[present]  # The others merely have not come lately.
        theirs = np.isin(old.labels, rivals)
        if not theirs.any():
            return None
        some = old.at(np.flatnonzero(theirs)[:: theirs.sum() // _SAMPLE + 1])
        won &= -self._leans <= _bound(old.on(some).gaps - new.on(some).gaps)
        if 2 * won.sum() <= claimed.sum():
            return None
        before = (old.labels == label).sum() / theirs.sum()
        since = (new.labels == label).sum() / (np.isin(new.labels, rivals).sum() + 1e-9)
        losses = int((claimed & (then == new.labels)).sum())
        return Claim(label, int(won.sum()), losses, rivals, since / (before + 1e-9))

    @cached_property
    def _is_fair(self) -> bool:
        """Whether the new are no slice of a stream that is sorted by label.

        Either labels take turns, or it is a whole file, with labels and inputs of every sort.
        """
        most_came = np.isin(self.old.labels, self._latest).mean() >= _NEARLY_ALL
        return _take_turns(self._latest) or bool(most_came and self._same_inputs)

    @cached_property
    def _same_inputs(self) -> bool:
        """Whether no column is spread otherwise than it was, among the labels of the old."""
        from scipy.stats import ks_2samp  # It is slow to import, and seldom needed.

        now = self.new.points[np.isin(self.new.labels, self.old.labels)]
        test = ks_2samp(self.old.points, now, method="asymp")
        return not ((test.statistic > _SHIFT) & (test.pvalue < _SURE / now.shape[1])).any()

    def _took_over(self, label: int, won: Array) -> bool:
        """Whether these lie where one other label had all, though this one came along with it."""
        had_all = self._then.unanimous[won].mean() >= _NEARLY_ALL
        return had_all and _take_turns(self.old.labels == label)

    def stale(self, bank: EpisodicBank, claims: list[Claim]) -> tuple[Array, Array]:
        """The old rows of the labels in these upheld `claims`, and which of them are stale.

        Those lie where the stream has been since, and are either outvoted there or of a label with
        enough new episodes, if those are a fair sample. So what the stream has not come back to
        is never given up.
        """
        old, new = self.old, self.new
        involved = np.unique(np.concatenate([[claim.label, *claim.rivals] for claim in claims]))
        renewed = involved[(new.labels == involved[:, None]).sum(1) >= _ENOUGH]
        if len(renewed) and not (self._is_fair and self._same_inputs):
            renewed = renewed[:0]
        rows = np.flatnonzero(np.isin(bank["label"], involved) & bank.in_force & ~bank["pinned"])
        rows, marks = rows[rows < new.rows[0]], [np.zeros(0, dtype=bool)]
        bound = _bound(self._leans[np.isin(new.labels, involved)])
        for start in range(0, len(rows), CHUNK):
            judged = Witnesses.of(bank, rows[start : start + CHUNK])
            said = new.on(judged)
            outvoted = (said.labels != judged.labels) & np.isin(said.labels, involved)
            covered = said.gaps - old.on(judged).gaps <= bound
            marks.append(covered & (outvoted | np.isin(judged.labels, renewed)))
        return rows, np.concatenate(marks)


def _take_turns(labels: Array) -> bool:
    """Whether `labels` [n] change at least half as often as they would if they were shuffled."""
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    expected = len(labels) * (1 - shares @ shares)
    return bool((labels[1:] != labels[:-1]).sum() >= max(expected / 2, _SWITCHES))


def _bound(leans: Array) -> float:
    """The margin is for rounding, since in a discrete table all leans are 0."""
    return float(np.quantile(leans, 1 - _TAIL, method="higher")) + 1e-4 if len(leans) else -np.inf
