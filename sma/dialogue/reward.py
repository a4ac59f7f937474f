"""A Bradley-Terry model of which memory decisions people prefer."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from sma._utils.errors import SMAError, first_line, look_up, require
from sma._utils.files import read_text, write_atomically
from sma._utils.settings import as_number
from sma.dialogue.privacy import DETAILS, OWN, plain
from sma.storage.state import Array

SHIPPED_REWARD = Path(__file__).with_name("reward.json")
ACTIONS = ("store", "recall", "update", "forget")
GIVEN = ("relevance", "staleness", "sensitivity", "consent", "redundancy")
FEATURES = ("bias", *GIVEN, *DETAILS)
NOTHING = np.zeros((len(ACTIONS), len(FEATURES)))
FORMAT = 1
_PRIOR_VARIANCE = 9.0


class Pair(NamedTuple):
    """Each side is [actions, features], with one row filled, or none for doing nothing."""

    context: str
    chosen: Array
    rejected: Array


def features(count: int, kinds: Array | None = None, **given: Array | float) -> Array:
    """[count, features], from some of the `GIVEN` and the sensitivity by kind [count, kinds].

    Sensitivity is at least the sum over its kinds, and consent counts only as far as there is any.
    """
    kinds = np.zeros((count, len(DETAILS))) if kinds is None else kinds
    columns = {name: np.broadcast_to(given.get(name, 0.0), count) for name in GIVEN}
    columns["sensitivity"] = np.maximum(columns["sensitivity"], kinds.sum(axis=1))
    columns["consent"] = columns["consent"] * columns["sensitivity"]
    return np.column_stack([np.ones(count), *columns.values(), kinds])


def decision(action: str, row: Array) -> Array:
    return np.outer(np.array(ACTIONS) == action, row)


@dataclass(frozen=True, eq=False)
class RewardModel:
    """A model of which memory decisions people prefer. Get one from `train_reward` or `load`.

    A decision's reward `r` is a weighted sum of its features, and doing nothing has the reward 0.
    The chance that `a` is preferred to `b` is `sigmoid(r(a) - r(b))`. The weights of a context are
    shared ones plus its own, both with the prior N(0, 9). A context that was never met has only the
    shared ones.

    Example:
        >>> RewardModel.load("shipped").score("recall", "public", sensitivity={"health": 1}) < 0
        True
    """

    _shared: Array
    _contexts: Mapping[str, Array]

    @property
    def contexts(self) -> list[str]:
        """The names of the contexts that have weights of their own."""
        return list(self._contexts)

    def weights(self, context: str | None = None) -> dict[str, dict[str, float]]:
        """Give a context's weights, or else the shared ones, by action and then by feature."""
        rows = zip(ACTIONS, self._of(context).tolist(), strict=True)
        return {action: dict(zip(FEATURES, row, strict=True)) for action, row in rows}

    def score(self, action: str, context: str = OWN, **given: Any) -> float:
        """Compute the reward of one decision.

        Args:
            action: `store`, `recall`, `update` or `forget`.
            context: The audience for whom it is decided.
            **given: Any of `relevance`, `staleness`, `sensitivity`, `consent` and `redundancy`,
                from 0 to 1. Sensitivity may be given by kind, as in `{"health": 1}`.

        Returns:
            The reward. Above 0, the decision is preferred to doing nothing.
        """
        return float((self._of(context) * numeric_decision({"action": action, **given})).sum())

    def save(self, path: str | Path) -> None:
        """Write the model to a JSON file, with each weight by name."""
        contexts = {context: self.weights(context) for context in self._contexts}
        content = {"format": FORMAT, "shared": self.weights(), "contexts": contexts}
        write_atomically(Path(path).expanduser(), json.dumps(content, indent=1) + "\n")

    @staticmethod
    def load(path: str | Path = "shipped") -> "RewardModel":
        """Read a file that `save` wrote, or with `"shipped"` the model that comes with SMA."""
        file = SHIPPED_REWARD if path == "shipped" else Path(path).expanduser()
        require(file.is_file(), f"There is no reward model at {file}.")
        try:
            content = json.loads(read_text(file))
            require(content["format"] == FORMAT, "It needs a newer version of SMA.")
            contexts = {plain(n, "A context"): _table(w) for n, w in content["contexts"].items()}
            return RewardModel(_table(content["shared"]), contexts)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise SMAError(f"Could not read {file} as a reward model ({cause}).") from error

    def _of(self, context: str | None) -> Array:
        name = "" if context is None else plain(context, "A context")
        return self._contexts.get(name, self._shared)


def _table(named: Mapping[str, Mapping[str, float]]) -> Array:
    weights = np.array([itemgetter(*FEATURES)(named[action]) for action in ACTIONS], dtype=float)
    require(np.isfinite(weights).all(), "A weight is not a number.")
    return weights


def weights_of(model: RewardModel, action: str, context: str) -> Array:
    return np.array(list(model.weights(context)[action].values()))


def margin(model: RewardModel, pair: Pair) -> float:
    """The log-odds that the model gives to the pair's choice."""
    return float((_table(model.weights(pair.context)) * (pair.chosen - pair.rejected)).sum())


def fit(pairs: Sequence[Pair], counts: Array | None = None) -> RewardModel:
    """The most probable weights. `counts` say how many times each pair was chosen so."""
    from sklearn.linear_model import LogisticRegression

    contexts, owners = np.unique([pair.context for pair in pairs], return_inverse=True)
    gaps = csr_array(np.stack([(pair.chosen - pair.rejected).ravel() for pair in pairs]))
    design = hstack([gaps, *(gaps * (owners == n)[:, None] for n in range(len(contexts)))])
    # Each pair is given both ways round, to have two classes, and so at half its weight.
    both_ways, answers = vstack([design, -design]).tocsr(), np.repeat([1, 0], len(pairs))
    model = LogisticRegression(C=_PRIOR_VARIANCE / 2, fit_intercept=False, max_iter=5000, tol=1e-8)
    model.fit(both_ways, answers, None if counts is None else np.tile(counts, 2))
    shared, *offsets = model.coef_.reshape(-1, *NOTHING.shape)
    totals = (np.round(shared + offset, 3) + 0 for offset in offsets)
    return RewardModel(np.round(shared, 3) + 0, dict(zip(contexts.tolist(), totals, strict=True)))


def numeric_decision(fields: Mapping[str, Any]) -> Array:
    """From an `action`, and features from 0 to 1, of which sensitivity may be given by kind."""
    for key in fields:
        look_up("feature", str(key), dict.fromkeys(("action", *GIVEN)))
    look_up("action", action := str(fields.get("action")).strip().lower(), dict.fromkeys(ACTIONS))
    given = {name: fields[name] for name in GIVEN if fields.get(name) is not None}
    kinds = given.pop("sensitivity") if isinstance(given.get("sensitivity"), Mapping) else {}
    for kind in kinds:
        look_up("kind of sensitivity", str(kind), dict.fromkeys(DETAILS))
    for name, value in (*given.items(), *kinds.items()):
        require(0 <= as_number(value) <= 1, f"Its {name} must be from 0 to 1, not {value!r}.")
    numbers = {name: float(value) for name, value in given.items()}
    by_kind = np.array([[kinds.get(kind, 0) for kind in DETAILS]], dtype=float)
    return decision(action, features(1, by_kind, **numbers)[0])
