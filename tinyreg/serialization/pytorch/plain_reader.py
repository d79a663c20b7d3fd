"""Reads a pickle of plain values, within limits, and imports nothing that it names.

Python's own unpickler is not enough, even with a list of allowed names: a few bytes can make it
allocate gigabytes, or hash a tuple that is deep enough to crash the process.
"""

import io
import pickletools
from argparse import Namespace
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tinyreg.serialization import container
from tinyreg.serialization.container import Unreadable
from tinyreg.serialization.pytorch import safe_names, values
from tinyreg.serialization.pytorch.tensors import Tensors, refuse_lacking, set_attributes
from tinyreg.serialization.tree import LONG_LIST

_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT", "NONE"),
    *("STRING", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BYTEARRAY8"),
}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set, "EMPTY_TUPLE": tuple}
_RENAMED = {"long": "int", "unicode": "str", "xrange": "range"}
_SIZED = (str, bytes, bytearray, list, tuple, dict, set, frozenset)


class PlainReader:
    """A stack machine for the instructions that pickle's protocols 2 to 5 use."""

    def __init__(self, stream: io.BytesIO, tensors: Tensors) -> None:
        self._stream, self._tensors = stream, tensors
        self._names = safe_names | values.NAMES | tensors.names
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._blanks: dict[int, int] = {}  # memo keys of the arrays and dtypes that BUILD replaces
        self._containers = 0
        self._start = stream.tell()
        self._bulk = 0  # the bytes of arrays and long lists, which are not part of the header
        self._work = 0

    def load(self) -> Any:
        stack = self._stack
        for instruction, argument, _ in pickletools.genops(self._stream):
            if instruction.name in _LITERALS:
                stack.append(argument)
            else:
                self._step(instruction.name, argument)
        (value,) = stack
        self._check_header()
        values.check_limits(value, safe_names.values())
        return value

    def _step(self, instruction: str, argument: Any) -> None:
        stack = self._stack
        match instruction:
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                key = len(self._memo) if argument is None else argument
                self._memo[key] = stack[-1]
                if isinstance(stack[-1], (np.ndarray, np.dtype)):
                    self._blanks[id(stack[-1])] = key
            case "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "MARK":
                self._marks.append(len(stack))
            case "EMPTY_LIST" | "EMPTY_DICT" | "EMPTY_SET" | "EMPTY_TUPLE":
                self._push_new(_EMPTY[instruction]())
            case "TUPLE":
                self._push_new(tuple(self._take()))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                self._push_new(tuple(self._take(int(instruction[-1]))))
            case "NEWTRUE" | "NEWFALSE":
                stack.append(instruction == "NEWTRUE")
            case "APPEND" | "APPENDS":
                self._append(self._take(1 if instruction == "APPEND" else None))
            case "SETITEM" | "SETITEMS":
                items = self._take(2 if instruction == "SETITEM" else None)
                if not isinstance(stack[-1], dict):
                    raise Unreadable("it is damaged (it has entries outside a dict)")
                for key, value in zip(self._hashable(items[::2]), items[1::2], strict=True):
                    stack[-1][key] = value
                self._check_header()
            case "ADDITEMS":
                items = self._hashable(self._take())
                set.update(stack[-1], items)
            case "FROZENSET":
                self._push_new(frozenset(self._hashable(self._take())))
            case "GLOBAL":
                stack.append(self._find(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                stack.append(self._find(*self._take(2)))
            case "BINPERSID":
                if (reference := stack.pop())[0] == "module":
                    raise values.NeedsCode("a whole module")
                stack.append(self._tensors.storage(reference))
            case "REDUCE":
                self._push_new(self._call(*self._take(2)))
            case "NEWOBJ":
                kind, arguments = self._take(2)
                if kind is not Namespace and kind not in safe_names.values():
                    raise Unreadable("it is damaged (it creates an object of no class)")
                self._push_new(kind.__new__(kind, *arguments))
            case "BUILD":
                stack.append(self._build(*self._take(2)))
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise values.NeedsCode(f"damage or the pickle instruction {instruction}")

    def _take(self, count: int | None = None) -> list[Any]:
        """Remove the last items from the stack: this many, or those since the last mark."""
        start = self._marks.pop() if count is None else len(self._stack) - count
        if start < 0:
            raise Unreadable("it is damaged (an instruction lacks its values)")
        items = self._stack[start:]
        del self._stack[start:]
        return items

    def _push_new(self, value: Any) -> None:
        self._stack.append(value)
        self._containers += 1
        if self._containers > container.MAX_BRACKETS:
            raise container.too_many()

    def _append(self, items: list[Any]) -> None:
        list.extend(self._stack[-1], items)
        if len(self._stack[-1]) >= LONG_LIST and {*map(type, items)} in ({float}, {int}):
            self._bulk += 10 * len(items)  # the most that a number of 64 bits takes
        self._check_header()

    def _check_header(self) -> None:
        if self._stream.tell() - self._start - self._bulk > container.MAX_HEADER_BYTES:
            raise Unreadable(
                "its strings, numbers and names are over the limit of "
                f"{container.MAX_HEADER_BYTES:,} bytes"
            )

    def _find(self, module: str, name: str) -> Any:
        if module == "__builtin__":  # protocol 2 writes Python 2's names
            module, name = "builtins", _RENAMED.get(name, name)
        dotted = f"{module}.{name}"
        if dotted not in self._names:
            refuse_lacking(dotted)
            raise values.NeedsCode(dotted)
        return self._names[dotted]

    def _call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        self._spend_on(arguments)
        if function in (set, frozenset, Counter, OrderedDict) and arguments:
            if not isinstance(arguments[0], list | dict):
                raise Unreadable("it is damaged (a container has no list of items)")
            in_pairs = function is OrderedDict  # as Python 2 wrote it
            self._hashable(next(iter(item)) if in_pairs else item for item in arguments[0])
        elif function is self._names["torch.Tensor"]:
            raise values.NeedsCode("a call of torch.Tensor")
        return self._note_bulk(function(*arguments))

    def _build(self, target: Any, state: Any) -> Any:
        self._spend_on([state])
        if isinstance(target, np.ndarray | np.dtype):
            self._spend_on(state)
            built = values.with_state(target, state)
            if (key := self._blanks.pop(id(target), None)) is not None:
                self._memo[key] = built
            return self._note_bulk(built)
        if type(target) is OrderedDict:
            return set_attributes(target, state)
        if type(target) is not Namespace and type(target) not in safe_names.values():
            raise Unreadable("it is damaged (it sets the state of a value that has none)")
        if hasattr(type(target), "__setstate__"):
            target.__setstate__(state)
        else:
            set_attributes(target, state)
        return target

    def _note_bulk(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):  # pickled as UTF-8, where a byte above 127 takes two
            octets = value.reshape(-1, order="A").view(np.uint8)
            self._bulk += octets.size + int(np.count_nonzero(octets > 127))
        return value

    def _hashable(self, keys: Iterable[Any]) -> Any:
        for key in keys:
            if type(key) not in values.SINGLE:
                self._spend(values.check_limits(key, safe_names.values()))
        return keys

    def _spend_on(self, arguments: Any) -> None:
        if type(arguments) not in (tuple, list):
            raise Unreadable("it is damaged (a call has no arguments)")
        self._spend(len(arguments) + sum(len(x) for x in arguments if isinstance(x, _SIZED)))

    def _spend(self, work: int) -> None:
        """Keep copying and hashing in proportion to the file, however often it reuses a value."""
        self._work += work
        if self._work > 4 * (self._stream.tell() + container.MAX_BRACKETS):
            raise Unreadable("its reuse of values is over the limit for a file of its size")
