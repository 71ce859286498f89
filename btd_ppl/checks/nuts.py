"""The No-U-Turn sampler on the declared model."""

import math
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import xarray as xr

from btd_ppl.checks.chains import Chains, Sampling
from btd_ppl.checks.conversion import SAMPLE_DIMS
from btd_ppl.checks.entries import mixes_slowly
from btd_ppl.checks.problem import Problem
from btd_ppl.checks.subject import Arrays
from btd_ppl.checks.verdict import MOST_DIVERGENT
from btd_ppl.core.progress import progress_line

MOST_WORK = 1e7
ENOUGH_ESS = 0.15  # of the draws kept
WATCHED_ENTRIES = 64  # of each quantity
# Chains are run on only within a total of work, about two minutes of one core. Each step has an overhead too.
BUDGET, STEP_OVERHEAD = 3e11, 2e5


def run_nuts(
    fit: Any,
    model: Callable[..., None] | None = None,
    *,
    spare_columns: int = 0,
    log_likelihood: bool = False,
    predictive: bool = False,
    force: bool = False,
    seed: int = 0,
    progress: bool | None = None,
    **sampling: Any,
) -> xr.DataTree:
    """Sample the fit's model, or an edited copy given as `model`, starting from the closed-form posterior.

    `spare_columns` adds that many columns to each term, to show whether NUTS switches them off too.
    `log_likelihood` and `predictive` add the groups that LOO and predictive checks need. `force` lifts the
    limit on size. `sampling` may set chains, draws, warmup, target_accept, max_tree_depth and max_thinning.
    """
    settings = Sampling(**sampling)
    with jax.enable_x64(True):
        most_work = math.inf if force else MOST_WORK
        problem = Problem(fit, model, seed=seed, most_work=most_work, spare_columns=spare_columns)
        return sample(problem, settings, progress, log_likelihood=log_likelihood, predictive=predictive)


def sample(problem: Problem, settings: Sampling, progress: bool | None, **groups: bool) -> xr.DataTree:
    began = time.perf_counter()
    with progress_line("NUTS", progress, " draws"):
        chains = Chains(problem.target, settings, problem.seed)
        draws, records, thinning = _run_until_healthy(chains, problem, settings)
    tree = problem.tree(draws, "nuts", **groups)
    del records["point"]
    records["tree_depth"] = np.log2(records["n_steps"]).astype(int) + 1
    records["reached_max_treedepth"] = records["n_steps"] == 2**settings.max_tree_depth - 1
    index = {dim: tree["posterior"][dim] for dim in SAMPLE_DIMS}
    tree["sample_stats"] = xr.Dataset({name: (SAMPLE_DIMS, value) for name, value in records.items()}, index)
    tree.attrs.update(thinning=thinning, seconds=time.perf_counter() - began)
    return tree


def _run_until_healthy(chains: Chains, problem: Problem, settings: Sampling) -> tuple[Arrays, Arrays, int]:
    """Halve the step while draws diverge, and double the length while they mix slowly, as far as is affordable.

    A column near the noise floor, say, switches on and off only every hundred draws or so.
    """
    records = chains.run(settings.draws, 1, "sampling")
    draws, thinning = problem.draws(records["point"]), 1
    for _ in range(int(math.log2(settings.max_thinning))):
        cost = thinning * records["n_steps"].sum() * (problem.subject.work() + STEP_OVERHEAD)
        if 2 * cost > BUDGET:
            break
        if records["diverging"].mean() > MOST_DIVERGENT / 2:
            chains.scale_step(0.5)
            records = chains.run(settings.draws, thinning, "diverging, so again with smaller steps")
        elif mixes_slowly(
            problem.subject, draws, ENOUGH_ESS * settings.chains * settings.draws, WATCHED_ENTRIES
        ):
            more = chains.run(settings.draws, thinning, f"mixing slowly, so {2 * thinning} times as long")
            records = {name: np.concatenate([records[name], more[name]], axis=1)[:, 1::2] for name in records}
            thinning *= 2
        else:
            break
        draws = problem.draws(records["point"])
    return draws, records, thinning
