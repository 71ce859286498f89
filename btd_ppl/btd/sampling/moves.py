"""Moves of two factors together, along the ridges on which drawing each in turn would creep."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from btd_ppl.btd.factors.gaussian import GaussianFactor
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.sampling.conditionals import Conditionals
from btd_ppl.btd.sampling.hierarchy import Scales, log_steps
from btd_ppl.btd.sampling.terms import Terms, energy
from btd_ppl.checks.kernels import standard_normal
from btd_ppl.observations.equations import Equations

SIMILAR = (
    0.6  # the cosine along one axis at which two terms take two sweeps to forget how they share the signal
)
SLOWEST = 50  # sweeps: a slower pair is traded no more often, so that it leaves turns for the others
OVERSHOOT = 0.8  # Adler's overrelaxation, which carries a trade on along a ridge that bends away from it
MOST_TRADES = 4  # in a sweep, as each is a pass over the data


def resized(given: Conditionals, scales: Scales, rng: np.random.Generator) -> Scales:
    """A Metropolis step in each column's size, with its s in tow, by which a faint one switches on and off."""
    terms, count = given.terms, len(scales.s.values)
    gram, gradient = (part.real for part in given.along(terms))
    steps, sizes = log_steps(count, rng), np.ones(count)
    slack = scales.s.log_prior(-steps) - scales.s.log_prior(0) + rng.exponential(size=count)
    for n in rng.permutation(count):
        change = np.expm1(steps[n])
        if change * (gradient[n] - change * gram[n, n] / 2) + slack[n] > 0:
            sizes[n], gradient = np.exp(steps[n]), gradient - change * gram[n]
    moved = (sizes != 1).any() and given.move(terms.scaled(sizes**0.5, sizes**0.5), rng)
    return replace(scales, s=scales.s.times(1 / sizes)) if moved else scales


class Trades:
    """Two terms that are alike along one axis can trade signal along the other two, and hardly change their sum.

    The change is linear in the amount traded, so that is drawn exactly. The fit says which terms are alike.
    """

    def __init__(self, q: Posterior) -> None:
        fitted, R = Terms(q.A.mean, q.B.mean, q.C.mean, q.partition), len(q.ranks)
        cosines = {
            (r, s, axis): _likeness(fitted, r, s, axis)
            for r, s in permutations(range(R), 2)
            for axis in range(3)
        }
        self.pairs = [pair for pair, cosine in cosines.items() if cosine > SIMILAR]
        self.slowness = np.array([1 / max(1 - cosines[pair] ** 2, 1 / SLOWEST) for pair in self.pairs])
        self.count = min(len(self.pairs), MOST_TRADES)
        self.constrained = [axis for axis, factor in enumerate(q.factors) if factor.nonnegative]

    def make(self, given: Conditionals, scales: Scales, rng: np.random.Generator) -> None:
        for n in np.argsort(rng.exponential(size=len(self.pairs)) / self.slowness)[: self.count]:
            r, s, axis = self.pairs[n]
            traded = (
                _maps_traded(given, scales, r, s, rng)
                if axis == 2
                else _vector_traded(given, scales, r, s, axis, rng)
            )
            if all(traded.factors[axis].min() > 0 for axis in self.constrained):
                given.move(traded, rng)


def _likeness(terms: Terms, r: int, s: int, axis: int) -> float:
    """The cosine between term r and the span of term s along this axis."""
    own, other = (terms.factors[axis][:, [n] if axis == 2 else terms.partition.blocks[n]] for n in (r, s))
    if axis < 2:
        own = own @ np.linalg.qr(terms.factors[1 - axis][:, terms.partition.blocks[r]]).R.T
    return float(np.linalg.norm(np.linalg.qr(other).Q.conj().T @ own) / (np.linalg.norm(own) + 1e-300))


def _maps_traded(given: Conditionals, scales: Scales, r: int, s: int, rng: np.random.Generator) -> Terms:
    """A_r += A_s X and B_s -= k B_r X', where k c_s is nearest c_r. The sum gains A_s X B_r' o (c_r - k c_s)."""
    terms, C = given.terms, given.terms.C
    takers, givers = (np.flatnonzero(terms.partition.term == n) for n in (r, s))
    k = np.vdot(C[:, s], C[:, r]) / np.vdot(C[:, s], C[:, s])
    A, B = terms.A[:, givers.repeat(len(takers))], terms.B[:, np.tile(takers, len(givers))]
    likelihood = given.along(terms.plus(A, B, C[:, r] - k * C[:, s]), terms.A.shape[1])
    return _sheared(terms, scales, takers, givers, k, likelihood, rng)


def _vector_traded(
    given: Conditionals, scales: Scales, r: int, s: int, axis: int, rng: np.random.Generator
) -> Terms:
    """c_r += t c_s and A_s -= t A_r K', where B_s K is nearest B_r. The sum gains t A_r (B_r - B_s K)' o c_s.

    That is for terms alike along axis 1. Along axis 0, A and B change places.
    """
    terms, (taker, giver) = given.terms, (given.terms.partition.blocks[n] for n in (r, s))
    alike, other, C = terms.factors[axis], terms.factors[1 - axis].copy(), terms.C.copy()
    K = np.linalg.lstsq(alike[:, giver], alike[:, taker])[0]
    columns = [other[:, taker], alike[:, taker] - alike[:, giver] @ K][:: 1 if axis else -1]
    gram, gradient = (
        x.sum() for x in given.along(terms.plus(columns[0], columns[1], C[:, s]), other.shape[1])
    )
    step, vector = other[:, taker] @ K.T, scales.beta * scales.zeta.values[r]
    precision = scales.beta * scales.prior(terms, 0)[giver]
    gram += precision @ energy(step) + vector * np.vdot(C[:, s], C[:, s])
    gradient += np.vdot(step, precision * other[:, giver]) - vector * np.vdot(C[:, s], C[:, r])
    noise = standard_normal(np.array(gradient), rng) * np.sqrt((1 - OVERSHOOT**2) / gram.real)
    t = (1 + OVERSHOOT) * gradient / gram.real + noise
    C[:, r] += t * C[:, s]
    other[:, giver] -= t * step
    return terms.having(1 - axis, other).having(2, C)


def remixed(terms: Terms, scales: Scales, rng: np.random.Generator) -> Terms:
    """The trade of maps between two random halves of each term's columns, which leaves the signal as it is."""
    for block in terms.partition.blocks:
        if half := (block.stop - block.start) // 2:
            columns = rng.permutation(np.arange(block.start, block.stop))
            terms = _sheared(terms, scales, columns[:half], columns[half:], 1.0, (0.0, 0.0), rng)
    return terms


def _sheared(
    terms: Terms,
    scales: Scales,
    takers: np.ndarray,
    givers: np.ndarray,
    k: complex,
    likelihood: tuple[np.ndarray | float, np.ndarray | float],
    rng: np.random.Generator,
) -> Terms:
    """With X drawn under the factors' priors, and the likelihood's curvature and gradient in it."""
    A, B, precision = terms.A.copy(), terms.B.copy(), scales.beta * scales.prior(terms, 0)
    a, b = A[:, givers], k * B[:, takers]
    gram = np.einsum("mp,nq->mnpq", a.conj().T @ a, np.diag(precision[takers]))
    gram += np.einsum("mp,nq->mnpq", np.diag(precision[givers]), b.conj().T @ b)
    gradient = (
        precision[givers, None] * (B[:, givers].T @ b.conj()) - a.conj().T @ A[:, takers] * precision[takers]
    )
    equations = Equations(
        gram.reshape(1, gradient.size, -1) + likelihood[0], gradient.reshape(1, -1) + likelihood[1]
    )
    X = GaussianFactor.redrawn(equations.target, equations, np.zeros(1), 1.0, rng).reshape(gradient.shape)
    A[:, takers] += a @ X
    B[:, givers] -= b @ X.T
    return replace(terms, A=A, B=B)
