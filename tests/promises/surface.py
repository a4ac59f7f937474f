"""The public surface, as lines of text. `python -m tests.promises.surface` adds what is new to
`surface.txt`, which is done for a release. No line is ever taken out of that file.

Public is what the README, the docs and the notebooks import or name, what a package lists in
`__all__`, and all commands, flags, config keys and environment variables.
"""

import inspect
import pkgutil
import re
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path

import typer

import sma
from sma.benchmarks import BENCHMARKS
from sma.benchmarks.own import DataSettings
from sma.cli import app, conversations, memories, rewards
from sma.consolidation import RULES
from sma.encoders.frozen import ENCODERS
from sma.encoders.networks import NETWORKS
from sma.evaluation.config import RunConfig
from sma.evaluation.dialogue.reproduce import JOBS
from sma.evaluation.dialogue.study import DialogueConfig
from sma.evaluation.reproduce import table_specs
from sma.forgetting.signals import SIGNALS
from sma.learners import METHODS

ROOT = Path(__file__).parents[2]
FROZEN = Path(__file__).with_name("surface.txt")
# Stored in result files, or reached through a rule's context or a result rather than by an import.
REACHED = [
    "sma.benchmarks.own:OwnData",
    "sma.episodic.bank:EpisodicBank",
    "sma.semantic.graph:SemanticGraph",
    "sma.merging.report:Merged",
    "sma.merging.report:Conflict",
]
SETTINGS = {
    "run": RunConfig,
    "data": DataSettings,
    "merge": memories._Merging,
    "dialogue": conversations._Opening,
    "dialogue train": conversations._Recipe,
    "reward": rewards._Encoding,
    "reproduce dialogue": DialogueConfig,
    **{f"method {name}": method.Settings for name, method in METHODS.items()},
    **{f"rule {name}": rule for name, rule in RULES.items()},
}


def find(path):
    module, _, names = path.partition(":")
    found = import_module(module)
    for name in names.split("."):
        if inspect.ismodule(found) and not hasattr(found, name):
            import_module(f"{module}.{name}")
        found = getattr(found, name)
    return found


def parameters(function):
    """As in `a, b=1, *, c=2`. A default that is no plain value is shown as `...`."""
    shown = [
        each.replace(annotation=each.empty, default=_plain(each.default))
        for each in inspect.signature(function).parameters.values()
        if not each.name.startswith("_")
    ]
    return str(inspect.Signature(shown)).replace("Ellipsis", "...")


def _plain(default):
    plain = default is inspect.Parameter.empty or default == ()
    return default if plain or isinstance(default, str | int | float | None) else ...


def members(owner):
    """The public names that SMA's own classes give it."""
    ours = [base for base in owner.__mro__ if base.__module__.startswith("sma.")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    return {name for name in names if not re.match(r"_|set_\w+_request", name)}  # scikit-learn's.


def commands(command=None, name="sma"):
    command = command or typer.main.get_command(app)
    yield f"command {name}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for place, argument in enumerate(arguments, 1):
        yield f"command {name}: argument {place} is {argument.name}"
    for option in (each for each in command.params if each not in arguments):
        yield from (f"command {name}: {flag}" for flag in option.opts)
    for child, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {child}")


def keys():
    def within(schema, prefix):
        for field in fields(schema):
            yield prefix + field.name
            if is_dataclass(field.type):
                yield from within(field.type, f"{prefix}{field.name}.")

    for owner, schema in SETTINGS.items():
        yield from within(schema, f"key of {owner}: ")
    yield from (f"key of learn: {key}" for key in memories._OPENING)
    tables = {"benchmark": BENCHMARKS, "signal": SIGNALS.built_in, "rule": RULES, "method": METHODS}
    tables |= {"encoder": ENCODERS.built_in, "network": NETWORKS.built_in}
    tables |= {"table": table_specs(), "job": JOBS}
    yield from (f"name of {kind}: {name}" for kind, table in tables.items() for name in table)


def variables():
    source = "".join(path.read_text() for path in (ROOT / "sma").rglob("*.py"))
    return {f"variable {name}" for name in re.findall(r'"(SMA_[A-Z_]+)"', source)}


def python():
    pages = ["README.md", "docs/**/*.md", "notebooks/*.ipynb"]
    text = "\n".join(path.read_text() for pattern in pages for path in ROOT.glob(pattern))
    words = set(re.findall(r"[.`](\w+)|def (\w+)", text))
    named = {word for pair in words for word in pair}
    imported = {
        f"{module}:{name}"
        for module, names in re.findall(r"from (sma[\w.]*) import ([\w, ]+)", text)
        for name in names.split(", ")
    }
    modules = ["sma", *(each.name for each in pkgutil.walk_packages(sma.__path__, "sma."))]
    exported = {
        f"{module}:{name}"
        for module in modules
        if "__main__" not in module
        for name in getattr(import_module(module), "__all__", ())
    }
    for path in {*imported, *exported, *REACHED}:
        own = []
        if inspect.isclass(found := find(path)):
            own = [name for name in members(found) if path in exported or name in named]
        elif inspect.ismodule(found):
            ours = inspect.getmembers(found, lambda f, m=found: inspect.getmodule(f) is m)
            own = [name for name, _ in ours if name in named]
        called = inspect.isfunction(found) or inspect.isclass(found)
        called &= path not in REACHED[1:] and found is not sma.SMAError
        yield f"python {path}" + (parameters(found) if called else "")
        for name in own:
            method = callable(member := getattr(found, name, None)) and inspect.isroutine(member)
            method &= not (is_dataclass(found) and name in found.__dataclass_fields__)
            yield f"python {path}.{name}" + (parameters(member) if method else "")


if __name__ == "__main__":
    lines = set(FROZEN.read_text().splitlines()) if FROZEN.exists() else set()
    lines.update(python(), commands(), keys(), variables())
    FROZEN.write_text("".join(f"{line}\n" for line in sorted(lines)))
