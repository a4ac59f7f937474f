"""The readout is trained on episodes and dreams."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sma.consolidation.context import Context
from sma.consolidation.dreams import draw
from sma.semantic.concepts import Concepts
from sma.semantic.graph import CONFUSED, SIMILAR
from sma.settings import at_least, within
from sma.storage.state import Array, round_to_half
from sma.tensors import descend

_SHOTS = (1, 1, 2, 3, 5, 10)
_REBUILT_SHARE = 0.3
_BATCH = 256


@dataclass
class Replay:
    """Train the GNN and the residuals of the concepts that the new episodes endanger."""

    examples: int = 1024  # Episodes and dreams drawn for one consolidation.
    steps: int = 12
    learning_rate: float = 0.08
    gnn_steps: int = 3
    gnn_learning_rate: float = 0.05
    dreams: bool = True
    focused: bool = True  # False trains as many concepts, chosen at random.

    def __post_init__(self) -> None:
        within(self, examples=at_least(1), steps=at_least(0), gnn_steps=at_least(0))
        within(self, learning_rate=at_least(0), gnn_learning_rate=at_least(0))

    def __call__(self, context: Context) -> None:
        graph, changed = context.graph, context.changed
        concepts = Concepts.of(graph)
        if not len(changed) or len(np.unique(concepts.labels)) < 2:
            return
        endangered = np.union1d(changed, graph.neighbours(changed, SIMILAR, CONFUSED))
        if not self.focused:
            others = np.setdiff1d(concepts.ids, changed)
            endangered = np.union1d(
                changed, context.random.permutation(others)[: len(endangered) - len(changed)]
            )
        # Their own neighbours take part untrained, so that no prototype drifts into them.
        cast = concepts.positions(np.union1d(endangered, graph.neighbours(endangered, SIMILAR)))
        trained = np.isin(concepts.ids[cast], endangered)
        chances = 1.0 + 2 * trained + 6 * np.isin(concepts.ids[cast], changed)
        lesson = _Lesson(context, concepts, cast, chances / chances.sum(), self)
        if len(lesson.points):
            if context.model.settings.gnn:
                self._train_gnn(context, lesson)
            # An encoder that is trained does the residuals' work, and would outdate them at once.
            if not context.model.trains_encoder:
                self._train_residuals(context, lesson, trained)

    def _train_gnn(self, context: Context, lesson: "_Lesson") -> None:
        """Make some concepts look new, as if built from a few examples, and classify with those."""
        model, concepts, cast, random = context.model, lesson.concepts, lesson.cast, context.random
        residuals = model.residuals_of(concepts, cast)
        optimiser = torch.optim.SGD(model.gnn.parameters(), self.gnn_learning_rate)
        for _ in range(self.gnn_steps):
            order = random.permutation(len(lesson.points))
            batch, spare = order[:_BATCH], order[_BATCH:]
            places, first = np.unique(lesson.owners[spare], return_index=True)
            shots = random.choice(_SHOTS, len(places))
            chosen = random.random(len(places)) < _REBUILT_SHARE
            chosen &= concepts.counts[cast[places]] > 2 * shots
            rebuilt, examples = cast[places[chosen]], lesson.points[spare[first[chosen]]]
            # The mean of k examples strays from the centre 1 / sqrt(k) as far as one does.
            stray = concepts.tensor(shots[chosen].astype(np.float32) ** -0.5)[:, None]
            centres, counts = concepts.centres.clone(), concepts.counts.copy()
            centres[rebuilt] = centres[rebuilt].lerp(examples, stray)
            counts[rebuilt] = shots[chosen]
            edges = concepts.nearest(cast, centres)
            prototypes, biases = model.prototypes(centres, counts, cast, edges)
            prototypes = prototypes + residuals * concepts.tensor(~np.isin(cast, rebuilt))[:, None]
            descend(optimiser, lesson.loss(batch, prototypes, biases), longest=1)
        round_to_half(model.gnn)

    def _train_residuals(self, context: Context, lesson: "_Lesson", trained: Array) -> None:
        model, concepts, cast = context.model, lesson.concepts, lesson.cast
        with torch.no_grad():
            edges = concepts.edges(context.graph, cast)
            prototypes, biases = model.prototypes(concepts.centres, concepts.counts, cast, edges)
        residuals = model.residuals_of(concepts, cast).requires_grad_()
        mask = concepts.tensor(trained.astype(np.float32))[:, None]
        optimiser = torch.optim.SGD([residuals], self.learning_rate, momentum=0.5)
        for _ in range(self.steps):
            batch = context.random.integers(len(lesson.points), size=_BATCH)
            moved = prototypes + residuals.detach().lerp(residuals, mask)
            descend(optimiser, lesson.loss(batch, moved, biases))
        if self.steps:
            model.set_residuals(concepts.ids[cast[trained]], residuals[trained], context.graph.bits)


class _Lesson:
    """Examples drawn from the concepts in `cast`, with these chances, and the loss on them."""

    def __init__(
        self, context: Context, concepts: Concepts, cast: Array, chances: Array, rule: Replay
    ) -> None:
        self.model, self.concepts, self.cast = context.model, concepts, cast
        owners = context.random.choice(len(cast), rule.examples, p=chances)
        points, real = draw(context, concepts, cast[owners], rule.dreams)
        usable: Array = np.flatnonzero(real | rule.dreams)
        self.points, self.owners = points[usable], owners[usable]
        labels = concepts.labels[cast]
        self._wrong = concepts.tensor(labels[self.owners, None] != labels)
        # Logit adjustment: how often a concept is drawn must not be learned as how common it is.
        self._log_chances = concepts.tensor(np.log(chances, dtype=np.float32))

    def loss(self, batch: Array, prototypes: Tensor, biases: Tensor) -> Tensor:
        """Cross-entropy, where a label's probability is the sum of its concepts'."""
        logits = self.model.logits(self.points[batch], prototypes, biases) + self._log_chances
        right = logits.masked_fill(self._wrong[batch], -torch.inf)
        return (logits.logsumexp(1) - right.logsumexp(1)).mean()
