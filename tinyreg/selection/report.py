"""A study's table and notes as text, HTML or a plot."""

import math
import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from tinyreg.utils._optional import optional

WIDTH = 100


class Row(NamedTuple):
    """A candidate's score, and its difference from the baseline's."""

    recipe: str
    score: float
    difference: float
    standard_error: float
    status: str


def text(rows: Sequence[Row], scoring: str, notes: Sequence[str]) -> str:
    wrapped = [textwrap.fill(note, WIDTH) for note in notes]
    return "\n".join([aligned(_cells(rows, scoring)), "", *wrapped])


def html(rows: Sequence[Row], scoring: str, notes: Sequence[str]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        opening = f'<{tag} style="text-align: left">'
        return "<tr>" + "".join(f"{opening}{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    head, *body = _cells(rows, scoring)
    table = line("th", head) + "".join(line("td", cells) for cells in body)
    return f"<table>{table}</table>" + "".join(f"<p>{escape(note)}</p>" for note in notes)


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


def aligned(table: Sequence[Sequence[str]]) -> str:
    """Rows of cells as lines of text."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)


def _cells(rows: Sequence[Row], scoring: str) -> list[Sequence[str]]:
    table: list[Sequence[str]] = [(scoring, "difference", "", "recipe")]
    for recipe, score, difference, error, status in rows:
        if math.isnan(score):
            table.append(("", "", "failed", " ".join(f"{recipe} {status}".split())))
        else:
            change = "" if math.isnan(difference) else f"{difference:+#.3g} ± {error:#.2g}"
            table.append((f"{score:#.4g}", change if difference or error else "0", status, recipe))
    return table
