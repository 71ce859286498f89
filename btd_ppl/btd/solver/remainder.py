"""Terms of given ranks, fitted together with a remainder.

Each round kriges the field from what the terms leave, and then steps its covariance, the noise and the terms. In the
field's eigenvectors the terms are still block terms, and field and noise together are one weight for each entry. So the
ordinary sweeps there give generalised least squares, where sweeps on the data less the field would barely move.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from btd_ppl.btd.field.covariance import Kronecker, along_axes
from btd_ppl.btd.field.kriging import Kriging, draw_probes
from btd_ppl.btd.field.learning import improved
from btd_ppl.btd.noise import NoiseModel
from btd_ppl.btd.noise.remainder import Remainder, joined_parts, real_parts
from btd_ppl.btd.noise.signal import SignalVariance
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.climbs import Climb, climb_evidence, seeded
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.term import Term, terms_of
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Ascent, Step, Work, ascend
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.errors import Errors, weighted
from btd_ppl.observations.weighted import Weighted, by_entry


class Round(NamedTuple):
    """`q` has no remainder among its noise. `gain` is what the covariance's last step gained."""

    q: Posterior
    covariance: Kronecker
    kriging: Kriging | None = None
    done: int = 0
    gain: float = math.inf
    damping: float = 1.0

    def __str__(self) -> str:
        return f"{self.q}, and a remainder"


@dataclass(frozen=True, eq=False)
class RemainderFit:
    """The terms get `generalised` least squares, or else plain. Non-negative ones are held."""

    data: Weighted
    units: tuple[np.ndarray, ...]
    amplitude: np.ndarray
    limits: Limits
    probes: np.ndarray
    generalised: bool

    def run(self, start: Round, hidden: np.ndarray, budget: Work) -> Climb:
        """The factors of the result are points, and its noise has the remainder.

        A free covariance can learn its own guesses in the gaps. So where entries are `hidden`, the round that
        predicts them best is kept.
        """
        shown = replace(self, data=self.data.without(hidden)) if hidden.any() else self
        targets, weights = (each[hidden] for each in _observations(start.q, self.data))
        best, least = start, [math.inf]  # the least of the squared misses, up to each round

        def settled(before: Round, state: Round, _: float) -> bool:
            nonlocal best
            misses = abs(targets - self._signal(before.q, state.kriging)[hidden]) ** 2 @ weights
            if misses <= least[-1]:
                best = before._replace(kriging=state.kriging)
            least.append(min(misses, least[-1]))
            if state.done <= tuning.STATIONARY_ROUNDS + 1:
                return False
            free = least[max(tuning.STATIONARY_ROUNDS - start.done + 1, 0) :]
            lately = tuning.FIELD_PATIENCE
            is_no_better = (
                len(free) > lately
                and free[-1] * (1 + 2 * lately * tuning.FIELD_TOLERANCE) > free[-lately - 1]
            )
            return is_no_better or state.gain < tuning.FIELD_TOLERANCE * self.data.count

        rounds = ascend(start, shown._round, settled, budget)
        q = best.q
        if hidden.any() and q.noise.is_by_entry:
            q = replace(q, noise=q.noise.updated(self._errors(q, best.kriging), q.beta, True)[0])
        kriging = self._kriged(best._replace(q=q), tuning.FINAL_KRIGING_GAIN)
        remainder = Remainder(
            covariance=kriging.covariance,
            units=self.units,
            amplitude=self.amplitude,
            mean=self._field(kriging),
            spread=kriging.parts * kriging.variance() * self._unit**2,
            precision=float(kriging.weights.mean()),
            nugget=float(kriging.nugget),
            noise_efficiency=min(kriging.noise_freedom / self.data.count, 1) ** 2,
            generalised=self.generalised,
        )
        return Ascent(q.under(q.noise.having(Remainder, remainder)), math.nan, rounds.work, rounds.stop)

    def _round(self, state: Round) -> Step[Round]:
        kriging, free = self._kriged(state, tuning.KRIGING_GAIN), state.done >= tuning.STATIONARY_ROUNDS
        q = self._with_noise_updated(state.q, kriging)
        covariance, gain = improved(kriging, state.q.beta / q.beta, free * tuning.FREE_STEP * state.damping)
        is_cycling = state.done > tuning.STATIONARY_ROUNDS and gain > tuning.CYCLING * state.gain
        cost = kriging.operations + tuning.ROUND_ROTATIONS * tuning.rotation_cost(self.data.shape)
        if q.ranks and free and not q.C.nonnegative:
            climb = self._refitted_terms(q, kriging)
            q, cost = replace(climb.state, noise=q.noise, beta=q.beta), cost + climb.work.operations
        return Step(
            Round(q, covariance, kriging, state.done + 1, gain, state.damping / (1 + is_cycling)), 0, cost
        )

    def _kriged(self, state: Round, tolerance: float) -> Kriging:
        values, weights = _residual(state.q, self.data, self._unit)
        return Kriging.of(state.covariance, values, weights, self.probes, state.kriging, tolerance)

    def _with_noise_updated(self, q: Posterior, kriging: Kriging) -> Posterior:
        """The weights take a step of EM. The level takes MacKay's, which stays quick where the field explains all."""
        errors, noise, error = self._errors(q, kriging), q.noise, None
        if noise.is_by_entry:
            noise, error = noise.updated(errors, q.beta, True)
        weights = weighted(1.0 * self.data.seen, noise.weights_beside(None))
        error = float((errors.by_entry * weights).sum()) if error is None else error
        left = error - float((errors.spread * weights).sum())
        highest = self.data.count / float((weights * self._unit**2).sum()) / tuning.LEAST_NUGGET
        room = kriging.noise_freedom / self.data.count / tuning.LEAST_NOISE_SHARE
        beta = min(q.parts * kriging.noise_freedom / max(left, 1e-300), highest, q.beta * room)
        return replace(q, noise=noise, beta=noise.beta or beta)

    def _refitted_terms(self, q: Posterior, kriging: Kriging) -> Climb:
        """A step of EM, whose complete data have the largest weight in every entry."""
        covariance = kriging.covariance
        variances = covariance.spectrum + 1 / kriging.weights.max()
        residual = variances * kriging.scores[: q.parts]
        if self.generalised:
            q = rotated(q, covariance, [1 / unit for unit in self.units], self.data)
            values = self.data.tensor.outer(q.maps, q.C.mean) + joined_parts(residual)
            data: Dense = by_entry(Dense.of(self.data.tensor.like(values))).weighted_by_entry(
                1 / variances.astype(float)
            )
        else:
            values = (
                self.data.tensor.outer(q.maps, q.C.mean)
                + joined_parts(covariance.outward(residual)) * self._unit
            )
            data = Dense.of(self.data.tensor.like(values))
        climb = climb_evidence(
            q.under(NoiseModel()), data, self.limits, Work(math.inf, math.inf), tuning.TERM_SWEEPS
        )
        terms = terms_of(climb.state)
        if self.generalised:
            axes = list(zip(covariance.axes, self.units))
            terms = [
                Term(*((axis.outward(x, 0).T * unit).T for x, (axis, unit) in zip(term, axes)))
                for term in terms
            ]
        return replace(climb, state=seeded(terms, self.data, 1.0))

    def _field(self, kriging: Any) -> np.ndarray:
        return joined_parts(kriging.fields[: kriging.parts]) * self._unit

    def _signal(self, q: Posterior, kriging: Any) -> np.ndarray:
        return self.data.tensor.outer(q.maps, q.C.mean) + self._field(kriging)

    def _errors(self, q: Posterior, kriging: Any) -> Errors:
        spread = kriging.parts * kriging.even_variance * self._unit**2
        return Errors(self.data, q.map_moments, q.C).shifted(self._field(kriging), spread)

    @cached_property
    def _unit(self) -> np.ndarray:
        return along_axes(self.units) * self.amplitude


def fit_remainder(
    q: Posterior, data: Weighted, limits: Limits, budget: Work, generalised: bool, rng: np.random.Generator
) -> Climb:
    """From q's terms and noise, and from its remainder if it has one."""
    earlier, q = q.noise.remainder, q.under(q.noise.having(Remainder, None))
    if earlier:
        units, amplitude = earlier.units, earlier.amplitude
        start = Round(q, earlier.covariance, done=tuning.STATIONARY_ROUNDS)
    else:  # units that follow the noise's level along each axis, and give the residual unit RMS
        (first, *rest), amplitude = _main_effects(q.noise.variance**0.5, data.shape), _amplitude(q, data)
        values, weights = _residual(q, data, along_axes([first, *rest]) * amplitude)
        variance = max(np.average((values**2).mean(0), weights=weights), tuning.RESOLUTION)
        quietness = tuning.FIRST_NUGGET * variance * weights.sum() / data.count
        q = replace(q, beta=q.noise.beta or q.beta / max(quietness, 1))
        units, start = (first * math.sqrt(variance), *rest), Round(q, Kronecker.first(data.shape))
    probes, gaps = draw_probes(data.shape, rng), 1 - data.count / data.seen.size
    hidden = data.seen & (rng.random(data.shape, np.float32) < min(gaps, tuning.FIELD_HELD_OUT))
    return RemainderFit(data, units, amplitude, limits, probes, generalised).run(start, hidden, budget)


def rotated(q: Posterior, covariance: Kronecker, gains: Sequence[np.ndarray], data: Dense) -> Posterior:
    """The terms, with their rows multiplied by the gains, in the field's eigenvectors."""
    axes = list(zip(covariance.axes, gains))
    terms = [
        Term(*(axis.inward((x.T * gain).T, 0) for x, (axis, gain) in zip(term, axes))) for term in terms_of(q)
    ]
    return seeded(terms, data, q.parts)


def _main_effects(sizes: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    """For each axis, the geometric mean at each index over that of all."""
    logs = np.log(sizes)
    return [
        np.exp(logs.mean(tuple({0, 1, 2} - {axis})) - logs.mean()) * np.ones(n)
        for axis, n in enumerate(shape)
    ]


def _amplitude(q: Posterior, data: Weighted) -> np.ndarray:
    """Where the noise grows with the signal, so does the remainder with the terms. This is what the units lack."""
    if not (law := q.noise.get(SignalVariance)):
        return np.ones((1, 1, 1))
    terms = data.tensor.outer(q.maps, q.C.mean)
    blur = np.median(abs(data.tensor.array - terms)[data.seen])
    sizes = law.variance_at(np.hypot(abs(terms - law.origin), blur)) ** (tuning.SIGNAL_AMPLITUDE / 2)
    return sizes / along_axes(_main_effects(sizes, data.shape)) / np.exp(np.log(sizes).mean())


def _observations(q: Posterior, data: Weighted) -> tuple[np.ndarray, np.ndarray]:
    """The targets, and their noise's precisions."""
    weights = weighted(q.beta * data.seen, [piece.trust for piece in q.noise.pieces])
    return data.tensor.array if q.noise.targets is None else q.noise.targets, weights


def _residual(q: Posterior, data: Weighted, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the terms leave, as real parts, and its noise's precisions, both in these units."""
    targets, weights = _observations(q, data)
    return real_parts((targets - data.tensor.outer(q.maps, q.C.mean)) / unit), weights * unit**2
