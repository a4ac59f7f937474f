"""The text formats of other learning tools: Weka's ARFF, libsvm, fastText and TREC's."""

import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import arff
import numpy as np

from sma._utils.errors import first_line, require
from sma._utils.limits import WIDEST_VECTOR
from sma.data.own.sheet import Cells, Sheet, column_names, row_error

ARFF = re.compile(r"(\s*%.*\n)*\s*@relation\s", re.IGNORECASE)
_AS_REAL_OR_TEXT = re.compile(
    r"""(@attribute (?:'.*?'|".*?"|\S+)) *(?:(integer|real|numeric)|date)\b.*""", re.IGNORECASE
)
_LIBSVM_ROW = re.compile(r"([-+\d.,e]+(\s+|$))?(qid:\d+\s+)?(\d+:\S+\s*)*")
_MOST_CELLS = 2**29
_LABEL_FIRST = re.compile(r"([A-Z][A-Z_]+|\w+(?:[:_]\w+)+|[-+]?\d\d?) +([^\t]*[^\W\d][^\t]*)")
_FASTTEXT_LABEL = re.compile(r"(?:^|\s+)__label__([^\s,]+)(?:\s*,)?")


def read_arff(path: Path, text: str) -> Sheet:
    lines = [line.strip() for line in text.split("\n")]
    start = next((n for n, line in enumerate(lines, 1) if line.lower().startswith("@data")), 0)
    # The library wants spaces, cuts integers short, and knows neither dates nor ranges.
    lines[:start] = (
        _AS_REAL_OR_TEXT.sub(lambda m: f"{m[1]} {'real' if m[2] else 'string'}", line)
        for line in (line.replace("\t", " ") for line in lines[:start])
    )
    try:
        content = arff.load(iter(lines))
    except (arff.ArffException, ValueError) as error:
        # Its own messages fail on a row that has a percent sign.
        cause = re.sub(r",? (at|in) line %d", "", getattr(error, "message", "")).rstrip(".")[:200]
        row = getattr(error, "line", 1)
        raise row_error(path, row, f"it is not valid ARFF ({cause or error})") from error
    names = column_names(path, [name for name, _ in content["attributes"]])
    kinds = zip(names, content["attributes"], strict=True)
    nominal = [name for name, (_, kind) in kinds if isinstance(kind, list)]
    columns: dict[str, Cells] = {
        name: [row[place] for row in content["data"]] for place, name in enumerate(names)
    }
    rows = [n for n, line in enumerate(lines[start:], start + 1) if line[:1] not in ("", "%")]
    label = names[-1] if names[-1] in nominal else None  # As Weka takes it.
    return Sheet(path, columns, np.array(rows, dtype=int), categories=nominal, label=label)


def is_libsvm(text: str) -> bool:
    rows = list(_uncommented(text[:200_000]).values())[:20]
    paired = any(re.search(r"\d:[-+.\d]+\s+\d+:|^\S+ +\d+:", row) for row in rows)
    return paired and all(map(_LIBSVM_ROW.fullmatch, rows[:1]))


def read_libsvm(path: Path, text: str, expected: Collection[str]) -> Sheet:
    """The vector's name says where its indices start, so that a later file is read alike."""
    from sklearn.datasets import load_svmlight_file

    def loaded(lines: Collection[str]) -> Any:
        labelled = (f"nan {line}" if ":" in line.split()[0] else line for line in lines)
        return load_svmlight_file(io.BytesIO("\n".join(labelled).encode()), zero_based=True)

    lines = _uncommented(text)
    try:
        features, labels = loaded(lines.values())
    except (ValueError, OverflowError):
        for row, line in lines.items():
            try:
                loaded([line])
            except (ValueError, OverflowError) as error:
                cause = f"it is not one label and libsvm's index:value pairs ({first_line(error)})"
                raise row_error(path, row, cause) from error
        raise
    from_zero = "features" not in expected and 0 in features.indices
    name = "features_from_0" if from_zero or "features_from_0" in expected else "features"
    count, width = features.shape
    require(
        width <= WIDEST_VECTOR and count * width <= _MOST_CELLS,
        f"{path} has {count:,} rows of {width:,} libsvm features, too many to hold densely: "
        "split it, or reduce the features first.",
    )
    dense = features[:, int(name == "features") :].astype(np.float32).toarray()
    return Sheet(path, {"label": labels, name: dense}, np.array(list(lines)), sparse=True)


def _uncommented(text: str) -> dict[int, str]:
    lines = enumerate((line.partition("#")[0].strip() for line in text.split("\n")), 1)
    return {row: line for row, line in lines if line}


def is_fasttext(text: str) -> bool:
    return bool(_FASTTEXT_LABEL.search(text.lstrip().partition("\n")[0]))


def read_fasttext(path: Path, text: str) -> Sheet:
    lines = {row: line for row, line in enumerate(text.split("\n"), 1) if line.strip()}
    found = (list(dict.fromkeys(_FASTTEXT_LABEL.findall(line))) for line in lines.values())
    columns: dict[str, Cells] = {
        "label": [own if len(own) > 1 else "".join(own) for own in found],
        "text": [_FASTTEXT_LABEL.sub("", line) for line in lines.values()],
    }
    return Sheet(path, columns, np.array(list(lines)), headed=False)


def is_label_first(text: str) -> bool:
    """Whether each line starts with one of a few words that no sentence would, and a space."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if not all(map(_LABEL_FIRST.fullmatch, lines)):
        return False
    delimited = any(all(mark in line for line in lines) for mark in ",;|")
    return not delimited and 2 * len({line.split()[0] for line in lines}) <= len(lines)


def read_label_first(path: Path, text: str) -> Sheet:
    lines = {row: line for row, line in enumerate(text.split("\n"), 1) if line.strip()}
    labels, texts = zip(*(line.split(maxsplit=1) for line in lines.values()), strict=True)
    columns: dict[str, Cells] = {"label": list(labels), "text": list(texts)}
    notes = ["read the first word of each line as its label"]
    return Sheet(path, columns, np.array(list(lines)), notes, headed=False)
