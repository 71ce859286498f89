"""The probabilities of a fit's ranks and of their neighbours."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from btd_ppl.btd.result.evidence.nearby import Evidence
from btd_ppl.btd.result.evidence.plateau import along_path
from btd_ppl.btd.result.evidence.rivals import Rivals, climbed, in_order, posterior_tables
from btd_ppl.btd.result.evidence.whitened import StandIn, stand_in
from btd_ppl.core.evidence.structures import Ranks, Structures, listed, neighbours, normalised
from btd_ppl.core.noise_edge import noise_edge
from btd_ppl.core.threads import one_blas_thread

if TYPE_CHECKING:
    from btd_ppl.btd.result.fit import BTDFit

MISFIT_POWERS = (1, 0.63, 0.4, 0.25, 0.16, 0.1)  # a remainder's covariance may understate misfit tenfold


class Rejected(NamedTuple):
    """The nearest column or term that a fit lacks."""

    size: float  # as a share of what noise seldom exceeds
    probability: float | None  # that there is one, if the evidence alone can say


def structures_of(fit: BTDFit) -> Structures:
    with one_blas_thread():
        data, terms, offset, power = _stand_in(fit)
        rivals, chances = Rivals.of(terms, data), defaultdict[Ranks, float](float)
        powers = power * np.array(MISFIT_POWERS) if fit.posterior.remainder else [power]
        for each in powers:
            for ranks, chance in normalised(rivals.scores(each)).items():
                chances[ranks] += chance / len(powers)
        log_evidence = float(offset + rivals.own.log_evidence)
    weighed = along_path(fit.path(), chances) if fit.posterior.remainder else chances
    named, own = listed(weighed, neighbours(rivals.own.ranks, in_order)), in_order(rivals.own.ranks)
    return Structures({fit.ranks if ranks == own else ranks: p for ranks, p in named.items()}, log_evidence)


def rejected_of(fit: BTDFit) -> list[Rejected | None]:
    """Each term's nearest rejected column, or None if it has no room for one, and then the nearest rejected term."""
    with one_blas_thread():
        data, terms, _, power = _stand_in(fit)
        own = Evidence.of(climbed(terms, data), data)
        (I, J, K), tables = own.shape, posterior_tables(own, power)[1]

    def nearest(r: int) -> Rejected | None:
        if r == len(own.ranks) or (rank := own.ranks[r]) >= min(I, J):
            return None
        edge = noise_edge(I - rank, J - rank) + (not rank) * math.sqrt(K)  # a new vector fits the noise too
        chance = sum(p for each, p in normalised(tables[r]).items() if each > rank)
        return Rejected(float(own.values[r, rank] / edge), None if fit.posterior.remainder else chance)

    return [nearest(r) for r in (*np.argsort(own.order), len(own.order))]


def _stand_in(fit: BTDFit) -> StandIn:
    """The data is read where it lies."""
    store, data = fit._observed(on_host=False)
    with store.double_precision():
        return stand_in(fit.posterior.q, data, fit.scale)
