"""`SyntheticMemory`, the one object that users hold."""

from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np

from sma._utils.arrays import unpacked
from sma._utils.errors import SMAError, look_up, require
from sma._utils.names import plugins_in
from sma._utils.plugins import Offered
from sma._utils.settings import fill, parse_budget
from sma._utils.tensors import checked_device
from sma._utils.threads import synchronized
from sma.encoders.intake import KINDS, named_intakes
from sma.memory import contents, editing
from sma.memory.backend import Backend, Kind
from sma.memory.classifier import Classifier
from sma.memory.readable import drop_unheld_values
from sma.memory.recall import (
    Discovery,
    Episode,
    Evidence,
    discoveries,
    episodes_at,
    explanations,
    nearest,
    strangeness,
    strangers,
)
from sma.memory.settings import MemorySettings
from sma.storage.migrations import upgraded
from sma.storage.snapshot import load_snapshot, save_snapshot
from sma.storage.state import Array, Label, Log, State, Vocabulary


@synchronized
class SyntheticMemory:
    """Learns from a stream, one batch at a time, and never holds more than its budget.

    Inputs are always a batch: a list of texts, or an array or tensor [n, ...] of numbers. One
    memory can hold both texts and images [n, 1 or 3, height, width], under the same labels. Bad
    input raises `SMAError` and changes nothing. Training that diverges raises it too, but part of
    the batch has been stored by then. Threads may share a memory, and their calls take turns.

    Args:
        budget: Bytes, a size such as `"1MiB"`, or None for no limit.
        encoder: The frozen encoder: `identity`, `hashing[:WIDTH]`, `text[:MODEL]`, `image[:MODEL]`,
            `clip[:MODEL]` or one of your own. `auto` is `text` for texts and `identity` for
            numbers. A dictionary such as `{"text": "hashing", "image": "image"}` gives each kind
            of input its own.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        seed: Of all that is random.
        **settings: The fields of `MemorySettings`, such as `period=128` or `gnn=MyGNN`.

    Example:
        >>> memory = SyntheticMemory("1MiB", encoder="hashing")
        >>> ids = memory.observe(["my card has not arrived", "will it rain?"], ["card", "weather"])
        >>> memory.predict(["has my card arrived?"]).tolist()
        ['card']
    """

    def __init__(
        self,
        budget: str | int | None = "256MiB",
        *,
        encoder: Any = "auto",
        device: str = "auto",
        seed: int = 0,
        **settings: Any,
    ) -> None:
        require(isinstance(seed, int | np.integer) and seed >= 0, "A seed is an integer from 0 up.")
        self._lock, self._device = RLock(), device
        size, complete = parse_budget(budget), fill(MemorySettings, settings)
        intakes = named_intakes(encoder, checked_device(device))
        self._backend = Backend(size, int(seed), complete, intakes)

    def observe(
        self, inputs: Any, labels: Sequence[Label] | Array | None = None, *, pinned: bool = False
    ) -> Array:
        """Learn a batch, whose order says nothing about what has changed. Give its ids [n].

        Args:
            inputs: n texts, numbers [n, ...], or a torch `Dataset`, which may have the labels too.
            labels: A string or an integer for each input. Without them, consolidation infers the
                episodes' labels, which helps the labels that have few examples.
            pinned: Whether these episodes must never be forgotten.
        """
        return self._backend.observe(*unpacked(inputs, labels), pinned)

    def describe(
        self, descriptions: Mapping[Any, Any], *, parents: Mapping[Any, Any] | None = None
    ) -> None:
        """Say what labels mean. One can then be predicted with no example, until those take over.

        Args:
            descriptions: A text for each label, or a vector in a memory of numbers. It replaces any
                earlier one, and is never forgotten.
            parents: For some labels, the label of which each is a kind, or None to take that back.
                All must be described or have examples. A parent is predicted only if it has some.
        """
        editing.describe(self._backend, descriptions, {} if parents is None else parents)

    def predict(self, inputs: Any, *, abstain: float = 0.0) -> Array:
        """Give the likeliest label [n] of each of n `inputs`. This changes nothing in the memory.

        With `abstain`, inputs that fit no label get None, at the cost of about that share of those
        that do. The threshold comes from the memory's own episodes. While no label is known, all
        get None.
        """
        valid = isinstance(abstain, Real) and 0 <= abstain < 1
        require(valid, f"abstain must be at least 0 and under 1, such as 0.1, not {abstain!r}.")
        vectors, texts, kind = self._backend.query(inputs)
        if kind is None or not len(kind.engine.view.concepts):
            return np.full(len(vectors), None)
        engine, names = kind.engine, kind.engine.vocabulary
        best = [chances.argmax(1) for chances in kind.probabilities(vectors, texts, names)]
        labels = names.decode(np.concatenate(best))
        if not abstain or not len(labels):
            return labels
        refused = strangers(engine.view, engine.model.embed(vectors), texts, abstain)
        return np.where(refused, np.array(None), labels)

    def predict_proba(self, inputs: Any) -> Array:
        """Give n `inputs` probabilities [n, len(labels)], with columns in the order of `labels`.

        Labels are taken to be as common as they have been, unless `readout.frequencies` is `equal`.
        """
        vectors, texts, kind = self._backend.query(inputs)
        if kind is None:
            return np.zeros((len(vectors), 0), dtype=np.float32)
        names = self._backend.known_labels()
        return np.concatenate(list(kind.probabilities(vectors, texts, names)))

    def strangeness(self, inputs: Any) -> Array:
        """Score how badly each of n `inputs` fits the labels. `predict` refuses the highest.

        The scores [n] are log squared distances to the label that fits best, or infinite with none.
        """
        vectors, texts, kind = self._backend.query(inputs)
        if kind is None or not len(kind.engine.view.concepts) or not len(vectors):
            return np.full(len(vectors), np.inf, np.float32)
        return strangeness(kind.engine.view, kind.engine.model.embed(vectors), texts)

    def recall(self, inputs: Any, k: int = 5, *, kind: str | None = None) -> list[list[Episode]]:
        """Find each input's `k` nearest episodes, in order. They become more important to keep.

        `kind` is `text`, `image` or `numbers`; by default, that of the inputs. Another kind is
        reached through the labels: the most typical episodes of the likeliest come first. With a
        joint encoder, it is searched directly.
        """
        _require_count("k", k, 0)
        wanted = kind is not None and look_up("kind", kind, KINDS)
        vectors, texts, source = self._backend.query(inputs)
        if source is None or not len(vectors):
            return [[] for _ in vectors]
        named = {held.name: held for held in self._backend.kinds}
        target = named.get(kind) if wanted else source
        if target is None:
            raise SMAError(f"This memory has learned no {wanted} as a kind of their own to recall.")
        matches = list(nearest(source, target, vectors, texts, int(k)))
        recalled = [episodes_at(target, rows, distances) for rows, distances in matches]
        rows = np.concatenate([rows for rows, _ in matches])
        self._backend.count_uses(target.base + target.engine.bank["id"][rows])
        return recalled

    def explain(self, inputs: Any, k: int = 3) -> list[list[Evidence]]:
        """Show the concepts behind each prediction, likeliest first, and what decided it.

        An input gets up to `k` concepts, and each of those up to `k` episodes.
        """
        _require_count("k", k, 1)
        vectors, texts, kind = self._backend.query(inputs)
        if kind is None or not len(kind.engine.view.concepts) or not len(vectors):
            return [[] for _ in vectors]
        return list(explanations(self._backend.kinds, kind, vectors, texts, k))

    def discover(self, k: int = 5, *, smallest: int = 5) -> list[Discovery]:
        """Find clusters of unlabelled episodes that fit no label, largest first, for you to name.

        A cluster has `smallest` episodes or more, and shows `k` of them.
        """
        _require_count("k", k, 1)
        _require_count("smallest", smallest, 1)
        return sorted(discoveries(self._kinds, k, smallest), key=lambda each: -len(each.ids))

    def themes(self) -> list[list[Label]]:
        """Group the labels that lie near each other. The largest group comes first."""
        return contents.themes(self._kinds)

    def graph(self) -> Any:
        """Copy the semantic graph, as a `networkx.MultiDiGraph` of themes, labels and concepts.

        It also has each label's strongest terms and rules. `networkx.write_graphml` can write it.
        """
        return contents.as_networkx(self._kinds)

    def consolidate(self) -> None:
        """Run the rules now, rather than when their period is up."""
        with self._backend.changing():
            for kind in self._backend.kinds:
                kind.engine.consolidate()
                self._backend.share()

    def erase(self, ids: Sequence[int] | Array = (), *, labels: Sequence[Label] = ()) -> int:
        """Remove episodes by their `ids`, or whole `labels` with their concepts and names.

        Episodes are taken out of their concepts too. It returns how many went.
        """
        with self._backend.changing():
            count = editing.erase_from(self._backend.kinds, ids, labels)
            drop_unheld_values(self._backend)
        return count

    def rename(self, labels: Mapping[Any, Any]) -> None:
        """Give labels other names. `labels` has the new name under each old one.

        All change at once, so two may swap. Labels that end up with the same name become one.
        """
        with self._backend.changing():
            editing.rename([kind.engine for kind in self._backend.kinds], labels)

    def reserve(self, shape: tuple[int, ...], labels: int) -> None:
        """Fail now, rather than part way through a stream, if the budget is too small for it.

        `shape` is that of one input after the frozen encoder, and so many `labels` will come.
        """
        backend = self._backend
        with backend.changing():
            first, *_ = backend.kinds or [backend.new_kind(None, backend.intake, shape)]
            first.engine.require_room(labels, Vocabulary(range(labels)).nbytes)
            backend.put(first)

    @property
    def labels(self) -> list[Label]:
        """Every label known, in order of arrival."""
        self._backend.current()
        return list(self._backend.known_labels().labels)

    @property
    def network(self) -> Any:
        """The trainable encoder, which only flattens if there is none."""
        from torch import nn

        models = [kind.engine.model for kind in self._kinds]
        return next((model.network for model in models if model.trains_encoder), nn.Flatten())

    @property
    def nbytes(self) -> int:
        """The size of `state()`, which is what the budget limits."""
        return sum(kind.engine.nbytes for kind in self._kinds)

    def sizes(self) -> dict[str, int]:
        """Count the `episodes`, `nodes`, `edges`, `evictions` and `consolidations`.

        So are the `term_edges`, the `rules` and the episodes `set_aside`, if there are any. Each
        single integer that a rule or another part keeps in its state is given too.
        """
        return contents.sizes(self._kinds)

    def take_log(self) -> Log:
        """Take the latest 100,000 values that rules gave to `context.log` since the last call.

        They are pairs of a step and a value (None if it was not finite), under names such as
        `MyRule.loss`. The log is never saved.
        """
        taken: Log = {}
        for kind in self._backend.kinds:
            while kind.engine.log:
                step, name, value = kind.engine.log.popleft()
                name = f"{kind.name}.{name}" if kind.base else name
                taken.setdefault(name, []).append((step, value))
        return taken

    def state(self) -> State:
        """Copy out everything that was learned, as arrays by name."""
        self._backend.current()
        return self._backend.state()

    def restore(self, state: State) -> None:
        """Become what another memory, made with the same arguments, was when it gave `state`."""
        with self._backend.changing():
            self._backend.restore(state)

    def save(self, path: str | Path) -> None:
        """Write the state and every setting to one safetensors file, with a checksum.

        A file that is at `path` already is replaced in one step.
        """
        state = self.state()
        save_snapshot(path, "memory", self._backend.description(), state)

    @staticmethod
    def load(
        path: str | Path, *, device: str = "auto", plugins: Sequence[Any] = ()
    ) -> "SyntheticMemory":
        """Read what `save` wrote onto a `device`. It goes on exactly as the original would have.

        `plugins` are the parts of your own that it was made with, by name or as objects. A file
        never decides what code runs.
        """
        memory = SyntheticMemory(device=device)
        memory._backend.load(*upgraded(*load_snapshot(path, "memory")), Offered(plugins, path))
        return memory

    def __getstate__(self) -> dict[str, Any]:
        """What `save` writes, so that no cache, index or pretrained model is pickled."""
        with self._lock:
            saved = self.state(), self._backend.description()
        return vars(self) | {"_lock": None, "_backend": saved}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        state, header = attributes["_backend"]
        SyntheticMemory.__init__(self, device=self._device)
        self._backend.load(header, state, Offered(list(plugins_in(header)), "This memory"))

    @property
    def _kinds(self) -> list[Kind]:
        return self._backend.current()

    @property
    def _engine(self) -> Classifier | None:
        return next((kind.engine for kind in self._kinds), None)


def _require_count(name: str, value: object, least: int) -> None:
    valid = isinstance(value, int | np.integer) and value >= least
    require(valid, f"{name} must be {least} or more, not {value!r}.")
