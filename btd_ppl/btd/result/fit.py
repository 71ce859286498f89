"""`BTDFit`: a posterior, read in the user's units and axis order."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from btd_ppl.btd.priors import BTDPriors
from btd_ppl.btd.result.belief import Belief, NewSlices
from btd_ppl.btd.result.conversions import dataset_variables, factorised
from btd_ppl.btd.result.entries import Entries
from btd_ppl.btd.result.estimate import Estimate
from btd_ppl.btd.result.mean_field import MeanField
from btd_ppl.btd.result.new_slices import aligned
from btd_ppl.btd.result.path import fit_path
from btd_ppl.btd.result.summary import summarise
from btd_ppl.btd.result.unseen import Unseen
from btd_ppl.btd.solver.path import CloseFit
from btd_ppl.btd.terms.pruning import floors
from btd_ppl.core.arguments import whole_number
from btd_ppl.core.intervals import Interval, around, normal_width
from btd_ppl.core.labels import Labels
from btd_ppl.core.memory import require_memory
from btd_ppl.core.records import Record, record, restore, values
from btd_ppl.core.text import Summary
from btd_ppl.core.threads import one_blas_thread
from btd_ppl.observations.dead import without_dead_fibres
from btd_ppl.observations.intake import intake, store_of
from btd_ppl.observations.moments import partition_of
from btd_ppl.observations.observe import observe
from btd_ppl.observations.store import Store
from btd_ppl.observations.tensor import outer
from btd_ppl.results import Result, in_place

if TYPE_CHECKING:
    from btd_ppl.checks.subject import Subject
    from btd_ppl.path import FitPath


class TermIntervals(NamedTuple):
    maps: Interval
    C: Interval


@dataclass(frozen=True, eq=False, repr=False)
class BTDFit(Result):
    """The data is about sum_r maps[r] o C[:, r], with the strongest term first, plus any remainder."""

    posterior: Belief
    estimate: Estimate
    scale: float
    vector_mode: int
    labels: Labels
    strategy: str
    elbo_trace: np.ndarray
    stop_reason: str
    noise_models: tuple[str, ...]
    noise_evidence: np.ndarray
    unseen: Unseen | None = None
    data: Any = None
    _dead: tuple[np.ndarray, ...] | None = ()  # the store's masks; None if they must be found again
    _fingerprint: np.ndarray | None = None  # of the data, which the first release did not keep
    _asked: str = ""  # what was said of the noise
    _close: CloseFit | None = None  # from which the terms were chosen, where there is a remainder

    kind = "btd"
    pictures = ("terms", "ranks", "elbo", "residuals")
    _drawn_by = "btd_ppl.btd.result.pictures"
    _forms = ("cp", "tucker")
    _headline = "n_terms ranks vector_mode noise noise_std explained_variance elbo converged stop_reason"
    _saved = "scale vector_mode strategy elbo_trace stop_reason noise_models noise_evidence"
    _variables, _factorised = dataset_variables, factorised

    @property
    def priors(self) -> BTDPriors:
        return self.posterior.priors

    @property
    def slice_counts(self) -> np.ndarray:
        return self.posterior.slice_counts

    @property
    def ranks(self) -> tuple[int, ...]:
        return self.posterior.ranks

    @property
    def n_terms(self) -> int:
        return len(self.ranks)

    @cached_property
    def A(self) -> tuple[np.ndarray, ...]:
        return tuple(self._columns[0][:, block] for block in partition_of(self.ranks).blocks)

    @cached_property
    def B(self) -> tuple[np.ndarray, ...]:
        return tuple(self._columns[1][:, block] for block in partition_of(self.ranks).blocks)

    @cached_property
    def C(self) -> np.ndarray:
        """Unit columns. A fixed term that the data switched off has a constant one, and a zero map."""
        mean, lengths = self.estimate.C, self._lengths
        return np.divide(mean, lengths, out=np.full_like(mean, len(mean) ** -0.5), where=lengths > 1e-100)

    @cached_property
    def maps(self) -> np.ndarray:
        maps = partition_of(self.ranks).maps(self.estimate.A, self.estimate.B)
        return maps * (self.scale * self._lengths)[:, None, None]

    @property
    def explained_variance(self) -> float:
        """1 - |data - reconstruction|^2 / |data|^2, over the entries seen."""
        return self.estimate.explained_variance

    @property
    def shares(self) -> dict[str, float]:
        """Of the sum of squares: what the terms explain, what the remainder adds, and the noise that is left."""
        whole, added = self.explained_variance, self.estimate.remainder_share
        return {"terms": whole - added, "remainder": added, "noise": 1 - whole}

    @property
    def nonnegative(self) -> bool | str:
        return self.posterior.nonnegative

    @property
    def noise(self) -> str:
        return self.posterior.noise

    @property
    def noise_std(self) -> float:
        """The RMS of the entries' levels. For Student-t noise it is the scale of the bulk, without the outliers."""
        return self.scale * float(np.sqrt(self.posterior.noise_variance.mean()))

    @property
    def slice_noise_std(self) -> np.ndarray:
        return self.noise_std_by_axis[self.vector_mode]

    @property
    def noise_std_by_axis(self) -> tuple[np.ndarray, ...]:
        """For each axis of the data, the RMS noise level at each of its indices."""
        variance, others = self.posterior.noise_variance, ((1, 2), (0, 2), (0, 1))
        levels = [
            self.scale * np.sqrt(variance.mean(rest)) * np.ones(n) for rest, n in zip(others, self._shape)
        ]
        return tuple(in_place(levels, self.vector_mode))

    @property
    def dof(self) -> float | None:
        """The degrees of freedom of Student-t noise."""
        return self.posterior.tails.dof

    @property
    def weights(self) -> np.ndarray | None:
        """Under Student-t noise, how far each entry was trusted: about 1, near 0 for an outlier, 0 in a gap."""
        weights = self.posterior.tails.weights
        return None if weights is None else self._in_user_order(np.asarray(weights))

    @property
    def column_strengths(self) -> tuple[np.ndarray, ...]:
        """The singular values of each map."""
        return tuple(np.linalg.svd(np.linalg.qr(A).R @ B.T, compute_uv=False) for A, B in zip(self.A, self.B))

    @property
    def noise_floor(self) -> float:
        """The strength of the faintest column that can be told from noise, after the prior's shrinkage."""
        shape = self.posterior.seen_shape
        limit, share = floors(*shape[:2]), self.slice_counts.sum() / np.prod(shape, dtype=float)
        noise = self.posterior.noise_information**-0.5 * self.scale
        return float(noise * limit.singular_value[-1] * limit.share[-1] / np.sqrt(share))

    @property
    def elbo(self) -> float:
        """The ELBO of `model` and `guide`, which see the data divided by `scale`."""
        return float(self.elbo_trace[-1])

    @property
    def converged(self) -> bool:
        return self.stop_reason == "converged"

    def reconstruct(self, *, terms_only: bool = False) -> np.ndarray:
        """The terms plus any remainder, gaps included: the posterior mean or, for non-negative factors, the mode.

        For counts it is the rate, and for binary data the probability. Dead fibres and padding stay zero.
        """
        self._require_room(1, "The reconstruction")
        return self._in_user_units(self._entries(terms_only).mean())

    def std(self, *, terms_only: bool = False) -> np.ndarray:
        """The posterior sd of each entry of the signal."""
        self._require_room(2, "The signal's sd")
        return self._in_user_units(self._entries(terms_only).std())

    def interval(
        self, level: float = 0.95, *, predictive: bool = False, terms_only: bool = False
    ) -> Interval:
        """Credible bounds on each entry of the signal or, if `predictive`, on a new measurement of it."""
        if predictive and terms_only:
            raise ValueError("a new measurement has the remainder too, so leave out predictive or terms_only")
        self._require_room(3, "An interval")
        bounds = [
            self._in_user_units(bound) for bound in self._entries(terms_only).interval(level, predictive)
        ]
        # Scaling must not leave a bound of 3 just short of a count of 3.
        return Interval(
            *(bound.astype(np.float32).astype(float) for bound in bounds)
            if predictive and self.posterior.law
            else bounds
        )

    def term_intervals(self, level: float = 0.95) -> TermIntervals:
        """Credible bounds on each entry of `maps` and of `C`."""
        (maps, vectors), (map_factor, vector_factor) = (
            self.posterior.term_variances,
            self._determinacy.widening,
        )
        variances = maps * map_factor[:, None, None], (vectors * vector_factor).clip(max=1)
        maps, vectors = (normal_width(level) * np.sqrt(each) for each in variances)
        return TermIntervals(
            around(self.maps, self.scale * maps, self.nonnegative is True),
            around(self.C, vectors, bool(self.nonnegative)),
        )

    @property
    def determined(self) -> tuple[bool, ...]:
        """Whether the data pins each term down. Those that it does not get wide bars, and `summary()` says why."""
        return tuple(cause is None for cause in self._determinacy.causes)

    def noise_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Credible bounds on `noise_std`."""
        low, high = self.posterior.noise_bounds(level)
        return self.noise_std * low, self.noise_std * high

    def transform(self, new_slices: Any) -> NewSlices:
        """Vectors, error bars and residual scores for new slices, with the maps held as they are.

        `new_slices` has the data's axis order, or is one slice. NaN marks a gap.
        """
        array, is_complex = aligned(new_slices, self.labels, self.vector_mode), np.iscomplexobj(self.C)
        if array.dtype.kind == "c" and not is_complex:
            raise ValueError("new_slices is complex, but the fit is of real data")
        store = store_of(array, self.vector_mode)
        with one_blas_thread(), store.double_precision():
            store = store.holding(store.load() + 0j) if is_complex else store
            data, scale = observe(store if self.posterior.law else without_dead_fibres(store), "new_slices")
            new = self.posterior.new_slices(data.divided(self.scale / scale))
        lengths = self._lengths.clip(1e-100)
        return replace(new, C=new.C / lengths, std=new.std / lengths)

    def path(self) -> "FitPath[BTDFit]":
        """The best structure at each level of detail, as a table and a plot. `path[i]` is the fit of row i."""
        return fit_path(self)

    def draw(
        self, n: int, seed: int = 0, sites: Collection[str] | None = None, *, mean_field: bool = False
    ) -> dict[str, np.ndarray]:
        """Draws from the posterior that the intervals describe, by site name, without JAX.

        Beside a remainder or undetermined terms, the factors do not multiply out to the signal: name the site "signal".
        With `mean_field`, the draws are those of `guide`.
        """
        size = 4 * sum(factor.nbytes for factor in (self.estimate.A, self.estimate.B, self.estimate.C))
        size += 2 * self.estimate.C.itemsize * math.prod(self._shape) * ("signal" in (sites or ()))
        require_memory(whole_number("n", n) * size, f"{n} draws", "ask for fewer")
        if mean_field:
            return self.posterior.draw_guide(n, np.random.default_rng(seed), sites)
        return self._draws(n, seed).sites(sites)

    def summary(self) -> Summary:
        return Summary(summarise(self))

    @property
    def model(self) -> Callable[[], None]:
        """The NumPyro model of this fit, with the scaled data, the ranks and the priors bound."""
        if not self.ranks:
            raise ValueError(
                "this fit has no terms, so its only parameter is the noise: see noise_interval()"
            )
        self._require_room(1, "The model's data")
        return self.posterior.model(self._store.part() / self.scale)

    @property
    def guide(self) -> Callable[[], None]:
        """The closed-form posterior as a NumPyro guide for `model`."""
        return self.posterior.guide()

    def __repr__(self) -> str:
        return (
            f"BTDFit(shape={self.labels.shape}, ranks={self.ranks}, noise={self.noise!r}, "
            f"noise_std={self.noise_std:.3g}, explained_variance={self.explained_variance:.4f}, "
            f"stop_reason={self.stop_reason!r})"
        )

    def _subject(self) -> "Subject":
        from btd_ppl.btd.sampling.subject import BTDSubject

        return BTDSubject(self)

    def _part_records(self) -> Record:
        return {
            "posterior": self.posterior.record(),
            "estimate": record("point", self.estimate, "A B C explained_variance support remainder_share"),
            "unseen": self.unseen and record("unseen pixels", self.unseen, "pixels variance"),
            "dead": self._dead,
            "fingerprint": self._fingerprint,
            "asked": self._asked,
            "close": self._close and self._close.record(),
        }

    @classmethod
    def _restore_parts(cls, saved: Record) -> dict[str, Any]:
        return {
            "posterior": restore(saved["posterior"], [MeanField]),
            "estimate": Estimate(**values(saved["estimate"])),
            "unseen": saved["unseen"] and Unseen(**values(saved["unseen"])),
            "_dead": saved["dead"],
            "_fingerprint": saved["fingerprint"],
            "_asked": saved["asked"],
            "_close": saved["close"] and CloseFit.from_record(saved["close"]),
        }

    @property
    def _shape(self) -> tuple[int, int, int]:
        return len(self.estimate.A), len(self.estimate.B), len(self.estimate.C)

    @property
    def _store(self) -> Store:
        """The data as it was fitted, on the host."""
        if self.data is None:
            raise ValueError("a loaded fit does not hold its data; use fit.with_data(data)")
        store = store_of(np.asarray(intake(self.data)[0]), self.vector_mode)
        store = without_dead_fibres(store) if self._dead is None else replace(store, dead=self._dead)
        data, scale = observe(store)
        if not self._was_fitted_to(scale * data.fingerprint()):
            raise ValueError(
                "the data is not what was fitted, or has been changed since; refit, or attach the original by with_data"
            )
        return store

    def _was_fitted_to(self, fingerprint: np.ndarray) -> bool:
        """But for rounding to single precision. Where none was kept, any data passes."""
        if (own := self._fingerprint) is None:
            return True
        return own.shape == fingerprint.shape and np.allclose(
            fingerprint, own, 1e-6, 1e-6 * np.median(abs(own))
        )

    @cached_property
    def _determinacy(self) -> Any:
        return self.posterior.determinacy(self._close, self.converged)

    def _draws(self, count: int, seed: int) -> Any:
        return self.posterior.draws(self._determinacy.widening, count, whole_number("seed", seed, least=0))

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.linalg.norm(self.estimate.C, axis=0)

    def _entries(self, terms_only: bool) -> Entries:
        def total() -> np.ndarray:
            terms = outer(partition_of(self.ranks).maps(self.estimate.A, self.estimate.B), self.estimate.C)
            return (
                terms if terms_only or not self.posterior.remainder else terms + self.posterior.remainder.mean
            )

        def variance() -> np.ndarray:
            result = self.posterior.signal_variance(terms_only)
            if self.unseen:
                result[self.unseen.pixels] += self.unseen.variance
            return result

        return Entries(self.posterior, total, variance, self.estimate.support, self._dead or ())

    @cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of every term's A, and of its B."""
        roots = (np.sqrt(self._lengths) * np.sqrt(self.scale))[partition_of(self.ranks).term]
        return self.estimate.A * roots, self.estimate.B * roots

    def _in_user_units(self, array: np.ndarray) -> np.ndarray:
        return self._in_user_order(np.multiply(array, self.scale, out=array))

    def _in_user_order(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, 2, self.vector_mode)

    def _require_room(self, copies: int, purpose: str) -> None:
        size = copies * self.estimate.C.itemsize * float(np.prod(self._shape, dtype=float))
        require_memory(size, purpose, "work with parts of fit.maps and fit.C instead")
