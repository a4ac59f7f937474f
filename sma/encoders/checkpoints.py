"""Loading a model from the Hugging Face hub or a folder: all its weights, and none of its code."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import patch

import numpy as np

from sma._utils.errors import SMAError, first_line, require
from sma.storage.state import Array

_LOADING = threading.RLock()
# A model's config files can set these too, and so name attention code to fetch from the hub.
_NO_FETCHED_CODE = {"attn_implementation": None, "use_kernels": False}


class NotLoaded(SMAError):
    """The model is out of reach, which says nothing against the vectors that it once gave."""


class Checkpoint:
    """The model of this `name`, which `load` reads on first use. `offline` is what needs none.

    `load` must pass its keywords on to every loader that it calls. They keep it from running the
    model's own code, and from asking the hub about a model that is in the cache.

    Where the files lack a weight, transformers makes one up. Here it becomes NaN instead, so that
    every output which depends on it shows that, while one that is never used does no harm.
    """

    def __init__(self, name: str, load: Callable[..., Any], offline: str) -> None:
        self.name, self._load, self._offline = name, load, offline
        self._missing: set[str] = set()

    def files(self) -> list[Path]:
        """Those on this machine. A hub model has the files of all its cached revisions."""
        folder = Path(self.name)
        if not folder.is_dir():
            from huggingface_hub.constants import HF_HUB_CACHE

            cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME", HF_HUB_CACHE)
            folder = Path(cache, f"models--{self.name.replace('/', '--')}")
        return sorted(path for path in folder.absolute().rglob("*") if path.is_file())

    @cached_property
    def identity(self) -> str:
        """A hub model's name, or a digest of a folder's files, which a user may overwrite."""
        if not Path(self.name).is_dir():
            return self.name
        digest = hashlib.sha256()
        for path in self.files():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    @cached_property
    def loaded(self) -> Any:
        return self._attempt(cache_only=True)

    def _attempt(self, cache_only: bool) -> Any:
        try:
            with _LOADING, _restrained(self._missing):
                return self._load(trust_remote_code=False, local_files_only=cache_only)
        except SMAError:
            raise
        except Exception as error:  # A file that is not cached shows as any type of error.
            cause = first_line(error)
            advice = f"name a folder that holds it, or use {self._offline}"
            if "trust_remote_code" in str(error) or "Weights only load failed" in str(error):
                cause, advice = "it needs code of its own, which SMA never runs", "choose another"
            elif isinstance(error, ImportError) and "timm" in str(error):
                advice = 'pip install ".[timm]" in the checkout'
            elif cache_only and not Path(self.name).is_dir():
                return self._attempt(cache_only=False)
            message = f"Could not load the model {self.name!r} ({cause}): {advice}."
            raise NotLoaded(message) from error

    def encode(self, embed: Callable[[Any], Any], inputs: Any, what: str, batch: int = 64) -> Array:
        """What `embed` gives for the `inputs` in batches, if it is sound. `what` describes them."""
        import torch
        from torch.nn.attention import SDPBackend, sdpa_kernel

        _ = self.loaded
        missing = sorted(self._missing, key=lambda name: ("pooler" in name, name))
        # Fused attention can turn NaN into zeros. A pooler comes after all attention.
        fused = all("pooler" in name for name in missing)
        try:
            with torch.inference_mode(), nullcontext() if fused else sdpa_kernel(SDPBackend.MATH):
                outputs = [embed(inputs[at : at + batch]) for at in range(0, len(inputs), batch)]
        except SMAError:
            raise
        except Exception as error:  # Each architecture objects in its own way.
            cause = first_line(error)
            raise SMAError(f"The model {self.name!r} cannot encode {what} ({cause}).") from error
        vectors = np.asarray(torch.cat(outputs).cpu(), dtype=np.float32)
        listed = ", ".join(missing[:3]) + (", ..." if missing[3:] else "")
        fault = f"lacks weights that it needs: {listed}" if missing else "gives NaN or infinity"
        require(np.isfinite(vectors).all(), f"The model {self.name!r} {fault}.")
        return vectors


def with_vocabulary(tokenizer: Any) -> Any:
    """Where its files are missing, transformers makes a tokeniser that knows no word."""
    special = getattr(tokenizer, "all_special_tokens", None)
    if special is not None and len(tokenizer) <= len(special) + 1:
        raise FileNotFoundError("its tokeniser has no vocabulary")
    return tokenizer


@contextmanager
def _restrained(missing: set[str]) -> Iterator[None]:
    """Within it, no model's code runs, and weights that its files lack are added to `missing`.

    Keywords alone will not do: a model's files can overrule those of the loaders that its own
    loader calls, and sentence-transformers keeps the report of what it loads to itself.
    """
    import torch
    from transformers import PreTrainedModel, dynamic_module_utils, logging

    unpickle, check_imports = torch.load, dynamic_module_utils.check_imports
    from_pretrained = vars(PreTrainedModel)["from_pretrained"].__func__
    thread, verbosity = threading.get_ident(), logging.get_verbosity()

    def in_this_thread(ours: Callable[..., Any], usual: Callable[..., Any]) -> Any:
        """So that a patch leaves the rest of the program alone."""
        return lambda *a, **k: (ours if threading.get_ident() == thread else usual)(*a, **k)

    def unpickle_weights(*arguments: Any, **options: Any) -> Any:
        options["weights_only"] = True
        return unpickle(*arguments, **options)

    def refuse(file: str) -> NoReturn:
        """transformers checks the imports of each file of a model's code before it runs any."""
        raise PermissionError(f"{file} needs trust_remote_code")

    def load_with_nans(*arguments: Any, **options: Any) -> Any:
        options |= {"output_loading_info": True, "dtype": torch.float32} | _NO_FETCHED_CODE
        options.pop("allow_all_kernels", None)
        network, report = from_pretrained(*arguments, **options)
        for name, weight in network.state_dict().items():
            if name in report["missing_keys"] and weight.is_floating_point():
                weight.fill_(torch.nan)
                missing.add(name)
        return network

    load: Any = classmethod(in_this_thread(load_with_nans, from_pretrained))
    with (
        patch.object(PreTrainedModel, "from_pretrained", load),
        patch.object(torch, "load", in_this_thread(unpickle_weights, unpickle)),
        patch.object(dynamic_module_utils, "check_imports", in_this_thread(refuse, check_imports)),
        patch.object(dynamic_module_utils, "TIME_OUT_REMOTE_CODE", 0),  # So it never asks.
        # The hub's client would call it for telemetry even when told to use only the cache.
        patch("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True),
    ):
        logging.disable_progress_bar()
        logging.set_verbosity_error()  # It would advise training weights that are never used here.
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
