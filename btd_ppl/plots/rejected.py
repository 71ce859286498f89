"""The mark for the nearest column, term or dimension that a fit lacks."""

from contextlib import suppress
from typing import Any

from matplotlib.axes import Axes

from btd_ppl.core.evidence.structures import Rejected

COLOUR = "dimgrey"


def rejected_by(fit: Any) -> tuple[Rejected | None, ...]:
    """Nothing, if the data is absent, has changed or does not fit in memory. That must not cost the picture."""
    with suppress(ValueError, OSError, RuntimeError, MemoryError):
        return fit._structures.rejected
    return ()


def draw_rejected(ax: Axes, x: float, y: float, nearest: Rejected | None, lift: float = -11) -> None:
    """A ring, with the chance that it is real so many points above it."""
    ax.scatter(
        x, y, 16, facecolors="white", edgecolors=COLOUR, zorder=3, label="nearest rejected, and its chance"
    )
    if nearest:
        style: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "size": 7, "color": COLOUR}
        ax.annotate(f"{nearest.probability:.0%}", (x, y), (0, lift), **style)
