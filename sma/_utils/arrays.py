"""Seeds, sums by group, and turning what users give into checked arrays.

Nothing here imports torch, which takes seconds. A tensor or a module can only come from a program
that has imported it already.
"""

import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sma._utils.errors import SMAError, first_line, require
from sma._utils.limits import WIDEST_VECTOR

_LARGEST = 1e15  # Sums of squares must stay finite in float32.


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_module(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


@contextmanager
def seeded(*seed: int) -> Iterator[np.random.Generator]:
    """Seed torch's CPU generator for one block, and leave the caller's as it was.

    Randomness is drawn on the CPU whatever the device, and from counters that are saved anyway,
    so no generator has a state to keep.
    """
    random = np.random.default_rng(seed)
    torch_seed = int(random.integers(2**63))
    if "torch" not in sys.modules:
        yield random
        return
    generator = sys.modules["torch"].default_generator
    before = generator.get_state()
    generator.manual_seed(torch_seed)
    try:
        yield random
    finally:
        generator.set_state(before)


def fixed_chance(ids: NDArray[Any], seed: int) -> NDArray[np.float64]:
    """One uniform draw in (0, 1) for each id, the same whenever it is asked for (SplitMix64)."""
    bits = (ids.astype(np.uint64) + np.uint64((seed << 32) % 2**64)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return ((bits >> np.uint64(12)).astype(np.float64) + 0.5) / 2**52


def as_floats(values: Any) -> NDArray[np.float64]:
    """Of an array, a list or a tensor on any device."""
    return np.asarray(values.detach().cpu() if is_tensor(values) else values, dtype=float)


def squared_distances(points: NDArray[Any], centres: NDArray[Any]) -> NDArray[Any]:
    """[n, d] and [m, d] to [n, m]."""
    distances: NDArray[Any] = points @ centres.T
    distances *= -2
    distances += np.vecdot(points, points)[:, None]
    distances += np.vecdot(centres, centres)
    np.maximum(distances, 0, out=distances)
    return distances


def softmax(logits: NDArray[Any], axis: int) -> NDArray[Any]:
    """No share is below e^-60, since numbers near the least float are very slow to work with."""
    shares: NDArray[Any] = logits - logits.max(axis, keepdims=True)
    np.exp(np.maximum(shares, -60, out=shares), out=shares)
    shares /= shares.sum(axis, keepdims=True)
    return shares


def smallest(values: NDArray[Any], count: int) -> NDArray[np.int64]:
    """The columns [n, count] of the least values of each row [n, m], the least first."""
    if count >= min(values.shape[1] // 4, 128):
        return values.argsort(axis=1, kind="stable")[:, :count]
    # For a few of many, this is far quicker than `argpartition`.
    left, rows, columns = values.copy(), np.arange(len(values)), np.empty((count, len(values)), int)
    for place in range(count):
        left[rows, left.argmin(axis=1, out=columns[place])] = np.inf
    return columns.T


def group_sums(
    points: NDArray[np.float32], groups: NDArray[Any], count: int = 0
) -> NDArray[np.float32]:
    """The sum of `points` [n, d] in each of the `groups` [n], which are numbered from 0."""
    size, count = len(groups), max(groups.max(initial=-1) + 1, count)
    if points.size < 4096:  # A sparse matrix is the quicker, but slow to make.
        sums = np.zeros((count, points.shape[1]), points.dtype)
        np.add.at(sums, groups, points)
        return sums
    members = sparse.csc_array((np.ones(size, "f4"), groups, np.arange(size + 1)), (count, size))
    return np.asarray(members @ points)


def group_order(groups: NDArray[Any]) -> NDArray[np.int64]:
    """A stable argsort of integers from 0 up. NumPy sorts narrow ones by radix, in linear time."""
    return np.argsort(groups.astype(np.min_scalar_type(groups.max(initial=0))), kind="stable")


def rank_in_group(groups: NDArray[Any]) -> NDArray[np.int64]:
    """For each element, how many earlier ones are in the same group."""
    order, sizes = group_order(groups), np.bincount(groups)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks


def spans(starts: NDArray[Any], ends: NDArray[Any]) -> NDArray[np.int64]:
    """The integers from each start up to its end, one span after another."""
    lengths = ends - starts
    return np.asarray(np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths))


def checked_inputs(
    inputs: Any, shape: tuple[int, ...] | None, precise: bool = False
) -> NDArray[Any]:
    """A batch of numbers as float32 [n, *shape], perhaps not copied. With no `shape`, any does.

    With `precise`, numbers of 64 bits stay so.
    """
    if is_tensor(inputs):
        inputs = inputs.detach().cpu().float()
    try:
        given = np.asarray(inputs)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"found {'text' if given.dtype.kind in 'US' else given.dtype}")
        dtype = np.float64 if precise and given.itemsize == 8 else np.float32
        with np.errstate(over="ignore"):
            array = np.require(given, dtype, ["C", "W", "A", "E"])
    except (TypeError, ValueError) as error:
        raise SMAError(f"Inputs must be an array of numbers ({first_line(error)}).") from error
    if array.shape == (0,):
        return array.reshape(0, *(shape or (1,)))
    if array.ndim < 2 or 0 in array.shape[1:]:
        raise SMAError(f"Inputs must be a batch of shape [n, width], not {list(array.shape)}.")
    if (width := math.prod(array.shape[1:])) > WIDEST_VECTOR:
        raise SMAError(f"Each input has {width:,} numbers, and the limit is {WIDEST_VECTOR:,}.")
    if shape not in (None, array.shape[1:]):
        raise SMAError(f"Each input must have the shape {shape}, not {array.shape[1:]}.")
    with np.errstate(over="ignore", invalid="ignore"):
        # The sum of squares is one quick pass, and is small enough for nearly all inputs.
        if not (np.vdot(array, array) <= _LARGEST**2 or np.abs(array).max() <= _LARGEST):
            row = np.argwhere(~(np.abs(array) <= _LARGEST))[0, 0]
            raise SMAError(f"Input {row} holds NaN, infinity or a value beyond {_LARGEST:g}.")
    return array


def checked_labels(labels: Any, count: int) -> list[str | int]:
    """`count` labels as Python's own strings and integers."""
    values = labels.tolist() if hasattr(labels, "tolist") else labels
    require(isinstance(values, list | tuple | range), "Labels must be a list, one for each input.")
    require(len(values) == count, f"There are {count} inputs but {len(values)} labels.")
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    for value in plain:
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise SMAError(f"Labels must be strings or integers, not {value!r}.")
    return plain


def unpacked(data: Any, labels: Any = None) -> tuple[Any, Any]:
    """A `Dataset`'s or `DataLoader`'s inputs, with these `labels` or else its own, if it has any.

    An item is an input, a tuple of an input and its label, or a dictionary with those. Any other
    `data` comes back as it is.
    """
    loading = sys.modules.get("torch.utils.data")  # A program that has a data set has imported it.
    if loading is None or not isinstance(data, (loading.Dataset, loading.DataLoader)):
        return data, labels
    batched = isinstance(data, loading.DataLoader) and data.batch_sampler is not None
    if not isinstance(data, (loading.DataLoader, loading.IterableDataset)):
        require(hasattr(data, "__len__"), "A Dataset needs __len__, unless it is iterable.")
        data = map(data.__getitem__, range(len(data)))
    inputs: list[Any] = []
    targets: list[Any] = []
    for item in data:
        x, y = _split(item, batched)
        if not batched:
            x, y = [x], [y]
        inputs += list(x)
        targets += [None] * len(x) if y is None else list(y)
    if labels is None and any(y is not None for y in targets):
        labels = [y.item() if _is_array(y) and math.prod(y.shape) == 1 else y for y in targets]
    return _stacked(inputs) if inputs and _is_array(inputs[0]) else inputs, labels


def as_arrays(data: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The inputs and labels of a data set that has both."""
    inputs, labels = unpacked(data)
    require(labels is not None, "Give a torch Dataset of pairs of an input and a label.")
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


def _split(item: Any, batched: bool) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        others = [key for key in item if key not in ("label", "labels")]
        require(len(others) == 1, f"An item must hold one input beside its label, not {others}.")
        return item[others[0]], item.get("label", item.get("labels"))
    # A list of numbers is one input, and a loader's list of texts is a batch of them.
    bare = str if batched else Number
    if isinstance(item, tuple | list) and item and not isinstance(item[0], bare):
        return item[0], item[1] if len(item) > 1 else None
    return item, None
