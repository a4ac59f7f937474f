"""Options from YAML files and `key=value` pairs."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sma._utils.errors import SMAError, first_line
from sma._utils.files import configs_folder, read_yaml
from sma._utils.settings import overlaid

# A file may be called 007 or [1], and a column `null`.
_VERBATIM = re.compile(r"out|data\.(train|test|label|task|encoding|decimal)")


def read_options(arguments: Sequence[str]) -> dict[str, Any]:
    """Merge YAML files and `key=value` pairs, the later over the earlier."""
    return merge(*map(_read_argument, arguments))


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    try:
        merged = OmegaConf.to_container(overlaid(OmegaConf.create(), *layers), resolve=True)
    except (OmegaConfBaseException, TypeError) as error:
        raise SMAError(f"The options do not fit together: {first_line(error)}.") from error
    return cast(dict[str, Any], merged)


def flattened(options: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in options.items():
        nested = isinstance(value, Mapping) and value
        flat |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def written(value: Any) -> str:
    """As it would follow `key=`."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(written, value))}]"
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def _read_argument(argument: str) -> dict[str, Any]:
    if not re.match(r"[^/\\=]+=", argument):
        return read_yaml(Path(argument))
    key, _, value = argument.partition("=")
    if key == "data.columns":
        return {"data": {"columns": value.removeprefix("[").removesuffix("]").split(",")}}
    if _VERBATIM.fullmatch(key):
        return {"out": value} if key == "out" else {"data": {key.removeprefix("data."): value}}
    try:
        return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.from_dotlist([argument])))
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise SMAError(f"Could not read {argument!r}: write key=value or key=[a,b].") from error


def shipped(folder: str) -> dict[str, Path]:
    """The files in a folder of configs/, by name."""
    return {path.stem: path for path in sorted((configs_folder() / folder).glob("*.yaml"))}
