"""Large data on disk and on devices gives the answer that it gives in memory, in little room and few passes."""

import os
import subprocess
import sys
import tracemalloc
from collections import Counter

import h5py
import numpy as np
import pytest
import zarr

from btd_ppl import fit_pta, simulate_pta
from btd_ppl.core import tuning


@pytest.fixture(scope="module")
def data():
    return simulate_pta(600, (80, 70), (6, 4), 0).data.astype(np.float32)


@pytest.fixture(scope="module")
def expected(data):
    return fit_pta(data)


class Counted:
    """An array that can only be sliced, and counts what is read."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim
        self.reads = Counter()

    def __getitem__(self, index):
        part = self.array[index]
        self.reads[part.size] += 1
        return part


@pytest.mark.parametrize("kind", ["memmap", "hdf5", "zarr"])
def test_files_give_the_same_answer(kind, data, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "DISK_BLOCK", 1 << 19)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        if kind == "memmap":
            np.save(tmp_path / "x.npy", data)
            stored = np.load(tmp_path / "x.npy", mmap_mode="r")
        elif kind == "hdf5":
            stored = file.create_dataset("x", data=data, chunks=(50, 40, 70))
        else:
            stored = zarr.create_array(
                str(tmp_path / "x.zarr"), data=data, chunks=(50, 80, 70), compressors=None
            )
        fit = fit_pta(stored)
        assert fit.ranks == expected.ranks == (6, 4)
        np.testing.assert_allclose(fit.transform(), expected.transform(), atol=1e-6)


@pytest.mark.parametrize("strategy", ["auto", "paper", "variational"])
def test_data_is_read_in_blocks_a_few_times(strategy, data, monkeypatch):
    monkeypatch.setattr(tuning, "DISK_BLOCK", 1 << 18)
    counted = Counted(data)
    fit_pta(counted, strategy=strategy)
    assert max(counted.reads) <= 1 << 18
    assert sum(size * times for size, times in counted.reads.items()) <= 9.1 * data.size


@pytest.mark.parametrize(
    ("n", "shape", "ranks"),
    [
        (1500, (60, 50), (6, 4)),
        (130, (25_000, 3), (3, 2)),
        (300_000, (6, 5), (6, 5)),
        (1, (250, 200, 150), (5, 4, 3)),
    ],
)
def test_working_memory_is_under_half_the_input(n, shape, ranks):
    truth = simulate_pta(n, shape, ranks, 10)
    data = (truth.data - truth.mean).astype(np.float32)
    tracemalloc.start()
    try:
        fit_pta(data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < data.nbytes / 2


@pytest.mark.parametrize("strategy", ["auto", "paper"])
def test_a_few_large_samples_are_read_in_slabs(strategy, monkeypatch):
    data = simulate_pta(3, (90, 70, 50), (4, 3, 3), 5).data
    data[:, 7] = 1
    fit = fit_pta(data, strategy=strategy)
    monkeypatch.setattr(tuning, "FEW_SAMPLES", 0)
    assert fit.ranks[:2] == (4, 3)
    np.testing.assert_allclose(fit.transform(), fit_pta(data, strategy=strategy).transform(), atol=1e-6)


def test_a_scatter_too_large_to_diagonalise_is_refused(data, monkeypatch):
    monkeypatch.setattr(tuning, "LARGEST_SCATTER", 75)
    with pytest.raises(ValueError, match=r"80 x 80 matrix.*fold"):
        fit_pta(data)


ON_DEVICES = """
import re, jax, numpy as np, pytest
from jax.sharding import NamedSharding, PartitionSpec
from btd_ppl import fit_pta, simulate_pta
from btd_ppl.observations import device

compiled = []
jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: compiled.append("backend_compile" in name))
compile_kernel = device._compiled


def without_gathering(kernel, sharding):
    def run(array, *operands):
        program = compile_kernel(kernel, sharding).lower(array, *operands).compile()
        gathered = re.findall(r"\\[([\\d,]+)\\]\\S* all-gather", program.as_text())
        assert all(np.prod(list(map(int, shape.split(",")))) < array.size / 2 for shape in gathered)
        return compile_kernel(kernel, sharding)(array, *operands)

    return run


device._compiled = without_gathering
mesh = jax.make_mesh((4,), ("devices",))
cases = [((24, 16, 12), (3, 2), PartitionSpec("devices")), ((64, 48, 40), (4, 3), PartitionSpec(None, "devices"))]
for (n, *shape), ranks, spec in cases:
    host = simulate_pta(n, shape, ranks, 10).data.astype(np.float32)
    sharded = jax.device_put(host, NamedSharding(mesh, spec))
    compiled.clear()
    with pytest.MonkeyPatch.context() as patch:
        value = type(sharded)._value

        def never_whole(array):
            assert array.size < host.size / 2, "the data was gathered"
            return value.fget(array)

        patch.setattr(type(sharded), "_value", property(never_whole))
        fit = fit_pta(sharded)
        assert 0 < sum(compiled) <= 13, sum(compiled)
        cores = fit.transform()
    assert fit.ranks == ranks
    np.testing.assert_allclose(cores, fit_pta(host).transform(), atol=1e-6)
device._compiled = compile_kernel
host = simulate_pta(24, (8,), (1,), 10, noise_ratios=(10,)).data.astype(np.float32)
for each in (host, np.where(host > 2, np.nan, host)):
    on_devices = jax.device_put(each, NamedSharding(mesh, PartitionSpec("devices")))
    fits = [fit_pta(x, ranks=1, noise="levels") for x in (on_devices, each)]
    np.testing.assert_allclose(*(fit.noise_std_by_entry for fit in fits), rtol=1e-6)
"""


def test_a_sharded_array_stays_on_its_devices():
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-W", "error", "-c", ON_DEVICES], env=os.environ | flags, check=True)
