"""An import hook that answers for `torch` and `torchvision` with tinyreg's own modules."""

import importlib
import importlib.util
import multiprocessing
import operator
import re
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import tinyreg
from tinyreg import _absent

PYTORCH_VERSION = "2.13.0"  # the release whose behaviour tinyreg follows


def install() -> None:
    """From now on, `import torch` gives tinyreg in this process."""
    if _Aliases in sys.meta_path:
        return
    if sys.modules.get("torch", tinyreg) is not tinyreg:
        raise RuntimeError("PyTorch is loaded already, so tinyreg cannot take its name")
    sys.meta_path.insert(0, _Aliases)
    tinyreg.__version__ = Version(f"{PYTORCH_VERSION}+tinyreg.{tinyreg.__version__}")
    members = vars(tinyreg)
    members["multiprocessing"] = _multiprocessing()
    # `from torch import *` must leave out modules, or `torch.random` would hide `random`.
    members["__all__"] = [
        name for name, x in members.items() if name[0] != "_" and not isinstance(x, ModuleType)
    ]


def _multiprocessing() -> ModuleType:
    """Python's own names. Tensors are copied between processes, so no strategy is needed."""
    names = {name: getattr(multiprocessing, name) for name in multiprocessing.__all__}
    names["set_sharing_strategy"] = lambda new_strategy: None
    return _absent.stub_module("multiprocessing", **names)


class _Aliases:
    """A finder and its loader."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "safetensors.torch":  # the real one needs PyTorch's storages
            ours = importlib.import_module("tinyreg.serialization.safetensors")
            return ModuleSpec(name, cls, loader_state=ours)  # type: ignore[arg-type]
        if name.partition(".")[0] not in ("torch", "torchvision"):
            return None
        return ModuleSpec(name, cls, loader_state=_resolve(name))  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(placeholder: Any) -> None:
        # Python returns whatever is in `sys.modules` after this call. Swapping the placeholder
        # for tinyreg's module here keeps Python from overwriting that module's name and spec.
        module = sys.modules[placeholder.__name__] = placeholder.__spec__.loader_state
        vars(module).setdefault("__path__", [])  # or Python would not ask us for its submodules


def _resolve(name: str) -> ModuleType:
    if name in ("torch", "torchvision"):
        return tinyreg if name == "torch" else importlib.import_module("tinyreg.vision")
    parent_name, _, child = name.rpartition(".")
    parent = sys.modules[parent_name]
    found = getattr(parent, child, None)
    if isinstance(found, ModuleType):
        return found
    if found is None and importlib.util.find_spec(own := f"{parent.__name__}.{child}"):
        return importlib.import_module(own)
    raise ModuleNotFoundError(_absent.message(name), name=name)


def _by_release(compare: Any) -> Any:
    def release(version: Any) -> list[int]:
        text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
        numbers = [int(number) for number in re.findall(r"\d+", text.partition("+")[0])]
        return [*numbers, 0, 0, 0][:3]

    return lambda self, other: compare(release(self), release(other))


class Version(str):
    """Compares by number, as scripts expect: as text, "2.13" would come before "2.2"."""

    __lt__, __le__ = _by_release(operator.lt), _by_release(operator.le)
    __gt__, __ge__ = _by_release(operator.gt), _by_release(operator.ge)
    __eq__, __ne__ = _by_release(operator.eq), _by_release(operator.ne)
    __hash__ = str.__hash__
