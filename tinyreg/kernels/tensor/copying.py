"""Copying, filling and selecting elements."""

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.vectors import advance, pointer


@kernel
def convert(source: Array, out: Out) -> None:
    for i in range(out.size):
        out.flat[i] = source.flat[i]


@kernel
def fill(source: Array, out: Out) -> None:
    value = source[0]
    for i in range(out.size):
        out[i] = value


@kernel
def next_rows(order: Array, cursor: Out, out: Out) -> None:
    """The next entries of `order`. The cursor returns to the start after the last one."""
    for i in range(out.size):
        out[i] = order[cursor[0]]
        cursor[0] = cursor[0] + 1 if cursor[0] + 1 < order.size else 0


@kernel
def reverse_rows(source: Array, out: Out) -> None:
    """out = source[:, ::-1]. This loop vectorizes, and NumPy's does not."""
    for i in range(len(out)):
        end, target = advance(pointer(source), (i + 1) * out.shape[1] - 1), out[i]
        for j in range(len(target)):
            target[j] = end[-j]


@kernel
def choose(condition: Array, a: Array, b: Array, out: Out) -> None:
    """out = a where the condition holds, else b. An operand of one element stands for all."""
    size = out.size
    if condition.size == a.size == size and b.size == 1:  # the common cases vectorize
        for i in range(size):
            first, second = a[i], b[0]
            out[i] = first if condition[i] else second
    elif condition.size == b.size == size and a.size == 1:
        for i in range(size):
            first, second = a[0], b[i]
            out[i] = first if condition[i] else second
    elif condition.size == a.size == b.size == size:
        for i in range(size):
            first, second = a[i], b[i]
            out[i] = first if condition[i] else second
    else:
        for i in range(size):
            first, second = a[min(i, a.size - 1)], b[min(i, b.size - 1)]
            out[i] = first if condition[min(i, condition.size - 1)] else second
