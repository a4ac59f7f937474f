"""What is slow to import is imported only by what needs it."""

import subprocess
import sys

import pytest

HEAVY = {"torch", "torch_geometric", "transformers", "networkx", "pandas", "sklearn"}


def imported(program, folder=None):
    """The heavy libraries that a new process has after running this."""
    program = f"{program}\nimport sys; print('\\n', *sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, cwd=folder)
    assert not done.returncode, done.stderr.decode()
    return HEAVY.intersection(done.stdout.decode().splitlines()[-1].split())


def test_a_memory_of_numbers_or_hashed_texts_needs_none(tmp_path):
    program = """
import numpy as np, sma
for encoder, inputs in [("auto", np.eye(2)), ("hashing", ["a b", "c"])]:
    with sma.StoredMemory(f"{encoder}.db", encoder=encoder) as memory:
        memory.observe(inputs, ["x", "y"])
        memory.consolidate()
        assert memory.predict(inputs).tolist() == ["x", "y"]
        assert memory.recall(inputs) and memory.explain(inputs)
"""
    assert not imported(program, tmp_path)


@pytest.mark.parametrize("command", ["list", "run data.train=rows.csv methods=[sma] device=cpu"])
def test_nor_does_a_command_that_trains_no_network(command, tmp_path):
    (tmp_path / "rows.csv").write_text("x,label\n" + "".join(f"{n},{n % 2}\n" for n in range(40)))
    program = f"from sma.cli import app; app({command.split()}, standalone_mode=False)"
    # A run finds its themes with networkx, and makes its table with pandas.
    assert imported(program, tmp_path) <= (set() if command == "list" else {"networkx", "pandas"})
