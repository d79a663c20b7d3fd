"""The recipes that `search` may try: each is a point in a unit cube."""

import glob
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinyreg import optim, transforms
from tinyreg import regularizers as reg
from tinyreg.autograd.graph import wrap
from tinyreg.nn import Module
from tinyreg.regularizers.catalogue.dropout import WEIGHTED
from tinyreg.regularizers.runtime.symbols import Symbols
from tinyreg.selection.candidates import Candidate
from tinyreg.selection.running.runner import Runner
from tinyreg.selection.running.trials import build

RATES = 1e-3, 3e-2
SAMPLE = 256  # rows used to find the inputs that the model treats as codes or masks

# A dial is one coordinate of a point, given as (share off, least, most). Its setting is off for
# that share of the coordinate's range, and then rises from least to most on a log scale.
DIALS = {
    "rate": (0.0, *RATES),
    "decay": (0.2, 0.01, 3.0),
    "dropout": (0.6, 0.03, 0.5),
    "input dropout": (0.7, 0.02, 0.3),
    "noise": (0.4, 0.03, 1.0),  # in standard deviations of the inputs
    "smoothing": (0.3, 0.02, 0.3),
    "mixup": (0.7, 0.05, 1.0),
    "group lasso": (0.7, 3e-4, 0.05),
    "haste": (0.7, 1.5, 30.0),  # divides the number of epochs
}
SHAPE_DIALS = {
    "spared": (0.6, 0.1, 0.6),  # the share of examples that is not transformed
    "move": (0.3, 0.02, 0.2),  # as a share of the side
    "zoom": (0.3, 0.03, 0.3),
    "bend": (0.3, 0.01, 0.08),  # the deviation of elastic moves, as a share of the side
    "roll": (0.6, 0.03, 0.5),  # a cyclic shift, as a share of the side
    "mirror": (0.85, 1, 1),
}
IMAGE_DIALS = {"turn": (0.3, 3.0, 45.0), "shear": (0.3, 3.0, 25.0), "upend": (0.9, 1, 1)}


class Space:
    """Turns points into candidates that suit one model, loss and data set."""

    def __init__(self, runner: Runner, shape: Sequence[int] | None, batch_size: int) -> None:
        x = runner.splits.x[runner.splits.final.train]
        if shape is None and x.ndim == 4:
            shape = x.shape[1:]
        if shape is not None and (
            np.shape(shape) not in ((2,), (3,)) or min(shape) < 1 or math.prod(shape) != x[0].size
        ):
            raise ValueError(
                "shape must be (channels, height, width) or (channels, length), and hold the "
                f"{x[0].size} values of a row, not {shape!r}"
            )
        self.shape = tuple(map(int, shape)) if shape is not None else ()
        self.model, self.batch_size = runner.specimen, batch_size
        self.deep = sum(parameter.ndim > 1 for parameter in self.model.parameters()) > 1
        layers = (m for m in self.model.modules() if any(p.ndim > 1 for p in m.parameters(False)))
        self.opens_linear = isinstance(next(layers, None), WEIGHTED)  # not, say, with an LSTM
        margin = "margin" in repr(runner.problem.loss).lower()
        self.log_loss = runner.converter.task not in (None, "regression") and not margin
        variances = _measured_variances(build(runner.problem.make_model, runner.seed), x)
        self.continuous, self.flat = x.dtype.kind == "f" and variances.size > 0, x.ndim == 2
        self.deviation = math.sqrt(variances.mean()) if variances.size else 0.0
        self.dials = DIALS | (SHAPE_DIALS if self.shape else {})
        self.dials |= IMAGE_DIALS if len(self.shape) == 3 else {}

    def candidate(self, point: np.ndarray, epochs: int) -> Candidate:
        """The candidate at a point, with at most `epochs`."""
        value = {
            name: _turned(float(position), *dial)
            for (name, dial), position in zip(self.dials.items(), point, strict=True)
        }
        recipe = [part for part in self._regularizers(value) if self._suits_model(part)]
        return self.training(recipe, value["rate"], math.ceil(epochs / (value["haste"] or 1)))

    def at_their_most(self, point: np.ndarray) -> list[str]:
        """The dials that are at their maximum at this point, and that affect its candidate."""

        def outcome(point: np.ndarray) -> tuple[str, str]:
            candidate = self.candidate(point, 1)
            return candidate.name, repr(candidate.optimizer)

        nudged = point - 0.05 * np.eye(len(point))
        dials = zip(self.dials, point, nudged, strict=True)
        return [name for name, at, less in dials if at > 0.98 and outcome(less) != outcome(point)]

    def training(self, recipe: Sequence[reg.Regularizer], rate: float, epochs: int) -> Candidate:
        """Adam, at a rate that falls to zero along a cosine."""
        schedule = partial(optim.lr_scheduler.CosineAnnealingLR, T_max=epochs)
        return Candidate(recipe, partial(optim.Adam, lr=rate), epochs, self.batch_size, schedule)

    def _regularizers(self, value: dict[str, float]) -> Iterator[reg.Regularizer]:
        if self.shape and (parts := list(self._transforms(value))):
            transform = parts[0] if len(parts) == 1 else transforms.Compose(parts)
            yield reg.Augment(transform, shape=self.shape, p=rounded(1 - value["spared"]))
        if value["noise"] and self.continuous:
            yield reg.GaussianNoise(rounded(value["noise"] * self.deviation))
        if value["mixup"] and self.continuous and self.batch_size > 1:
            yield reg.Mixup(value["mixup"])
        hidden = value["dropout"] * self.deep
        inputs = value["input dropout"] * self.continuous * self.opens_linear
        if hidden or inputs:
            yield reg.Dropout(hidden, inputs=inputs)
        if value["smoothing"] and self.log_loss:
            yield reg.LabelSmoothing(value["smoothing"])
        if value["decay"]:
            yield reg.WeightDecay(value["decay"])
        if value["group lasso"] and self.flat and self.continuous and not self.shape:
            first = next((n for n, p in self.model.named_parameters() if p.ndim == 2), None)
            yield reg.GroupLasso(value["group lasso"], on=first and glob.escape(first))

    def _transforms(self, value: dict[str, float]) -> Iterator[Any]:
        side = min(self.shape[1:])
        move, zoom, turn, shear = (value.get(n, 0) for n in ("move", "zoom", "turn", "shear"))
        if value["mirror"]:
            yield transforms.RandomHorizontalFlip()
        if value.get("upend"):
            yield transforms.RandomVerticalFlip()
        if value["roll"]:
            yield transforms.RandomShift(math.ceil(value["roll"] * side), wrap=True)
        if move or zoom or turn or shear:
            yield transforms.RandomAffine(
                turn,
                translate=(move, move) if move else None,
                scale=(round(1 - zoom, 3), round(1 + zoom, 3)) if zoom else None,
                shear=(-shear, shear, -shear, shear) if shear else None,
                interpolation="bicubic",
                subpixel=True,
            )
        if value["bend"]:
            sigma = side / 5
            # Blurring divides the deviation of uniform noise, 1/√3, by about this much.
            blur = (2 * math.sqrt(math.pi) * sigma) ** (len(self.shape[1:]) / 2)
            alpha = 2 * math.sqrt(3) * blur * value["bend"] * side
            yield transforms.ElasticTransform(rounded(alpha), rounded(sigma), "bicubic")

    def _suits_model(self, regularizer: reg.Regularizer) -> bool:
        try:
            reg.attach(self.model, optim.Adam(self.model.parameters()), regularizer, seed=0)
        except ValueError:  # it finds no layer or weight to act on
            return False
        return True


def _measured_variances(model: Module, x: np.ndarray) -> np.ndarray:
    """The variance of each column, without the codes and masks, which get no noise."""
    symbols = Symbols(model)
    symbols.look_at(wrap(x[:: -(-len(x) // SAMPLE)].copy()))
    if (held := symbols(wrap(x))) is None:
        return x.var(axis=0, dtype=np.float64)
    return np.ma.masked_array(x, held.numpy()).var(axis=0, dtype=np.float64).compressed()


def _turned(position: float, off: float, least: float, most: float) -> float:
    if position < off:
        return 0.0
    return rounded(least * (most / least) ** ((position - off) / (1 - off)))


def rounded(value: float) -> float:
    """To two digits, so that a recipe reads well."""
    return float(f"{value:.2g}")
