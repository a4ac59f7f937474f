"""What one label's episodes say about a query."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

FLOOR = 0.05  # Of a label's spread. It is added to a squared distance to keep its logarithm finite.
NEAREST = (1, 3, 10, 30)

_CLOSEST = 1e-3  # The floor for an episode, which in few dimensions may be very near.
_MOST_DIRECTIONS = 512  # The cost of a subspace is cubic in this.
_CELLS = 2**21  # Queries times episodes at once.


@dataclass(frozen=True, eq=False)
class Points:
    """Episodes less their label's centre [n, d], and how much each counts in a subspace [n].

    `lengths` [n] are their squared lengths, without what the codes' errors have added.
    """

    vectors: Tensor
    weights: Tensor
    lengths: Tensor

    def lent(self, count: int, weight: float) -> "Points":
        return Points(self.vectors[:count], weight * self.weights[:count], self.lengths[:count])


class Episodes:
    """A label's `own` points, and some that its neighbours have `lent` to its subspace.

    Their weighted rows E show in which directions the label varies: its covariance is taken to be
    proportional to S = I + E'E / prior. Woodbury's identity gives z' S^-1 z = |z|^2 - |WEz|^2,
    which needs only a system as large as the number of rows.
    """

    def __init__(self, own: Points, lent: list[Points], prior: float) -> None:
        self._lengths = own.lengths
        self._rows = torch.cat([own.vectors, *(each.vectors for each in lent)])
        weights = torch.cat([own.weights, *(each.weights for each in lent)])
        (size, width), weights, self._first = self._rows.shape, weights / prior**0.5, 0
        if size > min(2 * width, _MOST_DIRECTIONS):
            rows = _fewer(self._rows * weights[:, None])
            self._rows, self._first = torch.cat([own.vectors, rows]), len(self)
            weights = weights.new_ones(len(rows))
        rows = self._rows[self._first :]
        gram = (rows @ rows.T).mul_(weights).mul_(weights[:, None])
        # The relative term keeps the factorisation sound beside an episode that is vastly far out.
        gram.diagonal().mul_(1 + 1e-5).add_(1)
        self._factor, self._weights = torch.linalg.cholesky_ex(gram).L, weights[:, None]
        self.log_volume = 2 * float(self._factor.diagonal().log().sum()) / width

    def __len__(self) -> int:
        return len(self._lengths)

    def measure(self, queries: Tensor, nearest: Tensor, explained: Tensor) -> None:
        """For `queries` z [m, d], fill `nearest` [m, 30] and `explained` [m], which is |WEz|^2.

        `nearest` has |z - e|^2 - |z|^2 for the nearest episodes e. The farthest stands in for any
        that are missing.
        """
        most = max(_CELLS // max(len(self._rows), 1), 1)
        for part in zip(
            queries.split(most), nearest.split(most), explained.split(most), strict=True
        ):
            self._measure(*part)

    def _measure(self, queries: Tensor, nearest: Tensor, explained: Tensor) -> None:
        products = (queries @ self._rows.T).T
        if size := len(self):
            found = smallest(torch.add(self._lengths, products[:size].T, alpha=-2), NEAREST[-1])
            nearest[:, :size], nearest[:, size:] = found, found[:, -1:]
        products = products[self._first :].mul_(self._weights)
        solved = torch.linalg.solve_triangular(self._factor, products, upper=False)
        torch.sum(solved.square_(), 0, out=explained)


def smallest(values: Tensor, count: int) -> Tensor:
    """Of each row, in order. On a CPU, NumPy's vectorised sort is several times faster."""
    if values.is_cuda:
        return values.topk(min(count, values.shape[1]), 1, largest=False).values
    values = values.contiguous()
    if values.shape[1] > 8 * count:
        values.numpy().partition(count)
        values = values[:, :count].contiguous()
    values.numpy().sort()
    return values[:, :count]


def _fewer(rows: Tensor) -> Tensor:
    """Rows with the same E'E if the width allows, or else an even sample."""
    if rows.shape[1] > _MOST_DIRECTIONS:
        return rows[:: len(rows) // _MOST_DIRECTIONS + 1]
    scatter = (rows.T @ rows).double()
    scatter.diagonal().mul_(1 + 1e-5).add_(1e-9)
    factor: Tensor = torch.linalg.cholesky_ex(scatter, upper=True).L
    return factor.float()


def episode_evidence(
    queries: Tensor, groups: list[Episodes], sizes: list[int], spread: float
) -> Tensor:
    """[m, 7] for `queries` [m, d], each less its label's centre: `sizes[i]` for `groups[i]`.

    The first four columns are the mean log squared distance to the nearest 1, 3, 10 and 30
    episodes, and the fifth is the log of their number. Then come log(det(S)^(1/d) z' S^-1 z), which
    is the negative log-likelihood of a heavy-tailed law of that shape, and log det(S) / d.
    Distances are in units of `spread`.
    """
    nearest, explained = (
        queries.new_zeros(len(queries), NEAREST[-1]),
        queries.new_zeros(len(queries)),
    )
    parts = (whole.split(sizes) for whole in (queries, nearest, explained))
    for group, own in zip(groups, zip(*parts, strict=True), strict=True):
        group.measure(*own)
    lengths = torch.linalg.vector_norm(queries, dim=1).square()
    sums = nearest.add_(lengths[:, None]).relu_().div_(spread).add_(_CLOSEST).log_().cumsum(1)
    kept, volumes = (
        queries.new_tensor([[math.log(len(own) + NEAREST[-1]), own.log_volume] for own in groups])
        .repeat_interleave(torch.tensor(sizes, device=queries.device), 0)
        .T
    )
    unexplained = (FLOOR + volumes.exp() * (lengths - explained).relu() / spread).log()
    return torch.stack([*(sums[:, k - 1] / k for k in NEAREST), kept, unexplained, volumes], 1)
