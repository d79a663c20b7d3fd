"""The ops behind the normalization layers: one by channels, and a quicker one for short rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.graph import Variable, wrap
from tinyreg.autograd.modes import mode
from tinyreg.autograd.op import op
from tinyreg.kernels.layers import layer_norm
from tinyreg.kernels.layers import normalization as kernels
from tinyreg.kernels.layers.normalization import GIVEN, MEASURED
from tinyreg.ops.base.dtypes import cast
from tinyreg.ops.base.operands import WORK_PER_ELEMENT, flat

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

Layout = tuple[int, int, int]


def normalize(
    input: Tensor,
    layout: Layout,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    source: int = MEASURED,
    moments: np.ndarray | None = None,
) -> Tensor:
    """Standardize, scale and shift each channel of `input`, seen as (outer, channels, inner).

    `moments`, a float64 array (2, channels), receives the means and variances or, if `source` is
    GIVEN, holds them. The caller has checked the dtypes, and the sizes of `weight` and `bias`.
    """
    if moments is None:
        moments = tape.empty((2, layout[1]), np.float64)
    if not input._array.size and source != GIVEN:  # there is nothing to measure
        source = GIVEN
        tape.assign(moments, 1)
    return _normalize(input, weight, bias, layout, (source, float(eps), moments))


def _forward(x: np.ndarray, weight: Any, bias: Any, layout: Layout, statistics: Any) -> np.ndarray:
    out, work = tape.empty(x.shape, x.dtype), WORK_PER_ELEMENT * x.size
    given = (tape.reshape(x, layout), flat(weight, x.dtype), flat(bias, x.dtype))
    tape.in_parts(kernels.normalize, work)(*given, *statistics, out.reshape(layout))
    return out


def _gradients(g: Any, x: Any, weight: Any, layout: Layout, statistics: Any, wanted: Any) -> Any:
    if isinstance(g, Variable):
        if mode.enabled:
            pairs = zip(_composed(g, x, weight, layout, statistics), wanted, strict=True)
            return [edge and found.reshape(edge.shape) for found, edge in pairs]
        arrays = (g._array, x._array, None if weight is None else weight._array)
        return map(wrap, _gradients(*arrays, layout, statistics, wanted))
    for_x = tape.empty(x.shape if wanted[0] else (0,), x.dtype)
    for_weight = tape.empty(wanted[1].shape if wanted[1] else layout[1:2], x.dtype)
    for_bias = tape.empty(wanted[2].shape if wanted[2] else layout[1:2], x.dtype)
    given = (tape.reshape(g, layout), tape.reshape(x, layout), flat(weight, x.dtype), *statistics)
    results = (for_x.ravel(), for_weight.ravel(), for_bias.ravel())
    tape.in_parts(kernels.normalize_gradient, WORK_PER_ELEMENT * x.size)(*given, *results)
    return for_x, for_weight, for_bias


def _composed(g: Any, x: Any, weight: Any, layout: Layout, statistics: Any) -> tuple[Any, ...]:
    """What the kernel computes, in ops that can be differentiated again."""
    (source, eps, moments), x, g, axes = statistics, x.reshape(layout), g.reshape(layout), (0, 2)
    if source == GIVEN:
        mean, variance = (cast(wrap(row[:, None]), x._array.dtype) for row in moments)
        x = x - mean
    else:
        x = x - x.mean(axes, True) if source == MEASURED else x
        variance = (x * x).mean(axes, True)
    deviation = (variance + eps).sqrt()
    standard = x / deviation
    for_x = g - g.mean(axes, True) if source == MEASURED else g
    if source != GIVEN:
        for_x = for_x - standard * (g * standard).mean(axes, True)
    if weight is not None:
        for_x = for_x * weight.reshape(layout[1], 1)
    return for_x / deviation, (g * standard).sum(axes), g.sum(axes)


def _rows_forward(x: np.ndarray, weight: Any, bias: Any, settings: Any) -> Any:
    """`settings` holds the length of a row, the source of its moments, and eps."""
    (width, source, eps), kind = settings, x.dtype
    rows, out = tape.reshape(x, (-1, width)), tape.empty(x.shape, kind)
    moments = tape.empty((2, len(rows)), kind)
    given = rows, flat(weight, kind), flat(bias, kind), source == MEASURED, eps
    tape.in_parts(layer_norm.normalize_rows, WORK_PER_ELEMENT * x.size)(
        *given, moments, out.ravel()
    )
    return out, moments


def _rows_gradients(g: Any, x: Any, weight: Any, settings: Any, moments: Any, wanted: Any) -> Any:
    width, source, eps = settings
    if type(g) is not np.ndarray:
        if not mode.enabled:
            arrays = g._array, x._array, None if weight is None else weight._array
            return map(wrap, _rows_gradients(*arrays, settings, moments._array, wanted))
        layout = (1, x.numel() // width, width)
        for_standard = g if weight is None else g * weight
        for_x = _composed(for_standard, x, None, layout, (source, eps, None))[0].reshape(x.shape)
        return for_x, g * normalize(x, layout, None, None, eps, source), g
    shape, kind = next((edge.shape for edge in wanted[1:] if edge), (width,)), x.dtype
    results = tape.empty(x.shape, kind), tape.empty(shape, kind), tape.empty(shape, kind)
    given = tape.reshape(g, (-1,)), tape.reshape(x, (-1, width)), flat(weight, kind)
    flats = [result.ravel() for result in results]
    tape.run(layer_norm.normalize_rows_gradient, *given, source == MEASURED, moments, *flats)
    return results


normalize_rows = op(
    _rows_forward, _rows_gradients, name="layer_norm", native=True, joint=3, extras=("moments",)
)
_normalize = op(_forward, _gradients, name="normalization", native=True, joint=3)
