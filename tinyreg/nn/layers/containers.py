"""Modules that hold other modules."""

from typing import Any

from tinyreg.nn.module import Module

__all__ = ["Sequential"]


class Sequential(Module):
    """Layers applied one after another."""

    def __init__(self, *layers: Module) -> None:
        for position, layer in enumerate(layers):
            setattr(self, str(position), layer)

    def __getitem__(self, index: int) -> Any:
        return [child for _, child in self.named_children()][index]

    def forward(self, input: Any) -> Any:
        for member in self.__dict__.values():
            if isinstance(member, Module):
                input = member(input)
        return input
