"""The compound updates of hand-written optimizers, each in one pass."""

from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.scalars import like

TERM, PRODUCT, QUOTIENT, GAP = range(4)


@kernel
def add_scaled(form: int, scale: float, a: Array, b: Array, out: Out) -> None:
    """out += scale times a, a · b, a / b or a − out."""
    factor = like(out, scale)
    if form == TERM:
        for i in range(out.size):
            out[i] += factor * a[i]
    elif form == PRODUCT:
        for i in range(out.size):
            out[i] += factor * (a[i] * b[i])
    elif form == QUOTIENT:
        for i in range(out.size):
            out[i] += factor * (a[i] / b[i])
    elif scale < 0.5:
        for i in range(out.size):
            out[i] += factor * (a[i] - out[i])
    else:  # from the nearer end, so that a scale of 1 gives exactly a
        for i in range(out.size):
            out[i] = a[i] - like(out, 1 - scale) * (a[i] - out[i])
