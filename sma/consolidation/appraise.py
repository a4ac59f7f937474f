"""Episodes learn how surprising they are."""

from dataclasses import dataclass

import numpy as np
import torch

from sma.consolidation.context import Context
from sma.semantic.concepts import Concepts
from sma.tensors import squared_distances


@dataclass
class Appraise:
    """Record how close each new episode comes to being taken for another label."""

    softness: float = 6.0
    old: bool = True

    @torch.no_grad()
    def __call__(self, context: Context) -> None:
        bank, changed = context.bank, context.changed
        if not len(changed):
            return
        concepts = Concepts.of(context.graph)
        rows = bank.pending[np.isin(bank["concept"][bank.pending], concepts.ids)]
        distances = squared_distances(concepts.project(bank.embeddings(rows)), concepts.centres)
        chances = (-self.softness * (distances + 0.05).log()).softmax(1)
        wrong = concepts.tensor(bank["label"][rows, None] != concepts.labels)
        surprise = (chances * wrong).sum(1).cpu().numpy()
        bank.set(rows, surprise=np.rint(255 * surprise))
