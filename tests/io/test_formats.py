"""Each binary format, written by its own library, comes back with the same values and axis order."""

import h5py
import numpy as np
import psutil
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from scipy.io.matlab import MatlabObject
from spectral.io import envi

from btd_ppl import read
from btd_ppl.io import reading

CUBE = np.random.default_rng(0).standard_normal((3, 4, 5))
LABELLED = xr.DataArray(
    CUBE,
    {"site": ["a", "b", "c"], "day": xr.date_range("2024-01-01", periods=4), "nm": np.arange(5.0)},
    name="radiance",
    attrs={"units": "W"},
)


def save_v73(path, fill):
    """MATLAB's v7.3 layout: a 512-byte banner, then HDF5 with every array's axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        fill(file)
    with open(path, "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def put(group, name, array, matlab_class="double"):
    dataset = group.create_dataset(name, data=array.T)
    dataset.attrs["MATLAB_class"] = np.bytes_(matlab_class)
    return dataset


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file["scan/cube"], file["scan/axis"], file["note"] = CUBE, np.arange(5), "text"


def save_zarr(path):
    pytest.importorskip("zarr").save_array(path, CUBE)


WRITERS = {
    "a.npy": lambda path: np.save(path, CUBE),
    "a.npz": lambda path: np.savez_compressed(path, x=CUBE, axis=np.arange(5), notes=np.array({}, object)),
    "a.mat": lambda path: savemat(path, {"x": CUBE, "y": CUBE[0], "note": "text"}),
    "v73.MAT": lambda path: save_v73(path, lambda file: put(file, "x", CUBE)),
    "a.h5": save_hdf5,
    "a.nc": lambda path: LABELLED.to_netcdf(path, engine="h5netcdf"),
    "classic.nc": lambda path: LABELLED.to_netcdf(path, engine="scipy"),
    "a.hdr": lambda path: envi.save_image(str(path), CUBE, interleave="bil"),
    "a.zarr": save_zarr,
}


@pytest.mark.parametrize("name", WRITERS)
def test_values_and_axis_order(name, tmp_path):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(read(tmp_path / name), CUBE)


@pytest.mark.parametrize("name", WRITERS)
def test_a_small_file_is_let_go_of(name, tmp_path):
    WRITERS[name](tmp_path / name)
    array = read(tmp_path / name)
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]
    array[0] = 0  # the user's own copy
    np.testing.assert_array_equal(read(tmp_path / name), CUBE)


@pytest.mark.parametrize("name", ["a.npy", "v73.MAT", "a.h5", "a.nc", "a.hdr", "a.zarr"])
def test_a_large_file_stays_on_disk(name, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "LARGE_BYTES", 100)
    WRITERS[name](tmp_path / name)
    array = read(tmp_path / name)
    assert not (type(array) is np.ndarray and array.flags.writeable)
    if name == "a.nc":
        assert not array.variable._in_memory
    np.testing.assert_array_equal(array[1:3, :, 2:], CUBE[1:3, :, 2:])
    np.testing.assert_array_equal(array[1:2], CUBE[1:2])


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "a.zarr"])
@pytest.mark.parametrize("damage", ["truncated", "empty", "another format"])
def test_damaged_files_get_one_line(name, damage, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)
    victim = path.with_suffix(".img") if (name, damage) == ("a.hdr", "truncated") else path
    whole = victim.read_bytes()
    victim.write_bytes(
        {"truncated": whole[: len(whole) // 2], "empty": b""}.get(damage, b"<html>404</html>\n" * 40)
    )
    with pytest.raises(ValueError, match=name) as caught:
        read(path)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["a.nc", "classic.nc", "netcdf.h5", "a.zarr"])
def test_labels_are_kept(name, tmp_path):
    if name == "a.zarr":
        pytest.importorskip("zarr")
        LABELLED.to_dataset().to_zarr(tmp_path / name, consolidated=False, zarr_format=2)
    else:
        WRITERS.get(name, WRITERS["a.nc"])(tmp_path / name)
    xr.testing.assert_identical(read(tmp_path / name), LABELLED)


def test_netcdf_in_a_group_with_gaps_and_an_odd_calendar(tmp_path):
    time = ("time", [0, 1, 2], {"units": "days since 2000-01-01", "calendar": "360_day"})
    gappy = np.where(CUBE > 1, np.nan, CUBE)
    dataset = xr.Dataset({"x": (("time", "a", "b"), gappy)}, {"time": time})
    dataset.to_netcdf(
        tmp_path / "a.nc", engine="h5netcdf", group="run", encoding={"x": {"_FillValue": -999.0}}
    )
    np.testing.assert_array_equal(read(tmp_path / "a.nc", "run/x"), gappy)


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_netcdfs_default_fill_value_is_a_gap(engine, tmp_path):
    filled = LABELLED.where(CUBE < 1, 9.969209968386869e36).astype(np.float32)
    filled.to_netcdf(tmp_path / "a.nc", engine=engine, encoding={"radiance": {"_FillValue": None}})
    np.testing.assert_array_equal(read(tmp_path / "a.nc").isnull(), CUBE >= 1)


def test_hdf5_fill_value_and_scale_are_applied(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = np.array([[[2, -99], [4, 6]]], np.int16)
        file["x"].attrs.update(_FillValue=np.int16(-99), scale_factor=0.5)
    np.testing.assert_array_equal(read(tmp_path / "a.h5"), [[[1, np.nan], [2, 3]]])


@pytest.mark.parametrize("interleave", ["bil", "bip", "bsq"])
@pytest.mark.parametrize("name", ["a.hdr", "a.dat"])
def test_envi_header_is_applied(interleave, name, tmp_path):
    counts = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
    header = {"wavelength": [4, 5, 6, 7, 9], "wavelength units": "nm"}
    header |= {"reflectance scale factor": 100, "data ignore value": 7}
    envi.save_image(
        str(tmp_path / "a.hdr"), counts, interleave=interleave, metadata=header, ext=".dat", byteorder=1
    )
    cube = read(tmp_path / name)
    np.testing.assert_allclose(cube, np.where(counts == 7, np.nan, counts / 100))
    assert cube.wavelength.values.tolist() == [4, 5, 6, 7, 9]
    assert cube.wavelength.units == "nm"


def test_matlab_structs_cells_and_toolbox_objects(tmp_path):
    tensor = np.array([[(CUBE, np.array([CUBE.shape]))]], [("data", object), ("size", object)])
    cells = np.empty(2, object)
    cells[:] = [2 * CUBE, "text"]
    savemat(
        tmp_path / "a.mat", {"T": MatlabObject(tensor, "tensor"), "s": {"inner": {"x": CUBE[:1]}}, "c": cells}
    )
    np.testing.assert_array_equal(read(tmp_path / "a.mat", "T"), CUBE)
    np.testing.assert_array_equal(read(tmp_path / "a.mat", "c{1}"), 2 * CUBE)
    assert read(tmp_path / "a.mat", "s.inner.x").shape == (1, 4, 5)
    with pytest.raises(ValueError, match=r"several arrays: T.data \(3 x 4 x 5\), c\{1\}"):
        read(tmp_path / "a.mat")
    with pytest.raises(ValueError, match=r"no array of numbers named 'x'; it holds T.data"):
        read(tmp_path / "a.mat", "x")


def test_matlab_v73_structs_cells_text_and_complex_values(tmp_path):
    def fill(file):
        put(file.create_group("s"), "z", np.rec.fromarrays([CUBE, -CUBE], names="real,imag"))
        put(file, "long_text", np.ones((9, 9, 9), np.uint16), "char")
        cell = put(file.create_group("#refs#"), "a", CUBE[0])
        put(file, "c", np.array([[cell.ref]], h5py.ref_dtype), "cell")

    save_v73(tmp_path / "a.mat", fill)
    np.testing.assert_array_equal(read(tmp_path / "a.mat"), CUBE - 1j * CUBE)
    np.testing.assert_array_equal(read(tmp_path / "a.mat", "c{1}"), CUBE[0])


def test_a_small_cube_is_not_taken_for_the_data_beside_a_larger_matrix(tmp_path):
    np.savez(tmp_path / "a.npz", pixels=np.ones((50, 12)), abundances=CUBE)
    with pytest.raises(ValueError, match=r"pixels \(50 x 12\), abundances \(3 x 4 x 5\)"):
        read(tmp_path / "a.npz")
    assert read(tmp_path / "a.npz", reshape=(3, 4, -1)).shape == (3, 4, 50)


@given(st.tuples(*[st.integers(2, 5)] * 3), st.booleans(), st.booleans(), st.sampled_from(["npy", "mat"]))
def test_reshape_undoes_the_formats_own_flattening(tmp_path_factory, shape, transposed, kept_last, suffix):
    cube = np.arange(np.prod(shape), dtype=float).reshape(shape)
    flat = (-1, shape[2]) if kept_last else (shape[0], -1)
    matrix = cube.reshape(flat, order="F" if suffix == "mat" else "C")
    matrix = matrix.T if transposed else matrix
    path = tmp_path_factory.mktemp("reshape") / f"a.{suffix}"
    savemat(path, {"Y": matrix}) if suffix == "mat" else np.save(path, matrix)
    wanted = (*shape[:2], -1) if kept_last else (-1, *shape[1:])
    if len(matrix) == matrix.shape[1]:
        with pytest.raises(ValueError, match="either axis"):
            read(path, reshape=wanted)
    else:
        np.testing.assert_array_equal(read(path, reshape=wanted), cube)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("missing.npy", {}, "does not exist"),
        (".", {}, "is a folder"),
        ("a.xlsx", {}, "unknown file type"),
        ("a.img", {}, "needs its ENVI header"),
        ("a.npy", {"value": "x"}, "is not a table"),
        ("a.npy", {"reshape": (7, 7, -1)}, "cannot take reshape"),
    ],
)
def test_mistakes_are_named(name, options, message, tmp_path):
    np.save(tmp_path / "a.npy", CUBE[0])
    for other in ("a.xlsx", "a.img"):
        (tmp_path / other).write_text("x")
    with pytest.raises((ValueError, OSError), match=message):
        read(tmp_path / name, **options)
