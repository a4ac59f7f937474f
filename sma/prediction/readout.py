"""The built-in readout: the graph shortlists labels, and all the evidence settles a close call."""

import math
from dataclasses import dataclass

import numpy as np

from sma._utils.arrays import as_floats, group_order, softmax
from sma._utils.errors import require
from sma._utils.plugins import Registry
from sma.prediction.mix import EPISODES, log_shares
from sma.prediction.settings import EPISODE_KINDS
from sma.prediction.view import View
from sma.storage.state import Array

_LEAST_ODDS = 0.015, 0.002  # Against the best, with which a group contends: if wide, if narrow.
_CELLS = 2**17  # Queries times concepts at once: few enough to stay in the processor's cache.


@dataclass(frozen=True)
class Contenders:
    """The n pairs of a query and a label that are in a close call.

    Attributes:
        embeddings: All the queries [m, d].
        askers: The number [n] of each pair's query.
        labels: Its label [n], as the bank stores it.
        concepts: The position [n] in `view.concepts` of that label's concept nearest the query.
    """

    embeddings: Array
    askers: Array
    labels: Array
    concepts: Array
    groups: Array  # Ascending.
    graph_evidence: Array


class Learned:
    """Two learned steps give the probabilities. The rule `replay` trains both.

    The model's `gate` mixes the graph's evidence for every group. If several are left with a fair
    chance, they share out what they have by the model's `mix` of all the evidence.
    """

    def __call__(self, view: View, embeddings: Array) -> Array:
        """Probabilities [m, concepts]. A group's goes to its nearest concept."""
        groups = view.groups
        if not groups.practice.any():
            return view.centres.chances(embeddings).T
        chances, contenders = shortlist(view, embeddings)
        if len(contenders.askers):
            askers, places = contenders.askers, (contenders.concepts, contenders.askers)
            scores = settled(view, contenders, weighed(view, contenders))
            shares = np.exp(log_shares(scores + view.log_priors[contenders.groups], askers))
            chances[places] = shares * np.bincount(askers, chances[places])[askers]
        if groups.practice.min() < 1:
            chances = view.centres.blended(embeddings, chances)
        return chances.T


def shortlist(view: View, embeddings: Array) -> tuple[Array, Contenders]:
    """The gate's probabilities [concepts, m], and the close calls that it leaves."""
    groups, most, found = view.groups, view.model.settings.shortlist, []
    chances = np.zeros((len(view.concepts), len(embeddings)), np.float32)
    readiness, prior = np.log(np.maximum(groups.practice, 1e-20))[:, None], view.log_priors[:, None]
    step = max(_CELLS // len(view.concepts), 16)
    for start in range(0, len(embeddings), step):
        queries = groups.centred(embeddings[start : start + step])
        logits, homes = groups.gate(queries, view.model.gate.weights)
        shares, own = softmax(logits + prior, axis=0), chances[:, start : start + step]
        if view.model.pools_concepts:
            own[homes, np.arange(len(queries))] = shares
        else:
            own[:] = shares

        logits += readiness  # How common a label is may decide a close call, but not avoid one.
        least = logits.max(axis=0) + math.log(_LEAST_ODDS[view.model.pools_concepts])
        counts = np.count_nonzero(logits >= least, axis=0)
        if len(crowded := np.flatnonzero(counts > most)):
            least[crowded] = np.partition(logits.T[crowded], -most)[:, -most]
        unsure = np.flatnonzero(np.minimum(counts, most) > 1)
        close, askers = (logits >= least)[:, unsure].nonzero()
        homes = homes[close, unsure[askers]]
        evidence = groups.evidence(queries[unsure], askers, close, homes)
        found.append((start + unsure[askers], homes, close, evidence))
    askers, homes, close, evidence = map(np.concatenate, zip(*found, strict=True))
    order = group_order(close)
    pairs = askers[order], groups.labels[close[order]], homes[order], close[order], evidence[order]
    return chances, Contenders(embeddings, *pairs)


def weighed(view: View, contenders: Contenders) -> Array:
    """All the evidence [n, k], in the mix's columns. A kind that is not in use is zero."""
    model, size = view.model, len(contenders.askers)
    if model.kinds.intersection(EPISODE_KINDS):
        episodes = view.episodes.evidence(
            contenders.embeddings, contenders.askers, contenders.groups
        )
    else:
        episodes = np.zeros((size, len(EPISODES)), np.float32)
    columns = [contenders.graph_evidence, episodes]
    for name, measure in model.evidence.items():
        values = as_floats(measure(view, contenders))
        valid = values.shape == (size,) and np.isfinite(values).all()
        require(valid, f"The evidence {name} must give a finite number for each contender.")
        columns.append(values[:, None])
    in_use = np.array([kind in model.kinds for kind in model.mix.kinds], np.float32)
    return np.concatenate(columns, axis=1, dtype=np.float32) * in_use


def settled(view: View, contenders: Contenders, evidence: Array) -> Array:
    """The contenders' logits [n]."""
    scores = evidence @ view.model.mix.weights
    if view.model.gnn is None or not view.model.settings.gnn:
        return np.asarray(scores)
    from sma.prediction.gnn import corrections

    return np.asarray(scores + corrections(view, contenders.askers, contenders.groups, evidence))


def reasons(view: View, query: Array) -> tuple[dict[str, Array], Array]:
    """The logits [g] of each kind of evidence for one query [1, d], and the groups heard."""
    model, groups = view.model, view.groups
    contenders, heard = shortlist(view, query)[1], np.arange(len(groups))
    mix, evidence = model.gate, groups.gate_evidence(groups.centred(query))[:, :, 0].T
    logits = {
        kind: np.zeros(len(groups)) for kind in model.mix.kinds + ["gnn"] * (model.gnn is not None)
    }
    if len(contenders.groups):
        mix, evidence, heard = model.mix, weighed(view, contenders), contenders.groups
        if model.gnn is not None:
            logits["gnn"][heard] = settled(view, contenders, evidence) - evidence @ mix.weights
    for kind, column in zip(mix.kinds, (evidence * mix.weights).T, strict=True):
        logits[kind][heard] += column
    return logits | {"frequency": np.log(np.bincount(groups.of_concept, view.frequencies))}, heard


READOUTS = Registry("readout", {"learned": Learned}, ("width", "sharpness"))
EVIDENCE = Registry("evidence", {}, ("width",))
GNNS = Registry("gnn", {}, ("in_channels", "out_channels"), factories=True)
