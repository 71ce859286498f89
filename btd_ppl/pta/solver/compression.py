"""Subspaces that hold a model and its likely next steps, so that the search need not read the data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.samples import Eigensystem, Samples
from btd_ppl.pta.factors import Factors, Ranks
from btd_ppl.pta.solver.likelihood import regressions


def widths(shape: Sequence[int], ranks: Ranks) -> list[int]:
    """Room for each column, its EM update and a few spare directions."""
    return [
        min(size, 2 * rank + max(tuning.PTA_LEAST_SPARE, int(tuning.PTA_SPARE_SHARE * rank)))
        for size, rank in zip(shape, ranks)
    ]


@dataclass(frozen=True, eq=False)
class Outlook:
    """What one pass over the full data says of a model: the terms A and B of each mode's next update, A B⁻¹."""

    samples: Samples
    factors: Factors
    updates: list[tuple[np.ndarray, ...]]

    @classmethod
    def of(cls, samples: Samples, factors: Factors) -> "Outlook":
        return cls(samples, factors, regressions(samples, factors, range(len(factors.ranks))))

    def gain_outside(self, bases: Sequence[np.ndarray]) -> float:
        """How far -2 log L would fall at the next sweep, thanks to directions that these bases lack."""
        missed = [(A - Q @ (Q.T @ A), B) for Q, (A, B, _) in zip(bases, self.updates)]
        return float(sum(np.vdot(A.T, np.linalg.solve(B, A.T)) for A, B in missed) / self.factors.noise)

    def bases(self, spectra: Sequence[Eigensystem] | None) -> list[np.ndarray]:
        """Orthonormal, of the sizes in `widths`. Spare directions come from `spectra`, or else one more pass."""
        loadings = self.factors.loadings
        spectra = spectra or self.samples.spectra(loadings, range(len(loadings)))
        sizes = widths(self.samples.shape, self.factors.ranks)
        return list(map(_basis, loadings, [A for A, *_ in self.updates], spectra, sizes))


def _basis(W: np.ndarray, update: np.ndarray, spectrum: Eigensystem, width: int) -> np.ndarray:
    known = np.linalg.qr(np.hstack([W, update]))[0]
    leading = spectrum.leading(width - W.shape[1]) if width > known.shape[1] else known
    spare = np.linalg.svd(leading - known @ (known.T @ leading), full_matrices=False)[0]
    return np.linalg.qr(np.hstack([known, spare[:, : width - known.shape[1]]]))[0]
