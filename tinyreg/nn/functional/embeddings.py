"""Rows of a table by index, alone or pooled in bags."""

import numpy as np

from tinyreg import tape
from tinyreg._arguments import checks_flags, flag, require_choice
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import mark_edited, wrap
from tinyreg.autograd.op import op
from tinyreg.kernels.layers import embeddings
from tinyreg.kernels.layers.embeddings import NO_ROW
from tinyreg.ops.base.dtypes import require_tensor
from tinyreg.ops.index.rows import _ALL, _move, _moved, _rows

__all__ = ["embedding", "embedding_bag"]

# The padding row and the scales count in the gradient alone.
_look_up = op(
    lambda table, indices, padding, scales: _moved(table, None, indices, None, _ALL, len(indices)),
    lambda g, indices, padding, scales, shape: _move(
        g, scales, None, indices, (NO_ROW, padding), shape[0]
    ),
    name="embedding",
    native=True,
)


def padding_row(padding_idx: int | None, count: int) -> int | None:
    """`padding_idx` counted from the front."""
    if padding_idx is not None and not -count <= padding_idx < count:
        raise AssertionError(f"padding_idx={padding_idx} is not one of {count} embeddings")
    return None if padding_idx is None else int(padding_idx) % count


def _integers(tensor: Tensor, name: str) -> Tensor:
    if require_tensor(tensor)._array.dtype not in (np.int64, np.int32):
        raise RuntimeError(f"{name} must be int64 or int32, not {tensor.dtype}: use .long()")
    if tensor._array.ndim == 1:
        return tensor
    return wrap(tape.reshape(tensor._array, (-1,)), None, tensor._version)


def _prepare(
    input: Tensor, weight: Tensor, padding_idx: int | None, max_norm: float | None, power: float
) -> tuple[Tensor, int]:
    """Check a lookup and apply `max_norm`. Returns the flat indices and the padding row."""
    indices = _integers(input, "embedding indices")
    if weight._array.ndim != 2:
        raise RuntimeError(f"the weight must be a matrix, not of shape {tuple(weight.shape)}")
    padding = padding_row(padding_idx, len(weight._array))
    if max_norm is not None:
        tape.run(
            embeddings.limit_norms, indices._array, float(max_norm), float(power), weight._array
        )
        mark_edited(weight)
    return indices, NO_ROW if padding is None else padding


def _inverse_frequencies(indices: Tensor, weight: Tensor) -> Tensor:
    ones = _rows(wrap(tape.full((len(weight), 1), 1, weight._array.dtype)), indices)
    return 1 / _rows(_move(ones, None, None, indices, _ALL, len(weight)), indices)[:, 0]


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """weight[input]. Row `padding_idx` gets no gradient, and `max_norm` shrinks rows in place.

    With `sparse`, the gradient has the same values and is stored densely all the same.
    """
    indices, padding = _prepare(input, weight, padding_idx, max_norm, norm_type)
    scaled = scale_grad_by_freq and flag(scale_grad_by_freq, "scale_grad_by_freq")
    scales = _inverse_frequencies(indices, weight) if scaled else None
    rows = _look_up(weight, indices, padding, scales)
    return rows if indices is input else rows.reshape(*input._array.shape, weight._array.shape[1])


@checks_flags
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of the embeddings in each bag, leaving out `padding_idx`.

    The bags are the rows of a matrix `input`, or the stretches of a vector that start at `offsets`.
    """
    require_choice(mode, "mode", ("sum", "mean", "max"))
    if scale_grad_by_freq:
        raise NotImplementedError("scale_grad_by_freq works with Embedding, not with bags")
    if per_sample_weights is not None:
        _check_sample_weights(per_sample_weights, input, weight, mode)
    if input.ndim == 2 and offsets is None:
        starts, closed = np.arange(len(input)) * input.shape[1], 0
    elif input.ndim == 1 and offsets is not None and offsets.ndim == 1:
        starts, closed = _integers(offsets, "offsets")._array, int(include_last_offset)
    else:
        raise ValueError(
            "give a matrix of indices and no offsets, or a vector of indices and one of offsets, "
            f"not shapes {input._array.shape} and {None if offsets is None else offsets.shape}"
        )
    if len(starts) < closed:
        raise RuntimeError("include_last_offset=True needs at least one offset")
    indices, padding = _prepare(input, weight, padding_idx, max_norm, norm_type)
    count, flat = len(starts) - closed, indices._array
    bags, shares = tape.empty(flat.shape, np.int64), tape.empty(flat.shape, weight._array.dtype)
    tape.run(embeddings.assign_bags, flat, starts, closed, padding, bags, shares)
    if mode == "max":
        rows, places = _rows(weight, indices), tape.empty((count, weight.shape[1]), np.int64)
        tape.run(embeddings.find_largest, rows._array, bags, places)
        return _rows(rows.reshape(rows.numel(), 1), wrap(places.reshape(-1))).reshape(places.shape)
    scales = wrap(shares) if mode == "mean" else None
    if per_sample_weights is not None:
        scales = per_sample_weights.flatten()
    return _move(weight, scales, indices, wrap(bags), _ALL, count)


def _check_sample_weights(scales: Tensor, input: Tensor, weight: Tensor, mode: str) -> None:
    if mode != "sum":
        raise NotImplementedError(f"per_sample_weights need mode='sum', not {mode!r}")
    if scales.shape != input.shape:
        raise ValueError(
            f"per_sample_weights have shape {tuple(scales.shape)}, the input {tuple(input.shape)}"
        )
    if scales.dtype != weight.dtype:
        raise RuntimeError(f"per_sample_weights are {scales.dtype}, the weight {weight.dtype}")
