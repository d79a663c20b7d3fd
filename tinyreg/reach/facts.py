"""What a walk reaches, as named lines of text that are the same in every process."""

import enum
import hashlib
import sys
from collections.abc import Callable, Mapping
from types import FunctionType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from tinyreg.reach import bytecode
from tinyreg.reach.kinds import CONTAINERS, LEAVES, is_bulk, is_flat, is_foreign
from tinyreg.reach.origin import is_users
from tinyreg.reach.walk import Skip, Step, Walk, skip_nothing

# Bytecode can only be compared within one version of Python, so its facts have names of their own.
INSTRUCTIONS = " (as Python {}.{} compiles it)".format(*sys.version_info)
MOST_FACTS = 1000  # a branch that would have more is folded into one digest

Describe = Callable[[Any], str | None]


def facts(
    roots: Mapping[str, Any], instead: Describe = lambda value: None, skip: Skip = skip_nothing
) -> dict[str, str]:
    """A fact about each thing that `roots` reach, by its dotted path.

    If `instead(value)` gives a text, that is all that is said about the value.
    `skip` is as for a `Walk`.
    """
    found: dict[str, str] = {}
    folded: dict[str, Any] = {}
    # For each step: the fact that stands for it, and how many facts its parts may have.
    places: dict[int, tuple[Step, str, float]] = {}

    def fold(name: str, text: str) -> None:
        folded.setdefault(name, hashlib.sha256()).update(text.encode(errors="backslashreplace"))

    for step in Walk(roots, skip=skip):
        _, name, room = places[id(step.parent)] if step.parent else (step, "", MOST_FACTS)
        if room < 0:  # inside a value that `instead` described
            places[id(step)] = step, name, room
            continue
        given = instead(step.value)
        text = given or _text(step)
        if room < 1:
            fold(name, repr((step.key, text)))
        else:
            name = f"{name}.{step.key}" if name else step.key
            found[name] = text
        if (code := _users_code(step.value)) and not step.earlier:
            fold(name + INSTRUCTIONS, repr(bytecode.read(code).instructions))
        if not isinstance(step.value, LEAVES):
            places[id(step)] = step, name, -1 if given else room * _share(step.value)
    for name, total in folded.items():
        found[name] = f"{found.get(name, 'code')}, digest {total.hexdigest()[:12]}"
    return found


def digest(value: Any) -> str:
    """A hash of all the facts about a value."""
    return _hashed(sorted(facts({"value": value}).items()), 32)


def is_part(fact: str) -> bool:
    """Whether a fact is about code, an array or an object, rather than a plain setting."""
    return fact.startswith("<")


def _share(value: Any) -> float:
    """How much of an object's room for facts each of its parts gets."""
    if isinstance(value, CONTAINERS):
        return 1 / max(len(value), 1)
    # The insides of another library's object mean nothing to the reader of a message.
    readable = callable(value) or isinstance(value, ModuleType) or not is_foreign(type(value))
    return 0.9 if readable else 0


def _text(step: Step) -> str:
    value = step.value
    if isinstance(value, enum.Enum):
        return repr(value)
    if isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool):
        whole = isinstance(value, int) or float(value).is_integer()
        return str(int(value) if whole else float(value))
    if isinstance(value, LEAVES):
        text = repr(value.item() if isinstance(value, np.generic) else value)
        return text if len(text) < 100 else f"{text[:40]}…, digest {_hashed(text)}"
    if isinstance(value, np.ndarray):
        return _array_text(value)
    if isinstance(value, type | ModuleType) or (callable(value) and hasattr(value, "__qualname__")):
        name = getattr(value, "__name__", "")
        if not (code := _users_code(value)):
            return f"<{name}>"
        reading = bytecode.read(code)
        numbers = ", ".join(sorted(map(repr, reading.numbers))[:12])
        words = sorted(word for word in reading.words if not word.startswith("__"))
        outline = _hashed([words, sorted(map(repr, reading.numbers)), sorted(reading.operators)])
        return f"<{name}, using ({numbers}), digest {outline}>"
    if step.earlier:
        return f"the same as {step.earlier.name}"
    if isinstance(value, CONTAINERS):
        if not (is_flat(value) or is_bulk(value)):
            return f"{len(value)} items"
        items = list(value.items() if isinstance(value, dict) else value)
        if isinstance(value, set | frozenset | dict):  # a dict is often made from a set
            items.sort(key=repr)
        return f"{len(value)} items, digest {_hashed(items)}"
    return f"<{type(value).__name__}>"


def _array_text(array: np.ndarray) -> str:
    text = f"{array.dtype} of shape {array.shape}"
    if array.dtype.hasobject:  # the walk goes on to its items
        return f"<{text}>"
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return f"<{text}, digest {hashlib.sha256(content.data).hexdigest()[:12]}>"


def _users_code(value: Any) -> Any:
    if type(value) is GeneratorType:
        return value.gi_code
    return value.__code__ if type(value) is FunctionType and is_users(value) else None


def _hashed(value: Any, length: int = 12) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:length]
