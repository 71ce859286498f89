"""BTD as a subject of the checks."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from btd_ppl.btd.noise import PIECES
from btd_ppl.btd.noise.gamma import GammaWeights
from btd_ppl.btd.noise.levels import PixelLevels
from btd_ppl.btd.noise.remainder import Remainder
from btd_ppl.btd.noise.signal import SignalVariance
from btd_ppl.btd.sampling.alignment import FactorDraws, align
from btd_ppl.btd.sampling.gibbs import Gibbs
from btd_ppl.checks.conversion import SAMPLE_DIMS, labelled_axes, one_chain, units
from btd_ppl.checks.entries import MOST_ENTRIES, ON_GRID, grid
from btd_ppl.checks.products import lazy_product
from btd_ppl.checks.subject import Arrays, Reparameterisation, Site, Subject, Tolerance
from btd_ppl.core.memory import require_memory
from btd_ppl.observations.samples_products import expand

BY_COLUMN = ("A", "B", "s", "delta")
NOISE_SITES = {piece.site: piece.axes for piece in PIECES if issubclass(piece, GammaWeights)}
LEVELS = {site: axes[0] for site, axes in NOISE_SITES.items() if len(axes) == 1}
SITES = (*BY_COLUMN, "C", "zeta", "rho", "beta", *LEVELS, PixelLevels.site)
GRID_SIGNAL, GRID_RECONSTRUCTION = "signal" + ON_GRID, "reconstruction" + ON_GRID
# Draws times entries of a signal that is no product of the factors.
MOST_KEPT = 5e7  # a few hundred MB; past it, only the grid that `compare` reads is kept
MOST_DRAWN = 3e8  # some seconds; past it, closed-form draws go without the remainder
MOST_AT_ONCE = 1e7


class BTDSubject(Subject):
    needs = ("A", "B", "C")
    quantities = ("reconstruction", "maps", "C", "singular_values", "noise_std")
    hidden = ("s", "delta", "zeta", "rho", "u", "signal", GRID_SIGNAL, Remainder.site)
    bulky = ("u", Remainder.site)
    # Mean-field spreads A, B and C along the gauges too. That counts the uncertainty of a term's size up to
    # three times, and adds one entry's noise to the residual for each gauge direction.
    tolerances: ClassVar = {"singular_values": Tolerance(widest=2), "noise_std": Tolerance(gap=1)}

    def __init__(self, fit: Any, spare: int = 0) -> None:
        super().__init__(fit)
        self.ranks = tuple(rank + spare for rank in fit.ranks)
        self.term = np.repeat(np.arange(len(self.ranks)), np.array(self.ranks, int))
        self.fitted = np.array([n < rank for rank in fit.ranks for n in range(rank + spare)], bool)
        self.parts = ("part",) if np.iscomplexobj(fit.C) else ()
        taken = ("term", "column", "part", "entry", "y", *self.quantities, *SITES)
        self.dims, self.coords = labelled_axes(fit.labels, taken)
        self.modes = [mode for mode in range(3) if mode != fit.vector_mode] + [fit.vector_mode]
        self.i, self.j, self.k = (self.dims[mode] for mode in self.modes)
        self.suits_nuts = not fit.posterior.remainder  # whose core takes trees of full depth at any size
        if self.parts:
            self.coords["part"] = xr.Variable("part", ["real", "imaginary"])

    def simpler_fit(self) -> str | None:
        return (
            None
            if self.fit.noise == "gaussian" or self.fit.posterior.law
            else 'noise="gaussian" or fewer terms'
        )

    def with_spare_columns(self, count: int) -> "BTDSubject":
        return BTDSubject(self.fit, count)

    def work(self) -> float:
        return math.prod(self.fit.labels.shape) * len(self.term) * 4 ** len(self.parts)

    def draw(self, count: int, seed: int, sites: Collection[str] | None = None) -> Arrays:
        """A remainder's core is what the signal has beyond the terms, so that the model gives that signal."""
        fit, remainder = self.fit, self.fit.posterior.remainder
        if sites is None or Remainder.site not in sites:
            whole = () if fit._draws(1, seed).signal_is_product else ("signal",)
            return self._in_batches(fit.draw, count, seed, SITES if sites is None else sites, whole)
        if fit.posterior.law:  # whose link hides the sum
            return self.draw_guide(count, seed, sites)
        draws = fit.draw(count, seed, {*sites, "signal"} - {Remainder.site})
        beyond = draws["signal"] - self._terms(one_chain(draws), [slice(None)] * 3)[0]
        return self._completed_draws(draws | {Remainder.site: remainder.core_of(beyond)}, count)

    def draw_guide(self, count: int, seed: int, sites: Collection[str] | None = None) -> Arrays:
        draw = partial(self.fit.draw, mean_field=True)
        if sites is not None:
            return self._completed_draws(draw(count, seed, sites), count)
        return self._in_batches(
            draw, count, seed, SITES, (Remainder.site,) * bool(self.fit.posterior.remainder)
        )

    def gibbs_chain(self, rng: np.random.Generator) -> Iterator[Arrays]:
        start = self.fit.posterior.draw_guide(1, rng, (*SITES, *self.bulky))
        return self._gibbs.chain({name: x[0] for name, x in start.items()}, rng)

    def gibbs_work(self) -> float:
        return self._gibbs.work(self.gibbs_chain(np.random.default_rng(0)))

    def completed(self, draws: Arrays, total: int) -> Arrays:
        """With the signal, where a remainder or a link makes it more than the sum of the terms."""
        remainder, law = self.fit.posterior.remainder, self.fit.posterior.law
        if not ("signal" in draws or (Remainder.site in draws if remainder else law)):
            return draws
        is_whole = total * math.prod(self.fit.labels.shape) <= MOST_KEPT
        picks = [np.arange(self.fit.labels.shape[m]) if is_whole else self._grid[m - 3] for m in self.modes]
        if "signal" in draws:
            signal = draws["signal"][(..., *np.ix_(*picks))]
        else:
            signal = self._terms(draws, picks)
            if remainder:
                (loadings, amplitude), core = remainder.argument, draws[Remainder.site]
                field = expand(
                    core.reshape(-1, *core.shape[-3:]), [W[pick] for W, pick in zip(loadings, picks)]
                )
                signal += np.broadcast_to(amplitude, core.shape[-3:])[np.ix_(*picks)] * field.reshape(
                    signal.shape
                )
            signal = law.declared_link(signal) if law else signal
        rest = {name: x for name, x in draws.items() if name != "signal"}
        return rest | {
            "signal" if is_whole else GRID_SIGNAL: signal.astype(np.float32 if remainder else float)
        }

    def keywords(self) -> Arrays:
        return super().keywords() | {"ranks": self.ranks, "marginal": True}

    def reparameterisation(
        self, start: Arrays, spread: Arrays, sites: Mapping[str, Site]
    ) -> Reparameterisation:
        from btd_ppl.btd.sampling.reparameterisation import reparameterise

        if all(name in start and sites[name].real for name in "AB"):
            return reparameterise(start, spread, sites, self.term, self.fit.posterior.q.beta)
        return Reparameterisation(
            start
        )  # the gauges of positive factors are straight lines in their logarithms

    def site_dims(self) -> Mapping[str, tuple[str, ...]]:
        axes = {"A": (self.i, "column"), "B": (self.j, "column"), "C": (self.k, "term")}
        axes["signal"] = (self.i, self.j, self.k)  # type: ignore[assignment]
        return {
            **{name: (*self.parts, *dims) for name, dims in axes.items()},
            **dict.fromkeys(("s", "delta"), ("column",)),
            **dict.fromkeys(("zeta", "rho"), ("term",)),
            **{
                site: tuple(self.dims[self.modes[axis]] for axis in axes)
                for site, axes in NOISE_SITES.items()
            },
        }

    def revise(self, draws: Arrays, evaluate: Callable[[str, Arrays], np.ndarray | None]) -> Arrays:
        """An edit may make the signal more than the sum of the terms, with a link or an offset."""
        first = {name: value[:1, :1] for name, value in draws.items()}
        signal = evaluate("signal", first)
        A, B, C = (self._joined(first[name])[0, 0] for name in "ABC")
        plain = np.einsum("in,jn,kn->ijk", A, B, C[:, self.term])
        if signal is None or signal.shape[2:] != (2,) * len(self.parts) + plain.shape:
            return draws
        if np.allclose(self._joined(signal)[0, 0], plain, rtol=1e-10, atol=1e-12):
            return {name: value for name, value in draws.items() if name != "signal"}
        require_memory(24 * signal.size * math.prod(draws["A"].shape[:2]), "the signal's draws", "use fewer")
        return draws | {"signal": evaluate("signal", draws)}

    def identify(self, draws: Arrays) -> xr.Dataset:
        fit, dims = self.fit, self.site_dims()
        A, B, C = (self._joined(draws[name]) for name in "ABC")
        wanted = FactorDraws(self._padded(fit._columns[0], 0), self._padded(fit._columns[1], 0), fit.C)
        drawn = FactorDraws(A, B * fit.scale, C)
        factors, singular_values = align(drawn, wanted, self.ranks, rotate=fit.nonnegative is not True)
        A, B, C = factors
        # The imaginary part of a number is the real part of -i times it.
        part = [np.outer([1, -1j], np.ones(len(self.term)))] if self.parts else []
        by_mode = dict(zip(self.modes, (A, B, C[..., self.term])))
        members = np.arange(len(self.ranks))[:, None] == self.term
        measured = {
            "reconstruction": (self.parts + self.dims, lazy_product(part + [by_mode[m] for m in range(3)])),
            "maps": ((*self.parts, "term", self.i, self.j), lazy_product([*part, members, A, B])),
            "singular_values": (("column",), singular_values),
        }
        coords = dict(self.coords)
        if "signal" in draws:
            measured["reconstruction"] = (
                self.parts + self.dims,
                self._user_order(draws["signal"]) * fit.scale,
            )
        elif fit.posterior.remainder or GRID_SIGNAL in draws:
            del measured["reconstruction"]  # which is more than the terms
        if GRID_SIGNAL in draws:
            sparse = tuple(dim + ON_GRID for dim in self.dims)
            measured[GRID_RECONSTRUCTION] = (
                self.parts + sparse,
                self._user_order(draws[GRID_SIGNAL]) * fit.scale,
            )
            for new, dim, pick in zip(sparse, self.dims, self._grid[-3:]):
                coords[new] = xr.Variable(new, coords[dim].values[pick], coords[dim].attrs)
        if "beta" in draws and draws["beta"].ndim == 2:
            measured["noise_std"] = self._noise_std(draws)
        variables = {
            name: xr.Variable(SAMPLE_DIMS + axes, values, units(fit.labels.units))
            for name, (axes, values) in measured.items()
        }
        for name, factor in zip("ABC", factors):
            values = np.stack([factor.real, factor.imag], 2) if self.parts else factor
            variables[name] = xr.Variable(SAMPLE_DIMS + dims[name], values)
        index = {"term": np.arange(len(self.ranks)), "column": np.arange(len(self.term))}
        return xr.Dataset(variables, coords | index, {"ranks": np.array(self.ranks, int)})

    def pointwise(self, values: Arrays) -> dict[str, xr.Dataset]:
        modelled = self.fit.model.keywords["data"]  # scaled, and with gaps for its dead fibres
        layout, data = (2,) * len(self.parts) + modelled.shape, self._user_order(modelled)
        seen = ~np.isnan(data)
        for group, array in values.items():
            if (shape := array.shape if group == "observed_data" else array.shape[2:]) != layout:
                raise ValueError(
                    f"site 'y' must give one value for each entry, {layout}, got {shape} for {group}"
                )
        values = {group: self._user_order(array) for group, array in values.items()}
        # An edit may observe something other than the scaled data, such as counts.
        real = values["observed_data"][0] if self.parts else values["observed_data"]
        unit = self.fit.scale if np.allclose(real[seen], data.real[seen], rtol=1e-5) else 1

        def label(group: str, array: np.ndarray) -> xr.Dataset:
            lead = () if group == "observed_data" else SAMPLE_DIMS
            if group != "log_likelihood":
                y = xr.Variable(lead + self.parts + self.dims, array * unit, units(self.fit.labels.units))
            else:  # a complex entry is one observation
                array = array.reshape(*array.shape[:2], -1, *data.shape).sum(2)
                y = xr.Variable(lead + self.dims, array - (1 + len(self.parts)) * math.log(unit))
            dataset = xr.Dataset({"y": y}, {dim: self.coords[dim] for dim in y.dims if dim in self.coords})
            if seen.all():
                return dataset
            entries = {dim: xr.Variable("entry", rows) for dim, rows in zip(self.dims, seen.nonzero())}
            return dataset.isel(entries).assign_coords(entry=np.arange(seen.sum()))

        return {group: label(group, array) for group, array in values.items()}

    @cached_property
    def _gibbs(self) -> Gibbs:
        return Gibbs(self.fit.posterior.q, self.fit.priors, self.fit.model.keywords["data"])

    @cached_property
    def _grid(self) -> list[np.ndarray]:
        """The entries of the reconstruction that `compare` reads."""
        return grid((2,) * len(self.parts) + self.fit.labels.shape, MOST_ENTRIES)

    def _terms(self, draws: Arrays, picks: list[Any]) -> np.ndarray:
        """Their sum at these indices of each axis, laid out as the signal is."""
        A, B, C = (self._joined(draws[name])[:, :, pick] for name, pick in zip("ABC", picks))
        terms = (A[:, :, :, None] * B[:, :, None]) @ C[:, :, None][..., self.term].mT
        return np.stack([terms.real, terms.imag], 2) if self.parts else terms

    def _in_batches(
        self,
        draw: Callable[..., Arrays],
        count: int,
        seed: int,
        sites: Collection[str],
        whole: tuple[str, ...],
    ) -> Arrays:
        """These sites and, if that is affordable, the signal, for which it takes the `whole` ones too."""
        size = math.prod(self.fit.labels.shape)
        if not whole or count * size > MOST_DRAWN:
            return self._completed_draws(draw(count, seed, sites), count)
        step, rng, batches = math.ceil(MOST_AT_ONCE / size), np.random.default_rng(seed), []
        for done in range(0, count, step):
            batch = draw(
                min(step, count - done), int(rng.integers(2**31)) if done else seed, (*sites, *whole)
            )
            batch = self._completed_draws(batch, count)
            batches.append({name: x for name, x in batch.items() if name != Remainder.site})
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    def _completed_draws(self, draws: Arrays, total: int) -> Arrays:
        def padded(filler: float) -> Arrays:
            return {name: self._padded(x, filler) if name in BY_COLUMN else x for name, x in draws.items()}

        completed = {name: x[0] for name, x in self.completed(one_chain(padded(0)), total).items()}
        return completed | {name: x for name, x in padded(np.nan).items() if name in BY_COLUMN}

    def _noise_std(self, draws: Arrays) -> tuple[tuple[str, ...], np.ndarray]:
        """The RMS of the levels: in each slice if those differ, and else overall."""
        variance = (1 + len(self.parts)) / draws["beta"][..., None]
        for site, axis in LEVELS.items():
            if site in draws and draws[site].shape[2:] == (self.fit.labels.shape[self.modes[axis]],):
                variance = variance * (
                    1 / draws[site] if axis == 2 else np.mean(1 / draws[site], 2, keepdims=True)
                )
        if (pixels := draws.get(PixelLevels.site)) is not None:
            variance = variance * np.mean(1 / pixels, (2, 3))[..., None]
        if signal := self.fit.posterior.q.noise.get(SignalVariance):
            variance = variance * signal.variance.mean()
        std = self.fit.scale * np.sqrt(variance)
        return ((self.k,), std) if std.shape[2] > 1 else ((), std[..., 0])

    def _joined(self, draws: np.ndarray) -> np.ndarray:
        return draws[:, :, 0] + 1j * draws[:, :, 1] if self.parts else draws

    def _padded(self, by_column: np.ndarray, filler: float) -> np.ndarray:
        padded = np.full((*by_column.shape[:-1], len(self.fitted)), filler, by_column.dtype)
        padded[..., self.fitted] = by_column
        return padded

    def _user_order(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, -1, self.fit.vector_mode - 3)
