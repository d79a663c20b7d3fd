"""Batches of sequences of different lengths: padded, or packed by time."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tinyreg import _absent
from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.ops import public as ops
from tinyreg.ops.base.dtypes import cast, require_tensor
from tinyreg.ops.shape.joining import _join, in_common_dtype

__all__ = [
    "PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence",
    "pad_sequence", "unpack_sequence", "unpad_sequence",
]  # fmt: skip


class _Packed(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Packed):
    """The first step of every sequence, longest first, then every second step, and so on."""

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Any,
        sorted_indices: Any = None,
        unsorted_indices: Any = None,
    ) -> "PackedSequence":
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> "PackedSequence":
        """The same sequences with `data.to(...)`."""
        return self._replace(data=self.data.to(*args, **kwargs))


def checked_sizes(packed: PackedSequence) -> list[int]:
    """How many sequences run at each step."""
    sizes = packed.batch_sizes.tolist()
    falling = all(a >= b for a, b in pairwise([*sizes, 1]))
    if not sizes or not falling or sum(sizes) != len(packed.data):
        raise RuntimeError(
            f"batch_sizes {sizes} must be positive, never rise, and add up to {len(packed.data)}"
        )
    return sizes


@checks_flags
def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences as (longest, batch, ...), filling up the shorter ones."""
    sequences = list(sequences)
    if not sequences:
        raise RuntimeError("pad_sequence needs at least one sequence")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"padding_side must be 'left' or 'right', not {padding_side!r}")
    shapes = [require_tensor(sequence)._array.shape for sequence in sequences]
    if () in shapes or len({shape[1:] for shape in shapes}) > 1:
        raise RuntimeError(f"sequences may differ in their first dimension only, not as {shapes}")
    longest, kind = max(shapes)[0], sequences[0]._array.dtype
    places: list[Any] = [(...,)]  # the padding goes everywhere first
    for i, shape in enumerate(shapes):
        steps = slice(shape[0]) if padding_side == "right" else slice(longest - shape[0], None)
        places.append((i, steps) if batch_first else (steps, i))
    leading = (len(shapes), longest) if batch_first else (longest, len(shapes))
    parts = [sequences[0].new_full((), padding_value), *sequences]
    parts = list(in_common_dtype(parts, "pad_sequence")[0])
    return cast(_join(parts, places, leading + shapes[0][1:]), kind)


@checks_flags
def unpad_sequence(
    padded_sequences: Tensor, lengths: Any, batch_first: bool = False
) -> list[Tensor]:
    """Undo `pad_sequence`."""
    batch = padded_sequences if batch_first else padded_sequences.transpose(0, 1)
    return [sequence[: int(length)] for sequence, length in zip(batch, lengths, strict=True)]


@checks_flags
def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding, so that a recurrent layer stops at the end of each sequence."""
    input = input.transpose(0, 1) if batch_first else input
    steps, batch = input.shape[:2]
    lengths = np.array(lengths.tolist() if isinstance(lengths, Tensor) else lengths, np.int64)
    if lengths.shape != (batch,) or not batch or lengths.min() < 1 or lengths.max() > steps:
        raise RuntimeError(f"expected {batch} lengths from 1 to {steps}, not {lengths.tolist()}")
    if enforce_sorted and (np.diff(lengths) > 0).any():
        raise RuntimeError("lengths must be in decreasing order: pass enforce_sorted=False")
    order = np.argsort(-lengths, kind="stable")
    times, ranks = np.nonzero(np.arange(steps)[:, None] < lengths[order])
    data = input.flatten(0, 1)[wrap(times * batch + order[ranks])]
    indices = () if enforce_sorted else (wrap(order), wrap(np.argsort(order)))
    return PackedSequence(data, wrap(np.bincount(times)), *indices)


@checks_flags
def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: the padded batch, and the lengths."""
    sizes, data = checked_sizes(sequence), sequence.data
    steps = len(sizes) if total_length is None else total_length
    if steps < len(sizes):
        raise ValueError(f"total_length={steps} is less than the longest length, {len(sizes)}")
    running = np.arange(sizes[0]) < np.array(sizes + [0] * (steps - len(sizes)))[:, None]
    rows = np.full(running.shape, len(data))  # one row past the data holds the padding
    rows[running] = np.arange(len(data))
    order = slice(None) if sequence.unsorted_indices is None else sequence.unsorted_indices.tolist()
    rows = rows[:, order].T if batch_first else rows[:, order]
    filled = ops.cat([data, data.new_full((1, *data.shape[1:]), padding_value)])
    return filled[wrap(np.ascontiguousarray(rows))], wrap(running.sum(0)[order])


@checks_flags
def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences."""
    lengths = [len(sequence) for sequence in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))


_absent.explain(__name__)
