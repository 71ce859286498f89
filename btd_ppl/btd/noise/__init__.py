"""The noise: white, of precision beta, as changed by any number of pieces, a file for each."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from btd_ppl.btd.noise.binary import Bernoulli
from btd_ppl.btd.noise.counts import NegativeBinomial, Poisson
from btd_ppl.btd.noise.discrete import Discrete
from btd_ppl.btd.noise.floor import Floor
from btd_ppl.btd.noise.gamma import GammaWeights
from btd_ppl.btd.noise.known import KnownSigma
from btd_ppl.btd.noise.levels import ColumnLevels, PixelLevels, RowLevels, SliceLevels
from btd_ppl.btd.noise.limits import Censoring
from btd_ppl.btd.noise.piece import Likelihood, Piece
from btd_ppl.btd.noise.remainder import Remainder
from btd_ppl.btd.noise.signal import SignalVariance
from btd_ppl.btd.noise.tails import NORMAL, Student, Tails
from btd_ppl.btd.noise.ties import Ties
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.errors import Errors, weighted
from btd_ppl.observations.weighted import by_entry

# In the order of their updates and names: what the values mean, then their weights, those with fewest parameters first.
READINGS: tuple[type[Piece], ...] = (Censoring, Ties, Floor)
WEIGHTINGS: tuple[type[Piece], ...] = (
    SignalVariance,
    SliceLevels,
    RowLevels,
    ColumnLevels,
    PixelLevels,
    Student,
)
PIECES: tuple[type[Piece], ...] = (
    Remainder,
    Poisson,
    NegativeBinomial,
    Bernoulli,
    *READINGS,
    KnownSigma,
    *WEIGHTINGS,
)


@dataclass(frozen=True, eq=False)
class NoiseModel:
    pieces: tuple[Piece, ...] = ()

    @classmethod
    def of(cls, pieces: Iterable[Piece | None]) -> Self:
        return cls(tuple(sorted(filter(None, pieces), key=lambda piece: PIECES.index(type(piece)))))

    @property
    def name(self) -> str:
        return "+".join(piece.tag for piece in self.pieces) or "gaussian"

    @property
    def tails(self) -> Tails:
        return next((piece for piece in self.pieces if isinstance(piece, Tails)), NORMAL)

    @property
    def law(self) -> Discrete | None:
        return next((piece for piece in self.pieces if isinstance(piece, Discrete)), None)

    @property
    def remainder(self) -> Remainder | None:
        return self.get(Remainder)

    @property
    def beta(self) -> float | None:
        """If it is known."""
        return next((piece.beta for piece in self.pieces if piece.beta), None)

    @property
    def targets(self) -> Any:
        """What the factors are fitted to, if that is not the data."""
        return next((piece.targets for piece in self.pieces if piece.targets is not None), None)

    @property
    def discounts(self) -> bool:
        return any(piece.discounts for piece in self.pieces)

    @property
    def is_by_entry(self) -> bool:
        """Whether its weights touch the tensor, as those of slices alone need not."""
        return any(piece.axes != (2,) for piece in self.pieces)

    @property
    def is_far_from_white(self) -> bool:
        """Whether its weights may span decades in a way that no scaling of the axes undoes."""
        return any(
            len(piece.axes) > 1 and not isinstance(piece, Student | Ties | Floor) for piece in self.pieces
        )

    @property
    def has_jitter(self) -> bool:
        """Which the values themselves do not show."""
        return any(isinstance(piece, Ties | Floor) for piece in self.pieces)

    @property
    def sites(self) -> list[GammaWeights]:
        """The pieces that are sites of the model."""
        return [piece for piece in self.pieces if isinstance(piece, GammaWeights)]

    def get(self, kind: type[Piece]) -> Any:
        return next((piece for piece in self.pieces if piece.tag == kind.tag), None)

    def having(self, kind: type[Piece], piece: Piece | None) -> Self:
        """With this piece in the place of its kind, or with none there."""
        return self.of([piece, *(other for other in self.pieces if other.tag != kind.tag)])

    def each(self, change: Callable[[Piece], Piece | None]) -> Self:
        return self.of(map(change, self.pieces))

    def view(self, data: Dense) -> Dense:
        """The data in a form that can take this noise's weights."""
        return by_entry(data) if self.is_by_entry else data

    def observe(self, data: Any) -> Any:
        """The `view` as the factors see it: Gaussian observations of precision beta times a weight."""
        if self.is_by_entry:
            *rest, last = (piece.trust for piece in self.pieces if piece.axes != (2,))
            targets = data.tensor.array if self.targets is None else self.targets
            if remainder := self.remainder:
                targets = targets - remainder.mean
            data = data.weighted_by_entry(weighted(last, rest), targets)
        return data.weighted(levels.weights) if (levels := self.get(SliceLevels)) else data

    def updated(self, errors: Errors, beta: float, normalise: bool) -> tuple[Self, float]:
        """Each piece's update in turn, and the weighted sum of the errors that they leave."""
        normalise = normalise and bool(self.law or not self.beta)
        noise, errors = self._in_turn(errors, lambda piece, *given: piece.updated(*given, beta, normalise))
        return noise, noise.total(errors)

    def drawn(self, errors: Errors, beta: float, rng: np.random.Generator) -> tuple[Self, Errors]:
        """Each piece's Gibbs draw in turn, and the errors that they leave."""
        return self._in_turn(errors, lambda piece, *given: piece.drawn(*given, beta, rng))

    def total(self, errors: Errors) -> float:
        """Their sum under these weights."""
        if not self.pieces:
            return errors.total
        if not self.is_by_entry:
            return float(errors.by_slice @ self.pieces[0].weights)
        return float(weighted(errors.by_entry, self.weights_beside(None)).sum())

    def reweighed(self, errors: Errors, beta: float) -> Self:
        """`updated`, with what was learnt from all slices held."""
        return self._in_turn(errors, lambda piece, *given: piece.reweighed(*given, beta))[0]

    def _in_turn(self, errors: Errors, step: Callable[..., tuple[Piece, Errors]]) -> tuple[Self, Errors]:
        noise = self
        for piece in self.pieces:
            piece, errors = step(piece, errors, noise.weights_beside(piece))
            noise = noise.having(type(piece), piece)
        return noise, errors

    def weights_beside(self, piece: Piece | None) -> list[Any]:
        others = (other for other in self.pieces if not piece or other.tag != piece.tag)
        return [other.broadcastable(other.weights) for other in others]

    @property
    def bound(self) -> float:
        """Its terms of the ELBO."""
        return sum(piece.bound for piece in self.pieces)

    @property
    def variance(self) -> Any:
        """Each entry's squared noise scale over 1 / beta, in a shape that broadcasts to I x J x K."""
        return math.prod((piece.variance for piece in self.pieces), start=np.ones((1, 1, 1)))

    def precision_along(self, axis: int) -> Any:
        """The weights that vary along this axis alone, as a column, or a single 1."""
        levels = (piece.weights[:, None] for piece in self.pieces if piece.axes == (axis,))
        return math.prod(levels, start=np.ones((1, 1)))

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments of `measured_model` that declare this noise."""
        arguments = {kind.keyword: piece.argument if (piece := self.get(kind)) else None for kind in PIECES}
        return arguments | {"beta": self.beta}


def declare_noise(likelihood: Likelihood, arguments: dict[str, Any]) -> Likelihood:
    """With each piece whose keyword has a value among the `arguments`."""
    if unknown := set(arguments) - {kind.keyword for kind in PIECES}:
        raise TypeError(f"the model has no argument {min(unknown)!r}")
    for kind in (
        *(kind for kind in PIECES if kind not in READINGS),
        *READINGS[::-1],
    ):  # measured, then recorded
        if arguments.get(kind.keyword) is not None:
            likelihood = kind.declare(arguments[kind.keyword], likelihood)
    return likelihood
