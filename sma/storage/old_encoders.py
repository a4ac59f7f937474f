"""What the descriptions of encoders in older files leave unsaid."""

from collections.abc import Mapping
from typing import Any


def encoder_description(description: Mapping[str, Any], format: int) -> dict[str, Any]:
    """A memory's description, with every key that its encoders are restored from."""
    if format > 3:
        return dict(description)
    others = {kind: _completed(own) for kind, own in description.get("encoders", {}).items()}
    first = {"encoder": _completed(description["encoder"])}
    return dict(description) | first | ({"encoders": others} if others else {})


def _completed(stored: Mapping[str, Any]) -> dict[str, Any]:
    fingerprint = stored["fingerprint"] or ""  # There is none until the memory has learned.
    implied = {
        "probe": None,
        "unadapted": bool(fingerprint) and stored.get("first_release", True),
        "standardises": fingerprint.startswith(("image:", "clip:")),
    }
    layout = stored["layout"] and {"as_spelt": True} | stored["layout"]
    kept = {key: value for key, value in stored.items() if key != "first_release"}
    return implied | kept | {"layout": layout}
