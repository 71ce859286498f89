"""Stochastic variational inference on the declared model."""

import math
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import xarray as xr

from btd_ppl.checks.descent import descent
from btd_ppl.checks.problem import Problem
from btd_ppl.core.arguments import one_of, whole_number

MOST_WORK = 1e9
STEPS = 3000


def run_svi(
    fit: Any,
    model: Callable[..., None] | None = None,
    *,
    start: str = "fit",
    steps: int = STEPS,
    draws: int = 1000,
    log_likelihood: bool = False,
    predictive: bool = False,
    force: bool = False,
    seed: int = 0,
) -> xr.DataTree:
    """Fit a Gaussian guide by NumPyro's SVI, in the coordinates that NUTS uses, and draw one chain from it.

    `start="cold"` takes only the ranks from `fit`, and keeps the best of several random starts.
    The tree's `optimisation` group holds the loss at each step. The other arguments are as in `run_nuts`.
    """
    one_of("start", start, ("fit", "cold"))
    steps, draws = whole_number("steps", steps), whole_number("draws", draws)
    with jax.enable_x64(True):
        problem = Problem(
            fit, model, seed=seed, most_work=math.inf if force else MOST_WORK, cold=start == "cold"
        )
        return optimise(problem, steps, draws, log_likelihood=log_likelihood, predictive=predictive)


def optimise(problem: Problem, steps: int, draws: int, **groups: bool) -> xr.DataTree:
    began = time.perf_counter()
    target = problem.target
    guide = descent(target.potential, steps, rate=0.05, first_std=0.5)(np.zeros(target.size), problem.seed)
    noise = np.random.default_rng(problem.seed).standard_normal((1, draws, target.size))
    tree = problem.tree(problem.draws(guide.mean + guide.std * noise), "svi", **groups)
    tree["optimisation"] = xr.Dataset({"loss": ("step", guide.losses)})
    tree.attrs["seconds"] = time.perf_counter() - began
    return tree
