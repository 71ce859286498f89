"""The picture of each term's columns against the noise."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from btd_ppl.btd.result.structures import rejected_of
from btd_ppl.plots.drawing import BLUE, GREY, ORANGE, caption, new_figure, notice
from btd_ppl.plots.rejected import draw_rejected, if_data_is_at_hand

if TYPE_CHECKING:
    from btd_ppl.btd.result.fit import BTDFit

NO_TERMS = "No terms: nothing stands out from the noise."
MOST_LABELLED = 16  # terms, beyond which their chances would overlap


def ranks(fit: BTDFit) -> Figure:
    """Each term's column strengths, the singular values of its map, against the noise floor.

    With the data, rings mark each term's nearest rejected column, and the nearest rejected term, with their chances.
    """
    if not fit.n_terms:
        return notice(NO_TERMS)
    figure = new_figure(min(3.3 + 0.4 * fit.n_terms, 10), 2.9)
    ax = figure.subplots()
    floor, rejected, places = fit.noise_floor, [], []
    with if_data_is_at_hand():
        rejected = rejected_of(fit)
    for r, strengths in enumerate(fit.column_strengths):
        count = len(strengths) + bool(rejected and rejected[r])
        x = r + (np.arange(count) - (count - 1) / 2) * min(0.12, 0.8 / count)
        size = 3.5 if count < 12 else 1.8
        # A column that the data switched off would stretch the axis by hundreds of decades.
        ax.plot(
            x[: len(strengths)],
            np.maximum(strengths, floor / 100),
            "o-",
            color=BLUE,
            linewidth=0.5,
            markersize=size,
        )
        places.append(x[-1])
    for place, nearest in zip([*places, fit.n_terms], rejected):
        if nearest:
            chance = nearest.probability if fit.n_terms <= MOST_LABELLED else None
            draw_rejected(ax, place, floor * max(nearest.size, 0.01), chance)
    ax.axhline(floor, color=ORANGE, linestyle="--", label="noise floor")
    new = [fit.n_terms] if rejected and rejected[-1] else []
    ax.set(yscale="log", xlim=(-0.6, fit.n_terms + len(new) - 0.4), xlabel="term")
    ax.set_ylabel(caption("column strength", fit.labels.units))
    bottom, top = ax.get_ylim()
    ax.set_ylim(min(bottom, floor / 2) * (floor / max(top, floor)) ** 0.08, top)
    ax.axhspan(ax.get_ylim()[0], floor, color=GREY, alpha=0.12, linewidth=0)
    ticks = range(0, fit.n_terms, -(-fit.n_terms // 30))
    ax.set_xticks([*ticks, *new], [*map(str, ticks), *["new"] * len(new)])
    above = ax.secondary_xaxis("top")
    above.set_xticks(ticks, [str(fit.ranks[r]) for r in ticks])
    above.set_xlabel("rank")
    above.tick_params(length=0)
    above.spines["top"].set_visible(False)
    entries = dict(zip(*ax.get_legend_handles_labels()[::-1]))
    figure.legend(entries.values(), entries, ncols=2, loc="outside lower center")
    return figure
