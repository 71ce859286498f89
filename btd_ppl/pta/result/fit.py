"""The result of `fit_pta`."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from btd_ppl.core.arguments import share, whole_number
from btd_ppl.core.intervals import Interval, normal_width
from btd_ppl.core.labels import Labels
from btd_ppl.core.memory import require_memory
from btd_ppl.core.records import Record, record, values
from btd_ppl.core.text import Summary
from btd_ppl.observations.samples_levels import Levels, divided
from btd_ppl.observations.samples_padding import padding_in
from btd_ppl.observations.samples_products import expand
from btd_ppl.observations.samples_survey import fingerprint
from btd_ppl.observations.store import Store
from btd_ppl.path import FitPath
from btd_ppl.pta.factors import Factors, marginal
from btd_ppl.pta.options import new_samples, real_array
from btd_ppl.pta.priors import PTAPriors
from btd_ppl.pta.result.conversions import dataset_variables, factorised
from btd_ppl.pta.result.draws import draw_sites, whole_loadings
from btd_ppl.pta.result.latent import Latent, infer
from btd_ppl.pta.result.leading import rank_path
from btd_ppl.pta.result.principal import Principal, principal
from btd_ppl.pta.result.signal_variance import parameter_variance
from btd_ppl.pta.result.summary import summarise
from btd_ppl.pta.result.uncertainty import Information, fibre_covariance
from btd_ppl.results import Result

if TYPE_CHECKING:
    from btd_ppl.checks.subject import Subject
    from btd_ppl.core.evidence.structures import Structures


@dataclass(frozen=True, eq=False, repr=False)
class PTAFit(Result):
    """sample = mean + core ×_1 loadings[0] ×_2 loadings[1] ... + noise, with a standard normal core.

    Arrays are in the user's units. Methods take one sample or a stack of them, and default to the fitted data.
    """

    ranks: tuple[int, ...]  # all 0 for pure noise
    loadings: tuple[
        np.ndarray, ...
    ]  # (length, rank) for each mode, strongest first: orthogonal once whitened
    mean: np.ndarray
    noise_std: float  # the RMS over a sample's entries
    explained_variance: float  # the share of the variance that lies in the loadings' span, as in PCA
    log_likelihood: float  # at its maximum, with the mean integrated out
    aic: float
    bic: float
    aic_curves: tuple[np.ndarray, ...]  # for each mode, at ranks 1, 2, ...; empty for pure noise
    bic_curves: tuple[np.ndarray, ...]
    elbo: float | None  # of `model` and `guide`, for the variational strategy
    trace: np.ndarray  # the log-likelihood or the ELBO after each sweep and each change of ranks
    stop_reason: str
    notes: tuple[str, ...]
    strategy: str
    criterion: str
    center: bool
    priors: PTAPriors
    scale: (
        float  # the whitened RMS about the mean; priors, `posterior` and `model` refer to data divided by it
    )
    dof: int  # the number of samples, less one for the mean
    counts: np.ndarray | None  # with gaps: how many samples have each entry
    rows: tuple[np.ndarray, ...]  # those of each mode that vary; `posterior`, `model`, `draw` omit the rest
    posterior: Factors | None  # the mean-field factors
    labels: Labels
    data: Any
    levels: Levels  # of the noise, in `rows`
    tilts: tuple[np.ndarray, ...] = ()  # with gaps: the loadings' variances over their columns' strengths
    padded_axes: tuple[int, ...] = ()  # along which fibres of zeros are padding
    fingerprint: tuple[float, float] | None = (
        None  # of data that was in memory, where its owner can change it
    )
    _saved_principal: Principal | None = None  # stands in for the data, in a loaded result

    kind = "pta"
    pictures = ("loadings", "criteria", "residuals")
    _drawn_by = "btd_ppl.pta.result.pictures"
    _forms = ("tucker",)
    _headline = "ranks noise_std explained_variance aic bic converged stop_reason"
    _saved = """ranks loadings mean noise_std explained_variance log_likelihood aic bic aic_curves bic_curves elbo trace
        stop_reason notes strategy criterion center scale dof counts rows tilts padded_axes fingerprint"""
    _variables, _factorised = dataset_variables, factorised

    @property
    def converged(self) -> bool:
        return self.stop_reason == "converged"

    @property
    def n_samples(self) -> int:
        return self.labels.shape[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one sample."""
        return self.labels.shape[1:]

    @property
    def noise_modes(self) -> tuple[str, ...]:
        """The names of the modes along which the noise level varies."""
        return tuple(self.labels.dims[d + 1] for d in self.levels.modes)

    @property
    def noise_std_by_mode(self) -> tuple[np.ndarray, ...]:
        """For each mode, the RMS noise level at each of its indices."""
        return tuple(self.noise_std * std / np.sqrt(np.mean(std**2)) for std in self._levels.stds)

    @property
    def noise_std_by_entry(self) -> np.ndarray:
        """In the shape of a sample."""
        stds = self.noise_std / math.sqrt(self.levels.mean_variance) * self._levels.entry_stds
        return np.broadcast_to(stds, self.shape)

    @property
    def column_strengths(self) -> tuple[np.ndarray, ...]:
        """The signal's sd along each column of loadings, averaged over the other modes. Compare with noise_std."""
        G = self._factors.signal * self.levels.mean_variance
        return tuple(
            self.scale * np.sqrt(marginal(G, d) * rank / max(G.size, 1)) for d, rank in enumerate(self.ranks)
        )

    @property
    def leading_ranks(self) -> tuple[int, ...]:
        """The dimensions that matter: `ranks` if the model describes the data, else those that outlast more noise."""
        path = self.path()
        return path.plateaus[path.chosen].ranks

    def path(self) -> "FitPath[PTAFit]":
        """The best ranks at each level of detail, up to `ranks`. `path[i]` fits those of row i."""
        return rank_path(self, self._principal)

    def structures(self) -> dict[tuple[int, ...], float]:
        """The probabilities of the chosen ranks and of their neighbours, likeliest first."""
        return dict(self._structures.probabilities)

    @property
    def log_evidence(self) -> float:
        """Of the data, in its own units, under these ranks. It can be compared between fits of any strategy."""
        return self._structures.log_evidence

    def transform(self, samples: Any = None, *, return_std: bool = False) -> Any:
        """The posterior mean of each sample's core, and with `return_std` its sd. Gaps are integrated out."""
        latent, pick = self._infer(samples, "std" if return_std else "cores")
        return (latent.cores[pick], np.sqrt(latent.variances)[pick]) if return_std else latent.cores[pick]

    def inverse_transform(self, cores: Any) -> np.ndarray:
        """The noiseless samples that these cores stand for."""
        cores = np.asarray(cores if not any(self.ranks) else real_array(cores, "cores")[0], float)
        if self.ranks not in (cores.shape, cores.shape[1:]):
            raise ValueError(
                f"cores must have the shape {self.ranks}, or be a stack of those, got {cores.shape}"
            )
        single = cores.shape == self.ranks
        signal = expand(cores[None] if single else cores, self.loadings)
        signal += self.mean
        return signal[0] if single else signal

    def score(self, samples: Any = None) -> Any:
        """Each sample's log-likelihood: that of its observed entries, if it has gaps."""
        latent, pick = self._infer(samples, "score")
        return latent.log_likelihood[pick]

    def reconstruct(self, samples: Any = None) -> np.ndarray:
        """The samples denoised, with their gaps filled."""
        self._require_room(samples, 1, "the reconstruction")
        latent, pick = self._infer(samples, "cores")
        return self._signal(latent, samples)[pick]

    def interval(self, level: float = 0.95, samples: Any = None, *, predictive: bool = False) -> Interval:
        """Bounds on each entry of the signal or, with `predictive`, of a new measurement of it."""
        width = normal_width(level)
        self._require_room(samples, 5, "intervals")
        latent, pick = self._infer(samples, "signal")
        variance = latent.signal_variance + parameter_variance(self, latent.cores)
        half = width * self._units * np.sqrt(variance + predictive * self._factors.noise)
        signal = self._signal(latent, samples)
        return Interval((signal - half)[pick], (signal + half)[pick])

    def sample(self, n: int = 1, seed: int | np.random.Generator = 0, *, noise: bool = True) -> np.ndarray:
        """New samples from the fitted model."""
        n, rng = whole_number("n", n), np.random.default_rng(seed)
        require_memory(16 * n * self.mean.size, f"{n} samples", "draw fewer at a time")
        signal = self.inverse_transform(rng.standard_normal((n, *self.ranks)))
        return rng.normal(signal, self.noise_std_by_entry) if noise else signal

    def covariance(self, mode: int | str) -> np.ndarray:
        """The signal's covariance between the rows of one mode, numbered as in `ranks` or named."""
        return fibre_covariance(list(self.loadings), self._mode(mode))

    def covariance_interval(
        self, mode: int | str, level: float = 0.95, *, draws: int = 1000, seed: int = 0
    ) -> Interval:
        """Bounds on each entry of `covariance(mode)`."""
        mode, tail = self._mode(mode), (1 - share("level", level)) / 2
        require_memory(
            24 * whole_number("draws", draws) * self.shape[mode] ** 2, "this interval", "use fewer draws"
        )
        covariances = fibre_covariance(self.loadings_in(self.draw(draws, seed)), mode)
        return Interval(*self.scale**2 * np.quantile(covariances, [tail, 1 - tail], axis=0))

    def noise_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Bounds on `noise_std`."""
        information = self.information
        variance = information.log_covariance()[-1, -1]
        for d in self.levels.modes:  # the loudest rows count for most in the RMS
            weights = np.exp(self.levels.logs[d])
            slopes = (weights - weights.mean()) / weights.sum()
            variance += slopes**2 @ information.level_variances(d, self.levels.spreads[d])
        ratio = math.exp(normal_width(level) * math.sqrt(variance) / 2)
        return self.noise_std / ratio, self.noise_std * ratio

    def draw(self, n: int, seed: int = 0, sites: Collection[str] | None = None) -> dict[str, np.ndarray]:
        """Posterior draws of `pta_model`'s sites, in its scaled units, as wide as the reported intervals."""
        n, rng = whole_number("n", n), np.random.default_rng(seed)
        require_memory(32 * n * sum(W.size for W in self.loadings), f"{n} draws", "ask for fewer")
        return draw_sites(self, n, rng, sites)

    def loadings_in(self, draws: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """Each mode's draws of W, with zeros for its constant rows. A row never seen may be like any other."""
        return whole_loadings(self, draws)

    @cached_property
    def model(self) -> partial:
        """`pta_model` with this fit's scaled data, ranks and priors. The variational one has the cores as a site."""
        from btd_ppl.pta.model import pta_model

        options: dict[str, Any] = {"free_mean": self._has_free_mean, "cores": self.posterior is not None}
        options |= {"level_spreads": self.levels.spreads} if self.levels.modes else {}
        return partial(
            pta_model, samples=self._model_samples(), ranks=self.ranks, priors=self.priors, **options
        )

    @cached_property
    def guide(self) -> partial | None:
        """The mean-field posterior of the variational strategy, as a guide for `model`."""
        if self.posterior is None:
            return None
        from btd_ppl.pta.guide import pta_guide

        options: dict[str, Any] = {
            "priors": self.priors,
            "levels": self.levels,
            "free_mean": self._has_free_mean,
        }
        return partial(pta_guide, samples=self.model.keywords["samples"], posterior=self.posterior, **options)

    @property
    def information(self) -> Information:
        """The Fisher information behind every interval."""
        shape, factors = tuple(map(len, self.rows)), self._factors
        factors = replace(factors, loadings=tuple(W[rows] for W, rows in zip(factors.loadings, self.rows)))
        if self.counts is None:
            return Information(factors, self.dof, self.dof * math.prod(shape), tuple(map(np.ones, shape)))
        free = np.maximum(self.counts[np.ix_(*self.rows)] - self.center, 0)
        shares = tuple(marginal(free, d) * size / (self.dof * free.size) for d, size in enumerate(shape))
        return Information(factors, self.dof, int(free.sum()), shares, self.tilts)

    def summary(self) -> Summary:
        return Summary(summarise(self))

    def __repr__(self) -> str:
        return f"PTAFit({self.n_samples} x {self.shape}, ranks={self.ranks}, noise_std={self.noise_std:.3g})"

    def _subject(self) -> "Subject":
        from btd_ppl.pta.result.subject import PTASubject

        self._require_unchanged()
        return PTASubject(self)

    def _part_records(self) -> Record:
        posterior = (q := self.posterior) and record(
            "mean-field", q, "covariances", means=q.loadings, energies=q.strengths, noise_variance=q.noise
        )
        priors = record("gamma priors", self.priors, "column_shape column_rate noise_shape noise_rate")
        return {
            "priors": priors,
            "posterior": posterior,
            "levels": record("levels", self.levels, "logs spreads"),
            "principal": None
            if self._principal.misfit is None
            else record("principal", self._principal, "shares noise_db misfit"),
        }

    @classmethod
    def _restore_parts(cls, saved: Record) -> dict[str, Any]:
        posterior = (q := saved["posterior"]) and Factors(
            q["means"], q["energies"], q["noise_variance"], -2 * saved["elbo"], q["covariances"]
        )
        return {
            "priors": PTAPriors(**values(saved["priors"])),
            "posterior": posterior,
            "levels": Levels(**values(saved["levels"])),
            "_saved_principal": (part := saved.get("principal")) and Principal(**values(part)),
        }

    @cached_property
    def _structures(self) -> "Structures":
        from btd_ppl.pta.result.structures import structures_of

        return structures_of(self)

    @cached_property
    def _principal(self) -> Principal:
        return self._saved_principal or principal(self)

    @property
    def _factors(self) -> Factors:
        """Of the whitened samples."""
        root, noise = self.scale ** (1 / len(self.ranks)), (self.noise_std / self.scale) ** 2
        loadings = tuple(W / root / std[:, None] for W, std in zip(self.loadings, self._levels.stds))
        return Factors(loadings, tuple((W**2).sum(0) for W in loadings), noise / self.levels.mean_variance)

    @cached_property
    def _levels(self) -> Levels:
        """In all rows. Those that were set aside have the mean variance."""
        logs = [np.full(size, np.log(np.exp(x).mean())) for size, x in zip(self.shape, self.levels.logs)]
        for whole, rows, part in zip(logs, self.rows, self.levels.logs):
            whole[rows] = part
        return replace(self.levels, logs=tuple(logs))

    @property
    def _units(self) -> np.ndarray:
        """What each entry is divided by, to whiten it."""
        return self.scale * self._levels.entry_stds

    @property
    def _has_gaps(self) -> bool:
        """Within `rows`."""
        return self.counts is not None and bool((self.counts[np.ix_(*self.rows)] < self.n_samples).any())

    @property
    def _has_free_mean(self) -> bool:
        return self.center and self._has_gaps

    def _mode(self, mode: int | str) -> int:
        return Labels(self.labels.axes[1:]).position("mode", mode)

    def _given(self, samples: Any) -> tuple[Store, bool]:
        if samples is None and self.data is None:
            raise ValueError("a loaded result holds no data; pass samples, or call with_data(samples) first")
        return new_samples(self.data if samples is None else samples, self.labels)

    def _require_unchanged(self) -> None:
        if self.fingerprint and self.data is not None:
            (then, rounding), (now, _) = self.fingerprint, fingerprint(self._given(None)[0])
            if not abs(now - then) <= rounding:
                raise ValueError(
                    "the data is not what was fitted, or has been changed since; refit, attach the original by "
                    "with_data, or pass it as samples to treat it as new"
                )

    def _require_room(self, samples: Any, copies: int, purpose: str) -> None:
        n_bytes = 8 * copies * self._given(samples)[0].size
        require_memory(n_bytes, purpose, "pass a few samples at a time")

    def _unpadded(self, samples: Any) -> tuple[Store, bool]:
        """As `_given`, with any padding masked."""
        if samples is None:
            self._require_unchanged()
        store, single = self._given(samples)
        if not self.padded_axes or self.counts is None:
            return store, single
        inside: Any = np.ix_(*self.rows)
        padding = np.zeros(store.shape, bool)
        padding[:, *inside] = padding_in(store.part()[:, *inside], self.padded_axes, self.counts[inside] == 0)
        return replace(store, dead=(padding,)), single

    def _infer(self, samples: Any, want: str) -> tuple[Latent, Any]:
        """The posterior, and the index that drops its first axis again for a single sample."""
        store, single = self._unpadded(samples)
        mean = self.mean if self.counts is None else np.where(self.counts > 0, self.mean, np.nan)
        stack = divided(replace(store, mean=mean[None]), self._units)
        return infer(stack, self._factors, want), 0 if single else slice(None)

    def _signal(self, latent: Latent, samples: Any) -> np.ndarray:
        signal = self.inverse_transform(latent.cores)
        if self.padded_axes:
            signal[self._unpadded(samples)[0].dead[0]] = 0
        return signal

    def _model_samples(self) -> np.ndarray:
        """Scaled and centred. Complete samples lose one to the mean, by a reflection that keeps the rest white."""
        self._require_room(None, 2, "the NumPyro model")
        y = (self._unpadded(None)[0].part() - self.mean)[:, *np.ix_(*self.rows)] / self.scale
        return y[:-1] - y[-1] / (1 + math.sqrt(len(y))) if self.center and not self._has_gaps else y
