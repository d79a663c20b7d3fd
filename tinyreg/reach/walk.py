"""The walk from some objects to everything that their code can read.

| From | It follows |
|---|---|
| a function | the globals and modules that it names, its closure and its defaults |
| an object | its attributes, and the members of its classes |
| a container, partial or method | its parts |

It stays out of the code of tinyreg and other libraries, except where a user has patched tinyreg.
A class of tinyreg's that keeps more or less than its attributes says so with `_reached()`.
"""

import collections
import contextlib
import enum
import functools
import importlib.util
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from types import (
    BuiltinFunctionType,
    FunctionType,
    GeneratorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from tinyreg.reach import bytecode, kinds
from tinyreg.reach.kinds import CONTAINERS, LEAVES, SCALARS
from tinyreg.reach.origin import is_ours, is_users, patches

Parts = list[tuple[Any, Any]]  # each with its name or position
Skip = Callable[[Any], Iterable[str]]

WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    BuiltinFunctionType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_CONTENTS = {*SCALARS, np.ndarray}
_UNSHARED = (tuple, frozenset, MethodType, *LEAVES)  # whether equal ones are one object is chance
# Code that uses one of these may read attributes that it does not name.
_READS_ALL = {"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter", "eval"}


def skip_nothing(value: Any) -> Iterable[str]:
    return ()


class Step(NamedTuple):
    """A value, and the way to it. `earlier` is the step that reached it first, if this is not."""

    key: Any
    value: Any
    parent: "Step | None"
    earlier: "Step | None" = None

    @property
    def name(self) -> str:
        """Its dotted path from the root."""
        keys, step = [self.key], self
        while step.parent is not None:
            step = step.parent
            keys.append(step.key)
        return ".".join(map(str, reversed(keys)))

    def detached(self) -> "Step":
        """A step of the same name that keeps nothing alive."""
        return Step(self.name, None, None)


class Walk:
    """Iterates over all that `roots` can reach, one root after another and nearest first.

    contents: whether to yield numbers, text and arrays, and to open other libraries' objects.
    skip: given an object or a dict, the attributes or keys to leave out.
    """

    def __init__(
        self,
        roots: Mapping[str, Any],
        contents: bool = True,
        skip: Skip = skip_nothing,
    ) -> None:
        self.roots, self.contents, self.skip = roots, contents, skip

    def __iter__(self) -> Iterator[Step]:
        self._namespaces: set[Any] = set()  # tinyreg's classes and modules
        self.words: set[str] = set()  # all that the user's code names
        self._unnamed: list[tuple[Any, Step]] = []  # each counts once some code uses its name
        roots = [Step(name, value, None) for name, value in self.roots.items()]
        seen = {id(root.value): root for root in reversed(roots)}
        for root in roots:
            queue = collections.deque([root])
            while queue:
                step = queue.popleft()
                shared = not isinstance(step.value, _UNSHARED)
                if shared and (earlier := seen.setdefault(id(step.value), step)) is not step:
                    yield step._replace(earlier=earlier)
                else:
                    yield step
                    queue += self._steps_from(step)
                if not queue:
                    queue += self._now_named()

    def _steps_from(self, step: Step) -> list[Step]:
        value = step.value
        if isinstance(value, LEAVES):
            return []
        left_out = () if self.contents else _CONTENTS
        parts = self._parts(value)
        steps = [Step(key, part, step, None) for key, part in parts if type(part) not in left_out]
        if not (self.contents or isinstance(value, ModuleType)):
            return steps
        names = [_name_to_wait_for(value, part) for part in steps]
        self._unnamed += [pair for pair in zip(names, steps, strict=True) if pair[0]]
        return [part for name, part in zip(names, steps, strict=True) if not name]

    def _now_named(self) -> list[Step]:
        dynamic = not self.words.isdisjoint(_READS_ALL)
        waiting, self._unnamed, named = self._unnamed, [], []
        for name, step in waiting:
            in_module = step.parent and isinstance(step.parent.value, ModuleType)
            if name in self.words or (dynamic and not in_module):
                named.append(step)
            else:
                self._unnamed.append((name, step))
        return named

    def _parts(self, value: Any) -> Parts:
        kind = type(value)
        if kind in CONTAINERS:
            return self._items(value)
        if kind is np.ndarray or kind is np.memmap:
            return list(enumerate(value.flat)) if value.dtype.hasobject else []
        if kind is FunctionType:
            return self._function(value)
        if kind in WRAPPERS:
            return [(name.strip("_"), getattr(value, name)) for name in WRAPPERS[kind]]
        if kind is weakref.ref:
            return [("referent", value())]
        if kind is GeneratorType:
            frame = value.gi_frame
            return (
                [*self._globals(frame.f_code, frame.f_globals), *frame.f_locals.items()]
                if frame
                else []
            )
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return self._class(value)
        return self._object(value)

    def _items(self, container: Any) -> Parts:
        is_dict = isinstance(container, dict)
        if is_dict and (skipped := set(self.skip(container))):
            return [pair for pair in container.items() if pair[0] not in skipped]
        if kinds.is_flat(container) or (self.contents and kinds.is_bulk(container)):
            return []
        if not is_dict:
            ordered = not isinstance(container, set | frozenset)
            return list(enumerate(container if ordered else sorted(container, key=_set_order)))
        if all(type(key) is str for key in container):
            return list(container.items())
        if all(type(key) is int and callable(item) for key, item in container.items()):
            return list(enumerate(container.values()))  # hooks, whose keys are serial numbers
        return list(enumerate(container.items()))

    def _function(self, function: FunctionType) -> Parts:
        users = is_users(function)
        if not users and kinds.is_fixed(function):
            return []
        named = self._globals(function.__code__, function.__globals__) if users else []
        return self._bound(function) + named

    def _bound(self, function: FunctionType) -> Parts:
        found = [("defaults", function.__defaults__), ("keywords", function.__kwdefaults__)]
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):  # noqa: B905
            with contextlib.suppress(ValueError):  # the variable has no value yet
                found.append((name, cell.cell_contents))
        return [pair for pair in (*found, *vars(function).items()) if pair[1] is not None]

    def _globals(self, code: Any, scope: dict[str, Any]) -> Parts:
        reading = bytecode.read(code)
        self.words |= reading.words
        found = [(name, scope[name]) for name in reading.globals if name in scope]
        for name, level in reading.imports if self.contents else ():
            with contextlib.suppress(Exception):  # the function's own import will report it
                name = importlib.util.resolve_name("." * level + name, scope.get("__package__"))
                found += _users_module(name)
        return found

    def _module(self, module: ModuleType) -> Parts:
        if is_ours(module):
            packages = [m for name, m in list(sys.modules.items()) if _is_within(name, m, module)]
            return [pair for package in packages for pair in patches(package).items()]
        if not is_users(module):
            return []
        return [pair for pair in vars(module).items() if not pair[0].startswith("__")]

    def _class(self, kind: type) -> Parts:
        if not is_users(kind):
            return self._bases(kind.__mro__)
        if issubclass(kind, enum.Enum):
            return list(enumerate(kind))
        members = sorted(pair for pair in vars(kind).items() if kinds.is_written(*pair))
        return members + self._bases(kind.__mro__[1:])

    def _bases(self, classes: tuple[type, ...]) -> Parts:
        """Those that the user wrote, and any patches of those that tinyreg wrote."""
        found: Parts = []
        for kind in classes:
            if kind in self._namespaces or kind is object:
                continue
            if is_ours(kind):
                for space in kinds.namespaces(kind):
                    if space not in self._namespaces:
                        self._namespaces.add(space)
                        found += [(f"{space.__name__}.{k}", v) for k, v in patches(space).items()]
            elif is_users(kind):
                found.append((kind.__name__, kind))
        return found

    def _object(self, value: Any) -> Parts:
        kind = type(value)
        classes, slots, foreign = (
            self._bases(kind.__mro__),
            kinds.slots(kind),
            kinds.is_foreign(kind),
        )
        if foreign and self.contents and not isinstance(value, CONTAINERS):
            return classes + _pickled_parts(value)
        if foreign and not isinstance(value, (*CONTAINERS, functools.partial)) and not classes:
            return []
        custom, skipped = getattr(kind, "_reached", None), set(self.skip(value))
        attributes = custom(value) if custom else getattr(value, "__dict__", {})
        attributes = attributes | {name: getattr(value, name, None) for name in slots}
        items = self._items(value) if isinstance(value, CONTAINERS) else []
        return [*items, *(pair for pair in attributes.items() if pair[0] not in skipped), *classes]


def _name_to_wait_for(owner: Any, part: Step) -> Any:
    """The name that code must use for this part to count, or None if it always counts.

    Modules and configurations hold much that training never reads, such as the number of epochs.
    """
    if type(owner) is dict:
        return part.key if "epoch" in str(part.key).lower() else None
    if isinstance(owner, ModuleType):
        return part.key
    if not kinds.is_record(owner if isinstance(owner, type) else type(owner)):
        return None
    if part.key == "__init__":  # it runs only if the class is called
        return owner.__name__
    return None if callable(part.value) else part.key


def _pickled_parts(value: Any) -> Parts:
    """What another library's object would be rebuilt from. Numba would add a random name."""
    if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
        return [("function", value.py_func), ("options", getattr(value, "targetoptions", None))]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # a lock or an open file, say
        if issubclass(type(value), Mapping | MappingView):
            return [("items", list(value.items() if isinstance(value, Mapping) else value))]
        return list(getattr(value, "__dict__", {}).items())
    if isinstance(reduced, str):  # a name, as of a function behind functools.cache
        return [("name", reduced), ("wrapped", getattr(value, "__wrapped__", None))]
    return list(enumerate(list(p) if isinstance(p, Iterator) else p for p in reduced[1:]))


def _is_within(name: str, module: Any, package: ModuleType) -> bool:
    return f"{name}.".startswith(f"{package.__name__}.") and "__path__" in vars(module)


def _users_module(name: str) -> Parts:
    """A module that a function imports, if it is the user's. No library is loaded to find out."""
    top = name.partition(".")[0]
    package = sys.modules.get(top) or importlib.util.module_from_spec(importlib.util.find_spec(top))  # type: ignore[arg-type]
    if not is_users(package):
        return []
    return [(part, importlib.import_module(part)) for part in dict.fromkeys((top, name))]


def _set_order(item: Any) -> str:
    """A set's own order differs between processes."""
    return repr(item) if isinstance(item, (tuple, *LEAVES)) else getattr(item, "__qualname__", "")
