"""Every column that may tell the label is learned, and one that does not does no harm."""

import io

import numpy as np
import pandas as pd
import pytest

ROWS, TRAIN = 400, 300
TOPICS = [
    "card pin wallet lost",
    "rate euro dollar swap",
    "loan rent debt due",
    "app login bug slow",
]
FILLER = ["please", "help", "today", "again", "thanks", "sorry", "soon", "now", "why", "how"]


@pytest.fixture
def score(sma):
    """Learns each table but the last as a file, and gives the accuracy on the last."""
    memories = iter(range(100))

    def call(*tables):
        memory = f"{next(memories)}.db"
        for table in tables[:-1]:
            table.to_csv("train.csv", index=False)
            encoder = "encoder=hashing" * ("text" in table)
            assert sma(f"learn {memory} train.csv {encoder}")[0] == 0
        tables[-1].drop(columns="label").to_csv("test.csv", index=False)
        status, output = sma(f"predict {memory} test.csv")
        assert status == 0
        found = pd.read_csv(io.StringIO(output), dtype=str)["prediction"]
        return np.mean(found.to_numpy() == tables[-1]["label"].astype(str).to_numpy())

    return call


@pytest.fixture
def random():
    return np.random.default_rng(0)


def useless(beside, random, rows=ROWS):
    if beside == "text":
        return pd.DataFrame({"text": [" ".join(random.choice(FILLER, 5)) for _ in range(rows)]})
    return pd.DataFrame({"size": random.normal(size=rows), "price": random.normal(size=rows)})


def useful(beside, random):
    labels = random.integers(4, size=ROWS)
    table = useless(beside, random).assign(label=labels)
    if beside == "text":
        table["text"] += [" " + " ".join(random.choice(TOPICS[n].split(), 3)) for n in labels]
    else:
        table[["size", "price"]] += 5 * np.column_stack([labels % 2, labels // 2])
    return table


def telling(name, random):
    """A column, and the labels that it decides."""
    numbers = random.permutation(ROWS)
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(730, size=ROWS), "D")
    booked = [f"QX {n}" if n % 3 == 0 else str(50_000 + 37 * n) for n in numbers]
    levels = random.choice([-1, 1], ROWS) * random.uniform(1, 3, ROWS)
    return {
        "product": ([f"item {n % 6}" for n in numbers], numbers % 3),
        "store_id": (numbers % 8, numbers % 2),
        "booking": (booked, numbers % 3 == 0),
        "level": (
            np.where(numbers % 9, levels.astype(str), "trace"),
            (levels > 0) & (numbers % 9 > 0),
        ),
        "opened": (days.strftime("%d.%m.%Y"), days > "2023-10-01"),
        "visited": (days.strftime("%b %d, %Y"), days.day_of_week > 4),
    }[name]


@pytest.mark.parametrize("beside", ["text", "numbers"])
@pytest.mark.parametrize("name", ["product", "store_id", "booking", "level", "opened", "visited"])
def test_a_column_that_decides_the_label_is_learned(score, random, beside, name):
    cells, labels = telling(name, random)
    table = useless(beside, random).assign(**{name: cells}, label=labels)
    assert score(table[:TRAIN], table[TRAIN:]) > 0.9


def test_hundreds_of_towns_are_told_apart(score, random):
    towns = np.tile(np.arange(200), 6)
    names = ["".join(random.choice(list("abcdeklmno"), 7)) for _ in range(200)]
    table = useless("numbers", random, len(towns))
    table = table.assign(town=np.array(names)[towns], label=towns % 2)
    assert score(table[:1000], table[1000:]) > 0.95


@pytest.mark.parametrize("beside", ["text", "numbers"])
@pytest.mark.parametrize(
    ("first", "name"),
    [("small", "product"), ("constant", "product"), ("empty", "product"), ("empty", "booking")],
)
def test_the_first_file_costs_no_column(score, random, beside, first, name):
    cells, labels = telling(name, random)
    table = useless(beside, random).assign(**{name: cells}, label=labels)
    start = {
        "small": table[:4],
        "empty": table[:10].assign(**{name: ""}),
        "constant": table[:10].assign(**{name: "to be seen"}),
    }[first]
    assert score(start, table[10:TRAIN], table[TRAIN:]) > 0.9


def times(random, rows, month):
    seconds = np.sort(random.integers(28 * 86400, size=rows))
    return pd.Timestamp(2025, month, 1) + pd.to_timedelta(seconds, "s")


@pytest.mark.parametrize("beside", ["text", "numbers"])
def test_useless_columns_do_no_harm(score, random, beside):
    table = useful(beside, random)
    noisy = table.assign(
        reference=[f"T-{n}" for n in random.permutation(ROWS)],
        channel=random.choice(["web", "mail", "phone"], ROWS),
        created=times(random, ROWS, 1),
    )
    assert score(noisy[:100], noisy[100:]) > score(table[:100], table[100:]) - 0.03 > 0.9


@pytest.mark.parametrize("beside", ["text", "numbers"])
def test_a_timestamp_does_not_make_the_latest_label_win(score, random, beside):
    table = useful(beside, random)
    train, test = table[:TRAIN], table[TRAIN:].assign(created=times(random, ROWS - TRAIN, 6))
    months = [train[train["label"] // 2 == half] for half in (0, 1)]
    months = [m.assign(created=times(random, len(m), n)) for n, m in enumerate(months, 1)]
    assert score(*months, test) > 0.93
    assert score(train.sort_values("label").assign(created=times(random, TRAIN, 1)), test) > 0.93


def test_dates_in_order_count_where_nothing_else_tells(score, random):
    table = useless("numbers", random).assign(created=times(random, ROWS, 1))
    table["label"] = table["created"] > "2025-01-12"
    assert score(table[table.index % 4 > 0], table[::4]) > 0.9


def test_a_date_starts_to_count_when_a_later_file_shows_that_it_should(score, random):
    cells, labels = telling("opened", random)
    table = useless("numbers", random).assign(opened=cells, label=labels)
    assert score(table[:3], table[3:TRAIN], table[TRAIN:]) > 0.9


def test_texts_alone_can_be_asked_of_a_memory_that_had_more_columns(sma, score, random):
    table = useful("text", random)
    wide = table.assign(team=table["label"].map(dict(enumerate("aabb"))))
    assert score(wide[:TRAIN], table[TRAIN:]) > 0.93
    assert "lacks the columns 'team'" in sma.notes


def test_respelt_values_are_the_same_and_unseen_ones_are_named_until_learned(sma, score, random):
    doors = random.choice(["2", "4", "5+"], 90)
    table = useless("numbers", random, 90).assign(doors=doors, label=doors)
    assert score(table[:60], table[60:].replace({"doors": {"2": "2.0", "4": "04"}})) == 1
    assert "unlike any value" not in sma.notes
    renamed = table.replace({"doors": {"5+": "many"}})
    score(table, renamed)
    assert "under 'doors', the values 'many' in" in sma.notes
    score(table, renamed, renamed)
    assert "unlike any value" not in sma.notes


def test_twin_labels_are_named(sma, random):
    table = useless("numbers", random, 4)
    table.assign(label=["low", "high", "1", "-1"]).to_csv("a.csv", index=False)
    table.assign(label=["low.", "High", "1.0", "11"]).to_csv("b.csv", index=False)
    sma("learn m.db a.csv")
    assert "spelt" not in sma.notes
    sma("learn m.db b.csv")
    assert "count as different: 'low' and 'low.'; 'high' and 'High'.\n" in sma.notes
