import tracemalloc

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from btd_ppl import dehankelize, hankelize, separate, simulate_recording
from btd_ppl.separation.sources import Source, extract
from btd_ppl.separation.windows import channel_noise, default_window
from btd_ppl.simulate.scores import match_columns

TRUTH = simulate_recording((120, 3), (1, 2), 25, seed=1)


def assert_recovered(found, sources=TRUTH.sources, orders=TRUTH.orders):
    partners, correlations = match_columns(sources.T, found.sources.T)
    assert found.n_terms == len(orders)
    assert tuple(found.orders[r] for r in partners) == orders
    assert correlations.min() > 0.99


@settings(max_examples=6)
@given(st.lists(st.integers(1, 2), min_size=1, max_size=3), st.integers(0, 1000))
def test_damped_sinusoids_are_recovered_unaided_at_20_db(sinusoids, seed):
    truth = simulate_recording((300, 4), sinusoids, 20, seed=seed)
    found = separate(truth.data)
    assert_recovered(found, truth.sources, truth.orders)
    assert match_columns(truth.mixing, found.mixing)[1].min() > 0.999
    signal = (truth.mixing @ truth.sources).T
    assert np.std(found.reconstruct() - signal) < 0.5 * np.std(truth.data - signal)
    assert found.noise_std == pytest.approx(np.std(truth.data - signal), rel=0.1)


def test_more_sources_than_channels():
    truth = simulate_recording((200, 2), (1, 2, 1), 30, seed=2)
    assert_recovered(separate(truth.data), truth.sources, truth.orders)


def test_complex_exponentials_give_their_poles():
    poles = np.exp([-0.01 + 0.7j, -1.1j, -0.02 + 2j])
    waves = poles[:, None] ** np.arange(80)
    sources = np.array([waves[0] + waves[1], waves[2]])
    recording = sources.T @ [[1, 1j, 0.5], [1, -1, 2j]]
    found = separate(recording)
    assert_recovered(found, sources, (2, 1))
    np.testing.assert_allclose(np.sort(np.concatenate(found.poles)), np.sort(poles), atol=1e-5)
    np.testing.assert_allclose(found.reconstruct(), recording, atol=1e-4)
    assert "0.1114" in found.summary()


def test_channels_may_have_any_units():
    assert_recovered(separate(TRUTH.data * [1e-9, 1e-6, 1e-8]))


def test_a_dead_channel_and_a_given_count():
    assert_recovered(separate(np.column_stack([TRUTH.data, np.zeros(120)]), 2))


def test_an_offset_is_a_source_of_order_one():
    found = separate(TRUTH.data + np.array([50, 0, -20]))
    assert_recovered(found, np.vstack([TRUTH.sources, np.ones(120)]), (*TRUTH.orders, 1))


def test_gaps_are_bridged():
    recording = np.where(np.random.default_rng(0).random((120, 3)) < 0.1, np.nan, TRUTH.data)
    recording[50:58] = np.nan
    assert_recovered(separate(recording, window=30))


@pytest.mark.parametrize("where", [np.s_[60, 1], np.s_[:3, 0]])
def test_a_no_data_value_is_a_gap_and_the_caller_may_reuse_the_array(where):
    recording = TRUTH.data.copy()
    recording[where] = -9999
    found = separate(recording, window=30)
    recording[:] = 0
    assert_recovered(found)
    assert found.noise_std < 0.1 * TRUTH.data.std()
    assert found.data.min() == -9999


def test_time_may_be_any_named_axis():
    recording = xr.DataArray(TRUTH.data.T, dims=("lead", "t"), coords={"t": np.arange(120) / 250})
    found = separate(recording, time_mode="t")
    assert_recovered(found)
    assert (found.labels.dims, found.reconstruct().shape) == (("lead", "t"), (3, 120))
    with pytest.raises(ValueError, match=r"'t' steps unevenly after 0\.036"):
        separate(recording.drop_isel(t=10), time_mode="t")


@pytest.mark.parametrize("shape", [(20, 8), (300, 1), (2000, 3)])
def test_noise_and_silence_have_no_sources(shape):
    for recording in (np.random.default_rng(0).standard_normal(shape), np.zeros(shape)):
        found = separate(recording)
        assert found.orders == ()
        assert not found.reconstruct().any()


def test_a_transient_in_a_long_recording_is_found_in_linear_memory():
    sources = np.pad(TRUTH.sources[:1] * np.exp(-np.arange(120) / 15), ((0, 0), (0, 200_000)))
    recording = sources.T * [1, -0.5] + 1e-4 * np.random.default_rng(0).standard_normal((200_120, 2))
    tracemalloc.start()
    found = separate(recording)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_recovered(found, sources, (2,))
    assert peak < 15 * recording.nbytes  # the Hankel tensor would take 128 times


def test_the_filters_match_least_squares_on_the_whole_tensor():
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)

    sources = [Source(np.linalg.qr(normal(7, L))[0], rng.random(L) + 1, normal(3)) for L in (2, 3)]
    samples, noise_std = normal(30, 3), 0.7
    design = np.hstack([np.kron(source.shapes, source.vector[:, None]) for source in sources])
    prior = np.diag(noise_std / np.hstack([source.spreads for source in sources]))
    windows = hankelize(samples, 7).transpose(0, 2, 1).reshape(21, -1)
    weights = np.linalg.lstsq(np.vstack([design, prior]), np.pad(windows, ((0, 5), (0, 0))))[0]
    expected = [dehankelize(source.shapes @ part) for source, part in zip(sources, np.split(weights, [2]))]
    np.testing.assert_allclose(extract(samples, sources, noise_std), expected, atol=1e-10)


def test_each_channels_noise_is_measured_under_a_strong_signal():
    rng, levels = np.random.default_rng(0), np.array([0.001, 0.01, 0.1])
    recording = simulate_recording((900, 3), snr_db=np.inf).data + levels * rng.standard_normal((900, 3))
    np.testing.assert_allclose(
        channel_noise(hankelize(recording, 128), np.arange(773), rng), levels, rtol=0.15
    )


@pytest.mark.parametrize(("period", "window"), [(10, 128), (250, 500), (5000, 1024)])
def test_the_window_grows_with_the_period(period, window):
    assert default_window(100 + np.sin(2 * np.pi * np.arange(10_000) / period)[:, None]) == window


@pytest.mark.parametrize(
    ("recording", "options", "error", "message"),
    [
        (np.ones(50), {}, ValueError, "samples by channels"),
        (np.ones((3, 50)), {}, ValueError, "pass time_mode=1"),
        ([["a", "b"]], {}, TypeError, "got text"),
        (np.full((50, 2), np.inf), {}, ValueError, "infinite"),
        (np.full((50, 2), np.nan), {}, ValueError, "NaN"),
        (np.ones((50, 2)), {"window": 26}, ValueError, "at most half the 50 samples"),
        (np.ones((50, 2)), {"window": 2.5}, ValueError, "window must be a whole number"),
        (np.ones((50, 2)), {"n_terms": -1}, ValueError, "n_terms must be a whole number"),
        (np.ones((50, 2)), {"time_mode": 2}, ValueError, "time_mode must be"),
    ],
)
def test_bad_input_is_named(recording, options, error, message):
    with pytest.raises(error, match=message):
        separate(recording, **options)
