"""Keeps pickles opening. They name the file of each class and function, and those may move."""

import functools
import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import tinyreg
from tinyreg import distributions, nn, optim, regularizers, transforms

# Where the files of each package export their names.
_EXPORTS: dict[str, Mapping[str, Any]] = {
    "tinyreg.distributions": vars(distributions),
    "tinyreg.nn.functional": vars(nn.functional),
    "tinyreg.nn.layers": vars(nn),
    "tinyreg.ops": ChainMap(vars(tinyreg), dict(vars(tinyreg.Tensor))),
    "tinyreg.optim": vars(optim),
    "tinyreg.regularizers": vars(regularizers),
    "tinyreg.transforms": vars(transforms),
}


def follow_moves() -> None:
    """Let each file answer for the public names of its package."""
    for name, file in list(sys.modules.items()):
        if exports := _EXPORTS.get(name.rpartition(".")[0]):
            vars(file).setdefault("__getattr__", functools.partial(_exported, exports, name))
    sys.modules["tinyreg.optim.plain"] = optim  # a file of 0.1.0


def _exported(exports: Mapping[str, Any], file: str, name: str) -> Any:
    if name.startswith("_") or name not in exports:
        raise AttributeError(f"module {file!r} has no attribute {name!r}")
    return exports[name]
