"""Draws as ArviZ DataTrees, in one shape for every engine."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from btd_ppl.checks.subject import Arrays, Subject, subject_of
from btd_ppl.core.arguments import whole_number
from btd_ppl.core.labels import Labels
from btd_ppl.core.memory import require_memory
from btd_ppl.observations.intake import intake

if TYPE_CHECKING:
    from btd_ppl.checks.declared import Declared

SAMPLE_DIMS = ("chain", "draw")
MOST_FETCHED = 10**7  # entries of data on disk or on a device that a tree is worth a copy of


def to_arviz(
    fit: Any, draws: int = 1000, *, log_likelihood: bool = False, predictive: bool = False, seed: int = 0
) -> xr.DataTree:
    """Independent draws from the closed-form posterior. They form one chain, so ArviZ shows no R-hat."""
    subject, seed, count = subject_of(fit), whole_number("seed", seed, least=0), whole_number("draws", draws)

    def chain(declared: Declared | None) -> Arrays:
        return one_chain(subject.draw(count, seed, declared.names("latent") if declared else None))

    tree = stock_tree(subject, chain, seed, log_likelihood=log_likelihood, predictive=predictive)
    tree.attrs.update(method="vi")
    return tree


def one_chain(draws: Arrays) -> Arrays:
    return {name: x[None] for name, x in draws.items()}


def stock_tree(
    subject: Subject, draws: Callable[[Declared | None], Arrays], seed: int, **groups: bool
) -> xr.DataTree:
    """For draws made without JAX. The model is declared only if pointwise `groups` need it."""
    if any(groups.values()):
        import jax

        from btd_ppl.checks.declared import Declared

        require_data(subject.fit)
        with jax.enable_x64(True):
            declared = Declared(subject.fit.model.func, subject.keywords())
            tree = tree_of(subject, draws(declared), declared, seed, **groups)
    else:
        tree = tree_of(subject, draws(None), None, seed)
    tree.attrs.update(model="stock")
    return tree


def require_data(fit: Any) -> None:
    if fit.data is None:
        raise ValueError("a loaded result does not hold its data; attach it with fit.with_data(data)")


def tree_of(
    subject: Subject,
    draws: Arrays,
    declared: Declared | None,
    seed: int,
    log_likelihood: bool = False,
    predictive: bool = False,
) -> xr.DataTree:
    """`posterior` holds what is identified, and `sites` each site as drawn, for data of unit RMS."""
    identified = subject.identify(draws)
    sites = _sites(subject, draws, declared, identified)
    groups = {
        "posterior": identified.assign(sites.drop_vars([*identified, *subject.hidden], errors="ignore"))
    }
    groups["sites"] = sites
    if declared is not None and (log_likelihood or predictive):
        groups |= subject.pointwise(_pointwise(declared, draws, seed, log_likelihood, predictive))
    elif subject.fit.data is not None:
        groups["observed_data"] = _observed(subject)
    index = {dim: np.arange(identified.sizes[dim]) for dim in SAMPLE_DIMS}
    return xr.DataTree.from_dict(
        {
            name: group if name == "observed_data" else group.assign_coords(index)
            for name, group in groups.items()
        }
    )


def labelled_axes(labels: Labels, taken: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, xr.Variable]]:
    """The user's dimension names and coordinates. A name that the tree uses itself gains an underscore."""
    dims = tuple(name + "_" if name in (*SAMPLE_DIMS, *taken) else name for name in labels.dims)
    coords = {
        dim: xr.Variable(dim, np.arange(axis.size) if axis.coords is None else axis.coords, units(axis.units))
        for dim, axis in zip(dims, labels.axes)
    }
    return dims, coords


def units(name: str | None) -> dict[str, str]:
    return {} if name is None else {"units": name}


def _observed(subject: Subject) -> xr.Dataset:
    """The user's data, labelled."""
    data = intake(subject.fit.data)[0]
    if not isinstance(data, np.ndarray) and math.prod(data.shape) > MOST_FETCHED:
        return xr.Dataset()
    data = np.asarray(data)
    values = np.stack([data.real, data.imag]) if subject.parts else data
    y = xr.Variable(subject.parts + subject.dims, values, units(subject.fit.labels.units))
    return xr.Dataset({"y": y}, subject.coords)


def _sites(subject: Subject, draws: Arrays, declared: Declared | None, identified: xr.Dataset) -> xr.Dataset:
    """Axes take the subject's names, else those of their plates, else numbers."""
    known = subject.site_dims()
    sizes = dict(identified.sizes)

    def variable(name: str, values: np.ndarray) -> xr.Variable:
        shape = values.shape[2:]
        plates = declared.sites[name].plates if declared and name in declared.sites else (None,) * len(shape)
        dims = (
            known[name] if len(known.get(name, ())) == len(shape) > 0 else [plate or "" for plate in plates]
        )
        fitting = [dim and sizes.setdefault(dim, size) == size for dim, size in zip(dims, shape)]
        named = [dim if fits else f"{name}_dim_{axis}" for axis, (dim, fits) in enumerate(zip(dims, fitting))]
        return xr.Variable((*SAMPLE_DIMS, *named), values)

    sites = xr.Dataset({name: variable(name, values) for name, values in draws.items()})
    return sites.assign_coords(
        {name: c for name, c in identified.coords.items() if set(c.dims) <= set(sites.dims)}
    )


def _pointwise(
    declared: Declared, draws: Arrays, seed: int, log_likelihood: bool, predictive: bool
) -> Arrays:
    if "y" not in (observed := declared.names("observed")) and len(observed) != 1:
        raise ValueError(f"cannot tell which of the observed sites {observed} holds the data; name it 'y'")
    name = "y" if "y" in observed else observed[0]
    count = math.prod(next(iter(draws.values())).shape[:2]) * math.prod(declared.sites[name].shape)
    require_memory(
        24 * count * (log_likelihood + predictive), "a value for each entry and draw", "use fewer draws"
    )

    def read(trace: Arrays, key: Any) -> Arrays:
        site, groups = trace[name], {}
        if log_likelihood:
            groups["log_likelihood"] = site["fn"].log_prob(site["value"])
        if predictive:
            shape = site["value"].shape[: site["value"].ndim - len(site["fn"].event_shape)]
            groups["posterior_predictive"] = site["fn"].expand(shape).sample(key)
        return groups

    first = {site: value[:1, :1] for site, value in draws.items()}
    value = declared.at_draws(lambda trace, _: trace[name]["value"], first)[0, 0]
    return {"observed_data": value, **declared.at_draws(read, draws, seed)}
