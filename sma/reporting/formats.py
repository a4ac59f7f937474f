"""A table as Markdown, LaTeX, CSV and HTML. In each, names stay text."""

import csv
import html
import io
import re

from sma.reporting.table import Table

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "\n": " ",
}


def as_markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))

    rule = [":--" if side == "l" else "--:" for side in _sides(table)]
    lines = [map(escaped, table.header), rule, *(map(escaped, row) for row in table.rows)]
    grid = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return "\n\n".join([f"### {escaped(table.title)}", grid, *map(escaped, table.notes)]) + "\n"


def as_latex(table: Table) -> str:
    """A floating table for a document that uses the booktabs package."""

    def escaped(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in [table.header, *table.rows])
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{escaped(' '.join([f'{table.title}.', *table.notes]))}}}",
        rf"\begin{{tabular}}{{{_sides(table)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def as_csv(table: Table) -> str:
    """Numbers are bare, and a margin has a column of its own."""
    columns = []
    for number, (heading, *cells) in enumerate(zip(table.header, *table.rows, strict=True)):
        if number < table.text_columns:
            columns.append([inert(cell) for cell in (heading, *cells)])
            continue
        parts = [re.sub(r"(?<=\d),(?=\d{3})", "", cell).partition(" ± ") for cell in cells]
        columns.append([inert(heading), *(value for value, _, _ in parts)])
        if any(margin for _, _, margin in parts):
            columns.append([inert(f"{heading} margin"), *(margin for _, _, margin in parts)])
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(zip(*columns, strict=True))
    return buffer.getvalue()


def as_html(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        pairs = zip(_sides(table), cells, strict=True)
        inner = "".join(f'<{tag} class="{s}">{html.escape(cell)}</{tag}>' for s, cell in pairs)
        return f"<tr>{inner}</tr>"

    body = "\n".join(row("td", cells) for cells in table.rows)
    notes = "".join(f'<p class="note">{html.escape(note)}</p>' for note in table.notes)
    grid = f"<table><thead>{row('th', table.header)}</thead><tbody>\n{body}\n</tbody></table>"
    return f'<h3>{html.escape(table.title)}</h3><div class="scroll">{grid}</div>{notes}'


def _sides(table: Table) -> str:
    return "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)


def inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, unless it is only a number."""
    return f"'{text}" if re.match(r"(?![-+]\d+(\.\d+)?\Z)\s*[-+=@]", text) else text
