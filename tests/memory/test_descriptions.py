import networkx as nx
import numpy as np
import pytest

from sma import SMAError, StoredMemory, SyntheticMemory, merge
from sma.reporting.graph import draw_graph
from tests.helpers import assert_same_state

WORDS = {"rain": "rain and clouds", "card": "a lost bank card", "money": "banks and money"}


def world(labels=40, width=160, noise=1.5, seed=0):
    """Descriptions lie near the centres, but twice as far out and all shifted one way."""
    random = np.random.default_rng(seed)
    centres = random.normal(size=(labels, width))
    names = 2 * (centres + 0.6 * random.normal(size=centres.shape)) + 3 * random.normal(size=width)

    def draw(which, each):
        targets = np.repeat(which, each)
        return centres[targets] + noise * random.normal(size=(len(targets), width)), targets

    return names, draw


def accuracy(memory, inputs, labels):
    return np.mean(memory.predict(inputs) == labels)


def told(memory=None):
    memory = memory or SyntheticMemory(encoder="hashing")
    memory.describe(WORDS, parents={"card": "money"})
    return memory


def test_a_description_is_moved_as_the_known_labels_show():
    names, draw = world()
    memory, as_examples = SyntheticMemory(), SyntheticMemory()
    for own in (memory, as_examples):
        own.observe(*draw(range(30), 30))
    memory.describe(dict(enumerate(names)))
    as_examples.observe(names[30:], range(30, 40))
    new, old = draw(range(30, 40), 20), draw(range(30), 10)
    assert accuracy(memory, *new) > 0.95 and accuracy(memory, *old) > 0.95
    assert accuracy(as_examples, *new) < 0.5


def test_examples_take_over_from_a_wrong_description():
    names, draw = world(labels=10)
    memory, test = SyntheticMemory(), draw([8, 9], 30)
    memory.observe(*draw(range(8), 40))
    memory.describe(dict(enumerate(names[[*range(8), 9, 8]])))
    assert accuracy(memory, *test) < 0.1
    memory.observe(*draw([8, 9], 20))
    assert accuracy(memory, *test) > 0.95


def test_a_parent_places_a_label_whose_description_says_nothing():
    random = np.random.default_rng(0)
    families = np.arange(24) % 4
    centres = 3 * random.normal(size=(4, 64))[families] + random.normal(size=(24, 64))
    targets = np.repeat(np.arange(20), 20)
    points = centres[targets] + random.normal(size=(400, 64))
    names = {label: random.normal(size=64) for label in [*range(24), *"abcd"]}
    scores = []
    for parents in (None, {label: "abcd"[own] for label, own in enumerate(families)}):
        memory = SyntheticMemory()
        memory.observe(points, targets)
        memory.describe(names, parents=parents)
        columns = [memory.labels.index(label) for label in range(20, 24)]
        scores.append(np.mean(memory.predict_proba(centres[20:])[:, columns].argmax(1) == range(4)))
    assert scores[0] < scores[1] == 1


def test_a_gnn_is_given_an_edge_between_labels_with_one_parent():
    names, draw = world(labels=6, width=16, noise=3)
    memory, seen = SyntheticMemory(gnn="torch_geometric.nn:SAGEConv"), []
    memory.observe(*draw(range(6), 50))
    memory._engine.model.gnn.register_forward_pre_hook(lambda _, graphs: seen.append(graphs[0]))
    queries = draw(range(6), 5)[0]
    memory.predict(queries)
    memory.describe(dict(enumerate(names)), parents={1: 0, 2: 0})
    memory.predict(queries)
    assert [bool((own.edge_type == 1).any()) for own in seen] == [False, True]


def test_descriptions_alone_predict_and_a_parent_only_groups():
    memory = told()
    assert memory.predict(["my card is lost", "rain", "money"]).tolist()[:2] == ["card", "rain"]
    assert memory.predict_proba(["banks and money"])[0, memory.labels.index("money")] == 0
    (best, *_) = memory.explain(["my card is lost"])[0]
    assert (best.examples, best.decided_by) == (0, "description")
    assert (best.description, best.parents) == ("a lost bank card", ["money"])
    memory.observe(["banks and money"], ["money"])
    assert memory.predict(["banks and money"]) == ["money"]


def test_the_graph_shows_them(tmp_path):
    nx.write_graphml(told().graph(), tmp_path / "graph.graphml")
    graph = nx.read_graphml(tmp_path / "graph.graphml")
    assert {
        own["label"]: own["description"] for own in graph.nodes.values() if "label" in own
    } == WORDS
    assert [(a, b) for a, b, kind in graph.edges(data="kind") if kind == "parent"] == [
        ("label 2", "label 3")
    ]
    (axes,) = draw_graph(told().graph()).axes
    assert {"money", "card", "rain"} <= {text.get_text() for text in axes.texts}


def test_describing_again_replaces_and_takes_no_more_room():
    memory = told()
    before = memory.nbytes
    assert told(memory).nbytes == before
    memory.describe({"card": "plastic"}, parents={"card": None})
    best = memory.explain(["plastic"])[0][0]
    assert (best.label, best.description, best.parents) == ("card", "plastic", [])
    memory.describe({}, parents={"rain": "money"})
    assert memory.explain(["rain"])[0][0].parents == ["money"]


@pytest.mark.parametrize(
    ("descriptions", "parents", "message"),
    [
        ({"new": "fine"}, {"new": "nobody"}, "parent 'nobody' is unknown"),
        ({"new": "fine"}, {"nobody": "new"}, "label 'nobody' is unknown"),
        ({"new": "fine"}, {"money": "new", "new": "card"}, "cycle"),
        ({}, {"rain": "rain"}, "cycle"),
        ({"new": " \n"}, None, "description of 'new' is empty"),
        ({"new": None}, None, "description of 'new' is empty"),
        ({1.5: "fine"}, None, "strings or integers"),
        (["new"], None, "as {label: text}"),
        ({"new": "fine", "other": 3}, None, "takes texts"),
        (dict.fromkeys(range(90), "long " * 400), None, "too small"),
    ],
)
def test_bad_descriptions_change_nothing(descriptions, parents, message):
    memory = told(SyntheticMemory("200kB", encoder="hashing"))
    before = memory.state()
    with pytest.raises(SMAError, match=message):
        memory.describe(descriptions, parents=parents)
    assert_same_state(before, memory.state())


def test_a_memory_of_numbers_refuses_a_text():
    memory = SyntheticMemory()
    memory.observe(np.eye(3), range(3))
    with pytest.raises(SMAError, match="numbers"):
        memory.describe({3: "a text"})
    assert memory.labels == [0, 1, 2]


def test_descriptions_outlast_pressure_within_the_budget(tmp_path):
    names, draw = world()
    memory = SyntheticMemory("80kB")
    memory.describe(dict(enumerate(names)))
    for label in range(30):
        memory.observe(*draw([label], 120))
        assert memory.nbytes == sum(own.nbytes for own in memory.state().values()) <= 80_000
    memory.save(tmp_path / "saved")
    loaded, test = SyntheticMemory.load(tmp_path / "saved"), draw(range(30, 40), 20)
    assert memory.sizes()["evictions"] and accuracy(loaded, *test) > 0.9
    np.testing.assert_array_equal(loaded.predict_proba(test[0]), memory.predict_proba(test[0]))


@pytest.mark.parametrize("semantic_only", [False, True])
def test_files_keep_merge_and_erase_them(tmp_path, semantic_only):
    first, second, both = (tmp_path / name for name in ("a.db", "b.db", "both.db"))
    with StoredMemory(first, encoder="hashing") as a, StoredMemory(second, encoder="hashing") as b:
        told(a)
        b.describe({"jazz": "play some jazz", "card": "my secret plastic card"})
    merge([first, second], both, semantic_only=semantic_only)
    with StoredMemory(both) as memory:
        best = memory.explain(["secret plastic card"])[0][0]
        assert best.description == (None if semantic_only else "my secret plastic card")
        assert (best.label, best.parents) == ("card", ["money"])
        assert memory.sizes()["nodes"] == 4
        memory.erase(labels=["card"])
        assert memory.labels == ["rain", "money", "jazz"]
    assert b"secret" not in both.read_bytes()


def test_joined_labels_keep_one_description():
    memory = told()
    memory.rename({"card": "money"})
    best = memory.explain(["banks and money"])[0][0]
    assert (best.label, best.parents, memory.sizes()["nodes"]) == ("money", [], 2)
    memory.rename({"money": "rain"})
    assert memory.explain(["rain"])[0][0].description == WORDS["rain"]


def test_joining_labels_leaves_no_cycle():
    memory = told()
    memory.describe({}, parents={"rain": "card"})
    memory.rename({"money": "rain"})
    assert memory.predict_proba(["rain"]).sum() == pytest.approx(1)
    memory.describe({"jazz": "music"})


def test_a_name_goes_with_its_last_example_once_it_has_no_parent():
    memory = told()
    ids = memory.observe(["hush"], ["secret"])
    memory.describe({}, parents={"secret": "money"})
    memory.observe([f"row {n}" for n in range(40)], ["rain"] * 40)  # The units change.
    memory.describe({}, parents={"secret": None})
    memory.erase(ids)
    assert memory.labels == list(WORDS)


def test_kinds_of_input_share_parents_and_descriptions():
    images = np.eye(16, dtype=np.float32).reshape(16, 1, 4, 4)
    memory = SyntheticMemory(encoder={"text": "hashing", "image": "identity"}, network="none")
    memory.describe({"gone": "soon"})
    memory.erase(labels=["gone"])
    memory.observe(images, ["rain", "card"] * 8)
    memory.describe({"card": "plastic"}, parents={"card": "rain"})
    with pytest.raises(SMAError, match="cycle"):
        memory.describe({}, parents={"rain": "card"})
    card = next(own for own in memory.explain(images[1:2], k=9)[0] if own.label == "card")
    assert (card.description, card.parents) == ("plastic", ["rain"])
    memory.observe([f"text {n}" for n in range(6)])
    memory.observe(images[:6] + 9)
    memory.discover()  # The texts, which cannot tell what is strange, do not stop the images.


def test_a_description_recalls_images():
    images = np.eye(16, dtype=np.float32).reshape(16, 1, 4, 4)
    memory = SyntheticMemory(encoder={"text": "hashing", "image": "identity"}, network="none")
    memory.observe(images, ["rain", "card"] * 8)
    told(memory)
    assert {own.label for own in memory.recall(["lost card"], kind="image")[0]} == {"card"}
