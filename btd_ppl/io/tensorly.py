"""Factors as a TensorLy tensor."""

import numpy as np
import tensorly as tl
from tensorly.cp_tensor import CPTensor
from tensorly.tucker_tensor import TuckerTensor


def to_tensorly(form: str, core: np.ndarray, factors: list[np.ndarray]) -> CPTensor | TuckerTensor:
    """For the form "cp", `core` holds the weights."""
    if not core.size:  # TensorLy has no rank zero
        core, factors = np.zeros((1,) * core.ndim), [np.zeros((len(factor), 1)) for factor in factors]
    return (CPTensor if form == "cp" else TuckerTensor)((tl.tensor(core), list(map(tl.tensor, factors))))
