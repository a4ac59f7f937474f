import numpy as np
import pytest
import torch

pytest.importorskip("avalanche")

from avalanche.benchmarks import nc_benchmark, ni_benchmark
from avalanche.evaluation import metrics as their
from avalanche.logging import TextLogger
from avalanche.training.plugins import EvaluationPlugin

from experiments.avalanche_peer import avalanche_run, our_run
from sma import SyntheticMemory
from sma.benchmarks import StreamSettings, build_stream
from sma.evaluation import metrics
from sma.integrations.avalanche import SMAStrategy, stream_from_benchmark
from tests.helpers import blobs

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


def datasets(noise):
    splits = (blobs(6, 50, noise=noise, seed=seed) for seed in (0, 1))
    return [torch.utils.data.TensorDataset(*map(torch.tensor, split)) for split in splits]


def test_avalanche_drives_sma_and_its_metrics_agree_with_ours(tmp_path):
    benchmark = nc_benchmark(*datasets(noise=2), n_experiences=3, task_labels=False, seed=0)
    with (tmp_path / "log").open("w") as log:
        evaluator = EvaluationPlugin(
            their.accuracy_metrics(epoch=True, experience=True),
            their.loss_metrics(stream=True),
            their.bwt_metrics(stream=True),
            loggers=[TextLogger(log)],
        )
        strategy, matrix = SMAStrategy(SyntheticMemory(period=64), evaluator=evaluator), []
        for done, experience in enumerate(benchmark.train_stream, 1):
            strategy.train(experience)
            results = strategy.eval(benchmark.test_stream)
            key = "Top1_Acc_Exp/eval_phase/test_stream/Task000/Exp{:03}"
            matrix.append([results[key.format(task)] for task in range(done)])
            assert done == 3 or results[key.format(2)] == 0
    tests = [task.test for task in stream_from_benchmark(benchmark).tasks]
    ours = [(strategy.memory.predict(test.inputs) == test.labels).mean() for test in tests]
    assert matrix[-1] == pytest.approx(ours)
    assert 0.5 < metrics.final_accuracy(matrix) < 1
    backward = results["StreamBWT/eval_phase/test_stream"]
    assert metrics.backward_transfer(matrix) == pytest.approx(backward)
    assert backward < 0
    assert strategy.memory.sizes()["episodes"] == 300
    assert "Top1_Acc_Epoch" in (tmp_path / "log").read_text()


def test_a_benchmark_with_one_test_experience_becomes_a_stream():
    stream = stream_from_benchmark(ni_benchmark(*datasets(noise=0.3), n_experiences=3, seed=0))
    assert [(len(task.train), len(task.test)) for task in stream.tasks] == [
        (100, 300),
        (100, 0),
        (100, 0),
    ]
    assert metrics.final_accuracy(our_run("slda", stream, 0).matrix) == 1


@pytest.mark.usefixtures("blobs_benchmark")
@pytest.mark.parametrize(("method", "points"), [("slda", 1), ("replay", 4), ("finetune", 5)])
def test_our_baselines_agree_with_avalanches(method, points, monkeypatch):
    monkeypatch.setattr("experiments.avalanche_peer.LEARNING_RATES", {method: 0.03})
    streams = [build_stream(StreamSettings("blobs"), seed, "cpu") for seed in range(3)]
    ours, theirs = (
        np.mean([metrics.final_accuracy(run(method, s, n).matrix) for n, s in enumerate(streams)])
        for run in (our_run, avalanche_run)
    )
    assert ours == pytest.approx(theirs, abs=points / 100)
