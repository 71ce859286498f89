"""What a search may find."""

from dataclasses import dataclass, replace
from typing import Self

from btd_ppl.core import tuning


@dataclass(frozen=True)
class Limits:
    """Bounds on the structure. `fixed` holds it as it is."""

    max_terms: int = tuning.MOST_TERMS
    max_rank: int = tuning.MOST_COLUMNS
    max_columns: int = tuning.MOST_COLUMNS
    min_terms: int = 0
    fixed: bool = False

    def is_full(self, ranks: tuple[int, ...]) -> bool:
        return len(ranks) >= self.max_terms or sum(ranks) >= tuning.NEARLY_FULL * self.max_columns

    def at_most(self, terms: float, columns: float) -> Self:
        """No tighter than `min_terms` allows."""
        terms = min(self.max_terms, max(terms, self.min_terms))
        return replace(
            self, max_terms=int(terms), max_columns=int(min(self.max_columns, max(columns, self.min_terms)))
        )
