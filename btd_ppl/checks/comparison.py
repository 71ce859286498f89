"""Variational inference against NUTS and SVI, on identified quantities."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from btd_ppl.checks import nuts, svi
from btd_ppl.checks.chains import Sampling
from btd_ppl.checks.conversion import to_arviz
from btd_ppl.checks.entries import grid_entries, largest_r_hat, least_ess, varying
from btd_ppl.checks.problem import Problem
from btd_ppl.checks.subject import Subject, Tolerance
from btd_ppl.checks.verdict import disagreements, sampler_faults, verdict
from btd_ppl.core.text import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ENTRIES = 2000  # of one quantity; a larger one is compared on an even grid
VI_DRAWS = 2000


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """How far the `approximation`, "vi" or "svi", is from the other engines.

    `table` is indexed by (method, quantity). `mean_gap` is the RMS difference of means in that method's
    posterior sds, and `sd_ratio` the approximation's sd over that method's. `r_hat` is the largest and `ess`
    the smallest over the entries. `moments` holds the mean and sd of each compared entry.
    """

    table: pd.DataFrame
    trees: dict[str, xr.DataTree]
    approximation: str
    moments: pd.DataFrame
    tolerances: Mapping[str, Tolerance]
    simpler_fit: str | None = None

    @property
    def converged(self) -> bool:
        return not sampler_faults(self.table)

    @property
    def agrees(self) -> bool:
        """Whether NUTS converged, and the approximation matches it on every quantity."""
        return self.converged and not disagreements(self.table, self.tolerances)

    @property
    def verdict(self) -> str:
        return Summary(verdict(self.table, self.tolerances, self.approximation, self.simpler_fit))

    def plot(self) -> Figure:
        """The approximation's means and sds against those of NUTS, one column for each quantity."""
        from btd_ppl.checks.picture import agreement_figure

        return agreement_figure(self.moments, self.approximation)

    def __repr__(self) -> str:
        return f"{self.table.to_string(float_format='%.3f', na_rep='')}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        return f"{self.table.to_html(float_format='%.3f', na_rep='')}<p>{escape(self.verdict)}</p>"


def compare(
    fit: Any,
    model: Callable[..., None] | None = None,
    *,
    log_likelihood: bool = False,
    predictive: bool = False,
    force: bool = False,
    seed: int = 0,
    progress: bool | None = None,
    **sampling: Any,
) -> Comparison:
    """Check the closed-form posterior against NUTS and SVI. The arguments are as in `run_nuts`.

    An edited `model` has no closed form, so its SVI posterior is checked against NUTS instead.
    """
    settings = Sampling(**sampling)
    groups = {"log_likelihood": log_likelihood, "predictive": predictive}
    with jax.enable_x64(True):
        problem = Problem(fit, model, seed=seed, most_work=math.inf if force else nuts.MOST_WORK)
        trees = {"nuts": nuts.sample(problem, settings, progress, **groups)}
        trees["svi"] = svi.optimise(problem, svi.STEPS, settings.draws, **groups)
    if not problem.edited:
        trees["vi"] = to_arviz(fit, VI_DRAWS, seed=seed, **groups)
    return compare_trees(trees, problem.subject)


def compare_trees(trees: dict[str, xr.DataTree], subject: Subject) -> Comparison:
    approximation = "vi" if "vi" in trees else "svi"
    names = [name for name in subject.quantities if all(name in tree["posterior"] for tree in trees.values())]
    moments, rows = {}, {}
    for name in names:
        draws = {
            method: grid_entries(tree["posterior"].variables[name], MOST_ENTRIES)
            for method, tree in trees.items()
        }
        varies = np.any([varying(x) for x in draws.values()], axis=0)
        if not varies.any():
            continue
        draws = {method: x[..., varies] for method, x in draws.items()}
        for method, x in draws.items():
            moments[method, name] = pd.DataFrame({"mean": x.mean((0, 1)), "sd": x.std((0, 1))})
        for method in (method for method in trees if method != approximation):
            ours, theirs = moments[approximation, name], moments[method, name]
            rows[method, name] = {
                "mean_gap": math.sqrt(
                    (((ours["mean"] - theirs["mean"]) / theirs["sd"]) ** 2).mean(skipna=False)
                ),
                "sd_ratio": (ours["sd"] / theirs["sd"]).mean(skipna=False),
                **_diagnostics(draws[method], trees[method]),
                "seconds": trees[method].attrs["seconds"],
            }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["method", "quantity"])
    table = table.sort_index(level="method", sort_remaining=False, kind="stable")
    frame = pd.concat(moments, names=["method", "quantity", "entry"])
    return Comparison(table, trees, approximation, frame, subject.tolerances, subject.simpler_fit())


def _diagnostics(draws: np.ndarray, tree: xr.DataTree) -> dict[str, float]:
    if "sample_stats" not in tree.children:  # independent draws say nothing about convergence
        return dict.fromkeys(("r_hat", "ess", "divergent"), math.nan)
    divergent = float(tree["sample_stats"]["diverging"].mean())
    return {"r_hat": largest_r_hat(draws), "ess": least_ess(draws), "divergent": divergent}
