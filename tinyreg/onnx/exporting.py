"""The steps of an export: trace at several sizes, write one graph, and test it on other inputs."""

import contextlib
import itertools
import math
import pickle
import random
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.nn.modes import evaluation_mode
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import is_lazy
from tinyreg.onnx import ExportError
from tinyreg.onnx.signature import Axes, Call, named
from tinyreg.onnx.sizes import generalize, require_same_steps
from tinyreg.onnx.tracing import Trace
from tinyreg.onnx.writing import serialized
from tinyreg.random import fork_rng
from tinyreg.replay import state
from tinyreg.utils._optional import optional

Sizes = dict[str, int]  # of the free axes, by name
_OLDEST_OPSET, _USUAL_OPSET = 11, 17
_LARGEST_TEST = 2**24  # elements in all the tensors of a call


def convert(call: Call, axes: Axes | None, output_names: Sequence[str], opset: int | None) -> bytes:
    """The bytes of a file that has passed its test."""
    opset = _supported(_USUAL_OPSET if opset is None else opset)
    if any(map(is_lazy, call.module.parameters())):
        raise ExportError("the model has lazy layers without weights: call it once before export")
    with _left_as_it_was(call.module), _eagerly_in_eval_mode(call.module):
        count = len(_repeatable_trace(call).outputs)
        defaults = [f"output_{i}" for i in range(count)] if count > 1 else ["output"]
        names = named(output_names, defaults, "output")
        if shared := set(names) & set(call.names):
            raise ValueError(f"an input and an output cannot share a name: {sorted(shared)}")
        if axes is not None:
            return _Export(call, axes).tested(names, opset)
        try:
            return _Export(call, call.first_axes()).tested(names, opset)
        except ExportError as error:
            content = _Export(call, {}).tested(names, opset)
            message = f"the file takes only the example's shapes. With a free first axis: {error}"
            warnings.warn(message, stacklevel=3)
            return content


def _supported(opset: int) -> int:
    newest = optional("onnx").defs.onnx_opset_version()
    if not 1 <= opset <= newest:
        raise ValueError(f"opset_version must be from {_OLDEST_OPSET} to {newest}, not {opset}")
    if opset < _OLDEST_OPSET:
        message = f"the file has opset {_OLDEST_OPSET}, the oldest that tinyreg writes, not {opset}"
        warnings.warn(message, stacklevel=4)
    return max(opset, _OLDEST_OPSET)


def _repeatable_trace(call: Call) -> Trace:
    """The second of two calls. The first may fill caches, but not with values from its inputs."""
    derived: dict[int, Any] = {}
    Trace(call, call.examples, derived)
    before = pickle.dumps(_foreign_random_states())
    trace = Trace(call, call.examples, derived)
    if pickle.dumps(_foreign_random_states()) != before:
        raise ExportError(
            "the model draws from Python's or NumPy's random generator in eval mode, and the file "
            "would keep one draw. Draw only `if self.training`, or pass the noise as an input"
        )
    return trace


def _foreign_random_states() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state()


@contextlib.contextmanager
def _left_as_it_was(model: Module) -> Iterator[None]:
    """Undo the random draws of the trial calls, and what they store on the layers."""
    python_state, numpy_state = _foreign_random_states()
    attributes = [vars(layer) for layer in model.modules()]
    held = [x for own in attributes for x in own.values() if type(x) in (dict, list)]
    saved = [(container, container.copy()) for container in (*attributes, *held)]
    tensors = [x for own in attributes for x in own.values() if isinstance(x, Tensor)]
    weights = [(x, x._array, x._array.copy()) for x in tensors]  # `.data` can edit them unseen
    try:
        with fork_rng():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for tensor, array, values in weights:
            if array.tobytes() != values.tobytes():
                array[...] = values
            if tensor._array is not array:
                tensor.data = wrap(array)
        for container, contents in saved:
            if isinstance(container, list):
                container[:] = contents
            else:  # never emptied, since another thread may be reading it
                container.update(contents)
                for key in container.keys() - contents.keys():
                    del container[key]


@contextlib.contextmanager
def _eagerly_in_eval_mode(model: Module) -> Iterator[None]:
    outermost, state.outermost = state.outermost, False  # a replay would skip the model's calls
    try:
        with evaluation_mode(model):
            yield
    finally:
        state.outermost = outermost


class _Export:
    """The traces of a call with certain free axes."""

    def __init__(self, call: Call, axes: Axes) -> None:
        self.call, self.random = call, np.random.default_rng(0)
        try:
            self._explore(axes)
        except ExportError:
            # Axes may have to be equal although their names differ, as the rows of two inputs do.
            kinds = {(i, axis): (axis, call.examples[i].shape[axis]) for i, axis in axes}
            first = {kinds[place]: name for place, name in reversed(axes.items())}
            if (tied := {place: first[kinds[place]] for place in axes}) == axes:
                raise
            self._explore(tied)

    def _explore(self, axes: Axes) -> None:
        """Trace with each axis at several sizes, and then with all of them changed together."""
        self.axes, self.example = axes, dict[str, int]()
        for (i, axis), name in axes.items():
            size = self.call.examples[i].shape[axis]
            if self.example.setdefault(name, size) != size or not size:
                raise ValueError(f"the axes named {name!r} need one size above 0 in the example")
        # Never trace at size 1, where broadcasting and squeeze() behave differently.
        self.usual = {name: max(size, 2) for name, size in self.example.items()}
        self.traces: list[tuple[Sizes, Trace]] = []
        self.failure: Exception | None = None
        allowed: dict[str, list[int]] = {name: [] for name in self.usual}
        for name, n in self.usual.items():
            tried = 3, n + 1, 2 * n + 3, 6, n - 1, n - 2, 2 * n, 3 * n, 4 * n, n // 2, n // 4, 9, 13
            for size in dict.fromkeys(size for size in tried if 1 < size != n):
                if len(allowed[name]) < 4 and self._traced(self.usual | {name: size}):
                    allowed[name].append(size)
            if len(allowed[name]) < 2:
                raise ExportError(
                    f"the axis {name!r} cannot be free, since the model fails at other sizes: "
                    f"{self.failure}"
                ) from self.failure
        for turn in range(2 * (len(allowed) != 1)):
            sizes = enumerate(allowed.items(), turn)
            self._traced({name: known[i % len(known)] for i, (name, known) in sizes})
        if not self._traced(self.usual):
            raise ExportError(f"the model fails on other inputs: {self.failure}") from self.failure

    def _traced(self, sizes: Sizes) -> bool:
        try:
            self.traces.append((sizes, Trace(self.call, self._inputs(sizes))))
        except ExportError:
            raise
        except Exception as error:  # the model does not take these sizes
            self.failure = error
            return False
        return True

    def _inputs(self, sizes: Sizes) -> list[np.ndarray]:
        """Slices drawn from the example, with values varied so that they stay valid."""
        arrays = list(self.call.examples)
        for (i, axis), name in self.axes.items():
            drawn = self.random.integers(self.example[name], size=sizes[name])
            arrays[i] = arrays[i].take(drawn, axis)
        for i, x in enumerate(arrays):
            if x.dtype.kind == "f":
                factors = self.random.uniform(0.5, 1, x.shape)
                arrays[i] = np.asarray(x * factors if x.any() else factors, x.dtype)
            elif x.dtype.kind in "iu":  # a smaller code or length is valid too, unless it is 0
                arrays[i] = np.asarray(x - (x > 1) * (self.random.random(x.shape) < 0.5), x.dtype)
        return arrays

    def tested(self, output_names: list[str], opset: int) -> bytes:
        traces = [trace for _, trace in self.traces]
        require_same_steps(traces)
        tests = list(self._sizes_to_test())
        generalize(traces)
        free = {tuple(sizes[name] for sizes, _ in self.traces): name for name in self.usual}

        def ports(names: list[str], side: str) -> Iterator[Any]:
            for name, *twins in zip(names, *(getattr(t, side) for t in traces), strict=True):
                axes = zip(*(twin.shape for twin in twins), strict=False)
                yield name, twins[0], [n[0] if len(set(n)) == 1 else free.get(n) for n in axes]

        owned = self.call.module.state_dict().items()
        weights = {id(getattr(x, "_array", x)): name for name, x in owned}
        inputs, outputs = ports(self.call.names, "inputs"), ports(output_names, "outputs")
        content = serialized(list(inputs), list(outputs), weights, opset)
        self._test(content, tests)
        return content

    def _sizes_to_test(self) -> Iterator[Sizes]:
        """A trace cannot see `if len(x) > 64`, so test around the integers in the model's code."""
        yield self.usual
        numbers = sorted({1, *(n for n in self.traces[-1][1].numbers if n > 1)})
        for name, n in self.usual.items():
            largest = self._largest_affordable(name)
            near = [size for number in numbers for size in (number, number + 1) if size < largest]
            for size in {*near[:16], *near[-8:], n + 5, min(largest, 1031)}:
                yield self.usual | {name: size}

    def _largest_affordable(self, name: str) -> int:
        """The largest size within the memory budget, by how fast each tensor grew in the traces."""
        n, usual = self.usual[name], self.traces[-1][1]
        sizes, other = next(pair for pair in self.traces if pair[0][name] != n)
        counts = np.maximum(
            [[math.prod(x.shape or ()) for x in t.values()] for t in (usual, other)], 1
        )
        counts = counts[:, counts[0] != counts[1]]
        powers = np.log(counts[1] / counts[0]) / np.log(sizes[name] / n)
        size = n
        while size < 2**14 and counts[0] @ (2 * size / n) ** powers < _LARGEST_TEST:
            size *= 2
        return size

    def _test(self, content: bytes, tests: list[Sizes]) -> None:
        runtime = optional("onnxruntime")
        options = runtime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        with _failures_of_the_runtime():
            session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        for arrays in itertools.chain([self.call.examples], map(self._inputs, tests)):
            try:
                expected = self.call([x.copy() for x in arrays])
            except Exception:  # the model does not take these sizes
                continue
            if arrays is not self.call.examples and not any(x.size for x in expected):
                continue
            with _failures_of_the_runtime():
                found = session.run(None, dict(zip(self.call.names, arrays, strict=True)))
            if len(found) != len(expected) or not all(map(_agree, found, expected)):
                raise ExportError(
                    f"the exported model gives other results for inputs of shapes "
                    f"{[x.shape for x in arrays]}. The model may branch on a size, or keep state"
                )


@contextlib.contextmanager
def _failures_of_the_runtime() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        hint = ". It lacks many ops outside float32" if "NOT_IMPLEMENTED" in str(error) else ""
        raise ExportError(f"ONNX Runtime cannot run the exported model: {error}{hint}") from None


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    found, expected = found.squeeze(), expected.squeeze()  # `squeeze()` drops a batch of 1
    if found.shape != expected.shape or expected.dtype.kind != "f":
        return np.array_equal(found, expected)
    share = max(1e-3, 10 * float(np.finfo(expected.dtype).eps))
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0.01)
    return np.allclose(found, expected, share, share * scale, equal_nan=True)
