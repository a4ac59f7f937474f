"""Where SMA keeps files, and how it writes them."""

import codecs
import os
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import platformdirs
import safetensors.numpy
from numpy.typing import NDArray

from sma.errors import SMAError

_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# What Windows saves text in, around the world.
_ENCODINGS = (
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5hkscs", "utf-16-le", "utf-16-be"),
)


def cache_folder() -> Path:
    """Derived files, which can always be computed again."""
    return _folder("SMA_CACHE", "derived")


def data_folder() -> Path:
    """Public data sets. Nothing is written here but a missing download."""
    return _folder("SMA_DATA", "data")


def configs_folder() -> Path:
    """The YAML that ships with SMA: inside the package once installed, beside it in a checkout."""
    package = Path(__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def _folder(variable: str, default: str) -> Path:
    chosen = os.environ.get(variable)
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("sma") / default


def file_name(name: str) -> str:
    """A user's name for something, made safe to use as one step of a path."""
    return re.sub(r"[^\w.+-]+", "_", name).lstrip(".")[:100] or "_"


def read_text(path: Path) -> str:
    return decode(path.read_bytes(), path)[0]


def decode(content: bytes, path: Path, encoding: str | None = None) -> tuple[str, str | None]:
    """The text of the file at `path`, and its encoding if that had to be guessed."""
    marked = next((name for mark, name in _MARKS if content.startswith(mark)), None)
    chosen = encoding or marked or _guess_encoding(content)
    try:
        text = content.decode(chosen).lstrip("\ufeff")
    except LookupError as error:
        raise SMAError(f"Unknown encoding {chosen!r}: try one such as cp1252.") from error
    except UnicodeDecodeError as error:
        row = content[: error.start].decode(chosen, errors="replace").count("\n") + 1
        raise SMAError(f"{path}, row {row}: it is not valid {chosen} text.") from error
    return text, None if encoding or marked or chosen.startswith("utf") else chosen


def _guess_encoding(content: bytes) -> str:
    if b"\0" not in content[:100]:
        text = content.decode(errors="ignore")
        # Other encodings seldom form UTF-8's sequences, so mostly valid means damaged UTF-8.
        valid = len(text.encode())
        if valid - len(text) >= 2 * (len(content) - valid):
            return "utf-8"
        # Plain lines look Western whatever the rest is.
        content = b"\n".join(line for line in content.splitlines() if not line.isascii())
    guesses = chardet.detect_all(
        content, ignore_threshold=True, include_encodings=_ENCODINGS, compat_names=False
    )
    close = [g["encoding"] for g in guesses if g["confidence"] >= 0.65 * guesses[0]["confidence"]]
    return "cp1252" if "cp1252" in close else close[0] or "utf-8"


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves the earlier file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def cached_array(name: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """The array kept in the cache under `name`, computed first if it is missing or damaged."""
    path = cache_folder() / f"{name}.safetensors"
    with suppress(OSError, safetensors.SafetensorError):
        return safetensors.numpy.load_file(path)["vectors"]
    array = compute()
    with suppress(OSError):  # A cache that cannot be written costs only time.
        write_atomically(path, safetensors.numpy.save({"vectors": np.ascontiguousarray(array)}))
    return array
