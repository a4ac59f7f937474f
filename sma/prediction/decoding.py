"""The episodes of each label, decoded once and kept for as long as they stay the same."""

from collections.abc import Sequence

import numpy as np

from sma._utils.arrays import fixed_chance, group_order
from sma.episodic.bank import EpisodicBank
from sma.prediction.episodes import Episodes, Points
from sma.prediction.model import Model
from sma.semantic.concepts import Concepts
from sma.storage.codec import distortion
from sma.storage.state import Array

_FEWEST = 64  # Episodes of a label that are read, however many labels there are.
_PRIOR_WIDTH = 128  # In fewer dimensions, chance shapes a label more easily.


class Decoder:
    """`owners` are the positions of the episodes' concepts, or -1 for an episode that is left out.

    `of_concept` numbers each concept's label, and `centres` are the labels'. With `keeps` off, what
    is decoded does not displace what the memory has cached.
    """

    def __init__(
        self,
        bank: EpisodicBank,
        model: Model,
        concepts: Concepts,
        owners: Array,
        of_concept: Array,
        centres: Array,
        keeps: bool,
    ) -> None:
        self._bank, self._model, self._concepts, self._keeps = bank, model, concepts, keeps
        self._owners, self._of_concept, self._centres = owners, of_concept, centres
        labels = np.append(of_concept, -1)[owners] + 1
        self._order, self._starts = (
            group_order(labels),
            np.cumsum(np.bincount(labels, minlength=len(centres) + 1)),
        )
        # Finer codes would win more often, so all are read as coarsely as the coarsest twentieth.
        counts = np.cumsum(np.bincount(bank["bits"][bank.in_force], minlength=1))
        self._bits = max(int(np.searchsorted(counts, counts[-1] / 20)), 1)
        self._points: dict[int, Points] = {}
        self._episodes: dict[int, Episodes] = {}

    def episodes(self, label: int, lenders: Sequence[int], spread: float) -> Episodes:
        """A label's own, with some that its `lenders` lend. `spread` is the labels' usual one."""
        if label not in self._episodes:
            own, *lent = map(self.points, (label, *lenders))
            settings = self._model.settings
            prior = spread * settings.prior * max(_PRIOR_WIDTH / self._model.width, 1)
            self._episodes[label] = self._model.cached(
                ("episodes", label),
                (own, *lent, prior),
                lambda: Episodes(
                    own, [each.lent(settings.lent, settings.lent_weight) for each in lent], prior
                ),
                self._keeps,
            )
        return self._episodes[label]

    def points(self, label: int) -> Points:
        if label not in self._points:
            bank, rows = self._bank, self._order[self._starts[label] : self._starts[label + 1]]
            most = max(self._model.settings.most_numbers // self._centres.size, _FEWEST)
            if len(rows) > most:
                rows = rows[np.sort(fixed_chance(bank["id"][rows], -2).argpartition(most)[:most])]
            bits = bank["bits"][rows]
            if bank.holds_embeddings:
                bits = np.where(bank["concept"][rows] > 0, np.minimum(bits, self._bits), bits)
            homes = np.flatnonzero(self._of_concept == label)
            arrays = (
                self._concepts.vectors[homes],
                self._centres[label],
                homes.searchsorted(self._owners[rows]),
            )
            depends_on = *(own.tobytes() for own in arrays), *bank.edition(rows, bits)
            self._points[label] = self._model.cached(
                ("points", label), depends_on, lambda: self._decoded(label, rows, bits), self._keeps
            )
        return self._points[label]

    def _decoded(self, label: int, rows: Array, bits: Array) -> Points:
        bank, vectors, owners = self._bank, self._concepts.vectors, self._owners[rows]
        # A code gives back a shorter vector, and so products with it that are too small.
        kept = 1 - distortion(bits) * bank.holds_embeddings
        points = bank.deviations(rows, vectors, owners, bits) / kept[:, None]
        noise = np.einsum("ij,ij->i", points, points) * (1 - kept)
        points += vectors[owners] - self._centres[label]
        weights = (
            kept * (1 + bank["merged"][rows]).astype(np.float32) ** self._model.settings.gist_weight
        )
        lengths = np.einsum("ij,ij->i", points, points) - noise
        return Points(*map(self._concepts.tensor, (points, weights, lengths)))
