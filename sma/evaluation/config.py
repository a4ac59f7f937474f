"""An experiment's configuration, and the jobs that it stands for."""

import hashlib
import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sma.benchmarks.build import StreamSettings
from sma.errors import SMAError, first_line, look_up, require, unknown
from sma.files import configs_folder, file_name, read_text
from sma.learners import METHODS, Learner, Setup
from sma.plugins import file_digests, resolve, short_name
from sma.settings import at_least, fill, parse_budget, within
from sma.tensors import choose_device


@dataclass
class RunConfig(StreamSettings):
    """Any other key is a method's name, and holds its settings: `ewc.strength=100`."""

    methods: list[str] = field(default_factory=lambda: ["sma", "finetune", "ewc"])
    seeds: list[int] = field(default_factory=lambda: [0])
    budget: str | None = "1MiB"
    tuned: bool = True  # Start from the settings tuned for this benchmark, where there are any.
    eval_every: int | None = None  # Tasks between full rows of the matrix; the benchmark's own.
    probes: int = 0  # Transfer probes after the stream, for each of `probe_shots`.
    probe_shots: list[int] = field(default_factory=lambda: [1, 2, 5, 10])
    device: str = "auto"
    threads: int = 1  # For one run. Sums depend on it in their last digit, and results with them.
    workers: int = 1  # Local processes.
    launcher: str = "local"  # Or `ray`.
    address: str | None = None  # Of the Ray cluster.
    out: str | None = None  # runs/BENCHMARK, unless given.

    def __post_init__(self) -> None:
        super().__post_init__()
        within(self, threads=at_least(1), workers=at_least(1))
        look_up("launcher", self.launcher, dict.fromkeys(("local", "ray")))
        require(self.launcher != "ray" or self.address, "launcher=ray needs address=HOST:PORT.")
        within(self, eval_every=at_least(0))
        require(self.methods and self.seeds, "Give at least one method and one seed.")
        require(all(0 <= seed < 2**32 for seed in self.seeds), "Seeds run from 0 to 2**32 - 1.")
        within(self, probes=at_least(0))
        require(all(1 <= k <= 10 for k in self.probe_shots), "Probes take from 1 to 10 shots.")
        can_probe = self.source.unseen or not self.probes
        require(can_probe, f"{self.benchmark} sets no labels aside for probes: try omniglot.")
        parse_budget(self.budget)
        choose_device(self.device)

    @property
    def folder(self) -> Path:
        return Path(self.out or f"runs/{file_name(short_name(self.benchmark))}").expanduser()


@dataclass(frozen=True)
class Job:
    """All that decides the outcome of one run. `name` is what tables call it."""

    name: str
    method: str
    settings: dict[str, Any]
    stream: StreamSettings
    seed: int
    budget: int | None
    eval_every: int
    probes: int
    probe_shots: list[int]
    device: str
    threads: int

    @property
    def learner_type(self) -> type[Learner]:
        return learner_type(self.method)

    def build_learner(self, shape: tuple[int, ...], labels: int) -> Learner:
        setup = Setup(shape, labels, self.budget, self.seed, self.device)
        return self.learner_type(setup, fill(self.learner_type.Settings, self.settings))

    @property
    def config(self) -> dict[str, Any]:
        """What tells this run's results from any other's."""
        config = asdict(self) | {"version": self.learner_type.version}
        del config["name"]
        return config | ({"files": files} if (files := file_digests(config)) else {})

    @property
    def key(self) -> str:
        digest = config_digest(self.config)
        return (
            file_name(f"{short_name(self.stream.benchmark)}-{short_name(self.method)}")
            + f"-{self.seed}-{digest[:12]}"
        )

    def __str__(self) -> str:
        return f"{self.name} on {short_name(self.stream.benchmark)}, seed {self.seed}"


def config_digest(config: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(config, sort_keys=True).encode()).hexdigest()


def plan(options: Mapping[str, Any]) -> tuple[RunConfig, list[Job]]:
    """Check every option, and list one job for each seed and method.

    A name in `methods` whose settings have the key `method` is a variant of that method.
    """
    own = {field.name for field in fields(RunConfig)}
    config = fill(RunConfig, {key: value for key, value in options.items() if key in own})
    listed = {short_name(name): name for name in config.methods}
    distinct = len(listed) == len(set(config.methods))
    require(distinct, "Two methods have one name: make one a variant, with NAME.method=.")
    winners = tuned_settings(config.benchmark)
    for key in options.keys() - own - listed.keys():
        if key not in METHODS and not _is_variant(options[key]):
            raise unknown("key", str(key), [*own, *METHODS, *listed])
        _method_settings(key, options, config, winners)
    methods = {
        short: _method_settings(name, options, config, winners) for short, name in listed.items()
    }
    stream = StreamSettings(**{f.name: getattr(config, f.name) for f in fields(StreamSettings)})
    return config, [
        Job(
            name,
            method,
            settings,
            stream,
            seed,
            parse_budget(config.budget) if learner_type(method).budgeted else None,
            stream.source.eval_every if config.eval_every is None else config.eval_every,
            config.probes,
            config.probe_shots if config.probes else [],
            str(choose_device(config.device)),
            config.threads,
        )
        for seed in dict.fromkeys(config.seeds)
        for name, (method, settings) in methods.items()
    ]


def learner_type(method: str) -> type[Learner]:
    found = resolve("method", method, METHODS)
    if not (isinstance(found, type) and issubclass(found, Learner)):
        raise SMAError(f"{method} must be a subclass of sma.learners.Learner.")
    missing = ", ".join(sorted(found.__abstractmethods__))
    require(not missing, f"{method} must define {missing}.")
    return found


def _is_variant(value: Any) -> bool:
    return isinstance(value, Mapping) and "method" in value


def _method_settings(
    listed: str, options: Mapping[str, Any], config: RunConfig, winners: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    given = options.get(name := short_name(listed), {})
    require(isinstance(given, Mapping), f"Give settings of {name} as {name}.KEY=VALUE.")
    method, tuned = str(given.get("method", listed)), given.get("tuned", config.tuned)
    require(isinstance(tuned, bool), f"{name}.tuned must be true or false.")
    layers = [winners.get(method, {})] if tuned else []
    layers.append({key: value for key, value in given.items() if key not in ("method", "tuned")})
    return method, asdict(fill(learner_type(method).Settings, *layers, prefix=f"{name}."))


def tuned_settings(benchmark: str) -> dict[str, Any]:
    path = configs_folder() / "tuned" / f"{file_name(benchmark)}.yaml"
    return read_yaml(path) if path.is_file() else {}


def read_options(arguments: Sequence[str]) -> dict[str, Any]:
    """Merge YAML files and `key=value` pairs, the later over the earlier."""
    layers = [
        _read_pair(argument) if re.match(r"[^/\\=]+=", argument) else read_yaml(Path(argument))
        for argument in arguments
    ]
    return merge(*layers)


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    try:
        merged = OmegaConf.to_container(OmegaConf.merge({}, *layers), resolve=True)
    except (OmegaConfBaseException, TypeError) as error:
        raise SMAError(f"The options do not fit together: {first_line(error)}.") from error
    return cast(dict[str, Any], merged)


def read_yaml(path: Path) -> dict[str, Any]:
    require(path.is_file(), f"{path} is neither a YAML file nor a key=value pair.")
    try:
        content = OmegaConf.to_container(OmegaConf.load(io.StringIO(read_text(path))))
    except (yaml.YAMLError, OmegaConfBaseException, OSError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = (
            f"line {mark.line + 1}: {getattr(error, 'problem', '')}" if mark else first_line(error)
        )
        raise SMAError(f"{path} is not valid YAML ({cause}).") from error
    require(isinstance(content, dict), f"{path} must hold keys and values, not a list.")
    return cast(dict[str, Any], content)


def _read_pair(pair: str) -> dict[str, Any]:
    if pair.startswith("out="):  # A folder may be called 007 or [1].
        return {"out": pair.removeprefix("out=")}
    try:
        return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.from_dotlist([pair])))
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise SMAError(f"Could not read {pair!r}: write key=value or key=[a,b].") from error
