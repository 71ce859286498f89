"""Cut a scene out of its empty rows, columns and bands, and put its materials back among them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from btd_ppl.core.memory import require_memory
from btd_ppl.observations.intake import store_of
from btd_ppl.separation.result import Unmixing
from btd_ppl.separation.screening import scene_faults
from btd_ppl.separation.uncertainty import UNKNOWN_SHARE, unknown_band_std


@dataclass(frozen=True, eq=False)
class Frame:
    """The masks have the bands last."""

    array: Any  # what is left to fit, with NaN for faults: the cube itself if that is all of it
    vector_mode: int  # of `array`
    seen: np.ndarray  # which entries of `array` are measurements
    kept: tuple[np.ndarray, ...]  # which rows, columns and bands of the cube `array` has
    zero_pixels: np.ndarray  # of the cube: padding, which is returned as it came
    zero_bands: np.ndarray

    @classmethod
    def of(cls, cube: Any, vector_mode: int) -> Self:
        store = store_of(cube, vector_mode)
        faults = scene_faults(store)
        seen, zeros = np.zeros((2, *store.shape), bool)
        for span, block in store.blocks():
            seen[span], zeros[span] = ~(np.isnan(block) | faults[span]), block == 0
        if not seen.any():  # the fit says what is wrong
            seen[:], faults[:] = True, False
        lit, measured = seen.any(2), seen.any((0, 1))
        kept = lit.any(1), lit.any(0), measured
        padding = zeros[..., measured].any(2) & ~lit, zeros[lit].any(0) & ~measured
        if faults.any() or not all(map(np.all, kept)):
            require_memory(16.0 * store.size, "Masking the cube's faults", "unmix a crop")
            seen = seen[np.ix_(*kept)]
            cube, vector_mode = np.where(seen, store.part()[np.ix_(*kept)], np.nan), 2
        return cls(cube, vector_mode, seen, kept, *padding)

    def around(self, found: Unmixing) -> Unmixing:
        """The result for the whole cube. A band that was never measured is interpolated, and owned up to."""
        rows, columns, bands = self.kept

        def whole(maps: np.ndarray, unknown: float) -> np.ndarray:
            padded = np.full((*maps.shape[:-2], len(rows), len(columns)), unknown)
            padded[..., np.outer(rows, columns)] = maps.reshape(*maps.shape[:-2], -1)
            return np.where(self.zero_pixels, unknown, padded)

        every = np.arange(len(bands))
        spectra = np.array([np.interp(every, every[bands], spectrum) for spectrum in found.endmembers.T])
        std = np.tile(unknown_band_std(spectra), (len(bands), 1))
        std[bands] = found.endmember_std
        return replace(
            found,
            endmembers=(spectra * ~self.zero_bands).T,
            endmember_std=std,
            abundances=whole(found.abundances, 1 / found.n_terms),
            abundance_std=whole(found.abundance_std, UNKNOWN_SHARE),
            brightness=whole(found.brightness, 0.0),
        )
