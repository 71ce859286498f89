"""The mixing rule by itself, on raw pixels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from btd_ppl import simulate_scene
from btd_ppl.separation.cone import Cloud, isolated
from btd_ppl.separation.counting import find_materials
from btd_ppl.simulate.scores import match_columns

counts, seeds = st.integers(2, 8), st.integers(0, 1000)


def cloud_of(pixels):
    return Cloud.of(pixels.reshape(-1, pixels.shape[-1]), np.eye(pixels.shape[-1]), error=0)


def counted(pixels):
    return len(find_materials(cloud_of(pixels), None, np.inf, np.random.default_rng(0)).edges)


def worst_angle_and_rule(pixels, spectra):
    cloud = cloud_of(pixels)
    cone = find_materials(cloud, spectra.shape[1], np.inf, np.random.default_rng(0))
    return np.arccos(match_columns(spectra, cloud.basis @ cone.edges.T)[1].min()), cone.rule


@given(counts, seeds, st.booleans())
def test_materials_are_counted_and_found_with_or_without_pure_pixels(count, seed, pure):
    scene = simulate_scene((40, 40, 40), count, 50, pure_pixels=pure, seed=seed)
    assert counted(scene.data) == count
    if pure or count > 2:
        angle, rule = worst_angle_and_rule(scene.data, scene.endmembers)
        assert angle < 0.01
        assert pure or rule == "faces"


def test_a_cone_that_is_filled_evenly_is_found_from_its_faces():
    rng = np.random.default_rng(0)
    spectra = rng.random((30, 5))
    pixels = rng.dirichlet(np.ones(5), 3000) @ spectra.T + 0.002 * rng.standard_normal((3000, 30))
    nearest_pixels = np.arccos(match_columns(spectra, pixels.T)[1].min())
    assert worst_angle_and_rule(pixels, spectra)[0] < nearest_pixels / 5


def test_deep_shade_is_not_a_material():
    scene = simulate_scene((40, 40, 40), 5, np.inf)
    rng = np.random.default_rng(0)
    pixels = scene.data * rng.uniform(0.05, 1, (40, 40, 1)) + 0.003 * rng.standard_normal(scene.data.shape)
    assert worst_angle_and_rule(pixels, scene.endmembers)[0] < 0.02


def test_a_dark_material_that_varies_is_found_at_its_centre():
    scene, rng = simulate_scene((50, 50, 40), 3, np.inf), np.random.default_rng(0)
    spectra = scene.endmembers * [0.1, 1, 1]
    varying = spectra * (1 + 0.1 * rng.standard_normal((50, 50, 1, 3)) * np.linspace(-1, 1, 40)[:, None])
    angle, rule = worst_angle_and_rule(np.einsum("rij,ijkr->ijk", scene.abundances, varying), spectra)
    assert rule == "pure pixels"
    assert angle < 0.03


@pytest.mark.parametrize(("size", "lone"), [(1, True), (3, True), (12, False)])
def test_a_few_odd_pixels_are_faults_but_a_dozen_are_a_material(size, lone):
    weights = np.random.default_rng(0).random((2000, 4)) * [1, 1, 1, 1e-3]
    weights[:size, 3] = 5
    assert np.flatnonzero(isolated(100 * weights)).tolist() == list(range(size * lone))
