"""Texts that recall images, and images that recall texts, on 1,400 images of CIFAR-100.

python experiments/cross_modal.py [validation]

Every method knows each label's name, as one labelled text, and the same labelled images.
`validation` takes other images, from the embeddings in the data folder, and publishes nothing.
"""

import sys
import warnings
from pathlib import PurePosixPath
from zipfile import ZipFile

import numpy as np
import torch
from measuring import publish
from PIL import Image
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import normalize

from sma import SyntheticMemory
from sma._utils.files import data_folder
from sma.encoders.frozen import Remembering, build_encoder, encode_cached
from sma.reporting.table import Table, as_markdown, percent

SEEDS, K, EACH, TIGHT = [0, 1, 2, 3, 4], 5, 14, "192KiB"
SHARPNESS, C = 20, 1000  # The rivals', each the best of four on the validation images.
CPU, FOLDER = "cpu", data_folder() / "cifar100"


def sample():
    """The default encoder's vectors [n, 384], the labels, and the files' names."""
    with ZipFile(FOLDER / "sample-images.zip") as archive:
        paths = sorted(map(PurePosixPath, archive.namelist()))
        pictures = [np.asarray(Image.open(archive.open(str(p))).convert("RGB")) for p in paths]
    vectors = encode_cached(build_encoder("image", CPU), np.stack(pictures).transpose(0, 3, 1, 2))
    return vectors, np.array([p.parent.name for p in paths]), np.array([p.name for p in paths])


def others():
    with (
        np.load(FOLDER / "dinov2-small-112-train.npz") as file,
        ZipFile(FOLDER / "sample-images.zip") as archive,
    ):
        x, y, names = file["x"], file["y"], file["name"]
        spare = ~np.isin(names, [PurePosixPath(path).name for path in archive.namelist()])
    rows = np.concatenate([np.flatnonzero(spare & (y == own))[:EACH] for own in np.unique(y)])
    return x[rows].astype(np.float32), y[rows], names[rows]


def queries(names, labels, files):
    """Texts and their labels. CIFAR's files are named for the noun that was searched for."""
    nouns = {
        (f.rpartition("_s_")[0].replace("_", " "), y) for f, y in zip(files, labels, strict=True)
    }
    new = [(noun, y) for noun, y in sorted(nouns) if not any(w in noun for w in names[y].split())]
    everyone = np.arange(len(names))
    return {
        "the label's name": (names, everyone),
        "a sentence with the name": ([f"show me a photo of a {name}" for name in names], everyone),
        "another noun for it": ([noun for noun, _ in new], np.array([y for _, y in new])),
    }


def sma(budget):
    def learn(text, names, images, labels, known, seed):
        # The images come as their vectors, so that they are encoded only once.
        encoders = {"text": lambda texts: text(texts), "numbers": "identity"}
        memory = SyntheticMemory(budget, encoder=encoders, seed=seed, device="cpu")
        memory.observe(names, range(len(names)))
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(known))
        ids = memory.observe(images[rows], labels[rows]).tolist()
        ids += memory.observe(images[~known]).tolist()
        memory.consolidate()
        row_of = dict(zip(ids, [*rows, *np.flatnonzero(~known)], strict=True))

        def search(texts):
            found = memory.recall(texts, 20 * K, kind="numbers")
            return [[row_of[e.id] if e.examples == 1 else -1 for e in own] for own in found]

        return search, lambda x: [own[0].label for own in memory.recall(x, 1, kind="text")]

    return learn


def by_scores(score, by_name=True):
    """A rival that scores unit vectors of texts against those of images, [texts, images].

    With `by_name`, the labelled images of the name nearest the query come first.
    """

    def learn(text, names, images, labels, known, seed):
        units, own = normalize(images), text(names)
        scores = score(own, units[known], labels[known])

        def search(texts):
            asked = text(texts)
            given = (asked @ own.T).argmax(axis=1)[:, None] == labels
            bonus = 10 * by_name * known * (2 * given - 1)
            return np.argsort(-scores(asked, units) - bonus, axis=1, kind="stable")

        return search, lambda x: scores(own, normalize(x)).argmax(axis=0)

    return learn


def class_means(names, images, labels):
    means = normalize([images[labels == y].mean(axis=0) for y in range(len(names))])
    return lambda texts, x: softmax(SHARPNESS * means @ x.T, axis=0)[
        (texts @ names.T).argmax(axis=1)
    ]


def logistic(names, images, labels):
    model = LogisticRegression(C=C, max_iter=300).fit(images, labels)
    return lambda texts, x: model.predict_proba(x).T[(texts @ names.T).argmax(axis=1)]


def linear_map(names, images, labels):
    model, centre = RidgeCV(np.logspace(-2, 1, 7)).fit(images, names[labels]), names.mean(axis=0)
    return lambda texts, x: normalize(texts - centre) @ normalize(model.predict(x) - centre).T


METHODS = {
    "SMA": sma(None),
    f"SMA, {TIGHT}": sma(TIGHT),
    "Class means": by_scores(class_means),
    "Logistic": by_scores(logistic),
    "Linear map": by_scores(linear_map, by_name=False),
}


def precision(found, wanted, labels, among):
    """Of the first K that are `among` those scored. A gist, or a place left empty, is wrong."""
    firsts = ([row for row in own if row < 0 or among[row]][:K] for own in found)
    hits = [
        sum(r >= 0 and labels[r] == y for r in own) for own, y in zip(firsts, wanted, strict=True)
    ]
    return np.mean(hits) / K


def measure(learn, text, names, images, labels, asked, seed):
    random, turns = np.random.default_rng(seed), np.zeros(len(labels), int)
    for label in range(len(names)):
        turns[labels == label] = random.permutation(EACH)
    stored, scores = turns < 10, {}
    search, name = learn(text, names, images[stored], labels[stored], stored[stored], seed)
    for case, (texts, wanted) in asked.items():
        found = search(texts)
        scores[case, "10 labelled"] = precision(found, wanted, labels[stored], stored[stored])
    right = np.mean(name(images[~stored]) == labels[~stored])
    for shots in (5, 1):
        search, _ = learn(text, names, images, labels, turns < shots, seed)
        held = f"the {EACH - shots} unlabelled, beside {shots} labelled"
        scores["the label's name", held] = precision(
            search(names), range(100), labels, turns >= shots
        )
    return scores | {("a new image", "none: the name, in first place"): right}


def main(split="test"):
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "The number of unique classes")
    images, folders, files = sample() if split == "test" else others()
    names, labels = np.unique(folders, return_inverse=True)
    names = [name.replace("_", " ") for name in names]
    asked, text = queries(names, labels, files), Remembering(build_encoder("text", CPU))
    text.read(own for texts, _ in asked.values() for own in texts)
    seeds = SEEDS if split == "test" else [10]
    runs = [
        [measure(learn, text, names, images, labels, asked, seed) for seed in seeds]
        for learn in METHODS.values()
    ]
    rows = [[*case, *(percent(run[case] for run in own) for own in runs)] for case in runs[0][0]]
    notes = [
        f"Precision at {K} in %, over 100 labels, with 95% intervals over {len(seeds)} draws of "
        "which images are labelled. Only the second column has a budget, and its gists count as "
        "wrong.",
        f"The {len(asked['another noun for it'][0])} other nouns are those in the images' file "
        "names that hold no word of the label, such as `babe` and `carassius auratus`.",
        "Class means and Logistic take the name nearest the query, give its labelled images, and "
        "then rank the rest by their probability of that label. Linear map is a ridge "
        "regression from images to their names' embeddings.",
    ]
    header = ["Query", "Images to find, for each label", *METHODS]
    title = "CIFAR-100 sample: recall between texts and images"
    table = Table("cross-modal", title, header, rows, notes, text_columns=2)
    publish(table) if split == "test" else print(as_markdown(table))


if __name__ == "__main__":
    main(*sys.argv[1:])
