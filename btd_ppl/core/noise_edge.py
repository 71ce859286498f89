"""Tell signal from white noise by a matrix's singular values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.core.linalg import short_gram


@dataclass(frozen=True)
class Scree:
    """`rank` components stand above noise of the given variance; `live` of them are not exactly null."""

    rank: int
    variance: float
    live: int
    is_singular: bool

    @classmethod
    def of(cls, values: np.ndarray, total: float, rows: int, columns: int) -> Self:
        """From the leading squared singular values of a matrix, and the sum of all of them."""
        short, long = sorted((rows, columns))
        rest = total - np.cumsum(values[:short])
        null = rest < tuning.NULL_SHARE * total
        live = int(null.argmax()) + 1 if null.any() else short
        taken = np.arange(1, min(live, len(rest) + 1))
        dof = (live - taken) * (long - taken)
        variance = rest[taken - 1] / dof
        edge = noise_edge(live - taken + 1, long - taken + 1)
        threshold = variance * edge**2 * np.exp(tuning.VARIANCE_DOUBT / dof)
        enough = min(tuning.NOISE_DOF_SHARE * live * long, tuning.AMPLE_NOISE_DOF)
        rank = int(taken[(values[taken - 1] > threshold) & (dof >= enough)].max(initial=0))
        noise = variance[rank - 1] if rank else total / (live * long)
        return cls(rank, float(noise), live, live < short)

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> Self:
        """A large matrix is thinned, which keeps its noise and can only lower its rank."""
        step = -(-min(matrix.shape) // tuning.LARGEST_EXACT)
        matrix = matrix[::step, ::step]
        values = np.linalg.eigvalsh(short_gram(matrix))[::-1]
        return cls.of(values, float(values.sum()), *matrix.shape)


def noise_edge(rows: Any, columns: Any, quantile: float = tuning.TRACY_WIDOM_QUANTILE) -> Any:
    """The singular value that a matrix of unit-variance noise seldom exceeds, by the Tracy-Widom law."""
    a, b = np.sqrt(rows - 0.5), np.sqrt(columns - 0.5)
    return a + b + quantile / 2 * np.cbrt(1 / a + 1 / b)
