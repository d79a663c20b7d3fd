"""The compiled loop behind `Snapshot.holds`, which compares objects by their addresses.

It runs before every replayed call. In Python it would take longer than a small model does.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from tinyreg.jit.calling import address_of, call_c, call_c_for_word, words_at
from tinyreg.jit.compiler import kernel
from tinyreg.jit.vectors import scratch

# A test is four words: one of these, two operands, and the expected result.
WORD, ENTRY, ATTRIBUTE, SIZE, NEXT_ENTRY, ITEM, MEMBER, END = range(8)
# The tests follow the addresses of these functions, all of which are in CPython's stable interface.
_FUNCTIONS = (
    *("PyDict_GetItem", "PyObject_GetAttr", "PyObject_Size", "PyDict_Next", "PyList_GetItem"),
    *("PySet_Contains", "Py_DecRef", "PyErr_Clear"),
)
_RELEASE, _CLEAR_ERROR, HEADER_SIZE = 6, 7, 8


@functools.cache
def header() -> list[Any]:
    functions = (getattr(ctypes.pythonapi, name) for name in _FUNCTIONS)
    return [ctypes.cast(function, ctypes.c_void_p).value for function in functions]


def _first_difference(address: int) -> int:
    """The index of the first test that fails, or -1."""
    words = words_at(address)
    cursor = scratch(words, 24)  # a dict's position, key and value
    at = HEADER_SIZE
    while words[at] != END:
        test, owner, key, expected = words[at], words[at + 1], words[at + 2], words[at + 3]
        function = words[max(test - 1, 0)]
        if test == WORD:
            found = words_at(owner)[0] & key
        elif test == NEXT_ENTRY:  # an expected value of 0 matches any
            start = address_of(cursor)
            call_c(function, (owner, start, start + 8, start + 16))
            found = -1 if cursor[1] != key else cursor[2] if expected else 0
        elif test == MEMBER:
            found = call_c(function, (owner, key))
        elif test == SIZE:
            found, cursor[0] = call_c_for_word(function, (owner,)), 0
        else:
            found = call_c_for_word(function, (owner, key))
            if test == ATTRIBUTE:
                call_c(words[_RELEASE], (found,))
        if found <= 0 and test >= ATTRIBUTE and test != NEXT_ENTRY:
            call_c(words[_CLEAR_ERROR], ())
        if found != expected:
            return (at - HEADER_SIZE) // 4
        at += 4
    return -1


first_difference: Callable[[int], Any] = kernel(_first_difference)  # type: ignore[arg-type]


def class_version(kind: type) -> int:
    """A number that CPython renews whenever a class or one of its bases changes, or 0."""
    hasattr(kind, "_")  # a look-up gives the class a number again
    return ctypes.c_uint32.from_address(id(kind) + class_version_offset()).value


@functools.cache
def class_version_offset() -> int:
    """Where a class keeps that number: it is the first field that a change sets to 0."""
    probe: Any = type("Probe", (), {})
    fields = (ctypes.c_uint32 * (type.__basicsize__ // 4)).from_address(id(probe))
    hasattr(probe, "_")
    before = list(fields)
    probe.changed = True
    return 4 * [bool(old and not new) for old, new in zip(before, fields, strict=True)].index(True)


@functools.cache
def slot_offset(slot: Any) -> int:
    """Where an object keeps the value of one of its class's `__slots__`."""
    probe = object.__new__(slot.__objclass__)
    slot.__set__(probe, slot)
    words = (ctypes.c_int64 * (type(probe).__basicsize__ // 8)).from_address(id(probe))
    return 8 * list(words).index(id(slot))
