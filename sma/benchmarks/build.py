"""From a benchmark's name and a few options to its stream."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from sma._utils.errors import SMAError, look_up, require
from sma._utils.names import code_digests, short_name
from sma._utils.plugins import Registry
from sma._utils.settings import at_least, within
from sma._utils.tensors import checked_device
from sma.benchmarks import scenarios
from sma.benchmarks.catalogue import BENCHMARKS, Benchmark
from sma.benchmarks.stream import Stream
from sma.data.dataset import Dataset, Examples
from sma.encoders.frozen import ENCODERS, Encoder, Track, build_encoder, encode_cached

BENCHMARK_REGISTRY = Registry("benchmark", BENCHMARKS)


@dataclass
class StreamSettings:
    """The options of `sma run` that decide a stream.

    >>> len(build_stream(StreamSettings("table-wine", stop_after=2), seed=0, device="cpu").tasks)
    2
    """

    benchmark: str = "icd10"
    benchmark_settings: dict[str, Any] = field(default_factory=dict)  # For one of your own.
    encoder: str | None = None  # The benchmark's own, unless given.
    tasks: int | None = None  # Likewise.
    stop_after: int | None = None  # Leave out the later tasks.
    split: str = "test"  # `validation` holds out part of the training data, and tests on that.
    shots: int | None = None  # For each label after `first_task`, or else in the last quarter.
    blur: float = 0.0  # The share of each task's examples that arrive with later tasks.
    imbalance: float = 1.0  # The rarest label keeps one in this many of its examples.
    label_noise: float = 0.0  # The share of training labels that are wrong.
    names: bool = False  # Learners are first given each label's description and parent.
    labelled: int | None = None  # Only so many examples of each label keep it.
    unlabelled: bool = True  # Whether the others then arrive without it, or not at all.
    abstain: float = 0.0  # Also test on inputs that fit no label, refusing this share of the rest.
    drift: str | None = None  # How labels change their meaning; scored predict-then-learn.
    protocol: str | None = None  # The file in configs/protocols that the options started from.
    first_task: int | None = None  # How many labels the first of the `tasks` has.
    label_order: Any = None  # `sorted`, a seed for NumPy's legacy permutation, or a list.
    scoring: str = "class"  # With `task`, a learner chooses among the labels of an example's task.
    online: int | None = None  # Each example comes once, in a batch of this size.
    eval_inside: int = 0  # Tests inside each task of an online stream.
    exemplars: int | None = None  # A budget of examples, stored uncompressed, in place of bytes.
    label_exemplars: int | None = None  # The same, for each label.
    frequencies: str | None = None  # Of labels, for every method: as `observed`, or `equal`.

    def __post_init__(self) -> None:
        self.benchmark, self.benchmark_settings = BENCHMARK_REGISTRY.complete(
            self.benchmark, self.benchmark_settings
        )
        self.encoder = ENCODERS.pin(self.encoder or self.source.encoder)
        self.tasks = self.source.tasks if self.tasks is None else self.tasks
        if self.frequencies is None:
            # These thin a label's training examples, and leave its tests as they were.
            thinned = self.imbalance > 1 or self.shots is not None
            usual = "observed" if self.drift else self.source.frequencies
            self.frequencies = "equal" if thinned else usual
        look_up("frequencies", self.frequencies, dict.fromkeys(("equal", "observed")))
        look_up("split", self.split, dict.fromkeys(("test", "validation")))
        look_up("scoring", self.scoring, dict.fromkeys(("class", "task")))
        look_up("drift", self.drift or "own", scenarios.DRIFTS)
        counts = "tasks stop_after labelled first_task online exemplars label_exemplars"
        within(self, **dict.fromkeys(counts.split(), at_least(1)), imbalance=at_least(1))
        within(self, shots=at_least(0), eval_inside=at_least(0))
        within(self, abstain=(0, 0.99), blur=(0, 1), label_noise=(0, 1))
        require(self.shots != 0 or self.names, "shots must be at least 1, or 0 with names=true.")
        require(self.online or not self.eval_inside, "eval_inside= needs online=BATCH_SIZE.")
        order = self.label_order
        is_seed = type(order) is int and 0 <= order < 2**32
        require(
            is_seed or order in (None, "sorted") or isinstance(order, list),
            f"label_order is sorted, a seed such as 1993, or a list of the labels, not {order!r}.",
        )
        by_task = self.first_task or order is not None or self.eval_inside or self.scoring == "task"
        require(
            not (by_task and self.drift),
            "A stream with drift= takes no first_task=, label_order=, eval_inside= or scoring=.",
        )

    def __getstate__(self) -> dict[str, Any]:
        """A worker finds `source` again by name: its functions may not be fit to send."""
        return {name: value for name, value in vars(self).items() if name != "source"}

    @property
    def title(self) -> str:
        return self.protocol or self.source.name or short_name(self.benchmark)

    @cached_property
    def source(self) -> Benchmark:
        built = BENCHMARK_REGISTRY.build(self.benchmark, self.benchmark_settings)
        benchmark = built() if callable(built) else built
        if not isinstance(benchmark, Benchmark):
            raise SMAError(f"{self.benchmark} must be a Benchmark, or give one when called.")
        return benchmark


def preview_stream(settings: StreamSettings, device: str) -> tuple[tuple[int, ...], int]:
    """The shape of an input and the number of labels, found without encoding the data set."""
    dataset, encoder = _loaded(settings, device)
    # One example of each label is enough to show whether they can be dealt.
    sample = dataset.train[np.unique(dataset.train.labels, return_index=True)[1]]
    tasks = 1 if settings.drift else settings.tasks or 1
    labels = len(_dealt(settings, sample, sample, tasks, 0).label_names)
    return _encoded(dataset.train[:1], encoder).inputs.shape[1:], labels


def build_stream(settings: StreamSettings, seed: int, device: str, track: Track = iter) -> Stream:
    """Load and encode a benchmark on this device, and deal it in the order that the seed fixes."""
    dataset, tasks = encoded_dataset(settings, device, track), settings.tasks or 1
    train, test = dataset.train, dataset.test
    if settings.split == "validation":
        train, test = train[np.logical_not(dataset.validation)], train[dataset.validation]
    if settings.drift:
        stream = scenarios.drifting(train, settings.source.generate, settings.drift, tasks, seed)
    else:
        stream = _dealt(settings, train, test, tasks, seed)
    stream = replace(stream, tasks=stream.tasks[: settings.stop_after], groups=dataset.groups)
    stream = replace(stream, online=settings.online, eval_inside=settings.eval_inside)
    if settings.scoring == "task":
        heads = [np.union1d(task.train.labels, task.test.labels) for task in stream.tasks]
        stream = replace(stream, heads=heads)

    random = np.random.default_rng([seed, 1])
    if settings.imbalance > 1:
        stream = scenarios.long_tailed(stream, settings.imbalance, random)
    if settings.shots is not None:
        stream = scenarios.with_few_shots(stream, settings.shots, settings.first_task)
    if settings.blur:
        stream = scenarios.blurred(stream, settings.blur, random)
    if settings.label_noise:
        stream = scenarios.mislabelled(stream, settings.label_noise, random)
    if settings.labelled:
        limits = np.full(len(stream.label_names), settings.labelled)
        stream = scenarios.thinned(stream, limits, settings.unlabelled)

    _, encoder = _loaded(settings, device)
    if settings.abstain and dataset.unknown:
        unknown = dataset.unknown[settings.split == "test"]
        stream = replace(stream, unknown=_encoded(unknown, encoder))
    return _described(stream, dataset, encoder) if settings.names else stream


def _dealt(
    settings: StreamSettings, train: Examples, test: Examples, tasks: int, seed: int
) -> Stream:
    stream = settings.source.deal(train, test, tasks, seed)
    if settings.first_task is None and settings.label_order is None:
        return stream
    return scenarios.dealt_again(stream, settings.first_task, settings.label_order, seed)


def _described(stream: Stream, dataset: Dataset, encoder: Encoder) -> Stream:
    """With the descriptions of its labels and of their groups."""
    names, groups = stream.label_names, sorted(set(dataset.groups.values()))
    texts = [dataset.descriptions[name] for name in names]
    texts += [group.replace("_", " ") for group in groups]
    rows = {name: len(names) + groups.index(group) for name, group in dataset.groups.items()}
    parents = {label: rows[name] for label, name in enumerate(names) if name in rows}
    descriptions = _encoded(Examples(np.array(texts, object), np.arange(len(texts))), encoder)
    return replace(stream, descriptions=descriptions, parents=parents)


def encoded_dataset(settings: StreamSettings, device: str, track: Track = iter) -> Dataset:
    dataset, encoder = _loaded(settings, device)
    train, test = (_encoded(split, encoder, track) for split in (dataset.train, dataset.test))
    return replace(dataset, train=train, test=test)


def _encoded(examples: Examples, encoder: Encoder, track: Track = iter) -> Examples:
    inputs = encode_cached(encoder, examples.inputs, track)
    if examples.features is not None:
        inputs = np.hstack([inputs, examples.features])
    texts = examples.inputs if examples.inputs.dtype.kind in "OU" else examples.texts
    return replace(examples, inputs=inputs, features=None, texts=texts)


def _loaded(settings: StreamSettings, device: str) -> tuple[Dataset, Encoder]:
    code = repr(code_digests(settings.encoder))  # So that an edited encoder is made again.
    dataset, encoder = _load(settings.source, str(settings.encoder), device, code)
    lacks = f"{settings.title} has no"
    require(dataset.descriptions or not settings.names, f"{lacks} descriptions: try intents.")
    require(dataset.unknown or not settings.abstain, f"{lacks} unknown inputs: try clinc150.")
    return dataset, encoder


@lru_cache(maxsize=3)
def _load(benchmark: Benchmark, encoder: str, device: str, code: str) -> tuple[Dataset, Encoder]:
    if encoder == benchmark.encoder and (dataset := benchmark.embedded()):
        return dataset, _encoder("identity", device, code)
    built = _encoder(encoder, device, code)  # A bad name is refused before any download.
    return benchmark.load(), built


@cache
def _encoder(name: str, device: str, code: str) -> Encoder:
    return build_encoder(name, checked_device(device))
