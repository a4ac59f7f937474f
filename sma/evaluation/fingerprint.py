"""Digests of configs and of SMA's own code, which tell whether finished work can be used again."""

import ast
import hashlib
import json
import re
from functools import cache
from itertools import filterfalse
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parents[2]
_ADDRESS = re.compile(r"sma(\.\w+)+:\w*")  # Of a part that is imported when it is first used.
_DATA = (".json", ".safetensors", ".txt", ".yaml")


def digest(config: Any) -> str:
    return hashlib.sha256(json.dumps(config, sort_keys=True).encode()).hexdigest()[:12]


@cache
def fingerprint(*names: str, root: Path = _ROOT) -> str:
    """A digest of these modules of SMA, of all that they import from it, and of its data files.

    `module:Name` stands for that one definition, without its module's imports. Nothing is run.
    Comments, docstrings, formatting and the version of Python do not change the digest.
    """
    digests: dict[str, str] = {}
    waiting = list(names)
    while waiting:
        name, _, definition = waiting.pop().partition(":")
        source = _source(name, root)
        if isinstance(source, str) and name not in digests:
            digests[name] = source
            waiting.append(source)
        elif isinstance(source, Path):
            key = source.relative_to(root).as_posix() + definition
            if key not in digests:
                digests[key], imports = _read(source, definition)
                digests |= _data_digests(source.parent, root)
                waiting += imports
    return digest(digests)


@cache
def _source(name: str, root: Path) -> Path | str | None:
    """The file of a module of SMA or of a name in one, or the name that a package re-exports."""
    if not name.startswith("sma."):
        return None
    path = root.joinpath(*name.split("."))
    files = [path / "__init__.py", Path(f"{path}.py")] if path.name.islower() else []
    for file in (*files, Path(f"{path.parent}.py")):  # Some file systems take `LLM` for llm.py.
        if file.is_file():
            return file
    package = path.with_name("__init__.py")
    if not package.is_file():
        return None
    for node in ast.walk(ast.parse(package.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name) == path.name:
                    return f"{node.module}.{alias.name}"
    return package


@cache
def _data_digests(package: Path, root: Path) -> dict[str, str]:
    """Of the data files in a package, and in those of its folders that are no packages."""
    digests = {}
    for file in (*package.glob("*"), *package.glob("*/*")):
        inner = file.parent != package and file.with_name("__init__.py").exists()
        if file.suffix in _DATA and not inner:
            content = file.read_bytes().replace(b"\r\n", b"\n")  # As git may check it out.
            digests[file.relative_to(root).as_posix()] = hashlib.sha256(content).hexdigest()
    return digests


@cache
def _read(path: Path, definition: str) -> tuple[str, list[str]]:
    """The digest of a module's syntax tree, and the names that it imports, within functions too."""
    tokens, imports, tree = list[Any](), list[str](), ast.parse(path.read_bytes())
    definitions = {getattr(node, "name", None): node for node in tree.body}
    nodes: list[Any] = [definitions[definition] if definition else tree]
    for node in nodes:  # The list grows as it is walked. This is twice as fast as recursion.
        if type(node) is ast.Name:  # A short cut for the commonest node.
            tokens.append([node.id])
            continue
        if not isinstance(node, ast.AST):
            tokens.append((node,))
            if type(node) is str and _ADDRESS.fullmatch(node) and path.stem != "__init__":
                imports.append(node.partition(":")[0])  # Those in a package only list its parts.
            continue
        if type(node) is ast.Import:
            imports += [alias.name for alias in node.names]
        elif type(node) is ast.ImportFrom:
            imports += [f"{node.module}.{alias.name}" for alias in node.names]
        elif type(node) is ast.JoinedStr:  # Python 3.12 adds empty texts to an f-string.
            node.values = [part for part in node.values if getattr(part, "value", None) != ""]
        tokens.append(type(node).__name__)
        for field in node._fields:
            value = getattr(node, field)
            children = [*filterfalse(_is_inert, value)] if type(value) is list else [value]
            # Each version of Python adds empty fields, and `ctx` follows from the rest.
            if children and value is not None and field != "ctx":
                tokens += field, len(children)
                nodes += children
    return hashlib.sha256(ascii(tokens).encode()).hexdigest(), [] if definition else imports


def _is_inert(node: Any) -> bool:
    """Whether it is a docstring, or a block that only a type checker reads."""
    if isinstance(node, ast.If):
        return getattr(node.test, "id", "") == "TYPE_CHECKING" and not node.orelse
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
