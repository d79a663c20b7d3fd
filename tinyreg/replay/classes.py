"""Sorts the members of a class by when they can take part in a call."""

import argparse
import dataclasses
import enum
import functools
import inspect
from types import CodeType, MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

from tinyreg import tape
from tinyreg.reach import kinds
from tinyreg.reach.comparison import class_version
from tinyreg.reach.kinds import CONTAINERS
from tinyreg.reach.origin import is_ours, is_patch, is_users, patches
from tinyreg.reach.walk import Parts
from tinyreg.replay.inert import PASSIVE_BASES

__all__ = ["is_patch", "patches"]

DESCRIPTORS = (functools.partial, functools.partialmethod, functools.cached_property)
DESCRIPTORS += (property, staticmethod, classmethod)  # type: ignore[assignment]
CONSTRUCTORS = {"__init__", "__new__", "__post_init__", "__del__"}
# Python calls most special methods without their names. These it does not call in a computation.
_IDLE = CONSTRUCTORS | {
    *("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__copy__", "__deepcopy__"),
    *("__repr__", "__str__", "__dir__", "__init_subclass__", "__class_getitem__", "__set_name__"),
}
_IMPLIED = {"keys", "_missing_"}  # by `**`, and by calling an enum
_LISTS_ITEMS = {"__iter__", "__len__", "keys", "items"}
_RECORDS = (SimpleNamespace, argparse.Namespace)


class Description(NamedTuple):
    is_foreign: bool
    is_record: bool  # whether `==` and `repr` read all its attributes
    always: Parts  # special methods, overrides of tinyreg's methods, and patches of those
    if_named: list[dict[str, Any]]  # the other members of each class that tinyreg did not write
    constructors: Parts
    functions: list[tuple[dict[str, Any], str]]  # what tinyreg's methods call, as in `F.linear`
    slots: list[str]
    our_names: set[str]  # those that tinyreg's base classes define
    reads_only_members: bool
    restricts: bool  # whether it has `_read_in_steps`
    skips: bool  # whether it has `_unread_in_steps`


def describe(kind: type) -> Description:
    return _describe(kind, class_version(kind) or object())


@functools.lru_cache(256)
def _describe(kind: type, version: object) -> Description:
    ours = [base for base in kind.__mro__ if is_ours(base)]
    others = [base for base in kind.__mro__ if not (base in ours or _is_passive(base))]
    plain = kind in _RECORDS or (issubclass(kind, CONTAINERS) and not others)
    is_foreign = not (ours or plain or any(map(is_users, others)))
    if issubclass(kind, CONTAINERS):  # comparing its items would run the user's code
        is_foreign |= any(vars(base).keys() & _LISTS_ITEMS for base in others)
    our_names = {name for base in ours for name in vars(base)}
    unread = getattr(kind, "_unread_in_steps", ()) if ours else ()
    implied = _IMPLIED | our_names.difference(unread if isinstance(unread, tuple) else ())
    for base in filter(_is_passive, kind.__mro__):  # its mixin methods call the abstract ones
        implied.update(vars(base).get("__abstractmethods__", ()))

    always: Parts = [pair for base in ours for pair in patches(base).items()]
    constructors: Parts = []
    if_named = [data for base in ours if (data := _public_data(base))]
    for base in others if not is_foreign else ():
        members = {k: v for k, v in vars(base).items() if kinds.is_written(k, v)}
        for name in members.keys() - _IDLE:
            if name.startswith("__") or name in implied:
                always.append((name, members.pop(name)))
        if is_users(shown := vars(base).get("__repr__", repr)) and "_fields" not in vars(base):
            members["__repr__"] = shown
        if_named.append(members)
        if not (issubclass(base, enum.Enum) or "_fields" in vars(base)):
            written = members | {"__new__": vars(base).get("__new__")}
            constructors += ((name, written.get(name)) for name in CONSTRUCTORS)
    if dataclasses.is_dataclass(kind) and not is_ours(kind):
        factories = ((field.name, field.default_factory) for field in dataclasses.fields(kind))
        constructors += (pair for pair in factories if pair[1] is not dataclasses.MISSING)
    if not _is_passive(type(kind)) and type(kind) is not type:
        always.append(("metaclass", type(kind)))
    slots = [k for b in others for k, v in vars(b).items() if type(v) is MemberDescriptorType]
    return Description(
        is_foreign,
        issubclass(kind, _RECORDS) or dataclasses.is_dataclass(kind),
        sorted(always, key=lambda pair: pair[0]),
        if_named,
        constructors,
        [pair for base in ours for pair in _functions_called(base)],
        slots,
        our_names,
        bool(ours) and vars(ours[0]).get("_reads_only_members", False),
        "_read_in_steps" in our_names,
        "_unread_in_steps" in our_names,
    )


def _is_passive(base: type) -> bool:
    """Whether a base class adds no behaviour that the walk must look at."""
    if base.__module__ == "collections":
        return base.__name__ in ("OrderedDict", "defaultdict", "deque")
    return base in (object, *CONTAINERS, *kinds.SCALARS) or base.__module__ in PASSIVE_BASES


def _public_data(kind: type) -> dict[str, Any]:
    """The members that are no code. A user may have put some into one of tinyreg's classes."""
    public = ((k, v) for k, v in vars(kind).items() if k[0] != "_" and type(v) not in kinds.SCALARS)
    return {
        k: v for k, v in public if not (callable(v) or is_ours(v) or hasattr(type(v), "__get__"))
    }


@functools.cache
def _functions_called(kind: type) -> list[tuple[Any, str]]:
    methods = (inspect.unwrap(m) for name, m in vars(kind).items() if name not in _IDLE)
    names = {name for m in methods if hasattr(m, "__code__") for name in _names(m.__code__)}
    packages = (vars(space) for space in kinds.namespaces(kind)[1:] if space is not tape)
    return [(table, name) for table in packages for name in sorted(names & table.keys())]


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for part in inner for name in _names(part))]
