"""Keeping the episodes and labels that were erased from a stored memory out of later merges."""

from collections.abc import Mapping, Sequence

import numpy as np

from sma.consolidation.context import NO_IDS
from sma.episodic.copies import SHORT
from sma.memory.backend import Kind
from sma.memory.editing import erase, erase_from
from sma.storage.erasures import Erased
from sma.storage.labels import Label
from sma.storage.mirror import Provenance

Identity = tuple[str | None, object]  # Where an episode came from, and what it holds.


def identities(kinds: Sequence[Kind], origins: Mapping[int, Provenance]) -> dict[int, Identity]:
    """By id, what tells each episode in any file.

    The id itself would not: a merge changes ids, and keeps one of the rows that two files learned.
    """
    found: dict[int, Identity] = {}
    for _, _, engine, base in kinds:
        bank, labels = engine.bank, [None, *engine.vocabulary.labels]
        columns = (bank[name].tolist() for name in ("id", "fingerprint", "merged", "label"))
        for row, (episode, fingerprint, merged, label) in enumerate(zip(*columns, strict=True)):
            source, time = origins.get(base + episode, (None, None))
            # A short fingerprint, or none, is shared by chance.
            telling = fingerprint if fingerprint > SHORT and not merged else None
            weak = time, fingerprint or source or episode, merged, str(labels[label]) * bool(merged)
            found[base + episode] = source, bank.text(row) or telling or weak
    return found


def input_identities(episodes: Mapping[int, Identity]) -> dict[int, object]:
    """By id, what tells an episode's input from any source, where there is such a thing."""
    held = {episode: content for episode, (_, content) in episodes.items()}
    return {i: ("input", what, None) for i, what in held.items() if isinstance(what, str | int)}


def label_identity(label: Label) -> object:
    return ["label", str(label), None]


def leave_out(
    kinds: Sequence[Kind], origins: Mapping[int, Provenance], erased: Erased
) -> tuple[int, int]:
    """Erase what was learned before it was `erased` elsewhere. Counts episodes and labels."""

    def erased_at(identity: object) -> float:
        return max((each.time for each in erased.of(identity)), default=-np.inf)

    labels, count = kinds[0].engine.vocabulary.labels, 0
    ends = {label: erased_at(label_identity(label)) for label in labels}
    episodes = identities(kinds, origins)
    times = {episode: erased_at(identity) for episode, identity in episodes.items()}
    for episode, identity in input_identities(episodes).items():
        times[episode] = max(times[episode], erased_at(identity))
    taught_again: set[Label] = set()
    for kind in kinds:
        bank, nodes, names = (
            kind.engine.bank,
            kind.engine.graph.nodes,
            kind.engine.vocabulary.labels,
        )
        ids, until = kind.ids.tolist(), np.array([-np.inf, *map(ends.get, names)])
        learned = np.array([origins.get(i, (None, None))[1] or 0 for i in ids])
        old = learned <= np.fmax([times[i] for i in ids], until[bank["label"]])
        taught_again |= {names[number - 1] for number in bank["label"][~old] if number}
        # The concepts of an erased label stand for its forgotten episodes too.
        stale = (until[nodes["label"]] > 0) & ~np.isin(nodes["id"], bank["concept"][~old])
        kept = names if len(kinds) > 1 else []
        count += erase(kind.engine, np.flatnonzero(old), NO_IDS, kept, nodes["id"][stale])
    gone = [label for label in labels if ends[label] > 0 and label not in taught_again]
    erase_from(kinds, NO_IDS, gone)
    return count, len(labels) - len(kinds[0].engine.vocabulary)
