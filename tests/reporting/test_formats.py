import csv
import io
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from sma.reporting.formats import as_csv, as_html, as_latex, as_markdown
from sma.reporting.results import accuracy, paired
from sma.reporting.table import Table, percent
from sma.reporting.transfer import error_ratio

NAME = r"=1+2 <b>a_b_</b> | 5% & [x](y) $z$ \n"
TABLE = Table("t", "Title", ["Method", "Score", "KiB"], [[NAME, "-1.5 ± 0.2", "1,024"]], ["<note>"])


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


def test_in_transfer_ewc_gets_its_better_readout():
    def probed(method, means, finetuned):
        probes = {"5": {"means": [means] * 4, "finetuned": [finetuned] * 4}}
        return {"benchmark": "omniglot", "method": method, "seed": 0, "probes": probes}

    ewc, sma = [probed("ewc", 0.9, 0.2)], [probed("sma", 0.1, 0.3)]
    assert error_ratio(ewc, sma, "5") == pytest.approx((2, 2, 2))
    assert error_ratio([], sma, "5") is None


def test_differences_are_paired_by_seed():
    def runs(**accuracies):
        return [{"seed": seed, "final_accuracy": value} for seed, value in accuracies.items()]

    assert paired(runs(a=0.5, b=1.0, c=0.0), runs(b=0.75, a=0.25), accuracy) == [0.25, 0.25]
