"""Pictures of unmixed scenes and separated recordings."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from btd_ppl.core.intervals import normal_width
from btd_ppl.core.text import percent
from btd_ppl.plots.drawing import caption, draw_map, draw_vector, notice
from btd_ppl.plots.panels import chosen, label_outer, maps_across, panel_pairs, split_axes
from btd_ppl.plots.residuals import residual_figure

if TYPE_CHECKING:
    from btd_ppl.separation.result import Separation, Unmixing


def materials(result: Unmixing, terms: int | Iterable[int] | None = None, level: float = 0.95) -> Figure:
    """Each material's abundance map, beside its spectrum with a credible band."""
    reach = normal_width(level) * result.endmember_std
    bands, (rows, columns) = split_axes(result.labels, result.vector_mode)
    shown = chosen(terms, result.n_terms)
    across = maps_across(len(shown))
    figure, pairs = panel_pairs(len(shown), result.n_terms, (2.2, 2.4), 1.65, across)
    for r, (left, right) in zip(shown, pairs):
        spectrum = result.endmembers[:, r]
        draw_map(left, result.abundances[r], rows, columns, limits=(0, 1))
        draw_vector(right, bands, spectrum, ((spectrum - reach[:, r]).clip(0), spectrum + reach[:, r]))
        left.set_title(f"Material {r}: {percent(result.abundances[r].mean())}")
        right.set(ylim=(0, None), ylabel=caption(result.labels.name, result.labels.units))
    pairs[0, 1].set_title(f"spectrum, {100 * level:g}% band", color="dimgrey", size=8)
    label_outer(pairs, across)
    return figure


def sources(result: Separation, terms: int | Iterable[int] | None = None) -> Figure:
    """Each source over time, beside its weight in each channel."""
    if not result.n_terms:
        return notice("No sources: nothing stands out from the noise.")
    time, (channels,) = split_axes(result.labels, result.time_mode)
    shown = chosen(terms, result.n_terms)
    across = 1 if len(shown) <= 8 else 2
    figure, pairs = panel_pairs(len(shown), result.n_terms, (5.4, 1.6), 1.05, across)
    for r, (left, right) in zip(shown, pairs):
        draw_vector(left, time, result.sources[r], linewidth=0.7)
        draw_vector(right, channels, result.mixing[:, r])
        left.set(title=f"Source {r}: order {result.orders[r]}", ylabel=caption(None, result.labels.units))
    pairs[0, 1].set_title("mixing vector", color="dimgrey", size=8)
    if result.sources.dtype.kind == "c":
        figure.legend(*pairs[0, 0].get_legend_handles_labels(), ncols=2, loc="outside lower right")
    label_outer(pairs, across)
    return figure


def residuals(result: Separation | Unmixing) -> Figure:
    return residual_figure(result, *result._profile_axis)
