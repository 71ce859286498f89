"""Terms that the data does not pin down are marked, and never get tight bars."""

import jax
import numpy as np
import pytest
import synthetic as make
from btd_cases import coloured
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree

from btd_ppl import fit_btd, load, simulate_btd


def noisy(maps, C, rng, level=0.01):
    signal = np.tensordot(maps, C, (0, 1))
    return signal + level * signal.std() * rng.standard_normal(signal.shape)


def vector_variances(fit):
    low, high = fit.term_intervals().C
    return (((high - low) / 3.92) ** 2).sum(0)


def null_directions(fit):
    """Of the Jacobian, by autodiff, beyond each term's scale and the mixing of its columns."""
    with jax.enable_x64(True):
        start, unravel = ravel_pytree([np.hstack(fit.A), np.hstack(fit.B), fit.C])
        term = np.repeat(np.arange(fit.n_terms), fit.ranks)

        def signal(flat):
            A, B, C = unravel(flat)
            return jax.numpy.einsum("in,jn,kn->ijk", A, B, C[:, term]).ravel()

        rank = np.linalg.matrix_rank(np.asarray(jax.jit(jax.jacfwd(signal))(start)))
    return len(start) - rank - sum(L**2 + 1 for L in fit.ranks)


@pytest.mark.parametrize(
    ("shape", "ranks"),
    [
        ((8, 8, 6), (3, 2)),
        ((8, 8, 6), (5, 4)),
        ((6, 6, 9), (5, 5, 5)),
        ((5, 9, 8), (5, 1)),
        ((1, 9, 8), (1, 1)),
    ],
)
def test_they_are_those_with_a_null_direction(shape, ranks):
    fit = fit_btd(simulate_btd(shape, ranks, 70, seed=3).data, ranks=ranks, noise="gaussian")
    assert all(fit.determined) == (null_directions(fit) == 0)
    assert all(variance > 0.09 for variance, is_it in zip(vector_variances(fit), fit.determined) if not is_it)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=4), st.floats(5, 80), st.booleans(), st.integers(0, 99)
)
def test_the_papers_terms_are_determined_and_keep_their_bars(ranks, snr_db, is_complex, seed):
    fit = fit_btd(simulate_btd((24, 22, 16), ranks, snr_db, complex_valued=is_complex, seed=seed).data)
    assert all(fit.determined)
    assert vector_variances(fit).real.max() < 0.03
    assert "Not determined" not in fit.summary()


def test_full_rank_maps_are_named_in_the_summary_the_plot_and_the_file(tmp_path):
    rng = np.random.default_rng(0)
    fit = fit_btd(noisy(rng.standard_normal((2, 4, 30)), rng.standard_normal((12, 2)), rng), ranks=(4, 4))
    assert fit.determined == (False, False)
    assert "terms 0, 1: a map of full rank" in fit.summary()
    assert "nonnegative=True" in fit.summary()
    assert sum(ax.get_title("right") == "not determined" for ax in fit.plot().axes) == 2
    assert not fit.to_xarray()["determined"].any()
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(load(tmp_path / "fit.nc").term_intervals().C, fit.term_intervals().C)


def test_only_the_terms_that_trade_are_marked():
    """Two terms of rank 1 that share a column are any two that span the same plane."""
    rng = np.random.default_rng(1)
    A, B, C = rng.standard_normal((3, 14, 3))
    maps = np.einsum("ir,jr->rij", A[:, [0, 1, 1]] * [3, 1, 1], B)
    assert fit_btd(noisy(maps, C, rng), ranks=(1, 1, 1)).determined == (True, False, False)


def test_terms_that_cancel():
    rng = np.random.default_rng(0)
    A, B, C = rng.standard_normal((3, 20, 1)) + 0.15 * rng.standard_normal((3, 20, 2))
    fit = fit_btd(noisy(np.einsum("ir,jr->rij", A * [1, -1], B), C, rng, 1e-3))
    assert (fit.ranks, fit.determined) == ((1, 1), (False, False))
    assert "cancels" in fit.summary()


def test_rival_optima_that_no_curvature_shows():
    """Two slices of 6 x 6 with real eigenvalues have a pair of terms of rank 5 for each pair of them."""
    rng = np.random.default_rng(0)
    A, B = rng.standard_normal((2, 6, 6))
    angles = np.linspace(0, np.pi, 6, endpoint=False)
    maps = np.array([A * np.cos(angles) @ B.T, A * np.sin(angles) @ B.T])
    fit = fit_btd(noisy(maps, rng.standard_normal((20, 2)), rng, 1e-3), ranks=(5, 5), noise="gaussian")
    assert null_directions(fit) == 0
    assert not any(fit.determined)
    assert "other starts" in fit.summary()


def test_zeros_can_pin_down_what_signed_terms_leave_open():
    rng = np.random.default_rng(0)
    maps = rng.random((2, 4, 30)) * (rng.random((2, 4, 30)) < 0.6)
    data = noisy(maps, np.vstack([np.eye(2), rng.random((12, 2))]), rng, 1e-3)
    assert not any(fit_btd(data, ranks=(4, 4)).determined)
    assert all(fit_btd(data, ranks=(4, 4), nonnegative=True).determined)
    positive = noisy(maps + 1, rng.random((12, 2)) + 1, rng, 1e-3)
    assert not any(fit_btd(positive, ranks=(4, 4), nonnegative=True).determined)


def test_a_term_that_is_switched_off():
    fit = fit_btd(simulate_btd((12, 11, 10), (2,), 20).data, ranks=(2, 1))
    low, high = fit.term_intervals().maps
    assert fit.determined == (True, False)
    assert (high - low)[1].min() > 1e-6 * fit.noise_std


def test_a_plateau_beside_a_remainder_is_determined_and_a_summary_is_not():
    assert all(fit_btd(coloured(simulate_btd((24, 22, 16), (3, 2), 20), 0.8)).determined)
    assert not all(fit_btd(make.smooth_scene(np.random.default_rng(0))).determined)
