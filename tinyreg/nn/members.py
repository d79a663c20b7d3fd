"""A module's submodules, parameters and buffers: live views of them, and walks over them."""

from __future__ import annotations

from collections.abc import Callable, ItemsView, Iterator, KeysView, MutableMapping, ValuesView
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg._arguments import flag
from tinyreg._tensor import Tensor
from tinyreg.nn.calling import Hookable
from tinyreg.nn.parameter import Parameter, aligned_copy
from tinyreg.ops.base import dtypes
from tinyreg.ops.matrix.sparse import SparseTensor

if TYPE_CHECKING:
    from tinyreg.nn.module import Module


class Members(MutableMapping[str, Any]):
    """A dict-like view of a module's submodules, parameters or buffers.

    Writing an entry sets the module's attribute without any checks.
    """

    __slots__ = ("module",)
    noun: str
    kind: Any

    def __init__(self, module: Module) -> None:
        self.module = module

    def holds(self, name: str, value: Any) -> bool:
        """Whether an attribute is of this kind."""
        raise NotImplementedError

    @staticmethod
    def of(module: Module) -> list[tuple[str, Any]]:
        """A module's entries in order. Subclasses repeat the test of `holds` here, for speed."""
        raise NotImplementedError

    def check(self, name: str, value: Any) -> None:
        if value is not None and not isinstance(value, self.kind):
            raise TypeError(
                f"'{name}' must be a {self.noun} or None, not {type(value).__name__} {value!r:.60}"
            )

    def register(self, name: str, value: Any) -> None:
        """Write an entry after checking it and its name."""
        if not isinstance(name, str):
            raise TypeError(f"a {self.noun}'s name must be a string, not {name!r}")
        if not name or "." in name:
            raise KeyError(f"a {self.noun}'s name cannot be empty or contain '.': {name!r}")
        if getattr(self.module, name, None) is not None and name not in self:
            raise KeyError(f"attribute '{name}' already exists: give the {self.noun} another name")
        self.check(name, value)
        self[name] = value

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return self.module.__dict__[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self.module.__dict__ and name not in self:
            delattr(self.module, name)  # so that the new member comes last in the order
        object.__setattr__(self.module, name, value)

    def __contains__(self, name: Any) -> bool:
        attributes = self.module.__dict__
        return name in attributes and self.holds(name, attributes[name])

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self.module, name)

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.of(self.module))

    def __reversed__(self) -> Iterator[str]:
        return reversed(list(self))

    # A dict's own views can be reversed, which those that `Mapping` supplies cannot.
    def keys(self) -> KeysView[str]:
        return self.copy().keys()

    def values(self) -> ValuesView[Any]:
        return self.copy().values()

    def items(self) -> ItemsView[str, Any]:
        return self.copy().items()

    def copy(self) -> dict[str, Any]:
        """The entries as they are now."""
        return dict(self.of(self.module))

    def __len__(self) -> int:
        return len(self.of(self.module))

    def __repr__(self) -> str:
        return repr(self.copy())


class Children(Members):
    noun, kind = "module", Hookable

    def holds(self, name: str, value: Any) -> bool:
        return name in self.module._module_names if value is None else isinstance(value, Hookable)

    @staticmethod
    def of(module: Module) -> list[tuple[str, Any]]:
        return [
            (name, value)
            for name, value in module.__dict__.items()
            if (name in module._module_names if value is None else isinstance(value, Hookable))
        ]

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        if value is None:
            self.module._module_names |= {name}


class Parameters(Members):
    noun, kind = "parameter", Parameter

    def holds(self, name: str, value: Any) -> bool:
        if isinstance(value, Parameter):
            return name not in self.module._buffer_names
        return name in self.module._parameter_names

    @staticmethod
    def of(module: Module) -> list[tuple[str, Any]]:
        others, buffers = module._parameter_names, module._buffer_names
        return [
            (name, value)
            for name, value in module.__dict__.items()
            if (name not in buffers if isinstance(value, Parameter) else name in others)
        ]

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        if not isinstance(value, Parameter):  # meta-learning puts computed weights here
            self.module._parameter_names |= {name}


class Buffers(Members):
    """The listings leave out sparse buffers, as their callers copy and average dense values."""

    noun, kind = "tensor", (Tensor, SparseTensor)

    def holds(self, name: str, value: Any) -> bool:
        return name in self.module._buffer_names

    @staticmethod
    def of(module: Module) -> list[tuple[str, Any]]:
        names = module._buffer_names
        pairs = module.__dict__.items() if names else ()
        return [pair for pair in pairs if pair[0] in names and type(pair[1]) is not SparseTensor]

    @staticmethod
    def sparse(module: Module) -> list[tuple[str, SparseTensor]]:
        pairs = ((name, module.__dict__.get(name)) for name in module._buffer_names)
        return [(name, value) for name, value in pairs if type(value) is SparseTensor]

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        if name not in self.module._buffer_names:
            self.module._buffer_names = self.module._buffer_names | {name: True}


def walk(module: Any, prefix: str, memo: set[Any], once: bool) -> list[tuple[str, Module]]:
    """A module and all below it that are not in `memo`, with their dotted names."""
    found: list[tuple[str, Module]] = []
    stack = [(prefix, module)]
    while stack:
        path, module = entry = stack.pop()
        if module not in memo:
            if once:
                memo.add(module)
            found.append(entry)
            for name, value in reversed(module.__dict__.items()):
                if isinstance(value, Hookable):
                    stack.append((f"{path}.{name}" if path else name, value))
    return found


def named(
    root: Module, kind: type[Members], prefix: str, recurse: bool, once: bool
) -> Iterator[Any]:
    """The members of one kind, with their dotted names."""
    seen, recurse, once = set(), flag(recurse, "recurse"), flag(once, "remove_duplicate")
    for path, module in walk(root, prefix, set(), once) if recurse else [(prefix, root)]:
        for name, value in kind.of(module):
            if value is not None and not (once and id(value) in seen):
                seen.add(id(value))
                yield f"{path}.{name}" if path else name, value


def all_modules(root: Module) -> Iterator[Module]:
    """The modules that `walk` finds, without their names, and yielded lazily."""
    stack: list[Any] = [root]
    seen = set()
    while stack:
        if (module := stack.pop()) not in seen:
            seen.add(module)
            yield module
            for value in reversed(module.__dict__.values()):
                if isinstance(value, Hookable):
                    stack.append(value)


def model_dtype(model: Module, layers: list[Module] | None = None) -> np.dtype:
    """The float type that a model computes in: that of its first float parameter.

    `layers` are the model's modules, if the caller has listed them already.
    """
    for module in layers or all_modules(model):
        others, buffers = module._parameter_names, module._buffer_names
        for name, value in module.__dict__.items():
            held = name not in buffers if isinstance(value, Parameter) else name in others
            if held and value is not None and value._array.dtype.kind == "f":
                return value._array.dtype
    return dtypes.to_numpy(None)


def all_parameters(root: Module) -> list[Parameter]:
    """The parameters that `named` finds, without their names. A fast path for training loops."""
    found, stack, seen = {}, [root], set()
    while stack:
        if (module := stack.pop()) not in seen:
            seen.add(module)
            children: list[Any] = []
            others, buffers = module._parameter_names, module._buffer_names
            for name, value in module.__dict__.items():
                if isinstance(value, Parameter):
                    if name not in buffers:
                        found[id(value)] = value
                elif isinstance(value, Hookable):
                    children.append(value)
                elif name in others and value is not None:
                    found[id(value)] = value
            stack += children[::-1]
    return list(found.values())


def find(root: Module, target: str, kind: type[Members]) -> Any:
    """The member with a dotted name."""
    path, _, name = target.rpartition(".")
    members = kind(find(root, path, Children) if path else root)
    if name not in members:
        raise AttributeError(f"there is no {kind.noun} '{target}', only {list(members)}")
    if members[name] is None and kind is not Buffers:
        raise AttributeError(f"the {kind.noun} '{target}' is None")
    return members[name]


def converted(tensor: Tensor, kind: np.dtype) -> Tensor:
    """A floating-point tensor in another dtype, for a module to keep. Others stay as they are."""
    if kind.kind != "f":
        raise TypeError(f"a module can only be converted to a floating-point dtype, not {kind}")
    array = tensor._array
    return aligned_copy(array, kind) if array.dtype.kind == "f" and array.dtype != kind else tensor


def replace_own(module: Module, change: Callable[[Tensor], Tensor]) -> None:
    """Pass a module's own tensors through a function. Parameters keep their identity."""
    for _, parameter in Parameters.of(module):
        if parameter is not None and (new := change(parameter)) is not parameter:
            parameter.data = new
            if parameter._grad is not None:
                parameter._grad = change(parameter._grad)
    for name, buffer in Buffers.of(module):
        if buffer is not None:
            vars(module)[name] = change(buffer)
    for name, matrix in Buffers.sparse(module):
        vars(module)[name] = matrix.to(change(matrix._values()).dtype)
