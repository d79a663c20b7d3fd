"""Nests: tuples, lists and dicts of arrays, to any depth. Anything else is a nest of one leaf."""

import functools
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MethodType
from typing import Any

Path = tuple[Any, ...]  # the keys and positions that lead to a leaf


def is_nest(value: Any) -> bool:
    return _is_container(type(value))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)  # the test for a `Mapping` is slow
def _is_container(kind: type) -> bool:
    is_packed_sequence = hasattr(kind, "batch_sizes")  # a tuple, but one value
    return issubclass(kind, tuple | list | Mapping) and not (
        is_packed_sequence or hasattr(kind, "ndim")
    )


def named_leaves(nest: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if not is_nest(nest):
        yield path, nest
        return
    for key in _keys(nest):
        yield from named_leaves(nest[key], (*path, key))


def leaves(nest: Any) -> list[Any]:
    return [leaf for _, leaf in named_leaves(nest)] if is_nest(nest) else [nest]


def map_leaves(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Call a function on the matching leaves of several nests, and nest the results alike."""
    if not is_nest(first):
        return function(first, *others)
    if any(len(other) != len(first) for other in others):
        raise ValueError(f"the parts do not match: {[layout(nest) for nest in (first, *others)]}")
    rows = ([nest[key] for nest in (first, *others)] for key in _keys(first))
    return _like(first, [map_leaves(function, *parts) for parts in rows])


def rebuild(like: Any, new_leaves: Iterable[Any]) -> Any:
    """The reverse of `leaves`. It takes only as many leaves from an iterator as it needs."""
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), like)


def layout(nest: Any) -> Any:
    """The nest without its data, to compare with another or to `rebuild` from."""
    return map_leaves(lambda _: ..., nest)


def map_named(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """As `map_leaves`, with each leaf's path as the first argument."""
    if not is_nest(first):
        return function((), first, *others)
    paths = (path for path, _ in named_leaves(first))
    return map_leaves(lambda *parts: function(next(paths), *parts), first, *others)


def call(model: Callable[..., Any], inputs: Any) -> Any:
    """`model(x)`, `model(*inputs)` or `model(**inputs)`.

    A model of one argument gets the nest whole, unless that argument is the nest's only part.
    """
    if not is_nest(inputs):
        return model(inputs)
    names, _, most = arguments(model)
    if most != 1 or tuple(_keys(inputs)) in ((0,), names):
        return model(**inputs) if isinstance(inputs, Mapping) else model(*inputs)
    try:
        return model(inputs)
    except Exception as error:
        error.add_note(
            f"{type(model).__name__} takes one argument, so it got the inputs "
            f"{list(_keys(inputs))} as one {type(inputs).__name__}."
        )
        raise


def arguments(model: Any) -> tuple[tuple[str, ...], int, float]:
    """The names of a model's arguments, and how many it takes at least and at most."""
    forward = getattr(model, "forward", model)
    if isinstance(forward, MethodType):
        return _arguments(forward.__func__, True)
    return _arguments.__wrapped__(forward, False)  # a cache would keep what it refers to alive


@functools.lru_cache(maxsize=64)
def _arguments(function: Callable[..., Any], bound: bool) -> tuple[tuple[str, ...], int, float]:
    try:
        given = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # a compiled function may have no signature
        return (), 0, math.inf
    named = [p for p in given if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    most, named = len(named) - bound if named == given else math.inf, named[bound:]
    return tuple(p.name for p in named), sum(p.default is p.empty for p in named), most


def part_name(noun: str, path: Path) -> str:
    """Such as "input 'mask'", "target 1" or "input 'text'[0]"."""
    return f"{noun} {path[0]!r}" + "".join(f"[{key!r}]" for key in path[1:]) if path else noun


def map_data(
    function: Callable[[Path, Any], Any], data: Any, rows: int | None = None, path: Path = ()
) -> Any:
    """Call `function(path, table)` on each table of a user's data. Gives tuples and dicts.

    Unlike in `map_leaves`, a list or tuple of rows is one table here. See `has_parts`.
    """
    if not has_parts(data, rows):
        return function(path, data)
    parts = [map_data(function, data[key], rows, (*path, key)) for key in _keys(data)]
    return tuple(parts) if isinstance(data, list) else _like(data, parts)


class Parts(tuple[Any, ...]):
    """A tuple that is known to hold tables, so it is never taken for rows or for a batch."""


def marked(nest: Any) -> Any:
    """Converted data, in a form that reads the same when it is converted again."""
    return Parts(nest) if type(nest) is tuple else nest


def has_parts(data: Any, rows: int | None = None) -> bool:
    """Whether a user's data is several tables, and not the rows of one.

    A dict is. A sequence of arrays is judged by the number of `rows` that it should have. If that
    is unknown or fits both readings, a tuple holds tables and a list holds rows.
    """
    if not is_nest(data) or not data:
        return False
    if isinstance(data, Mapping | Parts):
        return True
    if rows is not None and (len(data) == rows) != (count_rows(data[0]) == rows):
        return len(data) != rows
    return isinstance(data, tuple) and any(getattr(x, "ndim", 0) or has_parts(x) for x in data)


def count_rows(data: Any) -> int | None:
    """The length of the first table in a user's data, or None if it has no length."""
    if has_parts(data):
        return count_rows(data[next(iter(_keys(data)))])
    shape = getattr(data, "shape", (len(data),) if is_nest(data) else ())
    return shape[0] if shape else None


def _keys(nest: Any) -> Iterable[Any]:
    return range(len(nest)) if isinstance(nest, tuple | list) else nest.keys()


def _like(nest: Any, parts: list[Any]) -> Any:
    if isinstance(nest, list):
        return parts
    if isinstance(nest, tuple):
        return type(nest)(*parts) if hasattr(nest, "_fields") else tuple(parts)
    return dict(zip(nest, parts, strict=True))
