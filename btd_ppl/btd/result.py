"""`BTDFit`: a posterior, read in the user's units and axis order."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from btd_ppl.btd import uncertainty
from btd_ppl.btd.estimate import Estimate
from btd_ppl.btd.factors import TruncatedFactor
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.priors import BTDPriors
from btd_ppl.btd.pruning import floors
from btd_ppl.btd.sites import draw_sites
from btd_ppl.btd.summary import summarise
from btd_ppl.btd.transform import NewSlices, transform
from btd_ppl.btd.unseen import Unseen
from btd_ppl.core.arguments import whole_number
from btd_ppl.core.intervals import Interval
from btd_ppl.core.labels import Labels
from btd_ppl.core.memory import require_memory
from btd_ppl.observations.dropouts import dropouts_as_gaps
from btd_ppl.observations.intake import intake
from btd_ppl.observations.tensor import Tensor, outer
from btd_ppl.results import Result, Summary


class TermIntervals(NamedTuple):
    maps: Interval
    C: Interval


@dataclass(frozen=True, eq=False, repr=False)
class BTDFit(Result):
    """The data is about sum_r maps[r] o C[:, r], with the strongest term first."""

    posterior: Posterior
    estimate: Estimate
    priors: BTDPriors
    scale: float
    vector_mode: int
    labels: Labels
    strategy: str
    elbo_trace: np.ndarray
    stop_reason: str
    slice_counts: np.ndarray
    noise_models: tuple[str, ...]
    noise_evidence: np.ndarray
    unseen: Unseen | None = None
    data: Any = field(default=None)

    @property
    def ranks(self) -> tuple[int, ...]:
        return self.posterior.ranks

    @property
    def n_terms(self) -> int:
        return len(self.ranks)

    @cached_property
    def A(self) -> tuple[np.ndarray, ...]:
        return self._by_term(self.estimate.A)

    @cached_property
    def B(self) -> tuple[np.ndarray, ...]:
        return self._by_term(self.estimate.B)

    @cached_property
    def C(self) -> np.ndarray:
        """Unit columns. A fixed term that the data switched off has a constant one, and a zero map."""
        mean, lengths = self.estimate.C, self._lengths
        return np.divide(mean, lengths, out=np.full_like(mean, len(mean) ** -0.5), where=lengths > 1e-100)

    @cached_property
    def maps(self) -> np.ndarray:
        maps = self.posterior.layout.maps(self.estimate.A, self.estimate.B)
        return maps * (self.scale * self._lengths)[:, None, None]

    @property
    def explained_variance(self) -> float:
        """1 - |data - reconstruction|^2 / |data|^2, over the entries seen, each counted by its weight."""
        return self.estimate.explained_variance

    @property
    def nonnegative(self) -> bool | str:
        if isinstance(self.posterior.A, TruncatedFactor):
            return True
        return "C" if isinstance(self.posterior.C, TruncatedFactor) else False

    @property
    def noise(self) -> str:
        return self.posterior.noise

    @property
    def noise_std(self) -> float:
        """The RMS of the slices' levels. For Student-t noise it is the scale of the bulk, without the outliers."""
        return float(np.sqrt(np.mean((self.slice_noise_std / self.scale) ** 2))) * self.scale

    @property
    def slice_noise_std(self) -> np.ndarray:
        return self.scale * np.sqrt(uncertainty.slice_noise_variance(self.posterior, self.slice_counts))

    @property
    def dof(self) -> float | None:
        """The degrees of freedom of Student-t noise."""
        return self.posterior.entries.dof if self.posterior.entries else None

    @property
    def weights(self) -> np.ndarray | None:
        """Under Student-t noise, how far each entry was trusted: about 1, near 0 for an outlier, 0 in a gap."""
        entries = self.posterior.entries
        return self._in_user_order(np.asarray(entries.mean)) if entries else None

    @property
    def column_strengths(self) -> tuple[np.ndarray, ...]:
        """The singular values of each map."""
        return tuple(np.linalg.svd(np.linalg.qr(A).R @ B.T, compute_uv=False) for A, B in zip(self.A, self.B))

    @property
    def noise_floor(self) -> float:
        """The strength of the faintest column that can be told from noise, after the prior's shrinkage."""
        limit = floors(*self._shape[:2])
        noise = np.mean((self.slice_noise_std / self.scale) ** -2.0) ** -0.5 * self.scale
        return float(noise * limit.singular_value[-1] * limit.share[-1] / np.sqrt(self._observed_share))

    @property
    def elbo(self) -> float:
        """The ELBO of `model` and `guide`, which see the data divided by `scale`."""
        return float(self.elbo_trace[-1])

    @property
    def converged(self) -> bool:
        return self.stop_reason == "converged"

    def reconstruct(self) -> np.ndarray:
        """The signal, gaps included: its posterior mean or, for non-negative factors, its mode."""
        self._require_room(1, "The reconstruction")
        return self._in_user_order(outer(self.maps, self.C))

    def std(self) -> np.ndarray:
        """The posterior sd of each entry of the signal."""
        self._require_room(2, "The signal's sd")
        variance = self._signal_variance()
        return self._in_user_order(np.multiply(np.sqrt(variance, out=variance), self.scale, out=variance))

    def interval(self, level: float = 0.95, *, predictive: bool = False) -> Interval:
        """Credible bounds on each entry of the signal or, if `predictive`, on a new measurement of it."""
        self._require_room(3, "An interval")
        q = self.posterior
        noise = (self.slice_noise_std / self.scale) ** 2 if predictive else None
        half = uncertainty.half_width(q, self._signal_variance(), level, noise)
        half *= self.scale
        return _around(
            self.reconstruct(), self._in_user_order(half), self.nonnegative is True and not predictive
        )

    def term_intervals(self, level: float = 0.95) -> TermIntervals:
        """Credible bounds on each entry of `maps` and of `C`."""
        q = self.posterior
        maps, vectors = (uncertainty.half_width(q, v.copy(), level) for v in self._term_variances)
        return TermIntervals(
            _around(self.maps, self.scale * maps, self.nonnegative is True),
            _around(self.C, vectors, bool(self.nonnegative)),
        )

    def noise_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Credible bounds on `noise_std`."""
        low, high = uncertainty.noise_bounds(self.posterior, self.slice_counts, level)
        return self.noise_std * low, self.noise_std * high

    def transform(self, new_slices: Any) -> NewSlices:
        """Vectors, error bars and residual scores for new slices, with the maps held as they are.

        `new_slices` has the data's axis order, or is one slice. NaN marks a gap.
        """
        return transform(self, new_slices)

    def draw(self, n: int, seed: int = 0, sites: Collection[str] | None = None) -> dict[str, np.ndarray]:
        """Draws from the guide, by site name, without JAX."""
        size = 4 * sum(factor.nbytes for factor in (self.estimate.A, self.estimate.B, self.estimate.C))
        require_memory(whole_number("n", n) * size, f"{n} draws", "ask for fewer")
        return draw_sites(
            self.posterior, self.priors, self.slice_counts, n, np.random.default_rng(seed), sites
        )

    def summary(self) -> Summary:
        return Summary(summarise(self))

    @property
    def model(self) -> Callable[[], None]:
        """The NumPyro model of this fit, with the scaled data, the ranks and the priors bound."""
        from btd_ppl.btd.measured import measured_model
        from btd_ppl.btd.model import btd_model

        if self.data is None:
            raise ValueError("a loaded fit does not hold its data; use fit.with_data(data)")
        if not self.ranks:
            raise ValueError(
                "this fit has no terms, so its only parameter is the noise: see noise_interval()"
            )
        self._require_room(1, "The model's data")
        q, array = self.posterior, intake(self.data)[0]
        if self._observed_share < 1:
            array = dropouts_as_gaps(np.asarray(array))
        data = Tensor(np.asarray(array), self.vector_mode, self.scale).load()
        arguments = {"data": data, "ranks": self.ranks, "priors": self.priors}
        if self.noise == "gaussian" and q.parts == 1 and not self.nonnegative:
            return partial(btd_model, **arguments)
        slice_dof = q.slices.dof if q.slices else None
        return partial(
            measured_model, **arguments, slice_dof=slice_dof, dof=self.dof, nonnegative=self.nonnegative
        )

    @property
    def guide(self) -> Callable[[], None]:
        """The closed-form posterior as a NumPyro guide for `model`."""
        from btd_ppl.btd.guide import btd_guide

        return partial(btd_guide, self.posterior, self.priors, self.slice_counts)

    def __repr__(self) -> str:
        return (
            f"BTDFit(shape={self.labels.shape}, ranks={self.ranks}, noise={self.noise!r}, "
            f"noise_std={self.noise_std:.3g}, explained_variance={self.explained_variance:.4f}, "
            f"stop_reason={self.stop_reason!r})"
        )

    @property
    def _shape(self) -> tuple[int, int, int]:
        return self.posterior.A.size, self.posterior.B.size, self.posterior.C.size

    @property
    def _observed_share(self) -> float:
        return float(self.slice_counts.sum() / np.prod(self._shape, dtype=float))

    @cached_property
    def _term_variances(self) -> tuple[np.ndarray, np.ndarray]:
        return uncertainty.term_variances(self.posterior, self._observed_share)

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.linalg.norm(self.estimate.C, axis=0)

    def _signal_variance(self) -> np.ndarray:
        variance = uncertainty.signal_variance(self.posterior)
        if self.unseen:
            variance[self.unseen.pixels] += self.unseen.variance
        return variance

    def _by_term(self, factor: np.ndarray) -> tuple[np.ndarray, ...]:
        roots = np.sqrt(self._lengths) * np.sqrt(self.scale)
        return tuple(factor[:, block] * root for block, root in zip(self.posterior.layout.blocks, roots))

    def _in_user_order(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, 2, self.vector_mode)

    def _require_room(self, copies: int, purpose: str) -> None:
        size = copies * self.estimate.C.itemsize * float(np.prod(self._shape, dtype=float))
        require_memory(size, purpose, "work with parts of fit.maps and fit.C instead")


def _around(centre: np.ndarray, half: np.ndarray, nonnegative: bool) -> Interval:
    half = half * (1 + 1j) if np.iscomplexobj(centre) else half
    low = centre - half
    return Interval(np.maximum(low, 0, out=low) if nonnegative else low, np.add(centre, half, out=half))
