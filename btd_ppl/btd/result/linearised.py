"""The model linearised at a fit. Only the factors' spans are coupled, so it lives in them, and never reads the data."""

import math
from collections.abc import Callable

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.checks.kernels import standard_normal
from btd_ppl.core.linalg import adjoint

Factors = list[np.ndarray]  # changes to A, B and C, with a leading axis for the draws


class Linearised:
    """Each row of `changes` holds one draw's changes to A, B and C, end to end, in unit-noise coordinates."""

    def __init__(self, q: Posterior, shape: tuple[int, ...], count: int) -> None:
        """`count` entries were seen, within so many rows, columns and slices."""
        self.partition, self.sizes, self.observed_share = q.partition, shape, count / math.prod(shape)
        self.gains = [np.sqrt(q.noise.precision_along(axis)) for axis in range(3)]
        spans = [np.linalg.qr(factor.mean * gain) for factor, gain in zip(q.factors, self.gains)]
        self.bases = [span.Q for span in spans]
        self.A, self.B, self.C = self.factors = [span.R for span in spans]
        self.maps = self.partition.maps(self.A, self.B)
        columns = q.s.mean * q.zeta.mean[q.partition.term]
        self.priors = [prior / self.observed_share for prior in (columns, columns, q.zeta.mean)]
        a, b, c = (adjoint(M) @ M for M in self.factors)
        c, members = self.partition.spread(c), self.partition.members
        grams = b * c, a * c, members.T @ (a * b) @ members
        self.covariances = [
            np.linalg.inv(gram.conj() + np.diag(prior + 1e-12 * gram.diagonal()))
            for gram, prior in zip(grams, self.priors)
        ]
        self.cost = 8 * self.maps[0].size * (len(columns) + len(q.ranks) * len(self.C) + 20)

    def inward(self, factors: Factors) -> np.ndarray:
        return _joined(
            *(adjoint(basis * gain) @ x for x, basis, gain in zip(factors, self.bases, self.gains))
        )

    def outward(self, changes: np.ndarray) -> Factors:
        return [(basis / gain) @ x for x, basis, gain in zip(self._split(changes), self.bases, self.gains)]

    def random_gradient(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        priors = (
            self._noise(rng, draws, *M.shape) * prior**0.5 for M, prior in zip(self.factors, self.priors)
        )
        return self._backward(self._noise(rng, draws, len(self.C), self.maps[0].size)) + _joined(*priors)

    def random_changes(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        sizes = (covariance.diagonal().real ** 0.5 for covariance in self.covariances)
        return _joined(*(self._noise(rng, draws, *M.shape) * size for M, size in zip(self.factors, sizes)))

    def signal(self, changes: np.ndarray) -> np.ndarray:
        """The Jacobian's product."""
        dA, dB, dC = self._split(changes)
        return self.C @ self._map_changes(dA, dB) + dC @ self.maps.reshape(len(self.maps), -1)

    def information(self, changes: np.ndarray) -> np.ndarray:
        return self._backward(self.signal(changes))

    def precision(self, changes: np.ndarray) -> np.ndarray:
        held = (part * prior for part, prior in zip(self._split(changes), self.priors))
        return self.information(changes) + _joined(*held)

    def solve(
        self, matrix: Callable[[np.ndarray], np.ndarray], target: np.ndarray, tolerance: float, steps: int
    ) -> np.ndarray:
        """By conjugate gradients, preconditioned by mean-field. SciPy's divides by zero on a singular system."""
        solution, residual, direction, size = 0 * target, target.copy(), 0 * target, 1.0
        least = tolerance * np.linalg.norm(target)
        for _ in range(steps):
            if np.linalg.norm(residual) <= least:
                break
            ahead = self.mean_field(residual)
            before, size = size, np.vdot(residual, ahead).real
            direction = ahead + size / before * direction
            image = matrix(direction)
            if (curvature := np.vdot(direction, image).real) <= 0 or size <= 0:
                break
            solution += size / curvature * direction
            residual -= size / curvature * image
        return solution

    def without_gauge(self, changes: np.ndarray) -> np.ndarray:
        """The same changes to each term, with those of B and c along themselves moved to A."""
        dA, dB, dC = self._split(changes.copy())
        stretch = self._stretch(dC)
        for r, block in enumerate(self.partition.blocks):
            A, B = self.A[:, block], self.B[:, block]
            turn = np.linalg.pinv(B) @ dB[..., block]
            dA[..., block] += A @ turn.swapaxes(1, 2) + stretch[:, r, None, None] * A
            dB[..., block] -= B @ turn
        return _joined(dA, dB, dC - stretch[:, None] * self.C)

    def mean_field(self, gradient: np.ndarray) -> np.ndarray:
        return _joined(
            *(part @ covariance for part, covariance in zip(self._split(gradient), self.covariances))
        )

    def spread_over_mean_field(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dA, dB, dC = self._split(changes)
        stretch = self._stretch(dC)
        maps = self._map_changes(dA, dB) + stretch[:, :, None] * self.maps.reshape(len(self.maps), -1)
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

    def _noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return standard_normal(np.empty(shape, self.A.dtype), rng) / (self.A.itemsize // 8) ** 0.5

    def _stretch(self, dC: np.ndarray) -> np.ndarray:
        lengths = np.maximum(np.vecdot(self.C.T, self.C.T).real, 1e-200)
        return np.vecdot(self.C.T, dC.swapaxes(1, 2)) / lengths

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
