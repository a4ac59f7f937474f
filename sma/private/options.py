"""How a release reads its rows. All of it is public, so none of it may come from a row."""

from dataclasses import dataclass, field

from sma._utils.errors import require
from sma.data.own import FileOptions
from sma.encoders.intake import Intake
from sma.encoders.layout import Layout, plain_name
from sma.encoders.pictures import image_side


@dataclass(kw_only=True)
class ReleaseOptions(FileOptions):
    """`FileOptions`, with what other commands find out by looking at the rows.

    Here nothing that is left as None is worked out from the rows. The columns are the memory's,
    unless some are named as `texts`, `numbers`, `categories` or `vectors`.

    Attributes:
        texts: The columns that make up a row's text.
        numbers: The columns of numbers.
        categories: The columns of categories.
        vectors: The width of each column of vectors, under its name.
        format: `csv`, `tsv`, `json`, `jsonl`, `parquet`, `npz`, `xlsx`, `arff`, `libsvm` or
            `fasttext`. By default, the file's name says.
        delimiter: The character between cells. By default, the header shows it.
        multiline: Whether a quoted cell may go on over several lines. Say true only of a file that
            a CSV library wrote, since one stray quotation mark could swallow other rows.
        day_first: Whether 03/04/2025 is in April.
    """

    texts: list[str] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    vectors: dict[str, int] = field(default_factory=dict)
    format: str | None = None
    delimiter: str | None = None
    multiline: bool | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one = self.delimiter is None or (len(self.delimiter) == 1 and self.delimiter not in '"\r\n')
        require(one, f"data.delimiter must be one character, not {self.delimiter!r}.")
        require(min(self.vectors.values(), default=1) > 0, "A vector's width must be 1 or more.")

    @property
    def declares_columns(self) -> bool:
        return bool(self.texts or self.numbers or self.categories or self.vectors)


def image_layout(intake: Intake, options: ReleaseOptions) -> Layout:
    """Without `white`, each deep image has the range of its type."""
    known = intake.file_layout
    require(not known or known.image_side, "These rows are images, unlike the data learned.")
    greys = {depth: [0, options.white or 0] for depth in ("integers", "floats")}
    side = known.image_side if known else image_side(intake.name)
    return Layout(image_side=side, greys=greys if options.white else None)


def table_layout(
    intake: Intake, kind: str | None, options: ReleaseOptions
) -> tuple[Layout, list[str]]:
    """The release's columns, and the name that each has in the rows."""
    known = intake.file_layout
    require(not (known and known.image_side), "These rows are no images, unlike the data learned.")
    chosen = [plain_name(name) for name in options.columns or []]
    declared = Layout(
        [plain_name(name) for name in options.texts],
        [plain_name(name) for name in options.numbers],
        [plain_name(name) for name in options.categories],
        {plain_name(name): width for name, width in options.vectors.items()},
        day_first=options.day_first,
    )
    if options.declares_columns:
        once = len(set(declared.columns)) == len(declared.columns)
        require(once and not chosen, "Name each column once, by its kind, without data.columns.")
        return declared, declared.columns
    if known:
        layout = _without_findings(known, options)
        if not chosen or set(chosen) == set(layout.columns):
            return layout, layout.columns
        wanted = f"data.columns must name the columns for {', '.join(layout.columns)}."
        require(len(chosen) == len(layout.columns), wanted)
        return layout, chosen
    if kind == "text" or intake.kind in ("text", "hashing"):
        return Layout(texts=chosen or ["text"]), chosen or ["text"]
    require(
        chosen and (kind == "numbers" or intake.kind == "identity"),
        "A release may not learn its columns from the rows: name them with data.texts=, "
        "data.numbers=, data.categories= or data.vectors= (or with reading=ReleaseOptions(...)).",
    )
    return Layout(numbers=chosen), chosen


def _without_findings(known: Layout, options: ReleaseOptions) -> Layout:
    """Field by field, so that nothing comes along but the columns' names, kinds and widths."""
    require(
        options.decimal or known.decimal != ",",
        "A release takes no decimal mark from rows: give data.decimal=comma or data.decimal=point.",
    )
    require(
        options.day_first is not None or known.day_first is None,
        "A release takes no order of dates from rows: give data.day_first=true or false.",
    )
    return Layout(
        known.texts,
        known.numbers,
        known.categories,
        known.vectors,
        dates=known.dates,
        codes=known.codes,
        as_spelt=known.as_spelt,
        day_first=options.day_first,
    )
