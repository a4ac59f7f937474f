"""Devices by name. torch, which takes seconds to import, is asked only if a GPU may be meant."""

import sys
from pathlib import Path

# What the drivers of NVIDIA, its Jetson boards, AMD and WSL put in /dev.
_GPU_FILES = ("nvidiactl", "nvmap", "kfd", "dxg")


def checked_device(name: str) -> str:
    """The name as it is, unless it is of a device that this machine cannot use."""
    if name not in ("auto", "cpu"):
        resolved_device(name)
    return name


def resolved_device(name: str) -> str:
    """The name of the device that `choose_device` gives."""
    if name == "cpu" or (name == "auto" and not _may_have_gpu()):
        return "cpu"
    from sma._utils.tensors import choose_device

    return str(choose_device(name))


def _may_have_gpu() -> bool:
    if "torch" in sys.modules or sys.platform != "linux":
        return True
    return any(Path("/dev", name).exists() for name in _GPU_FILES)
