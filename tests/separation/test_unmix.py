import numpy as np
import pytest
import xarray as xr

from btd_ppl import simulate_scene, unmix
from btd_ppl.separation.screening import screen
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


def padded(cube, rng):
    cube[np.add.outer(range(24), range(22)) < 8] = 0


def noisy_band(cube, rng):
    cube[..., 7] += rng.standard_normal(cube.shape[:2])


def hot_pixel(cube, rng):
    cube[3, 4] = 20 * rng.random(30)


def spikes(cube, rng):
    cube[rng.random(cube.shape) < 0.005] = 30


@pytest.mark.parametrize("spoil", [padded, noisy_band, hot_pixel, spikes])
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


@pytest.mark.parametrize("vector_mode", [0, 1, 2])
def test_spikes_are_masked_in_a_copy_but_lines_and_small_objects_are_not(vector_mode):
    cube = SCENE.data.copy()
    cube[..., 20], cube[15, 15] = 30, np.linspace(29, 30, 30)
    cube[3, 3, 3:5] = cube[0, 0, 0] = 30
    given = np.moveaxis(cube, 2, vector_mode)
    masked = np.isnan(np.moveaxis(screen(given, vector_mode)[0], vector_mode, 2))
    assert np.argwhere(masked).tolist() == [[0, 0, 0], [3, 3, 3], [3, 3, 4]]
    assert np.isfinite(given).all()


@pytest.mark.parametrize("fill", [-1, -9999, 65535])
def test_a_no_data_value_is_a_gap(fill):
    cube = SCENE.data.copy()
    cube[0] = fill
    result = unmix(cube)
    assert result.n_terms == 3
    assert worst_angle(result) < 0.015


@pytest.mark.parametrize("vector_mode", [0, 1, 2])
def test_fill_values_are_masked_but_a_grey_pixel_is_not(vector_mode):
    cube = SCENE.data.copy()
    cube[:6], cube[9, 9], cube[12, 12] = 65535, -9999, np.median(cube)
    screened, lit = screen(np.moveaxis(cube, 2, vector_mode), vector_mode)
    filled = np.isin(cube, (65535, -9999))
    np.testing.assert_array_equal(np.isnan(np.moveaxis(screened, vector_mode, 2)), filled)
    np.testing.assert_array_equal(lit, ~filled[..., 0])


def test_a_centred_scene_is_refused_though_its_main_axis_is_positive():
    cube = simulate_scene((30, 30, 40), n_terms=3).data
    with pytest.raises(ValueError, match="not been centred"):
        unmix(cube - cube.mean((0, 1)))


def test_a_negative_material_is_refused():
    cube = SCENE.data.copy()
    cube[0] = -0.3 * np.linspace(1, 2, 30)
    with pytest.raises(ValueError, match="distinct non-negative spectra"):
        unmix(cube, 4)
