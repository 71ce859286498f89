"""Bring a searched structure into line with what the user fixed: the ranks, their number, or the signs."""

import numpy as np

from btd_ppl.btd.posterior import Posterior
from btd_ppl.btd.terms.term import Term, terms_of
from btd_ppl.core import tuning


def with_ranks(q: Posterior, ranks: tuple[int, ...], rng: np.random.Generator) -> list[Term]:
    """Pair terms with the wanted ranks by size, then cut weak columns or add random ones at the noise level."""
    found = sorted(terms_of(q), key=lambda term: (-term.rank, -term.strengths.min()))
    I, J, K = q.A.size, q.B.size, q.C.size
    terms = []
    for r, rank in enumerate(sorted(ranks, reverse=True)):
        A, B, c = found[r] if r < len(found) else (np.empty((I, 0)), np.empty((J, 0)), rng.standard_normal(K))
        extra = max(rank - A.shape[1], 0)
        size = (tuning.NEW_COLUMN_VARIANCE / q.beta / max(np.mean(np.abs(c) ** 2), 1e-100)) ** 0.25
        A, B = (np.hstack([M[:, :rank], size * rng.standard_normal((len(M), extra))]) for M in (A, B))
        terms.append(Term(A, B, c))
    return terms


def nonnegative_terms(terms: list[Term], maps_too: bool) -> list[Term]:
    """Turn each term the way that leaves most of it positive, and cut off the rest."""
    turned = []
    for A, B, c in terms:
        positive = np.linalg.norm(np.maximum(c, 0)) >= np.linalg.norm(np.minimum(c, 0))
        A, c = (A, c) if positive else (-A, -c)
        turned.append(Term(*(_nonnegative_factors(A, B) if maps_too else (A, B)), _floored(c)))
    return turned


def _nonnegative_factors(A: np.ndarray, B: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Non-negative W H' close to A B', by coordinate descent from the larger signed part of each column."""
    parts = [[np.linalg.norm(np.maximum(sign * M, 0), axis=0) for M in (A, B)] for sign in (1, -1)]
    signs = np.where(np.prod(parts[0], axis=0) >= np.prod(parts[1], axis=0), 1, -1)
    W, H = _floored(A * signs), _floored(B * signs)
    floor = tuning.NMF_FLOOR * min(W.max(), H.max())
    for _ in range(int(np.clip(tuning.NMF_COLUMN_STEPS / A.shape[1], *tuning.NMF_PASSES))):
        for own, other, left, right in ((W, H, A, B), (H, W, B, A)):
            gram, wanted = other.T @ other, left @ (right.T @ other)
            for n in range(len(gram)):
                own[:, n] = np.maximum(own[:, n] + (wanted[:, n] - own @ gram[n]) / gram[n, n], floor)
    balance = (np.linalg.norm(W, axis=0) / np.linalg.norm(H, axis=0) * np.sqrt(len(H) / len(W))) ** 0.5
    return W / balance, H * balance


def _floored(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, tuning.START_FLOOR * np.abs(values).max(0) + 1e-30)
