"""Which attributes some code can reach without spelling out their names."""

import functools
import operator
import re
from ast import literal_eval
from types import CodeType
from typing import Any, NamedTuple

from tinyreg.reach import bytecode

# Code that holds one of these functions, or uses one of these words, may read any attribute.
READERS = (getattr, hasattr, setattr, vars, operator.attrgetter, operator.methodcaller)
READS_ALL = {"__dict__", "__getattribute__", "__getstate__", "__reduce__", "__reduce_ex__"}
# Turning an object into text reads its numbers and strings, and calls these methods.
TEXT_METHODS = {"__repr__", "__str__", "extra_repr"}
FIELDS = re.compile(r"\.(\w+)")  # the attributes in a template such as "{0.kind}"

# Each instruction becomes one letter, so that patterns can pick out simple expressions.
_LETTERS = {
    **dict.fromkeys(("LOAD", "LOAD_DEREF", "LOAD_GLOBAL", "constant"), "v"),
    **dict.fromkeys(("FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC"), "f"),
    **{"LOAD_ATTR": "a", "BUILD_STRING": "j", "BINARY_OP": "o", "RAISE_VARARGS": "!"},
    **dict.fromkeys(("PRECALL", "CONVERT_VALUE"), ""),
}
# getattr(a.b, "name"), or with a name like f"layer{i + 1}", and perhaps with a default.
_LOOKUP = re.compile(r"gva*(s)(?:(?:va*(?:va*o)?s?fs?)+j)?(?:2|[vs]a*3)")
# The message of an error does not count, since a call that raises is never replayed.
_MESSAGE = re.compile(r"[^;]*!")
_ENDS_EXPRESSION = re.compile("JUMP|STORE|DELETE|RETURN|YIELD|POP_TOP|FOR_ITER")


class Naming(NamedTuple):
    prefixes: set[str] | None  # of the names in its getattr and hasattr calls, if all are known
    makes_text: bool
    matches_classes: bool  # `case Point(x, y)` reads attributes by position


@functools.lru_cache(4096)
def read(code: CodeType) -> Naming:
    reading = bytecode.read(code)
    found = [pair for _, body in reading.instructions for pair in body if _letter(*pair)]
    letters = "".join(_letter(*pair) for pair in found)
    starts = [match.start(1) for match in _LOOKUP.finditer(letters)]
    prefixes = {literal_eval(found[start][1]) for start in starts}
    has_template = "%" in reading.operators and any("%" in word for word in reading.words)
    return Naming(
        prefixes if len(starts) == letters.count("g") else None,
        has_template or "f" in _MESSAGE.sub("", letters),
        any(name == "MATCH_CLASS" for name, _ in found),
    )


def _letter(name: str, argument: Any) -> str:
    if name == "LOAD_GLOBAL" and argument in ("getattr", "hasattr"):
        return "g"
    if name == "LOAD_GLOBAL" and argument in ("str", "repr", "format"):
        return "f"
    if name in ("LOAD_ATTR", "LOAD_METHOD") and argument in ("format", "format_map"):
        return "f"
    if name == "constant" and argument.startswith(("'", '"')):
        return "s"
    if name == "CALL" and argument in (2, 3):
        return str(argument)
    return _LETTERS.get(name, ";" if _ENDS_EXPRESSION.search(name) else ".")
