"""Summaries as a prompt or a notebook shows them. HTML stands in <pre>, where notebooks typeset no mathematics."""

from html import escape

from btd_ppl.core.labels import Axis, Labels

FOLDED_AFTER = 14  # lines


class Summary(str):
    """Text that keeps its lines and columns when it is the value of a prompt or a notebook cell."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self)}</pre>"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def to_html(summary: str, labels: Labels) -> str:
    """The summary, with its later lines and the axes folded away."""
    headline, *lines = map(escape, summary.splitlines())
    lines, rest = (
        (lines, []) if len(lines) <= FOLDED_AFTER + 2 else (lines[:FOLDED_AFTER], lines[FOLDED_AFTER:])
    )
    parts = [_text([f"<b>{headline}</b>", *lines])]
    if rest:
        parts.append(f"<details><summary>{len(rest)} more lines</summary>{_text(rest)}</details>")
    if any(axis.coords is not None for axis in labels.axes):
        axes = [escape(_describe(axis)) for axis in labels.axes]
        parts.append(f"<details><summary>Axes</summary>{_text(axes)}</details>")
    return f'<div style="border-left:3px solid #0072B2;padding-left:.7em">{"".join(parts)}</div>'


def _text(lines: list[str]) -> str:
    return '<pre style="margin:0;background:none">' + "\n".join(lines) + "</pre>"


def _describe(axis: Axis) -> str:
    span = "" if axis.coords is None else f", {axis.coords[0]} to {axis.coords[-1]} {axis.units or ''}"
    return f"{axis.name}: {axis.size}{span}".rstrip()


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else f"{share:.2%}" if share >= 0.0001 else "<0.01%"
