"""A GNN of your own, which corrects the scores of a query's contenders.

It takes a torch-geometric `Data` and gives each node a score [n], which is added to the linear
mix of its evidence. A node is one label as a contender for one query. The `Data` has:

- `x` [n, 17]: the node's evidence, against that of the query's other contenders
- `batch` [n]: the number of its query
- `edge_index` [2, e] and `edge_type` [e]: edges between the contenders of one query
- `edge_attr` [e, 1]: the log of the squared distance between their centres, or an edge's weight
"""

import inspect
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sma._utils.arrays import fixed_chance, group_sums, rank_in_group, squared_distances
from sma._utils.errors import require
from sma._utils.plugins import Registry
from sma._utils.tensors import descend
from sma.prediction.groups import FLOOR
from sma.prediction.mix import MIX, Questions, log_shares
from sma.prediction.view import View
from sma.semantic.graph import PARENT, SIMILAR
from sma.storage.modules import training
from sma.storage.state import Array

with warnings.catch_warnings():  # Importing it trips torch's warning against TorchScript.
    warnings.filterwarnings("ignore", ".*torch.jit.script")
    from torch_geometric.data import Batch, Data
    from torch_geometric.utils import softmax

# A node's inputs, to which come the log of its share and two distances by themselves. Stored
# weights depend on this order.
_RELATIVE = [place for place, name in enumerate(MIX) if name != "cosine"] + [[*MIX].index("cosine")]
_ABSOLUTE = [[*MIX].index(name) for name in ("nearest concept", "nearest 3")]
_NODE_WIDTH = len(_RELATIVE) + 1 + len(_ABSOLUTE)
_SENDERS = 3  # The leading contenders, from which *similar* and *parent* edges lead.
_FULL_BATCH = 256  # Fewer close calls than this move the GNN by less.


class LayerGNN(nn.Module):
    """Any torch-geometric layer f as a GNN: score = v . tanh(f(x)), where v starts at zero."""

    def __init__(self, layer: nn.Module, example: Data) -> None:
        super().__init__()
        self.layer, self._takes = layer, set(inspect.signature(layer.forward).parameters)
        self.output = nn.Parameter(torch.zeros(self._messages(example).shape[1]))

    def forward(self, graph: Data) -> Tensor:
        return self._messages(graph).tanh() @ self.output

    def _messages(self, graph: Data) -> Tensor:
        offered = {"edge_type": graph.edge_type, "x_0": graph.x}
        if edge_width := getattr(self.layer, "edge_dim", None):
            offered["edge_attr"] = graph.edge_attr.expand(-1, edge_width)
        wanted = {name: offered[name] for name in self._takes & offered.keys()}
        messages: Tensor = self.layer(graph.x, edge_index=graph.edge_index, **wanted)
        return messages


@torch.no_grad()
def build_gnn(registry: Registry, name: str, settings: dict[str, Any]) -> Any:
    """It is tried on a small graph, which also gives lazy layers their sizes."""
    gnn = registry.build(name, settings, **dict.fromkeys(registry.supplied, _NODE_WIDTH))
    require(isinstance(gnn, nn.Module), f"The gnn {name} must be a torch module.")
    nodes, x = torch.arange(3), torch.linspace(-1, 1, 3 * _NODE_WIDTH).view(3, -1)
    edges = torch.stack([nodes.roll(1), nodes])
    example = Data(x, edges, torch.ones(3, 1), batch=0 * nodes, edge_type=0 * nodes)
    with registry.blamed("run", name):
        gnn = gnn.cpu().float().eval()
        if "edge_index" in inspect.signature(gnn.forward).parameters:
            gnn = LayerGNN(gnn, example).eval()
        shape = list(gnn(example).shape)
    require(shape == [3], f"The gnn {name} must give a score for each node, not {shape} for 3.")
    return gnn


@torch.no_grad()
def corrections(view: View, askers: Array, groups: Array, evidence: Array) -> Array:
    """The GNN's scores [n] for n contenders."""
    order = np.lexsort((-evidence @ view.model.mix.weights, askers))
    graph = _rivalry(view, askers[order], groups[order], evidence[order])
    return np.asarray(view.model.gnn(graph).cpu())[order.argsort()]


def train_gnn(contests: list[tuple[View, Array, Questions]], steps: int, rate: float) -> None:
    """On each view's questions, whose choices are the groups beside them."""
    model, graphs = contests[0][0].model, []
    for view, groups, questions in contests:
        linear = questions.evidence @ model.mix.weights
        order = np.lexsort((-linear, questions.askers))
        evidence, offsets, askers, right, _ = questions.at(order)
        graph = _rivalry(view, askers, groups[order], evidence)
        graph.base, graph.y = torch.tensor(linear[order] + offsets).float(), torch.tensor(right)
        graph.asker_index = graph.batch  # A `Batch` raises an index by the nodes before it.
        graphs.append(graph)
    graph = Batch.from_data_list(graphs).to(model.device)
    graph.batch = graph.asker_index.unique(return_inverse=True)[1]
    if weights := [weight for weight in model.gnn.parameters() if weight.requires_grad]:
        optimiser = torch.optim.SGD(weights, rate * min(int(graph.y.sum()) / _FULL_BATCH, 1))
        with training(model.gnn), torch.enable_grad():
            for _ in range(steps):
                chances = softmax(graph.base + model.gnn(graph), graph.batch)[graph.y]
                descend(optimiser, -(chances + 1e-12).log().mean(), longest=1)


def _rivalry(view: View, askers: Array, groups: Array, evidence: Array) -> Data:
    """For contenders in order of their query, the best first."""
    mix, queries = view.model.mix, np.unique(askers, return_inverse=True)[1]
    logs, scaled = (
        log_shares(evidence @ mix.weights, queries),
        (evidence * mix.scales)[:, _RELATIVE],
    )
    expected = group_sums(np.exp(logs)[:, None] * scaled, queries)[queries]
    relative = np.column_stack([scaled - expected, logs])
    squashed = np.sign(relative) * np.log1p(np.abs(relative) / 2)
    x = np.hstack([squashed, evidence[:, _ABSOLUTE].clip(-4, 4)])

    ranks, sizes = rank_in_group(queries), np.bincount(queries)[queries]
    sources = np.repeat(np.arange(len(queries)), sizes)
    targets = sources - ranks[sources] + rank_in_group(sources)
    present, places = np.unique(groups, return_inverse=True)
    edges, settings = [np.zeros((4, 0))], view.model.settings
    for number, kind in enumerate(view.model.edge_kinds if settings.edges != "none" else ()):
        values = _edge_values(view, present, kind)[places[sources], places[targets]]
        sent = (ranks[sources] < _SENDERS) | (kind not in (SIMILAR, PARENT))
        sent &= (sources != targets) & ~np.isnan(values)
        edges.append(np.stack([sources, targets, 0 * sources + number, values])[:, sent])
    table = torch.from_numpy(np.hstack(edges))
    ends, types, lengths = table[:2].long(), table[2].long(), table[3, :, None].float()
    if settings.edges == "shuffled":
        ends[0] = torch.from_numpy(fixed_chance(np.arange(len(x)), 0).argsort())[ends[0]]
    nodes, batch = torch.from_numpy(x).float(), torch.from_numpy(queries)
    return Data(nodes, ends, lengths, batch=batch, edge_type=types).to(view.model.device)


def _edge_values(view: View, present: Array, kind: int) -> Array:
    """[p, p] between the groups that are `present`, with NaN where there is no edge."""
    groups, edges = view.groups, view.graph.edges
    if kind == SIMILAR:
        centres = groups.metric.whiten(groups.offsets[present])
        return np.asarray(np.log(squared_distances(centres, centres) + FLOOR).clip(max=4))
    if kind == PARENT:  # Minus the number of ancestors that two labels share.
        lineage = view.knowledge.lineage[view.knowledge.positions(groups.labels[present])]
        return np.where((shared := lineage @ lineage.T) > 0, -shared, np.nan)
    rows, table = view.graph.links(kind), np.full((len(groups) + 1,) * 2, np.nan)
    owners = np.append(groups.of_concept, -1)
    ends = (owners[view.positions(edges[end][rows])] for end in ("source", "target"))
    np.fmax.at(table, tuple(ends), edges["weight"][rows])
    return np.asarray(table[np.ix_(present, present)])
