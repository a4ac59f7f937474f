"""Images, and texts in the same space, through a Hugging Face model."""

import inspect
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from sma._utils.errors import require
from sma._utils.tensors import choose_device
from sma.encoders.checkpoints import Checkpoint, with_vocabulary
from sma.encoders.pictures import name_and_side
from sma.encoders.pieces import counter, in_pieces

_BATCH = 64


class _Parts(NamedTuple):
    network: Any
    processor: Any
    tokenizer: Any = None


class ImageEncoder:
    """A vision model, as MODEL or MODEL@SIDE: images to its pooled output [n, width].

    Images are [n, 1 or 3, height, width], as bytes or from 0 to 1. They are resized to a square,
    bicubic and without a crop, and scaled by the model's own preprocessor.
    """

    _NAME, _OFFLINE = "image", "encoder=identity, which works offline"
    takes: tuple[str, ...] = ("image",)
    unadapted = False  # It `standardises`, and gives nothing but the pooler's output.
    standardises = False  # It scales by a mean and a deviation, whatever the processor would do.

    def __init__(self, model: str, device: str) -> None:
        name, self.side = name_and_side(model)
        self.checkpoint = Checkpoint(name, self._load, self._OFFLINE)
        self.device = choose_device(device)

    @property
    def fingerprint(self) -> str:
        return f"{self._NAME}:{self.checkpoint.identity}@{self.side}"

    def _load(self, **loading: Any) -> _Parts:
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
        if hasattr(timm := getattr(network, "timm_model", None), "set_input_size"):
            timm.set_input_size(img_size=(self.side, self.side))  # type: ignore[union-attr]
        processor = AutoImageProcessor.from_pretrained(name, **loading)
        return _Parts(network.to(self.device).eval(), processor)

    def __call__(self, images: NDArray[Any]) -> NDArray[np.float32]:
        require(
            images.ndim == 4 and images.shape[1] in (1, 3),
            f"Images must have the shape [n, 1 or 3, height, width], not {list(images.shape)}.",
        )
        if images.dtype != np.uint8:
            in_range = images.min() >= 0 and images.max() <= 1
            require(in_range, "Images must be bytes (uint8), or numbers from 0 to 1.")
            images = np.rint(255 * images).astype(np.uint8)
        batches = np.split(images, range(_BATCH, len(images), _BATCH))
        return self.checkpoint.encode(
            lambda: torch.cat([self._embed(self._pixels(batch)).cpu() for batch in batches]),
            f"images of {self.side} pixels a side, which MODEL@SIDE sets",
        )

    def _pixels(self, images: NDArray[np.uint8]) -> Tensor:
        processor = self.checkpoint.loaded.processor
        resized = [self._resized(image) for image in images]
        timm = getattr(processor, "data_config", {})
        mean, std = (
            timm.get(key, getattr(processor, f"image_{key}", None)) for key in ("mean", "std")
        )
        always_resizes = timm or type(processor).__name__.startswith("Owlv2")
        if mean is None or not (always_resizes or self.standardises or self.unadapted):
            steps = {"do_resize": False, "do_center_crop": False, "do_pad": False}
            prepared = processor(resized, return_tensors="pt", **steps)
            return torch.as_tensor(prepared.pixel_values, device=self.device)
        pixels = (np.array(resized) / 255 - mean) / std
        return torch.tensor(pixels, dtype=torch.float32, device=self.device).permute(0, 3, 1, 2)

    def _resized(self, image: NDArray[np.uint8]) -> Image.Image:
        picture = Image.fromarray(np.broadcast_to(image, (3, *image.shape[1:])).transpose(1, 2, 0))
        return picture.resize((self.side, self.side), Image.Resampling.BICUBIC)

    def _embed(self, pixels: Tensor) -> Tensor:
        network = self.checkpoint.loaded.network
        run, options = getattr(network, "get_image_features", network.forward), dict[str, Any]()
        if "interpolate_pos_encoding" in inspect.signature(run).parameters:
            options["interpolate_pos_encoding"] = True
        if network.config.model_type == "vit_mae":  # It sorts the patches by this noise.
            order = torch.arange((self.side // network.config.patch_size) ** 2, device=self.device)
            options["noise"] = order.float().expand(len(pixels), -1)
        output = run(pixel_values=pixels, **options)
        pooled = getattr(output, "pooler_output", None)
        if pooled is not None and not pooled.isnan().all():
            return torch.flatten(pooled, 1)
        require(
            not self.unadapted,
            f"This memory was made with weights that {self.checkpoint.name} lacks, which were "
            "drawn at random and are lost: teach its images to a new memory.",
        )
        states: Tensor = output.last_hidden_state
        if states.ndim == 4:
            return states.mean((2, 3))
        has_class_token = any("cls_token" in name for name, _ in network.named_parameters())
        return states[:, 0] if has_class_token else states.mean(1)


class JointEncoder(ImageEncoder):
    """CLIP, SigLIP or the like: texts [n] or images to unit vectors [n, width] in one space."""

    _NAME, _OFFLINE = "clip", "encoder.text=hashing and encoder.image=identity, which work offline"
    takes = ("text", "image")

    def _load(self, **loading: Any) -> _Parts:
        from transformers import AutoTokenizer

        parts, name = super()._load(**loading), self.checkpoint.name
        joint = all(hasattr(parts.network, f"get_{kind}_features") for kind in ("text", "image"))
        require(joint, f"{name} is no CLIP model: it lacks a text or an image encoder.")
        tokenizer = AutoTokenizer.from_pretrained(name, **loading)
        return parts._replace(tokenizer=with_vocabulary(tokenizer))

    @property
    def _window(self) -> int:
        network, _, tokenizer = self.checkpoint.loaded
        return int(
            min(network.config.text_config.max_position_embeddings, tokenizer.model_max_length)
        )

    def __call__(self, inputs: NDArray[Any]) -> NDArray[np.float32]:
        if inputs.dtype != object:
            return super().__call__(inputs)
        tokenizer = self.checkpoint.loaded.tokenizer
        room = self._window - tokenizer.num_special_tokens_to_add()
        return in_pieces(list(inputs), self._embed_texts, counter(tokenizer), room)

    def _embed_texts(self, texts: list[str]) -> NDArray[np.float32]:
        network, _, tokenizer = self.checkpoint.loaded

        def embed(batch: list[str]) -> Tensor:
            # SigLIP reads the last position, so every text must fill the window.
            filling = {"padding": "max_length", "truncation": True, "max_length": self._window}
            tokens = tokenizer(batch, return_tensors="pt", **filling).to(self.device)
            return F.normalize(network.get_text_features(**tokens).pooler_output).cpu()

        batches = [texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH)]
        return self.checkpoint.encode(lambda: torch.cat(list(map(embed, batches))), "these texts")

    def _embed(self, pixels: Tensor) -> Tensor:
        run = self.checkpoint.loaded.network.get_image_features
        return F.normalize(run(pixel_values=pixels, interpolate_pos_encoding=True).pooler_output)
