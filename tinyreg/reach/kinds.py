"""Sorts values and classes by how a walk must treat them."""

import argparse
import collections
import enum
import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from tinyreg.reach.origin import is_ours, is_users

SCALARS: set[type] = {bool, int, float, complex, str, bytes, type(None)}
LEAVES: tuple[type, ...] = (*SCALARS, np.generic, np.dtype, range, enum.Enum)
CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)

Answer = TypeVar("Answer")

_NAMESPACES = (SimpleNamespace, argparse.Namespace)
# Python writes these members of a class itself, and each version writes them differently.
_GENERATED = {
    *vars(collections.namedtuple("Sample", "")),
    *("__annotate__", "__annotate_func__", "__subclasshook__", "_abc_impl"),
}


def _remembered(question: Callable[[type], Answer]) -> Callable[[type], Answer]:
    return functools.lru_cache(1024)(question)


def is_flat(container: Any) -> bool:
    """Whether this is a set or a long container of numbers and text alone: one value, in effect."""
    if len(container) <= 8 and not isinstance(container, set | frozenset):
        return False
    values = container.values() if isinstance(container, dict) else ()
    return all(issubclass(kind, LEAVES) for kind in {*map(type, container), *map(type, values)})


def is_bulk(container: Any) -> bool:
    """Whether these are many rows of numbers and text, which are quicker to read as one value."""
    return len(container) > 1000 and _is_plain(container, depth=3)


def _is_plain(container: Any, depth: int) -> bool:
    parts = [*container, *container.values()] if isinstance(container, dict) else container
    inner = set(map(type, parts)) - SCALARS
    if not inner:
        return True
    if depth == 0 or not inner <= {list, tuple, dict}:
        return False
    return all(_is_plain(part, depth - 1) for part in parts if type(part) in inner)


@_remembered
def is_record(kind: type) -> bool:
    """Whether only the user's own code knows the attributes of such an object."""
    return kind in _NAMESPACES or (kind is not object and all(map(is_users, kind.__mro__[:-1])))


@_remembered
def is_foreign(kind: type) -> bool:
    """Whether another library decides what such an object holds."""
    bases = [base for base in kind.__mro__[:-1] if not (is_ours(base) or is_users(base))]
    stateless = all(base.__module__ in ("abc", "typing", "collections.abc") for base in bases)
    return not (stateless or issubclass(kind, _NAMESPACES) or hasattr(kind, "_reached"))


@_remembered
def slots(kind: type) -> list[str]:
    """The attributes that such an object keeps outside its `__dict__`. tinyreg's are caches."""
    if hasattr(kind, "_reached") or issubclass(kind, CONTAINERS):
        return []
    members = (pair for base in kind.__mro__ if not is_ours(base) for pair in vars(base).items())
    return [k for k, v in members if type(v) is MemberDescriptorType and not k.startswith("__")]


@functools.cache
def namespaces(kind: type) -> list[Any]:
    """One of tinyreg's classes, and the packages through which its file calls functions."""
    modules = (m for m in vars(sys.modules[kind.__module__]).values() if type(m) is ModuleType)
    return [kind, *(module for module in modules if is_ours(module) and "__path__" in vars(module))]


def is_written(name: str, member: Any) -> bool:
    """Whether a member of a user's class is their own work."""
    if name in _GENERATED or type(member) is MemberDescriptorType:
        return False
    if not name.startswith("__"):
        return type(member).__name__ != "_tuplegetter"
    code = getattr(member, "__code__", None)
    return callable(member) and not (code and code.co_qualname.startswith("__create_fn__"))


def is_fixed(function: FunctionType) -> bool:
    """Whether a library's function is a fixed part of it, and was not made for the user."""
    owner: Any = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        owner = getattr(owner, name, None)
    return owner is function and not is_users(inspect.unwrap(function))
