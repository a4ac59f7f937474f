"""What a user may say about a file."""

from dataclasses import dataclass, field

from sma._utils.errors import look_up, require

DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}


@dataclass
class FileOptions:
    """How to read a file. Whatever is left as None is worked out from the file.

    Attributes:
        label: The name of the label column.
        task: The name of the task column.
        columns: The names of the columns that make up the input.
        encoding: The encoding of a text file, such as `cp1251`.
        decimal: The decimal mark: `point` or `comma`.
        header: Whether a CSV or TSV file has a header. If not, its columns are called `column_1`,
            `column_2` and so on.
        quotes: Whether quotation marks enclose cells in such a file. If not, they are text.
        sheet: The name of the sheet to read in a workbook.
        white: The grey that is white in images of more than 8 bits. With 0, each image has the
            range of its type.
    """

    label: str | None = None
    task: str | None = None
    columns: list[str] | None = None
    encoding: str | None = None
    decimal: str | None = None
    header: bool | None = field(default=None, kw_only=True)
    quotes: bool | None = field(default=None, kw_only=True)
    sheet: str | None = field(default=None, kw_only=True)
    white: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        look_up("decimal mark", self.decimal or "point", DECIMAL_MARKS)
        require(0 <= (self.white or 0) < float("inf"), "data.white must be a grey such as 4095.")
