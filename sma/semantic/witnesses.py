"""A sample of labelled episodes, and what their nearest ones say about a point."""

from typing import NamedTuple

import numpy as np
import torch

from sma._utils.tensors import squared_distances
from sma.storage.state import Array

_VOTERS = 5
_CELLS = 2**18  # Distances at once.


class Verdict(NamedTuple):
    """The `labels` [n] that were voted for, and the squared `gaps` [n] to the nearest witness."""

    labels: Array
    gaps: Array


class Witnesses(NamedTuple):
    """At least two `rows` [m] of the bank, ascending, with their `points` [m, d] and `labels`."""

    rows: Array
    points: Array
    labels: Array

    def at(self, chosen: Array | slice) -> "Witnesses":
        return Witnesses(*(own[chosen] for own in self))

    def on(self, asked: "Witnesses") -> Verdict:
        """The vote of the nearest, in which the k-th counts 1 / sqrt(k)."""
        said, gaps = self.nearest(asked)
        votes = (said[:, :, None] == said[:, None]) @ np.arange(1, said.shape[1] + 1) ** -0.5
        winners = said[np.arange(len(said)), votes.argmax(1)]
        return Verdict(winners, gaps[:, 0])

    def errors(self, asked: "Witnesses") -> Array:
        """[n]: the square of the share of that vote which goes against each one's own label."""
        said = self.nearest(asked)[0]
        weights = np.arange(1, said.shape[1] + 1) ** -0.5
        return np.asarray(np.square((said != asked.labels[:, None]) @ weights / weights.sum()))

    def nearest(self, asked: "Witnesses") -> tuple[Array, Array]:
        """Their labels and squared distances [n, k], nearest first. None is its own neighbour."""
        count, points = min(_VOTERS, len(self.rows) - 1), torch.from_numpy(self.points)
        origin, found = points.mean(0), []
        points = points - origin
        for chunk in torch.from_numpy(asked.points).split(max(_CELLS // len(points), 64)):
            found.append(squared_distances(chunk - origin, points).topk(count + 1, largest=False))
        gaps, near = (torch.cat(own).numpy() for own in zip(*found, strict=True))
        others = np.argsort(self.rows[near] == asked.rows[:, None], 1, kind="stable")[:, :count]
        gaps, near = (np.take_along_axis(own, others, 1) for own in (gaps, near))
        return self.labels[near], gaps
