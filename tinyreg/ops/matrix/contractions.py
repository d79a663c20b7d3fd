"""Sums of products over named dimensions, as batched matrix products."""

from __future__ import annotations

import itertools
import math
import operator
import re
import string
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyreg.autograd.op import op
from tinyreg.ops import Op
from tinyreg.ops.base.dtypes import promote, require_tensor
from tinyreg.ops.elementwise.arithmetic import mul
from tinyreg.ops.matrix.products import matmul
from tinyreg.ops.reduce.sums import _sum
from tinyreg.ops.reduce.sums import sum as sum_over
from tinyreg.ops.shape.diagonals import diagonal
from tinyreg.ops.shape.shapes import broadcast_shapes, remembered
from tinyreg.ops.shape.stacking import listed
from tinyreg.ops.shape.views import _expand, _permute, _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["cross", "einsum", "kron", "tensordot"]

_SPARE = "0123456789"  # letters for the dimensions under an ellipsis


def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with ellipses spelled out."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    given, inputs = left.split(","), []
    for letters, rank in zip(given, ranks, strict=False):
        hidden = max(rank - len(letters) + 3, 0)
        inputs.append(letters.replace("...", _SPARE[len(_SPARE) - hidden :], 1))
    every = "".join(inputs)
    batch = "".join(c for c in _SPARE if c in every)
    once = "".join(sorted(c for c in every if every.count(c) == 1 and c not in batch))
    output = right.replace("...", batch, 1) if arrow else batch + once
    if (
        len(given) != len(ranks)
        or tuple(map(len, inputs)) != ranks
        or not re.fullmatch(r"([a-zA-Z,]|\.\.\.)*", left + right)
        or len(set(output) & set(every)) != len(output)
    ):
        raise RuntimeError(f"the equation {equation!r} does not fit operands of {ranks} dimensions")
    return inputs, output


class _Term:
    """The steps that an operand or a product goes through, worked out from its letters alone."""

    def __init__(self, letters: str, shape: tuple[int, ...], size: dict[str, int]) -> None:
        self.letters, self.shape, self.size = letters, shape, size
        self.steps: list[tuple[Any, ...]] = []

    def __call__(self, x: Tensor) -> Tensor:
        for function, *args in self.steps:
            x = function(x, *args)
        return x

    def fit(self, view: Op, groups: Sequence[str]) -> _Term:
        """Expand or reshape to one dimension for each group of letters."""
        if (shape := self._sizes(groups)) != self.shape:
            self.steps.append((view, shape))
            self.shape = shape
        return self

    def keep_only(self, needed: str) -> None:
        """Take the diagonals of repeated letters, and sum over those that are not needed."""
        while twice := next((c for c in self.letters if self.letters.count(c) > 1), ""):
            places = self.letters.index(twice), self.letters.rindex(twice)
            others = [c for i, c in enumerate(self.letters) if i not in places]
            self.step([*others, twice], diagonal, 0, *places)
        if spare := [i for i, c in enumerate(self.letters) if c not in needed]:
            self.step([c for c in self.letters if c in needed], sum_over, spare)

    def arrange(self, groups: Sequence[str]) -> None:
        """Put the letters in the order of the groups, and make a dimension of each group."""
        if (order := "".join(groups)) != self.letters:
            self.step(order, _permute, tuple(map(self.letters.index, order)))
        self.fit(_reshape, groups)

    def step(self, letters: Sequence[str], *call: Any) -> None:
        """Add a function and its further arguments, after which the term has these letters."""
        self.steps.append(call)
        self.letters, self.shape = "".join(letters), self._sizes(letters)

    def _sizes(self, groups: Sequence[str]) -> tuple[int, ...]:
        return tuple(math.prod(self.size[c] for c in group) for group in groups)


def _contract(a: _Term, b: _Term, needed: str) -> tuple[Op, _Term]:
    """Prepare two terms for a product. Returns which product, and the term that it makes."""
    a.keep_only(needed + b.letters)
    b.keep_only(needed + a.letters)
    rows = "".join(c for c in a.letters if c not in b.letters)
    columns = "".join(c for c in b.letters if c not in a.letters)
    batch = "".join(c for c in a.letters if c in b.letters and c in needed)
    inner = "".join(c for c in a.letters if c in b.letters and c not in needed)
    if not rows and not columns:  # a matrix product is slow at making single numbers
        b.arrange(a.letters)
        product = _Term(a.letters, a.shape, a.size)
        if inner:
            product.step(batch, _sum, tuple(map(a.letters.index, inner)), False)
        return mul, product
    leading = [batch] if batch else []
    a.arrange([*leading, rows, inner])
    b.arrange([*leading, inner, columns])
    product = _Term(batch + rows + columns, a.shape[:-1] + b.shape[-1:], a.size)
    return matmul if inner else mul, product.fit(_reshape, product.letters)


@remembered
def _plan(equation: str, *shapes: tuple[int, ...]) -> tuple[list[_Term], list[tuple[Op, _Term]]]:
    """A term for each operand, and the products that join them from left to right."""
    inputs, output = _parse(equation, tuple(map(len, shapes)))
    size: dict[str, int] = {}
    for letter, length in zip("".join(inputs), itertools.chain(*shapes), strict=True):
        if size.get(letter, 1) == 1:
            size[letter] = length
        elif length not in (1, size[letter]):
            raise RuntimeError(f"in {equation!r}, {letter} has sizes {size[letter]} and {length}")
    terms = [_Term(own, shapes[i], size).fit(_expand, own) for i, own in enumerate(inputs)]
    result, products = terms[0], []
    for i in range(1, len(terms)):
        products.append(_contract(result, terms[i], output + "".join(inputs[i + 1 :])))
        result = products[-1][1]
    result.keep_only(output)
    result.arrange(output)
    return terms, products


def einsum(equation: str, *operands: Tensor | Sequence[Tensor]) -> Tensor:
    """Multiply the operands, from left to right, and sum over the letters that the result lacks."""
    tensors = listed(operands)
    terms, products = _plan(equation, *[require_tensor(x)._array.shape for x in tensors])
    result = terms[0](tensors[0])
    for i, (multiply, finish) in enumerate(products, 1):
        result = finish(multiply(result, terms[i](tensors[i])))
    return result.contiguous()


def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] = 2) -> Tensor:
    """Sum the products over the last `dims` of `a` and the first of `b`, or over two lists."""
    own, other = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    left, right = string.ascii_lowercase[: a.ndim], list(string.ascii_uppercase[: b.ndim])
    for i, j in zip(own, other, strict=True):
        right[j] = left[i]
    free = [c for c in (*left, *right) if (c in left) != (c in right)]
    return einsum(f"{left},{''.join(right)}->{''.join(free)}", a, b)


def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a copy of `other` scaled by each element of `input`."""
    ndim = max(input.ndim, other.ndim)
    outer, inner = ((1,) * (ndim - x.ndim) + x._array.shape for x in (input, other))
    blocks = _reshape(input, tuple([k for n in outer for k in (n, 1)]))
    within = _reshape(other, tuple([k for n in inner for k in (1, n)]))
    return _reshape(blocks * within, tuple(map(operator.mul, outer, inner)))


_NEXT = np.array([1, 2, 0])


def _crossed(a: np.ndarray, b: np.ndarray, axis: int) -> np.ndarray:
    return (a * b.take(_NEXT, axis) - a.take(_NEXT, axis) * b).take(_NEXT, axis)


_cross: Op = op(
    _crossed,
    lambda g, b, axis: _cross(b, g, axis),
    lambda g, a, axis: _cross(g, a, axis),
    name="cross",
)


def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product along `dim`, or along the first dimension of size 3."""
    left, right = require_tensor(input)._array.shape, require_tensor(other)._array.shape
    if dim is None:
        dim = left.index(3) if 3 in left else -1
    if not input.size(dim) == other.size(dim) == 3 or (dim >= 0 and len(left) != len(right)):
        raise RuntimeError(f"shapes {left} and {right} need size 3 in dimension {dim}")
    broadcast_shapes(left, right)  # it raises if they do not fit
    return _cross(*promote(input, other), dim)


class TensorMethods:
    """What `Tensor` inherits from this file."""

    __slots__ = ()

    cross = cross
    kron = kron
