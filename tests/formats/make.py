"""Write files of the current format, and what each holds. Never remake a released one.

python -m tests.formats.make
"""

import hashlib
import json
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from scipy.fft import dct

from sma import StoredMemory, SyntheticMemory
from sma.data.conversations.written import load_chats
from sma.dialogue import ConversationMemory, train_reward
from sma.dialogue.training import Training, prepare, train_recall
from sma.encoders.frozen import HashingEncoder, Remembering
from sma.encoders.layout import Layout, Records
from sma.evaluation.config import plan
from sma.evaluation.sweep import sweep
from sma.storage.database import FORMAT
from tests.helpers import blobs, daily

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
PLUGINS = [f"tests/formats/released_parts.py:{name}" for name in ("Everything", "Favoured")]
SNAPSHOTS = {
    "vectors": {"budget": "7kB", "rule_settings": {"replay": {"steps": 8}}},
    "network": {"budget": "24kB", "network": "mlp:16", "bits": 4},
    "images": {"budget": "24kB", "network": "conv:8", "bits": 4},
    "plugins": {
        "budget": "9kB",
        "rules": ["abstract", "link", "replay", "appraise", PLUGINS[0]],
        "forgetting": {"signals": {PLUGINS[1]: 5}},
    },
}
RUN = {
    "benchmark": "tests/formats/released_parts.py:Corners",
    "benchmark_settings": {"noise": 0.5},
    "budget": "10kB",
    "device": "cpu",
    "methods": ["sma", "ruled", "slda", "tests/formats/released_parts.py:LastExample"],
    "ruled": {"method": "sma", "rules": SNAPSHOTS["plugins"]["rules"]},
}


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


def snapshot(path, **options):
    """It has forgotten some episodes, and has others that no consolidation has seen."""
    memory = SyntheticMemory(period=100, device="cpu", **options)
    points, labels = blobs(6, 105, noise=1.0)
    memory.observe(shaped(points, path.name), [f"label {label}" for label in labels])
    memory.save(path)
    return answers(memory, path.name)


def shaped(points, name):
    return points.reshape(-1, 1, 4, 4) if "images" in name else points


def answers(memory, name):
    chances = memory.predict_proba(shaped(blobs(6, 3, noise=1.5, seed=1)[0], name))
    held = {"sizes": memory.sizes(), "labels": memory.labels, "bytes": memory.nbytes}
    return held | {"probabilities": chances.astype(float).round(4).tolist()}


def policy(path):
    encoder, settings = Remembering(HashingEncoder(384)), Training(150)
    train_recall(*prepare(encoder, [load_chats(with_assistant=True)], settings), settings).save(
        path
    )
    return decisions(path)


def decisions(path):
    memory = ConversationMemory(encoder="hashing", policy=path)
    memory.add(daily(TALK), "ann")
    facts = [[fact.kind, fact.text] for fact in memory.facts("ann", history=True)]
    return {"facts": facts, "first": memory.recall("jazz", "ann", now="2025-02-01")[0].text}


def reward(path):
    told = {"action": "recall", "sensitivity": {"health": 1}}
    pairs = [{"context": "clinic", "chosen": told}, {"context": "shop", "rejected": told}]
    (model := train_reward(pairs * 5, encoder="hashing")).save(path)
    return scores(model)


def scores(model):
    return {c: model.score("recall", c, sensitivity={"health": 1}) for c in ("clinic", "shop", "x")}


def results(path):
    with TemporaryDirectory() as folder:
        config, jobs = plan(RUN | {"out": folder})
        sweep(jobs, config).save(path)
    return {"arithmetic": arithmetic()}


def arithmetic():
    """A digest that differs where a processor or a library rounds differently."""
    points = np.random.default_rng(0).standard_normal((301, 40), dtype=np.float32)
    rows = torch.from_numpy(points)
    gram = rows.T @ rows
    parts = [gram, *torch.linalg.eigh(gram), torch.linalg.cholesky(gram), rows.softmax(1).log()]
    parts += [rows.square().sum(1), points.T @ points, np.exp(points).mean(0), dct(points)]
    parts += [torch.empty(64).normal_(generator=torch.Generator().manual_seed(0))]
    return hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in parts)).hexdigest()


MAKERS = {
    "texts.db": texts,
    "table.db": table,
    "talk.db": talk,
    "locked.db": lambda path: talk(path, KEY),
    **{f"{name}.safetensors": partial(snapshot, **own) for name, own in SNAPSHOTS.items()},
    "policy.safetensors": policy,
    "reward.model.json": reward,
    "run.results.json": results,
}

if __name__ == "__main__":
    for name, make in MAKERS.items():
        file = Path(__file__).with_name(f"{FORMAT}-{name}")
        if not file.exists() and (holds := make(file)):
            expected = file.with_name(f"{file.name.partition('.')[0]}.json")
            expected.write_text(json.dumps(holds, ensure_ascii=False) + "\n", "utf-8")
