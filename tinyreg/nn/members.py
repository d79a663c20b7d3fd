"""A module's submodules, parameters and buffers, as live views of its attributes."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any

from tinyreg._tensor import Tensor
from tinyreg.nn.hooks import Hookable
from tinyreg.nn.parameter import Parameter

if TYPE_CHECKING:
    from tinyreg.nn.module import Module


class Members(MutableMapping[str, Any]):
    """The attributes of one kind. Writing an entry writes the attribute, unchecked."""

    __slots__ = ("module",)
    noun: str
    kind: type

    def __init__(self, module: Module) -> None:
        self.module = module

    def holds(self, name: str, value: Any) -> bool:
        """Whether an attribute is of this kind."""
        return isinstance(value, self.kind)

    def pairs(self) -> list[tuple[str, Any]]:
        return [pair for pair in vars(self.module).items() if self.holds(*pair)]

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
        if not self.holds(name, value := vars(self.module)[name]):
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        vars(self.module)[name] = value

    def __delitem__(self, name: str) -> None:
        self[name]
        delattr(self.module, name)

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.pairs())

    def __reversed__(self) -> Iterator[str]:
        return reversed(list(self))

    def __len__(self) -> int:
        return len(self.pairs())

    def __repr__(self) -> str:
        return repr(dict(self.pairs()))


class Children(Members):
    noun, kind = "module", Hookable

    def pairs(self) -> list[tuple[str, Any]]:  # every walk of a model passes here
        return [pair for pair in vars(self.module).items() if isinstance(pair[1], Hookable)]


class Parameters(Members):
    noun, kind = "parameter", Parameter

    def holds(self, name: str, value: Any) -> bool:
        if isinstance(value, Parameter):
            return name not in self.module._buffer_names
        return name in self.module._parameter_names

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        if not isinstance(value, Parameter):  # meta-learning puts computed weights here
            self.module._parameter_names |= {name}


class Buffers(Members):
    noun, kind = "tensor", Tensor

    def holds(self, name: str, value: Any) -> bool:
        return name in self.module._buffer_names

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self.module._buffer_names = {name: True} | self.module._buffer_names
