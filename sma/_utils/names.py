"""The names of users' parts: `file.py:Name`, `package.module:Name`, or that of an entry point."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Self

from sma._utils.errors import SMAError, look_up, require
from sma._utils.sources import Code


class Plugin(str):
    """A name that carries what it stands for: an `attribute` of some `code`, or a `given` object.

    It goes through settings, and into JSON, as any text does.
    """

    code: Code | None
    attribute: str
    given: Any

    def __new__(
        cls, name: str, code: Code | None = None, attribute: str = "", given: Any = None
    ) -> Self:
        plugin = super().__new__(cls, name)
        plugin.code, plugin.attribute, plugin.given = code, attribute, given
        return plugin

    @cached_property
    def target(self) -> Any:
        if self.code is None:
            return self.given
        found: Any = self.code.run()
        for step in filter(None, self.attribute.split(".")):
            public = dict.fromkeys(name for name in dir(found) if not name.startswith("_"))
            if step.startswith("_") or not hasattr(found, step):  # A module may give it lazily.
                look_up(f"name in {self.rpartition(':')[0] or self.code.module}", step, public)
            found = getattr(found, step)
        return found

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
            raise SMAError(
                f"A run fingerprints its code, so give {name} by name, not as an object."
            )
        for file, digest in name.code.digests.items():
            # Plug-ins in different folders may each have a module of one name.
            digests[file] = " ".join(dict.fromkeys([*digests.get(file, "").split(), digest]))
    return digests
