"""The low level: products, threads, the cache on disk and other processors."""

import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinyreg
from tests.table.rows import LAYOUTS, laid_out
from tinyreg import nn, tape
from tinyreg.autograd.op import op
from tinyreg.jit.compiler import Array, Out, kernel
from tinyreg.jit.scalars import exp
from tinyreg.kernels.matmul import products

SIZES = st.sampled_from([0, 1, 2, 3, 5, 7, 13, 16, 17, 33, 63, 64, 65, 129, 300])


@settings(max_examples=400)
@given(
    st.tuples(SIZES, SIZES, SIZES),
    st.tuples(*[st.sampled_from(LAYOUTS)] * 2),
    st.sampled_from([np.float32, np.float64]),
    st.integers(1, 3),
    st.sampled_from([0.0, 0.2, 0.5, 1.0]),
)
def test_products_of_any_size_and_layout_stay_in_bounds(sizes, layouts, dtype, parts, density):
    (m, k, n), random = sizes, np.random.default_rng(0)
    a = random.normal(size=(m, k)) * (random.random((m, k)) < density)
    a, b = map(laid_out, (a.astype(dtype), random.normal(size=(k, n)).astype(dtype)), layouts)
    bias, guarded = random.normal(size=n).astype(dtype), np.full(m * n + 128, np.nan, dtype)
    out = guarded[64:-64].reshape(m, n)
    for part in range(parts):
        products.matmul(part, parts, a, b, bias, out)
    assert_allclose(out, a.astype(float) @ b + bias, atol=1000 * np.finfo(dtype).eps)
    assert np.isnan(guarded[:64]).all() and np.isnan(guarded[-64:]).all()


def product_of(a, b):
    out = np.empty((len(a), b.shape[1]), a.dtype)
    products.matmul(0, 1, a, b, out[0, :0], out)
    return out


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [64, 100, 128, 300])
def test_skipping_zeros_changes_no_bit(order, width):
    random = np.random.default_rng(0)
    a = np.asarray(random.normal(size=(270, 150)) * (random.random((270, 150)) < 0.2), "f", order)
    b = tape.aligned_empty((150, width), np.float32)
    b[...] = random.normal(size=b.shape)
    spaced = np.repeat(np.repeat(a, 2, 0), 2, 1)[::2, ::2]  # without a dense axis, none is skipped
    assert_array_equal(product_of(a, b), product_of(spaced, b.copy(order="F")))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_skipping_zeros_hides_no_nan(order, value):
    a, b = np.zeros((20, 100), np.float32, order), np.ones((100, 200), np.float32)
    b[70, 150] = a[13, 5] = value
    expected = np.zeros((20, 200))
    expected[13], expected[:, 150] = value, np.nan
    assert_array_equal(product_of(a, b), expected)


@kernel
def exponentials(x: Array, out: Out) -> None:
    for i in range(x.size):
        out[i] = exp(x[i])


def test_the_vectorized_exponential_is_accurate_and_keeps_special_values():
    x = np.concatenate([np.linspace(-86, 88.7, 10_000), [-np.inf, -200, 89, np.inf, np.nan]])
    x, out = x.astype(np.float32), np.empty(len(x), np.float32)
    exponentials(x, out)
    assert_allclose(out[:-5], np.exp(x[:-5].astype(float)), rtol=3e-7)
    assert_array_equal(out[-5:], [0, 0, np.inf, np.inf, np.nan])


def train_wide(_=None):
    with tinyreg.ops.random.streams.drawing_from(tinyreg.Generator()):
        model = nn.Sequential(nn.Linear(400, 400), nn.ReLU(), nn.Linear(400, 3))
        data = tinyreg.randn(128, 400), tinyreg.randint(0, 3, (128,))
    optimizer = tinyreg.optim.AdamW(model.parameters())
    options = {"epochs": 5, "batch_size": 64, "seed": 0}
    tinyreg.fit(model, data, loss=nn.CrossEntropyLoss(), optimizer=optimizer, **options)
    return model[0].weight.detach().numpy()


def test_results_do_not_depend_on_threads():
    before = tinyreg.get_num_threads()
    try:
        tinyreg.set_num_threads(1)
        alone = train_wide()
        tinyreg.set_num_threads(3)
        with ThreadPoolExecutor(3) as pool:
            for shared in pool.map(train_wide, range(3)):
                assert_array_equal(shared, alone)
    finally:
        tinyreg.set_num_threads(before)


@pytest.mark.parametrize("dtype", ["int64", "bool"])
def test_a_kernel_for_floats_refuses_other_dtypes_by_name(dtype):
    a, out = np.ones((2, 2), dtype), np.empty((2, 2), dtype)
    with pytest.raises(TypeError, match=f"matmul has no version for {dtype}"):
        products.matmul(0, 1, a, a, a[0], out)


def test_an_error_in_a_replayed_kernel_is_raised():
    table, index, out = tinyreg.ones(3, 2), tinyreg.tensor([1]), tinyreg.zeros(1, 2)
    recorded = tape.record(lambda: out.copy_(table[index]))
    index[0] = 3
    with pytest.raises(IndexError):
        recorded.play()


TRAIN = """
import sys, numba.core.event, tinyreg
from tinyreg import nn
with numba.core.event.install_recorder("numba:compile") as compiled:
    width = int(sys.argv[1])
    tinyreg.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, width), nn.ReLU(), nn.Dropout(0.1), nn.Linear(width, 3))
    data = tinyreg.randn(width, 5), tinyreg.randint(0, 3, (width,))
    history = tinyreg.fit(model, data, loss=nn.CrossEntropyLoss(), epochs=5, batch_size=7,
                          optimizer=tinyreg.optim.AdamW(model.parameters()))
print(len(compiled.buffer), history.captured, history["train_loss"][-1])
"""


def python(code, *arguments, cwd=None, **environment):
    command = [sys.executable, "-c", code, *arguments]
    folder = cwd or Path(tinyreg.__file__).parents[1]
    return subprocess.Popen(
        command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )


def printed(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return output.split()


def test_a_warm_process_compiles_nothing_even_for_a_new_shape():
    printed(python(TRAIN, "20"))
    assert printed(python(TRAIN, "37"))[:2] == ["0", "True"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 features")
def test_avx2_alone_gives_the_same_results():
    avx2 = python(TRAIN, "37", NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma")
    assert float(printed(avx2)[2]) == pytest.approx(float(printed(python(TRAIN, "37"))[2]), 1e-5)


FOR_ARM = """
import re, llvmlite.binding as llvm, numpy as np
from tinyreg.jit import vectors
vectors.VECTOR_BYTES, vectors.REGISTERS = 16, 32
from tinyreg.kernels.matmul import products
from tinyreg.tape import player
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
a, words = np.ones((9, 9), np.float32), np.zeros(8, np.int64)
out = np.empty_like(a)
products.matmul(0, 1, a, a.T, a[0], out)
player.play(words.ctypes.data, 1, 0)
arm = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
for kernel in (player.play, products.matmul):
    [code] = kernel.inspect_llvm().values()
    assembly = arm.emit_assembly(llvm.parse_assembly(re.sub("^target .*", "", code, flags=re.M)))
print(out.min(), out.max(), "fmla" in assembly)
"""


def test_the_vector_code_compiles_for_arm(tmp_path):
    process = python(
        FOR_ARM, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=""
    )
    assert printed(process) == ["10.0", "10.0", "True"]


DRAW = """
import tinyreg
print(tinyreg.__file__, tinyreg.rand(1, dtype=tinyreg.{}, generator=tinyreg.Generator()).item())
"""


def test_the_cache_survives_racing_processes_and_follows_an_edited_helper(tmp_path):
    package = tmp_path / "tinyreg"
    shutil.copytree(Path(tinyreg.__file__).parent, package, ignore=shutil.ignore_patterns("*.nb?"))

    def draws():
        racing = [python(DRAW.format(kind), cwd=tmp_path) for kind in ("float32", "float64")]
        results = [printed(process) for process in racing]
        assert all(path.startswith(str(package)) for path, _ in results)
        return [float(value) for _, value in results]

    cold = draws()
    assert cold == draws() and cold[0] == pytest.approx(cold[1], abs=1e-6)
    helper = package / "jit" / "scalars.py"
    cast = "context.cast(builder, args[1], value, kind)"
    helper.write_text(helper.read_text().replace(cast, "context.get_constant(kind, 2)"))
    assert draws() == [4, 4]


FORK = """
import multiprocessing, tinyreg
tinyreg.set_num_threads(2)
def work(_):
    return (tinyreg.ones(300, 300) @ tinyreg.ones(300, 300)).mean().item()
work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map(work, range(2)))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_helper_threads_do_not_hang_a_forked_child():
    assert printed(python(FORK)) == ["300.0", "300.0"]


@kernel
def write_number(number: int, out: Out) -> None:
    out[0] = number


write = op(lambda out, number: tape.run(write_number, number, out) or out, None, native=True)


def test_a_numpy_integer_is_replayed_as_a_number():
    out = tinyreg.zeros(1)
    recorded = tape.record(lambda: write(out, np.int64(7)))
    out.zero_()
    recorded.play()
    assert out.item() == 7


def test_a_computed_tensor_in_place_of_a_number_prevents_a_tape():
    out, count = tinyreg.zeros(1), tinyreg.tensor(1)
    assert "as a setting" in tape.record(lambda: write(out, count + 1))
