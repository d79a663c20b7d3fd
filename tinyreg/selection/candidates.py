"""A candidate: one way to train a model."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any

from tinyreg import transforms
from tinyreg._arguments import optional_count, require_count
from tinyreg.nn import Module
from tinyreg.optim import Optimizer
from tinyreg.regularizers import Augment, Regularizer
from tinyreg.regularizers.protocol import flatten

RESAMPLING = "interpolation", "subpixel"  # settings of a transform that a table leaves out


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A recipe, with the settings to train it by.

    `optimizer` is a function of the parameters, and `scheduler` a function of the optimizer.
    `make_model` takes the place of the study's own.
    """

    regularizers: Sequence[Regularizer]
    optimizer: Callable[..., Optimizer]
    epochs: int
    batch_size: int | None = None
    scheduler: Callable[..., Any] | None = None
    make_model: Callable[[], Module] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "regularizers", tuple(flatten(self.regularizers)))
        require_count(self.epochs, "epochs")
        optional_count(self.batch_size, "batch_size")
        if not callable(self.optimizer):
            raise TypeError(
                "each trial needs its own optimizer: pass a function such as "
                f"`lambda params: optim.SGD(params, lr=0.1)`, not a {type(self.optimizer).__name__}"
            )
        if not (self.scheduler is None or callable(self.scheduler)):
            raise TypeError(
                "each trial needs its own scheduler: pass a function of the optimizer, "
                f"not a {type(self.scheduler).__name__}"
            )

    @property
    def name(self) -> str:
        """The recipe in one line."""
        return " + ".join(map(repr, self.regularizers)) or "none"

    @property
    def needs_validation(self) -> bool:
        """Whether the recipe watches a validation loss while it trains."""
        return any(regularizer.needs_validation for regularizer in self.regularizers)

    @property
    def uses_unlabeled(self) -> bool:
        """Whether the recipe would train on rows without labels."""
        return any(regularizer.uses_unlabeled for regularizer in self.regularizers)


def brief(part: Regularizer) -> str:
    """A regularizer for a table: its `repr`, except that an `Augment` shows only its amounts."""
    if type(part) is not Augment:
        return repr(part)
    return f"Augment({_amounts(part.transform)}{'' if part.p == 1 else f', p={part.p}'})"


def _amounts(transform: Any) -> str:
    """A built-in transform without its way of resampling. Axes that share an amount show one."""
    kind = type(transform)
    if kind is transforms.Compose:
        return ", ".join(map(_amounts, transform.transforms))
    if vars(transforms).get(kind.__name__) is not kind or not dataclasses.is_dataclass(kind):
        return getattr(transform, "__name__", None) or repr(transform)
    shown = []
    for field in dataclasses.fields(kind):
        value = getattr(transform, field.name)
        if field.repr and field.name not in RESAMPLING and value != field.default:
            if isinstance(value, tuple) and value[: (half := len(value) // 2)] == value[half:]:
                value = value[0] if half == 1 else value[:half]
            name = "" if field.default is dataclasses.MISSING else f"{field.name}="
            shown.append(name + repr(value).replace(", ", ","))
    return f"{kind.__name__}({', '.join(shown)})"


def edge_warnings(winner: Candidate, candidates: Sequence[Candidate]) -> list[str]:
    """A sentence for each setting of the winner that is the least or most of those compared."""
    own, rivals = dict(_settings(winner)), defaultdict(set)
    for candidate in candidates:
        other = dict(_settings(candidate))
        if other.keys() == own.keys():
            for key in own:
                rivals[key].add(other[key])
    warnings = []
    for (index, kind, setting), value in own.items():
        tried = rivals[index, kind, setting]
        bound = winner.regularizers[index].strengths.get(setting, float("inf"))
        if len(tried) > 1 and value in (min(tried), max(tried)) and 0 < value < bound - 1e-9:
            end, beyond = ("largest", "larger") if value == max(tried) else ("smallest", "smaller")
            warnings.append(
                f"The winner lies at the edge of its grid: {kind}'s {setting} of {value:g} is the "
                f"{end} that was tried. Try a {beyond} one."
            )
    return warnings


def _settings(candidate: Candidate) -> Iterator[tuple[tuple[int, str, str], float]]:
    """The numbers in a recipe and its transforms, each with its position, class and name."""

    def numbers(index: int, owner: Any) -> Iterator[tuple[tuple[int, str, str], float]]:
        for name, value in vars(owner).items():
            if isinstance(value, Real) and not isinstance(value, bool):
                yield (index, type(owner).__name__, name), float(value)
            elif dataclasses.is_dataclass(value) and hasattr(value, "__dict__"):
                yield from numbers(index, value)

    for index, regularizer in enumerate(candidate.regularizers):
        yield from numbers(index, regularizer)
