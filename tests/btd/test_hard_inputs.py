"""Inputs that break other tensor packages, and options in every combination."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import xarray as xr
from btd_cases import with_gaps
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from btd_ppl import BTDPriors, Noise, fit_btd, match_terms, simulate_btd

TRUTH = simulate_btd((14, 12, 10), (3, 2), 25, seed=2)
FIT = fit_btd(TRUTH.data)
NOISE_MODELS = ["auto", "gaussian", "slices", "student", "slices+student", "signal+pixels"]


def assert_same_terms(fit, other, tolerance=1e-9, factor=1.0):
    assert fit.ranks == other.ranks
    np.testing.assert_allclose(fit.C, other.C, atol=tolerance)
    np.testing.assert_allclose(fit.maps / factor, other.maps, atol=tolerance * np.abs(other.maps).max())


def assert_finite(fit):
    terms = fit.term_intervals()
    outputs = [*fit.A, *fit.B, fit.elbo_trace, *fit.interval(predictive=True), *terms.maps, *terms.C]
    assert all(
        np.isfinite(output).all() for output in [*outputs, *fit.noise_interval(), *fit.draw(2).values()]
    )
    assert "nan" not in fit.summary()


@pytest.mark.parametrize(
    "convert",
    [np.int64, np.uint16, np.float32, np.ndarray.tolist, np.asfortranarray, np.ma.array, xr.DataArray],
)
def test_the_container_and_dtype_do_not_matter(convert):
    counts = np.rint(30_000 + 1500 * TRUTH.data)
    assert_same_terms(fit_btd(convert(counts)), fit_btd(counts))


def test_all_ones_is_one_term_of_rank_one():
    fit = fit_btd(np.ones((2, 3, 4)))
    assert fit.ranks == (1,)
    np.testing.assert_allclose(fit.reconstruct(), 1, rtol=1e-5)


@pytest.mark.parametrize("noise", NOISE_MODELS)
def test_all_zeros_has_no_terms(noise):
    fit = fit_btd(np.zeros((4, 5, 6)), noise=noise)
    assert (fit.ranks, fit.maps.shape, fit.C.shape) == ((), (0, 4, 5), (6, 0))
    assert not fit.reconstruct().any()
    assert_finite(fit)


@pytest.mark.parametrize("snr_db", [10, 25, np.inf])
@pytest.mark.parametrize(
    "place", [np.s_[3], np.s_[:, 3], np.s_[:, :, 3], np.s_[3, 4], np.s_[3, :, 4], np.s_[:, 3, 4]]
)
def test_a_zero_slice_or_fibre_leaves_the_structure(place, snr_db):
    data = simulate_btd((20, 18, 16), (3, 2), snr_db, seed=2).data
    data[place] = 0
    fit = fit_btd(data)
    assert sorted(fit.ranks) == [2, 3]
    assert_finite(fit)


def test_a_zero_slice_among_few_does_not_silence_the_rest():
    data = TRUTH.data[:, :, :8].copy()
    data[:, :, 3] = 0
    for noise in NOISE_MODELS:
        assert sorted(fit_btd(data, noise=noise).ranks) == [2, 3]


@pytest.mark.parametrize("fill", [0, np.nan])
@pytest.mark.parametrize("options", [{}, {"noise": "slices+student"}, {"nonnegative": "C"}])
def test_padding_changes_nothing(fill, options):
    for seed in range(3):
        truth, margins = simulate_btd((14, 12, 10), (3, 2), 25, seed=seed), [(6, 6), (5, 0), (0, 3)]
        data = np.einsum("rij,kr->ijk", truth.maps, abs(truth.C)) + truth.data - truth.signal
        fit, bare = fit_btd(np.pad(data, margins, constant_values=fill), **options), fit_btd(data, **options)
        assert (fit.ranks, fit.noise) == (bare.ranks, bare.noise)
        assert fit.noise_std == pytest.approx(bare.noise_std, rel=0.03)
        inside = np.s_[6:-6, 5:, :-3]
        np.testing.assert_allclose(fit.reconstruct()[inside], bare.reconstruct(), atol=0.2 * bare.noise_std)
        assert np.median(fit.std()[:6]) > 10 * np.median(fit.std()[inside])


def test_a_dead_fibre_is_found_beside_other_gaps():
    data = TRUTH.data.copy()
    data[3, 4], data[:, :, 0] = 0, np.nan
    assert fit_btd(data).slice_counts.tolist() == [0] + [14 * 12 - 1] * 9


def test_a_dead_fibre_is_left_out_and_returned_as_zeros_with_bounds_that_hold_the_signal_too():
    data = TRUTH.data.copy()
    data[3, 4] = 0
    fit = fit_btd(data)
    low, high = (bound[3, 4] for bound in fit.interval(0.9999))
    assert not fit.reconstruct()[3, 4].any()
    assert (low <= np.minimum(TRUTH.signal[3, 4], 0)).all() and (
        high >= np.maximum(TRUTH.signal[3, 4], 0)
    ).all()
    np.testing.assert_allclose(fit.std()[3, 4], abs(TRUTH.signal[3, 4]), atol=2 * TRUTH.noise_std)
    assert np.isnan(fit.model.keywords["data"]).sum() == data.shape[2] == data.size - fit.slice_counts.sum()


@pytest.mark.parametrize("snr_db", [25, np.inf])
def test_a_stuck_fibre_is_outliers_and_not_a_term(snr_db):
    truth = simulate_btd((20, 18, 16), (3, 2), snr_db, seed=2)
    truth.data[3, 4] = 10
    assert match_terms(truth, fit_btd(truth.data)).exact


def test_caps_above_a_dimension_are_clipped():
    assert_same_terms(fit_btd(TRUTH.data, max_rank=1000, max_terms=1000), FIT)


def test_numpy_integers_are_ranks():
    assert sorted(fit_btd(TRUTH.data, ranks=np.array([3, 2]), vector_mode=np.int64(2)).ranks) == [2, 3]


def test_the_same_call_gives_identical_arrays():
    assert_same_terms(fit_btd(TRUTH.data), FIT, tolerance=0)


def test_seeds_agree_in_order_sign_and_scale():
    crowded = simulate_btd(
        (24, 24, 3), (3, 2, 2, 1), 40, seed=1
    ).data  # more terms than slices takes random steps
    assert_same_terms(fit_btd(crowded, seed=1), fit_btd(crowded, seed=2), tolerance=2e-3)


@pytest.mark.parametrize("factor", [1e-9, 1e9, 1e-250, 1e250])
def test_scaling_the_data_scales_the_outputs(factor):
    fit = fit_btd(TRUTH.data * factor)
    assert_same_terms(fit, FIT, factor=factor)
    assert fit.noise_std == pytest.approx(FIT.noise_std * factor)
    np.testing.assert_allclose(fit.interval().high / factor, FIT.interval().high, atol=1e-6)


def test_a_huge_offset_is_one_more_term():
    fit = fit_btd(TRUTH.data + 1000 * TRUTH.signal.std())
    assert fit.ranks == (1, *FIT.ranks)
    np.testing.assert_allclose(fit.maps[1:], FIT.maps, atol=0.03 * np.abs(FIT.maps).max())


@pytest.mark.parametrize("size", [1e2, 1e4, 1e8])
def test_one_wild_value_changes_nothing_else(size):
    data = TRUTH.data.copy()
    data[1, 2, 3] = size
    fit = fit_btd(data)
    assert_same_terms(fit, FIT, tolerance=0.02)
    assert fit.noise_std == pytest.approx(FIT.noise_std, rel=0.25)
    assert fit.weights[1, 2, 3] < 1e-3


@pytest.mark.parametrize("beneath", [0, 1e6, np.inf])
def test_what_lies_under_a_mask_is_ignored(beneath):
    gappy = with_gaps(TRUTH.data)
    masked = np.ma.array(np.nan_to_num(gappy, nan=beneath), mask=np.isnan(gappy))
    assert_same_terms(fit_btd(masked), fit_btd(gappy), tolerance=0)


@pytest.mark.parametrize("complex_valued", [False, True])
def test_exact_data_is_recovered_to_rounding(complex_valued):
    truth = simulate_btd((14, 12, 10), (3, 2), np.inf, complex_valued=complex_valued)
    fit = fit_btd(truth.data)
    assert match_terms(truth, fit).exact
    np.testing.assert_allclose(fit.reconstruct(), truth.data, atol=1e-8 * np.abs(truth.data).max())


@pytest.mark.parametrize("change", [np.negative, np.flip, lambda data: data + (data == data.max())])
def test_a_later_change_to_the_array_leaves_the_result_or_is_refused(change):
    fit = fit_btd(data := TRUTH.data.copy())
    data[...] = change(data)
    np.testing.assert_array_equal(fit.interval(), FIT.interval())
    for reads_data in (lambda: fit.model, lambda: fit.plot("residuals"), lambda: FIT.with_data(data).model):
        with pytest.raises(ValueError, match="not what was fitted"):
            reads_data()
    assert fit.with_data(TRUTH.data.astype(np.float32)).model


def test_a_file_that_declares_a_vast_array_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "vast.h5", "w") as file, pytest.raises(ValueError, match=r"1e\+13 entries"):
        fit_btd(file.create_dataset("x", (10**5, 10**5, 10**3), "f4", chunks=(10, 10, 10)))


def test_the_input_is_left_as_it_was():
    data = with_gaps(TRUTH.data)
    before = data.copy()
    data.flags.writeable = False
    fit_btd(data, noise="student").interval()
    np.testing.assert_array_equal(data, before)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((3, 4)), {}, r"three-way.*2-way.*\(3, 4\).*reshape"),
        (np.ones((2, 3, 4, 5)), {}, "three-way.*4-way.*fit_pta"),
        (np.where(TRUTH.data > 3, np.inf, TRUTH.data), {}, "infinite.*NaN"),
        (np.full((3, 3, 3), np.nan), {}, "every entry.*NaN"),
        (np.ones((3, 0, 3)), {}, "empty axis"),
        (np.full((2, 2, 2), "a"), {}, "numbers, got text"),
        ("data.npy", {}, "got text.*read"),
        (None, {}, "numbers, got NoneType"),
        ([[[1, 2], [3]]], {}, "ragged"),
        (TRUTH.data, {"ranks": (13,)}, "cannot fit.*at most 12"),
        (TRUTH.data, {"ranks": 3}, "sequence"),
        (TRUTH.data, {"ranks": ()}, "at least one"),
        (TRUTH.data, {"ranks": (2, 0)}, "at least 1"),
        (TRUTH.data, {"ranks": (2.5,)}, "whole number"),
        (TRUTH.data, {"ranks": (2, 1), "n_terms": 3}, "2 terms.*n_terms=3"),
        (TRUTH.data, {"ranks": (3, 1), "max_rank": 2}, "max_rank=2"),
        (TRUTH.data, {"n_terms": 3, "max_terms": 2}, "max_terms=2"),
        (TRUTH.data, {"n_terms": 500}, "cannot fit"),
        (TRUTH.data, {"vector_mode": 3}, "vector_mode must be 0 to 2"),
        (TRUTH.data, {"noise": "cauchy"}, "noise must be one of"),
        (TRUTH.data, {"strategy": "als"}, "strategy must be one of"),
        (TRUTH.data, {"strategy": "paper", "nonnegative": True}, "nonnegative needs strategy"),
        (TRUTH.data * 1j, {"nonnegative": True}, "nonnegative needs real"),
        (TRUTH.data, {"priors": {"psi": 1}}, "BTDPriors"),
        (TRUTH.data, {"tol": -1}, "tol must be"),
        (TRUTH.data[1:], {"init": FIT}, "init has maps of shape"),
        (TRUTH.data * (TRUTH.data > 0), {"noise": "student"}, r"tied.*ties\+student"),
        (TRUTH.data, {"noise": "poisson"}, "needs counts"),
        (np.rint(TRUTH.data), {"noise": "negative_binomial"}, "needs counts"),
        (np.rint(TRUTH.data), {"noise": "bernoulli"}, "two values"),
        (TRUTH.data, {"noise": "poisson+rows"}, "cannot be combined with 'rows'"),
        (TRUTH.data, {"noise": "sigma"}, r"Noise\(sigma="),
        (TRUTH.data, {"noise": Noise(sigma=np.ones(14))}, r"sigma.*broadcast.*\(14,\)"),
        (TRUTH.data, {"noise": Noise(sigma=np.arange(10))}, "sigma must be positive.*168 entries"),
        (TRUTH.data, {"noise": Noise(sigma=0)}, "sigma must be positive"),
        (TRUTH.data, {"noise": Noise(sigma="big")}, "sigma must be real numbers"),
        (TRUTH.data, {"noise": Noise(limits=(1, -1))}, "low under high"),
        (TRUTH.data, {"noise": Noise(limits=(99, None))}, "every value"),
        (TRUTH.data * 1j, {"noise": Noise(limits=(0, 1))}, "limits need real"),
        (np.zeros((3, 3, 3)), {"n_terms": 1}, "all zeros"),
    ],
)
def test_bad_input_gets_a_message_that_names_the_cause(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_btd(data, **options)


def test_priors_must_be_positive():
    with pytest.raises(ValueError, match=r"BTDPriors\.tau"):
        BTDPriors(tau=0)


@st.composite
def odd_tensors(draw):
    shape = draw(st.tuples(*[st.sampled_from([1, 2, 3, 7])] * 3))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    signal = simulate_btd(
        shape, (1, min(2, *shape[:2])), draw(st.sampled_from([-10, 20, np.inf])), seed=rng
    ).data
    data = draw(st.sampled_from([signal, np.rint(signal), np.abs(signal), signal > 0, signal * (1 + 1j)]))
    gaps = rng.random(shape) < draw(st.sampled_from([0, 0, 0.3, 0.8]))
    gaps.flat[0] = False
    return np.ma.array(data * draw(st.sampled_from([1, 1e-30, 1e30])), mask=gaps)


ODD_OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "noise": st.sampled_from(NOISE_MODELS),
        "strategy": st.sampled_from(["auto", "paper"]),
        "nonnegative": st.sampled_from([True, "C"]),
        "vector_mode": st.integers(-1, 2),
        "max_iter": st.sampled_from([1, 2, 30]),
        "priors": st.just(BTDPriors(2, 1, 2, 1, 2, 1)),
        "ranks": st.sampled_from([(1,), (2, 1)]),
        "n_terms": st.sampled_from([1, 2]),
        "max_rank": st.sampled_from([1, 5]),
        "max_terms": st.sampled_from([1, 5]),
    },
)


def grounds_for_refusal(data, options):
    """What the manual says cannot be fitted, as the words that each message must have."""
    mode, ranks = options.get("vector_mode", 2), options.get("ranks", ())
    (I, J), K = np.delete(data.shape, mode), data.shape[mode]
    count, values = len(ranks) or options.get("n_terms", 0), data.compressed()
    grounds = {
        "n_terms=": ranks and options.get("n_terms", count) != count,
        "max_rank=": max(ranks, default=0) > options.get("max_rank", np.inf),
        "max_terms=": count > options.get("max_terms", np.inf),
        "cannot fit": max(ranks, default=0) > min(I, J) or count > min(I * J, I * K, J * K),
        "nonnegative needs": "nonnegative" in options
        and (options.get("strategy") == "paper" or data.dtype.kind == "c"),
        "all zeros": count and not values.any(),
    }
    return [words for words, holds in grounds.items() if holds]


@settings(max_examples=200)
@given(odd_tensors(), ODD_OPTIONS)
def test_odd_shapes_and_options_work_unless_the_manual_rules_them_out(data, options):
    if options.get("strategy") == "paper":
        options.setdefault("max_iter", 30)
    if grounds := grounds_for_refusal(data, options):
        with pytest.raises(ValueError, match="|".join([*grounds, "tied"])):
            fit_btd(data, **options)
        return
    if "student" in options.get("noise", "") and np.unique(data.compressed()).size < data.count():
        options["noise"] = "auto"  # Student-t noise alone is refused on many ties
    fit = fit_btd(data, **options)
    assert_finite(fit)
    assert fit.reconstruct().shape == data.shape
    assert sorted(fit.ranks) == sorted(options.get("ranks", fit.ranks))
    assert options.get("n_terms", fit.n_terms) == fit.n_terms <= options.get("max_terms", 64)
    assert max(fit.ranks, default=0) <= options.get("max_rank", 7)
    assert not options.get("nonnegative") or (fit.C >= 0).all()


@settings(max_examples=20)
@given(st.permutations(range(3)), st.sampled_from(NOISE_MODELS), st.booleans(), st.integers(0, 99))
def test_permuting_axes_and_slices_permutes_the_result(axes, noise, gaps, seed):
    rng = np.random.default_rng(seed)
    data = with_gaps(TRUTH.data) if gaps else TRUTH.data
    shuffle = np.ix_(*(rng.permutation(size) for size in data.shape))
    fit = fit_btd(data, noise=noise)
    moved = fit_btd(data[shuffle].transpose(axes), noise=noise, vector_mode=axes.index(2))
    assert moved.ranks == fit.ranks
    expected = fit.reconstruct()[shuffle].transpose(axes)
    np.testing.assert_allclose(moved.reconstruct(), expected, atol=0.1 * fit.noise_std)


def test_parallel_threads_agree_with_serial_fits_and_restore_blas():
    before = [pool["num_threads"] for pool in threadpool_info()]
    problems = [simulate_btd((14, 12, 10), (3, 2), 15, seed=seed).data for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        parallel = list(pool.map(fit_btd, problems))
    for fit, data in zip(parallel, problems):
        assert_same_terms(fit, fit_btd(data))
    assert [pool["num_threads"] for pool in threadpool_info()][: len(before)] == before


def test_an_interrupted_fit_restores_blas(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = threadpool_info()
    monkeypatch.setattr("btd_ppl.core.progress.tick", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit_btd(TRUTH.data)
    assert threadpool_info() == before


def test_a_host_fit_imports_no_heavy_library():
    script = (
        "import sys, btd_ppl; fit = btd_ppl.fit_btd(btd_ppl.simulate_btd().data); fit.interval(); fit.summary();"
        "print(*{'jax', 'xarray', 'pandas', 'matplotlib', 'scipy'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
        == "\n"
    )
