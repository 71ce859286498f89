"""Each heuristic still earns its place: switched off, its problem comes out worse, or takes more work."""

import pytest
from heuristics import HEURISTICS, measure


@pytest.mark.slow
@pytest.mark.parametrize("name", HEURISTICS)
def test_the_fit_is_worse_without_it(name):
    off, problem, witnesses, saves_work = HEURISTICS[name]
    (scores, work), (scores_without, work_without) = (measure(problem, witnesses, x) for x in ({}, off))
    assert work_without > 1.2 * work if saves_work else scores.sum() > scores_without.sum() + 1e-4
