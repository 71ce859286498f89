"""Coordinates for BTD that separate what the data determines from what only the prior does.

The likelihood is unchanged by A_r -> A_r T, B_r -> B_r T^-T / t, c_r -> t c_r. So in the declared sites the
posterior is a thin, curved sheet, which a sampler must creep along. Here T and t are coordinates of their own:

    A_r = (A0_r + a step orthogonal to A0_r) T / sqrt|t|        B_r = B'_r T^-T sqrt|t| / t
    c_r = (c0_r + a step orthogonal to c0_r) t

and the precisions s, delta, zeta and rho move with t. A faint column has no direction to hold on to, so it is
non-centred instead: a standard normal times its prior sd. Coordinates that are not sites start with a colon.
"""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from btd_ppl.checks.gauge import Plane, gauge_matrix, scatter
from btd_ppl.checks.subject import Arrays, Reparameterisation, Site

SCALE_UNIT = 0.5  # of log t, which is free for several units and then meets a steep wall
STRETCH = 3.0  # a switched-off column's log s is free for twenty units, which this folds into five


def reparameterise(
    start: Arrays, spread: Arrays, sites: Mapping[str, Site], term: np.ndarray, beta: float = 1
) -> Reparameterisation:
    """`term` says which term owns each column. A and B must be unconstrained; C may be positive, or deterministic.

    `beta` is read only if it is no site.
    """
    coordinates = _Coordinates(start, spread, sites["C"], term, beta)
    return Reparameterisation(coordinates.origin(), coordinates.to_sites)


class _Coordinates:
    def __init__(self, start: Arrays, spread: Arrays, C: Site, term: np.ndarray, beta: float) -> None:
        self.known_log_beta = np.log(beta)
        self.start, self.term = start, term
        self.real_C, self.log_C = "C" in start and C.real, "C" in start and not C.real
        self.parts = start["A"].ndim - 1  # complex sites have a leading axis of real and imaginary parts
        self.A0, self.B0, self.C0 = (self._join(start.get(name, np.zeros(C.shape))) for name in "ABC")
        self.firm = _stands_out(self.A0, self._join(spread["A"])) & _stands_out(
            self.B0, self._join(spread["B"])
        )
        self.held = np.isin(np.arange(self.C0.shape[1]), term[self.firm]) & self.real_C
        self.loose = {"A": ~self.firm, "B": ~self.firm, "C": ~self.held & self.real_C}
        self.A_plane = Plane(self.A0[:, self.firm], term[self.firm])
        self.C_plane = Plane(self.C0[:, self.held], np.flatnonzero(self.held))
        self.others = [name for name in start if name not in ("A", "B", "C")]
        shapes = {
            "s": term.shape,
            "delta": term.shape,
            "zeta": self.held.shape,
            "rho": self.held.shape,
        }
        self.has_hierarchy = (
            all(name in start and start[name].shape == shape for name, shape in shapes.items())
            and np.shape(start.get("beta", 0)) == ()
        )

    def origin(self) -> Arrays:
        values = {
            ":A": np.zeros(self.A_plane.free.sum()),
            ":B": self.B0[:, self.firm],
            ":C": np.zeros(self.C_plane.free.sum()) if not self.log_C else self.C0,
            ":T": np.zeros(self.A_plane.together.sum()),
            ":t": np.zeros(self.held.sum()),
        }
        for name, factor in zip("ABC", (self.A0, self.B0, self.C0)):
            values[f":{name} loose"] = factor[:, self.loose[name]] * np.exp(-self._log_sd(self.start, name))
        origin = {name: self.start[name] for name in self.others}
        if self.has_hierarchy:
            faintness, grid = self._faintness(self.start), np.linspace(-50, 50, 10_001)
            shift = ~self.firm * (np.interp(faintness, grid + _stretch(grid), grid) - faintness)
            origin |= {name: origin[name] + shift for name in ("s", "delta")}
        return origin | {name: self._split(value) for name, value in values.items()}

    def to_sites(self, z: Arrays) -> tuple[Arrays, Any]:
        if not self.log_C:
            log_t = SCALE_UNIT * scatter(self._join(z[":t"]), self.held)
        else:  # z[":C"] is log C, so t can be read from it
            brightness = np.exp(2 * self.C0) / np.exp(2 * self.C0).sum(0)
            log_t = (brightness * (z[":C"] - self.C0)).sum(0)
        values, log_stretch = self._precisions({name: z[name] for name in self.others}, log_t.real)
        firm, log_jacobian = self._firm_columns(z, log_t)
        if self.log_C:
            values["C"] = z[":C"]
        for name, factor in firm.items():
            log_sd = self._log_sd(values, name)
            columns = jnp.hstack([factor, self._join(z[f":{name} loose"]) * jnp.exp(log_sd)])
            values[name] = self._split(columns[:, np.argsort(np.argsort(self.loose[name], kind="stable"))])
            log_jacobian += self.parts * len(factor) * log_sd.sum()
        return values, log_jacobian + log_stretch

    def _firm_columns(self, z: Arrays, log_t: Any) -> tuple[Arrays, Any]:
        I, J, K = len(self.A0), len(self.B0), len(self.C0)
        owner = self.term[self.firm]
        T, inverse_transposed, log_diagonal, log_jacobian = gauge_matrix(
            self._join(z[":T"]), owner, self.parts
        )
        half = log_t.real[owner] / 2
        factors = {
            "A": self.A_plane(self._join(z[":A"])) @ T * jnp.exp(-half),
            "B": self._join(z[":B"]) @ inverse_transposed * jnp.exp(half - log_t[owner]),
        }
        if self.real_C:
            factors["C"] = self.C_plane(self._join(z[":C"])) * jnp.exp(log_t[self.held])
        log_volume = (
            (self.A_plane.free.sum(0) - J) @ log_diagonal - (I + J) * half.sum() + K * self.held @ log_t.real
        )
        return factors, log_jacobian + self.parts * log_volume

    def _precisions(self, z: Arrays, log_t: Any) -> tuple[Arrays, Any]:
        if not self.has_hierarchy:
            return z, 0.0
        faintness = self._faintness(z)
        shift = 3 * log_t[self.term] + ~self.firm * _stretch(faintness)
        moved = {name: z[name] + shift for name in ("s", "delta")}
        moved |= {name: z[name] - 2 * log_t for name in ("zeta", "rho")}
        return z | moved, jnp.log1p(STRETCH / (1 + jnp.exp(-2 * faintness[~self.firm]))).sum()

    def _faintness(self, z: Arrays) -> Any:
        """The log of the noise floor over the strength that the prior expects of each column."""
        I, J, K = len(self.A0), len(self.B0), len(self.C0)
        return self._log_beta(z) + z["s"] + 1.5 * z["zeta"][self.term] - np.log(K) / 2 - np.log(I * J) / 4

    def _log_sd(self, values: Arrays, name: str) -> Any:
        """The prior's, for the loose columns of a factor."""
        if not self.has_hierarchy:
            return np.zeros(self.loose[name].sum())
        relevance = values["zeta"] if name == "C" else values["s"] + values["zeta"][self.term]
        return -(self._log_beta(values) + relevance[self.loose[name]]) / 2

    def _log_beta(self, z: Arrays) -> Any:
        return z.get("beta", self.known_log_beta)

    def _join(self, x: Any) -> Any:
        return x if self.parts == 1 else x[0] + 1j * x[1]

    def _split(self, x: Any) -> Any:
        return x if self.parts == 1 else x.__array_namespace__().stack([x.real, x.imag])


def _stands_out(factor: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Columns so far from zero that no draw turns at right angles to them."""
    energy = abs(factor) ** 2
    return energy.sum(0) ** 2 > (2 * len(factor) + 20) * (energy * abs(spread) ** 2).sum(0)


def _stretch(faintness: Any) -> Any:
    return STRETCH * faintness.__array_namespace__().logaddexp(0, 2 * faintness) / 2
