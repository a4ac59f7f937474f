"""Which column is the label, which the task, and which make up the input."""

import re
from collections import Counter
from itertools import islice

import numpy as np

from sma._utils.errors import SMAError, require
from sma.data.own import cells
from sma.data.own.sheet import Cells, Sheet, as_text, listed
from sma.encoders.layout import Layout, plain_name

# Each tier of names is tried in turn: beside `label`, a `category` or a `y` is a feature.
_LABELS = (
    "label labels",
    "class target targets intent class_label class_name",
    "category label_name label_text topic tag sentiment species",
    "y",
)
TASKS = "task task_id"
_PROSE = {"text", "texts", "sentence", "utterance", "message", "query", "question", "prompt"}
_PROSE |= {"title", "subject", "body", "content", "description", "review", "comment", "document"}
_LABEL_NAMES = set(" ".join(_LABELS).split())
USUAL_NAMES = {*_LABEL_NAMES, *TASKS.split(), *_PROSE}
# Row numbers, ids and other spellings of the label would give the answer away.
_NO_INPUT = re.compile(
    r"id|(.*_)?uuid|index(_level_\d+)?|idx|row|#|unnamed:_.*|level_\d|no\.?|split|fold|tasks?"
    r"|labels?(_.*)?|.*_label|(class|target)_(name|index|idx|id)"
)
_MOST_CATEGORIES, _FEW = 100, 12
_ENOUGH_ROWS = 20  # To show that a column's values never come again.
_MOST_LISTED = 30


def find_column(sheet: Sheet, key: str, given: str | None, *tiers: str) -> str | None:
    """The column that the option `key` has `given`, or else the one in the first tier of names."""
    if given is not None:
        name = given if given in sheet.columns else plain_name(given)
        if name not in sheet.columns:
            advice = f"give data.{key}=, from {_choices(sheet)}"
            raise SMAError(f"{sheet.path} has no column {given!r}: {advice}.")
        return name
    for tier in tiers:
        if names := [name for name in tier.split() if name in sheet.columns]:
            either = f"{sheet.path}: the {key} may be {' or '.join(names)}; give data.{key}=."
            require(len(names) == 1, either)
            return names[0]
    return None


def label_column(sheet: Sheet, given: str | None, earlier: str | None, needed: bool) -> str | None:
    if name := find_column(sheet, "label", given, earlier or "", *_LABELS):
        return name
    if sheet.categories and sheet.categories[-1] == list(sheet.columns)[-1]:
        return sheet.categories[-1]  # As Weka takes it.
    if not needed:
        return None
    if not sheet.headed:  # One column of few whole values may stand out, or the last, of words.
        names = [name for name in _useful(sheet, set()) if _values(sheet.columns[name])]
        few = [name for name in names if _is_category(sheet.columns[name])]
        numbers = {name: np.nan_to_num(cells.numbers_in(sheet.columns[name])) for name in few}
        few = [name for name in few if not np.modf(numbers[name])[0].any()]
        words = [name for name in few if not cells.mostly(sheet.columns[name], cells.is_number)]
        if len(few) == 1 or (words and words == names[-1:]):
            return few[-1]
    advice = "put a comma or a tab between each input and its label"
    require(len(sheet.columns) != 1, f"{sheet.path} has only one column, so no label: {advice}.")
    raise SMAError(f"{sheet.path} has no label column: give data.label=, from {_choices(sheet)}.")


def infer_layout(sheet: Sheet, chosen: list[str] | None, taken: set[str | None]) -> Layout:
    """The input columns: those `chosen`, or else all that are not `taken` and are no row's id."""
    names = [str(find_column(sheet, "columns", n)) for n in chosen or _useful(sheet, taken)]
    require(taken.isdisjoint(names), "data.columns may name neither the label nor the task.")
    kinds = {name: _kind(sheet, name) for name in names}
    nothing = f"{sheet.path} has no column of texts, numbers or vectors to learn from."
    require(set(kinds.values()) - {"empty"}, nothing)
    kinds |= dict.fromkeys(_texts(sheet, kinds), "text")
    categories, codes = _of_kind(kinds, "category"), _of_kind(kinds, "words", "code", "empty")
    # Where most values come only once, as tickets do, a new one is no news.
    filled = {name: list(filter(None, map(as_text, sheet.columns[name]))) for name in codes}
    watched = categories + [n for n in codes if len(set(filled[n])) <= 0.7 * len(filled[n])]
    return Layout(
        _of_kind(kinds, "text"),
        _of_kind(kinds, "number"),
        categories,
        {name: cells.vectors(sheet, name).shape[1] for name in _of_kind(kinds, "vector")},
        order=list(sheet.columns),
        headed=sheet.headed,
        dates=_of_kind(kinds, "date"),
        codes=codes,
        seen={name: [] for name in watched},
    )


def _of_kind(kinds: dict[str, str], *wanted: str) -> list[str]:
    return [name for name, kind in kinds.items() if kind in wanted]


def _kind(sheet: Sheet, name: str) -> str:
    """By its own cells. `words` may be a text, and so may a `category` or an `empty` column."""
    column = sheet.columns[name]
    if name in sheet.categories:
        return "category" if len(_values(column)) <= _MOST_CATEGORIES else "code"
    if all(map(cells.is_missing, column)):
        return "empty"
    if cells.mostly(column, cells.is_vector):
        return "vector"
    if name == "text":
        return "words"
    if isinstance(column, list) and {list, np.ndarray} & set(map(type, column)):  # Such as tags.
        return "code"
    if cells.mostly(column, cells.as_moment, share=0.85):
        return "date"
    if name.endswith("_id"):
        return "category" if _is_category(column) else "code"
    if not cells.mostly(column, cells.is_number):
        return "category" if _is_category(column) else "words"
    words = [as_text(column[row]) for row in cells.words_among(column)]
    if not words or (len(words) == 1 and words[0][:1].isdigit()):  # `3 kg` is a slip to refuse.
        return "number"
    # The doors of a car are 2, 3, 4 or `5more`.
    return "category" if _is_category(column) and len(_values(column)) <= _FEW else "code"


def _texts(sheet: Sheet, kinds: dict[str, str]) -> list[str]:
    """The columns whose cells are joined and encoded."""
    columns, few, many = sheet.columns, _of_kind(kinds, "category"), _of_kind(kinds, "words")
    named = [name for name in many if name in _PROSE]
    # Among other categories, a `title` or a `body` of a word or two is one more.
    stands_out = len(few) < 2 or bool(named)
    titles = [name for name in few if name in _PROSE and name not in sheet.categories]
    named += [name for name in titles if stands_out or is_prose(columns[name])]
    codes = [columns[name] for name in _of_kind(kinds, "code")]
    coded_numbers = any(cells.mostly(column, cells.is_number) for column in codes)
    if named:
        texts = named + [name for name in many if _holds_sentences(columns[name])]
    elif _of_kind(kinds, "number", "vector") or coded_numbers:
        texts = [name for name in many if is_prose(columns[name])]
    elif len(few) > 1:
        texts = [name for name in many if is_prose(columns[name]) or _shares_words(columns[name])]
    elif many or sheet.categories or _of_kind(kinds, "date", "code"):
        texts = many
    else:
        texts = few  # Alone, it is a short text.
    return texts and texts + [name for name in _of_kind(kinds, "empty") if name in _PROSE]


def _useful(sheet: Sheet, taken: set[str | None]) -> list[str]:
    forms = {f"{name}_{form}" for name in taken for form in ("id", "name", "code", "index")}
    return [
        name
        for name, column in sheet.columns.items()
        if not (name in taken or name in forms or _NO_INPUT.fullmatch(name))
        and not (is_row_id(name, column) or _holds_objects(column))
    ]


def name_by_place(sheet: Sheet, layout: Layout, labelled: bool) -> None:
    """Give a file with no header the columns of the first file, or those left without its label."""
    orders = [layout.order]
    if not labelled:
        bare = set(layout.order) - {layout.label, layout.task}
        for kept in (bare, set(layout.columns), set(layout.required)):
            orders.append([name for name in layout.order if name in kept])
        if not layout.order and layout.columns in (layout.numbers, layout.texts):
            orders.append(layout.columns)
    if names := next((names for names in orders if len(names) == len(sheet.columns)), None):
        sheet.columns = dict(zip(names, sheet.columns.values(), strict=True))
    elif layout.order and not layout.headed:  # Its numbered names would match the wrong columns.
        raise SMAError(
            f"{sheet.path} has no header and {len(sheet.columns):,} columns, and the data learned "
            f"had {len(layout.order):,}: say which are the input, with data.columns=."
        )


def rename_columns(
    sheet: Sheet, layout: Layout, chosen: list[str] | None, taken: set[str | None]
) -> None:
    """Give a later sheet the layout's names for its columns, which `chosen` may list in order."""
    sources = {}
    if chosen and not {*layout.required} <= {*map(plain_name, chosen)} <= {*layout.columns}:
        names = layout.required if len(chosen) == len(layout.required) else layout.columns
        wanted = f"data.columns must name the columns for {listed(names, _MOST_LISTED)}."
        require(len(chosen) == len(names), wanted)
        for name, source in zip(names, chosen, strict=True):
            sources[name] = str(find_column(sheet, "columns", source))
    elif len(layout.texts) == 1 and layout.texts[0] not in sheet.columns:
        spare = _useful(sheet, {*taken, *layout.columns, layout.label, *_LABEL_NAMES})
        words = [name for name in spare if _kind(sheet, name) in ("words", "category")]
        if len(words) == 1 and (words[0] in _PROSE or any(taken)):
            sources[layout.texts[0]] = words[0]
    if sources:
        sheet.notes.append(f"read {listed(sources.values())} as {listed(sources)}")
        others = {name: x for name, x in sheet.columns.items() if name not in sources.values()}
        sheet.columns = others | {name: sheet.columns[source] for name, source in sources.items()}


def absent_columns(sheet: Sheet, layout: Layout) -> list[str]:
    """The needed ones that a later sheet lacks. It gets an empty one for each that is optional."""
    if absent := [name for name in layout.optional if name not in sheet.columns]:
        sheet.warn(f"it lacks the columns {listed(absent)}, which are taken to be empty")
        sheet.columns |= {name: [None] * len(sheet.rows) for name in absent}
    unneeded = [] if layout.embeds_texts else layout.texts  # Texts beside vectors are only kept.
    return [name for name in layout.columns if name not in sheet.columns and name not in unneeded]


def _choices(sheet: Sheet) -> str:
    """The columns that are likeliest to be labels, and advice that loses no row if followed."""
    variety = {name: len(_values(column[:200])) for name, column in sheet.columns.items()}
    names = list(sheet.columns)
    if len(names) > _MOST_LISTED:
        names.sort(key=lambda name: (variety[name] < 2, variety[name]))
    if sheet.headed or not len(sheet.rows):
        doubt = "; or data.header=false if those are no names" * bool(sheet.delimiter)
        return listed(names, _MOST_LISTED) + doubt
    samples = (f"{n} ({as_text(sheet.columns[n][0])[:20]!r})" for n in names[:_MOST_LISTED])
    return f"{', '.join(samples)}, as it has no header (or give data.header=true)"


def is_row_id(name: str, column: Cells) -> bool:
    """PassengerId differs in every row, unlike `store_id`, and is no number as `malic_acid` is."""
    if not name.endswith("id") or (name.endswith("_id") and len(column) < _ENOUGH_ROWS):
        return False
    values = _values(column)
    plain = name.endswith("_id") or all(re.fullmatch(r"[\w-]+", value) for value in values)
    return plain and len(values) == len(column)


def is_prose(column: Cells) -> bool:
    """As against names, codes and dates."""
    texts = _first_texts(column)
    words = len(re.findall(r"[^\W\d_]{2,}(?!\d)|[\u3040-\u9fff]", " ".join(texts)))
    in_other_scripts = sum(not text.isascii() and len(text) > 8 for text in texts)
    return words > 2.5 * len(texts) or 2 * in_other_scripts > len(texts)


def _holds_sentences(column: Cells) -> bool:
    """Most words of names and addresses have a capital, and those of links have marks."""
    words = " ".join(_first_texts(column)).split()
    plain = [word for word in words if word[0].isalpha() and not re.search(r"^[A-Z]|[/@]", word)]
    return is_prose(column) and 2 * len(plain) > len(words)


def _shares_words(column: Cells) -> bool:
    """As short texts do. Names and codes that never come again say nothing of a new row."""
    rows = [set(re.findall(r"[^\W\d_]+", as_text(cell).lower())) for cell in column]
    counts = Counter(word for words in rows for word in words)
    shared = {word for word, count in counts.items() if 1 < count < len(rows)}
    return 2 * sum(bool(words & shared) for words in rows) > len(rows)


def _first_texts(column: Cells) -> list[str]:
    return list(islice(filter(None, map(as_text, column)), 1000))


def _values(column: Cells) -> set[str]:
    return set(map(as_text, column)) - {""}


def _is_category(column: Cells) -> bool:
    return len(set(map(as_text, column))) <= min(_MOST_CATEGORIES, len(column) / 2)


def _holds_objects(column: Cells) -> bool:
    firsts = (cell[0] if isinstance(cell, list) and cell else cell for cell in column)
    return isinstance(column, list) and dict in set(map(type, firsts))
