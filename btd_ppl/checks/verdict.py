"""What a comparison's table means, in plain words."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from btd_ppl.checks.subject import Tolerance

# R-hat is the largest over thousands of entries, so it is allowed more than the 1.01 usual for one.
LARGEST_R_HAT = 1.05
LEAST_ESS = 100
MOST_DIVERGENT = 0.01
MOST_FULL_TREES = 0.2  # a few trees at full depth cost nothing
SAMPLERS = {"nuts": "NUTS", "gibbs": "Gibbs sampling"}


@dataclass(frozen=True)
class Symptoms:
    """What the table does not show of why chains might not converge, and what else there is to try."""

    full_trees: float = 0  # the share of NUTS's trees that were cut at the largest depth
    apart: tuple[str, ...] = ()  # the quantities in which each chain mixes, but around a value of its own
    simpler_fit: str | None = None
    has_gibbs: bool = False


def sampler_of(table: pd.DataFrame) -> str:
    return next(name for name in SAMPLERS if name in table.index.unique("method"))


def sampler_faults(table: pd.DataFrame) -> list[str]:
    rows = table.loc[sampler_of(table)]
    if rows["r_hat"].isna().any():
        return ["R-hat needs at least two chains that move"]
    r_hat, ess, divergent = rows["r_hat"], rows["ess"], rows["divergent"].max()
    checks = {
        f"R-hat reaches {r_hat.max():.3f} for {r_hat.idxmax()}": r_hat.max() <= LARGEST_R_HAT,
        f"the effective sample size falls to {ess.min():.0f} for {ess.idxmin()}": ess.min() >= LEAST_ESS,
        f"{divergent:.1%} of draws diverged": divergent <= MOST_DIVERGENT,
    }
    return [fault for fault, passed in checks.items() if not passed]


def disagreements(table: pd.DataFrame, tolerances: Mapping[str, Tolerance]) -> list[str]:
    rows = table.loc[sampler_of(table)][["mean_gap", "sd_ratio"]].itertuples()
    return [fault for row in rows for fault in tolerances.get(row[0], Tolerance()).faults(*row)]


def advice(table: pd.DataFrame, symptoms: Symptoms) -> str:
    """The likeliest cause of a failure to converge, and what to try against it."""
    rows = table.loc[sampler := sampler_of(table)]
    slow = rows.index[(rows["r_hat"] > LARGEST_R_HAT) | (rows["ess"] < LEAST_ESS)]
    if rows["divergent"].max() > MOST_DIVERGENT:
        cause, remedy = "Its steps are too long for the posterior's curvature", "target_accept=0.95"
    elif not len(slow):
        return "Try chains=4."
    elif symptoms.full_trees > MOST_FULL_TREES:
        cause = f"{symptoms.full_trees:.0%} of its trees were cut at the largest tree depth"
        remedy = "a larger max_tree_depth"
    elif symptoms.apart:
        cause = f"The chains sit in different modes of {' and '.join(symptoms.apart)}, so more draws will not help"
        remedy = "reading each chain as a rival answer"
    else:
        cause = f"The chains move slowly in {' and '.join(slow)}" + " alone" * (len(slow) < len(rows))
        remedy = "more draws"
    remedies = [remedy]
    if sampler == "nuts" and symptoms.has_gibbs:
        remedies.append('sampler="gibbs"')
    if symptoms.simpler_fit and len(slow):
        remedies.append(f"checking a fit with {symptoms.simpler_fit}")
    return f"{cause}. Try {', or '.join(remedies)}."


def verdict(
    table: pd.DataFrame, tolerances: Mapping[str, Tolerance], approximation: str, symptoms: Symptoms
) -> str:
    who = "The closed-form fit" if approximation == "vi" else "SVI on the edited model"
    judge = SAMPLERS[sampler := sampler_of(table)]
    if faults := sampler_faults(table):
        return f"No verdict, because {judge} did not converge: {'; '.join(faults)}. {advice(table, symptoms)}"
    if found := disagreements(table, tolerances):
        return (
            f'{who} differs from {judge}: {"; ".join(found)}. For these, use the draws in trees["{sampler}"].'
        )
    name, row = next(table.loc[sampler].iterrows())
    allowed = disagreements(table, {})
    return (
        f"{who} agrees with {judge}: {name} is {row['mean_gap']:.2f} posterior sds away, with error bars "
        f"{row['sd_ratio']:.2f} times as wide."
        + (f" As is usual for mean-field, {' and '.join(allowed)}." if allowed else "")
    )
