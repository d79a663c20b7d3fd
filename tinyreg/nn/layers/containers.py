"""Modules that hold other modules, or parameters."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from tinyreg._tensor import Tensor
from tinyreg.nn.members import Children, Members, Parameters
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import Parameter

__all__ = [
    "DataParallel", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential",
]  # fmt: skip


class _Container(Module):
    """Stores items as attributes, and caches their names to make `len` and indexing fast."""

    _worth_replaying = True

    # The cached names, and the number of attributes when they were cached: if that changes, the
    # cache is stale. It is a slot, so that copies and pickles leave it out.
    __slots__ = ("_known",)
    _kind: type[Members] = Children

    def _admit(self, name: str | int, item: Any) -> Any:
        """An item as it will be stored."""
        if self._kind is Parameters and type(item) is Tensor:
            item = Parameter(item)
        if item is not None and not isinstance(item, self._kind.kind):
            raise TypeError(
                f"{type(self).__name__} holds {self._kind.noun}s, but item {name} is a "
                f"{type(item).__name__}: {_advice(item)}"
            )
        return item

    def _item_names(self) -> list[str]:
        names, count = getattr(self, "_known", ([], -1))
        return names if count == len(self.__dict__) else self._remember(list(self._kind(self)))

    def _remember(self, names: list[str]) -> list[str]:
        object.__setattr__(self, "_known", (names, len(self.__dict__)))
        return names

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        # Clear the cache. Adding an attribute later would restore the count, and hide this change.
        object.__setattr__(self, "_known", ([], -1))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            # Register the entries that are None, since a pickle may not name them as members.
            if value is None and name.isdigit():
                self._kind(self)[name] = None
            else:
                vars(self)[name] = value

    def __len__(self) -> int:
        return len(self._item_names())

    def extra_repr(self) -> str:
        parameters = Parameters.of(self) if self._kind is Parameters else []
        return "\n".join(f"({name}): {_summary(parameter)}" for name, parameter in parameters)


def _summary(parameter: Tensor | None) -> str:
    if parameter is None:
        return "None"
    size = "x".join(map(str, parameter.shape))
    return f"Parameter containing: [{parameter.dtype} of size {size}]"


def _advice(item: Any) -> str:
    if isinstance(item, type):
        return f"call it, as in {item.__name__}()"
    if any(kind.__module__.startswith("tinyreg.regularizers") for kind in type(item).__mro__):
        return "a regularizer goes in the recipe, as in fit(..., regularizers=[...])"
    return "unpack a list with *, and wrap a function in a Module"


class _List(_Container):
    """Members named "0", "1", and so on."""

    def _renumber(self, items: list[Any]) -> None:
        for name in self._item_names():
            delattr(self, name)
        self.extend(items)

    def _part(self, items: dict[str, Any]) -> Any:
        return (ModuleList if self._kind is Children else ParameterList)(items.values())

    def __iter__(self) -> Iterator[Any]:
        return iter([*map(self.__dict__.get, self._item_names())])

    def __getitem__(self, index: Any) -> Any:
        if type(index) is slice:
            return self._part({name: self.__dict__[name] for name in self._item_names()[index]})
        return self.__dict__[self._item_names()[index]]

    def __setitem__(self, index: int, item: Any) -> None:
        name = self._item_names()[index]
        self._kind(self)[name] = self._admit(name, item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def __add__(self, other: Iterable[Any]) -> Any:
        return self._part({}).extend([*self, *other])

    def append(self, module: Any) -> Self:
        """Add an item at the end."""
        return self.extend([module])

    def extend(self, modules: Iterable[Any]) -> Self:
        """Add items at the end."""
        items = [self._admit(i, item) for i, item in enumerate(modules, len(self))]
        members, names = self._kind(self), self._item_names()
        free = (name for name in map(str, itertools.count(len(names))) if name not in vars(self))
        for name, item in zip(free, items, strict=False):
            members[name] = item
            names.append(name)
        self._remember(names)
        return self

    __iadd__ = extend

    def insert(self, index: int, module: Any) -> Self:
        """Add an item before position `index`."""
        items = list(self)
        items.insert(index, self._admit(index, module))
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

    def _part(self, items: dict[str, Any]) -> Any:
        return Sequential(items)

    def __mul__(self, times: int) -> "Sequential":
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        if self._module_names and None in self:
            raise TypeError(f"layer {list(self).index(None)} is None: use nn.Identity() for it")
        for member in self.__dict__.values():
            if isinstance(member, Module):
                input = member(input)
        return input


class ModuleList(_List):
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


class ParameterList(_List):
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
        return iter(self._item_names().copy())


class ModuleDict(_Dict):
    """A dictionary whose modules count as submodules."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        if modules is not None:  # a subclass may give `update` another meaning
            self.update(modules)


class ParameterDict(_Dict):
    """A dictionary whose tensors count as parameters."""

    _kind = Parameters

    def __init__(self, parameters: Mapping[str, Tensor] | None = None) -> None:
        # PyTorch sorts the keys of a plain dict, and that decides the order of the parameters.
        plain = type(parameters) is dict
        self.update(sorted(parameters.items()) if parameters and plain else parameters or {})


class DataParallel(Module):
    """Calls `module`, as PyTorch's does on a machine without a GPU."""

    _worth_replaying = True

    def __init__(
        self, module: Module, device_ids: Any = None, output_device: Any = None, dim: int = 0
    ) -> None:
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)
