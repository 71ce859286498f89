"""The one loop that repeats sweeps. It returns its state, its work and why it stopped."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Generic, NamedTuple, Self, TypeVar

from btd_ppl.core import progress, tuning

State = TypeVar("State")


class Stop(StrEnum):
    CONVERGED = "converged"
    MAX_ITER = "max_iter"
    WORK_LIMIT = "work_limit"
    SIZE_LIMIT = "size_limit"
    OUTPACED = "outpaced"  # a trial that could not catch up with its rival


@dataclass(frozen=True)
class Work:
    """Work done or, as a budget, allowed. It is counted and never timed, so that fits repeat exactly."""

    sweeps: float = 0
    operations: float = 0

    def __add__(self, other: Self) -> "Work":
        return Work(self.sweeps + other.sweeps, self.operations + other.operations)

    def __sub__(self, other: Self) -> "Work":
        return Work(self.sweeps - other.sweeps, self.operations - other.operations)

    def at_most(self, sweeps: float = math.inf, operations: float = math.inf) -> "Work":
        return Work(min(self.sweeps, sweeps), min(self.operations, operations))

    def reached(self, work: Self) -> Stop | None:
        """The limit of this budget that the work has met, if any."""
        if work.sweeps >= self.sweeps:
            return Stop.MAX_ITER
        return Stop.WORK_LIMIT if work.operations >= self.operations else None


class Step(NamedTuple, Generic[State]):
    state: State
    score: float = 0
    operations: float = 0


@dataclass(frozen=True)
class Ascent(Generic[State]):
    """`trace` holds the scores since the state last lost a part."""

    state: State
    score: float
    work: Work = Work()
    stop: Stop = Stop.CONVERGED
    trace: tuple[float, ...] = ()

    def then(self, later: Self) -> Self:
        """The later ascent, charged with the work of both."""
        return replace(later, work=self.work + later.work)

    def versus(self, trial: Self, margin: float = 0) -> Self:
        """The trial if it wins by more than the margin, or else this one, charged with the work of both."""
        return self.then(trial) if trial.score > self.score + margin else trial.then(self)

    def within(self, budget: Work) -> Self:
        """As the end of a search, which has converged unless it met its budget."""
        return replace(self, stop=budget.reached(self.work) or Stop.CONVERGED)


def ascend(
    state: State,
    sweep: Callable[[State], Step[State]],
    settled: Callable[[State, State, float], bool],
    budget: Work,
    *,
    score: float = -math.inf,
    outpaced: Callable[[float, float], bool] | None = None,
    prune: Callable[[State, bool], State] | None = None,
    extrapolate: Callable[[State, State], State | None] | None = None,
) -> Ascent[State]:
    """Coordinate ascent from a state of the given score, for at least one sweep.

    Args:
        settled: Whether a sweep from one state to another, with this gain, ends the ascent.
        outpaced: Whether a trial at this score and gain should be given up.
        prune: The state less its dead parts, or the same object. It is told whether the sweeps have settled.
        extrapolate: A state ahead of the last two, or None. A sweep that this spoils is done again without it.
    """
    work, earlier, run, gain = Work(), state, 0, math.inf
    trace = [score] if math.isfinite(score) else []
    while True:
        step = None
        if extrapolate and run >= 2:
            if (ahead := extrapolate(earlier, state)) is not None:
                step = sweep(ahead)
                work += Work(1, step.operations)
                if step.score < score + tuning.OVERSHOOT * (gain if math.isfinite(gain) else 0):
                    state, step = step.state if step.score > score else state, None
            run *= step is not None
        if step is None:
            step = sweep(state)
            work += Work(1, step.operations)
        earlier, gain, run = state, step.score - score, run + 1
        state, score = step.state, step.score
        trace.append(score)
        progress.tick(state)
        slow, limit = settled(earlier, state, gain), budget.reached(work)
        if prune and limit != Stop.MAX_ITER:
            pruned = prune(state, slow)
            if pruned is not state:
                state, score, trace = pruned, -math.inf, []
                continue
        hopeless = Stop.OUTPACED if outpaced and outpaced(score, gain) else None
        if stop := Stop.CONVERGED if slow else limit or hopeless:
            return Ascent(state, score, work, stop, tuple(trace))
