"""A pretend GPU. Its tensors are really on the CPU, with a tag on their storage."""

import traceback
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from torch._C import _functorch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from sma._utils import tensors

MAY_MIX = {"copy_", "data", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}
CONVERTERS = {"to", "cpu", "cuda", "type_as", "tensor", "as_tensor", "asarray", "new_tensor"}
NOT_ON_MPS = ("eig", "qr", "svd", "cholesky", "solve", "lstsq", "inv", "det")


def storage(tensor):
    while _functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def tagged(value):
    return isinstance(value, torch.Tensor) and hasattr(storage(value), "on_gpu")


class PretendGPU(TorchFunctionMode):
    """Notes as `faults` what a real GPU would refuse. An exception might be caught."""

    def __init__(self, kind):
        super().__init__()
        self.device, self.faults, self.operations = torch.device(kind, 0), set(), 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name in ("__get__", "__set__"):
            name = getattr(function.__self__, "__name__", "")
        given = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor | np.ndarray)]
        on_gpu = any(map(tagged, given))
        if on_gpu and name in ("device", "is_cpu", "is_cuda", "is_mps"):
            return self.device if name == "device" else name == f"is_{self.device.type}"
        target = kwargs.get("device")
        if name in ("cpu", "cuda"):
            function, target, args = torch.Tensor.to, name, args[:1]
        elif name in ("to", "type_as") and args[1:] and isinstance(args[1], torch.Tensor):
            target = self.device if tagged(args[1]) else "cpu"
        elif name == "to" and args[1:] and isinstance(args[1], str | torch.device):
            target, args = args[1], (args[0], "cpu", *args[2:])
        if target is not None and name not in ("device", "_parse_to"):
            on_gpu = torch.device(target).type == self.device.type
            kwargs |= {"device": "cpu"} if on_gpu and "device" in kwargs else {}
        result = function(*args, **kwargs)
        if name in CONVERTERS and any(tagged(x) != on_gpu for x in given):
            result = result.clone()  # It may share the memory of what it was made from.
        if on_gpu:
            made = [x for x in tree_leaves(result) if isinstance(x, torch.Tensor)]
            self.check(name, args, kwargs, given, made)
            for tensor in made if name not in MAY_MIX else ():
                storage(tensor).on_gpu = True
        return result

    def check(self, name, args, kwargs, given, made):
        self.operations += 1
        if name in ("__getitem__", "__setitem__") and tagged(args[0]):
            given = [x for x in args[2:] if hasattr(x, "ndim")]  # Indices may be anywhere.
        mixed = any(x.ndim and not tagged(x) for x in given)
        lacking = name.removeprefix("linalg_").startswith(NOT_ON_MPS) and name != "detach"
        wrong = {
            "mixes devices": mixed and name not in MAY_MIX | CONVERTERS,
            "needs .cpu() first": name in ("numpy", "__array__"),
            "has a CPU generator": kwargs.get("generator") is not None,
        }
        if self.device.type == "mps":
            wrong["is not on MPS"] = lacking or any(x.dtype == torch.float64 for x in made)
        for fault in filter(wrong.get, wrong):
            stack = traceback.extract_stack()[:-2]
            caller = next(f for f in reversed(stack) if "site-packages" not in f.filename)
            self.faults.add(f"{caller.filename}:{caller.lineno}: {name} {fault}")


@contextmanager
def pretend_gpu(kind):
    """Within it, `device=auto` is a GPU of this kind. It fails at its end if that was misused."""
    tensors._fault.cache_clear()
    names = [{"cuda": "cuda:0", "mps": "mps"}[kind]]
    try:
        with patch.object(tensors, "_gpus", lambda: names), PretendGPU(kind) as gpu:
            assert tensors.choose_device("auto").type == kind
            gpu.operations = 0
            yield gpu
    finally:
        tensors._fault.cache_clear()
    assert not gpu.faults, "\n".join(sorted(gpu.faults))


@contextmanager
def some_gpu(kind):
    """The machine's own CUDA device, if that is the kind and it has one, or else a pretend GPU."""
    if kind != "cuda" or not torch.cuda.is_available():
        with pretend_gpu(kind) as gpu:
            yield gpu
        return

    def allocations():
        return torch.cuda.memory_stats().get("allocation.all.allocated", 0)

    gpu = SimpleNamespace(device=tensors.choose_device("auto"))
    before = allocations()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield gpu
    gpu.operations = allocations() - before
