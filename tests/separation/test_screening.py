import numpy as np
import pytest

from btd_ppl import simulate_recording, simulate_scene
from btd_ppl.observations.intake import store_of
from btd_ppl.separation.screening import no_data, scene_faults

CUBE = simulate_scene((24, 22, 30), 3, 35, seed=1).data
GAINS = np.linspace(0.5, 2, 30)


def faults(cube, vector_mode=2):
    return scene_faults(store_of(np.moveaxis(cube, 2, vector_mode), vector_mode))


@pytest.mark.parametrize("vector_mode", [0, 1, 2])
def test_spikes_are_faults_but_lines_and_small_objects_are_not(vector_mode):
    cube = CUBE.copy()
    cube[15, 15:17] += np.linspace(29, 30, 30)
    cube[..., 20] = CUBE[..., 20] + 30
    cube[3, 3, 3:5] = cube[0, 0, 0] = 30
    assert np.argwhere(faults(cube, vector_mode)).tolist() == [[0, 0, 0], [3, 3, 3], [3, 3, 4]]


@pytest.mark.parametrize(("columns", "faulty"), [(np.full(8, 5), 8), (np.arange(0, 16, 2), 0)])
def test_spikes_that_recur_in_a_band_are_a_line_unless_one_detector_made_them(columns, faulty):
    cube = CUBE.copy()
    cube[np.arange(0, 24, 3), columns, 12] += 30
    assert faults(cube).sum() == faulty


def test_noise_is_no_spike_in_a_dark_scene():
    assert not faults(np.random.default_rng(0).standard_normal((20, 20, 30))).any()


def test_a_rounded_dark_band_may_dip_below_zero():
    cube = np.round(100 * CUBE)
    cube[..., 4] = np.maximum(cube[..., 4] - np.quantile(cube[..., 4], 0.05) + 0.5, -0.5)
    assert not faults(cube).any()


def test_fill_values_are_faults_but_a_grey_pixel_is_not():
    cube = CUBE.copy()
    cube[:6], cube[9, 9], cube[12, 12] = 65535, -9999, np.median(cube)
    np.testing.assert_array_equal(faults(cube), np.isin(cube, (65535, -9999)))


@pytest.mark.parametrize("fill", [-1, -9999, 65535, -3.4e38])
@pytest.mark.parametrize("where", [np.s_[:16], np.s_[3, 4], np.s_[5:9, 5:9, 10:20], np.s_[..., 3]])
def test_fill_values_may_be_scaled_by_band(fill, where):
    filled = np.zeros(CUBE.shape, bool)
    filled[where] = True
    np.testing.assert_array_equal(faults(np.where(filled, fill, CUBE) * GAINS), filled)


def test_a_recording_may_have_several_fills_in_a_channel():
    recording = simulate_recording((200, 3)).data * [1e-6, 1, 1e3]
    recording[[0, 50, 51, 90], 1], recording[7, 0] = [-9999, 9999, 9999, 99], 0.01
    assert np.argwhere(no_data(store_of(recording))).tolist() == [[0, 1], [7, 0], [50, 1], [51, 1], [90, 1]]


def test_signals_of_few_levels_and_transients_are_data():
    t = np.arange(240)
    burst = np.exp(-t / 3) * np.cos(3 * t) + 1e-4 * np.random.default_rng(0).standard_normal(240)
    signals = [np.sin(np.pi * t / 2), np.sin(np.pi * t / 3), t % 20 == 0, t // 80, 0 * t, burst]
    assert not no_data(store_of(np.column_stack(signals))).any()
