"""What is measured of a run, and which measures a table leads with."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sma.reporting.results import Run


class Measure(NamedTuple):
    heading: str
    name: str
    meaning: str = ""
    best: Callable[..., float] = max
    curve: str | None = None  # The field that follows it along the stream.


MEASURES = {
    "overall_accuracy": Measure(
        "Overall", "overall accuracy", "by example, after the last task", curve="overall_curve"
    ),
    "incremental_accuracy": Measure(
        "Incremental",
        "incremental accuracy",
        "by example, averaged over the tests after tasks",
        curve="overall_curve",
    ),
    "final_accuracy": Measure(
        "Accuracy", "final accuracy", "the mean over tasks, after the last", curve="accuracy_curve"
    ),
    "online_accuracy": Measure(
        "Online", "online accuracy", "the mean of all tests along the stream", curve="online_curve"
    ),
    "anytime_accuracy": Measure("Anytime", "anytime accuracy", curve="accuracy_curve"),
    "new": Measure("New", "accuracy on new labels", "on the labels with few examples"),
    "old": Measure("Old", "accuracy on old labels", "on the other labels"),
    "harmonic": Measure("Harmonic", "harmonic mean", "of the accuracies on new and old labels"),
    "forgetting": Measure("Forgetting", "forgetting", best=min),
    "backward_transfer": Measure("Backward", "backward transfer"),
    "learning_accuracy": Measure("Learning", "learning accuracy", "on each task as it ends"),
    "calibration_error": Measure(
        "Calibration", "calibration error", "its expected error, over 15 bins", best=min
    ),
}


def value(metric: str, run: Run) -> float | None:
    """None if it was not measured."""
    fields = {**run.get("few_shot", {}), **run}
    found = fields.get(metric)
    return None if found is None else float(found)


def reader(metric: str) -> Callable[[Run], float | None]:
    return partial(value, metric)


def measured(metric: str, runs: list[Run]) -> list[float]:
    return [found for run in runs if (found := value(metric, run)) is not None]


def leading(runs: list[Run], chosen: str | None = None) -> str:
    """The chosen metric if it was measured, or else the final accuracy that suits the tasks."""
    if chosen and measured(chosen, runs):
        return chosen
    overall = measured("overall_accuracy", runs)
    # Where a record does not say whether tasks are equal, the two accuracies agree only if so.
    unequal = len(overall) == len(runs) and not all(
        run.get("equal_tasks", abs(own - run["final_accuracy"]) < 1e-3)
        for run, own in zip(runs, overall, strict=True)
    )
    return "overall_accuracy" if unequal else "final_accuracy"
