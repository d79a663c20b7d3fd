"""A study's table and notes as text, HTML or a plot."""

import math
import re
import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from tinyreg.selection import chart
from tinyreg.utils._optional import optional

WIDTH = 100
NARROWEST = 40  # of the last column, however wide the others are

Table = Sequence[Sequence[str]]


class Row(NamedTuple):
    """A candidate's score, and its difference from the baseline's."""

    recipe: str
    score: float
    difference: float
    standard_error: float
    status: str


def text(table: Table, notes: Sequence[str]) -> str:
    """The table and the notes. A long recipe goes on in its own column."""
    *others, _ = zip(*table, strict=True)
    room = max(WIDTH - sum(max(map(len, column)) + 2 for column in others), NARROWEST)
    lines = []
    for *figures, recipe in table:
        first, *rest = _wrapped(recipe, room)
        lines += [(*figures, first), *((*[""] * len(figures), line) for line in rest)]
    return "\n".join([aligned(lines), "", *(textwrap.fill(note, WIDTH) for note in notes)])


def _wrapped(recipe: str, room: int) -> list[str]:
    """Lines that break between the parts of a recipe, and inside only those that are too long."""
    lines: list[str] = []
    for part in re.split(r" (?=\+ )|(?<=;) ", recipe):
        if lines and len(lines[-1]) + 1 + len(part) <= room:
            lines[-1] += f" {part}"
        else:
            indent = "  " if lines else ""
            lines += textwrap.wrap(part, room, initial_indent=indent, subsequent_indent="    ")
    return lines or [""]


def html(table: Table, picture: str, notes: Sequence[str]) -> str:
    """The table, a chart and the notes. Only `picture` is taken as markup."""

    def line(tag: str, cells: Sequence[str]) -> str:
        opening = f'<{tag} style="text-align: left">'
        return "<tr>" + "".join(f"{opening}{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    lines = line("th", table[0]) + "".join(line("td", cells) for cells in table[1:])
    paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
    # These classes keep a notebook from reading the dollar signs of a name as mathematics.
    plain = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{plain}<table>{lines}</table>{picture}{paragraphs}</div>"


def svg(rows: Sequence[Row], scoring: str) -> str:
    """What `plot` draws. Each label starts with its score, since long recipes are cut short."""
    colors = {"best": chart.ORANGE, "tied": chart.BLUE}
    bars = [
        chart.Bar(f"{score:#.4g} {recipe}", difference, error, colors.get(status, chart.GRAY))
        for recipe, score, difference, error, status in rows
        if not math.isnan(score)
    ]
    return chart.svg(bars, f"{scoring} minus the baseline's")


def plot(rows: Sequence[Row], scoring: str, ax: Any) -> Any:
    ax = ax or axes(figsize=(9, 1.5 + 0.4 * len(rows)))
    for place, row in enumerate(rows):
        color = {"best": "C1", "tied": "C0"}.get(row.status, "gray")
        ax.errorbar(row.difference, place, xerr=2 * row.standard_error, fmt="o", color=color)
    labels = [textwrap.fill(r.recipe + " (failed)" * math.isnan(r.score), 60) for r in rows]
    ax.set_yticks(range(len(rows)), labels, parse_math=False)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.axvline(0, color="gray", linestyle=":")
    ax.set_xlabel(f"{scoring} minus the baseline's, ± 2 standard errors", parse_math=False)
    return ax


def axes(columns: int = 1, **options: Any) -> Any:
    """The axes of a new figure."""
    return optional("matplotlib.pyplot").subplots(1, columns, layout="constrained", **options)[1]


def aligned(table: Table) -> str:
    """Rows of cells as lines of text."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)


def cells(rows: Sequence[Row], scoring: str) -> Table:
    """The heading and the rows, as text."""
    table: list[Sequence[str]] = [(scoring, "difference", "", "recipe")]
    for recipe, score, difference, error, status in rows:
        if math.isnan(score):
            table.append(("", "", "failed", " ".join(f"{recipe} {status}".split())))
        else:
            change = "" if math.isnan(difference) else f"{difference:+#.3g} ± {error:#.2g}"
            table.append((f"{score:#.4g}", change if difference or error else "0", status, recipe))
    return table
