"""The memory that `sma run` leaves."""

import json
import shlex
from pathlib import Path

import pytest

from sma import SyntheticMemory
from tests.helpers import blobs

RUN = "run data.train=rows.csv methods=[sma,ncm] out=o"


def write_rows(names):
    points, labels = blobs(len(names), 200)
    rows = [",".join([*map(str, own), names[n]]) for own, n in zip(points, labels, strict=True)]
    header = [f"x{n}" for n in range(points.shape[1])]
    Path("rows.csv").write_text("\n".join([",".join([*header, "label"]), *rows]))


@pytest.mark.parametrize("length", [3, 200])
def test_it_has_the_labels_names_and_keeps_to_its_budget(sma, length):
    write_rows(names := [letter * length for letter in "abc"])
    code, said = sma(f"{RUN} budget=12kB")
    (file,) = Path("o/memories").iterdir()
    assert not code and f"sma inspect {shlex.quote(str(file))}" in said
    summary = json.loads(sma(f"inspect {file} --json")[1])
    assert sorted(own["label"] for own in summary["labels"]) == names
    assert sum(own.nbytes for own in SyntheticMemory.load(file).state().values()) <= 12_000
    assert "Episodes" in sma(f"inspect {file}")[1]
    assert not sma(f"inspect {file} --html page.html")[0]
    assert Path("page.html").exists()


def test_a_sweep_leaves_none(sma):
    assert not sma("sweep benchmark=blobs vary.budget=[16kB] methods=[sma] seeds=[0] out=o")[0]
    assert not Path("o/memories").exists()
