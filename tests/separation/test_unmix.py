import numpy as np
import pytest
import xarray as xr

from btd_ppl import simulate_scene, unmix
from btd_ppl.simulate.scores import match_columns

SCENE = simulate_scene((24, 22, 30), 3, 35, seed=1)


@pytest.fixture(scope="module")
def found():
    return unmix(SCENE.data)


def worst_angle(result, scene=SCENE):
    return np.arccos(match_columns(scene.endmembers, result.endmembers)[1].min())


def test_the_scene_is_taken_apart_and_put_back(found):
    partners, _ = match_columns(SCENE.endmembers, found.endmembers)
    assert (found.n_terms, found.rule) == (3, "pure pixels")
    assert worst_angle(found) < 0.01
    assert np.std(found.abundances[partners] - SCENE.abundances) < 0.02
    assert np.corrcoef(found.brightness.ravel(), SCENE.brightness.ravel())[0, 1] > 0.8
    residual = np.sum((found.reconstruct() - SCENE.data) ** 2) / np.sum(SCENE.data**2)
    assert 1 - found.explained_variance == pytest.approx(residual, rel=0.1)
    assert "3 materials" in found.summary()


def test_abundances_are_shares_with_the_commonest_first(found):
    assert found.endmembers.min() >= 0
    assert found.abundances.min() >= 0
    np.testing.assert_allclose(found.abundances.sum(0), 1)
    assert np.all(np.diff(found.abundances.mean((1, 2))) < 0)
    assert found.brightness.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("pure", [True, False])
def test_error_bars_cover_the_truth_and_are_not_vacuous(pure):
    scene = simulate_scene((30, 30, 30), 4, 30, pure_pixels=pure, seed=2)
    result = unmix(scene.data, 4)
    partners, _ = match_columns(scene.endmembers, result.endmembers)
    spectra = result.endmembers[:, partners]
    truth = scene.endmembers * np.linalg.norm(spectra, axis=0) / np.linalg.norm(scene.endmembers, axis=0)
    for z in (
        (spectra - truth) / result.endmember_std[:, partners],
        (result.abundances[partners] - scene.abundances) / result.abundance_std[partners],
    ):
        assert np.mean(abs(z) < 1.96) > 0.93
        assert z.std() > 0.2


def test_units_axis_order_and_labels_carry_through(found):
    cube = xr.DataArray(1e-9 * SCENE.data, dims=("y", "x", "band"), coords={"band": np.arange(30) + 400})
    result = unmix(cube.transpose("band", "y", "x"), vector_mode="band")
    assert result.labels.dims == ("band", "y", "x")
    assert result.labels.axes[0].coords[0] == 400
    assert result.reconstruct().shape == (30, 24, 22)
    np.testing.assert_allclose(result.endmembers, 1e-9 * found.endmembers, rtol=0.01)
    np.testing.assert_allclose(result.abundances, found.abundances, atol=0.02)


def test_the_same_call_gives_the_same_arrays(found):
    np.testing.assert_array_equal(unmix(SCENE.data).abundances, found.abundances)


def test_gaps_are_filled_and_a_dead_column_is_owned_up_to():
    cube = np.where(np.random.default_rng(0).random(SCENE.data.shape) < 0.3, np.nan, SCENE.data)
    cube[5, 5] = cube[:, 9] = np.nan
    result = unmix(cube, 3)
    assert worst_angle(result) < 0.015
    np.testing.assert_allclose(result.abundances.sum(0), 1)
    assert result.abundance_std[:, 5, 5].mean() > np.median(result.abundance_std)
    assert result.abundance_std[:, :, 9].min() == 0.5


def noisy_band(cube, rng):
    cube[..., 7] += rng.standard_normal(cube.shape[:2])


def hot_pixel(cube, rng):
    cube[3, 4] = 20 * rng.random(30)


def spikes(cube, rng):
    cube[rng.random(cube.shape) < 0.005] = 30


@pytest.mark.parametrize("spoil", [noisy_band, hot_pixel, spikes])
def test_a_sensors_faults_do_not_become_materials(spoil):
    cube = SCENE.data.copy()
    spoil(cube, np.random.default_rng(0))
    result = unmix(cube)
    assert result.n_terms == 3
    assert worst_angle(result) < 0.03


def test_a_scene_without_noise_is_exact():
    scene = simulate_scene((16, 16, 20), 3, np.inf, pure_pixels=False)
    assert worst_angle(unmix(scene.data), scene) < 1e-3


def test_one_material_in_integers():
    result = unmix(np.full((2, 3, 4), 60_000, np.uint16))
    np.testing.assert_allclose(result.endmembers, np.full((4, 1), 60_000), rtol=1e-3)
    np.testing.assert_array_equal(result.abundances, 1)


@pytest.mark.parametrize(
    ("cube", "options", "error", "message"),
    [
        (np.ones((4, 5)), {}, ValueError, r"two axes of pixels and one of bands, got shape \(4, 5\)"),
        (np.ones((4, 5, 3), complex), {}, TypeError, "must be real"),
        ("scene.mat", {}, TypeError, "cube must be an array of numbers"),
        (np.ones((4, 5, 3)), {"n_terms": 0}, ValueError, "n_terms must be a whole number"),
        (np.ones((4, 5, 3)), {"n_terms": 4}, ValueError, "at most the 3 bands"),
        (np.ones((4, 5, 3)), {"n_terms": 2}, ValueError, "shows only 1"),
        (np.ones((4, 5, 3)), {"vector_mode": "band"}, ValueError, "vector_mode must be"),
        (np.zeros((4, 5, 3)), {}, ValueError, "nothing to unmix"),
        (np.full((4, 5, 3), np.nan), {}, ValueError, "NaN"),
        (np.full((4, 5, 3), np.inf), {}, ValueError, "inf"),
        (np.ones((4, 5, 3)) * [1, -1, 1], {}, ValueError, "partly negative"),
    ],
)
def test_bad_input_is_named(cube, options, error, message):
    with pytest.raises(error, match=message):
        unmix(cube, **options)


@pytest.mark.parametrize("fill", [np.nan, 0, -1, 65535, -9999 * np.linspace(0.5, 2, 30)])
def test_a_frame_of_no_data_gives_the_result_of_the_crop(found, fill):
    cube = np.full((50, 60, 30), fill, float)
    cube[10:34, 30:52] = SCENE.data
    result = unmix(cube.transpose(2, 0, 1), vector_mode=0)
    np.testing.assert_allclose(result.endmembers, found.endmembers, rtol=1e-3)
    np.testing.assert_allclose(result.abundances[:, 10:34, 30:52], found.abundances, atol=1e-3)
    assert result.abundance_std[:, :10].min() == 0.5
    assert result.reconstruct().shape == (30, 50, 60)
    assert not result.reconstruct()[:, :10].any()


def test_a_ragged_frame_of_zeros_is_left_out_and_stays_zero():
    inside = np.add.outer(range(24), range(22))[..., None] >= 8
    result = unmix(SCENE.data * inside)
    assert result.n_terms == 3
    assert worst_angle(result) < 0.015
    np.testing.assert_array_equal(result.reconstruct().any(2), inside[..., 0])


@pytest.mark.parametrize("floor", [-np.inf, 0])
def test_a_dark_noisy_background_is_no_material(floor):
    cube = np.maximum(0.02 * np.random.default_rng(0).standard_normal((32, 32, 30)), floor)
    cube[4:28, 5:27] = SCENE.data
    result = unmix(cube)
    assert result.n_terms == 3
    assert worst_angle(result) < 0.015
    assert result.brightness[:4].max() < 0.05


@pytest.mark.parametrize("host", ["replaced", "kept", "dark"])
def test_particles_of_one_pixel_with_a_line_in_one_band_are_a_material(host):
    rng = np.random.default_rng(0)
    spectra = np.column_stack([SCENE.endmembers[:, :2], 5 * np.eye(30)[17]])
    amounts = np.zeros((20, 20, 3))
    amounts[:10, :, 0] = amounts[10:, :, 1] = host != "dark"
    particles = rng.random((20, 20)) < 0.05
    amounts[particles] = amounts[particles] * (host == "kept") + [0, 0, 1]
    cube = amounts @ spectra.T + 0.01 * rng.standard_normal((20, 20, 30))
    result = unmix(cube)
    assert result.n_terms == (1 if host == "dark" else 3)
    assert np.std(result.reconstruct() - cube) < 0.02
    assert result.noise_std == pytest.approx(0.01, rel=0.3)


@pytest.mark.parametrize("fill", [np.nan, 0, -9999])
def test_bands_that_were_never_measured_have_wide_bounds(found, fill):
    cube = SCENE.data.copy()
    cube[..., 10:14] = fill
    result = unmix(cube)
    reach = 1.96 * result.endmember_std
    assert np.all(abs(result.endmembers - found.endmembers) < reach + 0.01)
    assert reach[10:14].min() > 10 * np.delete(reach, np.s_[10:14], 0).max()
    assert result.endmembers[10:14].any() == (fill != 0)


def test_a_band_is_unknown_for_a_material_that_was_never_seen_in_it():
    cube = np.repeat(SCENE.endmembers.T[:2, None], 6, 0) + np.random.default_rng(0).normal(
        0, 0.01, (12, 12, 30)
    )
    cube[:6, :, 7] = np.nan
    result = unmix(cube, 2)
    hidden, seen = result.endmember_std[7, match_columns(SCENE.endmembers[:, :2], result.endmembers)[0]]
    assert hidden > 0.2 > 0.02 > seen


@pytest.mark.parametrize("container", [np.array, xr.DataArray])
def test_the_caller_may_reuse_the_array(container):
    cube = container(SCENE.data[:8, :8].copy())
    result = unmix(cube, 1)
    cube[:] = 0
    np.testing.assert_array_equal(result.data, SCENE.data[:8, :8])


def test_a_centred_scene_is_refused_though_its_main_axis_is_positive():
    cube = simulate_scene((30, 30, 40), n_terms=3).data
    with pytest.raises(ValueError, match="not been centred"):
        unmix(cube - cube.mean((0, 1)))


def test_a_negative_material_is_refused():
    cube = SCENE.data.copy()
    cube[0] = -np.outer(np.linspace(0.2, 0.4, 22), np.linspace(1, 2, 30))
    with pytest.raises(ValueError, match="distinct non-negative spectra"):
        unmix(cube, 4)
