"""Tables of raw numbers: real ones, and river's generated streams."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from sma._utils.errors import require
from sma.data.dataset import Dataset, Examples, hold_out, split_dataset
from sma.data.public import fetch
from sma.storage.state import Array

Rows = tuple[Array, Array]  # Columns [n, k] and labels [n].

_PMLB = "https://github.com/EpistasisLab/pmlb/raw/0820182add20998ed3f88b30efd273107286c695/datasets"
_SHA256 = {
    "churn": "7a8bf22bd4c0845187d4d6eb39b215181ba149834b851430a68052a7a3a86bcc",
    "connect_4": "e283074e1123d23361332bd83414c172640d2596fc076d1e20e8f4a64a658137",
    "fars": "aa9ed26f7111c3998e867d30986075f26f0fb0a35bf70645fa482713e2cf5c71",
    "krkopt": "0d05767a4c118752a25c4632aeea3b71ffa1bfe122b6a2401f85d20541be19a4",
    "magic": "c823ea26d676538f9194d41f290798ff2f3fe59255c340418fd9439d8fc9c07f",
    "nursery": "5e56c09fc2c6a983c031879fe7de5fc945c44db2ca65f10fc5f5b6fc770489ff",
    "satimage": "1ee8cf9693351db7afe68f6fc32942845caae3e1030c688efa6c5d0b24229f46",
    "splice": "30f7c126059de9f5962c41bbfbdee2926ea9432e4d620930ce6db79a43885510",
}
_MOST_ROWS = 12_000


class Source(NamedTuple):
    description: str
    labels: int
    rows: Callable[[], Rows]
    test_share: float = 0.5  # Large, since the sets must tell apart scores one point apart.


def load_table(name: str) -> Dataset:
    """The table's unscaled columns, in splits that no seed changes."""
    inputs, labels = TABLES[name].rows()
    examples = Examples(inputs.astype(np.float64), labels)
    return split_dataset(examples, TABLES[name].test_share, 1 / 3)


def _sklearn(name: str) -> Rows:
    bunch = getattr(import_module("sklearn.datasets"), f"load_{name}")()
    return bunch.data, bunch.target_names[bunch.target]


def _river(name: str, every: int = 1) -> Rows:
    require(find_spec("river"), "This table needs river: pip install '.[tables]' in the checkout.")
    rows = list(getattr(import_module("river.datasets"), name)())[::every]
    inputs = np.array([[row[column] for column in rows[0][0]] for row, _ in rows])
    return inputs, np.array([str(label) for _, label in rows])


def _pmlb(name: str) -> Rows:
    """Olson et al. 2017, MIT. Categories are coded as integers. Of a long table, a fixed sample."""
    path = fetch(f"pmlb/{name}.tsv.gz", f"{_PMLB}/{name}/{name}.tsv.gz", _SHA256[name])
    table = np.loadtxt(path, delimiter="\t", skiprows=1)
    if len(table) > _MOST_ROWS:
        table = table[hold_out(table[:, -1], _MOST_ROWS / len(table))]
    return table[:, :-1], table[:, -1].astype(int)


def _from_pmlb(name: str, description: str, labels: int) -> Source:
    return Source(description, labels, partial(_pmlb, name), 0.25)


TABLES = {
    "digits": Source("Digits of 8×8 pixels", 10, partial(_sklearn, "digits")),
    "wine": Source("Wines by their chemistry", 3, partial(_sklearn, "wine")),
    "breast-cancer": Source("Tumours by their cells", 2, partial(_sklearn, "breast_cancer")),
    "segments": Source("Patches of outdoor images", 7, partial(_river, "ImageSegments")),
    "bananas": Source("Curved clusters that overlap", 2, partial(_river, "Bananas")),
    "phishing": Source("Web pages by discrete features", 2, partial(_river, "Phishing")),
    "shuttle": Source("Sensors, with 7% anomalies", 2, partial(_river, "Shuttle", 3), 0.75),
    "churn": _from_pmlb("churn", "Customers who leave a telephone company", 2),
    "connect-4": _from_pmlb("connect_4", "Who wins from a position of Connect Four", 3),
    "fars": _from_pmlb("fars", "Injuries in road accidents", 8),
    "krkopt": _from_pmlb("krkopt", "Moves to mate with king and rook", 18),
    "magic": _from_pmlb("magic", "Gamma rays in a telescope", 2),
    "nursery": _from_pmlb("nursery", "Applications to nursery schools", 4),
    "satimage": _from_pmlb("satimage", "Soils and crops from a satellite", 6),
    "splice": _from_pmlb("splice", "Splice junctions in DNA", 3),
}


class Generator(NamedTuple):
    """A stream with several *meanings*, which are rules that give a row its label.

    `make` takes river's module `synth`, the number of a meaning from 0 to 3, and a seed.
    """

    description: str
    make: Callable[[Any, int, int], Any]


GENERATORS = {
    "sea": Generator(
        "A threshold on two of three columns, with 10% wrong labels",
        lambda synth, meaning, seed: synth.SEA(meaning, noise=0.1, seed=seed),
    ),
    "sine": Generator(
        "Above or below a wave", lambda synth, meaning, seed: synth.Sine(meaning, seed=seed)
    ),
    "stagger": Generator(
        "Rules on three discrete columns",
        lambda synth, meaning, seed: synth.STAGGER(meaning % 3, seed=seed),
    ),
    "agrawal": Generator(
        "Rules for loans, on a few of nine columns",
        lambda synth, meaning, seed: synth.Agrawal(meaning, seed=seed, perturbation=0.05),
    ),
    "hyperplane": Generator(
        "A plane that turns slowly",
        lambda synth, _, seed: synth.Hyperplane(seed, n_drift_features=10, mag_change=0.01),
    ),
    "rbf": Generator(
        "Twenty clusters that move slowly",
        lambda synth, _, seed: synth.RandomRBFDrift(
            seed, seed, n_classes=4, n_centroids=20, change_speed=0.001, n_drift_centroids=20
        ),
    ),
}


def generated(name: str, meaning: int, size: int, seed: int) -> Examples:
    require(find_spec("river"), "This stream needs river: pip install '.[river]' in the checkout.")
    stream = GENERATORS[name].make(import_module("river.datasets.synth"), meaning, seed)
    rows = list(islice(stream, size))
    inputs = np.array([[*row.values()] for row, _ in rows], dtype=np.float32)
    return Examples(inputs, np.array([int(label) for _, label in rows]))


def load_generated(name: str) -> Dataset:
    """Its first meaning, for a run with no drift."""
    return split_dataset(generated(name, 0, 8000, 0), 0.25, 0.2)
