"""The reparameterisation leaves the posterior alone: it is one to one, and reports its true Jacobian."""

import jax
import numpy as np
import pytest

from btd_ppl.btd.sampling.reparameterisation import reparameterise
from btd_ppl.checks.declared import quick_jit
from btd_ppl.checks.subject import Site
from btd_ppl.checks.target import Packing
from btd_ppl.checks.whitening import WIDEST, whiten

TERM = np.array([0, 0, 0, 0, 1, 2])
FAINT = np.array([0, 1, 0, 0, 0, 1], bool)  # one column inside a term, and one whole term


@pytest.mark.parametrize(("parts", "real_C"), [((), True), ((2,), True), ((), False)])
def test_the_chart_starts_at_the_fit_and_its_jacobian_matches_autodiff(parts, real_C):
    rng = np.random.default_rng(0)
    shapes = {"A": (*parts, 5, 6), "B": (*parts, 4, 6), "C": (*parts, 3, 3), "beta": (), "w": (3,)}
    shapes |= {"s": (6,), "delta": (6,), "zeta": (3,), "rho": (3,)}
    start = {name: rng.standard_normal(shape) for name, shape in shapes.items()}
    spread = {name: np.where(FAINT, 9, 1e-3) * np.ones(shapes[name]) for name in "AB"}
    chart = reparameterise(start, spread, {"C": Site("latent", shapes["C"], (), real_C)}, TERM)
    packing = Packing(chart.start)

    def to_sites(x):
        values, log_jacobian = chart.to_sites(packing.unpack(x))
        return jax.numpy.concatenate([values[name].ravel() for name in start]), log_jacobian

    origin = packing.pack(chart.start)
    with jax.enable_x64(True):
        measure = quick_jit(lambda x: (*to_sites(x), jax.jacfwd(to_sites, has_aux=True)(x)[0]))
        results = [
            jax.device_get(measure(origin + size * rng.standard_normal(len(origin))))
            for size in (0, 0.2, 0.5)
        ]

    np.testing.assert_allclose(
        results[0][0], np.concatenate([np.ravel(x) for x in start.values()]), atol=1e-3
    )
    offsets = [np.linalg.slogdet(jacobian).logabsdet - claimed for _, claimed, jacobian in results]
    assert np.ptp([claimed for _, claimed, _ in results]) > 1
    assert np.ptp(offsets) < 1e-6


def test_whitening_turns_a_badly_scaled_gaussian_into_a_standard_one():
    rng = np.random.default_rng(0)
    root = (np.eye(12) + 0.3 * rng.standard_normal((12, 12))) * np.logspace(2, 7, 12)
    precision, centre = root.T @ root, rng.standard_normal(12)
    whitening = whiten(lambda x: precision @ (x - centre), centre, dense=12)
    matrix = np.array([whitening(unit) - centre for unit in np.eye(12)]).T
    np.testing.assert_allclose(matrix.T @ precision @ matrix, np.eye(12), atol=0.02)
    np.testing.assert_allclose(whitening.gradient(centre), matrix.T @ centre, rtol=1e-5)


def test_whitening_scales_sparse_coordinates_and_bounds_flat_ones():
    precision = np.array([0, 1e2, 1e6, 1e12])
    whitening = whiten(lambda x: precision * x, np.zeros(4), dense=0)
    np.testing.assert_allclose(whitening.width, [WIDEST, 1e-1, 1e-3, 1e-6], rtol=0.01)
