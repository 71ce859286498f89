"""The closed-form posterior as a belief, with what mean-field leaves out of its error bars put back."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from btd_ppl.btd.factors import BY_OPTION, FAMILIES
from btd_ppl.btd.guide import btd_guide, draw_sites
from btd_ppl.btd.noise import PIECES, NoiseModel
from btd_ppl.btd.noise.discrete import Discrete
from btd_ppl.btd.noise.limits import Censoring
from btd_ppl.btd.noise.remainder import Remainder
from btd_ppl.btd.noise.tails import Tails
from btd_ppl.btd.posterior import Posterior, Relevance
from btd_ppl.btd.priors import BTDPriors
from btd_ppl.btd.result.belief import Belief, NewSlices
from btd_ppl.btd.result.determinacy import Determinacy, determinacy
from btd_ppl.btd.result.draws import Draws
from btd_ppl.btd.result.linear_response import linear_response_factors
from btd_ppl.btd.result.linearised import Linearised
from btd_ppl.btd.result.marginal import marginal
from btd_ppl.btd.result.new_slices import fit_new_slices, new_slices_beside_remainder
from btd_ppl.btd.solver.path import CloseFit
from btd_ppl.btd.terms.pruning import undetected_share
from btd_ppl.core import tuning
from btd_ppl.core.intervals import normal_width
from btd_ppl.core.records import Record, record, restore, values
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.moments import vector_pairs
from btd_ppl.observations.tensor import outer


@dataclass(frozen=True, eq=False)
class MeanField(Belief):
    q: Posterior
    priors: BTDPriors
    slice_counts: np.ndarray
    seen_shape: tuple[int, ...]
    undetected: float  # the share of the noise's variance that may be signal

    tag = "mean-field"

    @classmethod
    def of(cls, q: Posterior, priors: BTDPriors, data: Dense) -> Self:
        shape = tuple(int(np.count_nonzero(counts)) for counts in data.counts)
        return cls(
            q,
            priors,
            data.counts[2],
            shape,
            undetected_share(q, shape, data.count) * bool(data.energy and not q.noise.remainder),
        )

    @property
    def ranks(self) -> tuple[int, ...]:
        return self.q.ranks

    @property
    def nonnegative(self) -> bool | str:
        return next(
            option for option, families in BY_OPTION.items() if families == tuple(map(type, self.q.factors))
        )

    @property
    def noise(self) -> str:
        return self.q.noise.name

    @property
    def tails(self) -> Tails:
        return self.q.noise.tails

    @property
    def law(self) -> Discrete | None:
        return self.q.noise.law

    @property
    def remainder(self) -> Remainder | None:
        return self.q.noise.remainder

    @property
    def censoring(self) -> Censoring | None:
        return self.q.noise.get(Censoring)

    @property
    def noise_information(self) -> float:
        return self.q.beta if self.law else float(np.mean(1 / self.noise_variance))

    @cached_property
    def noise_variance(self) -> np.ndarray:
        return self.white_variance * self.q.noise.variance

    @property
    def white_variance(self) -> float:
        """1 / beta is a little high, as mean-field pays for rotations and scales as if they could fit noise."""
        q = self.q
        return q.parts / q.beta * (1 - (0 if q.noise.beta else self._gauge_size / self._residual_size))

    @property
    def undetected_variance(self) -> np.ndarray | float:
        return self.undetected * (1 / self.q.beta if self.law else self.noise_variance)

    def signal_variance(self, terms_only: bool = False) -> np.ndarray:
        """What the remainder leaves in doubt about the terms counts in their sum as far as it is itself in doubt."""
        if not (remainder := self.remainder):
            variance = self.terms_variance(self.q)
            return np.add(variance, self.undetected_variance, out=variance)
        wide = self.terms_variance(self.marginal)
        if terms_only:
            return wide
        narrow = self.terms_variance(self.q)
        doubt = remainder.spread / np.maximum(remainder.prior_variance, remainder.spread)
        return narrow + remainder.spread + doubt * (wide - narrow).clip(0)

    def terms_variance(self, q: Posterior) -> np.ndarray:
        """E|x|^2 - |E x|^2, times the sandwich factor."""
        maps = q.map_moments
        variance = np.ascontiguousarray(outer(maps.pairs, vector_pairs(q.C, q.partition, folded=True)).real)
        for row, mean in zip(variance, maps.mean.swapaxes(0, 1)):
            row -= np.abs(mean.T @ q.C.mean.T) ** 2
        variance *= self.sandwich_factor
        return np.maximum(variance, 0, out=variance)

    @property
    def sandwich_factor(self) -> float:
        """Beside a remainder, little of the terms' doubt is the noise's."""
        return 1.0 if self.remainder else self.tails.sandwich_factor

    @cached_property
    def marginal(self) -> Posterior:
        with one_blas_thread():
            return marginal(self.q, self.remainder) if self.remainder and self.ranks else self.q

    @cached_property
    def linearised(self) -> Linearised:
        return Linearised(self.q, self.seen_shape, self._count)

    @cached_property
    def response_factors(self) -> np.ndarray:
        with one_blas_thread():
            return np.array(linear_response_factors(self.linearised)) if self.ranks else np.ones((2, 0))

    @cached_property
    def term_variances(self) -> tuple[np.ndarray, np.ndarray]:
        """With the remainder integrated out, times the linear response and sandwich factors."""
        maps, vectors = self.mean_field_variances(self.marginal)
        map_factor, vector_factor = self.response_factors * self.sandwich_factor
        return maps * map_factor[:, None, None], (vectors * vector_factor).clip(0, 1)

    @staticmethod
    def mean_field_variances(q: Posterior) -> tuple[np.ndarray, np.ndarray]:
        """By the delta method for |c| E and c / |c|."""
        maps, squares = q.map_moments, np.abs(q.C.mean) ** 2
        length = np.maximum(squares.sum(0), 1e-200)
        along = (q.C.variance * squares).sum(0) / length
        size = np.where(
            length < tuning.RESOLUTION * q.C.energy, q.C.energy, length
        )  # where it is switched off
        map_variance = np.empty(maps.mean.shape)
        for r, mean in enumerate(maps.mean):
            square = np.abs(mean) ** 2
            map_variance[r] = size[r] * (maps.pair(r, r).real - square) + along[r] / q.parts * square
        unit = squares / length
        vector_variance = (q.C.variance * (1 - 2 * unit / q.parts) + unit * along / q.parts) / length
        return map_variance.clip(0), vector_variance.clip(0)

    def determinacy(self, close: CloseFit | None, converged: bool) -> Determinacy:
        with one_blas_thread():
            return determinacy(self, close, converged)

    def noise_bounds(self, level: float) -> tuple[float, float]:
        """Fitted parameters use up entries, which mean-field forgets.

        Under Student-t noise or non-negativity, mean-field also reads part of its own spread as noise: less than
        the parameters' share of the entries, by which the lower bound is extended.
        """
        if (q := self.q).noise.beta:
            return 1.0, 1.0
        information = self._residual_size * math.prod(piece.efficiency() for piece in q.noise.pieces)
        spread = normal_width(level) / math.sqrt(2 * information)
        bias = (q.noise.tails.robust or q.A.nonnegative) * min(self._parameters / (q.parts * self._count), 1)
        return math.exp(-spread - bias), math.exp(spread)

    def describe_noise(self, scale: float) -> list[str]:
        std = scale * np.sqrt(self.noise_variance)
        return [clause for piece in self.q.noise.pieces if (clause := piece.describe(std, scale))]

    def new_slices(self, data: Dense) -> NewSlices:
        if self.remainder and not self.law:
            return new_slices_beside_remainder(self.q, self.remainder, data)
        return fit_new_slices(self.q, data, self.slice_counts > 0)

    def draw_guide(
        self, n: int, rng: np.random.Generator, sites: Collection[str] | None
    ) -> dict[str, np.ndarray]:
        return draw_sites(self.q, self.priors, self._count, n, rng, sites)

    def draws(self, widening: np.ndarray, count: int, seed: int) -> Draws:
        return Draws(self, widening, count, seed)

    def model(self, data: np.ndarray) -> partial:
        from btd_ppl.btd.measured import measured_model
        from btd_ppl.btd.model import btd_model

        q = self.q
        arguments: dict[str, Any] = {"data": data, "ranks": self.ranks, "priors": self.priors}
        if q.noise.pieces or q.parts == 2 or self.nonnegative:
            arguments |= q.noise.keywords
            return partial(measured_model, **arguments, nonnegative=self.nonnegative)
        return partial(btd_model, **arguments)

    def guide(self) -> Callable[[], None]:
        return partial(btd_guide, self.q, self.priors, self._count)

    def record(self) -> Record:
        q = self.q
        sites = {name: factor.record() for name, factor in zip("ABC", q.factors)}
        sites |= {name: record("inverse gaussian", getattr(q, name), "mean shape") for name in ("s", "zeta")}
        priors = record("gamma priors", self.priors, "psi tau mu nu kappa theta")
        noise = tuple(piece.record() for piece in q.noise.pieces)
        return record(
            self.tag,
            self,
            "ranks slice_counts seen_shape undetected",
            priors=priors,
            **sites,
            beta=q.beta,
            noise=noise,
        )

    @classmethod
    def from_record(cls, saved: Record) -> Self:
        A, B, C = (restore(saved[name], FAMILIES) for name in "ABC")
        s, zeta = (Relevance(**values(saved[name])) for name in ("s", "zeta"))
        noise = NoiseModel(tuple(restore(piece, PIECES) for piece in saved["noise"]))
        q = Posterior(
            saved["ranks"], A, B, C, s, zeta, saved["beta"], math.nan, noise
        )  # only a sweep reads `error`
        return cls(
            q,
            BTDPriors(**values(saved["priors"])),
            *values(saved, "slice_counts seen_shape undetected").values(),
        )

    @property
    def _count(self) -> int:
        return int(self.slice_counts.sum())

    @property
    def _parameters(self) -> int:
        I, J, K = self.seen_shape
        return self.q.parts * ((I + J) * sum(self.ranks) + K * len(self.ranks))

    @property
    def _gauge_size(self) -> int:
        """Real parameters that leave the signal as it is: each term's scale, and its columns' rotation or scales."""
        ranks = self.q.partition.ranks
        return self.q.parts * int((1 + (ranks**2 if self.q.A.rotates else ranks)).sum())

    @property
    def _residual_size(self) -> float:
        return max(self.q.parts * self._count - self._parameters + self._gauge_size, 2 * self._gauge_size, 1)
