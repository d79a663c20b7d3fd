"""Packages that tinyreg does not install, since few of its features need them."""

import importlib
from typing import Any

_PACKAGES = {"matplotlib": "matplotlib", "pandas": "pandas", "PIL": "pillow"}


def optional(module: str) -> Any:
    """Import a module, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = _PACKAGES.get(top := module.partition(".")[0], top)
        raise ModuleNotFoundError(
            f"this needs {package}: run `pip install {package}`", name=error.name
        ) from error
