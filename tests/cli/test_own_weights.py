"""Columns count alike in a data frame, in `sma run` and after a merge."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sma import StoredMemory, SyntheticMemory
from sma.integrations.sklearn import SMAClassifier

WORDS = ["please", "help", "today", "again", "thanks", "sorry", "soon", "now", "why", "how"]


def tickets(rows=150):
    random = np.random.default_rng(0)
    products = random.choice(["router", "payroll", "laptop"], rows)
    texts = [" ".join(random.choice(WORDS, 5)) for _ in products]
    return pd.DataFrame({"text": texts, "product": products}), products


def test_a_frames_dates_are_learned():
    random = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(700, size=300), "D")
    frame = pd.DataFrame({"opened": days, "amount": random.normal(size=300)})
    labels = np.where(days > "2024-10-01", "new", "old")
    assert SMAClassifier().fit(frame[:200], labels[:200]).score(frame[200:], labels[200:]) > 0.9


def test_a_frames_category_outweighs_a_text_that_says_nothing():
    (frame, labels), memory = tickets(), SyntheticMemory(encoder="hashing")
    memory.observe(frame[:30], labels[:30])
    assert memory.predict(frame[30:]).tolist() == labels[30:].tolist()


def test_a_run_keeps_the_weights_of_the_columns(sma):
    frame, labels = tickets()
    frame.assign(label=labels).to_csv("tickets.csv", index=False)
    assert sma("run data.train=tickets.csv encoder=hashing methods=[sma]")[0] == 0
    (run,) = json.loads(Path("runs/tickets/results.json").read_text())["runs"]
    assert run["final_accuracy"] == 1


@pytest.mark.parametrize("order", ["a.db b.db", "b.db a.db"])
def test_a_column_that_was_constant_in_each_memory_counts_in_their_merge(sma, order):
    frame, labels = tickets()
    for name, product in (("a.db", "router"), ("b.db", "laptop")):
        with StoredMemory(name, encoder="hashing") as memory:
            memory.observe(frame[:90][labels[:90] == product], labels[:90][labels[:90] == product])
    assert sma(f"merge {order} --out c.db")[0] == 0
    asked = (np.arange(150) >= 90) & (labels != "payroll")
    with StoredMemory("c.db") as memory:
        assert np.mean(memory.predict(frame[asked]) == labels[asked]) > 0.9
