"""A fit's arrays as xarray and TensorLy want them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from btd_ppl.observations.moments import partition_of
from btd_ppl.results import in_place

if TYPE_CHECKING:
    from btd_ppl.btd.result.fit import BTDFit
    from btd_ppl.io.datasets import Variables


def dataset_variables(fit: BTDFit, level: float) -> Variables:
    (i, j), k = (axis for axis in range(3) if axis != fit.vector_mode), fit.vector_mode
    bounds, (A, B), partition = fit.term_intervals(level), fit._columns, partition_of(fit.ranks)
    variables: Variables = {
        "maps": (("term", i, j), fit.maps, "map", True),
        "maps_low": (("term", i, j), bounds.maps.low, "lower credible bound", True),
        "maps_high": (("term", i, j), bounds.maps.high, "upper credible bound", True),
        "C": ((k, "term"), fit.C, "unit vector", False),
        "C_low": ((k, "term"), bounds.C.low, "lower credible bound", False),
        "C_high": ((k, "term"), bounds.C.high, "upper credible bound", False),
        "rank": (("term",), np.array(fit.ranks, int), "rank of the map", False),
        "determined": (("term",), np.array(fit.determined, bool), "whether the data pins it down", False),
        "A": ((i, "column"), A, "left factor", False),
        "B": ((j, "column"), B, "right factor", False),
        "column_term": (("column",), partition.term.copy(), "term", False),
        "slice_noise_std": ((k,), fit.slice_noise_std, "noise level", True),
    }
    for name, axis in (("row", i), ("column", j)):
        if name in fit.noise:
            variables[f"{name}_noise_std"] = ((axis,), fit.noise_std_by_axis[axis], "noise level", True)
    if fit.weights is not None:
        variables["weights"] = ((0, 1, 2), fit.weights, "entry weight", False)
    return variables


def factorised(fit: BTDFit, form: str) -> tuple[np.ndarray, list[np.ndarray]]:
    (A, B), partition, mode = fit._columns, partition_of(fit.ranks), fit.vector_mode
    if form == "cp":
        return np.ones(A.shape[1]), in_place([A, B, fit.C[:, partition.term]], mode)
    core = np.eye(A.shape[1], dtype=A.dtype)[:, :, None] * partition.members
    return np.moveaxis(core, 2, mode), in_place([A, B, fit.C], mode)
