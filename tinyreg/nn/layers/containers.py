"""Modules that hold other modules, or parameters."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from tinyreg._tensor import Tensor
from tinyreg.nn.layers.activations import ReLU
from tinyreg.nn.layers.linear import Linear
from tinyreg.nn.members import Children, Members, Parameters
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import Parameter
from tinyreg.ops.linear import linear_relu

__all__ = [
    "DataParallel", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential",
]  # fmt: skip


class _Container(Module):
    _kind: type[Members] = Children
    _has_gaps = False  # whether None may hold a place

    def _admit(self, name: str, item: Any) -> Any:
        """An item as it will be stored."""
        if self._kind is Parameters and type(item) is Tensor:
            item = Parameter(item)
        if not isinstance(item, self._kind.kind) and not (item is None and self._has_gaps):
            raise TypeError(
                f"{type(self).__name__} holds {self._kind.noun}s, but item {name} is a "
                f"{type(item).__name__}: {_advice(item)}"
            )
        return item

    def _pairs(self) -> list[tuple[str, Any]]:
        kind = self._kind(self)
        return [
            (k, v) for k, v in vars(self).items() if kind.holds(k, v) or (v is None and k.isdigit())
        ]

    def __len__(self) -> int:
        return len(self._pairs())

    def extra_repr(self) -> str:
        return "\n".join(
            f"({name}): Parameter containing: [{p.dtype} of size {'x'.join(map(str, p.shape))}]"
            for name, p in (self._parameters.pairs() if self._kind is Parameters else ())
        )


def _advice(item: Any) -> str:
    if isinstance(item, type):
        return f"call it, as in {item.__name__}()"
    if any(kind.__module__.startswith("tinyreg.regularizers") for kind in type(item).__mro__):
        return "a regularizer goes in the recipe, as in fit(..., regularizers=[...])"
    return "unpack a list with *, and wrap a function in a Module"


class _List(_Container):
    """Members named "0", "1", and so on."""

    def _items(self) -> list[Any]:
        return [item for _, item in self._pairs()]

    def _renumber(self, items: list[Any]) -> None:
        for name, _ in self._pairs():
            delattr(self, name)
        self.extend(items)

    def _part(self, pairs: list[tuple[str, Any]]) -> Any:
        return (ModuleList if self._kind is Children else ParameterList)(dict(pairs).values())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items())

    def __getitem__(self, index: Any) -> Any:
        pairs = self._pairs()
        return self._part(pairs[index]) if type(index) is slice else pairs[index][1]

    def __setitem__(self, index: int, item: Any) -> None:
        name, _ = self._pairs()[index]
        vars(self)[name] = self._admit(name, item)

    def __delitem__(self, index: int | slice) -> None:
        items = self._items()
        del items[index]
        self._renumber(items)

    def __add__(self, other: Iterable[Any]) -> Any:
        return self._part([]).extend([*self, *other])

    def append(self, module: Any) -> Self:
        """Add an item at the end."""
        return self.extend([module])

    def extend(self, modules: Iterable[Any]) -> Self:
        """Add items at the end."""
        items = [self._admit(str(i), item) for i, item in enumerate(modules, len(self))]
        free = (name for name in map(str, itertools.count(len(self))) if name not in vars(self))
        vars(self).update(zip(free, items, strict=False))
        return self

    __iadd__ = extend

    def insert(self, index: int, module: Any) -> Self:
        """Add an item before position `index`."""
        items = self._items()
        items.insert(index, self._admit(str(index), module))
        self._renumber(items)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove an item, and return it."""
        item = self[key]
        del self[key]
        return item


class Sequential(_List):
    """Layers applied one after another. An `OrderedDict` of layers also names them."""

    def __init__(self, *args: Any) -> None:
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, layer in args[0].items():
                self.add_module(name, self._admit(name, layer))
        else:
            self.extend(args)

    def _part(self, pairs: list[tuple[str, Any]]) -> Any:
        return Sequential(dict(pairs))

    def __mul__(self, times: int) -> "Sequential":
        return Sequential(*self._items() * times)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        waiting: Any = None  # a Linear, which makes one op with a ReLU that follows
        for member in self.__dict__.values():
            kind = type(member)
            if kind in _FUSABLE and kind.forward is _FUSABLE[kind] and _plain(member.__dict__):
                if waiting is not None and kind is ReLU:
                    input, waiting = linear_relu(input, waiting.weight, waiting.bias), None
                    continue
                if waiting is None and kind is Linear:
                    waiting = member
                    continue
            if isinstance(member, Module):
                input, waiting = member(input if waiting is None else waiting.forward(input)), None
        return input if waiting is None else waiting.forward(input)


# Layers may be fused while nothing watches or replaces their `forward`.
_FUSABLE = {kind: kind.forward for kind in (Linear, ReLU)}
_plain = {"forward", "_forward_pre_hooks", "_forward_hooks", "_backward_hooks"}.isdisjoint


class _NumberedList(_List):
    _has_gaps = True

    def __getitem__(self, index: Any) -> Any:
        item = self.__dict__.get(str(index)) if type(index) is int else None
        return super().__getitem__(index) if item is None else item


class ModuleList(_NumberedList):
    """A list whose modules count as submodules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(() if modules is None else modules)

    def _repr_children(self) -> list[tuple[str, str]]:
        runs, start = [], 0
        for text, alike in itertools.groupby(map(repr, self)):
            count = len(list(alike))
            label = f"{start}-{start + count - 1}" if count > 1 else str(start)
            runs.append((label, f"{count} x {text}" if count > 1 else text))
            start += count
        return runs


class ParameterList(_NumberedList):
    """A list whose tensors count as parameters."""

    _kind = Parameters

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        self.extend(() if values is None else values)


class _Dict(_Container, MutableMapping[str, Any]):
    __eq__, __hash__ = object.__eq__, object.__hash__  # a module is equal to itself alone

    def __getitem__(self, key: str) -> Any:
        return self._kind(self)[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._kind(self).register(key, self._admit(key, item))

    def __delitem__(self, key: str) -> None:
        del self._kind(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kind(self))


class ModuleDict(_Dict):
    """A dictionary whose modules count as submodules."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        self.update(modules or {})


class ParameterDict(_Dict):
    """A dictionary whose tensors count as parameters."""

    _kind = Parameters

    def __init__(self, parameters: Mapping[str, Tensor] | None = None) -> None:
        plain = type(parameters) is dict  # PyTorch sorts these, which fixes the parameters' order
        self.update(sorted(parameters.items()) if parameters and plain else parameters or {})


class DataParallel(Module):
    """Calls `module`, as PyTorch's does on a machine without a GPU."""

    def __init__(
        self, module: Module, device_ids: Any = None, output_device: Any = None, dim: int = 0
    ) -> None:
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)
