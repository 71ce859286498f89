"""Check `fit_pta`'s arguments against each other and against the data's shape."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from btd_ppl.core.arguments import one_of, share, whole_numbers
from btd_ppl.core.labels import Labels, is_labelled, require_same_coords
from btd_ppl.observations.intake import intake, store_of
from btd_ppl.observations.store import Store
from btd_ppl.pta.factors import Ranks, clip_to_fibres
from btd_ppl.pta.priors import VAGUE, PTAPriors
from btd_ppl.pta.solver.criteria import CRITERIA

RankOption = int | Sequence[int] | None


def real_array(data: Any, argument: str = "samples") -> tuple[Any, Labels]:
    array, labels = intake(data, argument)
    if array.dtype.kind == "c":
        raise ValueError(
            f"{argument} are complex, and PTA is a model of real values; "
            "pass np.stack([x.real, x.imag], -1), or use fit_btd"
        )
    return array, labels


def new_samples(data: Any, fitted: Labels) -> tuple[Store, bool]:
    """A stack of samples in the fitted layout, and whether one bare sample came. Names take precedence."""
    axes, names = fitted.axes[1:], fitted.dims[1:]
    if is_labelled(data) and set(names) <= set(data.dims):
        data = data.transpose(..., *names)
    array, labels = real_array(data)
    shape = fitted.shape[1:]
    if shape not in (labels.shape, labels.shape[1:]):
        raise ValueError(
            f"samples must have the fitted shape {shape}, or be a stack of those, got {labels.shape}"
        )
    require_same_coords("samples", axes, labels.axes[-len(axes) :])
    if labels.shape != shape:
        return store_of(array), False
    return store_of(np.asarray(array)[None]), True


def check_choices(
    ranks: RankOption,
    max_ranks: RankOption,
    variance: float | None,
    criterion: str,
    center: bool,
    strategy: str,
    priors: PTAPriors,
) -> None:
    one_of("criterion", criterion, CRITERIA)
    one_of("strategy", strategy, ("auto", "paper", "variational"))
    one_of("center", center, (True, False))
    if variance is not None:
        share("variance", variance)
    if not isinstance(priors, PTAPriors):
        raise TypeError(f"priors must be a PTAPriors, got {type(priors).__name__}")
    for name, value in (("max_ranks", max_ranks), ("variance", variance)):
        if ranks is not None and value is not None:
            raise ValueError(f"ranks fixes the ranks, so {name} cannot apply; give one of the two")
    if strategy == "variational" and criterion != "bic":
        raise ValueError("strategy='variational' chooses ranks by the ELBO, so criterion='aic' cannot apply")
    if strategy != "variational" and priors != VAGUE:
        raise ValueError(f"strategy={strategy!r} is maximum likelihood; priors need strategy='variational'")


def noise_modes(noise: str, names: Sequence[str]) -> list[int] | None:
    """The modes that get noise levels, or None to leave them to the criterion."""
    known = {"auto": None, "gaussian": [], "levels": list(range(len(names)))}
    if isinstance(noise, str) and noise in known:
        return known[noise]
    parts = [noise] if noise in names else str(noise).split("+")
    if not set(parts) <= set(names):
        raise ValueError(
            f"noise must be one of {', '.join(map(repr, [*known, *names]))}, or a sum of modes such as "
            f"{'+'.join(names[:2])!r}, got {noise!r}"
        )
    return sorted({names.index(part) for part in parts})


def rank_caps(max_ranks: RankOption, shape: tuple[int, ...]) -> Ranks:
    return (
        shape if max_ranks is None else tuple(map(min, _for_each_mode("max_ranks", max_ranks, shape), shape))
    )


def fixed_ranks(ranks: RankOption, shape: tuple[int, ...], dof: int) -> Ranks:
    chosen = _for_each_mode("ranks", ranks, shape, least=0)
    if any(chosen) and not all(chosen):
        raise ValueError(f"ranks must be all positive, or all 0 for noise alone, got {chosen}")
    if any(rank > size for rank, size in zip(chosen, shape)):
        raise ValueError(
            f"ranks {chosen} cannot exceed the shape of one sample, {shape} without its constant slices"
        )
    if any(chosen) and chosen != clip_to_fibres(dof, chosen):
        raise ValueError(
            f"ranks {chosen} need more samples: these support at most {clip_to_fibres(dof, chosen)}, "
            f"since no rank can exceed {dof} times the product of the others"
        )
    return chosen


def _for_each_mode(name: str, value: Any, shape: tuple[int, ...], least: int = 1) -> Ranks:
    values = whole_numbers(name, (value,) * len(shape) if isinstance(value, Integral) else value, least)
    if len(values) != len(shape):
        raise ValueError(
            f"{name} needs one number for each axis of a sample of shape {shape}, got {values}; "
            "the first axis of the data counts the samples"
        )
    return values
