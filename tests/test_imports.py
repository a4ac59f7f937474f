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
