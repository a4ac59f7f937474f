import re
import shutil
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sma import Embedded, SMAError, StoredMemory, SyntheticMemory, export, merge
from sma.semantic.terms import Terms
from sma.semantic.words import PIECE, Words, kinds
from sma.storage import rice
from sma.storage.state import state_bytes
from tests.helpers import assert_same_state

KEYWORDS = {"north": "glacier", "south": "savanna", "east": "monsoon", "west": "prairie"}


def notes(count, seed=0, words=KEYWORDS, width=160):
    """Only one word of each text tells its label. The vectors are noise."""
    random = np.random.default_rng(seed)
    labels = random.choice([*words], count).tolist()
    fillers = random.integers(0, 300, (count, 3))
    texts = [f"w{a} {words[k]} w{b} w{c}" for k, (a, b, c) in zip(labels, fillers, strict=True)]
    return Embedded(random.normal(size=(count, width)), texts), labels


def taught(count=800, budget="1MiB", **settings):
    memory = SyntheticMemory(budget, **settings)
    memory.observe(*notes(count))
    return memory


def accuracy(memory, **options):
    queries, answers = notes(300, seed=1, **options)
    return np.mean(memory.predict(queries) == answers)


def spelt(text):
    words = Words([text])
    return set(words.spellings(words.terms[kinds(words.terms) != PIECE].tolist()).values())


def terms_of(memory, label):
    graph = memory.graph()
    (node,) = (node for node, name in graph.nodes(data="label") if name == label)
    return [graph.nodes[n]["text"] for n in graph.predecessors(node) if n.startswith("term ")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Not  ARRIVED!", {"not", "arrived", "!", "not arrived", "arrived!"}),
        ("卡没到", {"卡", "没", "到", "卡没", "没到"}),
        ("बिल भुगतान", {"बिल", "भुगतान", "बिल भुगतान"}),
        ("ไทย", {"ไ", "ท", "ย", "ไท", "ทย"}),
        ("\uff21\uff22 \0\ud800", {"ab"}),
        ("", set()),
    ],
)
def test_terms_worked_by_hand(text, expected):
    assert spelt(text) == expected


def test_the_hashes_that_files_hold_never_change():
    assert Words(["tuberculosis"]).terms.tolist() == [
        2265901,
        8528134,
        10491084,
        10491085,
        10492090,
        10568322,
        11361466,
        12079442,
        12879842,
        14090486,
    ]


@given(st.lists(st.text(max_size=30), max_size=6))
def test_a_text_has_the_same_terms_in_any_batch(texts):
    together = Words(texts)
    for number, text in enumerate(texts):
        assert together.terms[together.owners == number].tolist() == Words([text]).terms.tolist()


@given(st.lists(st.integers(0, 2**24), max_size=40))
def test_rices_code_gives_back_its_numbers_in_the_size_that_it_said(numbers):
    values = np.array(numbers, np.int64)
    assert rice.unpacked(code := rice.packed(values)).tolist() == numbers
    assert code.nbytes == rice.packed_size(values)


@given(st.lists(st.tuples(st.text("ab c", max_size=9), st.integers(1, 4)), min_size=2, max_size=12))
def test_edges_count_texts_through_joining_leaving_and_packing(pairs):
    def of(some):
        return Terms.of(Words([text for text, _ in some]), np.array([n for _, n in some]))

    terms = of(pairs[::2]).joined(of(pairs[1::2])).without(of(pairs[:1]))
    assert terms.nbytes == state_bytes(terms.state())
    terms = Terms.restored(terms.state())
    expected = Counter((t, label) for text, label in pairs[1:] for t in Words([text]).terms)
    edges = zip(terms.terms, terms.labels, strict=True)
    assert dict(zip(edges, terms.counts, strict=True)) == expected


@pytest.mark.parametrize(
    ("settings", "least", "most"),
    [
        ({}, 0.97, 1),
        ({"gnn": None}, 0.97, 1),
        ({"keep_episodes": False}, 0.9, 1),
        ({"readout": {"gnn": False}}, 0, 0.4),
        ({"readout": {"edges": "shuffled"}}, 0, 0.6),
    ],
)
def test_messages_tell_what_the_vectors_do_not(settings, least, most):
    assert least <= accuracy(taught(**settings)) <= most


def test_a_message_is_the_documented_formula():
    memory = SyntheticMemory(gnn=None)
    memory.observe(Embedded(np.eye(4), ["x p", "x q", "x r", "y s"]), ["a", "a", "b", "b"])
    found = {own.label: own.terms for own in memory.explain(Embedded(np.ones((1, 4)), ["x"]))[0]}
    # The stem and its pair with the start each lead to 2 labels, which have half the texts each.
    messages = [np.log(1 + count / (2 * 2 * 0.5)) for count in (2, 1)]
    assert found["a"] == {"x": pytest.approx(0.5 * 2 * (messages[0] - messages[1]) / 2**0.5)}
    assert found["b"] == {}


def test_a_new_labels_terms_count_before_any_consolidation():
    memory, words = taught(768), KEYWORDS | {"centre": "plateau"}
    memory.observe(*notes(60, seed=2, words={"centre": "plateau"}))
    assert memory.sizes()["consolidations"] == 3
    assert accuracy(memory, words=words) > 0.95


def test_a_description_gives_terms():
    memory, vectors = SyntheticMemory(), 1 + np.eye(4, 160) / 100
    memory.describe({k: Embedded(v, KEYWORDS[k]) for k, v in zip(KEYWORDS, vectors, strict=True)})
    queries = Embedded(np.ones((4, 160)), [f"the {word}" for word in KEYWORDS.values()])
    assert memory.predict(queries).tolist() == [*KEYWORDS]


def test_unmet_terms_make_a_text_strange():
    memory, unknown = taught(), notes(100, seed=3, words={"none": "volcano"})[0]
    known, strange = (memory.predict(q, abstain=0.1) for q in (notes(100, seed=1)[0], unknown))
    assert [*known].count(None) < 25 and [*strange].count(None) > 50


def test_the_gnn_is_trained_and_a_loaded_memory_goes_on_alike(tmp_path):
    memory = taught(1500, "200kB")
    assert memory.state()["model.messages"].any()
    memory.save(tmp_path / "saved")
    twin = SyntheticMemory.load(tmp_path / "saved")
    for each in (memory, twin):
        each.observe(*notes(1500, seed=4))
        assert each.nbytes == state_bytes(each.state()) <= 200_000
    assert_same_state(memory.state(), twin.state())


def test_the_edges_that_tell_outlast_the_rest_unless_forgetting_is_blind():
    wise, blind = (taught(2000, "10kB", forgetting={"signals": s}) for s in ({"use": 1}, {}))
    assert wise.sizes()["term_edges"] < taught(2000).sizes()["term_edges"] / 2
    assert accuracy(wise) > 0.95
    counts = [each._engine.graph.terms.counts.sum() for each in (wise, blind)]
    assert counts[0] > 1.3 * counts[1]


def test_explain_and_the_graph_name_the_word_that_decides(tmp_path):
    memory = taught()
    (best, *_), *_ = memory.explain(Embedded(np.zeros((1, 160)), ["w1 Glacier w2"]))
    assert (best.label, best.decided_by, next(iter(best.terms))) == ("north", "terms", "glacier")
    assert {label: terms_of(memory, label)[0] for label in KEYWORDS} == KEYWORDS
    nx.write_graphml(memory.graph(), tmp_path / "graph.graphml")
    assert nx.read_graphml(tmp_path / "graph.graphml").nodes["term glacier"]["kind"] == "term"


def test_erasing_leaves_the_terms_of_a_memory_that_never_had_the_episode():
    (inputs, labels), memory, other = notes(300), SyntheticMemory(), SyntheticMemory()
    ids = memory.observe(inputs, labels)
    memory.erase(ids[200:250])
    kept = np.r_[:200, 250:300]
    other.observe(inputs[kept], [labels[row] for row in kept])
    for each in (memory, other):
        each.consolidate()
    for name in ("terms", "degrees", "labels", "counts", "sizes"):
        np.testing.assert_array_equal(*(m.state()[f"graph.terms.{name}"] for m in (memory, other)))


@pytest.mark.parametrize("how", ["episodes", "label", "gists"])
def test_erased_words_leave_the_graph_and_the_file(tmp_path, how):
    path, (inputs, labels) = tmp_path / "notes.db", notes(600 if how == "gists" else 250)
    secret = Embedded(np.ones((6, 160)), [f"quetzalcoatl {n}" for n in range(6)])
    with StoredMemory(path, "30kB" if how == "gists" else "1MiB") as memory:
        ids = memory.observe(secret, ["north"] * 6)
        memory.observe(inputs, labels)
        stem = Words(["quetzalcoatl"]).terms
        assert np.isin(stem, memory._engine.graph.terms.terms).any()
        if how == "gists":
            bank = memory._engine.bank
            ids = bank["id"][(bank["label"] == 1) & ((bank["merged"] > 0) | (bank["id"] <= 6))]
            assert bank["merged"].any()
    assert b"quetzalcoatl" in path.read_bytes() or how == "gists"
    with StoredMemory(path) as memory:
        memory.erase(labels=["north"]) if how == "label" else memory.erase(ids)
        assert not np.isin(stem, memory._engine.graph.terms.terms).any()
        assert terms_of(memory, "south")[0] == "savanna"
    assert b"quetzal" not in path.read_bytes()


def test_a_spelling_goes_with_its_episode_though_its_stem_stays():
    memory = SyntheticMemory(encoder="hashing:64")
    ids = memory.observe(["johnsonville", "johnson", "johnson too", "other", "other"], [*"aaabb"])
    memory.consolidate()
    assert b"johnsonville" in memory.state()["graph.terms.spellings"].tobytes()
    memory.erase(ids[:1])
    assert not any(b"johnsonville" in array.tobytes() for array in memory.state().values())
    assert terms_of(memory, "a")[0] == "johnson"


def test_joined_labels_join_their_terms():
    memory = taught()
    memory.rename({"south": "north"})
    assert {"glacier", "savanna"} == set(terms_of(memory, "north")[:2])


@pytest.mark.parametrize("semantic_only", [False, True])
def test_a_merge_joins_terms_unless_it_is_semantic_only(tmp_path, semantic_only):
    for number, names in enumerate((["north", "south"], ["east", "west"])):
        with StoredMemory(tmp_path / f"{number}.db") as memory:
            memory.observe(*notes(300, 10 + number, {name: KEYWORDS[name] for name in names}))
    merge([tmp_path / "0.db", tmp_path / "1.db"], tmp_path / "both.db", semantic_only=semantic_only)
    with StoredMemory(tmp_path / "both.db") as memory:
        assert ("term_edges" in memory.sizes()) == (accuracy(memory) > 0.75) != semantic_only
    assert (b"glacier" in (tmp_path / "both.db").read_bytes()) != semantic_only


def test_terms_follow_labels_that_change_places():
    def tagged(count, seed, names):
        random = np.random.default_rng(seed)
        topics = random.integers(0, 2, count)
        vectors = random.normal(size=(count, 8)) + 3 * topics[:, None]
        texts = [f"{['glacier', 'savanna'][k]} {seed} {n}" for n, k in enumerate(topics)]
        return Embedded(vectors, texts), [names[k] for k in topics]

    memory = SyntheticMemory()
    for seed in range(30):
        memory.observe(*tagged(50, seed, "ab" if seed < 20 else "ba"))
    assert (terms_of(memory, "b")[0], terms_of(memory, "a")[0]) == ("glacier", "savanna")


@pytest.mark.parametrize("release", [1, 2])
def test_an_older_file_takes_terms_from_the_texts_that_it_holds(tmp_path, release):
    path = shutil.copy(Path(__file__).parents[1] / f"formats/{release}-texts.db", tmp_path)
    with StoredMemory(path) as memory:
        assert "term_edges" not in memory.sizes()
        memory.consolidate()
        bank = memory._engine.bank
        held = " ".join(bank.texts(np.flatnonzero(bank["label"] == 1))).casefold()
        found = terms_of(memory, memory.labels[0])
        assert memory.sizes()["term_edges"] and found and all(term in held for term in found)


@pytest.mark.parametrize("texts", [["one"], ["one", None], "ab"])
def test_embedded_needs_a_text_for_each_vector(texts):
    with pytest.raises(SMAError, match=re.escape("one text for each")):
        SyntheticMemory().observe(Embedded(np.eye(2), texts), [0, 1])


def test_a_memory_with_no_episodes_keeps_its_best_edges_in_a_tight_budget():
    memory = taught(3000, "9kB", keep_episodes=False)
    assert memory.nbytes <= 9000 and accuracy(memory) > 0.9


def test_a_private_release_has_no_terms(tmp_path):
    pytest.importorskip("opendp")
    (inputs, labels), memory = notes(600), SyntheticMemory(encoder="hashing:64")
    memory.observe(inputs.texts, labels)
    export(memory, tmp_path / "release.db", epsilon=4, labels=[*KEYWORDS])
    with StoredMemory(tmp_path / "release.db") as release:
        assert "term_edges" in memory.sizes().keys() - release.sizes().keys()
    assert b"glacier" not in (tmp_path / "release.db").read_bytes()
