"""Tells tinyreg's code from its users', and both from that of other libraries."""

import functools
import sys
import sysconfig
from collections.abc import Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("purelib", "platlib"))
_WRAPPED = ("__wrapped__", "__func__", "func", "fget")  # where wrappers keep their function


def is_ours(value: object) -> bool:
    """Whether tinyreg defined this function, class or module, or else this object's class."""
    if isinstance(value, (FunctionType, MethodType, ModuleType, type)):
        return _package(value) == "tinyreg"
    return str(type(value).__module__).partition(".")[0] == "tinyreg"


def is_users(value: object) -> bool:
    """Like `is_ours`, for the user. An installed module that builds on tinyreg is theirs too."""
    if (package := _package(value)) == "tinyreg" or package in sys.stdlib_module_names:
        return False
    scope = _scope(value)
    return not str(scope.get("__file__")).startswith(_INSTALLED) or _uses_tinyreg(scope["__name__"])


def patches(namespace: type | ModuleType) -> dict[str, Any]:
    """The code that someone else has put into one of tinyreg's classes or modules."""
    members = list(vars(namespace).values())
    known = _patches.get(namespace)
    if known is None or not _same_members(known[0], members):
        found = {name: member for name, member in vars(namespace).items() if is_patch(member)}
        known = _patches[namespace] = members, found
    return known[1]


_patches: dict[Any, tuple[list[Any], dict[str, Any]]] = {}


def _same_members(old: list[Any], new: list[Any]) -> bool:
    """Compare the members of a namespace. `==` is quickest where they are the same objects."""
    try:
        return old == new
    except (RuntimeError, ValueError):  # an array took another's place
        return False


def is_patch(member: Any) -> bool:
    if isinstance(member, type | ModuleType):
        return False
    theirs = _package(member) not in ("tinyreg", *sys.stdlib_module_names)
    if callable(member) and (theirs or _package(member) == "unittest"):  # a mock, that is
        return True
    inner = (getattr(member, name, None) for name in _WRAPPED)
    return any(is_patch(function) for function in inner if function is not None)


def _scope(value: object) -> Mapping[str, Any]:
    """The globals of the place where something was defined."""
    if type(value) is MethodType:
        return _scope(value.__func__)
    if type(value) is FunctionType:
        return value.__globals__  # not `__module__`, which functools.wraps copies
    if isinstance(value, ModuleType):
        return vars(value)
    name = str((value if isinstance(value, type) else type(value)).__module__)
    return getattr(sys.modules.get(name), "__dict__", {"__name__": name})


def _package(value: object) -> str:
    return str(_scope(value).get("__name__")).partition(".")[0]


@functools.cache
def _uses_tinyreg(module: str) -> bool:
    return any(map(is_ours, list(getattr(sys.modules.get(module), "__dict__", {}).values())))
