"""A result as a notebook shows it: its summary, with the axes folded away beneath."""

from html import escape

from btd_ppl.core.labels import Axis
from btd_ppl.results import Result

FOLDED_AFTER = 14  # lines


def to_html(result: Result) -> str:
    """All text stands in <pre>, where notebooks typeset no mathematics."""
    headline, *lines = map(escape, result.summary().splitlines())
    lines, rest = (
        (lines, []) if len(lines) <= FOLDED_AFTER + 2 else (lines[:FOLDED_AFTER], lines[FOLDED_AFTER:])
    )
    parts = [_text([f"<b>{headline}</b>", *lines])]
    if rest:
        parts.append(f"<details><summary>{len(rest)} more lines</summary>{_text(rest)}</details>")
    if any(axis.coords is not None for axis in result.labels.axes):
        axes = [escape(_describe(axis)) for axis in result.labels.axes]
        parts.append(f"<details><summary>Axes</summary>{_text(axes)}</details>")
    return f'<div style="border-left:3px solid #0072B2;padding-left:.7em">{"".join(parts)}</div>'


def _text(lines: list[str]) -> str:
    return '<pre style="margin:0;background:none">' + "\n".join(lines) + "</pre>"


def _describe(axis: Axis) -> str:
    span = "" if axis.coords is None else f", {axis.coords[0]} to {axis.coords[-1]} {axis.units or ''}"
    return f"{axis.name}: {axis.size}{span}".rstrip()
