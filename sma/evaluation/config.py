"""An experiment's configuration, and the jobs that it stands for."""

import json
import pkgutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from sma import learners
from sma._utils.errors import SMAError, look_up, require, unknown
from sma._utils.files import file_name, read_yaml
from sma._utils.names import code_digests, imported_from_sma, short_name
from sma._utils.settings import at_least, fill, parse_budget, within
from sma._utils.tensors import device_kind, resolved_device
from sma.benchmarks.build import StreamSettings
from sma.benchmarks.own import DataSettings, OwnBenchmark, OwnData
from sma.benchmarks.stream import as_given
from sma.encoders.frozen import ENCODERS
from sma.evaluation.fingerprint import digest, fingerprint
from sma.evaluation.options import merge, shipped
from sma.learners import METHOD_REGISTRY, METHODS, Learner, Setup

_ABOUT = ("method", "tuned", "budget")  # Among a method's settings, these are about its run.
# The code that decides every run's result, beside its learner's.
_SHARED_CODE = ["sma.evaluation.runner", "sma.benchmarks.build", "sma.storage.snapshot"]
_SHARED_CODE += ["sma.evaluation.config:Job", "sma.evaluation.jobs:run_job"]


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
            self.benchmark = f"{OwnData.__module__}:{OwnData.__name__}"
            data = fill(DataSettings, self.data, prefix="data.")
            self.benchmark_settings = data.stamped(self.encoder)
            fixed = self.source.deal is as_given and self.tasks not in (None, self.source.tasks)
            require(not fixed, "The task column fixes the tasks: use stop_after=, not tasks=.")
            # Numbers leave a built-in encoder nothing to do.
            if self.source.encoder == "identity" and ENCODERS.is_built_in(self.encoder or "text"):
                self.encoder = None
        super().__post_init__()
        within(self, threads=at_least(1), workers=at_least(1))
        within(self, eval_every=at_least(0), probes=at_least(0), wait=at_least(0))
        look_up("launcher", self.launcher, dict.fromkeys(("local", "ray")))
        require(self.launcher != "ray" or self.address, "launcher=ray needs address=HOST:PORT.")
        require(self.methods and self.seeds, "Give at least one method and one seed.")
        require(all(0 <= seed < 2**32 for seed in self.seeds), "Seeds run from 0 to 2**32 - 1.")
        require(all(1 <= k <= 10 for k in self.probe_shots), "Probes take from 1 to 10 shots.")
        can_probe = self.source.unseen or not self.probes
        require(can_probe, f"{self.title} sets no labels aside for probes: try omniglot.")
        counted, limited = self.exemplars or self.label_exemplars, parse_budget(self.budget)
        require(not counted or limited is None, "Give budget= or a number of exemplars, not both.")

    def planned_device(self) -> str:
        """What runs are filed under. On Ray, it is each worker that chooses."""
        if self.launcher != "ray":
            return resolved_device(self.device)
        require(":" not in self.device.removesuffix(":0"), "Ray chooses the GPU: use device=cuda.")
        return device_kind("cpu" if self.device == "auto" else self.device)

    @property
    def folder(self) -> Path:
        return Path(self.out or f"runs/{file_name(self.title)}").expanduser()


RUN_OPTIONS = {option.name for option in fields(RunConfig)}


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

    def build_learner(self, shape: tuple[int, ...], labels: int) -> Learner:
        kind, stream = learner_type(self.method), self.stream
        counted = kind.budgeted and self.budget is None  # Bytes of its own replace exemplars.
        limits = (stream.exemplars, stream.label_exemplars) if counted else (None, None)
        frequencies = str(stream.frequencies)
        setup = Setup(shape, labels, self.budget, self.seed, self.device, *limits, frequencies)
        return kind(setup, fill(kind.Settings, self.settings))

    @property
    def config(self) -> dict[str, Any]:
        """What tells this run's results from any other's."""
        config = asdict(self) | {"code": self._code()}
        del config["name"], config["leaves_memory"]
        config["device"] = self.device.replace("mps", "cpu")  # Where the learner runs.
        if files := code_digests(config):
            config["files"] = files
        if imported := imported_from_sma(config):
            files["their imports from SMA"] = fingerprint(*imported)
        return dict(json.loads(json.dumps(config)))

    def _code(self) -> str:
        """The fingerprint of the part of SMA that the run depends on."""
        kind = learner_type(self.method)
        modules = [kind.__module__]
        if not modules[0].startswith("sma."):  # A user's learner may build on any of ours.
            listed = pkgutil.iter_modules(learners.__path__, "sma.learners.")
            modules = [module.name for module in listed]
        if self.probes:
            modules.append("sma.evaluation.transfer")
        reader = self.stream.benchmark.partition(":")[0]  # Of a user's data.
        return digest([kind.__qualname__, fingerprint(*_SHARED_CODE, reader, *modules)])

    @property
    def key(self) -> str:
        """The name of its record, its checkpoint and its memory."""
        stem = file_name(f"{self.stream.title}-{short_name(self.method)}")
        return f"{stem}-{self.seed}-{digest(self.config)}"

    def memory_file(self, folder: Path) -> Path:
        return folder / "memories" / f"{self.key}.safetensors"

    def __str__(self) -> str:
        return f"{self.name} on {self.stream.title}, seed {self.seed}"


def plan(options: Mapping[str, Any]) -> tuple[RunConfig, list[Job]]:
    """Check every option, and list one job for each seed and method.

    A name in `methods` whose settings have the key `method` is a variant of that method.
    """
    both = {"data", "benchmark"} <= options.keys()
    require(not both, "Give benchmark= or data.train=, not both.")
    if (protocol := options.get("protocol")) is not None:
        base = read_yaml(look_up("protocol", str(protocol), shipped("protocols")))
        same = "data" not in options and options.get("benchmark") in (None, base["benchmark"])
        advice = "for other data, copy its options"
        require(same, f"The protocol {protocol} is of {base['benchmark']}: {advice}.")
        options = merge(base, options)
    if options.get("exemplars") or options.get("label_exemplars"):
        options = {"budget": None, **options}
    config = fill(RunConfig, {key: options[key] for key in options if key in RUN_OPTIONS})
    device, winners = config.planned_device(), _winners(config)

    listed = {short_name(name): name for name in config.methods}
    distinct = len(listed) == len(set(config.methods))
    require(distinct, "Two methods have one name: make one a variant, with NAME.method=.")
    for key in options.keys() - RUN_OPTIONS - listed.keys():  # Unused, but checked all the same.
        is_variant = isinstance(options[key], Mapping) and "method" in options[key]
        if key not in METHODS and not is_variant:
            raise unknown("key", str(key), [*RUN_OPTIONS, *METHODS, *listed])
        _method(key, options, config, winners)
    methods = {short: _method(name, options, config, winners) for short, name in listed.items()}

    stream = StreamSettings(**{f.name: getattr(config, f.name) for f in fields(StreamSettings)})
    eval_every = stream.source.eval_every if config.eval_every is None else config.eval_every
    testing = eval_every, config.probes, config.probe_shots if config.probes else []
    return config, [
        Job(name, method, settings, stream, seed, budget, *testing, device, config.threads)
        for seed in dict.fromkeys(config.seeds)
        for name, (method, settings, budget) in methods.items()
    ]


def learner_type(method: str) -> type[Learner]:
    kind = METHOD_REGISTRY.find(method)
    if not (isinstance(kind, type) and issubclass(kind, Learner)):
        raise SMAError(f"{method} must be a subclass of sma.learners.Learner.")
    missing = ", ".join(sorted(kind.__abstractmethods__))
    require(not missing, f"{method} must define {missing}.")
    return kind


def _method(
    listed: str, options: Mapping[str, Any], config: RunConfig, winners: Mapping[str, Any]
) -> tuple[str, dict[str, Any], int | None]:
    """The method that a name in `methods` stands for, with all its settings and its budget."""
    name = short_name(listed)
    given = options.get(name, {})
    require(isinstance(given, Mapping), f"Give settings of {name} as {name}.KEY=VALUE.")
    method = METHOD_REGISTRY.pin(str(given.get("method", listed)))
    kind, tuned = learner_type(method), given.get("tuned", bool(config.tuned))
    require(isinstance(tuned, bool), f"{name}.tuned must be true or false.")
    winner = winners.get(name if winners.get(name, {}).get("method") == method else method, {})
    layers = [
        {key: value for key, value in layer.items() if key not in _ABOUT}
        for layer in (winner if tuned else {}, given)
    ]
    if issubclass(kind, METHODS["sma"]):
        suited: dict[str, Any] = {"readout": {"frequencies": config.frequencies}}
        if isinstance(config.source, OwnBenchmark):
            suited |= {"standardise": not config.source.weighted, "columns": config.source.columns}
        layers.insert(0, suited)
    settings = asdict(fill(kind.Settings, *layers, prefix=f"{name}."))
    budget = parse_budget(given.get("budget", config.budget))
    return method, settings, budget if kind.budgeted else None


def _winners(config: RunConfig) -> dict[str, Any]:
    """A protocol's tuned settings, or those asked for by name, go before its benchmark's."""
    name = config.protocol or ""
    if isinstance(config.tuned, str):
        name = look_up("file of tuned settings", config.tuned, shipped("tuned")).stem
    return tuned_settings(config.benchmark) | tuned_settings(name)


def tuned_settings(benchmark: str) -> dict[str, Any]:
    path = shipped("tuned").get(benchmark)
    return read_yaml(path) if path else {}
