"""The built-in benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sma.benchmarks.stream import Stream, class_incremental, permuted
from sma.data.cifar100 import load_cifar100, load_cifar100_embeddings
from sma.data.dataset import Dataset, Examples
from sma.data.icd10 import load_icd10
from sma.data.intents import load_intents
from sma.data.mnist import load_mnist
from sma.data.omniglot import load_omniglot, load_omniglot_tuning, load_omniglot_unseen


@dataclass(frozen=True)
class Benchmark:
    """`load` gives the data, `encoder` names its frozen encoder, and `deal` makes the tasks.

    `embedded` may give the data already encoded. `unseen` gives other labels, for transfer probes.
    """

    description: str
    load: Callable[[], Dataset]
    encoder: str = "identity"
    deal: Callable[[Examples, Examples, int, int], Stream] = class_incremental
    tasks: int = 100
    eval_every: int = 1
    embedded: Callable[[], Dataset | None] = lambda: None
    unseen: Callable[[], Examples] | None = None
    name: str = ""  # For tables, if not the name by which it was asked for.
    notes: tuple[str, ...] = ()  # Told to the user before a run.


BENCHMARKS = {
    "icd10": Benchmark("Diagnoses by ICD-10-CM section: 244 labels", load_icd10, "text"),
    "intents": Benchmark("CLINC150 and Banking77: 227 labels", load_intents, "text"),
    "cifar100": Benchmark(
        "CIFAR-100 through DINOv2-small: one label a task",
        load_cifar100,
        "image",
        embedded=load_cifar100_embeddings,
    ),
    "omniglot": Benchmark(
        "1,000 handwritten characters, from pixels",
        load_omniglot,
        eval_every=10,
        unseen=load_omniglot_unseen,
    ),
    "permuted-mnist": Benchmark(
        "Digits with a new order of pixels for each task",
        load_mnist,
        deal=partial(permuted, sizes=(2000, 1000)),
        eval_every=10,
    ),
    "omniglot-tuning": Benchmark(
        "For tuning: 200 other characters in 20 tasks", load_omniglot_tuning, tasks=20
    ),
    "permuted-mnist-full": Benchmark(
        "For calibration: 20 permutations of all the images",
        load_mnist,
        deal=partial(permuted, sizes=(60_000, 10_000)),
        tasks=20,
        eval_every=0,
    ),
    "split-mnist": Benchmark(
        "For calibration: five pairs of digits",
        load_mnist,
        deal=partial(class_incremental, in_order=True),
        tasks=5,
    ),
}
