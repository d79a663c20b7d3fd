"""What the regularizers that change a batch have in common."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyreg import _nested, tape
from tinyreg._tensor import Tensor
from tinyreg.autograd.op import op
from tinyreg.kernels.training import noise
from tinyreg.regularizers.inputs import float_parts, with_parts
from tinyreg.regularizers.protocol import Regularizer
from tinyreg.regularizers.site import Site

Shape = tuple[int, ...] | None


def _blend_forward(own: np.ndarray, other: np.ndarray, share: np.ndarray) -> np.ndarray:
    out = tape.empty(own.shape, own.dtype)
    flat = tape.reshape(own, (-1,)), tape.reshape(other, (-1,))
    tape.run(noise.blend, *flat, share.reshape(1), out.reshape(-1))
    return out


# share · own + (1 − share) · other, for two tensors of one shape and a scalar.
blend = op(
    _blend_forward,
    lambda g, share: g * share,
    lambda g, share: g * (1 - share),
    name="blend",
    native=True,
)


def require_floats(owner: Regularizer, input: Any, advice: str) -> dict[_nested.Path, Tensor]:
    """The measurements of a batch: its floating-point inputs. Raises if it has none."""
    if not (parts := float_parts(input)):
        dtypes = ", ".join(str(as_rows(owner, part).dtype) for part in _nested.leaves(input))
        raise TypeError(f"{owner} needs floating-point inputs, not {dtypes}: for indices, {advice}")
    return {path: as_rows(owner, part) for path, part in parts.items()}


def map_floats(
    owner: Regularizer, function: Callable[[Tensor], Tensor], input: Any, advice: str
) -> Any:
    """The input with a function applied to each measurement. Codes and masks stay as they are."""
    parts = require_floats(owner, input, advice)
    return with_parts(input, {path: function(part) for path, part in parts.items()})


def measurements(site: Site, input: Any) -> dict[_nested.Path, Tensor]:
    """The floating-point parts of an input, without the masks."""
    return {path: x for path, x in float_parts(input).items() if not site.symbols.masks.get(path)}


def fitting_parts(
    owner: Regularizer, site: Site, input: Any, shape: Shape, spatial: bool
) -> dict[_nested.Path, Tensor]:
    """Of several inputs, the measurements that `as_examples` accepts. A lone input is itself."""
    if not _nested.is_nest(input):
        return {(): input}
    parts = {
        path: part
        for path, part in measurements(site, input).items()
        if (math.prod(part.shape[1:]) == math.prod(shape) if shape else part.ndim > 2 * spatial)
    }
    if not parts:
        wanted = f"examples of shape {shape}" if shape else "images or signals"
        given = _nested.map_leaves(lambda x: tuple(getattr(x, "shape", ()))[1:], input)
        raise ValueError(
            f"{owner} needs a floating-point input of {wanted}, and the inputs have "
            f"examples of shapes {given}: pass the shape= of one, and give it as floats. "
            "One that holds only 0 and 1 counts as a mask."
        )
    return parts


def as_rows(owner: Regularizer, value: Any) -> Tensor:
    if not isinstance(value, Tensor) or not value._array.ndim:
        raise TypeError(f"{owner} needs a tensor with a row per example, not {value!r:.60}")
    return value


def checked_shape(shape: Any) -> Shape:
    if shape is None:
        return None
    sizes = shape if isinstance(shape, tuple | list) else ()
    if not sizes or not all(isinstance(n, int | np.integer) and n > 0 for n in sizes):
        raise ValueError(f"shape must be that of one example, such as (1, 8, 8), not {shape!r}")
    return tuple(map(int, sizes))


def as_examples(owner: Regularizer, input: Any, shape: Shape, spatial: bool) -> Tensor:
    """The batch as (N, *shape)."""
    count, *given = as_rows(owner, input)._array.shape
    if shape is not None and math.prod(shape) != math.prod(given):
        raise ValueError(
            f"{owner}: shape holds {math.prod(shape)} values, but each example has "
            f"{math.prod(given)}, in shape {tuple(given)}"
        )
    if spatial and len(shape or given) < 2:
        raise ValueError(
            f"{owner} needs images or signals, and each example is a flat row of "
            f"{math.prod(given)}: pass shape=(channels, height, width) or (channels, length)"
        )
    return input if shape is None else input.reshape(count, *shape)
