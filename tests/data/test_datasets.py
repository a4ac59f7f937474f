import hashlib
import http.server
import itertools
import threading
import zipfile
from collections import Counter
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from sma import SMAError
from sma._utils.files import data_folder
from sma.data import public
from sma.data.icd10 import _words, load_icd10, near_duplicate_families
from sma.data.public import fetch, load_intents, load_mnist
from sma.encoders.frozen import build_encoder
from tests.helpers import needs_data


@pytest.fixture(scope="module")
def icd10():
    return load_icd10()


def test_icd10_is_pinned(icd10):
    assert len(icd10.train) + len(icd10.test) == 17_467
    assert (len(icd10.groups), len(set(icd10.groups.values()))) == (244, 21)
    rows = "\n".join(map("\t".join, zip(icd10.test.labels, icd10.test.inputs, strict=True)))
    assert hashlib.sha256(rows.encode()).hexdigest()[:16] == "25bbad2c65954d65"


def test_icd10_keeps_near_duplicates_on_one_side(icd10):
    fitted, held = icd10.train[~icd10.validation], icd10.train[icd10.validation]
    for left, right in ((icd10.train, icd10.test), (fitted, held)):
        for label in icd10.groups:
            sides = [map(_words, split.inputs[split.labels == label]) for split in (left, right)]
            assert all(len(a & b) < 0.7 * len(a | b) for a, b in itertools.product(*sides))


def test_families_follow_chains():
    texts = ["a b c d e f", "x y", "a b c d e f g h", "c d e f g h b, left"]
    assert near_duplicate_families(texts) == [texts[0], "x y", texts[0], texts[0]]


@needs_data("clinc150", "banking77")
def test_intents_has_the_official_splits():
    intents = load_intents()
    assert (len(intents.train), len(intents.test)) == (15_000 + 10_003, 4500 + 3080)
    assert len(set(intents.train.labels)) == 227
    assert Counter(Counter(intents.groups.values()).values()) == {15: 10}


@needs_data("mnist")
def test_mnist_has_its_known_statistics():
    mnist = load_mnist()
    assert mnist.train.labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert mnist.train.floats().mean() == pytest.approx(0.1307, abs=1e-4)
    assert mnist.test.inputs.shape == (10_000, 1, 28, 28)


@needs_data("omniglot")
@pytest.mark.slow
def test_omniglots_three_parts_share_no_character():
    main, tuning = public.load_omniglot(), public.load_omniglot_tuning()
    parts = [set(e.labels) for e in (main.train, tuning.train, public.load_omniglot_unseen())]
    assert [len(part) for part in (*parts, set.union(*parts))] == [1000, 200, 423, 1623]
    assert set(Counter(main.train.labels).values()) == {15}
    assert set(Counter(main.test.labels).values()) == {5}
    assert 0.05 < main.train.floats().mean() < 0.12  # Ink is bright.


@needs_data("cifar100")
@pytest.mark.slow
def test_the_image_encoder_reproduces_the_cifar100_embeddings():
    folder = data_folder() / "cifar100"
    if not (folder / "sample-images.zip").exists():
        pytest.skip("no sample images under SMA_DATA")
    with zipfile.ZipFile(folder / "sample-images.zip") as archive:
        names = [name for name in archive.namelist() if name.startswith("test/") and "." in name][
            ::8
        ]
        images = np.stack([np.asarray(Image.open(archive.open(name))) for name in names])
    ours = build_encoder("image", "cpu")(images.transpose(0, 3, 1, 2))
    with np.load(folder / "dinov2-small-112-test.npz") as file:
        rows = [file["name"].tolist().index(name.rpartition("/")[2]) for name in names]
    shared = public.load_cifar100_embeddings().test[np.array(rows)]
    assert shared.labels.tolist() == [name.split("/")[1] for name in names]
    assert len(names) >= 20
    assert torch.cosine_similarity(torch.tensor(ours), torch.tensor(shared.inputs)).min() >= 0.999


def test_without_embeddings_cifar100_comes_from_torchvision(monkeypatch, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
    split = SimpleNamespace(data=images, classes=["apple", "bed"], targets=[1, 0, 0, 1])
    monkeypatch.setenv("SMA_DATA", str(tmp_path))
    monkeypatch.setattr("torchvision.datasets.CIFAR100", lambda *_, **__: split)
    assert public.load_cifar100_embeddings() is None
    train = public.load_cifar100().train
    assert train.labels.tolist() == ["bed", "apple", "apple", "bed"]
    assert train.inputs[1, 2, 5, 7] == images[1, 5, 7, 2]


@pytest.fixture
def served(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "file").write_bytes(b"content")
    monkeypatch.setenv("SMA_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_downloads_are_checked_when_fetched_and_when_used(served, tmp_path):
    digest = hashlib.sha256(b"content").hexdigest()
    with pytest.raises(SMAError, match=r"is missing and downloading .* failed \(404"):
        fetch("set/file", f"{served}/absent", digest)
    with pytest.raises(SMAError, match="checksum is wrong"):
        fetch("set/file", f"{served}/file", "0" * 64)
    assert not list((tmp_path / "data" / "set").iterdir())
    path = fetch("set/file", f"{served}/file", digest)
    assert path.read_bytes() == b"content"
    path.write_bytes(b"cont")
    with pytest.raises(SMAError, match="is corrupt"):
        fetch("set/file", f"{served}/file", digest)
