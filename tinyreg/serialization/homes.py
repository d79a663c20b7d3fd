"""Makes pickles name a class or a function by its public place, so that its file may move."""

import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any, Self

_homes: set[str] = set()  # the modules that have been published


class Home(str):
    """The `__module__` of a class: it reads as the public module, but looks up the defining file.

    pickle writes the text of `__module__`. `inspect`, `typing` and `dataclasses` use it as a key
    of `sys.modules`, and need the file: with plain text, `inspect.getsource` would fail.
    """

    file: str

    def __new__(cls, public: str, file: str) -> Self:
        home = super().__new__(cls, public)
        home.file = file
        return home

    def __hash__(self) -> int:
        return hash(self.file)

    def __eq__(self, other: object) -> bool:
        return other in (self.file, str(self))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def publish(*modules: ModuleType) -> None:
    """Make these modules the homes of what they export. The first to export something gets it."""
    _homes.update(module.__name__ for module in modules)
    found = [(module.__name__, *pair) for module in modules for pair in exports(module).items()]
    for home, name, value in found:
        if value.__qualname__ == name and _is_homeless(value):
            _settle(value, home, name)
    classes = {value: None for *_, value in found if isinstance(value, type)}
    methods = [
        (str(kind.__module__), f"{kind.__qualname__}.{name}", getattr(kind, name, None))
        for kind in classes
        for name in sorted(_own_names(kind), key=lambda name: name.startswith("_"))  # public first
    ]
    # What is left are methods, and functions that a factory made or that go by another name.
    for home, name, value in found + methods:
        if type(value) is FunctionType and _is_homeless(value):
            _settle(value, home, name)


def exports(module: ModuleType) -> dict[str, Any]:
    """tinyreg's classes and functions in `__all__`, and the public ones of a package or a stub."""
    members = vars(module)
    names: Iterable[str] = members.get("__all__", ())
    if "__path__" in members or "__file__" not in members:  # it has no imports for its own use
        names = [name for name in members if name in names or not name.startswith("_")]
    values = {name: members[name] for name in names}
    return {
        name: value
        for name, value in values.items()
        if isinstance(value, type | FunctionType) and value.__module__.startswith("tinyreg")
    }


def _own_names(kind: type) -> list[str]:
    """The members of a class, with those of inner bases that serve no other class."""
    mixins = [b for b in kind.__bases__ if _is_homeless(b) or b.__name__.startswith("_")]
    only_here = [base for base in mixins if len(base.__subclasses__()) == 1]
    return [*vars(kind), *(name for base in only_here for name in _own_names(base))]


def _is_homeless(value: Any) -> bool:
    module = str(value.__module__)
    return module.startswith("tinyreg") and (module not in _homes or "<" in value.__qualname__)


def _settle(value: Any, home: str, name: str) -> None:
    if not isinstance(value, type):
        value.__module__, value.__qualname__ = home, name
        return
    file, line = value.__module__, vars(value).get("__firstlineno__")
    value.__module__ = Home(home, file) if vars(sys.modules[file]).get(name) is value else home
    if line:  # since Python 3.13, `inspect` needs this, and assigning `__module__` deletes it
        value.__firstlineno__ = line  # type: ignore[attr-defined]
