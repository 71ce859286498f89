"""What `unmix` and `separate` return."""

from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from btd_ppl.core.labels import Labels
from btd_ppl.core.text import Summary, counted
from btd_ppl.results import Result, in_place

if TYPE_CHECKING:
    from btd_ppl.io.datasets import Variables


@dataclass(frozen=True, eq=False, repr=False)
class Unmixing(Result):
    """Pixel (i, j) is `brightness[i, j] * endmembers @ abundances[:, i, j]`, commonest material first."""

    endmembers: np.ndarray  # (K, R), non-negative, in the data's units
    endmember_std: np.ndarray  # (K, R)
    abundances: np.ndarray  # (R, I, J), non-negative, summing to one over R
    abundance_std: np.ndarray  # (R, I, J)
    brightness: np.ndarray  # (I, J), 1 on average
    pure_pixels: tuple[int, ...]  # how many pixels hold each material alone
    rule: str  # what fixed the endmembers: "pure pixels" or "faces"
    noise_std: float
    explained_variance: float
    vector_mode: int
    labels: Labels
    data: Any = None

    kind = "unmixing"
    pictures = ("materials", "residuals")
    _drawn_by = "btd_ppl.separation.pictures"
    _forms = ("tucker",)
    _headline = "n_terms rule pure_pixels vector_mode noise_std explained_variance"
    _saved = """endmembers endmember_std abundances abundance_std brightness pure_pixels rule noise_std
        explained_variance vector_mode"""

    @property
    def n_terms(self) -> int:
        return self.endmembers.shape[1]

    def reconstruct(self) -> np.ndarray:
        """The scene as these materials make it, with the data's order of axes."""
        scene = np.tensordot(self.abundances * self.brightness, self.endmembers, (0, 1))
        return np.moveaxis(scene, 2, self.vector_mode)

    def summary(self) -> Summary:
        angles = np.linalg.norm(self.endmember_std, axis=0) / np.linalg.norm(self.endmembers, axis=0)
        rows = zip(self.abundances.mean((1, 2)), self.pure_pixels, angles)
        lines = [
            f"{counted(self.n_terms, 'material')} in a {_size(self.labels)} scene, fixed by {self.rule}",
            _fit_line(self.explained_variance, self.noise_std),
            "material  mean abundance  pure pixels  spectrum uncertainty",
            *(
                f"{r:8d}  {share:14.1%}  {pure:11d}  {angle:20.1%}"
                for r, (share, pure, angle) in enumerate(rows)
            ),
        ]
        return Summary("\n".join(lines))

    def __repr__(self) -> str:
        return f"Unmixing(shape={self.labels.shape}, n_terms={self.n_terms}, rule={self.rule!r})"

    @property
    def _profile_axis(self) -> tuple[int, str]:
        return self.vector_mode, "slice"

    def _variables(self, level: float) -> "Variables":
        (i, j), k = (axis for axis in range(3) if axis != self.vector_mode), self.vector_mode
        return {
            "endmembers": ((k, "material"), self.endmembers, "spectrum", True),
            "endmember_std": ((k, "material"), self.endmember_std, "standard error", True),
            "abundances": (("material", i, j), self.abundances, "abundance", False),
            "abundance_std": (("material", i, j), self.abundance_std, "standard error", False),
            "brightness": ((i, j), self.brightness, "brightness", False),
        }

    def _factorised(self, form: str) -> tuple[np.ndarray, list[np.ndarray]]:
        core = np.moveaxis(self.abundances * self.brightness, 0, self.vector_mode)
        return core, in_place([*map(np.eye, self.brightness.shape), self.endmembers], self.vector_mode)


@dataclass(frozen=True, eq=False, repr=False)
class Separation(Result):
    """Channel k is `mixing[k] @ sources` plus noise, strongest source first."""

    sources: np.ndarray  # (R, N), in the data's units
    mixing: np.ndarray  # (K, R), unit columns whose largest entry is positive
    orders: tuple[int, ...]  # exponentials in each source; a real sinusoid counts two
    poles: tuple[np.ndarray, ...]  # source r is a weighted sum of poles[r] ** t, with t in samples
    window: int
    noise_std: float
    explained_variance: float
    time_mode: int
    labels: Labels
    data: Any = None

    kind = "separation"
    pictures = ("sources", "residuals")
    _drawn_by = "btd_ppl.separation.pictures"
    _forms = ("cp", "tucker")
    _headline = "n_terms orders window time_mode noise_std explained_variance"
    _saved = "sources mixing orders poles window noise_std explained_variance time_mode"

    @property
    def n_terms(self) -> int:
        return len(self.orders)

    def reconstruct(self) -> np.ndarray:
        """The recording without its noise, with the data's order of axes."""
        return np.moveaxis(self.mixing @ self.sources, 1, self.time_mode)

    def summary(self) -> Summary:
        lines = [
            f"{counted(self.n_terms, 'source')} in a {_size(self.labels)} recording, window {self.window}",
            _fit_line(self.explained_variance, self.noise_std),
        ]
        if self.orders:
            lines.append("source  order        RMS  frequencies (cycles a sample)")
        for r, (source, poles) in enumerate(zip(self.sources, self.poles)):
            cycles = np.sort(np.angle(poles if np.iscomplexobj(source) else poles[poles.imag >= 0]))
            listed = " ".join(f"{f / (2 * np.pi):.4f}" for f in cycles[:6]) + " ..." * (len(cycles) > 6)
            lines.append(f"{r:6d}  {len(poles):5d}  {np.nanmean(abs(source) ** 2) ** 0.5:9.3g}  {listed}")
        return Summary("\n".join(lines))

    def __repr__(self) -> str:
        return f"Separation(shape={self.labels.shape}, orders={self.orders})"

    @property
    def _profile_axis(self) -> tuple[int, str]:
        return 1 - self.time_mode, "channel"

    def _variables(self, level: float) -> "Variables":
        return {
            "sources": (("source", self.time_mode), self.sources, "source", True),
            "mixing": ((1 - self.time_mode, "source"), self.mixing, "unit mixing vector", False),
            "order": (("source",), np.array(self.orders, int), "number of exponentials", False),
        }

    def _factorised(self, form: str) -> tuple[np.ndarray, list[np.ndarray]]:
        core = np.ones(self.n_terms) if form == "cp" else np.eye(self.n_terms)
        return core, in_place([self.mixing, self.sources.T], self.time_mode)


def snapshot(data: Any, array: Any) -> Any:
    """A copy that the caller cannot change, unless the data's `array` is on disk or on a device."""
    return deepcopy(data) if isinstance(array, np.ndarray) and not isinstance(array, np.memmap) else data


def _size(labels: Labels) -> str:
    return " × ".join(map(str, labels.shape))


def _fit_line(explained_variance: float, noise_std: float) -> str:
    return f"explained variance {explained_variance:.2%}, noise sd {noise_std:.3g}"
