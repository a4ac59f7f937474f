"""Write files of the current format, and what each holds. Never remake a released one."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from sma import StoredMemory
from sma.dialogue import ConversationMemory
from sma.encoders.layout import Layout, Records
from sma.storage.database import FORMAT

KEY = "a test key"
TOPICS = {
    "card": "card arrive post lost",
    "007": "agent secret spy mission",
    "天气": "下雨 天气 明天 晴天",
}
TALK = [
    "I work at Acme.",
    "I have asthma.",
    "I go to church with Charlie in Hyde Park.",
    "I love jazz.",
    "I now work at Globex.",
    "I love jazz.",
    "What is a comet?",
]


def classifier(path, records, labels, inputs, **options):
    with StoredMemory(path, period=30, **options) as memory:
        memory.observe(records, labels)
        memory.observe(inputs[:1], labels[:1], pinned=True)
        memory.erase([2])
        memory.consolidate()
        nearest = [found for (found,) in memory.recall(inputs, k=1)]
        return {
            "sizes": memory.sizes(),
            "inputs": inputs,
            "labels": memory.predict(inputs).tolist(),
            "nearest": [
                [e.id, e.text, memory.provenance(e.id)[0], round(e.distance, 6)] for e in nearest
            ],
        }


def texts(path):
    random, labels = np.random.default_rng(0), np.repeat(list(TOPICS), 40).tolist()
    said = [
        " ".join([*random.permutation(TOPICS[label].split()), str(n)])
        for n, label in enumerate(labels)
    ]
    records = Records(
        Layout(["text"]), np.arange(2, 122), np.array(said, object), file="examples.csv"
    )
    return classifier(
        path, records, labels, list(TOPICS.values()), encoder="hashing:96", budget="16kB"
    )


def table(path):
    centres = [[0, 0], [1, 1000], [2, 0]]
    noise = np.random.default_rng(0).normal(size=(90, 2)) * [0.1, 100]
    numbers = np.repeat(centres, 30, axis=0) + noise
    records = Records(
        Layout(numbers=["x", "y"]), np.arange(2, 92), numbers=numbers, file="examples.csv"
    )
    return classifier(path, records, np.repeat(["low", "mid", "high"], 30).tolist(), centres)


def talk(path, key=None):
    start = datetime.fromisoformat("2025-01-06T10:00+02:00")
    said = [
        {"role": "user", "content": c, "time": start + timedelta(n)} for n, c in enumerate(TALK)
    ]
    reply = {"role": "assistant", "content": "Ice and dust.", "name": "Max"}
    with ConversationMemory(path, encoder="hashing:64", reward="shipped", key=key) as memory:
        memory.set_privacy(
            {"categories": {"health": {"store": "consent"}, "faith": {"words": ["church"]}}}
        )
        memory.consent("ann", "health")
        for user in ("ann", "bob", "cleo"):
            memory.add([*said, reply], user)
        memory.add(said[3:4], "bob", common=True)
        memory.pin("ann", "t2")
        memory.edit("bob", "t7", "What is a meteor?")
        memory.erase("cleo")
    with ConversationMemory(path, read_only=True, key=key) as memory:
        return held(memory)


def held(memory):
    exports = {user: memory.export(user) for user in ("ann", "bob", "cleo")}
    shown = sorted(item.id for item in memory.recall("jazz", "ann", audience="shop"))
    return {"users": memory.users(), "privacy": memory.privacy(), "shown": shown} | exports


if __name__ == "__main__":
    makers = {"texts": texts, "table": table, "talk": talk, "locked": lambda path: talk(path, KEY)}
    for name, make in makers.items():
        file = Path(__file__).with_name(f"{FORMAT}-{name}.db")
        if not file.exists():
            file.with_suffix(".json").write_text(
                json.dumps(make(file), ensure_ascii=False) + "\n", "utf-8"
            )
