"""Adding any row leaves the other rows, and all that is public, as they were."""

import csv
import io
import json
import random
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image

from sma import SMAError, StoredMemory, SyntheticMemory, export
from sma.data.own import FileOptions
from sma.encoders.layout import Records
from sma.private import ReleaseOptions
from sma.private.rows import gather

LABELS = ["a", "b", 7]
COLUMNS = ["text", "size", "town", "label"]
KINDS = {"texts": ["text"], "numbers": ["size"], "categories": ["town"]}
ROWS = [
    ["my card is lost", "1,234", "Paris", "a"],
    ['a 5" screen, "new"', "2.500", "7", "b"],
    ["café", "3", "", "7"],
    [", and so on", "", "Lyon", "a"],
]
ODD_CELLS = ["", "a", "b", "7.0", "1,5", "1.234,5", "1e999", "9" * 5000, "nan", "word", "label"]
ODD_CELLS += ['"', '"open', 'shut"', '""', "x;y;z;w;v", "x\ty\tz", "x|y", "'", "\\", "{", "[1, 2]"]
ODD_CELLS += ["\0", "\ufeff", "\x1c\x85\u2028", "丢了卡", "__label__b", "@data", "%", "1:2 3:4"]
ODD_VALUES = [None, True, 1.5, float("inf"), 10**30, [1, 2], {"text": "x"}, "\ud800", *ODD_CELLS]


class Gathered(Exception):
    """It ends an export before any noise is drawn."""


@pytest.fixture
def read(monkeypatch, tmp_path):
    """What an export takes to be public, and the rows that it would add up."""

    def spy(*arguments):
        intake, rows = gather(*arguments)
        inputs = rows.inputs
        parts = [inputs]
        if isinstance(inputs, Records):
            parts = [p for p in (inputs.texts, inputs.numbers, inputs.images) if p is not None]
        each = zip(rows.numbers.tolist(), *(part.tolist() for part in parts), strict=True)
        raise Gathered((intake.describe(), rows.labels, rows.shape), list(each))

    monkeypatch.setattr("sma.private.gather", spy)
    monkeypatch.setattr("sma.private.Accountant", lambda *arguments: None)

    def read(rows, encoder="hashing:8", memory=None, kind=None, **options):
        memory, reading = memory or SyntheticMemory(encoder=encoder), ReleaseOptions(**options)
        given = {"rows": rows, "labels": LABELS, "kind": kind, "reading": reading}
        with pytest.raises(Gathered) as raised, warnings.catch_warnings(action="ignore"):
            export(memory, tmp_path / "out.db", epsilon=1, **given)
        return raised.value.args

    return read


def holds(read, rows, make, odd_row, draws=40, **options):
    """`make` gives an export's `rows=` from a list. Some added rows must count, and some not."""
    public, before = read(make(rows), **options)
    assert len(before) == len(rows)
    chance, added = random.Random(0), set()
    for _ in range(draws):
        place, odd = chance.randint(0, len(rows)), odd_row(chance)
        same, after = read(make([*rows[:place], odd, *rows[place:]]), **options)
        old, new = Counter(map(repr, before)), Counter(map(repr, after))
        assert same == public and old <= new and len(after) <= len(before) + 1, odd
        added.add(len(after) - len(before))
    assert added == {0, 1}


def odd_cells(chance, values=ODD_CELLS):
    return [
        chance.choice(values) if chance.random() < 0.4 else cell for cell in chance.choice(ROWS)
    ]


def written(cells, delimiter=","):
    csv.writer(line := io.StringIO(), delimiter=delimiter).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def in_file(path, top=""):
    def make(lines):
        path.write_bytes((top + "\n".join(lines)).encode(errors="surrogateescape"))
        return path

    return make


@pytest.mark.parametrize("headed", [True, False])
@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")])
def test_delimited_files(read, tmp_path, name, delimiter, headed):
    def odd_line(chance):
        cells = odd_cells(chance, [*ODD_CELLS, "\udce9"]) + ["more"] * chance.randint(0, 1)
        return chance.choice([delimiter.join(cells), written(cells, delimiter), *COLUMNS[:1]])

    options = KINDS
    if not headed:
        options = {"texts": ["column_1"], "numbers": ["column_2"], "categories": ["column_3"]}
        options |= {"label": "column_4", "header": False, "delimiter": delimiter}
    make = in_file(tmp_path / name, f"A title\n{delimiter.join(COLUMNS)}\n" * headed)
    holds(read, [written(row, delimiter) for row in ROWS], make, odd_line, **options)


def test_cells_of_several_lines(read, tmp_path):
    def odd_row(chance):
        return written(odd_cells(chance, ['x\n"y",1,z,a\r\nw,2,v,b\n', "\r", *ODD_CELLS[:12]]))

    make = in_file(tmp_path / "a.csv", "text,size,town,label\n")
    rows = [written(row) for row in [*ROWS, ["two\nlines", 1, "Nice", "b"]]]
    holds(read, rows, make, odd_row, multiline=True, **KINDS)


def test_marks_that_may_enclose_rows_are_asked_about(read, tmp_path):
    path = in_file(tmp_path / "a.csv", "text,label\n")(['"one,a', "two,b", 'three",a'])
    with pytest.raises(SMAError, match=r"row 2: .* data\.multiline=true .* data\.multiline=false"):
        read(path)
    assert read(path, multiline=True)[1] == [(1, "one,a\ntwo,b\nthree")]
    assert read(path, multiline=False)[1] == [(1, '"one'), (2, "two"), (1, 'three"')]


def odd_object(chance):
    row = dict(zip(COLUMNS, odd_cells(chance, ODD_VALUES), strict=True))
    keys = ["labels", "Label", "TEXT", "body", "secret_diagnosis", "task", "embedding"]
    return row | {chance.choice(keys): chance.choice(["a", 1, [1, 2]])}


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_json(read, tmp_path, name):
    def odd_line(chance):
        line = json.dumps(
            odd_object(chance) if chance.random() < 0.8 else chance.choice(ODD_VALUES)
        )
        broken = [line[:-1], "{", "[" * 5000] if name == "a.jsonl" else []
        return chance.choice([line] * 6 + [f'{{"size": {"9" * 5000}}}', *broken])

    def make(lines):
        return in_file(tmp_path / name)(lines if name == "a.jsonl" else [f"[{','.join(lines)}]"])

    rows = [json.dumps(dict(zip(COLUMNS, row, strict=True))) for row in ROWS]
    holds(read, rows, make, odd_line, 60, **KINDS)


def test_frames_of_pandas_whose_types_and_columns_follow_the_rows(read):
    def odd_row(chance):
        return {key: cell for key, cell in odd_object(chance).items() if key.islower()}

    def make(rows):
        frame = pd.DataFrame(rows, dtype=object if "\\ud800" in ascii(rows) else None)
        return frame.drop(columns="label"), frame["label"]

    typed = [{"text": "one", "size": n, "town": n, "label": 7} for n in range(3)]
    holds(read, typed, make, odd_row, **KINDS)
    holds(read, [dict(zip(COLUMNS, row, strict=True)) for row in ROWS], make, odd_row, **KINDS)


@pytest.mark.parametrize("form", ["arrow", "polars", "parquet", "npz", "xlsx"])
def test_tables_with_a_schema(read, tmp_path, form):
    def make(rows):
        columns = dict(zip(COLUMNS, map(list, zip(*rows, strict=True)), strict=True))
        if form == "arrow":
            return pa.table(columns).drop_columns("label"), columns["label"]
        if form == "polars":
            frame = pytest.importorskip("polars").DataFrame(columns)
            return frame.drop("label"), frame["label"]
        path = tmp_path / f"a.{form}"
        if form == "parquet":
            pyarrow.parquet.write_table(pa.table(columns), path)
        elif form == "npz":
            np.savez(path, **columns)
        else:
            pd.DataFrame(columns).to_excel(path, index=False)
        return path

    values = [cell for cell in ODD_CELLS if cell.isprintable()]
    holds(read, ROWS, make, lambda chance: odd_cells(chance, values), 25, **KINDS)


def test_arff(read, tmp_path):
    top = "@relation r\n@attribute text string\n@attribute size numeric\n"
    top += "@attribute town {Paris,Lyon}\n@attribute label {a,b}\n@data\n"
    rows = ["'my card',1.5,Paris,a", "other,?,Lyon,b"]

    def odd_line(chance):
        cells = ["more", "2", "Lyon", "a"]
        cells[chance.choice([0, 0, 1, 2, 3])] = chance.choice(ODD_CELLS)
        return ",".join(cells)

    holds(read, rows, in_file(tmp_path / "a.arff", top), odd_line, **KINDS)


def test_libsvm(read, tmp_path):
    def odd_line(chance):
        pairs = ["0:1", "1:2", "2:nan", "2:1e999", "9:1", f"{10**12}:1", "qid:1", "#", "x", "1:1,5"]
        return " ".join([chance.choice(["7", "7", "1.5", "1,2", ""]), *chance.sample(pairs, 2)])

    make, options = in_file(tmp_path / "a.libsvm"), {"vectors": {"features": 3}}
    rows = ["7 1:0.5 3:2", "7 2:1"]
    assert read(make(rows), "auto", **options)[1] == [(0, [0.5, 0, 2]), (0, [0, 1, 0])]
    holds(read, rows, make, odd_line, encoder="auto", **options)


def test_fasttext(read, tmp_path):
    def odd_line(chance):
        return " ".join(chance.choices(["__label__a"] * 15 + ODD_CELLS, k=3))

    rows = ["__label__a my card", "__label__b a refund"]
    holds(read, rows, in_file(tmp_path / "a.txt"), odd_line, format="fasttext")


def paired(rows):
    return [row for row, _ in rows], [label for _, label in rows]


def test_lists_and_arrays(read):
    def odd_text(chance):
        return chance.choice(ODD_VALUES), chance.choice(["a", "a", None, 7.0, 1.5, ["a"]])

    def odd_numbers(chance):
        return [1, chance.choice([2, 0.1, 1e300, np.nan, np.inf])], chance.choice([7, np.nan])

    holds(read, [("one", "a"), ("two", 7)], paired, odd_text)
    rows = [([1, 2], 7), ([3, 4], 7)]
    holds(read, rows, lambda rows: tuple(map(np.array, paired(rows))), odd_numbers, encoder="auto")
    memory = SyntheticMemory()
    memory.observe(*paired(rows))
    holds(
        read,
        rows,
        paired,
        lambda chance: (chance.choice([[5, 6]] * 9 + ODD_VALUES), 7),
        memory=memory,
    )


def test_a_tensor_of_any_float_is_read_as_its_numbers(read):
    import torch

    for dtype in (torch.bfloat16, torch.float64):
        inputs = torch.tensor([[1, 2.5]], dtype=dtype, requires_grad=True)
        assert read((inputs, torch.tensor([7])), "auto")[1] == [(0, [1, 2.5])]


def test_a_folder_of_images_of_any_depth(read, tmp_path):
    folders = iter(range(100))

    def make(pictures):
        (folder := tmp_path / str(next(folders)) / "a").mkdir(parents=True)
        for number, picture in enumerate(pictures):
            if picture is None:
                (folder / f"{number}.tif").write_text("no image")
            else:
                Image.fromarray(np.full((2, 2), picture)).save(folder / f"{number}.tif")
        return folder.parent

    odd = [None, None, np.uint16(65535), np.float32(1e9), np.float32("nan"), np.uint8(3)]
    rows = [np.uint16(900), np.float32(0.5), np.uint8(200)]
    holds(read, rows, make, lambda chance: chance.choice(odd), 12, encoder="identity")


def test_rows_are_read_as_the_options_say_in_a_case_worked_by_hand(read, tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes("Text;Size;Label\r\ncafé;1,234;a\r\nthé;1.234;7.0\r\n".encode("cp1252"))
    options = {"texts": ["text"], "numbers": ["size"], "encoding": "cp1252"}
    assert read(path, **options)[1] == [(1, "café", [1234]), (0, "thé", [1.234])]
    assert read(path, decimal="comma", **options)[1] == [(1, "café", [1.234]), (0, "thé", [1234])]


def test_the_language_of_the_rows_does_not_choose_the_encoder(read, monkeypatch):
    monkeypatch.setattr("sma.encoders.intake.Intake.probed", lambda intake, inputs: intake)
    english = read((["my card is lost"] * 30, ["a"] * 30), "auto")[0]
    assert read((["我的银行卡丢了怎么办"] * 30, ["a"] * 30), "auto")[0] == english


def test_nothing_that_a_memory_found_in_its_rows_comes_along(read, sma, write):
    def learned(name, day):
        rows = [
            [f"{n},5", f"{name}{n % 2}", f"{day + n % 9}/03/2025", "ab"[n % 2]] for n in range(30)
        ]
        path = write(f"{name}.csv", ["size", "town", "day", "label"], rows)
        assert not sma(f"learn {name}.db {name}.csv sma.rules=[abstract]")[0]
        return path

    path, _ = learned("one", 13), learned("two", 15)
    assert "data.decimal=comma" in sma("export one.db --epsilon 8 --rows one.csv")[0]
    assert "data.day_first=" in sma("export one.db --epsilon 8 --rows one.csv data.decimal=,")[0]
    with StoredMemory("one.db") as one, StoredMemory("two.db") as two:
        first, second = (read(path, memory=m, decimal=",", day_first=True) for m in (one, two))
    assert first == second and len(first[1]) == 30


@pytest.mark.parametrize(
    ("name", "options", "advice"),
    [
        ("a.csv", {}, r"data\.texts=, data\.numbers="),
        ("a.csv", {"columns": ["size"]}, r"data\.texts=, data\.numbers="),
        ("a.txt", {"numbers": ["size"]}, r"data\.format="),
        ("a.csv", {"numbers": ["size"]}, r"no header with .*'label'.* data\.label="),
        ("a.csv", {"numbers": ["size"], "header": False}, r"data\.label=column_3"),
        ("a.csv", {"numbers": ["size"], "label": "class"}, r"row 2: '1,5' .* data\.decimal="),
        ("a.csv", {"numbers": ["size"], "label": "size"}, "cannot be an input"),
        ("a.parquet", {"numbers": ["size"]}, "not in the format"),
    ],
)
def test_what_is_missing_is_asked_for(read, tmp_path, name, options, advice):
    with pytest.raises(SMAError, match=advice):
        read(in_file(tmp_path / name)(["size;class", "1,5;a"]), "auto", **options)


def test_a_frame_needs_its_columns_named_and_each_in_one_place(read):
    frame = pd.DataFrame({"Size": [1.0], "size": [2.0]})
    with pytest.raises(SMAError, match="name them with"):
        read((frame, ["a"]), "auto")
    with pytest.raises(SMAError, match="several columns called 'size'"):
        read((frame, ["a"]), "auto", numbers=["size"])


def test_rows_that_are_left_out_are_told_of_and_no_name_of_theirs_is_released(tmp_path):
    rows = [{"text": f"word{n % 2}", "label": "ab"[n % 2]} for n in range(80)]
    lines = [json.dumps(row) for row in [{**rows[0], "has_quixblat": "yes"}, *rows, {"label": "a"}]]
    given = {"rows": in_file(tmp_path / "a.jsonl")(lines), "reading": FileOptions(label="label")}
    memory = SyntheticMemory(encoder="hashing:16")
    with pytest.warns(UserWarning, match="left out 1 row .* row 82: it has no input"):
        export(memory, tmp_path / "out.db", epsilon=100, labels=["a", "b"], **given)
    assert b"quixblat" not in (tmp_path / "out.db").read_bytes()
    with StoredMemory(tmp_path / "out.db") as release:
        assert release.predict(["word0", "word1"]).tolist() == ["a", "b"]
