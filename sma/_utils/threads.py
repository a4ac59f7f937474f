"""Letting threads share an object."""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any, TypeVar

T = TypeVar("T")


def synchronized(cls: type[T]) -> type[T]:
    """Make each public method and property hold the object's `_lock`, which must be reentrant."""
    for name, member in list(vars(cls).items()):
        if name.startswith("_"):
            continue
        if isinstance(member, property) and member.fget:
            setattr(cls, name, property(_locked(member.fget)))
        elif isfunction(member):
            setattr(cls, name, _locked(member))
    return cls


def _locked(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def locked(self: Any, *args: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *args, **keywords)

    return locked
