"""The picture of a stability check."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from btd_ppl.plots.drawing import BLUE, GREEN, ORANGE, new_figure


def congruence_figure(table: pd.DataFrame, bar: float) -> Figure:
    """`table` has a row for each kind of trial and its number, and a column for each term."""
    terms = np.arange(table.shape[1])
    figure = new_figure(min(3.5 + 0.35 * len(terms), 10), 3)
    ax = figure.subplots()
    for kind, colour, marker, shift in (("halves", BLUE, "o", -0.12), ("start", GREEN, "^", 0.12)):
        rows = table[table.index.get_level_values("kind") == kind].to_numpy()
        ax.plot(np.tile(terms + shift, len(rows)), rows.ravel(), marker, color=colour, alpha=0.6, label=kind)
    ax.axhline(bar, color=ORANGE, linestyle="--", label="the same term")
    ax.set(xlabel="term", ylabel="congruence", xlim=(-0.6, len(terms) - 0.4))
    ax.set_ylim(min(table.min(axis=None), 0.85) - 0.03, 1.01)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    figure.legend(ncols=3, loc="outside lower center")
    return figure
