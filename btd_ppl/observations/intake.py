"""Accept whatever array a user brings, without copying or reading a large one."""

from typing import Any

import numpy as np

from btd_ppl.core.labels import Labels, is_labelled, labels_of
from btd_ppl.observations.store import Store


def intake(data: Any, argument: str = "data") -> tuple[Any, Labels]:
    """A numeric array that can be sliced, and its labels. Masked entries become NaN.

    NumPy, memory-mapped, HDF5, Zarr, JAX and lazily opened xarray arrays stay where they are.
    """
    array = data.variable if is_labelled(data) else data
    if is_labelled(data) and array._in_memory:
        array = array.data
    if not isinstance(getattr(array, "dtype", None), np.dtype) or hasattr(array, "iloc"):
        try:
            array = np.ma.asarray(array) if isinstance(array, list | tuple) else np.asarray(array)
        except ValueError as error:
            raise ValueError(f"{argument} is ragged: its parts must all have the same shape") from error
    if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16":
        came = "text" if array.dtype.kind in "SUT" else f"{type(data).__name__} of dtype {array.dtype}"
        raise TypeError(f"{argument} must be an array of numbers, got {came}; for a file, use read(path)")
    if 0 in array.shape:
        raise ValueError(f"{argument} has an empty axis (shape {array.shape}); each needs at least one entry")
    if np.ma.is_masked(array):
        array = np.where(array.mask, np.nan, array.data)
    elif isinstance(array, np.ma.MaskedArray):
        array = array.data
    return array, labels_of(data, array.shape)


def store_of(array: Any, last: int = -1) -> Store:
    """The store of an array that `intake` gave, with the axis `last` moved to the end."""
    axes = range(len(array.shape))
    order = (*(axis for axis in axes if axis != axes[last]), axes[last])
    if not hasattr(array, "addressable_shards"):  # which tells a jax.Array without importing JAX
        return Store(array, order)
    from btd_ppl.observations.device import DeviceStore

    return DeviceStore.of(array, order)
