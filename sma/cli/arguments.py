"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Memory = Annotated[Path, typer.Argument(metavar="MEMORY")]
File = Annotated[Path, typer.Argument(metavar="FILE")]
Options = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
