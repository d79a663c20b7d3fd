"""Convolution layers."""

from tinyreg.nn.module import Module

__all__: list[str] = []


class Convolution(Module):
    """The base of the convolution layers, transposed ones included."""
