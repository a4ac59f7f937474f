"""An experiment's configuration, and the jobs that it stands for."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from sma._utils.devices import resolved_device
from sma._utils.errors import SMAError, look_up, require, unknown
from sma._utils.files import configs_folder, file_name, read_yaml
from sma._utils.names import code_digests, short_name
from sma._utils.settings import at_least, fill, parse_budget, within
from sma.benchmarks.build import StreamSettings
from sma.benchmarks.own import DataSettings, OwnBenchmark, OwnData
from sma.benchmarks.stream import as_given
from sma.encoders.frozen import ENCODERS
from sma.evaluation.options import merge, protocols
from sma.learners import METHOD_REGISTRY, METHODS, Learner, Setup

_ABOUT = ("method", "tuned", "budget")  # Among a method's settings, these are about its run.
_OWN_DATA = f"{OwnData.__module__}:{OwnData.__name__}"


@dataclass
class RunConfig(StreamSettings):
    """Any other key is a method's name, and holds its settings: `ewc.strength=100`."""

    data: dict[str, Any] = field(default_factory=dict)  # Your own files, in place of a benchmark.
    methods: list[str] = field(default_factory=lambda: ["sma", "finetune", "ewc"])
    seeds: list[int] = field(default_factory=lambda: [0])
    budget: str | None = "1MiB"
    tuned: bool | str = True  # Start from the benchmark's tuned settings, or from a named file's.
    eval_every: int | None = None  # Tasks between full rows of the matrix; the benchmark's own.
    probes: int = 0  # Transfer probes after the stream, for each of `probe_shots`.
    probe_shots: list[int] = field(default_factory=lambda: [1, 2, 5, 10])
    device: str = "auto"
    threads: int = 1  # For one run. Sums depend on it in their last digit, and results with them.
    workers: int = 1  # Local processes.
    launcher: str = "local"  # Or `ray`.
    address: str | None = None  # Of the Ray cluster.
    wait: int | None = None  # Seconds for it to gain a node that can take a run.
    out: str | None = None  # runs/BENCHMARK, unless given.

    def __post_init__(self) -> None:
        if self.data:
            own = OwnData.of(fill(DataSettings, self.data, prefix="data."), self.encoder)
            self.benchmark, self.benchmark_settings = _OWN_DATA, asdict(own)
            fixed = self.source.deal is as_given and self.tasks not in (None, self.source.tasks)
            require(not fixed, "The task column fixes the tasks: use stop_after=, not tasks=.")
            # Numbers leave a built-in encoder nothing to do.
            if self.source.encoder == "identity" and ENCODERS.is_built_in(self.encoder or "text"):
                self.encoder = None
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
        require(can_probe, f"{self.title} sets no labels aside for probes: try omniglot.")
        counted, limited = self.exemplars or self.label_exemplars, parse_budget(self.budget)
        require(not counted or limited is None, "Give budget= or a number of exemplars, not both.")
        within(self, wait=at_least(0))
        self.planned_device()

    def planned_device(self) -> str:
        """What runs are filed under. On Ray, it is each worker that chooses."""
        if self.launcher != "ray":
            return resolved_device(self.device)
        from sma._utils.tensors import device_kind

        require(":" not in self.device.removesuffix(":0"), "Ray chooses the GPU: use device=cuda.")
        return device_kind("cpu" if self.device == "auto" else self.device)

    @property
    def folder(self) -> Path:
        return Path(self.out or f"runs/{file_name(self.title)}").expanduser()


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
    leaves_memory: bool = False  # Unlike the rest, it changes no result.

    @property
    def learner_type(self) -> type[Learner]:
        return learner_type(self.method)

    def build_learner(self, shape: tuple[int, ...], labels: int) -> Learner:
        limits = self.stream.exemplars, self.stream.label_exemplars
        setup = Setup(shape, labels, self.budget, self.seed, self.device)
        setup = replace(setup, frequencies=str(self.stream.frequencies))
        if self.learner_type.budgeted:
            setup = replace(setup, exemplars=limits[0], label_exemplars=limits[1])
        return self.learner_type(setup, fill(self.learner_type.Settings, self.settings))

    @property
    def config(self) -> dict[str, Any]:
        """What tells this run's results from any other's."""
        config = asdict(self) | {"version": self.learner_type.version}
        del config["name"], config["leaves_memory"]
        config["device"] = self.device.replace("mps", "cpu")  # Where the learner runs.
        config |= {"files": files} if (files := code_digests(config)) else {}
        return dict(json.loads(json.dumps(config)))

    @property
    def key(self) -> str:
        digest = config_digest(self.config)
        return (
            file_name(f"{self.stream.title}-{short_name(self.method)}")
            + f"-{self.seed}-{digest[:12]}"
        )

    def memory_file(self, folder: Path) -> Path:
        return folder / "memories" / f"{self.key}.safetensors"

    def __str__(self) -> str:
        return f"{self.name} on {self.stream.title}, seed {self.seed}"


def config_digest(config: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(config, sort_keys=True).encode()).hexdigest()


def plan(options: Mapping[str, Any]) -> tuple[RunConfig, list[Job]]:
    """Check every option, and list one job for each seed and method.

    A name in `methods` whose settings have the key `method` is a variant of that method.
    """
    options = _under_protocol(options)
    require(
        not {"data", "benchmark"} <= options.keys(), "Give benchmark= or data.train=, not both."
    )
    own = {field.name for field in fields(RunConfig)}
    config = fill(RunConfig, {key: value for key, value in options.items() if key in own})
    listed = {short_name(name): name for name in config.methods}
    distinct = len(listed) == len(set(config.methods))
    require(distinct, "Two methods have one name: make one a variant, with NAME.method=.")
    winners = _winners(config)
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
            _budget(method, options.get(name, {}), config),
            stream.source.eval_every if config.eval_every is None else config.eval_every,
            config.probes,
            config.probe_shots if config.probes else [],
            config.planned_device(),
            config.threads,
        )
        for seed in dict.fromkeys(config.seeds)
        for name, (method, settings) in methods.items()
    ]


def _under_protocol(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """With those of the protocol that they name. A budget of exemplars replaces that in bytes."""
    if (name := options.get("protocol")) is not None:
        base = read_yaml(look_up("protocol", str(name), protocols()))
        same = "data" not in options and options.get("benchmark") in (None, base["benchmark"])
        require(
            same,
            f"The protocol {name} is of {base['benchmark']}: for other data, copy its options.",
        )
        options = merge(base, options)
    if options.get("exemplars") or options.get("label_exemplars"):
        return {"budget": None, **options}
    return options


def learner_type(method: str) -> type[Learner]:
    found = METHOD_REGISTRY.find(method)
    if not (isinstance(found, type) and issubclass(found, Learner)):
        raise SMAError(f"{method} must be a subclass of sma.learners.Learner.")
    missing = ", ".join(sorted(found.__abstractmethods__))
    require(not missing, f"{method} must define {missing}.")
    return found


def _budget(method: str, given: Mapping[str, Any], config: RunConfig) -> int | None:
    """A method may have one of its own, as in `klda.budget=none`."""
    own = parse_budget(given.get("budget", config.budget))
    return own if learner_type(method).budgeted else None


def _is_variant(value: Any) -> bool:
    return isinstance(value, Mapping) and "method" in value


def _method_settings(
    listed: str, options: Mapping[str, Any], config: RunConfig, winners: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    given = options.get(name := short_name(listed), {})
    require(isinstance(given, Mapping), f"Give settings of {name} as {name}.KEY=VALUE.")
    method = METHOD_REGISTRY.pin(str(given.get("method", listed)))
    tuned = given.get("tuned", bool(config.tuned))
    require(isinstance(tuned, bool), f"{name}.tuned must be true or false.")
    own = winners.get(name, {})
    winner = own if own.get("method") == method else winners.get(method, {})
    layers = [
        {key: value for key, value in layer.items() if key not in _ABOUT}
        for layer in (winner if tuned else {}, given)
    ]
    if issubclass(learner_type(method), METHODS["sma"]):
        suited: dict[str, Any] = {"readout": {"frequencies": config.frequencies}}
        if isinstance(source := config.source, OwnBenchmark):
            suited |= {"standardise": not source.weighted, "columns": source.columns}
        layers.insert(0, suited)
    return method, asdict(fill(learner_type(method).Settings, *layers, prefix=f"{name}."))


def _winners(config: RunConfig) -> dict[str, Any]:
    """A protocol's tuned settings, or those asked for by name, go before its benchmark's."""
    name = config.tuned if isinstance(config.tuned, str) else config.protocol or ""
    if isinstance(config.tuned, str):
        files = {path.stem: path for path in (configs_folder() / "tuned").glob("*.yaml")}
        look_up("file of tuned settings", name, files)
    return tuned_settings(config.benchmark) | tuned_settings(name)


def tuned_settings(benchmark: str) -> dict[str, Any]:
    path = configs_folder() / "tuned" / f"{file_name(benchmark)}.yaml"
    return read_yaml(path) if path.is_file() else {}
