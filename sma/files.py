"""Where SMA keeps files, and how it writes them."""

import os
import uuid
from pathlib import Path

import platformdirs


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
