"""One offline page on which to explore a memory."""

import base64
import hashlib
import json
from pathlib import Path
from string import Template
from typing import Any

from sma.reporting.graph import colour_of, label_graph, lay_out

_FOLDER = Path(__file__).parent
_SCRIPTS = "data.js", "map.js", "details.js", "bytes.js", "page.js"


def explorer_page(contents: dict[str, Any], graph: Any) -> str:
    """From what `sma.memory.contents` gave, with the file's `name`, size and whether `encrypted`.

    All that users wrote is in one block of JSON, which the script only ever shows as text. The
    page's policy lets nothing else run, and nothing be fetched.
    """
    places, discs = lay_out(label_graph(graph))
    data = contents | {
        "places": {node.split()[1]: [round(x, 3), round(y, 3)] for node, (x, y) in places.items()},
        "discs": [disc._asdict() | {"colour": colour_of(disc.theme)} for disc in discs],
        "left_out": left_out(contents),
    }
    style, script = _read("page.css"), "\n".join(map(_read, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    inert = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")
    return Template(_read("page.html")).substitute(
        policy=policy, style=style, script=script, data=inert
    )


def left_out(contents: dict[str, Any]) -> str:
    """A sentence on what the page lacks, if anything."""
    listed = {key: len(contents[key]) for key in ("labels", "concepts", "edges", "episodes")}
    listed["labels"] -= 1  # The first stands for having none.
    lacks = [
        f"{count:,} of the {total:,} {key}"
        for key, count in listed.items()
        if count < (total := contents["totals"][key])
    ]
    return f"To stay small, the page has {', '.join(lacks)}. Its counts are of all." * bool(lacks)


def _read(name: str) -> str:
    return (_FOLDER / name).read_text("utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
