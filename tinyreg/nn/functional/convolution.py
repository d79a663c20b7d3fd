"""Convolution and transposed convolution."""

from collections.abc import Callable
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.nn.functional.geometry import Size, named, per_axis, remembered, spatial_shape
from tinyreg.ops.base.operands import kernel_dtype
from tinyreg.ops.layers.convolution import Plan, Sizes, convolve, convolve_transposed
from tinyreg.ops.layers.winograd import WinogradPlan, fastest_plan
from tinyreg.ops.shape.views import _reshape

__all__ = [
    "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d",
]  # fmt: skip


def padding_pairs(
    padding: Any, kernel: Sizes, stride: Sizes, dilation: Sizes
) -> list[tuple[int, int]]:
    """The padding before and after each axis, from sizes, "valid" or "same"."""
    if not isinstance(padding, str):
        return [(size, size) for size in per_axis(padding, len(kernel), "padding", 0)]
    if padding not in ("same", "valid"):
        raise RuntimeError(f"padding must be 'same', 'valid' or a size, not {padding!r}")
    if padding == "same" and max(stride) > 1:
        raise RuntimeError(f"padding='same' needs a stride of 1, not {stride}: give sizes instead")
    totals = [d * (k - 1) * (padding == "same") for k, d in zip(kernel, dilation, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


@remembered
def _plan(
    shape: Sizes, weight: Sizes, bias: Any, stride: Any, padding: Any, extra: Any, *rest: Any
) -> tuple[Callable[..., Tensor], Plan | WinogradPlan]:
    """Check the settings and choose the op. `extra` is the output padding of a transposed one."""
    (dilation, groups), (count, channels, *size), rank = rest, shape, len(shape) - 2
    stride, dilation = per_axis(stride, rank, "stride", 1), per_axis(dilation, rank, "dilation", 1)
    if len(weight) != len(shape) or groups < 1 or weight[0] % groups or 0 in weight[2:]:
        raise RuntimeError(
            f"a weight of shape {weight} does not suit a {rank}-d convolution with groups={groups}"
        )
    sides = (weight[1] * groups, weight[0])
    expected, produced = sides if extra is None else sides[::-1]
    if channels != expected:
        raise RuntimeError(
            f"a weight of shape {weight} with groups={groups} expects {expected} channels, "
            f"but an input of shape {shape} has {channels}"
        )
    if bias not in (None, (produced,)):
        raise RuntimeError(f"a bias of shape {bias} does not fit {produced} output channels")
    pairs = padding_pairs(padding, weight[2:], stride, dilation)
    spans = [d * (k - 1) + 1 - sum(p) for k, d, p in zip(weight[2:], dilation, pairs, strict=True)]
    axes = list(zip(size, spans, stride, strict=True))
    if extra is None:
        out = [(n - span) // step + 1 for n, span, step in axes]
    else:
        extra = per_axis(extra, rank, "output_padding", 0)
        if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation, strict=True)):
            raise RuntimeError(f"output_padding {extra} must be below the stride or the dilation")
        out = [(n - 1) * step + span + e for (n, span, step), e in zip(axes, extra, strict=True)]
    if min(*out, *size) < 1:
        raise RuntimeError(
            f"an input of shape {shape} is too small for a kernel of size {weight[2:]} with "
            f"padding {padding} and dilation {dilation}: the output would have size {tuple(out)}"
        )
    result, before = (count, produced, *out), tuple(ahead for ahead, _ in pairs)
    if extra is not None:
        shapes = (shape, result, weight)
        return convolve_transposed, fastest_plan(shapes, stride, before, dilation, groups)
    mirrored = tuple(span - 1 + after for span, (_, after) in zip(spans, pairs, strict=True))
    if produced <= min(4, channels // 4) and max(groups, *stride) == 1 and min(mirrored) >= 0:
        shapes = (shape, result, (channels, produced, *weight[2:]))
        return _convolve_mirrored, Plan(shapes, stride, mirrored, dilation, 1)
    return convolve, fastest_plan((result, shape, weight), stride, before, dilation, groups)


def _convolve_mirrored(input: Tensor, weight: Tensor, bias: Tensor | None, plan: Plan) -> Tensor:
    """The equivalent transposed convolution, which uses SIMD lanes better with few filters."""
    flipped = weight.flip(tuple(range(2, weight.ndim))).transpose(0, 1)
    return convolve_transposed(input, flipped, bias, plan)


def _apply(rank: int, input: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    kernel_dtype("a convolution", input, weight, bias)
    shape, biases = input._array.shape, None if bias is None else bias._array.shape
    if len(shape) == rank + 2:
        function, plan = _plan(shape, weight._array.shape, biases, *settings)
        return function(input, weight, bias, plan)
    spatial_shape(input, rank, f"a {rank}-d convolution")
    function, plan = _plan((1, *shape), weight._array.shape, biases, *settings)
    out = function(_reshape(input, (1, *shape)), weight, bias, plan)
    return _reshape(out, out._array.shape[1:])


def _family(rank: int) -> list[Callable[..., Tensor]]:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
    ) -> Tensor:
        """Slide a weight (out, in / groups, ...) over the input, without flipping it."""
        return _apply(rank, input, weight, bias, stride, padding, None, dilation, groups)

    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        dilation: Size = 1,
    ) -> Tensor:
        """A convolution's gradient for its input. The weight is (in, out / groups, ...)."""
        if isinstance(padding, str) or output_padding is None:
            raise TypeError(f"the paddings must be sizes, not {padding!r} and {output_padding!r}")
        settings = (stride, padding, output_padding, dilation, groups)
        return _apply(rank, input, weight, bias, *settings)

    return [named(conv, rank), named(conv_transpose, rank)]


conv1d, conv_transpose1d = _family(1)
conv2d, conv_transpose2d = _family(2)
conv3d, conv_transpose3d = _family(3)
