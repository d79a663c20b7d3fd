"""What helped: how much a search's winner loses when each of its parts is left out."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tinyreg.regularizers import Regularizer
from tinyreg.selection import chart, report
from tinyreg.selection.candidates import brief
from tinyreg.selection.splitting.folds import reseeded
from tinyreg.selection.study import TIE, Result

TITLE = "What helped? The winner, trained again without each of its parts:"

# The winner under new seeds, first whole (None), then without each part.
Runs = Sequence[tuple[Regularizer | None, Result]]


class Contribution(NamedTuple):
    """The winner's `score` without one `part`. `worse_by` is positive if the part helps.

    `status` is "helps", "hurts" or "unclear", or says how the run failed.
    """

    part: Regularizer
    score: float
    worse_by: float
    standard_error: float
    status: str


def train(winner: Result, left_out: Iterable[tuple[Regularizer, Sequence[Regularizer]]]) -> Runs:
    """Train the winner whole, and with each recipe that leaves a part out.

    The seeds are new. The winner won partly by the luck of its own, and any change to the recipe
    loses that luck, so every part would seem to help.
    """
    runner = winner._runner
    parts, recipes = zip((None, winner.recipe), *left_out, strict=True)
    candidates = [dataclasses.replace(winner.candidate, regularizers=each) for each in recipes]
    folds = [reseeded(fold, len(runner.splits.folds)) for fold in runner.splits.folds]
    pairs = zip(candidates, runner.run(candidates, folds), strict=True)
    results = [Result(*pair, runner, winner._held_out) for pair in pairs]
    return list(zip(parts, results, strict=True))


def contributions(winner: Result, runs: Runs) -> list[Contribution]:
    """What each part adds to the winner, the most first."""
    found = []
    for part, result in sorted(runs, key=lambda run: -run[1].rank):
        if part is not None:
            whole = runs[0][1]
            difference, error = result.versus(whole)
            worse_by, status = winner._held_out.score.sign * difference, result.failure or "unclear"
            if abs(worse_by) > TIE * error and abs(worse_by) > abs(whole.score - winner.score):
                status = "helps" if worse_by > 0 else "hurts"
            found.append(Contribution(part, result.score, worse_by, error, status))
    return found


def text(winner: Result, runs: Runs, scoring: str) -> str:
    if not runs:
        return ""
    table = _cells(contributions(winner, runs), scoring)
    return f"{TITLE}\n\n{report.text(table, _notes(winner, runs))}\n\n"


def html(winner: Result, runs: Runs, scoring: str) -> str:
    if not runs:
        return ""
    found, colors = contributions(winner, runs), {"helps": chart.BLUE, "hurts": chart.ORANGE}
    bars = [
        chart.Bar(brief(part), worse_by, error, colors.get(status, chart.GRAY))
        for part, _, worse_by, error, status in found
    ]
    picture = chart.svg(bars, f"how much worse the {scoring} is without it")
    body = report.html(_cells(found, scoring), picture, _notes(winner, runs))
    return f"<p><b>{TITLE}</b></p>{body}"


def _cells(found: Sequence[Contribution], scoring: str) -> report.Table:
    rows = [report.Row(brief(each.part), *each[1:]) for each in found]
    return [(scoring, "worse by", "", "without"), *report.cells(rows, scoring)[1:]]


def _notes(winner: Result, runs: Runs) -> list[str]:
    whole = runs[0][1]
    if whole.failure:
        return [f"With new seeds the whole winner {whole.failure}, so no part can be judged."]
    return [
        f"These runs have new seeds, with which the whole winner scores {whole.score:#.4g}. A part "
        f'is "unclear" within {TIE:g} paired standard errors, or within the '
        f"{abs(whole.score - winner.score):.2g} by which the seeds alone moved that score.",
        "The winner was chosen on these same rows, which flatters its parts. The other settings "
        "were not tuned again, and parts that do the same job can each look needless.",
    ]
