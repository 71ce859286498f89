"""Starting from an earlier fit."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from btd_ppl.btd.noise import NoiseModel
from btd_ppl.btd.options import Options
from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.terms.term import Term, nonempty
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.errors import Errors


class Warm(NamedTuple):
    """Its terms and, if the same fit is to go on, its noise, at the scale that the data has been given."""

    terms: list[Term]
    noise: NoiseModel | None = None
    variance: float = 1.0

    @classmethod
    def of(cls, init: Any, data: Dense, options: Options) -> Self:
        """Only the maps carry over to other slices."""
        if init.maps.shape[1:] != data.shape[:2]:
            raise ValueError(
                f"init has maps of shape {init.maps.shape[1:]}, but the data's are {data.shape[:2]}; "
                f"init was fitted with vector_mode={init.vector_mode}"
            )
        if np.iscomplexobj(init.C) and data.dtype is not np.complex128:
            raise ValueError("init is a fit of complex data, but the data is real")
        limits, root, C = options.limits(data.shape), init.scale**0.5, init.C
        if len(C) != data.shape[2] and init.n_terms:
            maps = init.maps / init.scale
            C = data.tensor.contract(maps) @ np.linalg.pinv(np.tensordot(maps, maps.conj(), ((1, 2), (1, 2))))
        terms = [Term(A / root, B / root, c).cut(limits.max_rank) for A, B, c in zip(init.A, init.B, C.T)]
        return cls(nonempty(t.cut(np.count_nonzero(t.strengths > 1e-12)) for t in terms[: limits.max_terms]))

    def resuming(self, init: Any, data: Dense) -> Self:
        q = revived(init.posterior.q, data)
        return self._replace(noise=q.noise, variance=q.parts / q.beta)

    def cropped(self, kept: list[np.ndarray]) -> Self:
        terms = [Term(*(factor[rows] for factor, rows in zip(term, kept))) for term in self.terms]
        noise = self.noise and self.noise.each(
            lambda piece: piece.taken([np.flatnonzero(rows) for rows in kept])
        )
        return self._replace(terms=terms, noise=noise)


def revived(q: Posterior, data: Dense) -> Posterior:
    """A saved noise lacks what only sweeps read, which one update brings back."""
    seen = q.noise.observe(q.noise.view(data))
    errors = Errors(seen, q.map_moments, q.C, seen.vector_equations(q.map_moments))
    return replace(q, noise=q.noise.updated(errors, q.beta, True)[0])


def is_candidate(init: Any, options: Options, shape: tuple[int, ...]) -> bool:
    """Whether a fit under these options could have ended where `init` did."""
    limits, noise, ranks = options.limits(shape), options.noise, init.ranks
    is_named = not noise.is_open and noise.asked == init.noise.replace("gaussian", "")
    return (
        (init.priors, init.nonnegative) == (options.priors, options.nonnegative)
        and (is_named or noise.asked == init._asked)
        and noise.agrees_with(init.posterior.q.noise, init.scale)
        and limits.min_terms <= len(ranks) <= limits.max_terms
        and max(ranks, default=0) <= limits.max_rank
        and sorted(options.ranks or ranks) == sorted(ranks)
    )
