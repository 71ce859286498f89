"""The terms' conditionals beside a remainder.

Given the field the terms can hardly move, since it may explain all that they could. So the field follows them: when
they change by v, its coefficients change by -g v, where g is the share that kriging under even weights would give it.
That shear has no Jacobian. Under even weights it integrates the field out, and otherwise it nearly does.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from btd_ppl.btd.factors.factor import Factor, row_precisions
from btd_ppl.btd.field.covariance import along_axes
from btd_ppl.btd.noise.remainder import Field, is_even, single
from btd_ppl.btd.sampling.conditionals import Conditionals, Conjugate
from btd_ppl.btd.sampling.terms import Terms
from btd_ppl.checks.kernels import reflection
from btd_ppl.core.linalg import lower_root
from btd_ppl.observations.weighted import Weighted

DROWNED = 0.1  # where the noise takes less of a change than this, the field needs no second step to keep up
REACH = (0.7, 5.0)  # past one a step overrelaxes, which helps where the factors are correlated


class BesideField(Conditionals):
    """`noise` is what terms and field leave of the targets. It and its `precision` are in the field's units."""

    def __init__(
        self,
        terms: Terms,
        beta: float,
        field: Field,
        coefficients: np.ndarray,
        noise: np.ndarray,
        precision: np.ndarray,
        data: Weighted,
    ) -> None:
        self.terms, self.beta, self.field, self.data = terms, beta, field, data
        self.coefficients, self.noise, self.precision = coefficients, noise, precision
        self.even = float(precision.mean())
        self.left = 1 / (1 + self.even * field.variances)  # 1 - g: the share of a change that the noise takes
        self.is_exact = is_even(precision) and is_even(field.amplitude)
        self._weights, self._left = single(self.even * self.left), single(self.left)
        self._excess, self._gain = single(precision - self.even), single(1 / field.unit)

    @property
    def core(self) -> np.ndarray:
        return self.field.core(self.coefficients)

    def redraw_field(self, rng: np.random.Generator) -> None:
        for _ in range(1 if is_even(self.precision) or self.left.mean() < DROWNED else 2):
            step = self.field.step(self.coefficients, self.noise, self.precision, rng)
            self.coefficients, self.noise = (
                self.coefficients + step,
                self.noise - self.field.outward(single(step)),
            )

    def redraw(self, axis: int, family: type[Factor], prior: np.ndarray, rng: np.random.Generator) -> None:
        if family.nonnegative:
            self._redraw_given_field(axis, family, prior, rng)
        terms, prior, unit = self.terms, self.beta * prior, self.field.units[axis][:, None]
        colour, whiten = self._whitening(axis, prior)
        pull = _puller(terms, axis)
        gradient = whiten(
            pull(self.field.outward(single(self._score())) / self.field.unit) - prior * terms.factors[axis]
        )
        rough = terms.with_factors(map(single, terms.factors))
        rough_pull = _puller(rough, axis)

        def curvature(x: np.ndarray) -> np.ndarray:
            change = colour(x)
            if self.is_exact:  # but for the prior, which the units make uneven
                return x + whiten(prior * (1 - np.mean(unit**2) / unit**2) * change)
            image = self._curvature(self._inward(rough.having(axis, single(change)).tensor))
            return whiten(rough_pull(self._gain * self.field.outward(image)) + prior * change)

        step = reflection(gradient, curvature, REACH, rng)
        drawn = terms.factors[axis] + colour(step)
        if not family.nonnegative or drawn.min() > 0:
            self.move(terms.having(axis, drawn), rng)

    def along(self, design: Terms, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
        A, B, C = (single(x.T[first:]) for x in (design.A, design.B, design.C[:, design.partition.term]))
        columns = np.array([self._inward(np.multiply.outer(np.outer(a, b), c)) for a, b, c in zip(A, B, C)])
        images = np.array([self._curvature(column).ravel() for column in columns])
        rows = columns.reshape(len(columns), -1).conj().astype(design.A.dtype)
        return rows @ images.T, rows @ self._score().ravel()

    def move(self, terms: Terms, rng: np.random.Generator) -> bool:
        change = self._inward(single(terms.tensor - self.terms.tensor))
        self.coefficients = self.coefficients - (1 - self.left) * change
        self.terms, self.noise = terms, self.noise - self.field.outward(self._left * change)
        return True

    def _score(self) -> np.ndarray:
        """The log density's gradient in a change of the terms, which like `_curvature` is in the eigenvectors."""
        return self.left * (
            self.field.inward(single(self.precision * self.noise)) + self.even * self.coefficients
        )

    def _curvature(self, change: np.ndarray) -> np.ndarray:
        image = self._weights * change
        if not self.is_exact:
            image += self._left * self.field.inward(self._excess * self.field.outward(self._left * change))
        return image

    def _inward(self, change: np.ndarray) -> np.ndarray:
        return self.field.inward(self._gain * change)

    def _whitening(self, axis: int, prior: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], ...]:
        """A root of the factor's covariance under even weights, and its adjoint.

        In the eigenvectors the terms are still block terms, so there its rows are independent.
        """
        axes, units = self.field.covariance.axes, [unit[:, None] for unit in self.field.units]
        turned = (each.inward(x / unit, 0) for each, x, unit in zip(axes, self.terms.factors, units))
        blank = replace(self.data, weights=self.data.tensor.like(self.even * self.left))
        gram, own, unit = self.terms.with_factors(turned).equations(blank, axis).gram, axes[axis], units[axis]
        root = lower_root(np.linalg.inv(row_precisions(gram, prior * np.mean(unit**2))).conj())
        if not self.is_exact:
            unit = unit * self._widths(axis, prior)

        def colour(x: np.ndarray) -> np.ndarray:
            return unit * own.outward((root @ x[..., None])[..., 0], 0)

        def whiten(x: np.ndarray) -> np.ndarray:
            return (own.inward(unit * x, 0)[:, None] @ root.conj())[:, 0]

        return colour, whiten

    def _widths(self, axis: int, prior: np.ndarray) -> np.ndarray:
        """Roughly each entry's sd over that under even weights, if the field were white noise of equal effect."""
        even = self.even * self.left.mean()
        weights = self.precision / (1 + self.precision * (1 / even - 1 / self.even))
        pull = _puller(self.terms.with_factors(abs(x) ** 2 for x in self.terms.factors), axis)
        own, under_even = pull(weights / self.field.unit**2), pull(even / along_axes(self.field.units) ** 2)
        return np.sqrt((under_even + prior) / (own + prior))

    def _redraw_given_field(
        self, axis: int, family: type[Factor], prior: np.ndarray, rng: np.random.Generator
    ) -> None:
        """A constraint does not survive the turn into eigenvectors. Where it binds, only this draw is accepted."""
        unit, before = self.field.unit, self.terms.tensor
        seen = self.data.weighted_by_entry(self.precision / (self.beta * unit**2), before + unit * self.noise)
        given = Conjugate(self.terms, seen, self.beta)
        given.redraw(axis, family, prior, rng)
        self.terms, self.noise = given.terms, self.noise - (given.terms.tensor - before) / unit


def _puller(terms: Terms, axis: int) -> Callable[[np.ndarray], np.ndarray]:
    """The adjoint of the map from one factor to the terms' sum."""
    A, B, C = terms.A, terms.B, terms.C
    if axis == 2:
        maps = terms.partition.maps(A, B).reshape(C.shape[1], -1).conj()
        return lambda tensor: (maps @ tensor.reshape(-1, len(C))).T
    other, vectors = (A if axis else B).conj(), C[:, terms.partition.term].conj()
    return lambda tensor: np.einsum(
        "ijn,in->jn" if axis else "ijn,jn->in",
        (tensor.reshape(-1, len(C)) @ vectors).reshape(len(A), len(B), -1),
        other,
    )
