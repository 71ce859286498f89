"""Priors on one factor matrix, a file for each."""

from btd_ppl.btd.factors.factor import Factor
from btd_ppl.btd.factors.gaussian import GaussianFactor
from btd_ppl.btd.factors.nonnegative import NonNegativeFactor

Families = tuple[type[Factor], ...]

FAMILIES: Families = (GaussianFactor, NonNegativeFactor)
# The priors on A, B and C for each value of `nonnegative`.
BY_OPTION: dict[bool | str, Families] = {
    False: (GaussianFactor,) * 3,
    True: (NonNegativeFactor,) * 3,
    "C": (GaussianFactor, GaussianFactor, NonNegativeFactor),
}
