"""Error bars from the Fisher information of the likelihood with the cores integrated out. Scaled units.

Mean-field VI takes the cores as known when it weighs the loadings. That is right for a column's tilt out of the
span. Within the span, a change of W can be undone by the cores, and only their standard normal prior objects:
the error there is a sample covariance's, however small the noise. In the model's own eigenbasis the
information is diagonal, but for one small block over the log strengths and the log noise variance.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.samples_products import expand, fibres, multiply
from btd_ppl.pta.factors import Factors, marginal, row_leverages


@dataclass(frozen=True, eq=False)
class Information:
    """`entries` counts the observations left after the mean; `row_shares[d]` is the share seen in each row."""

    factors: Factors
    dof: int
    entries: int
    row_shares: tuple[np.ndarray, ...]
    tilts: tuple[np.ndarray, ...] = ()  # where gaps give each row its own, over the strengths

    @property
    def kept(self) -> np.ndarray:
        """The share of each core entry's variance that is signal."""
        G = self.factors.signal * self.row_shares[0].mean()
        return G / (G + self.factors.noise)

    def tilt_variances(self, mode: int) -> np.ndarray:
        """The variance of each entry of W, in directions outside its span."""
        factors = self.factors
        if self.tilts:
            return self.tilts[mode] * factors.strengths[mode]
        information = self.dof * marginal(factors.others(mode) * self.kept, mode) / factors.noise
        rows = self.row_shares[mode][:, None]
        return 1 / (rows * information + (rows == 0) * len(rows) / factors.strengths[mode])

    def noise_dof(self) -> float:
        """How many observations are left to measure the noise by, before the loadings take theirs."""
        return self.entries - self.dof * float((1 - (1 - self.kept) ** 2).sum())

    def unbiased_noise(self) -> float:
        """Maximum likelihood spends one observation on each tilt of the loadings, and does not count them."""
        spent = sum(W.shape[1] * (W.shape[0] - W.shape[1]) for W in self.factors.loadings)
        dof = self.noise_dof()
        return self.factors.noise * dof / max(dof - spent, dof / 2) if dof > 0 else self.factors.noise

    def log_covariance(self) -> np.ndarray:
        """Of every mode's log strengths in turn, and lastly the log noise variance."""
        kept, ranks = self.kept, self.factors.ranks
        edges = np.cumsum([0, *ranks])
        spans = [slice(*edges[d : d + 2]) for d in range(len(ranks))]
        upper = np.zeros((edges[-1] + 1,) * 2)
        for d, e in combinations(range(len(ranks)), 2):
            upper[spans[d], spans[e]] = (kept**2).sum(tuple(set(range(len(ranks))) - {d, e}))
        upper[:-1, -1] = np.concatenate([marginal(kept * (1 - kept), d) for d in range(len(ranks))])
        diagonal = np.concatenate([marginal(kept**2, d) for d in range(len(ranks))])
        noise = self.noise_dof() * self.factors.noise / self.unbiased_noise()
        information = (self.dof * (upper + upper.T) + np.diag(np.append(self.dof * diagonal, noise))) / 2
        values, vectors = np.linalg.eigh(
            information
        )  # with gaps, a large core may leave the noise less than none
        return vectors / (np.maximum(values, 0) + tuning.LOG_PRIOR_PRECISION) @ vectors.T

    def level_variances(self, mode: int, spread: float) -> np.ndarray:
        """Of a mode's log noise levels, whose prior has this sd."""
        basis, shares = self.factors.directions[mode], self.row_shares[mode]
        leverages = row_leverages(basis, self.kept, mode)
        absorbed = self.dof * (leverages * (2 - leverages)).sum(1) + basis.shape[1]
        return 1 / (np.maximum(self.entries * shares / shares.sum() - absorbed, 0) / 2 + spread**-2)

    def draw(self, count: int, rng: np.random.Generator, shrunk: bool) -> tuple[list[np.ndarray], np.ndarray]:
        """Draws of each W and of the noise variance. `shrunk` says that the loadings are posterior means."""
        logs = rng.multivariate_normal(
            np.zeros(sum(self.factors.ranks) + 1), self.log_covariance(), count, method="cholesky"
        )
        *parts, noise = np.split(logs, np.cumsum(self.factors.ranks), axis=1)
        loadings = [self._draw_mode(mode, part, rng, shrunk) for mode, part in enumerate(parts)]
        return loadings, self.factors.noise * np.exp(noise[:, 0])

    def loading_variance(self, cores: np.ndarray | None = None) -> np.ndarray:
        """What the loadings' tilts add to the variance of each entry of the signal; by default, on average."""
        loadings, total = self.factors.loadings, np.zeros(())
        for mode, basis in enumerate(self.factors.directions):
            shares = self.row_shares[mode][:, None]  # the cores follow a row only as far as they see it
            seen = np.minimum(shares / np.median(shares[shares > 0]), 1) if self.tilts else 1
            outside = 1 - seen * (basis**2).sum(1, keepdims=True)
            tilts: list = [None] * len(loadings)
            tilts[mode] = (np.maximum(outside, 0) * self.tilt_variances(mode)).T
            if cores is None:
                squares = expand(np.ones((1, *self.factors.ranks)), [W**2 for W in loadings], mode)
            else:
                squares = expand(cores, loadings, mode) ** 2
            total = total + multiply(squares, tilts)
        return total

    def undetectable_variance(self) -> float:
        """That of a signal of rank one which just fails to pay for its loadings and cores."""
        parameters = self.dof + sum(map(len, self.row_shares))
        return self.factors.noise * min(tuning.LEAST_BIC_PRICE * parameters / self.entries, 1)

    def _small_sample_inflation(self) -> float:
        """The cores' covariance was fitted to the cores themselves, which leaves them fewer degrees of freedom.

        This form is empirical: it restores coverage with a handful of samples, and vanishes with many.
        """
        fitted = sum(rank * (rank + 1) / 2 for rank in self.factors.ranks) - len(self.factors.ranks) + 1
        return 1 / max(1 - fitted / max(self.dof * (self.kept**2).sum(), 1), 1 / tuning.MOST_INFLATION)

    def _draw_mode(self, mode: int, logs: np.ndarray, rng: np.random.Generator, shrunk: bool) -> np.ndarray:
        W, g = self.factors.loadings[mode], self.factors.strengths[mode]
        (size, rank), count = W.shape, len(logs)
        basis, variances = W / np.sqrt(g), self.tilt_variances(mode)
        tilt = np.sqrt(variances) * rng.standard_normal((count, size, rank))
        tilt -= basis @ (basis.T @ tilt)
        # A fitted column has absorbed one tilt's worth of noise, and each draw adds another.
        absorbed = (1 - rank / size) * variances.sum(0) / g
        length = 1 if shrunk else np.sqrt(np.maximum(1 - 2 * absorbed, tuning.LEAST_LENGTH))
        kept = fibres(self.kept[None], mode)
        pair_std = (self.dof * kept.T @ kept + tuning.LOG_PRIOR_PRECISION) ** -0.5
        upper = np.triu(pair_std * rng.standard_normal((count, rank, rank)), 1)
        spread = (upper + upper.mT + logs[:, :, None] * np.eye(rank)) * self._small_sample_inflation()
        values, vectors = np.linalg.eigh(spread)
        return (W * length + tilt) @ (vectors * np.exp(values / 2)[:, None]) @ vectors.mT


def fibre_covariance(loadings: list[np.ndarray], mode: int) -> np.ndarray:
    """The signal's covariance along one mode, averaged over that mode's fibres. Leading axes are draws."""
    W = loadings[mode]
    covariance = W @ W.mT
    for other in loadings[:mode] + loadings[mode + 1 :]:
        covariance = covariance * (other**2).sum((-2, -1), keepdims=True) / other.shape[-2]
    return covariance
