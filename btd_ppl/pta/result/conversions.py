"""A fit's arrays as xarray and TensorLy want them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from btd_ppl.io.datasets import Variables
    from btd_ppl.pta.result.fit import PTAFit


def dataset_variables(fit: PTAFit, level: float) -> Variables:
    modes = range(1, len(fit.ranks) + 1)
    variables: Variables = {"mean": (tuple(modes), fit.mean, "mean sample", True)}
    for d, name, loadings, strengths in zip(modes, fit.labels.dims[1:], fit.loadings, fit.column_strengths):
        variables[f"loadings_{name}"] = ((d, f"latent_{name}"), loadings, "loadings", False)
        variables[f"strength_{name}"] = (
            (f"latent_{name}",),
            strengths,
            "signal sd along the column",
            True,
        )
    for d in fit.levels.modes:
        name = f"noise_std_{fit.labels.dims[d + 1]}"
        variables[name] = ((d + 1,), fit.noise_std_by_mode[d], "noise level", True)
    return variables


def factorised(fit: PTAFit, form: str) -> tuple[np.ndarray, list[np.ndarray]]:
    """The fitted samples less their mean. The core holds their latent tensors."""
    if fit.data is None and any(fit.ranks):
        raise ValueError("the core needs the samples, which a saved result lacks; use load(path, data)")
    core = fit.transform() if any(fit.ranks) else np.zeros((fit.n_samples, *fit.ranks))
    return core, [np.eye(fit.n_samples), *fit.loadings]
