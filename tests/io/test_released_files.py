"""Files that any release wrote open whole: estimates, error bars, model and guide."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from example_results import RECIPES, error_bars, log_densities

from btd_ppl import load
from btd_ppl.io import saving

FOLDER = Path(__file__).with_name("saved")
RELEASED = sorted(FOLDER.glob("format*/*.nc"))


def assert_opens_whole(path, fixture):
    with np.load(fixture.with_suffix(".npz")) as then:
        result = load(path, then["data"])
        np.testing.assert_allclose(result.reconstruct(), then["reconstruction"], rtol=1e-6, atol=1e-9)
    view, now = xr.load_dataset(fixture, engine="h5netcdf"), result.to_xarray()
    for name, variable in view.data_vars.items():
        # Linear response widens the terms' bounds by an iterative solve, which is good to three digits.
        loose = 1e-3 * float(abs(variable).max()) if name.endswith(("_low", "_high")) and variable.size else 0
        xr.testing.assert_allclose(now[name], variable, atol=1e-8 + loose)
    for name, value in view.attrs.items():
        assert name in ("btd_ppl_format", "kind") or now.attrs[name] == pytest.approx(value)
    assert result.summary()
    if bars := error_bars(result):
        then = dict(np.load(fixture.with_suffix(".bars.npz")))
        for name, value in bars.items():
            if name in (
                "maps",
                "C",
                "signal",
                "predictive",
            ):  # by their widths, which the centres would swamp
                value, then[name] = np.diff(value, axis=0), np.diff(then[name], axis=0)
            np.testing.assert_allclose(value, then[name], rtol=5e-3, atol=1e-12, err_msg=name)
        if values := {name[5:]: value for name, value in then.items() if name.startswith("site ")}:
            np.testing.assert_allclose(log_densities(result, values), then["log densities"], rtol=1e-6)


def test_this_format_has_a_fixture_of_every_kind():
    assert {path.stem for path in FOLDER.glob(f"format{saving.FORMAT}/*.nc")} == set(RECIPES)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_files_of_every_release_open_whole(path):
    assert_opens_whole(path, path)


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("btd", "posterior.A.cov"),
        ("btd-complex", "posterior.C.cov"),
        ("btd-all-nonnegative", "posterior.B.scale"),
        ("btd-unseen", "unseen.variance"),
        ("btd", "posterior.s.shape"),
        ("pta-variational", "posterior.covariances.0"),
    ],
)
def test_a_misread_spread_would_be_noticed(name, array, tmp_path):
    fixture = FOLDER / "format1" / f"{name}.nc"
    with h5py.File(spoilt := shutil.copy(fixture, tmp_path), "a") as file:
        file[saving.STATE][array][...] *= 1.2
    with pytest.raises(AssertionError):
        assert_opens_whole(spoilt, fixture)
