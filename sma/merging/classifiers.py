"""Merging the parts of files that classify.

A later file's descriptions and parents win, unless a parent would close a cycle. If it scales its
numbers differently, they are converted, and its residuals and covariance are left out.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from sma._utils.errors import plural, require
from sma.consolidation.upkeep import held_inputs, rescale
from sma.encoders.kinds import PAIR
from sma.encoders.layout import Layout
from sma.encoders.units import Units
from sma.memory.backend import Backend, Kind
from sma.memory.classifier import Classifier
from sma.memory.inspection import sizes
from sma.memory.readable import drop_unheld_values
from sma.merging import union
from sma.merging.claims import Convert, Part, settle
from sma.merging.releases import adopted
from sma.merging.report import Merged
from sma.storage.labels import Label, Vocabulary
from sma.storage.mirror import Provenance
from sma.storage.state import Array
from sma.storage.table import ID_SPAN

Origins = dict[int, Provenance]


def merge_kinds(
    out: Backend, files: dict[str, tuple[list[Kind], Origins]], semantic_only: bool, report: Merged
) -> Origins:
    """Fill an empty memory, kind by kind, and return where its episodes came from."""
    _unify_labels([kind.engine for kinds, _ in files.values() for kind in kinds])
    provenance, offered = Origins(), 0
    for name, parts in _by_kind(files).items():
        parts = _with_joined_layout(parts)
        first, later = next(iter(parts.values())), name if out.kinds else None
        model = first.engine.model
        kind = out.new_kind(later, first.intake, model.shape, model.trains_encoder)
        origins, count = _merge(kind.engine, parts, semantic_only, report)
        out.put(kind)
        provenance |= {kind.base + episode: origin for episode, origin in origins.items()}
        offered += count
    out.share()
    drop_unheld_values(out)
    held, labels = sizes(out.kinds), len(out.kinds[0].engine.vocabulary)
    lost = offered - held["episodes"]
    concepts = sum(len(kind.engine.graph.concept_rows) for kind in out.kinds)
    report.notes.append(
        f"It holds {plural(held['episodes'], 'episode')} and {plural(concepts, 'concept')} "
        f"of {plural(labels, 'label')}"
        + f", and has forgotten {plural(lost, 'episode')}" * (lost > 0)
        + "."
    )
    return provenance


def _with_joined_layout(parts: dict[str, Part]) -> dict[str, Part]:
    """A column that has never varied in the first memory may have in another."""
    (name, first), *others = parts.items()
    layout = first.intake.layout
    for _, other in others:
        if layout and other.intake.layout:
            layout = layout.joined(other.intake.layout)
    return parts | {name: first._replace(intake=replace(first.intake, layout=layout))}


def _by_kind(files: dict[str, tuple[list[Kind], Origins]]) -> dict[str | None, dict[str, Part]]:
    """Kinds stay apart only where they could in one memory. Otherwise they must match."""
    each = [{kind.name for kind in kinds} for kinds, _ in files.values()]
    apart = (names := set().union(*each)) <= PAIR or names in each
    require(apart or max(map(len, each)) == 1, "These memories hold unlike kinds of input.")
    found: dict[str | None, dict[str, Part]] = {}
    for file, (kinds, origins) in files.items():
        for name, intake, engine, base in kinds:
            own = {i - base: origin for i, origin in origins.items() if 0 < i - base < ID_SPAN}
            found.setdefault(name if apart else None, {})[file] = Part(engine, intake, own)
    return found


def _merge(
    engine: Classifier, parts: dict[str, Part], semantic_only: bool, report: Merged
) -> tuple[Origins, int]:
    """Fill an empty `engine`. Returns where its episodes came from, and how many it was offered."""
    (first_name, first), *_ = parts.items()
    parts = {
        name: adopted(part._replace(convert=_converter(first_name, first, name, part)), first)
        for name, part in parts.items()
    }
    for part in parts.values():
        if len(part.engine.bank.pending):
            part.engine.consolidate()
    settle(parts, _common_units(parts), report)
    for name, part in parts.items():
        if semantic_only and (lone := union.strip(part.engine)):
            report.notes.append(f"{name}: left out {plural(lone, 'concept')} of only one example.")

    engine.model.restore(first.engine.model.state(rows=slice(0)))
    parts = _in_common_units(engine, parts)
    engine.states = first.engine.states
    provenance: Origins = {}
    for part in parts.values():
        shift = union.absorb(engine, part.engine, part.convert)
        provenance |= {episode + shift: own for episode, own in part.provenance.items()}
        engine.consolidations += part.engine.consolidations
        engine.evictions += part.engine.evictions
    offered = len(engine.bank)
    engine.bank.note_batch(1)  # The order of the files says nothing about what has changed.
    union.fit(engine)
    if len(parts) > 1:
        union.reconcile(engine)
    engine.end_batch(engine.bank.last_id + 1)  # Rules are mined from all the episodes together.
    return provenance, offered


def _common_units(parts: dict[str, Part]) -> Units:
    first, *others = parts.values()
    units = first.engine.model.units
    for part in others if len(units) else ():
        held = held_inputs(part.engine.context())
        units = units.updated(part.convert(held) if part.convert else held)
    return units


def _in_common_units(engine: Classifier, parts: dict[str, Part]) -> dict[str, Part]:
    """Give `engine` units that suit all parts. Each is rescaled to them, or converts into them."""
    rescale(engine.context(), units := _common_units(parts))
    for part in parts.values():
        if not part.convert and not units.maps_as(part.engine.model.units):
            rescale(part.engine.context(), units)
    return {
        name: part._replace(convert=partial(part.in_units, units)) if part.convert else part
        for name, part in parts.items()
    }


def _unify_labels(engines: list[Classifier]) -> None:
    """The label 7, given in Python, and the "7" of a file are one."""
    known: dict[str, Label] = {}
    for engine in engines:
        own = engine.vocabulary.labels
        if len(set(map(str, own))) == len(own):
            engine.vocabulary = Vocabulary(known.setdefault(str(label), label) for label in own)


def _converter(first_name: str, first: Part, name: str, part: Part) -> Convert | None:
    """Each memory scales numeric columns by its own first file."""
    if part is first:
        return None
    trained = first.engine.model.trains_encoder or part.engine.model.trains_encoder
    require(
        not trained, "Memories that train their own encoder have no space in common to merge in."
    )
    ours, theirs = (each.intake.file_layout or Layout() for each in (first, part))
    if (ours.raw and not theirs.columns) or (theirs.raw and not ours.columns):
        ours = theirs = Layout()  # One learned data frames, and the other arrays.
    depths = sorted((ours.greys or {}).keys() & (theirs.greys or {}).keys())
    for what, a, b in (
        ("range of greys", *([(own.greys or {})[d] for d in depths] for own in (ours, theirs))),
        ("encoder", first.intake.fingerprint, part.intake.fingerprint),
        ("order of numeric columns", _numeric(ours), _numeric(theirs)),
        ("shape", first.engine.model.shape, part.engine.model.shape),
    ):
        require(a == b, f"{first_name} has the {what} {a}, and {name} has {b}: they cannot merge.")
    require(
        first.intake.agrees_with(part.intake),
        f"The encoder {part.intake.name} gave {first_name} and {name} different vectors: "
        "they cannot merge.",
    )
    if ours.scaling == theirs.scaling:
        return None
    require(
        first.intake.kind != "own" or ours.embeds_texts,
        f"{first_name} and {name} scale your encoder's numbers differently: they cannot merge.",
    )

    def convert(vectors: Array) -> Array:
        encoded, numbers = np.hsplit(vectors, [vectors.shape[1] - ours.width])
        return np.hstack([encoded, ours.scaled(theirs.unscaled(numbers))])

    return convert


def _numeric(layout: Layout) -> list[str]:
    return replace(layout, texts=[]).columns
