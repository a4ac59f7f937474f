"""What the baselines without gradients share: exact running moments, and a linear head."""

from abc import abstractmethod

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sma.learners.baseline import Baseline
from sma.storage.modules import to_array
from sma.storage.state import State

_CHUNK = 4096
_NAME_BYTES = 16  # Left for each label's name, since features cannot be given back.


class Moments(Baseline):
    """Keeps each label's count and mean in a feature space, and the scatter within labels.

    Means and the scatter's upper triangle are kept in 16 bits, each with one scale, or in 32 where
    there is no budget.
    """

    makes_room = False
    one_pass = True
    version = 2

    def allocate(self, width: int, *, scatter: bool = True) -> None:
        self.room(self.bytes_for(width, scatter))
        side = width if scatter else 0
        self.counts = torch.zeros(self.setup.labels, device=self.device)
        self.means = torch.zeros(self.setup.labels, width, device=self.device)
        self.scatter = torch.zeros(side, side, device=self.device)
        self._upper = np.triu(np.ones((side, side), dtype=bool))
        self._head: tuple[Tensor, Tensor] | None = None

    def bytes_for(self, width: int, scatter: bool = True) -> int:
        return self.setup.labels * (4 + 2 * width) + scatter * width * (width + 1) + 16

    def widest(self, most: int) -> int:
        """The most features, up to `most`, whose moments fit in the budget."""
        room = self.room(0) - _NAME_BYTES * self.setup.labels
        return next((width for width in range(most, 1, -1) if self.bytes_for(width) <= room), 1)

    def features(self, inputs: Tensor) -> Tensor:
        return inputs.flatten(1)

    @property
    def _kept_as(self) -> torch.dtype:
        return torch.float32 if self.setup.budget is None else torch.float16

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        for batch, labels in zip(inputs.split(_CHUNK), targets.split(_CHUNK), strict=True):
            features = self.features(batch)
            present, which, sizes = labels.unique(return_inverse=True, return_counts=True)
            sums = features.new_zeros(len(present), features.shape[1]).index_add(0, which, features)
            means, before = sums / sizes[:, None], self.counts[present]
            share, shift = (sizes / (before + sizes))[:, None], means - self.means[present]
            if len(self.scatter):
                rows = torch.cat(
                    [features - means[which], shift * (before[:, None] * share).sqrt()]
                )
                self.scatter.addmm_(rows.T, rows)
            self.means[present] += share * shift
            self.counts[present] += sizes
        for moment in (self.means, self.scatter):
            scale = _scale(moment)
            moment.copy_((moment / scale).to(self._kept_as)).mul_(scale)
        self.scatter = self.scatter.triu() + self.scatter.triu(1).T
        self._head = None

    @property
    def nbytes(self) -> int:
        """Counted, since a copy of a wide scatter is slow to make."""
        numbers = self.means.numel() + len(self.scatter) * (len(self.scatter) + 1) // 2
        return self._kept_as.itemsize * numbers + self.counts.nbytes + self.vocabulary.nbytes + 24

    def arrays(self) -> State:
        scales = [_scale(self.means), _scale(self.scatter)]
        return {
            "counts": to_array(self.counts),
            "scales": np.array(scales),
            "means": to_array((self.means / scales[0]).to(self._kept_as)),
            "scatter": to_array((self.scatter / scales[1]).to(self._kept_as))[self._upper],
        }

    def load(self, arrays: State) -> None:
        scatter = np.zeros(self._upper.shape, dtype=np.float32)
        scatter[self._upper] = scatter.T[self._upper] = arrays["scatter"]
        self.counts.copy_(torch.tensor(arrays["counts"]))
        self.means.copy_(torch.tensor(arrays["means"])).mul_(float(arrays["scales"][0]))
        self.scatter.copy_(torch.tensor(scatter)).mul_(float(arrays["scales"][1]))
        self._head = None


class AnalyticLearner(Moments):
    """A linear head, solved from the moments."""

    @abstractmethod
    def solve(self, counts: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
        """The weights [labels, width] and biases [labels] for the labels seen so far."""

    def scores(self, inputs: Tensor) -> Tensor:
        self._head = self._head or self.solve(self.counts[: self.known], self.means[: self.known])
        return F.linear(self.features(inputs), *self._head)


def ridge_root(matrix: Tensor, ridge: float) -> Tensor:
    """The Cholesky factor of matrix + ridge mean(diagonal) I."""
    regularised = matrix.clone()
    regularised.diagonal().add_(ridge * float(matrix.diagonal().mean()) or 1.0)
    factor, failed = torch.linalg.cholesky_ex(regularised)
    # Rounding can leave a scatter of few examples indefinite.
    return ridge_root(matrix, 10 * ridge) if failed else torch.as_tensor(factor)


def solve_ridge(matrix: Tensor, vectors: Tensor, ridge: float) -> Tensor:
    """Rows v of `vectors` to (matrix + ridge mean(diagonal) I)^-1 v."""
    return torch.cholesky_solve(vectors.T, ridge_root(matrix, ridge)).T


def _scale(moment: Tensor) -> float:
    """A power of two, so that dividing by it rounds nothing, that brings values within 2^14."""
    largest = float(moment.abs().max()) if moment.numel() else 0.0
    return float(2.0 ** max(np.frexp(largest)[1] - 14, -100))
