"""Reports comparisons, rounding and casts to integers, where the least change matters."""

import contextlib
from collections.abc import Callable, Iterator
from threading import get_ident
from typing import Any

import numpy as np

from tinyreg.autograd.views import node_of

# Takes NumPy's `equal`, `less` or `less_equal` and two operands, or `trunc`, one operand and None.
Listener = Callable[[np.ufunc, Any, Any], None]

# Each thread's listener. Ops first test whether this is empty, which costs almost nothing.
listeners: dict[int, Listener | None] = {}


@contextlib.contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Tell `listener`, and no other, of each such op in this thread, before the op runs."""
    outer = listeners.get(thread := get_ident())
    try:
        listeners[thread] = listener
        yield
    finally:
        listeners[thread] = outer
        if outer is None:
            del listeners[thread]


def report(test: np.ufunc, first: Any, second: Any = None) -> None:
    """Call this from an op. Its operands may be of any dtype, or numbers."""
    if listener := listeners.get(get_ident()):
        with listening(None):  # it may use such ops itself
            listener(test, first, second)


def constant_of(value: Any) -> float | None:
    """The number that an operand is or holds throughout, unless it has a gradient."""
    if hasattr(value, "_array") and node_of(value) is not None:
        return None
    values = np.unique(getattr(value, "_array", value))
    return float(values[0]) if len(values) == 1 else None
