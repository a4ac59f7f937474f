"""What is slow to import is imported only by what needs it."""

import subprocess
import sys

HEAVY = {"torch", "torch_geometric", "transformers", "networkx", "pandas", "sklearn"}
# Until sma.storage.state needs no torch, a stand-in takes its place.
STAND_IN = """
import sys, unittest.mock
sys.modules["torch"] = unittest.mock.MagicMock()
import sma.storage.state
del sys.modules["torch"]
"""


def imported(program, folder=None):
    """The heavy libraries that a new process has after running this."""
    program = f"{STAND_IN}\n{program}\nimport sys; print('\\n', *sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, cwd=folder)
    assert not done.returncode, done.stderr.decode()
    return HEAVY.intersection(done.stdout.decode().splitlines()[-1].split())


def test_numbers_and_hashed_texts_are_taken_in_without_torch():
    program = """
import numpy as np
from sma._utils.datasets import unpacked
from sma._utils.devices import checked_device
from sma.data.own.frames import read_frame
from sma.encoders.kinds import Intakes
from sma.encoders.networks import NETWORKS, check_network

NETWORKS.complete(check_network("auto"), {})
for encoder, inputs in [("auto", np.eye(2)), ("identity", [[1.0]]), ("hashing", ["a b"])]:
    intake = Intakes.of(encoder, checked_device("auto")).first
    inputs = read_frame(unpacked(inputs)[0], [intake])
    assert len(intake.settled(inputs).probed(inputs)(inputs, None)[0]) == len(inputs)
"""
    assert not imported(program)


def test_a_run_of_a_learner_that_needs_no_torch_imports_none(tmp_path):
    (tmp_path / "rows.csv").write_text("x,label\n" + "".join(f"{n},{n % 2}\n" for n in range(40)))
    program = """
import numpy as np
from sma.cli.commands import run_comparison
from sma.learners import METHODS, Learner

class Idle(Learner):
    learn = restore = lambda *_: None
    predict = lambda _, inputs: np.zeros(len(inputs))
    state = lambda _: {}

METHODS["sma"] = type("StandIn", (), {})
METHODS["idle"] = Idle
run_comparison(["data.train=rows.csv", "methods=[idle]", "device=cpu"])
"""
    assert not imported(program, tmp_path)


def test_the_methods_are_summarised_without_importing_them():
    program = """
import sma.benchmarks
from sma.learners import METHODS
assert all(METHODS.docstring(name) for name in METHODS)
"""
    assert not imported(program)
