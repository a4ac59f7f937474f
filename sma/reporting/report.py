"""A folder of result files, as tables, figures and one page."""

import base64
import html
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure
from pandas import DataFrame

from sma._utils.errors import require
from sma._utils.files import file_name, write_atomically
from sma.reporting import comparisons
from sma.reporting.dialogue import answers_table, dialogue_tables
from sma.reporting.effects import effect_figures, effect_table, in_words
from sma.reporting.figures import budget_figure, curves, heat_maps, render, save_figure
from sma.reporting.results import Results, by, read_results, told_apart
from sma.reporting.runs import EVERYTHING, View, finished, frame, groups, shortened
from sma.reporting.table import Table, as_csv, as_html, as_latex, as_markdown

# The result files in the order of the page, with their headings.
_SECTIONS = {"budget": "Budgets", "headline": "Headline", "results": "Results"}
_SECTIONS |= {"main": "All methods", "protocols": "Protocols", "published": "Published figures"}
_SECTIONS |= {"tables": "Tabular data", "transfer": "Transfer", "knowledge": "Few labels"}
_SECTIONS |= {"ablations": "Ablations", "robustness": "Robustness", "drift": "Drift"}
_SECTIONS |= {"calibration": "Baselines", "dialogue": "Conversations"}
_SECTIONS |= {"dialogue-answers": "Answers"}
_COMPARED = ("results", "main", "protocols")  # Each protocol in these has a table and a figure.
_WHOLE = ("headline", "tables", "dialogue", "dialogue-answers")  # Their verdicts need every run.
_ONE_TABLE = {
    "budget": comparisons.budget_table,
    "headline": comparisons.headline_table,
    "ablations": comparisons.ablation_table,
    "robustness": comparisons.robustness_table,
    "published": comparisons.published_table,
    "calibration": comparisons.calibration_table,
    "tables": comparisons.peers_table,
}
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>SMA results</title><style>
body { font: 15px/1.4 system-ui, sans-serif; max-width: 77rem; margin: 2rem auto; padding: 0 1rem;
  color: #1c1c1c; background: #fff }
nav { display: flex; flex-wrap: wrap; gap: 0 1em } h2 { margin-top: 2.5rem }
img { display: block; max-width: 100%; margin: 1rem 0 } div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; border-block: 2px solid;
  font-size: 12px } th { border-bottom: 1px solid } th, td { padding: .2rem .35rem }
tr:nth-child(odd) td { background: #f4f4f4 } .l { text-align: left } .r { text-align: right }
p { color: #555; font-size: 13px; margin: .4rem 0; max-width: 56rem }
</style><h1>SMA results</h1>
"""


def tables(name: str, results: Results, view: View = EVERYTHING) -> list[Table]:
    """The tables of the result file called `name`."""
    records = results["runs"]
    if name.startswith("sweep-"):
        return [effect_table(name, results, view.metric)]
    if not records:
        return []
    if name.startswith("dialogue"):
        return dialogue_tables(records) if name == "dialogue" else [answers_table(records)]
    if name == "results" and len(by("benchmark", records)) > 1:
        return list(_each_benchmark(results, view))
    runs = frame(records, results["skipped"])
    if name in _ONE_TABLE:
        made = [_ONE_TABLE[name](name, runs, view)]
    elif runs.drift.any():
        made = [comparisons.drift_table(name, runs, view)]
    else:
        made = [comparisons.comparison(*protocol, view) for protocol in _protocols(name, runs)]
        made += [] if name in ("main", "protocols") else comparisons.option_tables(runs, view)
    # The code of a run with probes includes theirs.
    mixed = finished(runs).groupby(["kind", runs.probes.notna()]).code.nunique().max() > 1
    for table in made:
        table.title += shortened(runs)
        if mixed:
            table.notes.append("These runs are of several versions of SMA. No mean mixes them.")
    return made


def _each_benchmark(results: Results, view: View) -> Iterator[Table]:
    """The tables of each benchmark's runs alone, under names that differ."""
    skipped = by("benchmark", results["skipped"])
    for benchmark, runs in by("benchmark", results["runs"]).items():
        for table in tables("results", {"runs": runs, "skipped": skipped.get(benchmark, [])}, view):
            if file_name(benchmark) not in table.name:
                table.name += f"-{file_name(benchmark)}"
            yield table


def _protocols(name: str, runs: DataFrame) -> list[tuple[str, DataFrame]]:
    """The runs that can be compared, with the name of their files."""
    named: dict[str, DataFrame] = {}
    for protocol in groups(runs, "protocol").values():
        if name in _COMPARED and len(finished(protocol)):
            stem = f"{name}-{file_name(protocol.benchmark.iloc[0])}"
            named[f"{stem}-{len(named) + 1}" if stem in named else stem] = protocol
    return list(named.items())


def _figures(name: str, results: Results, view: View) -> Iterator[tuple[str, Figure]]:
    records = results["runs"]
    if name.startswith("sweep-"):
        yield from effect_figures(name, results, view)
    elif name == "budget" and any(run["config"]["budget"] for run in records):
        yield name, budget_figure(frame(records), view)
    elif name in _COMPARED and records:
        for stem, runs in _protocols(name, frame(records)):
            yield stem, curves(runs, view)
            if matrices := heat_maps(runs, view):
                yield f"{stem}-matrices", matrices


def write_table(table: Table, folder: Path) -> None:
    for suffix, write in (("md", as_markdown), ("tex", as_latex), ("csv", as_csv)):
        write_atomically(folder / "tables" / f"{table.name}.{suffix}", write(table))


def write_figure(name: str, figure: Figure, folder: Path) -> None:
    for suffix in ("png", "pdf"):
        save_figure(figure, folder / "figures" / f"{name}.{suffix}")


def write_report(folder: Path, view: View = EVERYTHING) -> Path:
    """Write tables/, figures/ and index.html into `folder` or `view.out`, and return the page."""
    paths = [folder / f"{name}.json" for name in _SECTIONS]
    paths += sorted(folder.glob("sweep-*-??????.json"))
    files = {path.stem: read_results(path) for path in paths if path.is_file()}
    require(files, f"{folder} holds no result file: make one with sma run or sma reproduce.")
    if "results" in files:
        files["results"] = told_apart(files["results"])
    if view.methods or view.benchmark:
        files = {name: results for name, results in files.items() if name not in _WHOLE}
    folder = Path(view.out).expanduser() if view.out else folder
    links = sections = ""
    for n, (name, results) in enumerate(view.select(files).items()):
        parts = defaultdict[str, str](str)  # A table comes under its figures.
        for stem, figure in _figures(name, results, view):
            write_figure(stem, figure, folder)
            picture = base64.b64encode(render(figure, "webp", dpi=130)).decode()
            source = f'alt="{html.escape(stem)}" src="data:image/webp;base64,{picture}"'
            parts[stem.removesuffix("-matrices")] += f"<img {source}>"
        for table in tables(name, results, view):
            write_table(table, folder)
            parts[table.name] += as_html(table)
        heading = html.escape(_SECTIONS.get(name) or f"Sweep of {in_words(*results['keys'])}")
        failures = "".join(f"<p>Failed: {html.escape(r['reason'])}</p>" for r in results["failed"])
        links += f'<a href="#part-{n}">{heading}</a>'
        sections += f'<h2 id="part-{n}">{heading}</h2>{failures}{"".join(parts.values())}\n'
    write_atomically(folder / "index.html", f"{_HEAD}<nav>{links}</nav>\n{sections}")
    return folder / "index.html"
