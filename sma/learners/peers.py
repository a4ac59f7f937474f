"""The usual classifiers of scikit-learn and of river, with no budget."""

from abc import abstractmethod
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from sma._utils.errors import require
from sma.learners.base import Count, Feeding, Ranged
from sma.learners.baseline import BuiltIn
from sma.storage.state import Array, Label, State
from sma.storage.weights import to_array

_FOLDS = 5


class AllRows(BuiltIn):
    """Its state is every row, since they and the seed regenerate its model with no pickle."""

    feeding: ClassVar[Feeding] = "stream"
    budgeted = False
    kept: ClassVar[tuple[str, ...]] = ("rows", "targets")

    def build(self) -> None:
        self.rows = np.zeros((0, self.setup.width), dtype=np.float32)
        self.targets = np.zeros(0, dtype=np.int64)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self.rows = np.concatenate([self.rows, to_array(inputs.flatten(1))])
        self.targets = np.concatenate([self.targets, to_array(targets)])


class Batch(AllRows):
    """A model of all the rows at once, whose scores are probabilities."""

    def probabilities(self, inputs: Any) -> tuple[list[Label], Array]:
        return self.label_scores(inputs)

    def trained_counts(self) -> Array | None:
        return np.bincount(self.targets)

    def sizes(self) -> dict[str, int]:
        return {"episodes": len(self.rows)}


class Peer(Batch):
    """One of scikit-learn's classifiers."""

    @abstractmethod
    def estimator(self) -> Any:
        """A classifier that is not yet fitted. scikit-learn is slow to import, so do it here."""

    def derive(self) -> None:
        if self.known > 1:
            self.model = self.estimator().fit(self.rows.astype(np.float64), self.targets)

    def scores(self, inputs: Tensor) -> Tensor:
        if self.known < 2:
            return torch.ones(len(inputs), self.known)
        return torch.from_numpy(self.model.predict_proba(inputs.flatten(1).cpu().double().numpy()))

    def searched(self, classifier: Any, **grid: list[Any]) -> Any:
        """On standardised columns, with the values that cross-validate best, or else the first."""
        from sklearn.model_selection import GridSearchCV, StratifiedKFold
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import StandardScaler

        classifier.set_params(**{key: values[0] for key, values in grid.items()})
        pipeline = Pipeline([("scale", StandardScaler()), ("model", classifier)])
        # Every fold must train on at least two labels.
        if (count := min(_FOLDS, int(np.sort(np.bincount(self.targets))[-2]))) < 2:
            return pipeline
        folds = StratifiedKFold(count, shuffle=True, random_state=self.setup.seed)
        return GridSearchCV(pipeline, {f"model__{key}": grid[key] for key in grid}, cv=folds)


class AllNeighbours(Peer):
    """Nearest neighbours among all rows, with k and the weighting chosen by cross-validation."""

    def estimator(self) -> Any:
        from sklearn.neighbors import KNeighborsClassifier

        counts = [k for k in (1, 3, 5, 9, 15, 25, 45, 75) if k <= len(self.rows) // 2]
        weights = ["uniform", "distance"]
        return self.searched(KNeighborsClassifier(), n_neighbors=counts, weights=weights)


class Logistic(Peer):
    """Logistic regression on all rows, with its penalty chosen by cross-validation."""

    def estimator(self) -> Any:
        from sklearn.linear_model import LogisticRegression

        return self.searched(LogisticRegression(max_iter=2000), C=[1, 10, 0.1, 100, 0.01, 1000])


class Boosting(Peer):
    """Gradient-boosted trees on all rows: scikit-learn's, with a cross-validated penalty.

    With none, as by its default, a label of a few rows can make training diverge.
    """

    def estimator(self) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        trees = HistGradientBoostingClassifier(random_state=self.setup.seed)
        return self.searched(trees, l2_regularization=[0.1, 0, 1])


class RiverPeer(AllRows):
    """One of river's classifiers for drifting streams, on standardised columns."""

    feeding = "batches"

    @abstractmethod
    def classifier(self) -> Any:
        """One that has learned nothing."""

    def build(self) -> None:
        require(find_spec("river"), "This method needs river: pip install '.[river]'.")
        from river.preprocessing import StandardScaler

        super().build()
        self.model, self._learned = StandardScaler() | self.classifier(), 0

    def load(self, arrays: State) -> None:
        self.build()
        super().load(arrays)

    def derive(self) -> None:
        for row in range(self._learned, len(self.rows)):
            self.model.learn_one(dict(enumerate(self.rows[row].tolist())), int(self.targets[row]))
        self._learned = len(self.rows)

    def scores(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(1).tolist()
        answers = [self.model.predict_proba_one(dict(enumerate(row))) for row in rows]
        return torch.tensor([[answer.get(n, 0.0) for n in range(self.known)] for answer in answers])


@dataclass
class WindowSettings(Ranged):
    window: Count = 1000  # How many of the latest rows are kept.
    neighbours: Count = 5


class WindowedNeighbours(RiverPeer):
    """River's nearest neighbours among the latest rows, searched exactly."""

    Settings = WindowSettings

    def classifier(self) -> Any:
        from river.neighbors import KNNClassifier, LazySearch

        return KNNClassifier(self.settings.neighbours, LazySearch(self.settings.window))


class AdaptiveForest(RiverPeer):
    """River's adaptive random forest (Gomes et al. 2017), with its defaults."""

    def classifier(self) -> Any:
        from river.forest import ARFClassifier

        return ARFClassifier(seed=self.setup.seed)
