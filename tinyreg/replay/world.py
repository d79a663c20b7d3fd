"""A call's world: all that its Python can read, and whether all of that is known to be inert.

The user's code reaches an attribute, a method or a global only if some of that code names it, so
a model's `plot` method or its logger does not count. tinyreg's own code is not read. All attributes
of its objects count, unless their class says otherwise:

| Class attribute | Means |
|---|---|
| `_unread_in_steps` | these names count only if the user's code names them |
| `_read_in_steps` | nothing but these attributes count. On a function: the tables that it reads |
| `_reads_only_members` | of a user's subclass, tinyreg reads its own names and `_member_names()` |
"""

import collections
import enum
import functools
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any, cast

from tinyreg.autograd import graph
from tinyreg.autograd.graph import tensor_types
from tinyreg.jit.compiler import Kernel
from tinyreg.ops.base import dtypes
from tinyreg.ops.random import streams
from tinyreg.reach import bytecode, kinds
from tinyreg.reach.kinds import CONTAINERS, LEAVES, SCALARS
from tinyreg.reach.origin import is_ours, is_users
from tinyreg.reach.snapshot import Place
from tinyreg.reach.walk import WRAPPERS, Parts, Skip, Step, Walk, skip_nothing
from tinyreg.replay import classes, inert, naming
from tinyreg.replay.exposure import Exposure
from tinyreg.tape import thread_pool

MOST_ITEMS = 2000  # comparing a longer container before each call could cost more than it saves

# What tinyreg's functions read apart from their arguments.
_SETTINGS = [
    Place("attribute", streams.current, "generator", None),
    Place("entry", vars(dtypes), "_default", None),
    Place("entry", vars(thread_pool), "_count", None),
]
_CONSTANT = (*LEAVES, Kernel, streams.Generator, dtypes.dtype, dtypes.device)
_CHANGES_UNSEEN = "is the state of a running recipe, which changes unseen"
_READERS = set(map(id, naming.READERS))
# With these, it matters if any attribute of a module becomes a layer or a parameter.
_LISTS_MEMBERS = {
    f"{prefix}{name}"
    for prefix in ("", "named_", "_")
    for name in ("children", "modules", "parameters", "buffers")
}


class Computed:
    """A root that stands for the items which a function gives each time."""

    def __init__(self, fetch: Callable[[], Iterable[Any]]) -> None:
        self.fetch = fetch


class World(Walk):
    """Walks from `roots` at once. `skip` names more that counts only if the user's code names it.

    obstacle: why the world is not closed, or None if it is.
    places: where a change could make the same call do something else.
    """

    def __init__(self, roots: Mapping[str, Any], skip: Skip = skip_nothing) -> None:
        super().__init__(roots, contents=False, skip=skip)
        self.places: list[Place] = [*_SETTINGS]
        self.tensors: list[Any] = []
        self.has_users_code = False
        self._problems: list[tuple[Step, str | None]] = []
        self._classes: set[type] = set()
        self._carriers: set[int] = set()  # tinyreg's objects, which may just pass things on
        self._restricted: set[int] = set()  # those of which only `_read_in_steps` counts
        # Tables whose entries count once they are named, each with the names that are settled.
        self._waiting: list[tuple[Step, Mapping[Any, Any], set[str]]] = []
        self._unwatched: list[tuple[Any, set[str]]] = []
        self._reads_all = self._makes_text = False
        self._prefixes: tuple[str, ...] = ()  # of names that the code computes
        self._records: collections.Counter[type] = collections.Counter()
        self._exposure = Exposure(roots)
        self.ids: set[int] = set()
        try:
            self._visit()
        except Exception as error:  # the walk may run a user's `__getattr__`
            self._refuse(f"raised {error!r} when it was inspected")
        for owner, names in self._unwatched:
            listed = hasattr(type(owner), "_reads_only_members") and self.words & _LISTS_MEMBERS
            names -= set(names) if listed else self._named(owner, names)
        self.obstacle = next(filter(None, (self._reason(*found) for found in self._problems)), None)

    def _visit(self) -> None:
        for step in self:
            self._step = step
            self.ids.add(id(step.value))
            self._exposure.note(step)
            if step.parent is None:  # an argument is known by its id, so it must stay alive
                self._watch("attribute", step.value, "__class__")
            if step.earlier and id(step.value) in self._restricted and not self._is_internal(step):
                self._refuse(_CHANGES_UNSEEN)

    def _named(self, owner: Any, names: Iterable[Any]) -> set[Any]:
        """Those of an object's attributes, or of a dict's keys, that the user's code may read."""
        if self._exposure.hides(owner):
            return set()
        kind = type(owner)
        compared = self._records[kind] + (id(kind) in self.ids) > 1
        shown = self._makes_text and kind in self._records
        if compared or shown or (kind is dict and "param_groups" in self.words):
            table = owner if kind is dict else vars(owner)
            plain = {name for name in names if _is_data(table.get(name))}
        else:
            plain = set()
        if self._reads_all and (kind is not ModuleType or is_users(owner)):
            return {name for name in names if name in self.words or not name.startswith("__")}
        return plain | {n for n in names if n in self.words or str(n).startswith(self._prefixes)}

    def _steps_from(self, step: Step) -> list[Step]:
        self._step = step
        parts = self._parts(step.value)
        return [Step(key, part, step, None) for key, part in parts if type(part) not in SCALARS]

    def _now_named(self) -> list[Step]:
        # A call computes with tensors even if its world holds none.
        steps = [Step(*part, self._step, None) for part in self._members(graph.tensor_type)]
        if not self.words.isdisjoint(("type", "__class__")):
            self.words |= classes.CONSTRUCTORS
        if self._makes_text:
            self.words |= naming.TEXT_METHODS
        for step, table, done in self._waiting:
            self._step, is_module = step, isinstance(step.value, ModuleType)
            if is_module and not (self._prefixes or self._reads_all):
                names = self.words & table.keys()  # quicker, as a module has many names
            else:
                names = self._named(step.value, table)
            if is_module and (self._reads_all or self._prefixes) and not is_users(step.value):
                names |= self._any_name_of(step.value, done)
            for name in sorted(names - done, key=str):
                if is_module:
                    self._watch("entry", table, name)
                if type(table.get(name)) not in SCALARS:
                    steps.append(Step(name, table[name], step, None))
            done |= names
        return steps

    def _any_name_of(self, module: ModuleType, done: set[str]) -> set[str]:
        """What counts of a library's module if names may be computed, as in `getattr(F, name)`."""
        if not self._reads_all:
            return set(self._prefixes)  # they may be absent as yet
        if not is_ours(module):
            if module.__name__ != "math":
                self._refuse(f"may take any name from {module.__name__}")
            return set()
        if "" not in done:
            done.add("")
            self._watch("dict", vars(module))
        return set(classes.patches(module))

    def _parts(self, value: Any) -> Parts:
        kind = type(value)
        if kind in tensor_types:
            return self._tensor(value)
        if kind in CONTAINERS:
            return self._items(value)
        if kind is FunctionType:
            return self._function(value)
        if isinstance(value, _CONSTANT) and not is_users(kind):
            return []
        if kind is ModuleType:
            return self._module(value)
        if kind is Computed:
            self._watch("computed", value.fetch)
            return list(enumerate(value.fetch()))
        if kind is MethodType or isinstance(value, classes.DESCRIPTORS):
            names = WRAPPERS.get(kind.__mro__[1] if is_ours(kind) else kind)
            return [(n.strip("_"), getattr(value, n)) for n in names] if names else self._refuse()
        return self._class(value) if isinstance(value, type) else self._object(value)

    def _tensor(self, tensor: Any) -> Parts:
        self.tensors.append(tensor)
        self._watch("attribute", tensor, "_array")
        self._watch("attribute", tensor, "_node")
        parts = self._members(type(tensor))
        if (node := tensor._node) is not None:
            self._watch("attribute", node, "hooks")
            parts.append(("hooks", node.hooks))
        if tensor._view is not None:  # it may be given a new node when it is next used
            parts.append(("base", tensor._view._parent))
            if node is not None:
                self._refuse("is a view of a tensor that requires gradients")
        return parts + self._attributes(vars(tensor), vars(tensor).keys())

    def _items(self, container: Any) -> Parts:
        if len(container) > MOST_ITEMS:
            return self._refuse()
        if isinstance(container, collections.OrderedDict | collections.deque):
            self._watch("computed", container.__iter__)  # their order is kept apart
        if isinstance(container, dict):
            keys = [(f"key {i}", key) for i, key in enumerate(container) if type(key) is not str]
            return keys + self._attributes(container, self.skip(container))
        if isinstance(container, list | set):
            self._watch("list" if isinstance(container, list) else "set", container)
        return list(enumerate(container))

    def _attributes(self, table: dict[Any, Any], if_named: Iterable[str]) -> Parts:
        if not (waiting := {name: table[name] for name in if_named if name in table}):
            self._watch("dict", table)
            return list(table.items())
        self._unwatched.append((self._step.value, unwatched := set(waiting)))
        self._watch("dict", table, unwatched)
        self._waiting.append((self._step, waiting, set()))
        return [pair for pair in table.items() if pair[0] not in waiting]

    def _function(self, function: FunctionType) -> Parts:
        if is_ours(function):
            self._carriers.add(id(function))
            if kinds.is_fixed(function):
                return list(vars(function).get("_read_in_steps", {}).items())
            return self._bound(function)
        if not is_users(function):
            return self._foreign(function)
        self.has_users_code = True
        reading, scope = bytecode.read(function.__code__), function.__globals__
        prefixes, makes_text, matches_classes = naming.read(function.__code__)
        self.words |= reading.words
        self._prefixes += tuple(prefixes or ())
        if makes_text:
            self._makes_text = True
            self.words.update(*map(naming.FIELDS.findall, reading.words))
        self._reads_all |= matches_classes or not naming.READS_ALL.isdisjoint(reading.words)
        for problem, line in reading.obstacles:
            self._refuse(f"{problem} ({function.__code__.co_filename}, line {line})")
        for word in sorted(reading.words & inert.BACK_DOORS):
            self._refuse(f"uses {word} ({function.__code__.co_filename})")
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self._watch("attribute", function, name)
        self._watch("dict", vars(function))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):  # noqa: B905
            self.places.append(Place("attribute", cell, "cell_contents", Step(name, None, None)))
        parts = self._bound(function)
        builtins = cast(Any, function).__builtins__  # mypy knows it only with a cold cache
        for name in (*reading.globals, *reading.assigned):
            self.places.append(Place("entry", scope, name, None))
            if name not in scope:
                self.places.append(Place("entry", builtins, name, None))
            value = scope.get(name, builtins.get(name))
            is_lookup = name in ("getattr", "hasattr") and (value is getattr or value is hasattr)
            if name in reading.globals and not (is_lookup and prefixes is not None):
                parts.append((name, value))
        return parts

    def _module(self, module: ModuleType) -> Parts:
        if is_users(module):
            self._unwatched.append((module, unnamed := set(vars(module))))
            self._watch("dict", vars(module), unnamed)
        elif not (is_ours(module) or module.__name__ in inert.MODULES):
            return self._refuse()
        self._waiting.append((self._step, vars(module), set()))
        return [("__getattr__", vars(module).get("__getattr__"))] if is_users(module) else []

    def _class(self, kind: type) -> Parts:
        """A class that code holds as a value, and so may call."""
        about = classes.describe(kind)
        if about.is_foreign:
            return self._foreign(kind)
        return self._members(kind) + about.constructors

    def _members(self, kind: type) -> Parts:
        if kind in self._classes:
            return []
        self._classes.add(kind)
        about = classes.describe(kind)
        self._watch("class", kind)
        parts = list(about.always)
        self.has_users_code |= bool(about.if_named) and not is_ours(kind)
        for table, name in about.functions:
            self._watch("entry", table, name)
            if classes.is_patch(table[name]):
                parts.append((name, table[name]))
        self._waiting += ((self._step, table, set()) for table in about.if_named)
        return parts

    def _object(self, value: Any) -> Parts:
        kind = type(value)
        about = classes.describe(kind)
        if about.is_foreign:
            return self._foreign(value)
        self._watch("attribute", value, "__class__")
        parts = self._members(kind)
        if isinstance(value, CONTAINERS):
            parts += self._items(value)
        if isinstance(value, collections.defaultdict):
            self._watch("attribute", value, "default_factory")
            parts.append(("default_factory", value.default_factory))
        for name in about.slots:
            self._watch("attribute", value, name)
            parts.append((name, getattr(value, name, None)))
        if not kind.__dictoffset__:
            return parts
        self._watch("attribute", value, "__dict__")
        table = vars(value)
        if isinstance(value, enum.Enum):  # `value` and `name` stand for private attributes
            return parts + self._attributes(table, ("__objclass__",))
        if not about.our_names:
            if self._step.key == "optimizer" and self._step.parent is None:
                self.words |= {"step", "zero_grad", "step_size"}  # tinyreg calls them
            if about.is_record:
                self._records[kind] += 1
            return parts + self._attributes(table, [k for k in table if not callable(table[k])])
        self._carriers.add(id(value))
        if (only := getattr(value, "_read_in_steps") if about.restricts else None) is not None:  # noqa: B009
            self._restricted.add(id(value))
            if not self._is_internal(self._step):
                self._refuse(_CHANGES_UNSEEN)
            for name in only:
                self._watch("entry", table, name)
            return parts + [(name, table[name]) for name in only]
        if_named = [*self.skip(value), *(value._unread_in_steps if about.skips else ())]
        if about.reads_only_members:
            if_named += table.keys() - about.our_names - value._member_names()
        return parts + self._attributes(table, if_named)

    def _is_internal(self, step: Step) -> bool:
        """Whether only tinyreg's own code can take this step."""
        key, owner = _holder(step)
        if type(owner) is MethodType:
            return is_ours(owner) and owner.__name__.startswith("_")
        if isinstance(owner, functools.partial):
            return is_ours(owner.func)
        return not key.startswith("argument") if owner is None else id(owner) in self._carriers

    def _foreign(self, value: Any) -> Parts:
        self._reads_all |= id(value) in _READERS
        return [] if inert.is_inert(value) else self._refuse()

    def _watch(self, kind: Any, owner: Any, key: Any = None) -> None:
        self.places.append(Place(kind, owner, key, self._step))

    def _refuse(self, problem: str | None = None) -> Parts:
        self._problems.append((self._step, problem))
        return []

    def _reason(self, step: Step, problem: str | None) -> str | None:
        if problem:
            return f"{step.name} {problem}"
        value, (key, owner) = step.value, _holder(step)
        if id(owner) in self._carriers and not (callable(value) or isinstance(value, CONTAINERS)):
            is_open = not is_ours(owner) or hasattr(type(owner), "_reads_only_members")
            if key not in self.words and not (is_open and self._named(owner, [key])):
                return None
        if isinstance(value, CONTAINERS) and len(value) > MOST_ITEMS:
            return f"{step.name} has too many items to compare before each call"
        named = callable(value) or isinstance(value, ModuleType)
        what = getattr(value, "__name__", None) if named else None
        what = f"of type {type(value).__name__}" if what is None else what
        subject = (
            f"{step.parent.name} uses" if step.parent and what == step.key else f"{step.name} is"
        )
        return f"{subject} {what}, which may have effects or change unseen{_line_of(step)}"


def _is_data(value: Any) -> bool:
    return isinstance(value, (*LEAVES, *CONTAINERS)) or classes.describe(type(value)).is_record


def _holder(step: Step) -> tuple[Any, Any]:
    """The nearest object on the way to a value that is no container, with the key taken from it."""
    while step.parent and isinstance(step.parent.value, CONTAINERS):
        step = step.parent
    return step.key, step.parent and step.parent.value


def _line_of(step: Step | None) -> str:
    """Where the nearest function on the way to a value names it."""
    while step and step.parent:
        if type(function := step.parent.value) is FunctionType:
            line = bytecode.read(function.__code__).lines.get(step.key)
            return f" ({function.__code__.co_filename}, line {line})" if line else ""
        step = step.parent
    return ""
