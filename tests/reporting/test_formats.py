import csv
import io
from html.parser import HTMLParser

from markdown_it import MarkdownIt

from sma.reporting.runs import frame, paired
from sma.reporting.table import Table, as_csv, as_html, as_latex, as_markdown, number, percent
from tests.reporting.records import run

NAME = r"=1+2 <b>a_b_</b> | 5% & [x](y) $z$ \n"
ROW = [NAME, number(-1.5, margin=0.2), number(1024, ",.0f")]
TABLE = Table("t", "Title", ["Method", "Score", "KiB"], [ROW], ["<note>"])


def texts_in(page):
    found, parser = [], HTMLParser()
    parser.handle_data = found.append
    parser.feed(page)
    return [text for text in found if text.strip()]


def test_names_stay_text_in_html_and_markdown():
    expected = ["Title", "Method", "Score", "KiB", NAME, "-1.5 ± 0.2", "1,024", "<note>"]
    assert texts_in(as_html(TABLE)) == expected
    assert texts_in(MarkdownIt().enable("table").render(as_markdown(TABLE))) == expected


def test_csv_has_bare_numbers_and_no_formula():
    assert list(csv.reader(io.StringIO(as_csv(TABLE)))) == [
        ["Method", "Score", "Score margin", "KiB"],
        [f"'{NAME}", "-1.5", "0.2", "1024"],
    ]


def test_latex_escapes_names():
    assert (
        r"=1+2 \textless{}b\textgreater{}a\_b\_\textless{}/b\textgreater{} \textbar{} 5\% \& "
        r"{[}x](y) \$z\$ \textbackslash{}n & -1.5 $\pm$ 0.2 & 1,024 \\"
    ) in as_latex(TABLE).splitlines()


def test_percentages():
    assert percent([0.5, 0.6]) == "55.0 ± 63.5"  # 12.706 standard errors of 5.
    assert [percent([None]), percent([-0.00001]), percent([0.02], "+")] == ["n/a", "0.0", "+2.0"]


def test_differences_are_paired_by_seed():
    ours = frame([run("a", 0, 0.5), run("a", 1, 1.0), run("a", 2, 0.0)])
    theirs = frame([run("b", 1, 0.75), run("b", 0, 0.25)])
    assert list(paired(ours, theirs, "final_accuracy")) == [0.25, 0.25]
