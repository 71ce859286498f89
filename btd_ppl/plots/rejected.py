"""The mark for the nearest column, term or dimension that a fit lacks."""

from contextlib import AbstractContextManager, suppress
from typing import Any

from matplotlib.axes import Axes

COLOUR = "dimgrey"


def if_data_is_at_hand() -> AbstractContextManager[None]:
    """Data that is absent, has changed, or does not fit in memory costs a picture only these marks."""
    return suppress(ValueError, OSError, RuntimeError, MemoryError)


def draw_rejected(ax: Axes, x: float, y: float, chance: float | None, lift: float = -11) -> None:
    """A ring, with any chance that it is real so many points above it."""
    label = "nearest rejected" + ", and its chance" * (chance is not None)
    ax.scatter(x, y, 16, facecolors="white", edgecolors=COLOUR, zorder=3, label=label)
    if chance is not None:
        style: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "size": 7, "color": COLOUR}
        ax.annotate(f"{chance:.0%}", (x, y), (0, lift), **style)
