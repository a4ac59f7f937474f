"""Tables in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from sma.reporting.table import Table


def print_table(table: Table) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # A file has no edge to wrap at.
    grid = RichTable(box=box.SIMPLE_HEAD)
    for number, heading in enumerate(table.header):
        side = number < table.text_columns
        grid.add_column(Text(heading), justify="left" if side else "right", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(Text, row))
    console.print(f"\n{table.title}", style="bold")
    for note in table.notes:
        console.print(note, style="dim")
    console.print(grid)
