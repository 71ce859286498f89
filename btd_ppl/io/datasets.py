"""Results as xarray Datasets, on the data's own dimensions."""

from typing import Any

import numpy as np
import xarray as xr

from btd_ppl.core.labels import Labels

# A variable's dimensions, values, meaning and whether it has the data's units.
# A dimension is one of the data's axes, by number, or a new one, by name.
Variables = dict[str, tuple[tuple[int | str, ...], Any, str, bool]]


def to_dataset(labels: Labels, variables: Variables, figures: dict[str, Any], level: float) -> xr.Dataset:
    """`figures` become attributes, and so does `level` if there are bounds."""

    def name_of(key: int | str) -> str:
        """The user's names come first, and one of ours that clashes gains an underscore."""
        if isinstance(key, int):
            return labels.dims[key]
        return name_of(key + "_") if key in labels.dims else key

    def units(text: str | None) -> dict[str, str]:
        return {"units": text} if text else {}

    arrays = {
        name_of(name): (
            tuple(map(name_of, dims)),
            values,
            {"long_name": meaning} | units(labels.units if measured else None),
        )
        for name, (dims, values, meaning, measured) in variables.items()
    }
    coords = {a.name: (a.name, a.coords, units(a.units)) for a in labels.axes if a.coords is not None}
    bounded = any(name.endswith("_low") for name in variables)
    # netCDF attributes have no booleans, and cannot be empty.
    figures = figures | {"data_name": labels.name, "level": level if bounded else None}
    attrs = {
        k: int(v) if isinstance(v, bool | np.bool_) else v
        for k, v in figures.items()
        if v is not None and np.size(v)
    }
    dataset = xr.Dataset(arrays, coords, attrs)
    return dataset.assign_coords(
        {dim: range(size) for dim, size in dataset.sizes.items() if dim not in labels.dims}
    )
