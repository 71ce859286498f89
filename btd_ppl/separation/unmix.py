"""Unmix a hyperspectral scene into the spectra of its materials and their maps."""

from dataclasses import replace
from typing import Any

import numpy as np

from btd_ppl.btd.fit import fit_btd
from btd_ppl.core import tuning
from btd_ppl.core.arguments import whole_number
from btd_ppl.core.labels import labels_of
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.intake import intake
from btd_ppl.separation.amounts import nonnegative_amounts, typical_lengths
from btd_ppl.separation.cone import ROUNDING, Cloud, Cone, is_nonnegative, pure_pixels, telling_pixels
from btd_ppl.separation.counting import find_materials
from btd_ppl.separation.detail import Denoised, explained_share
from btd_ppl.separation.frame import Frame
from btd_ppl.separation.result import Unmixing, snapshot
from btd_ppl.separation.uncertainty import abundance_errors, spectrum_errors


def unmix(
    cube: Any,
    n_terms: int | None = None,
    *,
    vector_mode: int | str = 2,
    seed: int = 0,
    progress: bool | None = None,
) -> Unmixing:
    """Endmembers, abundances and brightness of a scene whose bands run along `vector_mode`.

    A block-term fit removes the noise and fills the gaps, and the materials are the edges of the cone that
    its pixels fill. Their number is estimated unless `n_terms` gives it.
    """
    array, labels = intake(cube, "cube")
    if len(array.shape) != 3:
        raise ValueError(f"cube must have two axes of pixels and one of bands, got shape {array.shape}")
    if array.dtype.kind == "c":
        raise TypeError("cube must be real, got complex values; fit_btd and separate take those")
    vector_mode = labels.position("vector_mode", vector_mode)
    bands = array.shape[vector_mode]
    if n_terms is not None and (n_terms := whole_number("n_terms", n_terms)) > bands:
        raise ValueError(f"n_terms must be at most the {bands} bands along axis {vector_mode}, got {n_terms}")
    rng = np.random.default_rng(whole_number("seed", seed, 0))

    cap = (n_terms or tuning.MOST_COUNTED) + tuning.SPARE_TERMS
    frame = Frame.of(array, vector_mode)
    fit = fit_btd(
        frame.array,
        max_terms=cap,
        noise="slices",
        vector_mode=frame.vector_mode,
        seed=seed,
        progress=progress,
    )
    with one_blas_thread():
        pixels = Denoised.of(frame.array, fit)
        if not pixels.vectors.size:
            raise ValueError("cube shows no spectrum above its noise, so there is nothing to unmix")
        usable = frame.seen.max(2)
        usable[usable] = telling_pixels(pixels.weights[usable], pixels.vectors / pixels.band_noise[:, None])
        cloud = Cloud.of(pixels.weights[usable], pixels.vectors, pixels.error)
        if not (is_nonnegative(cloud.basis[:, 0]) and is_nonnegative(cloud.points[:, 0])):
            raise ValueError(
                "cube's spectra are partly negative, so it is no mixture of materials; pass reflectance or "
                "radiance that has not been centred, with NaN where there is no data, or use fit_btd"
            )
        if n_terms and n_terms > len(cloud.amplitudes):
            raise ValueError(
                f"n_terms is {n_terms}, but cube shows only {len(cloud.amplitudes)} independent spectra "
                "above its noise; lower n_terms or leave it out"
            )
        cone = find_materials(cloud, n_terms, pixels.leftover, rng)
        result = frame.around(_result(frame, pixels, usable, cloud, cone))
    return replace(result, vector_mode=vector_mode, labels=labels, data=snapshot(cube, array))


def _result(frame: Frame, pixels: Denoised, usable: np.ndarray, cloud: Cloud, cone: Cone) -> Unmixing:
    count, shape = len(cone.edges), usable.shape
    blur = cloud.blur(count)
    spectra = np.maximum(cone.edges @ cloud.basis.T, 0)
    if np.linalg.matrix_rank(spectra, rtol=ROUNDING) < count:
        raise ValueError(
            f"cube does not hold {count} distinct non-negative spectra; "
            "replace any negative or no-data pixels with NaN, or pass a lower n_terms"
        )
    amounts = nonnegative_amounts(pixels.weights.reshape(usable.size, -1), pixels.vectors, spectra)
    lengths = typical_lengths(amounts[usable.ravel()])
    spectra, amounts = spectra * lengths[:, None], amounts / lengths
    brightness = amounts.sum(1, keepdims=True)
    abundances = np.divide(amounts, brightness, out=np.full_like(amounts, 1 / count), where=brightness > 0)

    pure = pure_pixels(cloud.points, cone.edges, blur)
    spectrum_std = spectrum_errors(cloud, spectra, pure, frame.seen[usable], pixels.band_noise)
    share_std = abundance_errors(
        spectra,
        abundances,
        brightness,
        _blur_map(frame.seen, pixels.noise_std, usable, cloud, count),
        brightness[usable.ravel()].std(),
    )
    order = np.argsort(-abundances[usable.ravel()].sum(0), stable=True)
    explained = explained_share(frame.array, frame.vector_mode, amounts.T.reshape(count, *shape), spectra.T)
    return Unmixing(
        endmembers=spectra[order].T,
        endmember_std=spectrum_std[order].T,
        abundances=abundances.T[order].reshape(count, *shape),
        abundance_std=share_std.T[order].reshape(count, *shape),
        brightness=brightness.reshape(shape),
        pure_pixels=tuple(pure.sum(0)[order].tolist()),
        rule=cone.rule,
        noise_std=pixels.noise_std,
        explained_variance=explained,
        vector_mode=frame.vector_mode,
        labels=labels_of(None, frame.array.shape),
    )


def _blur_map(seen: np.ndarray, noise_std: float, usable: np.ndarray, cloud: Cloud, count: int) -> np.ndarray:
    """Each pixel's blur, which is wider where fewer bands were measured."""
    bands = np.maximum(seen.sum(2), 1)
    excess = np.maximum(bands[usable].mean() / bands - 1, 0) * cloud.error**2
    # A material's variations grow with its brightness. Where nothing was measured, all detail is unknown.
    energy = np.sum(cloud.points**2, axis=1)
    variation = np.full(usable.shape, cloud.blur(count) ** 2 + noise_std**2)
    variation[usable] = (cloud.blur(count) ** 2 - cloud.error**2) * energy / energy.mean()
    return np.sqrt(cloud.error**2 + excess + np.maximum(variation, 0)).ravel()
