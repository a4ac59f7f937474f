"""Where SMA keeps files, and how it writes them."""

import codecs
import os
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors.numpy
from numpy.typing import NDArray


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
    """UTF-8 or UTF-16, by the byte-order mark if there is one, and failing those Windows-1252."""
    content = path.read_bytes()
    try:
        wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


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
