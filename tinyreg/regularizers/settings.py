"""A regularizer's settings: how they are checked, compared and printed."""

import dataclasses
import math
import numbers
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from tinyreg import _arguments
from tinyreg._arguments import FLAG_ANNOTATIONS, flag
from tinyreg._tensor import Tensor
from tinyreg.nn import Parameter

Strength = float | Callable[[int], float]  # a number, or a schedule over epochs counted from 0


class UpTo(float):
    """A bound that a strength may also reach."""


def option(default: Any) -> Any:
    """A keyword-only setting that an instance stores only if it differs from the default.

    So adding one to a class leaves its pickles equal, and its checkpoints and stored trials valid.
    """
    return dataclasses.field(default=default, kw_only=True, metadata={"option": True})


class Settings:
    """The base of dataclasses whose fields may be strengths."""

    # The fields that are strengths, each with the bound that it must stay under.
    strengths: ClassVar[dict[str, float]] = {}

    def __post_init__(self) -> None:
        for name in self.strengths:
            if not callable(getattr(self, name)):
                self.strength_at(name, 0)
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            if field.type in FLAG_ANNOTATIONS and (value := vars(self).get(field.name)) is not None:
                setattr(self, field.name, flag(value, field.name))
            if "option" in field.metadata and _same(getattr(self, field.name), field.default):
                vars(self).pop(field.name, None)

    def strength_at(self, name: str, epoch: int) -> float:
        """The value of a strength in an epoch."""
        if not hasattr(self, name):
            raise TypeError(f"{type(self).__name__} has no {name}: call super().__init__({name})")
        setting, bound = getattr(self, name), self.strengths[name]
        value = setting(epoch) if callable(setting) else setting
        number = float(value) if isinstance(value, numbers.Real) else math.nan
        closed = isinstance(bound, UpTo)
        if not (0 <= number < bound or (closed and number == bound)):
            allowed = f"a number from 0 to {'' if closed else 'below '}{bound:g}"
            if bound == math.inf:
                allowed = f"a {'' if closed else 'finite '}number of at least 0"
            when = f" in epoch {epoch}" if callable(setting) else ""
            raise ValueError(
                f"{type(self).__name__}: {name} must be {allowed}, not {value!r}{when}"
            )
        return number

    def __eq__(self, other: object) -> bool:
        if type(self) is not type(other) or vars(self).keys() != vars(other).keys():
            return False
        return all(_same(value, vars(other)[name]) for name, value in vars(self).items())

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        """Python that makes it again, without the settings that are at their defaults."""
        fields = {field.name: field for field in dataclasses.fields(self)}  # type: ignore[arg-type]
        first = next((name for name, field in fields.items() if not field.kw_only), None)
        shown = [_shown(vars(self)[first])] if first in vars(self) else []
        for name, value in vars(self).items():
            usual = name in fields and _same(value, fields[name].default)
            if name != first and not usual and not name.startswith("_"):
                shown.append(f"{name}={_shown(value)}")
        return f"{type(self).__name__}({', '.join(shown)})"


def follows_schedule(regularizer: Settings) -> bool:
    """Whether one of its strengths changes with the epoch."""
    return any(callable(getattr(regularizer, name, None)) for name in regularizer.strengths)


def require_choice(owner: Settings, name: str, *choices: str) -> None:
    """Raise unless a setting is one of `choices`."""
    _arguments.require_choice(getattr(owner, name), f"{type(owner).__name__}: {name}", choices)


def require_count(owner: Settings, name: str, least: int) -> None:
    """Raise unless a setting is a whole number of at least `least`."""
    _arguments.require_count(getattr(owner, name), f"{type(owner).__name__}: {name}", least)


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, Tensor | np.ndarray) or isinstance(b, Tensor | np.ndarray):
        return np.array_equal(getattr(a, "_array", a), getattr(b, "_array", b))
    return bool(a == b)


def _shown(value: Any) -> str:
    if isinstance(value, Parameter):
        return f"<parameter of shape {tuple(value.shape)}>"
    if type(value) is list:
        return f"[{', '.join(map(_shown, value))}]"
    return value.__name__ if isinstance(value, type) else repr(value)
