"""Dates, codes, labels and workbooks, as people write them."""

import hashlib
import io
from dataclasses import asdict
from datetime import date, datetime

import numpy as np
import openpyxl
import pytest

from sma import SMAError
from sma.encoders.layout import Layout
from sma.storage.migrations import upgraded


def column(name, cells):
    return "\n".join([f"size,{name},label", *(f'{n},"{c}",x' for n, c in enumerate(cells))])


def days(*dates):
    return [(date(*day) - date(1970, 1, 1)).days for day in dates]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%m/%d/%y",
        "%d-%b-%y",
        "%d %B %Y",
        "%A, %B %d, %Y",
        "%Y-%m-%dT%H:%M:%S+02:00",
        "%m/%d/%Y %I:%M %p",
        "%Y-%m-%d %H:%M:%S UTC",
    ],
)
def test_dates_as_people_write_them(read, form):
    dates = [(2025, 3, 4), (2024, 12, 31)]
    records = read(column("opened", [datetime(*day).strftime(form) for day in dates]))
    assert records.layout.dates == ["opened"]
    assert records.numbers[:, 1].tolist() == days(*dates)


def test_the_order_of_day_and_month_is_remembered_or_else_said(read):
    layout = read(column("opened", ["31/01/2025"])).layout
    assert read(column("opened", ["03/04/2025"]), layout=layout).numbers[0, 1] in days((2025, 4, 3))
    assert read(column("opened", ["03/04/2025"])).numbers[0, 1] in days((2025, 3, 4))
    assert "'03/04/2025' under 'opened' is read with the month first" in read.notes[-1]


@pytest.mark.parametrize("cells", [["1.2.3", "1.10.2"], ["May", "Mary"], ["10-20", "20-30"]])
def test_versions_names_and_ranges_are_no_dates(read, cells):
    assert read(column("kind", cells)).layout.codes == ["kind"]


def test_a_later_code_among_numbers_is_a_gap_but_a_column_of_words_is_refused(read):
    first = read(column("ticket", [7, 8, 9]))
    layout = first.layout.fitted(first.numbers)
    records = read(column("ticket", [5, "PC 17599"]), layout=layout)
    np.testing.assert_array_equal(records.numbers[:, 1], [5, np.nan])
    assert "'PC 17599' in 1 row (3) are no numbers" in read.notes[1]
    with pytest.raises(SMAError, match="'yes' under 'ticket' is not a finite number"):
        read(column("ticket", ["yes", "no"] * 10), layout=layout)


def test_a_code_gives_its_number_only_if_it_is_one(read):
    records = read(column("ticket", ["113803", "PC 17599", "12e300", "LINE", "(3)", ""]))
    np.testing.assert_array_equal(records.numbers[:, 1], [113803] + [np.nan] * 5)


def test_numbers_among_words_keep_one_decimal_mark(read):
    assert read(column("dose", ["1.234", "12,5", "trace"])).numbers[:2, 1].tolist() == [1234, 12.5]
    given = read(column("dose", ["1.234", "12,5", "trace"]), decimal="point")
    np.testing.assert_array_equal(given.numbers[:2, 1], [1.234, np.nan])


def test_a_spreadsheets_error_is_a_gap(read):
    assert read(column("rate", ["0.5", "#DIV/0!", "2"])).layout.numbers == ["size", "rate"]


def test_an_empty_category_is_no_gap_in_the_numbers(read):
    read(column("remark", ["", "", "", "rang"]))
    assert len(read.notes) == 1


def test_beside_a_text_sentences_are_joined_to_it_and_names_are_not(read):
    rows = [f"hi {n},it broke on day {n},Ann Mary Lee{'s' * n},x" for n in range(6)]
    layout = read("\n".join(["text,details,customer,label", *rows])).layout
    assert (layout.texts, layout.codes) == (["text", "details"], ["customer"])


def test_a_released_layout_reads_its_categories_as_they_are_spelt(read):
    released = {"numbers": ["size"], "categories": ["doors"], "scaling": None}
    spellings = ["2", "2.0", "Five_Up"]
    digests = [hashlib.shake_128(value.lower().encode()).digest(16) for value in spellings]
    stored = {"encoder": {"name": "identity", "fingerprint": "identity", "layout": released}}
    layout = Layout.restored(upgraded(stored, {})[0]["encoder"]["layout"])
    for same in (layout, Layout.restored(asdict(layout))):
        signs = read(column("doors", spellings), layout=same).numbers[:, 1:]
        assert signs.tolist() == [[1 if byte % 2 else -1 for byte in row] for row in digests]


@pytest.mark.parametrize(
    "labels",
    [
        ["['sea']", "['sun', 'sea']"],
        ["[]", '[""a"",""b""]'],
        ["[3]", "[1, 2]"],
        ["('a',)", "('a', 'b')"],
    ],
)
def test_lists_of_labels_are_refused(read, labels):
    with pytest.raises(SMAError, match="row 3: 'labels' holds several values"):
        read("text,labels\n" + "\n".join(f'hi,"{label}"' for label in labels))


def test_intervals_are_labels_and_joined_labels_are_named(read):
    assert len(read('text,label\na,"[0, 10]"\nb,"[11, 20]"\n')) == 2
    read("text,label\na,sun\nb,sea\nc,sun|sea\n")
    assert "'sun|sea' is a label of its own" in read.notes[-1]


def test_a_label_may_be_the_first_word_of_its_line(read):
    rows = [("LOC:city", "Where, in fact, is it ?"), ("NUM:age", "How old is it ?")] * 2
    records = read("\n".join(map(" ".join, rows)))
    assert list(zip(records.labels, records.texts, strict=True)) == rows
    with pytest.raises(SMAError, match="put a comma or a tab between"):
        read("How old is it\nHow far is it\nWhere is it\nWhere was it\n")
    logs, layout = ["ERROR disk full", "ERROR no route"], read("text,label\na,b\n").layout
    assert read("\n".join(["text", *logs]), layout=layout, labelled=False).texts.tolist() == logs


@pytest.mark.parametrize(("width", "place"), [(15, 14), (200, 90)])
def test_the_error_for_a_wide_table_shows_the_likely_label(read, width, place):
    table = np.random.default_rng(0).integers(100, size=(12, width)).astype(object)
    table[0], table[:, place] = [f"f{n}" for n in range(width)], ["cancelled", *"ynynynynyny"]
    with pytest.raises(SMAError, match=r"no label column.*'cancelled'"):
        read("\n".join(",".join(map(str, row)) for row in table))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_workbook_gives_its_cells_with_their_rows(read):
    rows = [
        [],
        [None, "Orders, March"],
        [None, "Text", "Weight", "Price", "Sent", "Label"],
        [None, 'two\nlines,\t"quoted"', 1.234, "0,5", date(2025, 3, 4), 7],
        [],
        [None, "plain", "#DIV/0!", "1,5", datetime(2025, 3, 5, 12), "007"],
    ]
    content = workbook(About=[["Read me"]], Orders=rows, Spare=[["size", "label"], [1, "a"]])
    records = read(content, "orders.xlsx")
    assert records.texts.tolist() == ['two\nlines,\t"quoted"', "plain"]
    assert (records.labels.tolist(), records.rows.tolist()) == (["7", "007"], [4, 6])
    (day,) = days((2025, 3, 4))
    expected = [[1.234, 0.5, day], [np.nan, 1.5, day + 1.5]]
    np.testing.assert_array_equal(records.numbers[:, :3], expected)
    assert "read the sheet 'Orders'; for 'About', 'Spare', give data.sheet=" in read.notes[0]
    assert read(content, sheet="Spare").labels.tolist() == ["a"]
    with pytest.raises(SMAError, match="did you mean 'Spare'"):
        read(content, sheet="Spar")
    with pytest.raises(SMAError, match="is empty"):
        read(workbook(Sheet=[]))
