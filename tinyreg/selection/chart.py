"""Estimates with their errors, as an SVG chart for notebooks. It needs no plotting library."""

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

WIDTH, LEFT, RIGHT, LINE = 760, 370, 730, 22  # in pixels; the bars lie between LEFT and RIGHT
LONGEST_LABEL = 46
BLUE, ORANGE, GRAY = "#1f77b4", "#e8710a", "#8a8a8a"


class Bar(NamedTuple):
    """A point at `value`, with a line of two standard errors to each side."""

    label: str
    value: float
    standard_error: float
    color: str


def svg(bars: Sequence[Bar], caption: str) -> str:
    """The chart, or nothing if no bar has a value. The text takes the color of the page's text."""
    drawn = [bar for bar in bars if math.isfinite(bar.value)]
    if not drawn:
        return ""
    ends = [0.0, *(end for bar in drawn for end in _ends(bar))]
    low, high = (min(ends), max(ends)) if any(ends) else (-1.0, 1.0)

    def x(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (value - low) / (high - low), 1)

    bottom, marks = LINE * len(bars) + 6, []
    for tick in _ticks(low, high):
        marks.append(_line(x(tick), 0, x(tick), bottom, GRAY, 0.3 if tick else 1.2))
        marks.append(_text(f"{tick:g}", x(tick), bottom + 16, "middle"))
    for place, bar in enumerate(bars):
        y, label = LINE * place + 14, bar.label
        if len(label) > LONGEST_LABEL:
            label = label[: LONGEST_LABEL - 1] + "…"
        marks.append(f"<g><title>{escape(bar.label)}</title>{_text(label, 4, y + 4, 'start')}")
        if math.isfinite(bar.value):
            start, end = map(x, _ends(bar))
            marks.append(_line(start, y, end, y, bar.color, 2))
            marks.append(f'<circle cx="{x(bar.value)}" cy="{y}" r="4" fill="{bar.color}"/>')
        marks.append("</g>")
    caption += ", ± 2 standard errors"
    marks.append(_text(caption, RIGHT, bottom + 36, "end"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 44}" '
        f'viewBox="0 0 {WIDTH} {bottom + 44}" style="max-width: 100%" font-family="monospace" '
        f'font-size="12" fill="currentColor" role="img" aria-label="{escape(caption)}">'
        f"{''.join(marks)}</svg>"
    )


def _ends(bar: Bar) -> tuple[float, float]:
    reach = 2 * bar.standard_error if math.isfinite(bar.standard_error) else 0.0
    return bar.value - reach, bar.value + reach


def _ticks(low: float, high: float) -> list[float]:
    """Up to six round values between the two."""
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = unit * next((size for size in (1, 2, 5) if (high - low) / (unit * size) <= 5), 10)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _line(x1: float, y1: float, x2: float, y2: float, color: str, width: float) -> str:
    return (
        f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{color}" stroke-width="{width}"/>'
    )


def _text(text: str, x: float, y: float, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'
