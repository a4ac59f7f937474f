"""Users' parts by name: `file.py:Name`, `package.module:Name`, or that of an entry point.

A name holds its code, read once with the local modules that it imports, and runs that reading. So a
run's fingerprint is of the code that it runs, whatever is edited meanwhile, and a worker needs no
copy of the files.
"""

import ast
import hashlib
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, ClassVar, Self

from sma._utils.errors import SMAError, require, unknown

Sources = dict[str, tuple[Path, bytes]]  # The file and the text of each module, by its name.
_NOT_USERS = sys.stdlib_module_names | {"sma", "__main__"}


@dataclass(frozen=True)
class Code:
    """`sources` has `module` and what it imports, unless they are installed packages."""

    module: str
    sources: Sources
    digests: dict[str, str]

    def run(self) -> ModuleType:
        """Import it, unless this process has it already as it was read."""
        if not all(map(self._is_current, self.sources.keys() & sys.modules)):
            for name in self.sources:
                sys.modules.pop(name, None)
        _Importer.waiting |= dict.fromkeys(self.sources.keys() - sys.modules.keys(), self.sources)
        if self.sources and _Importer not in sys.meta_path:
            sys.meta_path.insert(0, _Importer)
        return import_module(self.module)

    def _is_current(self, name: str) -> bool:
        spec, path = sys.modules[name].__spec__, self.sources[name][0]
        if spec is None or _file_of(spec) != path:
            return False
        if isinstance(spec.loader, _Importer):
            ran = spec.loader.sources
            return all(ran[other] == self.sources[other] for other in ran.keys() & self.sources)
        # The program imported it itself. Its bytecode has the time and size of the file as it was.
        with suppress(OSError):
            now = struct.pack("<II", int(path.stat().st_mtime), path.stat().st_size)
            return Path(spec.cached or "").read_bytes()[8:16] == now
        return True


class _Importer(SourceFileLoader):
    """Serves a module once from its reading, even to an `import` in a function that runs later."""

    waiting: ClassVar[dict[str, Sources]] = {}
    sources: Sources

    @classmethod
    def find_spec(cls, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if (sources := cls.waiting.pop(name, None)) is None:
            return None
        loader = cls(name, str(sources[name][0]))
        loader.sources = sources
        return spec_from_file_location(name, loader.path, loader=loader)

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.sources[fullname][1], self.path, "exec", dont_inherit=True)


class Plugin(str):
    """A name that carries what it stands for: an `attribute` of some `code`, or a `given` object.

    It goes through settings, and into JSON, as any text does.
    """

    code: Code | None
    attribute: str
    given: Any

    # Not `__init__`, which `str(plugin)` would call again, with the name alone.
    def __new__(cls, name: str, code: Any = None, attribute: str = "", given: Any = None) -> Self:
        plugin = super().__new__(cls, name)
        plugin.code, plugin.attribute, plugin.given = code, attribute, given
        return plugin

    @cached_property
    def target(self) -> Any:
        part = self.code.run() if self.code else self.given
        for step in filter(None, self.attribute.split(".")):
            if not hasattr(part, step):
                public = [name for name in dir(part) if not name.startswith("_")]
                raise unknown(f"name in {self.rpartition(':')[0] or self}", step, public)
            part = getattr(part, step)
        return part

    def __str__(self) -> Self:  # OmegaConf calls `str` on every value.
        return self

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str.__str__(self), self.code, self.attribute, self.given)


def name_of(part: Any) -> str:
    """A name stays as it is. A class, a function or an object is called after its definition."""
    if isinstance(part, str):
        return part
    require(callable(part), f"A part is a name, a class or something to call, not {part!r}.")
    named = part if hasattr(part, "__name__") else type(part)
    return Plugin(f"{getattr(named, '__module__', '')}:{named.__name__}", given=part)


def short_name(name: str) -> str:
    """What settings, logs and tables call it."""
    return str.__str__(name.rpartition(":")[2])


def plugins_in(config: Any) -> Iterator[Plugin]:
    if isinstance(config, Mapping | list):
        for part in [*config, *config.values()] if isinstance(config, Mapping) else config:
            yield from plugins_in(part)
    elif isinstance(config, Plugin):
        yield config


def code_digests(config: Any) -> dict[str, str]:
    """A digest of each file of users' code behind the names in a config."""
    digests: dict[str, str] = {}
    for name in plugins_in(config):
        if name.code is None:
            raise SMAError(f"A run fingerprints its code: give {name} by name, not as an object.")
        for file, digest in name.code.digests.items():
            # Plug-ins in different folders may each have a module of one name.
            digests[file] = " ".join(dict.fromkeys([*digests.get(file, "").split(), digest]))
    return digests


def imported_from_sma(config: Any) -> list[str]:
    """The names that the users' files behind a config import from SMA."""
    names: set[str] = set()
    for plugin in plugins_in(config):
        for _, text in plugin.code.sources.values() if plugin.code else ():
            names.update(imports_in(text))
    return sorted(name for name in names if name.startswith("sma."))


def read_file(name: str) -> Code:
    """It may import the modules beside it, as a script may."""
    path = Path(name).expanduser().absolute()
    text = path.read_bytes()
    sources, digests = _read_local(imports_in(text), [str(path.parent), *sys.path])
    digests = {name: _digest(text)} | digests
    module = f"sma_plugin_{_digest(repr([str(path), digests]).encode())}"
    return Code(module, sources | {module: (path, text)}, digests)


def read_module(name: str) -> Code:
    """From the import path, or else the working folder. An installed package gets one digest."""
    top = name.partition(".")[0]
    if top == "__main__" and (script := getattr(sys.modules[top], "__file__", None)):
        return Code(name, {}, read_file(script).digests)
    sources, digests = _read_local([name], [*sys.path, str(Path.cwd())])
    if not sources and top not in _NOT_USERS and (spec := _spec_of(top)):
        folders = spec.submodule_search_locations or []
        files = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
        digests[top] = _digest(b"".join(file.read_bytes() for file in files or [_file_of(spec)]))
    return Code(name, sources, digests)


def _read_local(waiting: list[str], folders: list[str]) -> tuple[Sources, dict[str, str]]:
    """The local modules among these, their packages and all that they import, with digests."""
    invalidate_caches()
    sources: Sources = {}
    while waiting:
        for name, path in _local_files(waiting.pop(), folders):
            if name not in sources:
                sources[name] = path, path.read_bytes() if path.exists() else b""
                package = name if path.stem == "__init__" else name.rpartition(".")[0]
                waiting += imports_in(sources[name][1], package)
    return sources, {name: _digest(sources[name][1]) for name in sorted(sources)}


def imports_in(text: bytes, package: str = "") -> list[str]:
    """Within functions too. `from a import b` gives `a.b`, which may or may not be a module."""
    names = []
    with suppress(SyntaxError):  # It is reported if the module is ever run.
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                names += [each.name for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    names += [f"{base}.{each.name}" for each in node.names]
    return names


def _local_files(name: str, folders: list[str]) -> Iterator[tuple[str, Path]]:
    """Of each package that leads to the module, and of the module. Nothing is run to find them."""
    parts = name.split(".")
    if parts[0] in _NOT_USERS:
        return
    usual = _spec_of(parts[0])
    if usual and {"site-packages", "dist-packages"}.intersection(_file_of(usual).parts):
        return
    spec = PathFinder.find_spec(parts[0], folders)
    if spec is None or (not spec.origin and usual and _file_of(usual).exists()):
        spec = usual  # As of an editable install, which a mere folder of its name must not hide.
    for depth, inner in enumerate([*parts[1:], ""], 1):
        if spec is None or _file_of(spec).suffix != ".py":
            return
        yield ".".join(parts[:depth]), _file_of(spec)
        within = list(spec.submodule_search_locations or [])
        spec = PathFinder.find_spec(inner, within) if inner else None


def _spec_of(top: str) -> ModuleSpec | None:
    with suppress(ValueError):  # A module that was made in the process has none.
        return find_spec(top)
    return None


def _file_of(spec: ModuleSpec) -> Path:
    """A package that is only a folder is read as one with an empty `__init__.py`."""
    folder = next(iter(spec.submodule_search_locations or []), "")
    return Path(spec.origin or Path(folder, "__init__.py")).absolute()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
