"""The paper's decoupled model: probabilistic PCA on each mode's fibres, with the other modes projected."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from btd_ppl.observations.samples import Eigensystem, Samples
from btd_ppl.pta.factors import FLOOR, Factors, Ranks, clip_to_fibres, fibre_count, free_loadings, price, swap

MAX_SWEEPS = 20
ENERGY_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Decoupled:
    """Each mode's last spectrum, the number of fibres behind it, and the rank chosen from it."""

    spectra: tuple[Eigensystem, ...]
    fibres: tuple[int, ...]
    ranks: Ranks
    noise: float
    converged: bool = False

    def factors(self) -> Factors:
        """A joint model along the same directions. Each mode's eigenvalues are a marginal mean of G."""
        excess = [
            np.maximum(spectrum.values[:rank] / fibres - self.noise, 0.05 * self.noise)
            for spectrum, fibres, rank in zip(self.spectra, self.fibres, self.ranks)
        ]
        strengths = [each / each.mean() ** (1 - 1 / len(excess)) for each in excess]
        return Factors.along(_bases(self.spectra, self.ranks), strengths, self.noise)


def ppca_deviance(
    variances: np.ndarray, fibres: int, band: tuple[float, float] = (FLOOR, np.inf)
) -> np.ndarray:
    """-2 times eq. (7) at its maximum, for each rank from 0 to l, with the noise variance kept in `band`."""
    size = len(variances)
    tails = np.append(np.cumsum(variances[::-1])[::-1], 0)
    rank = np.arange(size + 1)
    noise = np.clip(tails / np.maximum(size - rank, 1), *band)
    active = np.minimum(rank, np.searchsorted(-variances, -noise))  # a kept variance below the noise is noise
    heads = np.append(0, np.cumsum(np.log(np.maximum(variances, FLOOR)) + 1))
    return fibres * (heads[active] + (size - active) * np.log(noise) + tails[active] / noise)


def paper_curve(spectrum: Eigensystem, fibres: int, criterion: str) -> np.ndarray:
    """The criterion for ranks 1 to l - 1, short of the fibre count, where the noise would be zero."""
    size = len(spectrum.values)
    cost = 2 if criterion == "aic" else math.log(fibres)
    curve = ppca_deviance(spectrum.values / fibres, fibres) + cost * free_loadings(size, np.arange(size + 1))
    return curve[1 : max(2, min(size, fibres))]


def fit_paper(
    samples: Samples, criterion: str, caps: Ranks, fixed: bool, tick: Callable[[str], None]
) -> Decoupled:
    """Alternate over the modes until the ranks repeat and the core's energy settles."""
    order = len(samples.shape)
    bases: tuple = (None,) * order
    ranks, fibres = samples.shape, [0] * order
    spectra: dict[int, Eigensystem] = {}
    energy, converged, sweep = 0.0, False, 0
    while not converged and sweep < MAX_SWEEPS:
        before, energy_before = ranks, energy
        for d in range(order):
            (spectra[d],), fibres[d] = samples.spectra(bases, [d]), fibre_count(samples.dof, ranks, d)
            rank = (
                caps[d]
                if fixed
                else 1 + int(paper_curve(spectra[d], fibres[d], criterion)[: caps[d]].argmin())
            )
            ranks, bases = swap(ranks, d, rank), swap(bases, d, spectra[d].leading(rank))
        energy = spectra[order - 1].values[: ranks[-1]].sum()
        converged = ranks == before and abs(energy - energy_before) <= ENERGY_TOLERANCE * energy
        sweep += 1
        tick(f"ranks {ranks}")
    noise = _pooled_noise(samples, ranks, energy) or 0.1
    return Decoupled(tuple(spectra.values()), tuple(fibres), ranks, noise, converged)


def banded_start(samples: Samples, criterion: str, caps: Ranks, fixed: bool) -> Decoupled:
    """The decoupled fit with each mode's noise held near one shared level, so that a mode may have full rank.

    All modes are updated from one pass over the data, until the ranks repeat.
    """
    modes = range(len(samples.shape))
    ranks = samples.shape
    tried: list[Ranks] = []
    spectra = samples.spectra([None for _ in modes], modes)
    fibres = [fibre_count(samples.dof, ranks, d) for d in modes]
    noise = min(map(_unfolding_noise, spectra, fibres))
    while True:
        chosen = [_banded_rank(*each, noise, criterion) for each in zip(spectra, fibres, caps)]
        ranks = caps if fixed else clip_to_fibres(samples.dof, chosen)
        if ranks in tried or ranks == samples.shape or len(tried) == MAX_SWEEPS or len(modes) == 1:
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
    # No mode needs the directions that hold the last thousandth of what may be lost.
    enough = samples.energy * (1 - 1e-3 * (1 - share))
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


def _banded_rank(spectrum: Eigensystem, fibres: int, cap: int, noise: float, criterion: str) -> int:
    size = len(spectrum.values)
    curve = ppca_deviance(spectrum.values / fibres, fibres, (noise, 2 * noise))
    curve += price(criterion, fibres) * free_loadings(size, np.arange(size + 1))
    return 1 + int(curve[1 : min(cap, fibres) + 1].argmin())


def _unfolding_noise(spectrum: Eigensystem, fibres: int) -> float:
    """The noise level that BIC leaves in one unfolding, taken along its shorter side."""
    size, count = sorted((len(spectrum.values), fibres))
    variances = spectrum.values[:size] / count
    curve = ppca_deviance(variances, count) + price("bic", count) * free_loadings(size, np.arange(size + 1))
    return max(float(variances[curve[:size].argmin() :].mean()), FLOOR)


def _pooled_noise(samples: Samples, ranks: Ranks, core_energy: float) -> float | None:
    """The variance outside the core, if anything is outside it."""
    turned = sum(rank * (size - rank) for size, rank in zip(samples.shape, ranks))
    free = samples.entries - samples.dof * math.prod(ranks) - turned
    return max((samples.energy - core_energy) / free, FLOOR) if free > 0 else None
