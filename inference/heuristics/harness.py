"""How a heuristic is switched off and measured, and what the problems share."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import synthetic as make
from tensorly.datasets import load_indian_pines

from btd_ppl import (
    fit_btd,
    match_terms,
)
from btd_ppl.btd.terms import pruning
from btd_ppl.core import tuning


class Heuristic(NamedTuple):
    """`off` maps names in `tuning`, or dotted ones in the package, to the values that switch it off."""

    off: dict
    problem: Callable[[int], float]
    witnesses: tuple[int, ...]
    saves_work: bool = False  # rather than raising the score


def measure(problem, seeds, off=None):
    """The scores, and the operations that the sweeps, the unmixing starts and kriging took."""
    work = []

    def metered(name, cost):
        module, function = f"btd_ppl.{name}".rsplit(".", 1)
        original = getattr(import_module(module), function)
        return patch(f"{module}.{function}", lambda *x: work.append(cost(out := original(*x), *x)) or out)

    with ExitStack() as stack:
        for name, value in (off or {}).items():
            stack.enter_context(patch(f"btd_ppl.{name if '.' in name else 'core.tuning.' + name}", value))
        stack.enter_context(metered("btd.solver.sweeps._cost", lambda out, *_: out))
        stack.enter_context(metered("pta.solver.search._cost", lambda out, *_: out))
        stack.enter_context(
            metered(
                "btd.terms.starts._reweighted",
                lambda _, S, *__: 4 * S[:, 0, 0].size * S[:, :, 0].size * S[0].size,
            )
        )
        stack.enter_context(
            metered("btd.field.kriging.solve", lambda out, _, w, *__: out[1] * tuning.rotation_cost(w.shape))
        )
        stack.callback(pruning.floors.cache_clear)
        pruning.floors.cache_clear()
        return np.array([problem(seed) for seed in seeds], float), sum(work)


def structure(simulate, *spoilers, **options):
    """Whether the number of terms and every rank are right."""

    def problem(seed):
        truth = simulate(rng := np.random.default_rng([seed, 77]))
        for spoil in spoilers:
            truth = spoil(truth, rng)
        return match_terms(truth, fit_btd(truth.data, **options)).exact

    return problem


def plain(shape, ranks, snr_db):
    return lambda rng: make.plain(rng, shape, ranks, snr_db)


def added(where, size):
    return lambda truth, rng: make.added(truth, where, size, rng)


@cache
def pines():
    return np.asarray(load_indian_pines().tensor, float)


def crop(seed, side=30):
    i, j = np.random.default_rng(seed).integers(145 - side, size=2)
    return pines()[i : i + side, j : j + side, seed % 8 :: 8]


def unchanged(first, *_):
    return first
