"""Data on disk, in other layouts or in other dtypes gives the in-memory answer, in few passes and little memory."""

import tracemalloc
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from btd_cases import with_gaps, with_spikes, with_uneven_noise
from hypothesis import given
from hypothesis import strategies as st

from btd_ppl import fit_btd, load, simulate_btd
from btd_ppl.core import memory, tuning
from btd_ppl.observations.intake import store_of
from btd_ppl.observations.tensor import Tensor

TRUTH = simulate_btd((26, 24, 22), (3, 2), 15)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(tuning, "SMALL_TENSOR", 0)
    for name in ("MEMORY_BLOCK", "DISK_BLOCK", "LARGEST_SLAB"):
        monkeypatch.setattr(tuning, name, 3000)


@given(
    st.permutations(range(3)),
    st.integers(0, 2),
    st.sampled_from(["f8", "f4", "i2", "c16", ">f8"]),
    st.booleans(),
)
def test_every_pass_matches_einsum(storage, vector_mode, dtype, strided):
    rng = np.random.default_rng(0)
    values = 9 * rng.standard_normal((5, 8, 6, 2)) @ ([1, 1j] if dtype == "c16" else [1, 0])
    array = np.ascontiguousarray(values.astype(dtype).transpose(storage)).transpose(np.argsort(storage))
    array = array[::-1, ::2] if strided else array
    Y = np.moveaxis(array, vector_mode, 2).astype(complex) / 3
    vectors, maps = rng.standard_normal((Y.shape[2], 2)), rng.standard_normal((2, *Y.shape[:2]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "MEMORY_BLOCK", 100)
        view = Tensor(store_of(array, vector_mode), 3.0)
        np.testing.assert_allclose(view.project(vectors), np.einsum("ijk,kr->rij", Y, vectors), atol=1e-10)
        np.testing.assert_allclose(view.contract(maps), np.einsum("ijk,rij->kr", Y, maps), atol=1e-10)
        np.testing.assert_allclose(view.gram(), np.einsum("ijk,ijl->kl", Y, Y.conj()), atol=1e-10)
        np.testing.assert_allclose(view.gram_times(vectors), view.gram() @ vectors, atol=1e-9)
        np.testing.assert_allclose(view.slice_energy(), (np.abs(Y) ** 2).sum((0, 1)))
        np.testing.assert_allclose(view.sample, Y)
        np.testing.assert_allclose(view.store.load() / 3, Y)


def stored(kind, data, folder, stack):
    if kind == "memmap":
        np.save(folder / "data.npy", data)
        return np.load(folder / "data.npy", mmap_mode="r")
    if kind == "zarr":
        return zarr.create_array(folder / "data.zarr", data=data, chunks=(4, 12, 11))
    if kind == "netcdf":
        xr.DataArray(data, dims=list("xyz")).to_netcdf(folder / "data.nc", engine="h5netcdf")
        array = xr.open_dataarray(folder / "data.nc", engine="h5netcdf")
        stack.addfinalizer(array.close)
        return array
    file = h5py.File(folder / "data.h5", "w")
    stack.addfinalizer(file.close)
    return file.create_dataset(
        "data", data=data, chunks=(*data.shape[:2], 1) if kind == "hdf5 by slice" else None
    )


@pytest.mark.parametrize("kind", ["memmap", "hdf5", "hdf5 by slice", "zarr", "netcdf"])
@pytest.mark.parametrize(
    "data",
    [TRUTH.data, with_uneven_noise(TRUTH), with_gaps(with_spikes(TRUTH), seed=1)],
    ids=["plain", "uneven", "messy"],
)
def test_data_on_disk_gives_the_answer_in_memory(kind, data, tmp_path, request):
    expected = fit_btd(data)
    request.getfixturevalue("small_blocks")
    fit = fit_btd(stored(kind, data, tmp_path, request))
    assert (fit.ranks, fit.noise) == (expected.ranks, expected.noise)
    np.testing.assert_allclose(fit.reconstruct(), expected.reconstruct(), atol=0.02 * TRUTH.noise_std)


@pytest.mark.parametrize("kind", ["memmap", "hdf5", "hdf5 by slice", "zarr", "netcdf"])
@pytest.mark.usefixtures("small_blocks")
def test_dead_fibres_on_disk_are_gaps_and_stay_so_when_saved(kind, tmp_path, request):
    dead = np.zeros(TRUTH.data.shape, bool)
    dead[3, 4] = dead[:, 5, 6] = dead[:, :, 9] = True
    expected = fit_btd(np.where(dead, np.nan, TRUTH.data))
    fit_btd(stored(kind, np.where(dead, 0, TRUTH.data), tmp_path, request)).save(tmp_path / "fit.npz")
    fit = load(tmp_path / "fit.npz")
    np.testing.assert_array_equal(fit.slice_counts, (~dead).sum((0, 1)))
    assert not fit.reconstruct()[dead].any()
    bounds = (np.array(each.interval())[:, ~dead] for each in (fit, expected))
    np.testing.assert_allclose(*bounds, atol=0.02 * TRUTH.noise_std)


@pytest.mark.usefixtures("small_blocks")
def test_data_on_disk_is_read_in_few_passes_of_small_blocks(monkeypatch):
    monkeypatch.setattr("btd_ppl.core.tuning.SAMPLE_ENTRIES", 1000)

    class Counted:
        shape, dtype, reads = TRUTH.data.shape, TRUTH.data.dtype, []

        def __getitem__(self, index):
            self.reads.append(TRUTH.data[index].size)
            return TRUTH.data[index]

    fit_btd(Counted(), noise="gaussian")
    assert max(Counted.reads) <= 3000
    assert sum(Counted.reads) <= 7 * TRUTH.data.size


@pytest.mark.parametrize(("dtype", "vector_mode"), [("f8", 2), ("f4", 2), ("f4", 1)])
def test_working_memory_is_under_half_the_input(dtype, vector_mode):
    data = simulate_btd((200, 200, 200), (4, 3), 10).data.astype(dtype)
    data = np.ascontiguousarray(np.moveaxis(data, 2, vector_mode))
    tracemalloc.start()
    fit = fit_btd(data, vector_mode=vector_mode)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sorted(fit.ranks) == [3, 4]
    assert peak < data.nbytes / 2


def test_what_cannot_fit_is_refused_with_its_size(monkeypatch):
    fit = fit_btd(TRUTH.data)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=1e5))
    with pytest.raises(MemoryError, match=r"gaps or outliers.*\(26, 24, 22\).*0.000988 GB"):
        fit_btd(with_gaps(TRUTH.data))
    with pytest.raises(MemoryError, match=r"reconstruction needs about 0\.00011 GB"):
        fit.reconstruct()


def test_heavy_tails_too_large_to_model_are_named_and_refused_only_if_they_became_terms(monkeypatch):
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=5e5))
    data = TRUTH.signal + TRUTH.noise_std * np.random.default_rng(0).standard_t(8, TRUTH.data.shape)
    fit = fit_btd(data)
    assert (fit.noise, sorted(fit.ranks)) == ("gaussian", [2, 3])
    assert "student too large for memory" in fit.summary()
    data[1, 2, 3] = 1e3
    with pytest.raises(MemoryError, match="'student' noise"):
        fit_btd(data)
