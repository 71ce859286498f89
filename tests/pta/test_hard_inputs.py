"""Inputs that break tensor packages, and properties that hold for any input."""

import itertools
import subprocess
import sys

import h5py
import numpy as np
import pytest
from dense_pta import weak_beside_strong, with_gaps
from hypothesis import given, settings
from hypothesis import strategies as st

from btd_ppl import PTAPriors, fit_pta, simulate_pta
from btd_ppl.core import tuning

DATA = simulate_pta(20, (9, 7, 5), (3, 2, 2), 15).data
COUNTS = np.round(100 * (DATA - DATA.min()))
SOLVERS = [("auto", 0), ("paper", 0), ("variational", 0), ("auto", 0.2)]


def assert_same(fit, expected, scale=1.0, tolerance=1e-7):
    assert fit.ranks == expected.ranks
    assert fit.noise_std / scale == pytest.approx(expected.noise_std, rel=tolerance)
    np.testing.assert_allclose(fit.transform(), expected.transform(), atol=100 * tolerance)


@pytest.mark.parametrize(
    "convert",
    [np.int64, np.uint16, np.float32, np.ndarray.tolist, list, np.asfortranarray, lambda x: x.astype(">f8")],
)
def test_storage_does_not_matter(convert):
    assert_same(fit_pta(convert(COUNTS)), fit_pta(COUNTS))


@pytest.mark.parametrize(("strategy", "missing"), SOLVERS)
@pytest.mark.parametrize("scale", [1e-9, 1e-200, 1e200])
def test_scale_does_not_matter(scale, strategy, missing):
    data = with_gaps(DATA, missing)
    assert_same(fit_pta(scale * data, strategy=strategy), fit_pta(data, strategy=strategy), scale)


def test_a_large_constant_goes_to_the_mean_or_costs_one_rank():
    assert_same(fit_pta(DATA + 1e6), fit_pta(DATA))
    truth = simulate_pta(20, (9, 7, 5), (3, 2, 2), 15)
    assert fit_pta(truth.data - truth.mean + 1000 * truth.data.std(), center=False).ranks == (4, 3, 3)


@pytest.mark.parametrize(("strategy", "missing"), SOLVERS)
@pytest.mark.parametrize("value", [0, 0.1])
def test_identical_samples_have_no_structure(value, strategy, missing):
    fit = fit_pta(with_gaps(np.full((7, 3, 4), value), missing), strategy=strategy)
    assert fit.ranks == (0, 0)
    np.testing.assert_allclose(fit.reconstruct(), value)


@pytest.mark.parametrize("strategy", ["auto", "paper", "variational"])
def test_uncentred_ones_have_rank_one(strategy):
    fit = fit_pta(np.ones((2, 3, 4)), center=False, strategy=strategy)
    assert fit.ranks == (1, 1)
    np.testing.assert_allclose(fit.reconstruct(), 1, rtol=1e-5)


@pytest.mark.parametrize(("strategy", "missing"), SOLVERS)
def test_constant_slices_are_set_aside(strategy, missing):
    padded = np.pad(with_gaps(DATA, missing), [(0, 0), (2, 1), (0, 0), (0, 1)], constant_values=3)
    padded[:, 0] = 0
    fit, expected = (fit_pta(x, strategy=strategy) for x in (padded, with_gaps(DATA, missing)))
    assert_same(fit, expected)
    assert "3 of the 12 slices along mode_1 are constant" in fit.summary()
    np.testing.assert_array_equal(fit.reconstruct()[:, :2], padded[:, :2])
    np.testing.assert_allclose(np.array(fit.interval())[:, :, 2:-1, :, :-1], expected.interval(), atol=1e-6)
    assert fit.covariance_interval(0, draws=10)[0].shape == (12, 12)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_a_frame_of_nan_is_the_cropped_data_with_wide_bounds_around_it(missing):
    data = with_gaps(DATA, missing)
    fit = fit_pta(np.pad(data, [(0, 0), (9, 9), (0, 6), (0, 0)], constant_values=np.nan))
    assert_same(fit, fit_pta(data))
    assert np.diff(fit.interval(), axis=0)[0, :, :9].min() > 2 * DATA.std()
    assert np.diff(fit.covariance_interval(0, draws=50), axis=0).min() > 0
    assert "constant" not in fit.summary()


@pytest.mark.parametrize("where", [np.s_[4, 2, 3], np.s_[:, 2:5, 3, 1], np.s_[::3, 5:], np.s_[15:]])
def test_fibres_of_zeros_are_left_out_and_stay_zero(where):
    padded, gappy = DATA.copy(), DATA.copy()
    padded[where], gappy[where] = 0, np.nan
    fit, expected = fit_pta(padded), fit_pta(gappy)
    assert_same(fit, expected)
    assert fit.ranks == (3, 2, 2) and "padding" in fit.summary()
    np.testing.assert_allclose(fit.reconstruct(), np.where(padded == 0, 0, expected.reconstruct()), atol=1e-6)
    np.testing.assert_allclose(fit.score(padded[3]), expected.score()[3])


def test_in_counts_and_binary_data_zeros_are_data():
    counts, blocks = np.random.default_rng(0).poisson(0.5, DATA.shape), np.ones(DATA.shape)
    counts[::2, 3] = blocks[::2, 3] = 0
    assert fit_pta(counts).counts is None and fit_pta(blocks).counts is None


@pytest.mark.parametrize("kind", ["mostly ones", "ratings", "half a limit", "one-hot"])
def test_ties_do_not_collapse_the_noise(kind):
    truth = simulate_pta(100, (8, 6), (2, 2), 5)
    z = (truth.data - truth.mean) / truth.data.std()
    data = {
        "mostly ones": z > -1.5,
        "ratings": np.clip(np.round(3 + z), 1, 5),
        "half a limit": np.where(z < 0, -0.5, z),
        "one-hot": z == z.max(-1, keepdims=True),
    }[kind].astype(float)
    fit = fit_pta(data[:70])
    low, high = fit.interval(0.95, with_gaps(data[70:], 0.3), predictive=True)
    assert fit.noise_std_by_entry.min() > 0.01 * data.std() and 0.2 < fit.noise_std / data.std() < 1.5
    assert ((low < data[70:]) & (data[70:] < high)).mean() > 0.9


def test_a_feature_that_is_seldom_seen_has_bounds_as_wide_as_the_ignorance():
    covered = []
    for seed in range(12):
        truth = simulate_pta(100, (10,), (3,), 15, seed)
        truth.data[3:, 4] = np.nan
        low, high = fit_pta(truth.data, ranks=3).interval()
        covered.append(((low < truth.signal) & (truth.signal < high))[3:, 4].mean())
    assert np.mean(covered) > 0.8


@pytest.mark.parametrize("center", [True, False])
def test_nearly_all_missing_is_never_certain(center):
    truth = simulate_pta(100, (14, 12), (3, 2), 15)
    low, high = fit_pta(with_gaps(truth.data, 0.99), center=center).interval()
    assert ((low < truth.signal) & (truth.signal < high)).mean() > 0.85


@pytest.mark.parametrize(
    ("n", "shape", "strategy", "missing"),
    [
        *((60, (20, 15), *solver) for solver in [*SOLVERS, ("variational", 0.2)]),
        (30, (12, 10, 8), "auto", 0),
        (8, (200, 6), "auto", 0),
        (2000, (12, 10), "auto", 0),  # compressed and folded
    ],
)
def test_components_120_db_apart_are_all_found(n, shape, strategy, missing):
    data = weak_beside_strong(n, shape, 120, seed=0)
    fit = fit_pta(with_gaps(data, missing), strategy=strategy)
    assert fit.ranks == (3,) * len(shape) and fit.noise_std == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_data_that_changed_after_the_fit_is_refused(missing):
    data = with_gaps(DATA, missing)
    fit, original = fit_pta(data), data.copy()
    before = fit.reconstruct()
    data[3, 2, 1, 0] += 1e-3
    for method in (fit.reconstruct, fit.score, fit.interval, fit.to_arviz):
        with pytest.raises(ValueError, match="changed since"):
            method()
    np.testing.assert_allclose(fit.with_data(np.asfortranarray(original)).reconstruct(), before)


def test_a_vast_declared_array_is_refused_unread(tmp_path):
    with (
        h5py.File(tmp_path / "x.h5", "w") as file,
        pytest.raises(ValueError, match=r"1e\+13 entries.*a part"),
    ):
        fit_pta(file.create_dataset("x", (10**9, 100, 100), "f", chunks=(1, 100, 100)))


@pytest.mark.parametrize("options", [{}, {"ranks": (3, 2, 2)}])
def test_gaps_past_the_core_limit_are_refused(options, monkeypatch):
    monkeypatch.setattr(tuning, "LARGEST_DENSE_CORE", 8)
    with pytest.raises(ValueError, match=r"gaps need a core of at most 8 .*max_ranks"):
        fit_pta(with_gaps(DATA, 0.1), **options)
    assert fit_pta(with_gaps(DATA, 0.1), max_ranks=2).ranks == (2, 2, 2)


def test_the_input_is_left_alone_and_a_repeat_is_identical():
    data = with_gaps(DATA, 0.1)
    for each in (DATA.copy(), data):
        each.flags.writeable = False
        np.testing.assert_array_equal(fit_pta(each).loadings[1], fit_pta(each).loadings[1])


def test_ranks_may_be_numpy_integers_or_one_number_and_caps_are_clipped():
    assert fit_pta(DATA, ranks=np.array([2, 2, 1])).ranks == (2, 2, 1)
    assert fit_pta(DATA, ranks=np.int32(4)).ranks == (4, 4, 4)
    assert fit_pta(DATA, max_ranks=1000).ranks == (3, 2, 2)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (np.ones(5), {}, r"at least 2 axes.*x\[None\]"),
        ([np.ones((2, 3)), np.ones((2, 4))], {}, "ragged"),
        (np.ones((3, 0, 2)), {}, "empty axis"),
        ("faces.npy", {}, "got text"),
        (DATA * 1j, {}, "complex"),
        (np.where(DATA > 5, np.inf, DATA), {}, "infinite values in samples"),
        (np.full((3, 2), np.nan), {}, "every entry of samples is NaN"),
        (np.array([[1, np.nan], [np.nan, 2]]), {}, "center=False"),
        (DATA, {"ranks": (3, 2)}, "one number for each axis"),
        (DATA, {"ranks": (10, 2, 2)}, "cannot exceed the shape"),
        (DATA, {"ranks": (3, 0, 2)}, "all positive"),
        (DATA, {"ranks": (3, 2.5, 2)}, "whole number"),
        (DATA[:2], {"ranks": (5, 2, 1)}, "need more samples"),
        (DATA, {"max_ranks": 0}, "at least 1"),
        (DATA, {"variance": 90}, "between 0 and 1"),
        (DATA, {"criterion": "BIC"}, "criterion must be one of"),
        (DATA, {"strategy": "em"}, "strategy must be one of"),
        (DATA, {"center": "no"}, "center must be one of"),
        (DATA, {"priors": {}}, "PTAPriors"),
    ],
)
def test_bad_input_is_named(samples, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_pta(samples, **options)


def test_every_combination_of_options_works_or_is_refused_by_name():
    choices = {
        "ranks": [None, (2, 2)],
        "max_ranks": [None, 2],
        "variance": [None, 0.7],
        "criterion": ["bic", "aic"],
        "center": [True, False],
        "strategy": ["auto", "paper", "variational"],
        "priors": [PTAPriors(), PTAPriors(2, 2, 2, 2)],
    }
    complete = simulate_pta(12, (5, 4), (2, 2), 15).data
    for data, *values in itertools.product([complete, with_gaps(complete, 0.1)], *choices.values()):
        o = dict(zip(choices, values))
        variational = o["strategy"] == "variational"
        clashes = {
            "max_ranks": o["ranks"] and o["max_ranks"],
            "variance": o["ranks"] and o["variance"],
            "criterion": variational and o["criterion"] == "aic",
            "priors": not variational and o["priors"] != PTAPriors(),
        }
        if named := [name for name, clash in clashes.items() if clash]:
            with pytest.raises(ValueError, match="|".join(named)):
                fit_pta(data, **o)
        else:
            fit = fit_pta(data, **o)
            assert np.isfinite(fit.bic) and 1 <= max(fit.ranks) <= (o["max_ranks"] or 5)


@st.composite
def problems(draw):
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 5, 8]), min_size=1, max_size=4))
    ranks = [draw(st.integers(1, min(size, 3))) for size in shape]
    n, snr_db = draw(st.sampled_from([1, 2, 3, 12])), draw(st.sampled_from([-20, 10, np.inf]))
    return simulate_pta(n, shape, ranks, snr_db, draw(st.integers(0, 1000))).data


@settings(max_examples=120)
@given(
    problems(),
    st.sampled_from([*SOLVERS, ("paper", 0.2), ("variational", 0.2)]),
    st.booleans(),
    st.sampled_from([float, np.float32, np.int16, bool]),
)
def test_any_small_problem_gives_a_finite_result(data, solver, center, dtype):
    strategy, missing = solver
    data = np.ma.array(data.astype(dtype), mask=np.isnan(with_gaps(data, missing)))
    data.mask.reshape(len(data), -1)[:, 0] = False
    try:
        fit = fit_pta(data, strategy=strategy, center=center)
    except ValueError as error:
        assert missing and center and "pass center=False" in str(error)
        return
    outputs = [
        fit.score(),
        fit.interval(),
        fit.transform(return_std=True),
        fit.noise_interval(),
        fit.sample(2),
    ]
    outputs += [*fit.loadings, *fit.bic_curves, *fit.draw(3).values(), fit.bic, fit.trace]
    assert all(np.isfinite(each).all() for each in outputs)
    assert 0 <= fit.explained_variance <= 1 and "nan" not in fit.summary()


@given(st.integers(0, 1000), st.sampled_from(SOLVERS), st.permutations([1, 2, 3]))
def test_order_of_axes_rows_and_samples_does_not_matter(seed, solver, order):
    strategy, missing = solver
    rng = np.random.default_rng(seed)
    truth = simulate_pta(25, (8, 7, 6), (3, 2, 2), 20, rng)
    data = with_gaps(truth.data, missing, seed)
    index = np.ix_(*map(rng.permutation, data.shape))
    fit, other = (fit_pta(x, strategy=strategy) for x in (data, data[index].transpose(0, *order)))
    assert other.ranks == tuple(fit.ranks[axis - 1] for axis in order)
    expected = fit.reconstruct()[index].transpose(0, *order)
    np.testing.assert_allclose(other.reconstruct(), expected, atol=0.05 * truth.noise_std)


def test_a_host_fit_imports_no_heavy_library():
    code = (
        "import sys, btd_ppl as b; fit = b.fit_pta(b.simulate_pta().data); fit.summary(); fit.interval();"
        "assert not {'jax', 'xarray', 'pandas', 'matplotlib', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
