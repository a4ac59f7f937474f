"""Built-in parts whose modules are imported only when they are used."""

import ast
from collections import UserDict
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Deferred(UserDict[str, T]):
    """Parts by name, each given as its address, `package.module:Name`."""

    def __init__(self, addresses: dict[str, Any]) -> None:
        self.data = addresses

    def __getitem__(self, name: str) -> T:
        found = self.data[name]
        return cast(T, resolve_name(found)) if isinstance(found, str) else found

    def docstring(self, name: str) -> str:
        """Read from the source, which is not run."""
        module, _, attribute = str(self.data[name]).partition(":")
        spec = find_spec(module)
        assert spec and spec.origin
        for node in ast.parse(Path(spec.origin).read_bytes()).body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == attribute:
                return ast.get_docstring(node) or ""
        return ""
