"""A user's frozen encoder."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from threading import RLock
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sma._utils.arrays import checked_inputs, is_module
from sma._utils.errors import located, require
from sma._utils.names import code_digests, short_name

if TYPE_CHECKING:
    import torch

_BATCH = 256
_CALLING = RLock()  # Threads share an encoder, and a user's may not expect that.


class OwnEncoder:
    """`encode` takes a list of texts or an array of numbers, which a torch module gets as a tensor.

    Its fingerprint covers its name, settings and weights, and any `fingerprint` of its own. It
    leaves out the code: a probe notices the edits that change the vectors, and lets the rest by.
    """

    def __init__(
        self,
        name: str,
        encode: Any,
        settings: Mapping[str, Any],
        device: "torch.device",
    ) -> None:
        self._name, self._encode, self._settings, self._device = name, encode, settings, device
        if is_module(encode):
            encode.to(device).eval()

    @property
    def code(self) -> str:
        """What the cache of embeddings must tell apart too."""
        return repr(code_digests(self._name))

    @cached_property
    def fingerprint(self) -> str:
        from torch.nn.parameter import is_lazy

        owner = getattr(self._encode, "__self__", self._encode)  # Of a method, as `model.encode`.
        described = sorted(self._settings.items()), getattr(owner, "fingerprint", None)
        digest = hashlib.sha256(repr(described).encode())
        for tensor in owner.state_dict().values() if is_module(owner) else ():
            if not is_lazy(tensor):
                digest.update(tensor.cpu().float().numpy().tobytes())
        return f"{short_name(self._name)}@{digest.hexdigest()[:12]}"

    def __call__(self, inputs: NDArray[Any]) -> NDArray[np.float32]:
        batches = np.split(inputs, range(_BATCH, len(inputs), _BATCH))
        return np.concatenate([self._encoded(batch) for batch in batches])

    def _encoded(self, batch: NDArray[Any]) -> NDArray[np.float32]:
        import torch

        given: Any = batch.tolist() if batch.dtype == object else batch.astype(np.float32)
        if batch.dtype == np.uint8:
            given /= 255
        if batch.dtype != object and is_module(self._encode):
            given = torch.as_tensor(given, device=self._device)
        with _CALLING, torch.no_grad():
            output = self._encode(given)
        with located(f"What the encoder {self._name} gave"):
            vectors = checked_inputs(output, None)
            require(len(vectors) == len(batch), f"It has {len(vectors)} rows, not {len(batch)}.")
        return vectors
