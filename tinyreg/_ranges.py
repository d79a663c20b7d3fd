"""`Between`, and the calls that wait for `search` to turn it into a number."""

import copy
import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from types import FunctionType
from typing import Any, NoReturn, Self

DEPTH = 8  # how far into an argument ranges are looked for. It also ends the walk of a cycle.


class Between:
    """A range for `search` to choose from. It stands for a number in a regularizer or transform.

    The scale is logarithmic if the range is positive and spans a factor of ten. The values are
    whole numbers if both ends are, and the setting takes no others.
    """

    def __init__(self, low: float, high: float) -> None:
        if not all(isinstance(end, Real) and not isinstance(end, bool) for end in (low, high)):
            raise TypeError(f"Between takes two numbers, not {low!r} and {high!r}")
        if not -math.inf < low < high < math.inf:
            raise ValueError(f"Between takes finite ends, the lower first, not {low} and {high}")
        self.low, self.high = low, high

    def __repr__(self) -> str:
        return f"Between({self.low}, {self.high})"

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError(
            f"{self} is not a number. Only search can choose one from it, and only if it is "
            "given unchanged as an argument of a regularizer or transform in include= or fixed="
        )

    __float__ = __index__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = _refuse


class Template:
    """A call that is put off, because there are ranges among its arguments."""

    def __init__(self, make: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self.make, self.args, self.kwargs = make, args, kwargs

    def __repr__(self) -> str:
        named = (f"{name}={value!r}" for name, value in self.kwargs.items())
        return f"{self.make.__name__}({', '.join([*map(repr, self.args), *named])})"

    def __call__(self, *_: Any) -> NoReturn:
        raise self.outside_search()

    def outside_search(self) -> TypeError:
        return TypeError(
            f"{self} holds a range, which only search can choose from: give it to "
            "search(include=[...]) or search(fixed=[...]), or write a number"
        )


class TakesRanges:
    """Given a range, such a class returns a `Template`, so its `__init__` sees only numbers."""

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        if ranges_in((*args, *kwargs.values())):
            return Template(cls, *args, **kwargs)  # type: ignore[return-value]
        return super().__new__(cls)


def ranges_in(value: Any) -> list[Any]:
    """The ranges in a value, in the order that `replace_ranges` visits them."""
    found: list[Between] = []

    def note(span: Between) -> Between:
        found.append(span)
        return span

    replace_ranges(value, note)
    return found


def replace_ranges(value: Any, choose: Callable[[Any], Any], depth: int = DEPTH) -> Any:
    """`value` with `choose(range)` for each range. A template that is left with none is called."""
    if isinstance(value, Between):
        return choose(value)
    if isinstance(value, Template):
        args, kwargs = replace_ranges((value.args, value.kwargs), choose)
        waits = ranges_in((args, kwargs))
        return Template(value.make, *args, **kwargs) if waits else value.make(*args, **kwargs)
    old = _contents(value) if depth else {}
    new = {key: replace_ranges(part, choose, depth - 1) for key, part in old.items()}
    if all(new[key] is old[key] for key in old):
        return value
    if isinstance(value, partial):
        return partial(value.func, *new["args"], **new["keywords"])
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(new.values())
    changed = copy.copy(value)
    (changed if isinstance(value, dict) else vars(changed)).update(new)
    return changed


def _contents(value: Any) -> dict[Any, Any]:
    """The parts of a container, or of a user's own transform or schedule."""
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    if isinstance(value, partial):
        return {"args": value.args, "keywords": value.keywords}
    if not callable(value) or isinstance(value, type | FunctionType | TakesRanges):
        return {}
    is_model = hasattr(type(value), "state_dict")
    return {} if is_model else getattr(value, "__dict__", {})
