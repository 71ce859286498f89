"""What every result can do. Each method imports its libraries when called, so a fit never pays for them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from btd_ppl.core.arguments import one_of
from btd_ppl.core.labels import Labels, labels_record, require_same_coords, restore_labels
from btd_ppl.core.records import Record, record, values
from btd_ppl.core.text import to_html
from btd_ppl.observations.intake import intake

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from btd_ppl.checks.subject import Subject
    from btd_ppl.io.datasets import Variables


class Result(ABC):
    """The base of BTDFit, PTAFit, Unmixing and Separation, which are frozen dataclasses."""

    labels: Labels
    data: Any

    kind: ClassVar[str]  # its name in saved files and --json
    pictures: ClassVar[tuple[str, ...]]  # the main one first
    _drawn_by: ClassVar[str]  # the module with a function of each name
    _forms: ClassVar[tuple[str, ...]]  # of TensorLy's, the default first
    _headline: ClassVar[str]  # the figures that --json prints, and a Dataset has as attributes
    _saved: ClassVar[str]  # the fields that are saved as they are

    @abstractmethod
    def summary(self) -> str: ...

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write everything but the data to one netCDF file, atomically. `btd_ppl.load` reads it back."""
        from btd_ppl.io.saving import write

        saved = record(
            self.kind, self, self._saved, labels=labels_record(self.labels), **self._part_records()
        )
        write(path, saved, self.to_xarray(), self.labels.dims, overwrite)

    def with_data(self, data: Any) -> Self:
        """This result joined to the data that it was fitted to, which saved files do not hold."""
        _, labels = intake(data)
        if labels.shape != self.labels.shape:
            raise ValueError(f"data must have the fitted shape {self.labels.shape}, got {labels.shape}")
        if labels.dims != self.labels.dims and set(labels.dims) == set(self.labels.dims):
            raise ValueError(
                f"data must have its axes in the fitted order {self.labels.dims}, got {labels.dims}"
            )
        require_same_coords("data", self.labels.axes, labels.axes)
        return replace(self, data=data)  # type: ignore[type-var]

    def plot(self, picture: str | None = None, **options: Any) -> Figure:
        """The main picture, or another by name, such as "ranks", "elbo" or "residuals"."""
        from btd_ppl.plots.drawing import house_style

        picture = self.pictures[0] if picture is None else picture
        one_of("picture", picture, self.pictures)
        with house_style():
            return getattr(import_module(self._drawn_by), picture)(self, **options)

    def to_xarray(self, level: float = 0.95) -> xr.Dataset:
        """The estimates, with the data's dimension names, coordinates and units. Bounds are at `level`."""
        from btd_ppl.io.datasets import to_dataset

        return to_dataset(self.labels, self._variables(level), headline_figures(self), level)

    def to_tensorly(self, form: str | None = None) -> Any:
        """The reconstruction, less any remainder, as an exact TensorLy tensor, of the form "cp" or "tucker"."""
        from btd_ppl.io.tensorly import to_tensorly

        form = self._forms[0] if form is None else form
        one_of("form", form, self._forms)
        return to_tensorly(form, *self._factorised(form))

    def to_arviz(self, *args: Any, **options: Any) -> xr.DataTree:
        """Draws from the closed-form posterior, in the shape that `run_nuts` returns."""
        from btd_ppl.checks.conversion import to_arviz

        return to_arviz(self, *args, **options)

    def _repr_html_(self) -> str:
        return to_html(self.summary(), self.labels)

    def _subject(self) -> Subject | None:
        """This result as NUTS and SVI see it, if it has a model."""
        return None

    def _part_records(self) -> Record:
        """The records of the fields that are neither plain values nor arrays."""
        return {}

    @classmethod
    def _restore_parts(cls, saved: Record) -> dict[str, Any]:
        return {}

    @abstractmethod
    def _variables(self, level: float) -> Variables: ...

    @abstractmethod
    def _factorised(self, form: str) -> tuple[np.ndarray, list[np.ndarray]]:
        """The weights or the core, and a factor for each of the data's axes."""


def restore_result(cls: Any, saved: Record) -> Result:
    labels = restore_labels(saved["labels"])
    return cls(**values(saved, cls._saved), **cls._restore_parts(saved), labels=labels, data=None)


def headline_figures(result: Result) -> dict[str, Any]:
    return {name: getattr(result, name) for name in result._headline.split()}


def in_place(factors: list[Any], mode: int) -> list[Any]:
    """The last factor goes to the user's position."""
    *rest, last = factors
    return [*rest[:mode], last, *rest[mode:]]
