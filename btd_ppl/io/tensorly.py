"""Results as exact TensorLy tensors, with the data's order of axes."""

from typing import Any

import numpy as np
import tensorly as tl
from tensorly.cp_tensor import CPTensor
from tensorly.tucker_tensor import TuckerTensor

from btd_ppl.core.arguments import one_of
from btd_ppl.results import kind_of

FORMS = {"btd": ("cp", "tucker"), "pta": ("tucker",), "unmixing": ("tucker",), "separation": ("cp", "tucker")}


def to_tensorly(result: Any, form: str | None = None) -> CPTensor | TuckerTensor:
    kind = kind_of(result)
    form = FORMS[kind][0] if form is None else form
    one_of("form", form, FORMS[kind])
    if 0 in (result.ranks if kind == "pta" else (result.n_terms,)):
        factors = [np.zeros((size, 1)) for size in result.labels.shape]  # TensorLy has no rank zero
        return _cp(factors) if form == "cp" else _tucker(np.zeros((1,) * len(factors)), factors)
    if kind == "pta":
        return _pta(result)
    if kind == "separation":
        factors = _moved([result.mixing, result.sources.T], result.time_mode)
        return _cp(factors) if form == "cp" else _tucker(np.eye(result.n_terms), factors)
    mode = result.vector_mode
    if kind == "unmixing":
        core = np.moveaxis(result.abundances * result.brightness, 0, mode)
        return _tucker(core, _moved([*map(np.eye, result.brightness.shape), result.endmembers], mode))
    A, B, owner = np.hstack(result.A), np.hstack(result.B), np.repeat(range(result.n_terms), result.ranks)
    if form == "cp":
        return _cp(_moved([A, B, result.C[:, owner]], mode))
    core = np.zeros((len(owner), len(owner), result.n_terms), A.dtype)
    core[range(len(owner)), range(len(owner)), owner] = 1
    return _tucker(np.moveaxis(core, 2, mode), _moved([A, B, result.C], mode))


def _pta(fit: Any) -> TuckerTensor:
    """The fitted samples less their mean. The core holds their latent tensors."""
    if fit.data is None:
        raise ValueError("the core needs the samples, which a saved result lacks; use load(path, data)")
    core = np.asarray(fit.transform(fit.data))
    return _tucker(core, [np.eye(len(core)), *fit.loadings])


def _moved(factors: list[np.ndarray], mode: int) -> list[np.ndarray]:
    """The last factor goes to the user's position."""
    *rest, last = factors
    return [*rest[:mode], last, *rest[mode:]]


def _cp(factors: list[np.ndarray]) -> CPTensor:
    return CPTensor((tl.ones(factors[0].shape[1]), list(map(tl.tensor, factors))))


def _tucker(core: np.ndarray, factors: list[np.ndarray]) -> TuckerTensor:
    return TuckerTensor((tl.tensor(core), list(map(tl.tensor, factors))))
