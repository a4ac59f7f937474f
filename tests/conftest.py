import os

import pytest
import torch
from hypothesis import settings

from sma.benchmarks import BENCHMARKS, Benchmark
from tests.helpers import blob_dataset

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
# Tests run side by side, so the threads of the processes that they start would only contend.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SMA_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("SMA_DEBUG", raising=False)
        yield


@pytest.fixture
def blobs_benchmark(monkeypatch):
    monkeypatch.setitem(BENCHMARKS, "blobs", Benchmark("Gaussian blobs", blob_dataset, tasks=5))


@pytest.fixture(autouse=True)
def a_checkpoint_after_every_task(monkeypatch):
    monkeypatch.setattr("sma.evaluation.jobs._CHECKPOINT_SECONDS", 0)
