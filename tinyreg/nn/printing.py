"""How modules print."""

import functools
import inspect
import textwrap
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.reach import is_ours


def settings(module: Any) -> str:
    """A built-in layer's constructor arguments, read back from its attributes of the same names.

    First come those that its class lists in `_shown`, as in "size eps=": `size` by position and
    `eps` by keyword. The others appear if they differ from their defaults. None shows nothing.
    """
    if module._shown is None:
        return ""
    defaults = _defaults(module.__class__)
    shown = {word.rstrip("="): word.endswith("=") for word in module._shown.split()}
    parts = []
    for name in dict.fromkeys([*shown, *defaults]):
        if name not in shown and name not in vars(module):
            continue
        value, default = getattr(module, name), defaults.get(name)
        if type(default) is bool and (value is None or isinstance(value, Tensor)):
            value = value is not None  # as for `bias`
        if name in shown or _is_notable(value, default):
            text = repr(value) if name == "approximate" else str(value)
            parts.append(f"{name}={text}" if shown.get(name, True) else text)
    return ", ".join(parts)


@functools.lru_cache
def _defaults(kind: Any) -> dict[str, Any]:
    """The constructor's arguments of the nearest built-in class."""
    arguments = inspect.signature(next(filter(is_ours, kind.__mro__)).__init__).parameters
    return {name: argument.default for name, argument in arguments.items()}


def _is_notable(value: Any, default: Any) -> bool:
    if isinstance(value, tuple | list):  # a default of 1 is stored as (1, 1)
        return value != default and any(item != default for item in value)
    return isinstance(value, int | float | str | None) and value != default


def tree(name: str, extra: str, children: list[tuple[str, str]]) -> str:
    """A module's name around its settings and its labelled children."""
    lines = [*extra.splitlines(), *(f"({label}): {text}" for label, text in children)]
    if not children and len(lines) < 2:
        return f"{name}({extra})"
    body = textwrap.indent("\n".join(lines), "  ")
    return f"{name}(\n{body}\n)"
