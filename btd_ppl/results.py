"""What every result can do. Each method imports its libraries when called, so a fit never pays for them."""

from __future__ import annotations

from dataclasses import replace
from html import escape
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import btd_ppl
from btd_ppl.core.labels import Labels, require_same_coords
from btd_ppl.observations.intake import intake

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

# The names that saved files and --json use, with the public class of each.
KINDS = {"btd": "BTDFit", "pta": "PTAFit", "unmixing": "Unmixing", "separation": "Separation"}

HEADLINE_FIGURES = {
    "btd": "n_terms ranks vector_mode noise noise_std explained_variance elbo converged stop_reason",
    "pta": "ranks noise_std explained_variance aic bic converged stop_reason",
    "unmixing": "n_terms rule pure_pixels vector_mode noise_std explained_variance",
    "separation": "n_terms orders window time_mode noise_std explained_variance",
}


class Summary(str):
    """Text that keeps its lines and columns when it is the value of a prompt or a notebook cell."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        # Notebooks typeset whatever stands between dollar signs, except inside <pre>.
        return f"<pre>{escape(self)}</pre>"


class Result:
    """The base of BTDFit, PTAFit, Unmixing and Separation, which are frozen dataclasses."""

    labels: Labels
    data: Any

    def summary(self) -> str:
        raise NotImplementedError

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write everything but the data to one netCDF file, atomically. `btd_ppl.load` reads it back."""
        from btd_ppl.io.saving import save

        save(self, path, overwrite=overwrite)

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
        from btd_ppl.plots import plot

        return plot(self, picture, **options)

    def to_xarray(self, level: float = 0.95) -> xr.Dataset:
        """The estimates, with the data's dimension names, coordinates and units. Bounds are at `level`."""
        from btd_ppl.io.datasets import to_xarray

        return to_xarray(self, level)

    def to_tensorly(self, form: str | None = None) -> Any:
        """The reconstruction as an exact TensorLy tensor, of the form "cp" or "tucker"."""
        from btd_ppl.io.tensorly import to_tensorly

        return to_tensorly(self, form)

    def to_arviz(self, *args: Any, **options: Any) -> xr.DataTree:
        """Draws from the closed-form posterior, in the shape that `run_nuts` returns."""
        from btd_ppl.checks.conversion import to_arviz

        return to_arviz(self, *args, **options)

    def _repr_html_(self) -> str:
        from btd_ppl.io.html import to_html

        return to_html(self)


def kind_of(result: Result) -> str:
    ancestry = [cls.__name__ for cls in type(result).__mro__]
    return next(kind for kind, name in KINDS.items() if name in ancestry)


def result_class(kind: str) -> type[Result]:
    return getattr(btd_ppl, KINDS[kind])


def headline_figures(result: Result) -> dict[str, Any]:
    """What --json prints, and a Dataset has as attributes."""
    return {name: getattr(result, name) for name in HEADLINE_FIGURES[kind_of(result)].split()}
