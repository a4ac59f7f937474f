"""An encoder that has changed is noticed by every memory and by the cache."""

import numpy as np
import pytest
import transformers as hf

from sma import SMAError, StoredMemory, SyntheticMemory, merge
from sma.dialogue import ConversationMemory
from sma.encoders.checkpoints import Checkpoint
from sma.encoders.frozen import encode_cached
from tests.encoders.checkpoints import (
    IMAGES,
    VISION,
    describe_as_released,
    encoder,
    made,
    save_bert,
    save_siglip,
    save_vision,
    texts,
)
from tests.helpers import daily

pytestmark = pytest.mark.usefixtures("hub")
SAID = ["a b", "c d e", "f"]
CHANGED = "The encoder .*model.* no longer gives the vectors"


def save_vit(folder, seed=0, kind=hf.ViTModel):
    return save_vision(made(kind, hf.ViTConfig(**VISION), seed), folder)


def taught(path, name, inputs=SAID):
    with StoredMemory(path, encoder=name) as memory:
        memory.observe(inputs, range(len(inputs)))
    return path


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("SMA_CACHE", str(tmp_path))
    return lambda: list((tmp_path / "embeddings").iterdir())


@pytest.fixture
def as_the_release(monkeypatch):
    """Until `undo`, memories are written with no probe."""
    with monkeypatch.context() as release:
        describe_as_released(release)
        yield release


@pytest.mark.parametrize(
    ("name", "save", "inputs"),
    [("text:{}", save_bert, SAID), ("image:{}@8", save_vit, IMAGES[:3])],
)
def test_a_memory_opens_but_refuses_to_encode(tmp_path, model, monkeypatch, name, save, inputs):
    save(model)
    with StoredMemory(taught(tmp_path / "m.db", name.format(model), inputs)) as memory:
        assert memory.predict(inputs).tolist() == [0, 1, 2]
        memory.save(tmp_path / "snapshot")
    save(model, seed=1)
    for memory in (StoredMemory(tmp_path / "m.db"), SyntheticMemory.load(tmp_path / "snapshot")):
        with monkeypatch.context() as unloaded:
            unloaded.delattr(Checkpoint, "loaded")
            assert memory.erase(labels=[2]) == 1 and memory.labels == [0, 1]
        for use in (memory.predict, memory.recall, memory.observe):
            with pytest.raises(SMAError, match=CHANGED):
                use(inputs)
        assert memory.sizes()["episodes"] == 2


def test_each_kind_has_its_own_probe(tmp_path, model):
    names = {"text": "hashing", "image": f"image:{save_vit(model)}@8"}
    taught(taught(tmp_path / "m.db", names), names, IMAGES)
    save_vit(model, seed=1)
    with StoredMemory(tmp_path / "m.db") as memory:
        assert memory.predict(SAID).tolist() == [0, 1, 2]
        with pytest.raises(SMAError, match=CHANGED):
            memory.predict(IMAGES)


def test_a_joint_encoder_is_checked_for_a_kind_that_the_memory_lacks(tmp_path, model):
    save_siglip(model)
    taught(tmp_path / "m.db", f"clip:{model}@8")
    save_siglip(model, seed=1)
    with StoredMemory(tmp_path / "m.db") as memory:
        for use in (memory.predict, memory.observe):
            with pytest.raises(SMAError, match=CHANGED):
                use(IMAGES)


def test_conversations_are_listed_but_neither_recalled_nor_merged(tmp_path, model):
    for seed in range(2):
        name = f"text:{save_bert(model, seed, window=64)}"
        with ConversationMemory(tmp_path / f"{seed}.db", encoder=name) as memory:
            memory.add(daily(["a b c"]), "ann")
    with pytest.raises(SMAError, match=r"encoder .*model gave .* different vectors"):
        merge([tmp_path / "0.db", tmp_path / "1.db"], tmp_path / "both.db")
    with ConversationMemory(tmp_path / "0.db", encoder=name) as memory:
        memory.add(daily(["d e f"]), "bob")
        assert "d e f" in str(memory.recall("d", "bob"))
        assert [turn.text for turn in memory.turns("ann")] == ["a b c"]
        with pytest.raises(SMAError, match=CHANGED):
            memory.recall("a", "ann")
        memory.erase("ann")
        assert memory.users() == ["bob"]


def test_a_merge_compares_probes_even_with_a_released_memory(tmp_path, model, as_the_release):
    name = f"text:{save_bert(model)}"
    old = taught(tmp_path / "old.db", name)
    as_the_release.undo()
    new = taught(tmp_path / "new.db", name)
    merge([old, new], tmp_path / "same.db")
    other = taught(tmp_path / "other.db", f"text:{save_bert(model, seed=1)}")
    for pair in ([new, other], [old, new], [new, old]):
        with pytest.raises(SMAError, match=r"encoder .*model gave .* different vectors"):
            merge(pair, tmp_path / "mixed.db")


def test_a_released_memory_of_a_random_pooler_opens_and_says_so(tmp_path, model, as_the_release):
    name = f"image:{save_vit(model, kind=hf.ViTForImageClassification)}@8"
    taught(tmp_path / "m.db", name, IMAGES)
    as_the_release.undo()
    with StoredMemory(tmp_path / "m.db") as memory:
        assert memory.erase(labels=[0]) == 1
        with pytest.raises(SMAError, match=r"model lacks, which were drawn at random"):
            memory.predict(IMAGES)


WEIGHTS = {}


def projected(numbers):
    return numbers @ WEIGHTS["now"]


def looked_up(said):
    return [np.eye(3)[SAID.index(text)] for text in said]


def test_a_users_encoder_may_round_otherwise_but_not_change(tmp_path):
    random = np.random.default_rng(0)
    WEIGHTS["now"] = weights = random.normal(size=(4, 100))
    taught(tmp_path / "m.db", projected, np.eye(4))
    WEIGHTS["now"] = weights * random.normal(1, 0.005, weights.shape)
    with StoredMemory(tmp_path / "m.db", encoder=projected) as memory:
        assert memory.predict(np.eye(4)).tolist() == [0, 1, 2, 3]
    for WEIGHTS["now"] in (1.1 * weights, weights[:, ::-1], weights[::-1], weights[:, :99]):
        memory = StoredMemory(tmp_path / "m.db", encoder=projected)
        with memory, pytest.raises(SMAError, match="projected no longer gives"):
            memory.predict(np.eye(4))


def test_an_encoder_that_takes_no_fixed_input_works_without_a_probe(tmp_path):
    with StoredMemory(taught(tmp_path / "m.db", looked_up), encoder=looked_up) as memory:
        assert memory.predict(SAID).tolist() == [0, 1, 2]


def never(chunks):
    raise AssertionError("It was encoded again.")


def test_a_stale_entry_is_made_again_with_a_warning(model, entries):
    name = f"image:{save_vit(model)}@8"
    encode_cached(encoder(name), IMAGES)
    save_vit(model, seed=1)
    with pytest.warns(UserWarning, match=CHANGED):
        after = encode_cached(encoder(name), IMAGES)
    np.testing.assert_array_equal(after, encoder(name)(IMAGES))
    np.testing.assert_array_equal(encode_cached(encoder(name), IMAGES, never), after)


def test_a_model_is_loaded_to_check_the_cache_only_after_a_change(model, entries, monkeypatch):
    name = f"text:{save_bert(model)}"
    vectors = encode_cached(encoder(name), texts(*SAID))
    with monkeypatch.context() as unloadable:
        unloadable.delattr(Checkpoint, "loaded")
        np.testing.assert_array_equal(encode_cached(encoder(name), texts(*SAID)), vectors)
        unloadable.setattr("importlib.metadata.Distribution.version", "another")
        with pytest.raises(AttributeError, match="loaded"):
            encode_cached(encoder(name), texts(*SAID))
    (model / "model.safetensors").unlink()
    with pytest.warns(UserWarning, match="used unchecked. Could not load"):
        np.testing.assert_array_equal(encode_cached(encoder(name), texts(*SAID)), vectors)
