"""The parts of torchvision that tinyreg lacks. They import, but raise when they are used.

Scripts often import `models` or another data set on a path that they do not take.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn, Union


class Missing(ModuleType):
    """Stands for any module, class or function of torchvision."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, Missing(f"{self.__name__}.{name}"))

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"tinyreg has no {self.__name__}: docs/vision.md lists what it has of torchvision. "
            "Load other data into a TensorDataset, and build models from torch.nn"
        )

    __mro_entries__ = __call__  # a subclass is a use too

    def __instancecheck__(self, value: Any) -> bool:
        return False

    __subclasscheck__ = __instancecheck__

    def __or__(self, other: Any) -> Any:
        """For annotations such as `SVHN | None`."""
        return Union[self, other]  # noqa: UP007

    __ror__ = __or__


def submodule_or_missing(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module, which imports its submodules on first use."""

    def find(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        path = f"{module}.{name}"
        if vars(sys.modules[module]).get("__path__") and importlib.util.find_spec(path):
            return importlib.import_module(path)
        return Missing(path.replace("tinyreg.vision", "torchvision"))

    return find
