"""The built-in benchmarks, and the options that shape a stream."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from sma.benchmarks.stream import Stream, class_incremental
from sma.data.dataset import Dataset, Examples
from sma.data.icd10 import load_icd10
from sma.data.intents import load_intents
from sma.encoders.frozen import Encoder, Track, build_encoder, encode_cached
from sma.errors import look_up
from sma.settings import at_least, within
from sma.tensors import choose_device


@dataclass(frozen=True)
class Benchmark:
    """`load` gives the data, `encoder` names its frozen encoder, and `deal` makes the tasks."""

    load: Callable[[], Dataset]
    encoder: str = "identity"
    deal: Callable[[Examples, Examples, int, int], Stream] = class_incremental
    eval_every: int = 1
    description: str = ""


BENCHMARKS = {
    "icd10": Benchmark(
        load_icd10, "text", description="Diagnoses by ICD-10-CM section, 244 labels"
    ),
    "intents": Benchmark(load_intents, "text", description="CLINC150 and Banking77, 227 labels"),
}


@dataclass
class StreamSettings:
    benchmark: str = "icd10"
    encoder: str | None = None  # The benchmark's own, unless given.
    tasks: int = 100
    split: str = "test"  # `validation` holds out part of the training data, and tests on that.

    def __post_init__(self) -> None:
        within(self, tasks=at_least(1))
        look_up("benchmark", self.benchmark, BENCHMARKS)
        look_up("split", self.split, dict.fromkeys(("test", "validation")))

    @property
    def source(self) -> Benchmark:
        return BENCHMARKS[self.benchmark]


def preview_stream(settings: StreamSettings, device: str) -> tuple[tuple[int, ...], int]:
    """The shape of an input and the number of labels, found without encoding the data set."""
    source = settings.source
    dataset, encoder = _load(source), _encoder(settings.encoder or source.encoder, device)
    stream = _deal(settings, dataset, seed=0)
    return encode_cached(encoder, stream.tasks[0].train.inputs[:1]).shape[1:], len(
        stream.label_names
    )


def build_stream(settings: StreamSettings, seed: int, device: str, track: Track = iter) -> Stream:
    dataset = _load(settings.source)
    encoder = _encoder(settings.encoder or settings.source.encoder, device)
    train, test = (
        Examples(encode_cached(encoder, split.inputs, track), split.labels)
        for split in (dataset.train, dataset.test)
    )
    return _deal(settings, Dataset(train, test, dataset.validation), seed)


def _deal(settings: StreamSettings, dataset: Dataset, seed: int) -> Stream:
    train, test = dataset.train, dataset.test
    if settings.split == "validation":
        train, test = train[np.logical_not(dataset.validation)], train[dataset.validation]
    return settings.source.deal(train, test, settings.tasks, seed)


@lru_cache(maxsize=2)
def _load(benchmark: Benchmark) -> Dataset:
    return benchmark.load()


@cache
def _encoder(name: str, device: str) -> Encoder:
    return build_encoder(name, choose_device(device))
