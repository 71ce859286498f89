"""Moves that leave the signal as it is, so that only the priors judge them.

Given the cores, the loadings move by as little as the noise allows, though the cores could undo any change within their
span. These moves change both. Each is an exact draw along a group's orbit: Liu and Sabatti's generalised Gibbs step.
A mode's loadings `W` and its cores' fibres `X`, with a row for each column of W, are changed in place.
"""

import math

import numpy as np

from btd_ppl.pta.priors import PTAPriors

ROUNDING = 1e-12  # of a precision's diagonal, which a start whose columns lie decades apart can lose
TRADE_STEP = 1.5  # in the log of a scale, which vague priors leave free over several units


def shear(W: np.ndarray, X: np.ndarray, alpha: np.ndarray, rng: np.random.Generator) -> None:
    """Add a mixture of the other columns to each in turn. Both priors are normal in its coefficients."""
    rank = len(alpha)
    for j in range(rank * (rank > 1)):
        others, gram, products = np.arange(rank) != j, alpha[j] * W.T @ W, X @ X[j]
        precision = gram[np.ix_(others, others)] + products[j] * np.eye(rank - 1)
        mixture = np.zeros(rank)
        mixture[others] = normal(precision, (products - gram[j])[others], rng)
        W[:, j] += W @ mixture
        X -= np.outer(mixture, X[j])


def rescale(
    W: np.ndarray, X: np.ndarray, alpha: np.ndarray, priors: PTAPriors, rng: np.random.Generator
) -> None:
    """Each column against its cores, with its relevance following it."""
    rates = np.vecdot(X, X) / 2 + priors.column_rate * alpha
    precisions = rng.gamma(priors.column_shape + X.shape[1] / 2, 1 / rates)
    alpha *= precisions
    W /= np.sqrt(precisions)
    X *= np.sqrt(precisions)[:, None]


def rotate(W: np.ndarray, X: np.ndarray, alpha: np.ndarray, rng: np.random.Generator) -> None:
    """Turn random pairs of columns. The cores' prior ignores that, and twice the angle is von Mises under W's."""
    j, k = random_pairs(len(alpha), rng)
    gram = W.T @ W
    pull = (alpha[k] - alpha[j]) / 2 * ((gram[j, j] - gram[k, k]) / 2 + 1j * gram[j, k])
    angle = rng.vonmises(np.angle(pull), abs(pull)) / 2 + np.pi * rng.integers(2, size=len(j))
    cos, sin = np.cos(angle)[:, None], np.sin(angle)[:, None]
    for rows in (W.T, X):
        rows[j], rows[k] = cos * rows[j] + sin * rows[k], cos * rows[k] - sin * rows[j]


def trade(W: list[np.ndarray], alpha: list[np.ndarray], priors: PTAPriors, rng: np.random.Generator) -> None:
    """Scale between pairs of modes, by a Metropolis step. Their relevances follow, so only their prior objects."""
    for d, e in zip(*random_pairs(len(W), rng)):
        step = rng.normal(0, TRADE_STEP * rng.random())
        gain = priors.column_shape * (len(alpha[d]) - len(alpha[e])) * step
        gain -= priors.column_rate * (alpha[d].sum() * math.expm1(step) + alpha[e].sum() * math.expm1(-step))
        if gain > -rng.exponential():
            for mode, factor in ((d, math.exp(step)), (e, math.exp(-step))):
                alpha[mode] *= factor
                W[mode] /= math.sqrt(factor)


def normal(precision: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws whose means solve precision x = target, for each row of `target`, under one precision or one each."""
    precision = precision * (1 + ROUNDING * np.eye(target.shape[-1]))
    root, noise = np.linalg.cholesky(precision), rng.standard_normal(target.shape)
    if precision.ndim == 2:
        return np.linalg.solve(precision, (target + noise @ root.T).T).T
    return np.linalg.solve(precision, target[..., None] + root @ noise[..., None])[..., 0]


def random_pairs(count: int, rng: np.random.Generator) -> np.ndarray:
    """Two rows of indices, none of which occurs twice."""
    return rng.permutation(count)[: count // 2 * 2].reshape(2, -1)
