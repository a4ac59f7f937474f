import numpy as np
import torch
from torch import nn

from sma import Embedded, SyntheticMemory

LANDMARK = 9


class Listener(nn.Module):
    """It keeps the last graph that it was given, and hears the edges of one type."""

    graph = None

    def __init__(self, heard=0):
        super().__init__()
        self.heard = heard

    def forward(self, graph):
        Listener.graph, own = graph, graph.edge_type == self.heard
        return torch.zeros(len(graph.x)).index_add(
            0, graph.edge_index[1, own], graph.edge_attr[own, 0]
        )


def landmarks(context):
    graph = context.graph
    if context.requested:
        source = graph.nodes.add(np.zeros((1, graph.width), np.float32), 8, kind=LANDMARK, count=3)
        graph.connect(LANDMARK, source, graph.nodes["id"][graph.concept_rows[:1]], 50.0)


def noise(count, seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(count, 160)), np.arange(count) % 2


def test_a_gnn_gets_the_querys_terms_with_their_counts():
    vectors, labels = noise(200, 0)
    memory = SyntheticMemory(gnn=Listener, gnn_edges=[254])
    memory.observe(Embedded(vectors, [f"{n} {'ab'[k]} ." for n, k in enumerate(labels)]), labels)
    assert memory.predict(Embedded(np.zeros((1, 160)), ["x b y"])) == [1]
    graph = Listener.graph
    assert graph.node_type.tolist() == [0, 0, 1] and graph.edge_index.tolist() == [[2], [0]]
    message, log_count = graph.x[2, :2].tolist()
    np.testing.assert_allclose([message, log_count], np.log([1 + 100 / (2 * 0.5), 100]), rtol=1e-5)


def test_a_gnn_reads_the_nodes_and_edges_that_a_rule_adds():
    memory = SyntheticMemory(gnn=Listener, gnn_edges=[LANDMARK], extra_rules=[landmarks])
    memory.observe(*noise(200, 0))
    queries = noise(100, 1)[0] / 10
    assert 0.1 < memory.predict(queries).mean() < 0.9
    memory.consolidate()
    assert not memory.predict(queries).any()
    sources = Listener.graph.x[Listener.graph.node_type == 1]
    np.testing.assert_allclose(sources[:, :2], [[50, np.log(4)]] * len(sources), rtol=1e-5)


def test_a_gnn_gets_the_rules_that_a_row_meets():
    rows = np.random.default_rng(0).normal(size=(600, 6))
    memory = SyntheticMemory(gnn=Listener, gnn_edges=[253])
    memory.observe(rows, 1 * (rows[:, 0] * rows[:, 1] > 0))
    memory.predict([[0.01, 0.01, 0, 0, 0, 0]])
    assert torch.bincount(Listener.graph.edge_index[1]).tolist() == [60, 60]
