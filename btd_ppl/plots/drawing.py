"""The strokes that all pictures share: the figure, labelled axes, a map, and a vector with its band."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import dates, pyplot, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from btd_ppl.core.labels import Axis

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#777777"
FEW = 12  # up to this many entries are drawn as points, and each gets its label


@contextmanager
def house_style() -> Iterator[None]:
    """Unlike rc_context this restores only what it set: a notebook's first figure turns on interactive mode."""
    sizes: Any = {"font.size": 8, "axes.titlesize": 9, "figure.titlesize": 10, "legend.frameon": False}
    frame: Any = {"axes.spines.top": False, "axes.spines.right": False, "axes.linewidth": 0.6}
    text: Any = {"axes.titlelocation": "left", "axes.formatter.limits": (-3, 5), "text.usetex": False}
    style = sizes | frame | text | {"lines.linewidth": 1.1, "legend.fontsize": 8}
    before = {key: pyplot.rcParams[key] for key in style}
    pyplot.rcParams.update(style)
    try:
        yield
    finally:
        pyplot.rcParams.update(before)


class Picture(Figure):
    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """As a cell's value the figure is on show already, so pyplot need not show it again."""
        pyplot.close(self)
        return {}


def new_figure(width: float, height: float) -> Figure:
    return pyplot.figure(figsize=(width, height), layout="constrained", FigureClass=Picture)


def notice(message: str) -> Figure:
    figure = new_figure(5, 0.8)
    figure.text(0.5, 0.5, message, ha="center", va="center", size=10)
    return figure


def literal(text: Any, longest: int = 40) -> str:
    """Users' text, kept from being read as mathematics."""
    plain = re.sub(
        r"[\x00-\x1f\x7f]+", " ", text.decode(errors="replace") if isinstance(text, bytes) else str(text)
    )
    return (plain if len(plain) <= longest else plain[: longest - 1] + "…").replace("$", r"\$")


def caption(name: str | None, units: str | None) -> str:
    name = literal(re.sub(r"^mode_(\d+)$", r"mode \1", name or ""))
    return f"{name} ({literal(units)})".strip() if units else name


def is_categorical(axis: Axis) -> bool:
    return axis.coords is not None and axis.coords.dtype.kind not in "iufM"


def positions(axis: Axis) -> np.ndarray:
    return np.arange(axis.size) if axis.coords is None or is_categorical(axis) else axis.coords


def label_positions(ax: Axes, axis: Axis) -> None:
    """Mark the x axis of something drawn at `positions(axis)`."""
    if axis.coords is None or is_categorical(axis):
        label_indices(ax.xaxis, axis)
    elif axis.coords.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.locator_params("x", nbins=5, integer=axis.coords.dtype.kind != "f")
    ax.set_xlabel(caption(axis.name, axis.units))


def label_indices(side: Any, axis: Axis) -> None:
    """Mark one side of something drawn at 0, 1, 2, ... with the axis's coordinates."""
    side.set_label_text(caption(axis.name, axis.units))
    spaced = ticker.MaxNLocator(4, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    every = axis.size <= (FEW + 4 if is_categorical(axis) else 5)
    ticks = (
        range(axis.size)
        if every
        else [int(t) for t in spaced.tick_values(0, axis.size - 1) if 0 <= t < axis.size]
    )
    texts = [_tick_text(t if axis.coords is None else axis.coords[t]) for t in ticks]
    crowded = side.axis_name == "x" and sum(map(len, texts)) > 22
    side.set_ticks(
        ticks, texts, **({"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {})
    )


def _tick_text(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return f"{value:.4g}" if isinstance(value, float | np.floating) else literal(value, 16)


def draw_map(
    ax: Axes, values: np.ndarray, rows: Axis, columns: Axis, limits: Any = None, units: str = ""
) -> None:
    """An image with its colour bar. Signed values diverge from white at zero; complex ones show their modulus."""
    if np.iscomplexobj(values):
        values, units = np.abs(values), f"modulus ({units})" if units else "modulus"
    seen = values[np.isfinite(values)]
    # In a large map, a few extreme pixels should not wash out the rest.
    low, high = limits or np.percentile(
        seen if seen.size else [0], (0.2, 99.8) if seen.size > 999 else (0, 100)
    )
    if low == high and seen.size:
        low, high = seen.min(), seen.max()
    reach = max(-low, high)
    signed = min(-low, high) > 0.15 * reach
    if signed:
        low, high = -reach, reach
    aspect: Any = "equal" if 2 / 3 <= rows.size / columns.size <= 1.5 else "auto"
    image = ax.imshow(values, "RdBu_r" if signed else "viridis", vmin=low, vmax=high, aspect=aspect)
    ax.spines[:].set_visible(True)
    for side, axis in ((ax.yaxis, rows), (ax.xaxis, columns)):
        label_indices(side, axis)
        _round_ticks(side, axis)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.05, 1)), ticks=ticker.MaxNLocator(4))
    bar.ax.yaxis.set_offset_position("left")
    bar.set_label(literal(units))


def _round_ticks(side: Any, axis: Axis) -> None:
    """Where coordinates run one way, put the ticks at round values of them."""
    if axis.coords is None or axis.coords.dtype.kind not in "iuf" or axis.size <= 5:
        return
    order, coords = np.argsort(axis.coords), axis.coords.astype(float)
    if (np.diff(coords) > 0).all() or (np.diff(coords) < 0).all():
        marks = np.asarray(
            ticker.MaxNLocator(4, steps=[1, 2, 5, 10], integer=True).tick_values(coords.min(), coords.max())
        )
        marks = marks[(coords.min() <= marks) & (marks <= coords.max())]
        places = np.interp(marks, coords[order], order)
        if len(marks) > 1 and np.abs(np.diff(places)).min() > axis.size / 8:
            side.set_ticks(places, [f"{mark:.8g}" for mark in marks])


def draw_vector(
    ax: Axes, axis: Axis, values: np.ndarray, band: Any = None, colour: Any = BLUE, **line: Any
) -> None:
    """A line in its (low, high) band, or points with error bars where the entries are few or are categories."""
    if np.iscomplexobj(values):
        for part, name, shade in ((np.real, "real", colour), (np.imag, "imaginary", ORANGE)):
            draw_vector(
                ax, axis, part(values), band and tuple(map(part, band)), shade, **line | {"label": name}
            )
        return
    x = positions(axis)
    if axis.size <= FEW or is_categorical(axis):
        if band:
            ax.vlines(x, *band, color=colour, linewidth=1)
        joined = "none" if is_categorical(axis) else ":"
        ax.margins(x=0.5 / axis.size + 0.02)
        order = np.argsort(x)
        ax.plot(x[order], values[order], color=colour, marker="o", markersize=3, linestyle=joined, **line)
    else:
        breaks = _breaks(x)
        x = np.insert(x, breaks, x[breaks])
        values, *edges = (np.insert(y.astype(float), breaks, np.nan) for y in (values, *(band or ())))
        if edges:
            ax.fill_between(x, edges[0], edges[1], color=colour, alpha=0.3, linewidth=0)
        ax.plot(x, values, color=colour, **line)
        ax.margins(x=0.01)
    if np.nanmin(values, initial=0) < 0 < np.nanmax(values, initial=0):
        ax.axhline(0, color=GREY, linewidth=0.5, zorder=0)
    ax.locator_params("y", nbins=4)
    label_positions(ax, axis)


def _breaks(x: np.ndarray) -> np.ndarray:
    """Where a line should lift: at a few wide gaps or turns, such as a spectrum's removed water bands."""
    steps = np.diff(x.astype(np.int64 if x.dtype.kind == "M" else float))
    usual = np.median(steps)
    odd = (steps * np.sign(usual) < 0) | (np.abs(steps) > 4 * abs(usual))
    isolating = (odd[1:] & odd[:-1]).any() or odd[0] or odd[-1]
    return np.flatnonzero(odd & (not isolating)) + 1
