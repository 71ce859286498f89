"""From samples to a solution: a rough fit, the choice of the noise, and then the strategy's own fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.observations.samples import Samples
from btd_ppl.observations.samples_gaps import GappySamples
from btd_ppl.observations.samples_levels import Levels
from btd_ppl.pta.factors import Factors, clip_to_fibres
from btd_ppl.pta.priors import VAGUE, PTAPriors
from btd_ppl.pta.solver.decoupled import fit_paper
from btd_ppl.pta.solver.gaps import Gappy
from btd_ppl.pta.solver.growth import Candidate, levels_penalty
from btd_ppl.pta.solver.joint import Joint
from btd_ppl.pta.solver.noise import above_rounding, fit_levels, may_be_uneven
from btd_ppl.pta.solver.search import RankSearch, Start
from btd_ppl.pta.solver.solution import Solution, Solver
from btd_ppl.pta.solver.variational import Variational
from btd_ppl.pta.solver.variational_gaps import GappyVariational

Observed = Samples | GappySamples


def joint_solver(samples: Observed, criterion: str) -> Solver:
    return (Joint if samples.counts is None else Gappy)(samples, criterion)


@dataclass(frozen=True)
class Strategy:
    name: str
    search: RankSearch
    priors: PTAPriors

    def solve(self, solver: Solver, noise: Sequence[int] | None) -> tuple[Observed, Solution]:
        """`noise` lists the modes with levels, or None leaves that to the criterion. The samples return whitened."""
        if noise:
            rounding = solver.samples.rounding_variances()
            return self._uneven(fit_levels(above_rounding(solver, rounding), self.search, rounding, noise))
        start, even = self._begun(solver)
        if may_be_uneven(Candidate(solver, start.factors)):
            solver = above_rounding(solver, rounding := solver.samples.rounding_variances())
            if solver.samples.floor > start.factors.noise:
                start, even = self._begun(solver)
            if noise is None and self._suspects_without_caps(solver):
                uneven = fit_levels(solver, self.search, rounding, None)
                if self._beats(uneven, solver, start):
                    return self._uneven(uneven)
        return solver.samples, even or self._fit(solver, start)

    def _begun(self, solver: Solver) -> tuple[Start, Solution | None]:
        """A rough fit with even noise. The paper's whole fit is as cheap, so that is its start."""
        if not self._is_decoupled(solver):
            return self.search.start(solver), None
        solution = fit_paper(solver.samples, solver.criterion, self.search.caps, self.search.fixed)
        return Start(solution.factors), solution

    def _suspects_without_caps(self, solver: Solver) -> bool:
        """Signal that a cap leaves out is uneven too, but is no reason to reweigh the data."""
        free = RankSearch(solver.samples.shape, fixed=False)
        return self.search == free or may_be_uneven(Candidate(solver, free.start(solver).factors))

    def _beats(self, uneven: Candidate, solver: Solver, start: Start) -> bool:
        """Even noise has its say at its own best ranks, but on little work, since it may need them all."""
        if uneven.factors.noise <= tuning.PTA_NOISE_FLOOR:
            return False
        reduced = sum(rank < size for rank, size in zip(start.factors.ranks, solver.samples.shape))
        if start.factors.noise <= solver.samples.floor and reduced <= 1:
            return True  # even noise kept everything but an exact dependence, such as a copied row, and collapsed
        if not uneven.solver.samples.levels.modes:
            return False
        if not solver.holds(start.factors.ranks):
            return True
        rival = replace(self.search, share=tuning.PTA_ROUND_SHARE).best(solver, start.factors)
        return uneven.criterion < rival.criterion - 2 * tuning.DECISIVE

    def _uneven(self, found: Candidate) -> tuple[Observed, Solution]:
        solver, levels = found.solver, found.solver.samples.levels
        solution = self._fit(solver, Start(found.factors))
        criteria = {
            name: replace(each, penalty=each.penalty + levels_penalty(solver, levels.modes, name))
            for name, each in solution.criteria.items()
        }
        plain = solver.filled(lambda: solution.ascent.state).whitened(Levels.even(solver.samples.shape))
        bases = [np.linalg.qr(W * std[:, None])[0] for W, std in zip(solution.factors.loadings, levels.stds)]
        explained = float(plain.energies(bases).sum() / plain.energy) if all(solution.factors.ranks) else 0.0
        return solver.samples, replace(solution, criteria=criteria, explained_variance=min(explained, 1.0))

    def _is_decoupled(self, solver: Solver) -> bool:
        samples = solver.samples
        return self.name == "paper" and samples.counts is None and samples.energy and any(self.search.caps)

    def _fit(self, solver: Solver, start: Start) -> Solution:
        search, samples = self.search, solver.samples
        if self._is_decoupled(solver):
            return fit_paper(samples, solver.criterion, search.caps, search.fixed)
        if self.name != "auto" and isinstance(solver, Gappy):  # both go on from the maximum likelihood
            start = Start(search.best(solver, start.factors).factors)
            if self.name == "paper" and any(search.caps) and samples.values.any():
                return self._paper_with_gaps(solver, start.factors)
        if self.name == "variational":
            kind = Variational if samples.counts is None else GappyVariational
            solver = kind(samples, solver.criterion, self._priors(start.factors.noise * samples.entries))
        solver, found, bases = search.run(solver, start)
        solver.require_room(found.state.ranks)
        return solver.solution(found, bases)

    def _paper_with_gaps(self, solver: Gappy, joint: Factors) -> Solution:
        """The decoupled model picks the ranks of samples completed by draws, and EM fits those to what was seen."""
        search, imputed = self.search, solver.imputed(joint)
        paper = fit_paper(imputed, solver.criterion, search.caps, search.fixed)
        ranks = clip_to_fibres(imputed.dof, paper.factors.ranks)
        start = solver.resized(joint, ranks) if all(joint.ranks) else solver.adopted(imputed, paper.factors)
        solution = solver.solution(*RankSearch(ranks, fixed=True).run(solver, Start(start))[1:])
        criteria = {
            name: replace(x, curves=paper.criteria[name].curves) for name, x in solution.criteria.items()
        }
        return replace(solution, criteria=criteria)

    def _priors(self, squared_error: float) -> PTAPriors:
        """The default prior is meant to be vague, so its rate gives way to noise that is fainter still."""
        rate = min(self.priors.noise_rate, tuning.VAGUE_SHARE * squared_error)
        return replace(VAGUE, noise_rate=rate) if self.priors == VAGUE else self.priors
