"""What the shortened compiler does differently from Numba's own."""

import contextlib
import gc
import itertools

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tinyreg.jit import compiler
from tinyreg.jit.compiler import Array, Kernel, Out, helper, in_float32, large_helper


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def extremes(x: Array, out: Out) -> None:
    out[0], out[1] = min(x[0], x[1], x[2]), max(x[0], x[1], x[2])
    out[2], out[3] = min(x[0], 1), max((x[1], 0.5))


@pytest.mark.parametrize(
    "values", [[np.nan, -np.inf, -0.0, 0.0, 2.5], [-(2**40), 0, 3], np.uint8([0, 3, 200])]
)
def test_min_and_max_agree_with_python_even_on_nan_and_signed_zeros(values):
    kernel, out, expected = Kernel(extremes), np.empty(4), np.empty(4)
    for x in map(np.array, itertools.product(values, repeat=3)):
        kernel(x, out)
        extremes(x, expected)
        assert_array_equal(out.view(np.int64), expected.view(np.int64))


@helper
def width(x):
    return 64


@in_float32(width)
def _width_in_float32(x):
    return 32


@large_helper
def checked(x):
    if x < 0:
        raise ValueError("negative")
    return width(x)


def widths(x: Array, out: Out) -> None:
    out[0], out[1] = width(x[0]), checked(x[1])


@pytest.mark.parametrize("bits", [32, 64])
def test_helpers_are_chosen_by_dtype_and_may_raise_also_from_the_cache(bits):
    x, out = np.ones(2, f"float{bits}"), np.zeros(2)
    for kernel in (Kernel(widths), Kernel(widths)):
        kernel(x, out)
        assert out.tolist() == [bits, bits]
        with pytest.raises(ValueError, match="negative"):
            kernel(-x, out)
    assert kernel.stats.cache_hits


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize("interrupted", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(running, interrupted, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    if interrupted:
        monkeypatch.setattr(compiler.KernelCompiler, "compile_extra", interrupt)
    (gc.enable if running else gc.disable)()
    try:
        with pytest.raises(KeyboardInterrupt) if interrupted else contextlib.nullcontext():
            Kernel(extremes)(np.ones(3), np.empty(4))
        assert gc.isenabled() == running
    finally:
        gc.enable()


def test_other_users_of_numba_keep_all_of_it():
    Kernel(extremes)(np.ones(3), np.empty(4))
    assert numba.njit(lambda n: max([i % 4 for i in range(n)]))(6) == 3
