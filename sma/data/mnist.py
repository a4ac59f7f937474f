"""MNIST (LeCun, Cortes and Burges)."""

import gzip

import numpy as np
from numpy.typing import NDArray

from sma.data.dataset import Dataset, Examples, hold_out
from sma.data.download import fetch

_ADDRESS = "https://ossci-datasets.s3.amazonaws.com/mnist"
_SHA256 = {
    "t10k-images-idx3": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    "train-images-idx3": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
}


def load_mnist() -> Dataset:
    """Images [n, 1, 28, 28] in the official splits."""
    train, test = (
        Examples(
            _read(f"{split}-images-idx3", header=16).reshape(-1, 1, 28, 28),
            _read(f"{split}-labels-idx1", header=8).astype(np.int64),
        )
        for split in ("train", "t10k")
    )
    return Dataset(train, test, hold_out(train.labels, 0.2))


def _read(name: str, header: int) -> NDArray[np.uint8]:
    path = fetch(f"mnist/{name}-ubyte.gz", f"{_ADDRESS}/{name}-ubyte.gz", _SHA256[name])
    return np.frombuffer(gzip.decompress(path.read_bytes()), dtype=np.uint8, offset=header)
