"""The options of `fit_btd`, checked against the data and each other."""

import math
from dataclasses import dataclass, field
from typing import Any

from btd_ppl.btd.factors import BY_OPTION, Families
from btd_ppl.btd.noise.request import Noise
from btd_ppl.btd.priors import VAGUE, BTDPriors
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.core import tuning
from btd_ppl.core.arguments import one_of, positive_number, whole_number, whole_numbers
from btd_ppl.core.ascent import Work


@dataclass(frozen=True)
class Options:
    ranks: Any = None
    n_terms: Any = None
    max_terms: Any = None
    max_rank: Any = None
    noise: Noise = field(default_factory=Noise)
    nonnegative: bool | str = False
    priors: BTDPriors = VAGUE
    strategy: str = "auto"
    max_iter: Any = None
    tol: float = 1e-4
    starts: int = 1

    def __post_init__(self) -> None:
        one_of("nonnegative", self.nonnegative, tuple(BY_OPTION))
        one_of("strategy", self.strategy, ("auto", "paper"))
        positive_number("tol", self.tol)
        if not isinstance(self.priors, BTDPriors):
            raise TypeError(f"priors must be a BTDPriors, got {type(self.priors).__name__}")
        for name in ("n_terms", "max_terms", "max_rank", "max_iter"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name)))
        if self.ranks is not None:
            object.__setattr__(self, "ranks", whole_numbers("ranks", self.ranks))
            if not self.ranks:
                raise ValueError("ranks must have at least one entry; leave it out to have them found")
            if self.n_terms not in (None, len(self.ranks)):
                raise ValueError(
                    f"ranks={self.ranks} has {len(self.ranks)} terms, but n_terms={self.n_terms}"
                )
            if self.max_rank and max(self.ranks) > self.max_rank:
                raise ValueError(f"ranks={self.ranks} exceeds max_rank={self.max_rank}")
            object.__setattr__(self, "n_terms", len(self.ranks))
        if self.n_terms and self.max_terms and self.n_terms > self.max_terms:
            raise ValueError(f"{self.n_terms} terms were asked for, but max_terms={self.max_terms}")
        if self.nonnegative and self.strategy == "paper":
            raise ValueError('nonnegative needs strategy="auto": the paper has no such constraint')
        if whole_number("starts", self.starts) > 1 and self.strategy != "paper":
            raise ValueError(
                'starts needs strategy="paper"; for the default, check_stability tries other starts'
            )
        if self.strategy == "paper" and self.noise.has_remainder:
            raise ValueError('a remainder needs strategy="auto": the paper has none')

    @property
    def families(self) -> Families:
        return BY_OPTION[self.nonnegative]

    @property
    def budget(self) -> Work:
        return Work(self.max_iter or math.inf, math.inf)

    def limits(self, shape: tuple[int, ...]) -> Limits:
        """Caps are clipped to what the shape can hold; fixed values that it cannot hold are refused."""
        I, J, K = shape
        side, most_terms = min(I, J), min(I * J, I * K, J * K)
        if self.ranks and max(self.ranks) > side:
            raise ValueError(f"ranks={self.ranks} cannot fit: a {I} x {J} map has rank at most {side}")
        if self.n_terms and self.n_terms > most_terms:
            raise ValueError(
                f"{self.n_terms} terms cannot fit: shape {shape} never needs more than {most_terms}"
            )
        columns = sum(self.ranks or ()) or self.n_terms or 0
        if columns > tuning.MOST_COLUMNS:
            raise ValueError(
                f"the ranks add up to at least {columns}, and the limit is {tuning.MOST_COLUMNS}"
            )
        max_terms = (
            min(self.max_terms or tuning.MOST_TERMS, most_terms) if self.n_terms is None else self.n_terms
        )
        max_rank = max(self.ranks) if self.ranks else min(self.max_rank or side, side)
        return Limits(max_terms, max_rank, tuning.MOST_COLUMNS, self.n_terms or 0)
