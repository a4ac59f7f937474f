"""`sma.testing` passes good parts, and names what a bad one breaks."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from sma import SMAError, testing
from sma.learners import METHODS


@pytest.mark.slow
def test_the_pages_parts_pass_every_check(page, mine):
    checks = [name for name in vars(testing) if name.startswith("check_")]
    assert len(checks) == 11 and all(f"testing.{name}(" in page.checks for name in checks)
    exec(page.checks, {})


def test_the_example_rule_passes():
    testing.check_rule(
        f"{Path(__file__).parents[2]}/experiments/drop_strays.py:DropStrays", ratio=1.2
    )


@pytest.mark.parametrize("network", ["none", "mlp:16"])
def test_the_stream_makes_a_memory_forget(network):
    evictions = []
    policy = {"eviction": lambda context, importance: evictions.append(1) or importance}
    testing._check_stream("rule", network=network, **policy)
    assert evictions


@pytest.mark.parametrize(
    ("body", "invariant"),
    [
        ("context.bank.remove(slice(None))", "pinned episodes stay"),
        ("context.graph.connect(5, [99], [98])", "nodes that exist"),
        ("context.state['x'] = np.array([np.nan])", "finite"),
        ("context.state['x'] = np.random.rand(1)", "goes on as the original"),
        (
            "self.n = getattr(self, 'n', 0) + 1; context.state['x'] = np.array([self.n])",
            "goes on as",
        ),
    ],
)
def test_check_rule_names_what_a_bad_rule_breaks(tmp_path, body, invariant):
    source = f"import numpy as np\nclass Bad:\n def __call__(self, context):\n  {body}\n"
    (tmp_path / "bad.py").write_text(source)
    with pytest.raises(AssertionError, match=invariant):
        testing.check_rule(f"{tmp_path}/bad.py:Bad")


class Idle(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)

    def forward(self, graph):
        return graph.x[:, 0] + 0 * self.bias


class Unsaved(nn.Linear):
    """Keeps a running mean where `state_dict` does not look."""

    def __init__(self):
        super().__init__(16, 8)
        self.mean = 0

    def forward(self, inputs):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * inputs.mean(0)
        return super().forward(inputs - self.mean)


def counting(view, embeddings):
    view.bank.set(slice(None), uses=view.bank["uses"] + 1)
    return np.full((len(embeddings), len(view.concepts)), 1 / len(view.concepts))


def random_readout(view, embeddings):
    return torch.rand(len(embeddings), len(view.concepts)).softmax(1)


@pytest.mark.parametrize(
    ("kind", "part", "invariant"),
    [
        ("gnn", Idle, "training changes its weights"),
        ("network", Unsaved, "goes on as the original"),
        ("readout", counting, "prediction changes nothing"),
        ("readout", random_readout, "predicts the same"),
        ("sampler", lambda context, rows: np.random.rand(len(rows)), "goes on as the original"),
        ("signal", lambda bank: np.random.rand(len(bank)), "goes on as the original"),
        ("eviction", lambda context, worth: np.random.rand(len(worth)), "goes on as the original"),
    ],
)
def test_each_check_names_what_a_bad_part_breaks(kind, part, invariant):
    with pytest.raises(AssertionError, match=invariant):
        getattr(testing, f"check_{kind}")(part)


@pytest.mark.parametrize(
    ("encoder", "invariant"),
    [
        (lambda rows: rows + np.random.rand(), "each time"),
        (lambda rows: rows - rows.mean(0), "rest of its batch"),
        (lambda rows: 0 * rows, "vectors that differ"),
    ],
)
def test_check_encoder_names_what_a_bad_encoder_breaks(encoder, invariant):
    with pytest.raises(AssertionError, match=invariant):
        testing.check_encoder(encoder, np.eye(3))


def test_check_learner_finds_what_is_missing_from_the_state(mine):
    class Forgetful(mine.LastExample):
        def load(self, arrays):
            pass

    testing.check_learner(METHODS["slda"])
    with pytest.raises(AssertionError, match="goes on as the original"):
        testing.check_learner(Forgetful)
    with pytest.raises(SMAError, match="must be a subclass"):
        testing.check_learner(mine.Corners)


def test_check_benchmark_finds_an_input_that_is_no_number(mine):
    with pytest.raises(AssertionError, match="finite"):
        testing.check_benchmark(mine.Corners, noise=np.inf)
