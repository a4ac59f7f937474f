import pickle
import random
from itertools import islice

import numpy as np
import pytest

from sma import SMAError, SyntheticMemory

pytest.importorskip("river")

from river import checks, datasets, evaluate, feature_extraction, metrics, preprocessing

from sma.integrations.river import SMAClassifier


def _short(check):
    """River's data sets are long for a learner that takes milliseconds a row."""
    given = getattr(check, "keywords", {})
    return {"dataset": list(islice(given["dataset"], 15))} if "dataset" in given else {}


@pytest.mark.parametrize(
    "check", list(checks.yield_checks(SMAClassifier())), ids=lambda check: check.__name__
)
def test_rivers_own_checks(check):
    check(SMAClassifier(), **_short(check))


def test_it_learns_in_a_pipeline():
    model = preprocessing.StandardScaler() | SMAClassifier()
    score = evaluate.progressive_val_score(datasets.Phishing().take(200), model, metrics.Accuracy())
    assert score.get() > 0.75


def test_features_are_known_by_name_and_bad_ones_change_nothing():
    model = SMAClassifier()
    assert model.predict_one({"a": 1}) is None
    for step in range(20):
        model.learn_one({"a": step % 2 + step / 100, "b": step / 20}, step % 2 == 1)
    before = model.predict_proba_one({"a": 0.6, "b": 0.5})
    for bad in ([1], float("inf")):
        with pytest.raises(SMAError, match=r"'c' is .* a finite number or a string"):
            model.learn_one({"a": 5, "c": bad}, "new")
    assert model.predict_proba_one({"a": 0.6, "b": 0.5}) == before
    assert model.predict_one({"b": 0.5, "a": 1.1, "late": 9}) is True
    assert model.predict_proba_one({"a": 0.1}).keys() == {True, False}
    assert model.predict_one({"a": 0.1, "b": None}) is False


def taught(model, rows):
    for x, y in rows:
        model.learn_one(x, y)
    return model


def accuracy(model, rows):
    return np.mean([model.predict_one(x) == y for x, y in rows])


def points(chance, labels):
    centres = {"a": (0, 0), "b": (20, 0), "c": (0, 20)}
    return [
        ({"u": chance.gauss(centres[y][0]), "v": chance.gauss(centres[y][1])}, y) for y in labels
    ]


def test_plain_numbers_are_learned_exactly_as_by_a_memory_and_a_gap_is_the_mean():
    rows = points(random.Random(0), "abc" * 15)
    memory = SyntheticMemory("1MiB", encoder="identity", readout={"frequencies": "observed"})
    for x, y in rows:
        memory.observe([[x["u"], x["v"]]], [y])
    model, mean = taught(SMAClassifier(), rows), np.mean([x["v"] for x, _ in rows])
    for gap in ({}, {"v": None}, {"v": float("nan")}):
        found = list(model.predict_proba_one({"u": 10} | gap).values())
        assert found == pytest.approx(memory.predict_proba([[10, mean]])[0], abs=1e-5)


@pytest.mark.parametrize(
    "step", [None, preprocessing.OneHotEncoder(drop_zeros=True), preprocessing.OneHotEncoder()]
)
def test_categories_as_strings_or_through_rivers_encoder(step):
    chance, bins = random.Random(0), {"red": 1, "green": 2, "blue": 3, "grey": 4}
    rows = [({"colour": colour}, bins[colour]) for colour in chance.choices(list(bins), k=50)]
    model = taught(step | SMAClassifier() if step else SMAClassifier(), rows)
    assert [model.predict_one({"colour": colour}) for colour in bins] == [1, 2, 3, 4]


def test_words_through_rivers_tfidf():
    chance = random.Random(0)
    words = {
        "food": "soup bread rice cake",
        "sport": "goal race match team",
        "sky": "rain fog wind",
    }
    labels = chance.choices(list(words), k=120)
    rows = [(" ".join(chance.sample(words[y].split(), 2)), y) for y in labels]
    model = taught(feature_extraction.TFIDF() | SMAClassifier(), rows[:80])
    assert accuracy(model, rows[80:]) > 0.9


def test_a_late_measurement_far_from_zero_is_used():
    chance = random.Random(0)

    def row(late):
        y = chance.random() < 0.5
        return {"noise": chance.gauss()} | (
            {"kelvin": chance.gauss(290 + 12 * y)} if late else {}
        ), y

    model = taught(SMAClassifier(), [row(late=step >= 10) for step in range(100)])
    assert accuracy(model, [row(late=True) for _ in range(50)]) > 0.9


def test_a_late_key_costs_nothing_that_was_learned_even_of_a_label_long_unseen():
    chance = random.Random(0)

    def with_noise(rows):
        return [(x | {"noise": chance.random()}, y) for x, y in rows]

    model = taught(SMAClassifier("20kB", {"period": 64}), points(chance, "c" * 12 + "ab" * 70))
    taught(model, with_noise(points(chance, "ab" * 20)))
    assert accuracy(model, with_noise(points(chance, "abc" * 20))) > 0.9
    assert model.memory.sizes()["episodes"] == 12 + 140 + 40


def test_thousands_of_keys_fit_in_the_budget_and_the_last_to_come_still_counts():
    chance = random.Random(0)

    def row(y, word):
        rare = {f"rare{chance.randrange(10**9)}": 0.05 for _ in range(40)}
        return rare | {f"{word}{y}{n}": 0.5 for n in range(4)}, y

    model = taught(SMAClassifier("128KiB"), [row(y, "early") for y in "ab" * 20])
    taught(model, [row(y, "late") for y in "cd" * 20])
    assert accuracy(model, [row(y, "late" if y in "cd" else "early") for y in "abcd" * 10]) > 0.9
    assert model.memory.nbytes <= 128 * 1024


def test_a_pickled_copy_goes_on_alike_when_new_keys_come():
    rows = points(random.Random(0), "abc" * 8)
    model = taught(SMAClassifier(), rows[:12])
    copy, later = pickle.loads(pickle.dumps(model)), [(x | {"town": y}, y) for x, y in rows[12:]]
    query = {"u": 10, "v": 10, "town": "b"}
    assert taught(copy, later).predict_proba_one(query) == taught(model, later).predict_proba_one(
        query
    )
