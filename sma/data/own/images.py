"""A folder with a folder of images for each label."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION

from sma._utils.errors import SMAError, require
from sma._utils.limits import MOST_PIXELS
from sma.data.own.sheet import Sheet, counted, reading
from sma.encoders.layout import Layout, Records
from sma.encoders.pictures import as_pixels, as_planes, depth, fitted_greys

_SUFFIXES = {".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff"}
_SUFFIXES |= {".avif", ".webp"}
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def list_images(path: Path) -> Sheet:
    """One row for each image under `path`, or for `path` itself. A row is named by its file."""
    folder = path if path.is_dir() else path.parent
    # `rglob` does not follow links, and a label's folder may well be one.
    tops = sorted(path.iterdir()) if path.is_dir() else [path]
    files = chain.from_iterable([top] if top.is_file() else sorted(top.rglob("*")) for top in tops)
    names = [file.relative_to(folder) for file in files if file.is_file()]
    names = [name for name in names if not re.search(r"(^|/)(\.|__MACOSX)", name.as_posix())]
    images = [name for name in names if is_image(name)]
    require(images, f"{path} holds no images.")
    labels = [name.parts[0] if len(name.parts) > 1 else "" for name in images]
    splits = all(len(name.parts) > 2 and name.parts[0].lower() in _SPLITS for name in images)
    require(not splits, f"{path} holds splits, not labels: name one, such as {path / labels[-1]}.")
    rows = np.array([name.as_posix() for name in images], dtype=object)
    sheet = Sheet(path, {"label": labels, "file": [folder / name for name in images]}, rows)
    if others := [name.as_posix() for name in names if not is_image(name)]:
        sheet.notes.append(f"skipped {counted(others, 'file')} that are not images")
    return sheet


def image_records(sheet: Sheet, layout: Layout, white: float | None, strict: bool) -> Records:
    """Upright and as bytes. Unless `strict`, one that cannot be read has a fault in the result."""
    files, greys = sheet.columns["file"], None if white == 0 else layout.greys
    if greys is not None:
        given = {kind: [0, white] for kind in ("integers", "floats") if white} | greys
        greys = fitted_greys(_deep(list(files)), given)
        for kind in sorted(greys.keys() - given):
            span = " to ".join(f"{grey:g}" for grey in greys[kind])
            sheet.notes.append(f"in images of {kind}, black to white is {span}")
    if white and layout.greys and any(span[1] != white for span in layout.greys.values()):
        sheet.notes.append("data.white is ignored, as the greys were settled by earlier images")
    images = np.zeros((len(files), 3, layout.image_side, layout.image_side), np.uint8)
    faults = np.full(len(files), "", dtype=object)
    for row, file in enumerate(files):
        try:
            with _opened(file) as picture:
                whole = None if greys is None else _deep_colours(file, picture)
                ImageOps.exif_transpose(picture, in_place=True)
                images[row] = as_pixels(whole or picture, layout.image_side, greys)
        except SMAError as error:
            if strict or len(files) == 1:
                raise
            faults[row] = str(error)
    return Records(replace(layout, greys=greys), sheet.rows, images=images, faults=faults)


def _deep(files: list[Path]) -> Iterator[Image.Image]:
    """Those of more than 8 bits that can be read. Of the others, only the header is."""
    for file in files:
        with suppress(SMAError), _opened(file) as picture:
            if depth(whole := _deep_colours(file, picture) or picture):
                whole.load()
                yield whole


def _deep_colours(path: Path, picture: Any) -> Image.Image | None:
    """Pillow keeps a 16-bit colour's high byte. Told the other byte order, it keeps the low."""
    modes = [tile.args for tile in picture.tile]
    tags = getattr(picture, "tag_v2", {})
    garbled = tags.get(PLANAR_CONFIGURATION) == 2 and tags.get(BITSPERSAMPLE, ())[:2] == (16, 16)
    require(not garbled, f"{path} has its 16-bit colours in planes: save them interleaved.")
    if not modes or not (mode := re.search(r"RGB[AX]?;16[BLN]", str(modes[0]))):
        return None
    other = mode[0][:-1] + ("L" if mode[0].endswith("B") else "B")
    with _opened(path) as twin:
        twin.tile = [
            tile._replace(args=other if isinstance(args, str) else (other, *args[1:]))
            for tile, args in zip(twin.tile, modes, strict=True)
        ]
        high, low = (np.asarray(ImageOps.exif_transpose(im), np.uint16) for im in (picture, twin))
    return None if (high[..., 3:] < 255).any() else as_planes((high << 8 | low)[..., :3])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    too_large = f"{path} has over {MOST_PIXELS:,} pixels, which is the limit."
    quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
    try:
        with reading(path, "an image", SyntaxError), quiet, Image.open(path) as file:
            require(file.width * file.height <= MOST_PIXELS, too_large)
            yield file
    except Image.DecompressionBombError as error:
        raise SMAError(too_large) from error
