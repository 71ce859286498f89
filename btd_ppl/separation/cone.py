"""The mixing rule: mixtures fill a cone, and its edges are the materials.

Low rank fixes only the space that the cone spans. Its edges come from pure pixels where these enclose the
scene, and otherwise from the meeting of its faces, where one material is absent.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.separation.amounts import significant_amounts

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


def isolated(weights: np.ndarray) -> np.ndarray:
    """Which rows have a direction nearly to themselves, as a hot pixel or a glint has. They would be corners."""
    lone = np.zeros(len(weights), bool)
    for _ in range(tuning.CONE_STEPS):
        rest = weights[~lone]
        leverage = np.sum((rest @ np.linalg.pinv(rest.T @ rest, ROUNDING**2, hermitian=True)) * rest, axis=1)
        found = leverage > max(tuning.LONE_SHARE, tuning.LONE_LEVERAGE * leverage.mean())
        if not found.any():
            break
        lone[~lone] = found
    return lone


def count_materials(cloud: Cloud, complete: bool) -> int:
    """The axes that are strong, or that stand before a cliff. `complete` says that only noise follows."""
    strong = np.sum(cloud.amplitudes >= tuning.MATERIAL_AMPLITUDE * np.linalg.norm(cloud.amplitudes))
    last = len(cloud.amplitudes) + complete
    cliffs = [
        count for count in range(1, last) if cloud.amplitudes[count - 1] >= tuning.CLIFF * cloud.blur(count)
    ]
    return max([int(strong), *cliffs])


def find_cone(cloud: Cloud, count: int, rng: np.random.Generator) -> Cone:
    if count == 1:
        return Cone(np.eye(1, len(cloud.amplitudes)), "pure pixels")
    blur = cloud.blur(count)
    corners = _corner_pixels(cloud, count)
    drawn = rng.choice(len(cloud.points), min(tuning.CONE_PIXELS, len(cloud.points)), replace=False)
    points = cloud.points[np.union1d(drawn, corners)]

    def price(edges: np.ndarray) -> float:
        return _misfit(points, edges, blur, tuning.PURE_BLURS)

    starts = [edges for chosen in corners if _independent(edges := _unit(cloud.points[chosen]))]
    centred = [_centre_on_pure_pixels(points, edges, blur) for edges in starts]
    best = min(centred, key=price)
    # Blur alone would leave this much outside only if every pixel were pure, and strayed outward on every axis.
    if _misfit(points[:, :count], best[:, :count], blur, 0) <= count - 1:
        return Cone(best, "pure pixels")
    widened = [_fit_faces(points, edges, blur) for edges in centred]
    physical = [edges for edges in widened if _independent(edges) and is_nonnegative(edges @ cloud.basis.T)]
    return Cone(min(physical, key=price), "faces") if physical else Cone(best, "pure pixels")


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


def _centre_on_pure_pixels(points: np.ndarray, edges: np.ndarray, blur: float) -> np.ndarray:
    """Mean shift. The most extreme pixel of a material is also its noisiest and least typical."""
    for _ in range(tuning.CONE_STEPS):
        pure = pure_pixels(points, edges, blur)
        moved = _unit(np.where(pure.sum(0)[:, None], pure.T @ points, edges))
        if abs(moved - edges).max() < 1e-3 * blur / abs(points).max() or not _independent(moved):
            break
        edges = moved
    return edges


def _fit_faces(points: np.ndarray, edges: np.ndarray, blur: float) -> np.ndarray:
    """The smallest cone that the blur allows: fit each face to the pixels near it, and see where they meet."""
    count = len(edges)
    spanned = points[:, :count]
    normals = _unit(np.linalg.inv(edges[:, :count]).T)
    for normal in normals:
        # Where pixels fill the cone evenly, those within one blur inside a face balance those outside it.
        normal[:] = _settle_face(spanned, normal, blur)
        # Where they crowd on the face itself, that reach cuts off the crowd's inner half.
        on_face, _, inside = np.histogram(spanned @ normal / blur, [-1, 1, 2, 4])[0]
        if on_face > tuning.CROWDED_FACE * inside:
            normal[:] = _settle_face(spanned, normal, 2 * blur)
    return _unit(np.linalg.pinv(normals).T) @ np.eye(count, points.shape[1])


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


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny)


def _independent(edges: np.ndarray) -> bool:
    return np.linalg.svd(edges[:, : len(edges)], compute_uv=False)[-1] > ROUNDING
