"""Linear response: how much mean-field understates the uncertainty of single terms.

It treats A, B and C as independent, but terms with similar vectors can trade signal by moving all three
at once. The sum is unchanged, so only the terms' own error bars suffer. This draws from the joint Gaussian
of the model linearised at the fit, by conjugate gradients, and compares each term's spread with mean-field's.
Only the spans of the factors are coupled, so the work is done within them and never touches the data.
"""

import math
from collections.abc import Callable

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.core import tuning
from btd_ppl.core.linalg import adjoint


def linear_response_factors(
    q: Posterior, shape: tuple[int, ...], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each term, factors of at least 1 on the variance of its map and of its unit vector.

    `count` entries were seen, within so many rows, columns and slices.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    if not q.ranks:
        return np.ones(0), np.ones(0)
    model = Linearised(q, shape, count / math.prod(shape))
    draws = int(
        np.clip(tuning.RESPONSE_WORK / (model.cost * tuning.RESPONSE_STEPS[1]), *tuning.RESPONSE_DRAWS)
    )
    target = model.random_gradient(draws, np.random.default_rng(0))
    shape, size = target.shape, target.size

    def operator(apply: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
        return LinearOperator((size, size), lambda x: apply(x.reshape(shape)).ravel(), dtype=target.dtype)

    steps = int(np.clip(tuning.RESPONSE_WORK / (model.cost * draws), *tuning.RESPONSE_STEPS))
    A, M = operator(model.precision), operator(model.mean_field)
    changes = cg(A, target.ravel(), rtol=tuning.RESPONSE_TOLERANCE, maxiter=steps, M=M)[0]
    return model.spread_over_mean_field(changes.reshape(shape))


class Linearised:
    """Each row of `changes` holds one draw's changes to A, B and C, end to end, in unit-noise coordinates."""

    def __init__(self, q: Posterior, shape: tuple[int, ...], observed_share: float) -> None:
        self.partition, self.sizes = q.partition, shape
        whitened = (
            factor.mean * np.sqrt(q.noise.precision_along(axis)) for axis, factor in enumerate(q.factors)
        )
        self.A, self.B, self.C = self.factors = [np.linalg.qr(M).R for M in whitened]
        self.maps = self.partition.maps(self.A, self.B)
        columns = q.s.mean * q.zeta.mean[q.partition.term]
        self.priors = [prior / observed_share for prior in (columns, columns, q.zeta.mean)]
        a, b, c = (adjoint(M) @ M for M in self.factors)
        c, members = self.partition.spread(c), self.partition.members
        grams = b * c, a * c, members.T @ (a * b) @ members
        self.covariances = [
            np.linalg.inv(gram.conj() + np.diag(prior + 1e-12 * gram.diagonal()))
            for gram, prior in zip(grams, self.priors)
        ]
        self.cost = 8 * self.maps[0].size * (len(columns) + len(q.ranks) * len(self.C) + 20)

    def random_gradient(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        def noise(*shape: int) -> np.ndarray:
            parts = self.A.itemsize // 8
            return (
                rng.standard_normal((draws, *shape[:-1], shape[-1] * parts)).view(self.A.dtype) / parts**0.5
            )

        priors = (noise(*M.shape) * prior**0.5 for M, prior in zip(self.factors, self.priors))
        return self._backward(noise(len(self.C), self.maps[0].size)) + _joined(*priors)

    def precision(self, changes: np.ndarray) -> np.ndarray:
        parts = self._split(changes)
        signal = self.C @ self._map_changes(*parts[:2]) + parts[2] @ self.maps.reshape(len(self.maps), -1)
        return self._backward(signal) + _joined(*(part * prior for part, prior in zip(parts, self.priors)))

    def mean_field(self, gradient: np.ndarray) -> np.ndarray:
        return _joined(
            *(part @ covariance for part, covariance in zip(self._split(gradient), self.covariances))
        )

    def spread_over_mean_field(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dA, dB, dC = self._split(changes)
        lengths = np.maximum(np.vecdot(self.C.T, self.C.T).real, 1e-200)
        stretch = np.vecdot(self.C.T, dC.swapaxes(1, 2)) / lengths
        maps = self._map_changes(dA, dB) + stretch[:, :, None] * self.maps.reshape(len(lengths), -1)
        vectors = (dC - stretch[:, None] * self.C).swapaxes(1, 2)
        map_spread, vector_spread = (np.vecdot(x, x).real.mean(0) for x in (maps, vectors))
        members = self.partition.members
        row, column = (
            (members.T @ (covariance * (adjoint(other) @ other)) @ members).diagonal().real
            for covariance, other in zip(self.covariances, (self.B, self.A))
        )
        entry, (I, J, K) = self.covariances[2].diagonal().real, self.sizes
        map_excess = (map_spread - len(self.A) * row - len(self.B) * column) / (I * row + J * column + 1e-300)
        vector_excess = (vector_spread / entry - (len(self.C) - 1)) / max(K - 1, 1)
        return 1 + map_excess.clip(0), 1 + vector_excess.clip(0)

    def _map_changes(self, dA: np.ndarray, dB: np.ndarray) -> np.ndarray:
        maps = [
            dA[..., b] @ self.B[:, b].T + self.A[:, b] @ dB[..., b].swapaxes(1, 2)
            for b in self.partition.blocks
        ]
        return np.stack(maps, axis=1).reshape(len(dA), len(maps), -1)

    def _backward(self, signal: np.ndarray) -> np.ndarray:
        Z = (adjoint(self.C) @ signal).reshape(len(signal), *self.maps.shape).swapaxes(0, 1)
        A = np.concatenate([z @ self.B[:, b].conj() for z, b in zip(Z, self.partition.blocks)], axis=2)
        B = np.concatenate(
            [z.swapaxes(1, 2) @ self.A[:, b].conj() for z, b in zip(Z, self.partition.blocks)], axis=2
        )
        return _joined(A, B, signal @ adjoint(self.maps.reshape(len(self.maps), -1)))

    def _split(self, changes: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([M.size for M in self.factors[:2]])
        return [
            part.reshape(len(changes), *M.shape)
            for part, M in zip(np.split(changes, ends, axis=1), self.factors)
        ]


def _joined(*parts: np.ndarray) -> np.ndarray:
    return np.hstack([part.reshape(len(part), -1) for part in parts])
