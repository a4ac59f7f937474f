"""What torch and transformers are held to while a `Checkpoint` loads or runs its model."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, NoReturn
from unittest.mock import patch

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import PreTrainedModel, dynamic_module_utils
from transformers.utils import logging

_LOADING = threading.RLock()
# A model's config files can set these too, and so name attention code to fetch from the hub.
_NO_FETCHED_CODE = {"attn_implementation": None, "use_kernels": False}

_PACKED = 2**20  # A layer of up to so many weights is worth a second copy, in oneDNN's own order.


@contextmanager
def carefully(missing: set[str]) -> Iterator[None]:
    """For loading a model. The names of the weights that its files lack are added to `missing`."""
    with _LOADING, _quietly(), _running_no_code(), _voiding_missing(missing):
        yield


def without_telemetry() -> AbstractContextManager[Any]:
    """The hub's client would call it for telemetry even when told to use only the cache."""
    return patch("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)


@contextmanager
def inferring(plain_attention: bool) -> Iterator[None]:
    with torch.inference_mode(), sdpa_kernel(SDPBackend.MATH) if plain_attention else nullcontext():
        yield


def quicken(network: torch.nn.Module) -> None:
    """Run its linear layers through oneDNN, which on AMD's processors is twice as quick as MKL."""
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (on_x86 and torch.backends.mkldnn.is_available()):
        return
    operations = torch.ops.mkldnn
    for layer in network.modules():
        if type(layer) is torch.nn.Linear and layer.weight.type() == "torch.FloatTensor":
            weight = layer.weight.detach()
            if weight.numel() <= _PACKED:
                weight = operations._reorder_linear_weight(weight, 16)  # noqa: SLF001
            fixed = {"W": weight, "B": layer.bias, "attr": "none", "scalars": [], "algorithm": ""}
            layer.forward = partial(operations._linear_pointwise, **fixed)  # type: ignore[method-assign]  # noqa: SLF001


@contextmanager
def _voiding_missing(missing: set[str]) -> Iterator[None]:
    """sentence-transformers keeps the report of what it loads to itself, so this listens in."""
    plain = vars(PreTrainedModel)["from_pretrained"].__func__

    def load(cls: type, /, *arguments: Any, **options: Any) -> Any:
        options |= {"output_loading_info": True, "dtype": torch.float32} | _NO_FETCHED_CODE
        options.pop("allow_all_kernels", None)
        network, report = plain(cls, *arguments, **options)
        for name, weight in network.state_dict().items():
            if name in report["missing_keys"] and weight.is_floating_point():
                weight.fill_(torch.nan)
                missing.add(name)
        return network

    replacement: Any = classmethod(_in_this_thread(load, plain))
    with patch.object(PreTrainedModel, "from_pretrained", replacement):
        yield


@contextmanager
def _running_no_code() -> Iterator[None]:
    """A model's files can overrule the keywords of the loaders that its own loader calls."""
    unpickle, check_imports = torch.load, dynamic_module_utils.check_imports

    def weights_only(*arguments: Any, **options: Any) -> Any:
        options["weights_only"] = True
        return unpickle(*arguments, **options)

    def refuse(file: str) -> NoReturn:
        raise PermissionError(f"{file} needs trust_remote_code")

    # transformers checks the imports of each file of a model's code before it runs any.
    with (
        patch.object(torch, "load", _in_this_thread(weights_only, unpickle)),
        patch.object(dynamic_module_utils, "check_imports", _in_this_thread(refuse, check_imports)),
        patch.object(dynamic_module_utils, "TIME_OUT_REMOTE_CODE", 0),  # So it never asks.
    ):
        yield


def _in_this_thread(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    """So that a patch leaves the rest of the program alone."""
    thread = threading.get_ident()

    def call(*arguments: Any, **options: Any) -> Any:
        chosen = ours if threading.get_ident() == thread else theirs
        return chosen(*arguments, **options)

    return call


@contextmanager
def _quietly() -> Iterator[None]:
    """transformers would advise training the weights that are never used here."""
    logging.disable_progress_bar()
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
