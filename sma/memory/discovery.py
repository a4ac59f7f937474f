"""Finding groups among the unlabelled episodes that fit no label."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from sma._utils.arrays import squared_distances
from sma._utils.errors import require
from sma.consolidation.familiarity import TOO_FEW, strangers
from sma.consolidation.quiz import askable
from sma.memory.backend import Kind
from sma.memory.inspection import Episode, episodes_at
from sma.prediction.view import View
from sma.storage.state import Array

_LOOKED_AT, _CLUSTERED = 32768, 4096  # The latest unlabelled episodes, and strangers among them.
_REACH = 2.5  # Squared distance in spreads. Two examples of one concept are 2 apart on average.
_SLACK = 8  # Over the width, since in few dimensions such distances vary more.
_SHARE = 0.1  # Of the inputs that do fit a label, how many pass for strangers.
_LEVEL = 0.02


@dataclass(frozen=True)
class Discovery:
    """A cluster of unlabelled episodes that fits no label.

    Attributes:
        ids: All of its episodes, the most typical first.
        examples: The first few of those. Their distances are from the cluster's centre.
    """

    ids: list[int]
    examples: list[Episode]


def discoveries(kinds: list[Kind], k: int, smallest: int) -> list[Discovery]:
    """Largest first. Kinds that cannot tell what fits no label are skipped, unless none can."""
    asked = [kind for kind in kinds if (kind.engine.bank["label"] == 0).sum() >= smallest]
    able = [kind for kind in asked if len(askable(kind.engine.view))]
    require(able or not asked, TOO_FEW)
    found = [each for kind in able for each in _discoveries(kind, k, smallest)]
    return sorted(found, key=lambda each: -len(each.ids))


def _discoveries(kind: Kind, k: int, smallest: int) -> list[Discovery]:
    engine, bank, found = kind.engine, kind.engine.bank, []
    rows = np.flatnonzero(bank["label"] == 0)[-_LOOKED_AT:]
    points, errors = bank.unbiased(rows)
    texts = bank.texts(rows) if bank.total("text_bytes") else None
    strange = np.flatnonzero(strangers(engine.view, points, texts, _SHARE))[-_CLUSTERED:]
    for members in _clusters(engine.view, points, errors, strange, smallest):
        cluster = bank.searched_as(points[members])
        distances = np.square(cluster - cluster.mean(axis=0)).sum(1)
        order = np.argsort(distances, kind="stable")
        examples = episodes_at(kind, rows[members[order[:k]]], distances[order[:k]])
        found.append(Discovery(kind.ids[rows[members[order]]].tolist(), examples))
    return found


def _clusters(
    view: View, points: Array, errors: Array, strange: Array, smallest: int
) -> list[Array]:
    """Strangers are joined, by average linkage, while they are as close as one label's examples.

    A cluster counts if it lies as far from every concept as `abstract` asks of a new one, and is
    too large to be the fringe of the nearest. What codes add to a distance is taken off.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(strange) < 2:
        return []
    concepts, origin, found = view.concepts, view.groups.origin, []
    whitened, centres = (concepts.metric.whiten(x - origin) for x in (points, concepts.vectors))
    homes = squared_distances(whitened, centres).argmin(axis=1)
    noise = errors[strange] / concepts.metric.spread
    gaps = squared_distances(whitened[strange], whitened[strange]) - noise - noise[:, None]
    tree = linkage(gaps[np.triu_indices(len(gaps), 1)].clip(0), "average")
    clusters = fcluster(tree, _REACH + _SLACK / points.shape[1], "distance")
    for cluster in np.flatnonzero(np.bincount(clusters) >= smallest):
        members = strange[clusters == cluster]
        centre = whitened[members].mean(axis=0)
        chance = np.square(whitened[members] - centre).sum() / len(members) ** 2
        (apart,) = squared_distances(centre[None], centres)
        around = len(np.union1d(members, np.flatnonzero(homes == apart.argmin())))
        fringe = bdtrc(len(members) - 1, around, _SHARE) > _LEVEL
        if apart.min() - chance > view.model.novelty and not fringe:
            found.append(members)
    return found
