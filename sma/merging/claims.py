"""Episodes that several files have: copies of one row, and rival labels for one input."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sma._utils.errors import plural
from sma.consolidation.upkeep import set_aside
from sma.encoders.intake import Intake
from sma.encoders.units import Units
from sma.episodic.bank import EQUAL, REPLACED
from sma.episodic.index import new_index
from sma.memory.classifier import Classifier
from sma.memory.editing import erase
from sma.memory.reteaching import is_correction, is_mixed, is_ordinary
from sma.merging.report import Conflict, Merged, by_time
from sma.storage.codec import MAX_BITS
from sma.storage.persistent import Provenance
from sma.storage.state import Array, Label

_SAME = 0.01  # Squared distance, over squared length, within which two copies of a row lie.
_COPIES = 4  # The neighbours among which a vector's equals are looked for.
_TELLING = 8  # In fewer columns, inputs that differ are often as near as that.
_ALIKE = 0.8  # Of the rows that two memories have from one place, the least if it is one file.


@dataclass
class Part:
    """A copy of one file's memory, which may be changed. `convert` leads to the first's space."""

    name: str
    engine: Classifier
    intake: Intake
    provenance: dict[int, Provenance]
    convert: Callable[[Array], Array] | None = None

    def in_units(self, units: Units, vectors: Array) -> Array:
        """Some of its vectors, as the first part would hold them in these `units`."""
        inputs = self.engine.model.units.inverse(vectors)
        return units(self.convert(inputs) if self.convert else inputs)

    @property
    def is_textual(self) -> bool:
        layout = self.intake.file_layout
        return layout is not None and layout.embeds_texts and not layout.width


class _Claim(NamedTuple):
    """An episode of the file at `place`. Of two, the greater wins, which the first five decide.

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

    def identity(self) -> Hashable:
        """Equal for copies of one row, or None where that cannot be told."""
        where = self.source or self.input
        return where and (where, self.text, self.label)

    def file(self) -> str | None:
        return self.source and self.source.rpartition(":")[0]


def settle(parts: list[Part], units: Units, report: Merged) -> None:
    """Keep each row once, and set aside what is corrected. Vectors are compared in `units`."""
    claims = list(_claims(parts, units))
    # Inputs may come again by chance, as one file shows or as their labels in several do.
    disputed = [len({claim.label for claim in group}) > 1 for group in _shared_inputs(claims)]
    ordinary = is_mixed(np.array(disputed)) or any(is_ordinary(part.engine) for part in parts)
    copies = _copies(parts, units, claims, _Claim.identity)
    if ordinary:
        # Then rows are equal by chance too. Copies need one moment of learning, or a file that
        # agrees nearly throughout.
        common = Counter(claim.file() for _, claim in _rivals(claims, lambda claim: claim.source))
        agreeing = Counter(map(_Claim.file, copies))
        files = {file for file, count in common.items() if agreeing[file] >= _ALIKE * count}

        def strict_identity(claim: _Claim) -> Hashable:
            return claim.identity() and (claim.identity(), claim.file() in files or claim.time)

        copies = _copies(parts, units, claims, strict_identity)
    if copies:
        report.notes.append(f"Kept once, of what two files had: {plural(len(copies), 'episode')}.")
    _correct(parts, [claim for claim in claims if claim not in copies], ordinary, report)
    for place, part in enumerate(parts):
        erase(part.engine, _rows(copies, place))


def _claims(parts: list[Part], units: Units) -> Iterator[_Claim]:
    numbers = _input_numbers(parts, units)
    for place, part in enumerate(parts):
        bank, labels, is_textual = part.engine.bank, part.engine.names, part.is_textual
        for row, episode in enumerate(bank["id"].tolist()):
            source, time = part.provenance.get(episode, (None, None))
            text, number = bank.text(row), numbers.get((place, row))
            given = text if is_textual else number and (text, number)
            rank = bool(bank["pinned"][row]), bool(bank["aside"][row]), time or 0, place, row
            yield _Claim(*rank, labels[bank["label"][row]], source, text, given or None)


def _input_numbers(parts: list[Part], units: Units) -> dict[tuple[int, int], int]:
    """By place and row, a number from 1 that equal vectors share, wherever that can be told."""
    episodes, blocks = [], []
    for place, part in enumerate(parts):
        if len(parts) > 1 and not part.is_textual and not part.convert:
            bank = part.engine.bank
            rows = np.flatnonzero((bank["bits"] == MAX_BITS) & (bank["merged"] == 0))
            episodes += [(place, row) for row in rows.tolist()]
            blocks.append(part.in_units(units, bank.vectors(rows)))
    if not episodes:
        return {}
    vectors, everyone = np.concatenate(blocks), np.arange(len(episodes))
    index = new_index(len(vectors), vectors.__getitem__, parts[0].intake.device)
    index.add(everyone, vectors)
    slack = EQUAL * (vectors.shape[1] >= _TELLING) * np.square(vectors).sum(axis=1)
    firsts = everyone
    for near in index.search(vectors, min(_COPIES, len(vectors)))[0].T:
        equal = np.square(vectors[near] - vectors).sum(axis=1) <= slack
        firsts = np.where(equal, np.minimum(firsts, near), firsts)
    return dict(zip(episodes, (firsts + 1).tolist(), strict=True))


def _copies(
    parts: list[Part], units: Units, claims: list[_Claim], key: Callable[[_Claim], Hashable]
) -> set[_Claim]:
    """The episodes that have the same `key` and input as one in another file, which stays."""

    def vector(claim: _Claim) -> Array:
        part = parts[claim.place]
        return part.in_units(units, part.engine.bank.vectors(np.array([claim.row])))

    def are_alike(best: _Claim, claim: _Claim) -> bool:
        if claim.input and claim.input == best.input:
            return True
        ours = vector(best)  # Two files of one name may hold different numbers.
        return bool(np.square(ours - vector(claim)).sum() <= _SAME * np.square(ours).sum())

    return {claim for best, claim in _rivals(claims, key) if are_alike(best, claim)}


def _correct(parts: list[Part], claims: list[_Claim], ordinary: bool, report: Merged) -> None:
    """The latest label of an input replaces the others if it would, were it taught after them."""
    winners, losers = [], []
    for group in _shared_inputs(claims):
        best = max(group)
        rivals, home = [claim for claim in group if claim.label != best.label], parts[best.place]
        if not rivals or any(claim.place == best.place for claim in rivals):
            continue
        novel = all(claim.place == best.place for claim in group if claim.label == best.label)
        deliberate = best.pinned or bool(home.engine.bank["corrected"][best.row])
        if is_correction(np.array(novel), deliberate, ordinary):
            winners.append(best)
            losers += rivals
            for claim in rivals:
                reason = "pinned" if best.pinned > claim.pinned else by_time(best.time, claim.time)
                sides = str(best.label), home.name, str(claim.label), parts[claim.place].name
                about = claim.text or claim.source or "an input"
                report.conflicts.append(Conflict(about, *sides, reason))
    for place, part in enumerate(parts):
        part.engine.bank.set(_rows(winners, place), corrected=True)
        set_aside(part.engine.context(), _rows(losers, place), REPLACED)


def _rows(claims: Iterable[_Claim], place: int) -> Array:
    return np.array(sorted(claim.row for claim in claims if claim.place == place), dtype=int)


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


def _rivals(
    claims: list[_Claim], key: Callable[[_Claim], Hashable]
) -> Iterator[tuple[_Claim, ...]]:
    """The best of each key, with each of those from other files."""
    for group in _shared(claims, key):
        best = max(group)
        yield from ((best, claim) for claim in group if claim.place != best.place)
