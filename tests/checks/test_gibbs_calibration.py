"""Geweke's test: parameters and data drawn from the declared model keep their joint law under Gibbs sweeps.

NumPyro draws the parameters and NumPy the data, so neither shares code with the sampler. Each replicate gives the
change of many statistics over a few sweeps. The replicates are independent, and every mean change must be zero.
"""

from dataclasses import replace
from functools import cache, partial
from itertools import islice

import jax
import numpy as np
import pytest
from numpyro import handlers

from btd_ppl import BTDPriors
from btd_ppl.btd.factors import BY_OPTION
from btd_ppl.btd.field.covariance import AxisCovariance, Kronecker
from btd_ppl.btd.measured import measured_model
from btd_ppl.btd.noise import (
    Bernoulli,
    Censoring,
    ColumnLevels,
    KnownSigma,
    NegativeBinomial,
    NoiseModel,
    PixelLevels,
    Poisson,
    Remainder,
    RowLevels,
    SignalVariance,
    SliceLevels,
    Student,
)
from btd_ppl.btd.noise.gamma import GammaWeights
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.sampling import beside_field, field_levels, hierarchy
from btd_ppl.btd.sampling.gibbs import Gibbs

SHAPE, RANKS, TERM = (4, 3, 3), (2, 1), [0, 0, 1]
PRIORS = BTDPriors(psi=6, tau=1, mu=6, nu=1.3, kappa=8, theta=2)
REPLICATES, LARGEST_Z = 200, 4  # for some 50 statistics in each case
FIXED = np.random.default_rng(0)
UNEVEN = np.exp(FIXED.normal(0, 0.7, (2, *SHAPE)))


def remainder(amplitude):
    axes = [AxisCovariance(np.geomspace(3, 0.1, n), np.linalg.qr(FIXED.normal(size=(n, n))).Q) for n in SHAPE]
    axes[0] = replace(axes[0], vectors=None)  # as a long axis has
    units = tuple(np.linspace(0.7, 1.3, n) for n in SHAPE)
    return Remainder(
        covariance=Kronecker(tuple(axes)),
        units=units,
        amplitude=amplitude,
        mean=np.zeros(SHAPE),
        spread=np.ones(SHAPE),
        precision=4.0,
        nugget=0.25,
        noise_efficiency=0.1,
    )


def levels(*kinds):
    return [kind(dof=6.0) for kind in kinds]


LIMITS = Censoring(low=np.full((1, 1, 1), -0.3), high=np.full((1, 1, 1), 0.6))
SIGMA = KnownSigma(weights=UNEVEN[0], beta=4.0)
# The pieces of the noise, and other options. The first reaches nearly every move.
CASES = {
    "remainder, everything": (
        [
            remainder(UNEVEN[1] ** 0.5),
            SignalVariance(weights=UNEVEN[0]),
            LIMITS,
            *levels(SliceLevels, Student),
        ],
        {"gaps": True},
    ),
    "plain": ([], {}),
    "complex, slices": (levels(SliceLevels), {"complex": True}),
    "gaps, nonnegative": ([], {"gaps": True, "nonnegative": True}),
    "every level": (levels(SliceLevels, RowLevels, ColumnLevels, PixelLevels), {"nonnegative": "C"}),
    "complex, student, gaps": (levels(Student), {"complex": True, "gaps": True}),
    "sigma, limits": ([SIGMA, LIMITS, *levels(Student)], {}),
    "remainder, levels": ([remainder(np.ones((1, 1, 1))), *levels(ColumnLevels, SliceLevels)], {}),
    "remainder, complex": ([remainder(UNEVEN[1]), *levels(RowLevels)], {"complex": True, "gaps": True}),
    "remainder, nonnegative": ([remainder(UNEVEN[1]), SIGMA], {"nonnegative": True}),
    "poisson": ([Poisson(unit=5.0, beta=5.0)], {"gaps": True}),
    "negative binomial": ([NegativeBinomial(unit=5.0, beta=5.0, concentration=4.0)], {"nonnegative": True}),
    "logit": ([Bernoulli(low=0.0, span=1.0, beta=2.0)], {}),
}


class Experiment:
    def __init__(self, pieces, options, count):
        self.noise, self.rng = NoiseModel.of(pieces), np.random.default_rng(1)
        self.dtype, nonnegative = (
            complex if options.get("complex") else float,
            options.get("nonnegative", False),
        )
        self.seen = self.rng.random(SHAPE) >= 0.25 * options.get("gaps", False)
        blank = np.zeros(SHAPE, self.dtype)
        model = partial(measured_model, blank, RANKS, PRIORS, nonnegative=nonnegative, **self.noise.keywords)

        def prior(key):
            trace = handlers.trace(handlers.seed(model, key)).get_trace()
            return {name: site["value"] for name, site in trace.items() if name != "y"}

        with jax.enable_x64(True):
            self.truths = jax.device_get(jax.jit(jax.vmap(prior))(jax.random.split(jax.random.key(0), count)))
        # All that the sampler may read of a fit: here its terms are alike along every axis, so that all trade.
        means = [1 + 0.1 * FIXED.random((n, width)).astype(self.dtype) for n, width in zip(SHAPE, (3, 3, 2))]
        factors = [family.at(mean, len(mean)) for family, mean in zip(BY_OPTION[nonnegative], means)]
        self.q = Posterior(RANKS, *factors, None, None, self.noise.beta or 1.0, 0.0, self.noise)

    def joined(self, site):
        return site[0] + 1j * site[1] if self.dtype is complex else site

    def precision(self, sites):
        weights = (
            piece.broadcastable(sites.get(getattr(piece, "site", ""), piece.weights))
            for piece in self.noise.pieces
            if not isinstance(piece, Remainder)
        )
        return np.prod(np.broadcast_arrays(np.full(SHAPE, sites.get("beta", self.noise.beta)), *weights), 0)

    def data(self, truth):
        signal, law, rng = self.joined(truth["signal"]), self.noise.law, self.rng
        if isinstance(law, Bernoulli):
            return 1.0 * (rng.random(SHAPE) < signal)
        if law:
            size = min(law.concentration, 1e12)
            return rng.poisson(law.unit * signal * rng.gamma(size, 1 / size, SHAPE)) / law.unit
        data = signal + self.joined(rng.normal(size=truth["signal"].shape)) / np.sqrt(self.precision(truth))
        return data.clip(LIMITS.low, LIMITS.high) if self.noise.get(Censoring) else data

    def statistics(self, sites, data):
        A, B, C = (self.joined(sites[name]) for name in "ABC")
        terms = signal = np.einsum("in,jn,kn->ijk", A, B, C[:, TERM])
        if field := self.noise.remainder:
            loadings, amplitude = field.argument
            core = np.einsum("ip,jq,kr,pqr->ijk", *loadings, self.joined(sites[field.site]), optimize=False)
            signal = terms + amplitude * core
        errors = abs(data - signal) ** 2 * self.seen
        sizes = {name: np.mean(x**2) for name, x in sites.items()}
        sizes |= {
            "terms": np.mean(abs(terms) ** 2),
            "errors": errors.sum(),
            "gaps": abs(signal).sum(where=~self.seen) + 1,
        }
        sizes |= {"weighted errors": (errors * self.precision(sites)).sum()}
        for name, x in zip("ABC", (A, B, C)):
            prior = sites.get("beta", 1) * (
                sites["zeta"] if name == "C" else sites["s"] * sites["zeta"][TERM]
            )
            sizes |= {
                f"{name} in prior sds": (prior * abs(x) ** 2).sum(),
                f"{name} overlap": abs(np.vdot(x[:, 0], x[:, -1])),
            }
        logs = {name: np.log(size) for name, size in sizes.items()}
        logs |= {f"log {name}": np.log(x).mean() for name, x in sites.items() if name[0] in "wuszdb"}
        return logs

    def z_scores(self, count, sweeps=2):
        before, after, self.rng = [], [], np.random.default_rng(2)
        for values in islice(zip(*self.truths.values()), count):
            truth = dict(zip(self.truths, values))
            data = self.data(truth)
            sites = {name: x for name, x in truth.items() if name != "signal"}
            before.append(self.statistics(sites, data))
            sampler = Gibbs(self.q, PRIORS, np.where(self.seen, data, np.nan))
            for _ in range(sweeps):
                sites = sampler.sweep(sites, self.rng)
            after.append(self.statistics(sites, data))
        scores = {}
        for name in before[0]:
            old, new = (np.array([each[name] for each in side]) for side in (before, after))
            centre = (old.mean() + new.mean()) / 2
            for label, change in {
                name: new - old,
                f"spread of {name}": abs(new - centre) - abs(old - centre),
            }.items():
                scores[label] = abs(change.mean()) / (change.std() + 1e-12) * len(change) ** 0.5
        return scores


@cache
def experiment(case):
    return Experiment(*CASES[case], REPLICATES)


def failures(case, count=REPLICATES):
    return {name: round(z, 1) for name, z in experiment(case).z_scores(count).items() if not z < LARGEST_Z}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case != "plain")) for case in CASES]
)
def test_sweeps_keep_the_joint_law(case):
    assert not failures(case)


def weights_too_large(patch):
    drawn = GammaWeights.drawn
    patch.setattr(
        GammaWeights,
        "drawn",
        lambda self, errors, others, beta, rng: drawn(self, errors, others, 0.3 * beta, rng),
    )


def no_wall(patch):
    patch.setattr(hierarchy.Relevances, "log_prior", lambda self, t: self.shape * t + 0 * self.values)


def a_field_that_stays(patch):
    move = beside_field.BesideField.move

    def stay(self, terms, rng):
        coefficients = self.coefficients
        move(self, terms, rng)
        self.coefficients = coefficients
        return True

    patch.setattr(beside_field.BesideField, "move", stay)


def no_jacobian(patch):
    step = field_levels.slice_step
    patch.setattr(
        field_levels, "slice_step", lambda density, *rest: step(lambda t: density(t) + 3 * t, *rest)
    )


@pytest.mark.parametrize(
    ("case", "spoil"),
    [
        ("remainder, everything", a_field_that_stays),
        pytest.param("plain", no_wall, marks=pytest.mark.slow),
        pytest.param("every level", weights_too_large, marks=pytest.mark.slow),
        pytest.param("remainder, levels", no_jacobian, marks=pytest.mark.slow),
    ],
)
def test_a_broken_conditional_is_caught(case, spoil, monkeypatch):
    spoil(monkeypatch)
    assert failures(case, 100)
