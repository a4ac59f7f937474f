"""Episodes that several files have: copies of one row, and rival labels for one input."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sma._utils.errors import plural
from sma.consolidation.upkeep import set_aside
from sma.encoders.intake import Intake
from sma.encoders.units import Units
from sma.episodic.bank import REPLACED
from sma.episodic.copies import EQUAL
from sma.episodic.index import new_index
from sma.memory.classifier import Classifier
from sma.memory.editing import erase
from sma.memory.reteaching import is_correction, is_mixed, is_ordinary
from sma.merging.report import Conflict, Merged, by_time
from sma.storage.codec import MAX_BITS
from sma.storage.labels import Label
from sma.storage.mirror import Provenance
from sma.storage.state import Array

Convert = Callable[[Array], Array]

_SAME = 0.01  # Squared distance, over squared length, within which two copies of a row lie.
_COPIES = 4
_TELLING = 8  # In fewer columns, inputs that differ are often as near as that.
_ALIKE = 0.8  # Of the rows that two memories have from one place, the least if it is one file.


class Part(NamedTuple):
    """A copy of one file's memory, which may be changed. `convert` leads to the first's space."""

    engine: Classifier
    intake: Intake
    provenance: Mapping[int, Provenance]
    convert: Convert | None = None

    def in_units(self, units: Units, vectors: Array) -> Array:
        """Some of its vectors, as the first part would hold them in these `units`."""
        inputs = self.engine.model.units.inverse(vectors)
        return units(self.convert(inputs) if self.convert else inputs)


class _Claim(NamedTuple):
    """An episode of the file at `place`. Of two, the greater in the first five fields wins.

    `input` is equal for equal inputs, or None where that cannot be told.
    """

    pinned: bool
    aside: bool
    time: float
    place: int
    row: int
    label: Label | None
    source: str | None
    text: str | None
    input: Hashable


def settle(parts: dict[str, Part], units: Units, report: Merged) -> None:
    """Keep each row once, and set aside what is corrected. Vectors are compared in `units`."""
    ordered = list(parts.values())
    inputs = _inputs(ordered, units)
    claims = [
        own for place, part in enumerate(ordered) for own in _claims(place, part, inputs[place])
    ]
    ordinary = _repeats_are_ordinary(ordered, claims)
    copies = _copies(ordered, units, claims, ordinary)
    if copies:
        report.notes.append(f"Kept once, of what two files had: {plural(len(copies), 'episode')}.")
    _correct(parts, [claim for claim in claims if claim not in copies], ordinary, report)
    for place, part in enumerate(ordered):
        erase(part.engine, _rows(copies, place))


def _repeats_are_ordinary(parts: list[Part], claims: list[_Claim]) -> bool:
    """Whether inputs come again by chance, as one file shows or as their labels in several do."""
    contradicts = [len({claim.label for claim in group}) > 1 for group in _shared_inputs(claims)]
    return is_mixed(np.array(contradicts)) or any(is_ordinary(part.engine) for part in parts)


def _copies(parts: list[Part], units: Units, claims: list[_Claim], ordinary: bool) -> set[_Claim]:
    """The episodes that are the same row as one in another file, which stays."""

    def same_rows(key: Callable[[_Claim], Hashable]) -> set[_Claim]:
        return {
            claim
            for best, claim in _rivals(_shared(claims, key))
            if (claim.input and claim.input == best.input) or _alike(parts, units, best, claim)
        }

    equal = same_rows(_as_row)
    if not ordinary:
        return equal
    # Where inputs repeat, rows are equal by chance too. It takes one moment of learning, or a file
    # that agrees nearly throughout.
    common = Counter(_file(claim) for _, claim in _rivals(_shared(claims, lambda own: own.source)))
    agreeing = Counter(map(_file, equal))
    files = {file for file, count in common.items() if agreeing[file] >= _ALIKE * count}
    return same_rows(
        lambda claim: (row := _as_row(claim)) and (row, _file(claim) in files or claim.time)
    )


def _correct(parts: dict[str, Part], claims: list[_Claim], ordinary: bool, report: Merged) -> None:
    """The latest label of an input replaces the others if it would, were it taught after them."""
    names, engines = list(parts), [part.engine for part in parts.values()]
    winners, losers = [], []
    for group in _shared_inputs(claims):
        best = max(group, key=_rank)
        rivals = [claim for claim in group if claim.label != best.label]
        if not rivals or any(claim.place == best.place for claim in rivals):
            continue
        novel = all(claim.place == best.place for claim in group if claim.label == best.label)
        deliberate = best.pinned or bool(engines[best.place].bank["corrected"][best.row])
        if is_correction(np.array(novel), deliberate, ordinary):
            winners.append(best)
            losers += rivals
            for claim in rivals:
                reason = "pinned" if best.pinned > claim.pinned else by_time(best.time, claim.time)
                sides = str(best.label), names[best.place], str(claim.label), names[claim.place]
                about = claim.text or claim.source or "an input"
                report.conflicts.append(Conflict(about, *sides, reason))
    for place, engine in enumerate(engines):
        engine.bank.set(_rows(winners, place), corrected=True)
        set_aside(engine.context(), _rows(losers, place), REPLACED)


def _rows(claims: Iterable[_Claim], place: int) -> Array:
    return np.array(sorted(claim.row for claim in claims if claim.place == place), dtype=int)


def _inputs(parts: list[Part], units: Units) -> list[Array]:
    """For each episode, a number that equal vectors share, or -1 if that cannot be told."""
    numbers, known = [], np.zeros((0, np.prod(parts[0].engine.shape)), np.float32)
    for part in parts:
        bank = part.engine.bank
        rows = np.flatnonzero((bank["bits"] == MAX_BITS) & (bank["merged"] == 0))
        rows = rows[:0] if len(parts) == 1 or _is_textual(part) or part.convert else rows
        vectors, own = part.in_units(units, bank.vectors(rows)), np.full(len(bank), -1)
        known = np.concatenate([known, vectors])
        if len(rows):
            index = new_index(len(known), known.__getitem__, part.intake.device)
            index.add(np.arange(len(known)), known)
            near = index.search(vectors, min(_COPIES, len(known)))[0]
            gaps = np.stack([np.square(known[each] - vectors).sum(axis=1) for each in near.T], 1)
            slack = EQUAL * (known.shape[1] >= _TELLING) * np.square(vectors).sum(1, keepdims=True)
            own[rows] = np.where(
                gaps <= slack, near, len(known) - len(rows) + np.arange(len(rows))[:, None]
            ).min(axis=1)
        numbers.append(own)
    return numbers


def _is_textual(part: Part) -> bool:
    layout = part.intake.file_layout
    return layout is not None and layout.embeds_texts and not layout.width


def _claims(place: int, part: Part, inputs: Array) -> Iterator[_Claim]:
    bank, labels, textual = (
        part.engine.bank,
        [None, *part.engine.vocabulary.labels],
        _is_textual(part),
    )
    for row, number in enumerate(inputs.tolist()):
        source, time = part.provenance.get(int(bank["id"][row]), (None, None))
        text = bank.text(row)
        given = text if textual else (text, number) if number >= 0 else None
        pinned, aside = bool(bank["pinned"][row]), bool(bank["aside"][row])
        label = labels[bank["label"][row]]
        yield _Claim(pinned, aside, time or 0, place, row, label, source, text, given or None)


def _as_row(claim: _Claim) -> Hashable:
    where = claim.source or claim.input
    return where and (where, claim.text, claim.label)


def _file(claim: _Claim) -> str | None:
    return claim.source and claim.source.rpartition(":")[0]


def _rank(claim: _Claim) -> tuple[bool, bool, float, int, int]:
    return claim[:5]


def _shared(claims: list[_Claim], key: Callable[[_Claim], Hashable]) -> list[list[_Claim]]:
    """Those of each key that several files have."""
    groups = defaultdict(list)
    for claim in claims:
        groups[key(claim)].append(claim)
    groups.pop(None, None)
    return [group for group in groups.values() if group[0].place != group[-1].place]


def _shared_inputs(claims: list[_Claim]) -> list[list[_Claim]]:
    in_force = [claim for claim in claims if claim.label is not None and not claim.aside]
    return _shared(in_force, lambda claim: claim.input)


def _rivals(groups: list[list[_Claim]]) -> Iterator[tuple[_Claim, _Claim]]:
    """The best of each group, with each of those from other files."""
    for group in groups:
        best = max(group, key=_rank)
        yield from ((best, claim) for claim in group if claim.place != best.place)


def _alike(parts: list[Part], units: Units, *claims: _Claim) -> bool:
    """Two files of one name may hold different numbers."""
    ours, theirs = (
        parts[own.place].in_units(units, parts[own.place].engine.bank.vectors(np.array([own.row])))
        for own in claims
    )
    return bool(np.square(ours - theirs).sum() <= _SAME * np.square(ours).sum())
