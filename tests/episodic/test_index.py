from functools import cache

import faiss
import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from sma.episodic import index
from sma.episodic.bank import EpisodicBank
from sma.storage.codec import RotatedCodec
from tests.helpers import blobs

NO_GPU = not (torch.cuda.is_available() and faiss.get_num_gpus())
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(NO_GPU, reason="no CUDA device"))]


@pytest.fixture(params=DEVICES)
def bank(request, monkeypatch):
    monkeypatch.setattr(index, "EXACT_UP_TO", 1000)
    return EpisodicBank(RotatedCodec(16), device=request.param)


def recall_at_10(bank, queries):
    exact = cdist(queries, bank.vectors()).argsort(axis=1)[:, :10]
    found, _ = bank.search(queries, 10)
    return np.mean([len({*a} & {*b}) for a, b in zip(exact, found, strict=True)]) / 10


def test_search_turns_to_inverted_lists_and_back(bank):
    points, queries = blobs(30, 100, noise=0.7)[0], blobs(30, 5, noise=0.7, seed=1)[0]
    bank.add(points[:900], 8)
    assert isinstance(bank.index, index.ExactIndex)
    bank.add(points[900:], 8)
    assert isinstance(bank.index, index.InvertedIndex)
    assert recall_at_10(bank, queries) > 0.95
    bank.remove(np.arange(2700))
    assert isinstance(bank.index, index.ExactIndex)
    assert recall_at_10(bank, queries) == 1


def test_recall_holds_while_the_stream_drifts_at_a_fixed_size(bank):
    random, trained = np.random.default_rng(0), []
    for step in range(24):
        points = (random.normal(size=(170, 16)) + max(step - 12, 0)).astype(np.float32)
        bank.add(points[20:], 8)
        bank.remove(np.arange(max(len(bank) - 1500, 0)))
        assert recall_at_10(bank, points[:20]) > 0.9
        trained.append(bank.index)
    assert 3 <= len(set(map(id, trained[12:]))) <= 8


def test_inverted_lists_give_every_episode_once_and_no_other(bank):
    points = blobs(20, 100)[0]
    bank.add(points, 8)
    before = bank.index
    bank.add(points[:3] + 50, 8)
    bank.coarsen(np.where(np.arange(len(bank)) % 9, 8, 2))
    bank.remove(np.arange(5, 2000, 40))
    rows, distances = bank.search(points[:2], 5000)
    assert bank.index is before
    assert np.sort(rows).tolist() == [list(range(len(bank)))] * 2
    assert (np.diff(distances) >= 0).all()


def test_indexes_on_one_gpu_share_its_resources(monkeypatch):
    given = []

    def copy(resources, gpu, original):
        given.append((gpu, resources))
        return faiss.clone_index(original)

    stand_ins = {"get_num_gpus": lambda: 2, "StandardGpuResources": object}
    for name, value in (stand_ins | {"index_cpu_to_gpu": copy}).items():
        monkeypatch.setattr(faiss, name, value, raising=False)
    monkeypatch.setattr(index, "_resources", cache(index._resources.__wrapped__))
    monkeypatch.setattr(index, "resolved_device", str)
    points = np.eye(4, dtype=np.float32)
    for device in ("cuda", "cuda:0", "cuda:1"):
        made = index.InvertedIndex(4, points, device)
        made.add(np.arange(4), points)
        assert made.search(points, 1)[0].tolist() == [[0], [1], [2], [3]]
        made.remove(np.array([2]))  # So the copy is made again.
        assert made.search(points[2:3], 1)[1].item() == pytest.approx(2, abs=0.05)
    assert len(given) == 6
    assert len(set(given)) == len({resources for _, resources in given}) == 2
