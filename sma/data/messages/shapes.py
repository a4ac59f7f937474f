"""The shapes that OpenAI, Anthropic and Gemini give a message, as roles and texts."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from sma._utils.errors import require

# ChatGPT brackets a widget in private characters. That of an entity stands for its name.
_ENTITY = re.compile('\ue200(?:entity|product_entity)\ue202\\["[^"]*", ?"([^"]*)"[^\ue201]*\ue201')
_LINK = re.compile("\ue200(?:entity|link_title|url|video)\ue202([^\ue201\ue202]*)[^\ue201]*\ue201")
_CITATION = re.compile(
    " ?\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]"
    r"| ?【(?:[\d:]+†|oaicite:)[^【】]*】| ?:contentReference\[oaicite:\d+\](?:\{index=\d+\})?"
)
_DATA_URL = re.compile(r"data:[\w/+.;=-]{0,100};base64,[\w+/-]*=*", re.ASCII)
_LONG_RUN = re.compile(r"(?:[\w+/-]{60,}+\r?\n){3,}[\w+/-]*=*|[\w+/-]{200,}=*", re.ASCII)
_OMITTED = "…"
_MEDIA_TYPES = ("mime_type", "mimeType", "media_type")

USER, ASSISTANT, TOOL = "user", "assistant", "tool"
# Why something is left out.
INSTRUCTION, EMPTY = "it is an instruction", "it is empty"
THOUGHT, NOT_TEXT = "it is a model's thinking", "a part of it is not text"
NO_MESSAGE = "it is an item of the API that is no message"

_ROLES = {
    **dict.fromkeys((USER, "human"), USER),
    **dict.fromkeys((ASSISTANT, "ai", "model", "function_call", "reasoning"), ASSISTANT),
    **dict.fromkeys((TOOL, "function", "function_call_output"), TOOL),
    **dict.fromkeys(("system", "developer"), INSTRUCTION),
}
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")


def as_fields(given: Any) -> Any:
    """The SDKs' objects are pydantic models."""
    return given.model_dump(exclude_none=True) if hasattr(given, "model_dump") else given


def texts_by_role(fields: Mapping[str, Any], left_out: Counter[str]) -> dict[str, str]:
    """There are two if a user's message also carries a tool's result, which is not their word."""
    if _is_other_item(fields):
        left_out[NO_MESSAGE] += 1
        return {}
    named = fields.get("role") or fields.get("type") or (USER if "parts" in fields else None)
    role = _ROLES.get(str(named).strip().lower(), "")
    require(role, f"Its role is {fields.get('role')!r}, not user, assistant, tool or system.")
    if role == INSTRUCTION:
        left_out[INSTRUCTION] += 1
        return {}
    given = (fields.get(key) for key in ("content", "parts", "output", "refusal"))
    content = next((each for each in given if each is not None), None)
    require(content is not None or role != USER, "It has no content.")
    require(
        content is None or isinstance(content, list | tuple | str | int | float),
        "Its content must be a text or a list of parts.",
    )
    is_part = named in ("function_call", "reasoning")  # The Responses API lists these alone.
    old_call = {"function": fields["function_call"]} if fields.get("function_call") else None
    parts = [fields] if is_part else [content, fields.get("tool_calls"), old_call]
    said, before = dict[str, list[str]](), left_out.total()
    for speaker, piece in _pieces(parts, role, left_out):
        text = _written(piece, left_out) if speaker == TOOL else piece
        text = _LINK.sub(r"\1", _ENTITY.sub(r"\1", text))
        said.setdefault(speaker, []).append(_CITATION.sub("", text))
    texts = {who: "\n".join(pieces) for who, pieces in said.items() if "".join(pieces).strip()}
    if not texts and left_out.total() == before:
        left_out[EMPTY] += 1
    return texts


def _is_other_item(fields: Mapping[str, Any]) -> bool:
    """The Responses API has dozens of kinds, such as `web_search_call`, and keeps adding more."""
    given = {key for key, value in fields.items() if value is not None}
    if given == {"id"}:  # A reference to an item need not name its type.
        return True
    kind = str(fields.get("type") or "message").strip().lower()
    if kind == "message" or kind in _ROLES or given & {"content", "parts", "text"}:
        return False
    return "role" not in given or "tools" in given


def _pieces(part: Any, role: str, left_out: Counter[str]) -> Iterator[tuple[str, str]]:
    part = as_fields(part)
    if isinstance(part, list | tuple):
        for each in part:
            yield from _pieces(each, role, left_out)
    elif not isinstance(part, Mapping):
        if part not in (None, ""):
            yield role, str(part)
    elif part.get("thought") or part.get("type") in _THOUGHTS:
        left_out[THOUGHT] += 1
    elif (text := part.get("text", part.get("refusal"))) is not None:
        yield from _pieces(text, role, left_out)
    elif part.get("type") == "tool_result":
        yield from _pieces(part.get("content"), TOOL, left_out)
    elif result := as_fields(part.get("function_response") or part.get("functionResponse")):
        yield TOOL, _written(result, left_out)
    elif call := _call(part, left_out):
        yield role, call
    else:
        left_out[NOT_TEXT] += 1


def _call(part: Mapping[str, Any], left_out: Counter[str]) -> str | None:
    """A call of a tool, as in `weather({"city": "Oslo"})`."""
    inner = (part.get(key) for key in ("function", "function_call", "functionCall"))
    call = as_fields(next(filter(None, inner), part))
    if not isinstance(call, Mapping) or not call.get("name"):
        return None
    keys = [key for key in ("arguments", "args", "input") if call.get(key) is not None]
    if not keys and call is part:
        return None
    return f"{call['name']}({_written(call[keys[0]], left_out) if keys else ''})"


def _written(value: Any, left_out: Counter[str]) -> str:
    kept = _without_files(value)
    if kept != value:
        left_out[NOT_TEXT] += 1
    return kept if isinstance(kept, str) else json.dumps(kept, ensure_ascii=False, default=str)


def _without_files(value: Any) -> Any:
    """A tool's arguments or result, with an ellipsis for each file that it holds."""
    if isinstance(value, bytes):
        return _OMITTED
    if isinstance(value, str):
        return _LONG_RUN.sub(_unless_base64, _DATA_URL.sub(_OMITTED, value))
    if isinstance(value, list):
        return [_without_files(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    kept = {key: _without_files(each) for key, each in value.items()}
    media = str(next((value[key] for key in _MEDIA_TYPES if key in value), ""))
    if media and re.fullmatch(r"[\w+/=-]+", str(value.get("data", "")), re.ASCII):
        kept["data"] = _OMITTED
    return kept


def _unless_base64(run: re.Match[str]) -> str:
    """A rule of dashes, a long number or a path is no file."""
    mixed = re.search("[A-Z]", run[0]) and re.search(r"[a-z]", run[0])
    return _OMITTED if mixed else run[0]
