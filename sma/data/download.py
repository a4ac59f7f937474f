"""Files of public data sets: fetched once from their official address, checked on every use."""

from pathlib import Path

import pooch

from sma.errors import SMAError, first_line, require
from sma.files import data_folder

_CAUSES = {"ValueError": "its checksum is wrong", "ConnectionError": "no connection"}


def fetch(name: str, url: str, *sha256: str) -> Path:
    """The path of `name` in the data folder. The first hash is that of the file at `url`."""
    path = data_folder() / name
    if not path.is_file():
        try:
            pooch.retrieve(url, sha256[0], fname=path.name, path=path.parent)
        except (OSError, ValueError) as error:
            cause = _CAUSES.get(type(error).__name__, first_line(error))
            raise SMAError(
                f"{path} is missing and downloading {url} failed ({cause}): "
                "put the file there, or set SMA_DATA to a folder that has it."
            ) from error
    return checked(path, *sha256)


def checked(path: Path, *sha256: str) -> Path:
    require(
        pooch.file_hash(str(path)) in sha256,
        f"{path} is corrupt (its checksum is wrong): delete it to download it again.",
    )
    return path
