"""What the commands keep of a file, and what stays out once it is erased."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from sma import StoredMemory
from tests.helpers import blobs

SECRET = "my pin is 7741"


def write(name, inputs, labels):
    texts = isinstance(inputs[0], str)
    header = ["text"] if texts else [f"x{column}" for column in range(len(inputs[0]))]
    rows = ([row] if texts else map(str, row) for row in inputs)
    lines = (",".join([*row, str(label)]) for row, label in zip(rows, labels, strict=True))
    Path(name).write_text("\n".join([",".join([*header, "label"]), *lines]), encoding="utf-8")


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_file_is_one_batch_however_long(sma, monkeypatch, interrupted):
    """Its second half swaps two labels, and its last row gives the first another."""
    monkeypatch.setattr("sma.cli.memories._BATCH", 100)
    points, labels = blobs(3, 300)
    rows = np.random.default_rng(0).permutation(900)
    points, labels = points[[*rows, rows[0]]], labels[[*rows, rows[0]]]
    labels[500:] = (labels[500:] + 1) % 3
    if interrupted:
        write("t.csv", points[:500], labels[:500])
        sma("learn m.db t.csv")
    write("t.csv", points, labels)
    code, output = sma(f"learn m.db t.csv --skip {500 * interrupted}")
    assert code == 0 and output.endswith("holds 901 episodes of 3 labels.\n")


def test_learn_inspect_and_recall_say_what_is_set_aside(sma):
    points, labels = blobs(3, 100)
    write("january.csv", points, labels)
    write("february.csv", blobs(3, 100, seed=1)[0], np.array([1, 0, 2])[labels])
    sma("learn m.db january.csv")
    assert "contradict 200 of them" in sma("learn m.db february.csv")[1]
    summary = json.loads(sma("inspect m.db --json")[1])
    assert (summary["episodes"], summary["set_aside"]) == (600, 200)
    assert [label["set_aside"] for label in summary["labels"]] == [100, 100, 0]
    assert "Set aside" in sma("inspect m.db")[1]
    query = "[" + ",".join(map(str, points[0])) + "]"
    assert "0 (set aside)" in sma("recall m.db --k 1", query)[1]


def test_learn_says_what_the_budget_cost_and_erasing_a_gist_succeeds(sma):
    write("t.csv", *blobs(2, 1000))
    assert "had to merge or go" in sma("learn m.db t.csv budget=16kB")[1]
    with StoredMemory("m.db", read_only=True) as memory:
        gist = next(e for e in memory.recall(blobs(2, 1)[0], k=500)[0] if e.examples > 1)
    assert sma(f"erase m.db --id {gist.id}") == (0, "Erased 1 episode.\n")
    assert "has no episode" in sma(f"erase m.db --id {gist.id}")[0]


@pytest.mark.parametrize("by", ["--id 4", "--label secret"])
@pytest.mark.parametrize("other", ["copy.db", "apart.db"])
def test_a_text_that_was_corrected_and_then_erased_stays_out_of_a_merge(sma, by, other):
    write("january.csv", ["where is my card", "will it rain", SECRET], ["card", "sky", "sky"])
    write("mended.csv", [SECRET], ["secret"])
    write("theirs.csv", [SECRET, "is it sunny"], ["card", "sky"])
    sma("learn m.db january.csv encoder=hashing")
    shutil.copy("m.db", "copy.db")
    sma("learn apart.db theirs.csv encoder=hashing")
    sma("learn m.db mended.csv")
    assert sma(f"erase m.db {by}")[0] == sma(f"merge m.db {other} --out both.db")[0] == 0
    assert not any(SECRET.encode() in Path(name).read_bytes() for name in ("m.db", "both.db"))
    assert b"will it rain" in Path("both.db").read_bytes()
