"""Devices, and a step of training. torch takes seconds to import, so that is left to the last."""

import re
import sys
import warnings
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from sma._utils.errors import first_line, require, unknown

if TYPE_CHECKING:
    import torch

# What the drivers of NVIDIA, its Jetson boards, AMD and WSL put in /dev.
_GPU_FILES = ("nvidiactl", "nvmap", "kfd", "dxg")


def resolved_device(name: str) -> str:
    """`cpu`, `cuda`, `cuda:N` or `mps`. `auto` stands for the first GPU that works, if any does."""
    if name != "auto":
        return checked_device(name)
    has_driver = sys.platform != "linux" or any(Path("/dev", file).exists() for file in _GPU_FILES)
    gpus = _gpus() if has_driver or "torch" in sys.modules else []
    return next((gpu for gpu in gpus if not _fault(gpu)), "cpu").removesuffix(":0")


def checked_device(name: str) -> str:
    """The name as it is, unless it is of a device that this machine cannot use."""
    if name != "auto" and device_kind(name) != "cpu":
        gpu = "cuda:0" if name == "cuda" else name
        require(gpu in _gpus(), f"This machine has no device {name!r}: use device=cpu.")
        fault = _fault(gpu)
        require(not fault, f"This PyTorch cannot use {name!r} ({fault}): use device=cpu.")
    return name


def choose_device(name: str) -> "torch.device":
    import torch

    return torch.device(resolved_device(name))


def device_kind(name: str) -> str:
    """`cpu`, `cuda` or `mps`, whether or not this machine has the device."""
    if not re.fullmatch(r"cpu|mps|cuda(:[0-9]+)?", name):
        raise unknown("device", name, ["auto", "cpu", "cuda", "mps"])
    return name.partition(":")[0]


def learning_device(device: "torch.device") -> "torch.device":
    """Apple's GPU lacks float64 and much linear algebra, so it runs only pretrained encoders."""
    return choose_device("cpu") if device.type == "mps" else device


def _gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [f"cuda:{n}" for n in range(count)] + ["mps"] * torch.backends.mps.is_available()


@cache
def _fault(gpu: str) -> str | None:
    """A GPU counts as available even if torch has no kernels for it, so one is tried.

    Vision transformers need this one, which older builds lack on Apple's GPUs.
    """
    import torch

    try:
        torch.nn.functional.interpolate(torch.ones(1, 1, 2, 2, device=gpu), 3, mode="bicubic").cpu()
    except RuntimeError as error:
        warnings.warn(f"The GPU {gpu} cannot be used: {first_line(error)}.", stacklevel=1)
        return first_line(error)
    return None


def descend(
    optimiser: "torch.optim.Optimizer", loss: "torch.Tensor", longest: float | None = None
) -> None:
    """One step, on a gradient clipped to the length `longest`.

    A loss that is not finite is an error: a diverged model would seem to forget nothing.
    """
    import torch

    require(loss.isfinite(), "Training diverged (the loss is not finite): lower the learning rate.")
    optimiser.zero_grad()
    loss.backward()
    if longest:
        torch.nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], longest)
    optimiser.step()
