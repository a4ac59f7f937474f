"""A file can name any model, so no model's own code may run. Here it only writes a marker."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers as hf
from sentence_transformers import SentenceTransformer

from sma import SMAError, StoredMemory
from sma.encoders.checkpoints import Checkpoint
from tests.encoders.checkpoints import (
    IMAGES,
    VISION,
    encoder,
    made,
    save_bert,
    save_siglip,
    save_vision,
    texts,
)


class Touching:
    """Unpickling it makes the file."""

    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


@pytest.fixture(autouse=True)
def marker(tmp_path, monkeypatch):
    """The user would agree to anything, but must not be asked."""
    asked = []
    monkeypatch.setattr("builtins.input", lambda prompt="": asked.append(prompt) or "y")
    monkeypatch.setattr(hf.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    yield tmp_path / "marker"
    assert not asked and not (tmp_path / "marker").exists()


def saved(kind, folder, marker):
    """A model, with code beside it that nothing names yet."""
    if kind == "text":
        SentenceTransformer(str(save_bert(folder)), device="cpu").save(
            str(folder), create_model_card=False
        )
    elif kind == "image":
        save_vision(made(hf.ViTModel, hf.ViTConfig(**VISION)), folder)
    else:
        save_siglip(folder)
    (folder / "custom.py").write_text(f"open({str(marker)!r}, 'w').close()\nclass Own: ...\n")
    return folder


def change(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def encode(kind, folder):
    if kind == "text":
        return encoder(f"text:{folder}")(texts("a b"))
    return encoder(f"{kind}:{folder}@8")(IMAGES)


def refused(kind, folder):
    with pytest.raises(SMAError, match="code of its own, which SMA never runs"):
        encode(kind, folder)


OWN_MODEL = {"auto_map": {"AutoConfig": "custom.Own", "AutoModel": "custom.Own"}}


@pytest.mark.parametrize("kind", ["text", "image", "clip"])
def test_an_architecture_of_its_own_is_refused_and_a_known_one_loads(tmp_path, marker, kind):
    folder = saved(kind, tmp_path / "model", marker)
    before = encode(kind, folder)
    change(folder / "config.json", **OWN_MODEL, trust_remote_code=True)
    assert (encode(kind, folder) == before).all()
    change(folder / "config.json", model_type="unheard-of")
    refused(kind, folder)


def test_a_processor_of_its_own(tmp_path, marker):
    folder = saved("image", tmp_path / "model", marker)
    own = {"image_processor_type": "Own", "auto_map": {"AutoImageProcessor": "custom.Own"}}
    before = encode("image", folder)
    change(folder / "preprocessor_config.json", **own)
    try:
        assert (encode("image", folder) == before).all()  # The architecture's usual one.
    except SMAError as error:
        assert "Could not load" in str(error)


@pytest.mark.parametrize("kind", ["text", "clip"])
def test_a_tokeniser_of_its_own(tmp_path, marker, kind):
    folder = saved(kind, tmp_path / "model", marker)
    own = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["custom.Own", "custom.Own"]}}
    before = encode(kind, folder)
    change(folder / "tokenizer_config.json", **own)
    try:
        assert (encode(kind, folder) == before).all()
    except SMAError as error:
        assert "Could not load" in str(error)


def test_a_module_of_its_own_even_if_python_could_import_it(tmp_path, marker, monkeypatch):
    folder = saved("text", tmp_path / "model", marker)
    monkeypatch.syspath_prepend(folder)
    modules = json.loads((folder / "modules.json").read_text())
    modules[-1]["type"] = "custom.Own"
    (folder / "modules.json").write_text(json.dumps(modules))
    refused("text", folder)


@pytest.mark.parametrize("kind", ["text", "image"])
def test_pickled_weights_load_only_if_they_are_tensors(tmp_path, marker, kind):
    folder = saved(kind, tmp_path / "model", marker)
    before = encode(kind, folder)
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin")
    assert encode(kind, folder) == pytest.approx(before, abs=1e-6)
    torch.save(weights | {"extra": Touching(marker)}, folder / "pytorch_model.bin")
    if kind == "text":
        change(folder / "sentence_bert_config.json", model_args={"weights_only": False})
    refused(kind, folder)


def test_a_pickle_that_timms_arguments_name(tmp_path, marker):
    timm = pytest.importorskip("timm")
    folder, pickled = tmp_path / "model", tmp_path / "weights.pth"
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    torch.save({"extra": Touching(marker)}, pickled)
    change(folder / "config.json", model_args={"checkpoint_path": str(pickled)})
    with pytest.raises(SMAError, match="Could not load"):
        encode("image", folder)


@pytest.mark.parametrize("kind", ["text", "image"])
@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation_internal"])
def test_attention_code_that_the_config_names_is_not_used(tmp_path, marker, monkeypatch, kind, key):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    folder = saved(kind, tmp_path / "model", marker)
    before = encode(kind, folder)
    change(folder / "config.json", **{key: "nobody/attention"})
    assert (encode(kind, folder) == before).all()


@pytest.mark.parametrize("trust", [None, True])
def test_a_loader_within_a_loader_can_neither_ask_nor_be_told_to_trust(tmp_path, marker, trust):
    folder = saved("image", tmp_path / "model", marker)
    change(folder / "config.json", **OWN_MODEL, model_type="unheard-of")

    def load(**loading):
        return hf.AutoConfig.from_pretrained(folder, trust_remote_code=trust)

    with pytest.raises(SMAError, match="code of its own"):
        _ = Checkpoint(str(folder), load, "another").loaded


def test_a_stored_memory_that_names_such_a_model(tmp_path, marker, hub):
    folder = saved("image", tmp_path / "model", marker)
    with StoredMemory(tmp_path / "a.db", encoder=f"image:{folder}@8") as memory:
        memory.observe(IMAGES, range(6))
    change(folder / "config.json", **OWN_MODEL, model_type="unheard-of")
    with StoredMemory(tmp_path / "a.db") as memory, pytest.raises(SMAError, match="code of its"):
        memory.predict(IMAGES)
