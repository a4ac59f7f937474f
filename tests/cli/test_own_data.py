import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sma import StoredMemory
from tests.helpers import blobs

WORDS = {"007": "secret agent spy", "NA": "north america map", "=1+1": "formula cell sum"}
WORDS |= {"[bold]\x1b[2J<b>": "markup tag style"}


def write(name, header, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def write_texts(name, labels=WORDS, each=10):
    write(name, ["text", "label"], [[f"{WORDS[x]} {n}", x] for x in labels for n in range(each)])


def write_numbers(name, seed=0, labels=range(6)):
    """The features that tell the labels apart are a billion times smaller than the other."""
    points, targets = blobs(6, 40, width=5, noise=0.15, seed=seed)
    noise = np.random.default_rng(seed).normal(5e6, 1e6, len(points))
    rows = [[*point / 1000, big, y] for point, big, y in zip(points, noise, targets, strict=True)]
    write(name, [*"abcde", "noise", "Class"], [row for row in rows if row[-1] in labels])
    return points / 1000, noise, targets


def rows_of(output):
    return list(csv.DictReader(io.StringIO(output)))


def only_run(folder):
    (run,) = json.loads(Path(f"runs/{folder}/results.json").read_text())["runs"]
    return run


def test_run_splits_a_file_and_adapts_the_tasks_to_its_labels(sma):
    write_numbers("plants.csv")
    status, output = sma("run data.train=plants.csv methods=[sma]")
    run = only_run("plants")
    assert (status, run["benchmark"], len(run["accuracy_matrix"])) == (0, "plants", 3)
    assert run["final_accuracy"] > 0.95
    assert "48 rows are held out" in sma.notes
    assert "plants: 3 tasks" in output


def test_run_follows_a_task_column_and_uses_texts_with_numbers(sma):
    rows = [
        [f"{WORDS[word]} {n}", sign * (50 + n), f"{word}{sign}", task]
        for word, task in (("007", 10), ("NA", 2))
        for sign in (-1, 1)
        for n in range(20)
    ]
    write("train.csv", ["text", "amount", "kind", "phase"], rows)
    write("test.csv", ["kind", "phase", "amount", "text"], [
        ["NA1", 2, 55, WORDS["NA"]], ["NA-1", 2, -55, WORDS["NA"]],
        ["NA1", 10, 55, WORDS["007"]], ["strange", 2, 0, "x"]])  # fmt: skip
    options = "data.label=Kind data.task=phase encoder=hashing methods=[sma]"
    assert sma(f"run data.train=train.csv data.test=test.csv {options}")[0] == 0
    assert only_run("train")["accuracy_matrix"] == [[1], [1, 0]]
    assert "dropped 1 row (5) whose label" in sma.notes


def test_a_memory_learns_file_by_file_and_answers_every_row(sma):
    first, second = list(WORDS)[:2], list(WORDS)[2:]
    write_texts("first.csv", first), write_texts("second.csv", second)
    assert sma("learn m.db first.csv encoder=hashing")[0] == sma("learn m.db second.csv")[0] == 0
    write("new.csv", ["id", "Text"], enumerate([*WORDS.values(), ""]))
    rows = rows_of(sma("predict m.db new.csv")[1])
    assert [row["prediction"] for row in rows] == ["007", "NA", "'=1+1", second[1], ""]
    assert all(0.5 < float(row["confidence"]) <= 1 for row in rows[:4])

    (found,) = json.loads(sma("recall m.db --k 1 --json", "markup tag style 3")[1])
    assert (found["label"], found["source"]) == (second[1], "second.csv:15")
    for command in ("inspect m.db", "recall m.db markup"):
        assert r"[bold]\x1b[2J<b>" in sma(command)[1]

    assert sma(f"erase m.db --id {found['id']} --label NA") == (0, "Erased 11 episodes.\n")
    labels = json.loads(sma("inspect m.db --json")[1])["labels"]
    assert [own["episodes"] for own in labels] == [own["seen"] for own in labels] == [10, 10, 9]
    assert b"north america" not in Path("m.db").read_bytes()


def test_the_first_files_scaling_holds_for_later_files_and_for_python(sma):
    write_numbers("first.csv", labels=[0]), write_numbers("rest.csv", labels=range(1, 6))
    points, noise, targets = write_numbers("test.csv", seed=1)
    sma("learn m.db first.csv"), sma("learn m.db rest.csv")
    predicted = [row["prediction"] for row in rows_of(sma("predict m.db test.csv")[1])]
    assert np.mean(predicted == targets.astype(str)) > 0.95
    with StoredMemory("m.db") as memory:
        assert memory.predict(np.column_stack([points, noise])).tolist() == predicted
        frame = pd.read_csv("test.csv").iloc[:, ::-1]
        assert memory.predict(frame).tolist() == predicted
    query = ",".join(map(str, [*-abs(points[0, :1]), *points[0, 1:], noise[0]]))
    assert len(json.loads(sma("recall m.db --json", query)[1])) == 5


def test_a_memory_made_in_python_goes_on_at_the_command_line(sma):
    points, labels = blobs(2, width=3)
    with StoredMemory("m.db") as memory:
        memory.observe(points, labels)
    np.savez("more.npz", *blobs(3, width=3, seed=1))
    assert "200 episodes of 3 labels" in sma("learn m.db more.npz")[1]
    write("new.csv", "abc", points[[0, -1]])
    assert [row["prediction"] for row in rows_of(sma("predict m.db new.csv")[1])] == ["0", "1"]


def test_folders_of_images_work_in_every_command(sma):
    for colour in ("red", "blue", "green"):
        Path(f"pics/{colour}").mkdir(parents=True)
        for number in range(5):
            picture = Image.new("RGB", (20 + number, 30), colour)
            picture.paste("white", (number, 0, number + 3, 9))
            picture.save(f"pics/{colour}/{number}.jpg")
    assert sma("run data.train=pics encoder=identity methods=[sma]")[0] == 0
    assert only_run("pics")["final_accuracy"] == 1
    assert sma("learn m.db pics encoder=identity")[0] == 0
    rows = rows_of(sma("predict m.db pics")[1])
    assert [row["row"].split("/")[0] for row in rows] == [row["prediction"] for row in rows]
    assert json.loads(sma("recall m.db pics/red/3.jpg --json")[1])[0]["source"] == "red/3.jpg"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("learn new.db missing.csv", "missing.csv does not exist"),
        ("learn new.db a.csv data.lable=x", "did you mean 'data.label'"),
        ("learn new.db a.csv encoder=identity", "takes no texts"),
        ("learn new.db a.csv budgt=1", "did you mean 'budget'"),
        ("learn a.csv m.db", "a.csv is not an SMA memory"),
        ("learn m.db a.csv encoder=text", "made with the encoder hashing"),
        ("predict new.db a.csv", "new.db does not exist"),
        ("erase new.db --id 1", "no memory at new.db"),
        ("learn m.db a.csv a.csv", "give one file"),
        ("erase m.db --id 999 --label 007", "no episode with the id 999"),
        ("erase m.db", "--id or --label"),
        ("erase m.db --label 07", "did you mean '007'"),
        ("run data.test=a.csv", "data.train=FILE"),
        ("run data.train=a.csv benchmark=intents", "not both"),
    ],
)
def test_mistakes_get_one_sentence_and_leave_no_file(sma, command, message):
    write_texts("a.csv")
    sma("learn m.db a.csv encoder=hashing")
    assert message in sma(command)[0]
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "m.db"]


@pytest.mark.slow
def test_a_killed_run_keeps_what_it_acknowledged_and_can_be_finished(sma):
    np.savez("data.npz", *blobs(20, 600))
    command = [sys.executable, "-m", "sma", "learn", "m.db", "data.npz"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        acknowledged = int([process.stdout.readline() for _ in range(2)][-1].split()[1])
        process.kill()
    held = json.loads(sma("inspect m.db --json")[1])["episodes"]
    assert 2048 == acknowledged <= held < 12_000
    assert "12,000 episodes of 20 labels" in sma(f"learn m.db data.npz --skip {held}")[1]


def test_one_of_many_switches_decides_the_label_in_a_file_with_no_header(sma):
    switches = np.random.default_rng(0).choice(["y", "n", "?"], (400, 16), p=[0.47, 0.47, 0.06])
    rows = [["lit" if row[4] == "y" else "dark", *row] for row in switches]
    write("train.csv", rows[0], rows[1:300]), write("new.csv", switches[300], switches[301:])
    assert "300 episodes" in sma("learn m.db train.csv data.label=column_1")[1]
    predicted = [row["prediction"] for row in rows_of(sma("predict m.db new.csv")[1])]
    assert predicted == [row[0] for row in rows[300:]]


def test_a_memory_keeps_a_decimal_mark_that_only_a_later_file_shows(sma):
    write("first.csv", ["size", "label"], [[1000 + n, "large"] for n in range(0, 900, 100)])
    write("second.csv", ["size", "label"], [[f"1,{n}", "small"] for n in range(9)])
    write("new.csv", ["size"], [["1,234"]])
    sma("learn m.db first.csv"), sma("learn m.db second.csv")
    assert rows_of(sma("predict m.db new.csv")[1])[0]["prediction"] == "small"


def test_dim_images_keep_their_scale_and_a_broken_one_gets_a_row(sma):
    for name, grey in (("pics/dim", 20), ("pics/bright", 100), ("new", 20)):
        Path(name).mkdir(parents=True)
        for number in range(3):
            Image.new("I;16", (8, 8), grey + number).save(f"{name}/{number}.png")
    Path("new/1.png").write_bytes(Path("new/1.png").read_bytes()[:45])
    sma("learn m.db pics encoder=identity")
    status, output = sma("predict m.db new")
    assert [row["prediction"] for row in rows_of(output)] == ["dim", "", "dim"]
    assert "1.png as an image" in rows_of(output)[1]["error"]
    assert "Could not read 1 image (1.png)" in status


@pytest.mark.slow
def test_every_command_takes_the_multilingual_model_for_spanish(sma):
    rows = [["he perdido mi tarjeta de crédito", "a"], ["cuánto cuesta cambiar dinero", "b"]]
    write("es.csv", ["text", "label"], rows)
    sma("learn m.db es.csv"), sma("describe d.db es.csv")
    for command in ("inspect m.db --json", "inspect d.db --json"):
        assert "multilingual" in json.loads(sma(command)[1])["encoder"]
    assert "multilingual" in sma("run data.train=es.csv data.test=es.csv methods=[sma]")[1]
