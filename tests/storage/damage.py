"""Random damage to small files. `python -m tests.storage.damage N` tries N of each kind."""

import json
import random
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np

from sma import SMAError, StoredMemory, SyntheticMemory
from sma.dialogue import ConversationMemory
from sma.storage.database import Database
from sma.storage.snapshot import load_snapshot
from tests.helpers import daily

TEXTS = [f"{topic} number {n}" for n in range(20) for topic in ("my card", "the rain", "a bus")]
TOPICS = ["card", "weather", "travel"] * 20
SAID = daily(["I work at Acme.", "I have asthma.", "I love jazz.", "I live in Oslo."])
KINDS = ("labels", "talk", "locked", "snapshot")


def key_of(kind):
    return "a key" if kind == "locked" else None


def make(kind, path):
    if kind == "snapshot":
        memory = SyntheticMemory(encoder="hashing:32")
        memory.observe(TEXTS, TOPICS)
        memory.save(path)
    elif kind == "labels":
        with StoredMemory(path, encoder="hashing:32") as memory:
            memory.observe(TEXTS, TOPICS)
            memory.consolidate()
    else:
        with ConversationMemory(path, encoder="hashing:32", key=key_of(kind)) as memory:
            memory.set_privacy({"categories": {"health": {"store": "consent"}}})
            memory.consent("ann", "health")
            for user in ("ann", "bob"):
                memory.add(SAID, user)
            memory.erase("bob", "t1")
            memory.recall("jazz", "ann")
    return path


def answers(kind, path):
    """Whatever a user could read."""
    if kind == "snapshot":
        description, state = load_snapshot(path, "memory")
        return description, {n: (a.dtype, a.shape, a.tobytes()) for n, a in state.items()}
    if kind == "labels":
        with StoredMemory(path, read_only=True) as memory:
            state = {name: array.tobytes() for name, array in memory.state().items()}
            chances = np.asarray(memory.predict_proba(TEXTS[:6])).tolist()
            return state, memory.labels, chances, [memory.provenance(n) for n in (1, 30, 60)]
    with ConversationMemory(path, read_only=True, key=key_of(kind)) as memory:
        store, users = memory._store, memory.users()
        with store.reading():
            cores = [{n: a.tobytes() for n, a in store.core(u).state().items()} for u in users]
            noted = [(store.ledger.uses(u).tolist(), store.ledger.shown(u)) for u in users]
            erased = [store.ledger.erasures.of(user).all for user in users]
            held = [json.dumps(memory.export(user)) for user in users]
            return cores, noted, erased, held, memory.privacy(), memory.audit()


def harmed(content, seed):
    """An overwrite of 64 bytes, or a flip of one bit, where the file is not empty."""
    chance, content = random.Random(seed), bytearray(content)
    place = chance.choice(np.flatnonzero(np.frombuffer(content, np.uint8)))
    if seed % 2:
        content[place] ^= 1 << chance.randrange(8)
    else:
        content[place : place + 64] = chance.randbytes(len(content[place : place + 64]))
    return bytes(content)


def outcomes(kind, folder, seeds):
    """Counts of `refused`, `harmless`, `changed`, and `missed` by the check of the whole file."""
    original, counts = make(kind, folder / kind), Counter()
    right, content = answers(kind, original), original.read_bytes()
    for seed in seeds:
        (path := folder / f"{kind}{seed}").write_bytes(harmed(content, seed))
        try:
            counts["harmless" if answers(kind, path) == right else "changed"] += 1
        except SMAError as error:
            assert path.name in str(error), (seed, error)
            counts["refused"] += 1
            counts["missed"] += kind != "snapshot" and passes(path, key_of(kind))
        path.unlink()
    return +counts


def passes(path, key=None):
    try:
        with closing(Database(path, read_only=True, wait=0, key=key)) as database:
            return database.check()
    except SMAError:
        return False


if __name__ == "__main__":
    for each in KINDS:
        with tempfile.TemporaryDirectory() as scratch:
            trials = int(sys.argv[1]) // (
                10 if each == "locked" else 1
            )  # Its key is slow to derive.
            print(each, dict(outcomes(each, Path(scratch), range(trials))), flush=True)
