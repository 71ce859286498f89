"""`fit.path()`, and the choice among its rows."""

import numpy as np
import pytest
from btd_cases import coloured

from btd_ppl import fit_btd, load, simulate_btd
from btd_ppl.btd.solver.path import CloseFit
from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.term import Term

TRUTH = simulate_btd((24, 22, 16), (3, 2), 15, seed=1)


def orthogonal_terms(decibels, rng, shape=(30, 28, 12)):
    A, B, C = (np.linalg.qr(rng.standard_normal((n, len(decibels))))[0].T for n in shape)
    edge = np.sqrt(shape[:2]).sum()
    return [
        Term(a[:, None] * edge * 10 ** (db / 20), b[:, None], c) for a, b, c, db in zip(A, B, C, decibels)
    ]


def test_a_column_appears_at_the_level_that_random_matrix_theory_gives():
    decibels = [40, 30, 18, 10]
    levels = CloseFit(orthogonal_terms(decibels, np.random.default_rng(0)), 1e-2).levels(Limits(), 1e11)
    assert [level.ranks for level in levels] == [(1,) * n for n in (1, 2, 3, 4)]
    np.testing.assert_allclose([level.from_db for level in levels], np.subtract(decibels, 3), atol=3)


@pytest.mark.parametrize(
    ("decibels", "terms", "is_plateau"),
    [
        ([20, 18, -10, -13, -16, -19], 2, True),
        ([20, -10, -12, -38, -41], 3, True),  # the finest, though not the longest
        ([11, 6, 1, -10, -15, -20], 3, False),
    ],
)
def test_the_choice(decibels, terms, is_plateau):
    close = CloseFit(orthogonal_terms(decibels, np.random.default_rng(0)), 10 ** (decibels[-1] / 10 - 0.6))
    level, is_clear = close.choice(close.levels(Limits(), 1e11))
    assert (len(level.terms), is_clear) == (terms, is_plateau)


def test_a_large_offset_is_no_plateau():
    assert sorted(fit_btd(1e3 + coloured(TRUTH, 0.8)).ranks) == [1, 2, 3]


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_each_row_has_its_fit(correlation):
    fit = fit_btd(coloured(TRUTH, correlation))
    path = fit.path()
    table = path.table
    assert path[path.chosen] is fit
    assert table.ranks[path.chosen] == (3, 2)
    assert (path.chosen == len(path) - 1) == (not correlation)
    assert (np.diff(table.from_db) < 0).all()
    for row in {0, min(path.chosen + 1, len(path) - 1)}:
        assert tuple(sorted(path[row].ranks, reverse=True)) == table.ranks[row]
        assert path[row].shares["terms"] == pytest.approx(table.explained_variance[row], abs=0.1)
        assert path[row].explained_variance > 0.95
    assert path.plot().axes


def test_a_fit_of_nothing_has_one_row():
    assert fit_btd(np.random.default_rng(0).standard_normal((9, 8, 7))).path().table.ranks.tolist() == [()]


def test_a_loaded_fit_needs_its_data_for_another_row(tmp_path):
    fit_btd(TRUTH.data, vector_mode=2).save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="with_data"):
        load(tmp_path / "fit.nc").path()[0]
    assert load(tmp_path / "fit.nc", TRUTH.data).path()[0].noise == "remainder"
