"""How many materials: the fewest whose cone no crowd of pixels refutes.

A real material varies, so a scene has far more axes above its noise than materials, and a likelihood grows with
each. What variation does not make is a second crowd, further from every mixture than its own pixels scatter.
"""

import numpy as np

from btd_ppl.core import tuning
from btd_ppl.separation.amounts import significant_amounts
from btd_ppl.separation.cone import Cloud, Cone, fit_cone
from btd_ppl.separation.crowds import Crowd, find_crowds


def find_materials(cloud: Cloud, n_terms: int | None, leftover: float, rng: np.random.Generator) -> Cone:
    """A cone of `n_terms` edges, or of as many as there is evidence for.

    `leftover` is the amplitude of the strongest axis that the cloud lacks.
    """
    most = n_terms or len(cloud.amplitudes)
    count = min(_axes_before_cliff(cloud, leftover), most)
    shuffled = rng.permutation(cloud.points)
    points = shuffled[: tuning.CONE_PIXELS]
    cone = fit_cone(cloud, points, count)
    crowds = find_crowds(shuffled[: tuning.CROWD_PIXELS], cloud.error) if count < most else []
    rare: list[Crowd] = []
    while len(edges := cone.edges) < most:
        refuting = [crowd for crowd in crowds if crowd.lies_outside(edges)] or _rare_crowds(cloud, edges)
        if not refuting:
            return fit_cone(cloud, points, n_terms, rare=rare) if n_terms else cone
        farthest = max(refuting, key=lambda crowd: crowd.distance(edges))
        rare += [] if farthest in crowds else [farthest]
        cone = fit_cone(cloud, points, len(edges) + 1, [np.vstack([edges, farthest.centre])], rare)
    return cone


def _axes_before_cliff(cloud: Cloud, leftover: float) -> int:
    """An eigenvalue-ratio test, which also counts materials that are nowhere pure."""
    following = np.hypot(np.append(cloud.amplitudes[1:], leftover), cloud.error)
    return 1 + int(np.flatnonzero(cloud.amplitudes >= tuning.CLIFF * following).max(initial=0))


def _rare_crowds(cloud: Cloud, edges: np.ndarray) -> list[Crowd]:
    """Those too small to show in the whole scene, sought among the pixels that the cone does not explain.

    So few pixels say little of how a material varies, so it is taken to vary at least as the others do.
    """
    blur = cloud.blur(len(edges))
    residuals = cloud.points - significant_amounts(cloud.points, edges, 0) @ edges
    strays = cloud.points[np.linalg.norm(residuals, axis=1) > tuning.RARE_BLURS / 2 * blur]
    # The tail of a common material is densest where it was cut off, so a crowd must stand as far again.
    crowds = find_crowds(strays[: tuning.CROWD_PIXELS], blur)
    return [crowd for crowd in crowds if crowd.distance(edges) > tuning.RARE_BLURS]
