"""`SyntheticMemory`, the one object that users hold."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
from torch import nn

from sma._utils.arrays import checked_labels
from sma._utils.datasets import unpacked
from sma._utils.errors import SMAError, look_up, require
from sma._utils.names import plugins_in
from sma._utils.plugins import Offered
from sma._utils.settings import fill, parse_budget
from sma._utils.tensors import choose_device
from sma._utils.threads import synchronized
from sma.consolidation.familiarity import strangeness, strangers
from sma.encoders.kinds import KINDS, Intakes
from sma.memory import descriptions as described
from sma.memory import inspection, kinds
from sma.memory.association import nearest
from sma.memory.backend import Backend, Batch, Lasting
from sma.memory.classifier import ClassifierCore
from sma.memory.discovery import Discovery, discoveries
from sma.memory.inspection import Episode, Evidence
from sma.memory.kinds import Kind
from sma.memory.relabelling import rename
from sma.memory.reteaching import teach
from sma.memory.settings import MemorySettings
from sma.storage.labels import Label, Vocabulary
from sma.storage.snapshot import load_snapshot, save_snapshot
from sma.storage.state import Array, Log, State
from sma.storage.texts import text_bytes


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
        self._backend = Backend(
            parse_budget(budget),
            int(seed),
            fill(MemorySettings, settings),
            Intakes.of(encoder, str(choose_device(device))),
        )

    def observe(
        self, inputs: Any, labels: Sequence[Label] | Array | None = None, *, pinned: bool = False
    ) -> Array:
        """Learn a batch. The order within it says nothing about what has changed.

        Args:
            inputs: n texts, numbers [n, ...], or a torch `Dataset`, which may have the labels too.
            labels: A string or an integer for each input. Without them, consolidation infers the
                episodes' labels, which helps the labels that have few examples.
            pinned: Whether these episodes must never be forgotten.

        Returns:
            The ids [n] of the new episodes.
        """
        return self._observe(*unpacked(inputs, labels), pinned)

    def _observe(
        self, inputs: Any, labels: Any, pinned: bool = False, earlier: int = 0, last: bool = True
    ) -> Array:
        """A part of a batch, of which so many rows came `earlier`."""

        def lasting(core: ClassifierCore, batch: Batch) -> int:
            texts = sum(map(text_bytes, batch.texts or [])) if pinned else 0
            return pinned * len(batch.vectors) * core.episode_bytes + texts

        with self._teaching(inputs, labels, lasting) as (kind, batch, numbers):
            if kind is None:
                return np.zeros(0, dtype=np.int64)
            first_id = max(kind.core.bank.last_id - earlier, 0) + 1
            ids = kind.base + teach(
                kind.core, batch.vectors, numbers, batch.texts, pinned, first_id
            )
            if last:
                kind.core.end_batch(first_id)
            self._backend.note_origin(ids, inputs)
        return ids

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
        cores = [kind.core for kind in self._kinds]
        labels, links = described.checked(descriptions, {} if parents is None else parents, cores)

        def lasting(core: ClassifierCore, batch: Batch) -> int:
            return described.added_bytes(core, labels, batch.texts, links)

        with self._teaching(list(descriptions.values()), labels, lasting) as (kind, batch, _):
            if kind is not None:
                described.describe(kind.core, labels, batch.vectors, batch.texts, links)
            if links and cores:  # Every kind of input shares the parents.
                with self._backend.changing():
                    others = [
                        own.core
                        for own in self._backend.kinds
                        if not kind or own.core is not kind.core
                    ]
                    described.link(others, links)

    def predict(self, inputs: Any, *, abstain: float = 0.0) -> Array:
        """Classify a batch. This changes nothing in the memory.

        Args:
            inputs: n texts, or numbers [n, ...].
            abstain: Refuse the inputs that fit no label, at the cost of about this share of those
                that do. The threshold comes from the memory's own episodes.

        Returns:
            The likeliest label [n] for each input. It is None for one that is refused, and for all
            while no label is known.
        """
        valid = isinstance(abstain, Real) and 0 <= abstain < 1
        require(valid, f"abstain must be at least 0 and under 1, such as 0.1, not {abstain!r}.")
        batch, kind = self._encode(inputs)
        if kind is None or not len((core := kind.core).view.concepts):
            return np.full(len(batch.vectors), None)
        best = [chances.argmax(axis=1) for chances in kind.probabilities(batch.vectors)]
        labels = core.vocabulary.decode(np.concatenate(best))
        if not abstain or not len(labels):
            return labels
        refused = strangers(core.context(), core.view, core.model.embed(batch.vectors), abstain)
        return np.where(refused, np.array(None), labels)

    def predict_proba(self, inputs: Any) -> Array:
        """Give each label a probability.

        Labels are taken to be as common as they have been, unless `readout.frequencies` is `equal`.

        Args:
            inputs: n texts, or numbers [n, ...].

        Returns:
            Probabilities [n, len(labels)], with columns in the order of `labels`.
        """
        batch, kind = self._encode(inputs)
        if kind is None:
            return np.zeros((len(batch.vectors), 0), dtype=np.float32)
        everyone = self._backend.kinds[0].core.vocabulary
        if (known := kinds.known_labels(self._backend.kinds)) != everyone.labels:
            everyone = Vocabulary(known)
        return np.concatenate(list(kind.probabilities(batch.vectors, everyone)))

    def strangeness(self, inputs: Any) -> Array:
        """Score how badly each input fits the labels. `predict` refuses those that score highest.

        Args:
            inputs: n texts, or numbers [n, ...].

        Returns:
            Log squared distances [n] to the label that fits best. They are infinite with no label.
        """
        batch, kind = self._encode(inputs)
        if kind is None or not len((core := kind.core).view.concepts) or not len(batch.vectors):
            return np.full(len(batch.vectors), np.inf, np.float32)
        return strangeness(core.context(), core.view, core.model.embed(batch.vectors))

    def recall(self, inputs: Any, k: int = 5, *, kind: str | None = None) -> list[list[Episode]]:
        """Find the nearest episodes. Those that are found become more important to keep.

        Args:
            inputs: n texts, or numbers [n, ...].
            k: The most episodes for each input.
            kind: `text`, `image` or `numbers`; by default, that of the inputs. Another kind is
                reached through the labels: the most typical episodes of the likeliest come first.
                With a joint encoder, it is searched directly.

        Returns:
            For each input, its episodes, nearest first.
        """
        require(isinstance(k, int | np.integer) and k >= 0, f"k must be 0 or more, not {k!r}.")
        wanted = kind is not None and look_up("kind", kind, KINDS)
        batch, source = self._encode(inputs)
        if source is None or not len(batch.vectors):
            return [[] for _ in batch.vectors]
        named = {own.name: own for own in self._backend.kinds}
        if (target := named.get(kind) if wanted else source) is None:
            raise SMAError(f"This memory has learned no {wanted} as a kind of their own to recall.")
        core, found = target.core, nearest(source, target, batch.vectors, int(k))
        recalled = [target.shown(inspection.episodes_at(core, *own)) for own in found]
        rows = np.concatenate([rows for rows, _ in found])
        self._backend.count_uses(target.base + core.bank["id"][rows])
        return recalled

    def explain(self, inputs: Any, k: int = 3) -> list[list[Evidence]]:
        """Show the concepts behind each prediction, and which kind of evidence decided it.

        Args:
            inputs: n texts, or numbers [n, ...].
            k: The most concepts for each input, and the most episodes for each concept.

        Returns:
            For each input, its likeliest concepts, the likeliest first.
        """
        require(isinstance(k, int | np.integer) and k >= 1, f"k must be 1 or more, not {k!r}.")
        batch, kind = self._encode(inputs)
        if kind is None or not len((core := kind.core).view.concepts) or not len(batch.vectors):
            return [[] for _ in batch.vectors]
        found = inspection.explanations(core, core.model.embed(batch.vectors), k)
        return kinds.explained(self._backend.kinds, kind, found)

    def discover(self, k: int = 5, *, smallest: int = 5) -> list[Discovery]:
        """Find clusters of unlabelled episodes that fit no label, so that you can name them.

        Args:
            k: The most examples to show of each.
            smallest: The fewest episodes in a cluster.

        Returns:
            The clusters, largest first.
        """
        for name, value in (("k", k), ("smallest", smallest)):
            valid = isinstance(value, int | np.integer) and value >= 1
            require(valid, f"{name} must be 1 or more, not {value!r}.")
        return discoveries(self._kinds, k, smallest)

    def themes(self) -> list[list[Label]]:
        """Group the labels that lie near each other.

        Returns:
            The groups, largest first.
        """
        return kinds.themes(self._kinds)

    def graph(self) -> Any:
        """Copy the semantic graph, for example for `networkx.write_graphml` or `draw_graph`.

        Returns:
            A `networkx.MultiDiGraph` of themes, labels and concepts.
        """
        return kinds.graph(self._kinds)

    def consolidate(self) -> None:
        """Run the rules now, rather than when their period is up."""
        with self._backend.changing():
            for kind in self._backend.kinds:
                kind.core.consolidate()
                self._backend.share()

    def erase(self, ids: Sequence[int] | Array = (), *, labels: Sequence[Label] = ()) -> int:
        """Remove episodes or whole labels, and take them out of their concepts.

        Args:
            ids: Episodes, by the ids that `observe` and `recall` give.
            labels: Labels, which go with their episodes, concepts and names.

        Returns:
            How many episodes were removed.
        """
        wanted = np.asarray(ids)
        require(wanted.dtype.kind in "iu" or not wanted.size, "Episodes are erased by integer id.")
        names = checked_labels(labels, len(labels))
        with self._backend.changing():
            return kinds.erase(self._backend.kinds, wanted.astype(np.int64).ravel(), names)

    def rename(self, labels: Mapping[Any, Any]) -> None:
        """Give labels other names. Labels that end up with the same name become one.

        Args:
            labels: The new name under each old one. All change at once, so two may swap.
        """
        with self._backend.changing():
            rename([kind.core for kind in self._backend.kinds], labels)

    def reserve(self, shape: tuple[int, ...], labels: int) -> None:
        """Fail now, rather than part way through a stream, if the budget is too small for it.

        Args:
            shape: Of one input, after the frozen encoder.
            labels: How many labels will come.
        """
        with self._backend.changing():
            core = self._backend.core or self._backend.new_core(shape)
            core.require_room(labels, Vocabulary(range(labels)).nbytes)
            self._backend.core = core

    @property
    def labels(self) -> list[Label]:
        """Every label known, in order of arrival."""
        return kinds.known_labels(self._kinds)

    @property
    def network(self) -> nn.Module:
        """The trainable encoder, which only flattens if there is none."""
        models = [kind.core.model for kind in self._kinds]
        return next((own.network for own in models if own.trains_encoder), nn.Flatten())

    @property
    def nbytes(self) -> int:
        """The size of `state()`, which is what the budget limits."""
        return sum(kind.core.nbytes for kind in self._kinds)

    def sizes(self) -> dict[str, int]:
        """Count what the memory holds.

        Returns:
            `episodes`, `nodes`, `edges`, `evictions` and `consolidations`, and each single integer
            that a rule or another part keeps in its state. If any of the episodes are set aside,
            `set_aside` counts them.
        """
        return kinds.sizes(self._kinds)

    def take_log(self) -> Log:
        """Take what rules have given to `context.log` since the last call. It is never saved.

        Returns:
            Pairs of a step and a value, under names such as `MyRule.loss`. A value that was not
            finite is None. Only the latest 100,000 wait to be taken.
        """
        taken: Log = {}
        for kind in self._backend.kinds:
            while kind.core.log:
                step, name, value = kind.core.log.popleft()
                name = f"{kind.name}.{name}" if kind.base else name
                taken.setdefault(name, []).append((step, value))
        return taken

    def state(self) -> State:
        """Copy out everything that was learned.

        Returns:
            Arrays by name.
        """
        return self._backend.state()

    def restore(self, state: State) -> None:
        """Become what another memory was.

        Args:
            state: The `state()` of a memory that was made with the same arguments.
        """
        with self._backend.changing():
            self._backend.restore(state)

    def save(self, path: str | Path) -> None:
        """Write the state and every setting to one safetensors file, with a checksum.

        Args:
            path: The file, which is replaced in one step.
        """
        state = self.state()
        save_snapshot(path, "memory", self._backend.description(), state)

    @staticmethod
    def load(
        path: str | Path, *, device: str = "auto", plugins: Sequence[Any] = ()
    ) -> "SyntheticMemory":
        """Read a saved memory, which goes on exactly as the original would have.

        Args:
            path: A file that `save` wrote.
            device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
            plugins: The parts of your own that it was made with, by name or as objects. A file
                never decides what code runs.

        Returns:
            The memory.
        """
        header, state = load_snapshot(path, "memory")
        memory = SyntheticMemory(header["budget"], seed=header["seed"], device=device)
        memory._backend.load(header, state, Offered(plugins, path))
        return memory

    def __getstate__(self) -> dict[str, Any]:
        """What `save` writes, so that no cache, index or pretrained model is pickled."""
        with self._lock:
            contents = self.state(), self._backend.description()
        return vars(self) | {"_lock": None, "_backend": contents}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        state, header = attributes["_backend"]
        SyntheticMemory.__init__(self, header["budget"], seed=header["seed"], device=self._device)
        self._backend.load(header, state, Offered(list(plugins_in(header)), "This memory"))

    @property
    def _core(self) -> ClassifierCore | None:
        return self._backend.current()

    @property
    def _kinds(self) -> list[Kind]:
        self._backend.current()
        return self._backend.kinds

    @contextmanager
    def _teaching(
        self, inputs: Any, labels: Sequence[Label] | Array | None, lasting: Lasting
    ) -> Iterator[tuple[Kind | None, Batch, Array]]:
        """A change, with the inputs' kind (None if there are none), and the labels from 1 or 0."""
        backend = self._backend
        backend.current()
        before, batch = backend.intakes, backend.encode(inputs, learning=True, labels=labels)
        given = [] if labels is None else checked_labels(labels, len(batch.vectors))
        none = np.zeros(len(batch.vectors), np.int64)
        if not len(batch.vectors):
            yield None, batch, none
            return
        with backend.changing():
            if backend.intakes is not before and backend.intakes != before:
                # Another program has settled an encoder.
                batch = backend.encode(inputs, learning=True, labels=labels)
            kind = backend.admit(batch, given, lasting)
            yield kind, batch, kind.core.vocabulary.numbers(given) + 1 if given else none

    def _encode(self, inputs: Any) -> tuple[Batch, Kind | None]:
        """Queries, and the kind that answers them."""
        self._backend.current()
        batch = self._backend.encode(inputs, learning=False)
        return batch, self._backend.kind_for(batch)
