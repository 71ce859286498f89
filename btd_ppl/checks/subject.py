"""What a model family tells the checks about itself. Everything else in this folder is shared."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import xarray as xr

Arrays = dict[str, Any]


@dataclass(frozen=True)
class Site:
    """One site of a model. `kind` is "latent", "observed" or "deterministic"."""

    kind: str
    shape: tuple[int, ...]
    plates: tuple[str | None, ...]  # the plate along each axis, if there is one
    real: bool  # unconstrained; a positive site, say, is sampled as its logarithm


@dataclass(frozen=True)
class Reparameterisation:
    """Coordinates in which a posterior is easy to explore.

    `to_sites` maps coordinates one to one onto the unconstrained value of each latent site, and also
    returns the log-determinant of its Jacobian, up to a constant. So it leaves the posterior alone.
    """

    start: Arrays
    to_sites: Callable[[Arrays], tuple[Arrays, Any]] = lambda coordinates: (coordinates, 0.0)


@dataclass(frozen=True)
class Tolerance:
    """How far from MCMC a quantity may be and still agree."""

    gap: float = 0.5  # posterior sds; a 95% interval that is off by this still covers 92%
    narrowest: float = 0.8  # sd ratio; a 95% interval this narrow still covers 88%
    widest: float = 1.33

    def faults(self, name: str, gap: float, ratio: float) -> list[str]:
        found = [] if gap <= self.gap else [f"{name} is {gap:.2f} posterior sds away"]
        if not self.narrowest <= ratio <= self.widest:
            found.append(f"the error bars of {name} are {ratio:.2f} times as wide")
        return found


class Subject(ABC):
    """A closed-form fit, as the checks see it. Subclasses must be importable without JAX."""

    dims: tuple[str, ...]  # of the data
    coords: dict[str, xr.Variable]
    parts: tuple[str, ...] = ()  # for complex data, the dimension of its real and imaginary parts
    needs: tuple[str, ...]  # sites that an edited model must keep, sampled or deterministic
    quantities: tuple[str, ...]  # the variables of `identify` that `compare` tabulates
    hidden: tuple[str, ...] = ()  # unidentified sites, kept out of the posterior group
    bulky: tuple[str, ...] = ()  # sites as large as the data, which Gibbs keeps only for pointwise groups
    suits_nuts: bool = True  # if not, `compare` prefers Gibbs at any size
    tolerances: ClassVar[Mapping[str, Tolerance]] = {}  # where mean-field has a known, harmless offset

    def __init__(self, fit: Any) -> None:
        self.fit = fit

    @abstractmethod
    def identify(self, draws: Arrays) -> xr.Dataset:
        """Identified quantities in the user's units, from draws by site with leading axes chain and draw."""

    @abstractmethod
    def pointwise(self, values: Arrays) -> dict[str, xr.Dataset]:
        """Label the observed site's arrays and put them in the user's units.

        The keys are ArviZ groups: "observed_data", and "log_likelihood" or "posterior_predictive" or both.
        """

    @abstractmethod
    def work(self) -> float:
        """Roughly the multiplications in one evaluation of the model."""

    def draw(self, count: int, seed: int, sites: Collection[str] | None = None) -> Arrays:
        """Closed-form draws of those of `sites` that the fit has. By default, of all that are worth keeping."""
        return self.fit.draw(count, seed, sites)

    def draw_guide(self, count: int, seed: int, sites: Collection[str] | None = None) -> Arrays | None:
        """`draw` from the plain mean-field guide, if the stated posterior is another."""
        return None

    def gibbs_chain(self, rng: np.random.Generator) -> Iterator[Arrays]:
        """Endless sweeps from a draw of the closed-form posterior, each as the declared model's latent sites.

        If this fit cannot be sampled exactly, the call itself raises a ValueError that names the cause.
        """
        raise ValueError(f"a {type(self.fit).__name__} has no Gibbs sampler; use run_nuts")

    def gibbs_work(self) -> float:
        """Roughly the multiplications in one sweep."""
        return self.work()

    def completed(self, draws: Arrays, total: int) -> Arrays:
        """Draws of the stock model by chain and draw, with whatever else `identify` needs.

        They are some of `total`, by which a subject can judge how much of each to keep.
        """
        return draws

    def site_dims(self) -> Mapping[str, tuple[str, ...]]:
        """Dimension names by site. Other sites take the names of their plates."""
        return {}

    def keywords(self) -> Arrays:
        """The arguments on offer to the model, which gets those that it names."""
        return {**self.fit.model.keywords, "scale": self.fit.scale}

    def reparameterisation(
        self, start: Arrays, spread: Arrays, sites: Mapping[str, Site]
    ) -> Reparameterisation:
        """Coordinates around `start`, given each latent site's unconstrained value and rough sd there."""
        return Reparameterisation(start)

    def revise(self, draws: Arrays, evaluate: Callable[[str, Arrays], np.ndarray | None]) -> Arrays:
        """For an edited model, add to `draws` any large deterministic site that `identify` needs.

        `evaluate(name, draws)` computes one, or gives None if the model has no such site.
        """
        return draws

    def simpler_fit(self) -> str | None:
        """The settings to suggest when a sampler mixes badly on this fit, if there are any."""
        return None

    def with_spare_columns(self, count: int) -> "Subject":
        """The same fit inside a larger model. The draws of the added columns are NaN."""
        raise ValueError(f"spare_columns does not apply to a {type(self.fit).__name__}")


def subject_of(fit: Any) -> Subject:
    if subject := hasattr(fit, "_subject") and fit._subject():
        return subject
    raise TypeError(f"the checks need the result of fit_btd or fit_pta, got {type(fit).__name__}")
