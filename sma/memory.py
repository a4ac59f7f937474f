"""`SyntheticMemory`, the one object that users hold."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from torch import Tensor, nn

from sma.core import Core, MemorySettings
from sma.encoders.frozen import build_encoder
from sma.encoders.networks import check_network
from sma.episodic.bank import text_bytes
from sma.errors import SMAError, require
from sma.inspection import Episode, Evidence, as_networkx, episodes_at, evidence_for, themes
from sma.plugins import short_name
from sma.settings import fill, parse_budget
from sma.storage.labels import Label, Vocabulary
from sma.storage.snapshot import load_snapshot, save_snapshot
from sma.storage.state import Array, State, nest
from sma.tensors import checked_inputs, checked_labels, choose_device

_QUERY_CHUNK = 16384


class SyntheticMemory:
    """Learns from a stream, one batch at a time, in at most `budget` bytes.

    Inputs are a list of texts or an array [n, ...] of numbers. `encoder` is `identity`,
    `hashing[:WIDTH]`, `text[:MODEL]`, `image[:MODEL]`, or `auto` for `text` on texts and
    `identity` on numbers. Further keywords are the fields of `MemorySettings`. Input that is
    refused changes nothing; training that diverges raises too, and keeps what it had stored.
    """

    def __init__(
        self,
        budget: str | int | None = "256MiB",
        *,
        encoder: str = "auto",
        device: str = "auto",
        seed: int = 0,
        **settings: Any,
    ) -> None:
        require(isinstance(seed, int | np.integer) and seed >= 0, "A seed is an integer from 0 up.")
        self._budget, self._seed = parse_budget(budget), int(seed)
        self._settings = fill(MemorySettings, settings)
        check_network(self._settings.network)
        self._device, self._encoder_name = choose_device(device), encoder
        self._encoder = build_encoder("text" if encoder == "auto" else encoder, self._device)
        self._core: Core | None = None

    def observe(
        self, inputs: Any, labels: Sequence[Label] | Array | None = None, *, pinned: bool = False
    ) -> Array:
        """Learn a batch and return the ids of its episodes. Pinned ones are never forgotten."""
        vectors, texts = self._encode(inputs)
        given = [] if labels is None else checked_labels(labels, len(vectors))
        if not len(vectors):
            return np.zeros(0, dtype=np.int64)
        core = self._core or self._new_core(vectors.shape[1:])
        vocabulary = core.vocabulary.extended(given)
        lengths = [text_bytes(text) for text in texts or []]
        protected = vocabulary.nbytes + pinned * (len(vectors) * core.episode_bytes + sum(lengths))
        core.require_room(len(vocabulary), protected, max(lengths, default=0))

        if self._encoder_name == "auto":
            self._encoder_name = "identity" if texts is None else "text"
        self._core, core.vocabulary = core, vocabulary
        numbers = vocabulary.numbers(given) + 1 if given else np.zeros(len(vectors), np.int64)
        return core.observe(vectors, numbers, texts, pinned)

    def predict(self, inputs: Any) -> Array:
        """The likeliest label [n] for each input, or None while no label is known."""
        vectors, _ = self._encode(inputs)
        if self._core is None or not len(self._core.readout.concepts):
            return np.full(len(vectors), None)
        best = [self._probabilities(chunk).argmax(axis=1) for chunk in _chunks(vectors)]
        return self._core.vocabulary.decode(np.concatenate(best))

    def predict_proba(self, inputs: Any) -> Array:
        """Probabilities [n, len(labels)], with columns in the order of `labels`."""
        vectors, _ = self._encode(inputs)
        return np.concatenate([self._probabilities(chunk) for chunk in _chunks(vectors)])

    def recall(self, inputs: Any, k: int = 5) -> list[list[Episode]]:
        """For each input, up to `k` episodes, nearest first. Recalled ones gain importance."""
        require(isinstance(k, int | np.integer) and k >= 0, f"k must be 0 or more, not {k!r}.")
        vectors, _ = self._encode(inputs)
        if self._core is None:
            return [[] for _ in vectors]
        bank = self._core.bank
        rows, distances = bank.search(self._core.model.embed(vectors), int(k))
        recalled = [episodes_at(self._core, *found) for found in zip(rows, distances, strict=True)]
        used, times = np.unique(rows, return_counts=True)
        bank.set(used, uses=np.minimum(bank["uses"][used] + times, 255))
        self._core.fit_budget()
        return recalled

    def explain(self, inputs: Any, k: int = 3) -> list[list[Evidence]]:
        """For each input, up to `k` concepts behind its prediction, with `k` episodes of each."""
        require(isinstance(k, int | np.integer) and k >= 1, f"k must be 1 or more, not {k!r}.")
        (vectors, _), core = self._encode(inputs), self._core
        if core is None or not len(core.readout.concepts):
            return [[] for _ in vectors]
        embeddings = core.model.embed(vectors)
        chances = core.readout.concept_probabilities(embeddings).cpu().numpy()
        return [evidence_for(core, e, c, k) for e, c in zip(embeddings, chances, strict=True)]

    def themes(self) -> list[list[Label]]:
        """The labels, in groups of related ones."""
        return [] if self._core is None else themes(self._core)

    def graph(self) -> Any:
        """A copy of the semantic graph, as a `networkx.MultiDiGraph`."""
        return nx.MultiDiGraph() if self._core is None else as_networkx(self._core)

    def consolidate(self) -> None:
        """Run the rules now, rather than when their period is up."""
        if self._core is not None:
            self._core.consolidate()

    def erase(self, ids: Sequence[int] | Array) -> int:
        """Remove episodes, and return how many were still there. Concepts keep their means."""
        wanted = np.asarray(ids)
        require(wanted.dtype.kind in "iu" or not wanted.size, "Episodes are erased by integer id.")
        if self._core is None:
            return 0
        rows = np.flatnonzero(np.isin(self._core.bank["id"], wanted))
        self._core.erase(rows)
        return len(rows)

    def reserve(self, shape: tuple[int, ...], labels: int) -> None:
        """Fail now, rather than part way through a stream, if this many labels will not fit."""
        core = self._core or self._new_core(shape)
        core.require_room(labels, Vocabulary(range(labels)).nbytes)
        self._core = core

    @property
    def labels(self) -> list[Label]:
        """Every label observed, in order of arrival."""
        return [] if self._core is None else list(self._core.vocabulary.labels)

    @property
    def network(self) -> nn.Module:
        """The trainable encoder, which only flattens if there is none."""
        return nn.Flatten() if self._core is None else self._core.model.network

    @property
    def nbytes(self) -> int:
        """The size of `state()`, which is what the budget limits."""
        return 0 if self._core is None else self._core.nbytes

    def sizes(self) -> dict[str, int]:
        """Counts of episodes, nodes, edges, evictions and consolidations, and rules' counters."""
        names, core = ("episodes", "nodes", "edges", "evictions", "consolidations"), self._core
        if core is None:
            return dict.fromkeys(names, 0)
        held = len(core.bank), len(core.graph.nodes), len(core.graph.edges)
        counts = dict(zip(names, (*held, core.evictions, core.consolidations), strict=True))
        rules = nest(**core.rule_states).items()
        return counts | {n: a.item() for n, a in rules if a.size == 1 and a.dtype.kind in "iu"}

    def state(self) -> State:
        """Everything learned, as named arrays."""
        return {} if self._core is None else self._core.state()

    def restore(self, state: State) -> None:
        """Take up the `state()` of a memory that was made with the same arguments."""
        core = None
        if state:
            core = self._new_core(tuple(state["shape"].tolist()))
            core.restore(state)
        self._core = core

    def save(self, path: str | Path) -> None:
        arguments = {"budget": self._budget, "encoder": self._encoder_name, "seed": self._seed}
        save_snapshot(path, "memory", arguments | asdict(self._settings), self.state())

    @classmethod
    def load(
        cls, path: str | Path, *, device: str = "auto", plugins: Sequence[str] = ()
    ) -> "SyntheticMemory":
        """A file never decides what code runs: name its plug-ins again in `plugins`."""
        arguments, state = load_snapshot(path, "memory")
        offered = {short_name(name): name for name in plugins}

        def vouched(name: str) -> str:
            known = ":" not in name or short_name(name) in offered
            require(known, f"{path} uses {name}: to run it, pass plugins=[{name!r}].")
            return offered[short_name(name)] if ":" in name else name

        forgetting = arguments["forgetting"]
        forgetting["signals"] = {vouched(name): w for name, w in forgetting["signals"].items()}
        arguments["rules"] = [vouched(name) for name in arguments["rules"]]
        memory = cls(**arguments, device=device)
        memory.restore(state)
        return memory

    def _new_core(self, shape: tuple[int, ...]) -> Core:
        return Core(shape, self._budget, self._settings, self._seed, self._device)

    def _encode(self, inputs: Any) -> tuple[Array, list[str] | None]:
        """Checked vectors [n, ...], and the texts that they stand for, if any."""
        if isinstance(inputs, str) or not hasattr(inputs, "__len__"):
            raise SMAError("Inputs must be a batch: a list of texts, or an array [n, width].")
        if isinstance(inputs, Tensor):
            inputs = inputs.detach().cpu()
            inputs = (inputs.float() if inputs.is_floating_point() else inputs).numpy()
        elif hasattr(inputs, "__array__"):  # Iterating over a data frame gives its column names.
            inputs = np.asarray(inputs)
        shape = None if self._core is None else self._core.model.shape
        textual = isinstance(next(iter(inputs), None), str)
        kind = self._encoder_name.partition(":")[0]
        if not len(inputs) or kind == "identity" or (kind == "auto" and not textual):
            return checked_inputs(inputs, shape), None
        if kind == "image":
            as_bytes = getattr(inputs, "dtype", None) == np.uint8
            images = inputs if as_bytes else checked_inputs(inputs, None)
            return checked_inputs(self._encoder(images), shape), None
        texts = list(inputs)
        for row, text in enumerate(texts):
            require(isinstance(text, str), f"This memory takes texts, and input {row} is not one.")
        return checked_inputs(self._encoder(np.array(texts, dtype=object)), shape), texts

    def _probabilities(self, vectors: Array) -> Array:
        if self._core is None:
            return np.zeros((len(vectors), 0), dtype=np.float32)
        embeddings = self._core.model.embed(vectors)
        return self._core.readout.label_probabilities(embeddings, len(self._core.vocabulary))


def _chunks(vectors: Array) -> list[Array]:
    return np.split(vectors, range(_QUERY_CHUNK, len(vectors), _QUERY_CHUNK))
