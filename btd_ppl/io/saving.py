"""A record to and from one netCDF file. docs/files.md describes the format."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from btd_ppl.core.records import Record
from btd_ppl.io.atomic import atomic_write

FORMAT = 2
STATE = "btd_ppl_state"


def write(
    path: str | PathLike[str], saved: Record, view: Any, dims: tuple[str, ...], overwrite: bool
) -> None:
    """`view` is the Dataset that other programs see, less its variables that have all of the data's `dims`."""
    import h5netcdf

    with atomic_write(path, overwrite) as draft:
        _legal(view, dims).to_netcdf(draft, engine="h5netcdf")
        with h5netcdf.File(draft, "a") as file:
            state = file.create_group(STATE)
            state.attrs["fields"] = json.dumps(_pack(saved, "", state))
            file.attrs.update(btd_ppl_format=FORMAT, kind=saved["tag"])


def read_record(path: Path) -> tuple[int, Record]:
    """The file's format, and its record as that format has it."""
    import h5py

    with h5py.File(path) as file:
        if "btd_ppl_format" not in file.attrs:
            raise ValueError("btd-ppl did not write it")
        if (version := np.asarray(file.attrs["btd_ppl_format"]).item()) > FORMAT:
            raise ValueError(
                f"it has format {version}, and this release reads up to {FORMAT}; upgrade btd-ppl"
            )
        state = file[STATE]
        return version, _unpack(json.loads(state.attrs["fields"]), state) | {"tag": file.attrs["kind"]}


def _legal(view: Any, dims: tuple[str, ...]) -> Any:
    """In the names and types that netCDF allows."""
    view = view.drop_vars([n for n, v in view.data_vars.items() if v.dims == dims])
    for name, coords in view.coords.items():
        if coords.dtype.kind in "OSU":
            view = view.assign_coords({name: coords.variable.copy(data=_as_text(coords.to_numpy()))})
        elif coords.dtype.kind in "mM":
            coords.attrs.pop("units", None)  # netCDF's own encoding of times needs that attribute
    names = {*view.variables, *view.dims}
    legal = {name: str(name).replace("/", "\u2215").replace("\0", "").strip(".") or "_" for name in names}
    return view.rename({old: new for old, new in legal.items() if old != new})


def _as_text(array: np.ndarray) -> np.ndarray:
    cells = [
        cell.decode("latin-1") if isinstance(cell, bytes) else str(cell) for cell in array.ravel().tolist()
    ]
    return np.array(cells, object).reshape(array.shape)


def _pack(value: Any, name: str, group: Any) -> Any:
    """The JSON for a value, writing its arrays to the group."""
    if isinstance(value, dict):
        return {
            "fields": {key: _pack(part, f"{name}.{key}".lstrip("."), group) for key, part in value.items()}
        }
    if isinstance(value, tuple):
        return [_pack(part, f"{name}.{position}", group) for position, part in enumerate(value)]
    if isinstance(value, np.ndarray):
        _write_array(value, name, group)
        return {"array": name, "dtype": value.dtype.str, "shape": value.shape}
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, complex) or (isinstance(value, float) and not np.isfinite(value)):
        return {type(value).__name__: repr(value)}  # JSON has no such numbers
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"the field {name} cannot be saved: it is a {type(value).__name__}")


def _write_array(array: np.ndarray, name: str, group: Any) -> None:
    import h5py

    if not array.size:
        return
    kind, array = array.dtype.kind, np.atleast_1d(array)
    if kind == "c":
        array = np.stack([array.real, array.imag], -1)
    elif kind in "OSUT":
        array = _as_text(array)
    elif kind in "bmM":
        array = array.astype(np.int8 if kind == "b" else np.int64)
    dims = [f"axis{axis}_size{size}" for axis, size in enumerate(array.shape)]
    for dim, size in zip(dims, array.shape):
        if dim not in group.dimensions:
            group.dimensions[dim] = size
    group.create_variable(
        name, dims, h5py.string_dtype() if array.dtype == object else array.dtype, data=array
    )


def _unpack(node: Any, group: Any) -> Any:
    if isinstance(node, list):
        return tuple(_unpack(item, group) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return _read_array(node["array"], np.dtype(node["dtype"]), node["shape"], group)
    if "fields" in node:
        return {key: _unpack(item, group) for key, item in node["fields"].items()}
    return float(node["float"]) if "float" in node else complex(node["complex"])


def _read_array(name: str, dtype: np.dtype, shape: list[int], group: Any) -> np.ndarray:
    if 0 in shape:
        return np.empty(shape, dtype)
    stored = group[name].asstr()[...] if dtype.kind in "OSUT" else group[name][...]
    if dtype.kind == "c":
        stored = stored.view(np.result_type(stored.dtype, np.complex64))
    elif dtype.kind == "S":
        stored = np.char.encode(stored.astype(str), "latin-1")
    return stored.astype(dtype, copy=False).reshape(shape)
