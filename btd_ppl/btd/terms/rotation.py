"""The best A_r T, B_r inv(T)' for each term. The likelihood ignores T, so sweeps alone find it slowly.

It makes <A_r'A_r> and <B_r'B_r> both diagonal, strongest column first. That fixes the product p^2 of each column's two
energies, and the scales say how they share it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.core.linalg import lower_root


def rotated_freely(q: Posterior) -> Posterior:
    """With `flat_scales` to follow: |a|^2 / I = |b|^2 / J."""
    return _rotated(q, lambda product: product * np.sqrt(q.A.size / q.B.size)) if _rotates(q) else q


def rotated_under_scales(q: Posterior) -> Posterior:
    """With the scales held, but sorted to match: beta s zeta (|a|^2 - |b|^2) = I - J."""
    if not _rotates(q):
        return q
    I, J, term = q.A.size, q.B.size, q.partition.term
    q = replace(q, s=q.s.take(np.lexsort((q.s.mean, term))))
    gap = q.parts * (I - J) / (2 * q.beta * q.s.mean * q.zeta.mean[term])

    def a_energy(product: np.ndarray) -> np.ndarray:
        larger = np.abs(gap) + np.hypot(gap, product)
        return larger if I >= J else product**2 / larger

    return _rotated(q, a_energy)


def _rotates(q: Posterior) -> bool:
    return q.A.rotates and q.B.rotates


def _rotated(q: Posterior, a_energy: Callable[[np.ndarray], np.ndarray]) -> Posterior:
    term = q.partition.term
    to_a, to_b, product = np.zeros_like(q.A.gram), np.zeros_like(q.B.gram), np.empty(len(term))
    roots = lower_root(np.array([q.A.gram, q.B.gram.conj()]) * (term[:, None] == term))
    for block in q.partition.blocks:
        root_a, root_b = roots[:, block, block]
        U, product[block], Vh = np.linalg.svd(root_a.conj().T @ root_b)
        to_a[block, block], to_b[block, block] = root_b @ Vh.conj().T, (root_a @ U).conj()
    norm = np.sqrt(a_energy(product))
    return replace(q, A=q.A.transformed(to_a * (norm / product)), B=q.B.transformed(to_b / norm))
