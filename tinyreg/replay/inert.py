"""What code may use of other libraries and still be replayed: things without state or effects."""

import builtins
import collections
import contextlib
import functools
import types
from typing import Any

import numpy as np

_BUILTINS = """abs all any bool bytes callable complex dict divmod enumerate filter float format
frozenset getattr hasattr int isinstance issubclass iter len list map max min next object pow range
repr reversed round set setattr slice sorted str sum super tuple type vars zip"""
_VALUES = (
    *(getattr(builtins, name) for name in _BUILTINS.split()),
    *(Ellipsis, NotImplemented, types.SimpleNamespace, contextlib.nullcontext),
    *(collections.OrderedDict, collections.defaultdict, collections.deque),
    *(functools.partial, functools.reduce),
    # An array can only be made of numbers here, and turning it into a tensor prevents a replay.
    *(np.ndarray, np.array, np.asarray, np.arange, np.eye, np.full, np.ones, np.zeros),
    *(np.dtype, np.finfo, np.iinfo, np.isscalar),
)
_IDS = set(map(id, _VALUES))
# All their functions and classes are inert. An iterator from `itertools` is not.
_PURE_MODULES = {
    *("math", "cmath", "operator", "_operator", "itertools", "numbers", "typing"),
    *("abc", "collections.abc", "enum"),
}
# Each name that code takes from these is judged on its own.
MODULES = _PURE_MODULES | {"builtins", "collections", "contextlib", "functools", "numpy", "types"}
# Classes from these add no behaviour of their own to a subclass.
PASSIVE_BASES = {"abc", "collections.abc", "enum", "typing", "argparse", "types"}

# With these names, code can reach what no walk sees.
BACK_DOORS = {
    *("__globals__", "__builtins__", "__subclasses__", "__closure__", "__code__", "__self__"),
    *("__traceback__", "gi_frame", "data_ptr", "_version", "_array", "_node", "_grad"),
    *("_runner", "draw_seed"),
}

_ARRAY_FUNCTION = type(np.prod)


def is_inert(value: Any) -> bool:
    """Whether using this foreign value gives the same result each time, and changes nothing."""
    kind = type(value)
    if id(value) in _IDS or kind is slice or kind.__module__ in ("typing", "enum"):
        return True
    if kind is np.ufunc:  # `frompyfunc` makes one of any function, and names it "f (vectorized)"
        return value.__name__.isidentifier()
    if kind in (types.MethodDescriptorType, types.WrapperDescriptorType):
        return value.__objclass__ in (dict, list, tuple, str, int, float)
    if kind is _ARRAY_FUNCTION:
        return not value.__name__.startswith("save")
    if isinstance(value, type):
        return issubclass(value, BaseException | np.generic) or _is_pure(value)
    return kind in (types.FunctionType, types.BuiltinFunctionType) and _is_pure(value)


def _is_pure(value: Any) -> bool:
    defined_in = getattr(value, "__globals__", {}).get("__name__", value.__module__)
    return defined_in in _PURE_MODULES
