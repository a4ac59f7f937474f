"""What is worked out from a table's cells: its header, quoting, kinds of column and marks."""

import itertools

import numpy as np
import pytest

from sma import SMAError
from sma.data.own.records import in_task_order

BEANS = "2.8,9.9,broad\n4.2,9.4,runner\n2.6,8.9,broad\n5.3,9.0,runner\n"
VOTES = "left,y,n,?\nright,n,n,y\nleft,y,?,y\nright,n,y,n\nleft,y,n,n\nright,?,y,?\nleft,n,n,y\n"


def table(header, rows):
    return "\n".join(",".join(map(str, row)) for row in [header.split(), *rows])


@pytest.mark.parametrize(
    ("content", "options", "labels"),
    [
        (BEANS, {}, "broad runner broad runner"),
        ("Beans of 2024\n\n" + BEANS, {}, "broad runner broad runner"),
        ("1.5,2.5,rare\n" + BEANS, {"label": "column_3"}, "rare broad runner broad runner"),
        ("1.5,2.5,0\n2.5,1.5,1\n?,3.5,0\n4.5,0.5,1\n", {}, "0 1 0 1"),
        (BEANS.replace(",", ";").replace(".", ","), {}, "broad runner broad runner"),
        ("1,5;2,5;0\n2,5;1,5;1\n3,5;3,5;0\n4,5;0,5;1\n", {}, "0 1 0 1"),
        (BEANS.replace(",", "   "), {}, "broad runner broad runner"),
        (BEANS.replace("\n", ",\n"), {}, "broad runner broad runner"),
        (VOTES, {"label": "column_1"}, "left right left right left right left"),
        ("ham\tsee you\nspam\ttext\nham\tcall me\nspam\twin now\n", {}, "ham spam ham spam"),
        ("a dull film\t0\ngreat\t1\nawful\t0\nI loved it\t1\n", {}, "0 1 0 1"),
        ("hi,a\nho,b\n", {"header": False, "label": "column_2"}, "a b"),
        ("0,1,kind\n" + BEANS, {"label": "kind"}, "broad runner broad runner"),
        ("400,410,420,kind\n.1,.2,.3,a\n.2,.3,.1,b\n", {"label": "kind"}, "a b"),
        ("party,a,b,c\n" + VOTES, {"label": "party"}, "left right left right left right left"),
        ("7,3,5\n1,2,a\n", {"header": True, "label": "5"}, "a"),
    ],
)
def test_no_row_is_lost_with_or_without_a_header(read, content, options, labels):
    assert read(content, **options).labels.tolist() == labels.split()


@pytest.mark.parametrize(
    ("content", "options", "advice"),
    [
        (BEANS, {"label": "broad"}, r"column_3 \('broad'\), as it has no header"),
        (BEANS, {"label": "runner"}, r"column_3 \('broad'\), as it has no header"),
        (VOTES, {}, r"data.label=, from column_1 \('left'\)"),
        ("hi,a\nho,b\n", {}, "or data.header=false"),
    ],
)
def test_a_value_is_not_offered_as_a_columns_name(read, content, options, advice):
    with pytest.raises(SMAError, match=advice):
        read(content, **options)


def test_a_later_file_with_no_header_is_matched_by_place(read):
    def numbers(content, layout):
        return read(content, layout=layout, labelled=False).numbers.tolist()

    first = read("a,1.5,2.5\nb,2.5,1.5\na,3.5,0.5\nb,0.5,4.5\n").layout
    assert numbers("7,8\n", first) == numbers("b,7,8\n", first) == [[7, 8]]
    with pytest.raises(SMAError, match=r"4 columns.*data\.columns="):
        numbers("7,8,1,9\n", first)
    named = read("id,label,x,z\n1,a,1.5,2.5\n").layout
    assert numbers("9,7,8\n", named) == numbers("7,8\n", named) == [[7, 8]]
    votes = read(VOTES, label="column_1")
    np.testing.assert_array_equal(numbers("y,n,?\n", votes.layout), votes.numbers[:1])
    texts = ["where is my new card", "hello, you", "thanks"]
    layout = read("text,label\na,b\n").layout
    assert read("\n".join(texts), layout=layout, labelled=False).texts.tolist() == texts


@pytest.mark.parametrize(
    "texts",
    [
        ["plain", '"opens here', "swallowed", 'a plank of 12"', "plain again"],
        ['"Quoted whole"', 'a 5" nail', "plain", "more", "last"],
        ['"never closed', "b", "c", "d", "e"],
    ],
)
@pytest.mark.parametrize("flip", [1, -1])
def test_stray_quotation_marks_in_a_tsv_are_text(read, texts, flip):
    rows = [("text", "label"), *zip(texts, "ababa", strict=True)]
    assert read("\n".join("\t".join(row[::flip]) for row in rows)).texts.tolist() == texts


def test_a_spreadsheets_quoted_lines_stay_one_cell_though_they_look_like_rows(read):
    content = 'text\tlabel\n"12"" plank"\ta\n"one\ta\ntwo"\ta\n'
    assert read(content).texts.tolist() == ['12" plank', "one\ta\ntwo"]


def test_quoting_can_be_turned_off_or_on(read):
    content = 'text\tlabel\n"a\tx\nb"\ty\n'
    assert read(content, quotes=False).texts.tolist() == ['"a', 'b"']
    assert read(content, quotes=True).texts.tolist() == ["a\tx\nb"]
    assert read('text,label\n"a,x\n', quotes=False).texts.tolist() == ['"a']


def test_a_table_of_only_categories_is_no_text(read):
    cars = list(
        itertools.product(["low", "very high", "?"], ["2", "3", "5more"], ["van", "saloon"])
    )
    layout = read(table("price doors body class", [[*car, "ok"] for car in cars])).layout
    assert (layout.categories, layout.encoder) == (["price", "doors", "body"], "identity")
    assert "categories 'price', 'doors', 'body'" in read.notes[0]


@pytest.mark.parametrize(
    ("cell", "texts"),
    [
        (lambda n: f"{['steel', 'oak', 'red'][n % 3]} {'abcdefgh'[n // 3] * 4}", ["item"]),
        (lambda n: f"this one is number {n} of them", ["item"]),
        (lambda n: f"K{n}", []),
    ],
)
def test_beside_categories_a_text_is_encoded_and_a_code_is_not(read, cell, texts):
    rows = [[cell(n), "yn"[n % 2], "abc"[n % 3], "x"] for n in range(24)]
    layout = read(table("item used shop label", rows)).layout
    assert (layout.texts, layout.categories) == (texts, ["used", "shop"])


def test_one_column_of_few_words_stays_a_text(read):
    assert read(table("word label", [["yes", 1], ["no", 0]] * 9)).layout.texts == ["word"]


@pytest.mark.parametrize(
    ("first", "options", "value"),
    [('"0,5"', {}, 1.234), ("0.5", {}, 1234), ("5", {"decimal": "comma"}, 1.234)],
)
def test_the_decimal_mark_is_remembered(read, first, options, value):
    layout = read(f"size,label\n{first},a\n", **options).layout
    assert read('size\n"1,234"\n', layout=layout, labelled=False).numbers.tolist() == [[value]]
    assert read("size\n2.5\n", layout=layout, labelled=False).numbers.tolist() == [[2.5]]


@pytest.mark.parametrize(
    "order",
    [
        "1.1 1.2 1.9 1.10 1.11 2.0",
        "1.2.9 1.2.10 1.10.0",
        "v1.9 v1.10 v2",
        "week2 week9 week10",
        "0.05 0.25 0.5 1",
        "1.25 1.5 2",
        "-2 -1 3",
    ],
)
def test_numbered_tasks_come_in_their_natural_order(order):
    assert in_task_order(np.array(order.split()[::-1])) == order.split()


def test_versions_that_arrive_in_their_order_keep_it():
    assert in_task_order(np.array(["1.2", "1.9", "1.11"])) == ["1.2", "1.9", "1.11"]


def test_json_keeps_task_1_10_apart_from_1_1(read):
    lines = (f'{{"size": 2.50, "label": "a", "task": {task}}}' for task in ("1.10", "1.1"))
    records = read("\n".join(lines))
    assert (records.tasks.tolist(), records.numbers.tolist()) == (["1.10", "1.1"], [[2.5]] * 2)
