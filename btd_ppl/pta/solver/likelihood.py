"""The joint model's likelihood and its steps. A sample's covariance is the Kronecker product of the WW' plus σ²I."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_passes import moments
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


def deviance(samples: Samples, factors: Factors, energies: np.ndarray) -> float:
    """-2 log L = mP log(2πσ²) + m Σ log(1 + G / σ²) + (|Y|² - Σ F² / (G + σ²)) / σ², for `energies` F² of G's shape."""
    G, noise = factors.signal, factors.noise
    unexplained = max(samples.energy - float((energies / (G + noise)).sum()), 0)
    determinant = samples.entries * math.log(2 * math.pi * noise) + samples.dof * np.log1p(G / noise).sum()
    return float(determinant + unexplained / noise)


def tune(samples: Samples, factors: Factors, rounds: int) -> Factors:
    """Raise the likelihood over strengths and noise with the directions held, for the price of one pass."""
    directions = factors.directions
    E, m = samples.energies(directions), samples.dof
    outside, free = max(samples.energy - E.sum(), 0), samples.entries - m * E.size
    strengths, noise = list(factors.strengths), factors.noise
    for _ in range(rounds):
        for mode in range(E.ndim):
            strengths[mode] = strength_step(strengths, noise, E / m, mode)
        lost = noise / (outer(strengths) + noise)
        noise = max(float((outside + (lost**2 * E).sum()) / (free + m * lost.sum())), tuning.PTA_NOISE_FLOOR)
    tuned = Factors.along(directions, strengths, noise)
    return replace(tuned, objective=deviance(samples, tuned, E * tuned.signal))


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
