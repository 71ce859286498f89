"""Run by test_devices.py in a process of its own, since JAX fixes its devices at start-up.

With two arguments, a port and a process number, it is one of two processes joined on loopback.
"""

import re
import sys

import jax
import numpy as np
from btd_cases import rates, with_gaps, with_spikes, with_uneven_noise
from jax.sharding import NamedSharding, PartitionSpec

from btd_ppl import fit_btd, simulate_btd
from btd_ppl.core import tuning

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2 if sys.argv[1:] else 4)
if sys.argv[1:]:
    address = f"127.0.0.1:{sys.argv[1]}"
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(address, 2, int(sys.argv[2]), coordinator_bind_address=address)

from btd_ppl.observations import device  # noqa: E402

tuning.SAMPLE_ENTRIES = 5000  # else the sample of residuals would be all of this small tensor
truth = simulate_btd((24, 20, 48), (3, 2), 15)
mesh = jax.make_mesh((4,), ("shards",))
compiled = device._compiled
programs = {}


def recording(kernel, sharding):
    def run(*operands):
        key = (
            kernel,
            *((operand.shape, operand.dtype) for operand in jax.tree.leaves(operands) if np.ndim(operand)),
        )
        if key not in programs:
            programs[key] = compiled(kernel, sharding).lower(*operands).compile().as_text()
        result = compiled(kernel, sharding)(*operands)
        whole = operands[0] if isinstance(operands[0], jax.Array) else result
        assert len(whole.sharding.device_set) == 4
        assert not whole.is_fully_replicated
        return result

    return run


device._compiled = recording


def check(data, axis, **options):
    spec = PartitionSpec(*[None] * axis, "shards")
    single = data.astype(np.complex64 if np.iscomplexobj(data) else np.float32)
    sharded = jax.make_array_from_callback(data.shape, NamedSharding(mesh, spec), lambda index: single[index])
    fit, expected = fit_btd(sharded, **options), fit_btd(single, **options)
    assert (fit.ranks, fit.noise) == (expected.ranks, expected.noise), (fit, expected)
    np.testing.assert_allclose(fit.reconstruct(), expected.reconstruct(), atol=0.02 * truth.noise_std)
    return fit


check(truth.data, 0)
check(truth.data, 1, strategy="paper", max_terms=3, max_rank=4, max_iter=30)
assert len(programs) <= 9, "sweeps and pruning must not bring new shapes"
check(with_gaps(with_spikes(truth), seed=1), 0)
check(with_uneven_noise(truth).transpose(2, 0, 1), 0, noise="rows")
dead = truth.data * (np.arange(480).reshape(24, 20, 1) != 77)
assert check(dead, 1).slice_counts.tolist() == [479] * 48
if not sys.argv[1:]:
    rng = np.random.default_rng(0)
    assert check(rng.poisson(rates(truth.data.shape, (1,), 1)), 0).noise == "poisson"
    assert check(truth.data.clip(-truth.data.std() / 2), 0, max_terms=4).noise == "limits"
    with jax.set_mesh(mesh):
        check(truth.data, 0)
        check(with_gaps(truth.data), 0, max_terms=4)
    check(with_uneven_noise(truth).transpose(2, 0, 1), 1, vector_mode=0)
    check(truth.data * (1 + 1j), 0, noise="gaussian")
    check(truth.data, 2)
shapes = [shape for text in programs.values() for shape in re.findall(r"\[([\d,]+)\]\S* all-gather", text)]
assert shapes and [20, 24, 48] not in [sorted(map(int, shape.split(","))) for shape in shapes], (
    "data was gathered"
)
assert not jax.config.jax_enable_x64
print("agreed")
