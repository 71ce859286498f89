"""Names, coordinates and units of a tensor's axes, carried from the input to every output."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from btd_ppl.core.records import Record, record, values


@dataclass(frozen=True, eq=False)
class Axis:
    name: str
    size: int
    coords: np.ndarray | None = None
    units: str | None = None


@dataclass(frozen=True, eq=False)
class Labels:
    """The axes in the user's order, and the name and units of the values."""

    axes: tuple[Axis, ...]
    name: str | None = None
    units: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    def position(self, argument: str, mode: int | str) -> int:
        """The index of an axis given by number or by name."""
        if isinstance(mode, str) and mode in self.dims:
            return self.dims.index(mode)
        count = len(self.axes)
        if isinstance(mode, Integral) and -count <= int(mode) < count:
            return int(mode) % count
        raise ValueError(f"{argument} must be 0 to {count - 1} or one of {self.dims}, got {mode!r}")


def labels_record(labels: Labels) -> Record:
    axes = tuple(record("axis", axis, "name size coords units") for axis in labels.axes)
    return record("labels", labels, "name units", axes=axes)


def restore_labels(saved: Record) -> Labels:
    return Labels(tuple(Axis(**values(axis)) for axis in saved["axes"]), saved["name"], saved["units"])


def labels_of(data: Any, shape: Sequence[int]) -> Labels:
    """An xarray DataArray's own labels, or mode_0, mode_1, ... for any other array."""
    if not is_labelled(data):
        return Labels(tuple(Axis(f"mode_{d}", size) for d, size in enumerate(shape)))

    def axis(dim: Any) -> Axis:
        if dim not in data.coords:
            return Axis(str(dim), data.sizes[dim])
        return Axis(str(dim), data.sizes[dim], data[dim].to_numpy(), _text(data[dim].attrs.get("units")))

    return Labels(tuple(map(axis, data.dims)), _text(data.name), _text(data.attrs.get("units")))


def is_labelled(data: Any) -> bool:
    return hasattr(data, "coords") and hasattr(data, "variable")  # spares importing xarray


def require_same_coords(argument: str, fitted: Sequence[Axis], came: Sequence[Axis]) -> None:
    """An axis without coordinates agrees with any."""
    for known, axis in zip(fitted, came, strict=True):
        if not _same_coords(known.coords, axis.coords):
            raise ValueError(
                f"the coordinates of {axis.name!r} differ from the fitted ones; reindex {argument} to match"
            )


def _same_coords(fitted: np.ndarray | None, came: np.ndarray | None) -> bool:
    """Equal text counts too: NaN differs from itself, and a saved fit holds Python objects as their text."""
    if fitted is None or came is None or np.array_equal(fitted, came):
        return True
    return list(map(str, fitted.tolist())) == list(map(str, came.tolist()))


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
