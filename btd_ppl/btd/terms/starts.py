"""Starting points that are already close to the answer."""

import math
from collections.abc import Iterator

import numpy as np

from btd_ppl.btd.terms.limits import Limits
from btd_ppl.btd.terms.pruning import supported_rank
from btd_ppl.btd.terms.term import Term, nonempty
from btd_ppl.core import tuning
from btd_ppl.core.linalg import adjoint, left_singular, real_eigenvectors, short_gram
from btd_ppl.core.noise_edge import Scree, noise_edge
from btd_ppl.observations.compressed import Compressed


def unmixing_starts(data: Compressed, limits: Limits) -> Iterator[tuple[list[Term], float]]:
    """Terms and a noise sd, for each reading of the vector mode's spectrum that the data leave open."""
    scree, slices = data.scree, data.slices[: limits.max_terms]
    floor = tuning.RESOLUTION * data.energy / data.count
    if may_all_be_signal(data):
        std = _noise_by_unmixing(data.slices[: scree.live], floor)
        yield unmixed_terms(slices[: scree.live], std, limits), std
        if scree.live - scree.rank <= tuning.SPARE_DIRECTIONS:
            return
    if count := max(scree.rank, limits.min_terms):
        std = math.sqrt(max(scree.variance, floor))
        yield unmixed_terms(slices[:count], std, limits), std


def may_all_be_signal(data: Compressed) -> bool:
    """Whether even the weakest direction may be signal. Then only low rank can tell the noise level."""
    if (scree := data.scree).live > len(data.slices):
        return False
    weakest, doubtful = (
        Scree.of_matrix(data.slices[scree.live - 1]),
        scree.live - scree.rank <= tuning.SPARE_DIRECTIONS,
    )
    return bool(doubtful or weakest.rank or scree.is_singular or weakest.is_singular)


def unmixed_terms(slices: np.ndarray, std: float, limits: Limits, W: np.ndarray | None = None) -> list[Term]:
    """One term for each low-rank mixture of the slices, starting from the mixtures W if given."""
    small, left, right = _shrunk(slices, std)
    last_level = std**2 * max(slices.shape[1:])
    W = unmix(small, last_level) if W is None else unmix(small, last_level, tuning.REHEATING * last_level, W)
    terms = [Term.of(matrix, c) for matrix, c in zip(np.tensordot(W, small, 1), np.linalg.inv(W).T)]
    return cut_at_noise([term.lifted(left, right) for term in terms], std, limits)


def random_mixtures(slices: np.ndarray, std: float, limits: Limits, rng: np.random.Generator) -> list[Term]:
    """Unmixed only a little, so that each start has its own basin."""
    turn = np.linalg.qr(rng.standard_normal((len(slices),) * 2)).Q
    return unmixed_terms(slices, std, limits, turn.astype(slices.dtype))


def cut_at_noise(terms: list[Term], std: float, limits: Limits) -> list[Term]:
    """Keep the singular vectors that stand above noise of the given sd in each map, as the limits allow."""
    values = np.array([term.strengths / np.linalg.norm(term.c) for term in terms])[:, : limits.max_rank]
    I, J = len(terms[0].A), len(terms[0].B)
    keep = np.arange(values.shape[1]) < np.array([[supported_rank(row / std, I, J)] for row in values])
    if keep.sum() > limits.max_columns:
        keep &= values > np.sort(values[keep])[-limits.max_columns - 1]
    keep[np.argsort(-values[:, 0])[: limits.min_terms], 0] = True
    return nonempty(term.cut(rank) for term, rank in zip(terms, keep.sum(1)))


def unmix(
    slices: np.ndarray, last_level: float, first_level: float | None = None, W: np.ndarray | None = None
) -> np.ndarray:
    """Unit rows W whose mixtures E_r of the slices have low rank.

    As in ICA, this minimises sum_r logdet(E_r E_r' + level) - size log|det W|^2 by reweighting, while
    the level falls towards the noise.
    """
    slices = slices if slices.shape[1] <= slices.shape[2] else slices.swapaxes(1, 2)
    R, I, J = slices.shape
    W = np.eye(R, dtype=slices.dtype) if W is None else W / np.linalg.norm(W, axis=1, keepdims=True)
    if R == 1:
        return W
    strength = max(np.linalg.eigvalsh(short_gram(slices[(R - 1) // 2]))[-1], last_level)
    first_level = max(first_level or tuning.FIRST_LEVEL * strength, last_level)
    steps = max(
        tuning.FEWEST_COOLING_STEPS, math.ceil(math.log(last_level / first_level) / math.log(tuning.COOLING))
    )
    repeats = min(tuning.MOST_REWEIGHTINGS, int(tuning.UNMIXING_WORK / (R * R * I * I * J)))
    for level in np.geomspace(first_level, last_level, steps):
        for _ in range(repeats + 1):  # cooling before W has settled freezes it in a wrong place
            before, W = W, _reweighted(slices, W, level)
            if 1 - np.abs(np.vecdot(before, W)).min() < tuning.UNMIXING_TOLERANCE * level / strength:
                break
    return W


def _reweighted(slices: np.ndarray, W: np.ndarray, level: float) -> np.ndarray:
    R, I, _ = slices.shape
    W, grams = W.copy(), short_gram((W @ slices.reshape(R, -1)).reshape(slices.shape))
    ridge = level + 1e-14 * np.trace(grams, axis1=1, axis2=2).real
    whitening = np.linalg.inv(np.linalg.cholesky(grams + ridge[:, None, None] * np.eye(I)))
    for r, unit in enumerate(np.eye(R)):
        whitened = (whitening[r] @ slices).reshape(R, -1)
        moments = whitened.conj() @ whitened.T
        moments.flat[:: R + 1] += 1e-14 * moments.diagonal() + 1e-30
        w = np.linalg.solve(W.conj() @ moments, unit)
        W[r] = w / math.sqrt(np.vdot(w, w).real)
    return W


def pencil_starts(
    data: Compressed, ranks: tuple[int, ...], std: float, rng: np.random.Generator
) -> Iterator[list[Term]]:
    """Rank-one terms, from the generalised eigenvectors of two random mixtures of the slices.

    This works with more terms than slices, where no mixture isolates a term, if the ranks add up to no
    more than either side of a map. It is tried when a fit of the given ranks has columns to spare.
    """
    slices = data.slices[: len(ranks)]
    (left, rows, clean_rows), (right, columns, clean_columns) = (
        _span(v, std) for v in (slices, slices.swapaxes(1, 2))
    )
    size = max(rows, columns)
    if (
        len(slices) < 2
        or not (clean_rows or clean_columns)
        or not 0 < size <= min(min(slices.shape[1:]) - 1, tuning.LARGEST_PENCIL, sum(ranks) - 1)
    ):
        return
    left, right = left[:, :size], right[:, :size]
    for _ in range(tuning.PENCIL_TRIES):
        mixing = np.linalg.qr(rng.standard_normal((len(slices), 2)))[0].T
        first, second = np.tensordot(mixing, adjoint(left) @ slices @ right.conj(), 1)
        A = left @ real_eigenvectors(first @ np.linalg.pinv(second))[1]
        pieces = (np.linalg.pinv(A) @ data.slices).swapaxes(0, 1)
        C, strengths, B = np.linalg.svd(pieces, full_matrices=False)
        yield [Term(a[:, None], b[:1].T * size[0], c[:, 0]) for a, b, c, size in zip(A.T, B, C, strengths)]


def _noise_by_unmixing(slices: np.ndarray, floor: float) -> float:
    """Unmix, read the noise off the flattest tail of any map's spectrum, and repeat while that falls."""

    def variance_in(maps: np.ndarray) -> float:
        spectra = [Scree.of_matrix(matrix) for matrix in maps]
        return max(floor, min(0 if s.is_singular and 2 * s.rank < s.live else s.variance for s in spectra))

    variance, level, W = variance_in(slices[-1:]), None, None
    small = _shrunk(slices, math.sqrt(variance))[0]
    while variance > floor:
        W = unmix(small, last := variance * max(slices.shape[1:]) * tuning.UNDERCOOLING, level, W)
        level, before, variance = last, variance, min(variance, variance_in(np.tensordot(W, slices, 1)))
        if variance > before * tuning.NOISE_STILL_FALLING:
            break
    return math.sqrt(variance)


def _shrunk(slices: np.ndarray, std: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slices in bases for their columns and rows that keep the signal, as far as the work allows."""
    bases = []
    for view in (slices, slices.swapaxes(1, 2)):
        R, I, _ = view.shape
        if I <= tuning.SMALL_SIDE:
            bases.append(np.eye(I))
            continue
        basis, detected, clean = _span(view, std)
        affordable = int((tuning.UNMIXING_WORK / R**2) ** (1 / 3))
        wanted = detected + tuning.SPARE_SIDE if clean else tuning.FADING_SIDE * detected
        bases.append(basis[:, : max(tuning.SMALL_SIDE, min(wanted, affordable))])
    left, right = bases
    return adjoint(left) @ slices @ right.conj(), left, right


def _span(slices: np.ndarray, std: float) -> tuple[np.ndarray, int, bool]:
    """Left singular vectors of the slices side by side, how many stand above the noise, and whether a gap follows."""
    R, I, J = slices.shape
    edge = (std * noise_edge(I, R * J)) ** 2
    values, basis = left_singular(slices, edge)
    detected = int(np.count_nonzero(values > edge))
    return (
        basis,
        detected,
        bool(np.count_nonzero(values > tuning.CLEAR_OF_EDGE * edge) >= tuning.MOSTLY * detected),
    )
