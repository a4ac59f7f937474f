"""The built-in benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sma.benchmarks.stream import Stream, class_incremental, mixed, permuted
from sma.data import public
from sma.data.dataset import Dataset, Examples
from sma.data.icd10 import load_icd10
from sma.data.public import GENERATORS, TABLES, generated, load_generated, load_table


@dataclass(frozen=True)
class Benchmark:
    """A data set, with the way to encode it and to deal it into tasks.

    Attributes:
        description: One line, which `sma list` shows.
        load: A function that returns the `Dataset`. It is called only when a run needs the data.
        encoder: The name of the frozen encoder that every method shares, such as `text`.
        deal: A function from the training examples, the test examples, the number of tasks and
            the seed to a `Stream`. By default each task brings new labels.
        tasks: How many tasks to make, unless a run sets `tasks=`.
        eval_every: How many tasks pass between tests on all earlier tasks. With 0, they are
            tested only at the end.
        embedded: A function that returns the data already encoded, or None to have it encoded.
        unseen: A function that returns examples of other labels, for transfer probes.
        name: What tables call the benchmark, if not the name by which it was asked for.
        notes: Remarks that are shown to the user before a run.
        generate: For `drift=`, a function from the number of a meaning (0 to 3), a size and a seed
            to so many examples, already encoded. Without it, the data set's labels change places.
        frequencies: `equal` if its score weighs labels alike though they are unevenly common in
            training. Every method is then told so.

    >>> Benchmark("MNIST, with one digit in each task", public.load_mnist, tasks=10).encoder
    'identity'
    """

    description: str
    load: Callable[[], Dataset]
    encoder: str = "identity"
    deal: Callable[[Examples, Examples, int, int], Stream] = class_incremental
    tasks: int = 100
    eval_every: int = 1
    embedded: Callable[[], Dataset | None] = lambda: None
    unseen: Callable[[], Examples] | None = None
    name: str = ""
    notes: tuple[str, ...] = ()
    generate: Callable[[int, int, int], Examples] | None = None
    frequencies: str = "observed"


# Of texts whose labels are unevenly common in training.
_uneven = partial(Benchmark, encoder="text", frequencies="equal")
_digits = partial(Benchmark, load=public.load_mnist)

BENCHMARKS = {
    "icd10": _uneven("Diagnoses by ICD-10-CM section: 244 labels", load_icd10),
    "intents": _uneven("CLINC150 and Banking77: 227 labels", public.load_intents),
    "clinc150": Benchmark(
        "CLINC150 alone, with its out-of-scope queries",
        partial(public.load_intents, banking=False),
        "text",
        tasks=10,
    ),
    "banking77": _uneven("Banking77 alone", public.load_banking77, tasks=7),
    "fewrel": Benchmark(
        "Relations between two names: 80 labels", public.load_fewrel, "text", tasks=80
    ),
    "cifar100": Benchmark(
        "CIFAR-100 through DINOv2-small: one label a task",
        public.load_cifar100,
        "image",
        embedded=public.load_cifar100_embeddings,
    ),
    "omniglot": Benchmark(
        "1,000 handwritten characters, from pixels",
        public.load_omniglot,
        eval_every=10,
        unseen=public.load_omniglot_unseen,
    ),
    "permuted-mnist": _digits(
        "Digits with a new order of pixels for each task",
        deal=partial(permuted, sizes=(2000, 1000)),
        eval_every=10,
    ),
    "omniglot-tuning": Benchmark(
        "For tuning: 200 other characters in 20 tasks", public.load_omniglot_tuning, tasks=20
    ),
    "permuted-mnist-full": _digits(
        "For calibration: 20 permutations of all the images",
        deal=partial(permuted, sizes=(60_000, 10_000)),
        tasks=20,
        eval_every=0,
    ),
    "split-mnist": _digits(
        "Five pairs of digits", deal=partial(class_incremental, in_order=True), tasks=5
    ),
}

_BY_LABEL = ("Here final accuracy weighs labels alike. Overall accuracy weighs rows alike.",)
for name, table in TABLES.items():  # Each twice: sorted, with one label a task, and shuffled.
    load, about, name = partial(load_table, name), table.description, f"table-{name}"
    BENCHMARKS[name] = Benchmark(f"{about}, by label", load, tasks=table.labels, notes=_BY_LABEL)
    BENCHMARKS[f"{name}-shuffled"] = Benchmark(f"{about}, shuffled", load, deal=mixed, tasks=5)

for name, generator in GENERATORS.items():
    load, generate = partial(load_generated, name), partial(generated, name)
    about = f"For drift=: {generator.description[0].lower()}{generator.description[1:]}"
    BENCHMARKS[name] = Benchmark(about, load, deal=mixed, generate=generate)
