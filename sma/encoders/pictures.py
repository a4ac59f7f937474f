"""Pillow's pictures as bytes, with one scale for all those that have more than 8 bits."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from sma._utils.errors import require
from sma.encoders.layout import Greys, Layout, Records
from sma.storage.state import Array

_IMAGE_MODEL, _JOINT_MODEL = "facebook/dinov2-small@112", "openai/clip-vit-base-patch32"
_RAW_SIDE = 32
_PLANES = "sma.planes"
_NO_DATA = 1e30  # Maps mark their gaps with the largest floats.


def model_and_side(encoder: str) -> tuple[str, int]:
    """Of an encoder that is named as KIND[:MODEL[@SIDE]]."""
    kind, _, model = encoder.partition(":")
    model = model or (_JOINT_MODEL if kind == "clip" else _IMAGE_MODEL)
    name, at, side = model.rpartition("@")
    return (name, int(side)) if at and side.isdecimal() else (model, 224)


def image_side(encoder: str) -> int:
    """The side to which files of images are resized for the encoder of this name."""
    return _RAW_SIDE if encoder.partition(":")[0] == "identity" else model_and_side(encoder)[1]


def picture_records(pictures: Sequence[Image.Image], layout: Layout) -> Records:
    for row, picture in enumerate(pictures):
        require(isinstance(picture, Image.Image), f"Input {row} is no image, unlike the first.")
    greys = None if layout.greys is None else fitted_greys(pictures, layout.greys)
    images = np.stack([as_pixels(picture, layout.image_side, greys) for picture in pictures])
    return Records(replace(layout, greys=greys), np.arange(len(images)), images=images)


def depth(picture: Image.Image) -> str | None:
    return {"I": "integers", "F": "floats"}.get(picture.mode[0])


def as_planes(colours: Array) -> Image.Image:
    """Pillow has no mode for deep colours [height, width, 3], so they go one above another."""
    picture = Image.fromarray(np.concatenate(colours.transpose(2, 0, 1)))
    picture.info[_PLANES] = True
    return picture


def fitted_greys(pictures: Iterable[Image.Image], known: Greys) -> Greys:
    """`known`, with a scale for any further depth of these pictures."""
    ranges: dict[str, list[float]] = {}
    for picture in pictures:
        kind = depth(picture)
        if kind and kind not in known:
            ranges.setdefault(kind, []).extend(_range(_values(picture)))
    return known | {kind: _scale(min(ends), max(ends), kind) for kind, ends in ranges.items()}


def as_pixels(picture: Image.Image, side: int, greys: Greys | None) -> Array:
    """[3, side, side] bytes: on white, and resized bicubic without a crop.

    With no `greys`, a deep picture has the range of its type.
    """
    if kind := depth(picture):  # Converting would clip these greys, not scale them.
        if greys is None:
            values = np.nan_to_num(np.asarray(picture, dtype=np.float32))
            tops = [65535] if "16" in picture.mode else [1, 255, 65535, values.max()]
            black, white = 0.0, next(top for top in tops if top >= values.max())
        else:
            values, (black, white) = _values(picture), greys[kind]
            if np.mean((values > white) | (values < black)) > 0.1:
                warnings.warn(
                    f"Some images go beyond the greys from {black:g} to {white:g} that the memory "
                    "began with, and are clipped: begin it with data.white= for a wider range.",
                    stacklevel=1,
                )
        scaled = (values.clip(black, white) - black) * (255 / (white - black))
        scaled = np.dstack(np.split(scaled, 3)) if _PLANES in picture.info else scaled
        picture = Image.fromarray(np.rint(scaled).astype(np.uint8))
    if picture.has_transparency_data:
        paper = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(paper, picture.convert("RGBA"))
    resized = picture.convert("RGB").resize((side, side), Image.Resampling.BICUBIC)
    return np.asarray(resized).transpose(2, 0, 1)


def _values(picture: Image.Image) -> Array:
    values = np.asarray(picture, dtype=np.float32)
    return np.where(np.abs(values) < _NO_DATA, values, np.float32(0))


def _range(values: Array) -> tuple[float, float]:
    """What two neighbours reach, so that a hot or a dead pixel does not count."""
    pairs = np.stack([values, np.roll(values, 1, axis=1)])
    low, high = pairs.max(axis=0).min(), pairs.min(axis=0).max()
    return (float(low), float(high)) if low < high else (float(values.min()), float(values.max()))


def _scale(low: float, high: float, kind: str) -> list[float]:
    """Up to the next power of two, which finds a sensor's depth and leaves some room."""
    if 0 < high - low < abs(high) / 4:  # Far from 0, as temperatures are.
        return [low - (high - low) / 4, high + (high - low) / 4]
    if kind == "integers":
        white = 2.0 ** int(max(high, 1)).bit_length() - 1
    else:
        white = 2.0 ** math.ceil(math.log2(high)) if high > 0 else 0.0 if low < 0 else 1.0
        white = 1.0 if 1 / 8 < white < 1 else white  # The usual range of floats.
    return [min(low, 0.0), white]
