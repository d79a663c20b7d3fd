"""The one op behind every normalization layer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Node, edited_error, freed_error, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import node_of
from tinyreg.kernels import normalization as kernels
from tinyreg.kernels.normalization import GIVEN, MEASURED
from tinyreg.ops.dtypes import cast
from tinyreg.ops.floats import absent, kernel_dtype

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

WORK_PER_ELEMENT = 20  # in multiply-adds of a matrix product


def normalize(
    input: Tensor,
    layout: tuple[int, int, int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    source: int = MEASURED,
    moments: np.ndarray | None = None,
) -> Tensor:
    """Standardize, scale and shift each channel of `input`, seen as (outer, channels, inner).

    `moments`, a float64 array (2, channels), receives the means and variances or, if `source` is
    GIVEN, holds them. The caller has checked that `weight` and `bias` have a value per channel.
    """
    kind = kernel_dtype("normalization", input, weight, bias)
    if moments is None:
        moments = tape.empty((2, layout[1]), np.float64)
    if not input._array.size and source != GIVEN:
        source = GIVEN
        tape.assign(moments, 1)
    x, out = tape.reshape(input._array, layout), tape.empty(input._array.shape, kind)
    gain = absent(kind) if weight is None else tape.reshape(weight._array, (-1,))
    shift = absent(kind) if bias is None else tape.reshape(bias._array, (-1,))
    arguments = (x, gain, shift, source, float(eps), moments, out.reshape(layout))
    tape.run_in_parts(kernels.normalize, WORK_PER_ELEMENT * x.size, *arguments)
    if mode.enabled:
        edges = [None if given is None else node_of(given) for given in (input, weight, bias)]
        if any(edges):
            versions = (input._version, [0] if weight is None else weight._version)
            return wrap(out, _Node(out, edges, (x, gain, source, float(eps), moments), versions))
    return wrap(out)


class _Node(Node):
    """Not an `op`, whose rules run apart: the three gradients share their sums."""

    __slots__ = ("saved", "versions")

    def __init__(self, out: np.ndarray, edges: list[Any], saved: Any, versions: Any) -> None:
        super().__init__(out, edges)
        self.saved, self.versions = saved, versions

    def backward(self, grad: Any, wanted: Sequence[Node | None], lift: bool) -> Iterable[Any]:
        if self.saved is None:
            raise freed_error("normalization")
        for version, edge in zip(self.versions, self.edges, strict=False):
            if version[0] > self.time:
                raise edited_error("normalization", (edge or self).shape)
        if mode.enabled:
            pairs = zip(self._composed(grad), wanted, strict=True)
            return [edge and found.reshape(edge.shape) for found, edge in pairs]
        x, kind = self.saved[0], self.dtype
        g = tape.reshape(grad._array if lift else grad, x.shape)
        for_x = tape.empty(self.shape if wanted[0] else (0,), kind)
        for_weight = tape.empty(wanted[1].shape if wanted[1] else x.shape[1:2], kind)
        for_bias = tape.empty(wanted[2].shape if wanted[2] else x.shape[1:2], kind)
        grads = (for_x, for_weight, for_bias)
        flat = (for_x.ravel(), for_weight.ravel(), for_bias.ravel())
        work = WORK_PER_ELEMENT * x.size
        tape.run_in_parts(kernels.normalize_gradient, work, g, *self.saved, *flat)
        return map(wrap, grads) if lift else grads

    def _composed(self, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What the kernel computes, in ops that can be differentiated again."""
        array, gain, source, eps, moments = self.saved
        x, g, axes = self._lift(0, array).reshape(array.shape), grad.reshape(array.shape), (0, 2)
        if source == GIVEN:
            mean, variance = (cast(wrap(row[:, None]), self.dtype) for row in moments)
            x = x - mean
        else:
            x = x - x.mean(axes, True) if source == MEASURED else x
            variance = (x * x).mean(axes, True)
        deviation = (variance + eps).sqrt()
        standard = x / deviation
        for_x = g - g.mean(axes, True) if source == MEASURED else g
        if source != GIVEN:
            for_x = for_x - standard * (g * standard).mean(axes, True)
        if gain.size:
            for_x = for_x * self._lift(1, gain).reshape(-1, 1)
        return for_x / deviation, (g * standard).sum(axes), g.sum(axes)

    def _lift(self, position: int, array: np.ndarray) -> Tensor:
        edge = self.edges[position]
        return wrap(tape.reshape(array, (edge or array).shape), edge, self.versions[position])

    def release(self) -> None:
        self.saved = None

    def __repr__(self) -> str:
        return "<NormalizationBackward0>"
