"""Dials: the ranges of a search, each of which is one coordinate of its space."""

import contextlib
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any

from tinyreg._ranges import Between, Template, ranges_in, replace_ranges


class Dial(Between):
    """A named range. It is 0 for the first share `off` of its coordinate, and then rises."""

    def __init__(
        self, name: str, low: float, high: float, off: float = 0.0, log: bool = True
    ) -> None:
        self.name, self.low, self.high, self.off, self.log = name, low, high, off, log
        self.whole = False

    def at(self, position: float) -> float:
        """The value at a coordinate from 0 to 1, rounded so that a recipe reads well."""
        if position < self.off:
            return 0.0
        low, high, share = self.low, self.high, (position - self.off) / (1 - self.off)
        if self.log:
            value = rounded(low * (high / low) ** share)
        else:
            value = round(low + (high - low) * share, math.ceil(-math.log10((high - low) / 20)))
        value = min(max(value, low), high)
        return round(value) if self.whole else float(value)


def rounded(value: float) -> float:
    """To two digits, so that a recipe reads well."""
    return float(f"{value:.2g}")


def filled(template: Any, values: Mapping[str, float]) -> Any:
    """What a template makes of its dials' values. None if all that can be off are off."""
    switches = [values[dial.name] for dial in ranges_in(template) if dial.off]
    if switches and not any(switches):
        return None
    return replace_ranges(template, lambda dial: values[dial.name])


def switched(switch: float, part: Any) -> Any:
    """A template of this function gives a part one more dial, which `filled` reads."""
    return part


def with_dials(part: Any, taken: set[str]) -> Any:
    """A user's regularizer with a dial for each range. Their names are added to `taken`."""
    dials = []
    for span, (name, _) in zip(ranges_in(part), _settings(part), strict=True):
        log = span.low > 0 and span.high / span.low > 10 - 1e-9
        dial = Dial(unique(name, taken), span.low, span.high, log=log)
        dial.whole = isinstance(span.low, Integral) and isinstance(span.high, Integral)
        dials.append(dial)
    remaining = iter(dials)
    part = replace_ranges(part, lambda _: next(remaining))
    for end in (0.0, 1.0):  # the constructors check the ends of the ranges
        filled(part, {dial.name: dial.at(end) for dial in dials})
    return part


def try_out(part: Any, attempt: Callable[[Any], None]) -> None:
    """Raise if a part with dials cannot act, and free those dials that need no whole numbers.

    `attempt` trains with a regularizer and raises if it cannot.
    """
    middle = {dial.name: dial.at(0.5) for dial in ranges_in(part)}
    attempt(filled(part, middle))
    for dial, (_, annotation) in zip(ranges_in(part), _settings(part), strict=True):
        if dial.whole and annotation not in (int, "int"):
            fraction = min(middle[dial.name], dial.high - 1) + 0.5
            with contextlib.suppress(Exception):
                attempt(filled(part, middle | {dial.name: fraction}))
                dial.whole = False


def unique(name: str, taken: set[str]) -> str:
    """A name that is not yet in `taken`, and is added to it."""
    while name in taken:
        name += "′"
    taken.add(name)
    return name


def _settings(part: Any) -> Iterator[tuple[str, Any]]:
    """For each range in a template, the name and annotation of the argument that holds it."""
    if not isinstance(part, Template):
        return
    signature = inspect.signature(part.make.__init__)
    try:
        signature.bind(None, *part.args, **part.kwargs)
    except TypeError as error:
        raise TypeError(f"{part}: {error}") from None
    names = list(signature.parameters)[1:]
    positional = ((names[min(i, len(names) - 1)], value) for i, value in enumerate(part.args))
    for name, value in (*positional, *part.kwargs.items()):
        if isinstance(value, Template):
            yield from _settings(value)
        else:
            annotation = getattr(signature.parameters.get(name), "annotation", None)
            yield from [(f"{part.make.__name__}'s {name}", annotation)] * len(ranges_in(value))
