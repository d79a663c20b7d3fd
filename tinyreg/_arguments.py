"""The checks of arguments that all packages share. Each error names the argument and its value.

Flags are checked because Python takes any text for true, even "False". Most functions and
constructors use `@checks_flags`. Where its extra call would be felt, they write
`inplace and flag(inplace, "inplace")`, which costs nothing while the option is off.
"""

import functools
import operator
from collections.abc import Callable, Collection
from numbers import Integral
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

FLAG_ANNOTATIONS = (bool, bool | None, "bool", "bool | None")
_BOUNDS = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}


def require_choice(value: Any, name: str, choices: Collection[Any]) -> Any:
    """`value`, if it is one of `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def require_count(value: Any, name: str, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if not isinstance(value, int | Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def optional_count(value: Any, name: str) -> int | None:
    """`require_count` for an argument that may be None."""
    return None if value is None else require_count(value, name)


def require_range(value: Any, name: str, **bounds: float) -> None:
    """Raise unless `value` is `above`, `at_least`, `below` or `at_most` the bounds. NaN fails."""
    if not all(_BOUNDS[side](value, bound) for side, bound in bounds.items()):
        allowed = " and ".join(f"{side.replace('_', ' ')} {bounds[side]}" for side in bounds)
        raise ValueError(f"{name} must be {allowed}, not {value}")


def require_fraction(value: Any, name: str) -> None:
    """Raise unless `value` is from 0 to 1, as a probability is."""
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}")


def flag(value: Any, name: str) -> bool:
    """A flag as a bool. It may be given as 0 or 1, also by NumPy or a tensor, or None for false."""
    if value is True or value is False:
        return value
    plain = value.item() if getattr(value, "shape", None) in ((), (1,)) else value
    # Published scripts write `ReLU(width)`, which does no harm: `inplace` changes no result.
    if plain is None or (isinstance(plain, int | float) and (plain in (0, 1) or name == "inplace")):
        return bool(plain)
    why = "any text would count as true" if isinstance(value, str) else "check the arguments' order"
    raise TypeError(f"{name} must be True or False, not {value!r}: {why}")


def checks_flags(function: Function) -> Function:
    """Pass the arguments that are annotated as `bool` through `flag`. None stays None."""
    kinds, code = function.__annotations__, function.__code__
    names = {name for name in kinds if name != "return" and kinds[name] in FLAG_ANNOTATIONS}
    if not names:
        return function
    by_position = code.co_varnames[: code.co_argcount]
    positions = [position for position, name in enumerate(by_position) if name in names]

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        for at in positions:
            if at >= len(args):
                break
            if type(args[at]) is not bool and args[at] is not None:
                args = (*args[:at], flag(args[at], by_position[at]), *args[at + 1 :])
        for name, value in kwargs.items():
            if name in names and type(value) is not bool and value is not None:
                kwargs[name] = flag(value, name)
        return function(*args, **kwargs)

    return cast(Function, checked)
