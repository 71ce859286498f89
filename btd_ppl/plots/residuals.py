"""Residual checks, for every kind of result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri, stdtrit

from btd_ppl.core.memory import require_memory
from btd_ppl.observations.intake import intake
from btd_ppl.plots.drawing import BLUE, ORANGE, caption, draw_map, draw_vector, new_figure
from btd_ppl.plots.panels import split_axes

QUANTILES_FROM = 200_000  # entries


def residual_figure(
    result: Any,
    mode: int,
    part: str,
    levels: Any = None,
    dof: float | None = None,
    measured: Callable[[], np.ndarray] | None = None,
) -> Figure:
    """Their quantiles against the noise model's, their size in each `part` along an axis, and where they lie.

    `levels` broadcasts to the data, and `measured` gives that as it was fitted. By default they are the result's own.
    """
    if result.data is None:
        raise ValueError(
            "residuals need the data, which a saved result lacks; use load(path, data) in Python"
        )
    require_memory(32.0 * math.prod(result.labels.shape), "the residuals' picture", "draw that of a part")
    data = measured() if measured else np.asarray(intake(result.data)[0])
    along, others = split_axes(result.labels, mode)
    left_over = np.moveaxis(data - result.reconstruct(), mode, 0)
    levels = np.moveaxis(np.broadcast_to(result.noise_std if levels is None else levels, data.shape), mode, 0)
    figure = new_figure(9, 2.7)
    quantiles, by_slice, where = figure.subplots(1, 3, width_ratios=(1, 1.5, 1.1))
    _quantiles(quantiles, left_over, levels, dof)
    power = np.abs(left_over) ** 2
    # Under Student-t noise the level describes the residuals after their weights have discounted the outliers.
    trusted = power * np.moveaxis(result.weights, mode, 0) if dof else power
    size = _root_mean(trusted, tuple(range(1, power.ndim)))
    draw_vector(by_slice, along, size, label="weighted residual RMS" if dof else "residual RMS")
    level = _root_mean(levels**2, tuple(range(1, power.ndim)))
    draw_vector(by_slice, along, level, colour=ORANGE, label="fitted noise level", linewidth=0.8)
    by_slice.set(title=f"Size in each {part}", ylim=(0, None), ylabel=caption(None, result.labels.units))
    by_slice.set_ylim(top=1.1 * by_slice.get_ylim()[1])
    by_slice.legend()
    if len(others) == 1:
        draw_vector(where, others[0], _root_mean(power, (0,)), linewidth=0.7)
    else:
        draw_map(where, _root_mean(power, (0, *range(3, power.ndim))), others[0], others[1])
    where.set_title(f"RMS over the {part}s")
    return figure


def _root_mean(power: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    count = np.isfinite(power).sum(axes)
    return np.sqrt(np.nansum(power, axes) / np.where(count, count, np.nan))


def _quantiles(ax: Axes, left_over: np.ndarray, levels: np.ndarray, dof: float | None) -> None:
    picks = np.arange(left_over.size)
    if left_over.size > QUANTILES_FROM:
        picks = np.random.default_rng(0).integers(left_over.size, size=QUANTILES_FROM)
    places = np.unravel_index(picks, left_over.shape)
    scaled = left_over[places] / np.where(levels[places] > 0, levels[places], 1)
    scaled = scaled[np.isfinite(scaled)]
    if np.iscomplexobj(scaled):
        scaled = np.sqrt(2) * np.r_[scaled.real, scaled.imag]
    # Even steps along the normal axis keep every point in the tails, and few in the crowded middle.
    shares = (np.arange(len(scaled)) + 0.5) / len(scaled)
    normal = ndtri(shares)
    kept = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], 300)))
    expected = stdtrit(dof, shares[kept]) if dof else normal[kept]
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=ORANGE, linewidth=0.8)
    ax.plot(expected, np.sort(scaled)[kept], ".", color=BLUE, markersize=2.5)
    law = f"Student-t ({dof:.3g} dof)" if dof else "normal"
    ax.set(title="Quantiles", xlabel=f"{law} quantile", ylabel="residual / noise level")
    if dof and expected[-1] > 30:
        ax.set(xscale="symlog", yscale="symlog")
        marks = 10 ** np.arange(1, int(np.log10(expected[-1])) + 1, 2)
        ax.set_xticks([*-marks, 0, *marks])
