"""Each kind of checkpoint, against what its own library gives."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
import transformers as hf

from sma import SMAError, SyntheticMemory
from tests.encoders.checkpoints import (
    IMAGES,
    PIXELS,
    SMALL,
    VISION,
    describe_as_released,
    drop,
    encoder,
    made,
    save_bert,
    save_siglip,
    save_vision,
    texts,
)


def gives(name, expected, inputs=IMAGES):
    np.testing.assert_allclose(encoder(name)(inputs), expected, atol=2e-5)


def test_a_vit_gives_its_pooler_if_the_checkpoint_has_one_and_else_its_class_token(tmp_path):
    pooling = made(hf.ViTModel, hf.ViTConfig(**VISION))
    gives(f"image:{save_vision(pooling, tmp_path / 'a')}@8", pooling(PIXELS).pooler_output)
    labelling = made(hf.ViTForImageClassification, hf.ViTConfig(**VISION))
    token = labelling.vit(PIXELS).last_hidden_state[:, 0]
    gives(f"image:{save_vision(labelling, tmp_path / 'b')}@8", token)


def test_whichever_weight_is_missing_it_is_named_or_makes_no_difference(tmp_path):
    network = made(hf.ViTForImageClassification, hf.ViTConfig(**VISION))
    whole = encoder(f"image:{save_vision(network, tmp_path)}@8")(IMAGES)
    for number, name in enumerate(safetensors.torch.load_file(tmp_path / "model.safetensors")):
        drop(folder := save_vision(network, tmp_path / str(number)), name)
        if name.startswith("classifier"):
            gives(f"image:{folder}@8", whole)
            continue
        with pytest.raises(SMAError, match=rf"{number}' lacks weights .*: \S*{name[-4:]}"):
            encoder(f"image:{folder}@8")(IMAGES)


def test_a_text_model_may_lack_a_pooler_but_nothing_that_it_uses(tmp_path):
    peer = hf.AutoModel.from_pretrained(save_bert(tmp_path))
    tokens = hf.AutoTokenizer.from_pretrained(tmp_path)(["a b c"], return_tensors="pt")
    mean = peer(**tokens).last_hidden_state.mean(1).detach()
    gives(f"text:{tmp_path}", F.normalize(mean), texts("a b c"))
    drop(tmp_path, "self.key.weight")
    with pytest.raises(SMAError, match=r"lacks weights that it needs: \S*key\.weight"):
        SyntheticMemory(encoder=f"text:{tmp_path}").observe(["a", "b c"], [0, 1])
    assert hf.AutoModel.from_pretrained(tmp_path).pooler.dense.weight.isfinite().all()


def test_mae_sees_every_patch_and_is_the_same_each_time(tmp_path):
    network = made(hf.ViTMAEModel, hf.ViTMAEConfig(**VISION))
    name = f"image:{save_vision(network, tmp_path)}@8"
    network.config.mask_ratio = 0.0
    gives(name, network(PIXELS).last_hidden_state[:, 0])
    np.testing.assert_array_equal(encoder(name)(IMAGES), encoder(name)(IMAGES))
    assert encoder(f"image:{tmp_path}@14")(IMAGES).shape == (6, 16)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_computed_in_full(tmp_path, dtype):
    network = made(hf.Dinov2Model, hf.Dinov2Config(**VISION)).to(dtype)
    save_vision(network, tmp_path)
    gives(f"image:{tmp_path}@8", network.float()(PIXELS).pooler_output)


def test_a_vit_takes_another_size_than_its_own(tmp_path):
    network = made(hf.ViTModel, hf.ViTConfig(**VISION | {"image_size": 16}))
    save_vision(network, tmp_path)
    gives(f"image:{tmp_path}@8", network(PIXELS, interpolate_pos_encoding=True).pooler_output)
    with pytest.raises(SMAError, match=r"cannot encode images of 2 pixels .* MODEL@SIDE"):
        encoder(f"image:{tmp_path}@2")(IMAGES)


def test_networks_with_no_class_token_give_their_mean(tmp_path):
    config = hf.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    resnet = made(hf.ResNetForImageClassification, config)
    pooled = resnet.resnet(PIXELS).pooler_output.flatten(1)
    gives(f"image:{save_vision(resnet, tmp_path / 'a')}@8", pooled)
    drop(tmp_path / "a", "embedder.normalization.running_var")
    with pytest.raises(SMAError, match="running_var"):
        encoder(f"image:{tmp_path / 'a'}@8")(IMAGES)
    jepa = made(hf.IJepaModel, hf.IJepaConfig(**VISION))
    gives(f"image:{save_vision(jepa, tmp_path / 'b')}@8", jepa(PIXELS).last_hidden_state.mean(1))


@pytest.mark.parametrize(
    "settings",
    [
        {"image_processor_type": "EfficientNetImageProcessor"},
        {"image_processor_type": "EfficientNetImageProcessor", "include_top": False},
        {"image_processor_type": "EfficientNetImageProcessor", "rescale_offset": True},
        {"image_processor_type": "ViTImageProcessor", "do_normalize": False},
        {"image_processor_type": "ViTImageProcessor", "rescale_factor": 1 / 100},
        {"image_processor_type": "MobileViTImageProcessor", "do_center_crop": False},
    ],
)
def test_pixels_are_scaled_as_the_models_own_processor_does(tmp_path, settings):
    network = made(hf.ViTModel, hf.ViTConfig(**VISION))
    save_vision(network, tmp_path, size={"height": 8, "width": 8}, **settings)
    pixels = hf.AutoImageProcessor.from_pretrained(tmp_path)(list(IMAGES), return_tensors="pt")
    gives(f"image:{tmp_path}@8", network(**pixels).pooler_output)


def test_a_memory_that_was_made_with_other_scaling_keeps_it(tmp_path, hub, monkeypatch):
    network = made(hf.ViTModel, hf.ViTConfig(**VISION))
    kind = {"image_processor_type": "EfficientNetImageProcessor"}
    save_vision(network, tmp_path, include_top=False, **kind)  # What it was once taken for.
    memory = SyntheticMemory(encoder=f"image:{tmp_path}@8")
    memory.observe(IMAGES, range(6))
    with monkeypatch.context() as release:
        keys = "name", "fingerprint", "layout", "probe"
        describe_as_released(release, keys, first_release=False)
        memory.save(tmp_path / "memory")
    save_vision(network, tmp_path, include_top=True, **kind)
    found = SyntheticMemory.load(tmp_path / "memory").predict_proba(IMAGES)
    np.testing.assert_allclose(found, memory.predict_proba(IMAGES), atol=1e-4)


def test_clip_serves_for_images_alone(tmp_path):
    config = hf.CLIPConfig(text_config=SMALL, vision_config=VISION, projection_dim=12)
    clip = made(hf.CLIPModel, config)
    expected = clip.visual_projection(clip.vision_model(PIXELS).pooler_output)
    gives(f"image:{save_vision(clip, tmp_path)}@8", expected)


def test_siglip_serves_for_images_and_for_texts_of_any_length(tmp_path):
    siglip, said = save_siglip(tmp_path), ["a b c d e", "f g h"]
    tokenizer = hf.AutoTokenizer.from_pretrained(tmp_path)
    tokens = tokenizer(said, padding="max_length", max_length=8, return_tensors="pt")
    peer = siglip(pixel_values=PIXELS, **tokens)
    gives(f"image:{tmp_path}@8", siglip.vision_model(PIXELS).pooler_output)
    gives(f"clip:{tmp_path}@8", peer.image_embeds)
    gives(f"clip:{tmp_path}@8", peer.text_embeds, texts(*said))
    joined = F.normalize(torch.tensor([[5.0, 3.0]]) @ peer.text_embeds)
    gives(f"clip:{tmp_path}@8", joined, texts("a b c d e\nf g h"))
    drop(tmp_path, "text_model.head.weight")
    with pytest.raises(SMAError, match=r"lacks weights that it needs: text_model\.head\.weight"):
        encoder(f"clip:{tmp_path}@8")(texts(*said))


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_timm_models(tmp_path, architecture):
    timm = pytest.importorskip("timm")
    network = made(timm.create_model, architecture)
    timm.models._hub.save_for_hf(network, tmp_path, safe_serialization=True)
    own = json.loads((tmp_path / "config.json").read_bytes())["pretrained_cfg"]
    mean, std = (torch.tensor(own[key]).view(3, 1, 1) for key in ("mean", "std"))
    images = IMAGES.repeat(4, 2).repeat(4, 3)
    if architecture == "test_vit":
        network.set_input_size(img_size=(32, 32))
        network.requires_grad_(False)
    features = network.forward_features((torch.tensor(images) / 255 - mean) / std)
    found = encoder(f"image:{tmp_path}@32")(images)
    np.testing.assert_allclose(found, network.forward_head(features, pre_logits=True), atol=1e-4)


def test_a_relative_folder_is_found_from_anywhere(tmp_path, monkeypatch):
    save_vision(made(hf.ViTModel, hf.ViTConfig(**VISION)), tmp_path / "vit")
    monkeypatch.chdir(tmp_path)
    memory = SyntheticMemory(encoder="image:vit@8")
    memory.observe(IMAGES, range(6))
    memory.save(tmp_path / "memory")
    monkeypatch.chdir(tmp_path / "vit")
    assert SyntheticMemory.load(tmp_path / "memory").predict(IMAGES).tolist() == list(range(6))
