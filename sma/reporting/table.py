"""A table, and how it is written in each format. In every one, names stay text."""

import csv
import html
import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np
import rich.box
import rich.console
import rich.table
from rich.text import Text

from sma._utils.errors import printable
from sma.evaluation.statistics import estimate

UNDEFINED = "n/a"
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {"±": r"$\pm$", "×": r"$\times$", "≤": r"$\leq$", "≥": r"$\geq$", "\n": " "}
_PAGE = 150  # Characters in a row that can still be read when it is shrunk to a page's width.
# Box 0 is shrunk only if it is too large. A document without graphicx gets it as it is.
_FLOAT = r"""\begin{table}
\centering\small\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{4pt}
\caption{%s.}
\label{tab:%s}
\sbox0{\shortstack[l]{%s}}%%
\providecommand{\resizebox}[3]{#3}%%
\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi
\ifdim\ht0>.7\textheight\sbox0{\resizebox{!}{.7\textheight}{\usebox0}}\fi
\usebox0
\par\smallskip\parbox{\linewidth}{\footnotesize %s}
\end{table}
"""


class Number(str):
    """The text of a cell, which keeps the number behind it for ranking and for CSV."""

    value: float
    digits: str  # The rounded value, with no separators.
    margin = suffix = ""
    bold = False


def number(value: float, style: str = ".1f", margin: float | None = None, suffix: str = "") -> str:
    if math.isnan(value):
        return UNDEFINED
    spread = "" if margin is None else f"{margin:.1f}"
    cell = Number(format(value, style) + (spread and f" ± {spread}") + suffix)
    cell.value, cell.margin, cell.suffix = value, spread, suffix
    cell.digits = format(value, style.replace(",", ""))
    return cell


def percent(fractions: Iterable[float | None], sign: str = "", suffix: str = "") -> str:
    """The mean in percent, with its 95% interval if there are several values."""
    centre, margin = estimate(fractions)
    return number(100 * centre, f"{sign}z.1f", margin and 100 * margin, suffix)


def mean(values: Iterable[float | None], style: str) -> str:
    return number(estimate(values).mean, style)


def size(nbytes: float | None) -> str:
    if nbytes is None or nbytes == math.inf:
        return "no limit"
    if nbytes > 999 * 2**20:
        return f"{nbytes / 2**30:.3g} GiB"
    return f"{nbytes / 2**20:.3g} MiB" if nbytes > 999 * 2**10 else f"{nbytes / 2**10:.3g} KiB"


def mark_best(
    cells: Mapping[Any, str], best: Callable[..., Any] = max, exempt: Collection[str] = ()
) -> None:
    """Make the best number bold, with any that is written the same, unless its key is `exempt`."""
    numbers = {key: cell for key, cell in cells.items() if isinstance(cell, Number)}
    held = [cell for key, cell in numbers.items() if key not in exempt]
    if len({cell.digits for cell in numbers.values()}) > 1:
        rivals = held if len(held) > 1 else numbers.values()  # None wins unopposed.
        winner = best(rivals, key=attrgetter("value"))
        for cell in held:
            cell.bold = cell.digits == winner.digits


@dataclass
class Table:
    """The first `text_columns` columns hold words, and the rest numbers."""

    name: str
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1

    @property
    def sides(self) -> str:
        return "l" * self.text_columns + "r" * (len(self.header) - self.text_columns)

    def lines(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        """The header and then the rows, in a markup whose `bold` wraps a `%s`."""

        def marked(cell: str) -> str:
            return bold % escape(cell) if getattr(cell, "bold", False) else escape(cell)

        return [list(map(marked, row)) for row in [self.header, *self.rows]]

    def panels(self, width: int, gap: int) -> list[list[int]]:
        """The columns, in as few parts as fit `width` characters. Each repeats the words."""
        columns = zip(self.header, *self.rows, strict=True)
        sizes = np.array([max(map(len, column)) + gap for column in columns])
        words, numbers = np.split(np.arange(len(sizes)), [self.text_columns])
        room = width - sizes[words].sum()
        for count in range(1, len(numbers) + 1 if 2 * room > width else 0):
            parts = np.array_split(numbers, count)
            if all(sizes[part].sum() <= room for part in parts):
                return [[*words, *part] for part in parts]
        return [[*words, *numbers]]


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))

    rule = [":--" if side == "l" else "--:" for side in table.sides]
    header, *rows = table.lines(escape, "**%s**")
    grid = "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])
    return "\n\n".join([f"### {escape(table.title)}", grid, *map(escape, table.notes)]) + "\n"


def as_latex(table: Table) -> str:
    """A floating table for a document that uses the packages booktabs and graphicx."""

    def escape(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    lines, panels = np.array(table.lines(escape, r"\textbf{%s}")), []
    for columns in table.panels(_PAGE, gap=2):
        header, *rows = (" & ".join(line) + r" \\" for line in lines[:, columns])
        opening = rf"\begin{{tabular}}[b]{{{''.join(table.sides[n] for n in columns)}}}"
        parts = [opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        panels.append("\n".join(parts))
    label, notes = re.sub("[^A-Za-z0-9]+", "-", table.name), escape(" ".join(table.notes))
    return _FLOAT % (escape(table.title), label, "\\\\[1ex]\n".join(panels), notes)


def as_csv(table: Table) -> str:
    """Numbers are bare, and a margin has a column of its own."""
    columns = []
    for heading, *cells in zip(table.header, *table.rows, strict=True):
        bare = [cell.digits + cell.suffix if isinstance(cell, Number) else cell for cell in cells]
        margins = [getattr(cell, "margin", "") for cell in cells]
        columns.append(map(inert, [heading, *bare]))
        if any(margins):
            columns.append(map(inert, [f"{heading} margin", *margins]))
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(zip(*columns, strict=True))
    return buffer.getvalue()


def inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, unless it is only a number."""
    return f"'{text}" if re.match(r"(?![-+]\d+(\.\d+)?\Z)\s*[-+=@]", text) else text


def plain(text: str) -> str:
    """Keep Matplotlib from reading a name as mathematics."""
    return text.replace("$", r"\$")


def as_html(table: Table) -> str:
    grid = ""
    for line in table.lines(html.escape, "<b>%s</b>"):
        cell = '<td class="{}">{}</td>' if grid else '<th class="{}">{}</th>'
        grid += f"<tr>{''.join(map(cell.format, table.sides, line))}</tr>\n"
    notes = "".join(f"<p>{html.escape(note)}</p>" for note in table.notes)
    return f"<h3>{html.escape(table.title)}</h3><div><table>\n{grid}</table></div>{notes}"


def print_table(table: Table) -> None:
    console = rich.console.Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # A file has no edge to wrap at.
    console.print(f"\n{printable(table.title)}", style="bold")
    for note in table.notes:
        console.print(printable(note), style="dim")
    for columns in table.panels(console.width - 1, gap=3):
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_header=any(table.header))
        for n in columns:
            words, heading = n < table.text_columns, Text(printable(table.header[n]))
            grid.add_column(heading, justify="left" if words else "right", overflow="fold")
        for row in table.rows:
            styles = ["bold" if getattr(cell, "bold", False) else "" for cell in row]
            grid.add_row(*(Text(printable(row[n]), styles[n]) for n in columns))
        console.print(grid)
