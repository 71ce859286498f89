"""Chains of the fit's own Gibbs sampler, run for as long as they need and their work allows."""

import math
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from btd_ppl.checks.conversion import SAMPLE_DIMS, require_data, stock_tree
from btd_ppl.checks.entries import mixes_slowly
from btd_ppl.checks.subject import Arrays, Subject, subject_of
from btd_ppl.core.arguments import whole_number
from btd_ppl.core.memory import require_memory
from btd_ppl.core.progress import progress_line, tick
from btd_ppl.core.threads import one_blas_thread

# The work of all chains together, about two minutes of one core. Each sweep has an overhead too.
BUDGET, SWEEP_OVERHEAD = 3e11, 2e6
MOST_DRAWS, MOST_WARMUP = 1000, 200
FEWEST_SWEEPS = 60  # of a chain: with fewer, even independent draws fail on R-hat
FIRST_DRAWS = 200  # at least, where sweeps are dear: the largest R-hat of so many is about 1.03 by chance
DEAR = 8  # sweeps are dear if the budget does not allow for thinning by this much
WARMUP_SHARE = 0.1  # of the budget, at most
ENOUGH_ESS = 400  # four times what a verdict needs, as a margin for the entries that are not watched
WATCHED_ENTRIES = 256  # of each quantity
THREADED_WORK = 1.5e8  # in a sweep: with less, threads would only wait for the interpreter
BATCH = 10  # draws between looks at the progress line and the keyboard


@dataclass(frozen=True)
class Sweeps:
    """`draws` and `warmup` are by default 1,000 and 200, or fewer where sweeps are dear."""

    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    max_thinning: int = 16

    def __post_init__(self) -> None:
        for name, least in {"chains": 1, "draws": 4, "warmup": 0, "max_thinning": 1}.items():
            if getattr(self, name) is not None or name in ("chains", "max_thinning"):
                whole_number(name, getattr(self, name), least=least)


def run_gibbs(
    fit: Any,
    *,
    log_likelihood: bool = False,
    predictive: bool = False,
    force: bool = False,
    seed: int = 0,
    progress: bool | None = None,
    **sampling: Any,
) -> xr.DataTree:
    """Sample the fit's model by blocked Gibbs sweeps in NumPy, starting from the closed-form posterior.

    The tree and the arguments are as in `run_nuts`. `sampling` may set chains, draws, warmup and max_thinning.
    """
    groups = {"log_likelihood": log_likelihood, "predictive": predictive}
    return sample(subject_of(fit), Sweeps(**sampling), seed, force, progress, **groups)


def sample(
    subject: Subject, settings: Sweeps, seed: int, force: bool, progress: bool | None, **groups: bool
) -> xr.DataTree:
    began, rng = time.perf_counter(), np.random.default_rng(whole_number("seed", seed, least=0))
    require_data(subject.fit)
    with one_blas_thread(), progress_line("Gibbs", progress, " draws"):
        sweeps = [subject.gibbs_chain(each) for each in rng.spawn(settings.chains)]
        work = subject.gibbs_work() + SWEEP_OVERHEAD
        warmup, count, room = _lengths(subject, settings, BUDGET / work / settings.chains, force)
        most, dropped = settings.draws or min(MOST_DRAWS, room), () if any(groups.values()) else subject.bulky
        chains = _Chains(subject, sweeps, most, dropped, work > THREADED_WORK)
        chains.skip(warmup)
        draws, thinning = chains.run(count, 1, "sampling"), 1
        while (
            2 * thinning * count <= room
            and (2 * count <= most or 2 * thinning <= settings.max_thinning)
            and mixes_slowly(subject, draws, ENOUGH_ESS, WATCHED_ENTRIES)
        ):
            more = chains.run(count, thinning, "mixing slowly, so twice as long")
            draws = {name: np.concatenate([draws[name], more.pop(name)], 1) for name in draws}
            if 2 * count <= most:
                count *= 2
            else:
                draws, thinning = {name: x[:, 1::2].copy() for name, x in draws.items()}, 2 * thinning
    tree = _tree(subject, draws, seed, groups)
    tree.attrs.update(method="gibbs", thinning=thinning, seconds=time.perf_counter() - began)
    return tree


def _lengths(subject: Subject, settings: Sweeps, affordable: float, force: bool) -> tuple[int, int, int]:
    """A chain's warm-up, its first draws, and the sweeps that it has room for after the warm-up."""
    if (excess := FEWEST_SWEEPS / affordable) > 1 and not force:
        raise ValueError(
            f"data of shape {subject.fit.labels.shape} at these ranks is {excess:.1f} times too large to "
            "check in minutes; fit and check a crop of it, or pass force=True and wait"
        )
    affordable = max(affordable, MOST_DRAWS + MOST_WARMUP) if force else affordable
    warmup = int(min(MOST_WARMUP, WARMUP_SHARE * affordable)) if settings.warmup is None else settings.warmup
    room = int(max(affordable - warmup, affordable / 2))
    halvings = max(int(math.log2(room / FIRST_DRAWS)), 0)  # so that doubling can use up all the room
    return warmup, settings.draws or (MOST_DRAWS if room >= DEAR * MOST_DRAWS else room >> halvings), room


@dataclass(frozen=True)
class _Chains:
    subject: Subject
    sweeps: list[Iterator[Arrays]]
    most: int  # draws that each may come to keep
    dropped: tuple[str, ...]
    threaded: bool

    def skip(self, count: int) -> None:
        for _ in self._batches(count, 1, "warm-up"):
            pass

    def run(self, count: int, thinning: int, phase: str) -> Arrays:
        """`count` draws by site, chain and draw, from every `thinning`th sweep."""
        draws: Arrays = {}
        for place, batch in self._batches(count, thinning, phase):
            batch = self.subject.completed(batch, len(self.sweeps) * self.most)
            batch = {name: x for name, x in batch.items() if name not in self.dropped}
            if not draws:
                size = count * sum(x[:, 0].nbytes for x in batch.values())
                require_memory(4 * size, "the draws", "use fewer")
                draws = {name: np.empty((len(x), count, *x.shape[2:]), x.dtype) for name, x in batch.items()}
            for name, x in batch.items():
                draws[name][:, place] = x
        return draws

    def _batches(self, count: int, thinning: int, phase: str) -> Iterator[tuple[slice, Arrays]]:
        def advance(chain: Iterator[Arrays], size: int) -> list[Arrays]:
            return list(islice(chain, thinning - 1, size * thinning, thinning))

        with ThreadPoolExecutor(os.cpu_count() if self.threaded else 1) as pool:
            for done in range(0, count, BATCH):
                size = min(BATCH, count - done)
                chains = list(pool.map(advance, self.sweeps, [size] * len(self.sweeps)))
                yield (
                    slice(done, done + size),
                    {name: np.array([[x[name] for x in chain] for chain in chains]) for name in chains[0][0]},
                )
                for _ in range(size):
                    tick(f"{phase}: {done + size} of {count}")


def _tree(subject: Subject, draws: Arrays, seed: int, groups: dict[str, bool]) -> xr.DataTree:
    tree = stock_tree(subject, lambda _: draws, seed, **groups)
    index = {dim: tree["posterior"][dim] for dim in SAMPLE_DIMS}
    never = np.zeros(
        [len(each) for each in index.values()], bool
    )  # nothing is integrated, so nothing diverges
    tree["sample_stats"] = xr.Dataset({"diverging": (SAMPLE_DIMS, never)}, index)
    return tree
