"""Choosing each method's settings on validation data, with the same number of trials for all."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import yaml

from sma._utils.errors import SMAError, look_up, require
from sma._utils.files import configs_folder, read_yaml, write_atomically
from sma._utils.settings import fill
from sma.evaluation.config import learner_type, plan, tuned_settings
from sma.evaluation.search import Settings, Trial, edges, leader, next_trial
from sma.evaluation.sweep import sweep

TUNING_SEED = 1000  # No table reports it.

_HEADER = (
    "# Written by experiments/tune.py: each method's best trial, and the score of every trial.\n"
)

Space = Mapping[str, Any]


def grid(name: str) -> tuple[dict[str, Any], dict[str, Space]]:
    """The options of the tuning stream with this name, and the space that each method searches."""
    for path in sorted((configs_folder() / "grids").glob("*.yaml")):
        if name in (own := read_yaml(path))["streams"]:
            spaces = {
                key: space | {"trials": own["trials"]} for key, space in own["methods"].items()
            }
            return own["streams"][name] | {"split": "validation"}, _meant_for(name, spaces)
    raise SMAError(f"No grid in configs/grids has the stream {name!r}.")


def _meant_for(stream: str, spaces: Mapping[str, Space]) -> dict[str, Space]:
    """Without the methods and the starts that are `only` for other streams."""

    def applying(entries: Any) -> list[dict[str, Any]]:
        chosen = (entry for entry in entries if stream in entry.get("only", [stream]))
        return [{key: value for key, value in own.items() if key != "only"} for own in chosen]

    return {
        name: space | {"starts": applying(space["starts"])}
        for name, given in spaces.items()
        for space in applying([given])
    }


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
    for start in space["starts"]:
        like = start.get("like")
        require(not like or like in tuned, f"{name} starts from {like}: tune that first.")
        inherited = _complete(like, spaces[like], tuned[like]) if like else {}
        known = _complete(name, space, {}).keys()
        inherited = {key: value for key, value in inherited.items() if key in known}
        starts.append(_complete(name, space, space.get("fixed", {}) | inherited | start))
    return next_trial(starts, axes, trials)


def winner(name: str, space: Space, trials: Sequence[Trial]) -> Settings:
    """The leading trial's settings, without those at their defaults."""
    require(leader(trials).score, f"No trial of {name} could be run.")
    defaults, best = _complete(name, space, {}), leader(trials).settings
    variant = {"method": space["method"]} if "method" in space else {}
    return variant | {key: value for key, value in best.items() if value != defaults[key]}


def _complete(name: str, space: Space, settings: Settings) -> Settings:
    own = {key: value for key, value in settings.items() if key not in ("like", "method")}
    return asdict(fill(learner_type(space.get("method", name)).Settings, own, prefix=f"{name}."))


def tune(benchmark: str, methods: Sequence[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """The tuned settings of a stream in configs/grids, with `methods` (or all) tuned again."""
    stream, spaces = grid(benchmark)
    waiting: dict[str, list[Trial]] = {name: [] for name in methods or spaces}
    tuned = tuned_settings(benchmark)
    scores = tuned.pop("validation_accuracy", {})
    while waiting:
        round_: dict[str, Settings] = {}
        for name, trials in list(waiting.items()):
            space = look_up("method", name, spaces)
            if any(start.get("like") in waiting for start in space["starts"]):
                continue
            if settings := proposal(name, spaces, tuned, trials):
                round_[name] = settings
            else:
                tuned[name] = winner(name, space, trials)
                scores[name] = [trial.score for trial in waiting.pop(name)]
        for name, score in _scores(round_, spaces, {**stream, **options}).items():
            waiting[name].append(Trial(round_[name], score))
    return tuned | {"validation_accuracy": scores}


def _scores(
    trials: Mapping[str, Settings], spaces: Mapping[str, Space], options: Mapping[str, Any]
) -> dict[str, float | None]:
    if not trials:
        return {}
    variants = {
        name: options.get(name, {}) | {"method": spaces[name].get("method", name), **settings}
        for name, settings in trials.items()
    }
    fixed = {"methods": list(trials), "seeds": [TUNING_SEED], "tuned": False, "eval_every": 0}
    config, jobs = plan({"out": "runs/tuning", **options, **fixed, "eval_inside": 0, **variants})
    require(config.split == "validation", "Tuning must not see the benchmark's test data.")
    result, growth = sweep(jobs, config, for_table=True), config.first_task is None
    broken = [run["reason"] for run in result.failed if "diverged" not in run["reason"]]
    require(not broken, "\n".join(broken))
    found = {
        run["method"]: run["few_shot"]["harmonic"]
        if growth and "few_shot" in run
        else run["overall_accuracy"]
        for run in result.runs
    }
    return {name: round(found[name], 4) if name in found else None for name in trials}


def save_tuned(benchmark: str, tuned: dict[str, Any]) -> None:
    text = yaml.safe_dump(tuned, default_flow_style=None, sort_keys=False, width=100)
    write_atomically(configs_folder() / "tuned" / f"{benchmark}.yaml", _HEADER + text)
