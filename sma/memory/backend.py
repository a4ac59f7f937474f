"""All that a memory of labels holds in this process: a core for each kind of input."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sma._utils.datasets import unpacked
from sma._utils.errors import SMAError, require
from sma._utils.plugins import Offered
from sma._utils.settings import fill
from sma._utils.tensors import choose_device, learning_device
from sma.data.own.frames import read_frame
from sma.encoders.intake import Intake
from sma.encoders.kinds import KINDS, Intakes, kind_of
from sma.encoders.networks import are_pictures
from sma.memory import kinds
from sma.memory.classifier import ClassifierCore
from sma.memory.kinds import Kind
from sma.memory.settings import MemorySettings
from sma.memory.stored_settings import upgraded, with_plugins
from sma.storage.labels import Label
from sma.storage.state import Array, State, nest, part
from sma.storage.table import ALL_ROWS, ID_SPAN
from sma.storage.texts import text_bytes


class Batch(NamedTuple):
    """Encoded inputs. `later` names their kind, unless it is the memory's first."""

    later: str | None
    intake: Intake
    vectors: Array
    texts: list[str] | None


# How many of the bytes that a batch adds to a core can never be forgotten.
Lasting = Callable[[ClassifierCore, Batch], int]


@dataclass(eq=False)
class Backend:
    """All that makes one memory. It has no `core` until the first batch shows an input's shape.

    `core` and `intake` are those of its first kind of input, and `later` has the others' cores.
    """

    budget: int | None
    seed: int
    settings: MemorySettings
    intakes: Intakes
    core: ClassifierCore | None = None
    later: dict[str, ClassifierCore] = field(default_factory=dict)

    @property
    def intake(self) -> Intake:
        return self.intakes.first

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self.core.shape if self.core else None

    @property
    def kinds(self) -> list[Kind]:
        """Every kind that has a core, the first first."""
        if self.core is None:
            return []
        return [Kind(self.intakes.first_kind(self.shape), self.intake, self.core)] + [
            Kind(name, self.intakes.others[name], self.later[name], number * ID_SPAN)
            for number, name in enumerate(KINDS, 1)
            if name in self.later
        ]

    def current(self) -> ClassifierCore | None:
        """The first core, once all that was written so far has been read."""
        return self.core

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Encloses every change. After it, the kinds are within the budget and share labels."""
        self.share()
        try:
            yield
        finally:
            self.share()

    def share(self) -> None:
        if self.core and self.later:
            for core in self.later.values():
                self.core.vocabulary = self.core.vocabulary.extended(core.vocabulary.labels)
            if self.budget is not None:
                cores = [kind.core for kind in self.kinds]
                kinds.share(self.budget, cores, list(map(kinds.least_bytes, cores)))

    def place(self, kind: str | None) -> tuple[str | None, Intake]:
        """Where inputs of this kind go: the name of a later kind or None, and the intake."""
        if (other := self.intakes.other(kind, self.shape)) is None:
            return None, self.intake
        return kind if _is_taught(self.core) else None, other

    def encode(self, inputs: Any, learning: bool, labels: Any = None) -> Batch:
        """It changes nothing. For `learning`, the intake is what it would then become."""
        inputs = unpacked(inputs)[0]
        if hasattr(inputs, "columns"):
            inputs = read_frame(inputs, [self.place(kind)[1] for kind in ("numbers", "text")])
        later, intake = self.place(given := kind_of(inputs))
        if given and not later and (intake.takes or self.later):
            taken = [intake.takes or self.intakes.first_kind(self.shape), *self.intakes.others]
            known = " and ".join(own for kind, own in KINDS.items() if kind in taken)
            require(given in taken, f"This memory takes {known}, not {KINDS[given]}.")
        core = self.later.get(later) if later else self.core
        if later and not core:
            if intake.shares_space(self.intake):
                intake = replace(intake, probe=self.intake.probe)
            elif not learning:
                lacks = f"This memory has learned no {KINDS[later]}"
                raise SMAError(f"{lacks}: teach it some, with their labels.")
        intake = intake.settled(inputs, labels) if learning else intake
        vectors, texts = intake(inputs, core.shape if core else None)
        intake = intake.probed(inputs) if learning and len(vectors) else intake
        return Batch(later, intake, vectors, texts)

    def kind_for(self, batch: Batch) -> Kind | None:
        """The kind that answers these queries. In a shared space, the first stands in for one."""
        found = self.kinds
        return next((kind for kind in found[1:] if kind.name == batch.later), [*found, None][0])

    def admit(self, batch: Batch, labels: list[Label], lasting: Lasting) -> Kind:
        """The batch's kind, made if need be, with these labels and room to learn it.

        Call it while `changing`. If it refuses, nothing has changed.
        """
        later, intake, vectors, texts = batch
        core = self.later.get(later) if later else self.core
        if core is None or not _is_taught(core):  # One that was reserved has seen no input.
            core = self.new_core(vectors.shape[1:], intake, are_pictures(vectors), bool(later))
        lengths = [text_bytes(text) for text in texts or []]
        protected = lasting(core, batch)
        first, others = (self.core, self.later | {later: core}) if later else (core, self.later)
        cores = [own for own in (first, *map(others.get, KINDS)) if own]
        names = [own.vocabulary.extended(labels if own in (first, core) else []) for own in cores]
        needs = [
            (len(own), own.nbytes + protected * (each is core))
            for each, own in zip(cores, names, strict=True)
        ]
        core.require_room(*((0, 0) if others else needs[0]), max(lengths, default=0))
        if others and self.budget is not None:
            floors = [own.least_bytes(*need) for own, need in zip(cores, needs, strict=True)]
            kinds.share(self.budget, cores, floors)

        for own, vocabulary in zip(cores, names, strict=True):
            own.vocabulary = vocabulary
        self.core, self.later = first, others
        if later:
            self.intakes = self.intakes.with_other(later, intake)
        elif intake is not self.intake:
            self.intakes = self.intakes.led_by(intake)
        return next(kind for kind in self.kinds if kind.core is core)

    def note_origin(self, ids: Array, inputs: Any) -> None:
        """Called within the change that made episodes of these `inputs`."""

    def count_uses(self, ids: Array) -> None:
        self.share()
        for kind in self.kinds:
            kind.core.count_uses(kind.own(ids))
        self.share()

    def state(self) -> State:
        self.current()
        return self._state(ALL_ROWS)

    def _state(self, rows: slice) -> State:
        if not (found := self.kinds):
            return {}
        state = found[0].core.state(rows)
        if self.later or self.intake.takes:  # An empty array names the first kind at no cost.
            state[f"kinds.{found[0].name}"] = np.zeros(0, np.uint8)
        return state | nest(**{f"kinds.{kind.name}": kind.core.state(rows) for kind in found[1:]})

    def new_core(
        self,
        shape: tuple[int, ...],
        intake: Intake | None = None,
        pictures: bool = True,
        later: bool = False,
    ) -> ClassifierCore:
        intake, settings = intake or self.intake, self.settings
        if settings.network == "auto" and not pictures and len(shape) > 1:
            settings = replace(settings, network="none")
        if later and len(shape) == 1:  # The network was chosen for another kind.
            settings = replace(settings, network="none", network_settings={})
        if intake.layout and intake.layout.is_mixed:  # Standardising would undo its weights.
            settings = replace(settings, standardise=False)
        device = learning_device(choose_device(intake.device))
        return ClassifierCore(shape, self.budget, settings, self.seed, device)

    def restore(self, state: State) -> None:
        intakes, later = self.intakes, {}
        if first := next((name for name in KINDS if f"kinds.{name}" in state), None):
            was = intakes.first_kind(shape_of(state))
            if was != first:
                require(not self.intake.fingerprint, f"This memory did not start with {first}.")
                intake = intakes.other(first, None) or replace(self.intake, takes=first)
                intakes = intakes.led_by(intake)
        for name in KINDS:
            if own := part(state, f"kinds.{name}"):
                if (other := intakes.other(name, shape_of(state))) is None:
                    raise SMAError(f"This memory has no encoder for {KINDS[name]}.")
                intakes = intakes.with_other(name, other)
                later[name] = self._restored(own, other, later=True)
        core = self._restored(state, intakes.first, later=False) if state else None
        self.intakes, self.core, self.later = intakes, core, later

    def _restored(self, state: State, intake: Intake, later: bool) -> ClassifierCore:
        trained = bool(part(state, "model.network"))
        core = self.new_core(tuple(state["shape"].tolist()), intake, trained, later)
        core.restore(state)
        return core

    def description(self) -> dict[str, Any]:
        """With the state, all that it takes to make this memory again."""
        described = {"budget": self.budget, "seed": self.seed, "settings": asdict(self.settings)}
        return described | self.intakes.describe()

    def load(self, description: Mapping[str, Any], state: State, offered: Offered) -> None:
        self.intakes = self.intakes.restored(description, shape_of(state), offered)
        self.settings = stored_settings(description, offered)
        self.restore(state)


def _is_taught(core: ClassifierCore | None) -> bool:
    return core is not None and bool(
        core.bank.last_id or core.graph.nodes.last_id or len(core.vocabulary)
    )


def shape_of(state: State) -> tuple[int, ...] | None:
    return tuple(state["shape"].tolist()) if state else None


def stored_settings(description: Mapping[str, Any], offered: Offered) -> MemorySettings:
    settings = with_plugins(upgraded(description["settings"]), MemorySettings, offered)
    return fill(MemorySettings, settings)
