"""Which of a layer's weights belong to one input, or to one output."""

import math
from typing import Any

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.jit.compiler import Kernel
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


def edit_as(weight: Tensor, shape: tuple[int, ...], edit: Kernel, *arguments: Any) -> None:
    """Run a kernel on `arguments` and a weight in another shape, even if that takes a copy."""
    array = weight._array
    dense = array if array.flags.c_contiguous else tape.copy(array)
    tape.run(edit, *arguments, dense.reshape(shape))
    if dense is not array:
        tape.assign(array, dense)
