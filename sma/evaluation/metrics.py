"""Metrics, as pure functions of the accuracy matrix.

`matrix[i][j]` is the accuracy on task j after training on task i, for j <= i, or None where it
was not measured. A metric with nothing to stand on is None, never 0.
"""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

Row = Sequence[float | None]
Matrix = Sequence[Row]


def final_accuracy(matrix: Matrix) -> float | None:
    """The mean of the last row."""
    return row_accuracy(matrix[-1])


def learning_accuracy(matrix: Matrix) -> float | None:
    """The mean of the diagonal: accuracy on each task just after learning it."""
    return None if _last_row_only(matrix) else _mean(row[-1] for row in matrix)


def anytime_accuracy(matrix: Matrix) -> float | None:
    """The mean of the row means."""
    return None if _last_row_only(matrix) else _mean(map(row_accuracy, matrix))


def forgetting(matrix: Matrix) -> float | None:
    """Over all tasks but the last, the mean of (best before the last row - last row)."""
    *earlier, last = matrix
    best = [
        max(_measured(row[task] for row in earlier[task:]), default=None)
        for task in range(len(earlier))
    ]
    return _mean_difference(best, last[:-1])


def backward_transfer(matrix: Matrix) -> float | None:
    """Over all tasks but the last, the mean of (last row - diagonal)."""
    return _mean_difference(matrix[-1][:-1], [row[-1] for row in matrix[:-1]])


METRICS = (final_accuracy, learning_accuracy, anytime_accuracy, forgetting, backward_transfer)


def row_accuracy(row: Row) -> float | None:
    """The mean over the tasks so far, unless only the newest of several was measured."""
    return _mean(row) if len(row) == 1 or _measured(row[:-1]) else None


def harmonic_mean(new: float | None, old: float | None) -> float | None:
    return None if new is None or old is None else 2 * new * old / (new + old or 1)


def retention(
    kept: Mapping[str, float], learned: Mapping[str, float] | None
) -> dict[str, str | float | None]:
    """From each label's accuracy at the end, and just after it was learned.

    The worst decile is the tenth of the labels, rounded up, that end lowest. `lost` is how far they
    fell, which tells labels that were forgotten from those that were always hard.
    """
    worst = sorted(kept, key=kept.__getitem__)[: -(-len(kept) // 10)]
    return {
        "label": worst[0],
        "worst_label": kept[worst[0]],
        "worst_decile": fmean(kept[label] for label in worst),
        "lost": fmean(learned[label] - kept[label] for label in worst) if learned else None,
    }


def _last_row_only(matrix: Matrix) -> bool:
    return len(matrix) > 1 and not any(map(_measured, matrix[:-1]))


def _measured(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _mean(values: Iterable[float | None]) -> float | None:
    measured = _measured(values)
    return fmean(measured) if measured else None


def _mean_difference(left: Row, right: Row) -> float | None:
    return _mean(a - b for a, b in zip(left, right, strict=True) if a is not None and b is not None)
