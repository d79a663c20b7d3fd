"""The regularizers that every search may switch on, as templates like those of `include=`."""

import glob
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tinyreg import regularizers as reg
from tinyreg import transforms
from tinyreg._ranges import Template
from tinyreg.selection.dials import Dial, rounded

if TYPE_CHECKING:
    from tinyreg.selection.search_space import Space

# The order of the dials is that of a point's coordinates, so a seed's result depends on it.
DIALS = (
    RATE := Dial("rate", 1e-3, 3e-2),
    DECAY := Dial("decay", 0.01, 3.0, off=0.2),
    DROPOUT := Dial("dropout", 0.03, 0.5, off=0.6),
    INPUT_DROPOUT := Dial("input dropout", 0.02, 0.3, off=0.7),
    NOISE := Dial("noise", 0.03, 1.0, off=0.4),  # in standard deviations of the inputs
    SMOOTHING := Dial("smoothing", 0.02, 0.3, off=0.3),
    MIXUP := Dial("mixup", 0.05, 1.0, off=0.7),
    GROUP_LASSO := Dial("group lasso", 3e-4, 0.05, off=0.7),
    HASTE := Dial("haste", 1.5, 30.0, off=0.7),  # divides the number of epochs
)
SIGNAL_DIALS = (
    Dial("spared", 0.1, 0.6, off=0.6),  # the share of examples that is not transformed
    Dial("move", 0.02, 0.2, off=0.3),  # as a share of the side
    Dial("zoom", 0.03, 0.3, off=0.3),
    Dial("bend", 0.01, 0.08, off=0.3),  # the deviation of elastic moves, as a share of the side
    Dial("roll", 0.03, 0.5, off=0.6),  # a cyclic shift, as a share of the side
    Dial("mirror", 1, 1, off=0.85),
)
IMAGE_DIALS = (
    *SIGNAL_DIALS,
    Dial("turn", 3.0, 45.0, off=0.3),
    Dial("shear", 3.0, 25.0, off=0.3),
    Dial("upend", 1, 1, off=0.9),
)
# These are tried only if there are unlabelled rows.
CONSISTENCY = Dial("consistency", 0.3, 5.0, off=0.2)
THRESHOLD = Dial("threshold", 0.6, 0.97, log=False)
CONSISTENCY_NOISE = Dial("consistency noise", 0.15, 1.5)  # in standard deviations of the inputs
RADIUS = Dial("adversarial radius", 0.03, 0.7, off=0.6)  # as a share of a row's spread


def shape_dials(space: "Space") -> tuple[Dial, ...]:
    return {0: (), 2: SIGNAL_DIALS, 3: IMAGE_DIALS}[len(space.shape)]


def templates(space: "Space") -> Iterator[Any]:
    """Those that suit the model, the loss and the data, in the order of a recipe."""
    if space.shape:
        yield Template(_augment, space, **{dial.name: dial for dial in shape_dials(space)})
    if space.continuous:
        yield Template(_noise, NOISE, space.deviation)
    if space.continuous and space.batch_size > 1:
        yield Template(reg.Mixup, MIXUP)
    drops_inputs = space.continuous and space.opens_linear
    if space.deep or drops_inputs:
        hidden, inputs = DROPOUT if space.deep else 0.0, INPUT_DROPOUT if drops_inputs else 0.0
        yield Template(reg.Dropout, hidden, inputs=inputs)
    if space.log_loss:
        yield Template(reg.LabelSmoothing, SMOOTHING)
    yield Template(reg.WeightDecay, DECAY)
    if space.flat and space.continuous and not space.shape:
        first = space.first_matrix and glob.escape(space.first_matrix)
        yield Template(reg.GroupLasso, GROUP_LASSO, on=first)
    if space.has_unlabeled and space.continuous and space.deviation:
        warps = {dial.name: dial for dial in shape_dials(space)}
        threshold = THRESHOLD if space.log_loss else reg.Consistency.threshold
        yield Template(_consistency, space, CONSISTENCY, threshold, CONSISTENCY_NOISE, warps)
        yield Template(_virtual_adversarial, RADIUS, space.spread)


def _consistency(
    space: "Space", strength: float, threshold: float, deviations: float, warps: dict[str, float]
) -> reg.Regularizer | None:
    """It has the transforms that the labelled rows get."""
    if not strength:
        return None
    transform = _transform(space, warps) if warps else None
    shape, noise = transform and space.shape, rounded(deviations * space.deviation)
    return reg.Consistency(strength, transform, shape, threshold, noise=noise)


def _virtual_adversarial(share: float, spread: float) -> reg.Regularizer:
    return reg.VirtualAdversarial(rounded(share * spread))


def _noise(deviations: float, deviation: float) -> reg.Regularizer:
    return reg.GaussianNoise(rounded(deviations * deviation))


def _augment(space: "Space", spared: float, **value: float) -> reg.Regularizer | None:
    if (transform := _transform(space, value)) is None:
        return None
    return reg.Augment(transform, shape=space.shape, p=rounded(1 - spared))


def _transform(space: "Space", value: dict[str, float]) -> Any:
    """The transforms that are switched on and not excluded, as one. None if there are none."""
    parts = [p for p in _transforms(space.shape, value) if not isinstance(p, space.exclude)]
    return transforms.Compose(parts) if len(parts) > 1 else next(iter(parts), None)


def _transforms(shape: tuple[int, ...], value: dict[str, float]) -> Iterator[Any]:
    side = min(shape[1:])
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
        blur = (2 * math.sqrt(math.pi) * sigma) ** (len(shape[1:]) / 2)
        alpha = 2 * math.sqrt(3) * blur * value["bend"] * side
        yield transforms.ElasticTransform(rounded(alpha), rounded(sigma), "bicubic")
