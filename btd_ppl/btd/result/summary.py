"""A fit in words."""

from typing import TYPE_CHECKING

import numpy as np

from btd_ppl.btd.field.covariance import AxisCovariance
from btd_ppl.btd.result.determinacy import Cause
from btd_ppl.btd.solver.symptoms import crowded_columns
from btd_ppl.core import tuning
from btd_ppl.core.text import counted, percent
from btd_ppl.results import in_place

if TYPE_CHECKING:
    from btd_ppl.btd.result.fit import BTDFit

STOP_REASONS = {
    "converged": "converged",
    "max_iter": "stopped at the cap on sweeps, before converging; raise max_iter",
    "work_limit": "stopped at the work limit, still improving slowly; repeat the call with init=fit to go on",
    "size_limit": "stopped at the size limit: the data is not low rank at its noise level",
}


def summarise(fit: "BTDFit") -> str:
    shape, size = fit.labels.shape, int(np.prod(fit.labels.shape, dtype=float))
    kind = {True: "Non-negative BTD", "C": "BTD with non-negative vectors", False: "BTD"}[fit.nonnegative]
    gaps = 1 - fit.slice_counts.sum() / size
    lines = [
        f"{kind} of a {' x '.join(map(str, shape))} tensor, vectors along {fit.labels.dims[fit.vector_mode]}"
        + (f", {gaps:.1%} missing" if gaps else ""),
        f"{counted(fit.n_terms, 'term')}, explaining {fit.shares['terms']:.2%} of the sum of squares",
        *_remainder(fit),
        f"Noise: {_noise(fit)}",
    ]
    if len(fit.noise_models) > 1:
        others = [(name, gap) for name, gap in zip(fit.noise_models, fit.noise_evidence) if name != fit.noise]
        lines.append(
            "  evidence of the others, in nats: "
            + ", ".join(
                f"{n} {gap:+.0f}" if np.isfinite(gap) else f"{n} too large for memory" for n, gap in others
            )
        )
    lines.append(f"ELBO {fit.elbo:.1f}, {STOP_REASONS[fit.stop_reason]}")
    return "\n".join([*lines, *_undetermined(fit), *_cautions(fit), *_table(fit)])


def _remainder(fit: "BTDFit") -> list[str]:
    if not (remainder := fit.posterior.remainder):
        return []
    axes = in_place(list(zip(remainder.covariance.axes, remainder.units)), fit.vector_mode)
    lines = [
        f"Remainder: {percent(fit.shares['remainder'])} of the sum of squares, which is systematic but is no term"
    ]
    lines += [f"  along {dim}: {_axis(*axis)}" for dim, axis in zip(fit.labels.dims, axes)]
    if fit.n_terms and not remainder.beside_plateau:
        lines.append(
            "  no structure lasts over a wide range of noise levels, so the terms are a summary: see path()"
        )
    return lines


def _axis(covariance: AxisCovariance, unit: np.ndarray) -> str:
    """Its smoothness, how few patterns it has, and where it lies."""
    size, alike = len(unit), covariance.neighbour_correlation
    held = np.sort(covariance.variances)[::-1].cumsum() / covariance.variances.sum()
    patterns, variances = int(np.searchsorted(held, tuning.MOSTLY)) + 1, covariance.diagonal * unit**2
    words = ["smooth" if alike > 0.8 else "correlated" if abs(alike) > 0.15 else "rough"]
    words[0] += f" (neighbours correlate {alike:.2f})"
    if 2 * patterns <= size:
        words.append(f"mostly {counted(patterns, 'pattern')}")
    if variances.max() > 4 * np.median(variances):
        words.append(f"largest at index {variances.argmax()}")
    return ", ".join(words)


def _noise(fit: "BTDFit") -> str:
    units = f" {fit.labels.units}" if fit.labels.units else ""
    level = f"{'scale' if fit.dof else 'sd'} {fit.noise_std:.4g}{units}"
    name = fit.noise.removeprefix("remainder").removeprefix("+") or "gaussian"
    share = [f"{percent(fit.shares['noise'])} of the sum of squares"] * bool(fit.posterior.remainder)
    return ", ".join([name, *share, level, *fit.posterior.describe_noise(fit.scale)])


def _undetermined(fit: "BTDFit") -> list[str]:
    causes, lines = fit._determinacy.causes, []
    for cause in filter(None, dict.fromkeys(causes)):
        terms = [str(r) for r, its in enumerate(causes) if its is cause]
        lines.append(f"  term{'s' * (len(terms) > 1)} {', '.join(terms)}: {cause.value}")
    if not lines:
        return []
    remedies = ["fewer terms"]
    if set(causes) - {None, Cause.SWITCHED_OFF}:
        may_be_held = fit.nonnegative is not True and not np.iscomplexobj(fit.C)
        remedies = [
            *["nonnegative=True, if the terms are amounts"] * may_be_held,
            "another vector_mode",
            *remedies,
        ]
    return [
        "Not determined by the data, so their bars are wide:",
        *lines,
        f"  What may help: {'; '.join(remedies)}",
    ]


def _cautions(fit: "BTDFit") -> list[str]:
    cautions = []
    if fit.unseen:
        cautions.append(
            f"{fit.unseen.pixels.sum()} pixels were seen in no slice. Maps of this rank fill them in poorly, "
            "so their intervals are widened."
        )
    names = [name for axis, name in enumerate(fit.labels.dims) if axis != fit.vector_mode]
    for name, piece, factor in zip(names, ("rows", "columns"), (fit.estimate.A, fit.estimate.B)):
        peaks = np.bincount(np.abs(factor).argmax(0)[crowded_columns(factor)], minlength=1)
        if peaks.any() and not any(piece in tried for tried in fit.noise_models):
            cautions.append(
                f"{peaks.max()} columns live at index {peaks.argmax()} of {name}. If that is only noisier than the "
                f'rest, pass noise="{piece}".'
            )
    return cautions


def _table(fit: "BTDFit") -> list[str]:
    if not fit.n_terms:
        return []
    rows = ["", "term  rank  term RMS  weakest column over noise floor"]
    for r, strengths in enumerate(fit.column_strengths):
        rms = np.linalg.norm(strengths / fit.scale) / np.prod(np.sqrt(fit.posterior.seen_shape)) * fit.scale
        margins = strengths / fit.noise_floor
        active = int((margins > 1e-3).sum())
        note = f"{margins[active - 1]:.3g}" if active else "switched off by the data"
        if 0 < active < len(margins):
            note += f" ({active} of {len(margins)} columns active)"
        rows.append(f"{r:4d}  {len(strengths):4d}  {rms:8.3g}  {note}")
    return rows
