"""Public texts, images, tables and streams. A file is fetched once, and checked on each use."""

import csv
import gzip
import hashlib
import json
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np
from PIL import Image, ImageOps

from sma._utils.errors import SMAError, first_line, require
from sma._utils.files import cached_array, data_folder
from sma.data.dataset import Dataset, Examples, hold_out, split_dataset, text_examples
from sma.storage.state import Array

GITHUB = "https://raw.githubusercontent.com"
_ADDRESSES = {
    "clinc150": f"{GITHUB}/clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data",
    "banking77": f"{GITHUB}/PolyAI-LDN/task-specific-datasets/"
    "57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data",
    "fewrel": f"{GITHUB}/qcwthu/Continual_Fewshot_Relation_Learning/"
    "9d94a9ddc9de6300deec1d5bd434cda0a7a3f1eb/data/fewrel/CFRLdata_10_100_10_5",
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist",
}
_SHA256 = {
    "data_full.json": "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",
    "domains.json": "b947b579d3b8e74b06f93b01083d8efaff2888b43a3e362533bd88a6e1211b3a",
    "train.csv": "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
    "test.csv": "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
    "test_0.txt": "6d6f14ce646b986ba3a600c10826ac7e61a42be8e1885d250fdbf83e35db8727",
    "t10k-images-idx3": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    "train-images-idx3": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
}
_CIFAR_EMBEDDINGS = {
    "train": "39e6fce730b1eb6b82e7ccd4bdb283c7f472b66a6ffb77d67d39e5c8dc3837d8",
    "test": "fadc036ecc02b6d6f2d5604c9b2e1958a96b07b506346b028da855a036aa6f95",
}
_OMNIGLOT = "https://github.com/brendenlake/omniglot/raw/master/python"
_OMNIGLOT_SHA256 = {  # Of the official archive, then of a repacked one with the same files.
    "images_background.zip": (
        "ad41ab679c8b5d90b271ef46be6987cc81211774a695c29dcc5367b2b26ee640",
        "d5cf889df906f6bc3389da23d404333a53f602dfedfb8e3a0d7d43931b1a54b3",
    ),
    "images_evaluation.zip": (
        "1f61a8f3366785b057fc117d9228e78a16e3d976c8953b2a10fcc74cf0609cee",
        "1b1fac3e0ecb0442d722e5b215ab2b0988aa48e7a2aed092c0128963ded5152d",
    ),
}
_DRAWINGS, _TRAINING, _VALIDATION = 20, 15, 3  # Of each of Omniglot's characters.
_CAUSES = {"ValueError": "its checksum is wrong", "ConnectionError": "no connection"}
Rows = tuple[Array, Array]  # Columns [n, k] and labels [n].

_PMLB = "https://github.com/EpistasisLab/pmlb/raw/0820182add20998ed3f88b30efd273107286c695/datasets"
_PMLB_SHA256 = {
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


def fetch(name: str, url: str, *sha256: str) -> Path:
    """The path of `name` in the data folder. Any first hash is that of the file at `url`."""
    path = data_folder() / name
    if not path.is_file():
        import pooch

        try:
            pooch.retrieve(url, next(iter(sha256), None), fname=path.name, path=path.parent)
        except (OSError, ValueError) as error:
            cause = _CAUSES.get(type(error).__name__, first_line(error))
            raise SMAError(
                f"{path} is missing and downloading {url} failed ({cause}): "
                "put the file there, or set SMA_DATA to a folder that has it."
            ) from error
    if sha256:
        check(path, path.read_bytes(), *sha256)
    return path


def check(path: Path, content: bytes, *sha256: str) -> None:
    corrupt = f"{path} is corrupt (its checksum is wrong): delete it to download it again."
    require(hashlib.sha256(content).hexdigest() in sha256, corrupt)


def _content(folder: str, name: str, suffix: str = "") -> bytes:
    file = name + suffix
    return fetch(f"{folder}/{file}", f"{_ADDRESSES[folder]}/{file}", _SHA256[name]).read_bytes()


def load_intents(banking: bool = True) -> Dataset:
    """CLINC150 (Larson et al. 2019, CC BY 3.0), grouped in its 10 domains, and Banking77."""
    clinc, splits = json.loads(_content("clinc150", "data_full.json")), []
    for split in ("train", "test"):
        pairs = [(text, f"clinc/{intent}") for text, intent in clinc[split]]
        splits.append(text_examples(pairs + (_banking(split) if banking else [])))
    train, test = splits
    domains = json.loads(_content("clinc150", "domains.json"))
    groups = {f"clinc/{intent}": domain for domain in domains for intent in domains[domain]}
    unknown = text_examples(clinc["oos_train"] + clinc["oos_val"]), text_examples(clinc["oos_test"])
    return Dataset(train, test, hold_out(train.labels, 0.2), groups, _in_words(train), unknown)


def load_banking77() -> Dataset:
    """Casanueva et al. 2020, CC BY 4.0, in its official splits."""
    train, test = text_examples(_banking("train")), text_examples(_banking("test"))
    return Dataset(train, test, hold_out(train.labels, 0.2), descriptions=_in_words(train))


def _banking(split: str) -> list[tuple[str, str]]:
    lines = _content("banking77", f"{split}.csv").decode().splitlines(keepends=True)
    return [(row["text"], f"banking/{row['category']}") for row in csv.DictReader(lines)]


def _in_words(examples: Examples) -> dict[str, str]:
    return {name: name.partition("/")[2].replace("_", " ") for name in examples.labels.tolist()}


def load_fewrel() -> Dataset:
    """100 texts `head | tail | sentence` for each of FewRel's 80 relations (Han et al. 2018, MIT).

    The sample is Qin and Joty's (2022), so figures on it compare with no paper's. Texts of one
    sentence stay in one split.
    """
    pairs, sentences = [], []
    for line in _content("fewrel", "test_0.txt").decode().splitlines():
        relation, _, sentence, head, _, tail, *_ = line.split("\t")
        pairs.append((f"{head} | {tail} | {sentence}", f"relation {int(relation):02}"))
        sentences.append(sentence)
    return split_dataset(text_examples(pairs), 0.25, 0.2, sentences)


def load_mnist() -> Dataset:
    """Images [n, 1, 28, 28] (LeCun, Cortes and Burges) in the official splits."""

    def read(name: str, header: int) -> Array:
        content = gzip.decompress(_content("mnist", name, "-ubyte.gz"))
        return np.frombuffer(content, dtype=np.uint8, offset=header)

    splits = []
    for split in ("train", "t10k"):
        images = read(f"{split}-images-idx3", header=16).reshape(-1, 1, 28, 28)
        splits.append(Examples(images, read(f"{split}-labels-idx1", header=8).astype(np.int64)))
    return _official(*splits)


def load_cifar100() -> Dataset:
    """Images [n, 3, 32, 32] (Krizhevsky 2009) in the official splits."""
    from torchvision.datasets import CIFAR100

    folder, splits = data_folder() / "cifar100", []
    for train in (True, False):
        try:
            split = CIFAR100(str(folder), train, download=True)
        except (OSError, RuntimeError) as error:
            cause = first_line(error)
            raise SMAError(f"Could not download CIFAR-100 to {folder} ({cause}).") from error
        labels = np.array(split.classes)[split.targets]
        splits.append(Examples(split.data.transpose(0, 3, 1, 2), labels))
    return _official(*splits)


def load_cifar100_embeddings() -> Dataset | None:
    """What the default image encoder gives, if the data folder has it: it saves a CPU-hour."""
    splits = []
    for split, sha256 in _CIFAR_EMBEDDINGS.items():
        path = data_folder() / "cifar100" / f"dinov2-small-112-{split}.npz"
        if not path.is_file():
            return None
        check(path, path.read_bytes(), sha256)
        with np.load(path) as file:
            splits.append(Examples(file["x"].astype(np.float32), file["y"]))
    return _official(*splits)


def _official(train: Examples, test: Examples) -> Dataset:
    return Dataset(train, test, hold_out(train.labels, 0.2))


def load_omniglot(start: int = 0, stop: int = 1000) -> Dataset:
    """Characters (Lake et al. 2015, MIT) by alphabet, with 15 training and 5 test drawings each."""
    examples = _characters(start, stop)
    drawing = np.arange(len(examples)) % _DRAWINGS
    train = drawing < _TRAINING
    alphabets = {name: name.partition("/")[0] for name in examples.labels.tolist()}
    validation = drawing[train] >= _TRAINING - _VALIDATION
    return Dataset(examples[train], examples[~train], validation, alphabets)


def load_omniglot_tuning() -> Dataset:
    return load_omniglot(1000, 1200)


def load_omniglot_unseen() -> Examples:
    """The remaining 423 characters, for transfer probes."""
    return _characters(1200, 1623)


def _characters(start: int, stop: int) -> Examples:
    """Images [n, 1, 28, 28], with ink bright, of characters in a fixed, shuffled order."""

    def label(name: str) -> str:
        return "/".join(name.split("/")[-3:-1])

    def image(name: str) -> Array:
        grey = Image.open(archives[name].open(name)).convert("L")
        return np.asarray(ImageOps.invert(grey.resize((28, 28), Image.Resampling.LANCZOS)))[None]

    with ExitStack() as stack:
        archives: dict[str, ZipFile] = {}
        for file, hashes in _OMNIGLOT_SHA256.items():
            path = fetch(f"omniglot/{file}", f"{_OMNIGLOT}/{file}", *hashes)
            archive = stack.enter_context(ZipFile(path))
            archives |= {name: archive for name in archive.namelist() if name.endswith(".png")}
        names = sorted(archives, key=lambda x: (hashlib.sha256(label(x).encode()).digest(), x))
        names = names[start * _DRAWINGS : stop * _DRAWINGS]
        images = cached_array(f"omniglot/{start}-{stop}", lambda: np.stack([*map(image, names)]))
    return Examples(images, np.array([label(name) for name in names]))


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
    path = fetch(f"pmlb/{name}.tsv.gz", f"{_PMLB}/{name}/{name}.tsv.gz", _PMLB_SHA256[name])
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
