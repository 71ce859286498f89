"""The heuristics of `unmix`."""

import math

import numpy as np

from btd_ppl import (
    simulate_scene,
    unmix,
)
from btd_ppl.core import tuning
from btd_ppl.separation import cone, counting
from btd_ppl.simulate.scores import match_columns
from heuristics.harness import Heuristic


def materials(pure_pixels, darkest=1.0, variation=0.0, odd=0, unlit=0):
    """Minus the mean spectral angle. One material may be dark, spectra may vary, and `odd` pixels are strange.

    The first `unlit` rows hold only noise.
    """

    def problem(seed):
        rng = np.random.default_rng(seed)
        scene = simulate_scene((24, 24, 20), 4, np.inf, pure_pixels=pure_pixels, seed=seed)
        spectra = scene.endmembers * [darkest, 1, 1, 1]
        cube = np.tensordot(scene.abundances * (1 if variation else scene.brightness), spectra, (0, 1))
        cube *= 1 + variation * rng.standard_normal((24, 24, 2)) @ rng.standard_normal((2, 20))
        cube[rng.integers(24, size=odd), rng.integers(24, size=odd)] *= rng.uniform(0, 2, 20)
        cube[:unlit] = 0
        cube += cube.std() / 10 ** (25 / 20) * rng.standard_normal(cube.shape)
        try:
            return -np.arccos(match_columns(spectra, unmix(cube, 4).endmembers)[1]).mean()
        except ValueError:  # a refusal finds nothing
            return -math.pi / 2

    return problem


def varied(sizes, apart=1.0, mixed=0, odd=0, given=False):
    """Minus the mean spectral angle, and the error in the count, for raw pixels of materials that vary.

    The last material is `apart` of the way from the first to its own spectrum. `mixed` more pixels hold the
    first two and the light that bounced between them, and `odd` ones are strange.
    """

    def problem(seed):
        rng = np.random.default_rng(seed)
        spectra = simulate_scene((4, 4, 20), len(sizes), seed=seed).endmembers.T
        spectra[-1] = apart * spectra[-1] + (1 - apart) * spectra[0]
        blend = spectra[0] + spectra[1] + 0.3 * spectra[0] * spectra[1]
        pixels = np.repeat([*spectra, blend / 2], [*sizes, mixed], 0)
        axes = rng.standard_normal((20, 20)) / np.sqrt(np.arange(1, 21))[:, None]
        pixels *= 1 + rng.uniform(0.005, 0.02) * rng.standard_normal(pixels.shape) @ axes
        pixels[rng.integers(len(pixels), size=odd)] *= rng.uniform(0.7, 1.3, (odd, 20))
        cloud = cone.Cloud.of(pixels, np.eye(20), 0)
        edges = counting.find_materials(cloud, len(sizes) if given else None, np.inf, rng).edges
        angles = np.arccos(match_columns(spectra.T, cloud.basis @ edges.T)[1])
        return -angles.mean() - abs(len(edges) - len(sizes))

    return problem


def particles(seed):
    """Whether a scene that is half dark shows its two materials, one a few pixels with a line in one band."""
    rng = np.random.default_rng(seed)
    cube = (rng.random((20, 20, 1)) < 0.03) * np.eye(20)[7] + 0.01 * rng.standard_normal((20, 20, 20))
    cube[:, :10] += 0.2
    found = unmix(cube).endmembers
    return found.shape[1] == 2 and match_columns(np.eye(20)[:, 7:8], found)[1][0] > 0.99


def guesses(kept):
    original = cone._corner_pixels
    return {"separation.cone._corner_pixels": lambda *arguments: original(*arguments)[kept]}


HEURISTICS = {
    "unmix: spare terms": Heuristic({"SPARE_TERMS": 0}, materials(True, odd=4), (2,)),
    "unmix: corners under even light": Heuristic(guesses(np.s_[1:]), materials(True, 0.1, 0.05), (3, 9)),
    "unmix: corners under uneven light": Heuristic(guesses(np.s_[:1]), materials(False), (9, 4)),
    "unmix: mean shift": Heuristic(
        {"separation.cone._centre_on_pure_pixels": lambda _, edges, __: edges}, materials(True), (1,)
    ),
    "unmix: faces": Heuristic(
        {"separation.cone._fit_faces": lambda _, edges, __: edges}, materials(False), (10,)
    ),
    "unmix: k-means start": Heuristic(
        {"separation.cone._cluster_centres": lambda _, edges: edges},
        varied((300, 300, 300), 0.3, odd=20, given=True),
        (1, 2),
    ),
    "unmix: starting from a crowd": Heuristic(
        {"separation.counting.fit_cone": lambda *x, rare=(): cone.fit_cone(*x[:3], (), *x[4:] or (rare,))},
        varied((900, 900, 100), 0.2, odd=20),
        (4, 14),
    ),
    "unmix: rare crowds": Heuristic({"RARE_BLURS": 1e99}, varied((900, 900, 6)), (3, 4)),
    "unmix: least scatter": Heuristic({"LEAST_SCATTER": 0}, varied((400, 400), mixed=200), (1, 2)),
    "unmix: cheap amounts between starts": Heuristic(
        {"AMOUNT_BLURS": tuning.PURE_BLURS}, varied((300, 300, 40), 0.4, mixed=600, given=True), (6, 11)
    ),
    "unmix: leaving out dark pixels": Heuristic({"DARK_SIGMAS": -math.inf}, materials(True, unlit=8), (0,)),
    "unmix: recurring spikes": Heuristic({"FALSE_LINE": 0}, particles, (0,)),
    "unmix: skewed bands": Heuristic({"LINE_SKEWNESS": 1e99}, particles, (0,)),
    "unmix: crowded faces": Heuristic({"CROWDED_FACE": 1e99}, materials(False), (0,)),
}
