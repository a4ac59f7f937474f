"""All that a memory of labels holds: an engine for each kind of input.

The kinds share the budget. The first one's vocabulary has every label, and another's only its own.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sma._utils.arrays import checked_labels, unpacked
from sma._utils.errors import DoesNotFit, SMAError, require
from sma._utils.plugins import Offered
from sma.encoders.intake import KINDS, PAIR, Intake, Intakes, Shape, kind_of, kind_taken
from sma.encoders.layout import Embedded, Layout
from sma.encoders.networks import are_pictures
from sma.episodic.bank import REPLACED
from sma.memory.classifier import Classifier, standardised
from sma.memory.reteaching import reteach
from sma.memory.settings import MemorySettings
from sma.prediction.view import Texts
from sma.storage.migrations import FORMAT
from sma.storage.state import Array, Label, State, Vocabulary, nest, part
from sma.storage.table import ALL_ROWS, ID_SPAN, text_bytes

_QUERY_CHUNK = 16384  # Queries that are answered at once.
_BASES = {name: place * ID_SPAN for place, name in enumerate([None, *KINDS])}


class Kind(NamedTuple):
    """One kind of input: its encoder and its engine, whose ids users see raised by `base`."""

    name: str | None
    intake: Intake
    engine: Classifier
    base: int

    @classmethod
    def of(cls, later: str | None, intake: Intake, engine: Classifier) -> "Kind":
        """The `later` kind of that name, or else a memory's first."""
        return cls(later or intake.first_kind(engine.shape), intake, engine, _BASES[later])

    @property
    def ids(self) -> Array:
        return self.base + self.engine.bank["id"]

    def probabilities(self, vectors: Array, texts: Texts, names: Vocabulary) -> Iterator[Array]:
        """Yield probabilities [m, len(names)], for some of the queries at a time."""
        engine, known = self.engine, self.engine.vocabulary
        for start in range(0, max(len(vectors), 1), _QUERY_CHUNK):
            chunk = slice(start, start + _QUERY_CHUNK)
            queries = engine.model.embed(vectors[chunk])
            chances = engine.view.label_probabilities(queries, len(known), texts and texts[chunk])
            if names is not known:
                columns = known.extended(names.labels).numbers(names.labels)
                chances = np.pad(chances, ((0, 0), (0, 1)))[:, np.minimum(columns, len(known))]
            yield chances


class Batch(NamedTuple):
    """Encoded inputs. `later` names their kind, unless it is the memory's first."""

    later: str | None
    intake: Intake
    vectors: Array
    texts: list[str] | None
    labels: list[Label]


@dataclass(eq=False)
class Backend:
    """Checks and encodes inputs for its `kinds`, of which there are none until a batch comes."""

    budget: int | None
    seed: int
    settings: MemorySettings
    intakes: Intakes
    kinds: list[Kind] = field(default_factory=list)

    @property
    def intake(self) -> Intake:
        return self.intakes[None]

    def current(self) -> list[Kind]:
        """The kinds, once all that was written so far has been read."""
        return self.kinds

    def known_labels(self) -> Vocabulary:
        """The labels, less those whose every example was corrected, as a misspelt one's is."""
        engines = [kind.engine for kind in self.kinds]
        labels = engines[0].vocabulary if engines else Vocabulary()
        if not any("aside" in engine.bank.stored for engine in engines):
            return labels
        used = set().union(*(each.used_labels(each.bank["aside"] != REPLACED) for each in engines))
        return Vocabulary(label for label in labels.labels if label in used)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Encloses every change. After it, the kinds are within the budget and share labels."""
        self.share()
        try:
            yield
        finally:
            self.share()

    def observe(
        self, inputs: Any, labels: Any, pinned: bool = False, earlier: int = 0, last: bool = True
    ) -> Array:
        """Learn a batch, or a part of one, of which so many rows came `earlier`."""
        with self.teaching(inputs, labels) as (batch, kind):
            if kind is None:
                return np.zeros(0, np.int64)
            _, _, vectors, texts, labels = batch
            engine, columns, protected = kind.engine, {}, 0
            if pinned:
                protected = len(vectors) * engine.episode_bytes + sum(map(text_bytes, texts or []))
            self.admit(kind, batch, protected)

            first_id = max(engine.bank.last_id - earlier, 0) + 1
            numbers = np.zeros(len(vectors), int)
            if labels:
                numbers = engine.vocabulary.numbers(labels) + 1
            if labels and self.settings.reteach and engine.bank.holds_embeddings:
                columns = reteach(engine, vectors, numbers, texts, pinned, first_id)
            scores = standardised(engine, vectors)
            ids = kind.base + engine.observe(scores, numbers, texts, pinned, None, **columns)
            if last:
                engine.end_batch(first_id)
            else:
                engine.fit_budget()
            self.note_origin(ids, inputs)
        return ids

    @contextmanager
    def teaching(self, inputs: Any, labels: Any) -> Iterator[tuple[Batch, Kind | None]]:
        """Encode a batch, and enclose the change that learns it. Bad input is refused first.

        Unless the batch is empty it comes with its kind, which is not the memory's until `admit`.
        """
        self.current()
        before, batch = self.intakes, self.encode(inputs, True, labels)
        if not len(batch.vectors):
            yield batch, None
            return
        with self.changing():
            if self.intakes != before:  # Another program has settled an encoder meanwhile.
                batch = self.encode(inputs, True, labels)
            later, intake, vectors, _, _ = batch
            kind = self._held(later)
            if not (kind and _is_taught(kind.engine)):  # One that was reserved has seen no input.
                kind = self.new_kind(later, intake, vectors.shape[1:], are_pictures(vectors))
            yield batch, kind if intake is kind.intake else Kind.of(later, intake, kind.engine)

    def query(self, inputs: Any) -> tuple[Array, list[str] | None, Kind | None]:
        """Vectors, any texts, and the kind that answers. In a shared space, the first stands in."""
        self.current()
        batch = self.encode(inputs, learning=False)
        return batch.vectors, batch.texts, self._held(batch.later) or self._held(None)

    def _held(self, later: str | None) -> Kind | None:
        """The later kind of this name, or for None the first, if the memory has it yet."""
        return next((kind for kind in self.kinds if kind.base == _BASES[later]), None)

    def place(self, name: str | None) -> tuple[str | None, Intake]:
        """Where inputs of this kind go: the name of a later kind or None, and the intake."""
        first = self._held(None)
        other = _other(self.intakes, name, first.engine.shape if first else None)
        if other is None:
            return None, self.intake
        return name if first and _is_taught(first.engine) else None, other

    def encode(self, inputs: Any, learning: bool, labels: Any = None) -> Batch:
        """Encode a batch, changing nothing. For `learning`, its intake has adapted to it."""
        if isinstance(inputs, Embedded):
            batch, given_texts = self.encode(inputs.vectors, learning, labels), list(inputs.texts)
            valid = not isinstance(inputs.texts, str) and len(given_texts) == len(batch.vectors)
            valid &= all(isinstance(text, str) for text in given_texts)
            require(valid, "Embedded needs one text for each of its vectors.")
            return batch._replace(texts=given_texts)
        inputs = unpacked(inputs)[0]
        if hasattr(inputs, "columns"):
            from sma.data.own.records import read_frame

            inputs = read_frame(inputs, [self.place(name)[1] for name in ("numbers", "text")])
        given = kind_of(inputs)
        later, intake = self.place(given)
        held = self._held(later)
        if given and not later and (intake.takes or self.kinds[1:]):
            taken = [intake.takes or self.kinds[0].name, *filter(None, self.intakes)]
            known = " and ".join(plural for name, plural in KINDS.items() if name in taken)
            require(given in taken, f"This memory takes {known}, not {KINDS[given]}.")
        if later and not held and intake.shares_space(self.intake):
            intake = replace(intake, probe=self.intake.probe)
        elif later and not held:
            advice = "teach it some, with their labels"
            require(learning, f"This memory has learned no {KINDS[later]}: {advice}.")
        intake = intake.settled(inputs, labels) if learning else intake
        vectors, texts = intake(inputs, held.engine.shape if held else None)
        intake = intake.probed(inputs) if learning and len(vectors) else intake
        labels = [] if labels is None else checked_labels(labels, len(vectors))
        return Batch(later, intake, vectors, texts, labels)

    def admit(self, kind: Kind, batch: Batch, protected: int) -> None:
        """Take in the kind and the batch's labels, or else refuse them and change nothing.

        `protected` are the bytes that the batch adds and that can never be forgotten.
        """
        kinds = self._including(kind)
        names = [
            each.engine.vocabulary.extended(batch.labels if each.base in (0, kind.base) else [])
            for each in kinds
        ]
        unchanged = self.kinds == [kind] and names[0] is kind.engine.vocabulary
        if unchanged and not protected and not batch.texts:
            return
        longest = max(map(text_bytes, batch.texts or []), default=0)
        if len(kinds) == 1:
            kind.engine.require_room(len(names[0]), names[0].nbytes + protected, longest)
        else:
            kind.engine.require_room(0, 0, longest)
            self._divide(kinds, names, [protected * (each is kind) for each in kinds])
        for each, vocabulary in zip(kinds, names, strict=True):
            each.engine.vocabulary = vocabulary
        self.put(kind)

    def put(self, kind: Kind) -> None:
        """Add a kind, or replace the one in its place."""
        if any(each is kind for each in self.kinds):
            return
        _note_categories(kind)
        if kind.base:
            self.intakes = self.intakes | {kind.name: kind.intake}
        elif kind.intake is not self.intake:
            self.intakes = _led_by(self.intakes, kind.intake)
        self.kinds = self._including(kind)

    def _including(self, kind: Kind) -> list[Kind]:
        by_base = {each.base: each for each in (*self.kinds, kind)}
        return [by_base[base] for base in sorted(by_base)]

    def share(self) -> None:
        """Give the first kind every label, and each kind its part of the budget."""
        kinds = self.kinds
        if len(kinds) > 1:
            labels = [label for kind in kinds for label in kind.engine.vocabulary.labels]
            kinds[0].engine.vocabulary = kinds[0].engine.vocabulary.extended(labels)
            self._divide(kinds, [kind.engine.vocabulary for kind in kinds], [0] * len(kinds))

    def _divide(self, kinds: list[Kind], names: list[Vocabulary], protected: list[int]) -> None:
        """Let each kind hold its floor and an equal part of the rest, or all that others leave.

        So one that is over its part makes way as another grows, and no byte is set aside unused.
        """
        budget = self.budget
        if budget is None:
            return
        needs = zip(kinds, names, protected, strict=True)
        floors = [kind.engine.least_bytes(len(n), n.nbytes + more) for kind, n, more in needs]
        if sum(floors) > budget:
            raise DoesNotFit(
                f"A budget of {budget:,} bytes is too small: SMA needs {sum(floors):,} for the "
                f"models, labels and any pinned episodes of {len(kinds)} kinds of input."
            )
        equal = (budget - sum(floors)) // len(kinds)
        for kind, floor in zip(kinds, floors, strict=True):
            left = budget - sum(other.engine.nbytes for other in kinds if other is not kind)
            kind.engine.resize(max(floor + equal, left))

    def new_kind(
        self,
        later: str | None,
        intake: Intake,
        shape: Shape,
        pictures: bool = True,
        state: State | None = None,
    ) -> Kind:
        """A blank kind for inputs of this `shape`, or the one that had this `state`."""
        settings, layout = self.settings, intake.layout
        if settings.network == "auto" and not pictures and len(shape) > 1:
            settings = replace(settings, network="none")
        if later and len(shape) == 1:  # The network was chosen for another kind.
            settings = replace(settings, network="none", network_settings={})
        if layout and layout.is_mixed:  # Standardising would undo its weights.
            settings = replace(settings, standardise=False)
        engine = Classifier(shape, self.budget, settings, self.seed, intake.device, state)
        kind, model = Kind.of(later, intake, engine), engine.model
        if len(shape) == 1 and not model.trains_encoder:
            if settings.columns is not None:
                model.columns = np.arange(model.width)[::-1][: settings.columns]
            elif layout and not layout.raw and (intake.kind != "own" or layout.embeds_texts):
                plain = np.flatnonzero(~layout.of_kind("vector"))
                model.columns = model.width - layout.width + plain
            elif intake.kind in ("auto", "identity"):
                model.columns = None
        _note_categories(kind)
        return kind

    def note_origin(self, ids: Array, inputs: Any) -> None:
        """Called within the change that made episodes of these `inputs`."""

    def count_uses(self, ids: Array) -> None:
        with Backend.changing(self):
            for kind in self.kinds:
                kind.engine.count_uses(ids - kind.base)

    def state(self, rows: slice = ALL_ROWS) -> State:
        if not self.kinds:
            return {}
        first, *others = self.kinds
        state = first.engine.state(rows)
        if others or self.intake.takes:  # An empty array names the first kind at no cost.
            state[f"kinds.{first.name}"] = np.zeros(0, np.uint8)
        return state | nest(**{f"kinds.{kind.name}": kind.engine.state(rows) for kind in others})

    def restore(self, state: State) -> None:
        intakes, shape, kinds = self.intakes, _shape_of(state), []
        first = next((name for name in KINDS if f"kinds.{name}" in state), None)
        if first and first != self.intake.first_kind(shape):
            require(not self.intake.fingerprint, f"This memory did not start with {first}.")
            leader = _other(intakes, first, None) or replace(self.intake, takes=first)
            intakes = _led_by(intakes, leader)
        for name in _BASES:
            arrays = part(state, f"kinds.{name}") if name else state
            if arrays:
                intake = _other(intakes, name, shape) if name else intakes[None]
                if intake is None:
                    raise SMAError(f"This memory has no encoder for {KINDS[str(name)]}.")
                intakes, trained = intakes | {name: intake}, bool(part(arrays, "model.network"))
                kinds.append(self.new_kind(name, intake, _shape_of(arrays), trained, arrays))
        self.intakes, self.kinds = intakes, kinds

    def description(self) -> dict[str, Any]:
        """The settings and encoders, from which and the state this memory can be made again."""
        described = {"budget": self.budget, "seed": self.seed, "settings": asdict(self.settings)}
        others = {name: intake.describe() for name, intake in self.intakes.items()}
        described["encoder"] = others.pop(None)
        return described | ({"encoders": others} if others else {}) | {"format": FORMAT}

    def load(self, description: Mapping[str, Any], state: State, offered: Offered) -> None:
        """Become as described. The encoders named so far must be the file's, kind for kind."""
        stored, others = description["encoder"], description.get("encoders", {})
        layout = stored["layout"] and Layout.restored(stored["layout"])
        kind = stored.get("takes") or kind_taken(stored["name"], layout, _shape_of(state))
        named, blank, asked = (
            dict(self.intakes),
            self.intake.for_kind(None),
            self.intake.first_kind(),
        )
        if asked and (self.intake.takes or asked in others or {asked, kind} == PAIR):
            named |= {asked: replace(self.intake, takes=asked), None: blank}
        named[None] = named.pop(kind, named[None]).restored(stored, offered)
        for name, described in others.items():
            named[name] = named.get(name, blank).restored(described, offered)
        self.settings = MemorySettings.stored(description["settings"], offered)
        self.budget, self.seed = description["budget"], description["seed"]
        self.intakes = named if kind else {None: named[None]}
        self.restore(state)


def _other(intakes: Intakes, kind: str | None, shape: Shape | None) -> Intake | None:
    """The intake for this kind, or None if it falls to the first, which may refuse it."""
    first = intakes[None].first_kind(shape)
    if kind is None or kind == first:
        return None
    return intakes.get(kind) or (intakes[None].for_kind(kind) if {kind, first} == PAIR else None)


def _led_by(intakes: Intakes, leader: Intake) -> Intakes:
    """With `leader` first. An intake that was named for another kind waits for that kind."""
    former, others = intakes[None].first_kind(), dict(intakes)
    if former and leader.takes not in (None, former):
        others[former] = replace(intakes[None], takes=former)
    others.pop(leader.takes, None)
    return others | {None: leader}


def _note_categories(kind: Kind) -> None:
    """Tell the model where a table's categories lie, and which values they are known to take."""
    layout, model = kind.intake.layout, kind.engine.model
    model.categories = []
    if layout and layout.values and model.columns is not None and len(model.columns):
        from sma.data.own.cells import known_signs

        start = model.width - layout.width
        for _, places, signs in known_signs(layout):
            model.categories.append((slice(start + places.start, start + places.stop), signs))


def _is_taught(engine: Classifier) -> bool:
    return bool(engine.bank.last_id or engine.graph.nodes.last_id or len(engine.vocabulary))


def _shape_of(state: State) -> Shape:
    return tuple(state["shape"].tolist()) if state else ()
