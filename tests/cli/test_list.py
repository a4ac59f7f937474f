"""`sma list`."""

import inspect
import os
import subprocess
import sys

import pytest

from sma.encoders.networks import NETWORKS
from sma.learners import METHODS

KINDS = "benchmark method rule signal encoder network gnn readout sampler eviction"


@pytest.mark.parametrize("parts", [METHODS, NETWORKS.built_in])
def test_a_summary_read_from_the_source_is_the_docstring(parts):
    assert all(parts.docstring(name) == inspect.getdoc(parts[name]) for name in parts)


def test_every_group_of_entry_points_is_read(tmp_path):
    (package := tmp_path / "theirs-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    points = [f"[sma.{kind}s]\ntheir-{kind} = theirs:Part\n" for kind in KINDS.split()]
    (package / "entry_points.txt").write_text("".join(points))
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "COLUMNS": "200"}
    listed = subprocess.check_output([sys.executable, "-m", "sma", "list"], env=environment)
    assert [kind for kind in KINDS.split() if f"their-{kind}".encode() not in listed] == []
