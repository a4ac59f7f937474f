"""Public texts and images: fetched once from their official address, checked on each use."""

import csv
import gzip
import hashlib
import json
from contextlib import ExitStack
from pathlib import Path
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
