"""The mixing rule: mixtures fill a cone, and its edges are the materials.

Low rank fixes only the space that the cone spans. Its edges come from pure pixels where these enclose the
scene, and otherwise from the meeting of its faces, where one material is absent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.separation.amounts import significant_amounts, unit_rows
from btd_ppl.separation.crowds import Crowd

ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Cloud:
    """Pixels on their principal axes, not centred: spectra are `points @ basis.T`."""

    points: np.ndarray  # (pixels, D)
    basis: np.ndarray  # (K, D), orthonormal
    amplitudes: np.ndarray  # (D,), the RMS of each coordinate, falling
    error: float  # the RMS error of a coordinate

    @classmethod
    def of(cls, weights: np.ndarray, spectra: np.ndarray, error: float) -> Self:
        """From pixels that are `weights @ spectra.T`."""
        basis, triangle = np.linalg.qr(spectra)
        points = weights @ triangle.T
        _, values, axes = np.linalg.svd(np.linalg.qr(points, mode="r"), full_matrices=False)
        axes = axes[values > ROUNDING * values[0]]
        axes[0] *= np.copysign(1, points.sum(0) @ axes[0])
        amplitudes = values[: len(axes)] / np.sqrt(len(points))
        return cls(points @ axes.T, basis @ axes.T, amplitudes, max(error, ROUNDING * amplitudes[0]))

    def blur(self, count: int) -> float:
        """How far a pixel strays from `count` materials: its error, and the strongest axis left out."""
        return float(np.hypot(self.error, self.amplitudes[count:].max(initial=0)))


@dataclass(frozen=True, eq=False)
class Cone:
    edges: np.ndarray  # (R, D), unit rows
    rule: str


def telling_pixels(weights: np.ndarray, whitened: np.ndarray) -> np.ndarray:
    """Which pixels, `weights @ whitened.T` in noise levels, to find the materials from.

    Those that could be noise alone point anywhere, and would be corners. So would isolated ones.
    """
    points = weights @ np.linalg.qr(whitened).R.T
    lengths = np.linalg.norm(points, axis=1)
    reach = np.sqrt(points.shape[1]) + tuning.DARK_SIGMAS
    brightest = np.sort(lengths)[-tuning.FEWEST_PIXELS :].min()
    telling = lengths >= min(reach, brightest / 2)  # a faint scene keeps its brighter part
    telling[telling] = ~isolated(points[telling])
    return telling


def isolated(points: np.ndarray) -> np.ndarray:
    """Which rows, in noise levels, have a direction nearly to themselves, as a hot pixel or a glint has."""
    lone = np.zeros(len(points), bool)
    for _ in range(tuning.CONE_STEPS):
        rest = points[~lone]
        energy = rest.T @ rest + len(rest) * np.eye(points.shape[1])
        leverage = np.sum((rest @ np.linalg.pinv(energy, ROUNDING**2, hermitian=True)) * rest, axis=1)
        found = leverage > max(tuning.LONE_SHARE, tuning.LONE_LEVERAGE * leverage.mean())
        if not found.any():
            break
        lone[~lone] = found
    return lone


def fit_cone(
    cloud: Cloud,
    points: np.ndarray,
    count: int,
    guesses: Sequence[np.ndarray] = (),
    rare: Sequence[Crowd] = (),
) -> Cone:
    """The cone of `count` edges that holds the most `rare` crowds, and then describes `points` most briefly.

    The search starts from the cloud's corners, from the clusters around those, and from the `guesses`.
    """
    if count == 1:
        return Cone(np.eye(1, len(cloud.amplitudes)), "pure pixels")
    blur = cloud.blur(count)
    corners = [cloud.points[chosen] for chosen in _corner_pixels(cloud, count)]
    if len(points) < len(cloud.points):  # a sample may have missed them
        points = np.vstack([points, *corners, *(crowd.pixels for crowd in rare)])

    def price(edges: np.ndarray, blurs: float) -> tuple[int, float]:
        left_out = sum(crowd.lies_outside(edges) for crowd in rare)
        return left_out, _misfit(points, edges, blur, blurs)

    starts = [*map(unit_rows, corners), _cluster_centres(points, unit_rows(corners[0])), *guesses]
    centred = [_centre_on_pure_pixels(points, edges, blur) for edges in starts if _independent(edges)]
    best = min(centred, key=partial(price, blurs=tuning.AMOUNT_BLURS))
    # Blur alone would leave this much outside only if every pixel were pure, and strayed outward on every axis.
    span = np.linalg.qr(best.T)[0]
    if _misfit(points @ span, best @ span, blur, 0) <= count - 1:
        return Cone(best, "pure pixels")
    widened = [_fit_faces(points, edges, blur) for edges in centred]
    physical = [edges for edges in widened if _independent(edges) and is_nonnegative(edges @ cloud.basis.T)]
    chosen = min([best, *physical], key=partial(price, blurs=tuning.PURE_BLURS))
    return Cone(chosen, "pure pixels" if chosen is best else "faces")


def pure_pixels(points: np.ndarray, edges: np.ndarray, blur: float) -> np.ndarray:
    """Whether each pixel holds each material alone, (pixels, R)."""
    amounts = significant_amounts(points, edges, 0)
    pure = amounts > tuning.PURE_SHARE * amounts.sum(1, keepdims=True)
    rows = np.flatnonzero(pure.any(1))
    pure[
        rows[np.count_nonzero(significant_amounts(points[rows], edges, tuning.PURE_BLURS * blur), 1) > 1]
    ] = False
    return pure


def is_nonnegative(spectra: np.ndarray) -> bool:
    """Whether every row is, but for a dip that noise or calibration could explain."""
    return bool(
        np.all(
            np.linalg.norm(np.minimum(spectra, 0), axis=-1)
            <= tuning.NEGATIVE_DIP * np.linalg.norm(spectra, axis=-1)
        )
    )


def _corner_pixels(cloud: Cloud, count: int) -> list[list[int]]:
    """Guesses under even light, where a dark material is a corner, and under uneven light."""
    top = cloud.amplitudes[0]
    centred = cloud.points - cloud.points.mean(0)
    flat = centred @ np.linalg.eigh(centred.T @ centred)[1][:, 1 - count :]
    points = cloud.points[:, :count]
    evened = points / (abs(points[:, :1]) + tuning.DARKNESS * top)
    return [_largest_simplex(np.column_stack([flat, np.full(len(flat), top)])), _largest_simplex(evened)]


def _largest_simplex(points: np.ndarray) -> list[int]:
    """Rows with a locally largest determinant: each is in turn the farthest from the span of the others."""
    count = points.shape[1]
    chosen: list[int] = []
    for _ in range(4 * count):
        chosen = chosen[1:] if len(chosen) == count else chosen
        normals = np.linalg.qr(points[chosen].T, mode="complete")[0][:, len(chosen) :]
        chosen.append(int(np.linalg.norm(points @ normals, axis=1).argmax()))
    return chosen


def _cluster_centres(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Spherical k-means. A corner may be a few odd pixels, from which mean shift never reaches a material."""
    nearest = np.full(len(points), -1)
    for _ in range(tuning.CONE_STEPS):
        previous, nearest = nearest, (points @ edges.T).argmax(1)
        if np.array_equal(nearest, previous):
            break
        edges = unit_rows(np.eye(len(edges))[nearest].T @ points)
    return edges


def _centre_on_pure_pixels(points: np.ndarray, edges: np.ndarray, blur: float) -> np.ndarray:
    """Mean shift. The most extreme pixel of a material is also its noisiest and least typical."""
    for _ in range(tuning.CONE_STEPS):
        pure = pure_pixels(points, edges, blur)
        moved = unit_rows(np.where(pure.sum(0)[:, None], pure.T @ points, edges))
        if abs(moved - edges).max() < 1e-3 * blur / abs(points).max() or not _independent(moved):
            break
        edges = moved
    return edges


def _fit_faces(points: np.ndarray, edges: np.ndarray, blur: float) -> np.ndarray:
    """The smallest cone that the blur allows: fit each face to the pixels near it, and see where they meet."""
    count = len(edges)
    spanned = points[:, :count]
    normals = unit_rows(np.linalg.pinv(edges[:, :count]).T)
    for normal in normals:
        # Where pixels fill the cone evenly, those within one blur inside a face balance those outside it.
        normal[:] = _settle_face(spanned, normal, blur)
        # Where they crowd on the face itself, that reach cuts off the crowd's inner half.
        on_face, _, inside = np.histogram(spanned @ normal / blur, [-1, 1, 2, 4])[0]
        if on_face > tuning.CROWDED_FACE * inside:
            normal[:] = _settle_face(spanned, normal, 2 * blur)
    return unit_rows(np.linalg.pinv(normals).T) @ np.eye(count, points.shape[1])


def _settle_face(points: np.ndarray, normal: np.ndarray, reach: float) -> np.ndarray:
    """The inward normal of the plane that best fits the pixels outside it, or inside by at most `reach`."""
    fewest = min(2 * len(normal), len(points)) - 1
    near = np.zeros(len(points), bool)
    for _ in range(tuning.CONE_STEPS):
        depth = points @ normal
        previous, near = near, depth <= max(reach, np.partition(depth, fewest)[fewest])
        if np.array_equal(near, previous):
            break
        flattest = np.linalg.eigh(points[near].T @ points[near])[1][:, 0]
        normal = flattest * np.copysign(1, flattest @ normal)
    return normal


def _misfit(points: np.ndarray, edges: np.ndarray, blur: float, price: float) -> float:
    """A pixel's mean squared residual in blurs, plus `price` squared for each material that it uses."""
    amounts = significant_amounts(points, edges, price * blur)
    residual = np.sum((points - amounts @ edges) ** 2) / blur**2
    return float(residual + price**2 * np.count_nonzero(amounts)) / len(points)


def _independent(edges: np.ndarray) -> bool:
    return np.linalg.svd(edges, compute_uv=False)[-1] > ROUNDING
