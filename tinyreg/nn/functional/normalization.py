"""Batch, instance, group, layer, root-mean-square and local response norm."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import mark_edited
from tinyreg.kernels.layers.layer_norm import LONGEST_ROW
from tinyreg.kernels.layers.normalization import GIVEN, MEASURED, UNCENTRED, track
from tinyreg.nn.functional.geometry import remembered
from tinyreg.nn.functional.shuffles import channel_rows, shuffle
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.base.operands import flat, kernel_dtype
from tinyreg.ops.layers.normalization import normalize, normalize_rows
from tinyreg.ops.layers.pooling import Mixing, mix
from tinyreg.ops.reduce.sums import total

__all__ = [
    "batch_norm", "group_norm", "instance_norm", "layer_norm", "local_response_norm", "rms_norm",
]  # fmt: skip


@checks_flags
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel of (N, C, ...) over the batch, or by the running statistics.

    In training, those that are given move towards the batch's by the share `momentum`.
    """
    running = (running_mean, running_var)
    return counted_batch_norm(input, running, weight, bias, training, float(momentum), eps, None)


def counted_batch_norm(
    input: Tensor,
    running: tuple[Any, Any],
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float | None,
    eps: float,
    batches: Tensor | None,
) -> Tensor:
    """`batch_norm`, which also counts its updates in `batches`, as momentum=None requires."""
    layout = _by_channel("batch_norm", input, weight, bias, *running)
    tracked = _has_statistics(running, required=not training)
    moments, size = tape.empty((2, layout[1]), np.float64), layout[0] * layout[2]
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"batch_norm needs a positive eps, not {eps}")
    if not training:
        tape.assign(moments[0], running[0]._array.reshape(-1))
        tape.assign(moments[1], running[1]._array.reshape(-1))
        return normalize(input, layout, weight, bias, eps, GIVEN, moments)
    if size == 1:
        raise ValueError(
            f"Expected more than 1 value per channel when training, got shape {input.shape}: "
            "pass drop_last=True to the loader, or call model.eval() first"
        )
    output = normalize(input, layout, weight, bias, eps, MEASURED, moments)
    if tracked and size:
        _track(moments, size, momentum, batches, running)
    elif tracked and batches is not None:  # an empty batch moves nothing, but PyTorch counts it
        batches.add_(1)
    return output


@checks_flags
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel of each example of (N, C, ...), or by the running statistics."""
    running = (running_mean, running_var)
    if not use_input_stats:
        return batch_norm(input, *running, weight, bias, False, momentum, eps)
    count, channels, size = layout = _by_channel("instance_norm", input, weight, bias, *running)
    tracked = _has_statistics(running, required=False)
    if size == 1:
        raise ValueError(
            f"Expected more than 1 spatial element when training, got shape {input._array.shape}"
        )
    moments = tape.empty((2, count * channels), np.float64)
    standard = normalize(input, (1, count * channels, size), None, None, eps, MEASURED, moments)
    if tracked and count * size:
        means = total(moments.reshape(2, count, channels), (1,), False, count)
        _track(means, size, momentum, None, running)
    return _scale_and_shift(standard, layout, weight, bias)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each group of channels of each example of (N, C, ...)."""
    count, channels, size = layout = _by_channel("group_norm", input, weight, bias)
    if num_groups < 1 or channels % num_groups:
        raise RuntimeError(f"{channels} channels cannot be split into {num_groups} equal groups")
    groups = (1, count * num_groups, channels // num_groups * size)
    return _scale_and_shift(normalize(input, groups, None, None, eps), layout, weight, bias)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize over the last dimensions, which have `normalized_shape`."""
    return _over_last_dimensions(input, normalized_shape, weight, bias, eps, MEASURED)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divide by the root mean square of the last dimensions. `eps` defaults to the dtype's."""
    eps = float(np.finfo(kernel_dtype("rms_norm", input)).eps) if eps is None else eps
    return _over_last_dimensions(input, normalized_shape, weight, None, eps, UNCENTRED)


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """input / (k + alpha · the mean square of `size` neighbouring channels) ** beta."""
    if require_tensor(input).ndim < 3:
        raise ValueError(f"local_response_norm needs (N, C, L, ...), not {input._array.shape}")
    count, channels, area = _by_channel("local_response_norm", input)
    energies = mix(channel_rows(input.square()), _neighbours(channels, size, alpha))
    energies = shuffle(energies, (count, area, channels), (0, 2, 1), input._array.shape)
    return input * (energies + k) ** -beta


@remembered
def _neighbours(channels: int, size: int, alpha: float) -> Mixing:
    if size < 1:
        raise RuntimeError(f"local_response_norm needs a size of at least 1, not {size}")
    table = np.arange(channels)[:, None] + np.arange(size) - size // 2
    return Mixing.separable((channels,), [(table, alpha / size)])


def _over_last_dimensions(
    input: Tensor, given: Sequence[int], weight: Any, bias: Any, eps: float, source: int
) -> Tensor:
    kernel_dtype("normalization", input, weight, bias)
    shape, last = input._array.shape, tuple(given)
    if not last or shape[-len(last) :] != last:
        raise RuntimeError(f"an input of shape {shape} does not end in normalized_shape {last}")
    for tensor in (weight, bias):
        if tensor is not None and tensor._array.shape != last:
            raise RuntimeError(f"weights of shape {tensor._array.shape} do not fit {last}")
    rows, size = math.prod(shape[: -len(last)]), math.prod(last)
    if rows and 0 < size <= LONGEST_ROW:
        return normalize_rows(input, weight, bias, (size, source, float(eps)))
    standard = normalize(input, (1, rows, size), None, None, eps, source)
    return _scale_and_shift(standard, (rows, size, 1), weight, bias)


def _scale_and_shift(x: Tensor, layout: tuple[int, int, int], weight: Any, bias: Any) -> Tensor:
    if weight is None and bias is None:
        return x
    # A given mean of 0, and a variance of 0 with an eps of 1, leave only the weight and the bias.
    return normalize(x, layout, weight, bias, 1.0, GIVEN, np.zeros((2, layout[1])))


def _by_channel(name: str, input: Tensor, *per_channel: Any) -> tuple[int, int, int]:
    """The input's shape as (N, C, the rest), once the other tensors are known to fit it."""
    kernel_dtype(name, input, *per_channel)
    shape = input._array.shape
    if len(shape) < 2:
        raise RuntimeError(f"{name} needs an input of shape (N, C, ...), not {shape}")
    for tensor in per_channel:
        if tensor is not None and tensor._array.size != shape[1]:
            raise RuntimeError(
                f"{name} expects {tensor._array.size} channels, "
                f"but an input of shape {shape} has {shape[1]} in dimension 1"
            )
    return shape[0], shape[1], math.prod(shape[2:])


def _has_statistics(running: tuple[Any, Any], required: bool) -> bool:
    mean, variance = running
    if (mean is None) != (variance is None):
        raise ValueError("pass both running_mean and running_var, or neither")
    if mean is None and required:
        raise RuntimeError("evaluation needs running_mean and running_var: pass both")
    if mean is not None and (mean._node or variance._node):
        raise RuntimeError("running_mean and running_var have no gradient: detach() them")
    return mean is not None


def _track(
    moments: np.ndarray, size: int, momentum: float | None, batches: Any, running: tuple[Any, Any]
) -> None:
    count = flat(None if batches is None else batches._array, np.int64)
    rate, (mean, variance) = math.nan if momentum is None else float(momentum), running
    tape.run(track, moments, size, rate, count, mean._array, variance._array)
    for tensor in running if batches is None else (*running, batches):
        mark_edited(tensor)
