"""A folder of result files, as tables, figures and one page."""

import base64
import html
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from sma._utils.errors import require
from sma._utils.files import file_name, write_atomically
from sma.reporting.ablations import ablation_table, robustness_table, themes_table
from sma.reporting.accumulated import each_benchmark, told_apart
from sma.reporting.answers import answers_table
from sma.reporting.budget import budget_figure, budget_table
from sma.reporting.comparison import comparison, retention_table
from sma.reporting.dialogue import dialogue_tables
from sma.reporting.drift import drift_table
from sma.reporting.effect_figures import effect_figures
from sma.reporting.effects import effect_table
from sma.reporting.figures import curves, heat_maps, render, save_figure
from sma.reporting.formats import as_csv, as_html, as_latex, as_markdown
from sma.reporting.knowledge import growth_table, knowledge_tables, option
from sma.reporting.peers import peers_table
from sma.reporting.protocol import protocol
from sma.reporting.published import calibration_table, published_table
from sma.reporting.results import Run, grouped, read_results
from sma.reporting.table import Table
from sma.reporting.transfer import transfer_table
from sma.reporting.view import EVERYTHING, View

_ORDER = (
    *("results", "main", "protocols", "published", "tables", "budget", "transfer"),
    *("knowledge", "ablations", "robustness", "drift", "themes", "calibration", "dialogue"),
    "dialogue-answers",
)
_SINGLE_TABLES = {
    "published": published_table,
    "tables": peers_table,
    "themes": themes_table,
    "calibration": calibration_table,
}
_GRIDS = {"ablations": ablation_table, "robustness": robustness_table}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem;
  color: #1c1c1c; background: #fff }
nav a { margin-right: 1em } h2 { margin-top: 2.5rem } img { max-width: 100%; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; border-block: 2px solid }
th { border-bottom: 1px solid } th, td { padding: .2rem .7rem; white-space: nowrap }
tbody tr:nth-child(even) { background: #f4f4f4 } .l { text-align: left } .r { text-align: right }
.note { color: #555; font-size: .85rem; margin: .4rem 0 } .scroll { overflow-x: auto }
"""


def tables(name: str, results: dict[str, Any], view: View = EVERYTHING) -> list[Table]:
    """The tables of the result file called `name`."""
    runs, skipped = results["runs"], results["skipped"]
    if name.startswith("sweep-"):
        return [effect_table(name, results, view.metric)]
    if not runs:
        return []
    if name == "results" and len({run["benchmark"] for run in runs}) > 1:
        return list(each_benchmark(results, lambda own: tables(name, own, view)))
    if name == "dialogue":
        return dialogue_tables(runs)
    if name == "dialogue-answers":
        return [answers_table(runs)]
    if name in _SINGLE_TABLES:
        made = [_SINGLE_TABLES[name](runs)]
    elif name in _GRIDS:
        made = [_GRIDS[name](runs, view)]
    elif name == "knowledge":
        made = list(knowledge_tables(runs, view))
    elif runs[0]["config"]["stream"].get("drift"):
        made = [drift_table(runs, name)]
    elif name == "budget":
        made = [budget_table(runs, skipped, view)]
    else:
        made = list(_comparisons(name, runs, skipped, view))
    if cut := runs[0]["config"]["stream"]["stop_after"]:
        for shortened in made:
            shortened.title += f" (only the first {cut} tasks)"
    return made


def _comparisons(name: str, runs: list[Run], skipped: list[Run], view: View) -> Iterator[Table]:
    unfit = grouped(skipped, protocol)
    for stem, own in _protocols(name, runs if name != "transfer" else []).items():
        yield comparison(own, unfit.get(protocol(own[0]), []), stem, view)
        if name != "protocols" and (measured := [run for run in own if "retention" in run]):
            yield retention_table(measured, f"{stem}-retention")
    for field, table in (("probes", transfer_table), ("few_shot", growth_table)):
        measured = [run for run in runs if field in run and not option(run, "names")]
        if name not in ("main", "protocols") and measured:
            yield table(measured)
    yield from knowledge_tables(runs, view)


def _protocols(name: str, runs: list[Run]) -> dict[str, list[Run]]:
    """The runs that can be compared, by the name of their files."""
    found: dict[str, list[Run]] = {}
    for own in grouped(runs, protocol).values():
        stem = f"{name}-{file_name(own[0]['benchmark'])}"
        found[f"{stem}-{len(found) + 1}" if stem in found else stem] = own
    return found


def figures(
    name: str, results: dict[str, Any], view: View = EVERYTHING
) -> Iterator[tuple[str, Figure]]:
    if name.startswith("sweep-"):
        yield from effect_figures(name, results, view)
    if name == "budget" and (limited := [r for r in results["runs"] if r["config"]["budget"]]):
        yield "budget", budget_figure(limited, view)
    if name in ("results", "main", "protocols"):
        for stem, runs in _protocols(name, results["runs"]).items():
            yield stem, curves(runs, view)
            if whole := [run for run in runs if _has_full_matrix(run)]:
                yield f"{stem}-matrices", heat_maps(whole)


def _has_full_matrix(run: dict[str, Any]) -> bool:
    measured = None not in run["accuracy_curve"] and len(run["accuracy_curve"]) > 1
    return measured and "accuracy_matrix" in run


def write_table(table: Table, folder: Path) -> None:
    for suffix, write in (("md", as_markdown), ("tex", as_latex), ("csv", as_csv)):
        write_atomically(folder / "tables" / f"{table.name}.{suffix}", write(table))


def write_figure(name: str, figure: Figure, folder: Path) -> None:
    for suffix in ("png", "pdf"):
        save_figure(figure, folder / "figures" / f"{name}.{suffix}")


def write_report(folder: Path, view: View = EVERYTHING) -> Path:
    """Write tables/, figures/ and index.html into `folder` or `view.out`, and return the page."""
    paths = {name: path for name in _ORDER if (path := folder / f"{name}.json").is_file()}
    paths |= {path.stem: path for path in sorted(folder.glob("sweep-*-??????.json"))}
    require(paths, f"{folder} holds no result file: make one with sma run or sma reproduce.")
    found = {name: read_results(path) for name, path in paths.items()}
    found = view.select({n: told_apart(own) if n == "results" else own for n, own in found.items()})
    folder, sections = Path(view.out).expanduser() if view.out else folder, []
    for name, results in found.items():
        parts = {}
        for table in tables(name, results, view):
            write_table(table, folder)
            parts[table.name] = as_html(table)
        for title, figure in figures(name, results, view):
            write_figure(title, figure, folder)
            for_screen = render(figure, "png", dpi=max(100, int(600 / figure.get_figwidth())))
            source = f"data:image/png;base64,{base64.b64encode(for_screen).decode()}"
            beside = title.removesuffix("-matrices")
            parts[beside] = (
                parts.get(beside, "") + f'<img alt="{html.escape(title)}" src="{source}">'
            )
        failures = "".join(f"<p>Failed: {html.escape(r['reason'])}</p>" for r in results["failed"])
        sections.append(f'<h2 id="{name}">{name.title()}</h2>{failures}{"".join(parts.values())}')
    links = "".join(f'<a href="#{name}">{name.title()}</a>' for name in found)
    write_atomically(
        folder / "index.html",
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width"><title>SMA results</title>'
        f"<style>{_STYLE}</style>\n<h1>SMA results</h1><nav>{links}</nav>\n{''.join(sections)}\n",
    )
    return folder / "index.html"
