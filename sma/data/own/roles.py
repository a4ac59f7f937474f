"""Which column is the label, which the task, and which make up the input."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from sma._utils.errors import SMAError, require
from sma.data.own.dates import holds_dates
from sma.data.own.numbers import (
    holds_numbers,
    holds_vectors,
    is_missing,
    numbers_in,
    vectors,
    words_among,
)
from sma.data.own.sheet import Sheet, as_text
from sma.encoders.layout import Layout, plain_name

# Each tier is tried in turn: beside `label`, a `category` or a `y` is a feature.
_LABELS = (
    ("label", "labels"),
    ("class", "target", "targets", "intent", "class_label", "class_name"),
    ("category", "label_name", "label_text", "topic", "tag", "sentiment", "species"),
    ("y",),
)
_TASKS = (("task", "task_id"),)
_PROSE = {"text", "texts", "sentence", "utterance", "message", "query", "question", "prompt"}
_PROSE |= {"title", "subject", "body", "content", "description", "review", "comment", "document"}
USUAL_NAMES = {name for tier in _LABELS + _TASKS for name in tier} | _PROSE
# Row numbers, ids and other spellings of the label would give the answer away.
_NO_INPUT = re.compile(
    r"id|(.*_)?uuid|index(_level_\d+)?|idx|row|#|unnamed:_.*|level_\d|no\.?|split|fold|tasks?"
    r"|labels?(_.*)?|.*_label|(class|target)_(name|index|idx|id)"
)
_MOST_CATEGORIES, _FEW = 100, 12
_ENOUGH_ROWS = 20  # To show that a column's values never come again.
_MOST_LISTED = 30


def label_column(sheet: Sheet, given: str | None, earlier: str | None, needed: bool) -> str | None:
    name = find_column(sheet, given, ((earlier or "",), *_LABELS, (sheet.label or "",)), "label")
    if name or not needed:
        return name
    if sheet.headed is False:
        names = [name for name in _useful(sheet, set()) if _values(sheet, name)]
        found = [own for own in names if _is_category(sheet, own) and _whole(sheet, own)]
        words = [own for own in found if not holds_numbers(sheet.columns[own])]
        if len(found) == 1 or words == (names[-1:] or None):
            return found[-1]
    if len(sheet.columns) == 1:
        advice = "put a comma or a tab between each input and its label"
        raise SMAError(f"{sheet.path} has only one column, and so no label column: {advice}.")
    raise SMAError(f"{sheet.path} has no label column: give data.label=, from {_choices(sheet)}.")


def task_column(sheet: Sheet, given: str | None, earlier: str | None) -> str | None:
    return find_column(sheet, given, ((earlier or "",), *_TASKS), "task")


def find_column(
    sheet: Sheet, given: str | None, tiers: tuple[tuple[str, ...], ...], key: str
) -> str | None:
    if given is not None:
        return _existing(sheet, given, key)
    for tier in tiers:
        if found := [name for name in tier if name in sheet.columns]:
            require(
                len(found) == 1,
                f"{sheet.path}: the {key} may be {' or '.join(found)}; give data.{key}=.",
            )
            return found[0]
    return None


def infer_layout(sheet: Sheet, chosen: list[str] | None, taken: set[str | None]) -> Layout:
    """The input columns: those `chosen`, or else all that are not `taken` and are no row's id."""
    if chosen:
        names = list(dict.fromkeys(_existing(sheet, name, "columns") for name in chosen))
        require(taken.isdisjoint(names), "data.columns may name neither the label nor the task.")
    else:
        names = _useful(sheet, taken)
    kinds = {name: _kind(sheet, name) for name in names}
    require(
        set(kinds.values()) - {"empty"},
        f"{sheet.path} has no column of texts, numbers or vectors to learn from.",
    )

    def of_kind(*wanted: str) -> list[str]:
        return [name for name in names if kinds[name] in wanted]

    texts = _texts(sheet, kinds)
    kinds |= dict.fromkeys(texts, "text")
    return Layout(
        texts,
        of_kind("number"),
        of_kind("category"),
        {name: vectors(sheet, name).shape[1] for name in of_kind("vector")},
        dates=of_kind("date"),
        codes=of_kind("words", "code", "empty"),
    )


def _kind(sheet: Sheet, name: str) -> str:
    """By its own cells. `words` may be a text, and so may a `category` or an `empty` column."""
    cells = sheet.columns[name]
    if name in sheet.categories:
        return "category" if len(_values(sheet, name)) <= _MOST_CATEGORIES else "code"
    if all(map(is_missing, cells)):
        return "empty"
    if holds_vectors(cells):
        return "vector"
    if name == "text":
        return "words"
    if isinstance(cells, list) and any(
        isinstance(cell, list | np.ndarray) for cell in cells
    ):  # Such as tags.
        return "code"
    if holds_dates(cells):
        return "date"
    if name.endswith("_id"):
        return "category" if _is_category(sheet, name) else "code"
    if not holds_numbers(cells):
        return "category" if _is_category(sheet, name) else "words"
    words = [as_text(cells[row]) for row in words_among(cells)]
    if not words or (len(words) == 1 and words[0][0].isdigit()):  # As `3 kg` is, a slip to refuse.
        return "number"
    # The doors of a car are 2, 3, 4 or `5more`.
    few = _is_category(sheet, name) and len(_values(sheet, name)) <= _FEW
    return "category" if few else "code"


def _texts(sheet: Sheet, kinds: dict[str, str]) -> list[str]:
    """The columns whose cells are joined and encoded."""
    few = [name for name, kind in kinds.items() if kind == "category"]
    many = [name for name, kind in kinds.items() if kind == "words"]
    named = [name for name in many if name in _PROSE]
    # Among other categories, a `title` or a `body` of a word or two is one more.
    stands_out = len(few) < 2 or bool(named)
    titles = [name for name in few if name in _PROSE and name not in sheet.categories]
    named += [name for name in titles if stands_out or is_prose(sheet, name)]
    others = [name for name in many if name not in named]
    mixed = (holds_numbers(sheet.columns[name]) for name in kinds if kinds[name] == "code")
    numeric = bool({"number", "vector"} & set(kinds.values())) or any(mixed)
    if named:
        texts = named + [name for name in others if _holds_sentences(sheet, name)]
    elif numeric:
        texts = [name for name in others if is_prose(sheet, name)]
    elif len(few) > 1:
        texts = [name for name in others if is_prose(sheet, name) or _shares_words(sheet, name)]
    elif many or sheet.categories or set(kinds.values()) - {"empty"} != {"category"}:
        texts = others
    else:
        texts = few  # Alone, it is a short text.
    if texts:
        texts += [name for name, kind in kinds.items() if kind == "empty" and name in _PROSE]
    return [name for name in kinds if name in texts]


def _useful(sheet: Sheet, taken: set[str | None]) -> list[str]:
    label_forms = {f"{name}_{form}" for name in taken for form in ("id", "name", "code", "index")}
    return [
        name
        for name, cells in sheet.columns.items()
        if name not in taken
        and name not in label_forms
        and not (_NO_INPUT.fullmatch(name) or is_row_id(sheet, name))
        and not (isinstance(cells, list) and any(map(_is_nested, cells)))
    ]


def is_row_id(sheet: Sheet, name: str) -> bool:
    """PassengerId differs in every row, unlike `store_id`, and is no number as `malic_acid` is."""
    if not name.endswith("id") or (name.endswith("_id") and len(sheet.rows) < _ENOUGH_ROWS):
        return False
    values = _values(sheet, name)
    plain = name.endswith("_id") or all(re.fullmatch(r"[\w-]+", value) for value in values)
    return plain and len(values) == len(sheet.rows)


def name_by_place(sheet: Sheet, layout: Layout, labelled: bool) -> None:
    """Give a file with no header the columns of the first file, or those left without its label."""
    bare = [name for name in layout.order if name not in (layout.label, layout.task)]
    inputs = [name for name in layout.order if name in layout.columns]
    required = [name for name in inputs if name not in layout.optional]
    one_kind = layout.columns in (layout.numbers, layout.texts) and not layout.order
    known = [
        layout.order,
        *([] if labelled else [bare, inputs, required, layout.columns * one_kind]),
    ]
    if names := next((names for names in known if len(names) == len(sheet.columns)), None):
        sheet.columns = dict(zip(names, sheet.columns.values(), strict=True))
    elif layout.order and not layout.headed:  # Its numbered names would match the wrong columns.
        raise SMAError(
            f"{sheet.path} has no header and {len(sheet.columns):,} columns, and the data learned "
            f"had {len(layout.order):,}: say which are the input, with data.columns=."
        )


def matched(
    sheet: Sheet, layout: Layout, chosen: list[str] | None, taken: set[str | None]
) -> Layout:
    """`layout` under this sheet's names for its columns, which `chosen` may give, in order."""
    names = dict(zip(layout.columns, layout.columns, strict=True))
    if chosen and not {*layout.required} <= {*map(plain_name, chosen)} <= names.keys():
        old = layout.required if len(chosen) == len(layout.required) else layout.columns
        require(len(chosen) == len(old), f"data.columns must name the columns for {listed(old)}.")
        names |= dict(zip(old, map(plain_name, chosen), strict=True))
    elif len(layout.texts) == 1 and layout.texts[0] not in sheet.columns:
        spare = _useful(sheet, {*taken, *names, layout.label, *(n for t in _LABELS for n in t)})
        words = [name for name in spare if _kind(sheet, name) in ("words", "category")]
        if len(words) == 1 and (words[0] in _PROSE or any(taken)):
            names[layout.texts[0]] = words[0]
    fill_absent(sheet, [name for name in layout.optional if names[name] == name])
    payload = not layout.embeds_texts  # Texts beside vectors are only kept, so they may be absent.
    texts = [names[n] for n in layout.texts if names[n] in sheet.columns or not payload]
    return replace(
        layout,
        texts=[_existing(sheet, name, "columns") for name in texts],
        numbers=[_existing(sheet, names[name], "columns") for name in layout.numbers],
        categories=[_existing(sheet, names[name], "columns") for name in layout.categories],
        vectors={_existing(sheet, names[name], "columns"): w for name, w in layout.vectors.items()},
        dates=[_existing(sheet, names[name], "columns") for name in layout.dates],
        codes=[_existing(sheet, names[name], "columns") for name in layout.codes],
    )


def fill_absent(sheet: Sheet, names: list[str]) -> None:
    """Give the sheet an empty column for each of these that it lacks."""
    absent = [name for name in names if name not in sheet.columns]
    if absent:
        sheet.warn(f"it lacks the columns {listed(absent)}, which are taken to be empty")
    for name in absent:
        sheet.columns[name] = [None] * len(sheet.rows)


def _existing(sheet: Sheet, given: str, key: str) -> str:
    if (name := given if given in sheet.columns else plain_name(given)) not in sheet.columns:
        raise SMAError(
            f"{sheet.path} has no column {given!r}: give data.{key}=, from {_choices(sheet)}."
        )
    return name


def _is_nested(cell: object) -> bool:
    return isinstance(cell[0] if isinstance(cell, list) and cell else cell, dict)


def _values(sheet: Sheet, name: str) -> set[str]:
    return set(map(as_text, sheet.columns[name])) - {""}


def _is_category(sheet: Sheet, name: str) -> bool:
    count = len(set(map(as_text, sheet.columns[name])))
    return count <= min(_MOST_CATEGORIES, len(sheet.rows) / 2)


def _whole(sheet: Sheet, name: str) -> bool:
    values = numbers_in(sheet.columns[name])
    return not (values[np.isfinite(values)] % 1).any()


def _shares_words(sheet: Sheet, name: str) -> bool:
    """As short texts do. Names and codes that never come again say nothing of a new row."""
    cells = [set(re.findall(r"[^\W\d_]+", as_text(cell).lower())) for cell in sheet.columns[name]]
    counts = Counter(word for own in cells for word in own)
    return 2 * sum(any(1 < counts[w] < len(cells) for w in own) for own in cells) > len(cells)


def _first_texts(sheet: Sheet, name: str) -> list[str]:
    return list(islice(filter(None, map(as_text, sheet.columns[name])), 1000))


def _holds_sentences(sheet: Sheet, name: str) -> bool:
    """Most words of names and addresses have a capital, and those of links have marks."""
    words = " ".join(_first_texts(sheet, name)).split()
    plain = [word for word in words if word[0].isalpha() and not re.search(r"^[A-Z]|[/@]", word)]
    return is_prose(sheet, name) and 2 * len(plain) > len(words)


def is_prose(sheet: Sheet, name: str) -> bool:
    """As against names, codes and dates."""
    texts = _first_texts(sheet, name)
    words = sum(len(re.findall(r"[^\W\d_]{2,}(?!\d)|[\u3040-\u9fff]", t)) for t in texts)
    return words > 2.5 * len(texts) or 2 * sum(not t.isascii() and len(t) > 8 for t in texts) > len(
        texts
    )


def _choices(sheet: Sheet) -> str:
    """The columns, and advice that loses no row when it is followed."""
    # Of many, a label is likeliest among the last, or among those with the fewest values.
    names = list(sheet.columns)
    fewest = sorted(names, key=lambda name: _variety(sheet, name))[: _MOST_LISTED - 2]
    shown = [name for name in names if name in (names[0], *fewest, names[-1])]
    more = f" and {len(names) - len(shown):,} more" * (len(names) > len(shown))
    if sheet.headed is False and len(sheet.rows):
        samples = (f"{name} ({as_text(sheet.columns[name][0])[:20]!r})" for name in shown)
        return f"{', '.join(samples)}{more}, as it has no header (or give data.header=true)"
    doubt = "; or data.header=false if those are no names" * (sheet.headed is None)
    return ", ".join(repr(name[:40]) for name in shown) + more + doubt


def _variety(sheet: Sheet, name: str) -> tuple[bool, bool, int]:
    """Words come before numbers, and a column that never varies comes last."""
    cells = sheet.columns[name][:200]
    count = len(set(map(as_text, cells)))
    return count < 2, holds_numbers(cells), count


def listed(names: Iterable[str]) -> str:
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown[:12]) + ", ..." * (len(shown) > 12)
