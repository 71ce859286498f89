"""The closed-form posterior as a tree, and the alignment and lazy products behind every tree."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import block_diag

from btd_ppl import fit_btd, simulate_btd
from btd_ppl.btd.sampling.alignment import FactorDraws, align
from btd_ppl.checks.entries import grid_entries
from btd_ppl.checks.products import lazy_product

seeds = st.integers(0, 2**31)


@given(seeds, st.lists(st.integers(1, 3), min_size=1, max_size=4), st.booleans())
def test_alignment_undoes_any_order_scale_sign_and_rotation(seed, ranks, is_complex):
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if is_complex else 0)

    term = np.repeat(np.arange(len(ranks)), ranks)
    raw = FactorDraws(normal(12, len(term)), normal(11, len(term)), normal(30, len(ranks)))
    reference, strengths = align(raw, raw, tuple(ranks), rotate=True)
    maps = [raw.A[:, term == r] @ raw.B[:, term == r].T * np.linalg.norm(c) for r, c in enumerate(raw.C.T)]
    np.testing.assert_allclose(
        strengths, np.concatenate([np.linalg.svd(M).S[:L] for M, L in zip(maps, ranks)])
    )

    order = np.arange(len(ranks))
    for rank in set(ranks):
        order[np.equal(ranks, rank)] = rng.permutation(order[np.equal(ranks, rank)])
    columns = np.concatenate([np.flatnonzero(term == r) for r in order])
    T, t = block_diag(*(normal(rank, rank) for rank in ranks)), normal(len(ranks))
    moved = FactorDraws(
        raw.A[:, columns] @ T, raw.B[:, columns] @ np.linalg.inv(T).T / t[term], raw.C[:, order] * t
    )
    for found, wanted in zip(align(moved, reference, tuple(ranks), rotate=True)[0], reference):
        np.testing.assert_allclose(found, wanted, atol=1e-7)


@given(
    seeds,
    st.lists(
        st.sampled_from([0, -1, slice(None), slice(2, 0, -1), slice(0), [2, 0, 2]]), min_size=5, max_size=5
    ),
)
def test_a_lazy_product_reads_like_the_full_array(seed, picks):
    factors = list(np.random.default_rng(seed).standard_normal((3, 3, 3, 3, 2)))
    full = xr.Variable(list("cdijk"), np.einsum("cdin,cdjn,cdkn->cdijk", *factors))
    lazy = xr.Variable(full.dims, lazy_product(factors))
    np.testing.assert_allclose(lazy[tuple(picks)].values, full[tuple(picks)].values)


def test_a_large_quantity_is_read_on_a_grid_that_spans_it():
    values = np.arange(50 * 40 * 2).reshape(1, 1, 50, 40, 2)
    entries = grid_entries(xr.Variable(list("cdijk"), values), most=200)
    assert entries.shape == (1, 1, 200) and entries.min() == 0 and entries.max() == values.max()


def test_draws_have_the_fits_own_moments():
    fit = fit_btd(simulate_btd((7, 6, 5), (2, 1), 10, complex_valued=True).data, vector_mode=2)
    draws = fit.to_arviz(draws=2000).posterior["reconstruction"][0]
    signal = (draws.sel(part="real", drop=True) + 1j * draws.sel(part="imaginary", drop=True)).values
    assert np.max(abs(signal.mean(0) - fit.reconstruct()) / fit.std()) < 0.1
    np.testing.assert_allclose(signal.std(0), fit.std(), rtol=0.2)  # the bars also count the gauges
    assert np.median(signal.std(0) / fit.std()) == pytest.approx(1, abs=0.07)


def test_a_million_entries_convert_without_jax_and_without_a_value_for_each_entry():
    script = (
        "import sys, btd_ppl as b; b.fit_btd(b.simulate_btd((5, 5, 5), (2,), 20).data).to_arviz();"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    fit = fit_btd(simulate_btd((100, 100, 100), (3, 2), 10).data)
    tracemalloc.start()
    tree = fit.to_arviz()
    entry = tree.posterior["reconstruction"][..., 3, 4, 5].values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(tree.children) == {"posterior", "sites", "observed_data"}
    assert peak < 100e6  # every draw of every entry would take 8 GB
    assert entry.std() == pytest.approx(fit.std()[3, 4, 5], rel=0.1)


def test_pointwise_groups_leave_out_gaps_and_follow_the_noise_model():
    rng = np.random.default_rng(0)
    signal = simulate_btd((7, 6, 5), (2, 1)).signal
    data = np.where(rng.random(signal.shape) < 0.1, np.nan, signal + 0.1 * rng.standard_t(3, signal.shape))
    fit, seen = fit_btd(data, noise="student"), ~np.isnan(data)
    tree = fit.to_arviz(draws=4, log_likelihood=True)
    signal, std = tree.posterior["reconstruction"].values[0][:, seen], tree.posterior["noise_std"].values.T
    np.testing.assert_allclose(tree.observed_data["y"], data[seen])
    np.testing.assert_array_equal(tree.observed_data["mode_1"], seen.nonzero()[1])
    np.testing.assert_allclose(tree.log_likelihood["y"][0], stats.t.logpdf(data[seen], fit.dof, signal, std))


def test_a_dead_fibre_has_no_log_likelihood():
    data = np.moveaxis(simulate_btd((9, 8, 5), (2, 1), 20).data, 2, 0)
    data[:, 3, 4] = 0
    tree = fit_btd(data, vector_mode=0).to_arviz(draws=4, log_likelihood=True)
    assert tree.log_likelihood["y"].shape == (1, 4, data.size - 5)
    np.testing.assert_allclose(tree.observed_data["y"], data[data != 0])


def test_a_fit_with_no_terms_or_no_data_converts():
    fit = fit_btd(np.random.default_rng(0).standard_normal((8, 8, 8)))
    tree = replace(fit, data=None).to_arviz()
    assert fit.ranks == () and "observed_data" not in tree.children
    spread = tree.posterior["reconstruction"].std(("chain", "draw"))
    np.testing.assert_allclose(spread, fit.std(), rtol=0.15)  # of what may have escaped the search
    assert tree.posterior["noise_std"].mean() == pytest.approx(fit.noise_std, rel=0.01)
    with pytest.raises(ValueError, match="with_data"):
        replace(fit, data=None).to_arviz(log_likelihood=True)
