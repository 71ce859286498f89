"""Other terms that data like this would support as well. Curvature at one optimum shows none of them.

Each replicate is the fitted signal with new noise, a parametric bootstrap, in the few slices that hold the signal. It
is searched from random mixtures of its slices. Where that ends clearly worse, the fit's own terms are the start.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from btd_ppl.btd.solver.climbs import Climb
from btd_ppl.btd.solver.path import CloseFit
from btd_ppl.btd.solver.search import StructureSearch
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.starts import random_mixtures
from btd_ppl.btd.terms.term import Term, maps_of, terms_of, vectors_of
from btd_ppl.checks.kernels import standard_normal
from btd_ppl.core import tuning
from btd_ppl.core.ascent import Work
from btd_ppl.observations.compressed import Compressed


def rivals(terms: list[Term], close: CloseFit) -> Iterator[list[Term]]:
    """The `terms` lead the close fit, or are all of it. What they leave of it counts as noise that loud."""
    rng, depth = np.random.default_rng(0), len(terms) + tuning.SPARE_DIRECTIONS
    clean = replace(close.data, slices=close.data.slices[:depth], basis=close.data.basis[:, :depth])
    own = [term._replace(c=clean.basis.conj().T @ term.c) for term in terms]
    left = clean.residual(maps_of(own, clean.shape), vectors_of(own, clean.depth))
    loudest = max(np.linalg.norm(each, 2) for each in left) ** 2 / close.edge
    std = math.sqrt(max(close.variance / close.seen_share, loudest))
    limits, (fewest, most) = Limits(len(terms), min(clean.shape[:2])), tuning.RIVAL_DRAWS
    budget, spent = Work(math.inf, tuning.RIVAL_WORK / fewest / 2), 0.0
    for draw in range(most):
        if draw >= fewest and spent > tuning.RIVAL_WORK:
            return
        search = StructureSearch(_with_noise(clean, std, rng), limits, rng)
        fresh = random_mixtures(search.data.slices[: len(terms)], std, limits, rng)
        near, far = (search.run([(start, std)], budget) for start in (own, fresh))
        spent += near.work.operations + far.work.operations
        climb = far if budget.reached(far.work) or _is_as_good(far, near) else near
        yield [term._replace(c=clean.basis @ term.c) for term in terms_of(climb.state)]


def _with_noise(data: Compressed, std: float, rng: np.random.Generator) -> Compressed:
    slices = data.slices + standard_normal(data.slices, rng) * std / (data.slices.itemsize // 8) ** 0.5
    gained = np.vdot(slices, slices).real - np.vdot(data.slices, data.slices).real
    return replace(data, slices=slices, energy=data.energy + gained + std**2 * (data.count - slices.size))


def _is_as_good(climb: Climb, other: Climb) -> bool:
    """By Vuong's test: new noise would change their difference in evidence by about their distance in noise sds."""
    one, two = (np.tensordot(each.state.C.mean, each.state.maps, 1) for each in (climb, other))
    distance = np.linalg.norm(one - two) * other.state.beta**0.5
    return bool(other.score - climb.score < tuning.DECISIVE + tuning.RIVAL_SIGMAS * distance)
