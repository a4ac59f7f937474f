"""Options from YAML files and `key=value` pairs."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sma._utils.errors import SMAError, first_line, require
from sma._utils.files import configs_folder, read_yaml
from sma._utils.settings import overlaid

# A file may be called 007 or [1], and a column `null`.
_VERBATIM = re.compile(r"out|data\.(train|test|label|task|encoding|decimal)")


def read_options(arguments: Sequence[str]) -> dict[str, Any]:
    """Merge YAML files and `key=value` pairs, the later over the earlier."""
    layers = [
        _read_pair(argument) if re.match(r"[^/\\=]+=", argument) else read_yaml(Path(argument))
        for argument in arguments
    ]
    return merge(*layers)


def read_settings(arguments: Sequence[str]) -> dict[str, Any]:
    """As `read_options`, for a command whose other arguments may have spilled into them."""
    for argument in arguments:
        require(not argument.startswith("--"), f"There is no option {argument}: see --help.")
        expected = "=" in argument or argument.endswith((".yaml", ".yml"))
        advice = "give one file, and quotes around a query"
        require(expected, f"{argument!r} is no KEY=VALUE: {advice}.")
    return read_options(arguments)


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


def _read_pair(pair: str) -> dict[str, Any]:
    key, _, value = pair.partition("=")
    if key == "data.columns":
        return {"data": {"columns": value.removeprefix("[").removesuffix("]").split(",")}}
    if _VERBATIM.fullmatch(key):
        return {"out": value} if key == "out" else {"data": {key.removeprefix("data."): value}}
    try:
        return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.from_dotlist([pair])))
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise SMAError(f"Could not read {pair!r}: write key=value or key=[a,b].") from error


def shipped(folder: str) -> dict[str, Path]:
    """The files in a folder of configs/, by name."""
    return {path.stem: path for path in sorted((configs_folder() / folder).glob("*.yaml"))}


def protocols() -> dict[str, Path]:
    return shipped("protocols")
