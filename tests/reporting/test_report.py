import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sma import SMAError
from sma.cli.experiments import report
from sma.reporting.report import tables
from sma.reporting.results import read_results
from sma.reporting.table import (
    Table,
    as_csv,
    as_html,
    as_latex,
    as_markdown,
    mark_best,
    number,
    print_table,
)
from tests.reporting.records import run, save

ROOT = Path(__file__).parents[2]


@pytest.fixture
def folder(tmp_path):
    runs = [run(method, 0, 0.5 + n / 10) for n, method in enumerate(["sma", "ncm", "knn", "klda"])]
    named = {"protocol": "toy-b0", "benchmark": "pictures"}
    save(tmp_path, "main", runs)
    save(tmp_path, "protocols", [run("sma", 0, 0.5, stream=named, benchmark="toy-b0")])
    return tmp_path


def test_a_selection_goes_to_its_own_folder_without_pytorch(folder):
    code = (
        "import atexit, sys, sma.cli; atexit.register(lambda: print(*sys.modules)); sma.cli.main()"
    )
    options = ["methods=[knn,ncm]", "reference=klda", "range=[60,100]", f"out={folder / 'paper'}"]
    output = subprocess.check_output([sys.executable, "-c", code, "report", folder, *options])
    assert b"torch" not in output.split() and not (folder / "index.html").exists()
    rows = (folder / "paper/tables/main-toy.csv").read_text().splitlines()
    assert [row.split(",")[:3] for row in rows] == [
        ["Method", "Accuracy", "vs klda"],
        ["knn", "70.0", "-10.0"],
        ["ncm", "60.0", "-20.0"],
        ["klda", "80.0", ""],
    ]


def test_a_protocol_is_chosen_by_its_data_too(folder):
    report(folder, ["benchmark=pictures"])
    assert {path.stem for path in folder.glob("*/*")} == {"protocols-toy-b0"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("methods=[sma,kda]", "did you mean 'klda'"),
        ("methods=sma", "as a list"),
        ("reference=nmc", "Unknown method 'nmc'"),
        ("benchmark=toy-b0 reference=ncm", "choose from sma"),
        ("benchmark=toys", "did you mean 'toy'"),
        ("metric=overall", "did you mean 'overall_accuracy'"),
        ("metric=online_accuracy", "None of these runs has online_accuracy"),
        *((f"range={own}", "a lower and a higher") for own in ("[100,60]", "[60]", "[0,inf]")),
        ("range=[a,b]", "Bad value for range"),
        ("metrics=forgetting", "did you mean 'metric'"),
        ("elsewhere", "no KEY=VALUE"),
    ],
)
def test_a_bad_choice_is_refused_before_anything_is_written(folder, options, message):
    with pytest.raises(SMAError, match=message):
        report(folder, options.split())
    assert {path.suffix for path in folder.iterdir()} == {".json"}


def test_the_best_is_bold_in_every_format_but_csv():
    cells = {"x": number(1024, ",.0f"), "y": number(999, ",.0f"), "z": "n/a"}
    mark_best(cells, min)
    table = Table("a_b c", "T", ["Method", "KiB"], list(map(list, cells.items())))
    assert "| x | 1,024 |\n| y | **999** |" in as_markdown(table)
    assert re.findall("<b>(.*?)</b>", as_html(table)) == ["999"]
    assert re.findall(r"\\(?:label|textbf)\{(.*?)\}", as_latex(table)) == ["tab:a-b-c", "999"]
    assert "y,999\n" in as_csv(table)


def oversized(columns, rows):
    header = ["Method", *(f"Column {n}" for n in range(columns))]
    cells = [[f"[row_{r}]", *(f"{r}.{c} ± 1.0" for c in range(columns))] for r in range(rows)]
    return Table(f"large-{columns}", "100% of $5 & more", header, cells, ["A #note."])


def test_a_wide_table_is_printed_in_parts_with_every_cell_whole(capsys):
    print_table(table := oversized(30, 1))
    printed = capsys.readouterr().out
    assert printed.count("[row_0]") > 1 and all(cell in printed for cell in table.rows[0])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["booktabs,graphicx", "booktabs"])
def test_latex_compiles_and_with_graphicx_fits_the_page(tmp_path, packages):
    made = [oversized(10, 3), oversized(30, 3), oversized(2, 90)]
    for name in ("main", "ablations", "transfer"):
        made += tables(name, read_results(ROOT / "results" / f"{name}.json"))
    body = "\\clearpage\n".join(map(as_latex, made))
    source = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{body}"
    (tmp_path / "paper.tex").write_text(source + r"\end{document}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    log = subprocess.check_output(command, cwd=tmp_path, text=True, errors="replace")
    assert bool(re.search("Overfull|too large", log)) == ("graphicx" not in packages)
    assert (tmp_path / "paper.aux").read_text().count(r"\newlabel{tab:") == len(made)
