"""Small trainable encoders, which start from random weights."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sma._utils.errors import require
from sma.encoders.networks import NETWORKS, image_shape, layer_sizes


class EightBit(nn.Sequential):
    eight_bit = True  # So a memory keeps its kernels.


def none() -> nn.Module:
    """Only flattens."""
    return nn.Flatten()


def mlp(argument: str, shape: tuple[int, ...]) -> nn.Module:
    """ReLU layers of the given widths, as in mlp:256-128."""
    widths = layer_sizes("mlp", argument or "256")
    layers: list[nn.Module] = [nn.Flatten()]
    for before, after in pairwise([math.prod(shape), *widths]):
        layers += [nn.Linear(before, after), nn.ReLU()]
    return nn.Sequential(*layers)


def conv(argument: str, shape: tuple[int, ...]) -> nn.Module:
    """3x3 convolutions with the given channels, as in conv:32-64, with pooling and batch norm."""
    channels = layer_sizes("conv", argument or "16-32-64-128")
    side = 2 ** len(channels)
    require(
        len(shape) == 3 and min(shape[1:]) >= side,
        f"This conv network needs images (channels, height, width) of {side} pixels or more "
        f"a side, not inputs of shape {shape}.",
    )
    layers: list[nn.Module] = []
    for before, after in pairwise([shape[0], *channels]):
        convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
        layers += [convolution, nn.MaxPool2d(2), _BatchNorm(after), nn.ReLU()]
    # Without the last ReLU the outputs have either sign, as distances and cosines want.
    network = nn.Sequential(*layers[:-1], nn.Flatten())
    network.to(memory_format=torch.channels_last)
    return network


def auto(shape: tuple[int, ...]) -> nn.Module:
    """A small conv network for images of 16 to 64 pixels a side, and none for other inputs."""
    if (image := image_shape(shape)) is None:
        return nn.Flatten()
    *layers, flatten = conv("16-32-64-128", image).children()
    return EightBit(_Standardise(image), *layers, nn.AdaptiveAvgPool2d(1), flatten)


@torch.no_grad()
def build_network(
    name: str, shape: tuple[int, ...], settings: Mapping[str, Any] | None = None
) -> tuple[nn.Module, int]:
    """A network for inputs [n, *shape], and the width of its output, found by trying it."""
    network = NETWORKS.build(name, settings or {}, shape=shape)
    require(isinstance(network, nn.Module), f"The network {name} must be a torch module.")
    with NETWORKS.blamed(f"give inputs of shape {shape} to", name):
        output = network.cpu().float().eval()(torch.zeros(2, *shape)).shape
    require(
        len(output) == 2 and output[0] == 2,
        f"The network {name} must give vectors [n, width], not {list(output)} for 2 inputs.",
    )
    trainable = NETWORKS.is_built_in(name) or any(True for _ in network.parameters())
    require(trainable, f"The network {name} has no weights to train: give it as the encoder.")
    return network, output[1]


class _Standardise(nn.Module):
    """Gives each image the same contrast, which fading would raise, and keeps its brightness."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, images: Tensor) -> Tensor:
        images = images.reshape(-1, *self.shape)
        mean = images.mean((1, 2, 3), keepdim=True)
        spread = (images - mean).square().mean((1, 2, 3), keepdim=True).sqrt()
        # The floor keeps the rounding errors of a blank image from becoming a picture.
        return (images - mean) / (spread + 1e-3 * mean.abs() + 1e-20) + mean.asinh()


class _BatchNorm(nn.BatchNorm2d):
    """Takes a batch of one, which has no statistics of its own, with the running ones."""

    def forward(self, images: Tensor) -> Tensor:
        if len(images) > 1:
            return super().forward(images)
        return F.batch_norm(images, self.running_mean, self.running_var, self.weight, self.bias)


def distort(images: Tensor, strength: float, padding: str = "zeros") -> Tensor:
    """Randomly shift, turn, stretch and shear images [n, c, h, w]; the one augmentation here."""
    if not strength or images.dim() != 4:
        return images
    warp = torch.eye(2, 3) + strength * (2 * torch.rand(len(images), 2, 3) - 1)
    grid = F.affine_grid(warp.to(images.device), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode=padding, align_corners=False)
