"""The passes that PTA makes over a store of samples. Each contracts the modes with their matrices, where not None."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.threads import all_blas_threads
from btd_ppl.observations.samples_products import Array, Matrices, cross, expand, fibres, multiply, row_totals
from btd_ppl.observations.store import Kernel, Store, letter


def contracted(store: Store, matrices: Matrices, skip: int | None = None) -> np.ndarray:
    """Y contracted on every mode but `skip`."""
    axis = _slab_axis(store, skip) if _needs_slabs(store, matrices) else 0
    matrices = [None if d == skip else matrix for d, matrix in enumerate(matrices)]
    axes = "".join(letter(d + 1) if matrix is None else _rank(d) for d, matrix in enumerate(matrices))
    return _total(store, _contracted, f"->i{axes}", matrices, axis=axis)[0]


def projections(store: Store, matrices: Matrices) -> Sequence[np.ndarray]:
    """The contracted samples, and each sample's sum of squares."""
    return _total(store, _projections, "->i{core},i", matrices)


def energy(store: Store) -> float:
    """The sum of Y²."""
    return float(store.total(_energy, "->", axis=store.cheapest_axis())[0])


def energies(store: Store, matrices: Matrices) -> np.ndarray:
    """The sum over samples of each squared entry of the core."""
    return _over_samples(store, _energies, "->{core}", matrices, None)[0]


def residual_squares(store: Store, loadings: Matrices, gain: np.ndarray) -> Sequence[np.ndarray]:
    """For each row of each mode, the sum of squares of Y less the signal of the cores gain * (Y contracted)."""
    rows = ",".join(letter(d + 1) for d in range(len(loadings)))
    if not _needs_slabs(store, loadings):
        return _total(store, _shrunk_residuals, ",{core}->" + rows, loadings, gain)
    cores = gain * contracted(store, loadings)
    return _total(store, _residuals, ",i{core}->" + rows, loadings, cores, axis=_slab_axis(store, None))


def quadratic(store: Store, loadings: Matrices, gain: np.ndarray, forms: Sequence[np.ndarray]) -> float:
    """The sum of X'MX over the cores X = gain * (Y contracted), where M is the Kronecker product of `forms`."""
    signature = ",{core}," + ",".join(2 * _rank(d) for d in range(len(forms))) + "->"
    return float(_over_samples(store, _quadratic, signature, loadings, None, gain, *forms)[0])


def core_gram(store: Store, matrices: Matrices) -> np.ndarray:
    return _over_samples(store, _core_gram, "->{core}{core}", matrices, None)[0]


def scatter_within(store: Store, matrices: Matrices, mode: int, basis: np.ndarray) -> np.ndarray:
    """The scatter of a mode's fibres in a basis of their own, which is applied before they are squared."""
    turned = [basis if d == mode else matrix for d, matrix in enumerate(matrices)]
    signature = f"->{_rank(mode)}{_rank(mode)}"
    return _over_samples(store, _contracted_scatter, signature, turned, None, mode=mode)[0]


def scatters(store: Store, matrices: Matrices, modes: Sequence[int]) -> list[np.ndarray]:
    """The scatter of each mode's fibres, after contracting the other modes."""
    cuts: list[tuple[int, tuple[int, ...]]]
    uncontracted = all(matrix is None for matrix in matrices)
    if uncontracted and len(matrices) > 1 and store.is_shallow:  # slabs across the samples add up
        cuts = [(_slab_axis(store, d), (d,)) for d in modes]
    elif _needs_slabs(store, matrices):
        return [cross(arm := contracted(store, matrices, d), arm, d) for d in modes]
    else:
        cuts = [(0, tuple(modes))] if modes else []
    parts = (_total(store.regrouped(axis), _scatters, "->", matrices, axis=axis, modes=d) for axis, d in cuts)
    return [scatter for part in parts for scatter in part]


def moments(
    store: Store, loadings: Matrices, gain: np.ndarray, others: Sequence[np.ndarray], modes: Sequence[int]
) -> list[Sequence[np.ndarray]]:
    """ZX', XX' and hXX' for each mode: Z is Y contracted on the rest, X = gain * (Y contracted), h its `others`."""
    sums: list[np.ndarray] = []
    for group in [(d,) for d in modes] if _needs_slabs(store, loadings) else [tuple(modes)]:
        weights = [gain, *(np.broadcast_to(others[d], gain.shape) for d in group)]
        signature = (
            ",{core}" * len(weights) + "->" + ",".join(f"*{r},{r}{r},{r}{r}" for r in map(_rank, group))
        )
        sums += _over_samples(store, _moments, signature, loadings, group[0], *weights, modes=group)
    return [sums[n : n + 3] for n in range(0, len(sums), 3)]


def fibre_gram(store: Store, matrices: Matrices, mode: int, mixing: np.ndarray | None = None) -> np.ndarray:
    """Inner products between fibres, or mixtures of them: the small side of a mode longer than its fibre count."""
    regrouped = store.regrouped(mode + 1)
    return _total(regrouped, _fibre_gram, ",**->", matrices, mixing, axis=mode + 1, mode=mode)[0]


def fibre_mixtures(store: Store, matrices: Matrices, mode: int, weights: np.ndarray) -> np.ndarray:
    signature = f",**->{letter(mode + 1)}*"
    return _total(
        store.regrouped(mode + 1), _mixtures, signature, matrices, weights, axis=mode + 1, mode=mode
    )[0]


def _over_samples(
    store: Store,
    kernel: Kernel,
    signature: str,
    matrices: Matrices,
    whole: int | None,
    *operands: Any,
    **static: Any,
) -> Sequence[np.ndarray]:
    """A kernel that adds over whole samples. Few large ones are first contracted, in slabs, on all modes but one."""
    if not _needs_slabs(store, matrices):
        return _total(store, kernel, signature, matrices, *operands, **static)
    left = [matrix if d == whole else None for d, matrix in enumerate(matrices)]
    return kernel(contracted(store, matrices, whole), *left, *operands, **static)


def _total(
    store: Store, kernel: Kernel, signature: str, matrices: Matrices, *operands: Any, **options: Any
) -> Sequence[np.ndarray]:
    threaded = store.size > tuning.MEMORY_BLOCK and max(store.shape[1:]) >= tuning.THREADED_LENGTH
    with all_blas_threads() if threaded else nullcontext():
        return store.total(kernel, _signature(signature, len(matrices)), *matrices, *operands, **options)


@cache
def _signature(rest: str, order: int) -> str:
    """The matrices come first, and {core} stands for their ranks."""
    matrices = ",".join(letter(d + 1) + _rank(d) for d in range(order))
    return matrices + rest.format(core="".join(map(_rank, range(order))))


def _rank(mode: int) -> str:
    return chr(ord("A") + mode)


def _needs_slabs(store: Store, matrices: Matrices) -> bool:
    """Slabs save nothing once the contraction is about the samples' size."""
    if len(matrices) < 2 or not store.on_host or not store.is_shallow:
        return False
    return (
        math.prod(matrix.shape[1] / len(matrix) for matrix in matrices if matrix is not None)
        < tuning.SLAB_SHARE
    )


def _slab_axis(store: Store, whole: int | None) -> int:
    """The first that is long enough to cut, since its slabs are the most contiguous."""
    others = (axis for axis in range(1, len(store.shape)) if axis - 1 != whole)
    return max(others, key=lambda axis: min(store.shape[axis], tuning.FEW_SAMPLES))


def _contracted(block: Array, *matrices: Array) -> list[Array]:
    return [multiply(block, matrices)]


def _projections(block: Array, *matrices: Array) -> list[Array]:
    return [multiply(block, matrices), (block * block).sum(tuple(range(1, block.ndim)))]


def _energy(block: Array) -> list[Array]:
    return [(block * block).sum()]


def _energies(block: Array, *matrices: Array) -> list[Array]:
    return [(multiply(block, matrices) ** 2).sum(0)]


def _shrunk_residuals(block: Array, *operands: Array) -> list[Array]:
    *loadings, gain = operands
    return _residuals(block, *loadings, gain * multiply(block, loadings))


def _residuals(block: Array, *operands: Array) -> list[Array]:
    residual = expand(operands[-1], operands[:-1])
    residual -= block
    return row_totals(block.__array_namespace__().einsum("i...,i...->...", residual, residual))


def _quadratic(block: Array, *operands: Array) -> list[Array]:
    order = block.ndim - 1
    cores = multiply(block, operands[:order]) * operands[order]
    return [(cores * multiply(cores, operands[order + 1 :])).sum()]


def _core_gram(block: Array, *matrices: Array) -> list[Array]:
    cores = multiply(block, matrices)
    return [block.__array_namespace__().tensordot(cores, cores, (0, 0))]


def _scatters(block: Array, *matrices: Array, modes: tuple[int, ...]) -> list[Array]:
    return [cross(arm := multiply(block, matrices, mode), arm, mode) for mode in modes]


def _contracted_scatter(block: Array, *matrices: Array, mode: int) -> list[Array]:
    return [cross(arm := multiply(block, matrices), arm, mode)]


def _moments(block: Array, *operands: Array, modes: tuple[int, ...]) -> list[Array]:
    loadings, (gain, *others), sums = operands[: block.ndim - 1], operands[block.ndim - 1 :], []
    for mode, h in zip(modes, others):
        arm = multiply(block, loadings, mode)
        cores = multiply(arm, [W if d == mode else None for d, W in enumerate(loadings)]) * gain
        sums += [cross(arm, cores, mode), cross(cores, cores, mode), cross(h * cores, cores, mode)]
    return sums


def _fibre_gram(block: Array, *operands: Array, mode: int) -> list[Array]:
    rows = fibres(multiply(block, operands[:-1], mode), mode)
    rows = rows if operands[-1] is None else operands[-1].T @ rows
    return [rows @ rows.T]


def _mixtures(block: Array, *operands: Array, mode: int) -> list[Array]:
    return [fibres(multiply(block, operands[:-1], mode), mode).T @ operands[-1]]
