"""Pictures of a block-term decomposition."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from btd_ppl.core.text import percent
from btd_ppl.plots.drawing import BLUE, GREY, ORANGE, caption, draw_map, draw_vector, new_figure, notice
from btd_ppl.plots.panels import chosen, label_outer, maps_across, panel_pairs, split_axes
from btd_ppl.plots.residuals import residual_figure

if TYPE_CHECKING:
    from btd_ppl.btd.result.fit import BTDFit

NO_TERMS = "No terms: nothing stands out from the noise."


def terms(fit: BTDFit, terms: int | Iterable[int] | None = None, level: float = 0.95) -> Figure:
    """Each term's map beside its vector with a credible band. Titles give its share of the terms' energy."""
    if not fit.n_terms:
        return notice(NO_TERMS)
    along, (rows, columns) = split_axes(fit.labels, fit.vector_mode)
    low, high = fit.term_intervals(level).C
    energy = np.array([np.sum((strengths / fit.scale) ** 2) for strengths in fit.column_strengths])
    shown = chosen(terms, fit.n_terms)
    across = maps_across(len(shown))
    figure, pairs = panel_pairs(len(shown), fit.n_terms, (2.3, 2.3), 1.65, across)
    for r, (left, right) in zip(shown, pairs):
        draw_map(left, fit.maps[r], rows, columns, units=fit.labels.units or "")
        draw_vector(right, along, fit.C[:, r], (low[:, r], high[:, r]))
        left.set_title(f"Term {r}: rank {fit.ranks[r]}, {percent(energy[r] / (energy.sum() or 1))}")
        if not fit.determined[r]:
            right.set_title("not determined", loc="right", color=ORANGE, size=8)
    pairs[0, 1].set_title(f"{100 * level:g}% band", loc="left", color="dimgrey", size=8)
    if np.iscomplexobj(fit.C):
        figure.legend(*pairs[0, 1].get_legend_handles_labels(), ncols=2, loc="outside lower right")
    label_outer(pairs, across)
    return figure


def ranks(fit: BTDFit) -> Figure:
    """Each term's column strengths, the singular values of its map, against the noise floor."""
    if not fit.n_terms:
        return notice(NO_TERMS)
    figure = new_figure(min(3 + 0.3 * fit.n_terms, 10), 2.9)
    ax = figure.subplots()
    floor = fit.noise_floor
    for r, strengths in enumerate(fit.column_strengths):
        offsets = np.arange(len(strengths)) - (len(strengths) - 1) / 2
        x = r + offsets * min(0.12, 0.8 / len(strengths))
        # A column that the data switched off would stretch the axis by hundreds of decades.
        ax.plot(
            x,
            np.maximum(strengths, floor / 100),
            "o-",
            color=BLUE,
            linewidth=0.5,
            markersize=3.5 if len(x) < 12 else 1.8,
        )
    ax.axhline(floor, color=ORANGE, linestyle="--")
    ax.set(yscale="log", xlim=(-0.6, fit.n_terms - 0.4), xlabel="term")
    ax.set_ylabel(caption("column strength", fit.labels.units))
    bottom, top = ax.get_ylim()
    ax.set_ylim(min(bottom, floor / 2, floor * (floor / top) ** 0.1), top)
    ax.axhspan(ax.get_ylim()[0], floor, color=GREY, alpha=0.12, linewidth=0)
    ticks = range(0, fit.n_terms, -(-fit.n_terms // 30))
    ax.set_xticks(ticks)
    above = ax.secondary_xaxis("top")
    above.set_xticks(ticks, [str(fit.ranks[r]) for r in ticks])
    above.set_xlabel("rank")
    above.tick_params(length=0)
    above.spines["top"].set_visible(False)
    ax.annotate("noise floor", (-0.6, floor), (4, -3), textcoords="offset points", va="top", color=ORANGE)
    return figure


def elbo(fit: BTDFit) -> Figure:
    """The ELBO at each recorded step, and what each step gained."""
    trace = fit.elbo_trace
    steps, gain = np.arange(1, len(trace) + 1), np.diff(trace, prepend=trace[0])
    figure = new_figure(6.4, 2.5)
    whole, rise = figure.subplots(1, 2, sharex=True)
    marks = {"color": BLUE, "marker": "o", "markersize": 2.5 if len(trace) < 80 else 0}
    whole.plot(steps, trace, **marks)
    whole.set(title=f"Stopped: {fit.stop_reason.replace('_', ' ')}", xlabel="step", ylabel="ELBO (nats)")
    whole.ticklabel_format(axis="y", style="plain", useOffset=False)
    whole.locator_params("x", integer=True, min_n_ticks=1)
    rise.plot(steps[gain > 0], gain[gain > 0], **marks)
    rise.set(title="Gain in each step", xlabel="step", ylabel="nats")
    if (gain > 0).any():
        rise.set(yscale="log", ylim=(gain[gain > 0].min() / 4, gain.max() * 4))
    return figure


def residuals(fit: BTDFit) -> Figure:
    def measured() -> np.ndarray:
        return np.moveaxis(fit._store.part(), 2, fit.vector_mode)

    levels = np.moveaxis(fit.scale * np.sqrt(fit.posterior.noise_variance), 2, fit.vector_mode)
    return residual_figure(fit, fit.vector_mode, "slice", levels, fit.dof, measured)
