"""From a user's file to one array: pick the format, pick the array, reshape it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from btd_ppl.core.arguments import one_of, whole_numbers
from btd_ppl.core.labels import is_labelled
from btd_ppl.core.memory import require_memory
from btd_ppl.io import formats

LARGE_BYTES = 500_000_000
TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".asc")
BINARY = {
    ".npy": ("NumPy", formats.open_npy),
    ".npz": ("NumPy", formats.open_npz),
    ".mat": ("MATLAB", formats.open_matlab),
    ".hdr": ("ENVI", formats.open_envi),
    ".zarr": ("Zarr", formats.open_zarr),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), ("netCDF", formats.open_netcdf)),
    **dict.fromkeys((".h5", ".hdf5", ".he5"), ("HDF5", formats.open_hdf5)),
}


def read(
    path: str | PathLike[str],
    variable: str | None = None,
    *,
    reshape: Sequence[int] | None = None,
    order: str | None = None,
    index: str | Sequence[str] | None = None,
    value: str | None = None,
    decimal: str | None = None,
    lazy: bool | None = None,
) -> Any:
    """The array in a file: an xarray DataArray where the file has labels, else a NumPy array.

    Args:
        variable: Which array, where several could be meant. Struct fields are named as "scan.data".
        reshape: Unfold one axis of a matrix, as (95, 95, -1) for bands by pixels or (-1, 32, 32) for images.
        order: How that axis runs: "F", down columns (the default for .mat), or "C", along rows.
        index, value: The key columns and the column of numbers in a long table. Either implies the other.
        decimal: A table's decimal mark, "." or ",", where its numbers leave that open.
        lazy: Leave the array on disk, for the solvers to read in blocks. By default, above 500 MB.
    """
    path = Path(path).expanduser()
    suffix = _suffix(path)
    one_of("order", order, (None, "C", "F"))
    if reshape is not None:
        reshape = whole_numbers("reshape", reshape, least=-1)
    if suffix in TEXT:
        from btd_ppl.io.tables import read_table

        _refuse(path, "is a table", variable=variable)
        array = read_table(path, index, value, decimal)
    else:
        _refuse(path, "is not a table", index=index, value=value, decimal=decimal)
        format_name, open_arrays = BINARY[suffix]
        with unreadable(path, format_name):
            arrays = open_arrays(path, variable)
        array = arrays[_choose(path, arrays, variable, reshape)]
        n_bytes = math.prod(array.shape) * array.dtype.itemsize
        stays = n_bytes > LARGE_BYTES if lazy is None else lazy
        if not stays or (reshape is not None and not isinstance(array, np.ndarray)):
            require_memory(
                n_bytes, f"reading {path.name} whole", "store it in its final shape, to read lazily"
            )
            with unreadable(path, format_name):
                array = _load(array)
    if reshape is None:
        return array
    return _unfold(np.asanyarray(array), reshape, order or ("F" if suffix == ".mat" else "C"))


@contextmanager
def unreadable(path: Path, format_name: str) -> Iterator[None]:
    """Parsers fail on damaged input with errors of every type; give them all one line that names the file."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0].split(". ")[0]
        raise ValueError(f"{path} cannot be read as {format_name}: {reason}") from error


def require_file(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if path.is_file() and not path.stat().st_size:
        raise ValueError(f"{path} is empty")


def describe_shape(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def _suffix(path: Path) -> str:
    require_file(path)
    suffix = path.suffix.lower()
    if path.is_dir() and suffix != ".zarr":
        raise IsADirectoryError(f"{path} is a folder; name a file in it, or a folder that ends in .zarr")
    if suffix in BINARY:
        return suffix
    if suffix in (".dat", *formats.ENVI_DATA) and formats.envi_header(path):
        return ".hdr"
    if suffix in TEXT:
        return suffix
    if suffix and suffix in formats.ENVI_DATA:
        raise FileNotFoundError(f"{path} needs its ENVI header, {path.with_suffix('.hdr').name}, beside it")
    raise ValueError(f"{path} has an unknown file type; the known ones are {' '.join([*BINARY, *TEXT])}")


def _refuse(path: Path, because: str, **options: Any) -> None:
    for name, given in options.items():
        if given is not None:
            raise ValueError(f"{path} {because}, so {name}={given!r} does not apply")


def _choose(path: Path, arrays: dict[str, Any], variable: str | None, reshape: Sequence[int] | None) -> str:
    """The named array, or else the only one that could be meant."""
    numeric = {name: a.shape for name, a in arrays.items() if a.dtype.kind in "biufc" and math.prod(a.shape)}
    if variable in numeric:
        return str(variable)
    if not numeric:
        raise ValueError(f"{path} holds no array of numbers")
    by_size = sorted(numeric, key=lambda name: -math.prod(numeric[name]))
    listing = ", ".join(f"{name or path.name} ({describe_shape(numeric[name])})" for name in by_size[:12])
    listing += f" and {len(by_size) - 12} more" * (len(by_size) > 12)
    names = [n for n in by_size if variable is None or n.startswith(tuple(variable + c for c in "./{("))]
    if not names:
        raise ValueError(f"{path} has no array of numbers named {variable!r}; it holds {listing}")
    if reshape is not None:
        names = [name for name in names if _layouts(numeric[name], reshape)] or names
    # Axis vectors and small side tables are passed over, but never a larger array or one with as many axes.
    ways = [sum(size > 1 for size in numeric[name]) for name in names]
    if ways[0] <= max(ways[1:], default=-1):
        raise ValueError(f"{path} holds several arrays: {listing}; choose one, as in variable={names[0]!r}")
    return names[0]


def _load(array: Any) -> Any:
    if is_labelled(array):
        with array:
            loaded = array.load()  # read-only where it is still a view of the file
            return loaded if loaded.data.flags.writeable else loaded.copy()
    return np.array(array) if isinstance(array, np.memmap) else array[...]


def _layouts(matrix: Sequence[int], shape: Sequence[int]) -> list[tuple[bool, tuple[int, ...]]]:
    """Each way to reach `shape` by unfolding one axis of a matrix: whether to transpose, and the sizes."""
    if len(matrix) != 2 or len(shape) < 3 or sum(size < 1 for size in shape) > 1:
        return []
    found = []
    for transpose, (rows, columns) in ((False, matrix), (True, matrix[::-1])):
        if shape[-1] in (columns, -1) and math.prod(shape[:-1]) == rows:
            found.append((transpose, (*shape[:-1], columns)))
        elif shape[0] in (rows, -1) and math.prod(shape[1:]) == columns:
            found.append((transpose, (rows, *shape[1:])))
    return found


def _unfold(matrix: np.ndarray, shape: Sequence[int], order: Any) -> np.ndarray:
    layouts = _layouts(matrix.shape, shape)
    if not layouts:
        raise ValueError(
            f"a {describe_shape(matrix.shape)} array cannot take reshape={tuple(shape)}, which must keep one "
            "axis of a matrix, first or last, and split the other, as (20, 30, -1) does for 600 pixels"
        )
    if len(layouts) > 1 and matrix.shape[0] == matrix.shape[1]:
        raise ValueError(
            f"either axis of this {describe_shape(matrix.shape)} matrix could be the one to split; "
            "read it as it is, and reshape it with NumPy"
        )
    if len(layouts) > 1:
        raise ValueError(f"reshape={tuple(shape)} could keep the first or the last axis; put -1 for that one")
    transpose, sizes = layouts[0]
    return (matrix.T if transpose else matrix).reshape(sizes, order=order)
