"""One run of a model, as a graph of ONNX values.

Python's profiling hook reports each call in this thread, so nothing is patched and ops pay nothing
at other times. A call that is in the table becomes values, and its insides are skipped. Any other
computation must not involve the inputs: its result is stored as a constant.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from tinyreg import _nested, tape
from tinyreg.autograd import graph
from tinyreg.kernels.tensor.lookups import check_range
from tinyreg.nn.module import Module
from tinyreg.onnx import ExportError
from tinyreg.onnx.table import TABLE, Rule
from tinyreg.onnx.values import Value, ancestors, constant, positions, scattered
from tinyreg.ops.base import creation, dtypes
from tinyreg.ops.elementwise import arithmetic
from tinyreg.ops.inplace.edits import edit_by
from tinyreg.random import get_rng_state
from tinyreg.tape.recorder import _owner

# Every way to compute, make, edit or read a tensor leads through an op or one of these.
_PRIMITIVES = (tape.run, tape.in_parts, tape.apply, tape.reduce, tape.assign, tape.call_python)
_WATCHED = {f.__code__ for f in (*_PRIMITIVES, graph.wrap, graph.mark_edited, graph.read)}
# These only convert or check their own arguments, whatever their callers hold.
_CONVERTERS = (dtypes.promote, dtypes.operand, creation.tensor, creation.from_numpy)
_HARMLESS = {f.__code__ for f in (*_CONVERTERS, arithmetic._for_division)}
# Inner functions, whose names would mean nothing in an error.
_WRAPPERS = {"apply", "call", "checked", "first_call", "forward", "function", "method"}
_STATE = ", and an ONNX model keeps no state. Pass the state in, and return the new one"


@dataclass(eq=False)
class _Memory:
    """An array that the run made or was given, which its views share."""

    array: np.ndarray
    value: Value | None  # None if it has yet to be stored as a constant
    origin: str
    from_inputs: bool = False
    outlives: bool = False  # whether it exists outside the call, like a weight
    contents: bytes | None = None  # a constant's bytes, to notice edits by untraced ops


@dataclass(eq=False)
class _View:
    array: np.ndarray  # held, so that its id stays its own
    memory: _Memory
    steps: tuple[Callable[[Value], Value], ...] = ()  # from the memory's value to this one
    cached: tuple[Value, Value] | None = None  # the memory's value, and this view of it

    def of(self, value: Value) -> Value:
        return functools.reduce(lambda x, step: step(x), self.steps, value)


class Trace:
    """The `inputs` and `outputs` of one call, as values.

    `derived` collects, by id, the memory that is computed from the inputs. If two traces share it,
    the second refuses to use what the model kept from the first.
    """

    def __init__(
        self,
        call: Callable[[Any], Any],
        arrays: Sequence[np.ndarray],
        derived: dict[int, Any] | None = None,
    ) -> None:
        self.numbers: set[int] = set()  # the integers in the user's code: likely limits on a size
        self._views: dict[int, _View] = {}
        self._derived = {} if derived is None else derived
        self._earlier = set(self._derived)
        self._random_state = get_rng_state()._array
        self._saw_calls = False
        self._skipped: FrameType | None = None
        self._finish: Callable[[Any], None] = _nothing
        self._error: Exception | None = None
        self.inputs = [Value("Input", (), x.dtype, index=i) for i, x in enumerate(arrays)]
        arrays = [x.copy() for x in arrays]
        for array, value in zip(arrays, self.inputs, strict=True):
            self._store(array, value, "an input", True)
        previous: Any = sys.getprofile()
        sys.setprofile(self._event)
        try:
            results = call(arrays)
        finally:
            sys.setprofile(previous if callable(previous) else None)
            if hasattr(previous, "enable"):  # cProfile, before Python 3.12
                previous.enable()
            if self._error:  # even if the model caught it
                raise self._error
        if not self._saw_calls:
            raise ExportError(
                "export cannot run at a debugger's prompt, where Python reports no calls. Call it "
                "from the program"
            )
        self.outputs = [self._value(array, "an output") for array in results]
        self._views, self._derived = {}, {}

    def values(self) -> list[Value]:
        """The inputs, and all that the outputs need, in order."""
        return ancestors([*self.inputs, *self.outputs])

    def _event(self, frame: FrameType, event: str, result: Any) -> None:
        try:
            if self._skipped is None and event == "call":
                self._enter(frame)
            elif frame is self._skipped and event == "return":
                self._skipped = None
                if result is not None and result is not False:  # else it raised, or made no edit
                    self._finish(result)
        except Exception as error:
            self._error = error
            raise

    def _enter(self, frame: FrameType) -> None:
        code, self._saw_calls = frame.f_code, True
        is_op = code.co_name == "run_op"
        rule = TABLE.get(frame.f_globals["call"] if is_op else code)
        if not (rule or is_op or code in _WATCHED):
            if not _is_library(frame):
                self._note_numbers(frame)
            return
        given = dict(frame.f_locals)
        if is_op:
            names = frame.f_globals["layout"].arguments
            given = {name: given[f"x{i}"] for i, name in enumerate(names)}
        if rule and rule.applies(given):
            self._skipped, self._finish = frame, self._begin(rule, given, _origin(frame))
        elif is_op or code in _WATCHED:
            self._outside_table(frame, given)

    def _note_numbers(self, frame: FrameType) -> None:
        owner = frame.f_locals.get("self")
        settings = vars(owner).values() if isinstance(owner, Module) else ()
        named = map(frame.f_globals.get, frame.f_code.co_names)
        self.numbers.update(
            n for n in (*frame.f_code.co_consts, *settings, *named) if type(n) is int
        )

    def _outside_table(self, frame: Any, given: dict[str, Any]) -> None:
        code, origin = frame.f_code, _origin(frame)
        if code is graph.wrap.__code__ and id(given["array"]) in self._views:
            return
        if code is graph.mark_edited.__code__ and frame.f_back.f_code is edit_by.__code__:
            return  # the op that made the edit was judged already
        if code is tape.run.__code__ and given["kernel"] is check_range:
            return  # it only checks indices, as the runtime does
        if code is graph.read.__code__:
            if self._from_inputs(given):
                raise ExportError(
                    f"cannot export {origin}: it reads values that depend on the input, so the "
                    "file would keep the example's. Choose with where() or masked_fill() instead"
                )
            if not np.array_equal(get_rng_state()._array, self._random_state):
                raise ExportError(
                    f"cannot export {origin}: it reads a value after a random draw, so the file "
                    "would keep one outcome. Draw only `if self.training`"
                )
            return
        # A primitive sees only arrays, so ask the nearest function that was given tensors.
        for caller in _library_frames(frame):
            if caller.f_code in _HARMLESS:
                break
            held = dict(caller.f_locals)
            if self._from_inputs(held):
                raise ExportError(f"cannot export {origin}: tinyreg has no ONNX form for it")
            if any(isinstance(x, graph.Variable) for x in _nested.leaves(held)):
                break
        if code is graph.mark_edited.__code__:
            self._editable(given["tensor"]._array, origin)

        def finish(result: Any) -> None:
            for array in _arrays(result):
                if id(array) not in self._views:
                    self._store(array, None, origin, False)

        self._skipped, self._finish = frame, finish

    def _begin(self, rule: Rule, given: dict[str, Any], origin: str) -> Callable[[Any], None]:
        """Take the arguments' values now, before an edit can change them."""

        def convert(x: Any) -> Any:
            if type(x) in (list, tuple):
                return type(x)(map(convert, x))
            is_data = isinstance(x, graph.Variable | np.ndarray)
            return self._value(getattr(x, "_array", x), origin) if is_data else x

        given = {name: given[name] for name in rule.arguments if name != "out"}
        first, from_inputs = next(iter(given), ""), self._from_inputs(given)
        subject: Any = getattr(given.get(first), "_array", given.get(first))
        values = {name: convert(x) for name, x in given.items()}
        target = self._editable(subject, origin) if rule.edits else None

        def build(result: Any, **changed: Value) -> list[Value]:
            arrays, start = [subject] if target else _arrays(result), constant(0).time
            extra = {"out": arrays[0]} if "out" in rule.arguments else {}
            built = _nested.leaves(rule.build(**values | changed | extra))
            for value, array in zip(built, arrays, strict=True):
                value.shape = array.shape
            _label(built, origin, start)
            return built

        def finish(result: Any) -> None:
            if target:
                return self._write(target, build(result)[0], origin, from_inputs)
            for i, (array, value) in enumerate(zip(_arrays(result), build(result), strict=True)):
                if id(array) in self._views:
                    continue
                if isinstance(subject, np.ndarray) and _owner(array) is _owner(subject):
                    parent = self._view(subject, origin)
                    step = functools.partial(lambda i, x: build(result, **{first: x})[i], i)
                    cached: Any = parent.memory.value, value
                    view = _View(array, parent.memory, (*parent.steps, step), cached)
                    self._views[id(array)] = view
                else:
                    self._store(array, value, origin, from_inputs)

        return finish

    def _from_inputs(self, nest: Any) -> bool:
        return any(id(_owner(array)) in self._derived for array in _arrays(nest))

    def _store(self, array: np.ndarray, value: Any, origin: str, from_inputs: bool) -> _View:
        view = self._views[id(array)] = _View(array, _Memory(array, None, origin))
        if value is not None:
            self._set(view.memory, value, from_inputs)
        return view

    def _set(self, memory: _Memory, value: Value, from_inputs: bool) -> None:
        memory.value, value.shape = value, memory.array.shape
        memory.from_inputs |= from_inputs
        if memory.from_inputs:
            self._derived[id(_owner(memory.array))] = memory.array
        memory.contents = None if memory.from_inputs or memory.outlives else memory.array.tobytes()

    def _view(self, array: np.ndarray, origin: str) -> _View:
        if id(array) not in self._views:
            if id(_owner(array)) in self._earlier:
                raise ExportError(
                    f"cannot export {origin}: it uses an earlier call's values{_STATE}"
                )
            if self._from_inputs(array):
                raise ExportError(f"cannot export {origin}: it takes a view that ONNX lacks")
            self._store(array, None, f"a tensor in {origin}", False).memory.outlives = True
        return self._views[id(array)]

    def _value(self, array: np.ndarray, origin: str) -> Value:
        view = self._view(array, origin)
        memory, whole = view.memory, view.memory.value
        if whole is None or (memory.contents and memory.contents != memory.array.tobytes()):
            whole = constant(memory.array if memory.outlives else memory.array.copy())
            whole.origin = memory.origin
            self._set(memory, whole, False)
        if view.cached is None or view.cached[0] is not whole:
            view.cached = whole, view.of(whole)
        return view.cached[1]

    def _editable(self, array: np.ndarray, origin: str) -> _View:
        if (view := self._view(array, origin)).memory.outlives:
            raise ExportError(
                f"cannot export {origin}: it edits a tensor that outlives the call{_STATE}"
            )
        return view

    def _write(self, view: _View, value: Value, origin: str, from_inputs: bool) -> None:
        whole: Any = view.memory.value
        if view.steps:  # apply the view to an array of indices, to find the elements it covers
            start, places = constant(0).time, positions(*whole.shape)
            places.shape = whole.shape
            value = scattered(whole, view.of(places), value)
            _label([value], origin, start)
        self._set(view.memory, value, from_inputs)


def _nothing(result: Any) -> None:
    pass


def _arrays(nest: Any) -> list[np.ndarray]:
    found = (x._array if isinstance(x, graph.Variable) else x for x in _nested.leaves(nest))
    return [x for x in found if isinstance(x, np.ndarray)]


def _label(values: list[Value], origin: str, start: int) -> None:
    waiting = list(values)
    while waiting:
        if (value := waiting.pop()) and value.time > start and not value.origin:
            value.origin = origin
            waiting += value.inputs


def _is_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("tinyreg.")


def _library_frames(frame: Any) -> Iterator[FrameType]:
    while frame and _is_library(frame):
        yield frame
        frame = frame.f_back


def _origin(frame: FrameType) -> str:
    """Such as "cumprod (model.py, line 12)": the function that the user or a layer called."""
    frames, name, layer = list(_library_frames(frame)), "", ""
    for caller in frames:
        own = caller.f_code.co_name
        if own == "forward" and "self" in caller.f_locals:
            layer = f" in {type(caller.f_locals['self']).__name__}"
        if layer or own == "__call__":
            break
        if own == "__init__":
            name = type(caller.f_locals["self"]).__name__
        elif own == "edit":  # the in-place form of a function
            name = (caller.f_locals.get("function") or caller.f_locals["ufunc"]).__name__ + "_"
        elif own == "run_op":
            name = caller.f_globals["layout"].name
        elif own not in _WRAPPERS and (own[0] not in "_<" or own.endswith("__")):
            name = own.removeprefix("__").removesuffix("__")
    user = frames[-1].f_back
    return name + layer + (f" ({user.f_code.co_filename}, line {user.f_lineno})" if user else "")
