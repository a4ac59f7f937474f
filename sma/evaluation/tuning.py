"""Choosing each method's settings on validation data, with the same number of trials for all.

It is a pattern search, which goes on past the edge of what it has tried. An *axis* is a list of a
setting's values in order, or a factor such as `x3` for a ladder with no ends. The next trial is a
function of the earlier ones, so a search can be resumed and replayed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from sma._utils.errors import SMAError, look_up, require
from sma._utils.files import read_yaml
from sma._utils.settings import fill
from sma.evaluation.config import learner_type, plan, tuned_settings
from sma.evaluation.options import shipped
from sma.evaluation.sweep import sweep

Settings = dict[str, Any]
Axes = Mapping[str, str | list[Any]]
Space = Mapping[str, Any]  # A method's entry in configs/grids, with the number of `trials`.

TUNING_SEED = 1000  # No table reports it.

# A trial leads if it gains this share of the leader's errors (of its score, if that is smaller).
# Without a margin, chance would walk the search about.
_GAIN = 0.015


class Trial(NamedTuple):
    settings: Settings
    score: float | None  # None for a run that diverged or did not fit its budget.


def tune(benchmark: str, methods: Sequence[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """The tuned settings of a stream in configs/grids, with `methods` (or all) tuned again."""
    (stream, spaces), tuned = grid(benchmark), tuned_settings(benchmark)
    waiting: dict[str, list[Trial]] = {name: [] for name in methods or spaces}
    scores = tuned.pop("validation_accuracy", {})
    while waiting:  # Each round runs one trial of every method, side by side.
        proposed = {}
        for name, trials in list(waiting.items()):
            space = look_up("method", name, spaces)
            if any(start.get("like") in waiting for start in space["starts"]):
                continue
            if settings := proposal(name, spaces, tuned, trials):
                proposed[name] = settings
            else:
                tuned[name] = winner(name, space, trials)
                scores[name] = [trial.score for trial in waiting.pop(name)]
        scored = _scores(proposed, spaces, {**stream, **options}) if proposed else {}
        for name, settings in proposed.items():
            waiting[name].append(Trial(settings, scored.get(name)))
    return tuned | {"validation_accuracy": scores}


def grid(stream: str) -> tuple[dict[str, Any], dict[str, Space]]:
    """The options of a tuning stream, and the spaces and starts that are not `only` for others."""
    for file in map(read_yaml, shipped("grids").values()):
        if stream in file["streams"]:
            spaces = {}
            for name, space in file["methods"].items():
                starts = [s for s in space["starts"] if stream in s.get("only", [stream])]
                if stream in space.get("only", [stream]):
                    spaces[name] = space | {"starts": starts, "trials": file["trials"]}
            return file["streams"][stream] | {"split": "validation"}, spaces
    raise SMAError(f"No grid in configs/grids has the stream {stream!r}.")


def _scores(
    trials: Mapping[str, Settings], spaces: Mapping[str, Space], options: Mapping[str, Any]
) -> dict[str, float]:
    variants = {
        name: options.get(name, {}) | {"method": spaces[name].get("method", name), **settings}
        for name, settings in trials.items()
    }
    fixed = {"methods": list(trials), "seeds": [TUNING_SEED], "tuned": False, "eval_every": 0}
    config, jobs = plan({"out": "runs/tuning", **options, **fixed, "eval_inside": 0, **variants})
    require(config.split == "validation", "Tuning must not see the benchmark's test data.")
    result, scores = sweep(jobs, config, for_table=True), {}
    broken = [run["reason"] for run in result.failed if "diverged" not in run["reason"]]
    require(not broken, "\n".join(broken))
    for run in result.runs:
        growth = run.get("few_shot") if config.first_task is None else None
        scores[run["method"]] = round(growth["harmonic"] if growth else run["overall_accuracy"], 4)
    return scores


def proposal(
    name: str, spaces: Mapping[str, Space], tuned: Mapping[str, Any], trials: Sequence[Trial]
) -> Settings | None:
    """A method's next trial. A start that is `like` another method takes that one's winner.

    Once its trials are used up, it gets up to as many again while its leader sits on an edge.
    """
    space, starts = spaces[name], []
    axes, spent = space.get("axes", {}), len(trials) >= space["trials"]
    if len(trials) == 2 * space["trials"] or (spent and not edges(axes, trials)):
        return None
    known = _complete(name, space, {})
    for start in space["starts"]:
        like = start.get("like")
        require(not like or like in tuned, f"{name} starts from {like}: tune that first.")
        theirs = _complete(like, spaces[like], tuned[like]) if like else {}
        inherited = {key: theirs[key] for key in known if key in theirs}
        starts.append(_complete(name, space, space.get("fixed", {}) | inherited | start))
    return next_trial(starts, axes, trials)


def winner(name: str, space: Space, trials: Sequence[Trial]) -> Settings:
    """The leading trial's settings, without those at their defaults."""
    require(leader(trials).score, f"No trial of {name} could be run.")
    defaults, best = _complete(name, space, {}), leader(trials).settings
    variant = {"method": space["method"]} if "method" in space else {}
    return variant | {key: value for key, value in best.items() if value != defaults[key]}


def _complete(name: str, space: Space, settings: Settings) -> Settings:
    given = {key: settings[key] for key in settings if key not in ("like", "method", "only")}
    return asdict(fill(learner_type(space.get("method", name)).Settings, given, prefix=f"{name}."))


def leader(trials: Sequence[Trial]) -> Trial:
    best = trials[0]
    for trial in trials:
        score = best.score or 0
        if (trial.score or 0) > score + _GAIN * min(score, 1 - score):
            best = trial
    return best


def next_trial(starts: Sequence[Settings], axes: Axes, trials: Sequence[Trial]) -> Settings | None:
    """Each start; then steps from the leader past its `edges`; then any from the best trials."""
    tried, candidates = [trial.settings for trial in trials], list(starts)
    if trials:
        best, open_edges = leader(trials), edges(axes, trials)
        candidates += [step for edge, step in _steps(best.settings, axes) if edge in open_edges]
        for trial in (best, *sorted(trials, key=lambda trial: -(trial.score or 0))):
            candidates += [step for _, step in _steps(trial.settings, axes)]
    return next((settings for settings in candidates if settings not in tried), None)


def edges(axes: Axes, trials: Sequence[Trial]) -> list[tuple[str, int]]:
    """The axes, with a direction, in which nothing beyond the leader has been tried.

    A list starts at its setting's own limit, so its first value is no edge. Nor is the last of two.
    """
    best = leader(trials).settings
    fixed, steps = best.keys() - axes.keys(), dict(_steps(best, axes))
    alike = [tried for tried, _ in trials if all(tried[name] == best[name] for name in fixed)]
    untried = []
    for name, axis in axes.items():
        place = (lambda value: value) if isinstance(axis, str) else axis.index
        for direction in (1, -1):
            beyond = any(direction * (place(t[name]) - place(best[name])) > 0 for t in alike)
            cut_short = direction > 0 and not isinstance(axis, str) and len(axis) > 2
            if not beyond and (cut_short or (name, direction) in steps):
                untried.append((name, direction))
    return untried


def _steps(settings: Settings, axes: Axes) -> Iterator[tuple[tuple[str, int], Settings]]:
    """The settings one step up and one down each axis, with that axis and the direction."""
    for name, axis in axes.items():
        value = settings[name]
        for direction in (1, -1):
            if isinstance(axis, list):
                require(value in axis, f"A search starts from {value!r}, which {axis} lacks.")
                moved = dict(enumerate(axis)).get(axis.index(value) + direction)
            else:
                scaled = value * float(axis.removeprefix("x")) ** direction
                moved = round(scaled) if isinstance(value, int) else float(f"{scaled:.6g}")
                moved = moved or None  # No factor leads away from 0.
            if moved not in (None, value):
                yield (name, direction), settings | {name: moved}
