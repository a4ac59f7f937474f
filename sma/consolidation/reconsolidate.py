"""When new examples keep contradicting a label, its old examples are set aside.

Episodes are *witnesses*, whose nearest vote on the label of another. A `Dispute` sets the latest
against the earlier ones, and the rule `Reconsolidate` tests whether the latest have won it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, chdtri, xlogy

from sma._utils.arrays import rank_in_group, smallest, squared_distances
from sma._utils.settings import at_least, within
from sma.consolidation.context import Context
from sma.consolidation.upkeep import lessen_terms, recount, renew_covariance, set_aside
from sma.episodic.bank import REPLACED, EpisodicBank
from sma.semantic.concepts import Clusters, Concepts
from sma.semantic.rules import NO_RULES
from sma.storage.codec import distortion
from sma.storage.state import Array
from sma.storage.table import CHUNK

_VOTERS = 5  # The nearest witnesses that vote on a label.
_ENOUGH = 24  # With this many arrivals since its change, a label needs no old episode near them.
_TAIL = 0.05  # The share of one side's episodes that lie too far out to vouch for the other's.
_SAMPLE = 100  # Episodes that show where that tail begins.
_RIVAL = 1 / 8  # Of a label's wins, the least that it must have from another to have ousted it.
_NEARLY_ALL = 0.8
_SELDOM = 0.1  # A label with less than this part of its old share has not come lately.
_SWITCHES = 4  # Between labels, the fewest in a stream that is not sorted.
_SHIFT, _SURE = 0.1, 0.001  # The least Kolmogorov distance that tells samples apart, and its test.


class Witnesses(NamedTuple):
    """At least two `rows` [m] of the bank, ascending, with their `points` [m, d] and `labels`.

    In wide vectors, coding and merging draw a point towards its centre, and so nearer to all
    others. `lost` [m] is the squared distance by which they have done so.
    """

    rows: Array
    points: Array
    labels: Array
    lost: Array

    @classmethod
    def of(cls, bank: EpisodicBank, rows: Array) -> "Witnesses":
        points, lost = bank.vectors(rows), np.zeros(len(rows), np.float32)
        if bank.anchors and bank.codec.width > _WIDE:
            concepts = bank["concept"][rows]
            spreads = bank.anchors["spread"][bank.anchors.rows(concepts)] * (concepts > 0)
            lost += spreads * (1 - bank.shrinkage(rows) / (1 + bank["merged"][rows]))
        return cls(rows, points, bank["label"][rows], lost)

    def at(self, chosen: Array | slice) -> "Witnesses":
        return Witnesses(*(column[chosen] for column in self))

    def on(self, asked: "Witnesses") -> "Verdict":
        """Have the nearest witnesses vote on each of the `asked`. None votes on itself."""
        origin, count, heard = self.points.mean(axis=0), min(_VOTERS, len(self.rows) - 1), []
        latest = self.at(slice(None, None, -1))  # Of those that are equally near, they are heard.
        for start in range(0, max(len(asked.rows), 1), 256):
            chunk = asked.at(slice(start, start + 256))
            gaps = squared_distances(chunk.points - origin, latest.points - origin) + latest.lost
            gaps[chunk.rows[:, None] == latest.rows] = np.inf
            heard.append((latest.labels[smallest(gaps, count)], gaps.min(axis=1)))
        said, gaps = map(np.concatenate, zip(*heard, strict=True))
        weights = np.arange(1, count + 1) ** -0.5
        votes = (said[:, :, None] == said[:, None]) @ weights
        against = (said != asked.labels[:, None]) @ weights / weights.sum()
        winners = said[np.arange(len(said)), votes.argmax(axis=1)]
        return Verdict(winners, gaps, against**2, (said == said[:, :1]).all(axis=1))


class Verdict(NamedTuple):
    """The outcome of n votes, in which the k-th nearest witness counts 1 / sqrt(k)."""

    labels: Array  # That won.
    gaps: Array  # The squared distances to the nearest witness.
    errors: Array  # The squared shares of the votes against the true label.
    unanimous: Array


class Claim(NamedTuple):
    """A label's claim to the arrivals that the new episodes give it and the old ones do not."""

    label: int
    wins: int  # How many of them the new are right about.
    losses: int  # How many the old are right about.
    rivals: Array  # The labels at whose cost it wins.
    shift: float  # How many times as common it has become beside those.


class Dispute:
    """Where `old` and `new` witnesses give a point different labels.

    A point's *lean* is how much nearer it is to the old than to the new. Where the two mingle,
    their leans are alike, whatever the density there and however a code has shrunk. `latest` are
    the labels of all recent episodes, in order, of which the `new` may be only the last few.
    """

    def __init__(self, old: Witnesses, new: Witnesses, latest: Array) -> None:
        self.old, self.new, self._latest = old, new, latest
        self._then, self._now = old.on(new), new.on(new)
        self._leans = self._now.gaps - self._then.gaps

    def claim(self, label: int) -> Claim | None:
        """A label's claim, or None unless most that it claims has it and lies among the old."""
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
    """Where the tail of the `leans` begins. The margin is for a discrete table, where all are 0."""
    return float(np.quantile(leans, 1 - _TAIL, method="higher")) + 1e-4 if len(leans) else -np.inf


_EVERY = 64  # The rule looks once in so many observations.
_LONGEST = 8  # After every second window it looks twice as far back, and so on up to this factor.
_WITNESSES, _MOST_EARLIER = 1024, 2**14  # Earlier episodes that are heard, and chosen from.
_EACH = 32  # Old episodes that are heard for each label, however many are involved.
_FEWEST = 4  # Arrivals of a label that can show anything.
_LEVEL = 0.02  # Of the tests of suspicion, and that the arrivals are right more often than the old.
_MARGIN = 1.25  # The odds by which arrivals may win disputes with nothing changed.
_MOST = 0.6  # A concept that loses this part of its old episodes loses the rest too.
_NARROW = 16  # In so few columns a label can change its shape and keep its mean.
_WIDE = 128  # In more, hearing episodes is dear, and a label that has changed lies nearer another.
_SCREENED = 16  # A label's latest arrivals, for each window, that are set against the centres.
_ASTRAY, _FEWEST_ASTRAY = 0.25, 3  # Of those: the part and the number that make it a suspect.
_CLEARLY, _ABOUT = 1.15, 1.1  # Ratios of squared distances.
_REHEARD = 8  # Episodes that are drawn from those set aside, whose changes are then heard again.
_DEVIATIONS = 2.0  # Standard deviations by which they must do better, to come back.


@dataclass
class Reconsolidate:
    """Find labels that have changed their meaning, and set aside what contradicts the new one.

    Where the old episodes and the other arrivals disagree about an arrival, the arrivals must be
    the ones that are right, which scattered wrong labels are not. They must lie among the old
    episodes, which inputs of a new kind do not. And it must not be only that a label has become
    more common, as in a sorted stream: either its examples are mistaken for other labels more often
    than they were, or it wins more disputes than its new frequency can account for.

    It looks between batches, never within one. What it has set aside comes back once the arrivals
    are predicted better with it than without.

    Attributes:
        window: The fewest latest episodes that are set against the earlier ones.
        evidence: The nats that it takes to rule out a change in frequency alone.
    """

    window: int = 256
    evidence: float = 7.0

    def __post_init__(self) -> None:
        within(self, window=at_least(1), evidence=at_least(0))

    def due(self, context: Context) -> bool:
        bank, batch = context.bank, context.batch
        # A trained encoder puts inputs of a new kind among the old ones, as if those had changed.
        if context.model.trains_encoder:
            return False
        if context.requested:
            heard_whole = context.state.get("batch_end", [0])[0] == bank.last_id
            return bool(bank["label"][bank.pending].any() and not heard_whole)
        crossed = bank.last_id // _EVERY > (batch.start - 1) // _EVERY
        return crossed and bool(bank["label"][bank["id"].searchsorted(batch.start) :].any())

    def __call__(self, context: Context) -> None:
        now, size = context.bank.last_id, len(context.batch)
        if size > _EVERY:
            context.state["batch_end"] = np.array([now], dtype=float)
        # The highest power of two of which the count of windows has passed a multiple.
        doublings = (now // self.window ^ (now - size) // self.window).bit_length()
        for span in sorted({1, min(2 ** max(doublings - 1, 0), _LONGEST)}):
            if len(context.graph.labelled_rows):
                self._look(context, now + 1 - size, span)

    def _look(self, context: Context, first_id: int, span: int) -> None:
        """Look at the latest `span` windows, or at the batch from `first_id` if that is longer."""
        bank = context.bank
        earlier, latest = self._sides(context, first_id, span)
        suspects = self._suspects(context, earlier, latest, span) if len(latest) else latest
        if len(suspects):
            self._examine(context, suspects, earlier, Witnesses.of(bank, latest), first_id)
        if bank.total("aside"):
            self._rehear(context, latest[bank["aside"][latest] == 0])

    def _sides(self, context: Context, first_id: int, span: int) -> tuple[Array, Array]:
        """Samples of the earlier rows and of the latest. No large batch has rows on both sides."""
        bank, longest = context.bank, _LONGEST * self.window
        recent = max(min(len(bank) - 4 * longest, int(bank["id"].searchsorted(first_id))), 0)
        rows = np.r_[0 : recent : recent // _MOST_EARLIER + 1, recent : len(bank)]
        rows = rows[(bank["label"][rows] > 0) & (bank["aside"][rows] == 0)]
        cut = len(rows) - min(span * self.window, len(rows) // 2)
        bulk_end, batch_start = bank["id"][rows].searchsorted([bank.bulk.stop, first_id]).tolist()
        cut = min(max(cut, bulk_end), batch_start)
        latest = rows[cut:][bank["merged"][rows[cut:]] == 0]
        # The side with more witnesses would be right more often for that reason alone.
        most = min(longest, max(cut, self.window))
        if len(latest) > most:
            latest = np.union1d(latest[:1], context.random.choice(latest, most, replace=False))
        return rows[:cut], latest

    def _suspects(self, context: Context, earlier: Array, latest: Array, span: int) -> Array:
        """The labels that are worth the cost of hearing episodes: few or none in a calm stream."""
        bank, graph = context.bank, context.graph
        if graph.width > _NARROW:  # A label that has only just come has no past to contradict.
            earlier = earlier[bank["id"][earlier] <= bank.last_id - (span + 1) * self.window]
        old, new = (np.bincount(bank["label"][rows]) >= _FEWEST for rows in (earlier, latest))
        suspects: Array = np.intersect1d(np.flatnonzero(old), np.flatnonzero(new))
        if not len(suspects) or (span >= 4 and graph.width <= _NARROW):
            return suspects
        rows = latest[np.isin(bank["label"][latest], suspects)]
        if graph.width <= _WIDE:
            return _moved(context, Witnesses.of(bank, rows))
        later_fellows = rank_in_group(bank["label"][rows][::-1])[::-1]
        screened = Witnesses.of(bank, rows[later_fellows < _SCREENED * span])
        return _strayed(context, screened, bank["concept"][earlier])

    def _examine(
        self, context: Context, suspects: Array, earlier: Array, new: Witnesses, first_id: int
    ) -> None:
        """Test the `suspects` for a rise in their errors, or else for winning too many disputes."""
        bank, asked = context.bank, new.at(np.isin(new.labels, suspects))
        backed = new.on(asked).labels == asked.labels
        # Scattered wrong labels end here, before any old episode is decoded.
        kept = np.bincount(asked.labels, backed)[asked.labels] >= _FEWEST // 2
        if not kept.any():
            return
        asked, backed = asked.at(kept), backed[kept]
        old = _old_witnesses(context, asked, earlier, max(_WITNESSES, len(new.rows)))
        mistaken = old.on(asked).labels != asked.labels
        if (backed & mistaken).sum() < _FEWEST:
            return
        # A code or a gist is easier to place than the example that it was, so it earns less credit.
        credit = (bank.shrinkage(old.rows) ** 2 / (1 + bank["merged"][old.rows])) ** 0.25
        probes = np.isin(old.labels, asked.labels)
        before = 1 - credit[probes] * (old.on(old.at(probes)).labels == old.labels[probes])
        gains, starts = {}, {}
        long_batch = bank.last_id - first_id >= _EVERY  # No change lies within one.
        for label in np.unique(old.labels[probes]):
            rows = asked.rows[asked.labels == label]
            ratios = rise(before[old.labels[probes] == label], mistaken[asked.labels == label])
            if long_batch:
                ratios = ratios[: bank["id"][rows].searchsorted(first_id) + 1]
            gains[label], starts[label] = ratios.max(), rows[ratios.argmax()]

        if max(gains.values(), default=0) >= self.evidence:
            risen = [label for label in gains if gains[label] >= self.evidence / 2]
            start = np.quantile([starts[label] for label in risen], 0.5, method="lower")
            if long_batch:
                start = min(start, bank["id"].searchsorted(first_id))
            since = new.at(new.rows >= start)
            if len(since.rows) >= _FEWEST:
                dispute = Dispute(old, since, new.labels)
                claims = [claim for claim in map(dispute.claim, risen) if claim and claim.wins > 1]
                if claims and _chance(claims, 1) <= _LEVEL:
                    _reopen(context, dispute, claims)
                    return
        # Once old and new are mixed in the bank, no label's errors stand out from its past.
        won = np.bincount(asked.labels, backed & mistaken).astype(int)
        lost = np.bincount(asked.labels, ~backed & ~mistaken).astype(int)
        level, margin = np.exp(-self.evidence), _MARGIN / credit.mean()
        ahead = np.flatnonzero(bdtrc(won - 1, won + lost, 0.5) <= level)
        if len(ahead):
            dispute = Dispute(old, new, new.labels)
            made = filter(None, map(dispute.claim, ahead.tolist()))
            claims = [c for c in made if _chance([c], margin * max(c.shift, 1)) <= level]
            if claims:
                _reopen(context, dispute, claims)

    def _rehear(self, context: Context, latest: Array) -> None:
        """What one change has set aside comes back if the `latest` are better predicted with it."""
        bank, random = context.bank, context.random
        marks = bank["aside"][bank["aside"] > REPLACED]
        if not len(marks) or len(latest) < _FEWEST:
            return
        asked = Witnesses.of(bank, np.sort(random.permutation(latest)[: self.window]))
        for mark in np.unique(random.choice(marks, _REHEARD)):
            rows = np.flatnonzero(bank.in_force | (bank["aside"] == mark))
            everyone = Witnesses.of(bank, np.sort(random.permutation(rows)[: 2 * _WITNESSES]))
            without = everyone.at(bank["aside"][everyone.rows] == 0)
            if len(without.rows) < 2:
                continue
            errors = everyone.on(asked).errors
            gains = without.on(asked).errors - errors
            better = gains.sum() > _DEVIATIONS * np.linalg.norm(gains)
            # If the latest do better still by themselves, what is in force has to go first.
            if better and errors.sum() <= asked.on(asked).errors.sum():
                returning = np.flatnonzero(bank["aside"] == mark)
                bank.set(returning, aside=0)
                context.log(returned=len(returning))


def _moved(context: Context, recent: Witnesses) -> Array:
    """The labels whose `recent` mean is not their concepts' mean: a cheap chi-squared test."""
    graph, nodes = context.graph, context.graph.nodes
    rows = graph.labelled_rows[np.isin(nodes["label"][graph.labelled_rows], recent.labels)]
    if not len(rows):
        return rows
    names, old = Concepts.of(graph, rows).by_label()
    recent = recent.at(np.isin(recent.labels, names))
    which = names.searchsorted(recent.labels)
    new = Clusters.of(recent.points, which)
    absorbed = np.bincount(which, context.bank["concept"][recent.rows] > 0)
    variances = 1 / new.counts + (1 - 2 * absorbed / new.counts) / old.counts
    freedom = min(graph.width, 32)  # Embeddings vary in about so many directions, however wide.
    chance = old.spreads * variances * chdtri(freedom, _LEVEL) / freedom
    lengths = old.spreads + np.vecdot(old.centres, old.centres)
    return np.asarray(names[old.gaps(new) > chance + distortion(np.array(graph.bits)) * lengths])


def _strayed(context: Context, recent: Witnesses, settled: Array) -> Array:
    """The labels whose `recent` examples often fit another's `settled` concept, and not their own.

    To fit one, an example must lie about as near to it as to its label's newer concepts and to the
    mean of its fellows. Inputs of a new kind fit none, though they move every mean.
    """
    concepts = Concepts.of(context.graph)
    distances = squared_distances(recent.points, concepts.vectors)
    old, same = np.isin(concepts.ids, settled), recent.labels[:, None] == concepts.labels
    sorts = old & ~same, old & same, ~old & same
    foreign, former, newer = (np.where(sort, distances, np.inf).min(1) for sort in sorts)
    names, which = np.unique(recent.labels, return_inverse=True)
    _, counts, spreads = Clusters.of(recent.points, which)
    fellows = (spreads * (counts + 1) / np.maximum(counts - 1, 1))[which]
    astray = (_CLEARLY * foreign < former) & (foreign < _ABOUT * np.minimum(fellows, newer))
    enough = np.maximum(_ASTRAY * counts, _FEWEST_ASTRAY)
    return np.asarray(names[np.bincount(which, astray) >= enough])


def _old_witnesses(context: Context, asked: Witnesses, earlier: Array, size: int) -> Witnesses:
    """An even sample of the labels `asked` about, and of those that they may be taken for."""
    if len(earlier) > size:
        concepts = Concepts.of(context.graph)
        points = np.vstack([asked.points, concepts.vectors[np.isin(concepts.labels, asked.labels)]])
        near = concepts.labels[smallest(squared_distances(points, concepts.vectors), 3)]
        earlier = earlier[np.isin(context.bank["label"][earlier], np.union1d(asked.labels, near))]
        most = max(size, _EACH * len(np.unique(asked.labels)))
        earlier = np.sort(context.random.permutation(earlier)[:most])
    return Witnesses.of(context.bank, earlier)


def _reopen(context: Context, dispute: Dispute, claims: list[Claim]) -> None:
    """The stale episodes are set aside, and their concepts become the mean of what is left."""
    bank, nodes = context.bank, context.graph.nodes
    rows, stale = dispute.stale(bank, claims)
    if not stale.any():
        return
    keys = np.where(bank["concept"][rows] > 0, bank["concept"][rows], -bank["label"][rows])
    homes = np.unique(keys, return_inverse=True)[1]
    gone = rows[stale | (np.bincount(homes, stale) >= _MOST * np.bincount(homes))[homes]]
    reopened, marks = np.setdiff1d(bank["concept"][gone], 0), np.unique(bank["aside"])
    context.model.residuals.discard(nodes["id"][np.isin(nodes["label"], bank["label"][gone])])
    graph, places = context.graph, nodes.rows(reopened)
    lessen_terms(context, nodes["label"][places], nodes["count"][places], gone)
    # The other evidence was weighed beside the rules, on episodes that contradicted each other.
    if graph.rules:
        context.model.gate.reset()
        context.model.mix.reset()
    graph.rules = NO_RULES
    context.assign(gone, np.array(0))
    set_aside(context, gone, np.setdiff1d(REPLACED + 1 + np.arange(len(marks) + 1), marks)[0])
    recount(context, reopened)
    if len(gone) > bank.in_force.sum():
        renew_covariance(context)
    context.state["reopened"] = context.state.get("reopened", np.zeros(1, int)) + len(reopened)
    context.log(faded=len(gone))


def _chance(claims: list[Claim], odds: float) -> float:
    """The chance of so many wins or more, if the odds of a win against a loss were only these."""
    wins, losses = sum(claim.wins for claim in claims), sum(claim.losses for claim in claims)
    return float(bdtrc(wins - 1, wins + losses, odds / (1 + odds)))


def rise(before: Array, since: Array) -> Array:
    """Whether a label's examples go wrong more often from some point on: a likelihood-ratio test.

    `before` [m] and `since` [n] are errors from 0 to 1, the latter in order of arrival. Gives the
    log-likelihood ratio for a change just before each of those n, or 0 where the rate falls.
    """
    errors, sizes = np.cumsum(since[::-1])[::-1], np.arange(len(since), 0, -1)
    total, size = before.sum() + since.sum(), len(before) + len(since)
    gain = _fit(errors, sizes) + _fit(total - errors, size - sizes) - _fit(total, size)
    return np.where(errors / sizes > total / size, gain, 0)


def _fit(errors: Array, size: Array | int) -> Array:
    """The log-likelihood of so many errors, at the rate that explains them best."""
    rate = np.clip(errors / np.maximum(size, 1), 0, 1)
    return np.asarray(size * (xlogy(rate, rate) + xlogy(1 - rate, 1 - rate)))
