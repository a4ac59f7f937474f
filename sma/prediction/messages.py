"""The messages that a query's terms and rules send along the graph's edges to its contenders."""

import numpy as np

from sma.prediction.reading import Reading
from sma.prediction.view import View
from sma.storage.state import Array

_PLENTY = 0.4  # What a term sends on average, for a factor of e in its label's texts.


def term_messages(view: View, reading: Reading, askers: Array, labels: Array) -> Array:
    """[n, 2]: each contender's fixed messages, and what the GNN adds to them."""
    weights, found = view.model.message_weights, []
    for lit in reading.in_parts(askers, labels):
        learned = np.zeros(len(lit.scales))
        if len(weights):
            from sma.prediction.term_gnn import TermGNN

            learned = view.model.cached("gnn", weights.tobytes(), TermGNN, weights).scores(lit)
        found.append(np.column_stack([lit.fixed, learned]))
    return np.concatenate(found)


def evened_messages(reading: Reading, askers: Array, labels: Array) -> Array:
    """The fixed messages [n], less what a label gains just by having had many texts."""
    parts = [(lit.fixed, lit.scales) for lit in reading.in_parts(askers, labels)]
    fixed, scales = map(np.concatenate, zip(*parts, strict=True))
    plenty = np.log(reading.sizes[labels].clip(1)) * (scales > 0) / scales.clip(1e-3)
    return np.asarray(fixed - _PLENTY * plenty)


def rule_logits(view: View, embeddings: Array) -> Array:
    """[m, labels + 1], by a label's number. Each query's best is 0, as is a label with no rules."""
    logits, mined = view.rules.logits(embeddings), view.rules.counts > 0
    if view.model.settings.edges == "shuffled":
        logits[:, mined] = np.roll(logits[:, mined], 1, axis=1)
    logits = (logits - logits[:, mined].max(axis=1, keepdims=True)) * mined
    return np.pad(logits, ((0, 0), (0, max(view.label_count - len(mined), 0))))
