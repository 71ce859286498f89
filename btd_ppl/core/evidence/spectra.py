"""The prior on the singular values of a matrix of given rank: a mixture of three laws for their shape.

Densities are over the ordered values, which are the rows of `d`. Their sum of squares has a flat prior of density one.
"""

import math

import numpy as np
from scipy.special import gammaln, logsumexp

# The model's own normal factors; the same about a mean, as positive factors give; and a spectrum that fades.
WEIGHTS = 0.6, 0.2, 0.2


def log_prior(d: np.ndarray, repulsion: np.ndarray, shape: tuple[float, float], parts: int) -> np.ndarray:
    """`repulsion` is the sum of log(d_i^2 - d_j^2) over pairs, which the caller builds up a column at a time."""
    if d.shape[1] == 1:
        return np.log(2 * d[:, 0])
    laws = _wishart(d, repulsion, shape, parts), _about_a_mean(d, repulsion, shape, parts), _fading(d)
    return logsumexp(np.log(WEIGHTS)[:, None] + laws, 0)


def _wishart(d: np.ndarray, repulsion: np.ndarray, shape: tuple[float, float], parts: int) -> np.ndarray:
    """The Laguerre ensemble of fixed trace whose small values are like those of A B'. Selberg's integral normalises it.

    The squared values' mean times their inverses' mean is n / (n - m) for n degrees of freedom, and multiplies in A B'.
    """
    L, half = d.shape[1], parts / 2
    dof = math.prod(shape) / (sum(shape) - min(L - 1 + 1 / half, *shape))
    total, j = half * dof * L, np.arange(L)
    selberg = (gammaln(half * (dof - j)) + gammaln(half * (j + 1)) - gammaln(half)).sum()
    powers = parts * repulsion + (parts * (dof - L + 1) - 1) * np.log(d).sum(1) + L * math.log(2)
    return powers - selberg + gammaln(total) - (total - 1) * np.log((d**2).sum(1))


def _about_a_mean(d: np.ndarray, repulsion: np.ndarray, shape: tuple[float, float], parts: int) -> np.ndarray:
    """The values after the first are Wishart's, and their norm is a uniform share of it."""
    first, rest = d[:, :1], d[:, 1:]
    repulsion = repulsion - np.log(abs(first - rest) * (first + rest) + 1e-300).sum(1)
    share = np.linalg.norm(rest / first, axis=1)
    density = _wishart(rest, repulsion, shape, parts) + np.log((share + 1 / share) / first[:, 0])
    return np.where(share < 1, density, -np.inf)


def _fading(d: np.ndarray) -> np.ndarray:
    """Each value is a uniform share of the one before, so a faint column may follow any gap."""
    return np.log(2 * (d**2).sum(1) / d[:, 0]) - np.log(d[:, :-1]).sum(1)
