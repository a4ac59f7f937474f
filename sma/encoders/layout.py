"""Rows of a table or a folder, and how their columns make one vector."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sma.encoders.scaling import Scaling, date_relevance, relevance_of
from sma.storage.state import Array

# The greys that are black and white, for deep pictures of `integers` and of `floats`.
Greys = dict[str, list[float]]

CATEGORY_WIDTH, CODE_WIDTH, DATE_WIDTH = 16, 64, 9
MOST_VALUES = 32  # Of one category, that are kept in words.
_TEXT_WEIGHT = 20  # A text or an embedding counts for at least this many numeric columns.
# As how many numbers a part counts, if it tells nothing of the labels and if it tells all.
_GAINS = {"date": (0.0, 4.0), "value": (0.25, 2.0), "code": (0.25, 4.0)}
_BESIDE_TEXT = {"date": (0, 12), "value": (0.25, 12), "code": (0.5, 12), "category": (0.75, 12)}


def plain_name(name: str) -> str:
    """A column's name without case or padding, and with one underscore between its words."""
    composed = unicodedata.normalize("NFKC", name).casefold().strip("\ufeff\u200b\"'_ \t\r\n")
    return re.sub(r"[\s_-]+(?=[^\s_-])", "_", composed)


@dataclass(frozen=True)
class Layout:
    """The names of the input columns by kind, with each vector's width; or the side of an image.

    A row's *features* are its numbers, then a code for each category, then its vectors, its
    dates, and its `codes`: columns of many values, or of numbers among words.

    Each of these `parts` has a *gain*, by what it tells of the labels. One with the gain 0 has been
    0 in every stored vector, so a later batch can give it another.
    """

    texts: list[str] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    vectors: dict[str, int] = field(default_factory=dict)
    image_side: int = 0
    scaling: Scaling | None = None
    label: str | None = None  # The columns that a later file is first searched for.
    task: str | None = None
    order: list[str] = field(default_factory=list)  # All columns of the first table.
    headed: bool = True  # Whether it named them.
    decimal: str | None = None  # Its decimal mark, once a number has shown it.
    greys: Greys | None = None
    raw: bool = False  # Its numbers are never scaled, as those of an array are not.
    typical: list[float] = field(default_factory=list)  # What fills the gaps in raw numbers.
    dates: list[str] = field(default_factory=list)
    day_first: bool | None = None  # Whether 03/04/2025 is in April, once a date has shown it.
    codes: list[str] = field(default_factory=list)
    seen: dict[str, list[int]] = field(default_factory=dict)  # Digests of categories' values.
    values: dict[str, list[str]] = field(default_factory=dict)  # Their usual ones, to word rules.
    as_spelt: bool = False  # Categories differ unless only in case, so 2 is not 2.0.
    text_encoder: str = "text"  # The one that suits the first texts' language.

    @classmethod
    def restored(cls, described: dict[str, Any]) -> "Layout":
        scaling = described["scaling"]
        return replace(cls(**described), scaling=scaling and Scaling(**scaling))

    @property
    def columns(self) -> list[str]:
        features = [*self.numbers, *self.categories, *self.vectors, *self.dates, *self.codes]
        return [*self.texts, *features]

    @property
    def optional(self) -> list[str]:
        """The columns that a later table may lack."""
        categories = self.categories if self.texts and not self.as_spelt else []
        return [*categories, *self.dates, *self.codes]

    @property
    def required(self) -> list[str]:
        optional = set(self.optional)
        return [name for name in self.columns if name not in optional]

    @property
    def embeds_texts(self) -> bool:
        """A vector beside a text is taken to be its embedding."""
        return bool(self.texts) and not self.vectors

    @property
    def kind(self) -> str:
        return "image" if self.image_side else "text" if self.embeds_texts else "numbers"

    @property
    def encoder(self) -> str:
        """The one to use if none is named."""
        return {"image": "image", "text": self.text_encoder, "numbers": "identity"}[self.kind]

    @cached_property
    def parts(self) -> list[tuple[str, slice]]:
        """Kinds, with their places among a row's features. A code is its value, then its signs."""
        widths = [
            ("numbers", len(self.numbers)),
            *[("category", CATEGORY_WIDTH)] * len(self.categories),
            *(("vector", width) for width in self.vectors.values()),
            *[("date", DATE_WIDTH)] * len(self.dates),
            *[("value", 1), ("code", CODE_WIDTH)] * len(self.codes),
        ]
        parts, start = [], 0
        for kind, width in widths:
            parts.append((kind, slice(start, start + width)))
            start += width
        return parts

    @property
    def width(self) -> int:
        return int(self.parts[-1][1].stop)

    def of_kind(self, *kinds: str) -> Array:
        """Which features [width] belong to parts of these kinds."""
        chosen = np.zeros(self.width, dtype=bool)
        for kind, places in self.parts:
            chosen[places] = kind in kinds
        return chosen

    @property
    def is_mixed(self) -> bool:
        """Whether it weighs several kinds of column against each other."""
        coded = bool(self.categories or self.dates or self.codes)
        return coded or self.embeds_texts + bool(self.numbers) + len(self.vectors) > 1

    def fitted(self, features: Array | None, labels: Array | None = None) -> "Layout":
        """With the scaling of these `features` [n, width], which then holds for all later ones.

        The `labels` [n] show how much dates, codes and the categories beside a text should count.
        """
        if features is None or self.raw or self.scaling:
            return self
        centres, scales = [0.0] * self.width, [1.0] * self.width
        for kind, places in self.parts:
            if kind in ("numbers", "value", "vector"):
                measured = Scaling.of(features[:, places], embedding=kind == "vector")
                centres[places], scales[places] = measured.centres, measured.scales
        lowest, highest = np.fmin.reduce(features), np.fmax.reduce(features)
        numeric = self.of_kind("numbers", "value")
        empty = np.flatnonzero(numeric & np.isnan(lowest)).tolist()
        constant = np.flatnonzero(numeric & (lowest == highest)).tolist()
        scaling = Scaling(centres, scales, empty=empty, constant=constant)
        weighed = self.of_kind(*self._gain_ranges(scaling))
        if not weighed.any():
            return replace(self, scaling=scaling)
        for kind, places in self.parts:
            block = features[:, places]
            if kind in ("category", "code") and weighed[places].all() and (block == block[0]).all():
                centres[places] = block[0].tolist()
        scaling = replace(scaling, centres=centres, gains=(~weighed).astype(float).tolist())
        scaling = self._with_gains(scaling, features, labels)
        total = float(self._shares(scaling).sum()) or 1.0
        return replace(self, scaling=replace(scaling, total=total))

    def completed(self, later: "Records") -> "Layout":
        """With what only a `later` batch has shown."""
        told, scaling, features = later.layout, self.scaling, later.numbers
        if scaling and features is not None and features.shape[1:] == (self.width,):
            scaling = self._with_gains(scaling.completed(features), features, later.labels)
        return replace(
            self._with_categories_of(told) if told.columns == self.columns else self,
            scaling=scaling,
            typical=self.typical or told.typical,
            decimal=self.decimal or told.decimal,
            day_first=told.day_first if self.day_first is None else self.day_first,
            greys=self.greys if self.greys is None else (told.greys or {}) | self.greys,
        )

    def joined(self, other: "Layout") -> "Layout":
        """As if it had learned the rows of an `other` memory of the same columns, for a merge."""
        ours, theirs = self.scaling, other.scaling
        if not (ours and theirs) or (self.parts, self.kind) != (other.parts, other.kind):
            return self
        gains = np.array(theirs.gains or [1.0] * self.width)
        spreads = np.where(gains > 0, theirs.scales, 0)
        spreads[theirs.constant] = 0
        rows = np.array(theirs.centres) + np.outer([-1, 0, 1], spreads)
        rows[:, theirs.empty] = np.nan
        joined = self._with_gains(ours.completed(rows), rows, None)
        if joined.gains:
            adopted = self.of_kind("date") & (np.array(joined.gains) == 0)
            centres = np.where(adopted, theirs.centres, joined.centres).tolist()
            scales = np.where(adopted, theirs.scales, joined.scales).tolist()
            gains = np.where(adopted, gains, joined.gains)
            joined = replace(joined, centres=centres, scales=scales, gains=gains.tolist())
        return replace(self._with_categories_of(other), scaling=joined)

    def scaled(self, features: Array) -> Array:
        if self.typical:
            return np.where(np.isnan(features), np.array(self.typical, features.dtype), features)
        if not self.scaling:
            return features
        return self.scaling(self._with_zeros(features), self._weights(self.scaling))

    def unscaled(self, scores: Array) -> Array:
        scaling = self.scaling
        return scaling.inverse(scores, self._weights(scaling)) if scaling else scores

    def _with_categories_of(self, other: "Layout") -> "Layout":
        seen = {n: sorted({*self.seen[n], *other.seen[n]}) for n in self.seen if n in other.seen}
        values = {}
        for name in self.categories:
            if both := [*self.values.get(name, []), *other.values.get(name, [])]:
                values[name] = list(dict.fromkeys(both))[:MOST_VALUES]
        return replace(self, seen=seen, values=values)

    def _with_gains(self, scaling: Scaling, features: Array, labels: Array | None) -> Scaling:
        """A part gets its gain once it varies, and a date's once it tells labels apart."""
        if all(scaling.gains):
            return scaling
        centres, scales, gains = list(scaling.centres), list(scaling.scales), list(scaling.gains)
        moved, undated = np.abs(self._with_zeros(features) - centres) > 0, ~self.of_kind("date")
        ranges = self._gain_ranges(scaling)
        for kind, places in self.parts:
            block, first = features[:, places], places.start
            if all(gains[places]) or not (kind == "date" or moved[:, places].any()):
                continue
            if kind != "date":
                relevance = np.full(block.shape[1], relevance_of(block, labels))
            elif self.embeds_texts:
                relevance = date_relevance(block, labels, None)
            else:
                others = scaling(features, np.sqrt(self._shares(replace(scaling, gains=[]))))
                relevance = date_relevance(block, labels, others[:, undated])
                if not undated.any():  # There is nothing else to go by.
                    relevance = np.maximum(relevance, 0.1)
            if kind == "date" and not gains[first]:
                measured = Scaling.of(block[:, :1])
                centres[first], scales[first] = measured.centres[0], measured.scales[0]
            least, most = ranges[kind]
            earned = (least + (most - least) * relevance).round(3).tolist()
            gains[places] = [old or new for old, new in zip(gains[places], earned, strict=True)]
        if gains == scaling.gains and scaling.total:
            return scaling
        return replace(scaling, centres=centres, scales=scales, gains=gains)

    def _with_zeros(self, features: Array) -> Array:
        """An empty category is a value of its own, where an empty number is a typical one."""
        signs = self.of_kind("category", "code")
        return np.where(signs & np.isnan(features), 0, features) if signs.any() else features

    def _weights(self, scaling: Scaling) -> Array:
        """[width], for a length of about 1, as an embedding has."""
        shares = self._shares(scaling)
        least = _TEXT_WEIGHT if self._gain_ranges(scaling) is _BESIDE_TEXT else 0
        return np.asarray(np.sqrt(shares / max(scaling.total or shares.sum(), least)))

    def _shares(self, scaling: Scaling) -> Array:
        """Before its gain, a category or a code counts as one number."""
        shares = (np.array(scaling.scales) > 0).astype(float)
        for kind, places in self.parts:
            if kind in ("category", "code"):
                shares[places] /= len(shares[places])
        return np.asarray(shares * (scaling.gains or 1))

    def _gain_ranges(self, scaling: Scaling) -> Mapping[str, tuple[float, float]]:
        has_embedding = not all(scaling.scales)
        return _BESIDE_TEXT if self.embeds_texts or has_embedding else _GAINS


@dataclass(frozen=True)
class Embedded:
    """Texts that are encoded already. A memory takes its vectors as they are, and reads the texts.

    Attributes:
        vectors: Numbers [n, width].
        texts: The n texts that they stand for.

    Example:
        >>> from sma import Embedded, SyntheticMemory
        >>> memory = SyntheticMemory()
        >>> _ = memory.observe(Embedded([[0, 1], [1, 0]], ["lost card", "rain"]), ["bank", "sky"])
        >>> memory.recall([[0, 0.9]], k=1)[0][0].text
        'lost card'
    """

    vectors: Any
    texts: Sequence[str]

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: Array | slice) -> "Embedded":
        return Embedded(self.vectors[rows], np.array(self.texts, object)[rows].tolist())


@dataclass(frozen=True)
class Records:
    """`rows` [n] say where each came from. `numbers` [n, width] are the features, unscaled."""

    layout: Layout
    rows: Array
    texts: Array | None = None
    numbers: Array | None = None
    images: Array | None = None
    labels: Array | None = None
    tasks: Array | None = None
    file: str = ""
    faults: Array | None = None  # Why an image could not be read, or "".

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> "Records":
        arrays = [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]
        return replace(self, **{name: getattr(self, name)[chosen] for name in arrays})

    def places(self) -> list[str]:
        """As in `tickets.csv:12`, or an image's path within its folder."""
        return [row if isinstance(row, str) else f"{self.file}:{row}" for row in self.rows.tolist()]

    @property
    def blank(self) -> Array:
        """Which rows [n] have no input at all."""
        blank = np.full(len(self), self.images is None)
        if self.faults is not None:
            blank |= self.faults != ""
        if self.texts is not None and self.layout.embeds_texts:
            blank &= self.texts == ""
        if self.numbers is not None:
            blank &= np.isnan(self.numbers).all(axis=1)
        return blank
