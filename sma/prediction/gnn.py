"""A GNN of your own, which corrects the scores of a query's contenders.

It takes a torch-geometric `Data` and gives each node a score [n]. A contender's is added to the
linear mix of its evidence. The contenders come first, each being one label for one query. After
them comes the source of each edge that leads into one from a term, a rule or a node of your own.

- `x` [n, 17]: a contender's evidence, against that of its rivals; or a source's counts
- `node_type` [n]: 0 for a contender, and for a source 1 more than its edge's type
- `batch` [n]: the number of its query
- `edge_index` [2, e] and `edge_type` [e]: edges between the nodes of one query
- `edge_attr` [e, 1]: the log squared distance between two centres, a message, or an edge's weight

An edge's type is the place of its kind in `gnn_edges`. One between concepts arrives only if both
contend for the same query. A rule's `x` starts with its weight, and that of a node of your own with
the edge's weight, log(1 + count) and the log of its squared distance from the query. A term's has
the fixed message; the log of the edge's count; its share of the term's texts; the logs of the
term's texts and edges; its share of the label's texts; the log of the label's size against the
usual one; whether it is a pair, and a piece; and 1 / sqrt(the query's known terms).
"""

import inspect
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sma._utils.arrays import fixed_chance, group_sums, rank_in_group, spans, squared_distances
from sma._utils.errors import require
from sma._utils.plugins import Registry
from sma._utils.tensors import descend
from sma.prediction.evidence import FLOOR
from sma.prediction.mix import EPISODES, GRAPH, MIX, Questions, log_shares
from sma.prediction.reading import Reading
from sma.prediction.view import Contenders, View
from sma.semantic.graph import CONCEPT, PARENT, RULE, SIMILAR, TERM
from sma.storage.state import Array
from sma.storage.weights import training

with warnings.catch_warnings():  # Importing it trips torch's warning against TorchScript.
    warnings.filterwarnings("ignore", ".*torch.jit.script")
    from torch_geometric.data import Data
    from torch_geometric.utils import softmax

# A node's inputs, to which come the log of its share and two distances by themselves. Stored
# weights depend on this order.
_RELATIVE = [[*MIX].index(name) for name in sorted(GRAPH | EPISODES, key="cosine".__eq__)]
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
        if getattr(self.layer, "edge_dim", None):
            offered["edge_attr"] = graph.edge_attr.expand(-1, self.layer.edge_dim)
        wanted = {name: offered[name] for name in self._takes & offered.keys()}
        messages: Tensor = self.layer(graph.x, edge_index=graph.edge_index, **wanted)
        return messages


@torch.no_grad()
def build_gnn(registry: Registry, name: str, settings: dict[str, Any]) -> Any:
    """Build a user's GNN and try it on a small graph, which also gives lazy layers their sizes."""
    gnn = registry.build(name, settings, **dict.fromkeys(registry.supplied, _NODE_WIDTH))
    require(isinstance(gnn, nn.Module), f"The gnn {name} must be a torch module.")
    nodes, x = torch.arange(3), torch.linspace(-1, 1, 3 * _NODE_WIDTH).view(3, -1)
    edges = torch.stack([nodes.roll(1), nodes])
    example = Data(x, edges, torch.ones(3, 1), batch=0 * nodes, edge_type=0 * nodes)
    example.node_type = 0 * nodes
    with registry.blamed("run", name):
        gnn = gnn.cpu().float().eval()
        if "edge_index" in inspect.signature(gnn.forward).parameters:
            gnn = LayerGNN(gnn, example).eval()
        shape = list(gnn(example).shape)
    require(shape == [3], f"The gnn {name} must give a score for each node, not {shape} for 3.")
    return gnn


@torch.no_grad()
def corrections(view: View, contenders: Contenders, evidence: Array) -> Array:
    """The GNN's scores [n] for n contenders."""
    scores, batches = np.zeros(len(evidence), np.float32), contenders.askers // _FULL_BATCH
    for batch in np.unique(batches):
        pairs = np.flatnonzero(batches == batch)
        linear = evidence[pairs] @ view.model.mix.weights
        pairs = pairs[np.lexsort((-linear, contenders.askers[pairs]))]
        graph = _graph(view, contenders.at(pairs), evidence[pairs])
        scores[pairs] = view.model.gnn(graph)[: len(pairs)].cpu()
    return scores


def train_gnn(contests: list[tuple[View, Contenders, Questions]], steps: int, rate: float) -> None:
    """Train a user's GNN on each view's questions, whose choices are the contenders."""
    model, graphs = contests[0][0].model, []
    for view, contenders, questions in contests:
        linear = questions.evidence @ model.mix.weights
        order = np.lexsort((-linear, questions.askers))
        graph = _graph(view, contenders.at(order), questions.evidence[order])
        graph.base = torch.tensor((linear + questions.offsets)[order]).float()
        graph.y = torch.tensor(questions.right[order])
        graphs.append(graph.to(model.device))

    def losses(graph: Data) -> Tensor:
        scores = graph.base + model.gnn(graph)[: len(graph.base)]
        return -(softmax(scores, graph.batch[: len(scores)])[graph.y] + 1e-12).log()  # type: ignore[no-any-return]

    weights = [weight for weight in model.gnn.parameters() if weight.requires_grad]
    if weights:
        size = sum(int(graph.y.sum()) for graph in graphs)
        optimiser = torch.optim.SGD(weights, rate * min(size / _FULL_BATCH, 1))
        with training(model.gnn), torch.enable_grad():
            for _ in range(steps):
                descend(optimiser, torch.cat(list(map(losses, graphs))).mean(), longest=1)


def _graph(view: View, contenders: Contenders, evidence: Array) -> Data:
    """The GNN's input, for contenders in order of their query, the best first."""
    model, queries = view.model, np.unique(contenders.askers, return_inverse=True)[1]
    logs = log_shares(evidence @ model.mix.weights, queries)
    scaled = (evidence * model.mix.scales)[:, _RELATIVE]
    expected = group_sums(np.exp(logs)[:, None] * scaled, queries)[queries]
    relative = np.column_stack([scaled - expected, logs])
    squashed = np.sign(relative) * np.log1p(np.abs(relative) / 2)
    inputs = np.hstack([squashed, evidence[:, _ABSOLUTE].clip(-4, 4)])

    ranks, sizes = rank_in_group(queries), np.bincount(queries)[queries]
    sources = np.repeat(np.arange(len(queries)), sizes)
    targets = sources - ranks[sources] + rank_in_group(sources)
    present, places = np.unique(contenders.groups, return_inverse=True)
    kinds = [] if model.settings.edges == "none" else model.gnn_edges
    edges = [np.zeros((4, 0))]  # Their sources, targets, types and values.
    for number, kind in enumerate(kinds):
        values = _edge_values(view, present, kind)[places[sources], places[targets]]
        sent = (ranks[sources] < _SENDERS) | (kind not in (SIMILAR, PARENT))
        sent &= (sources != targets) & ~np.isnan(values)
        edges.append(np.stack([sources, targets, 0 * sources + number, values])[:, sent])
    nodes, owners, types = [inputs], [queries], [0 * queries]
    for number, kind in enumerate(kinds):
        reached, features = _sources(view, contenders, kind)
        numbers = sum(map(len, nodes)) + np.arange(len(reached))
        edges.append(np.stack([numbers, reached, 0 * reached + number, features[:, 0]]))
        nodes.append(np.pad(features, ((0, 0), (0, _NODE_WIDTH - features.shape[1]))))
        owners.append(queries[reached])
        types.append(0 * reached + number + 1)
    table = torch.from_numpy(np.hstack(edges))
    ends, edge_type, lengths = table[:2].long(), table[2].long(), table[3, :, None].float()
    x, batch, node_type = (torch.from_numpy(np.concatenate(of)) for of in (nodes, owners, types))
    if model.settings.edges == "shuffled":
        ends[0] = torch.from_numpy(fixed_chance(np.arange(len(batch)), 0).argsort())[ends[0]]
    graph = Data(x.float(), ends, lengths, batch=batch, edge_type=edge_type, node_type=node_type)
    return graph.to(model.device)


def _sources(view: View, contenders: Contenders, kind: int) -> tuple[Array, Array]:
    """For the edges from nodes that are no concepts: their contenders [e], and features [e, k]."""
    graph, nodes = view.graph, view.graph.nodes
    read = Reading.of(view, contenders) if kind == TERM else None
    if read:
        lit = read[0].lit(read[1], contenders.labels)
        return lit.targets, np.column_stack([lit.features, lit.scales[lit.targets]])
    if kind == RULE and len(view.rules):
        asked, askers = np.unique(contenders.askers, return_inverse=True)
        reached, trees = (contenders.labels[:, None] == view.rules.labels).nonzero()
        met = view.rules.met(contenders.embeddings[asked])[askers[reached], trees]
        return reached, view.rules.weights[met, None].astype(np.float32)
    links = graph.links(kind)
    rows = nodes.rows(graph.edges["source"][links])
    ends = view.positions(graph.edges["target"][links])
    chosen = np.flatnonzero((nodes["kind"][rows] != CONCEPT) & (ends >= 0))
    chosen = chosen[np.argsort(view.groups.of_concept[ends[chosen]], kind="stable")]
    groups = view.groups.of_concept[ends[chosen]]
    starts, stops = (groups.searchsorted(contenders.groups, side) for side in ("left", "right"))
    reached, chosen = np.arange(len(starts)).repeat(stops - starts), chosen[spans(starts, stops)]
    gaps = contenders.embeddings[contenders.askers[reached]] - nodes.vectors(rows[chosen])
    distances = np.log(np.vecdot(gaps, gaps) / view.groups.metric.spread + FLOOR).clip(max=4)
    weights, counts = graph.edges["weight"][links[chosen]], nodes["count"][rows[chosen]]
    return reached, np.column_stack([weights, np.log1p(counts), distances])


def _edge_values(view: View, present: Array, kind: int) -> Array:
    """The edges' values [p, p] between the groups that are `present`, with NaN for no edge."""
    groups, edges = view.groups, view.graph.edges
    if kind == SIMILAR:
        centres = groups.metric.whiten(groups.offsets[present])
        return np.asarray(np.log(squared_distances(centres, centres) + FLOOR).clip(max=4))
    if kind == PARENT:  # Minus the number of ancestors that two labels share.
        lineage = view.knowledge.lineage[view.knowledge.positions(groups.labels[present])]
        shared = lineage @ lineage.T
        return np.where(shared > 0, -shared, np.nan)
    rows, table = view.graph.links(kind), np.full((len(groups) + 1,) * 2, np.nan)
    owners = np.append(groups.of_concept, -1)
    ends = (owners[view.positions(edges[end][rows])] for end in ("source", "target"))
    np.fmax.at(table, tuple(ends), edges["weight"][rows])
    return np.asarray(table[np.ix_(present, present)])
