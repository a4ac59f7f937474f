import csv
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sma import SMAError, StoredMemory, SyntheticMemory, export, merge
from sma.private.plan import denoised_counts, denoised_spectrum, gains
from tests.private.conftest import clusters, tickets

WILD = np.array([1e-4, 1, 1e3, 1e6, 0.1, 50]), np.array([0.1, -300, 0, 1e8, 0, 7])


def released(path, rows, epsilon=8, **options):
    options = {"labels": [0, 1, 2]} | options
    return export(SyntheticMemory(), path, epsilon=epsilon, rows=rows, **options)


def accuracy(path, inputs, labels):
    with StoredMemory(path, read_only=True) as memory:
        return np.mean(memory.predict(inputs) == labels)


def wild(count, seed):
    inputs, labels = clusters(count, seed)
    return inputs * WILD[0] + WILD[1], labels


def predicted(sma, memory, file):
    return [row["prediction"] for row in csv.DictReader(sma(f"predict {memory} {file}")[1].split())]


def test_a_memory_of_texts_needs_only_epsilon_and_its_release_holds_no_text(sma, write):
    write("a.csv", ["text", "label"], zip(*tickets(200), strict=True))
    write("new.csv", ["text"], [["my debit card was stolen"], ["reset my password"]])
    sma("learn a.db a.csv encoder=hashing:64")
    before = Path("a.db").read_bytes()
    code, output = sma("export a.db --epsilon 8")
    assert not code and "epsilon 8 and delta 1e-06" in output
    assert "3 labels of a.db, the columns text, and" in output
    assert predicted(sma, "a.private.db", "new.csv") == ["card", "login"]
    assert Path("a.db").read_bytes() == before
    assert not any(word in Path("a.private.db").read_bytes() for word in (b"debit", b"a.csv"))
    with StoredMemory("a.private.db") as release:
        assert release.labels == ["card", "login", "refund"] and not release.sizes()["episodes"]
        assert release.explain(["stolen card"])[0][0].label == "card" and release.themes()
        assert release.recall(["card"]) == [[]] and release.sizes()["edges"]


def test_a_public_list_decides_the_labels_and_the_rows(sma, write):
    write("a.csv", ["text", "label"], zip(*tickets(300), strict=True))
    Path("labels.txt").write_text("refund\r\n card \r\n\r\nfraud\r\n")
    sma("learn a.db a.csv encoder=hashing:64")
    assert not sma("export a.db --epsilon 8 --labels labels.txt --out b.db")[0]
    assert f"Left out {tickets(300)[1].count('login')} rows" in sma.notes
    assert b"login" not in Path("b.db").read_bytes()
    with StoredMemory("b.db") as release:
        assert release.labels == ["card", "fraud", "refund"]


def test_a_table_with_wild_scales_gaps_and_categories(sma, write):
    inputs, labels = wild(700, 0)
    rows = [[*row, "ab"[n % 2], label] for n, (row, label) in enumerate(zip(inputs, labels))]  # noqa: B905
    rows[0][1] = rows[600][2] = ""
    header = [*"abcdef", "town", "label"]
    write("a.csv", header, rows[:600]), write("new.csv", header, rows[600:])
    sma("learn a.db a.csv sma.rules=[abstract]")
    assert "--rows" in sma("export a.db --epsilon 8")[0]
    assert not sma("export a.db --epsilon 8 --rows a.csv")[0]
    assert np.mean(predicted(sma, "a.private.db", "new.csv") == labels[600:].astype(str)) > 0.9
    assert not sma("merge a.private.db a.db --out both.db")[0]
    assert np.mean(predicted(sma, "both.db", "new.csv") == labels[600:].astype(str)) > 0.9


def test_dates_and_codes_count_in_a_release_which_merges_with_its_memory(sma, write):
    random = np.random.default_rng(0)
    years, kinds = random.choice([2020, 2025], 1200), random.choice(["QX", "BR"], 1200)
    labels = np.char.add(kinds, years.astype(str))
    rows = [
        [f"{year}-03-{10 + n % 9}", f"{kind} {n % 300}", n % 7, label]
        for n, (year, kind, label) in enumerate(zip(years, kinds, labels, strict=True))
    ]
    header = ["day", "ticket", "size", "label"]
    write("a.csv", header, rows[:1000]), write("new.csv", header, rows[1000:])
    sma("learn a.db a.csv sma.rules=[abstract]")
    assert not sma("export a.db --epsilon 50 --rows a.csv")[0]
    assert not sma("merge a.private.db a.db --out both.db")[0]
    for memory in ("a.private.db", "both.db"):
        assert np.mean(predicted(sma, memory, "new.csv") == labels[1000:]) > 0.9


def test_a_memory_of_arrays_takes_a_file_whose_columns_are_named(sma, write):
    inputs, labels = clusters(600, width=2)
    write("a.csv", ["label", "x", "y"], zip(labels, *inputs.T, strict=True))
    with StoredMemory("a.db") as memory:
        memory.observe(inputs[:50], labels[:50])
    assert "data.numbers=" in sma("export a.db --epsilon 50 --rows a.csv")[0]
    assert not sma("export a.db --epsilon 50 --rows a.csv data.numbers=[x,y]")[0]
    merge(["a.db", "a.private.db"], "both.db")
    assert accuracy("a.private.db", inputs, labels) > 0.85


def test_columns_are_measured_privately_or_from_public_ranges(tmp_path):
    released(tmp_path / "a", wild(1000, 0))
    assert accuracy(tmp_path / "a", *wild(300, 1)) > 0.95
    assert "public ranges" in " ".join(released(tmp_path / "b", wild(60, 0), 2).notes)
    ranges = np.outer([-6, 6], WILD[0]) + WILD[1]
    assert "public ranges" not in " ".join(
        released(tmp_path / "c", wild(150, 0), ranges=ranges).notes
    )
    assert accuracy(tmp_path / "c", *wild(300, 1)) > 0.9


def test_with_little_noise_it_finds_what_lda_does_and_knows_how_sure_to_be(tmp_path):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=8000)
    factors = random.standard_normal((8000, 2)) + np.outer(2 * labels, [0, 1])
    inputs = factors @ [[1, 1], [0.1, -0.1]]  # Class means get under 60%, and Bayes' rule 84%.
    released(tmp_path / "a", (inputs[:4000], labels[:4000]), 100, labels=[0, 1])
    with StoredMemory(tmp_path / "a") as release:
        chances = release.predict_proba(inputs[4000:])
    right = np.mean(chances.argmax(1) == labels[4000:])
    assert right > 0.81 and chances.max(1).mean() == pytest.approx(right, abs=0.06)


def test_sites_with_different_labels_merge_and_a_release_goes_on_learning(tmp_path):
    (inputs, labels), test = clusters(1500, labels=4), clusters(300, 1, labels=4)
    for site in (0, 1):
        own = labels % 2 == site
        released(tmp_path / f"{site}", (inputs[own], labels[own]), labels=range(4))
    merge([tmp_path / "0", tmp_path / "1"], tmp_path / "both")
    assert accuracy(tmp_path / "0", *test) < 0.6 and accuracy(tmp_path / "both", *test) > 0.9
    with StoredMemory(tmp_path / "0") as release:
        release.observe(inputs[own][:200], labels[own][:200])
        release.consolidate()
    assert accuracy(tmp_path / "0", *test) > 0.9


@pytest.mark.parametrize("order", [1, -1])
def test_a_release_merges_with_a_memory_in_which_a_column_hardly_varies(tmp_path, order):
    (inputs, labels), test = clusters(900, width=160, labels=4), clusters(200, 1, 160, 4)
    inputs[:, :3] *= 1e-9  # As in some text models.
    test[0][:, :3] *= 1e-9
    released(tmp_path / "a", (inputs[labels < 2], labels[labels < 2]), 4, labels=[0, 1])
    with StoredMemory(tmp_path / "b") as memory:
        memory.observe(inputs[labels > 1][:100], labels[labels > 1][:100])
    merge([tmp_path / "a", tmp_path / "b"][::order], tmp_path / "both")
    assert accuracy(tmp_path / "both", *test) > 0.9


def test_the_images_of_a_memory_that_has_texts_too(sma, write):
    for number in range(60):
        Path(folder := f"images/{'dark' if number % 2 else 'light'}").mkdir(
            parents=True, exist_ok=True
        )
        Image.new("L", (4, 4), number + 150 * (1 - number % 2)).save(f"{folder}/{number}.png")
    write("a.csv", ["text", "label"], zip(*tickets(4), strict=True))
    sma("learn a.db a.csv encoder=hashing:16 sma.rules=[abstract]")
    sma("learn a.db images encoder=identity")
    assert "--kind text or --kind image" in sma("export a.db --epsilon 500 --rows images")[0]
    assert not sma("export a.db --epsilon 500 --rows images --kind image")[0]
    assert predicted(sma, "a.private.db", "images") == ["dark"] * 30 + ["light"] * 30


@pytest.mark.parametrize(("count", "epsilon"), [(1, 0.001), (2, 1), (5, 1000), (40, 0.1)])
def test_too_few_rows_still_give_a_memory_that_answers(tmp_path, count, epsilon):
    notes = " ".join(released(tmp_path / "a", clusters(count, width=40), epsilon).notes)
    assert "mostly noise" in notes or epsilon > 0.1
    with StoredMemory(tmp_path / "a") as release:
        assert release.predict_proba(clusters(9, width=40)[0]).sum(1) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--epsilon 0", "Epsilon must be from"),
        ("--epsilon -1", "Epsilon must be from"),
        ("--epsilon nan", "Epsilon must be from"),
        ("--epsilon inf", "Epsilon must be from"),
        *((f"--epsilon 1 --delta {delta}", "Delta must be") for delta in ("0", "1", "nan", "-1")),
        ("--epsilon 1 --out a.csv", "never overwrites"),
        ("--epsilon 1 --out a.db", "never overwrites"),
        ("--epsilon 1 --rows lost.csv", "does not exist"),
        ("--epsilon 1 --labels lost.txt", "is no file"),
        ("--epsilon 1 --labels a.csv", "No row has a label"),
        ("--epsilon 1 --ranges a.csv", "columns of numbers"),
        ("--epsilon 1 seed=0", "seed"),
    ],
)
def test_bad_arguments_change_nothing(sma, write, arguments, cause):
    write("a.csv", ["text", "label"], zip(*tickets(4), strict=True))
    sma("learn a.db a.csv encoder=hashing:16 sma.rules=[abstract]")
    before = {path: path.read_bytes() for path in Path().glob("a.*[vb]")}
    assert cause in sma(f"export a.db {arguments}")[0]
    left = [path for path in Path().iterdir() if not path.name.endswith(("-wal", "-shm"))]
    assert {path: path.read_bytes() for path in left} == before


def test_what_cannot_be_released_is_refused(tmp_path, monkeypatch):
    def refused(cause, memory, **options):
        with pytest.raises(SMAError, match=cause):
            export(memory, tmp_path / "out.db", **{"epsilon": 1} | options)
        assert not list(tmp_path.iterdir())

    refused("does not exist", tmp_path / "lost.db")
    refused("Epsilon", SyntheticMemory(), epsilon="1")
    refused("list of labels", SyntheticMemory(), rows=clusters(9))
    refused("inputs, labels", SyntheticMemory(), rows=clusters(9)[0], labels=[0])
    refused("NaN", SyntheticMemory(), rows=([[np.nan]], [0]), labels=[0])
    refused("two or more rows", SyntheticMemory(), rows=clusters(9), labels=[0], ranges=[[0], [1]])
    refused("too small", SyntheticMemory("5kB"), rows=clusters(9), labels=range(500))

    forgetful = SyntheticMemory("8kB", encoder="hashing:16", rules=["abstract"])
    forgetful.observe(*tickets(400))
    refused("has forgotten", forgetful)
    retaught = SyntheticMemory(encoder="hashing")
    retaught.observe(["one", "two", "three"], [1, 2, 2])
    retaught.observe(["two"], [1])
    refused("replaced", retaught)
    trained = SyntheticMemory(network="conv")
    trained.observe(images := np.random.default_rng(0).random((2, 1, 28, 28)), [0, 1])
    refused("trains its own encoder", trained, rows=(images, [0, 1]))
    monkeypatch.setitem(sys.modules, "opendp.prelude", None)
    refused("needs OpenDP", forgetful)


def test_shrinkage_comes_nearer_the_truth_than_the_noisy_answers():
    random, sizes = np.random.default_rng(0), np.repeat([0, 100], 50)
    centres = random.standard_normal((100, 200)) / 20
    sums = sizes[:, None] * centres + 5 * random.standard_normal(centres.shape)
    noisy = sizes + 25 * random.standard_normal(100)
    counts = denoised_counts(noisy, 25, sums, 5)
    assert np.mean((counts > 0) == (sizes > 0)) > 0.95
    assert np.abs(counts - sizes).mean() < np.abs(noisy - sizes).mean() / 2

    pulls, errors, _ = gains(sizes[50:], sums[50:], 5, 0)
    real = np.square(pulls[:, None] * sums[50:] - centres[50:]).sum(1).mean()
    assert [real, errors.mean()] == pytest.approx([0.25, 0.25], rel=0.1)  # Unshrunk, it is 0.5.

    truth, noise = np.linspace(20, 60, 200), random.standard_normal((200, 200))
    scatter = np.diag(truth) + (noise + noise.T) / 2
    variances, directions = denoised_spectrum(scatter, 1)
    along = np.square(directions) @ truth
    assert np.abs(variances - along).mean() < np.abs(np.linalg.eigvalsh(scatter) - along).mean() / 3
