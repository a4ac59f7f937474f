"""A kind of evidence, a rule with a schedule, and a sampler that tries a step."""

import numpy as np
import pytest

from sma import SMAError, SyntheticMemory
from tests.helpers import assert_same_state, blobs


def striped(count, seed):
    """The label is the stripe that the first column lies in. Fifteen other columns hide that."""
    points = np.random.default_rng(seed).normal(size=(count, 16)).astype(np.float32)
    return points, (np.sin(4 * points[:, 0]) > 0).astype(int)


def stripe(view, contenders):
    wave = np.sin(4 * view.model.units.inverse(contenders.embeddings)[:, 0])
    first_label = view.bank["label"][0]
    return 1000 * wave[contenders.askers] * (contenders.labels == first_label)


def noise(view, contenders):
    return np.sin(1e4 * contenders.embeddings[contenders.askers, 3] * contenders.labels)


def taught(data, **settings):
    memory = SyntheticMemory(**settings)
    memory.observe(*data)
    memory.consolidate()
    return memory


def accuracy(memory, points, labels):
    return np.mean(memory.predict(points) == labels)


def test_evidence_is_weighed_by_what_it_tells_and_explain_names_it(tmp_path):
    train, (queries, answers) = striped(800, 0), striped(400, 1)
    memory = taught(train, extra_evidence=[stripe, noise], columns=0)  # Rules would find it too.
    assert accuracy(taught(train, columns=0), queries, answers) < 0.62
    assert accuracy(memory, queries, answers) > 0.95
    deciders = [found[0].decided_by for found in memory.explain(queries[:50], k=1)]
    assert deciders.count("stripe") > 40
    assert "noise" not in deciders

    memory.save(tmp_path / "saved")
    with pytest.raises(SMAError, match="stripe"):
        SyntheticMemory.load(tmp_path / "saved")
    loaded = SyntheticMemory.load(tmp_path / "saved", plugins=[stripe, noise])
    np.testing.assert_array_equal(loaded.predict_proba(queries), memory.predict_proba(queries))


def test_evidence_that_tells_nothing_does_little_harm():
    train, test = blobs(8, 80, noise=1.8), blobs(8, 200, noise=1.8, seed=1)
    usual = accuracy(taught(train), *test)
    assert accuracy(taught(train, extra_evidence=[noise]), *test) > usual - 0.01


def test_a_question_is_not_among_the_episodes_that_evidence_reaches():
    gaps = []

    def spy(view, contenders):
        episodes = view.bank.embeddings(np.flatnonzero(view.owners >= 0))
        gaps.append(np.abs(contenders.embeddings[:, None] - episodes).sum(axis=2).min())
        return np.zeros(len(contenders.askers))

    taught(blobs(4, 60, noise=2.0), extra_evidence=[spy])
    assert min(gaps) > 1


@pytest.mark.parametrize("values", [lambda n: np.zeros(n + 1), lambda n: np.full(n, np.nan)])
def test_bad_evidence_is_named(values):
    def broken(view, contenders):
        return values(len(contenders.askers))

    with pytest.raises(SMAError, match="evidence broken must give a finite number"):
        taught(striped(100, 0), extra_evidence=[broken])


def test_evidence_cannot_take_a_built_in_name():
    def centre(view, contenders): ...

    with pytest.raises(SMAError, match="called centre already"):
        SyntheticMemory(extra_evidence=[centre])


class Noting:
    """Logs each batch of over five rows, and each request."""

    def due(self, context):
        return context.requested or len(context.batch) > 5

    def __call__(self, context):
        context.log(first=context.batch.start, rows=len(context.batch))


def test_a_rule_runs_when_it_says_that_it_is_due():
    (points, labels), memory = blobs(2, 50), SyntheticMemory(period=4, extra_rules=[Noting])
    for rows in (slice(0, 3), slice(3, 33), slice(33, 38), slice(38, 44)):
        memory.observe(points[rows], labels[rows])
    memory.consolidate()
    log = memory.take_log()
    assert [value for _, value in log["Noting.rows"]] == [30, 6, 0]
    assert [value for _, value in log["Noting.first"]][:2] == [4, 39]


def test_the_pages_rule_leaves_residuals_of_one_length(mine):
    def lengths(context):
        residuals = context.model.residuals
        norms = np.linalg.norm(residuals.of(np.unique(residuals["concept"])), axis=1)
        if context.requested:
            context.log(ratio=norms.max() / norms.min())

    def ratio(*rules):
        memory = taught(blobs(6, 80, noise=1.5), extra_rules=[*rules, lengths])
        return memory.take_log()["lengths.ratio"][-1][1]

    assert ratio(mine.Align) < 1.02 < 1.2 < ratio()


def test_a_prediction_is_the_documented_sum_of_what_a_rule_has_set():
    """With all weights but the residual's at 0, the readout is a plain logistic regression."""
    queries, found = blobs(3, 10, seed=1)[0], {}

    def overwrite(context):
        model, view = context.model, context.view()
        if not context.requested:
            return
        weights = np.random.default_rng(0).normal(size=(3, 17)).astype(np.float32)
        model.residuals.put(view.groups.first_ids, weights)
        for mix in (model.gate, model.mix):
            for column in mix.columns:
                mix[column] = 0
        model.mix["residual"] = -1
        logits = view.groups.residual_inputs(model.embed(queries)) @ weights.T
        found["logits"] = logits

    memory = taught(blobs(3, 300), extra_rules=[overwrite], columns=0)
    expected = np.exp(found["logits"]) / np.exp(found["logits"]).sum(axis=1, keepdims=True)
    assert np.ptp(expected) > 0.4
    np.testing.assert_allclose(memory.predict_proba(queries), expected, atol=0.01)


def test_residuals_of_the_wrong_shape_are_refused():
    def careless(context):
        context.model.residuals.put(context.view().groups.first_ids, np.ones((3, 17)))

    with pytest.raises(SMAError, match=r"need weights \(2, 17\), not \(3, 17\)"):
        taught(blobs(2, 5), extra_rules=[careless])


def test_what_is_said_to_count_in_no_prediction_does_not():
    def scramble(context):
        if context.requested:
            context.graph.edges.remove(slice(None))
            context.bank.set(slice(None), uses=9, surprise=200)

    train, queries = blobs(6, 60, noise=1.5), blobs(6, 20, noise=1.5, seed=1)[0]
    usual, scrambled = taught(train), taught(train, extra_rules=[scramble])
    assert usual.sizes()["edges"] > scrambled.sizes()["edges"] == 0
    np.testing.assert_array_equal(scrambled.predict_proba(queries), usual.predict_proba(queries))


@pytest.mark.parametrize("network", ["none", "mlp:16"])
def test_a_trial_step_helps_the_new_episodes_and_is_taken_back(network):
    gains = []

    def trying(context, rows):
        new = np.intersect1d(rows, context.bank.pending)
        before = context.losses(new)
        gains.append(before.mean() - context.losses(new, trial=True).mean())
        np.testing.assert_array_equal(context.losses(new), before)
        return np.ones(len(rows))

    points, labels = blobs(4, 100, noise=2.0)
    order = np.random.default_rng(0).permutation(400)
    data, settings = (points[order], labels[order]), {"network": network, "period": 100}
    tried = taught(data, sampler=trying, **settings)
    assert len(gains) == 4
    assert min(gains) > 0
    assert_same_state(tried.state(), taught(data, **settings).state())


def test_only_a_sampler_has_losses():
    def asking(context):
        context.losses(context.bank.pending)

    with pytest.raises(SMAError, match="Only a sampler has `losses`"):
        taught(blobs(2, 5), extra_rules=[asking])
