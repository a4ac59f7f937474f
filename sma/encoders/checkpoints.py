"""Loading a model from the Hugging Face hub or a folder: all its weights, and none of its code."""

import hashlib
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sma._utils.errors import SMAError, first_line, require

_HUB_SECONDS = 3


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

    @cached_property
    def identity(self) -> str:
        """A hub model's name, or a digest of a folder's files, which a user may overwrite."""
        if not (folder := Path(self.name)).is_dir():
            return self.name
        digest = hashlib.sha256()
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def folder(self) -> Path | None:
        """Where its files are, if that is known. A hub model's has all its cached revisions."""
        if Path(self.name).is_dir():
            return Path(self.name).absolute()
        from huggingface_hub import try_to_load_from_cache

        cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
        found = try_to_load_from_cache(self.name, "config.json", cache)
        return Path(found).parents[2] if isinstance(found, str) else None

    @cached_property
    def loaded(self) -> Any:
        from sma.encoders import loading

        try:
            with loading.carefully(self._missing):
                return self._cached_or_fetched(loading.without_telemetry())
        except SMAError:
            raise
        except Exception as error:  # The hub's clients raise a dozen unrelated types.
            cause = first_line(error)
            advice = f"name a folder that holds it, or use {self._offline}"
            if isinstance(error, ImportError) and "timm" in str(error):
                advice = 'pip install ".[timm]" in the checkout'
            if _needs_own_code(error):
                cause, advice = "it needs code of its own, which SMA never runs", "choose another"
            raise NotLoaded(
                f"Could not load the model {self.name!r} ({cause}): {advice}."
            ) from error

    def _cached_or_fetched(self, offline: AbstractContextManager[Any]) -> Any:
        try:
            with offline:
                return self._load(trust_remote_code=False, local_files_only=True)
        except Exception as error:  # A file that is not cached shows as any type of error.
            hopeless = isinstance(error, SMAError | ImportError) or _needs_own_code(error)
            if hopeless or Path(self.name).is_dir():
                raise
        return self._load(trust_remote_code=False, local_files_only=False)

    def encode(self, run: Callable[[], Any], what: str) -> NDArray[np.float32]:
        """The vectors that `run` gives for `what`, if they are sound."""
        from sma.encoders.loading import inferring

        _ = self.loaded
        names = sorted(self._missing, key=lambda name: ("pooler" in name, name))
        # Fused attention can turn NaN into zeros. A pooler comes after all attention.
        plainly = bool(names) and "pooler" not in names[0]
        try:
            with inferring(plainly):
                vectors = np.asarray(run(), dtype=np.float32)
        except SMAError:
            raise
        except Exception as error:  # Each architecture objects in its own way.
            cause = first_line(error)
            raise SMAError(f"The model {self.name!r} cannot encode {what} ({cause}).") from error
        listed = ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
        fault = f"lacks weights that it needs: {listed}" if names else "gives NaN or infinity"
        require(np.isfinite(vectors).all(), f"The model {self.name!r} {fault}.")
        return vectors


def with_vocabulary(tokenizer: Any) -> Any:
    """Where its files are missing, transformers makes a tokeniser that knows no word."""
    special = getattr(tokenizer, "all_special_tokens", None)
    if special is not None and len(tokenizer) <= len(special) + 1:
        raise FileNotFoundError("its tokeniser has no vocabulary")
    return tokenizer


def is_left_on_hub(name: str, file: str, cache: str | None) -> bool:
    """Whether the model has this `file`, but the `cache` does not.

    The cache knows which files were looked for in vain, and only a whole copy of a model has
    `.gitattributes`. Failing both, the hub gets a few seconds to say.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

    if Path(name).is_dir():
        return False
    if any(try_to_load_from_cache(name, sign, cache) for sign in (file, ".gitattributes")):
        return False
    with suppress(Exception):
        get_hf_file_metadata(hf_hub_url(name, file), timeout=_HUB_SECONDS)
        return True
    return False


def _needs_own_code(error: Exception) -> bool:
    signs = "trust_remote_code", "Weights only load failed"
    return any(sign in str(error) for sign in signs)
