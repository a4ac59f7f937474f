"""torch's data sets and loaders, as the batch that everything else takes."""

import sys
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sma._utils.arrays import checked_labels, is_tensor
from sma._utils.errors import require


def unpacked(data: Any, labels: Any = None) -> tuple[Any, Any]:
    """A `Dataset`'s or `DataLoader`'s inputs, with these `labels` or else its own, if it has any.

    An item is an input, a tuple of an input and its label, or a dictionary with those. Any other
    `data` comes back as it is.
    """
    loading = sys.modules.get("torch.utils.data")  # A program that has a data set has imported it.
    if loading is None or not isinstance(data, (loading.Dataset, loading.DataLoader)):
        return data, labels
    if isinstance(data, loading.DataLoader) and data.batch_sampler is not None:
        pairs = [pair for batch in data for pair in _rows(*_split(batch, batched=True))]
    elif isinstance(data, (loading.DataLoader, loading.IterableDataset)):
        pairs = [_split(item) for item in data]
    else:
        require(hasattr(data, "__len__"), "A Dataset needs __len__, unless it is iterable.")
        pairs = [_split(data[row]) for row in range(len(data))]
    inputs: Any = [each for each, _ in pairs]
    if inputs and _is_array(inputs[0]):
        inputs = _stacked(inputs)
    if labels is None and any(label is not None for _, label in pairs):
        labels = [_plain(label) for _, label in pairs]
    return inputs, labels


def as_arrays(data: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The inputs and labels of a data set that has both."""
    inputs, labels = unpacked(data)
    require(
        labels is not None, "Give a torch Dataset whose items are pairs of an input and a label."
    )
    if hasattr(inputs[0], "getbands"):  # A picture of Pillow's.
        mode = "L" if all(each.mode == "L" for each in inputs) else "RGB"
        inputs = _stacked([np.atleast_3d(each.convert(mode)).transpose(2, 0, 1) for each in inputs])
    if is_tensor(inputs):
        inputs = (inputs.float() if inputs.is_floating_point() else inputs).numpy(force=True)
    given = np.array(checked_labels(labels, len(inputs)))
    return np.asarray(inputs, dtype=object if isinstance(inputs[0], str) else None), given


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value)


def _stacked(inputs: list[Any]) -> Any:
    shapes = sorted({tuple(np.shape(each)) for each in inputs})
    require(len(shapes) == 1, f"The data set's inputs must have one shape, not {shapes[:3]}.")
    return sys.modules["torch"].stack(inputs) if is_tensor(inputs[0]) else np.stack(inputs)


def _split(item: Any, batched: bool = False) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        others = [key for key in item if key not in ("label", "labels")]
        require(len(others) == 1, f"An item must hold one input beside its label, not {others}.")
        return item[others[0]], item.get("label", item.get("labels"))
    # A list of numbers is one input, and a loader's list of texts is a batch of them.
    if (
        isinstance(item, tuple | list)
        and item
        and not isinstance(item[0], str if batched else Number)
    ):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def _rows(inputs: Any, labels: Any) -> Iterable[tuple[Any, Any]]:
    return zip(inputs, [None] * len(inputs) if labels is None else labels, strict=True)


def _plain(label: Any) -> Any:
    is_single = _is_array(label) and np.prod(label.shape) == 1
    return label.item() if is_single else label
