"""Which of a layer's weights belong to one input, or to one output."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.nn.layers.convolution import Convolution
from tinyreg.nn.layers.embedding import Table


def owners(model: Module) -> dict[Tensor, Module]:
    """The first layer that holds each parameter."""
    return {p: layer for layer in reversed([*model.modules()]) for p in layer.parameters(False)}


def grouped_shape(weight: Tensor, layer: Module, by: str) -> tuple[int, int, int, int]:
    """A shape for `kernels.groups`, in which a group is all weights of one "input" or "output"."""
    first, second, *rest = (*weight._array.shape, 1, 1)
    convolves = isinstance(layer, Convolution)
    inputs_first = isinstance(layer, Table) or (convolves and layer.transposed)
    if (by == "input") == inputs_first or weight._array.ndim < 2:
        return 1, 1, first, second * math.prod(rest)
    blocks = layer.groups if convolves else 1
    return blocks, first // blocks, second, math.prod(rest)


@contextlib.contextmanager
def reshaped(weight: Tensor, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """A weight's values in another shape, to edit, even if its memory is not contiguous."""
    array = weight._array
    dense = array if array.flags.c_contiguous else tape.copy(array)
    yield dense.reshape(shape)
    if dense is not array:
        tape.assign(array, dense)
