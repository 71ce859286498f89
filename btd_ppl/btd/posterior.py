"""The variational posterior: everything that the updates read and write."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from btd_ppl.btd.factors.factor import Factor
from btd_ppl.btd.noise import NoiseModel
from btd_ppl.btd.priors import BTDPriors
from btd_ppl.observations.moments import MapMoments, Partition, partition_of


@dataclass(frozen=True, eq=False)
class Relevance:
    """Inverse Gaussian posteriors of s or zeta. The best q(delta) or q(rho) follows from them."""

    mean: np.ndarray
    shape: np.ndarray

    @property
    def inverse_mean(self) -> np.ndarray:
        return 1 / self.mean + 1 / self.shape

    def scale_posterior(self, size: Any, shape: float, rate: float) -> tuple[Any, np.ndarray]:
        """The shape and rate of q(delta) or q(rho), equations (41) and (44), under the given Gamma prior."""
        return shape + (size + 1) / 2, rate + self.inverse_mean / 2

    def take(self, kept: np.ndarray) -> "Relevance":
        return Relevance(self.mean[kept], self.shape[kept])


@dataclass(frozen=True, eq=False)
class Posterior:
    """q for data of unit RMS. `error` is the expected weighted squared residual, and `beta` is E[beta]."""

    ranks: tuple[int, ...]
    A: Factor
    B: Factor
    C: Factor
    s: Relevance
    zeta: Relevance
    beta: float
    error: float
    noise: NoiseModel = NoiseModel()  # noqa: RUF009

    def __str__(self) -> str:
        return f"{len(self.ranks)} terms, {sum(self.ranks)} columns, {self.noise.name} noise"

    @property
    def factors(self) -> tuple[Factor, Factor, Factor]:
        return self.A, self.B, self.C

    @property
    def partition(self) -> Partition:
        return partition_of(self.ranks)

    @property
    def parts(self) -> int:
        return self.C.parts

    @property
    def column_size(self) -> int:
        """How many real numbers each s governs."""
        return self.parts * (self.A.size + self.B.size)

    @property
    def term_size(self) -> np.ndarray:
        """How many real numbers each zeta governs."""
        return self.column_size * self.partition.ranks + self.parts * self.C.size

    @property
    def maps(self) -> np.ndarray:
        return self.partition.maps(self.A.mean, self.B.mean)

    @property
    def map_moments(self) -> MapMoments:
        return MapMoments(self.A, self.B, self.partition)

    @property
    def prior_energy(self) -> np.ndarray:
        """g_r = sum_n s_n E[|a_n|^2 + |b_n|^2] + E|c_r|^2, which beta zeta_r multiplies in the factors' priors."""
        return (self.s.mean * (self.A.energy + self.B.energy)) @ self.partition.members + self.C.energy

    @cached_property
    def misfit(self) -> float:
        """`error` without the posterior's spread: the reconstruction's residual, if the noise `is_white`."""
        means, seconds = [M.mean.conj().T @ M.mean for M in self.factors], [M.gram for M in self.factors]
        fitted, expected = ((A * B * self.partition.spread(C)).sum().real for A, B, C in (means, seconds))
        return max(float(self.error - expected + fitted), 0)

    def is_white(self, count: int) -> bool:
        """Whether so many observed entries are all of them, each of weight one."""
        return not self.noise.pieces and count == self.A.size * self.B.size * self.C.size

    def beta_shape(self, count: int, priors: BTDPriors) -> float:
        """That of q(beta), equation (49), for so many observed entries."""
        return priors.kappa + (self.parts * count + self.term_size.sum()) / 2

    def beta_rate(self, priors: BTDPriors) -> float:
        """That of the best q(beta)."""
        return priors.theta + (self.error + self.zeta.mean @ self.prior_energy) / 2

    def under(self, noise: NoiseModel) -> "Posterior":
        return replace(self, noise=noise, beta=noise.beta or self.beta)

    def columns(self, kept: np.ndarray) -> "Posterior":
        """The marginal of the given columns, which must be grouped by term. Emptied terms go."""
        owners = self.partition.term[kept]
        first = np.flatnonzero(np.diff(owners, prepend=-1))
        terms, ranks = owners[first], tuple(np.diff(first, append=len(kept)).tolist())
        A, B, C = self.A.columns(kept), self.B.columns(kept), self.C.columns(terms)
        return replace(self, ranks=ranks, A=A, B=B, C=C, s=self.s.take(kept), zeta=self.zeta.take(terms))
