"""Every pair of dtypes, as tensors, 0-d tensors and Python numbers."""

import itertools
import operator

import pytest
import torch
from numpy.testing import assert_allclose

import tinyreg

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
OPERATORS = "add sub mul truediv floordiv mod pow eq lt ge and_ xor"
BINARY = {
    **{name: lambda T, a, b, n=name: getattr(operator, n)(a, b) for name in OPERATORS.split()},
    "imul": lambda T, a, b: operator.imul(a.clone() if T.is_tensor(a) else a, b),
    "result_type": lambda T, a, b: T.zeros((), dtype=T.result_type(a, b)),
}
UNARY = "abs neg sign square sqrt exp sigmoid floor reciprocal sum prod max any isnan logical_not"


def operands(T):
    tensors = [T.tensor(v).to(getattr(T, name)) for name in DTYPES for v in ([3, 2], 2)]
    return [*tensors, True, 3, 1.5]


def compare(call, ours, theirs):
    try:
        expected = call(torch, *theirs)
    except (RuntimeError, TypeError):
        return  # PyTorch has no version for these dtypes
    result = call(tinyreg, *ours)
    assert str(result.dtype) == str(expected.dtype), theirs
    assert_allclose(result.numpy(), expected.numpy(), 2e-3, err_msg=str(theirs))


@pytest.mark.parametrize("name", BINARY)
def test_two_operands_meet_in_pytorchs_dtype(name):
    pairs = (itertools.product(operands(T), repeat=2) for T in (tinyreg, torch))
    for ours, theirs in zip(*pairs, strict=True):
        if any(map(torch.is_tensor, theirs)):
            compare(BINARY[name], ours, theirs)


@pytest.mark.parametrize("name", UNARY.split())
def test_one_operand_gives_pytorchs_dtype(name):
    for ours, theirs in zip(operands(tinyreg)[:-3], operands(torch), strict=False):
        compare(lambda T, x: getattr(T, name)(x), [ours], [theirs])


def test_python_floats_follow_the_default_dtype():
    tinyreg.set_default_dtype(tinyreg.float64)
    n = tinyreg.arange(3)
    results = [n / 2, n * 0.5, n.exp(), tinyreg.tensor(0.1), tinyreg.Tensor([1]), tinyreg.rand(1)]
    assert {x.dtype for x in results} == {tinyreg.float64}
