"""What `unmix` and `separate` return."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from btd_ppl.core.labels import Labels
from btd_ppl.results import Result, Summary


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
            f"{_counted(self.n_terms, 'material')} in a {_size(self.labels)} scene, fixed by {self.rule}",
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

    @property
    def n_terms(self) -> int:
        return len(self.orders)

    def reconstruct(self) -> np.ndarray:
        """The recording without its noise, with the data's order of axes."""
        return np.moveaxis(self.mixing @ self.sources, 1, self.time_mode)

    def summary(self) -> Summary:
        lines = [
            f"{_counted(self.n_terms, 'source')} in a {_size(self.labels)} recording, window {self.window}",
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


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _size(labels: Labels) -> str:
    return " × ".join(map(str, labels.shape))


def _fit_line(explained_variance: float, noise_std: float) -> str:
    return f"explained variance {explained_variance:.2%}, noise sd {noise_std:.3g}"
