"""SMA as a scikit-learn classifier."""

from itertools import product
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from sma._utils.errors import SMAError, require
from sma.data.own.records import is_frame
from sma.memory.synthetic import SyntheticMemory
from sma.storage.state import Array

_WIDEST_POWER = 30  # Of two. A column that is larger or smaller is first brought near 1.


class SMAClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that learns in one pass.

    It takes dense numbers, or a data frame, which may also have gaps, categories, dates and texts.
    A frame's columns are matched by name.

    Args:
        budget: The most that the memory may hold: bytes, a size such as `"1MiB"`, or None for
            no limit.
        scale: Whether to bring the features to one scale, which follows the stream.
        class_weight: None takes classes to be as common as they were in training, and `balanced`
            takes them to be equally common. A dictionary gives factors for some classes.
            `fit` refuses a key that is no class. `partial_fit` takes it for one that is yet to
            come, unless `classes` lists them all or it is spelt nearly as a class is.
        settings: Further keywords for `SyntheticMemory`, such as `{"period": 64}`.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        random_state: The memory's seed, or a NumPy `RandomState` or None to draw one from.

    Attributes:
        classes_: The classes known so far, sorted.
        memory_: The `SyntheticMemory`, once the classifier is fitted. Its labels are integers
            that number the classes in order of arrival.

    Example:
        >>> model = SMAClassifier().fit([[0, 1], [1, 0]], ["up", "right"])
        >>> model.predict([[0.1, 0.9]]).tolist()
        ['up']
    """

    def __init__(
        self,
        budget: str | int | None = "256MiB",
        *,
        scale: bool = True,
        class_weight: str | dict[Any, float] | None = None,
        settings: dict[str, Any] | None = None,
        device: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.budget, self.scale, self.settings = budget, scale, settings
        self.class_weight, self.device, self.random_state = class_weight, device, random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Start a new memory, and learn dense features [n, d] or a data frame, with classes [n]."""
        self._learn(X, y, [], afresh=True)
        self.memory_.consolidate()
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more examples, which may be of classes not seen before.

        Any `classes` get a column in `predict_proba` even before their first example.
        """
        self._learn(X, y, classes, afresh=not hasattr(self, "memory_"))
        return self

    def predict_proba(self, X: Any) -> Array:
        """Give probabilities [n, classes], with columns in the order of `classes_`."""
        check_is_fitted(self, "memory_")
        X = self._in_order(X)
        places: Any
        if self._powers is None:
            rows, places = validate_data(self, X, reset=False, skip_check_array=True), slice(None)
        else:
            features = validate_data(self, X, reset=False, dtype=[np.float64, np.float32])
            # Sorted, since the last digit of a sum may depend on a row's place in the batch.
            rows, places = np.unique(_in_range(features, self._powers), axis=0, return_inverse=True)
        chances = self.memory_.predict_proba(rows)[places].astype(np.float64)
        columns = np.searchsorted(self.classes_, self._arrivals[np.array(self.memory_.labels)])
        probabilities = np.zeros((len(chances), len(self.classes_)))
        probabilities[:, columns] = chances
        if isinstance(self.class_weight, dict):
            probabilities *= [self.class_weight.get(name, 1) for name in self.classes_.tolist()]
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> Array:
        """Give the likeliest class [n] of each example."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _in_order(self, X: Any) -> Any:
        """scikit-learn itself names any columns that are missing or unknown."""
        names = list(getattr(self, "feature_names_in_", []))
        given = list(getattr(X, "column_names", getattr(X, "columns", [])))
        if given == names or len(given) != len(names) or set(given) != set(names):
            return X
        return X.select(names) if hasattr(X, "column_names") else X[names]

    def _learn(self, X: Any, y: Any, classes: Any, afresh: bool) -> None:
        X = X if afresh else self._in_order(X)
        framed = is_frame(X) if afresh else self._powers is None
        if framed:
            features, y = validate_data(self, X, y, reset=afresh, skip_check_array=True)
            y = column_or_1d(y, warn=True)
            check_consistent_length(X, y)
        else:
            features, y = validate_data(self, X, y, reset=afresh, dtype=[np.float64, np.float32])
        check_classification_targets(y)
        known = [] if afresh else [self.classes_]
        announced = [] if classes is None or not len(classes) else [classes]
        every = unique_labels(y, *known, *announced)
        self._check_class_weight(every.tolist(), more_may_come=classes is None)
        if afresh:
            memory, arrivals = self._new_memory("auto" if framed else "identity"), every[:0]
            powers = None if framed else np.frexp(np.abs(features).max(axis=0))[1]
            if powers is not None:
                powers *= self.scale * (np.abs(powers) > _WIDEST_POWER)
        else:
            memory, arrivals, powers = self.memory_, self._arrivals, self._powers
        # The memory knows a class by its place in the order of arrival, which never changes.
        arrivals = np.concatenate([arrivals, np.setdiff1d(every, arrivals)])
        order = arrivals.argsort()
        inputs = features if powers is None else _in_range(features, powers)
        memory.observe(inputs, order[np.searchsorted(arrivals[order], y)])
        self.memory_: SyntheticMemory = memory
        self._arrivals: Array = arrivals
        self._powers: Array | None = powers
        self.classes_: Array = every

    def _check_class_weight(self, classes: list[Any], more_may_come: bool) -> None:
        if not isinstance(self.class_weight, dict):
            return
        # As in scikit-learn, spare keys are no slip once every class has a weight: a fold of a
        # cross-validation may lack a class.
        spare = [key for key in self.class_weight if key not in classes]
        for key, unweighted in product(spare, set(classes) - self.class_weight.keys()):
            if not more_may_come or _is_slip_for(key, unweighted):
                names = ", ".join(map(repr, classes[:20])) + ", ..." * (len(classes) > 20)
                raise SMAError(f"class_weight has the key {key!r}, but the classes are {names}.")

    def _new_memory(self, encoder: str) -> SyntheticMemory:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        require(isinstance(self.settings, dict | None), "settings must be a dictionary.")
        valid = isinstance(self.class_weight, dict) or self.class_weight in (None, "balanced")
        require(valid, "class_weight must be None, 'balanced' or a dictionary.")
        settings = {"standardise": self.scale} | (self.settings or {})
        readout = settings.get("readout", {})
        readout = readout if isinstance(readout, dict) else {"name": readout}
        frequencies = "equal" if self.class_weight == "balanced" else "observed"
        settings["readout"] = {"frequencies": frequencies} | readout
        return SyntheticMemory(
            self.budget, encoder=encoder, device=self.device, seed=seed, **settings
        )


def _is_slip_for(key: Any, name: Any) -> bool:
    """Whether it has another type, or differs only in case, spaces or the order of its letters."""
    if isinstance(key, str) != isinstance(name, str):
        return True
    if not isinstance(key, str) or any(map(str.isdigit, key)):
        return False
    return sorted(key.casefold().strip()) == sorted(name.casefold().strip())


def _in_range(features: Array, powers: Array) -> Array:
    """A memory takes numbers up to 1e15. Dividing a column by a power of two loses nothing."""
    return np.asarray(np.ldexp(features, -powers).clip(-1e15, 1e15))
