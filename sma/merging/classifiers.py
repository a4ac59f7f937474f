"""Merging the parts of files that classify.

A later file's descriptions and parents win, unless a parent would close a cycle. If it scales its
numbers differently, they are converted, and its residuals and covariance are left out.
"""

from dataclasses import asdict, replace
from functools import partial

import numpy as np

from sma._utils.errors import plural, require
from sma.consolidation import upkeep
from sma.consolidation.context import NO_IDS
from sma.encoders.intake import PAIR
from sma.encoders.layout import Layout
from sma.encoders.units import Units
from sma.memory.backend import Backend
from sma.memory.classifier import Classifier
from sma.memory.contents import sizes
from sma.memory.editing import erase, renew_units
from sma.memory.readable import drop_unheld_values
from sma.memory.stored import Origins, StoredMemory, backend_of, leave_out
from sma.merging.claims import Part, settle
from sma.merging.report import Job, require_one_encoder
from sma.semantic.concepts import Concepts, tidy
from sma.semantic.graph import INFERRED, LABEL
from sma.semantic.rules import NO_RULES
from sma.semantic.terms import Terms
from sma.storage.codec import MAX_BITS
from sma.storage.erasures import Erasures, news_to
from sma.storage.state import Array, Label, Vocabulary
from sma.storage.table import ID_SPAN

_HANDFUL = 32  # Units that come from fewer rows are worse than a private release's.
_BLURRED = 4.0  # A release that varies by this many of the leader's scales has not seen a column.
_LEAST_SPREAD = 1e-4  # Of the squared length. Less is the error of the codes.
_AT_ONCE = 8  # Concepts in one consolidation, about as many as new episodes touch.


def merge_classifiers(job: Job) -> None:
    files, origins = _read(job)
    if not files:
        return
    # The first file gives the settings and units, unless there are private releases.
    engines = {name: file.kinds[0].engine for name, file in files.items()}
    if releases := [name for name in files if _is_release(engines[name])]:
        taught = [n for n in files if n not in releases and engines[n].bank.last_id >= _HANDFUL]
        leader = (taught + releases)[0]
        files = {leader: files[leader]} | files
    first = next(iter(files.values()))
    budget = job.budget_for([file.budget for file in files.values()])
    memory = StoredMemory(**job.out, budget=budget, seed=first.seed, **asdict(first.settings))
    with memory, (out := backend_of(memory)).changing():
        out.intakes, offered = first.intakes, 0
        for name, parts in _by_kind(files, origins).items():
            lead, later = parts[0], name if out.kinds else None
            for part in parts[1:]:  # A column that has never varied in one may have in another.
                if (layout := lead.intake.layout) and part.intake.layout:
                    lead.intake = replace(lead.intake, layout=layout.joined(part.intake.layout))
            model = lead.engine.model
            kind = out.new_kind(later, lead.intake, model.shape, model.trains_encoder)
            _prepare(job, parts)
            offered += sum(len(part.engine.bank) for part in parts)
            sources = _fill(kind.engine, parts)
            out.sources |= {kind.base + episode: origin for episode, origin in sources.items()}
            out.put(kind)
        out.share()
        drop_unheld_values(out)
        held, labels = sizes(out.kinds)["episodes"], len(out.kinds[0].engine.vocabulary)
        concepts = sum(len(kind.engine.graph.concept_rows) for kind in out.kinds)
    lost = f", and has forgotten {plural(offered - held, 'episode')}" if offered > held else ""
    counts = f"{plural(held, 'episode')} and {plural(concepts, 'concept')}"
    job.report.notes.append(f"It holds {counts} of {plural(labels, 'label')}{lost}.")


def _read(job: Job) -> tuple[dict[str, Backend], dict[str, Origins]]:
    """Copies of the memories that classify, without what another file has erased."""
    files: dict[str, Backend] = {}
    origins, erased = {}, {}
    for name, opening in job.sources.items():
        memory = StoredMemory(**opening)
        with memory, (file := backend_of(memory)).transaction():
            erased[name] = Erasures(file.database).of("")
            if file.kinds:
                files[name], origins[name] = file, file.origins()
    for name in files:
        news = news_to(name, erased)
        episodes, labels = leave_out(files[name].kinds, origins[name], news) if news else (0, 0)
        if episodes or labels:
            what = f"{plural(episodes, 'episode')} and {plural(labels, 'label')}"
            job.report.notes.append(f"{name}: left out {what} that another file had erased.")
    return files, origins


def _by_kind(
    files: dict[str, Backend], origins: dict[str, Origins]
) -> dict[str | None, list[Part]]:
    """Kinds stay apart only where they could in one memory. Otherwise they must match."""
    each = [{kind.name for kind in file.kinds} for file in files.values()]
    names = set().union(*each)
    apart = names <= PAIR or names in each
    require(apart or max(map(len, each)) == 1, "These memories hold unlike kinds of input.")
    parts: dict[str | None, list[Part]] = {}
    spellings: dict[str, Label] = {}  # The label 7, given in Python, and the "7" of a file are one.
    for name, file in files.items():
        for kind, intake, engine, base in file.kinds:
            labels = engine.vocabulary.labels
            if len(set(map(str, labels))) == len(labels):
                engine.vocabulary = Vocabulary(spellings.setdefault(str(x), x) for x in labels)
            local = {i - base: at for i, at in origins[name].items() if 0 < i - base < ID_SPAN}
            parts.setdefault(kind if apart else None, []).append(Part(name, engine, intake, local))
    return parts


def _prepare(job: Job, parts: list[Part]) -> None:
    """Relate each part to the first's space, and take out of it what the merge is not to have."""
    for part in parts[1:]:
        _align(part, parts[0])
        if _is_release(part.engine):
            _adopt_release(part, parts[0].engine)
    for part in parts:
        if len(part.engine.bank.pending):
            part.engine.consolidate()
    settle(parts, _common_units(parts), job.report)
    for part in parts:
        if job.semantic_only and (lone := _strip(part.engine)):
            what = f"{plural(lone, 'concept')} of only one example"
            job.report.notes.append(f"{part.name}: left out {what}.")


def _align(part: Part, first: Part) -> None:
    """Refuse a part that has another space, or give it a `convert` if only its scales differ."""
    trained = first.engine.model.trains_encoder or part.engine.model.trains_encoder
    require(not trained, "Memories that train their own encoder have no common space to merge in.")
    require_one_encoder({first.name: first.intake, part.name: part.intake})
    ours, theirs = (each.intake.file_layout or Layout() for each in (first, part))
    if (ours.raw and not theirs.columns) or (theirs.raw and not ours.columns):
        ours = theirs = Layout()  # One learned data frames, and the other arrays.
    our_greys, their_greys = ours.greys or {}, theirs.greys or {}
    for what, a, b in (
        ("range of greys", their_greys | our_greys, our_greys | their_greys),
        ("order of numeric columns", *(replace(x, texts=[]).columns for x in (ours, theirs))),
        ("shape", first.engine.model.shape, part.engine.model.shape),
    ):
        unlike = f"{first.name} has the {what} {a}, and {part.name} has {b}"
        require(a == b, f"{unlike}: they cannot merge.")

    def convert(vectors: Array) -> Array:
        encoded, numbers = np.hsplit(vectors, [vectors.shape[1] - ours.width])
        return np.hstack([encoded, ours.scaled(theirs.unscaled(numbers))])

    if ours.scaling != theirs.scaling:  # Each memory scales numeric columns by its own first file.
        unlike = f"{first.name} and {part.name} scale your encoder's numbers differently"
        require(first.intake.kind != "own" or ours.embeds_texts, f"{unlike}: they cannot merge.")
        part.convert = convert


def _is_release(engine: Classifier) -> bool:
    """Or a merge of private releases: it has a covariance that no consolidation made."""
    return engine.graph.covariance.freedom > 0 and not engine.consolidations


def _adopt_release(part: Part, first: Classifier) -> None:
    """Move a private release, whose units and centres are noisy, into the `first` one's space.

    In a column that hardly varies, the release has only noise, which would dwarf all else.
    """
    graph, units = part.engine.graph, first.model.units
    nodes, covariance, everyone = graph.nodes, graph.covariance, np.arange(len(graph.nodes))
    if not _is_release(first):
        # Beside real examples, a noisy centre counts for as many as would give one that is as good.
        errors = np.maximum(nodes["spread"] / covariance.spread - 1, 1e-9)
        nodes.set(everyone, count=np.clip(np.round(1 / errors), 1, nodes["count"]).astype(np.int64))

    before = np.sqrt(covariance.diagonal * covariance.spread)
    low, high = part.in_units(units, nodes.vectors().mean(axis=0) + np.outer([-1, 1], before))
    scale = 1 if len(units) else first.graph.covariance.spread**0.5 / 2 or np.inf
    seen = high - low < 2 * _BLURRED * scale
    centres = part.in_units(units, nodes.vectors()) * seen
    nodes.write(everyone, centres, MAX_BITS * (nodes["bits"] > 0))
    after = np.where(seen, (high - low) / 2, bool(len(units))).clip(1e-9)
    spread = float(after @ after)
    gains = after / np.maximum(before, 1e-30) * (covariance.spread / spread) ** 0.5
    nodes.set(everyone, spread=nodes["spread"] * (spread / covariance.spread))
    factor = covariance.factor * gains.astype(np.float32)
    graph.covariance = replace(covariance, factor=factor, spread=spread)
    part.engine.model.units, part.convert = units, None


def _common_units(parts: list[Part]) -> Units:
    units = parts[0].engine.model.units
    for part in parts[1:] if len(units) else ():
        held = upkeep.held_inputs(part.engine.context())
        units = units.updated(part.convert(held) if part.convert else held)
    return units


def _strip(engine: Classifier) -> int:
    """Drop all episodes, terms and rules, and count the concepts of one input, which go too."""
    nodes = engine.graph.nodes
    engine.graph.remove(nodes["id"][nodes["kind"] == INFERRED])
    varied = nodes["spread"] > _LEAST_SPREAD * np.square(nodes.vectors()).sum(axis=1)
    lone = nodes["id"][((nodes["count"] < 2) | ~varied) & (nodes["kind"] != LABEL)]
    engine.bank.remove(slice(None))
    engine.graph.terms, engine.graph.rules = Terms(), NO_RULES
    upkeep.remove_concepts(engine.context(), lone)
    renew_units(engine, 0)
    nodes.set_texts(np.arange(len(nodes)), [""] * len(nodes))  # Descriptions, or a plug-in's.
    engine.states = {name: {} for name in engine.states}
    everyone = np.arange(1, len(engine.vocabulary) + 1)
    erase(engine, NO_IDS, np.setdiff1d(everyone, nodes["label"]))
    return len(lone)


def _fill(engine: Classifier, parts: list[Part]) -> Origins:
    """Join the parts in an empty `engine`, and return where its episodes came from."""
    engine.model.restore(parts[0].engine.model.state(rows=slice(0)))
    engine.states, units, origins = parts[0].engine.states, _common_units(parts), Origins()
    upkeep.rescale(engine.context(), units)
    for part in parts:
        shift = engine.bank.last_id
        origins |= {episode + shift: origin for episode, origin in part.provenance.items()}
        _absorb(engine, part, units)
    engine.bank.note_batch(1)  # The order of the files says nothing about what has changed.
    engine.require_room(len(engine.vocabulary), engine.vocabulary.nbytes)
    upkeep.fit_capacity(engine.context())
    engine.fit_graph()
    if len(parts) > 1:
        _reconcile(engine)
    engine.end_batch(engine.bank.last_id + 1)  # Rules are mined from all the episodes together.
    return origins


def _absorb(engine: Classifier, part: Part, units: Units) -> None:
    """Add all that a part holds, rescaled or converted into these `units`."""
    other, convert = part.engine, part.convert and partial(part.in_units, units)
    if not convert and not units.maps_as(other.model.units):
        upkeep.rescale(other.context(), units)
    bank, graph, nodes, theirs = engine.bank, engine.graph, engine.graph.nodes, other.graph
    engine.vocabulary = engine.vocabulary.extended(other.vocabulary.labels)
    labels = np.append(0, engine.vocabulary.numbers(other.vocabulary.labels) + 1)
    shift, first_node = nodes.last_id, len(nodes)
    upkeep.count_terms(other.context(), NO_IDS)
    graph.terms = graph.terms.joined(theirs.terms.relabelled(labels))
    graph.extend(theirs, label=labels[theirs.nodes["label"]])
    links = other.bank.shifted(concept=shift, inferred=shift)
    rows = bank.extend(other.bank, label=labels[other.bank["label"]], **links)
    bank.consolidated_id = bank.last_id

    if convert:
        bits = MAX_BITS * (theirs.nodes["bits"] > 0)
        nodes.write(np.arange(first_node, len(nodes)), convert(theirs.nodes.vectors()), bits)
        bank.write(rows, convert(other.bank.vectors()), MAX_BITS)
    else:
        residuals = other.model.residuals
        engine.model.residuals.extend(residuals, concept=residuals["concept"] + shift)
        graph.covariance = graph.covariance.joined(theirs.covariance)
        if (bank.anchors is None) != (other.bank.anchors is None):
            bank.write(rows, other.bank.vectors(), MAX_BITS)

    # Each new concept joins its label's nearest old one, unless they differ.
    concepts = graph.concept_rows
    is_new = nodes["id"][concepts] > shift
    old, new = Concepts.of(graph, concepts[~is_new]), Concepts.of(graph, concepts[is_new])
    homes = old.homes(new.clusters, new.labels, engine.model.novelty)
    for pair in zip(old.ids[homes[homes >= 0]], new.ids[homes >= 0], strict=True):
        upkeep.join(engine.context(), *nodes.rows(np.array(pair)))
    tidy(graph)
    engine.consolidations += other.consolidations
    engine.evictions += other.evictions


def _reconcile(engine: Classifier) -> None:
    """Have the rules link and train concepts that never met, before any episode is evicted."""
    ids = engine.graph.nodes["id"][engine.graph.labelled_rows]
    if not len(engine.bank):  # Training on dreams alone does more harm than good.
        if "link" in engine.rules:
            engine.rules["link"](engine.context(revisit=ids))
        return
    budget, engine.budget = engine.budget, max(engine.budget, 2 * engine.nbytes + 2**24)
    engine.consolidate(requested=False, revisit=ids)
    order = np.random.default_rng(engine.seed).permutation(ids)
    for start in range(0, len(ids), _AT_ONCE):
        some = np.intersect1d(order[start : start + _AT_ONCE], engine.graph.nodes["id"])
        engine.consolidate(requested=False, revisit=some)
    engine.budget = budget
