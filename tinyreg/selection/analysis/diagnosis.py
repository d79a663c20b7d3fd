"""`diagnose`: what a training history says about underfitting and overfitting."""

import dataclasses
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from tinyreg.selection.report import WIDTH

NOTABLE = 0.1  # the smallest gap between losses that matters, as a share of the validation loss
NEGLIGIBLE = 0.02  # gaps under this share of the first loss are always ignored

Verdict = Literal["underfitting", "overfitting", "both", "neither"]


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    """A verdict, the figures behind it, and the next thing to try."""

    verdict: Verdict
    evidence: list[str]
    advice: str

    def __repr__(self) -> str:
        lines = [f"Verdict: {self.verdict}.", *self.evidence, f"Next: {self.advice}"]
        return "\n".join(textwrap.fill(line, WIDTH) for line in lines)


def diagnose(history: Mapping[str, Sequence[float]], attainable: float | None = None) -> Diagnosis:
    """Say whether a run underfits, overfits, does both or neither.

    `attainable` is the loss that you think the best possible model would reach. Without it,
    underfitting shows only as a training loss that hardly fell, or is still falling.
    """
    if len(history.get("validation_loss", ())) < 2:
        raise ValueError("a diagnosis needs at least 2 epochs of fit(..., validation=(x, y))")
    if attainable is not None and not math.isfinite(attainable):
        raise ValueError(f"attainable must be a finite loss, not {attainable!r}")
    train, held_out = (np.asarray(history[name]) for name in ("train_loss", "validation_loss"))
    if not np.isfinite([train, held_out]).all():
        raise ValueError("this run diverged: lower the learning rate, or scale the data")
    window = math.ceil(len(train) / 10)  # single epochs are noisy
    trains, held_outs = (
        np.convolve(c, np.ones(window) / window, "valid") for c in (train, held_out)
    )
    fitted, scored, best = trains[-1], held_outs[-1], int(held_out.argmin())
    margin = max(NOTABLE * abs(scored), NEGLIGIBLE * min(abs(train[0]), abs(held_out[0])))
    rose = bool(scored - held_outs.min() > margin)
    over = rose or scored - fitted > 2 * margin
    earlier = len(trains) * 2 // 3 - 1 if len(trains) > 1 else 0
    falling = min(trains[earlier] - fitted, held_outs[earlier] - scored) > margin / 2
    evidence = [f"The loss ends at {fitted:.3g} in training and at {scored:.3g} in validation."]
    if rose:
        evidence.append(f"The validation loss has risen from {held_out[best]:.3g} in epoch {best}.")
    if falling:
        evidence.append("Both losses were still falling.")
    if attainable is None:
        stuck = fitted > train[0] - 2 * NOTABLE * abs(train[0])
        under = stuck or falling
        if stuck:
            evidence.append(f"The training loss has hardly moved from {train[0]:.3g}.")
        evidence.append("Pass attainable= to tell a loss that is too high from noise in the data.")
    else:
        # Dropout and augmentation raise the training loss, so the lower loss measures the fit.
        excess = min(fitted, scored) - attainable
        under = excess > margin
        over = over and scored - attainable > margin
        side = "above" if excess > 0 else "below"
        evidence.append(f"The fit is {abs(excess):.3g} {side} the attainable {attainable:.3g}.")
    verdict: Verdict = (
        ("both" if over else "underfitting") if under else ("overfitting" if over else "neither")
    )
    return Diagnosis(verdict, evidence, _advice(verdict, falling, rose))


def _advice(verdict: Verdict, falling: bool, rose: bool) -> str:
    fit_better = (
        "train for longer, or at a higher learning rate"
        if falling
        else "weaken the regularizers, or try another learning rate or a larger model"
    )
    restrain = "add EarlyStopping, and " * rose + "let tinyreg.search find regularizers"
    return {
        "underfitting": f"{fit_better}.",
        "overfitting": f"{restrain}. A learning_curve shows whether more data would help.",
        "both": f"first {fit_better}; then {restrain}.",
        "neither": "score the model once on test data.",
    }[verdict]
