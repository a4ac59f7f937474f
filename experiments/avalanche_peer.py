"""Our baselines and Avalanche's, on one stream with the same settings: accuracy and CPU time.

python experiments/avalanche_peer.py [SEEDS] [METHOD ...]

Both fill the whole accuracy matrix, one after the other, on one thread. Run nothing beside it.
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.models import SimpleMLP
from avalanche.training import Naive, ReservoirSamplingBuffer, StreamingLDA
from avalanche.training.plugins import EvaluationPlugin, ReplayPlugin
from measuring import publish
from torch import nn

import sma.prediction.term_gnn  # noqa: F401  Neither side's imports are timed.
from sma._utils.settings import fill
from sma.benchmarks import Stream, StreamSettings, build_stream
from sma.evaluation import metrics
from sma.evaluation.runner import History, run_stream
from sma.integrations.avalanche import benchmark_from_stream
from sma.learners import METHODS, Setup
from sma.reporting.table import Table, mean, percent

HIDDEN, EPOCHS, BATCH, STORED, SHRINKAGE = 256, 2, 32, 2000, 1e-4
LEARNING_RATES = {"finetune": 1.0, "replay": 2.0}  # Plain SGD; chosen on validation data.


def our_run(method: str, stream: Stream, seed: int) -> History:
    network = {"network": f"mlp:{HIDDEN}", "epochs": EPOCHS, "batch_size": BATCH, "masked": False}
    network |= {"optimiser": "sgd", "learning_rate": LEARNING_RATES.get(method)}
    settings: dict[str, Any] = {
        "finetune": network,
        "replay": network | {"capacity": STORED, "bits": 8, "replayed": BATCH},
        # Avalanche adds SHRINKAGE to the diagonal. Ours is a share of it, which is 0.45 / 384.
        "slda": {"shrinkage": SHRINKAGE * 384 / 0.45},
        "sma": {},
        "sma-fast": {"readout": {"evidence": ["centre", "lda", "residual"]}},
    }
    chosen, method = settings[method], method.removesuffix("-fast")
    setup = Setup(stream.shape, len(stream.label_names), 2**20 if method == "sma" else None, seed)
    learner = METHODS[method](setup, fill(METHODS[method].Settings, chosen))
    for _ in run_stream(learner, stream, history := History()):
        pass
    return history


def avalanche_run(method: str, stream: Stream, seed: int) -> History:
    torch.manual_seed(seed)
    benchmark, history = benchmark_from_stream(stream), History()
    strategy = _strategy(method, stream.shape[0], len(stream.label_names))
    for done, experience in enumerate(benchmark.train_stream, 1):
        started = time.process_time()
        strategy.train(experience)
        history.task_seconds.append(time.process_time() - started)
        results = strategy.eval(benchmark.test_stream[:done])
        keys = [key for key in sorted(results) if key.startswith("Top1_Acc_Exp")]
        history.matrix.append([results[key] for key in keys])
    return history


def _strategy(method: str, width: int, labels: int) -> Any:
    evaluator = EvaluationPlugin(accuracy_metrics(experience=True), collect_all=False)
    shared = {"criterion": nn.CrossEntropyLoss(), "eval_mb_size": 1024, "evaluator": evaluator}
    if method == "slda":
        # One batch a task spares it the pseudo-inverse that it computes for every batch.
        shape = {"input_size": width, "num_classes": labels, "train_mb_size": 1024}
        return StreamingLDA(slda_model=nn.Identity(), shrinkage_param=SHRINKAGE, **shape, **shared)
    model = SimpleMLP(labels, width, HIDDEN, drop_rate=0)
    replay = ReplayPlugin(STORED, storage_policy=ReservoirSamplingBuffer(STORED))
    return Naive(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), LEARNING_RATES[method]),
        train_mb_size=BATCH,
        train_epochs=EPOCHS,
        plugins=[replay] * (method == "replay"),
        **shared,
    )


def _measure(run: Callable[..., History], method: str, seeds: int) -> tuple[list[str], float]:
    histories, seconds = [], []
    for seed in range(seeds):
        stream = build_stream(StreamSettings("intents"), seed, "cpu")
        started = time.process_time()
        histories.append(run(method, stream, seed))
        seconds.append(time.process_time() - started)
    matrices = [history.matrix for history in histories]
    slowing = (sum(h.task_seconds[80:]) / sum(h.task_seconds[20:40]) for h in histories)
    cells = [percent(map(m, matrices)) for m in (metrics.final_accuracy, metrics.forgetting)]
    return [*cells, mean(slowing, ".1f") + "×", mean(seconds, ".1f")], sum(seconds)


def main(seeds: int, methods: list[str]) -> Table:
    rows, theirs = [], {}
    for method in methods:
        peer = "replay" if method.startswith("sma") else method
        if peer not in theirs:
            theirs[peer] = _measure(avalanche_run, peer, seeds)
            rows.append([peer, "Avalanche", *theirs[peer][0], ""])
        cells, seconds = _measure(our_run, method, seeds)
        rows.append([method, "ours", *cells, f"{theirs[peer][1] / seconds:.1f}×"])
        print(*rows[-2:], sep="\n", file=sys.stderr)
    header = ["Method", "Library", "Accuracy", "Forgetting", "Slowing", "CPU seconds", "Speed-up"]
    note = (
        "In %, with 95% intervals. Slowing: the time to learn tasks 81 to 100 over that for 21 to "
        "40. SMA's speed-up is over Avalanche's replay; sma-fast consults no episodes."
    )
    return Table("avalanche", f"intents: beside Avalanche, {seeds} seeds", header, rows, [note], 2)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    count, *names = sys.argv[1:] or ["3"]
    publish(main(int(count), names or ["finetune", "slda", "replay", "sma", "sma-fast"]))
