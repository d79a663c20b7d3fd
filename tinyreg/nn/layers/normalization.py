"""Layers that standardize their input."""

from tinyreg.nn.module import Module

__all__: list[str] = []


class Normalization(Module):
    """The base of every normalization layer."""


class BatchNorm(Normalization):
    """The base of the layers that standardize each channel over a batch."""
