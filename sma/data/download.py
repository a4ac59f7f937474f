"""Files of public data sets: fetched once from their official address, checked on every use."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from sma._utils.errors import SMAError, first_line, require
from sma._utils.files import data_folder

_CAUSES = {"ValueError": "its checksum is wrong", "ConnectionError": "no connection"}


def fetch(name: str, url: str, *sha256: str) -> Path:
    """The path of `name` in the data folder. The first hash is that of the file at `url`."""
    return checked(_downloaded(name, url, sha256[0]), *sha256)


def fetch_json_files(name: str, url: str, pattern: str, sha256: str) -> dict[str, Any]:
    """The files of a zip archive whose paths end in `pattern`, parsed, in order of path.

    The hash is of their content, since a repository's archive is not the same from day to day.
    """
    path, files = _downloaded(name, url, None), {}
    with suppress(BadZipFile, ValueError), ZipFile(path) as archive:
        for member in sorted(archive.namelist()):
            if found := re.search(f"{pattern}$", member):
                files[found[0]] = json.loads(archive.read(member))
    digest = hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()
    require(digest == sha256, _corrupt(path))
    return files


def checked(path: Path, *sha256: str) -> Path:
    with path.open("rb") as file:
        require(hashlib.file_digest(file, "sha256").hexdigest() in sha256, _corrupt(path))
    return path


def _downloaded(name: str, url: str, sha256: str | None) -> Path:
    path = data_folder() / name
    if not path.is_file():
        import pooch

        try:
            pooch.retrieve(url, sha256, fname=path.name, path=path.parent)
        except (OSError, ValueError) as error:
            cause = _CAUSES.get(type(error).__name__, first_line(error))
            raise SMAError(
                f"{path} is missing and downloading {url} failed ({cause}): "
                "put the file there, or set SMA_DATA to a folder that has it."
            ) from error
    return path


def _corrupt(path: Path) -> str:
    return f"{path} is corrupt (its checksum is wrong): delete it to download it again."
