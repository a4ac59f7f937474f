"""The built-in readout: the graph shortlists labels, and all the evidence settles a close call."""

import math

import numpy as np

from sma._utils.arrays import as_floats, group_order, smallest, softmax
from sma._utils.errors import require
from sma._utils.plugins import Registry
from sma.prediction.mix import EPISODES, MESSAGES, filled, log_shares
from sma.prediction.reading import Lit, Reading
from sma.prediction.settings import EPISODE_KINDS
from sma.prediction.view import Contenders, Texts, View
from sma.storage.state import Array

# Odds against the best group. With the first, a rival makes a call close, and with the second it
# then contends. Messages can overturn more than a wide embedding's episodes can.
_NARROW_ODDS, _WIDE_ODDS, _MESSAGE_ODDS = (0.002, 0.002), (0.015, 0.015), (0.01, 0.003)
_TEMPER = 0.6  # Messages repeat much of what the vectors say, which counts for this beside them.
_SCARCE_RIVALS, _SCARCE_WEIGHT = 12, 0.25  # Concepts that hear terms beside centres, and how far.
_CELLS = 2**17  # Queries times concepts at once: few enough to stay in the processor's cache.


class Learned:
    """Two learned steps give the probabilities. The rule `replay` trains both.

    The model's `gate` mixes the graph's evidence for every group. If several are left with a fair
    chance, they share out what they have by the model's `mix` of all the evidence.
    """

    reads_texts = True

    def __call__(self, view: View, embeddings: Array, texts: Texts = None) -> Array:
        """Probabilities [m, concepts]. A group's goes to its nearest concept."""
        groups = view.groups
        if not groups.practice.any():
            return by_centres(view, embeddings, texts).T
        chances, contenders = shortlist(view, embeddings, texts)
        if len(contenders.askers):
            askers, places = contenders.askers, (contenders.concepts, contenders.askers)
            scores = settled(view, contenders, weighed(view, contenders))
            shares = np.exp(log_shares(scores + view.log_priors[contenders.groups], askers))
            chances[places] = shares * np.bincount(askers, chances[places])[askers]
        if groups.practice.min() == 1:
            return chances.T
        asked = view.centres.concerned(embeddings, chances)
        if len(asked):
            scarce = by_centres(view, embeddings[asked], texts and [texts[n] for n in asked])
            chances[:, asked] = view.centres.blended(scarce, chances[:, asked])
        return chances.T


def by_centres(view: View, embeddings: Array, texts: Texts) -> Array:
    """Probabilities [concepts, m] by the centres, and by terms where a scarce label is close."""
    logits = view.centres.logits(embeddings)
    if texts is None or not view.has_terms:
        return softmax(logits, axis=0)
    close = logits > logits.max(axis=0) + math.log(_MESSAGE_ODDS[1])
    asked = np.flatnonzero(close[view.centres.practice < 1].any(axis=0) & (close.sum(axis=0) > 1))
    nearest = smallest(-logits.T[asked], min(_SCARCE_RIVALS, len(logits)))
    askers, concepts = np.arange(len(asked)).repeat(nearest.shape[1]), nearest.ravel()
    reading = Reading(view, [texts[n] for n in asked.tolist()])
    labels, shares = view.concepts.labels[concepts], softmax(logits[nearest, asked[:, None]], 1)
    messages = reading.evened(askers, labels)
    messages = filled(messages, reading.sizes[labels] > 0, shares.ravel(), askers)
    # Centred, so that the other concepts' logits can stay as they are.
    messages -= np.bincount(askers, shares.ravel() * messages)[askers]
    logits[concepts, asked[askers]] += _SCARCE_WEIGHT * messages
    return softmax(logits, axis=0)


def shortlist(view: View, embeddings: Array, texts: Texts = None) -> tuple[Array, Contenders]:
    """The gate's probabilities [concepts, m], and the close calls that it leaves."""
    groups, most, calls = view.groups, view.model.settings.shortlist, []
    chances = np.zeros((len(view.concepts), len(embeddings)), np.float32)
    readiness, prior = np.log(np.maximum(groups.practice, 1e-20))[:, None], view.log_priors[:, None]
    step = max(_CELLS // len(view.concepts), 16)
    ruled = _rule_logits(view, embeddings) if len(view.rules) else None
    odds = _MESSAGE_ODDS if ruled is not None or (texts and view.has_terms) else _WIDE_ODDS
    odds = _NARROW_ODDS if view.model.pools_concepts else odds
    for start in range(0, len(embeddings), step):
        queries = groups.centred(embeddings[start : start + step])
        logits, homes = groups.gate(queries, view.model.gate.weights)
        shares = softmax(logits + prior, axis=0)
        if view.model.pools_concepts:
            chances[homes, start + np.arange(len(queries))] = shares
        else:
            chances[:, start : start + step] = shares

        if ruled is not None:  # The gate is linear, and may overlook what the rules know.
            backed = np.where(view.rule_practice > 0, ruled[start : start + step], -np.inf)
            logits = np.maximum(logits - logits.max(axis=0), backed.T[groups.labels])
        logits += readiness  # How common a label is may decide a close call, but not avoid one.
        best = logits.max(axis=0)
        unsure = np.flatnonzero(np.count_nonzero(logits >= best + math.log(odds[0]), axis=0) > 1)
        logits, least = logits[:, unsure], best[unsure] + math.log(odds[1])
        crowded = np.flatnonzero(np.count_nonzero(logits >= least, axis=0) > most)
        if len(crowded):
            least[crowded] = np.partition(logits.T[crowded], -most)[:, -most]
        close, askers = ((logits >= least) & (most > 1)).nonzero()
        homes = homes[close, unsure[askers]]
        evidence = groups.evidence(queries[unsure], askers, close, homes)
        calls.append((start + unsure[askers], homes, close, evidence))
    askers, homes, close, evidence = map(np.concatenate, zip(*calls, strict=True))
    labels = groups.labels[close]
    by_rules = np.zeros(len(close)) if ruled is None else ruled[askers, labels]
    contenders = Contenders(embeddings, askers, labels, homes, close, evidence, texts, by_rules)
    return chances, contenders.at(group_order(close))


def _rule_logits(view: View, embeddings: Array) -> Array:
    """Logits [m, labels + 1] by the rules. Each query's best is 0, as is a label with no rules."""
    logits, mined = view.rules.logits(embeddings), view.rules.counts > 0
    if view.model.settings.edges == "shuffled":
        logits[:, mined] = np.roll(logits[:, mined], 1, axis=1)
    logits = (logits - logits[:, mined].max(axis=1, keepdims=True)) * mined
    return np.pad(logits, ((0, 0), (0, max(view.label_count - len(mined), 0))))


def weighed(view: View, contenders: Contenders) -> Array:
    """All the evidence [n, k], in the mix's columns. A kind that is not in use is zero."""
    model, askers, size = view.model, contenders.askers, len(contenders.askers)
    episodes = np.zeros((size, len(EPISODES)), np.float32)
    if model.kinds.intersection(EPISODE_KINDS):
        episodes = view.episodes.evidence(contenders.embeddings, askers, contenders.groups)
    vectors = np.hstack([contenders.graph_evidence, episodes])
    columns = list(_with_messages(view, contenders, vectors))
    for name, measure in model.evidence.items():
        values = as_floats(measure(view, contenders))
        valid = values.shape == (size,) and np.isfinite(values).all()
        require(valid, f"The evidence {name} must give a finite number for each contender.")
        columns.append(values[:, None])
    in_use = np.array([kind in model.kinds for kind in model.mix.kinds], np.float32)
    return np.concatenate(columns, axis=1, dtype=np.float32) * in_use


def _with_messages(view: View, contenders: Contenders, vectors: Array) -> tuple[Array, Array]:
    """The evidence of the `vectors`, tempered where a query sends messages; and those [n, 3]."""
    askers, labels = contenders.askers, contenders.labels
    messages, practice = np.zeros((2, len(MESSAGES), len(askers)), np.float32)
    read = Reading.of(view, contenders)
    if read:
        reading, texts = read
        messages[:2] = np.hstack([_sent(view, lit) for lit in reading.in_parts(texts, labels)])
        practice[:2] = 1 - 1 / (1 + reading.sizes[labels]) ** 2
    if len(view.rules):
        messages[2], practice[2] = contenders.rule_logits, view.rule_practice[labels]
    if not messages.any():
        return vectors, messages.T
    heard = np.bincount(askers, messages.any(axis=0))[askers, None] > 0
    vectors = np.where(heard, np.float32(_TEMPER) * vectors, vectors)
    shares = np.exp(log_shares(vectors @ view.model.mix.weights[: vectors.shape[1]], askers))
    pairs = zip(messages, practice, strict=True)
    return vectors, np.column_stack([filled(*pair, shares, askers) for pair in pairs])


def _sent(view: View, lit: Lit) -> Array:
    """[2, n]: each contender's fixed messages from terms, and what the built-in GNN adds."""
    weights, learned = view.model.message_weights, np.zeros(len(lit.scales))
    if len(weights):
        from sma.prediction.term_gnn import TermGNN

        learned = view.model.cached("gnn", weights.tobytes(), TermGNN, weights).scores(lit)
    return np.stack([lit.fixed, learned])


def settled(view: View, contenders: Contenders, evidence: Array) -> Array:
    """The contenders' logits [n]."""
    scores = evidence @ view.model.mix.weights
    if view.model.gnn is None or not view.model.settings.gnn:
        return np.asarray(scores)
    from sma.prediction.gnn import corrections

    return np.asarray(scores + corrections(view, contenders, evidence))


def reasons(view: View, query: Array, texts: Texts) -> tuple[dict[str, Array], Array]:
    """The logits [g] of each kind of evidence for one query [1, d], and the groups heard."""
    model, groups = view.model, view.groups
    contenders, heard = shortlist(view, query, texts)[1], np.arange(len(groups))
    mix, evidence = model.gate, groups.gate_evidence(groups.centred(query))[:, :, 0].T
    logits = {kind: np.zeros(len(groups)) for kind in [*model.mix.kinds, "gnn"]}
    if len(contenders.groups):
        mix, evidence, heard = model.mix, weighed(view, contenders), contenders.groups
        logits["gnn"][heard] = settled(view, contenders, evidence) - evidence @ mix.weights
    for kind, column in zip(mix.kinds, (evidence * mix.weights).T, strict=True):
        logits[kind][heard] += column
    sends = {"terms": texts and view.has_terms, "rules": view.rules, "gnn": model.gnn is not None}
    logits = {kind: logits[kind] for kind in logits if sends.get(kind, True)}
    return logits | {"frequency": np.log(np.bincount(groups.of_concept, view.frequencies))}, heard


READOUTS = Registry("readout", {"learned": Learned}, ("width", "sharpness"))
EVIDENCE = Registry("evidence", {}, ("width",))
GNNS = Registry("gnn", {}, ("in_channels", "out_channels"), factories=True)
