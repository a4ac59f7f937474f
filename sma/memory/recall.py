"""Asking a memory what is like a query, why it has its label, and what fits no label at all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.special import bdtrc

from sma._utils.arrays import group_order, smallest, squared_distances
from sma._utils.errors import require
from sma.consolidation.quiz import askable, folds
from sma.episodic.bank import REPLACED, EpisodicBank
from sma.memory.backend import Kind
from sma.memory.editing import descriptions_of, parents_of
from sma.memory.readable import deciding_rules, deciding_terms
from sma.prediction.mix import EPISODES
from sma.prediction.reading import Reading
from sma.prediction.readout import Learned, reasons
from sma.prediction.view import Texts, View
from sma.semantic.graph import SIMILAR
from sma.storage.state import Array, Label
from sma.storage.table import CHUNK

Nearest = Iterator[tuple[Array, Array]]  # For each query, rows of the bank and their distances.

_UNLIKELY = 0.001  # A label or a concept with less chance is passed over.
_INDEXED: WeakKeyDictionary[View, tuple[Array, Any]] = WeakKeyDictionary()
_TOO_FEW = "To tell what fits no label, the memory must hold two or more episodes of some label."
_QUESTIONS, _RIVALS, _CHUNK = 1024, 4, 1024
_MESSAGE = 0.25  # How far a text's mean message counts against its log distance.
_TELLING = [[*EPISODES].index(name) for name in ("nearest 3", "unexplained")]
_LOOKED_AT, _CLUSTERED = 32768, 4096  # The latest unlabelled episodes, and strangers among them.
_REACH = 2.5  # Squared distance in spreads. Two examples of one concept are 2 apart on average.
_SLACK = 8  # Over the width, since in few dimensions such distances vary more.
_SHARE = 0.1  # Of the inputs that do fit a label, how many pass for strangers in a discovery.
_LEVEL = 0.02  # Of the test that a cluster is only the fringe of a concept.


@dataclass(frozen=True)
class Episode:
    """A stored episode.

    Attributes:
        id: What `observe` gave it, and `erase` takes.
        label: Its label, or None if it was given none.
        text: Its text, or None if the input was numbers or an image.
        distance: The squared Euclidean distance from the query's embedding. If the two lie in
            different spaces, as a text and an image do, the probability that their labels differ.
        examples: Over 1 if it is a *gist*: the mean of so many examples, which has no text.
        inferred: The label that consolidation has guessed for it, if it was given none.
        set_aside: Whether later examples contradict it, so that it counts in no prediction.
    """

    id: int
    label: Label | None
    text: str | None
    distance: float
    examples: int = 1
    inferred: Label | None = None
    set_aside: bool = False


@dataclass(frozen=True)
class Evidence:
    """A concept behind a prediction.

    Attributes:
        label: The concept's label.
        probability: The probability that the query is of this concept.
        node: Its id in the graph, or None before its first consolidation.
        examples: How many examples it was built from, forgotten ones included.
        neighbours: The other labels whose concepts have edges into it.
        episodes: Those of its episodes that lie nearest the query.
        reasons: The logits that each kind of evidence gave the label over its best rival. It is
            empty for a label that was not in the running, and with a readout of your own.
        description: The label's description, if it was given as a text.
        parents: The label's parent, then that one's, and so on.
        terms: The words of the query that most favour the label over that rival, with their logits.
        rules: Likewise, the rules that the query's columns meet.
    """

    label: Label
    probability: float
    node: int | None
    examples: int
    neighbours: list[Label]
    episodes: list[Episode]
    reasons: dict[str, float] = field(default_factory=dict)
    description: str | None = None
    parents: list[Label] = field(default_factory=list)
    terms: dict[str, float] = field(default_factory=dict)
    rules: dict[str, float] = field(default_factory=dict)

    @property
    def decided_by(self) -> str | None:
        """The kind of evidence that did most to put the label ahead of its rival, or behind."""
        sign = np.sign(sum(self.reasons.values()))
        return max(self.reasons, key=lambda kind: sign * self.reasons[kind]) if sign else None


def episodes_at(kind: Kind, rows: Array, distances: Array) -> list[Episode]:
    bank, names, episodes = kind.engine.bank, kind.engine.names, []
    guesses = kind.engine.graph.inferred_labels(bank["inferred"][rows])
    for row, distance, guess in zip(rows, distances.tolist(), guesses, strict=True):
        number, label, text = kind.base + int(bank["id"][row]), bank["label"][row], bank.text(row)
        count, aside = 1 + int(bank["merged"][row]), bool(bank["aside"][row])
        episodes.append(Episode(number, names[label], text, distance, count, names[guess], aside))
    return episodes


def nearest(source: Kind, target: Kind, vectors: Array, texts: Texts, k: int) -> Nearest:
    """Find `k` episodes of the `target` kind for each query of the `source` kind.

    Between two spaces, the distance is the probability that the two labels differ.
    """
    engine = target.engine
    if engine is source.engine or source.intake.shares_space(target.intake):
        yield from _search(engine.bank, engine.model.embed(vectors), k)
        return
    view, k = engine.view, min(k, int((engine.bank["aside"] == 0).sum()))
    if not k or not len(view.concepts):
        yield from repeat((np.zeros(0, np.int64), np.zeros(0)), len(vectors))
        return
    if view not in _INDEXED or _INDEXED[view][1].shape[1] != len(engine.vocabulary):
        _INDEXED[view] = _indexed(view, len(engine.vocabulary))
    rows, labels = _INDEXED[view]
    for query in chain.from_iterable(source.probabilities(vectors, texts, engine.vocabulary)):
        same = labels @ query
        best = np.flatnonzero((same >= np.partition(same, -k)[-k]) & (same > 0))
        best = best[np.argsort(-same[best], kind="stable")[:k]]
        yield rows[best], np.maximum(1 - same[best], 0)


def _search(bank: EpisodicBank, queries: Array, k: int, depth: int = 1) -> Nearest:
    """Search the bank, passing over the episodes that a correction has replaced."""
    for query, rows, distances in zip(queries, *bank.search(queries, depth * k), strict=True):
        shown = np.flatnonzero(bank["aside"][rows] != REPLACED)[:k]
        if len(shown) < k and depth * k < len(bank):
            yield from _search(bank, query[None], k, 4 * depth)
        else:
            yield rows[shown], distances[shown]


def _indexed(view: View, known: int) -> tuple[Array, Any]:
    """The rows not set aside, in the order that breaks ties, and their chances [rows, known].

    Those of an episode that was given no label are predicted. The most typical of their concepts
    come first. Gists would be, but they come last: they stand for no input that can be looked up.
    """
    bank, concepts = view.bank, view.concepts
    distances, blocks = np.full(len(bank), np.inf), []
    for rows in np.split(np.arange(len(bank)), range(CHUNK, len(bank), CHUNK)):
        points, given = bank.embeddings(rows), view.owners[rows] >= 0
        deviations = points[given] - concepts.vectors[view.owners[rows[given]]]
        distances[rows[given]] = np.square(concepts.metric.whiten(deviations)).sum(axis=1)
        chances = np.zeros((len(rows), known), np.float32)
        chances[given, bank["label"][rows[given]] - 1] = 1
        chances[~given] = view.label_probabilities(points[~given], known)
        blocks.append(sparse.csr_array(chances * (chances >= _UNLIKELY)))
    order = np.lexsort((distances, bank["merged"] > 0))
    order = order[bank["aside"][order] == 0]
    return order, sparse.vstack(blocks, format="csr")[order]


def explanations(
    kinds: Sequence[Kind], kind: Kind, inputs: Array, texts: Texts, k: int
) -> Iterator[list[Evidence]]:
    """The `k` likeliest concepts of one kind, with what any kind was told of their labels."""
    view, names, embeddings = kind.engine.view, kind.engine.names, kind.engine.model.embed(inputs)
    concepts, bank, graph = view.concepts, view.bank, view.graph
    descriptions, parents = descriptions_of(kinds), parents_of(kinds)
    probabilities = view.concept_probabilities(embeddings, texts)
    for query, text, chances in zip(embeddings, texts or repeat(None), probabilities, strict=False):
        order = np.argsort(-chances, kind="stable")
        learned, explained = isinstance(view.model.readout, Learned), []
        logits = reasons(view, query[None], None if text is None else [text]) if learned else None
        for concept in order[: max(np.count_nonzero(chances[order[:k]] >= _UNLIKELY), 1)]:
            label, node = concepts.labels[concept], concepts.ids[[concept]]
            rival = order[(concepts.labels[order] != label).argmax()]
            rows = view.episodes_of(concept)
            gaps = bank.searched_as(bank.embeddings(rows)) - bank.searched_as(query[None])
            distances = np.vecdot(gaps, gaps)
            closest = distances.argsort()[:k]
            sources = view.positions(graph.edges["source"][graph.links(SIMILAR, node)])
            linked = dict.fromkeys(concepts.labels[sources])
            line = [names[label]]
            while line[-1] in parents and parents[line[-1]] not in line:
                line.append(parents[line[-1]])
            evidence = Evidence(
                label=names[label],
                probability=float(chances[concept]),
                node=kind.base + int(node[0]) if node <= graph.nodes.last_id else None,
                examples=int(concepts.counts[concept]),
                neighbours=[names[other] for other in linked if other != label],
                episodes=episodes_at(kind, rows[closest], distances[closest]),
                reasons=_leads(view, concept, rival, chances, *logits) if logits else {},
                description=descriptions.get(names[label]),
                parents=line[1:],
                terms=deciding_terms(view, text, label, concepts.labels[rival]),
                rules=deciding_rules(kind, query, label, concepts.labels[rival]),
            )
            explained.append(evidence)
        yield explained


def _leads(
    view: View, concept: int, rival: int, chances: Array, logits: dict[str, Array], heard: Array
) -> dict[str, float]:
    """What each kind of evidence gave a concept over its rival, if its group was `heard`."""
    ours, theirs = view.groups.of_concept[[concept, rival]]
    if view.groups.practice[[ours, theirs]].min() < 1:
        # A scarce label is judged by its centre, so the lead is split as that is made up.
        lead = float(np.log(chances[concept] + 1e-30) - np.log(chances[rival] + 1e-30))
        worth = view.centres.worth[concept]
        examples, prior, inferred = (lead * worth / worth.sum()).tolist()
        told = prior * (view.concepts.labels[concept] in view.knowledge.labels)
        return {"centre": examples + prior - told, "description": told, "unlabelled": inferred}
    return {kind: float(by[ours] - by[theirs]) for kind, by in logits.items() if ours in heard}


def strangers(view: View, embeddings: Array, texts: Texts, share: float) -> Array:
    """Which inputs [n] are stranger than all but this `share` of those that fit a label."""
    norms = _norms(view)
    require(len(norms.shares), _TOO_FEW)
    limit = norms.strangeness.take(norms.shares.searchsorted(1 - share), mode="clip")
    return np.asarray(strangeness(view, embeddings, texts) > limit)


def strangeness(view: View, embeddings: Array, texts: Texts) -> Array:
    """[n]: the log squared distance, in spreads, to the label that fits an input best.

    For a text, a part of the mean message that its terms send to that label is taken off. So it is
    the stranger for each term that the graph has never met there.
    """
    scarce, scores = view.groups.practice[view.groups.of_concept] < 1, []
    for start in range(0, len(embeddings), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        distances, _, messages = _measured(view, embeddings[chunk], texts and texts[chunk])
        if scarce.any():  # They have too few episodes to tell.
            by_centres = view.centres.distances(embeddings[chunk])[scarce].min(axis=0)
            distances = np.minimum(distances, by_centres - _norms(view).advantage)
        scores.append(distances - messages)
    return np.concatenate(scores)


def _measured(view: View, queries: Array, texts: Texts) -> tuple[Array, Array, Array]:
    """The strangeness [m] by the episodes, and by the centres alone; and what terms take off it."""
    groups = view.groups
    by_centres = groups.log_distances(queries) - groups.doubts
    rivals = smallest(-groups.gate(groups.centred(queries), view.model.gate.weights)[0].T, _RIVALS)
    order = group_order(rivals.ravel())
    askers, chosen = order // rivals.shape[1], rivals.ravel()[order]
    distances = view.episodes.evidence(queries, askers, chosen)[:, _TELLING].mean(axis=1)
    messages = np.zeros_like(distances)
    if texts is not None and view.has_terms:
        reading = Reading(view, texts, view.held_labels)
        lit = reading.lit(askers, groups.labels[chosen])
        sums = np.bincount(lit.targets, lit.features[:, 0], len(askers))
        messages[:] = _MESSAGE * sums / (reading.lengths[askers] + 1)
    by_query = order.argsort().reshape(rivals.shape)
    nearest = distances[by_query].min(axis=1)
    return nearest, by_centres.min(axis=1), nearest - (distances - messages)[by_query].min(axis=1)


class _Norms(NamedTuple):
    strangeness: Array  # [q], of held-out episodes, ascending.
    shares: Array  # [q], of the episodes up to each.
    advantage: float  # By how much less strange episodes make them than their centre alone would.


def _norms(view: View) -> _Norms:
    """As in conformal prediction, a new input is taken to be one more of the questions."""

    def measure() -> _Norms:
        rows, parts = np.random.default_rng(0).permutation(askable(view))[:_QUESTIONS], []
        for without, questions, answers, rates, texts in folds(view, rows):
            weights = (without.groups.counts / rates)[answers]
            parts.append(np.vstack([*_measured(without, questions, texts), weights]))
        if not parts:
            return _Norms(rows, rows, 0.0)
        by_episodes, by_centres, messages, weights = np.hstack(parts)
        scores = by_episodes - messages
        order = np.argsort(scores, kind="stable")
        shares = weights[order].cumsum() / (weights.sum() + weights.mean())
        return _Norms(scores[order], shares, float(np.median(by_centres - by_episodes)))

    depends_on = view.bank.version, view.groups, view.graph.terms, view.model.gate.weights.tobytes()
    return view.model.cached("norms", depends_on, measure)


@dataclass(frozen=True)
class Discovery:
    """A cluster of unlabelled episodes that fits no label.

    Attributes:
        ids: All of its episodes, the most typical first.
        examples: The first few of those. Their distances are from the cluster's centre.
    """

    ids: list[int]
    examples: list[Episode]


def discoveries(kinds: list[Kind], k: int, fewest: int) -> Iterator[Discovery]:
    """Kinds that cannot tell what fits no label are skipped, unless none can."""
    asked = [kind for kind in kinds if (kind.engine.bank["label"] == 0).sum() >= fewest]
    able = [kind for kind in asked if len(askable(kind.engine.view))]
    require(able or not asked, _TOO_FEW)
    for kind in able:
        view, bank = kind.engine.view, kind.engine.bank
        rows = np.flatnonzero(bank["label"] == 0)[-_LOOKED_AT:]
        points, errors = bank.unbiased(rows)
        texts = bank.texts(rows) if bank.total("text_bytes") else None
        strange = np.flatnonzero(strangers(view, points, texts, _SHARE))[-_CLUSTERED:]
        for members in _clusters(view, points, errors, strange, fewest) if len(strange) > 1 else ():
            cluster = bank.searched_as(points[members])
            distances = np.square(cluster - cluster.mean(axis=0)).sum(1)
            order = np.argsort(distances, kind="stable")
            examples = episodes_at(kind, rows[members[order[:k]]], distances[order[:k]])
            yield Discovery(kind.ids[rows[members[order]]].tolist(), examples)


def _clusters(view: View, points: Array, errors: Array, strange: Array, fewest: int) -> list[Array]:
    """Strangers are joined, by average linkage, while they are as close as one label's examples.

    A cluster counts if it lies as far from every concept as `abstract` asks of a new one, and is
    too large to be the fringe of the nearest. What codes add to a distance is taken off.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    metric, origin, novel = view.concepts.metric, view.groups.origin, []
    whitened, centres = (metric.whiten(x - origin) for x in (points, view.concepts.vectors))
    homes = squared_distances(whitened, centres).argmin(axis=1)
    noise = errors[strange] / metric.spread
    gaps = squared_distances(whitened[strange], whitened[strange]) - noise - noise[:, None]
    tree = linkage(gaps[np.triu_indices(len(gaps), 1)].clip(0), "average")
    clusters = fcluster(tree, _REACH + _SLACK / points.shape[1], "distance")
    for cluster in np.flatnonzero(np.bincount(clusters) >= fewest):
        members = strange[clusters == cluster]
        centre = whitened[members].mean(axis=0)
        chance = np.square(whitened[members] - centre).sum() / len(members) ** 2
        (apart,) = squared_distances(centre[None], centres)
        around = len(np.union1d(members, np.flatnonzero(homes == apart.argmin())))
        fringe = bdtrc(len(members) - 1, around, _SHARE) > _LEVEL
        if apart.min() - chance > view.model.novelty and not fringe:
            novel.append(members)
    return novel
