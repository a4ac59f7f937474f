"""Feature covariance-aware metric, FeCAM (Goswami et al. 2023)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from sma._utils.settings import at_least, within
from sma.learners.analytic import Moments, ridge_root
from sma.storage.modules import to_array
from sma.storage.state import State


@dataclass
class FeCAMSettings:
    shrinkage: float = 1.0  # Times the mean variance, added to each variance.
    off_diagonal: float = 1.0  # Times the mean covariance, added to each covariance.
    power: float = 1.0  # Tukey's, with the sign kept. The paper has 0.5 after a ReLU, and else 1.
    common: bool = False  # One covariance for all labels, even where one for each would fit.

    def __post_init__(self) -> None:
        within(self, shrinkage=at_least(1e-6), off_diagonal=at_least(0), power=(0.01, 2))


class FeCAM(Moments):
    """The nearest mean by Mahalanobis distance, under each label's shrunk correlation matrix.

    Where the budget has no room for those, all labels share one covariance, as in the paper's
    lighter form. The authors' code shrinks twice, which is shrinkage = off_diagonal = 3 here.
    """

    Settings = FeCAMSettings
    settings: FeCAMSettings

    def build(self) -> None:
        width, labels = self.setup.width, self.setup.labels
        each = self.bytes_for(width) + 4 * labels * width**2
        own = not self.settings.common and each <= min(self.room(0), 2**31)
        self.allocate(width)
        self.scatters = torch.zeros(labels * own, width, width, device=self.device)
        self._whiteners: Tensor | None = None

    def features(self, inputs: Tensor) -> Tensor:
        return inputs.flatten(1).sign() * inputs.flatten(1).abs() ** self.settings.power

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        for label in targets.unique() if len(self.scatters) else ():
            rows = self.features(inputs[targets == label])
            shift, before = rows.mean(0) - self.means[label], self.counts[label]
            self.scatters[label] += (rows - rows.mean(0)).T @ (rows - rows.mean(0))
            self.scatters[label] += shift.outer(shift) * before * len(rows) / (before + len(rows))
        super().fit(inputs, targets)
        self._whiteners = None

    def scores(self, inputs: Tensor) -> Tensor:
        if self._whiteners is None:
            scatters = self.scatters[: self.known] if len(self.scatters) else self.scatter[None]
            self._whiteners = torch.stack([self._whitener(own) for own in scatters])
        queries, means = F.normalize(self.features(inputs)), F.normalize(self.means[: self.known])
        if len(self._whiteners) == 1:
            return -torch.cdist(queries @ self._whiteners[0], means @ self._whiteners[0])
        pairs = zip(means, self._whiteners, strict=True)
        return -torch.stack([((queries - mean) @ own).norm(dim=1) for mean, own in pairs], 1)

    def _whitener(self, scatter: Tensor) -> Tensor:
        """W, such that W W' is the inverse of the shrunk matrix."""
        settings, width = self.settings, len(scatter)
        eye = torch.eye(width, device=self.device)
        variance = float(scatter.trace()) / width or 1.0
        covariance = float(scatter.sum() - scatter.trace()) / max(width * (width - 1), 1)
        shrunk = scatter + settings.shrinkage * variance * eye
        shrunk += settings.off_diagonal * covariance * (1 - eye)
        # Correlations make labels' distances comparable. A shared matrix keeps its variances.
        variances = shrunk.diagonal() if len(self.scatters) else shrunk.diagonal().mean()[None]
        root = ridge_root(shrunk / variances.sqrt().outer(variances.sqrt()), 1e-6)
        whitener: Tensor = torch.linalg.solve_triangular(root, eye, upper=False).T
        return whitener

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.scatters.nbytes

    def arrays(self) -> State:
        return super().arrays() | {"scatters": to_array(self.scatters)}

    def load(self, arrays: State) -> None:
        super().load(arrays)
        self.scatters.copy_(torch.tensor(arrays["scatters"]))
        self._whiteners = None
