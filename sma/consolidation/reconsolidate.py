"""Concepts that the stream keeps contradicting reopen, and their old episodes are set aside."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import bdtrc

from sma._utils.settings import at_least, within
from sma._utils.tensors import squared_distances
from sma.consolidation.changes import moved, rise, strayed
from sma.consolidation.context import Context
from sma.consolidation.disputes import Claim, Dispute, heard
from sma.consolidation.upkeep import cluster_of, renew_covariance, set_aside
from sma.episodic.bank import REPLACED, EpisodicBank
from sma.semantic.concepts import Concepts
from sma.semantic.witnesses import Witnesses
from sma.storage.state import Array

_FEWEST = 4  # Arrivals of a label that can show anything.
_EACH = 32  # Old episodes that are heard for each label, however many are involved.
_MARGIN = 1.25  # The odds by which arrivals may win disputes with nothing changed.
_WIDE = 128  # In more columns, a label that has changed lies nearer to another's centre.
_NARROW = 16  # In so few columns a label can change its shape and keep its mean.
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
        longest: After every second window it looks twice as far back, after every fourth four
            times, and so on up to this factor.
        every: It looks once in so many observations, and when you ask for a consolidation.
        witnesses: How many earlier episodes are heard.
        evidence: The nats that it takes to rule out a change in frequency alone.
        level: Of the sign test that the arrivals are right more often than the old episodes.
        enough: With this many arrivals since its change, a label needs no old episode near them.
        most: A concept that loses this part of its old episodes loses the rest too.
        alarms: With wide embeddings, how many false alarms in a row are looked into.
        rest: After those, one is looked into in so many consolidations, until one is true.
    """

    window: int = 256
    longest: int = 8
    every: int = 64
    witnesses: int = 1024
    evidence: float = 7.0
    level: float = 0.02
    enough: int = 24
    most: float = 0.6
    alarms: int = 6
    rest: int = 8

    def __post_init__(self) -> None:
        within(self, window=at_least(1), longest=at_least(1), every=at_least(1))
        within(self, witnesses=at_least(2), evidence=at_least(0), level=(0, 1))
        within(self, enough=at_least(1), most=(0, 1), alarms=at_least(0), rest=at_least(0))

    def __call__(self, context: Context) -> None:
        """Only on request: a consolidation that falls due may be in the middle of a batch."""
        bank = context.bank
        heard_whole = context.state.get("batch_end", [0])[0] == bank.last_id
        if context.requested and bank["label"][bank.pending].any() and not heard_whole:
            self._look(context, bank.last_id + 1, 1)

    def after_batch(self, context: Context, first_id: int) -> None:
        """The batch has the episodes from this id on."""
        before, now = first_id - 1, context.bank.last_id
        if now - before > self.every:
            context.state["batch_end"] = np.array([now], dtype=float)
        if now // self.every > before // self.every:
            # The highest power of two of which the count of windows has passed a multiple.
            doublings = (now // self.window ^ before // self.window).bit_length()
            for span in sorted({1, min(2 ** max(doublings - 1, 0), self.longest)}):
                self._look(context, first_id, span)

    @torch.no_grad()
    def _look(self, context: Context, first_id: int, span: int) -> None:
        """At the latest `span` windows, or at the batch from `first_id` if that is longer."""
        bank = context.bank
        # A trained encoder puts inputs of a new kind among the old ones, as if those had changed.
        if context.model.trains_encoder or not len(context.graph.labelled_rows):
            return
        earlier, latest = self._sides(context, first_id, span)
        # Hearing wide episodes is dear, so false alarms earn a rest. A true one ends that for good.
        owed = max(context.state.get("owed", [0.0])[0], context.step)
        if len(latest) and owed <= context.step + self.alarms * self.rest:
            suspects = self._suspects(context, earlier, latest, first_id, span)
            if len(suspects):
                if context.graph.width > _WIDE and "reopened" not in context.state:
                    context.state["owed"] = np.array([owed + self.rest], dtype=float)
                self._examine(context, suspects, earlier, heard(bank, latest), first_id)
        self._rehear(context, latest[bank.in_force[latest]])

    def _sides(self, context: Context, first_id: int, span: int) -> tuple[Array, Array]:
        """The earlier rows, and a sample of the latest. No large batch has rows on both sides."""
        bank, rows = context.bank, np.flatnonzero(context.bank.in_force)
        ids = bank["id"][rows]
        cut = len(rows) - min(span * self.window, len(rows) // 2)
        bulk_end, batch_start = ids.searchsorted([bank.bulk.stop, first_id]).tolist()
        cut = min(max(cut, bulk_end), batch_start)
        latest = rows[cut:][bank["merged"][rows[cut:]] == 0]
        # The side with more witnesses would be right more often for that reason alone.
        if len(latest) > (most := min(self.longest * self.window, max(cut, self.window))):
            latest = np.union1d(latest[:1], context.random.choice(latest, most, replace=False))
        return rows[:cut], latest

    def _suspects(
        self, context: Context, earlier: Array, latest: Array, first_id: int, span: int
    ) -> Array:
        """The labels that are worth the cost of hearing episodes: few or none in a calm stream."""
        bank, graph, thorough = context.bank, context.graph, span >= min(4, self.longest)
        if graph.width > _NARROW:  # A label that has only just come has no past to contradict.
            earlier = earlier[bank["id"][earlier] <= bank.last_id - (span + 1) * self.window]
        old, new = (np.bincount(bank["label"][own]) >= _FEWEST for own in (earlier, latest))
        suspects: Array = np.intersect1d(np.flatnonzero(old), np.flatnonzero(new))
        if not len(suspects) or (thorough and graph.width <= _NARROW):
            return suspects
        rows = latest[np.isin(bank["label"][latest], suspects)]
        pending = bank["concept"][rows] == 0
        if graph.width <= _WIDE:
            return moved(graph, heard(bank, rows), pending)
        unheard = bank["id"][rows] >= min(first_id, bank.last_id - self.every)
        arrivals = heard(bank, rows if thorough else rows[pending | unheard])
        return strayed(graph, arrivals, np.unique(bank["concept"][earlier]))

    def _examine(
        self, context: Context, suspects: Array, earlier: Array, new: Witnesses, first_id: int
    ) -> None:
        bank, asked = context.bank, new.at(np.isin(new.labels, suspects))
        backed = new.on(asked).labels == asked.labels
        # Scattered wrong labels end here, before any old episode is decoded.
        kept = np.bincount(asked.labels, backed)[asked.labels] >= _FEWEST // 2
        if not kept.any():
            return
        asked, backed = asked.at(kept), backed[kept]
        old = self._old_witnesses(context, asked, earlier, max(self.witnesses, len(new.rows)))
        mistaken = old.on(asked).labels != asked.labels
        if (backed & mistaken).sum() < _FEWEST:
            return
        # A code or a gist is easier to place than the example that it was, so it earns less credit.
        credit = (bank.shrinkage(old.rows)[:, 0] ** 2 / (1 + bank["merged"][old.rows])) ** 0.25
        probes = np.isin(old.labels, asked.labels)
        before = 1 - credit[probes] * (old.on(old.at(probes)).labels == old.labels[probes])
        gains, starts = {}, {}
        long_batch = bank.last_id - first_id >= self.every  # No change lies within one.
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
            if len((since := new.at(new.rows >= start)).rows) >= _FEWEST:
                dispute = Dispute(old, since, new.labels)
                claims = [own for own in map(dispute.claim, risen) if own and own.wins > 1]
                if claims and _chance(claims, 1) <= self.level:
                    self._reopen(context, dispute, claims)
                    return
        # Once old and new are mixed in the bank, no label's errors stand out from its past.
        won, lost = (
            np.bincount(asked.labels, which).astype(int)
            for which in (backed & mistaken, ~backed & ~mistaken)
        )
        ahead = np.flatnonzero(bdtrc(won - 1, won + lost, 0.5) <= np.exp(-self.evidence))
        if len(ahead):
            dispute, margin = Dispute(old, new, new.labels), _MARGIN / credit.mean()
            claims = [
                own
                for own in map(dispute.claim, ahead.tolist())
                if own and _chance([own], margin * max(own.shift, 1)) <= np.exp(-self.evidence)
            ]
            if claims:
                self._reopen(context, dispute, claims)

    def _old_witnesses(
        self, context: Context, asked: Witnesses, earlier: Array, size: int
    ) -> Witnesses:
        """An even sample of the labels `asked` about, and of those that they may be taken for."""
        bank, concepts = context.bank, Concepts.of(context.graph)
        if len(earlier) > size:
            own = concepts.vectors[np.isin(concepts.labels, asked.labels)]
            points = concepts.tensor(np.concatenate([asked.points, own]))
            distances = squared_distances(points, concepts.tensor(concepts.vectors))
            near = distances.topk(min(3, len(concepts)), largest=False).indices.cpu().numpy()
            involved = np.union1d(asked.labels, concepts.labels[near])
            earlier = earlier[np.isin(bank["label"][earlier], involved)]
            most = max(size, _EACH * len(np.unique(asked.labels)))
            earlier = np.sort(context.random.permutation(earlier)[:most])
        return heard(bank, earlier)

    def _reopen(self, context: Context, dispute: Dispute, claims: list[Claim]) -> None:
        """The stale episodes are set aside, and their concepts become the mean of what is left."""
        bank, graph = context.bank, context.graph
        rows, stale = dispute.stale(bank, claims, self.enough)
        if not stale.any():
            return
        keys = np.where(bank["concept"][rows] > 0, bank["concept"][rows], -bank["label"][rows])
        homes = np.unique(keys, return_inverse=True)[1]
        gone = rows[stale | (np.bincount(homes, stale) >= self.most * np.bincount(homes))[homes]]
        reopened = np.setdiff1d(bank["concept"][gone], 0)
        theirs = np.isin(graph.nodes["label"], bank["label"][gone])
        context.model.residuals.discard(graph.nodes["id"][theirs])
        context.assign(gone, np.array(0))
        set_aside(context, gone, _unused_mark(bank))
        for concept in reopened[:, None]:
            if len(kept := bank.members(concept)):
                rest = cluster_of(bank, kept)
                graph.nodes.set(graph.nodes.rows(concept), count=rest.size, spread=rest.spread)
                context.move_concepts(concept, rest.centre[None])
            else:
                graph.remove(concept)
        if len(gone) > bank.in_force.sum():
            renew_covariance(context)
        context.state["reopened"] = context.state.get("reopened", np.zeros(1, int)) + len(reopened)
        context.state.pop("owed", None)
        context.log(faded=len(gone))

    def _rehear(self, context: Context, latest: Array) -> None:
        """What one change has set aside comes back if the `latest` are better predicted with it."""
        bank, random = context.bank, context.random
        marks = bank["aside"][bank["aside"] > REPLACED]
        if not len(marks) or len(latest) < _FEWEST:
            return
        asked = heard(bank, np.sort(random.permutation(latest)[: self.window]))
        for mark in np.unique(random.choice(marks, _REHEARD)):
            rows = np.flatnonzero(bank.in_force | (bank["aside"] == mark))
            everyone = heard(bank, np.sort(random.permutation(rows)[: 2 * self.witnesses]))
            without = everyone.at(bank["aside"][everyone.rows] == 0)
            if len(without.rows) < 2:
                continue
            errors = everyone.errors(asked)
            gains = without.errors(asked) - errors
            better = gains.sum() > _DEVIATIONS * np.linalg.norm(gains)
            # If the latest do better still by themselves, what is in force has to go first.
            if better and errors.sum() <= asked.errors(asked).sum():
                returning = np.flatnonzero(bank["aside"] == mark)
                bank.set(returning, aside=0)
                context.log(returned=len(returning))


def _unused_mark(bank: EpisodicBank) -> int:
    marks = np.unique(bank["aside"])
    return int(np.setdiff1d(REPLACED + 1 + np.arange(len(marks) + 1), marks)[0])


def _chance(claims: list[Claim], odds: float) -> float:
    """Of so many wins or more, if the odds of a win against a loss were only these."""
    wins, losses = sum(own.wins for own in claims), sum(own.losses for own in claims)
    return float(bdtrc(wins - 1, wins + losses, odds / (1 + odds)))
