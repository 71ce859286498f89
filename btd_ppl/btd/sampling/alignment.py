"""Remove from draws of A, B and C what the data cannot determine: order, scale, sign and rotation."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment


class FactorDraws(NamedTuple):
    """Real or complex, with any leading axes. The columns of A and B are grouped by term."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray


def align(
    draws: FactorDraws, reference: FactorDraws, ranks: tuple[int, ...], rotate: bool
) -> tuple[FactorDraws, np.ndarray]:
    """The same tensors with factors as near `reference` as can be, and each term's singular values.

    Columns of C get unit length, and A_r and B_r share the rest equally. Non-negative ones must not `rotate`.
    """
    term = np.repeat(np.arange(len(ranks)), np.array(ranks, int))
    A, B, C = _reorder(draws, reference, np.array(ranks, int), term)
    size = np.linalg.norm(C, axis=-2) * np.exp(1j * np.angle((reference.C.conj() * C).sum(-2)))
    size = (size if np.iscomplexobj(C) else size.real)[..., None, :]
    B, C = B * size[..., term], C / size
    singular_values = np.zeros((*A.shape[:-2], len(term)))
    for r in range(len(ranks)):
        block = np.flatnonzero(term == r)
        (Qa, Ra), (Qb, Rb) = np.linalg.qr(A[..., block]), np.linalg.qr(B[..., block])
        left, values, right = np.linalg.svd(Ra @ Rb.mT, full_matrices=False)
        singular_values[..., block[: values.shape[-1]]] = values
        if rotate:
            a, b = (basis * np.sqrt(values)[..., None, :] for basis in (Qa @ left, Qb @ right.mT))
            overlap = a.conj().mT @ reference.A[:, block] + b.mT @ reference.B[:, block].conj()
            left, _, right = np.linalg.svd(overlap, full_matrices=False)  # Procrustes
            A[..., block], B[..., block] = a @ (left @ right), b @ (left @ right).conj()
    if not rotate:
        balance = np.sqrt(np.linalg.norm(B, axis=-2) / np.linalg.norm(A, axis=-2))[..., None, :]
        A, B = A * balance, B / balance
    return FactorDraws(A, B, C), singular_values


def _reorder(draws: FactorDraws, reference: FactorDraws, ranks: np.ndarray, term: np.ndarray) -> FactorDraws:
    """Match each draw's terms with the reference's of the same rank, by the inner products of whole terms."""
    members = term[:, None] == np.arange(len(ranks))
    A, B, C = (wanted.conj().T @ drawn for wanted, drawn in zip(reference, draws))
    likeness = np.where(ranks[:, None] == ranks, ((members.T @ (A * B) @ members) * C).real, -np.inf)
    order = np.empty(likeness.shape[:-1], int)
    for index in np.ndindex(order.shape[:-1]):
        order[index] = linear_sum_assignment(likeness[index], maximize=True)[1]
    first = np.cumsum(ranks) - ranks
    columns = first[order][..., term] + np.arange(len(term)) - first[term]
    picks = (columns, columns, order)
    return FactorDraws(
        *(np.take_along_axis(factor, pick[..., None, :], -1) for factor, pick in zip(draws, picks))
    )
