import gzip
import io
import json
import pickle
import zipfile

import numpy as np
import pytest
import scipy.io
from sklearn.datasets import dump_svmlight_file

from sma import SMAError
from sma.data.messages.checking import checked_messages
from sma.data.messages.files import read_messages

ARFF = """% Beans, it's said.
@RELATION 'my beans'

@ATTRIBUTE\t'pod width'\tINTEGER [0,9]
@attribute soil {1, 2, 'wet, heavy'}
@attribute picked date "yyyy-MM-dd"
@attribute sort {broad,runner}
@DATA
"""
DENSE = "2.5,'wet, heavy',2024-01-01,runner\n% A comment.\n\n0, 1, ?, broad\n?,2,?,broad\n1,1,?,?\n"
SPARSE = "{0 2.5, 1 'wet, heavy', 3 runner}\n% A comment.\n\n{}\n{0 ?, 1 2}\n{0 1, 3 ?}\n"


@pytest.mark.parametrize("rows", [DENSE, SPARSE])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_arff_gives_what_its_csv_would(read, rows, line_end):
    records = read((ARFF + rows).replace("\n", line_end), columns=["pod width", "soil"])
    assert (records.layout.numbers, records.layout.categories) == (["pod_width"], ["soil"])
    assert records.rows.tolist() == [9, 12, 13]
    twin = 'pod width,soil,sort\n2.5,"wet, heavy",runner\n0,1,broad\n,2,broad\n'
    twin = read(twin, layout=records.layout)
    np.testing.assert_array_equal(records.numbers, twin.numbers)
    assert records.labels.tolist() == twin.labels.tolist()


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_files_of_other_widths_keep_their_columns(read, zero_based):
    def written(points):
        file = io.BytesIO()
        dump_svmlight_file(np.array(points), [1, -1], file, zero_based=zero_based, comment="Mine")
        return file.getvalue()

    first = read(written(points := [[1.5, 0, 2], [0, 3, 0]]))
    assert (first.numbers.tolist(), first.labels.tolist()) == (points, ["1", "-1"])
    narrow = read(written([[0, 4], [0, 0]]), layout=first.layout, labelled=False)
    assert narrow.numbers.tolist() == [[0, 4, 0], [0, 0, 0]]
    wide = read(written([[1, 2, 3, 4], [1, 0, 0, 0]]), layout=first.layout)
    assert wide.numbers.tolist() == [[1, 2, 3], [1, 0, 0]]
    assert "left out features of 1 row" in read.notes[-1]


@pytest.mark.parametrize("form", ["__label__{1} {0}", "{0}\t__label__{1}", "__label__{1} , {0}"])
def test_fasttext_has_its_label_first_or_last(read, form):
    rows = [('"Hi", I said', "a-b"), ("one, two", "2")]
    records = read("\n\n".join(form.format(*row) for row in rows))
    assert list(zip(records.texts, records.labels, strict=True)) == rows
    assert len(read("hi\nthere\n", layout=records.layout, labelled=False)) == 2


def test_the_one_list_of_rows_in_nested_json_is_read(read):
    rows = [{"text": "water it", "intent": "water", "entities": []}, {"text": "cut", "intent": "c"}]
    records = read(json.dumps({"nlu": {"synonyms": [{"value": 1}], "examples": rows}}, indent=1))
    assert (records.texts.tolist(), records.labels.tolist()) == (
        ["water it", "cut"],
        ["water", "c"],
    )
    assert "under 'nlu.examples'" in read.notes[0]


@pytest.mark.parametrize("form", ["{}", '{{"rows":{}}}'])
def test_minified_json_may_be_longer_than_a_row(read, monkeypatch, form):
    monkeypatch.setattr("sma.data.own.formats.LONGEST_ROW", 1000)
    rows = [{"text": f"row {n}", "label": "a"} for n in range(100)]
    assert len(read(form.format(json.dumps(rows, separators=",:")), "a.json")) == 100
    with pytest.raises(SMAError, match="row 2: it is longer than 1,000"):
        read(f"{json.dumps(rows[0])}\n{json.dumps({'text': 'x' * 1000})}", "a.jsonl")


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def zipped(entry):
    def save(file):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(entry, "")

    return saved(save)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped("xl/workbook.xml"), "as a workbook"),
        (zipped("a.csv"), "a ZIP archive: unpack it"),
        (gzip.compress(b"a,b", mtime=0), "a gzip archive"),
        (pickle.dumps([1]), "a pickle"),
        (saved(lambda file: scipy.io.savemat(file, {"x": 1})), "a MATLAB file"),
        (saved(lambda file: np.save(file, [1])), "one NumPy array"),
        (b"\x89HDF\r\n\x1a\n", "an HDF5 file"),
        (b"SQLite format 3\0", "an SQLite database"),
        ("<rows>\n<row label='a'/></rows>", "XML or HTML"),
        ('{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "nested JSON .*'train', 'test'"),
        ('{"greet": ["hi", "hello"]}', "nested JSON with no list of rows"),
        (ARFF + "1,1,?,broad\n1,3,?,broad\n", "row 10: it is not valid ARFF .*3"),
        (ARFF + "1,1%s\n", "row 9: it is not valid ARFF"),
        ("1 1:2 2:3\n1,2 1:4\n", "row 2: it is not one label and libsvm's"),
        ("1 1:2 999999999:3\n", "libsvm features, too many"),
        ("__label__a __label__b both\n", "row 1: 'label' holds several values"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_other_and_broken_formats_are_refused_by_name(read, content, message):
    with pytest.raises(SMAError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("stamp", "time"),
    [
        ("45718.4166666667", "2025-03-02 10:00"),
        ('"45718,5"', "2025-03-02 12:00"),
        ("45718", "2025-03-02 00:00"),
        ("20250302", "2025-03-02 00:00"),
        ("1740909600", "2025-03-02 10:00"),
    ],
)
def test_a_conversation_may_have_a_spreadsheets_day_numbers(tmp_path, stamp, time):
    (path := tmp_path / "chat.csv").write_text(f"role,content,time\nuser,Hi,{stamp}\nuser,Ho,\n")
    messages = checked_messages(read_messages(path, None, print))
    assert [f"{message.time:%Y-%m-%d %H:%M}" for message in messages] == [time] * 2


def test_a_space_that_does_not_break_is_a_space_in_a_message():
    (message,) = checked_messages([{"role": "user", "content": "I\u00a0work\u202fat Acme."}])
    assert message.content == "I work at Acme."
