"""One sweep of the blocked Gibbs sampler, from the sites of the declared model to new ones."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from btd_ppl.btd.noise import NoiseModel
from btd_ppl.btd.noise.remainder import Field, Remainder, joined_parts, real_parts
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.priors import BTDPriors
from btd_ppl.btd.sampling.beside_field import BesideField
from btd_ppl.btd.sampling.conditionals import Conditionals, Conjugate, Corrected
from btd_ppl.btd.sampling.field_levels import FieldLevels
from btd_ppl.btd.sampling.hierarchy import Scales, rebalanced
from btd_ppl.btd.sampling.moves import Trades, remixed, resized
from btd_ppl.btd.sampling.terms import Terms
from btd_ppl.checks.kernels import slice_step, standard_normal
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.errors import Errors, weighted
from btd_ppl.observations.intake import store_of
from btd_ppl.observations.tensor import Tensor
from btd_ppl.observations.weighted import Weighted

Sites = dict[str, Any]

EFFICIENT = 0.3  # if a field leaves this share of the information on beta, that mixes without its help
QUIET_STEPS = 3  # each holds a random number of the loudest levels, and costs only one rotation
# Measured shares of a sweep's work: for each term or piece, each entry, each entry and piece, and each row.
TERM_OVERHEAD, PLAIN_PASSES, WEIGHTED_PASSES, ROW_OVERHEAD = 4e5, 5, 25, 5e3
PILOT_SWEEPS = 6
LONGEST_PILOT = 6e8  # past this work without its field, a fit is too large, and the pilot would take long


class RowByRow(Weighted):
    """Rows never share a covariance, which would be an approximation."""

    def _rows_share(self, columns: int) -> bool:
        return False


class Gibbs:
    """For the model that `q` approximates, of which only the structure and the plugged-in parts are read."""

    def __init__(self, q: Posterior, priors: BTDPriors, data: np.ndarray) -> None:
        if q.noise.law and q.noise.remainder:
            raise ValueError(
                f"Gibbs sampling cannot take {q.noise.law.tag} noise together with a remainder; use run_nuts"
            )
        self.q, self.priors, self.noise = q, priors, q.noise.each(lambda piece: piece.on_host())
        self.trades = Trades(q)
        self.field = Field.of(remainder) if (remainder := self.noise.remainder) else None
        tensor, by_entry = Tensor(store_of(data)), self.noise.is_by_entry or np.isnan(data).any()
        self.data: Any = RowByRow.load(tensor) if by_entry else Dense.of(tensor)
        if self.noise.law:
            self.noise = self.noise.reweighed(Errors(self.data, q.map_moments, q.C), q.beta)
            self.stand_in = self.noise.observe(self.data)

    def chain(self, sites: Sites, rng: np.random.Generator) -> Iterator[Sites]:
        while True:
            yield (sites := self.sweep(sites, rng))

    def work(self, pilot: Iterator[Sites]) -> float:
        """Of a sweep, as the multiplications of NumPyro's model that would take as long.

        A remainder's conjugate gradients depend on the data, so their steps are counted in a few sweeps.
        """
        (I, J, K), R, N = self.data.shape, len(self.q.ranks), sum(self.q.ranks)
        size, passes = self.q.parts**2 * I * J * K, 1 + self.trades.count / 4
        work = TERM_OVERHEAD * (R + 2 * len(self.noise.pieces)) + size * (PLAIN_PASSES + R) * passes
        if isinstance(self.data, Weighted):
            work += size * (WEIGHTED_PASSES * (1 + len(self.noise.pieces) + 6 * bool(self.noise.law)) + R**2)
            work += passes * (I * J * N**2 + (I + J) * (N**3 + ROW_OVERHEAD))
        if not self.field or work > LONGEST_PILOT:
            return work * (1 + bool(self.field))
        before = self.field.work.operations
        list(islice(pilot, PILOT_SWEEPS))
        return work + (self.field.work.operations - before) / PILOT_SWEEPS

    def sweep(self, sites: Sites, rng: np.random.Generator) -> Sites:
        A, B, C = (self._joined(sites[name]) for name in "ABC")
        terms, noise = Terms(A, B, C, self.q.partition), self.noise
        for piece in noise.sites:
            noise = noise.having(type(piece), replace(piece, weights=sites[piece.site]))
        beta = self.noise.beta or float(sites["beta"])
        scales, more = Scales.of(sites["s"], sites["zeta"], beta, self.q, self.priors), {}
        if law := noise.law:
            terms, scales = self._terms_drawn(Corrected(terms, self.stand_in, beta, law), scales, rng)
        elif field := self.field:
            core = self._joined(sites[Remainder.site])
            scales, noise, given = self._noise_and_field_drawn(field, core, terms, scales, noise, rng)
            terms, scales = self._terms_drawn(given, scales, rng)
            more[Remainder.site] = self._split(given.core)
        else:
            scales, noise, _ = self._noise_drawn(terms, scales, noise, rng)
            terms, scales = self._terms_drawn(
                Conjugate(terms, noise.observe(self.data), scales.beta), scales, rng
            )
        terms, scales = rebalanced(remixed(terms, scales, rng) if self.q.A.rotates else terms, scales, rng)
        scales, hierarchy = scales.drawn(terms, rng)
        return {
            **{name: self._split(factor) for name, factor in zip("ABC", terms.factors)},
            **hierarchy,
            **({} if noise.beta else {"beta": np.array(scales.beta)}),
            **{piece.site: piece.weights for piece in noise.sites},
            **more,
        }

    def _terms_drawn(
        self, given: Conditionals, scales: Scales, rng: np.random.Generator
    ) -> tuple[Terms, Scales]:
        for axis, factor in enumerate(self.q.factors):
            given.redraw(axis, type(factor), scales.prior(given.terms, axis), rng)
        self.trades.make(given, scales, rng)
        scales = resized(given, scales, rng)
        return given.terms, scales

    def _noise_drawn(
        self, terms: Terms, scales: Scales, noise: NoiseModel, rng: np.random.Generator
    ) -> tuple[Scales, NoiseModel, Errors]:
        errors = Errors(self.data, terms.maps, terms.points[2])
        if noise.is_by_entry:
            errors.mean, errors.spread = terms.tensor, 0.0
        else:
            errors.equations = terms.equations(self.data, 2)
        noise, errors = noise.drawn(errors, scales.beta, rng)
        if noise.beta:
            return scales, noise, errors
        scales = scales.with_beta_drawn(terms, self.q.parts * self.data.count, noise.total(errors), rng)
        for piece in noise.sites:  # the data fix only beta times the weights
            shape, rate = piece.dof / 2 * piece.weights.size, piece.dof / 2 * piece.weights.sum()

            def log_density(t: float, shape: float = shape, rate: float = rate, at: Scales = scales) -> float:
                return at.beta_log_prior(t) - shape * t - rate * math.expm1(-t)

            factor = math.exp(slice_step(log_density, 6 / math.sqrt(1 + shape), rng))
            scales = scales.with_beta_times(factor)
            noise = noise.having(type(piece), replace(piece, weights=piece.weights / factor))
        return scales, noise, errors

    def _noise_and_field_drawn(
        self,
        field: Field,
        core: np.ndarray,
        terms: Terms,
        scales: Scales,
        noise: Any,
        rng: np.random.Generator,
    ) -> tuple[Scales, NoiseModel, BesideField]:
        coefficients, seen = field.coefficients(core), self.data.seen
        values = field.unit * field.outward(coefficients)
        noise = noise.having(Remainder, replace(noise.remainder, mean=values))
        scales, noise, errors = self._noise_drawn(terms, scales, noise, rng)
        targets = self.data.tensor.array if noise.targets is None else noise.targets
        left = (targets - terms.tensor - values) / field.unit
        precision = weighted(scales.beta * field.unit**2, noise.weights_beside(None))
        jitter = seen * (errors.by_entry / field.unit**2 - abs(left) ** 2)
        if not seen.all():
            left = np.where(seen, left, standard_normal(left, rng) / np.sqrt(precision))
        levels = FieldLevels(field, coefficients, left, precision, jitter)
        pieces = [piece for piece in noise.sites if len(piece.axes) == 1]
        for piece in pieces:
            piece = replace(piece, weights=levels.of_piece(piece, rng))
            for _ in range(0 if noise.beta else QUIET_STEPS):
                factor, weights = levels.of_the_quiet(piece, scales.beta_log_prior, rng)
                scales, piece = scales.with_beta_times(factor), replace(piece, weights=weights)
            noise = noise.having(type(piece), piece)
        levels = levels.evened([piece.axes[0] for piece in pieces])
        if not noise.beta and noise.remainder.noise_efficiency < EFFICIENT:
            scales = scales.with_beta_times(levels.overall(scales.beta_log_prior, rng))
        given = BesideField(
            terms,
            scales.beta,
            levels.field,
            levels.coefficients,
            levels.noise,
            levels.precision * seen,
            self.data,
        )
        given.redraw_field(rng)
        return scales, noise, given

    def _joined(self, site: np.ndarray) -> np.ndarray:
        return joined_parts(site) if self.q.parts == 2 else site

    def _split(self, values: np.ndarray) -> np.ndarray:
        return real_parts(values) if self.q.parts == 2 else values
