"""The error for a name that PyTorch has and tinyreg lacks."""

import sys
from types import ModuleType


def message(name: str) -> str:
    """What to tell someone who asked for a dotted name that does not exist."""
    inner = name.partition(".")[2]
    return f"tinyreg has no {inner}: it covers a part of PyTorch, listed in its docs/pytorch.md"


def explain(module_name: str, *, file_per_class: bool = False) -> None:
    """Give the calling module a `__getattr__` that raises this error.

    If the module defined one itself, type checkers would accept any name in it, even a typo.

    In some packages PyTorch has a file per class, as in `distributions.normal.Normal`. With
    `file_per_class`, the name of such a file gives the package itself.
    """
    module = sys.modules[module_name]

    def __getattr__(name: str) -> ModuleType:
        if file_per_class and not name.startswith("_"):
            classes = [key.lower() for key, x in vars(module).items() if isinstance(x, type)]
            if name.replace("_", "") in classes:
                return module
        raise AttributeError(message(f"{module_name}.{name}"), name=name, obj=module)

    vars(module)["__getattr__"] = __getattr__
