"""PyTorch's other spellings of tinyreg's names, and the error for a name that tinyreg lacks."""

import functools
import sys
from types import ModuleType
from typing import Any

from tinyreg import autograd, nn
from tinyreg.compat import stubs
from tinyreg.nn.layers import convolution, dropout, losses, normalization

_PACKAGES = (
    *("", ".autograd", ".distributions", ".linalg", ".nn", ".nn.functional", ".nn.init"),
    *(".nn.utils", ".nn.utils.rnn", ".optim", ".optim.lr_scheduler", ".transforms", ".utils"),
    ".utils.data",
)
_LAYER_FILES = (
    *("activation", "batchnorm", "container", "conv", "distance", "dropout", "flatten"),
    *("instancenorm", "linear", "loss", "module", "normalization", "padding", "pooling", "rnn"),
    *("sparse", "transformer", "upsampling"),
)
_BASES = {  # private in PyTorch, yet scripts subclass them and pass them to `isinstance`
    "_BatchNorm": normalization.BatchNorm,
    "_ConvNd": convolution.Convolution,
    "_DropoutNd": dropout._Dropout,
    "_InstanceNorm": normalization._InstanceNorm,
    "_Loss": losses._Loss,
    "_WeightedLoss": losses._WeightedLoss,
}


def absence(name: str) -> str:
    """What to tell someone who asked for a dotted name that does not exist."""
    inner = name.partition(".")[2]
    return f"tinyreg has no {inner}: it covers a part of PyTorch, listed in its docs/pytorch.md"


def complete() -> None:
    """Give the public namespaces their other spellings and their error. Call it once, last."""
    for name in ("Variable", "detect_anomaly", "set_detect_anomaly"):
        setattr(autograd, name, getattr(stubs, name))
    classes = {name: getattr(nn, name) for name in _public(nn)}
    layers = stubs.namespace("nn.modules", **classes, **_BASES)
    vars(layers).update(dict.fromkeys(_LAYER_FILES, layers))
    vars(nn)["modules"] = layers
    packages = [sys.modules.get(f"tinyreg{name}") for name in _PACKAGES]
    for module in filter(None, packages + stubs.NAMESPACES):
        own = vars(module).get("__getattr__")
        vars(module)["__getattr__"] = functools.partial(_look_further, module, own)


def _public(module: ModuleType) -> list[str]:
    return [name for name, value in vars(module).items() if isinstance(value, type)]


def _look_further(module: ModuleType, own: Any, name: str) -> Any:
    if own is not None:
        try:
            return own(name)
        except AttributeError:
            pass
    # PyTorch has a file for each class, as in `torch.distributions.normal.Normal`.
    by_class = module.__name__.endswith(("distributions", "optim", "data")) and name[:1] != "_"
    if by_class and name.replace("_", "") in map(str.lower, _public(module)):
        return module
    raise AttributeError(absence(f"{module.__name__}.{name}"), name=name, obj=module)
