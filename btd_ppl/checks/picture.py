"""The picture of a comparison: points on the diagonal agree."""

import pandas as pd
from matplotlib.figure import Figure

from btd_ppl.checks.verdict import SAMPLERS
from btd_ppl.plots.drawing import BLUE, GREY, house_style, new_figure


def agreement_figure(moments: pd.DataFrame, approximation: str, sampler: str) -> Figure:
    ours, theirs = moments.loc[approximation], moments.loc[sampler]
    names = theirs.index.unique("quantity")
    with house_style():
        figure = new_figure(0.4 + 2.1 * len(names), 4.3)
        for name, column in zip(names, figure.subplots(2, len(names), squeeze=False).T):
            for moment, ax in zip(("mean", "sd"), column):
                x, y = theirs.loc[name][moment], ours.loc[name][moment]
                ax.plot(x, y, ".", color=BLUE, **({"ms": 2, "alpha": 0.5} if len(x) > 50 else {"ms": 6}))
                margin = 2 * max(theirs.loc[name]["sd"]) if moment == "mean" else 0.1 * max(*x, *y)
                limits = (min(*x, *y) - margin if moment == "mean" else 0, max(*x, *y) + margin)
                ax.plot(limits, limits, color=GREY, linewidth=0.6, zorder=0)
                ax.set(xlim=limits, ylim=limits, box_aspect=1)
                ax.set(
                    xlabel=f"{SAMPLERS[sampler].split()[0]} {moment}",
                    ylabel=f"{approximation.upper()} {moment}",
                )
                ax.locator_params(nbins=4)
            column[0].set_title(name)
    return figure
