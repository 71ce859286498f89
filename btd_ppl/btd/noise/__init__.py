"""The noise: white, of precision beta, as changed by any number of pieces, a file for each."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, cast

import numpy as np

from btd_ppl.btd.noise.levels import ColumnLevels, RowLevels, SliceLevels
from btd_ppl.btd.noise.piece import Piece
from btd_ppl.btd.noise.tails import NORMAL, Student, Tails
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.view import Errors
from btd_ppl.observations.weighted import by_entry

# In the order of their updates and names. The slices come first, as their errors are summed under the others' weights.
PIECES: tuple[type[Piece], ...] = (SliceLevels, RowLevels, ColumnLevels, Student)


@dataclass(frozen=True, eq=False)
class Noise:
    pieces: tuple[Piece, ...] = ()

    @classmethod
    def named(cls, name: Any) -> Self:
        tags, known = str(name).split("+"), [kind.tag for kind in PIECES]
        if name != "gaussian" and not all(tag in known for tag in tags):
            choices = ", ".join(map(repr, ["auto", "gaussian", *known]))
            raise ValueError(
                f"noise must be one of {choices}, or a sum such as 'slices+student', got {name!r}"
            )
        return cls(tuple(kind.unfitted() for kind in PIECES if kind.tag in tags))

    @property
    def name(self) -> str:
        return "+".join(piece.tag for piece in self.pieces) or "gaussian"

    @property
    def tails(self) -> Tails:
        return next((piece for piece in self.pieces if isinstance(piece, Tails)), NORMAL)

    def get(self, kind: type[Piece]) -> Any:
        return next((piece for piece in self.pieces if piece.tag == kind.tag), None)

    def having(self, kind: type[Piece], piece: Piece | None) -> Self:
        """With this piece in the place of its kind, or with none there."""
        pieces = (piece if each is kind else self.get(each) for each in PIECES)
        return type(self)(tuple(filter(None, pieces)))

    def view(self, data: Dense) -> Dense:
        """The data in a form that can take this noise's weights."""
        return by_entry(data) if any(piece.axes != (2,) for piece in self.pieces) else data

    def observe(self, data: Any) -> Any:
        """The `view` as the factors see it: Gaussian observations of precision beta times a weight."""
        for piece in self.pieces:
            data = piece.observe(data)
        return data

    def updated(self, errors: Errors, beta: float, normalise: bool) -> tuple[Self, float]:
        """Each piece's update in turn, and the weighted sum of the errors that they leave.

        The data fix only beta times the weights. If beta's prior is vague, a mean weight of one is the best split.
        """
        noise, error = self, errors.total
        for piece in self.pieces:
            piece, error = piece.updated(errors, noise.weights_beside(piece), beta, normalise)
            noise = noise.having(type(piece), piece)
        return noise, error

    def weights_beside(self, piece: Piece) -> list[Any]:
        return [other.broadcastable(other.weights) for other in self.pieces if other.tag != piece.tag]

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
    def keywords(self) -> dict[str, float | None]:
        """The arguments of `measured_model` that declare this noise."""
        return {kind.keyword: piece.dof if (piece := self.get(kind)) else None for kind in PIECES}


def declare_noise(signal: Any, beta: Any, dofs: dict[str, float | None], marginal: bool) -> Any:
    """The NumPyro distribution of the data, with the sites of each piece whose keyword has a value in `dofs`."""
    from numpyro.distributions import Normal

    if unknown := set(dofs) - {kind.keyword for kind in PIECES}:
        raise TypeError(f"the model has no argument {min(unknown)!r}")
    precision, law = beta, cast(Any, Normal)
    for kind in PIECES:
        if (dof := dofs.get(kind.keyword)) and marginal and kind.marginal:
            law = partial(kind.marginal, dof)
        elif dof:
            precision = precision * kind.declare(dof, signal.shape[-3:])
    return law(signal, precision**-0.5)
