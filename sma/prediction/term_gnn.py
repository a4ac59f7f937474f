"""The built-in GNN, which learns what the edges from a query's terms should send."""

import warnings

import numpy as np
import torch
from torch import Tensor, nn

from sma.prediction.reading import EDGE_FEATURES, LABEL_FEATURES, Lit
from sma.storage.state import Array

with warnings.catch_warnings():  # Importing it trips torch's warning against TorchScript.
    warnings.filterwarnings("ignore", ".*torch.jit.script")
    from torch_geometric.nn import MessagePassing
    from torch_geometric.utils import scatter

_HIDDEN, _DECAY = 8, 0.3
_SCALES = [1 / 3, 1 / 2, 3, 1 / 3, 1 / 3, 3, 1, 1, 1]  # They bring each feature to about 1.


class TermGNN(MessagePassing):  # type: ignore[misc]
    """For a contender c of a query with k known terms, and the edges e from those into c:

        score(c) = sum_e f(e) / sqrt(k) + max_e g(e) + sqrt(k) u . label(c)

    The messages f and g come from one small network of an edge's counts. The sum weighs all the
    terms, and the maximum lets a single telling one decide. The last part stands for the edges that
    c lacks. No weight belongs to any one term or label, so they serve those that come later.

    Args:
        weights: All its parameters in one array, or an empty one for a GNN that adds nothing yet.
    """

    def __init__(self, weights: Array) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            self.hidden, self.sent = nn.Linear(EDGE_FEATURES, _HIDDEN), nn.Linear(_HIDDEN, 2)
            self.lacking = nn.Linear(LABEL_FEATURES, 1, bias=False)
        for weight in (*self.sent.parameters(), self.lacking.weight):
            nn.init.zeros_(weight)
        if len(weights):
            nn.utils.vector_to_parameters(torch.tensor(weights).float(), self.parameters())

    def forward(self, targets: Tensor, features: Tensor, scales: Tensor, labels: Tensor) -> Tensor:
        """Scores [n], for the tensors of a `Lit`. Each edge has a term's node of its own."""
        edge_index = torch.stack([torch.arange(len(targets)), targets])
        size = len(targets), len(scales)
        total, strongest = self.propagate(edge_index, size=size, features=features)
        lacking = self.lacking(labels)[:, 0] * (scales > 0) / scales.clamp(min=1e-3) / 4
        return total * scales + strongest + lacking  # type: ignore[no-any-return]

    def message(self, features: Tensor) -> Tensor:
        """[2, e]. With edges along the rows, these narrow products are several times as quick."""
        weight = self.hidden.weight * torch.tensor(_SCALES)
        hidden = torch.addmm(self.hidden.bias[:, None], weight, features.T).relu_()
        return torch.addmm(self.sent.bias[:, None], self.sent.weight, hidden)

    def aggregate(self, inputs: Tensor, index: Tensor, dim_size: int) -> Tensor:
        sums = scatter(inputs[0], index, dim_size=dim_size)
        return torch.stack([sums, scatter(inputs[1], index, dim_size=dim_size, reduce="max")])

    @torch.no_grad()
    def scores(self, lit: Lit) -> Array:
        return np.asarray(self(*tensors(lit)))

    @property
    def weights(self) -> Array:
        return np.asarray(nn.utils.parameters_to_vector(self.parameters()).detach().half())


def tensors(lit: Lit) -> list[Tensor]:
    return list(map(torch.from_numpy, (lit.targets, lit.features, lit.scales, lit.label_features)))


def trained(weights: Array, batches: list[tuple[Lit, Array]], steps: int, rate: float) -> Array:
    """The `weights` after some steps of Adam, on batches of q questions with c contenders each.

    The first of a question's contenders is right. Beside each `Lit` are their other logits [q, c].
    """
    gnn = TermGNN(weights)
    optimiser = torch.optim.AdamW(gnn.parameters(), rate, weight_decay=_DECAY, fused=True)
    with torch.enable_grad():
        for step in range(steps):
            lit, others = batches[step % len(batches)]
            scores = torch.from_numpy(others) + gnn(*tensors(lit)).view(others.shape)
            optimiser.param_groups[0]["lr"] = rate * (1 - step / steps)
            optimiser.zero_grad()
            scores.log_softmax(1)[:, 0].mean().neg().backward()
            optimiser.step()
    return gnn.weights
