"""From a fit and a model to a target for the engines, and from their points back to an ArviZ tree."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from btd_ppl.checks.conversion import require_data, tree_of
from btd_ppl.checks.declared import Declared
from btd_ppl.checks.descent import descent
from btd_ppl.checks.subject import Arrays, subject_of
from btd_ppl.checks.target import Packing, Target
from btd_ppl.core.arguments import whole_number

SETTLING_STEPS = 3000
COLD_STARTS = 8
START_DRAWS = 200


class Problem:
    """What one call of `run_nuts`, `run_svi` or `compare` works on. Use it inside `jax.enable_x64`."""

    def __init__(
        self,
        fit: Any,
        model: Callable[..., None] | None,
        *,
        seed: int,
        most_work: float,
        spare_columns: int = 0,
        cold: bool = False,
    ) -> None:
        self.seed, self.cold = whole_number("seed", seed, least=0), cold
        self.subject = subject_of(fit)
        if whole_number("spare_columns", spare_columns, least=0):
            self.subject = self.subject.with_spare_columns(spare_columns)
        require_data(fit)
        if (work := self.subject.work()) > most_work:
            raise ValueError(
                f"data of shape {fit.labels.shape} at these ranks is {work / most_work:.1f} times too large to "
                "check in minutes; fit and check a crop of it, or pass force=True and wait"
            )
        stock = fit.model
        self.edited = is_edited(model, stock)
        self.at_home = not (self.edited or spare_columns or cold)
        self.declared = Declared(model if model and self.edited else stock.func, self.subject.keywords())
        for name in self.subject.needs:
            if name not in self.declared.sites:
                raise ValueError(
                    f"the model has no site {name!r}; keep that name, or record its new form with "
                    f"numpyro.deterministic({name!r}, ...)"
                )

    @cached_property
    def target(self) -> Target:
        request = START_DRAWS, self.seed, list(self.declared.sites)
        draws = self.subject.draw_guide(*request) or self.subject.draw(*request)
        for name in self.subject.needs:
            if name in draws and (shape := self.declared.sites[name].shape) != draws[name].shape[1:]:
                raise ValueError(f"site {name!r} must have the shape {draws[name].shape[1:]}, got {shape}")
        start = self.declared.unconstrain({} if self.cold else {k: v.mean(0) for k, v in draws.items()})
        if self.at_home:
            spread = {name: value.std(0) for name, value in draws.items()}
        else:
            start, spread = self._settle(start)
        return Target(self.declared, self.subject.reparameterisation(start, spread, self.declared.sites))

    def draws(self, points: np.ndarray) -> Arrays:
        """The sites at `points` of the target, whose axes are chain, draw and coordinate."""
        sites = self.declared.sites
        # A deterministic site is kept if it is no larger than the parameters, which the signal is not.
        small = [
            name
            for name in self.declared.names("deterministic")
            if name in self.subject.needs or math.prod(sites[name].shape) <= self.target.size
        ]
        draws = self.target.draws(points, self.declared.names("latent") + small)
        if self.edited:
            return self.subject.revise(draws, self._evaluate)
        return self.subject.completed(draws, math.prod(points.shape[:2]))

    def tree(self, draws: Arrays, method: str, **groups: bool) -> xr.DataTree:
        tree = tree_of(self.subject, draws, self.declared, self.seed, **groups)
        tree.attrs.update(method=method, model="edited" if self.edited else "stock")
        return tree

    def _evaluate(self, name: str, draws: Arrays) -> np.ndarray | None:
        if name not in self.declared.sites:
            return None
        return self.declared.at_draws(lambda trace, _: trace[name]["value"], draws)

    def _settle(self, start: Arrays) -> tuple[Arrays, Arrays]:
        """Move to this model's own posterior by plain mean-field SVI. Unknown values start at random."""
        packing, rng = Packing(start), np.random.default_rng(self.seed)
        known = packing.pack(start)
        descend = descent(lambda x: self.declared.potential(packing.unpack(x)), SETTLING_STEPS, 0.03, 0.01)
        new = np.isnan(known)
        firsts: Any = np.where(new, rng.normal(0, 0.3, (COLD_STARTS if self.cold else 1, len(known))), known)
        if new.any() and not new.all():  # the new sites adapt first, so that they cannot drag the others away
            firsts = [descend(firsts[0], self.seed, ~new).mean]
        best = min((descend(first, self.seed) for first in firsts), key=lambda guide: guide.loss)
        if best.loss == np.inf:
            self.declared.refuse_start(packing.unpack(best.mean))
        return packing.unpack(best.mean), packing.unpack(best.std)


def is_edited(model: Callable[..., None] | None, stock: partial[None]) -> bool:
    """Whether `model` is other than the fit's own function, bare or with the same arguments bound."""

    def same(ours: Any, theirs: Any) -> bool:
        if isinstance(ours, tuple) and isinstance(theirs, tuple):
            return len(ours) == len(theirs) and all(map(same, ours, theirs))
        return np.array_equal(ours, theirs, equal_nan=isinstance(ours, np.ndarray))

    bound = partial(model) if callable(model) else None
    return model is not None and not (
        bound is not None
        and bound.func is stock.func
        and all(
            name in stock.keywords and same(stock.keywords[name], x) for name, x in bound.keywords.items()
        )
    )
