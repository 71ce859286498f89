"""The joint model's likelihood and its steps. A sample's covariance is the Kronecker product of the WW' plus σ²I."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_passes import moments, quadratic
from btd_ppl.pta.factors import Factors, Ranks, fibre_count, marginal, outer


def regressions(samples: Samples, factors: Factors, modes: Sequence[int]) -> list[tuple[np.ndarray, ...]]:
    """The E step. For each mode, W = A B⁻¹ is the least-squares update and C the core fibres' second moment."""
    others, total = [factors.others(d) for d in range(len(factors.ranks))], factors.signal + factors.noise
    spread = samples.dof * factors.noise / total
    return [
        (
            A,
            hXX + np.diag(marginal(others[mode] * spread, mode)),
            (XX + np.diag(marginal(spread, mode))) / fibre_count(samples.dof, factors.ranks, mode),
        )
        for mode, (A, XX, hXX) in zip(
            modes, moments(samples.store, factors.loadings, 1 / total, others, modes)
        )
    ]


def unexplained(samples: Samples, factors: Factors, energies: np.ndarray) -> float:
    """|Y|² - Σ F² / (G + σ²), for `energies` F² of G's shape. Near zero, it is summed from its positive parts."""
    loadings, gain = factors.loadings, 1 / (factors.signal + factors.noise)
    rest = samples.energy - float((energies * gain).sum())
    if samples.resolves(rest):
        return rest
    rest = samples.misfit(loadings, gain) + factors.noise * float((energies * gain**2).sum())
    expected, grams = [np.diag(g) for g in factors.strengths], [W.T @ W for W in loadings]
    for d, covariance in enumerate(factors.covariances):  # E[W'W] exceeds W'W, one mode at a time
        forms = [*expected[:d], samples.shape[d] * covariance, *grams[d + 1 :]]
        rest += quadratic(samples.store, loadings, gain, forms)
    return rest


def deviance(samples: Samples, factors: Factors, misfit: float) -> float:
    """-2 log L = mP log(2πσ²) + m Σ log(1 + G / σ²) + misfit / σ², where `misfit` is what is `unexplained`."""
    G, noise = factors.signal, factors.noise
    determinant = samples.entries * math.log(2 * math.pi * noise) + samples.dof * np.log1p(G / noise).sum()
    return float(determinant + misfit / noise)


def tune(samples: Samples, factors: Factors, rounds: int) -> Factors:
    """Raise the likelihood over strengths and noise with the directions held, for the price of one pass."""
    E = samples.energies(factors.directions)
    return _tuned(samples, factors, E, samples.outside(factors.directions, E.sum()), rounds)


def revived(samples: Samples, factors: Factors, rounds: int = tuning.REVIVAL_ROUNDS) -> Factors:
    """As `tune`, from the given strengths or, if that ends clearly better, from ones that are all too high.

    A column that starts below the noise stays there if most of its entries of the core are empty. That is the lot
    of any component beside a far stronger one, whose share of the marginal variances is nearly all.
    """
    E = samples.energies(factors.directions)
    outside, peak = samples.outside(factors.directions, E.sum()), (E.max() / samples.dof) ** (1 / E.ndim)
    high = [np.full(rank, max(peak, tuning.FADED)) for rank in E.shape]
    starts = factors, Factors.along(factors.directions, high, factors.noise)
    given, lowered = (_tuned(samples, start, E, outside, rounds) for start in starts)
    return lowered if lowered.objective < given.objective - 2 * tuning.DECISIVE else given


def _tuned(samples: Samples, factors: Factors, E: np.ndarray, outside: float, rounds: int) -> Factors:
    """`E` is the energy along each entry of the core, and `outside` the rest."""
    m, strengths, noise = samples.dof, list(factors.strengths), factors.noise
    free = samples.entries - m * E.size
    for _ in range(rounds):
        for mode in range(E.ndim):
            strengths[mode] = strength_step(strengths, noise, E / m, mode)
        lost = noise / (outer(strengths) + noise)
        noise = max(float((outside + (lost**2 * E).sum()) / (free + m * lost.sum())), samples.floor)
    tuned = Factors.along(factors.directions, strengths, noise)
    misfit = outside + (E * noise / (tuned.signal + noise)).sum()
    return replace(tuned, objective=deviance(samples, tuned, misfit))


def strength_step(
    strengths: Sequence[np.ndarray], noise: float, variances: np.ndarray, mode: int
) -> np.ndarray:
    """Multiply one mode's strengths by the ratio of the gradient's two parts, as in Itakura-Saito factorisation."""
    G = outer(strengths)
    kept = G / (G + noise)
    ratio = marginal(kept * variances / (G + noise), mode) / marginal(kept, mode)
    return np.maximum(strengths[mode] * ratio, tuning.FADED)


def resized(samples: Samples, factors: Factors, ranks: Ranks) -> Factors:
    """Drop the last columns of a mode, which are the weakest, or add the best directions outside its span."""
    for mode, rank in enumerate(ranks):
        W, g = factors.loadings[mode], factors.strengths[mode]
        if rank > len(g):
            directions, strengths = spare_directions(samples, factors, mode, rank - len(g))
            W, g = np.hstack([W, directions * np.sqrt(strengths)]), np.append(g, strengths)
        factors = factors.with_mode(mode, W[:, :rank], g[:rank])
    return factors


def spare_directions(
    samples: Samples, factors: Factors, mode: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The leading directions outside a mode's span, with the strengths that explain their variance."""
    (spectrum,) = samples.spectra(factors.loadings, [mode])
    basis = np.linalg.qr(factors.loadings[mode])[0]
    size, rank = basis.shape
    width = min(size, rank + count + tuning.SPARE_DIRECTIONS)
    root = spectrum.leading(width) * np.sqrt(spectrum.values[:width])
    U, singular, _ = np.linalg.svd(root - basis @ (basis.T @ root), full_matrices=False)
    directions = np.linalg.qr(np.hstack([basis, U[:, :count]]))[0][:, rank:]
    h = factors.others(mode)
    noise = factors.noise * h.sum()
    excess = np.maximum(singular[:count] ** 2 / samples.dof - noise, tuning.FAINTEST_START * noise)
    return directions, excess / (h**2).sum()
