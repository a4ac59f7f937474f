"""What a reader chooses to see of the results."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from sma._utils.errors import look_up, require
from sma.reporting.measures import MEASURES, measured
from sma.reporting.results import Run, by

_WHOLE = (
    "tables",
    "dialogue",
    "dialogue-answers",
)  # Their verdicts would be wrong with runs left out.


@dataclass(frozen=True)
class View:
    methods: list[str] = field(default_factory=list)  # In this order; all, unless given.
    benchmark: str | None = None  # Or a protocol.
    reference: str | None = None  # Of paired differences; sma, or else the first row.
    metric: str | None = None  # What tables lead with and figures show.
    range: list[float] = field(default_factory=list)  # Of the figures' axis, in %.
    out: str | None = None  # The folder of the results, unless given.

    def __post_init__(self) -> None:
        if self.metric is not None:
            look_up("metric", self.metric, MEASURES)
        rises = len(self.range) == 2 and -math.inf < self.range[0] < self.range[1] < math.inf
        require(
            rises or not self.range,
            f"range takes a lower and a higher percentage, such as [60,100], not {self.range}.",
        )

    def reference_among(self, methods: Collection[str]) -> str:
        return next(name for name in (self.reference, "sma", *methods) if name and name in methods)

    def select(self, files: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """The chosen runs of each result file that has any. A name that fits no run is refused."""
        if self.methods or self.benchmark:
            files = {name: own for name, own in files.items() if name not in _WHOLE}
        runs = [run for own in files.values() for run in own["runs"] + own["skipped"]]
        if self.benchmark:
            look_up("benchmark", self.benchmark, {n: n for run in runs for n in _benchmarks(run)})
            runs = [run for run in runs if self.benchmark in _benchmarks(run)]
        for name in filter(None, [*self.methods, self.reference]):
            look_up("method", name, by("method", runs))
        if self.metric:
            found = measured(self.metric, self._chosen(runs))
            require(found, f"None of these runs has {self.metric}: choose another metric.")
        if not (self.methods or self.benchmark):
            return dict(files)
        chosen = {
            name: own | {part: self._chosen(own[part]) for part in ("runs", "skipped", "failed")}
            for name, own in files.items()
        }
        kept = {name: own for name, own in chosen.items() if own["runs"]}
        require(kept, "None of the chosen methods has a finished run here.")
        return kept

    def _chosen(self, runs: list[Run]) -> list[Run]:
        runs = [run for run in runs if not self.benchmark or self.benchmark in _benchmarks(run)]
        if not self.methods:
            return runs
        names = dict.fromkeys([*self.methods, self.reference])
        return [run for name in names for run in runs if run["method"] == name]


EVERYTHING = View()


def _benchmarks(run: Run) -> list[str]:
    """A protocol's runs go by its name, and by that of its data."""
    stream = run.get("config", {}).get("stream", {})
    return [run["benchmark"], *([stream["benchmark"]] if stream.get("protocol") else [])]
