"""How much of each spectrum a pixel holds. Pixels and spectra are rows."""

import numpy as np
from scipy.optimize import nnls


def nonnegative_amounts(weights: np.ndarray, vectors: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Exact non-negative least squares, (pixels, spectra), for pixels that are `weights @ vectors.T`."""
    basis, triangle = np.linalg.qr(spectra.T)
    targets = weights @ (vectors.T @ basis)
    amounts = targets @ np.linalg.inv(triangle).T
    for n in np.flatnonzero((amounts < 0).any(1)):
        amounts[n] = nnls(triangle, targets[n], maxiter=30 * len(spectra))[0]
    return amounts


def significant_amounts(pixels: np.ndarray, spectra: np.ndarray, least: float) -> np.ndarray:
    """Least squares by backward elimination, on all pixels at once.

    A spectrum stays in a pixel if its amount is positive, and dropping it would move the fit by `least`.
    """
    count = len(spectra)
    inverse = np.linalg.inv(spectra @ spectra.T)
    amounts = pixels @ spectra.T @ inverse
    kept = np.ones(amounts.shape, bool)
    rows = np.arange(len(pixels))
    inverses = np.broadcast_to(inverse, (len(pixels), count, count))
    for _ in range(count - 1):
        variances = np.where(kept[rows], abs(np.einsum("nii->ni", inverses)), 1)  # rounding may flip one
        moves = np.where(kept[rows], amounts[rows] / np.sqrt(variances), np.inf)
        open_ = moves.min(1) < least
        rows, inverses, weakest = rows[open_], inverses[open_], moves[open_].argmin(1)
        column = inverses[np.arange(len(rows)), weakest]
        step = column / column[np.arange(len(rows)), weakest, None]
        amounts[rows] -= step * amounts[rows, weakest, None]
        inverses = inverses - step[:, :, None] * column[:, None, :]
        kept[rows, weakest] = False
    return np.maximum(amounts, 0) * kept


def typical_lengths(amounts: np.ndarray) -> np.ndarray:
    """Factors for the spectra under which each material's pixels have a brightness of 1 on average.

    The data cannot tell a dark material from one that lies in shade. This takes the light to favour none.
    """
    amounts = amounts[amounts.any(1)][:: 1 + len(amounts) // 20_000]
    present = amounts.any(0)
    lengths = np.full(amounts.shape[1], amounts.sum(1).mean())
    for _ in range(50):
        shares = amounts / (amounts @ (1 / lengths))[:, None]
        lengths[present] *= amounts.sum(0)[present] / shares.sum(0)[present]
    return lengths


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), np.finfo(float).tiny)
