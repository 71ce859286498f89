"""Pictures of a Probabilistic Tensor Analysis."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from btd_ppl.core.arguments import whole_number
from btd_ppl.core.labels import Axis
from btd_ppl.plots.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    caption,
    draw_map,
    draw_vector,
    new_figure,
    notice,
)
from btd_ppl.plots.rejected import draw_rejected, if_data_is_at_hand
from btd_ppl.plots.residuals import residual_figure

if TYPE_CHECKING:
    from btd_ppl.pta.result.fit import PTAFit

NO_RANKS = "Every rank is zero: nothing stands out from the noise."


def loadings(fit: PTAFit, columns: int = 3) -> Figure:
    """For each mode: its strongest few columns, all its columns at unit length, and their strengths."""
    columns = whole_number("columns", columns)
    if not all(fit.ranks):
        return notice(NO_RANKS)
    figure = new_figure(8.4, 2.1 * len(fit.ranks) + 0.3)
    rows = figure.subplots(len(fit.ranks), 3, squeeze=False, width_ratios=(1.6, 1, 0.9))
    colours = [BLUE, ORANGE, GREEN, *colormaps["tab20b"](np.arange(columns) * 7 % 20)]
    modes = zip(rows, fit.labels.axes[1:], fit.loadings, fit.column_strengths)
    for (lines, image, scree), axis, W, strengths in modes:
        lengths = np.abs(W).max(0)
        unit = W / np.where(lengths, lengths, 1)
        unit /= np.maximum(np.linalg.norm(unit, axis=0), 1)
        for j, (column, colour) in enumerate(zip(unit.T[:columns], colours)):
            draw_vector(lines, axis, column, colour=colour, label=f"column {j}", zorder=3 - j / columns)
        lines.set(title=f"{caption(axis.name, None)}: rank {len(strengths)} of {axis.size}", ylabel="loading")
        draw_map(image, unit, axis, Axis("column", len(strengths)))
        image.set_aspect("auto")
        draw_vector(scree, Axis("column", len(strengths)), np.maximum(strengths / (fit.noise_std or 1), 0.01))
        floor = scree.axhline(1, color=GREY, linestyle="--", label="noise sd")
        scree.set(yscale="log", ylabel="signal sd / noise sd")
        scree.set_ylim(min(scree.get_ylim()[0], 0.5), max(scree.get_ylim()[1], 12))
        scree.tick_params(which="minor", labelleft=False)
    handles = max((row[0].get_legend_handles_labels()[0] for row in rows), key=len)
    figure.legend(handles=[*handles, floor], ncols=min(len(handles) + 1, 8), loc="outside lower center")
    return figure


def criteria(fit: PTAFit) -> Figure:
    """Each mode's AIC and BIC against its rank, above their least values, with the rank that was kept.

    With the data, a ring marks the nearest rejected dimension, with the chance that the rank is higher.
    """
    if not all(map(len, fit.bic_curves)) or not fit.bic_curves:
        return notice(NO_RANKS)
    figure = new_figure(2.5 * len(fit.ranks) + 0.5, 2.6)
    panels = figure.subplots(1, len(fit.ranks), squeeze=False)[0]
    for ax, axis, rank, aic, bic in zip(
        panels, fit.labels.axes[1:], fit.ranks, fit.aic_curves, fit.bic_curves
    ):
        for curve, name, colour in ((aic, "AIC", ORANGE), (bic, "BIC", BLUE)):
            marks = {"marker": "o", "markersize": 2.5 if len(curve) <= 40 else 0}
            ax.plot(np.arange(1, len(curve) + 1), curve - np.nanmin(curve), color=colour, label=name, **marks)
        ax.axvline(rank, color=GREY, linestyle="--", linewidth=0.8, label="rank kept", zorder=0)
        ax.set_yscale("symlog", linthresh=10, linscale=0.5)
        ax.set(
            title=f"{caption(axis.name, None)}: rank {rank}",
            xlabel="rank",
            ylim=(-2, 2 * max(ax.dataLim.y1, 10)),
        )
        ax.locator_params("x", integer=True, nbins=5, min_n_ticks=1)
    with if_data_is_at_hand():
        chances = fit.structures()
        for d, (ax, rank, bic) in enumerate(zip(panels, fit.ranks, fit.bic_curves)):
            if rank < len(bic):
                chance = sum(p for ranks, p in chances.items() if ranks[d] > rank)
                draw_rejected(ax, rank + 1, bic[rank] - np.nanmin(bic), chance, lift=6)
    panels[0].set_ylabel("criterion above its least value")
    handles = max((ax.get_legend_handles_labels()[0] for ax in panels), key=len)
    figure.legend(handles=handles, ncols=min(2 * len(panels), 4), loc="outside lower center")
    return figure


def residuals(fit: PTAFit) -> Figure:
    return residual_figure(fit, 0, "sample", fit.noise_std_by_entry)
