"""Eigenvectors, Gram matrices and roots, for real or complex stacks of matrices."""

from collections.abc import Callable

import numpy as np

from btd_ppl.core import tuning


def eigen(hermitian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors, largest first."""
    values, vectors = np.linalg.eigh(hermitian)
    return values[..., ::-1], vectors[..., ::-1]


def krylov(
    times: Callable[[np.ndarray], np.ndarray], size: int, width: int, rng: np.random.Generator, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Leading eigenpairs of a Gram matrix that is known only by its products."""
    basis, images = np.empty((size, 0)), [rng.standard_normal((size, width))]
    while len(images) <= steps and basis.shape[1] < size:
        block = np.linalg.qr(np.hstack([basis, images[-1]]))[0][:, basis.shape[1] :]
        basis = np.hstack([basis, block])
        images.append(times(block))
    values, rotation = eigen(basis.conj().T @ np.hstack(images[1:]))
    return values, basis @ rotation


def left_singular(matrices: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Squared singular values and left vectors of matrices laid side by side: at least all those above `level`."""
    R, I, J = matrices.shape
    if min(I, R * J) > tuning.LARGEST_EXACT:
        width, steps, rng = tuning.KRYLOV_WIDTH, tuning.MAP_KRYLOV_STEPS, np.random.default_rng(0)
        while 2 * steps * width < I:
            values, basis = krylov(
                lambda X: (matrices @ adjoint(adjoint(X) @ matrices)).sum(0), I, width, rng, steps
            )
            if values[width - 2] <= level:
                return values, basis
            width *= 2
    if I <= R * J:
        return eigen(np.sum([matrix @ adjoint(matrix) for matrix in matrices], axis=0))
    basis, roots, _ = np.linalg.svd(np.hstack(list(matrices)), full_matrices=False)
    return roots**2, basis


def adjoint(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(-1, -2)


def short_gram(matrices: np.ndarray, rows: bool = False) -> np.ndarray:
    """The Gram matrix of the rows or, if they are fewer and `rows` is not set, of the columns."""
    wide = rows or matrices.shape[-2] <= matrices.shape[-1]
    return matrices @ adjoint(matrices) if wide else adjoint(matrices) @ matrices


def lower_root(matrices: np.ndarray) -> np.ndarray:
    """Cholesky factors of covariances that rounding may have left a hair from positive definite."""
    symmetric = (matrices + adjoint(matrices)) / 2
    np.einsum("...nn->...n", symmetric)[...] *= 1 + 1e-9
    return np.linalg.cholesky(symmetric)


def may_exceed(matrix: np.ndarray, level: float) -> bool:
    """False if no singular value is above the level: a Cholesky factorisation says so at a tenth of their cost."""
    if min(matrix.shape) > tuning.LARGEST_EXACT:
        return True
    try:
        np.linalg.cholesky(level**2 * np.eye(min(matrix.shape)) - short_gram(matrix))
    except np.linalg.LinAlgError:
        return True
    return False


def real_eigenvectors(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenpairs that are real if the matrix is: noise turns a repeated eigenvalue into conjugate pairs."""
    values, vectors = np.linalg.eig(matrix)
    if np.iscomplexobj(matrix):
        return values, vectors
    return values.real, np.where(values.imag < 0, vectors.imag, vectors.real)
