"""From the evidence for each rank of each term, or of each mode, to the probabilities of whole structures."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

Ranks = tuple[int, ...]
Scores = dict[Ranks, float]  # logs of unnormalised probabilities

BEAM = (
    2000  # combinations kept at each step, which hold all the probability unless a dozen ranks are in doubt
)
NOISE_ODDS = (
    3.0  # a priori, of noise alone against one term: as much as for the first few numbers of terms together
)
UNLISTED = 1e-3  # of the probability may go with structures that are left out, to keep the list short


@dataclass(frozen=True)
class Structures:
    probabilities: dict[Ranks, float]
    log_evidence: float


def rank_log_prior(rank: int, most: int) -> float:
    """In proportion to 1 / rank, so that no scale is preferred. Rank 0, which is absence, has a weight of one."""
    return -math.log(rank * (1 / np.arange(1, most + 1)).sum()) if rank else 0.0


def combined(
    tables: Iterable[Mapping[int, float]], own: Ranks, name: Callable[[Ranks], Ranks] = tuple
) -> Scores:
    """The likeliest choices of a rank from each table, and all within one step of `own`. Those of one `name` add."""
    scores: Scores = {(): 0.0}
    for place, table in enumerate(tables):
        longer: Scores = {}
        for ranks, score in scores.items():
            for rank, gain in table.items():
                key = name((*ranks, rank))
                longer[key] = np.logaddexp(longer[key], score + gain) if key in longer else score + gain
        near = neighbours(own[: place + 1], name)
        likeliest = sorted(longer, key=longer.__getitem__, reverse=True)[:BEAM]
        scores = {key: longer[key] for key in (*likeliest, *(near & longer.keys()))}
    return scores


def listed(chances: Mapping[Ranks, float], always: Collection[Ranks]) -> dict[Ranks, float]:
    """Likeliest first, without the long tail, and summing to one."""
    kept, total = {}, 0.0
    for ranks in sorted(chances, key=lambda ranks: (-chances[ranks], ranks)):
        if total < 1 - UNLISTED or ranks in always:
            kept[ranks] = chances[ranks]
            total += chances[ranks]
    return {ranks: float(chance / total) for ranks, chance in kept.items()}


def neighbours(own: Ranks, name: Callable[[Ranks], Ranks] = tuple) -> set[Ranks]:
    """`own`, and the same with any one rank higher or lower by one."""
    steps = ((*own[:n], rank + step, *own[n + 1 :]) for n, rank in enumerate(own) for step in (-1, 1))
    return {name(own), *map(name, steps)}


def normalised(scores: Mapping) -> dict:
    logs = np.array(list(scores.values()))
    chances = np.exp(logs - logs.max())
    return dict(zip(scores, (chances / chances.sum()).tolist()))
