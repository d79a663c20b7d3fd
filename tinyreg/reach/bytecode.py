"""What a function's instructions do and name, without its comments, docstring or line numbers."""

import dis
import functools
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

# These depend on how the source is cut into lines, or on the number of its constants.
_LAYOUT = ("NOP", "EXTENDED_ARG", "NOT_TAKEN")
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


class Reading(NamedTuple):
    """A function's code, with that of the functions and comprehensions inside it.

    Each version of Python compiles to other `instructions`, but the rest stays the same.
    """

    instructions: list[Any]
    globals: list[str]
    imports: list[tuple[str, int]]  # each module, and how many dots come before it
    words: set[str]  # every name and string
    numbers: set[Any]
    operators: set[str]
    assigned: set[str]  # the globals that it sets or deletes
    lines: dict[str, int | None]  # where each global or closure variable is first read
    obstacles: list[tuple[str, int | None]]  # what it does that a replay could not, and where


@functools.lru_cache(4096)
def read(code: CodeType) -> Reading:
    reading = Reading([], [], [], set(), set(), set(), set(), {}, [])
    _read_into(reading, code)
    return reading._replace(globals=sorted(set(reading.globals)))


def _read_into(reading: Reading, code: CodeType) -> None:
    places: dict[int, int] = {}  # from a byte offset to a place among the instructions
    found: list[Any] = []
    jumps: list[int] = []
    reading.words.update(code.co_names)
    previous = ""
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        _note_effects(reading, instruction, previous)
        previous = name
        places[instruction.offset] = len(found)
        if instruction.opcode in dis.hasconst or name == "LOAD_SMALL_INT":
            constant = (
                argument if name == "LOAD_SMALL_INT" else code.co_consts[instruction.arg or 0]
            )
            found.append(("constant", _noted(reading, constant)))
        elif "FAST" in name:  # Python joins two of these into one if they share a line
            variables = argument if isinstance(argument, tuple) else (argument,)
            kinds = [word for word in name.split("_") if word in ("LOAD", "STORE", "DELETE")]
            found += zip(kinds, variables, strict=True)
        elif name not in _LAYOUT:
            jumps += [len(found)] * (instruction.opcode in _JUMPS)
            found.append((name, argument if isinstance(argument, int | str) else instruction.arg))
        if name in ("LOAD_GLOBAL", "LOAD_NAME"):
            reading.globals.append(argument)
        elif name == "IMPORT_NAME":
            reading.imports.append((argument, int(found[-3][1])))
        elif name == "COMPARE_OP":
            reading.operators.add(argument)
        elif name == "BINARY_OP" and instruction.argrepr != "[]":  # indexing joined them in 3.14
            reading.operators.add(instruction.argrepr)
    for place in jumps:
        found[place] = found[place][0], places[found[place][1]]
    reading.instructions.append((code.co_varnames[: code.co_argcount], found))


def _note_effects(reading: Reading, instruction: dis.Instruction, previous: str) -> None:
    name, line = instruction.opname, instruction.positions and instruction.positions.lineno
    if name in ("LOAD_GLOBAL", "LOAD_DEREF"):
        reading.lines.setdefault(instruction.argval, line)
    elif name in ("STORE_GLOBAL", "DELETE_GLOBAL"):
        reading.assigned.add(instruction.argval)
    elif name == "IMPORT_NAME":
        reading.obstacles.append(("imports a module", line))
    if previous == "PUSH_EXC_INFO" and name != "WITH_EXCEPT_START":
        reading.obstacles.append(("handles exceptions, which may depend on the data", line))


def _noted(reading: Reading, constant: Any) -> str:
    """Add a constant's contents to the reading, and return it as text."""
    if isinstance(constant, CodeType):
        _read_into(reading, constant)
        return "code"
    for item in _flat(constant):
        if isinstance(item, str):
            reading.words.add(item)
        elif type(item) in (int, float, complex):
            reading.numbers.add(item)
    return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)


def _flat(constant: Any) -> Iterator[Any]:
    if isinstance(constant, slice):
        constant = constant.start, constant.stop, constant.step
    if isinstance(constant, tuple | frozenset):
        for item in constant:
            yield from _flat(item)
    else:
        yield constant
