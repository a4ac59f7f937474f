"""Checks for parts of your own, to call from your tests.

Each raises `AssertionError`, naming the invariant, if the part breaks one. A part is given as
anywhere else: as `file.py:Name`, `module:Name`, the name of an entry point, or an object. Any
keywords are its settings.
"""

import math
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from sma._utils.names import name_of, short_name
from sma._utils.settings import fill
from sma.benchmarks import StreamSettings, build_stream
from sma.encoders.intake import Intake
from sma.evaluation.config import learner_type
from sma.learners import Setup
from sma.memory.classifier import Classifier, standardised
from sma.memory.settings import MemorySettings
from sma.storage.state import Array, State, Vocabulary, part, state_bytes

_SHAPE, _LABELS, _BUDGET = (16,), 6, 2**18
_NETWORKS = ("none", "mlp:16")
_GOES_ON = (
    "a restored memory goes on as the original does: keep state in context.state or in a "
    "module's weights, and draw randomness from context.random"
)


def check_rule(name: Any, **settings: Any) -> None:
    """Run a rule after the built-in ones, with a frozen and with a trainable encoder."""
    rule = name_of(name)
    extra = [] if rule in MemorySettings().rules else [rule]
    given = {short_name(rule): settings}
    for network in _NETWORKS:
        _check_stream("rule", network=network, extra_rules=extra, rule_settings=given)


def check_signal(name: Any, **settings: Any) -> None:
    """Forget by an importance signal, beside the built-in ones."""
    signal = name_of(name)
    given = {"signals": {signal: 1}, "signal_settings": {short_name(signal): settings}}
    _check_stream("signal", forgetting=given)


def check_eviction(name: Any, **settings: Any) -> None:
    """Forget by an eviction policy."""
    _check_stream("eviction policy", eviction=name, eviction_settings=settings)


def check_sampler(name: Any, **settings: Any) -> None:
    """Replay by a sampler, with a frozen and with a trainable encoder."""
    for network in _NETWORKS:
        _check_stream("sampler", network=network, sampler=name, sampler_settings=settings)


def check_readout(name: Any, **settings: Any) -> None:
    """Predict by a readout, with a frozen and with a trainable encoder."""
    for network in _NETWORKS:
        _check_stream("readout", network=network, readout=name, readout_settings=settings)


def check_evidence(name: Any, **settings: Any) -> None:
    """Weigh a kind of evidence with the built-in ones."""
    evidence = name_of(name)
    given = {short_name(evidence): settings}
    _check_stream("evidence", extra_evidence=[evidence], evidence_settings=given)


def check_gnn(name: Any, **settings: Any) -> None:
    """Train a GNN or a torch-geometric layer, whose weights must change. Embeddings are 16 wide."""
    _check_stream("gnn", gnn=name, gnn_settings=settings)


def check_network(name: Any, shape: tuple[int, ...] = (16,), **settings: Any) -> None:
    """Train a network on inputs of one `shape`. Its weights must change."""
    _check_stream("network", shape, network=name, network_settings=settings)


def check_encoder(name: Any, inputs: Any) -> None:
    """Check that a frozen encoder always gives the same vectors for a few `inputs` that differ."""
    first, second = (Intake(name, "cpu").settled(inputs) for _ in range(2))
    vectors = first(inputs, None)[0]

    def same(intake: Intake, batch: Any) -> bool:
        others, ours = intake(batch, None)[0], vectors[: len(batch)]
        return others.shape == ours.shape and np.allclose(others, ours, atol=1e-4)

    _expect("encoder", same(first, inputs), "it gives the same vectors each time")
    _expect("encoder", same(second, inputs), "it gives the same vectors when it is made again")
    _expect("encoder", same(first, inputs[:1]), "a vector does not depend on the rest of its batch")
    _expect("encoder", first.fingerprint == second.fingerprint, "its fingerprint stays the same")
    _expect("encoder", np.ptp(vectors, axis=0).any(), "inputs that differ get vectors that differ")


def check_learner(name: Any, **settings: Any) -> None:
    """Teach a subclass of `Learner` a small stream of vectors that are 16 wide, in 256 KiB."""
    kind, expect = learner_type(name), partial(_expect, "learner")
    setup = Setup(_SHAPE, _LABELS, _BUDGET if kind.budgeted else None)
    learner = kind(setup, fill(kind.Settings, settings))
    tasks = [(x[y > 0], y[y > 0]) for x, y, _ in _batches(_SHAPE) if y.any()]
    if learner.feeding == "stream":
        tasks = [(np.concatenate([x for x, _ in tasks]), np.concatenate([y for _, y in tasks]))]
    seen: set[int] = set()
    for inputs, labels in tasks:
        twin = kind(setup, fill(kind.Settings, settings))
        twin.restore(deepcopy(learner.state()))
        for each in (learner, twin):
            each.learn(inputs, labels)
        seen.update(labels.tolist())
        state, queries = deepcopy(learner.state()), tasks[-1][0]
        answers = learner.predict(queries)
        expect(learner.nbytes == state_bytes(state), "nbytes is the size of its state")
        expect(learner.nbytes <= (setup.budget or np.inf), "the state fits the budget")
        expect(_equal(state, twin.state()), "a restored learner goes on as the original does")
        expect(np.array_equal(answers, twin.predict(queries)), "its state is all that it knows")
        expect(_equal(state, learner.state()), "prediction changes nothing")
        expect(len(answers) == len(queries), "it gives one label for each input")
        expect(seen.issuperset(answers.tolist()), "it predicts only labels that it has seen")


def check_benchmark(name: Any, **settings: Any) -> None:
    """Deal a benchmark's test and validation streams. Its data is loaded and encoded for that."""
    expect = partial(_expect, "benchmark")
    for split in ("test", "validation"):
        dealing = StreamSettings(name, settings, split=split)
        stream, again = build_stream(dealing, 0, "cpu"), build_stream(dealing, 0, "cpu")
        seen: set[Any] = set()
        for task, twin in zip(stream.tasks, again.tasks, strict=True):
            seen.update(task.train.labels.tolist())
            inputs = task.train.inputs, task.test.inputs
            expect(len(task.train), "each task has something to learn")
            expect(all(x.shape[1:] == stream.shape for x in inputs), "inputs have one shape")
            expect(all(np.isfinite(x).all() for x in inputs), "inputs are finite")
            expect(seen.issuperset(task.test.labels.tolist()), "a label is taught before its test")
            expect(np.array_equal(inputs[0], twin.train.inputs), "one seed gives one stream")
        expect(any(len(task.test) for task in stream.tasks), f"the {split} split has examples")


def _check_stream(kind: str, shape: tuple[int, ...] = _SHAPE, **settings: Any) -> None:
    """Teach a memory with these `settings`, under a budget that forces forgetting."""
    config = fill(MemorySettings, settings | {"period": 50})

    def new_engine(budget: int | None, state: State | None = None) -> Classifier:
        engine = Classifier(shape, budget, config, state=state)
        engine.vocabulary = Vocabulary(range(_LABELS))
        return engine

    untaught = new_engine(None)
    budget = untaught.weights.reserved + 4600 + 80 * math.prod(shape) + 40 * untaught.model.width
    engine, pinned = new_engine(budget), np.zeros(0, dtype=np.int64)
    for points, labels, pin in _batches(shape):
        twin = new_engine(budget, deepcopy(engine.state()))
        for each in (twin, engine):
            ids = each.observe(standardised(each, points), labels, None, pin)
            each.end_batch(each.bank.last_id + 1 - len(ids))
            each.consolidate()
        pinned = np.concatenate([pinned, ids]) if pin else pinned
        _check_state(kind, engine, pinned)
        _expect(kind, _equal(engine.state(), twin.state()), _GOES_ON)

        before = engine.state()
        queries = np.random.default_rng(1).standard_normal((16, *shape), dtype=np.float32)
        ours = engine.view.label_probabilities(engine.model.embed(queries), _LABELS)
        theirs = twin.view.label_probabilities(twin.model.embed(queries), _LABELS)
        total = min(len(engine.view.concepts), 1)
        _expect(kind, np.allclose(ours.sum(axis=1), total, atol=1e-3), "it can predict")
        _expect(kind, np.allclose(ours, theirs, atol=1e-5), "a restored memory predicts the same")
        _expect(kind, _equal(before, engine.state()), "prediction changes nothing")
    if kind in ("gnn", "network") and any(
        w.requires_grad for w in engine.model.parts[kind].parameters()
    ):
        before, after = (part(each.weights.state(), kind) for each in (untaught, engine))
        _expect(kind, not _equal(before, after), "training changes its weights")


def _batches(shape: tuple[int, ...]) -> Iterator[tuple[Array, Array, bool]]:
    """Nothing, one unlabelled episode, one labelled, then labels that come, recur and are wrong."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(_LABELS + 1, *shape))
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
    _expect(kind, engine.nbytes == state_bytes(state) <= engine.budget, "the state fits the budget")
    _expect(kind, all(np.isfinite(array).all() for array in state.values()), "the state is finite")
    _expect(kind, np.isin(pinned, bank["id"]).all(), "pinned episodes stay")
    _expect(kind, np.isin(bank["concept"][rows], nodes["id"]).all(), "an episode's concept exists")
    labels = nodes["label"][nodes.rows(bank["concept"][rows])]
    _expect(kind, (labels == bank["label"][rows]).all(), "it has its concept's label")
    _expect(kind, (nodes["count"][graph.concept_rows] > 0).all(), "a concept has a count")
    ends = np.concatenate([graph.edges["source"], graph.edges["target"]])
    _expect(kind, np.isin(ends, nodes["id"]).all(), "an edge joins nodes that exist")


def _equal(left: State, right: State) -> bool:
    return left.keys() == right.keys() and all(np.array_equal(left[k], right[k]) for k in left)


def _expect(kind: str, holds: object, invariant: str) -> None:
    if not holds:
        raise AssertionError(f"The {kind} breaks this invariant: {invariant}.")
