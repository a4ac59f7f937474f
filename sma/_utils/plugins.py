"""Finding and building a part of any kind. Built-in parts and users' come in the same way."""

import ast
import inspect
import math
from collections import UserDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import MISSING, Field, asdict, dataclass, fields, is_dataclass, replace
from enum import Enum
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path, PurePath
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

from sma._utils.arrays import is_module
from sma._utils.errors import SMAError, first_line, require, unknown
from sma._utils.names import Plugin, name_of, read_file, read_module, short_name
from sma._utils.settings import fill

T = TypeVar("T")


class Deferred(UserDict[str, T]):
    """Built-in parts, each given as `package.module:Name` and imported only when it is used."""

    def __init__(self, addresses: dict[str, Any]) -> None:
        self.data = addresses

    def __getitem__(self, name: str) -> T:
        part = self.data[name]
        return cast(T, resolve_name(part)) if isinstance(part, str) else part

    def docstring(self, name: str) -> str:
        """Read from the source, which is not run."""
        module, _, attribute = str(self.data[name]).partition(":")
        spec: Any = find_spec(module)
        for node in ast.parse(Path(spec.origin).read_bytes()).body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == attribute:
                return ast.get_docstring(node) or ""
        return ""


@dataclass(frozen=True)
class Registry:
    """The parts of one `kind`: those `built_in`, and those of the entry points `sma.KINDs`.

    A class is called to make the part, and with `factories` so is a function. Its parameters are
    the part's settings, but for those that SMA has `supplied`. If one of those is `argument`, a
    built-in name may have one after a colon, as `mlp:256` has.
    """

    kind: str
    built_in: Mapping[str, Any]
    supplied: tuple[str, ...] = ()
    factories: bool = False

    def is_built_in(self, name: str) -> bool:
        return (name.partition(":")[0] if "argument" in self.supplied else name) in self.built_in

    def summaries(self) -> list[tuple[str, str]]:
        """The name of each part, and its first line of documentation or its entry point."""
        parts, rows = self.built_in, []
        for name in parts:
            if isinstance(parts, Deferred):
                text = parts.docstring(name)
            else:
                text = getattr(parts[name], "description", "") or inspect.getdoc(parts[name]) or ""
            rows.append((name, text.partition("\n")[0]))
        return rows + [(name, point.value) for name, point in installed(self.kind).items()]

    def pin(self, part: Any) -> str:
        """Its name, which for a user's part holds on to the code as it is now."""
        name = name_of(part)
        if isinstance(name, Plugin) or self.is_built_in(name):
            return name
        source, colon, attribute = name.rpartition(":")
        if not colon:
            if (point := installed(self.kind).get(name)) is None:
                known = [*self.built_in, *installed(self.kind)]
                require(known, f"Unknown {self.kind} {name!r}: name your own as file.py:Name.")
                raise unknown(self.kind, name, known)
            source, attribute = point.module, point.attr or ""
        with self.blamed("load", name):
            code = read_file(source) if source.endswith(".py") else read_module(source)
        return Plugin(name, code, attribute)

    def find(self, part: Any) -> Any:
        """The class, function or object that it stands for."""
        if not isinstance(name := self.pin(part), Plugin):
            return self.built_in[name.partition(":")[0]]
        with self.blamed("load", name):
            return name.target

    def settings(self, name: str, given: Any, prefix: str) -> dict[str, Any]:
        """All of its settings, as JSON holds them: its defaults, and over them those `given`."""
        require(isinstance(given, Mapping), f"{prefix} takes keys and values, not {given!r}.")
        if not given and "argument" in self.supplied and self.is_built_in(name):
            return {}  # Its argument is all that it takes, so it need not be imported yet.
        part = self.find(name)
        defaults = self._defaults(part)
        changed = _differing(given, defaults)
        if _has_fields(part):
            self._filled(part, changed, prefix)
        elif changed:
            known = self._parameters(type(part) if is_module(part) else part)
            require(known, f"The {self.kind} {name} takes no settings.")
            if not any(each.kind is each.VAR_KEYWORD for each in known.values()):
                for key in changed.keys() - known.keys():
                    raise unknown("key", f"{prefix}.{key}", [f"{prefix}.{k}" for k in known])
        try:
            return defaults | {key: _plain(value) for key, value in changed.items()}
        except TypeError as error:
            raise SMAError(f"{prefix} takes numbers, texts and lists, not {error}.") from error

    def complete(self, part: Any, given: Any) -> tuple[str, dict[str, Any]]:
        """The pinned name of a part of which a memory has one, and all its settings."""
        name = self.pin(part)
        return name, self.settings(name, given, f"{self.kind}_settings")

    def build(self, name: str, settings: Mapping[str, Any], **supplied: Any) -> Any:
        """A torch module that was given as an object is copied, and the original left alone."""
        part = self.find(name := self.pin(name))
        changed = _differing(settings, self._defaults(part))
        with self.blamed("build", name):
            if _has_fields(part):
                return self._filled(part, changed, f"{self.kind}_settings")
            if is_module(part):
                if not changed:
                    return deepcopy(part)
                part = type(part)
            if not self._is_called(part):
                return part
            if not isinstance(name, Plugin):
                supplied["argument"] = name.partition(":")[2]
            wanted = self._parameters(part).keys() & supplied.keys()
            return part(**{key: supplied[key] for key in wanted} | changed)

    def build_callable(self, name: str, settings: Mapping[str, Any], **supplied: Any) -> Any:
        part = self.build(name, settings, **supplied)
        require(callable(part), f"The {self.kind} {name} must be a function or have __call__.")
        return part

    def settings_by_name(self, names: Sequence[str], given: Mapping[str, Any]) -> dict[str, Any]:
        """Of these parts and of the other built-in ones, by short name, if they have any."""
        named = {short_name(name): name for name in names}
        require(len(named) == len(names), f"Two of the {self.kind}s {names} have the same name.")
        named = {name: name for name in self.built_in} | named
        for name in given.keys() - named.keys():
            raise unknown(self.kind, str(name), named)
        settings = {
            short: self.settings(name, given.get(short, {}), f"{self.kind}_settings.{short}")
            for short, name in named.items()
        }
        return {short: values for short, values in settings.items() if values}

    def build_all(self, names: Sequence[str], settings: Mapping[str, Any]) -> dict[str, Any]:
        """By short name, under which `settings` has each one's."""
        named = {short_name(name): name for name in names}
        return {s: self.build_callable(name, settings.get(s, {})) for s, name in named.items()}

    def _is_called(self, part: Any) -> bool:
        ours = "argument" in self.supplied and part in self.built_in.values()
        return isinstance(part, type) or ((self.factories or ours) and inspect.isroutine(part))

    def _parameters(self, part: Any) -> Mapping[str, inspect.Parameter]:
        with suppress(ValueError):  # Some of Python's own have no signature.
            return inspect.signature(part).parameters if self._is_called(part) else {}
        return {}

    def _defaults(self, part: Any) -> dict[str, Any]:
        """Those that JSON can hold."""
        if not _has_fields(part):
            parameters = self._parameters(part).values()
            values = {p.name: p.default for p in parameters if p.name not in self.supplied}
        elif isinstance(part, type):
            values = {f.name: _default_of(f) for f in fields(part) if f.init}
        else:
            values = {f.name: getattr(part, f.name) for f in fields(part) if f.init}
        defaults = {}
        for name, value in values.items():
            with suppress(TypeError):
                defaults[name] = _plain(value)
        return defaults

    def _filled(self, part: Any, changed: dict[str, Any], prefix: str) -> Any:
        schema = part if isinstance(part, type) else type(part)
        if not changed and part is not schema:
            return part
        if not changed and all(p.default is not p.empty for p in self._parameters(schema).values()):
            return schema()
        filled: Any = fill(schema, changed, prefix=f"{prefix}.")
        return filled if part is schema else replace(part, **{k: vars(filled)[k] for k in changed})

    @contextmanager
    def blamed(self, verb: str, name: str) -> Iterator[None]:
        """Any error within it becomes one that names the part."""
        try:
            yield
        except SMAError:
            raise
        except Exception as error:  # The user's code may raise anything.
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise SMAError(f"Could not {verb} the {self.kind} {name} ({cause}).") from error


class Offered:
    """The plug-ins that a caller has named for the file at `path`. It never decides what runs."""

    def __init__(self, plugins: Sequence[Any], path: object) -> None:
        require(isinstance(plugins, list | tuple), "Give plugins as a list.")
        self._left, self._path = [name for name in map(name_of, plugins) if ":" in name], path

    def __call__(self, name: str, registry: Registry) -> str:
        """What stands for this stored name. Several with one short name are used in turn."""
        if ":" not in name or registry.is_built_in(name):
            return name
        alike = [n for n, each in enumerate(self._left) if short_name(each) == short_name(name)]
        require(alike, f"{self._path} uses {name}: to run it, pass plugins=[{name!r}].")
        self._left.append(self._left.pop(alike[0]))
        return self._left[-1]


def pinned(plugin: Any) -> str:
    """As `Registry.pin`, for a plug-in of any kind. A file that is read again gets the same."""
    name = name_of(plugin)
    with suppress(SMAError):  # It is reported if the plug-in turns out to be needed.
        return Registry("plug-in", {}).pin(name) if ":" in name else name
    return name


@cache
def installed(kind: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=f"sma.{kind}s")}


def _has_fields(part: Any) -> bool:
    """Whether its settings are the fields of a dataclass. A `Benchmark`'s are not."""
    return is_dataclass(part) and callable(part)


def _default_of(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _differing(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The rest is left to the defaults themselves, which need not be as JSON holds them."""
    return {key: value for key, value in settings.items() if defaults.get(key, MISSING) != value}


def _plain(value: Any) -> Any:
    """As JSON holds it, and as OmegaConf reads it back."""
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, PurePath) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(asdict(value))
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    raise TypeError(repr(value))
