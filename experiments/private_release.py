"""Private releases: accuracy against epsilon, merges across sites, and a membership test.

python experiments/private_release.py [test|validation] [RUNS]

The noise takes no seed, so no two runs give quite the same figures.
"""

import sys
from collections import defaultdict
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from matplotlib.figure import Figure
from membership import audit
from scipy.stats import norm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import normalize

from sma import StoredMemory, SyntheticMemory, export, merge
from sma._utils.files import write_atomically
from sma.benchmarks.build import StreamSettings, encoded_dataset
from sma.data.dataset import Examples
from sma.evaluation.statistics import estimate
from sma.private import DELTA
from sma.private.accountant import Accountant
from sma.reporting.figures import draw_line, save_figure, styles
from sma.reporting.table import Table, as_markdown, percent

RUNS, SITES, CANARIES = 3, 4, 2000
EPSILONS, FEWER = [0.25, 0.5, 1, 2, 4, 8], [1, 4]
EQUAL = {"frequencies": "equal"}  # The scores weigh labels alike.
TABLES = ["digits", "segments", "shuttle", "magic", "satimage", "churn"]
RELEASE, RIVAL = "release", "plain DP class means"
NAME, _NUMBERS = "private-release", count()


def load(benchmark, split):
    """The training and the test examples, with labels that count from 0."""
    data = encoded_dataset(StreamSettings(benchmark), "cpu")
    parts = data.train, data.test
    if split == "validation":
        parts = data.train[~data.validation], data.train[data.validation]
    names = np.unique(data.train.labels)
    return [Examples(part.inputs, np.searchsorted(names, part.labels)) for part in parts]


def accuracy(predictions, test):
    return np.mean(np.bincount(test.labels, predictions == test.labels) / np.bincount(test.labels))


def released(folder, rows, test, epsilon):
    out, labels = folder / f"{next(_NUMBERS)}.db", np.unique(test.labels)
    export(
        SyntheticMemory(readout=EQUAL),
        out,
        epsilon=epsilon,
        rows=(rows.inputs, rows.labels),
        labels=labels,
    )
    return out


def scored(test, *paths):
    """The accuracy of a stored memory, or of the merge of several."""
    if len(paths) > 1:
        merge(paths, path := paths[0].with_stem(str(next(_NUMBERS))))
    with StoredMemory(path if len(paths) > 1 else paths[0], read_only=True) as memory:
        return accuracy(memory.predict(test.inputs), test)


def class_means(rows, test, epsilon=None):
    """By cosine, which needs no counts and no bounds, so that all privacy goes to the sums."""
    vectors, size = normalize(rows.inputs), test.labels.max() + 1
    if epsilon:
        return Accountant(epsilon, DELTA).sums(vectors, rows.labels, size, 1)
    return np.stack([vectors[rows.labels == label].sum(0) for label in range(size)])


def by_cosine(sums, test):
    return accuracy((test.inputs @ normalize(sums).T).argmax(1), test)


def lda(train, test):
    size = test.labels.max() + 1
    wide = {"solver": "lsqr", "shrinkage": 0.1} if train.inputs.shape[1] > 128 else {}
    model = LinearDiscriminantAnalysis(priors=np.full(size, 1 / size), **wide)
    return accuracy(model.fit(train.inputs, train.labels).predict(test.inputs), test)


def curves(folder, train, test, epsilons):
    scores = defaultdict(lambda: defaultdict(list))
    for epsilon in epsilons * RUNS:
        scores[RELEASE][epsilon].append(scored(test, released(folder, train, test, epsilon)))
        scores[RIVAL][epsilon].append(by_cosine(class_means(train, test, epsilon), test))
    exact = {"class means": by_cosine(class_means(train, test), test), "LDA": lda(train, test)}
    return scores, exact


def sites(folder, train, test):
    scores = defaultdict(lambda: defaultdict(list))
    for seed in range(RUNS):
        random = np.random.default_rng(seed)
        ways = {
            "rows": random.integers(SITES, size=len(train)),
            "labels": random.permutation(test.labels.max() + 1)[train.labels] % SITES,
        }
        for way, places in ways.items():
            parts = [train[places == site] for site in range(SITES)]
            for epsilon in FEWER:
                paths = [released(folder, part, test, epsilon) for part in parts]
                sums = sum(class_means(part, test, epsilon) for part in parts)
                found = {
                    "one site's release": scored(test, paths[0]),
                    "all releases, merged": scored(test, *paths),
                    f"{RIVAL}, summed": by_cosine(sums, test),
                }
                for name, score in found.items():
                    scores[f"split by {way}: {name}"][epsilon].append(score)
    return scores


def with_own_rows(folder, train, test):
    """A site that has a twentieth of the rows merges a release of the others."""
    scores = defaultdict(lambda: defaultdict(list))
    for seed in range(RUNS):
        order = np.random.default_rng(seed).permutation(len(train))
        own, others = train[order[: len(train) // 20]], train[order[len(train) // 20 :]]
        with StoredMemory(
            path := folder / f"{next(_NUMBERS)}.db", seed=seed, readout=EQUAL
        ) as memory:
            memory.observe(own.inputs, own.labels)
            memory.consolidate()
        alone = scored(test, path)
        for epsilon in FEWER:
            release = released(folder, others, test, epsilon)
            scores["a memory of 5% of the rows"][epsilon].append(alone)
            scores["a release of the other 95%"][epsilon].append(scored(test, release))
            scores["those two, merged"][epsilon].append(scored(test, path, release))
    return scores


def cells(scores):
    return [[name, *map(percent, own.values())] for name, own in scores.items()]


def membership(train):
    rows = train[train.labels < 100]
    for epsilon, noise in [(0.5, True), (1, True), (4, True), (8, True), (1, False)]:
        found = audit(rows.inputs, rows.labels, epsilon, DELTA, CANARIES, 0, noise)
        yield [
            f"ε = {epsilon}" + ", with the noise taken out" * (not noise),
            f"{100 * found.auroc:.1f}",
            f"{100 * norm.cdf(found.rho**0.5):.1f}",
            f"{found.right} of {found.guesses}",
            f"{found.epsilon:.2f}",
            "yes" if found.epsilon <= epsilon else "no",
        ]


def draw(measured):
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    for axes, (benchmark, (scores, exact)) in zip(
        figure.subplots(1, 2), measured.items(), strict=True
    ):
        for (name, own), style in zip(scores.items(), styles(scores), strict=True):
            draw_line(axes, {e: estimate(values) for e, values in own.items()}, name, style)
        for (name, score), dashes in zip(exact.items(), ("--", ":"), strict=True):
            axes.axhline(100 * score, color="grey", ls=dashes, label=f"{name}, not private")
        axes.set(xscale="log", xlabel=f"ε, with δ = {DELTA:g}", ylabel="Accuracy (%)")
        axes.set_xticks(EPSILONS, map(str, EPSILONS))
        axes.set_title(benchmark, loc="left")
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.legend(handles=list(axes.lines), loc="outside lower center", ncols=4, frameon=False)
    return figure


def tables(folder, split):
    note = (
        f"Accuracy in % on the {split} split, with labels weighed alike, and 95% intervals over "
        f"{RUNS} draws of the noise. δ = {DELTA:g}."
    )
    data = {name: load(name, split) for name in ("intents", "cifar100")}
    measured = {name: curves(folder, *own, EPSILONS) for name, own in data.items()}
    for kind in ("png", "pdf"):
        save_figure(draw(measured), Path(f"results/figures/{NAME}.{kind}"))
    for name, (scores, exact) in measured.items():
        header = ["Method", *(f"ε = {epsilon}" for epsilon in EPSILONS)]
        plain = ", ".join(f"{method} {100 * score:.1f}" for method, score in exact.items())
        notes = [note, f"With no privacy: {plain}."]
        yield Table(NAME, f"{name}: a private release", header, cells(scores), notes)

    header = ["Memory", *(f"ε = {epsilon}" for epsilon in FEWER)]
    rows = cells(sites(folder, *data["intents"]) | with_own_rows(folder, *data["intents"]))
    yield Table(NAME, f"intents: merging across {SITES} sites", header, rows, [note])

    rows = []
    for name in TABLES:
        train, test = load(f"table-{name}", split)
        scores, exact = curves(folder, train, test, FEWER)
        private = [percent(scores[method][e]) for e in FEWER for method in (RELEASE, RIVAL)]
        rows.append([name, f"{len(train):,}", *private, percent([exact["LDA"]])])
    columns = [f"{method}, ε = {e}" for e in FEWER for method in ("Release", "Plain")]
    header = ["Table", "Rows", *columns, "LDA, not private"]
    yield Table(NAME, "Tables of raw numbers, with no ranges given", header, rows, [note])

    header = ["Release", "AUROC", "Gaussian limit", "Right guesses", "ε is at least", "Within ε"]
    note = (
        f"One release each of 100 labels of intents, with each of {CANARIES:,} canaries added on "
        "the toss of a coin. The bound on ε has 95% confidence. The Gaussian limit is the best "
        "attack's expected AUROC if all privacy went to one sum; chance moves an AUROC by up to "
        "about 2.5 points."
    )
    yield Table(NAME, "A membership test", header, [*membership(data["intents"][0])], [note])


def main(split="test"):
    torch.set_num_threads(1)
    texts = []
    with TemporaryDirectory() as folder:
        for table in tables(Path(folder), split):
            texts.append(as_markdown(table))
            print(texts[-1], flush=True)
    write_atomically(Path(f"results/tables/{NAME}.md"), "\n".join(texts))


if __name__ == "__main__":
    RUNS = int(sys.argv[2]) if sys.argv[2:] else RUNS
    main(*sys.argv[1:2])
