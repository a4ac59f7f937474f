"""Texts and images through Hugging Face models, and which model suits the texts' language.

torch is imported only when a model is loaded.
"""

import inspect
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy, deepcopy
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from sma._utils.errors import require
from sma._utils.tensors import resolved_device
from sma.encoders.checkpoints import Checkpoint, with_vocabulary
from sma.encoders.pictures import model_and_side
from sma.storage.state import Array

DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# Texts that are compared with their like, those that search, and those that are searched.
ROLES = ("alike", "query", "passage")
# Families whose prefixes stand only in their model cards.
_BGE_QUERY = "Represent this sentence for searching relevant passages: "
_UNDECLARED = {
    r"\be5[-_](small|base|large)(?!.*instruct)": {"query": "query: ", "passage": "passage: "},
    r"\bbge-(small|base|large)-en": {"query": _BGE_QUERY},
    r"\bnomic-embed-text": {
        "classification": "classification: ",
        "query": "search_query: ",
        "passage": "search_document: ",
    },
}
_SPECIAL = 8  # More tokens than any tokeniser puts around a text.
_BREAKS = (r"\n|[.!?]\s|[。\uff01\uff1f]", r"\s")  # Between sentences, or else between words.
_PACKED = 2**20  # A layer of up to so many weights is worth a second copy, in oneDNN's own order.
_HUB_SECONDS = 3

# A tokeniser to count with. Each call sets one's padding, under other threads' feet.
_spare_copy = lru_cache(maxsize=4)(deepcopy)
MULTILINGUAL_ENCODER = "text:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_SAMPLE, _LONGEST = 200, 300  # Texts, and characters of each.
_FOREIGN_SHARE = 0.1  # Of the first texts. From there on, English alone will not do.
_OTHER_SCRIPT = re.compile(r"[^\W\d_\x00-\u036f\u1e00-\u1eff]")  # A letter that is not Latin.
# By how many nats another language must be likelier than English: in all, and for each character.
# A few words in another language gain about 1 for each, and names and jargon under 0.3.
_MARGIN, _MARGIN_PER_CHARACTER = 30, 0.5
_LIKE_ENGLISH = ("en", "la", "pcm", "zxx")  # Also medicine's Latin, Nigerian Pidgin and codes.
_identifier = cache(partial(LanguageIdentifier.from_model_file, MODEL_FILE))


class TextEncoder:
    """Texts, through a sentence-transformers model: text[:MODEL].

    MODEL may end in [PREFIX] or [QUERY][PASSAGE]. Texts [n] become unit vectors [n, width].
    """

    takes, role = ("text",), "alike"
    unadapted = False  # If set, it cuts long texts, and adds no prefix but the model's default.

    def __init__(self, argument: str, device: str) -> None:
        ending = None if Path(argument).is_dir() else re.search(r"(\[[^][]*\])+$", argument)
        self._ending, self._device = ending[0] if ending else "", device
        self._prefixes = re.findall(r"\[\s*(.*?)\s*\]", self._ending, re.DOTALL)
        usage = "Give one prefix or two, as in text:MODEL[query:][passage:]."
        require(len(self._prefixes) <= 2, usage)
        name = argument.removesuffix(self._ending) or DEFAULT_TEXT_MODEL
        self.checkpoint = Checkpoint(name, self._load, "encoder=hashing, which works offline")

    @property
    def fingerprint(self) -> str:
        role = "" if self.role == "alike" else f" as {self.role}"
        return f"text:{self.checkpoint.identity}{self._ending}{role}"

    def _load(self, **loading: Any) -> Any:
        from sentence_transformers import SentenceTransformer

        name, device = self.checkpoint.name, resolved_device(self._device)
        network = SentenceTransformer(name, device=device, **loading).eval()
        full_name = getattr(with_vocabulary(network.tokenizer), "name_or_path", name)
        if loading["local_files_only"] and _modules_are_left_on_hub(full_name):
            raise FileNotFoundError("modules.json is not in the cache")
        if device == "cpu":
            _use_onednn(network)
        return network

    def in_role(self, role: str) -> Self:
        if self._prefix(role) == self._prefix(self.role):
            return self
        other = copy(self)
        other.role = role
        return other

    def _prefix(self, role: str) -> str:
        if self._prefixes:
            given = self._prefixes[-1 if role == "passage" else 0]
            return f"{given} " if given else ""
        network = self.checkpoint.loaded
        default: str = network.prompts.get(network.default_prompt_name, "")
        if self.unadapted:
            return default
        prompts = {key.lower(): prompt for key, prompt in network.prompts.items() if prompt}
        for family, undeclared in _UNDECLARED.items():
            if not prompts and re.search(family, self.checkpoint.name.lower()):
                prompts = undeclared
        query = prompts.get("query")
        passage = prompts.get("document") or prompts.get("passage") or prompts.get("corpus")
        # Where only queries have a prefix, it is an instruction to search, and suits nothing else.
        alike = prompts.get("classification") or default or (passage and query)
        return {"alike": alike, "query": query, "passage": passage}[role] or default

    def __call__(self, texts: Array) -> Array:
        network, prefix = self.checkpoint.loaded, self._prefix(self.role)
        window = network.max_seq_length or np.inf
        # In ASCII, no token is shorter than a character, so short texts need no counting.
        longest = window - len(prefix) - _SPECIAL
        short = all((prefix + text).isascii() and len(text) <= longest for text in texts)
        if self.unadapted or short or window == np.inf:
            return self._encode(list(texts))
        tokenizer = _spare_copy(network.tokenizer)
        room = window - len(tokenizer(prefix).input_ids)
        require(room > 0, f"The prefix fills the whole window of {self.checkpoint.name}.")
        return in_pieces(list(texts), self._encode, tokenizer, int(room))

    def _encode(self, texts: list[str]) -> Array:
        """All at once, since sentence-transformers batches texts of like lengths."""
        return self.checkpoint.encode(self._embed, texts, "these texts", batch=len(texts))

    def _embed(self, texts: list[str]) -> Any:
        from sentence_transformers.util import batch_to_device, normalize_embeddings

        network, prefix = self.checkpoint.loaded, self._prefix(self.role)
        if len(texts) > 1:
            options = {"batch_size": 64, "convert_to_tensor": True, "show_progress_bar": False}
            return network.encode(texts, prompt=prefix, normalize_embeddings=True, **options)
        # For one short text, the preparations of `encode` take a fifth of the time.
        output = network(batch_to_device(network.preprocess(texts, prompt=prefix), network.device))
        return normalize_embeddings(output["sentence_embedding"][:, : network.truncate_dim])


def in_role(encoder: Any, role: str) -> Any:
    """The encoder for texts in one of the `ROLES`. Most encoders serve them all alike."""
    return encoder.in_role(role) if hasattr(encoder, "in_role") else encoder


def in_pieces(
    texts: list[str], embed: Callable[[list[str]], Array], tokenizer: Any, room: int
) -> Array:
    """Unit vectors. That of a text of over `room` tokens is its pieces' mean, by their tokens."""
    pieces, tokens, ends = [], [], []
    for text in texts:
        for piece, count in _pieces(text, tokenizer, room):
            pieces.append(piece)
            tokens.append(count)
        ends.append(len(pieces))
    vectors, means = embed(pieces), []
    for start, end in zip([0, *ends], ends, strict=False):
        total = np.array(tokens[start:end]) @ vectors[start:end]
        means.append(vectors[start] if end - start == 1 else total / np.linalg.norm(total))
    return np.array(means, dtype=np.float32)


def _pieces(text: str, tokenizer: Any, room: int) -> Iterator[tuple[str, int]]:
    """With their counts of tokens. Halving until each fits needs no offsets from the tokeniser."""
    count = len(tokenizer(text, add_special_tokens=False, verbose=False).input_ids)
    if count <= room or len(text) < 2:
        yield text, count
        return
    cut, reach = len(text) // 2, len(text) // 4
    for pattern in map(re.compile, _BREAKS):
        if breaks := [match.end() for match in pattern.finditer(text, cut - reach, cut + reach)]:
            cut = breaks[np.abs(np.array(breaks) - cut).argmin()]
            break
    yield from _pieces(text[:cut].strip(), tokenizer, room)
    yield from _pieces(text[cut:].strip(), tokenizer, room)


def _modules_are_left_on_hub(name: str) -> bool:
    """transformers caches a model without its modules.json, and the pooling would then be guessed.

    The cache knows which files were looked for in vain, and only a whole copy of a model has
    `.gitattributes`. Failing both, the hub gets a few seconds to say.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

    cache, signs = os.environ.get("SENTENCE_TRANSFORMERS_HOME"), ("modules.json", ".gitattributes")
    if Path(name).is_dir() or any(try_to_load_from_cache(name, file, cache) for file in signs):
        return False
    with suppress(Exception):
        get_hf_file_metadata(hf_hub_url(name, "modules.json"), timeout=_HUB_SECONDS)
        return True
    return False


def _use_onednn(network: Any) -> None:
    """For its linear layers, since on AMD's processors that is twice as quick as MKL."""
    import torch

    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (on_x86 and torch.backends.mkldnn.is_available()):
        return
    for layer in network.modules():
        if type(layer) is torch.nn.Linear and layer.weight.type() == "torch.FloatTensor":
            weight = layer.weight.detach()
            if weight.numel() <= _PACKED:
                weight = torch.ops.mkldnn._reorder_linear_weight(weight, 16)  # noqa: SLF001
            fixed = {"W": weight, "B": layer.bias, "attr": "none", "scalars": [], "algorithm": ""}
            layer.forward = partial(torch.ops.mkldnn._linear_pointwise, **fixed)  # type: ignore[method-assign]  # noqa: SLF001


class ImageEncoder:
    """Images, through a Hugging Face or timm model: image[:MODEL[@SIDE]].

    Images [n, 1 or 3, height, width], as bytes or from 0 to 1, become its pooled output [n, width].
    They are resized to a square, bicubic and without a crop, and scaled by its own processor.
    """

    _NAME, _OFFLINE = "image", "encoder=identity, which works offline"
    takes: tuple[str, ...] = ("image",)
    standardises = False  # If set, it scales by a mean and a deviation, whatever the processor.
    unadapted = False  # If set, it standardises, and gives nothing but the pooler's output.

    def __init__(self, argument: str, device: str) -> None:
        name, self._side = model_and_side(f"{self._NAME}:{argument}")
        self.checkpoint, self._device = Checkpoint(name, self._load, self._OFFLINE), device

    @property
    def fingerprint(self) -> str:
        return f"{self._NAME}:{self.checkpoint.identity}@{self._side}"

    def _load(self, **loading: Any) -> dict[str, Any]:
        from transformers import AutoConfig, AutoImageProcessor, AutoModel
        from transformers import VisionEncoderDecoderModel as Captioner

        name = self.checkpoint.name
        config = AutoConfig.from_pretrained(name, **loading)
        if config.model_type == "vit_mae":
            config.mask_ratio = 0.0
        if config.model_type == "timm_wrapper" and config.model_args:
            config.model_args.pop("num_classes", None)  # transformers gives that itself.
        if config.model_type == "vision-encoder-decoder":
            network: Any = Captioner.from_pretrained(name, **loading).encoder
        else:
            network = AutoModel.from_pretrained(name, config=config, **loading)
        if hasattr(getattr(network, "timm_model", None), "set_input_size"):
            network.timm_model.set_input_size(img_size=(self._side, self._side))
        processor = AutoImageProcessor.from_pretrained(name, **loading)
        return {"network": network.to(resolved_device(self._device)).eval(), "processor": processor}

    def __call__(self, images: Array) -> Array:
        require(
            images.ndim == 4 and images.shape[1] in (1, 3),
            f"Images must have the shape [n, 1 or 3, height, width], not {list(images.shape)}.",
        )
        if images.dtype != np.uint8:
            in_range = images.min() >= 0 and images.max() <= 1
            require(in_range, "Images must be bytes (uint8), or numbers from 0 to 1.")
            images = np.rint(255 * images).astype(np.uint8)
        coloured = np.broadcast_to(images, (len(images), 3, *images.shape[2:]))
        what = f"images of {self._side} pixels a side, which MODEL@SIDE sets"
        return self.checkpoint.encode(self._embed, coloured.transpose(0, 2, 3, 1), what)

    def _pixels(self, images: Array) -> Any:
        """Bytes [n, height, width, 3] as the network's input [n, 3, side, side]."""
        import torch

        processor, size = self.checkpoint.loaded["processor"], (self._side, self._side)
        resized = [Image.fromarray(each).resize(size, Image.Resampling.BICUBIC) for each in images]
        timm = getattr(processor, "data_config", {})
        mean = timm.get("mean", getattr(processor, "image_mean", None))
        std = timm.get("std", getattr(processor, "image_std", None))
        always_resizes = timm or type(processor).__name__.startswith("Owlv2")
        if mean is not None and (always_resizes or self.standardises or self.unadapted):
            pixels = ((np.array(resized) / 255 - mean) / std).transpose(0, 3, 1, 2)
        else:
            steps = {"do_resize": False, "do_center_crop": False, "do_pad": False}
            pixels = processor(resized, return_tensors="pt", **steps).pixel_values
        return torch.as_tensor(pixels).float().to(self.checkpoint.loaded["network"].device)

    def _embed(self, images: Array) -> Any:
        network, pixels = self.checkpoint.loaded["network"], self._pixels(images)
        run, options = getattr(network, "get_image_features", network.forward), dict[str, Any]()
        if "interpolate_pos_encoding" in inspect.signature(run).parameters:
            options["interpolate_pos_encoding"] = True
        if network.config.model_type == "vit_mae":  # It sorts the patches by this noise.
            patches = (self._side // network.config.patch_size) ** 2
            options["noise"] = pixels.new_ones(len(pixels), patches).cumsum(1)
        output = run(pixel_values=pixels, **options)
        pooled = getattr(output, "pooler_output", None)
        if pooled is not None and not pooled.isnan().all():
            return pooled.flatten(1)
        require(
            not self.unadapted,
            f"This memory was made with weights that {self.checkpoint.name} lacks, which were "
            "drawn at random and are lost: teach its images to a new memory.",
        )
        states = output.last_hidden_state
        if states.ndim == 4:
            return states.mean((2, 3))
        has_class_token = any("cls_token" in name for name, _ in network.named_parameters())
        return states[:, 0] if has_class_token else states.mean(1)


class JointEncoder(ImageEncoder):
    """Texts and images in one space, through CLIP or SigLIP: clip[:MODEL].

    Both become unit vectors [n, width].
    """

    _NAME, _OFFLINE = "clip", "encoder.text=hashing and encoder.image=identity, which work offline"
    takes = ("text", "image")

    def _load(self, **loading: Any) -> dict[str, Any]:
        from transformers import AutoTokenizer

        parts, name = super()._load(**loading), self.checkpoint.name
        joint = all(hasattr(parts["network"], f"get_{kind}_features") for kind in self.takes)
        require(joint, f"{name} is no CLIP model: it lacks a text or an image encoder.")
        tokenizer = with_vocabulary(AutoTokenizer.from_pretrained(name, **loading))
        window = parts["network"].config.text_config.max_position_embeddings
        tokenizer.model_max_length = min(window, tokenizer.model_max_length)
        return parts | {"tokenizer": tokenizer}

    def __call__(self, inputs: Array) -> Array:
        if inputs.dtype != object:
            return super().__call__(inputs)
        tokenizer = self.checkpoint.loaded["tokenizer"]
        room = tokenizer.model_max_length - tokenizer.num_special_tokens_to_add()
        encode = partial(self.checkpoint.encode, self._embed, what="these texts")
        return in_pieces(list(inputs), encode, tokenizer, room)

    def _embed(self, inputs: Array | list[str]) -> Any:
        from torch.nn.functional import normalize

        network, tokenizer = self.checkpoint.loaded["network"], self.checkpoint.loaded["tokenizer"]
        if isinstance(inputs, list):
            # SigLIP reads the last position, so every text must fill the window.
            tokens = tokenizer(inputs, return_tensors="pt", padding="max_length", truncation=True)
            output = network.get_text_features(**tokens.to(network.device))
        else:
            pixels = self._pixels(inputs)
            output = network.get_image_features(pixel_values=pixels, interpolate_pos_encoding=True)
        return normalize(output.pooler_output)


def text_encoder_for(texts: Iterable[str]) -> str:
    """The encoder that `auto` stands for, if these are the first texts."""
    sample = _distinct(texts)
    sample = sample[:: len(sample) // _SAMPLE + 1]
    return MULTILINGUAL_ENCODER if len(_foreign(sample)) > _FOREIGN_SHARE * len(sample) else "text"


def unreadable_note(texts: Iterable[str]) -> str | None:
    """What to tell the user who gives these texts to the English model, if anything."""
    distinct = _distinct(texts)
    sample = distinct[:: len(distinct) // _SAMPLE + 1]
    foreign = [text for text in distinct if _in_other_script(text)] or _foreign(sample)
    if not foreign:
        return None
    return (
        f"The encoder reads only English, and cannot read texts such as {foreign[0][:40]!r}. "
        f"For those, start again with encoder={MULTILINGUAL_ENCODER}"
    )


def _distinct(texts: Iterable[str]) -> list[str]:
    starts = (unicodedata.normalize("NFKC", text[:_LONGEST]) for text in texts)
    return [text for text in dict.fromkeys(starts) if text.strip()]


def _foreign(texts: list[str]) -> list[str]:
    """Short texts show their language only together, and a minority's only one by one."""
    if _in_other_language(" ".join(texts)):
        return texts
    return [text for text in texts if _in_other_script(text) or _in_other_language(text)]


def _in_other_script(text: str) -> bool:
    """A Greek letter or a quoted name does not count."""
    return not text.isascii() and 4 * len(_OTHER_SCRIPT.findall(text)) > sum(map(str.isalpha, text))


def _in_other_language(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text)
    if sum(len(word) > 2 for word in words) < 3:  # Too few to tell, as in a dish or a species.
        return False
    scores = dict(_identifier().rank(re.sub(r"\S*\d\S*", "", text.lower())))
    english = max(scores.pop(name) for name in _LIKE_ENGLISH)
    margin = max(scores.values()) - english
    return bool(margin > max(_MARGIN, _MARGIN_PER_CHARACTER * len(text)))
