"""Baselines without gradients, which keep exact running moments of each label."""

from abc import abstractmethod
from dataclasses import dataclass
from math import inf, pi
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sma._utils.errors import look_up
from sma.learners.base import Count, Ranged, Share, Weight
from sma.learners.baseline import BuiltIn
from sma.storage.state import State
from sma.storage.weights import to_array

_CHUNK = 4096
_NAME_BYTES = 16  # Left for each label's name, since features cannot be given back.


class Moments(BuiltIn):
    """Keeps each label's count and mean in a feature space, and the scatter within labels.

    Means and the scatter's upper triangle are kept in 16 bits, each with one scale, or in 32 where
    there is no budget. Its head is solved from them when it is next asked for scores.
    """

    makes_room = False
    one_pass = True

    def allocate(self, width: int, *, scatter: bool = True) -> None:
        self.room(self.bytes_for(width, scatter))
        side = width if scatter else 0
        self.counts = torch.zeros(self.setup.labels, device=self.device)
        self.means = torch.zeros(self.setup.labels, width, device=self.device)
        self.scatter = torch.zeros(side, side, device=self.device)
        self._upper = np.triu(np.ones((side, side), dtype=bool))
        self.derive()

    def derive(self) -> None:
        self._head: Any = None

    @abstractmethod
    def solve(self, counts: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
        """What `apply` takes: by default, the weights [labels, width] and biases [labels]."""

    def apply(self, features: Tensor, weights: Tensor, biases: Tensor, /) -> Tensor:
        return F.linear(features, weights, biases)

    def scores(self, inputs: Tensor) -> Tensor:
        if self._head is None:
            self._head = self.solve(self.counts[: self.known], self.means[: self.known])
        return self.apply(self.features(inputs), *self._head)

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
                between = shift * (before[:, None] * share).sqrt()
                rows = torch.cat([features - means[which], between])
                self.scatter.addmm_(rows.T, rows)
            self.means[present] += share * shift
            self.counts[present] += sizes
        for moment in (self.means, self.scatter):
            scale = _scale(moment)
            moment.copy_((moment / scale).to(self._kept_as)).mul_(scale)
        self.scatter = self.scatter.triu() + self.scatter.triu(1).T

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
        self.derive()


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


@dataclass
class NCMSettings:
    metric: str = "cosine"  # Or `euclidean`, or `centred`: cosine about the mean of the means.
    normalise: bool = True  # Scale inputs to unit length first.

    def __post_init__(self) -> None:
        look_up("metric", self.metric, dict.fromkeys(("euclidean", "cosine", "centred")))


class NCM(Moments):
    """Predicts the label whose mean is nearest."""

    Settings = NCMSettings
    settings: NCMSettings

    def build(self) -> None:
        self.allocate(self.setup.width, scatter=False)

    def features(self, inputs: Tensor) -> Tensor:
        return F.normalize(inputs.flatten(1)) if self.settings.normalise else inputs.flatten(1)

    def solve(self, counts: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
        if self.settings.metric == "euclidean":
            return means, -means.square().sum(1) / 2
        origin = means.mean(0) * (self.settings.metric == "centred")
        directions = F.normalize(means - origin)
        return directions, -directions @ origin


@dataclass
class TEENSettings(Ranged):
    own_share: Share = 0.5  # The paper's alpha. With 1, this is the nearest mean by cosine.
    sharpness: Weight = 16.0  # Its tau.
    few: Annotated[int, 0, inf] = 5  # A label with no more examples than this is calibrated.


class TEEN(Moments):
    """The nearest mean, where a label of few examples borrows from others (Wang et al. 2023).

    For unit means, p becomes own_share p + (1 - own_share) sum_b softmax(sharpness p . b) b.
    """

    Settings = TEENSettings
    settings: TEENSettings

    def build(self) -> None:
        self.allocate(self.setup.width, scatter=False)

    def solve(self, counts: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
        prototypes, scarce = F.normalize(means), counts <= self.settings.few
        if not scarce.all():
            new, base = prototypes[scarce], prototypes[~scarce]
            borrowed = F.normalize((self.settings.sharpness * new @ base.T).softmax(1) @ base)
            prototypes[scarce] = F.normalize(borrowed.lerp(new, self.settings.own_share))
        return prototypes, torch.zeros_like(counts)


@dataclass
class SLDASettings(Ranged):
    shrinkage: Annotated[float, 1e-8, inf] = 0.1  # Times the mean variance, added to each variance.


class SLDA(Moments):
    """Streaming linear discriminant analysis (Hayes and Kanan 2020).

    Labels are Gaussian with one covariance S: w_c = S^-1 m_c, b_c = -w_c . m_c / 2.
    """

    Settings: ClassVar[type] = SLDASettings
    settings: SLDASettings
    calibrated = True

    def build(self) -> None:
        self.allocate(self.setup.width)

    def solve(self, counts: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
        # Measured from the middle of the means, scores keep their precision in 32 bits.
        origin = means.mean(0)
        freedom = (counts.sum() - len(counts)).clamp_min(1)
        weights = freedom * solve_ridge(self.scatter, means - origin, self.settings.shrinkage)
        return weights, -(weights * (means + origin)).sum(1) / 2


@dataclass
class KLDASettings(SLDASettings):
    features: Count = 5000  # At most: fewer if the budget is short.
    frequency: Annotated[float, 1e-6, inf] = 1.0


class KLDA(SLDA):
    """Kernel LDA (Momeni et al. 2025), on random Fourier features cos(W x + b).

    The kernel is exp(-frequency^2 |x - y|^2 / 2), on unit vectors.
    """

    Settings = KLDASettings
    settings: KLDASettings

    def build(self) -> None:
        width = self.widest(self.settings.features)
        self.allocate(width)
        # The seed regenerates these, so they are no part of the state.
        self._waves = self.settings.frequency * torch.randn(width, self.setup.width).to(self.device)
        self._phases = 2 * pi * torch.rand(width).to(self.device)

    def features(self, inputs: Tensor) -> Tensor:
        return F.linear(F.normalize(inputs.flatten(1)), self._waves, self._phases).cos_()


@dataclass
class RanPACSettings(Ranged):
    features: Count = 5000  # At most: fewer if the budget is short.
    ridge: Annotated[float, 1e-8, inf] = 0.01  # Times the mean of the Gram matrix's diagonal.
    balance: Share = 0.0  # A label's targets are divided by its count to this power.


class RanPAC(Moments):
    """The head of RanPAC (McDonnell et al. 2023): ridge regression on random features.

    For H = relu(X W) and one-hot labels Y, its weights are (H'H + r I)^-1 H'Y.
    """

    Settings = RanPACSettings
    settings: RanPACSettings

    def build(self) -> None:
        width = self.widest(self.settings.features)
        self.allocate(width)
        # The seed regenerates it, so it is no part of the state.
        self._projection = torch.randn(self.setup.width, width).to(self.device)

    def features(self, inputs: Tensor) -> Tensor:
        return (inputs.flatten(1) @ self._projection).relu_()

    def solve(self, counts: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
        gram = self.scatter.addmm(means.T, counts[:, None] * means)
        targets = counts[:, None] ** (1 - self.settings.balance) * means
        return solve_ridge(gram, targets, self.settings.ridge), torch.zeros_like(counts)


@dataclass
class FeCAMSettings(Ranged):
    shrinkage: Annotated[float, 1e-6, inf] = 1.0  # Times the mean variance, added to each variance.
    off_diagonal: Weight = 1.0  # Times the mean covariance, added to each covariance.
    power: Annotated[float, 0.01, 2] = 1.0  # Tukey's, signed. The paper has 0.5 after a ReLU.
    common: bool = False  # One covariance for all labels, even where one for each would fit.


class FeCAM(Moments):
    """The nearest mean under each label's shrunk correlation matrix (Goswami et al. 2023).

    Where the budget has no room for those, all labels share one covariance, as in the paper's
    lighter form. The authors' code shrinks twice, which is shrinkage = off_diagonal = 3 here.
    """

    Settings = FeCAMSettings
    settings: FeCAMSettings

    def build(self) -> None:
        width, labels = self.setup.width, self.setup.labels
        each = self.bytes_for(width) + 4 * labels * width**2
        apart = not self.settings.common and each <= min(self.room(0), 2**31)
        self.allocate(width)
        self.scatters = torch.zeros(labels * apart, width, width, device=self.device)

    def features(self, inputs: Tensor) -> Tensor:
        return inputs.flatten(1).sign() * inputs.flatten(1).abs() ** self.settings.power

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        for label in targets.unique() if len(self.scatters) else ():
            rows = self.features(inputs[targets == label])
            shift, before = rows.mean(0) - self.means[label], self.counts[label]
            self.scatters[label] += (rows - rows.mean(0)).T @ (rows - rows.mean(0))
            self.scatters[label] += shift.outer(shift) * before * len(rows) / (before + len(rows))
        super().fit(inputs, targets)

    def solve(self, counts: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
        scatters = self.scatters[: self.known] if len(self.scatters) else self.scatter[None]
        return F.normalize(means), torch.stack(list(map(self._whitener, scatters)))

    def apply(self, features: Tensor, means: Tensor, whiteners: Tensor, /) -> Tensor:
        queries = F.normalize(features)
        if len(whiteners) == 1:
            return -torch.cdist(queries @ whiteners[0], means @ whiteners[0])
        pairs = zip(means, whiteners, strict=True)
        return -torch.stack([((queries - mean) @ w).norm(dim=1) for mean, w in pairs], 1)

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
