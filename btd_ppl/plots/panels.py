"""The layout that terms, materials and sources share: one pair of panels for each."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from btd_ppl.core.arguments import whole_number, whole_numbers
from btd_ppl.core.labels import Axis, Labels
from btd_ppl.plots.drawing import new_figure

SHOWN_BY_DEFAULT = 24


def chosen(terms: int | Iterable[int] | None, count: int) -> Sequence[int]:
    """The terms to draw: the first so many, or those listed."""
    if not isinstance(terms, Iterable):
        return range(min(count, SHOWN_BY_DEFAULT if terms is None else whole_number("terms", terms)))
    listed = whole_numbers("terms", terms, least=0)
    if not listed or max(listed) >= count:
        raise ValueError(f"terms must list numbers from 0 to {count - 1}, got {listed}")
    return listed


def split_axes(labels: Labels, mode: int) -> tuple[Axis, list[Axis]]:
    return labels.axes[mode], [axis for d, axis in enumerate(labels.axes) if d != mode]


def panel_pairs(
    shown: int, count: int, widths: tuple[float, float], height: float, across: int
) -> tuple[Figure, Any]:
    """A figure and its (left, right) axes, in reading order, with `across` pairs to a row."""
    down = math.ceil(shown / across)
    figure = new_figure(across * sum(widths), down * height + 0.45)
    grid = figure.subplots(down, 2 * across, squeeze=False, width_ratios=widths * across).reshape(-1, 2)
    for spare in grid[shown:].ravel():
        spare.remove()
    if shown < count:
        figure.suptitle(f"{shown} of {count} shown")
    return figure, grid[:shown]


def label_outer(pairs: np.ndarray, across: int) -> None:
    """Panels repeat their axes, so only the lowest in each column keeps its x labels."""
    for ax in pairs[:-across].ravel():
        ax.set_xlabel("")
        ax.tick_params(labelbottom=False)


def maps_across(shown: int) -> int:
    return 1 if shown <= 3 else 2 if shown <= 10 else 3
