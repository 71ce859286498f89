"""The terms' own errors, where what lies beside them is a field plus white noise.

In the field's eigenvectors the terms are still block terms, and field and noise together are independent. So each row's
covariance there is its inverse information or, for terms that were fitted by plain least squares, that fit's sandwich.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from btd_ppl.btd.factors.gaussian import GaussianFactor
from btd_ppl.btd.field.covariance import Kronecker
from btd_ppl.btd.noise.remainder import real_parts
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.solver.climbs import seeded
from btd_ppl.btd.terms.term import Term, terms_of
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.intake import store_of
from btd_ppl.observations.tensor import Tensor, outer
from btd_ppl.observations.weighted import by_entry


def rotated(q: Posterior, covariance: Kronecker, gains: Sequence[np.ndarray], data: Dense) -> Posterior:
    """The terms, with their rows multiplied by the gains, in the field's eigenvectors."""
    axes = list(zip(covariance.axes, gains))
    terms = [
        Term(*(axis.inward((x.T * gain).T, 0) for x, (axis, gain) in zip(term, axes))) for term in terms_of(q)
    ]
    return seeded(terms, data, q.parts)


def rotated_factors(
    q: Posterior, covariance: Kronecker, units: Sequence[np.ndarray], nugget: float, generalised: bool
) -> list[GaussianFactor]:
    """A, B and C over the field's units and in its eigenvectors, with those covariances."""
    variances, inverse = covariance.spectrum.astype(float) + nugget, partial(np.linalg.pinv, hermitian=True)
    blank = by_entry(Dense.of(Tensor(store_of(np.zeros(variances.shape, q.C.mean.dtype)))))

    def grams(q: Posterior, data: Dense) -> list[np.ndarray]:
        maps = data.map_equations(q.C, q.partition)
        equations = maps(q.A, q.B, 0), maps(q.A, q.B, 1), data.vector_equations(q.map_moments)
        return [np.broadcast_to(gram.conj(), (len(target), *gram.shape[1:])) for gram, target in equations]

    whitened = rotated(q, covariance, [1 / unit for unit in units], blank)
    if generalised:
        rows = list(map(inverse, grams(whitened, blank.weighted_by_entry(1 / variances))))
    else:
        breads = (inverse(gram[0]) for gram in grams(q, blank))
        meats = grams(rotated(q, covariance, units, blank), blank.weighted_by_entry(variances))
        rows = [bread @ meat @ bread for bread, meat in zip(breads, meats)]
    rows = [q.parts * cov + 1e-100 * np.eye(cov.shape[1]) for cov in rows]  # a term may be switched off
    return [GaussianFactor(each.mean, cov, each.size) for each, cov in zip(whitened.factors, rows)]


def absorbed(q: Posterior, factors: list[GaussianFactor], draws: int) -> np.ndarray:
    """Cores whose squares add up to what the terms take from the field, by draws of their errors.

    A covariance that is learnt from the residual alone vanishes wherever the terms can fit it, and they then seem
    exact. Adding these makes its estimate restricted maximum likelihood.
    """
    (A, B, C), maps, rng = (factor.mean for factor in factors), q.partition.maps, np.random.default_rng(0)
    changes = zip(*(factor.draw(draws, rng) - factor.mean for factor in factors))
    cores = (outer(maps(dA, B) + maps(A, dB), C) + outer(maps(A, B), dC) for dA, dB, dC in changes)
    return np.concatenate([real_parts(core) for core in cores]).astype(np.float32) / np.float32(draws**0.5)
