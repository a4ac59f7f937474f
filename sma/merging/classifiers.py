"""Merging the parts of files that classify."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sma import union
from sma.core import Core
from sma.encoders.intake import Intake
from sma.encoders.layout import Layout
from sma.erasure import erase
from sma.errors import require
from sma.merging.report import Conflict, Merged, by_time
from sma.storage.codec import MAX_BITS
from sma.storage.labels import Label
from sma.storage.mirror import Provenance
from sma.storage.state import Array


class Part(NamedTuple):
    """A copy of one file's memory, which may be changed."""

    core: Core
    intake: Intake
    provenance: Mapping[int, Provenance]


class _Claim(NamedTuple):
    """An episode's label for its input. Of two, the greater wins."""

    pinned: bool
    time: int
    place: int
    id: int
    label: Label
    source: str | None


def merge_classifiers(
    core: Core, parts: dict[str, Part], semantic_only: bool, report: Merged
) -> dict[int, Provenance]:
    """Fill an empty `core`, and return where its episodes came from."""
    (first_name, first), *_ = parts.items()
    converters = [_converter(first_name, first, *each) for each in parts.items()]
    for name, part in parts.items():
        if len(part.core.bank.pending):
            part.core.consolidate()
        if semantic_only and (lone := union.strip(part.core)):
            report.notes.append(f"{name}: left out {lone:,} concepts that have only one example.")
    _settle(parts, report)

    core.model.restore(first.core.model.state(rows=slice(0)))
    core.rule_states = first.core.rule_states
    provenance: dict[int, Provenance] = {}
    for part, convert in zip(parts.values(), converters, strict=True):
        shift = union.absorb(core, part.core, convert)
        provenance |= {episode + shift: own for episode, own in part.provenance.items()}
        core.consolidations += part.core.consolidations
        core.evictions += part.core.evictions
    union.fit(core)
    if len(parts) > 1:
        union.reconcile(core)
    core.changed()
    held = f"{len(core.bank):,} episodes and {len(core.graph.nodes):,} concepts"
    report.notes.append(f"It holds {held} of {len(core.vocabulary):,} labels.")
    return provenance


def _converter(
    first_name: str, first: Part, name: str, part: Part
) -> Callable[[Array], Array] | None:
    """Each memory scales numeric columns by its own first file."""
    if part is first:
        return None
    trained = first.core.model.trains_encoder or part.core.model.trains_encoder
    require(
        not trained, "Memories that train their own encoder have no space in common to merge in."
    )
    ours, theirs = (each.intake.file_layout or Layout() for each in (first, part))
    for what, a, b in (
        ("encoder", first.intake.fingerprint, part.intake.fingerprint),
        ("columns", _numeric(ours), _numeric(theirs)),
        ("shape", first.core.model.shape, part.core.model.shape),
    ):
        require(a == b, f"{first_name} has the {what} {a}, and {name} has {b}: they cannot merge.")
    if ours.scaling == theirs.scaling:
        return None

    def convert(vectors: Array) -> Array:
        encoded, numbers = np.hsplit(vectors, [vectors.shape[1] - ours.width])
        return np.hstack([encoded, ours.scaled(theirs.unscaled(numbers))])

    return convert


def _numeric(layout: Layout) -> list[str]:
    return replace(layout, texts=[]).columns


def _settle(parts: dict[str, Part], report: Merged) -> None:
    """Erase a row that two files both learned, and the loser where they differ on an input."""
    names, claims = list(parts), defaultdict(list)
    for place, part in enumerate(parts.values()):
        bank, labels = part.core.bank, part.core.vocabulary.labels
        rows, layout = np.flatnonzero(bank["label"]), part.intake.file_layout
        textual = layout is not None and layout.embeds_texts and not layout.width
        codes = [b""] * len(rows) if textual else bank.packed(rows)
        for row, code in zip(rows.tolist(), codes, strict=True):
            # A coarse code, or one relative to a concept, does not tell inputs apart.
            if textual or (bank["bits"][row] == MAX_BITS and bank.anchors is None):
                episode = int(bank["id"][row])
                source, time = part.provenance.get(episode, (None, None))
                label, pinned = labels[bank["label"][row] - 1], bool(bank["pinned"][row])
                key = bank.text(row), code, not textual and bank["scale"][row]
                claims[key].append(_Claim(pinned, time or 0, place, episode, label, source))

    losers, copies = defaultdict(list), 0
    for (text, *_), own in claims.items():
        best = max(own, key=lambda claim: claim[:4])
        upheld = [claim for claim in own if claim.place == best.place]
        for claim in (claim for claim in own if claim.place != best.place):
            if claim.label not in [each.label for each in upheld]:
                reason = "pinned" if best.pinned > claim.pinned else by_time(best.time, claim.time)
                sides = str(best.label), names[best.place], str(claim.label), names[claim.place]
                report.conflicts.append(
                    Conflict(text or claim.source or f"episode {claim.id}", *sides, reason)
                )
            elif any(each[-2:] == claim[-2:] for each in upheld):
                copies += 1
            else:
                continue
            losers[claim.place].append(claim.id)
    for place, ids in losers.items():
        core = parts[names[place]].core
        erase(core, core.bank.rows(np.sort(ids)), np.zeros(0, int))
    if copies:
        report.notes.append(f"{copies:,} episodes were in two files, and are kept once.")
