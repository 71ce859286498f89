"""Accept whatever array a user brings, without copying or reading a large one."""

import sys
from typing import Any

import numpy as np

from btd_ppl.core.labels import Labels, is_labelled, labels_of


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


def on_device(array: Any) -> bool:
    jax = sys.modules.get("jax")  # without JAX imported, nothing can be a JAX array
    return jax is not None and isinstance(array, getattr(jax, "Array", ()))


def working_dtype(array: Any) -> type:
    return np.complex128 if array.dtype.kind == "c" else np.float64
