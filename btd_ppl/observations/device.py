"""The store of a `jax.Array`, which stays on its devices. Import this only for such an array."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import zip_longest
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from btd_ppl.core import tuning
from btd_ppl.observations.store import Index, Kernel, Store, parse, standardised


@dataclass(frozen=True, eq=False)
class DeviceStore(Store):
    """Each pass is one compiled program, whose small results come to the host of every process."""

    grouped_along: int | None = None

    on_host: ClassVar = False

    @classmethod
    def of(cls, array: jax.Array, order: tuple[int, ...]) -> Self:
        """The same shards, on a mesh whose collectives the compiler chooses, as contractions over them need."""
        if isinstance(sharding := array.sharding, NamedSharding):
            auto = NamedSharding(Mesh(sharding.mesh.devices, sharding.mesh.axis_names), sharding.spec)
            with _own_settings():
                shards = [shard.data for shard in array.addressable_shards]
                array = jax.make_array_from_single_device_arrays(array.shape, auto, shards)
        return cls(array, order)

    @property
    def devices(self) -> int:  # type: ignore[override]
        return self.array.sharding.num_devices

    @property
    def is_shallow(self) -> bool:
        return self.shape[0] < self.devices

    def selected(self, rows: Sequence[np.ndarray]) -> Self:
        with _own_settings():
            return replace(self, array=self.array[:, *np.ix_(*rows)])

    def cached(self, most: int) -> Self:
        return self

    def part(self, index: Index = ()) -> np.ndarray:
        return self.total(_sliced, "->", index=tuple((span.start, span.stop, span.step) for span in index))[0]

    def each(
        self, kernel: Kernel, signature: str, *operands: Any, axis: int = 0, **static: Any
    ) -> Iterator[tuple[slice, Sequence[np.ndarray]]]:
        yield slice(0, self.shape[axis]), self.total(kernel, signature, *operands, **static)

    def total(
        self, kernel: Kernel, signature: str, *operands: Any, axis: int | None = 0, **static: Any
    ) -> Sequence[np.ndarray]:
        padded, widths = _padded(operands, signature)
        results = self._run(kernel, self._sharding(PartitionSpec()), padded, static)
        return [
            np.array(result)[tuple(slice(widths.get(name)) for name in axes)]
            for result, axes in zip_longest(results, parse(signature)[1], fillvalue="")
        ]

    def regrouped(self, axis: int) -> Self:
        """Devices then swap parts, and none gets the whole."""
        return replace(self, grouped_along=axis)

    def produce(self, kernel: Callable[..., Any], signature: str, *operands: Any) -> Any:
        with _own_settings():
            return _compiled(kernel, self.array.sharding)(*_padded(operands, signature)[0])

    def load(self) -> Any:
        return self._run(_sliced, None, [], {"index": ()})[0]

    def double_precision(self) -> AbstractContextManager[Any]:
        return _own_settings()

    def _run(self, kernel: Kernel, result_sharding: Any, operands: list[Any], static: dict[str, Any]) -> Any:
        grouping = None
        if self.grouped_along is not None and (everywhere := self._sharding(PartitionSpec())):
            grouping = self._sharding(PartitionSpec(*[None] * self.grouped_along, everywhere.mesh.axis_names))
        program = _on_standardised(kernel, self.order, grouping, tuple(static.items()))
        with _own_settings():
            return _compiled(program, result_sharding)(
                self.array, self.mean, self.scale, self.dead, *operands
            )

    def _sharding(self, spec: PartitionSpec) -> NamedSharding | None:
        sharding = self.array.sharding
        return NamedSharding(sharding.mesh, spec) if isinstance(sharding, NamedSharding) else None


@contextmanager
def _own_settings() -> Iterator[None]:
    """Double precision, and no mesh but the array's own."""
    with jax.enable_x64(True), jax.set_mesh(Mesh(np.empty((), object), ())):
        yield


def _padded(operands: Sequence[Any], signature: str) -> tuple[list[Any], dict[str, int]]:
    """Ranks zero-padded to 8, 16, 32, ..., so that pruning seldom brings a new shape to compile; and their widths."""
    widths, room, padded = {}, {}, list(operands)
    for n, (operand, axes) in enumerate(zip(operands, parse(signature)[0])):
        if operand is None:
            continue
        longest = max((size for size, name in zip(operand.shape, axes) if not name.isupper()), default=0)
        for size, name in zip(operand.shape, axes):
            if name.isupper() and name not in widths:
                wide = max(tuning.NARROWEST_PADDING, 1 << (size - 1).bit_length())
                widths[name], room[name] = size, min(wide, longest) if size <= longest else wide
        padded[n] = np.pad(
            operand, [(0, room.get(name, size) - size) for size, name in zip(operand.shape, axes)]
        )
    return padded, widths


@cache
def _on_standardised(kernel: Kernel, order: tuple[int, ...], grouping: Any, static: tuple) -> Kernel:
    def program(array: jax.Array, mean: Any, scale: Any, dead: Any, *operands: Any) -> Any:
        double = array.astype(jnp.promote_types(array.dtype, jnp.float64))
        block = standardised(double.transpose(order), mean, scale, dead)
        block = block if grouping is None else jax.lax.with_sharding_constraint(block, grouping)
        return kernel(block, *operands, **dict(static))

    return program


@cache
def _compiled(function: Callable[..., Any], sharding: Any) -> Callable[..., Any]:
    return jax.jit(function, out_shardings=sharding)


def _sliced(block: jax.Array, index: tuple) -> list[jax.Array]:
    return [block[tuple(slice(*bounds) for bounds in index)]]
