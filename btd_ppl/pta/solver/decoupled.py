"""The paper's decoupled model: probabilistic PCA on each mode's fibres, with the other modes projected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.ascent import Step, Work, ascend
from btd_ppl.observations.samples import Eigensystem, Samples
from btd_ppl.pta.factors import Factors, Ranks, clip_to_fibres, fibre_count, free_loadings, price, swap
from btd_ppl.pta.solver.criteria import penalties
from btd_ppl.pta.solver.likelihood import revived
from btd_ppl.pta.solver.solution import Criterion, Solution, orthogonalised


@dataclass(frozen=True, eq=False)
class Decoupled:
    """Each mode's last spectrum, the number of fibres behind it, and the rank chosen from it."""

    spectra: tuple[Eigensystem, ...]
    fibres: tuple[int, ...]
    ranks: Ranks
    noise: float

    def __str__(self) -> str:
        return f"ranks {self.ranks}"

    def factors(self) -> Factors:
        """A joint model along the same directions. Each mode's eigenvalues are a marginal mean of G."""
        excess = [
            np.maximum(spectrum.values[:rank] / fibres - self.noise, tuning.FAINTEST_START * self.noise)
            for spectrum, fibres, rank in zip(self.spectra, self.fibres, self.ranks)
        ]
        strengths = [each / each.mean() ** (1 - 1 / len(excess)) for each in excess]
        return Factors.along(_bases(self.spectra, self.ranks), strengths, self.noise)


def ppca_deviance(variances: np.ndarray, fibres: int, floor: float, known: bool = False) -> np.ndarray:
    """-2 times eq. (7) at its maximum, for each rank from 0 to l. The noise is at least, or `known` to be, `floor`."""
    size = len(variances)
    tails, rank = np.append(np.cumsum(variances[::-1])[::-1], 0), np.arange(size + 1)
    noise = floor if known else np.maximum(tails / np.maximum(size - rank, 1), floor)
    active = np.minimum(rank, np.searchsorted(-variances, -noise))  # a kept variance below the noise is noise
    heads = np.append(0, np.cumsum(np.log(np.maximum(variances, floor)) + 1))
    return fibres * (heads[active] + (size - active) * np.log(noise) + tails[active] / noise)


def paper_curve(spectrum: Eigensystem, fibres: int, criterion: str, floor: float) -> np.ndarray:
    """The criterion for ranks 1 to l - 1, short of the fibre count, where the noise would be zero."""
    size = len(spectrum.values)
    cost = 2 if criterion == "aic" else math.log(fibres)
    curve = ppca_deviance(spectrum.values / fibres, fibres, floor) + cost * free_loadings(
        size, np.arange(size + 1)
    )
    return curve[1 : max(2, min(size, fibres))]


def fit_paper(samples: Samples, criterion: str, caps: Ranks, fixed: bool) -> Solution:
    """Alternate over the modes until the ranks repeat and the core's energy settles.

    The directions found then get the strengths and the noise that make the best joint model of them.
    """

    def sweep(fit: Decoupled) -> Step[Decoupled]:
        ranks, spectra, fibres = fit.ranks, [], []
        bases: Sequence = _bases(fit.spectra, ranks) if fit.spectra else (None,) * len(ranks)
        for d, cap in enumerate(caps):
            spectra += samples.spectra(bases, [d])
            fibres.append(fibre_count(samples.dof, ranks, d))
            rank = (
                cap
                if fixed
                else 1 + int(paper_curve(spectra[d], fibres[d], criterion, samples.floor)[:cap].argmin())
            )
            ranks, bases = swap(ranks, d, rank), swap(bases, d, spectra[d].leading(rank))
        energy = spectra[-1].values[: ranks[-1]].sum()
        noise = _pooled_noise(samples, ranks, energy) or tuning.FULL_RANK_NOISE
        return Step(Decoupled(tuple(spectra), tuple(fibres), ranks, noise), energy)

    def settled(before: Decoupled, fit: Decoupled, gain: float) -> bool:
        energy = fit.spectra[-1].values[: fit.ranks[-1]].sum()
        return fit.ranks == before.ranks and abs(gain) <= tuning.DECOUPLED_TOLERANCE * energy

    found = ascend(
        Decoupled((), (), samples.shape, 0), sweep, settled, Work(tuning.DECOUPLED_SWEEPS, math.inf)
    )
    fit, criteria = found.state, {}
    factors, explained = orthogonalised(
        samples, revived(samples, fit.factors(), tuning.DECOUPLED_STRENGTH_ROUNDS)
    )
    for name, paid in penalties(samples.shape, samples.dof, factors).items():
        curves = [paper_curve(*each, name, samples.floor) for each in zip(fit.spectra, fit.fibres)]
        criteria[name] = Criterion(paid, [curve - curve[:rank][-1] for curve, rank in zip(curves, fit.ranks)])
    return Solution(factors, explained, criteria, replace(found, trace=(-factors.objective,)))


def shared_noise_start(samples: Samples, criterion: str, caps: Ranks, fixed: bool) -> Decoupled:
    """The decoupled fit with each mode's noise held at one shared level, so that a mode may have full rank.

    All modes are updated from one pass over the data, until the ranks repeat.
    """
    modes = range(len(samples.shape))
    ranks = samples.shape
    tried: list[Ranks] = []
    spectra = samples.spectra([None for _ in modes], modes)
    fibres = [fibre_count(samples.dof, ranks, d) for d in modes]
    noise = min(_unfolding_noise(*each, samples.floor) for each in zip(spectra, fibres))
    while True:
        chosen = [_rank_above(*each, noise, criterion) for each in zip(spectra, fibres, caps)]
        ranks = caps if fixed else clip_to_fibres(samples.dof, chosen)
        if (
            ranks in tried
            or ranks == samples.shape
            or len(tried) == tuning.DECOUPLED_SWEEPS
            or len(modes) == 1
        ):
            return Decoupled(tuple(spectra), tuple(fibres), ranks, noise)
        tried.append(ranks)
        spectra = samples.spectra(_bases(spectra, ranks), modes)
        fibres = [fibre_count(samples.dof, ranks, d) for d in modes]
        energy = max(spectrum.values[:rank].sum() for spectrum, rank in zip(spectra, ranks))
        noise = _pooled_noise(samples, ranks, energy) or noise


def ranks_for_variance(samples: Samples, share: float, caps: Ranks) -> Ranks:
    """The ranks with the fewest features whose subspace holds this share of the variance."""
    modes = range(len(samples.shape))
    if not samples.energy:
        return (0,) * len(modes)
    spectra = samples.spectra([None for _ in modes], modes)
    enough = samples.energy * (1 - tuning.NEGLIGIBLE_LOSS * (1 - share))
    needed = [1 + int(np.searchsorted(spectrum.values.cumsum(), enough)) for spectrum in spectra]
    ranks = clip_to_fibres(samples.dof, list(map(min, needed, caps)))
    held = samples.energies(_bases(spectra, ranks))
    for d in modes:
        held = held.cumsum(d)
    sizes = math.prod(np.ix_(*(np.arange(1, rank + 1) for rank in ranks)))
    allowed = held >= share * samples.energy
    if not allowed.any():
        return ranks
    best = np.argmin(np.where(allowed, sizes - held / samples.energy / 2, np.inf))
    return clip_to_fibres(samples.dof, [int(index) + 1 for index in np.unravel_index(best, ranks)])


def _bases(spectra: Sequence[Eigensystem], ranks: Ranks) -> list[np.ndarray]:
    return [spectrum.leading(rank) for spectrum, rank in zip(spectra, ranks)]


def _rank_above(spectrum: Eigensystem, fibres: int, cap: int, noise: float, criterion: str) -> int:
    size = len(spectrum.values)
    curve = ppca_deviance(spectrum.values / fibres, fibres, noise, known=True)
    curve += price(criterion, fibres) * free_loadings(size, np.arange(size + 1))
    return 1 + int(curve[1 : min(cap, fibres) + 1].argmin())


def _unfolding_noise(spectrum: Eigensystem, fibres: int, floor: float) -> float:
    """The noise level that BIC leaves in one unfolding, taken along its shorter side."""
    size, count = sorted((len(spectrum.values), fibres))
    variances = spectrum.values[:size] / count
    curve = ppca_deviance(variances, count, floor) + price("bic", count) * free_loadings(
        size, np.arange(size + 1)
    )
    return max(float(variances[curve[:size].argmin() :].mean()), floor)


def _pooled_noise(samples: Samples, ranks: Ranks, core_energy: float) -> float | None:
    """The variance outside the core, if anything is outside it."""
    turned = sum(rank * (size - rank) for size, rank in zip(samples.shape, ranks))
    free = samples.entries - samples.dof * math.prod(ranks) - turned
    return max((samples.energy - core_energy) / free, samples.floor) if free > 0 else None
