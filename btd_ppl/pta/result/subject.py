"""PTA as a subject of the checks."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from btd_ppl.checks.conversion import SAMPLE_DIMS, labelled_axes, units
from btd_ppl.checks.subject import Arrays, Reparameterisation, Site, Subject
from btd_ppl.core.memory import require_memory
from btd_ppl.pta.result.draws import draw_sites
from btd_ppl.pta.result.uncertainty import fibre_covariance
from btd_ppl.pta.solver.gibbs.sampler import Sampler

LARGEST_COVARIANCE = 64  # for a longer mode, trees hold the covariance of this many evenly spaced rows
GIBBS_COPIES = (
    6  # of the samples: with gaps, the values, their mask, and a sweep's whitened values and residuals
)


class PTASubject(Subject):
    """Loadings can turn and trade scale, so the noise level and each mode's covariance are what is compared."""

    def __init__(self, fit: Any) -> None:
        super().__init__(fit)
        self.modes = range(len(fit.ranks))
        self.needs = tuple(f"W_{d}" for d in self.modes)
        levels = [f"noise_std_{d}" for d in fit.levels.modes]
        self.quantities = (*(f"covariance_{d}" for d in self.modes), "noise_std", *levels)
        self.hidden = (
            *self.needs,
            *(f"{name}_{d}" for name in ("alpha", "log_level") for d in self.modes),
            "mean",
        )
        taken = ("y", "tau", *self.quantities, *self.hidden)
        taken += tuple(
            f"{name}_{d}" for name in ("column", "row", "other_row", "varying") for d in self.modes
        )
        self.dims, self.coords = labelled_axes(fit.labels, taken)

    def work(self) -> float:
        fit, size = self.fit, math.prod(self.fit.ranks)
        products = math.prod(fit.labels.shape) * fit.ranks[0]
        return products if not fit._has_gaps else products * fit.ranks[0] + fit.n_samples * size**3

    def keywords(self) -> Arrays:
        if not any(self.fit.ranks):
            raise ValueError("the fit has rank zero, so there is nothing to sample; force one with ranks=1")
        return super().keywords() | {"cores": False}

    def gibbs_chain(self, rng: np.random.Generator) -> Iterator[Arrays]:
        """The model's latent sites after each sweep, without end, from a draw of the closed-form posterior."""
        fit, declared = self.fit, self.keywords()
        require_memory(8 * GIBBS_COPIES * declared["samples"].size, "Gibbs sampling", "fit fewer samples")
        sampler = Sampler(declared["samples"], fit.priors, declared["free_mean"], fit.levels.spreads)
        return sampler.chain({name: draws[0] for name, draws in draw_sites(fit, 1, rng).items()}, rng)

    def gibbs_work(self) -> float:
        """Roughly the multiplications in one sweep: a product with the samples for each block, and the gauge moves."""
        fit, core = self.fit, math.prod(self.fit.ranks)
        products = (len(fit.ranks) + 2) * math.prod(fit.labels.shape) * max(fit.ranks)
        moves = 3 * fit.n_samples * core * sum(fit.ranks)
        return products + moves + fit._has_gaps * (products * max(fit.ranks) + fit.n_samples * core**3)

    def site_dims(self) -> Mapping[str, tuple[str, ...]]:
        dims: dict[str, tuple[str, ...]] = {f"W_{d}": (self.dims[d + 1], f"column_{d}") for d in self.modes}
        dims |= {f"log_level_{d}": (self.dims[d + 1],) for d in self.modes}
        return {**dims, **{f"alpha_{d}": (f"column_{d}",) for d in self.modes}, "mean": self.dims[1:]}

    def reparameterisation(
        self, start: Arrays, spread: Arrays, sites: Mapping[str, Site]
    ) -> Reparameterisation:
        """W = (its start + a step orthogonal to that) T, so its free rotation is a coordinate of its own.

        Each alpha is measured against its column's squared norm, which makes it independent of the rest.
        """
        import jax.numpy as jnp

        from btd_ppl.checks.gauge import Plane, gauge_matrix

        stds = [std[:, None] for std in self.fit.levels.stds]  # steps are taken in whitened rows

        def relative(d: int, W: Any) -> Any:
            return W.__array_namespace__().log(self.fit.priors.column_rate + ((W / stds[d]) ** 2).sum(0) / 2)

        groups = {
            d: np.zeros(self.fit.ranks[d]) for d in self.modes if f"W_{d}" in start and sites[f"W_{d}"].real
        }
        planes = {d: Plane(start[f"W_{d}"] / stds[d], group) for d, group in groups.items()}
        scaled = [d for d in groups if np.shape(start.get(f"alpha_{d}", 0)) == groups[d].shape]
        others = [name for name in start if name not in {f"W_{d}" for d in groups}]

        def to_sites(z: Arrays) -> tuple[Arrays, Any]:
            values, log_jacobian = {name: z[name] for name in others}, jnp.zeros(())
            for d, plane in planes.items():
                T, _, log_diagonal, log_volume = gauge_matrix(z[f":T_{d}"], groups[d], 1)
                values[f"W_{d}"] = stds[d] * plane(z[f":W_{d}"]) @ T
                log_jacobian += log_volume + plane.free.sum(0) @ log_diagonal
            for d in scaled:
                values[f"alpha_{d}"] -= relative(d, values[f"W_{d}"])
            return values, log_jacobian

        origin = {name: start[name] for name in others}
        origin |= {f"alpha_{d}": start[f"alpha_{d}"] + relative(d, start[f"W_{d}"]) for d in scaled}
        for d, plane in planes.items():
            origin |= {f":W_{d}": np.zeros(plane.free.sum()), f":T_{d}": np.zeros(plane.together.sum())}
        return Reparameterisation(origin, to_sites)

    def identify(self, draws: Arrays) -> xr.Dataset:
        fit = self.fit
        loadings, squared = fit.loadings_in(draws), units(fit.labels.units and f"({fit.labels.units})^2")
        count = math.prod(loadings[0].shape[:2]) * sum(
            min(size, LARGEST_COVARIANCE) ** 2 for size in fit.shape
        )
        require_memory(16 * count, "draws of the covariances", "use fewer draws")
        variables, coords = {}, {dim: self.coords[dim] for dim in self.dims[1:]}
        for d, size in enumerate(fit.shape):
            rows = np.linspace(0, size - 1, min(size, LARGEST_COVARIANCE)).round().astype(int)
            pair = (f"row_{d}", f"other_row_{d}")
            covariance = fibre_covariance([W[:, :, rows] if e == d else W for e, W in enumerate(loadings)], d)
            variables[f"covariance_{d}"] = xr.Variable(SAMPLE_DIMS + pair, fit.scale**2 * covariance, squared)
            coords |= {dim: xr.Variable(dim, self.coords[self.dims[d + 1]].values[rows]) for dim in pair}
        if "tau" in draws and draws["tau"].ndim == 2:
            levels = {d: np.exp(draws[name]) for d in self.modes if (name := f"log_level_{d}") in draws}
            rms = fit.scale * np.sqrt(math.prod(x.mean(-1) for x in levels.values()) / draws["tau"])
            variables["noise_std"] = xr.Variable(SAMPLE_DIMS, rms, units(fit.labels.units))
            for d, level in levels.items():
                stds, dim = rms[..., None] * np.sqrt(level / level.mean(-1, keepdims=True)), f"varying_{d}"
                variables[f"noise_std_{d}"] = xr.Variable((*SAMPLE_DIMS, dim), stds, units(fit.labels.units))
                coords[dim] = xr.Variable(dim, self.coords[self.dims[d + 1]].values[fit.rows[d]])
        return xr.Dataset(variables, coords)

    def pointwise(self, values: Arrays) -> dict[str, xr.Dataset]:
        """One observation is one sample as the model sees it: complete, centred samples number n - 1."""
        fit, modelled = self.fit, self.fit.model.keywords["samples"]
        picks = (np.arange(len(modelled)), *fit.rows)
        coords = {dim: self.coords[dim][pick] for dim, pick in zip(self.dims, picks)}
        entries = (~np.isnan(modelled)).reshape(len(modelled), -1).sum(1)

        def label(group: str, array: np.ndarray) -> xr.Dataset:
            lead = () if group == "observed_data" else SAMPLE_DIMS
            wanted = entries.shape if group == "log_likelihood" else modelled.shape
            if (shape := array.shape[len(lead) :]) != wanted:
                raise ValueError(f"site 'y' must give the shape {wanted} for {group}, got {shape}")
            if group == "log_likelihood":
                y = xr.Variable(lead + self.dims[:1], array - entries * math.log(fit.scale))
            else:
                y = xr.Variable(
                    lead + self.dims, array * fit.scale + fit.mean[np.ix_(*fit.rows)], units(fit.labels.units)
                )
            return xr.Dataset({"y": y}, {dim: coords[dim] for dim in y.dims if dim in coords})

        return {group: label(group, array) for group, array in values.items()}
