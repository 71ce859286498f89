"""The ascent loop, on a problem with a known path: each sweep moves x a share of the way to zero, and scores -|x|."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from btd_ppl.core.ascent import Ascent, Step, Stop, Work, ascend

AMPLE = Work(math.inf, math.inf)


def climb(budget=AMPLE, tolerance=1e-3, rate=0.5, **options):
    return ascend(
        1.0,
        lambda x: Step(rate * x, -abs(rate * x), 10),
        lambda _, __, gain: gain < tolerance,
        budget,
        **options,
    )


@given(st.integers(0, 15), st.integers(0, 150))
def test_it_stops_at_the_first_limit_and_names_it(sweeps, operations):
    ends = {
        Stop.CONVERGED: 10,
        Stop.MAX_ITER: max(sweeps, 1),
        Stop.WORK_LIMIT: max(math.ceil(operations / 10), 1),
    }
    stop = min(ends, key=ends.get)
    found, n = climb(Work(sweeps, operations)), ends[stop]
    assert found == Ascent(
        0.5**n, -(0.5**n), Work(n, 10 * n), stop, tuple(-(0.5**i) for i in range(1, n + 1))
    )


def test_a_trial_that_cannot_catch_up_is_given_up():
    found = climb(outpaced=lambda score, gain: score + 3 * gain < 0.2)
    assert (found.stop, found.work.sweeps) == (Stop.OUTPACED, 4)


def test_pruning_restarts_the_trace_and_is_strict_once_settled():
    found = climb(prune=lambda x, strict: -1.0 if strict and x > 0 else x)
    assert (found.state, found.work.sweeps, len(found.trace)) == (-(0.5**10), 20, 10)


@pytest.mark.parametrize(("push", "faster"), [(5, True), (-50, False)])
def test_extrapolation_is_charged_and_never_lowers_the_score(push, faster):
    plain = climb(rate=0.95, tolerance=1e-6)
    found = climb(rate=0.95, tolerance=1e-6, extrapolate=lambda earlier, x: x * (x / earlier) ** push)
    assert list(found.trace) == sorted(found.trace) and found.score >= plain.score
    assert (found.work.sweeps < plain.work.sweeps) == faster and found.work != plain.work


@pytest.mark.parametrize(("margin", "winner"), [(0.5, "trial"), (1, "held")])
def test_the_winner_is_charged_for_both(margin, winner):
    best = Ascent("held", 0, Work(1, 10)).versus(Ascent("trial", 1, Work(2, 5)), margin)
    assert (best.state, best.work) == (winner, Work(3, 15))
