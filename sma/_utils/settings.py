"""Dataclasses of settings, filled from dictionaries and checked before any work starts."""

import math
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from itertools import chain
from typing import Any, TypeVar, cast

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sma._utils.errors import SMAError, first_line, require, unknown
from sma._utils.names import name_of

T = TypeVar("T")

ALL_OFF = "*"  # Among the signals, it keeps the meaning of `{}` through a later merge.

# The settings that became constants, or went with their mechanism.
_REMOVED = {
    "": "anchored pending_share gnn=rivalry",
    "graph.": "largest_share fewest_bits confusions shrinkage covariance_share covariance_rank "
    "recode exact_up_to entries beam",
    "readout.": "least_odds senders sharpness prior lenders lent lent_weight gist_weight "
    "most_numbers widest_pooled vote duel likeness kinship inferred_worth evidence=description",
    "forgetting.": "fade pending_bits least_importance gist_share shed headroom",
    "forgetting.signals.": "surprise rarity",
    "rule_settings.reconsolidate.": "longest every witnesses level enough most alarms rest",
    "rule_settings.represent.": "batch_size new_share sharpness warmup",
    "rule_settings.refresh.": "most",
    "rule_settings.replay.": "examples learning_rate batch_size dreams focused growth longest_rest "
    "kept",
    "rule_settings.appraise.": "sharpness doubt most",
    "rule_settings.spread.": "neighbours steps hint balance most growth rounds",
}
REMOVED = {group + name for group, names in _REMOVED.items() for name in names.split()}

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def fill(schema: type[T], *layers: Mapping[str, Any], prefix: str = "") -> T:
    """The defaults of `schema`, overridden by each layer in turn. Errors name `prefix` + key."""
    checked = [_checked(schema, layer, prefix) for layer in layers]
    try:
        defaults = OmegaConf.structured(schema, flags={"allow_objects": True})
        return cast(T, OmegaConf.to_object(overlaid(defaults, *checked)))
    except (OmegaConfBaseException, TypeError) as error:
        key = f"{prefix}{getattr(error, 'full_key', None) or ''}".rstrip(".") or "a setting"
        raise SMAError(f"Bad value for {key}: {first_line(error)}.") from error


def overlaid(base: Any, *layers: Mapping[str, Any]) -> Any:
    """OmegaConf's merge, except that `signals: {}` gives each earlier signal the weight 0."""
    merged = [OmegaConf.to_container(base), *layers]
    spelled = (_spelled_out(layer, merged[: place + 1]) for place, layer in enumerate(layers))
    return OmegaConf.merge(base, *spelled)


def _spelled_out(layer: Any, earlier: list[Any], path: tuple[str, ...] = ()) -> Any:
    if not isinstance(layer, Mapping):
        return layer
    earlier = [group for group in earlier if isinstance(group, Mapping)]
    if path[-2:] == ("forgetting", "signals") and (not layer or ALL_OFF in layer):
        return dict.fromkeys(chain(*earlier, [ALL_OFF]), 0) | dict(layer)
    return {
        key: _spelled_out(value, [group.get(key) for group in earlier], (*path, key))
        for key, value in layer.items()
    }


def _checked(schema: Any, layer: Any, prefix: str) -> dict[str, Any]:
    """With a name for each part that is an object, and `group: NAME` as `group: {name: NAME}`."""
    known = {field.name: field.type for field in fields(schema)}
    if "name" in known and (isinstance(layer, str) or callable(layer)):
        layer = {"name": layer}
    require(isinstance(layer, Mapping), f"{prefix[:-1]} takes keys and values, not {layer!r}.")
    checked = {}
    for key, value in layer.items():
        if key not in known:
            refuse_removed(f"{prefix}{key}")
            raise unknown("key", f"{prefix}{key}", [f"{prefix}{name}" for name in known])
        inner = known[key]
        if is_dataclass(inner) and not isinstance(value, inner):  # type: ignore[arg-type]
            value = _checked(inner, value, f"{prefix}{key}.")
        elif getattr(inner, "__origin__", None) is list:
            require(isinstance(value, list | tuple), f"Write {prefix}{key} as a list: [{value}].")
            value = list(map(_named, value))
        elif isinstance(value, Mapping):
            value = {_named(name): item for name, item in value.items()}
        checked[key] = _named(value)
    return checked


def refuse_removed(key: str) -> None:
    """`key` may follow the name of a method, as in `sma.readout.vote`."""
    gone = key in REMOVED or key.partition(".")[2] in REMOVED
    require(not gone, f"The setting {key} was removed: CHANGELOG.md says what to do instead.")


def _named(value: Any) -> Any:
    return name_of(value) if callable(value) else value


def within(settings: object, **ranges: tuple[float, float]) -> None:
    """Refuse a field that is set and lies outside its closed range, or is not a finite number."""
    for name, (least, most) in ranges.items():
        if (value := getattr(settings, name)) is None:
            continue
        wanted = f"at least {least:g}" if most == math.inf else f"between {least:g} and {most:g}"
        valid = math.isfinite(value) and least <= value <= most
        require(valid, f"The setting {name} must be {wanted}, not {value}.")


def as_number(value: Any) -> float:
    """Of a number or its text. Anything else is NaN, which lies in no range."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def at_least(least: float) -> tuple[float, float]:
    return least, math.inf


def parse_budget(budget: str | int | None) -> int | None:
    """Bytes from `1048576`, `1MiB` or `0.5 MB`; None from `none`, which lifts the limit."""
    text = str(budget).strip().lower()
    if text == "none":
        return None
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([kmg]i?)?b?", text)
    if not match:
        raise SMAError(f"The budget {budget!r} is not a size such as 500kB, 1MiB or none.")
    return int(float(match[1]) * _UNITS[match[2] or ""])
