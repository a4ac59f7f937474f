"""Metrics, as pure functions. Most are of the accuracy matrix.

`matrix[i][j]` is the accuracy on task j after training on task i, for j <= i, or None where it
was not measured. For example, `[[0.9], [0.7, 0.8]]` says that the first task fell from 0.9 to 0.7
while the second was learned. A metric that cannot be computed is None, never 0. So is one that
follows the stream, such as forgetting, if only the last of several rows was measured.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import fmean

import numpy as np

Row = Sequence[float | None]
Matrix = Sequence[Row]


def final_accuracy(matrix: Matrix) -> float | None:
    """How much is known at the end of the stream: the mean of the last row of `matrix`."""
    return row_accuracy(matrix[-1])


def learning_accuracy(matrix: Matrix) -> float | None:
    """How well each task was known just after it was learned: the mean of `matrix`'s diagonal."""
    return None if _last_row_only(matrix) else _mean(row[-1] for row in matrix)


def anytime_accuracy(matrix: Matrix) -> float | None:
    """How much was known along the way: the mean of the means of the rows of `matrix`."""
    return None if _last_row_only(matrix) else _mean(map(row_accuracy, matrix))


def forgetting(matrix: Matrix) -> float | None:
    """A task's best earlier accuracy in `matrix` less its last, averaged over all but the last."""
    *earlier, last = matrix
    best = [
        max(_measured(row[task] for row in earlier[task:]), default=None)
        for task in range(len(earlier))
    ]
    return _mean_difference(best, last[:-1])


def backward_transfer(matrix: Matrix) -> float | None:
    """A task's last accuracy in `matrix` less its first, averaged likewise. A loss is negative."""
    return _mean_difference(matrix[-1][:-1], [row[-1] for row in matrix[:-1]])


METRICS = (final_accuracy, learning_accuracy, anytime_accuracy, forgetting, backward_transfer)


def row_accuracy(row: Row) -> float | None:
    """The mean of a `row` of the matrix, or None if only the newest of several tasks was tested."""
    return _mean(row) if len(row) == 1 or _measured(row[:-1]) else None


def overall_curve(matrix: Matrix, sizes: Sequence[int]) -> list[float | None]:
    """After each task, the share of the test examples so far that are right, if all were tested.

    `sizes` has the number of test examples in each task. The last value is the overall accuracy.
    """
    curve: list[float | None] = []
    for row in matrix:
        tested = [(value, size) for value, size in zip(row, sizes, strict=False) if size]
        whole = tested and all(value is not None for value, _ in tested)
        right = sum((value or 0) * size for value, size in tested)
        curve.append(right / sum(size for _, size in tested) if whole else None)
    return curve


def incremental_accuracy(matrix: Matrix, sizes: Sequence[int]) -> float | None:
    """iCaRL's average incremental accuracy: the mean of `overall_curve(matrix, sizes)`."""
    return None if _last_row_only(matrix) else _mean(overall_curve(matrix, sizes))


def harmonic_mean(new: float | None, old: float | None) -> float | None:
    """Of the accuracies on `new` and `old` labels, or None if either is. It needs both high."""
    return None if new is None or old is None else 2 * new * old / (new + old or 1)


def retention(
    kept: Mapping[str, float], learned: Mapping[str, float] | None
) -> dict[str, str | float | None]:
    """Measure how the labels that end lowest have fared.

    `kept` has each label's accuracy at the end, and `learned` just after its task, if measured. In
    the result, `label` names the lowest label, and `worst_label` is its accuracy. `worst_decile` is
    the mean accuracy of the lowest tenth of the labels, rounded up. `lost` is how far those fell,
    which tells forgotten labels from those that were always hard.
    """
    worst = sorted(kept, key=kept.__getitem__)[: -(-len(kept) // 10)]
    return {
        "label": worst[0],
        "worst_label": kept[worst[0]],
        "worst_decile": fmean(kept[label] for label in worst),
        "lost": fmean(learned[label] - kept[label] for label in worst) if learned else None,
    }


def calibration_error(
    confidences: Sequence[float], right: Sequence[bool], bins: int = 15
) -> float | None:
    """The expected calibration error of answers with these `confidences` [n], if `right` [n].

    It is the gap between a bin's mean confidence and its accuracy, averaged with the bins' sizes as
    weights. The `bins` cut 0 to 1 into equal parts, and each includes its upper edge.
    """
    if not len(confidences):
        return None
    homes = np.digitize(confidences, np.arange(1, bins) / bins, right=True)
    gaps = np.bincount(homes, weights=np.subtract(confidences, right, dtype=float))
    return float(np.abs(gaps).sum() / len(confidences))


def adjusted_mutual_information(true: Sequence[Hashable], found: Sequence[Hashable]) -> float:
    """How well the `true` and the `found` group of each item agree: 1 fully, and 0 by chance.

    It is from Vinh et al. 2010, and equals scikit-learn's, which takes a second to import.
    """
    n, rows, columns = len(true), Counter(true), Counter(found)
    cells = Counter(zip(true, found, strict=True))
    if len(cells) == len(rows) == len(columns):
        return 1.0

    def information(shared: int, a: int, b: int) -> float:
        return shared / n * math.log(n * shared / (a * b))

    mutual = sum(information(shared, rows[a], columns[b]) for (a, b), shared in cells.items())
    entropy = sum(information(a, a, a) for a in [*rows.values(), *columns.values()]) / 2
    # By chance, the items that two groups share follow a hypergeometric distribution.
    expected = sum(
        math.comb(a, k) * math.comb(n - a, b - k) / math.comb(n, b) * information(k, a, b)
        for a in rows.values()
        for b in columns.values()
        for k in range(1, min(a, b) + 1)
    )
    return (mutual - expected) / (entropy - expected)


def _last_row_only(matrix: Matrix) -> bool:
    return len(matrix) > 1 and not any(map(_measured, matrix[:-1]))


def _measured(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _mean(values: Iterable[float | None]) -> float | None:
    measured = _measured(values)
    return fmean(measured) if measured else None


def _mean_difference(left: Row, right: Row) -> float | None:
    return _mean(a - b for a, b in zip(left, right, strict=True) if a is not None and b is not None)
