"""Concepts get edges, and episodes learn how surprising they are."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from sma._utils.arrays import rank_in_group, smallest, squared_distances
from sma.consolidation.context import Context
from sma.prediction.groups import FLOOR
from sma.semantic.concepts import Concepts
from sma.semantic.graph import CONFUSED, CONFUSIONS, SIMILAR, SemanticGraph
from sma.storage.state import Array

STRAY = 225  # The surprise, out of 255, of an episode whose label is probably wrong.

# Labels are taken to be noisy if this share of about so many of the latest episodes are strays.
_NOISY, _LATELY = 0.04, 1024
_GROWTH = 0.25
_HEAVIEST = 2048  # An edge's weight has 16 bits.
_SHARPNESS = 6  # It is lower than the readout's, to tell easy episodes from very easy ones.


@dataclass
class Link:
    """Join new concepts and their neighbours to their nearest, and all as the stream grows."""

    def __call__(self, context: Context) -> None:
        graph, linked = context.graph, context.graph.edges["target"][context.graph.links(SIMILAR)]
        new = np.union1d(np.setdiff1d(context.changed, linked), context.revisit)
        if context.requested or context.has_grown(_GROWTH):
            _link(graph, Concepts.of(graph), graph.nodes["id"][graph.labelled_rows])
        elif len(new):
            _link(graph, concepts := Concepts.of(graph), new)
            _link(graph, concepts, graph.neighbours(new, SIMILAR))


def _link(graph: SemanticGraph, concepts: Concepts, ids: Array) -> None:
    """Renew the *similar* edges into the concepts with these ids."""
    graph.edges.remove(graph.links(SIMILAR, ids))
    for start in range(0, len(ids), 256):
        places = concepts.ids.searchsorted(ids[start : start + 256])
        gaps = _distances(concepts, concepts.vectors[places])
        gaps[np.arange(len(places)), places] = np.inf
        nearest = smallest(gaps, min(graph.settings.neighbours, len(concepts) - 1))
        lengths = np.minimum(np.take_along_axis(gaps, nearest, axis=1).ravel(), _HEAVIEST)
        targets = concepts.ids[places].repeat(nearest.shape[1])
        graph.connect(SIMILAR, concepts.ids[nearest.ravel()], targets, lengths)


@dataclass
class Appraise:
    """Score the surprise of new episodes, and join their concepts to those they are mistaken for.

    With r the squared distance to the nearest concept of its own label over that to the nearest of
    another, an episode's surprise is r^6 / (1 + r^6). So above a half, it is taken for the other.
    Beyond r = 1.4 it is a stray, but only if strays have been common lately: in a stream whose
    labels are sound, it is just a hard example.
    """

    def __call__(self, context: Context) -> None:
        bank, graph, rows = context.bank, context.graph, context.bank.pending
        if not len(rows := rows[(bank["concept"][rows] > 0) & (bank["label"][rows] > 0)]):
            return
        concepts = Concepts.of(graph)
        distances = _distances(concepts, bank.embeddings(rows))
        wrong = bank["label"][rows, None] != concepts.labels
        own, other = (np.where(side, distances, np.inf).min(axis=1) for side in (~wrong, wrong))
        odds = _SHARPNESS * (np.log(own + FLOOR) - np.log(other + FLOOR))
        surprises, (share,) = np.rint(255 * expit(odds)), context.state.get("strays", [0])
        share += (np.mean(surprises >= STRAY) - share) * len(rows) / (len(rows) + _LATELY)
        context.state["strays"] = np.array([share], np.float32)
        bank.set(rows, surprise=surprises if share > _NOISY else surprises.clip(max=STRAY - 1))

        taken_for = distances.argmin(axis=1)
        errors = wrong[np.arange(len(rows)), taken_for]
        homes, span = bank["concept"][rows[errors]], graph.nodes.last_id + 1
        old, edges = graph.links(CONFUSED, homes), graph.edges
        pairs = edges["target"][old] * span + edges["source"][old]
        pairs = np.append(pairs, homes * span + concepts.ids[taken_for[errors]])
        pairs, which = np.unique(pairs, return_inverse=True)
        times = np.bincount(which, np.append(edges["weight"][old], np.ones(len(homes))))
        order = np.argsort(-times, kind="stable")
        kept = order[rank_in_group(pairs[order] // span) < CONFUSIONS]
        edges.remove(old)
        graph.connect(
            CONFUSED, pairs[kept] % span, pairs[kept] // span, times[kept].clip(0, _HEAVIEST)
        )


def _distances(concepts: Concepts, points: Array) -> Array:
    """Squared and Euclidean [m, concepts], in spreads."""
    distances = squared_distances(points - points[0], concepts.vectors - points[0])
    distances /= np.float32(concepts.covariance.spread or 1)
    return distances
