"""Variational inference against MCMC and SVI, on identified quantities."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from html import escape
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from btd_ppl.checks import gibbs, nuts, svi
from btd_ppl.checks.chains import Sampling
from btd_ppl.checks.conversion import one_chain, require_data, stock_tree, to_arviz
from btd_ppl.checks.entries import (
    MOST_ENTRIES,
    are_apart,
    grid_entries,
    largest_r_hat,
    least_ess,
    quantity_in,
    varying,
)
from btd_ppl.checks.problem import Problem, is_edited
from btd_ppl.checks.subject import Subject, Tolerance, subject_of
from btd_ppl.checks.verdict import (
    LARGEST_R_HAT,
    LEAST_ESS,
    SAMPLERS,
    Symptoms,
    disagreements,
    sampler_faults,
    sampler_of,
    verdict,
)
from btd_ppl.core.arguments import one_of
from btd_ppl.core.text import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

QUICK_FOR_NUTS = 2e5  # the work up to which it takes well under a minute
VI_DRAWS = 2000


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """How far the `approximation`, "vi" or "svi", is from the other engines.

    `table` is indexed by (method, quantity). `mean_gap` is the RMS difference of means in that method's
    posterior sds, and `sd_ratio` the approximation's sd over that method's. `r_hat` is the largest and `ess`
    the smallest over the entries. `guide_gap` and `guide_sd_ratio` are the first two for the plain mean-field
    guide, if the fit has one. `moments` holds the mean and sd of each compared entry.
    """

    table: pd.DataFrame
    trees: dict[str, xr.DataTree]
    approximation: str
    moments: pd.DataFrame
    tolerances: Mapping[str, Tolerance]
    symptoms: Symptoms = Symptoms()  # noqa: RUF009

    @property
    def sampler(self) -> str:
        """The method that the verdict rests on: "nuts" or "gibbs"."""
        return sampler_of(self.table)

    @property
    def converged(self) -> bool:
        return not sampler_faults(self.table)

    @property
    def agrees(self) -> bool:
        """Whether the sampler converged, and the approximation matches it on every quantity."""
        return self.converged and not disagreements(self.table, self.tolerances)

    @property
    def verdict(self) -> str:
        return Summary(verdict(self.table, self.tolerances, self.approximation, self.symptoms))

    def plot(self) -> Figure:
        """The approximation's means and sds against those of the sampler, one column for each quantity."""
        from btd_ppl.checks.picture import agreement_figure

        return agreement_figure(self.moments, self.approximation, self.sampler)

    def __repr__(self) -> str:
        return f"{self.table.to_string(float_format='%.3f', na_rep='')}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        return f"{self.table.to_html(float_format='%.3f', na_rep='')}<p>{escape(self.verdict)}</p>"


def compare(
    fit: Any,
    model: Callable[..., None] | None = None,
    *,
    sampler: str = "auto",
    log_likelihood: bool = False,
    predictive: bool = False,
    force: bool = False,
    seed: int = 0,
    progress: bool | None = None,
    **sampling: Any,
) -> Comparison:
    """Check the closed-form posterior against MCMC. The other arguments are as in `run_nuts` and `run_gibbs`.

    `sampler` is "nuts", which brings SVI too, or "gibbs". By default it is Gibbs wherever NUTS would be slow.
    An edited `model` has no closed form, so its SVI posterior is checked against NUTS instead.
    """
    one_of("sampler", sampler, ("auto", *SAMPLERS))
    subject, groups = subject_of(fit), {"log_likelihood": log_likelihood, "predictive": predictive}
    require_data(fit)
    edited = is_edited(model, fit.model)
    if edited and sampler == "gibbs":
        raise ValueError('an edited model has no Gibbs sampler; leave out the model, or pass sampler="nuts"')
    if sampler == "gibbs" or (sampler == "auto" and not edited and _prefers_gibbs(subject, sampling)):
        trees = {"gibbs": gibbs.sample(subject, gibbs.Sweeps(**sampling), seed, force, progress, **groups)}
    else:
        settings = Sampling(**sampling)
        with jax.enable_x64(True):
            problem = Problem(fit, model, seed=seed, most_work=math.inf if force else nuts.MOST_WORK)
            trees = {"nuts": nuts.sample(problem, settings, progress, **groups)}
            trees["svi"] = svi.optimise(problem, svi.STEPS, settings.draws, **groups)
    if not edited:
        trees["vi"] = to_arviz(fit, VI_DRAWS, seed=seed, **groups)
        if guide := subject.draw_guide(VI_DRAWS, seed):
            trees["guide"] = stock_tree(subject, lambda _: one_chain(guide), seed)
            trees["guide"].attrs.update(method="guide")
    return compare_trees(trees, subject)


def _prefers_gibbs(subject: Subject, sampling: Mapping[str, Any]) -> bool:
    """An option that only NUTS has asks for NUTS."""
    is_slow = not subject.suits_nuts or subject.work() > QUICK_FOR_NUTS
    return is_slow and set(sampling) <= {each.name for each in fields(gibbs.Sweeps)} and _has_gibbs(subject)


def _has_gibbs(subject: Subject) -> bool:
    try:
        subject.gibbs_chain(np.random.default_rng(0))
    except ValueError:
        return False
    return True


def compare_trees(trees: dict[str, xr.DataTree], subject: Subject) -> Comparison:
    approximation = "vi" if "vi" in trees else "svi"
    moments, rows, apart = {}, {}, []
    for name in subject.quantities:
        if not (draws := _compared_entries(trees, name)):
            continue
        for method, x in draws.items():
            moments[method, name] = pd.DataFrame({"mean": x.mean((0, 1)), "sd": x.std((0, 1))})
        for method in (method for method in trees if method not in (approximation, "guide")):
            theirs = moments[method, name]
            row = dict(zip(("mean_gap", "sd_ratio"), _gap_and_ratio(moments[approximation, name], theirs)))
            if "guide" in trees:
                row |= zip(("guide_gap", "guide_sd_ratio"), _gap_and_ratio(moments["guide", name], theirs))
            row |= _diagnostics(draws[method], trees[method])
            rows[method, name] = row | {"seconds": trees[method].attrs["seconds"]}
            if row["r_hat"] > LARGEST_R_HAT and are_apart(draws[method], LEAST_ESS):
                apart.append(name)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["method", "quantity"])
    table = table.sort_index(level="method", sort_remaining=False, kind="stable")
    frame = pd.concat(moments, names=["method", "quantity", "entry"])
    full_trees = np.mean(
        trees[sampler_of(table)]["sample_stats"].to_dataset().get("reached_max_treedepth", 0)
    )
    has_gibbs = approximation == "vi" and bool(sampler_faults(table)) and _has_gibbs(subject)
    symptoms = Symptoms(float(full_trees), tuple(apart), subject.simpler_fit(), has_gibbs)
    return Comparison(table, trees, approximation, frame, subject.tolerances, symptoms)


def _compared_entries(trees: dict[str, xr.DataTree], name: str) -> dict[str, np.ndarray]:
    """Each method's draws of a quantity. There are none if a tree lacks it, or if it is a constant."""
    draws = {}
    for method, tree in trees.items():
        if (quantity := quantity_in(tree["posterior"].variables, name)) is None:
            return {}
        draws[method] = grid_entries(quantity, MOST_ENTRIES)
    varies = np.any([varying(x) for x in draws.values()], axis=0)
    return {method: x[..., varies] for method, x in draws.items()} if varies.any() else {}


def _gap_and_ratio(ours: pd.DataFrame, theirs: pd.DataFrame) -> tuple[float, float]:
    gaps = (ours["mean"] - theirs["mean"]) / theirs["sd"]
    return math.sqrt((gaps**2).mean(skipna=False)), (ours["sd"] / theirs["sd"]).mean(skipna=False)


def _diagnostics(draws: np.ndarray, tree: xr.DataTree) -> dict[str, float]:
    if "sample_stats" not in tree.children:  # independent draws say nothing about convergence
        return dict.fromkeys(("r_hat", "ess", "divergent"), math.nan)
    divergent = float(tree["sample_stats"]["diverging"].mean())
    return {"r_hat": largest_r_hat(draws), "ess": least_ess(draws), "divergent": divergent}
