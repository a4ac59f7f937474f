"""What a readout is given."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sma._utils.arrays import group_order
from sma._utils.errors import require
from sma.episodic.bank import EpisodicBank
from sma.prediction.corrections import corrected
from sma.prediction.evidence import Labels
from sma.prediction.model import Model
from sma.prediction.prior import Prior
from sma.prediction.provisional import with_described, with_pending
from sma.prediction.scarce import Centres
from sma.semantic.concepts import Concepts
from sma.semantic.graph import PARENT, SemanticGraph
from sma.semantic.knowledge import Knowledge
from sma.storage.state import Array


class View:
    """The memory as a query meets it. It changes nothing, and is stale once the memory changes.

    Episodes that belong to no concept yet count too, so a label can be predicted from its first
    example. So does a label that is only described, as a concept of no examples.
    A concept is known here by its position in `concepts`.

    Attributes:
        bank: The episodes.
        graph: The semantic graph.
        model: The trained parts.
        concepts: Their `labels` and `counts` [c], and their centres as `vectors` [c, d].
        owners: The position of each episode's concept, or -1 if it has no label or is set aside.
    """

    @torch.no_grad()
    def __init__(self, bank: EpisodicBank, graph: SemanticGraph, model: Model) -> None:
        self.bank, self.graph, self.model = bank, graph, model
        self._known = Concepts.of(graph)
        depends_on = graph.nodes, graph.nodes.version, graph.links(PARENT).tobytes()
        self.knowledge = model.cached("knowledge", depends_on, lambda: Knowledge.of(graph))
        concepts, self.owners = with_pending(self._known, bank, graph, model.novelty)
        self.concepts = with_described(concepts, self.knowledge, graph.nodes.last_id)

    @cached_property
    def edges(self) -> Array:
        """The *similar* edges [2, e], from position to position."""
        known, everyone = len(self._known), np.arange(len(self.concepts))
        provisional = self.concepts.nearest(everyone[known:]) + np.array([[0], [known]])
        return np.concatenate([self._known.edges(self.graph, everyone[:known]), provisional], 1)

    @cached_property
    def labels(self) -> Labels:
        """The evidence that the built-in readout weighs."""
        settled = self._settled
        covariance = settled.label_covariance if self.model.pools_concepts else settled.covariance
        return Labels(self.bank, self.model, self.concepts, self.owners, covariance, self.knowledge)

    @cached_property
    def centres(self) -> Centres:
        """The evidence on which labels with few examples are judged."""
        given = self._settled, self.knowledge, self.labels.covariance
        prior = self.model.cached("prior", given, lambda: Prior(*given, self.model.settings))
        return Centres(self.labels, self.graph, prior)

    @property
    def _settled(self) -> Concepts:
        known = self._known.covariance
        return self._known if known.freedom and known is self.concepts.covariance else self.concepts

    def episodes_of(self, position: int) -> Array:
        """The rows of a concept's episodes, oldest first."""
        order, starts = self._by_owner
        return order[starts[position] : starts[position + 1]]

    @torch.no_grad()
    def concept_probabilities(self, embeddings: Array) -> Tensor:
        """[m, c], by the memory's readout."""
        given = self.model.readout(self, embeddings)
        chances = torch.as_tensor(given, dtype=torch.float32, device=self.model.device)
        valid = chances.shape == (len(embeddings), len(self.concepts)) and (
            not len(chances) or (chances.min() >= 0 and (chances.sum(1) - 1).abs().max() < 0.01)
        )
        require(
            valid,
            f"The readout {self.model.settings.name} must give probabilities [queries, concepts], "
            "with each row summing to 1.",
        )
        asked, rows = corrected(self.bank, embeddings)
        if len(asked):
            chances = chances.clone()
            chances[asked] *= 0.01  # So that no label is impossible.
            chances[asked, self.owners[rows]] += 0.99
        return chances

    def label_probabilities(self, embeddings: Array, labels: int) -> Array:
        """[m, labels]; column j is the label stored as j + 1."""
        probabilities = torch.zeros(len(embeddings), labels, device=self.model.device)
        if len(self.concepts) and len(embeddings):
            columns = self.concepts.tensor(self.concepts.labels - 1)
            probabilities.index_add_(1, columns, self.concept_probabilities(embeddings))
        return probabilities.cpu().numpy()

    @cached_property
    def _by_owner(self) -> tuple[Array, Array]:
        order = group_order(self.owners + 1)
        return order, np.searchsorted(self.owners[order], np.arange(len(self.concepts) + 1))
