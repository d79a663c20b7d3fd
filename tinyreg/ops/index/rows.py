"""Weighted sums of a table's rows, for embeddings and sparse products."""

from typing import Any

import numpy as np

from tinyreg import tape
from tinyreg.autograd.op import op
from tinyreg.kernels.layers import embeddings
from tinyreg.kernels.layers.embeddings import NO_ROW
from tinyreg.ops import Op
from tinyreg.ops.reduce.sums import _sum

_ALL = (NO_ROW, NO_ROW)


def _moved(
    source: np.ndarray, scales: Any, origins: Any, targets: Any, skipped: Any, height: int
) -> np.ndarray:
    """The product of a sparse matrix and `source`: see the kernel `move_rows`."""
    out = tape.empty((height, source.shape[1]), source.dtype)
    count = len(targets if origins is None else origins)
    try:
        tape.run(embeddings.move_rows, source, origins, targets, scales, *skipped, count, out)
    except IndexError:
        wrong = origins[(origins < 0) | (origins >= len(source))][0]
        raise IndexError(
            f"the index {wrong} is out of range for {len(source)} embeddings: "
            f"indices must run from 0 to {len(source) - 1}"
        ) from None
    return out


def _source_gradient(
    g: Any, scales: Any, origins: Any, targets: Any, skipped: Any, shape: Any
) -> Any:
    return _move(g, scales, targets, origins, skipped[::-1], shape[0])


def _scales_gradient(g: Any, source: Any, origins: Any, targets: Any, skipped: Any) -> Any:
    return _sum(_rows(source, origins, skipped[0]) * _rows(g, targets, skipped[1]), (1,), False)


def _rows(table: Any, indices: Any, skipped: int = NO_ROW) -> Any:
    if indices is None:
        return table
    return _move(table, None, indices, None, (skipped, NO_ROW), len(indices))


_move: Op = op(_moved, _source_gradient, _scales_gradient, name="embedding_bag", native=True)
