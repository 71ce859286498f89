"""Maximum likelihood at given ranks, by parameter-expanded EM."""

from dataclasses import replace

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.pta.factors import Factors
from btd_ppl.pta.solver.likelihood import deviance, regressions, tune
from btd_ppl.pta.solver.solution import Solver


class Joint(Solver):
    def empty(self) -> Factors:
        factors = Factors.empty(self.samples.shape, self.samples.energy / self.samples.entries)
        return replace(factors, objective=deviance(self.samples, factors, self.samples.energy))

    def sweep(self, factors: Factors) -> Factors:
        """W = A B⁻¹ chol(C) for each mode in turn, turned to orthogonal columns; then the strengths and the noise."""
        for mode in range(len(factors.ranks)):
            ((A, B, C),) = regressions(self.samples, factors, [mode])
            W = np.linalg.solve(
                B, A.T
            ).T  # a product with B⁻¹ would spread its rounding to the strong directions
            U, singular, _ = np.linalg.svd(W @ np.linalg.cholesky(C), full_matrices=False)
            g = np.maximum(singular**2, tuning.FADED)
            factors = factors.with_mode(mode, U * np.sqrt(g), g)
        return tune(self.samples, factors, tuning.PTA_STRENGTH_ROUNDS)
