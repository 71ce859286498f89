"""The linear algebra of merging, halving and disentangling terms."""

import numpy as np

from btd_ppl.btd.terms.term import Term
from btd_ppl.core import tuning
from btd_ppl.core.linalg import adjoint, real_eigenvectors

Bases = tuple[np.ndarray, np.ndarray]


def close_pairs(terms: list[Term], std: float, K: int, slack: float) -> list[tuple[int, int]]:
    """Pairs whose loss of fit on merging is under `slack` times the evidence saved, closest first."""
    energy = np.array([term.energy for term in terms]) / std**2
    units = np.array([term.c / np.linalg.norm(term.c) for term in terms])
    cosines, joint = np.abs(units @ adjoint(units)), 1 / np.add.outer(1 / energy, 1 / energy)
    ratio = joint * (1 - cosines**2) / (K * np.log1p(joint / K) + tuning.TERM_CHARGE)
    r, s = np.nonzero(np.triu((ratio < slack) & (cosines > tuning.PARALLEL), 1))
    return [(r[n], s[n]) for n in np.argsort(ratio[r, s])]


def merged(first: Term, second: Term) -> Term:
    weighted = [term.c * np.sqrt(term.energy) / np.linalg.norm(term.c) for term in (first, second)]
    c = np.linalg.svd(np.column_stack(weighted), full_matrices=False)[0][:, 0]
    both = Term(first.A[:, :0], first.B[:, :0], c).joined(first).joined(second)
    (left, a), (right, b) = np.linalg.qr(both.A), np.linalg.qr(both.B)
    return Term.of(a @ b.T, c).lifted(left, right)


def halves(term: Term, bases: Bases, core: np.ndarray, direction: np.ndarray) -> list[Term]:
    """Split term + core o direction, with `core` in the term's bases, at the widest gap of their pencil."""
    left, right = bases
    own = adjoint(left) @ term.A @ (adjoint(right) @ term.B).T
    values, vectors = real_eigenvectors(core @ np.linalg.pinv(own))
    rows = np.linalg.pinv(vectors) @ own
    spread = values - values.mean()
    position = (spread * spread[np.abs(spread).argmax()].conj()).real
    order = np.argsort(position)
    groups = np.split(order, [np.diff(position[order]).argmax() + 1])
    return [
        Term.of(vectors[:, group] @ rows[group], term.c + values[group].mean() * direction)
        .cut(len(group))
        .lifted(left, right)
        for group in groups
    ]


def shared_parts(bases: list[Bases], members: np.ndarray) -> list[tuple[int, int, np.ndarray, np.ndarray]]:
    """Pairs of terms with row and column directions in common, and those directions, likeliest first."""
    if len(bases) < 2:
        return []
    sides = [np.hstack(side) for side in zip(*bases)]
    overlaps = [members.T @ np.abs(adjoint(side) @ side) ** 2 @ members for side in sides]
    ranks, found = members.sum(0), []
    chance = np.prod(
        [_chance_cosine(ranks[:, None] / len(side), ranks / len(side)) for side in sides], axis=0
    )
    threshold = np.clip((1 + chance) / 2, *tuning.SHARED_COSINE)
    roomy = np.add.outer(ranks, ranks) <= tuning.ROOMY * min(map(len, sides))  # larger spaces meet anyway
    for r, s in zip(*np.nonzero(np.triu((overlaps[0] * overlaps[1] > threshold**2) & roomy, 1))):
        (U, a, _), (V, b, _) = (np.linalg.svd(adjoint(own) @ other) for own, other in zip(bases[r], bases[s]))
        if count := np.count_nonzero(
            a * b > max(threshold[r, s], tuning.ALSO_SHARED[0] - tuning.ALSO_SHARED[1] * (1 - a[0] * b[0]))
        ):
            found.append((-a[0] * b[0], r, s, bases[r][0] @ U[:, :count], bases[r][1] @ V[:, :count]))
    return [part[1:] for part in sorted(found, key=lambda part: part[0])]


def _chance_cosine(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The largest cosine between random subspaces that fill the shares p and q of a space."""
    return np.where(p + q < 1, np.sqrt(np.abs(p * (1 - q))) + np.sqrt(np.abs(q * (1 - p))), 1)


def with_shared_part_freed(first: Term, second: Term, left: np.ndarray, right: np.ndarray) -> list[Term]:
    """The two terms less the part of each that lies in the given spaces, and a third made of those parts."""
    count, rests, parts = left.shape[1], [], []
    for term in (first, second):
        # Wedderburn's formula: the one part in those spaces whose removal lowers the rank by their dimension.
        a, b = np.linalg.pinv(term.A) @ left, np.linalg.pinv(term.B) @ right
        part = np.linalg.pinv(b.T @ a)
        rest = Term.of(np.eye(term.rank) - a @ part @ b.T, term.c).cut(term.rank - count)
        rests.append(rest.lifted(term.A, term.B))
        parts.append(np.outer(part, term.c))
    core, values, c = np.linalg.svd(parts[0] + parts[1], full_matrices=False)
    return [*rests, Term.of(core[:, 0].reshape(count, count) * values[0], c[0]).lifted(left, right)]
