"""What chat products put into a text for machines to read: citation marks and encoded files."""

import re
from collections.abc import Mapping
from typing import Any

_OMITTED = "…"

# ChatGPT brackets a widget in private characters. That of an entity stands for its name.
_ENTITY = re.compile('\ue200(?:entity|product_entity)\ue202\\["[^"]*", ?"([^"]*)"[^\ue201]*\ue201')
_LINK = re.compile("\ue200(?:entity|link_title|url|video)\ue202([^\ue201\ue202]*)[^\ue201]*\ue201")
_CITATION = re.compile(
    " ?\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]"
    r"| ?【(?:[\d:]+†|oaicite:)[^【】]*】| ?:contentReference\[oaicite:\d+\](?:\{index=\d+\})?"
)
_DATA_URL = re.compile(r"data:[\w/+.;=-]{0,100};base64,[\w+/-]*=*", re.ASCII)
_LONG_RUN = re.compile(r"(?:[\w+/-]{60,}+\r?\n){3,}[\w+/-]*=*|[\w+/-]{200,}=*", re.ASCII)
_MEDIA_TYPES = ("mime_type", "mimeType", "media_type")


def without_citations(text: str) -> str:
    named = _LINK.sub(r"\1", _ENTITY.sub(r"\1", text))
    return _CITATION.sub("", named)


def without_files(value: Any) -> Any:
    """A tool's arguments or result, with an ellipsis for each file that it holds."""
    if isinstance(value, bytes):
        return _OMITTED
    if isinstance(value, str):
        return _LONG_RUN.sub(_unless_base64, _DATA_URL.sub(_OMITTED, value))
    if isinstance(value, list):
        return [without_files(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    kept = {key: without_files(each) for key, each in value.items()}
    media = str(next((value[key] for key in _MEDIA_TYPES if key in value), ""))
    if media and re.fullmatch(r"[\w+/=-]+", str(value.get("data", "")), re.ASCII):
        kept["data"] = _OMITTED
    return kept


def _unless_base64(run: re.Match[str]) -> str:
    """A rule of dashes, a long number or a path is no file."""
    mixed = re.search("[A-Z]", run[0]) and re.search(r"[a-z]", run[0])
    return _OMITTED if mixed else run[0]
