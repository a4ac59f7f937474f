"""What must hold of a memory, whatever its parts, and a small awkward stream to try that on."""

import math
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from sma._utils.settings import fill
from sma.memory.classifier import Classifier, new_classifier, standardised
from sma.memory.settings import MemorySettings
from sma.storage.labels import Vocabulary
from sma.storage.state import Array, State, part, state_bytes

SHAPE, LABELS = (16,), 6


def check_stream(
    kind: str, settings: dict[str, Any], shape: tuple[int, ...] = SHAPE, trained: bool = False
) -> None:
    """Teach a memory with these `settings`, under a budget that forces forgetting.

    If the part is to be `trained`, any weights that it has must change.
    """
    config = fill(MemorySettings, settings | {"period": 50})
    untaught = _new_engine(shape, None, config)
    budget = untaught.weights.reserved + 4600 + 80 * math.prod(shape) + 40 * untaught.model.width
    engine, pinned = _new_engine(shape, budget, config), np.zeros(0, dtype=np.int64)
    for points, labels, pin in batches(shape):
        twin = _new_engine(shape, budget, config, deepcopy(engine.state()))
        for each in (twin, engine):
            ids = each.observe(standardised(each, points), labels, None, pin)
            each.end_batch(each.bank.last_id + 1 - len(ids))
            each.consolidate()
        pinned = np.concatenate([pinned, ids]) if pin else pinned
        _check_state(kind, engine, pinned)
        expect(
            kind,
            equal(engine.state(), twin.state()),
            "a restored memory goes on as the original does: keep state in context.state or in a "
            "module's weights, and draw randomness from context.random",
        )
        _check_prediction(kind, engine, twin)
    if trained and any(own.requires_grad for own in engine.model.parts[kind].parameters()):
        before, after = (part(each.weights.state(), kind) for each in (untaught, engine))
        expect(kind, not equal(before, after), "training changes its weights")


def _new_engine(
    shape: tuple[int, ...], budget: int | None, settings: MemorySettings, state: State | None = None
) -> Classifier:
    engine = new_classifier(shape, budget, settings, state=state)
    engine.vocabulary = Vocabulary(range(LABELS))
    return engine


def batches(shape: tuple[int, ...]) -> Iterator[tuple[Array, Array, bool]]:
    """Nothing, one unlabelled episode, one labelled, then labels that come, recur and are wrong."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(LABELS + 1, *shape))
    tasks = [[1, 2] * 60, [3, 4] * 60, [], [0, 1, 5, 6] * 60, [2, 6] * 100]
    for task in [[], [0], [1], *tasks]:
        labels = np.array(task, dtype=np.int64)
        points = centres[labels] + 0.4 * random.normal(size=(len(labels), *shape))
        labels[9::10] = labels[8::10][: len(labels[9::10])]
        yield points.astype(np.float32), labels, False
        if len(task) > 1:
            yield points[:2].astype(np.float32), labels[1::-1], True


def _check_state(kind: str, engine: Classifier, pinned: Array) -> None:
    bank, graph, state = engine.bank, engine.graph, engine.state()
    nodes, rows = graph.nodes, np.flatnonzero(engine.bank["concept"])
    expect(kind, engine.nbytes == state_bytes(state) <= engine.budget, "the state fits the budget")
    expect(kind, all(np.isfinite(array).all() for array in state.values()), "the state is finite")
    expect(kind, np.isin(pinned, bank["id"]).all(), "pinned episodes stay")
    expect(kind, np.isin(bank["concept"][rows], nodes["id"]).all(), "an episode's concept exists")
    homes = nodes.rows(bank["concept"][rows])
    expect(kind, (nodes["label"][homes] == bank["label"][rows]).all(), "it has its concept's label")
    expect(kind, (nodes["count"][graph.concept_rows] > 0).all(), "a concept has a count")
    ends = np.concatenate([graph.edges["source"], graph.edges["target"]])
    expect(kind, np.isin(ends, nodes["id"]).all(), "an edge joins nodes that exist")


def _check_prediction(kind: str, engine: Classifier, twin: Classifier) -> None:
    before = engine.state()
    queries = np.random.default_rng(1).standard_normal((16, *engine.shape), dtype=np.float32)
    ours, theirs = (
        c.view.label_probabilities(c.model.embed(queries), LABELS) for c in (engine, twin)
    )
    totals = ours.sum(axis=1)
    expect(kind, np.allclose(totals, bool(len(engine.view.concepts)), atol=1e-3), "it can predict")
    expect(kind, np.allclose(ours, theirs, atol=1e-5), "a restored memory predicts the same")
    expect(kind, equal(before, engine.state()), "prediction changes nothing")


def equal(left: State, right: State) -> bool:
    return left.keys() == right.keys() and all(np.array_equal(left[k], right[k]) for k in left)


def expect(kind: str, holds: object, invariant: str) -> None:
    if not holds:
        raise AssertionError(f"The {kind} breaks this invariant: {invariant}.")
