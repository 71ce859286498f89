"""The count and the rare materials, on raw pixels of materials that vary."""

import numpy as np
import pytest

from btd_ppl import simulate_scene
from btd_ppl.separation.cone import Cloud
from btd_ppl.separation.counting import find_materials
from btd_ppl.separation.crowds import find_crowds
from btd_ppl.simulate.scores import match_columns

SPECTRA = simulate_scene((4, 4, 20), 3, seed=3).endmembers.T


def varied(spectra, sizes, variation, rng):
    """Pure pixels under uneven light. They vary along every axis, less on each than the last, with no cliff."""
    pixels = np.repeat(spectra / np.linalg.norm(spectra, axis=1, keepdims=True), sizes, 0)
    axes = np.linalg.qr(rng.standard_normal((20, 20)))[0] * variation / np.sqrt(np.arange(1, 21))
    return (pixels + rng.standard_normal(pixels.shape) @ axes.T) * rng.uniform(0.8, 1.2, (len(pixels), 1))


def angles(pixels, spectra, n_terms=None):
    cloud = Cloud.of(pixels, np.eye(20), error=0)
    edges = find_materials(cloud, n_terms, np.inf, np.random.default_rng(0)).edges
    assert len(edges) == len(spectra)
    return np.arccos(match_columns(spectra.T, cloud.basis @ edges.T)[1])


@pytest.mark.parametrize("variation", [0.02, 0.08])
def test_variation_is_no_material_however_strong(variation):
    pixels = varied(SPECTRA[:2], 800, variation, np.random.default_rng(0))
    assert angles(pixels, SPECTRA[:2]).max() < 0.02


@pytest.mark.parametrize("n_terms", [None, 3])
@pytest.mark.parametrize("size", [8, 100])
def test_a_small_material_is_found_though_variation_is_the_stronger_axis(size, n_terms):
    spectra = SPECTRA.copy()
    spectra[2] += spectra[0] * (2 if size == 100 else 0)
    pixels = varied(spectra, [1500, 1500, size], 0.02, np.random.default_rng(0))
    assert np.linalg.svd(pixels, compute_uv=False)[2] < 0.03 * np.linalg.norm(pixels)
    assert angles(pixels, spectra, n_terms).max() < 0.02


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("apart", "crowds"), [(0, 1), (1.5, 1), (8, 2)])
def test_only_a_real_valley_parts_two_crowds(apart, crowds, seed):
    points = np.random.default_rng(seed).standard_normal((1000, 4))
    points[:300, 1] += apart
    points[:, 0] = 100
    found = find_crowds(points, 0.01)
    assert len(found) == crowds
    assert sorted(len(crowd.pixels) for crowd in found) == pytest.approx(
        [[1000], [300, 700]][crowds - 1], abs=5
    )
