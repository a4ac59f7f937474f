"""Where SMA keeps files, and how it reads and writes them."""

import glob
import io
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import platformdirs
import safetensors.numpy
import yaml
from filelock import FileLock
from numpy.typing import NDArray
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sma._utils.errors import SMAError, first_line, require

_DRAFT_NAME = 50  # Characters, so that a draft's name is never too long where the file's is not.


def cache_folder() -> Path:
    """Derived files, which can always be computed again."""
    return _folder("SMA_CACHE", "derived")


def data_folder() -> Path:
    """Public data sets. Nothing is written here but a missing download."""
    return _folder("SMA_DATA", "data")


def configs_folder() -> Path:
    """The YAML that ships with SMA: inside the package once installed, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def _folder(variable: str, default: str) -> Path:
    chosen = os.environ.get(variable)
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("sma") / default


def file_name(name: str) -> str:
    """A user's name for something, made safe to use as one step of a path."""
    return re.sub(r"[^\w.+-]+", "_", name).lstrip(".")[:100] or "_"


def read_text(path: Path) -> str:
    return decode(path.read_bytes(), path)[0]


def read_yaml(path: Path) -> dict[str, Any]:
    require(path.is_file(), f"{path} is neither a YAML file nor a key=value pair.")
    try:
        content = OmegaConf.to_container(OmegaConf.load(io.StringIO(read_text(path))))
    except (yaml.YAMLError, OmegaConfBaseException, OSError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "")
        cause = f"line {mark.line + 1}: {problem}" if mark else first_line(error)
        raise SMAError(f"{path} is not valid YAML ({cause}).") from error
    require(isinstance(content, dict), f"{path} must hold keys and values, not a list.")
    return cast(dict[str, Any], content)


def decode(content: bytes, path: Path, encoding: str | None = None) -> tuple[str, str | None]:
    """The text of the file at `path`, and its encoding if that had to be guessed.

    `encoding` is for a file that is not Unicode, so one option serves several files.
    """
    chosen: str = json.detect_encoding(content)  # It tells the forms of Unicode apart.
    if chosen == "utf-8" and (valid := content.decode(errors="ignore")).encode() != content:
        size = len(valid.encode())
        damaged = size - len(valid) >= 4 * (len(content) - size)  # It is mostly UTF-8.
        chosen = encoding or (chosen if damaged else _guess_encoding(content))
    try:
        text = content.decode(chosen).lstrip("\ufeff")
    except LookupError as error:
        raise SMAError(f"Unknown encoding {chosen!r}: try one such as cp1252.") from error
    except UnicodeDecodeError as error:
        row = content[: error.start].decode(chosen, errors="replace").count("\n") + 1
        advice = "mend it, or give data.encoding="
        raise SMAError(f"{path}, row {row}: it is not valid {chosen} text; {advice}.") from error
    return text, None if encoding or chosen.startswith("utf") else chosen


def _guess_encoding(content: bytes) -> str:
    """From the lines that are not ASCII. A word or two say little, so Western wins a close call."""
    import chardet

    telling = b"\n".join(line for line in content.splitlines() if not line.isascii())
    era = chardet.EncodingEra.MODERN_WEB
    guesses = chardet.detect_all(telling, ignore_threshold=True, encoding_era=era)
    for guess in guesses:
        if guess["encoding"] == "Windows-1252":
            guess["confidence"] = (guess["confidence"] + 0.01) / 0.65
    return max(guesses, key=lambda guess: guess["confidence"])["encoding"] or "utf-8"


@contextmanager
def drafting(file: Path) -> Iterator[Path]:
    """A path in a hidden folder at which to make `file`. The folder is then removed.

    A lock tells others that the draft is in use, and the system lifts it if the process is killed.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(file)
    lock = file.with_name(f".{file.name[:_DRAFT_NAME]}.{secrets.token_hex(4)}.draft.lock")
    with _holding(lock, wait=-1):
        lock.with_suffix("").mkdir()
        yield lock.with_suffix("") / file.name


def remove_abandoned(file: Path) -> None:
    """The drafts of `file` whose writers were killed."""
    name = glob.escape(file.name[:_DRAFT_NAME])
    for lock in file.parent.glob(f".{name}.{'[0-9a-f]' * 8}.draft.lock"):
        with suppress(OSError), _holding(lock, wait=0):  # It is in use, or another user's.
            pass


@contextmanager
def _holding(lock: Path, wait: float) -> Iterator[None]:
    held = FileLock(lock).acquire(wait)
    try:
        with held:
            try:
                yield
            finally:
                shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    finally:
        with suppress(OSError):  # Windows deletes no file that another process has open.
            lock.unlink()


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves the earlier file whole."""
    try:
        with drafting(path) as draft:
            with draft.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:  # It would name the draft, or no file.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def cached_array(name: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """The array kept in the cache under `name`, computed first if it is missing or damaged."""
    path = cache_folder() / f"{name}.safetensors"
    with suppress(OSError, safetensors.SafetensorError):
        return safetensors.numpy.load_file(path)["vectors"]
    array = compute()
    with suppress(OSError):  # A cache that cannot be written costs only time.
        write_atomically(path, safetensors.numpy.save({"vectors": np.ascontiguousarray(array)}))
    return array
