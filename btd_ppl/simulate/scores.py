"""Score estimates against the truth, whatever their order, sign and scale."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.optimize import linear_sum_assignment


class Terms(Protocol):
    """A fit or a simulation."""

    @property
    def maps(self) -> np.ndarray: ...
    @property
    def C(self) -> np.ndarray: ...
    @property
    def ranks(self) -> tuple[int, ...]: ...


@dataclass(frozen=True)
class Match:
    """`pairs` holds (true term, found term); `exact` says that R and every L_r are right."""

    pairs: tuple[tuple[int, int], ...]
    nmse: float
    exact: bool


def match_terms(truth: Terms, found: Terms) -> Match:
    """Pair whole terms by the Hungarian method, so order, sign, scale and rotation do not matter.

    The NMSE is the paper's: each true term's relative squared error, summed. A missed term counts 1.
    """
    shapes = [(*terms.maps.shape[1:], len(terms.C)) for terms in (truth, found)]
    if shapes[0] != shapes[1]:
        raise ValueError(f"the two sets of terms have different shapes: {shapes[0]} and {shapes[1]}")

    def inner(left: Terms, right: Terms) -> np.ndarray:
        return (
            np.tensordot(left.maps.conj(), right.maps, ((1, 2), (1, 2))) * (left.C.conj().T @ right.C)
        ).real

    energy = inner(truth, truth).diagonal()[:, None]
    error = np.maximum(energy - 2 * inner(truth, found) + inner(found, found).diagonal(), 0) / energy
    true, matched = linear_sum_assignment(error)
    pairs = tuple(zip(true.tolist(), matched.tolist()))
    exact = len(truth.ranks) == len(found.ranks) and all(truth.ranks[t] == found.ranks[f] for t, f in pairs)
    return Match(pairs, float(error[true, matched].sum()) + len(truth.ranks) - len(pairs), exact)


def match_columns(true: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each true column, the index of its partner and their absolute cosine; -1 and 0 if none is left."""
    lengths = np.outer(np.linalg.norm(true, axis=0), np.linalg.norm(found, axis=0))
    cosines = np.minimum(abs(true.conj().T @ found) / np.where(lengths, lengths, 1), 1)
    rows, columns = linear_sum_assignment(np.arccos(cosines))
    partners, matched = np.full(len(cosines), -1), np.zeros(len(cosines))
    partners[rows], matched[rows] = columns, cosines[rows, columns]
    return partners, matched
