"""scikit-learn's usual classifiers for tables, given every row at once and no budget."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from sma.learners.baseline import Baseline
from sma.storage.labels import Label
from sma.storage.state import Array, State

_FOLDS = 5


class Peer(Baseline):
    """Its state is the rows, since they and the seed regenerate the model with no pickle."""

    feeding = "stream"
    budgeted = False

    @abstractmethod
    def estimator(self) -> Any:
        """A classifier that is not yet fitted. scikit-learn is slow to import, so do it here."""

    def build(self) -> None:
        self.rows = np.zeros((0, self.setup.width), dtype=np.float32)
        self.targets = np.zeros(0, dtype=np.int64)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        rows = np.concatenate([self.rows, inputs.flatten(1).cpu().numpy()])
        self.load({"rows": rows, "targets": np.concatenate([self.targets, targets.cpu().numpy()])})

    def scores(self, inputs: Tensor) -> Tensor:
        if self.known < 2:
            return torch.ones(len(inputs), self.known)
        with _as_many_threads_as_torch():
            rows = inputs.flatten(1).cpu().double().numpy()
            return torch.from_numpy(self.model.predict_proba(rows))

    def probabilities(self, inputs: Any) -> tuple[list[Label], Array]:
        return self.label_scores(inputs)

    def trained_counts(self) -> Array | None:
        return np.bincount(self.targets)

    def sizes(self) -> dict[str, int]:
        return {"episodes": len(self.rows)}

    def arrays(self) -> State:
        return {"rows": self.rows, "targets": self.targets}

    def load(self, arrays: State) -> None:
        self.rows, self.targets = arrays["rows"], arrays["targets"]
        if self.known > 1:
            self.model = self.estimator()
            with _as_many_threads_as_torch():
                self.model.fit(self.rows.astype(np.float64), self.targets)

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

    version = 2

    def estimator(self) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        trees = HistGradientBoostingClassifier(random_state=self.setup.seed)
        return self.searched(trees, l2_regularization=[0.1, 0, 1])


def _as_many_threads_as_torch() -> Any:
    """scikit-learn has its own pool, which would take every core whatever `threads=` says."""
    return threadpool_limits(torch.get_num_threads(), "openmp")
