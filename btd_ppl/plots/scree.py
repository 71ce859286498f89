"""The picture of a path: each structure is a step, as tall as the range of noise levels that it lasts for."""

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from btd_ppl.plots.drawing import BLUE, FEW, ORANGE, literal, new_figure, notice


def scree_figure(table: pd.DataFrame, size_name: str) -> Figure:
    """`table` is a path's, with a column of sizes."""
    if not table["size"].any():
        return notice("Nothing stands out from the noise at any level.")
    figure = new_figure(7.4, 3)
    levels, shares = figure.subplots(1, 2, sharex=True)
    ends, chosen = ["from_db", "to_db"], table[table["chosen"]]
    for rows, style in (
        (table, {"color": BLUE, "markersize": 2.5}),
        (chosen, {"color": ORANGE, "markersize": 5, "linewidth": 2.5}),
    ):
        levels.plot(np.repeat(rows["size"], 2), rows[ends].to_numpy().ravel(), marker="_", **style)
        (mark,) = shares.plot(rows["size"], rows["explained_variance"], marker="o", **style)
    if table["size"].max() > 2 * FEW:
        levels.set_xscale("symlog", linthresh=1, linscale=0.3)
        levels.xaxis.set_major_formatter(ticker.ScalarFormatter())
        levels.set_xlim(0.8 * table["size"].min(), 1.2 * table["size"].max())
    else:
        levels.locator_params("x", integer=True, min_n_ticks=1)
    levels.set(xlabel=size_name, ylabel="assumed noise / data's RMS (dB)")
    shares.set(xlabel=size_name, ylabel="explained variance")
    shares.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    figure.legend([mark], [f"chosen: ranks {literal(chosen['ranks'].item())}"], loc="outside lower center")
    return figure
