import numpy as np
import pytest

from sma import SMAError, StoredMemory, merge
from sma.dialogue import ConversationMemory
from sma.encoders.layout import Layout, Records
from sma.memory.stored import summary_of
from sma.storage.state import state_bytes
from tests.helpers import blobs, daily, long_talk

TALK = long_talk()


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def taught(path, inputs, labels, **options):
    with StoredMemory(path, **options) as memory:
        memory.observe(inputs, labels)
    return path


def told(path, messages, user="ann", **options):
    with ConversationMemory(path, **options) as memory:
        memory.add(messages, user)
    return path


def merged(*paths, **options):
    return merge(paths, "c.db", **options), StoredMemory("c.db")


@pytest.mark.parametrize("semantic_only", [False, True])
@pytest.mark.parametrize(("first", "second"), [("16kB", "16kB"), ("16kB", "1GiB"), (None, "16kB")])
def test_halves_that_overlap_come_near_the_bayes_rate(tmp_path, first, second, semantic_only):
    (points, labels), (tests, answers) = blobs(8, 200, noise=1.5), blobs(8, 200, noise=1.5, seed=1)
    ours = (labels < 3) | (labels < 5) & (np.arange(len(labels)) % 2 == 0)
    taught("a.db", points[ours], labels[ours], budget=first)
    taught("b.db", points[~ours][::-1], labels[~ours][::-1], budget=second)
    before = [(tmp_path / name).read_bytes() for name in ("a.db", "b.db")]
    _, memory = merged("a.db", "b.db", semantic_only=semantic_only, budget="16kB")
    centres = blobs(8, 1, noise=0)[0]
    bayes = (np.square(tests[:, None] - centres).sum(2).argmin(1) == answers).mean()
    assert (memory.predict(tests) == answers).mean() > bayes - 0.04
    assert [own["seen"] for own in summary_of(memory)["labels"]] == [200] * 8
    assert memory.nbytes == state_bytes(memory.state()) <= 16_000
    assert (memory.sizes()["episodes"] == 0) == semantic_only
    assert [(tmp_path / name).read_bytes() for name in ("a.db", "b.db")] == before
    memory.observe(points[:300], labels[:300])


def test_the_merged_covariance_is_that_of_all_examples():
    points, labels = blobs(4, 500, width=8)
    points *= np.where(labels[:, None] < 2, [3, *[1] * 7], [1, 2, *[1] * 6]).astype(np.float32)
    _, memory = merged(
        *(
            taught(
                f"{n}.db", points[own], labels[own], rule_settings={"abstract": {"smallest": 999}}
            )
            for n, own in enumerate([labels < 2, labels >= 2])
        )
    )
    deviations = points - np.repeat(points.reshape(4, 500, 8).mean(1), 500, axis=0)
    covariance = memory._engine.graph.covariance
    ours = covariance.spread * (covariance.factor.T @ covariance.factor)
    ours *= np.outer(*[memory._engine.model.units.scales] * 2)
    np.testing.assert_allclose(ours, deviations.T @ deviations / 1996, atol=0.01)


def test_tables_that_were_scaled_differently_meet_in_one_space():
    points, labels = blobs(6, 60, width=4, noise=0.15)
    records = Records(
        Layout(numbers=list("wxyz")), np.arange(360), numbers=100 * points, file="t.csv"
    )
    taught("a.db", records[:180], labels[:180])
    taught("b.db", records[180:], labels[180:])
    _, memory = merged("a.db", "b.db")
    assert (memory.predict(records) == labels).mean() > 0.98
    (nearest,) = memory.recall(records[300:301], k=1)[0]
    assert memory.provenance(nearest.id)[0] == "t.csv:300"


@pytest.mark.parametrize(
    ("pinned", "times", "winner", "reason"),
    [
        (False, (9, 5), "a", "later"),
        (False, (5, 5), "b", "named later"),
        (True, (5, 9), "a", "pinned"),
    ],
)
def test_a_conflict_is_settled_by_pin_time_and_source(monkeypatch, pinned, times, winner, reason):
    for name, when in zip("ab", times, strict=True):
        with (
            monkeypatch.context() as patch,
            StoredMemory(f"{name}.db", encoder="hashing") as memory,
        ):
            patch.setattr("time.time", lambda when=when: when)
            memory.observe(["my card is lost"], [name], pinned=pinned and name == "a")
            memory.observe(["hello there"], ["greeting"])
    report, memory = merged("a.db", "b.db")
    (conflict,) = report.conflicts
    assert (conflict.kept, conflict.kept_from, conflict.reason) == (winner, f"{winner}.db", reason)
    assert sorted(memory.labels) == [winner, "greeting"]
    assert (memory.sizes()["episodes"], memory.sizes()["set_aside"]) == (3, 1)


def test_with_semantic_only_no_text_and_no_lone_example_leaves(tmp_path):
    taught(
        "a.db",
        ["quixblat one", "quixblat two", "alone", "alone"],
        ["x", "x", "lonely", "lonely"],
        encoder="hashing",
    )
    taught("b.db", ["rain today", "rain tomorrow"], ["y", "y"], encoder="hashing")
    told("b.db", daily(["I live in quixblat."]), encoder="hashing")
    report, memory = merged("a.db", "b.db", semantic_only=True)
    assert memory.predict(["quixblat", "rain"]).tolist() == memory.labels == ["x", "y"]
    assert not any(word in (tmp_path / "c.db").read_bytes() for word in (b"quixblat", b"lonely"))
    assert "only one example" in report.notes[0] and "its conversations" in report.notes[-1]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"encoder": "hashing:64"}, "has the encoder"),
        ({"encoder": "hashing", "network": "mlp:8"}, "own encoder"),
    ],
)
def test_what_cannot_merge_is_refused_and_leaves_no_file(tmp_path, other, cause):
    taught("a.db", ["one"], ["x"], encoder="hashing")
    with pytest.raises(SMAError, match=cause):
        merged("a.db", taught("b.db", ["two"], ["y"], **other))
    with pytest.raises(SMAError, match="does not exist"):
        merged("a.db", "typo.db")
    with pytest.raises(SMAError, match="never overwrites"):
        merge(["a.db"], "b.db")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.db", "b.db"]


def test_what_two_files_both_learned_counts_once_whatever_the_labels_type():
    for name, labels in {"a.db": [0, 0], "b.db": ["0", "0"]}.items():
        taught(taught(name, ["one card", "two cards"], labels, encoder="hashing"), ["a note"], None)
    report, memory = merged("a.db", "b.db")
    assert (report.conflicts, memory.labels, memory.sizes()["episodes"]) == ([], [0], 3)


def test_a_file_that_both_learned_counts_once_on_different_scales():
    points, labels = blobs(4, 40, width=4, noise=0.15)
    records = Records(Layout(numbers=list("wxyz")), np.arange(160), numbers=points, file="t.csv")
    taught("a.db", records[:100], labels[:100])
    taught("b.db", records[60:], labels[60:])
    assert merged("a.db", "b.db")[1].sizes()["episodes"] == 160


def held(memory):
    return [(i.text, i.time, i.until, len(i.sources)) for i in memory.facts("ann", history=True)]


def test_conversations_merge_into_what_one_memory_would_hold():
    said = daily(
        [
            "I work at Acme.",
            "I live in Oslo.",
            "I now work at Globex.",
            "I moved to Rome.",
            "I love jazz.",
        ]
    )
    told("a.db", [said[0], *said[3:]])
    told(told("b.db", [said[1], said[2], said[4]]), said[:1], "bob")
    report = merge(["a.db", "b.db"], "c.db")
    memory = ConversationMemory("c.db")
    assert held(memory) == held(ConversationMemory(told("whole.db", said)))
    assert [(c.about, c.kept, c.kept_from, c.lost, c.lost_from) for c in report.conflicts] == [
        ("ann", "I now work at Globex.", "b.db", "I work at Acme.", "a.db"),
        ("ann", "I moved to Rome.", "a.db", "I live in Oslo.", "b.db"),
    ]
    assert [turn.text for turn in memory.turns("ann")] == [each["content"] for each in said]
    assert memory.users() == ["ann", "bob"] and memory.add(said[:1], "bob") == ["t1"]


def test_a_merge_reports_a_fact_that_it_only_doubts():
    old, new = daily(["I hate jazz.", "I really love jazz."])
    (conflict,) = merge([told("a.db", [old]), told("b.db", [new])], "c.db").conflicts
    assert (conflict.lost, conflict.kept) == (old["content"], new["content"])
    assert "possibly outdated" in conflict.reason
    assert [bool(f.doubted_by) for f in ConversationMemory("c.db").facts("ann")] == [True, False]


@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_that_has_forgotten_turns_adds_nothing(order):
    paths = [
        told(f"{n}.db", TALK[:150], encoder="hashing", budget=b)
        for n, b in enumerate([None, "16KiB"])
    ]
    merge(paths[::order], "c.db")
    memory, whole = ConversationMemory("c.db"), ConversationMemory(paths[0])
    turns = {turn.sources[0]: turn.text for turn in memory.turns("ann")}
    assert list(turns.values()) == [turn.text for turn in whole.turns("ann")]
    assert all(fact.text in turns[fact.sources[-1]] for fact in memory.facts("ann"))
    assert sorted(f.text for f in memory.facts("ann")) == sorted(f.text for f in whole.facts("ann"))


def test_a_merge_undoes_no_erasure_and_no_withdrawal(tmp_path):
    policy = {"categories": {"health": {"store": "consent"}}}
    for name in "ab":
        with ConversationMemory(f"{name}.db", encoder="hashing") as memory:
            memory.set_privacy(policy)
            memory.consent("ann", "health")
            memory.add(daily(["I have asthma.", "I love jazz."]), "ann")
            for common in (False, True):
                memory.add(daily(["I live in Quixblat."]), "zorro", common=common)
    with ConversationMemory("a.db") as memory:
        memory.erase("zorro")
        memory.consent("ann", "health", given=False)
    (conflict,) = merge(["a.db", "b.db"], "c.db").conflicts
    assert conflict.kept == "no consent to health"
    assert [turn.text for turn in ConversationMemory("c.db").turns("ann")] == ["I love jazz."]
    assert not any(
        w in (tmp_path / "c.db").read_bytes() for w in (b"Quixblat", b"zorro", b"asthma")
    )
    merge(["c.db", "b.db"], "again.db")
    assert ConversationMemory("again.db").users() == ["ann"]
    told("b.db", daily(["I am back."]), "zorro")
    merge(["c.db", "b.db"], "back.db")
    assert [turn.text for turn in ConversationMemory("back.db").turns("zorro")] == ["I am back."]
    with pytest.raises(SMAError, match="different privacy policies"):
        merge(["a.db", told("lax.db", TALK[:1], encoder="hashing")], "d.db")
