"""The best structure at each level of detail. Tables and pictures import their libraries when asked for."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Fit = TypeVar("Fit")


class Plateau(NamedTuple):
    """A structure, and the assumed noise levels over which it is the best, in dB above the data's RMS."""

    ranks: tuple[int, ...]
    from_db: float  # the coarse end, which is the higher level
    to_db: float
    explained_variance: float


@dataclass(frozen=True, eq=False, repr=False)
class FitPath(Generic[Fit]):
    """The structures that a fit passes through as the noise that it assumes falls. `path[i]` is row i's fit."""

    plateaus: Sequence[Plateau]  # coarse to fine
    chosen: int
    fit_row: Callable[[int], Fit]  # called once for a row, when it is first asked for
    size: Callable[[tuple[int, ...]], int]  # of a structure, from its ranks
    size_name: str  # what that counts, such as "columns"
    _fits: dict[int, Fit] = field(default_factory=dict, init=False)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each structure: ranks, from_db, to_db, explained_variance and chosen."""
        import pandas as pd

        table = pd.DataFrame(list(self.plateaus), columns=list(Plateau._fields))
        return table.assign(chosen=table.index == self.chosen)

    def plot(self) -> Figure:
        """The noise levels and the explained variance against each structure's size, with the choice marked."""
        from btd_ppl.plots.drawing import house_style
        from btd_ppl.plots.scree import scree_figure

        table = self.table
        with house_style():
            return scree_figure(table.assign(size=table["ranks"].map(self.size)), self.size_name)

    def __len__(self) -> int:
        return len(self.plateaus)

    def __getitem__(self, row: int) -> Fit:
        if not -len(self) <= operator.index(row) < len(self):
            raise IndexError(f"row must be from 0 to {len(self) - 1}, got {row}")
        row = int(row) % len(self)
        if row not in self._fits:
            self._fits[row] = self.fit_row(row)
        return self._fits[row]

    def __iter__(self) -> Iterator[Fit]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return self._shown().to_string()

    def _repr_html_(self) -> str:
        return self._shown().to_html()

    def _shown(self) -> pd.DataFrame:
        table = self.table.round({"from_db": 1, "to_db": 1, "explained_variance": 4})
        return table.assign(chosen=["*" if chosen else "" for chosen in table["chosen"]])
