import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from sma import StoredMemory, SyntheticMemory, merge
from sma.benchmarks import StreamSettings, build_stream
from sma.consolidation.induce import boosted, snapped
from sma.storage.state import state_bytes
from tests.helpers import assert_same_state


def patients(count, seed=0, noise=12):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, noise)) ** 3).add_prefix("n")
    frame["age"] = random.integers(18, 90, count)
    frame["smoker"] = random.choice(["yes", "never", "formerly"], count)
    return frame, np.where((frame["age"] > 60) & (frame["smoker"] == "yes"), "risk", "fine")


def numbers(count, seed=0):
    frame, labels = patients(count, seed)
    return frame.assign(smoker=frame["smoker"] == "yes").to_numpy(float), labels


def rules_of(memory, label):
    graph = memory.graph()
    (node,) = (node for node, name in graph.nodes(data="label") if name == label)
    return [graph.nodes[n]["text"] for n in graph.predecessors(node) if n.startswith("rule ")]


def test_rules_give_lightgbms_own_scores_and_each_is_met_on_its_conditions(monkeypatch):
    random, boosters, train = np.random.default_rng(0), [], lightgbm.train
    monkeypatch.setattr(
        lightgbm, "train", lambda *a, **k: boosters.append(train(*a, **k)) or boosters[0]
    )
    table = random.integers(-5, 5, (600, 4)).astype(np.float32)
    labels = 1 + (table[:, 0] * table[:, 1] + table[:, 2]).astype(int) % 3
    rules = boosted(table, labels, np.ones(600), rounds=5, most=10**6, seed=0)
    expected = boosters[0].predict(table - table.min(axis=0) + 1, raw_score=True)
    np.testing.assert_allclose(rules.logits(table)[:, 1:], expected, atol=0.01)
    met = rules.met(table)
    for rule in range(0, len(rules), 7):
        tests = [(table[:, column] > cut) == above for column, cut, above in rules.conditions(rule)]
        np.testing.assert_array_equal(np.all(tests, axis=0), met[:, rules.trees[rule]] == rule)


def test_snapping_frees_levels_of_noise_and_leaves_a_continuous_column():
    random = np.random.default_rng(0)
    levels, smooth = random.integers(0, 4, 2000) / 2, random.normal(size=2000)
    found = snapped(levels + 0.02 * random.normal(size=2000), 0.02)
    assert len(set(found)) == 4 and np.abs(found - levels).max() < 0.01
    assert np.abs(snapped(smooth, 0.005) - smooth).max() < 0.05


@pytest.mark.parametrize("by_label", [False, True])
def test_skewed_and_useless_columns_cost_no_more_than_they_cost_boosting(by_label):
    (rows, labels), (queries, answers) = numbers(2000), numbers(1000, seed=1)
    order, errors = np.argsort((labels == "risk") * by_label, kind="stable"), []
    for settings in ({}, {"readout": {"gnn": False}}):
        memory = SyntheticMemory("1MiB", **settings)
        for batch in np.array_split(order, 40):
            memory.observe(rows[batch], labels[batch])
        errors.append(np.mean(memory.predict(queries) != answers))
    peer = 1 - HistGradientBoostingClassifier().fit(rows, labels).score(queries, answers)
    assert errors[0] <= peer + 0.005 < errors[1] / 2


def test_rules_are_worded_in_the_files_own_names_and_units():
    memory = SyntheticMemory()
    memory.observe(*patients(1500))
    assert re.fullmatch(
        r"(age > 60\.\d+( and )?|smoker = yes( and )?){2}", rules_of(memory, "risk")[0]
    )
    frame, labels = patients(200, seed=1)
    best = memory.explain(frame[labels == "risk"][:1])[0][0]
    assert best.label == "risk" and any("smoker = yes" in rule for rule in best.rules)


def test_a_row_with_a_text_and_columns_has_terms_and_rules():
    frame, labels = patients(1200, noise=0)
    topics = np.random.default_rng(1).choice(["cough", "fracture"], len(frame))
    frame["text"] = [
        f"came in with a {topic} on day {n} of the year" for n, topic in enumerate(topics)
    ]
    labels, memory = np.where(labels == "risk", "risk", topics), SyntheticMemory(encoder="hashing")
    memory.observe(frame[:1000], labels[:1000])
    assert {"term_edges", "rules"} <= memory.sizes().keys()
    assert np.mean(memory.predict(frame[1000:]) == labels[1000:]) > 0.98


def test_an_embedding_has_no_rules_unless_its_columns_are_declared():
    rows = np.random.default_rng(0).normal(size=(600, 200))
    labels = 1 * ((rows[:, -1] > 0) ^ (rows[:, -2] > 0.5))
    plain, declared = SyntheticMemory(), SyntheticMemory(columns=5)
    for memory in (plain, declared):
        memory.observe(rows[:500], labels[:500])
    assert "rules" not in plain.sizes()
    assert np.mean(declared.predict(rows[500:]) == labels[500:]) > 0.9


@pytest.mark.parametrize("budget", [60_000, 400_000])
def test_rules_keep_to_the_budget_and_a_loaded_memory_goes_on_alike(tmp_path, budget):
    memory = SyntheticMemory(budget)
    memory.observe(*numbers(900))
    memory.save(tmp_path / "saved")
    twin = SyntheticMemory.load(tmp_path / "saved")
    for each in (memory, twin):
        each.observe(*numbers(900, seed=2))
        assert each.sizes()["rules"] and each.nbytes == state_bytes(each.state()) <= budget
    assert_same_state(memory.state(), twin.state())


def test_erasing_mines_again_and_takes_a_value_that_no_episode_has(tmp_path):
    frame, labels = patients(900)
    frame.loc[:39, "smoker"], labels[:40] = "narghile", "risk"
    with StoredMemory(tmp_path / "patients.db") as memory:
        ids = memory.observe(frame, labels)
        assert any("narghile" in rule for rule in rules_of(memory, "risk"))
        memory.erase(ids[:40])
        assert "smoker = yes" in rules_of(memory, "risk")[0]
    assert b"narghile" not in (tmp_path / "patients.db").read_bytes()


@pytest.mark.parametrize("semantic_only", [False, True])
def test_a_merge_mines_rules_unless_it_is_semantic_only(tmp_path, semantic_only):
    for seed in range(2):
        with StoredMemory(tmp_path / f"{seed}.db") as memory:
            memory.observe(*patients(600, seed))
    merge([tmp_path / "0.db", tmp_path / "1.db"], tmp_path / "both.db", semantic_only=semantic_only)
    with StoredMemory(tmp_path / "both.db") as memory:
        assert ("rules" in memory.sizes()) != semantic_only
    assert (b"formerly" in (tmp_path / "both.db").read_bytes()) != semantic_only


def test_rules_keep_their_say_when_the_stream_far_outgrows_a_bank_without_gists():
    memory = SyntheticMemory("60kB", forgetting={"gists": False})
    for seed in range(2, 32):
        memory.observe(*numbers(1000, seed))
    assert memory.sizes()["episodes"] < 5000
    assert memory._engine.view.rule_practice[1:].min() == 1


def test_weights_that_were_learned_amid_a_change_do_not_outlast_it():
    pytest.importorskip("river")
    tasks = build_stream(StreamSettings("sine", drift="gradual"), 6, "cpu").tasks
    memory, right = SyntheticMemory("1MiB", seed=6), []
    for task in tasks:
        for batch in (task.train[:32], task.train[32:]):
            memory.observe(batch.inputs, batch.labels)
        right.append(np.mean(memory.predict(task.test.inputs) == task.test.labels))
    assert np.mean(right[85:]) > 0.9


@pytest.mark.parametrize("seed", [0, 3])  # Rules mislead on one, and go with a change on the other.
def test_rules_cost_nothing_where_the_inputs_wander(seed):
    tasks = build_stream(StreamSettings("rbf", drift="own"), seed, "cpu").tasks[:50]

    def accuracy(**settings):
        memory, right = SyntheticMemory("1MiB", seed=seed, **settings), []
        for task in tasks:
            for batch in (task.train[:32], task.train[32:]):
                memory.observe(batch.inputs, batch.labels)
            right += list(memory.predict(task.test.inputs) == task.test.labels)
        return np.mean(right)

    assert accuracy() > accuracy(columns=0) - 0.01
