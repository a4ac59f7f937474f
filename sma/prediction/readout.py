"""The built-in readout: the graph shortlists labels, and a GNN weighs all evidence for those."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sma._utils.plugins import Registry
from sma.prediction.columns import GRAPH_COLUMNS, KINDS, NAMES, beliefs, scales
from sma.prediction.evidence import Labels
from sma.prediction.gnn import Data
from sma.prediction.mix import Mix
from sma.prediction.rivals import rival_edges
from sma.prediction.settings import EPISODE_KINDS
from sma.prediction.view import View
from sma.storage.state import Array

_CELLS = 2**18  # Queries times labels at once: few enough to stay in the CPU's cache.
_PAIRS = 2**23  # Contenders times the width at once.
# How far a query is from a label also counts by itself, whatever the rivals.
_ABSOLUTE = [NAMES.index("nearest concept"), NAMES.index("nearest 3")]


class Shortlist(NamedTuple):
    """The graph's best labels [m, k] for each query, the best first, with their nearest concepts.

    `evidence` is [m, k, 6]. `chances` are the graph's probabilities, and `contending` marks the
    labels that are in a close call.
    """

    labels: Tensor
    homes: Tensor
    evidence: Tensor
    chances: Tensor
    contending: Tensor


class Learned(nn.Module):
    """Two learned steps give the probabilities. The rule `replay` trains both.

    The `gate` mixes the graph's evidence for every label. If several labels are left with a fair
    chance, they share out what they have by the `mix` of all evidence, as corrected by the GNN.
    """

    def __init__(self, sharpness: float) -> None:
        super().__init__()
        self.gate, self.mix = map(Mix, beliefs(sharpness))

    def forward(self, view: View, embeddings: Array) -> Tensor:
        """Probabilities [m, concepts]. A label's goes to its nearest concept."""
        queries = view.labels.centred(embeddings)
        if not view.labels.practice.any():
            return view.centres.chances(queries)
        chances = self._chances(view, queries)
        return (
            chances if view.labels.practice.min() == 1 else view.centres.blended(queries, chances)
        )

    def _chances(self, view: View, queries: Tensor) -> Tensor:
        labels, frequencies = view.labels, log_frequencies(view.labels)
        listed = self.shortlist(labels, queries, frequencies)
        chances, contending = listed.chances, listed.contending
        if contending.any():
            evidence = self.evidence(labels, queries, listed)
            scores = self.scores(view, labels, listed, evidence)
            logits = (
                spread_out(scores, contending) + (frequencies + labels.readiness)[listed.labels]
            )
            shares = logits.softmax(1) * (chances * contending).sum(1, True)
            chances = torch.where(contending, shares, chances)
        # What the graph gave to labels off the list goes to all alike, so that none is impossible.
        rest = (1 - chances.sum(1, True)).relu() / len(view.concepts)
        return rest.repeat(1, len(view.concepts)).scatter_add_(1, listed.homes, chances)

    def shortlist(self, labels: Labels, queries: Tensor, frequencies: Tensor) -> Shortlist:
        settings, parts = labels.model.settings, []
        for chunk in queries.split(max(_CELLS // len(labels), 1)):
            evidence, homes = labels.graph_evidence(chunk)
            logits = torch.tensordot(self.gate.weights, evidence, 1).add_(labels.readiness)
            scores, best = logits.topk(min(settings.shortlist, len(labels)))
            close = (scores - scores[:, :1]).exp() > settings.least_odds
            chances = (logits + frequencies).softmax(1).gather(1, best)
            own = evidence.gather(2, best.expand(GRAPH_COLUMNS, -1, -1)).permute(1, 2, 0)
            contending = close & close[:, 1:2].any(1, True)
            parts.append((best, homes.gather(1, best), own, chances, contending))
        return Shortlist(*map(torch.cat, zip(*parts, strict=True)))

    def evidence(self, labels: Labels, queries: Tensor, listed: Shortlist) -> Tensor:
        """[contenders, 14]. A kind of evidence that is not in use is zero."""
        kinds, contending = labels.model.kinds, listed.contending
        evidence = F.pad(listed.evidence[contending], (0, len(KINDS) - GRAPH_COLUMNS))
        pairs = evidence, contending.nonzero()[:, 0], listed.labels[contending]
        if "description" in kinds and labels.knowledge.described.any():
            evidence[:, -1] = labels.description_evidence(queries, *pairs[1:])
        if kinds.intersection(EPISODE_KINDS):
            chunks = (whole.split(max(_PAIRS // queries.shape[1], 1)) for whole in pairs)
            for own, askers, names in zip(*chunks, strict=True):
                own[:, GRAPH_COLUMNS:-1] = labels.episode_evidence(queries, askers, names)
        return evidence * evidence.new_tensor([kind in kinds for kind in KINDS])

    def scores(self, view: View, labels: Labels, listed: Shortlist, evidence: Tensor) -> Tensor:
        """The contenders' logits."""
        linear: Tensor = self.mix(evidence)
        if labels.model.settings.gnn:
            return linear.add(labels.model.gnn(self.rivals(view, labels, listed, evidence)))
        return linear

    def rivals(self, view: View, labels: Labels, listed: Shortlist, evidence: Tensor) -> Data:
        """What the GNN is given: a node's evidence is set against what the mix expects."""
        contending = listed.contending[listed.contending[:, 0]]
        askers, names = contending.nonzero()[:, 0], listed.labels[listed.contending]
        scaled = evidence * evidence.new_tensor(scales(labels.model.sharpness))
        logs = spread_out(self.mix(evidence), contending).log_softmax(1)[contending][:, None]
        expected = scaled.new_zeros(len(contending), len(KINDS))
        expected.index_add_(0, askers, logs.exp() * scaled)
        relative = torch.cat([scaled - expected[askers], logs], 1)
        squashed = relative.sign() * (relative.abs() / 2).log1p()
        x = torch.cat([squashed, evidence[:, _ABSOLUTE].clamp(-4, 4)], 1)
        return Data(x=x, batch=askers, **rival_edges(view.graph, labels, contending, names))


def spread_out(values: Tensor, contending: Tensor, missing: float = -torch.inf) -> Tensor:
    """The contenders' `values` [n, ...] in their places [m, k, ...] on the shortlists."""
    table = values.new_full((*contending.shape, *values.shape[1:]), missing)
    table[contending] = values
    return table


def log_frequencies(labels: Labels) -> Tensor:
    """[labels]: how common each is."""
    return labels.log_frequencies(labels.names, labels.counts)


READOUTS = Registry("readout", {"learned": Learned}, ("width", "sharpness"))
