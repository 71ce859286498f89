"""Closed-form updates of the factors, and the sweep that runs every update once.

Each is the exact maximiser of the ELBO over its own part of q. Only `project`, `contract` and the
weights touch the data.
"""

from dataclasses import replace

import numpy as np

from btd_ppl.btd.factors import Factor, GaussianFactor, second_moments
from btd_ppl.btd.noise import update_entry_weights, update_slice_weights
from btd_ppl.btd.posterior import Layout, MapMoments, Posterior, vector_pairs
from btd_ppl.core.linalg import RESOLUTION, adjoint, lower_root
from btd_ppl.observations.compressed import Compressed
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.weighted import Weighted

Observations = Dense | Weighted | Compressed


def update_factors(q: Posterior, data: Observations, *, rotating: bool, flat: bool) -> Posterior:
    """A, B, C and the noise weights. `flat` promises that the scales will be set by `flat_scales` next."""
    data = as_weighted_by(q, data)
    q = update_maps(q, data)
    if rotating:
        q = rotate(q, flat)
    return update_vectors_and_noise(q, data, flat)


def as_weighted_by(q: Posterior, data: Observations) -> Observations:
    return data.reweighted(q.entries.mean) if q.entries and isinstance(data, Weighted) else data


def update_maps(q: Posterior, data: Observations) -> Posterior:
    """q(A), then q(B), from one pass over the data: equations (19) to (24)."""
    layout, prior = q.layout, q.s.mean * q.zeta.mean[q.layout.term]
    weights = q.slices.mean[:, None] if q.slices else 1.0
    Z = data.project(weights * q.C.mean)
    if isinstance(data, Weighted):
        exposure = data.weights.project((weights * vector_pairs(q)).conj())
        if data.rows_may_share(len(prior)):
            return _update_maps_evenly(q, Z, exposure, prior)
    elif q.slices:
        exposure = np.tensordot(q.slices.mean, second_moments(q.C, slice(None), slice(None)), 1)
    else:
        exposure = q.C.gram
    A = _update_side(q.A, q.B, Z, exposure, layout, prior, q.beta)
    mirrored = exposure.swapaxes(1, 2) if exposure.ndim == 3 else exposure
    return replace(q, A=A, B=_update_side(q.B, A, Z.swapaxes(1, 2), mirrored, layout, prior, q.beta))


def _update_maps_evenly(q: Posterior, Z: np.ndarray, exposure: np.ndarray, prior: np.ndarray) -> Posterior:
    """With one covariance for all rows: every pixel gets the mean exposure, and the fit makes up the difference."""
    layout, even = q.layout, exposure.mean((1, 2))
    excess, even = exposure - even[:, None, None], layout.unpacked(even)

    def evened(A: Factor, B: Factor) -> np.ndarray:
        maps, result = layout.maps(A.mean, B.mean), Z.copy()
        for r, s, extra in zip(*layout.pairs, excess):
            result[r] -= extra * maps[s]
            if r != s:
                result[s] -= extra.conj() * maps[r]
        return result

    A = _update_side(q.A, q.B, evened(q.A, q.B), even, layout, prior, q.beta)
    return replace(q, A=A, B=_update_side(q.B, A, evened(A, q.B).swapaxes(1, 2), even, layout, prior, q.beta))


def _update_side(
    own: Factor,
    other: Factor,
    Z: np.ndarray,
    exposure: np.ndarray,
    layout: Layout,
    prior: np.ndarray,
    beta: float,
) -> Factor:
    """`exposure` is sum_k weight E[conj(c_kr) c_ks]: one R x R matrix, or a map for each pair r <= s."""
    N, conjugate = len(prior), other.mean.conj()
    target = np.empty((own.size, N), Z.dtype)
    for block, projected in zip(layout.blocks, Z):
        target[:, block] = projected @ conjugate[:, block]
    if exposure.ndim == 2:
        moments = (other.gram * layout.spread(exposure))[None]
    else:
        moments = np.empty((own.size, N, N), Z.dtype)
        for r, s, weight in zip(*layout.pairs, exposure):
            left, right = layout.blocks[r], layout.blocks[s]
            pair = second_moments(other, left, right)
            moments[:, left, right] = part = (weight @ pair.reshape(len(pair), -1)).reshape(
                -1, *pair.shape[1:]
            )
            moments[:, right, left] = adjoint(part)
    return own.refit(_precision(moments, prior), target, beta)


def update_vectors_and_noise(q: Posterior, data: Observations, flat: bool) -> Posterior:
    """q(C) from one pass over the data, equations (25) to (27), and then the weights that it implies."""
    maps = MapMoments(q)
    M, G = data.contract(maps.mean), slice_grams(q, data, maps)
    q = update_vectors(q, M, G)
    if isinstance(data, Compressed) or (len(G) == 1 and not q.slices and not q.entries):
        error = data.energy - 2 * np.vdot(M, q.C.mean).real + (G[0] * q.C.gram).sum().real
        return replace(q, error=max(float(error), RESOLUTION * data.energy))
    errors = slice_errors(q, data, M, G)
    q = replace(q, error=float(errors @ q.slice_weights))
    if q.slices:
        q = update_slice_weights(q, errors, data.slice_counts, flat)
    if q.entries and isinstance(data, Weighted):
        q = update_entry_weights(q, data, maps, flat)
    return q


def update_vectors(q: Posterior, M: np.ndarray, G: np.ndarray) -> Posterior:
    w = q.slices.mean[:, None] if q.slices else np.ones((1, 1))
    return replace(q, C=q.C.refit(_precision(G * w[:, None], q.zeta.mean), M * w, q.beta))


def slice_errors(q: Posterior, data: Dense | Weighted, M: np.ndarray, G: np.ndarray) -> np.ndarray:
    fitted = (G * second_moments(q.C, slice(None), slice(None))).sum((1, 2)).real
    errors = data.slice_energy - 2 * np.vecdot(M, q.C.mean).real + fitted
    return np.maximum(errors, RESOLUTION * data.energy * data.slice_counts / data.count)


def slice_grams(q: Posterior, data: Observations, maps: MapMoments) -> np.ndarray:
    """sum_ij weight E[conj(E_r) E_s], for each slice or once for all."""
    if not isinstance(data, Weighted):
        return maps.gram[None]
    return q.layout.unpacked(data.weights.contract(maps.pairs.conj()))


def _precision(moments: np.ndarray, prior: np.ndarray) -> np.ndarray:
    diagonal = np.einsum("inn->in", moments)
    diagonal *= 1 + 1e-12  # keeps duplicate columns in noiseless data from being singular
    diagonal += prior
    return moments.conj()


def rotate(q: Posterior, flat: bool) -> Posterior:
    """The best A_r T, B_r inv(T)' for each term. The likelihood ignores T, so sweeps alone find it slowly.

    It makes both second moments diagonal, strongest column first.
    """
    if not (isinstance(q.A, GaussianFactor) and isinstance(q.B, GaussianFactor)):
        return q
    I, J, layout = q.A.size, q.B.size, q.layout
    to_a, to_b = np.zeros_like(q.A.gram), np.zeros_like(q.B.gram)
    product = np.empty(len(to_a))
    roots = lower_root(np.array([q.A.gram, q.B.gram.conj()]) * (layout.term[:, None] == layout.term))
    for block in layout.blocks:
        root_a, root_b = roots[:, block, block]
        U, product[block], Vh = np.linalg.svd(root_a.conj().T @ root_b)
        to_a[block, block], to_b[block, block] = root_b @ Vh.conj().T, (root_a @ U).conj()
    if flat:
        a_energy = product * np.sqrt(I / J)
    else:
        q = replace(q, s=q.s.take(np.lexsort((q.s.mean, layout.term))))
        gap = q.parts * (I - J) / (2 * q.beta * q.s.mean * q.zeta.mean[layout.term])
        larger = np.abs(gap) + np.hypot(gap, product)
        a_energy = larger if I >= J else product**2 / larger
    norm = np.sqrt(a_energy)
    return replace(q, A=q.A.transformed(to_a * (norm / product)), B=q.B.transformed(to_b / norm))  # type: ignore[union-attr]
