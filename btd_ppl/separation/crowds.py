"""Crowds: the significant peaks in the density of the pixels' directions.

A material that varies spreads one crowd wider, and a second material makes a second crowd. Peaks of the
nearest-neighbour density are merged unless a significant valley parts them, as in persistence-based clustering.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import KDTree

from btd_ppl.core import tuning
from btd_ppl.separation.amounts import unit_rows


@dataclass(frozen=True, eq=False)
class Crowd:
    centre: np.ndarray  # (D,), the direction at the peak
    pixels: np.ndarray  # (members, D)
    error: float  # the least that a member strays, in radians

    def distance(self, edges: np.ndarray) -> float:
        """From the cone of these edges, in sds of the crowd's own scatter.

        That is measured on the far side, since mixtures with the other materials lie on the near one.
        """
        away = self.centre - nnls(edges.T, self.centre, maxiter=30 * len(edges))[0] @ edges
        beyond = (unit_rows(self.pixels) - self.centre) @ unit_rows(away)
        scatter = np.sqrt(np.sum(np.maximum(beyond, 0) ** 2) / max(np.sum(beyond > 0), 1))
        return float(np.linalg.norm(away) / max(scatter, self.error, tuning.LEAST_SCATTER))

    def lies_outside(self, edges: np.ndarray) -> bool:
        return self.distance(edges) > tuning.OUTSIDE_SIGMAS


def find_crowds(points: np.ndarray, error: float) -> list[Crowd]:
    """Among pixels whose coordinates have the given error."""
    count = max(int(np.sqrt(len(points))), tuning.FEWEST_PIXELS)
    if len(points) < count:
        return []
    directions, lengths = unit_rows(points), np.linalg.norm(points, axis=1)
    distances, neighbours = KDTree(directions).query(directions, count)
    radii = np.log(np.maximum(distances[:, [count // 2, -1]], 1e-3 * error / lengths.max()))
    # Half as many neighbours lie within a radius that is 2 ** (1 / dimension) times smaller.
    dimension = np.log(2) / max(np.mean(radii[:, 1] - radii[:, 0]), np.log(2) / points.shape[1])
    # The log of a density from n neighbours has variance 1 / n, and a peak is compared with a pass.
    heights = -dimension * radii[:, 1] * np.sqrt(count / 2)
    peaks = _peaks(heights, neighbours[:, : max(count // 2, tuning.FEWEST_PIXELS)])
    return [
        Crowd(
            unit_rows(points[neighbours[peak]].sum(0)),
            points[peaks == peak],
            error / lengths[neighbours[peak]].mean(),
        )
        for peak in np.flatnonzero(np.bincount(peaks) >= tuning.FEWEST_PIXELS)
    ]


def _peaks(heights: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The peak that each point belongs to. One that does not stand well above its pass joins the higher one."""
    order = np.argsort(-heights, stable=True)
    heights, neighbours = heights[order], np.argsort(order)[neighbours[order]]  # so lower numbers are higher
    own = np.arange(len(order))
    peaks = np.minimum(neighbours.min(1), own)
    while not np.array_equal(peaks, peaks[peaks]):
        peaks = peaks[peaks]
    passes, sides = np.nonzero((peaks[neighbours] != peaks[:, None]) & (neighbours < own[:, None]))
    pairs = np.sort([peaks[passes], peaks[neighbours[passes, sides]]], axis=0)
    joined = own.copy()
    for first in np.sort(np.unique(pairs[0] * len(own) + pairs[1], return_index=True)[1]):
        higher, lower = np.sort(joined[pairs[:, first]])
        if heights[lower] - heights[passes[first]] < tuning.PEAK_SIGMAS:
            joined[joined == lower] = higher
    return order[joined[peaks]][np.argsort(order)]
