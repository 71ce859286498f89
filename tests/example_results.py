"""Small results of every kind, on labelled data, each fitted once for the tests of files, pictures and commands."""

from functools import cache

import jax
import numpy as np
import xarray as xr
from btd_cases import LAWS, POSITIVE
from numpyro import handlers
from numpyro.infer.util import log_density

import btd_ppl


def labelled(cube):
    I, J, K = cube.shape
    coords = {
        "site": [f"site {i}" for i in range(I)],
        "day": np.datetime64("2024-01-01", "ns") + np.arange(J) * np.timedelta64(1, "D"),
        "wavelength": ("wavelength", 400.0 + 10 * np.arange(K), {"units": "nm"}),
    }
    return xr.DataArray(cube, coords, tuple(coords), "radiance", {"units": "W"})


def block_terms(**options):
    return btd_ppl.simulate_btd((8, 7, 6), (2, 1), 25, **options).data


def messy():
    cube = block_terms()
    cube[0, 0, :2], cube[3, 3, 3] = np.nan, 40
    return labelled(cube)


def with_gaps(array):
    return array.where(np.random.default_rng(0).random(array.shape) > 0.15)


def unseen_pixels():
    """Maps of full rank, which cannot fill in a pixel that no slice has."""
    rng = np.random.default_rng(0)
    maps = rng.standard_normal((2, 14, 14)) + 3 * rng.standard_normal((2, 14, 1))
    cube = np.tensordot(maps, rng.standard_normal((8, 2)), (0, 1)) + 0.1 * rng.standard_normal((14, 14, 8))
    return np.where(rng.random((14, 14, 1)) < 0.06, np.nan, cube)


def dead_fibre():
    cube = btd_ppl.simulate_btd((10, 9, 8), (2, 1), 25).data
    cube[3, 4] = 0
    return cube.transpose(0, 2, 1)


def samples():
    return labelled(btd_ppl.simulate_pta(12, (7, 6), (2, 3), 20).data)


def recording():
    time = np.arange(120)
    sources = np.array([np.sin(0.3 * time), np.cos(0.9 * time) * 0.99**time])
    rng = np.random.default_rng(0)
    signals = sources.T @ rng.standard_normal((2, 3)) + 0.02 * rng.standard_normal((120, 3))
    coords = {"time": ("time", time / 100, {"units": "s"}), "lead": ["a", "b", "c"]}
    return xr.DataArray(signals, coords, tuple(coords), "voltage", {"units": "mV"})


def scene():
    return labelled(btd_ppl.simulate_scene((12, 11, 14), 3, 40).data)


def noise():
    return np.random.default_rng(0).standard_normal((12, 11, 10))


RECIPES = {
    "btd": lambda: btd_ppl.fit_btd(
        labelled(block_terms()).transpose("wavelength", ...), vector_mode="wavelength"
    ),
    "btd-messy": lambda: btd_ppl.fit_btd(messy(), noise="slices+student", ranks=(2, 1)),
    "btd-levels": lambda: btd_ppl.fit_btd(labelled(block_terms()), noise="rows+columns", vector_mode="site"),
    "btd-complex": lambda: btd_ppl.fit_btd(block_terms(complex_valued=True), vector_mode=2),
    "btd-nonnegative": lambda: btd_ppl.fit_btd(block_terms() + 9, nonnegative="C", ranks=(2, 1), max_iter=20),
    "btd-all-nonnegative": lambda: btd_ppl.fit_btd(POSITIVE.data, nonnegative=True),
    "btd-unseen": lambda: btd_ppl.fit_btd(unseen_pixels(), noise="gaussian"),
    "btd-dead-fibre": lambda: btd_ppl.fit_btd(dead_fibre(), vector_mode=1),
    "btd-counts": lambda: btd_ppl.fit_btd(LAWS["poisson, gaps"][0], vector_mode=0),
    "btd-remainder": lambda: btd_ppl.fit_btd(
        with_gaps(labelled(LAWS["remainder"][0])), noise="remainder+signal"
    ),
    "btd-binary": lambda: btd_ppl.fit_btd(LAWS["logit, gaps"][0]),
    "btd-limits": lambda: btd_ppl.fit_btd(LAWS["ties"][0], noise="limits+ties+signal+pixels"),
    "btd-empty": lambda: btd_ppl.fit_btd(noise()),
    "pta": lambda: btd_ppl.fit_pta(samples()),
    "pta-variational": lambda: btd_ppl.fit_pta(samples(), strategy="variational"),
    "pta-gaps": lambda: btd_ppl.fit_pta(with_gaps(samples())),
    "pta-padded": lambda: btd_ppl.fit_pta(np.pad(samples().values, [(0, 0), (1, 0), (0, 2)])),
    "pta-empty": lambda: btd_ppl.fit_pta(noise()),
    "unmixing": lambda: btd_ppl.unmix(scene(), 3),
    "separation": lambda: btd_ppl.separate(recording()),
    "separation-empty": lambda: btd_ppl.separate(noise().reshape(-1, 4)),
}
MAIN = ["btd", "pta", "unmixing", "separation"]


@cache
def example(name):
    return RECIPES[name]()


def error_bars(result):
    """What a result says of its own doubt, by name. Each of these reads the saved covariances."""
    if isinstance(result, btd_ppl.BTDFit):
        terms, new = result.term_intervals(), result.transform(result.data)
        bars = {"std": result.std(), "maps": terms.maps, "C": terms.C, "new slices": new.std}
    elif isinstance(result, btd_ppl.PTAFit):
        bars = {"cores": result.transform(return_std=True)[1], "score": result.score()}
    else:
        return {}
    intervals = {"signal": result.interval(), "predictive": result.interval(predictive=True)}
    return bars | intervals | {"noise": result.noise_interval()}


def sample_guide(result):
    """One value of every site."""
    with jax.enable_x64(True):
        trace = handlers.trace(handlers.seed(result.guide, 0)).get_trace()
        return {name: np.asarray(site["value"]) for name, site in trace.items() if site["type"] == "sample"}


def log_densities(result, values):
    """Of the model and the guide, which between them read every saved parameter."""
    with jax.enable_x64(True):
        both = jax.jit(
            lambda values: [log_density(f, (), {}, values)[0] for f in (result.model, result.guide)]
        )
        return np.array(both(values))
