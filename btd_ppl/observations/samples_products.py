"""Products of a block of samples with small matrices, for NumPy and JAX arrays alike.

A block has its samples first, so mode d is axis d + 1.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Array = Any
Matrices = Sequence[Array | None]


def multiply(block: Array, matrices: Matrices, skip: int | None = None) -> Array:
    """Contract each mode with the rows of its matrix, except `skip` and modes whose matrix is None."""
    for mode, matrix in enumerate(matrices):
        if matrix is None or mode == skip:
            continue
        before, (size, *after) = block.shape[: mode + 1], block.shape[mode + 1 :]
        if not isinstance(block, np.ndarray):
            xp = block.__array_namespace__()  # merging axes would make the compiler gather a sharded one
            block = xp.moveaxis(xp.tensordot(block, matrix, (mode + 1, 0)), -1, mode + 1)
            continue
        if math.prod(after) == 1:
            product = block.reshape(math.prod(before), size) @ matrix
        else:
            product = matrix.T @ block.reshape(math.prod(before), size, math.prod(after))
        block = product.reshape(*before, matrix.shape[1], *after)
    return block


def expand(cores: Array, loadings: Sequence[Array], skip: int | None = None) -> Array:
    """From latent tensors to samples."""
    return multiply(cores, [W.T for W in loadings], skip)


def fibres(block: Array, mode: int) -> Array:
    """The mode's fibres, one a row."""
    moved = block.transpose(*range(mode + 1), *range(mode + 2, block.ndim), mode + 1)
    return moved.reshape(math.prod(moved.shape[:-1]), moved.shape[-1])


def cross(left: Array, right: Array, mode: int) -> Array:
    """The sum over all fibres of the outer product of `left`'s fibre with `right`'s."""
    if not isinstance(left, np.ndarray):
        others = [axis for axis in range(left.ndim) if axis != mode + 1]
        return left.__array_namespace__().tensordot(left, right, (others, others))
    rows = fibres(left, mode)
    return rows.T @ (rows if right is left else fibres(right, mode))


def row_totals(entries: Array) -> list[Array]:
    """For each mode of one sample, the sum over each of its slices."""
    modes = range(entries.ndim)
    return [entries.sum(tuple(d for d in modes if d != mode)) for mode in modes]


def pairs(matrix: Array) -> Array:
    """Each row's outer product with itself, flattened."""
    return (matrix[:, :, None] * matrix[:, None, :]).reshape(len(matrix), matrix.shape[1] ** 2)


def core_grams(seen: Array, loadings: Sequence[Array]) -> Array:
    """W'W over each sample's observed entries, where W is the Kronecker product of the loadings."""
    return unpaired(multiply(seen, [pairs(W) for W in loadings]), [W.shape[1] for W in loadings])


def entry_variances(covariances: Array, loadings: Sequence[Array]) -> Array:
    """The diagonal of W S W' for each sample's core covariance S, as a tensor."""
    return expand(paired(covariances, [W.shape[1] for W in loadings]), [pairs(W) for W in loadings])


def paired(matrices: Array, ranks: Sequence[int]) -> Array:
    """Square matrices over the core's entries, as tensors with an axis for the pairs of each mode's columns."""
    tensors = matrices.reshape(len(matrices), *ranks, *ranks).transpose(np.argsort(_unpair(len(ranks))))
    return tensors.reshape(len(matrices), *(rank**2 for rank in ranks))


def unpaired(tensors: Array, ranks: Sequence[int]) -> Array:
    matrices = tensors.reshape(len(tensors), *np.repeat(ranks, 2)).transpose(_unpair(len(ranks)))
    return matrices.reshape(len(tensors), *2 * [math.prod(ranks)])


def _unpair(order: int) -> list[int]:
    """From axes (n, j1, k1, j2, k2, ...) to (n, j1, j2, ..., k1, k2, ...)."""
    return [0, *range(1, 2 * order, 2), *range(2, 2 * order + 1, 2)]
