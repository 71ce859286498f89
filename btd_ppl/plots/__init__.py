"""Pictures of results, as Matplotlib figures. docs/pictures.md shows how to read each."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from btd_ppl.core.arguments import one_of
from btd_ppl.results import Result, kind_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each kind's pictures, the main one first, with the module that holds the function of that name.
PICTURES = {
    "btd": {"terms": "btd", "ranks": "btd", "elbo": "btd", "residuals": "residuals"},
    "pta": {"loadings": "pta", "criteria": "pta", "residuals": "residuals"},
    "unmixing": {"materials": "separation", "residuals": "residuals"},
    "separation": {"sources": "separation", "residuals": "residuals"},
}


def require_picture(kind: str, picture: str) -> None:
    one_of("picture", picture, list(PICTURES[kind]))


def plot(result: Result, picture: str | None = None, **options: Any) -> Figure:
    from btd_ppl.plots.drawing import house_style

    kind = kind_of(result)
    picture = next(iter(PICTURES[kind])) if picture is None else picture
    require_picture(kind, picture)
    with house_style():
        return getattr(import_module(f"{__name__}.{PICTURES[kind][picture]}"), picture)(result, **options)
