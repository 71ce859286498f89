"""Split-half and multi-start analysis: whether other data, or other starts, give the same terms."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from btd_ppl.btd.fit import fit_btd
from btd_ppl.btd.result.fit import BTDFit
from btd_ppl.btd.terms.term import Term
from btd_ppl.core import tuning
from btd_ppl.core.arguments import one_of, whole_number
from btd_ppl.core.text import Summary, counted

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Refit = Callable[..., BTDFit]


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """`table` has each term's congruence in each trial. That of a start which ended at a worse optimum is NaN."""

    table: pd.DataFrame
    fits: dict[tuple[str, int], tuple[BTDFit, ...]] = field(repr=False)  # by the table's index

    @property
    def stable(self) -> tuple[bool, ...]:
        """For each term, whether every trial found it again."""
        return tuple(map(bool, self.table.min() >= tuning.SAME_TERM))

    @property
    def verdict(self) -> str:
        least, stuck = self.table.groupby("kind").min(), int(self.table.isna().all(axis=1).sum())
        reasons = {
            "halves": "differ between halves of the data",
            "start": "differ between starts that fit alike",
        }
        lines = [
            f"Not stable, as they {reasons[str(kind)]}: term {', '.join(map(str, row.index[row < tuning.SAME_TERM]))}."
            for kind, row in least.iterrows()
            if (row < tuning.SAME_TERM).any()
        ] or [f"Every term is stable: the least congruence is {least.min(axis=None):.3f}."]
        if stuck:
            lines.append(f"{counted(stuck, 'start')} ended at a worse optimum, and did not count.")
        return Summary("\n".join(lines))

    def plot(self) -> Figure:
        from btd_ppl.plots.congruence import congruence_figure
        from btd_ppl.plots.drawing import house_style

        with house_style():
            return congruence_figure(self.table, tuning.SAME_TERM)

    def __repr__(self) -> str:
        return f"{self.table.to_string(float_format='%.3f', na_rep='')}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        return f"{self.table.to_html(float_format='%.3f', na_rep='')}<p>{escape(self.verdict)}</p>"


def check_stability(
    fit: BTDFit, *, splits: int = 2, starts: int = 6, split: str = "entries", seed: int = 0, **options: Any
) -> Stability:
    """Refit the same ranks to random halves of the data, and from random mixtures of the terms.

    Args:
        fit: A result of `fit_btd`, with its data.
        splits: How often to halve the data. Each costs two fits.
        starts: How many other starts to try.
        split: "entries" compares whole terms. "slices" halves the vector mode, as for samples, and compares the maps.
        seed: Seeds the halves and the starts.
        options: Of `fit_btd`, in the place of the fit's own. A known `sigma` must be given again.
    """
    import pandas as pd

    if not isinstance(fit, BTDFit):
        raise TypeError(f"check_stability needs the result of fit_btd, got {type(fit).__name__}")
    if not fit.n_terms:
        raise ValueError("this fit has no terms, so there is nothing to find again")
    if "sigma" in fit.noise and "noise" not in options:
        raise ValueError("this fit had known uncertainties; give them again, as noise=Noise(sigma=...)")
    one_of("split", split, ("entries", "slices"))
    if split == "slices" and len(fit.C) < 2 * fit.n_terms:
        raise ValueError(
            f"half of {len(fit.C)} slices cannot separate {fit.n_terms} terms; split the entries"
        )
    splits, starts = whole_number("splits", splits), whole_number("starts", starts, least=0)
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    fit._require_room(tuning.WEIGHTED_COPIES, "A stability check")
    data = fit._in_user_order(fit._store.part())
    own = {name: getattr(fit, name) for name in ("ranks", "vector_mode", "noise", "nonnegative", "priors")}
    refit: Refit = partial(fit_btd, **own | options)
    rows, fits = {}, dict[tuple[str, int], tuple[BTDFit, ...]]()
    for trial in range(splits):
        half = _half(fit, split, rng)
        one, other = fits["halves", trial] = tuple(
            refit(np.where(kept, data, np.nan)) for kept in (half, ~half)
        )
        rows["halves", trial] = _congruences(fit, one, other, whole=split == "entries")
    for trial, (other, counts) in enumerate(_restarts(fit, data, refit, starts, rng)):
        fits["start", trial] = (other,)
        rows["start", trial] = _congruences(fit, fit, other) if counts else np.full(fit.n_terms, np.nan)
    index = pd.MultiIndex.from_tuples(list(rows), names=["kind", "trial"])
    return Stability(pd.DataFrame(list(rows.values()), index).rename_axis(columns="term"), fits)


def _half(fit: BTDFit, split: str, rng: np.random.Generator) -> np.ndarray:
    shape = fit._shape if split == "entries" else (1, 1, len(fit.C))
    return fit._in_user_order(rng.permutation(np.arange(np.prod(shape)) % 2 == 0).reshape(shape))


def _restarts(
    fit: BTDFit, data: np.ndarray, refit: Refit, starts: int, rng: np.random.Generator
) -> Iterator[tuple[BTDFit, bool]]:
    """Each, and whether it fits as well as a start from the fit's own terms does, by Vuong's test.

    Beside a remainder the path would lead every start to one place, so the terms alone are fitted, by least squares.
    """
    redundancy = 1.0
    if remainder := fit.posterior.remainder:
        spectrum = remainder.covariance.spectrum.astype(float)
        redundancy = np.mean(spectrum**2) / spectrum.mean() ** 2  # entries for each independent one
        data = fit._in_user_units(fit._entries(terms_only=False).total())
        refit = partial(refit, noise="gaussian")
    turns = [np.eye(fit.n_terms), *np.linalg.qr(rng.standard_normal((starts, fit.n_terms, fit.n_terms))).Q]
    fits = (refit(data, init=_mixed(fit, turn)) for turn in turns if starts)
    near = next(fits, fit)
    variance = near._in_user_order(near.posterior.noise_variance) * near.scale**2

    def losses(each: BTDFit) -> np.ndarray:
        return np.nan_to_num(abs(data - each.reconstruct()) ** 2 / variance).clip(0, tuning.WORST_MISS**2) / 2

    for far in fits:
        excess = (losses(far) - losses(near)) / redundancy
        doubt = np.linalg.norm(excess) * redundancy**0.5
        yield far, bool(excess.sum() < tuning.DECISIVE + tuning.RIVAL_SIGMAS * doubt)


def _mixed(fit: BTDFit, turn: np.ndarray) -> BTDFit:
    """A start with the same ranks, whose maps are cut from mixtures of the fit's."""
    sizes = np.linalg.norm(fit.maps, axis=(1, 2)).clip(1e-100 * fit.scale)
    maps, vectors = np.tensordot(turn / sizes, fit.maps, 1), fit.C * sizes / fit.scale @ turn.T
    terms = [Term.of(matrix, c).cut(rank) for matrix, c, rank in zip(maps, vectors.T, fit.ranks)]
    A, B, C = (np.column_stack(factor) for factor in zip(*terms))
    return replace(fit, estimate=replace(fit.estimate, A=A, B=B, C=C), _fingerprint=None)


def _congruences(fit: BTDFit, one: BTDFit, other: BTDFit, whole: bool = True) -> np.ndarray:
    """Between the terms of two fits that are matched with each of the first fit's."""
    from scipy.optimize import linear_sum_assignment

    def cosines(left: BTDFit, right: BTDFit) -> np.ndarray:
        ours, theirs = (each.maps.reshape(each.n_terms, -1) / fit.scale for each in (left, right))
        lengths = np.outer(*(np.linalg.norm(each, axis=1) for each in (ours, theirs))).clip(1e-200)
        alike = ours.conj() @ theirs.T / lengths
        return (alike * (left.C.conj().T @ right.C)).real.clip(0) if whole else abs(alike)

    first, second = (linear_sum_assignment(cosines(fit, each), maximize=True)[1] for each in (one, other))
    return cosines(one, other)[first, second]
