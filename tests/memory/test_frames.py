import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sma import SMAError, StoredMemory, SyntheticMemory
from sma.data.own import FileOptions, read_records
from sma.data.own.records import read_frame
from sma.encoders.intake import Intake
from sma.integrations.sklearn import SMAClassifier
from tests.helpers import blobs

POINTS, LABELS = blobs(3, width=4)
FRAME = pd.DataFrame(POINTS, columns=["Pod width", "b", "c", "C"])


def cars():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "colour": random.choice(["red", "blue", None], 90),
            "doors": pd.Categorical(random.choice([2, 4], 90)),
            "price": np.where(np.arange(90) % 9, random.normal(size=90), np.nan),
        }
    )
    return frame, np.where(frame["colour"] == "red", "fast", "slow")


@pytest.mark.parametrize("frame", [FRAME, pd.DataFrame(POINTS)])
def test_a_frame_learns_as_its_array_and_is_matched_by_name(tmp_path, frame):
    plain, memory = SyntheticMemory(), SyntheticMemory()
    plain.observe(POINTS, LABELS), memory.observe(frame, LABELS)
    memory.save(tmp_path / "m.sma")
    memory = SyntheticMemory.load(tmp_path / "m.sma")
    for same in (frame.iloc[:, ::-1], POINTS):
        np.testing.assert_array_equal(memory.predict_proba(same), plain.predict_proba(POINTS))


def test_a_stored_memory_names_missing_and_unknown_columns(tmp_path):
    with StoredMemory(tmp_path / "m.db") as memory:
        memory.observe(FRAME, LABELS)
    with StoredMemory(tmp_path / "m.db") as memory:
        assert memory.predict(pa.table(FRAME.iloc[:, ::-1])).tolist() == LABELS.tolist()
        with pytest.raises(SMAError, match="lacks the columns 'b' and has the unknown columns 'z'"):
            memory.observe(FRAME.rename(columns={"b": "z"}), LABELS)


@pytest.mark.parametrize("form", [lambda frame: frame, pa.table])
def test_a_frame_may_have_categories_and_gaps(form):
    (frame, labels), memory = cars(), SyntheticMemory()
    memory.observe(form(frame[:60]), labels[:60])
    assert memory.predict(form(frame.iloc[60:, ::-1])).tolist() == labels[60:].tolist()


def test_a_frame_may_have_texts():
    frame = pd.DataFrame({"size": [1, 1], "text": ["lost my card", "rates of exchange"]})
    (memory := SyntheticMemory(encoder="hashing")).observe(frame, ["card", "rate"])
    assert memory.predict(frame.iloc[::-1, ::-1]).tolist() == ["rate", "card"]


@pytest.mark.parametrize(("frame", "labels"), [(FRAME, LABELS), cars()])
def test_the_estimator_matches_columns_by_name(frame, labels):
    model = SMAClassifier().fit(frame[::2], labels[::2])
    model.partial_fit(frame.iloc[1::2, ::-1], labels[1::2])
    assert model.score(frame.iloc[:, ::-1], labels) == 1
    with pytest.raises(ValueError, match=f"(?s)unseen.*other.*missing.*{frame.columns[1]}"):
        model.predict(frame.rename(columns={frame.columns[1]: "other"}))


def as_polars(frame):
    return pl.from_arrow(pa.table(frame))


def nullable(frame):
    return frame.convert_dtypes()


FORMS = [lambda frame: frame, nullable, pa.table, as_polars]


def shifts(gaps):
    frame = pd.DataFrame({"hours": np.arange(60) + 1000, "age": np.arange(60) % 7})
    frame["night"] = frame["age"] > 3
    frame = frame.convert_dtypes()
    frame.loc[gaps, ["age", "night"]] = pd.NA
    return frame, np.where(frame["hours"] > 1029, "long", "short")


@pytest.mark.parametrize("form", [lambda frame: frame.astype(float), *FORMS[1:]])
@pytest.mark.parametrize("first_gaps", [[], [3]])
@pytest.mark.parametrize("kind", ["memory", "file", "estimator"])
def test_gaps_work_in_every_frame(tmp_path, form, first_gaps, kind):
    (first, labels), later = shifts(first_gaps), shifts([0, 1, 58, 59])[0]
    if kind == "estimator":
        model = SMAClassifier()
        learn = model.partial_fit
    else:
        model = StoredMemory(tmp_path / "m.db") if kind == "file" else SyntheticMemory()
        learn = model.observe
    learn(form(first), labels)
    assert model.predict(form(later[:2])).tolist() == ["short"] * 2
    learn(form(later[58:]), labels[58:])
    assert model.predict(form(later[58:])).tolist() == ["long"] * 2


def test_a_gap_is_the_first_frames_median():
    (memory := SyntheticMemory()).observe(pd.DataFrame({"a": [1, 2, 9], "b": [5, 6, 7]}), [0, 0, 1])
    gap, median = (pd.DataFrame({"a": [a], "b": [6.5]}) for a in (np.nan, 2))
    np.testing.assert_array_equal(memory.predict_proba(gap), memory.predict_proba(median))


def test_the_estimator_takes_a_frame_of_huge_numbers():
    frame = FRAME.astype(float) * 1e20
    assert SMAClassifier().fit(frame, LABELS).score(frame, LABELS) == 1


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_is_read_as_its_file_is(tmp_path, form):
    rows = range(30)
    frame = pd.DataFrame(
        {
            "passenger_id": rows,
            "age": [None if n % 7 == 0 else 20 + n for n in rows],
            "ticket": [f"PC {n}" if n % 3 == 0 else str(1000 + n) for n in rows],
            "port": ["SC"[n % 2] for n in rows],
            "sailed": pd.date_range("1912-04-10 09:30", periods=30, freq="7h"),
            "cabin": [None] * 30,
        }
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    file = read_records(tmp_path / "a.csv", FileOptions(), print, labelled=False)
    framed = read_frame(form(frame), [Intake("auto", "cpu")])
    assert (framed.layout.dates, framed.layout.codes) == (["sailed"], ["ticket", "cabin"])
    np.testing.assert_array_equal(framed.numbers, file.numbers)


def test_a_frames_unseen_values_and_words_among_numbers_are_named():
    (frame, labels), memory = cars(), SyntheticMemory()
    memory.observe(frame, labels)
    with pytest.warns(UserWarning, match="under 'colour', the values 'rouge'"):
        memory.predict(frame.replace("red", "rouge"))
    with pytest.warns(UserWarning, match="under 'price', the values 'ask'"):
        assert memory.predict(frame[:3].assign(price="ask")).tolist() == labels[:3].tolist()
    with warnings.catch_warnings(action="error"):
        assert memory.predict(frame.replace("red", " RED")).tolist() == labels.tolist()


def test_a_column_that_the_first_frame_leaves_empty_is_learned_later():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"size": random.normal(size=300), "year": random.choice([2020, 2024], 300)}
    )
    labels, memory = frame["year"].to_numpy(), SyntheticMemory()
    memory.observe(frame[:10].assign(year=np.nan), labels[:10])
    memory.observe(frame[10:200], labels[10:200])
    assert (memory.predict(frame[200:]) == labels[200:]).mean() > 0.95
