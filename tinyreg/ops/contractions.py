"""Sums of products over named dimensions, as batched matrix products."""

from __future__ import annotations

import functools
import math
import operator
import re
import string
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tinyreg.ops.dtypes import require_tensor
from tinyreg.ops.products import matmul
from tinyreg.ops.views import _permute, _reshape

if TYPE_CHECKING:
    from tinyreg._tensor import Tensor

__all__ = ["cross", "einsum", "kron", "tensordot"]

Term = tuple["Tensor", str]  # a tensor, and a letter for each of its dimensions

_SPARE = "0123456789"  # letters for the dimensions under an ellipsis


@functools.lru_cache(256)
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


def _arranged(x: Tensor, letters: str, order: str) -> Tensor:
    return x if letters == order else _permute(x, tuple(map(letters.index, order)))


def _only(x: Tensor, letters: str, needed: str) -> Term:
    """Take the diagonals of repeated letters, and sum over those that are not needed."""
    while len(set(letters)) < len(letters):
        twice = next(c for c in letters if letters.count(c) > 1)
        first = letters.index(twice)
        x = x.diagonal(0, first, letters.index(twice, first + 1))
        letters = letters.replace(twice, "", 2) + twice
    if spare := [i for i, c in enumerate(letters) if c not in needed]:
        return x.sum(spare), "".join(c for c in letters if c in needed)
    return x, letters


def _contract(first: Term, second: Term, needed: str, size: dict[str, int]) -> Term:
    (a, left), (b, right) = _only(*first, needed + second[1]), _only(*second, needed + first[1])
    batch = "".join([c for c in left if c in right and c in needed])
    inner = "".join([c for c in left if c in right and c not in needed])
    rows, columns = (
        "".join([c for c in left if c not in right]),
        "".join([c for c in right if c not in left]),
    )

    def matrices(x: Tensor, letters: str, *groups: str) -> Tensor:
        shape = [math.prod([size[c] for c in group]) for group in groups]
        return _reshape(
            _arranged(x, letters, "".join(groups)), tuple(shape if batch else shape[1:])
        )

    a, b = matrices(a, left, batch, rows, inner), matrices(b, right, batch, inner, columns)
    letters = batch + rows + columns
    return _reshape(matmul(a, b) if inner else a * b, tuple([size[c] for c in letters])), letters


def einsum(equation: str, *operands: Tensor | Sequence[Tensor]) -> Tensor:
    """Multiply the operands, from left to right, and sum over the letters that the result lacks."""
    tensors: Any = (
        operands[0] if len(operands) == 1 and isinstance(operands[0], tuple | list) else operands
    )
    inputs, output = _parse(equation, tuple([require_tensor(x)._array.ndim for x in tensors]))
    size: dict[str, int] = {}
    for x, letters in zip(tensors, inputs, strict=True):
        for letter, length in zip(letters, x._array.shape, strict=True):
            if size.get(letter, 1) == 1:
                size[letter] = length
            elif length not in (1, size[letter]):
                raise RuntimeError(
                    f"in {equation!r}, {letter} has sizes {size[letter]} and {length}"
                )
    terms = []
    for x, letters in zip(tensors, inputs, strict=True):
        shape = tuple([size[c] for c in letters])
        terms.append((x if x._array.shape == shape else x.expand(shape), letters))
    result = terms[0]
    for i in range(1, len(terms)):
        result = _contract(result, terms[i], output + "".join(inputs[i + 1 :]), size)
    return _arranged(*_only(*result, output), output).contiguous()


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
    product = input.reshape([k for n in outer for k in (n, 1)]) * other.reshape(
        [k for n in inner for k in (1, n)]
    )
    return product.reshape(list(map(operator.mul, outer, inner)))


def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product along `dim`, or along the first dimension of size 3."""
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else -1
    if not input.size(dim) == other.size(dim) == 3:
        raise RuntimeError(f"shapes {input.shape} and {other.shape} need size 3 in dimension {dim}")
    return (input * other.roll(-1, dim) - input.roll(-1, dim) * other).roll(-1, dim)
