"""How a tape calls machine code: arguments on every platform, and errors from NumPy's loops."""

import platform
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import special

import tinyreg
from tinyreg import nn, tape
from tinyreg.jit import calling
from tinyreg.jit.compiler import Array, Kernel, Out, Strided
from tinyreg.tape.program import NativeCalls
from tinyreg.tape.recorder import Call

# For each letter: an annotation, how a kernel reads such an argument, and a value from a number.
KINDS = {
    "f": (float, "{}", lambda n: n + 0.25),
    "F": (float | None, "{}", lambda n: n + 0.5),
    "i": (int, "{}", lambda n: -n - 2**40),
    "n": (Array | None, "{} is None", lambda n: None),
    "0": (Array, "{}[()]", lambda n: np.array(n, np.int8)),
    "a": (Array, "{}[-1]", lambda n: np.arange(n + 2, dtype=np.float32)),
    "s": (Strided, "{}[-1, 1, 1]", lambda n: np.arange(24.0).reshape(2, 3, 4).T[::-1] + n),
}
ORDERS = ["", "fi", "ifa", "nF0", "f" * 11 + "in" * 5 + "fas", "sf" * 13]


def echo(order):
    """A kernel that writes down what it reads, its arguments, and what it should write."""
    names = [f"x{i}" for i in range(len(order))]
    reads = [KINDS[letter][1].format(name) for letter, name in zip(order, names, strict=True)]
    body = "".join(f"\n    out[{i}] = {read}" for i, read in enumerate(["7", *reads]))
    exec(f"def function({', '.join([*names, 'out'])}):{body}", scope := {"__name__": __name__})
    function = scope["function"]
    kinds = [KINDS[letter] for letter in order]
    function.__annotations__ = dict(zip(names, (k[0] for k in kinds), strict=True), out=Out)
    values = [kind[2](i) for i, kind in enumerate(kinds)]
    function(*values, expected := np.zeros(len(order) + 1))
    return Kernel(function), (*values, np.zeros_like(expected)), expected


@pytest.fixture(scope="module", params=ORDERS)
def case(request):
    return echo(request.param)


def test_a_row_delivers_any_arguments(case):
    kernel, args, expected = case
    args[-1][:] = 0
    NativeCalls([Call(kernel, args)]).play(1, ())
    assert_array_equal(args[-1], expected)


def kernel_and_entry(kernel, args):
    """The optimized LLVM code, and the names of these two functions in it."""
    kernel.entry(args)
    [compiled] = kernel.overloads.values()
    names = compiled.fndesc.llvm_func_name, compiled.fndesc.llvm_cfunc_wrapper_name
    return compiled.library.get_llvm_str(), *names


def test_an_entry_calls_with_the_types_that_its_kernel_declares(case):
    """LLVM then passes them rightly on every platform, whatever its registers and stack."""
    code, kernel, entry = kernel_and_entry(*case[:2])
    module = llvm.parse_assembly(code)
    [block] = module.get_function(entry).blocks
    [call] = [step for step in block.instructions if step.opcode == "call"]
    *given, callee = call.operands
    declared = [str(argument.type) for argument in module.get_function(kernel).arguments]
    assert callee.name == kernel and [str(value.type) for value in given] == declared
    assert set(declared) <= {"i64", "double", "ptr"}  # each fills one cell of a row


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs x86 code")
def test_a_row_reaches_a_kernel_that_has_microsofts_convention(case):
    _, args, expected = case
    code, kernel, entry = kernel_and_entry(*case[:2])
    mention = rf"(noundef |range\([^)]*\) )*i32 @\"?{re.escape(kernel)}\b"
    code, count = re.subn(mention, r"win64cc \g<0>", code)
    assert count == 3  # the definition, and the calls from the entry and from Python
    machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
    with llvm.create_mcjit_compiler(llvm.parse_assembly(code), machine) as engine:
        calls = NativeCalls([Call(*case[:2])])
        calls.rows[calling.ENTRY] = engine.get_function_address(entry)
        args[-1][:] = 0
        calls.play(1, ())
    assert_array_equal(args[-1], expected)


def counted(ufunc, *operands):
    """A step that counts before and after a ufunc's call, a tape of it, and the two counts."""
    before, after, one = np.zeros(1), np.zeros(1), np.ones(1)

    def step():
        tape.add_to(before, one)
        tape.apply(ufunc, *operands)
        tape.add_to(after, one)

    recorded = tape.record(step)
    assert [type(segment) for segment in recorded.segments] == [NativeCalls]
    return step, recorded, lambda: (before.item(), after.item())


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize("run", [lambda function: function(), in_a_thread], ids=["here", "thread"])
@pytest.mark.parametrize(
    ("ufunc", "state", "error"),
    [
        (np.power, "ignore", RuntimeError),
        (special.gammaln, "raise", special.SpecialFunctionError),
        (special.psi, "warn", special.SpecialFunctionWarning),
    ],
)
def test_an_error_in_a_loop_stops_a_replay_as_it_stops_eager_mode(ufunc, state, error, run):
    x = np.full((3, 4), 2, np.int64 if ufunc is np.power else float)[:, :3]
    step, recorded, counts = counted(ufunc, *[x] * ufunc.nin)
    x[1, 1] = -1

    def messages():
        with special.errstate(all=state), warnings.catch_warnings(action="error"):
            with pytest.raises(error) as replayed:
                recorded.play(5)
            assert counts() == (2, 1)
            with pytest.raises(error) as eager:
                step()
        return str(replayed.value), str(eager.value)

    replayed, eager = run(messages)
    assert replayed == eager
    x[1, 1] = 2
    recorded.play(2)
    assert counts() == (5, 3)


def test_a_negative_integer_power_ends_fit_in_the_same_way_with_and_without_capture():
    def loss(output, target):
        return (output - target**target).square().mean()

    def outcome(capture):
        tinyreg.manual_seed(0)
        model, data = nn.Linear(1, 1), (tinyreg.ones(40, 1), tinyreg.full((40, 1), 2))
        data[1][30] = -1
        options = {"epochs": 2, "batch_size": 1, "seed": 1, "capture": capture}
        optimizer = tinyreg.optim.SGD(model.parameters(), lr=0.01)
        with pytest.raises(RuntimeError, match="negative integer powers") as raised:
            tinyreg.fit(model, data, loss=loss, optimizer=optimizer, **options)
        in_a_replay = raised.traceback[-1].name == "play"
        return in_a_replay, str(raised.value), model.weight.item()

    assert outcome(True) == (True, *outcome(False)[1:])


def test_scipy_does_not_report_the_overflow_of_an_earlier_call():
    large, three, out = np.array([1e300]), np.array([3.0]), np.zeros(1)

    def step():
        tape.apply(np.multiply, large, large)
        tape.assign(out, tape.apply(special.gammaln, three))

    with special.errstate(all="raise"):
        recorded = tape.record(step)
        out[0] = 0
        recorded.play()
    assert out[0] == special.gammaln(3.0)


LEFT_RUNNING = """
import threading, time, numpy as np
from tinyreg import tape
total, one = np.zeros(1), np.ones(1)
recorded = tape.record(lambda: tape.add_to(total, one))
threading.Thread(target=recorded.play, args=[10**15], daemon=True).start()
while total[0] < 100:
    time.sleep(0.01)
"""


def test_python_exits_cleanly_while_a_daemon_thread_replays():
    subprocess.run([sys.executable, "-c", LEFT_RUNNING], check=True, timeout=300)
