"""Texts and images in one memory."""

import json
import sqlite3
import string

import networkx as nx
import numpy as np
import pytest
import torch
from PIL import Image

from sma import SMAError, StoredMemory, SyntheticMemory, merge
from sma.encoders.frozen import build_encoder
from sma.reporting.graph import draw_graph
from sma.storage.state import state_bytes
from tests.helpers import assert_same_state, blobs

COLOURS = {"red": (220, 30, 30), "green": (30, 220, 30), "blue": (30, 30, 220), "grey": (99,) * 3}
OFFLINE = {"text": "hashing:64", "image": "identity"}
QUICK = {"rules": ["abstract", "link"]}


def swatches(each=10, colours=("red", "green", "blue"), seed=0, noise=20):
    labels = np.tile(colours, each)
    means = np.array([COLOURS[label] for label in labels])[:, :, None, None]
    pixels = means + noise * np.random.default_rng(seed).normal(size=(len(labels), 3, 4, 4))
    return pixels.clip(0, 255).astype(np.uint8), labels.tolist()


def phrases(each=3, colours=("red", "green", "blue"), start=0):
    labels = list(colours) * each
    return [f"{label} {label} thing {start + n}" for n, label in enumerate(labels)], labels


def both(memory=None):
    memory = memory or SyntheticMemory(encoder=OFFLINE)
    memory.observe(*phrases())
    return memory, memory.observe(*swatches())


def used(memory):
    """The bytes of the first kind and of the images."""
    images = state_bytes({n: a for n, a in memory.state().items() if n.startswith("kinds.image.")})
    return memory.nbytes - images, images


def test_each_kind_learns_as_it_would_alone():
    memory, texts, images = (SyntheticMemory(None, encoder=OFFLINE, period=16) for _ in range(3))
    ids = []
    for turn in range(3):
        for alone, batch in (
            (texts, phrases(4, ("red", "grey"), 100 * turn)),
            (images, swatches(5, ("blue", "red"), turn, noise=150)),
        ):
            alone.observe(*batch)
            ids += memory.observe(*batch).tolist()
    assert len(set(ids)) == len(ids) == memory.sizes()["episodes"]
    assert memory.labels == ["red", "grey", "blue"]
    queries = swatches(seed=9, noise=150)[0]
    chances = memory.predict_proba(queries)
    np.testing.assert_array_equal(chances[:, [2, 0]], images.predict_proba(queries))
    assert not chances[:, 1].any()
    np.testing.assert_array_equal(
        memory.predict_proba(["red or grey"])[:, :2], texts.predict_proba(["red or grey"])
    )
    (evidence, *_), *_ = memory.explain(queries)
    assert {episode.id for episode in evidence.episodes} <= set(ids[8:18] + ids[26:36] + ids[44:])
    assert memory.graph().nodes[f"concept {evidence.node}"]["input"] == "image"


def test_a_text_recalls_its_labels_most_typical_images():
    memory = SyntheticMemory(encoder=OFFLINE, graph={"whitening": 0}, standardise=False)
    memory, ids = both(memory)
    images, labels = swatches()
    green = np.flatnonzero(np.array(labels) == "green")
    points = images[green].reshape(len(green), -1).astype(float)
    typical = ids[green[np.square(points - points.mean(0)).sum(1).argsort()]]
    (found,) = memory.recall(["something green"], 12, kind="image")
    assert [episode.id for episode in found[:3]] == typical[:3].tolist()
    assert {episode.id for episode in found[:10]} == set(typical)
    chance = memory.predict_proba(["something green"])[0, 1]
    assert found[0].distance == pytest.approx(1 - chance, abs=1e-6)
    assert [e.distance for e in found] == sorted(e.distance for e in found)
    (found,) = memory.recall(images[2:3], 3, kind="text")
    assert all(episode.text.startswith("blue") for episode in found) and len(found) == 3
    assert memory.recall(images[2:3], 1)[0][0].id == ids[2]
    assert memory.recall(["red"], 0, kind="image") == [[]]
    assert memory.recall([], kind="image") == []


def test_images_without_labels_are_found_after_those_with():
    memory, _ = both()
    memory.recall(["blue"], kind="image")
    unlabelled = memory.observe(swatches(2, seed=1)[0])
    (found,) = memory.recall(["blue"], 12, kind="image")
    assert [episode.label for episode in found] == ["blue"] * 10 + [None] * 2
    assert {episode.id for episode in found[10:]} == set(unlabelled[2::3])


def test_labels_that_a_kind_lacks_recall_nothing():
    memory = SyntheticMemory(encoder=OFFLINE)
    memory.observe(["fog"], ["grey"])
    memory.observe(swatches()[0])
    assert memory.recall(["fog"], kind="image") == [[]]
    memory.observe(*swatches())
    assert memory.recall(["fog"], kind="image") == [[]]


def test_the_graph_joins_the_kinds_at_their_labels(tmp_path):
    memory, _ = both()
    memory.observe(*swatches(3, ("grey",)))
    memory.consolidate()
    graph = memory.graph()
    inputs = {
        data["label"]: {graph.nodes[n].get("input", "text") for n in graph.predecessors(node)}
        for node, data in graph.nodes.items()
        if data["kind"] == "label"
    }
    assert inputs == {"grey": {"image"}} | {c: {"text", "image"} for c in ("red", "green", "blue")}
    assert sum(count for _, count in graph.nodes(data="examples", default=0)) == 9 + 33
    assert sorted(label for theme in memory.themes() for label in theme) == sorted(COLOURS)
    nx.write_graphml(graph, tmp_path / "graph.graphml")
    assert len(draw_graph(graph).axes[0].collections) == 1 + len(memory.themes())


def test_the_budget_goes_to_whichever_kind_needs_it():
    budget = 40_000
    memory = SyntheticMemory(budget, encoder=OFFLINE, **QUICK)
    memory.observe(*phrases(400))
    memory.observe(*swatches(1))
    memory.observe(*phrases(400))
    assert used(memory)[0] > 0.8 * budget
    assert memory.recall(["red"], 1, kind="image")[0][0].label == "red"
    for turn in range(8):
        memory.observe(*swatches(100, seed=turn))
        memory.recall(["red"], kind="image")
        assert 0.9 * budget < memory.nbytes == state_bytes(memory.state()) <= budget
    assert min(used(memory)) > 0.4 * budget  # Merging into gists frees a little more than it must.
    assert memory.predict(["blue"]).tolist() == ["blue"]
    assert memory.recall(["red"], 1, kind="image")[0][0].examples == 1


@pytest.mark.parametrize("seed", range(2))
def test_no_mix_of_calls_exceeds_the_budget_or_differs_once_saved(tmp_path, seed):
    random = np.random.default_rng(seed)
    budget = int(random.integers(16_000, 30_000))
    memory, refused = SyntheticMemory(budget, encoder=OFFLINE, period=64, **QUICK), 0
    both(memory)
    for turn in range(10):
        memory.save(tmp_path / "m")
        twin, before = SyntheticMemory.load(tmp_path / "m"), memory.state()
        size, pinned = int(random.integers(1, 60)), turn % 4 == 3
        inputs = swatches(size, seed=turn)[0] if random.integers(2) else phrases(size)[0]
        labels = random.integers(3 * turn + 1, size=len(inputs))
        try:
            for each in (memory, twin):
                ids = each.observe(inputs, labels, pinned=pinned)
                each.recall(["red"], kind="image")
                each.erase(ids[:2])
        except SMAError as error:
            assert "too small" in str(error)
            assert_same_state(memory.state(), before)
            refused += 1
        assert memory.nbytes == state_bytes(memory.state()) <= budget
        assert_same_state(memory.state(), twin.state())
    assert refused < 7


@pytest.mark.parametrize(("kind", "other"), [("image", swatches()), ("numbers", blobs(3, 4))])
def test_a_state_restores_whichever_kind_came_first(kind, other):
    named = {"text": "hashing:64", kind: "identity"}
    memory, twin = (SyntheticMemory(encoder=named) for _ in range(2))
    for batch in (other, phrases(), other):
        memory.observe(*batch)
        if len(twin.labels) > 0:
            twin.observe(*batch)
            assert_same_state(twin.state(), memory.state())
        twin = SyntheticMemory(encoder=named)
        twin.restore(memory.state())


def test_a_label_lasts_while_any_kind_has_it():
    memory, ids = both()
    grey = memory.observe(*swatches(1, ("grey",)))
    (last,) = memory.observe(["last"], ["last"])
    assert memory.erase([1, 4, 7, ids[1]]) == 4  # Every text of red, and a green image.
    assert memory.labels == ["red", "green", "blue", "grey", "last"]
    assert memory.predict(swatches(1)[0]).tolist() == ["red", "green", "blue"]
    assert memory.erase([*grey, last], labels=["blue"]) == 2 + 13
    assert memory.labels == ["red", "green"]
    assert not any(
        b"grey" in a.tobytes() or b"blue" in a.tobytes() for a in memory.state().values()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.observe(np.zeros((2, 64)), [1, 2]), "takes texts and images, not numbers"),
        (lambda m: m.predict([[1.0] * 48]), "takes texts and images, not numbers"),
        (lambda m: m.observe(np.zeros((1, 3, 5, 5)), ["new"]), "must have the shape"),
        (lambda m: m.observe(["a", swatches()[0][0]], ["new", "new"]), "input 1 is not one"),
        (lambda m: m.observe(swatches()[0], ["new"]), "30 inputs but 1 labels"),
        (lambda m: m.recall(["red"], kind="images"), "did you mean 'image'"),
        (lambda m: m.recall(["red"], kind="numbers"), "has learned no numbers"),
    ],
)
def test_a_mistake_changes_nothing(call, message):
    memory, _ = both()
    before = memory.state()
    with pytest.raises(SMAError, match=message):
        call(memory)
    assert_same_state(memory.state(), before)


def test_only_texts_and_images_join_unasked():
    numbers, texts = SyntheticMemory(), SyntheticMemory("9kB", encoder="hashing:64")
    numbers.observe(*blobs())
    texts.observe(*phrases())
    before = numbers.state(), texts.state()
    with pytest.raises(SMAError, match="must be an array of numbers"):
        numbers.observe(["a text"], [0])
    with pytest.raises(SMAError, match="must have the shape"):
        numbers.observe(*swatches())
    with pytest.raises(SMAError, match="takes texts"):
        texts.observe(*blobs())
    with pytest.raises(SMAError, match="has learned no images"):
        texts.predict(swatches()[0])
    with pytest.raises(SMAError, match=r"\[n, 1 or 3, height, width\]"):
        texts.observe(np.zeros((1, 32, 32, 3)), ["red"])
    assert_same_state(numbers.state(), before[0])
    assert_same_state(texts.state(), before[1])
    for encoder, message in (
        ({"image": "hashing"}, "takes no images"),
        ({"text": "identity"}, "takes no texts"),
        ({"sound": "identity"}, "Unknown kind"),
        ({}, "Give an encoder"),
    ):
        with pytest.raises(SMAError, match=message):
            SyntheticMemory(encoder=encoder)


def test_a_kind_that_does_not_fit_is_refused():
    memory = SyntheticMemory("7kB", encoder=OFFLINE)
    memory.observe(*phrases())
    before = memory.state()
    with pytest.raises(SMAError, match=r"too small.* 2 kinds"):
        memory.observe(*swatches(1, ("grey",)))
    assert_same_state(memory.state(), before)


def test_a_file_keeps_every_kind(tmp_path):
    path, twin = tmp_path / "m.db", SyntheticMemory("24kB", encoder=OFFLINE, **QUICK)
    with (
        StoredMemory(path, "24kB", encoder=OFFLINE, **QUICK) as writer,
        StoredMemory(path) as other,
    ):
        for turn in range(3):
            for memory in (twin, (writer, other)[turn % 2]):
                memory.observe(*phrases(60, start=turn))
                ids = memory.observe(*swatches(200, seed=turn))
            assert_same_state(writer.state(), twin.state())
        with pytest.raises(SMAError, match="too small"):
            writer.observe(*swatches(80), pinned=True)
        assert_same_state(writer.state(), twin.state())
        kept = other.recall(["red"], 500, kind="image")[0]
        assert {(e.examples > 1, other.provenance(e.id)[1] is None) for e in kept} == {
            (True, True),
            (False, False),
        }
        assert writer.erase(ids) == twin.erase(ids) > 0
        assert writer.erase(labels=["green"]) > 0
    assert b"green" not in path.read_bytes()
    with pytest.raises(SMAError, match="made with the encoder identity"):
        StoredMemory(path, encoder="image")
    with StoredMemory(path, encoder="hashing:64") as memory:
        rows = sqlite3.connect(path).execute("SELECT count(*) FROM episodes").fetchone()[0]
        assert rows == memory.sizes()["episodes"]


def test_files_merge_kind_by_kind(tmp_path):
    paths = [tmp_path / f"{name}.db" for name in ("a", "b", "c", "numbers")]
    with StoredMemory(paths[0], encoder=OFFLINE) as memory:
        both(memory)
    with StoredMemory(paths[1], encoder=OFFLINE) as memory:  # The kinds in the other order.
        memory.observe(*swatches(4, ("grey",)))
        memory.observe(["fog", "mist"], ["grey", "grey"])
    with StoredMemory(paths[2]) as memory:
        memory.observe(*swatches(2, ("grey",), seed=1))
    with StoredMemory(paths[3]) as memory:
        memory.observe(*blobs())
    report = merge(paths[:3], tmp_path / "all.db", budget="30kB")
    assert report.notes[-1].startswith("It holds 47 episodes and 8 concepts of 4 labels")
    with StoredMemory(tmp_path / "all.db") as memory:
        (found,) = memory.recall(["fog"], 6, kind="image")
        assert [episode.label for episode in found] == ["grey"] * 6
        assert all(memory.provenance(episode.id)[1] for episode in found)
        assert memory.nbytes <= 30_000
    merge(paths[:2], tmp_path / "bare.db", semantic_only=True)
    with StoredMemory(tmp_path / "bare.db") as memory:
        assert memory.sizes()["episodes"] == 0
        assert memory.predict(swatches(1, ("grey",))[0]).tolist() == ["grey"]
    with pytest.raises(SMAError, match="unlike kinds"):
        merge([paths[0], paths[3]], tmp_path / "no.db")
    assert not (tmp_path / "no.db").exists()


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A tiny CLIP with random weights."""
    import transformers as hf

    folder = tmp_path_factory.mktemp("clip")
    pieces = [*string.ascii_lowercase, *(f"{c}</w>" for c in string.ascii_lowercase)]
    pieces += ["<|startoftext|>", "<|endoftext|>"]
    hf.CLIPTokenizer({piece: n for n, piece in enumerate(pieces)}, []).save_pretrained(folder)
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    small |= {"num_attention_heads": 2}
    words = {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53, "pad_token_id": 53}
    config = hf.CLIPConfig(
        text_config=small | words,
        vision_config=small | {"image_size": 8, "patch_size": 4},
        projection_dim=12,
    )
    torch.manual_seed(0)
    hf.CLIPModel(config).save_pretrained(folder)
    settings = {"image_processor_type": "CLIPImageProcessor", "size": 8, "crop_size": 8}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


@pytest.mark.slow
def test_a_joint_encoder_needs_no_labels(clip, tmp_path):
    import transformers as hf

    images = np.random.default_rng(0).integers(256, size=(40, 8, 8, 3), dtype=np.uint8)
    pictures, texts = list(map(Image.fromarray, images)), ["a red apple", "fog", "word " * 32]
    given = hf.AutoProcessor.from_pretrained(clip)(
        text=[*texts[:2], "word " * 16],  # The long one is read in two pieces, which are alike.
        images=pictures,
        padding=True,
        return_tensors="pt",
    )
    with torch.no_grad():
        peer = hf.CLIPModel.from_pretrained(clip)(**given)
    distances = torch.cdist(peer.text_embeds, peer.image_embeds).square().numpy()
    encoder = build_encoder(f"clip:{clip}@8", "cpu")
    np.testing.assert_allclose(encoder(images.transpose(0, 3, 1, 2)), peer.image_embeds, atol=1e-5)

    memory = SyntheticMemory(encoder=f"clip:{clip}@8")
    ids = memory.observe(pictures)
    for turn in range(2):  # Before it has any texts, and after.
        for found, own in zip(memory.recall(texts, 3, kind="image"), distances, strict=True):
            np.testing.assert_allclose([e.distance for e in found], np.sort(own)[:3], atol=0.02)
            assert own[ids == found[0].id] < own.min() + 0.02
        memory.observe(texts, [turn] * 3)
        memory.save(tmp_path / "m")
        memory = SyntheticMemory.load(tmp_path / "m")
    assert memory.recall(pictures[:1], 1, kind="text")[0][0].text == texts[distances[:, 0].argmin()]

    names = SyntheticMemory(encoder=f"clip:{clip}@8")
    names.observe(texts[:2], ["apple", "fog"])
    assert set(names.predict(pictures)) <= {"apple", "fog"}
