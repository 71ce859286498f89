"""What a prior on a factor must provide."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from btd_ppl.core.records import Record, record, values
from btd_ppl.observations.equations import Equations
from btd_ppl.observations.moments import Moments


class Factor(Moments):
    """The class is a prior on a matrix whose column n has precision beta times `prior[n]`. An instance is its q."""

    tag: ClassVar[str]  # in saved files
    parameters: ClassVar[str]  # the fields that are saved
    nonnegative: ClassVar[bool] = False
    rotates: ClassVar[bool] = False  # whether mixtures of columns stay in the family, by `transformed`
    column_cost: ClassVar[float] = 0  # operations that each column adds to a sweep

    @staticmethod
    @abstractmethod
    def declare(precision: Any) -> Any:
        """The NumPyro prior on one row."""

    @abstractmethod
    def guide(self) -> Any:
        """q as a NumPyro distribution. A complex matrix has a leading axis for its two parts."""

    @classmethod
    @abstractmethod
    def at(cls, mean: np.ndarray, size: int) -> Self:
        """Concentrated on this value."""

    @abstractmethod
    def refit(self, equations: Equations, prior: np.ndarray, beta: float) -> Self:
        """A q of higher ELBO, given each row's normal equations in units of beta."""

    @classmethod
    @abstractmethod
    def redrawn(
        cls, value: np.ndarray, equations: Equations, prior: np.ndarray, beta: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Its Gibbs draw: a reversible step from `value` that keeps each row's conditional. See `refit`."""

    @property
    @abstractmethod
    def entropy(self) -> float:
        """Its terms of the ELBO: q's entropy plus the log normaliser of a prior of unit precision."""

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def scaled(self, factors: np.ndarray) -> Self: ...

    @abstractmethod
    def columns(self, kept: np.ndarray) -> Self: ...

    @abstractmethod
    def with_rows(self, rows: np.ndarray, mean: np.ndarray, cov: np.ndarray) -> Self:
        """With these rows as near as the family allows to normals, no narrower than those beside them."""

    def record(self) -> Record:
        return record(self.tag, self, self.parameters)

    @classmethod
    def from_record(cls, saved: Record) -> Self:
        return cls(**values(saved))

    @property
    def mode(self) -> np.ndarray:
        return self.mean

    @property
    def signal_share(self) -> np.ndarray:
        """How much of each column's expected energy is in its mean."""
        return np.vecdot(self.mean.T, self.mean.T).real / self.energy

    def transformed(self, matrix: np.ndarray) -> Self:
        raise NotImplementedError

    def extrapolated(self, earlier: Self) -> Self | None:
        """As far again in the direction that it came from, if the family allows that."""
        return None


def row_precisions(gram: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """conj(gram) + diag(prior), in units of beta."""
    precision = np.conjugate(gram)
    diagonal = np.einsum("inn->in", precision)
    diagonal *= 1 + 1e-12  # keeps duplicate columns in noiseless data from being singular
    diagonal += prior
    return precision
