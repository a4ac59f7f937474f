"""Devices and steps of training, for the parts that use torch."""

import re
import warnings
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from sma._utils.errors import first_line, require, unknown


def choose_device(name: str) -> torch.device:
    """`cpu`, `cuda`, `cuda:N`, `mps`, or `auto` for the first GPU that works, if any does."""
    if name == "auto":
        name = next((gpu for gpu in _gpus() if not _fault(gpu)), "cpu").removesuffix(":0")
    elif device_kind(name) != "cpu":
        gpu = "cuda:0" if name == "cuda" else name
        require(gpu in _gpus(), f"This machine has no device {name!r}: use device=cpu.")
        fault = _fault(gpu)
        require(not fault, f"This PyTorch cannot use {name!r} ({fault}): use device=cpu.")
    return torch.device(name)


def device_kind(name: str) -> str:
    """`cpu`, `cuda` or `mps`, whether or not this machine has the device."""
    if not re.fullmatch(r"cpu|mps|cuda(:[0-9]+)?", name):
        raise unknown("device", name, ["auto", "cpu", "cuda", "mps"])
    return name.partition(":")[0]


def learning_device(device: torch.device) -> torch.device:
    """Apple's GPU lacks float64 and much linear algebra, so it runs only pretrained encoders."""
    return torch.device("cpu") if device.type == "mps" else device


def _gpus() -> list[str]:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [f"cuda:{n}" for n in range(count)] + ["mps"] * torch.backends.mps.is_available()


@cache
def _fault(gpu: str) -> str | None:
    """A GPU counts as available even if torch has no kernels for it, so one is tried.

    Vision transformers need this one, which older builds lack on Apple's GPUs.
    """
    try:
        F.interpolate(torch.ones(1, 1, 2, 2, device=gpu), 3, mode="bicubic").cpu()
    except RuntimeError as error:
        warnings.warn(f"The GPU {gpu} cannot be used: {first_line(error)}.", stacklevel=1)
        return first_line(error)
    return None


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, longest: float | None = None) -> None:
    """One step, on a gradient clipped to the length `longest`.

    A loss that is not finite is an error: a diverged model would seem to forget nothing.
    """
    require(loss.isfinite(), "Training diverged (the loss is not finite): lower the learning rate.")
    optimiser.zero_grad()
    loss.backward()
    if longest:
        torch.nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], longest)
    optimiser.step()


def squared_distances(points: Tensor, centres: Tensor) -> Tensor:
    """[n, d] and [m, d] to [n, m]."""
    distances = torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2)
    return distances.add_(torch.linalg.vector_norm(points, dim=1, keepdim=True) ** 2).relu_()
