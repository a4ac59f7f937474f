"""Tiny checkpoints with random weights, and a hub that serves them."""

import io
import json
import string

import numpy as np
import safetensors.torch
import torch

from sma.encoders.frozen import build_encoder
from sma.memory.backend import Backend

SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
SMALL |= {"num_attention_heads": 2}
VISION = SMALL | {"image_size": 8, "patch_size": 4}
IMAGES = np.random.default_rng(0).integers(256, size=(6, 3, 8, 8), dtype=np.uint8)
PIXELS = torch.tensor(IMAGES / 127.5 - 1, dtype=torch.float32)
WORDS = [*string.ascii_lowercase, ".", ":", "query", "passage"]


def encoder(name):
    return build_encoder(name, "cpu")


def texts(*strings):
    return np.array(strings, dtype=object)


def made(kind, config, seed=0):
    """transformers starts so near zero that every input would get nearly the same vector."""
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        network = kind(config).eval()
        for weight in network.parameters():
            weight.normal_(std=0.3)
    return network.requires_grad_(False)


def save_vision(network, folder, **settings):
    network.save_pretrained(folder)
    settings = {"image_processor_type": "ViTImageProcessor"} | settings
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


def save_bert(folder, seed=0, window=12):
    """Each letter is a token, and there is no pooler."""
    import transformers as hf

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    hf.BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(folder)
    config = hf.BertConfig(vocab_size=len(words), max_position_embeddings=window, **SMALL)
    made(hf.BertForMaskedLM, config, seed).save_pretrained(folder)
    return folder


def save_siglip(folder, seed=0):
    import sentencepiece
    import transformers as hf

    folder.mkdir(exist_ok=True)
    pieces, lines = io.BytesIO(), iter([" ".join(string.ascii_lowercase)])
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines,
        model_writer=pieces,
        model_type="word",
        vocab_size=29,
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(pieces.getvalue())
    hf.SiglipTokenizer(str(folder / "spiece.model")).save_pretrained(folder)
    words = {"vocab_size": 32, "max_position_embeddings": 8, "bos_token_id": 1, "eos_token_id": 2}
    config = hf.SiglipConfig(text_config=SMALL | words, vision_config=VISION)
    save_vision(network := made(hf.SiglipModel, config, seed), folder)
    return network


def drop(folder, ending):
    path = folder / "model.safetensors"
    weights = safetensors.torch.load(path.read_bytes())
    kept = {name: weight for name, weight in weights.items() if not name.endswith(ending)}
    assert len(kept) < len(weights)
    path.unlink()
    safetensors.torch.save_file(kept, path, {"format": "pt"})


def describe_as_released(patch, keys=("name", "fingerprint", "layout"), **extra):
    """Have memories written as format 2, with only these `keys` to describe their encoder."""
    describe = Backend.description

    def released(backend):
        described = describe(backend)
        del described["format"]
        described["settings"]["readout"] |= {"vote": 0.8, "duel": 10}
        described["settings"]["anchored"] = True
        return described | {"encoder": {key: described["encoder"][key] for key in keys} | extra}

    patch.setattr(Backend, "description", released)
