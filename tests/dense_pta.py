"""The PTA model as one dense Gaussian: the reference that the structured code is tested against."""

from functools import reduce

import numpy as np
from scipy.stats import multivariate_normal


def kronecker(loadings):
    return reduce(np.kron, loadings)


def covariance(loadings, noise_std):
    """`noise_std` is one number, or one for each entry."""
    W = kronecker(loadings)
    return W @ W.T + np.ravel(noise_std) ** 2 * np.eye(len(W))


def log_density(sample, loadings, noise_std):
    """Of a centred sample's observed entries."""
    seen = ~np.isnan(sample.ravel())
    if not seen.any():
        return 0.0
    return multivariate_normal(cov=covariance(loadings, noise_std)[np.ix_(seen, seen)]).logpdf(
        sample.ravel()[seen]
    )


def core_posterior(sample, loadings, noise_std):
    seen = ~np.isnan(sample.ravel())
    W, weights = kronecker(loadings)[seen], np.broadcast_to(noise_std, sample.shape).ravel()[seen] ** -2.0
    spread = np.linalg.inv(np.eye(W.shape[1]) + W.T * weights @ W)
    return spread @ W.T @ (weights * sample.ravel()[seen]), spread


def with_gaps(data, share, seed=0):
    return np.where(np.random.default_rng(seed).random(data.shape) < share, np.nan, data)


def weak_beside_strong(n, shape, gap_db, seed):
    """Three components of rank one in noise of sd 1. The first is `gap_db` above the others."""
    rng = np.random.default_rng(seed)
    bases = [np.linalg.qr(rng.standard_normal((size, 3)))[0] for size in shape]
    patterns = [reduce(np.multiply.outer, columns) for columns in zip(*(basis.T for basis in bases))]
    amounts = 30 * rng.standard_normal((n, 3)) * [10 ** (gap_db / 20), 1, 1]
    return np.tensordot(amounts, patterns, 1) + rng.standard_normal((n, *shape))
