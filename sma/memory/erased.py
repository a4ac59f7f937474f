"""Keeping the episodes and labels that were erased from a stored memory out of later merges."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from sma.episodic.copies import SHORT
from sma.memory import erasure, kinds
from sma.memory.kinds import Kind
from sma.storage.erasures import Erased
from sma.storage.labels import Label
from sma.storage.mirror import Provenance

Identity = tuple[str | None, object]  # Where an episode came from, and what it holds.


def identities(held: Sequence[Kind], origins: Mapping[int, Provenance]) -> dict[int, Identity]:
    """By id, what tells each episode in any file.

    The id itself would not: a merge changes ids, and keeps one of the rows that two files learned.
    """
    found: dict[int, Identity] = {}
    for _, _, core, base in held:
        bank, labels = core.bank, [None, *core.vocabulary.labels]
        columns = (bank[name].tolist() for name in ("id", "fingerprint", "merged", "label"))
        for row, (own, fingerprint, merged, label) in enumerate(zip(*columns, strict=True)):
            source, time = origins.get(base + own, (None, None))
            content: object = bank.text(row) or (fingerprint > SHORT and not merged and fingerprint)
            # A short fingerprint, or none, is shared by chance.
            weak = time, fingerprint or source or own, merged, str(labels[label]) * bool(merged)
            found[base + own] = source, content or weak
    return found


def input_identities(episodes: Mapping[int, Identity]) -> dict[int, object]:
    """By id, what tells an episode's input from any source, where there is such a thing."""
    return {
        episode: ("input", content, None)
        for episode, (_, content) in episodes.items()
        if isinstance(content, str | int)
    }


def label_identities(labels: Iterable[Label]) -> list[object]:
    return [["label", str(label), None] for label in labels]


def leave_out(
    held: Sequence[Kind], origins: Mapping[int, Provenance], erased: Erased
) -> tuple[int, int]:
    """Erase what was learned before it was `erased` elsewhere. Counts episodes and labels."""

    def erased_at(identity: object) -> float:
        return max((each.time for each in erased.of(identity)), default=-np.inf)

    def learned_at(ids: Iterable[int]) -> list[float]:
        return [origins.get(own, (None, None))[1] or 0 for own in ids]

    labels, count = list(held[0].core.vocabulary.labels), 0
    ends = dict(zip(labels, map(erased_at, label_identities(labels)), strict=True))
    episodes = identities(held, origins)
    times = {episode: erased_at(identity) for episode, identity in episodes.items()}
    for episode, identity in input_identities(episodes).items():
        times[episode] = max(times[episode], erased_at(identity))
    taught_again: set[Label] = set()
    for _, _, core, base in held:
        bank, nodes, names = core.bank, core.graph.nodes, core.vocabulary.labels
        ids, until = (bank["id"] + base).tolist(), np.array([-np.inf, *map(ends.get, names)])
        old = np.array(learned_at(ids)) <= np.fmax([times[i] for i in ids], until[bank["label"]])
        taught_again |= {names[number - 1] for number in bank["label"][~old] if number}
        # The concepts of an erased label stand for its forgotten episodes too.
        stale = nodes["id"][
            (until[nodes["label"]] > 0) & ~np.isin(nodes["id"], bank["concept"][~old])
        ]
        count += erasure.erase(
            core, np.flatnonzero(old), np.zeros(0, int), names if len(held) > 1 else (), stale
        )
    gone = [label for label in labels if ends[label] > 0 and label not in taught_again]
    kinds.erase(held, np.zeros(0, int), gone)
    return count, len(labels) - len(held[0].core.vocabulary)
