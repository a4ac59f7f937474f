"""The CPU time of every interface, on small and large inputs, beside another checkout.

python experiments/speed.py [--beside CHECKOUT] [--only PATTERN ...] [--out FOLDER]

The cases use only the documented interface. Results are kept in runs/speed.jsonl, and are measured
again when a checkout's source or this script changes. Delete that file to start afresh.
"""

import argparse
import compileall
import hashlib
import json
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from measuring import HERE, TABLES, answer, ask, publish, seconds, timed

import sma

KEPT = HERE / "runs" / "speed.jsonl"
BATCH, TESTS = 32, 1000
STEPS = 512  # Single rows: two periods of consolidation.


class Row(NamedTuple):
    measure: str
    value: float
    unit: str = "s"
    accuracy: float | None = None


@dataclass(frozen=True)
class Data:
    """Overlapping clusters in families of five, each stretched along a direction of its own."""

    width: int
    labels: int
    rows: int
    shuffled: bool = True  # Or else the labels come one after another.

    def draw(self, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows in no order. Every seed draws from the same clusters."""
        shapes, random = np.random.default_rng(0), np.random.default_rng([1, seed])
        rotation = np.linalg.qr(shapes.normal(size=(self.width, self.width)))[0]
        mixing = rotation / np.sqrt(np.arange(1, self.width + 1))[:, None]
        family, offset, stretch = shapes.normal(size=(3, self.labels, self.width)) / self.width**0.5
        centres = 5 * family[np.arange(self.labels) // 5] + 3 * offset
        labels = random.permutation(count) % self.labels
        points = centres[labels] + random.normal(size=(count, self.width))
        points += 3 * stretch[labels] * random.normal(size=(count, 1))
        return (points @ mixing).astype(np.float32), labels

    def train(self) -> tuple[np.ndarray, np.ndarray]:
        points, labels = self.draw(self.rows, 0)
        order = slice(None) if self.shuffled else np.argsort(labels, kind="stable")
        return points[order], labels[order]

    def test(self, count: int = TESTS) -> tuple[np.ndarray, np.ndarray]:
        return self.draw(count, 1)


def learn(memory: Any, batch: int | None, *columns: np.ndarray) -> None:
    """In batches, or as one array. A last prediction pays for any work that was put off."""
    count = len(columns[0])
    for start in range(0, count, batch or count):
        memory.observe(*(column[start : start + (batch or count)] for column in columns))
    memory.predict(columns[0][:1])


def learn_in_turns(memory: Any, batch: int, points: np.ndarray, labels: np.ndarray) -> None:
    """Each batch is predicted, and then learned."""
    for start in range(0, len(points), batch):
        if start:
            memory.predict(points[start : start + batch])
        memory.observe(points[start : start + batch], labels[start : start + batch])


def warm_up(data: Data) -> None:
    """Imports and first calls have a case of their own."""
    learn(sma.SyntheticMemory(), BATCH, *Data(data.width, 5, 300).train())


def tested(measure: str, model: Any, data: Data) -> Row:
    points, labels = data.test()
    spent, predicted = timed(model.predict, points)
    return Row(f"{measure} {TESTS:,} rows", spent, "s", np.mean(predicted == labels))


def single_rows(memory: Any, data: Data) -> Iterator[Row]:
    points, labels = data.test(2 * STEPS)
    first, second = np.arange(2 * STEPS).reshape(2, STEPS, 1)

    def step(row: np.ndarray) -> Any:
        predicted = memory.predict(points[row])
        memory.observe(points[row], labels[row])
        return predicted

    spent, predicted = timed(lambda: [memory.predict(points[row]) for row in first])
    yield Row("predict one row", 1000 * spent / STEPS, "ms", np.mean(predicted == labels[first]))
    spent = seconds(learn, memory, 1, points[:STEPS], labels[:STEPS])
    yield Row("observe one row", 1000 * spent / STEPS, "ms")
    spent, predicted = timed(lambda: [step(row) for row in second])
    yield Row("both, in turns", 1000 * spent / STEPS, "ms", np.mean(predicted == labels[second]))


def python(data: Data) -> Iterator[Row]:
    warm_up(data)
    for name, batch in (("as one array", None), (f"in batches of {BATCH}", BATCH)):
        memory = sma.SyntheticMemory("1MiB")
        yield Row(
            f"observe {data.rows:,} rows {name}", seconds(learn, memory, batch, *data.train())
        )
        yield tested(f"after learning {name}, predict", memory, data)
    yield from single_rows(memory, data)


def stored(data: Data) -> Iterator[Row]:
    warm_up(data)
    with sma.StoredMemory("memory.db") as memory:
        spent = seconds(learn, memory, BATCH, *data.train())
        yield Row(f"observe {data.rows:,} rows in batches of {BATCH}", spent)
        yield tested("predict", memory, data)
        yield from single_rows(memory, data)

    def reopen(row: np.ndarray) -> None:
        with sma.StoredMemory("memory.db", read_only=True) as memory:
            memory.predict(row)

    yield Row("open, and predict one row", seconds(reopen, data.test(1)[0]))


def scikit_learn(data: Data) -> Iterator[Row]:
    from sma.integrations.sklearn import SMAClassifier

    warm_up(data)
    model = SMAClassifier()
    yield Row(f"fit {data.rows:,} rows", seconds(model.fit, *data.train()))
    yield tested("predict", model, data)


def river(data: Data) -> Iterator[Row]:
    from river.neighbors import KNNClassifier

    from sma.integrations.river import SMAClassifier

    warm_up(data)
    points, labels = data.train()
    features = [{f"x{n}": value for n, value in enumerate(row)} for row in points.tolist()]

    def steps(model: Any) -> float:
        right = 0
        for x, y in zip(features, labels.tolist(), strict=True):
            right += model.predict_one(x) == y
            model.learn_one(x, y)
        return right / data.rows

    for name, model in (("SMA", SMAClassifier()), ("river's kNN", KNNClassifier())):
        spent, accuracy = timed(steps, model)
        yield Row(f"one of {data.rows:,} steps of {name}", 1000 * spent / data.rows, "ms", accuracy)


def avalanche(data: Data) -> Iterator[Row]:
    warnings.filterwarnings("ignore", module="avalanche|qpsolvers")
    import torch
    from avalanche.benchmarks import nc_benchmark
    from avalanche.evaluation.metrics import accuracy_metrics
    from avalanche.training.plugins import EvaluationPlugin

    from sma.integrations.avalanche import SMAStrategy

    def dataset(points: np.ndarray, labels: np.ndarray) -> Any:
        tensors = torch.utils.data.TensorDataset(torch.tensor(points), torch.tensor(labels))
        tensors.targets = labels.tolist()
        return tensors

    warm_up(data)
    torch.manual_seed(0)
    benchmark = nc_benchmark(dataset(*data.train()), dataset(*data.test()), 5, False, seed=0)
    strategy = SMAStrategy(evaluator=EvaluationPlugin(accuracy_metrics(stream=True), loggers=[]))
    yield Row(f"train on {data.rows:,} rows", seconds(strategy.train, benchmark.train_stream))
    spent, results = timed(strategy.eval, benchmark.test_stream)
    (accuracy,) = (value for key, value in results.items() if key.startswith("Top1_Acc_Stream"))
    yield Row(f"evaluate on {TESTS:,} rows", spent, "s", accuracy)


def process(*arguments: str) -> tuple[float, str]:
    """The CPU time of a whole Python process, and what it printed."""
    spent, done = timed(partial(subprocess.run, capture_output=True), [sys.executable, *arguments])
    if done.returncode:
        sys.exit(done.stderr.decode())
    return spent, done.stdout.decode()


command = partial(process, "-m", "sma")


def commands(data: Data) -> Iterator[Row]:
    header = ",".join([*(f"x{n}" for n in range(data.width)), "label"])
    for name, columns in (("train.csv", data.train()), ("test.csv", data.test())):
        np.savetxt(name, np.column_stack(columns), "%.5g", ",", header=header, comments="")
    yield Row(f"sma learn, {data.rows:,} rows", command("learn", "memory.db", "train.csv")[0])
    spent, output = command("predict", "memory.db", "test.csv")
    predicted = np.genfromtxt(output.splitlines(), delimiter=",", names=True)["prediction"]
    yield Row(f"sma predict, {TESTS:,} rows", spent, "s", np.mean(predicted == data.test()[1]))
    yield Row("sma inspect", command("inspect", "memory.db")[0])


def start() -> Iterator[Row]:
    program = "import sma; sma.SyntheticMemory().observe([[0.0, 1.0], [1.0, 0.0]], ['a', 'b'])"
    yield Row("import, and a first observe", process("-c", program)[0])
    yield Row("sma list", command("list")[0])


def whole_run(benchmark: str, *options: str) -> Iterator[Row]:
    spent, _ = command("run", f"benchmark={benchmark}", "methods=[sma]", "out=run", *options)
    (run,) = json.loads(Path("run/results.json").read_text())["runs"]
    yield Row(" ".join(["sma run", *options]), spent, "s", run["final_accuracy"])
    yield Row("of which learning", run["train_seconds"])
    yield Row("of which testing", run["eval_seconds"])


def growth(what: str, small: Data, batch: int | None, *budget: str) -> Iterator[Row]:
    """Ten times the `rows`, those learned in `turns`, the `unlabelled` ones, or the `labels`."""
    labels = small.labels * (10 if what == "labels" else 1)
    large = replace(small, labels=labels, rows=10 * small.rows)

    def measure(data: Data) -> Row:
        memory, columns = sma.SyntheticMemory(*budget), data.train()
        name = f"{data.rows:,} rows of {data.labels:,} labels"
        if what == "unlabelled":
            memory.observe(*data.draw(5 * data.labels, 2))
            name, columns = f"{data.rows:,} unlabelled rows", columns[:1]
        spent = seconds(learn_in_turns if what == "turns" else learn, memory, batch, *columns)
        return Row(name, spent, "s", tested("", memory, data).accuracy)

    warm_up(small)
    before, many, after = measure(small), measure(large), measure(small)
    few = before._replace(value=(before.value + after.value) / 2)
    yield from (few, many, Row("their ratio", many.value / few.value, "×"))


SIZES = {
    "narrow-small": Data(16, 10, 1000),
    "narrow-large": Data(16, 25, 10_000),
    "wide-large": Data(384, 200, 6000),
}
SMALL_AND_LARGE = {"small": SIZES["narrow-small"], "large": Data(384, 100, 5000)}
GROWTH = {  # The smaller input, the size of a batch, and the budget if it is not the default.
    "rows/narrow-array": (Data(16, 25, 10_000), None),
    "rows/wide-batches-1MiB": (Data(384, 25, 1500), BATCH, "1MiB"),
    "turns/wide": (Data(384, 5, 1200), BATCH),
    "unlabelled/narrow": (Data(16, 25, 3000), BATCH),
    "labels/narrow-shuffled": (Data(16, 100, 1000), BATCH),
    "labels/wide-sorted": (Data(384, 100, 1000, shuffled=False), BATCH),
}
CASES: dict[str, Callable[..., Iterator[Row]]] = {
    "start": start,
    **{f"python/{size}": partial(python, data) for size, data in SIZES.items()},
    **{
        f"{interface.__name__.replace('_', '-')}/{size}": partial(interface, data)
        for interface in (stored, commands, scikit_learn, avalanche)
        for size, data in SMALL_AND_LARGE.items()
    },
    "river/small": partial(river, Data(8, 5, 500)),
    "river/large": partial(river, Data(32, 25, 1500)),
    **{
        f"growth/{name}": partial(growth, name.split("/")[0], *case)
        for name, case in GROWTH.items()
    },
    **{
        f"run/{benchmark}": partial(whole_run, benchmark)
        for benchmark in ("intents", "icd10", "cifar100", "permuted-mnist", "omniglot")
    },
}


def digest(checkout: Path) -> str:
    """Of all that decides a result: the checkout's code and settings, and the cases."""
    sources = [*sorted(checkout.glob("sma/**/*.py")), *sorted(checkout.glob("configs/**/*.yaml"))]
    sources += [Path(__file__), Path(__file__).with_name("measuring.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


def cells(case: str, results: list[list[Row]]) -> Iterator[list[str]]:
    """The table's rows for a case, from its results in each checkout."""
    for rows in zip(*results, strict=True):
        line = [case, rows[0].measure]
        for _, value, unit, accuracy in rows:
            line.append(f"{value:.1f}×" if unit == "×" else f"{value:.3f} {unit}")
            line.append("" if accuracy is None else f"{accuracy:.1%}")
        if len(rows) == 2:
            line.append("" if rows[0].unit == "×" else f"{rows[0].value / rows[1].value:.1f}×")
        yield line


def main() -> None:
    from sma.reporting.table import Table

    parser = argparse.ArgumentParser(usage=__doc__, epilog=f"Cases: {', '.join(CASES)}.")
    parser.add_argument("--beside", type=Path, help="another checkout to measure")
    parser.add_argument("--only", nargs="+", default=["*"], help="cases, as in 'growth/*'")
    parser.add_argument("--out", type=Path, default=TABLES, help="the folder for speed.md")
    parser.add_argument("--stop-after", type=int, help="cut each whole run to so many tasks")
    options = parser.parse_args()
    for pattern in options.only:
        if not any(fnmatch(case, pattern) for case in CASES):
            parser.error(f"no case matches {pattern}. The cases are {', '.join(CASES)}.")
    checkouts = [options.beside, HERE] if options.beside else [HERE]
    digests = [digest(checkout) for checkout in checkouts]
    for checkout in checkouts:
        compileall.compile_dir(checkout / "sma", quiet=2)  # Or the first case would pay for it.
    KEPT.parent.mkdir(exist_ok=True)
    KEPT.touch()
    kept = dict(map(json.loads, KEPT.read_text().splitlines()))

    lines = []
    for case in CASES:
        chosen = any(fnmatch(case, pattern) for pattern in options.only)
        cut = options.stop_after and case.startswith("run/")
        arguments = [case, f"stop_after={options.stop_after}"] if cut else [case]
        keys = [" ".join([source, *arguments]) for source in digests]
        for checkout, key in zip(checkouts, keys, strict=True):
            if chosen and key not in kept:
                kept[key] = ask(checkout, __file__, *arguments)
                with KEPT.open("a") as file:
                    print(json.dumps([key, kept[key]]), file=file)
        if all(key in kept for key in keys):
            for line in cells(case, [[Row(*row) for row in kept[key]] for key in keys]):
                lines.append(line)
                print(*line, sep=" | ", flush=True)

    header, notes = ["Now", "Accuracy"], ["CPU time on one thread."]
    if options.beside:
        header = [options.beside.resolve().name, "Accuracy", *header, "Speed-up"]
    title = "The time that each interface takes"
    publish(Table("speed", title, ["Case", "Measure", *header], lines, notes, 2), options.out)


if __name__ == "__main__":
    answer(lambda case, *options: list(CASES[case](*options)))
    main()
