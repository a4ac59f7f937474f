"""Parts that released files name. Only the changelog's upgrade steps may change them."""

from dataclasses import dataclass

import numpy as np
import torch

from sma.benchmarks import Benchmark, Dataset, Examples, hold_out
from sma.consolidation import Context
from sma.learners import Baseline


@dataclass
class Everything:
    """A rule that uses all that the first release's docs say a rule is given."""

    most: int = 60
    pull: float = 0.05

    def __call__(self, context: Context):
        bank, graph, model = context.bank, context.graph, context.model
        bank.declare("age", int)
        bank.set(slice(None), age=np.minimum(bank["age"] + 1, 200))
        assert all(len(bank[name]) == len(bank) for name in ("id", "uses", "surprise", "bits"))
        assert isinstance(model.network, torch.nn.Module)
        assert len(model.embed(bank.embeddings(bank.pending))) == len(bank.pending)

        for concept in context.changed:
            rows = np.flatnonzero((bank["concept"] == concept) & ~bank["pinned"])
            rows = context.random.permutation(rows)
            context.assign(rows[:1], np.array([concept]))
            centre = graph.nodes.vectors(np.flatnonzero(graph.nodes["id"] == concept))
            moved = centre + self.pull * (bank.embeddings(rows).mean(0) - centre)
            context.move_concepts(np.array([concept]), moved)
            bank.remove(rows[self.most :])
            dropped = len(rows[self.most :])
            context.state["dropped"] = context.state.get("dropped", 0) + np.array([dropped])

        ids = graph.nodes["id"][graph.concept_rows]
        if len(ids) > 1 and not len(graph.neighbours(ids[-1:], 7)):
            graph.connect(7, ids[:1], ids[-1:], 0.5)
        graph.remove(ids[:0])


@dataclass
class Favoured:
    label: int = 1

    def __call__(self, bank):
        return bank["label"] == self.label


class LastExample(Baseline):
    def build(self):
        self.last = torch.zeros(self.setup.labels, self.setup.width, device=self.device)

    def fit(self, inputs, targets):
        for target in targets.unique():
            self.last[target] = inputs[targets == target][-1].flatten()

    def scores(self, inputs):
        return -torch.cdist(inputs.flatten(1), self.last)

    def arrays(self):
        return {"last": self.last.cpu().numpy().copy()}

    def load(self, arrays):
        self.last = torch.tensor(arrays["last"], device=self.device)


@dataclass
class Corners:
    noise: float = 0.2

    def load(self):
        labels = np.arange(1600) % 8
        points = np.eye(8)[labels] + self.noise * np.random.default_rng(0).normal(size=(1600, 8))
        examples, test = Examples(points, labels), hold_out(labels, 0.25)
        return Dataset(examples[~test], examples[test], hold_out(labels[~test], 0.2))

    def __call__(self):
        return Benchmark("The corners of a simplex", self.load, tasks=4)
