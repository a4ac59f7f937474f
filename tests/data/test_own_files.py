import csv
import io
import json
import struct
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sma import SMAError
from sma._utils import limits
from sma.data.own import FileOptions, read_records
from sma.data.own.records import as_known, in_task_order

TEXTS = ['Größe, bitte; "jetzt"', "two\nlines", "où est mon café à emporter", "plain"]
LABELS = ["007", "NA", "None", "crème"]
NUMBERS = [[1.5, 1234.5], [-0.25, 12.0], [1e-05, 0.125], [3.0, 2000000.0]]


def as_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    ("above", "line_end"),
    [([], "\n"), ([["Tickets, March"], []], "\r\n"), ([["Text", "", "", ""], [""] * 4], "\r")],
)
def test_a_table_is_the_same_however_it_was_saved(read, encoding, delimiter, above, line_end):
    mark = "," if delimiter == ";" else "."
    rows = [
        [text, *(str(number).replace(".", mark) for number in numbers), f" {label}"]
        for text, numbers, label in zip(TEXTS, NUMBERS, LABELS, strict=True)
    ]
    rows = [*above, [" TEXT", "Unit Price", "size ", "Label "], *rows[:2], [], *rows[2:], [""] * 4]
    quoting = csv.QUOTE_ALL if line_end == "\r" else csv.QUOTE_MINIMAL
    content = as_csv(rows, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    records = read(content.encode(encoding))
    assert (records.texts.tolist(), records.labels.tolist()) == (TEXTS, LABELS)
    assert (records.numbers.tolist(), records.layout.numbers) == (NUMBERS, ["unit_price", "size"])


@given(
    st.lists(st.text(st.sampled_from("ab ,;\t\"\n'é"), min_size=1), min_size=1),
    st.sampled_from(",;\t"),
)
def test_any_text_that_the_csv_module_writes_comes_back(tmp_path_factory, texts, delimiter):
    texts, path = [f"a{text}b" for text in texts], tmp_path_factory.mktemp("csv") / "data"
    path.write_bytes(
        as_csv([["text", "label"], *([t, "x"] for t in texts)], delimiter=delimiter).encode()
    )
    assert read_records(path, FileOptions(), print).texts.tolist() == texts


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Где моя новая карта"),
        ("cp932", "今日は雨が降りますか"),
        ("gbk", "今天会下雨吗我的卡在哪里"),
        ("cp1250", "Zażółć gęślą jaźń, gdzie jest książka"),
        ("cp1252", "naïve"),
        ("cp932", "カードはどこですか"),
    ],
)
def test_a_windows_encoding_is_found_among_plain_rows_and_said(read, encoding, text):
    content = as_csv([["text", "label"], *[["where is it", "a"]] * 300, [text, "b"]])
    assert read(content.encode(encoding)).texts[-1] == text
    assert "data.encoding=" in read.notes[0]


def test_all_formats_give_the_same_records(read, tmp_path):
    vectors = np.arange(8.0).reshape(4, 2)
    columns = {"Label": [1, 2, 2, 7], "size": [0.5, 1.0, 2.0, 4.0], "embedding": vectors.tolist()}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", **columns | {"Label": [1.0, 2.0, 2.0, 7.0]}, class_names=["a"])
    for records in (
        read(None, "a.parquet"),
        read(None, "a.npz"),
        read("\r\n\r\n".join(map(json.dumps, rows)).encode("utf-16"), "a.txt"),
        read(json.dumps(rows, indent=2), "a.json"),
        read(as_csv([columns, *(row.values() for row in rows)])),
    ):
        assert records.labels.tolist() == ["1", "2", "2", "7"]
        assert records.numbers.tolist() == np.column_stack([columns["size"], vectors]).tolist()


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,234.5", "12"], {}, [1234.5, 12]),
        (["1.234,5", "1.000"], {}, [1234.5, 1000]),
        (["1\u00a0234,5", "\u22123"], {}, [1234.5, -3]),
        (["1.234", "2.500"], {}, [1.234, 2.5]),
        (["0,125", "1,250"], {}, [0.125, 1.25]),
        (["1,234", "2,500"], {"decimal": "point"}, [1234, 2500]),
        (["1,234", "2,500"], {"decimal": "comma"}, [1.234, 2.5]),
        (["\uff15\uff0e\uff11", "2"], {}, [5.1, 2]),
        (["$5", "1E-2"], {}, [5, 0.01]),
        (["(3.5)", "($1,200.50)"], {}, [-3.5, -1200.5]),
    ],
)
def test_numbers_as_people_write_them(read, cells, options, values):
    content = as_csv([["size", "label"], *([cell, "a"] for cell in cells)])
    assert read(content, **options).numbers[:, 0].tolist() == values


def test_padding_and_unbreakable_spaces_make_no_new_label(read):
    assert (
        read("text,label\na,lost card\0\nb,lost\u00a0card\n").labels.tolist() == ["lost card"] * 2
    )


def test_a_column_that_reads_both_ways_follows_the_others(read):
    assert read("a;b;label\n1.234;0,5;x\n").numbers.tolist() == [[1234, 0.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('size,label\n"1,234",a\n', "row 2: '1,234' under 'size' may have decimals or thousands"),
        ("size,label\n1,a\n2,a\n\n3 kg,b\n", "row 5: '3 kg' under 'size' is not a finite number"),
        ("size,label\n1,a\n2,a\n1e999,b\n", "row 4: '1e999'"),
        ('text,label\n"a\nb",x\nhello, you,y\n', "row 4: it has 3 cells and the header has 2"),
        ('text,label\nfine,x\n"open,y\nnext,z\n', "row 3: a quotation mark"),
        ("text,kind\nhello,x\n", "no label column: give data.label=, from 'text', 'kind'"),
        ("text,class,intent\nhello,x,y\n", "may be class or intent"),
        ("text,Text,label\na,b,c\n", "2 columns called 'text'"),
        ("size;label\n9.200;a\n", "row 2: '9.200' under 'size' may have decimals or thousands"),
        ("v,label\n[0.9 0.1 ... 0.3],a\n", "row 2: .* was cut short"),
        ("v;label\n[0,1 0,2];a\n", "row 2: .* is not a list of numbers"),
        ('{"text": {"0": "a"}, "label": {"0": "b"}}', "laid out by column"),
        ("text,label\n", "no row with a label"),
        ("id,label\n1,a\n", "no column of texts, numbers or vectors"),
        ("text,label,task\na,b,1\nc,d,\n", "row 3: there is no task"),
        (" \n", "is empty"),
        ('{"text": "a", "label": "b"}\n{"text": "a",\n', "row 2: it is not valid JSON"),
        ('{"text": "a", "label": ["b", "c"]}', "row 1: 'label' holds several values"),
        ('{"v": [1, 2], "y": 0}\n{"v": [1], "y": 0}', "row 2: .* has 1 numbers, not 2"),
        ("text,label\néééééé,a\n".encode() + b"\xff,b\n", "row 3: it is not valid utf-8"),
        (b"PAR1 and no more", "as Parquet"),
        (b"PK\x03\x04 and no more", "as .npz"),
        (b"\x1f\x8b\x08", "is not CSV"),
    ],
)
def test_what_cannot_be_read_is_refused_by_file_row_and_cause(read, content, message):
    with pytest.raises(SMAError, match=rf"data\.csv.*{message}"):
        read(content)


def test_what_is_left_out_is_counted_aloud(read):
    records = read("Title\n,id,text,label,date\n0,7,a,x,May\n1,8,b,,May\n2,9,,y,\n3,1,c\n")
    assert (records.texts.tolist(), records.places()) == (["a"], ["data.csv:3"])
    assert [note.partition("data.csv: ")[2] for note in read.notes] == [
        "skipped 1 row (1) above the header.",
        "the last cells of 1 row (6) are missing, and are taken to be empty.",
        "dropped 2 rows (4, 6) with no label.",
        "label 'label'; text 'text'; codes 'date'; unused 'unnamed:_0', 'id'.",
        "dropped 1 row (5) with no input.",
    ]


def test_a_later_file_is_matched_by_name_and_keeps_every_row(read):
    layout = read("a,b,label\n1,2,x\n").layout
    records = read("note,B,A\nfirst,20,10\nsecond,,\nthird,NA,30\n", layout=layout, labelled=False)
    np.testing.assert_array_equal(records.numbers, [[10, 20], [np.nan] * 2, [30, np.nan]])
    assert records.blank.tolist() == [False, True, False]
    with pytest.raises(SMAError, match="no column 'b'"):
        read("a,c\n1,2\n", layout=layout, labelled=False)


@pytest.mark.parametrize("header", ["text", "Query"])
def test_one_column_of_texts_needs_no_quotes(read, header):
    layout, texts = (
        read("text,label\na,b\n").layout,
        ["well, hello", '"Hi", I said', "question, please"],
    )
    records = read("\n".join([header, *texts]), layout=layout, labelled=False)
    assert records.texts.tolist() == texts


def test_words_beside_numbers_are_categories_prose_or_codes(read):
    rows = [[n, "ab"[n % 2], f"Ann{n}", f"this is note number {n}", "x"] for n in range(6)]
    layout = read(as_csv([["size", "colour", "name", "remark", "label"], *rows])).layout
    assert (layout.numbers, layout.categories, layout.texts) == (["size"], ["colour"], ["remark"])
    assert layout.codes == ["name"]


def test_tasks_go_by_value_or_else_by_arrival():
    assert in_task_order(np.array(["10", "2", "10", "1"])) == ["1", "2", "10"]
    assert in_task_order(np.array(["may", "june", "may", "april"])) == ["may", "june", "april"]


def test_images_come_upright_opaque_and_in_bytes(read, tmp_path):
    (tmp_path / "pics/007/deeper").mkdir(parents=True)
    turned, exif = Image.new("L", (8, 8)), Image.Exif()
    turned.paste(255, (0, 0, 4, 8))
    exif[0x0112] = 6  # The camera was on its side, so the left half is the top.
    turned.save(tmp_path / "pics/007/a.PNG", exif=exif)
    Image.new("RGBA", (5, 9)).save(tmp_path / "pics/007/b.png")
    Image.new("I;16", (4, 4), 0x8000).save(tmp_path / "pics/007/deeper/c.png")
    (tmp_path / "pics/007/._a.png").write_text("a resource fork")
    (tmp_path / "pics/notes.txt").write_text("hello")
    records = read(None, "pics")
    assert records.labels.tolist() == ["007"] * 3
    assert records.images[:, 0, [0, -1], -1].tolist() == [[255, 0], [255, 255], [128, 128]]
    assert "skipped 1 file (notes.txt)" in read.notes[0]
    (tmp_path / "pics/007/d.jpg").write_text("broken")
    with pytest.raises(SMAError, match=r"d\.jpg as an image"):
        read(None, "pics")


def test_limits_are_named_and_need_only_a_header(read, tmp_path):
    with pytest.raises(SMAError, match="row 2: it is longer than 4,000,000"):
        read("text,label\n" + "x" * limits.LONGEST_ROW + ",a")
    with pytest.raises(SMAError, match="limit is 50,000"):
        read(",".join(f"c{n}" for n in range(limits.MOST_COLUMNS)) + ",label\n")
    with pytest.raises(SMAError, match="longer than 1,000"):
        read("text,label\na," + "b" * 1001)
    with zipfile.ZipFile(tmp_path / "wide.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(SMAError, match="limit is 200,000"):
        read(None, "wide.npz")
    np.savez(tmp_path / "pickled.npz", y=np.array([{}]))
    with pytest.raises(SMAError, match="y is pickled"):
        read(None, "pickled.npz")
    for side in (11_000, 50_000):
        Image.new("L", (1, 1)).save(buffer := io.BytesIO(), "png")
        png = bytearray(buffer.getvalue())
        png[16:24] = struct.pack(">II", side, side)
        png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
        with pytest.raises(SMAError, match="over 120,000,000 pixels"):
            read(bytes(png), "large.png", labelled=False)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ('text\tlabel\n"great\ta\nbad\tb\nis 12"\tb\n', "check 1 row (2) in which quotation marks"),
        ('text\tlabel\n"Hi" I said\ta\n', "they are read as text"),
        ("a,b,label\n1,2,x\n,,\n", "skipped 1 row (3) with only empty cells"),
    ],
)
def test_doubtful_rows_are_named(read, content, note):
    read(content)
    assert note in "".join(read.notes)


def test_no_row_of_data_is_taken_for_the_header(read):
    layout = read("text,label\na,b\n").layout
    texts = ["great flight", "no call, text, message", "Text, message, call", "a, b, c", "x, y, z"]
    assert read("\n".join(["text", *texts]), layout=layout, labelled=False).texts.tolist() == texts
    assert len(read("sms,label\nhi,praise\ncomment,question\nbye,praise\n")) == 3
    with pytest.raises(SMAError, match="from 'tweet', 'kind'"):
        read("tweet,kind\nhello,praise\nwhere is it,question\nbye,praise\n")


def test_an_empty_text_that_pandas_wrote_is_a_row(read):
    records = read('text\na\n""\n\nb\n', layout=read("text,label\na,b\n").layout, labelled=False)
    assert records.texts.tolist() == ["a", "", "b"]


def test_a_later_file_keeps_the_label_column_and_gets_no_guessed_text(read):
    layout = read("text,queue,category\na,b,c\n", label="queue").layout
    assert read("text,queue,category\na,cards,web\n", layout=layout).labels.tolist() == ["cards"]
    with pytest.raises(SMAError, match=r"no column 'text': give data\.columns="):
        read("tweet,comment,queue\na,b,c\n", layout=layout)


def test_whole_numbers_match_known_labels_with_or_without_a_point():
    names = np.array(["1.0", "2", "3", "4.0", "007"])
    assert as_known(names, ["1", "2.0", 3, "4", "4.0", "7"]) == ["1", "2.0", 3, "4.0", "007"]


def test_kinds_of_columns_follow_most_of_their_cells(read):
    rows = [
        [n, n + 0.5, "" if n % 2 == 0 else n, f"[np.float64({n}), 2]", "a b" if n else "[1]", "x"]
        for n in range(400)
    ]
    records = read(as_csv([["PassengerId", "lipid", "sparse", "emb", "text", "label"], *rows]))
    assert records.layout.columns == ["text", "lipid", "sparse", "emb"]
    assert records.numbers[3].tolist() == [3.5, 3, 3, 2]


def test_an_encoding_option_does_not_garble_a_unicode_file(read):
    for saved in ("utf-8", "utf-16", "cp1251"):
        assert (
            read(as_csv([["text", "label"], ["жди", 1]]).encode(saved), encoding="cp1251").texts[0]
            == "жди"
        )


def test_deep_greys_are_scaled_and_splits_are_not_labels(read, tmp_path):
    (tmp_path / "pics/train/cat").mkdir(parents=True)
    Image.new("F", (4, 4), 0.2).save(tmp_path / "pics/train/cat/a.tif")
    Image.new("I", (4, 4), 200).save(tmp_path / "pics/train/cat/b.tif")
    assert read(None, "pics/train").images[:, 0, 0, 0].tolist() == [51, 200]
    with pytest.raises(SMAError, match="holds splits, not labels"):
        read(None, "pics")
