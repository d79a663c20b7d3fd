"""PyTorch's other spellings of tinyreg's names, and the error for a name that tinyreg lacks."""

import functools
import sys
from types import ModuleType
from typing import Any

import tinyreg
from tinyreg import autograd, nn
from tinyreg.compat import averaging, derivatives, pickles, pure, stubs, utilities
from tinyreg.nn.layers import batch_norm, convolution, dropout, losses
from tinyreg.ops.random import streams

_PACKAGES = (
    *("", ".autograd", ".distributions", ".linalg", ".nn", ".nn.functional", ".nn.init"),
    *(".nn.utils", ".nn.utils.parametrizations", ".nn.utils.parametrize", ".nn.utils.prune"),
    *(".nn.utils.rnn", ".optim", ".optim.lr_scheduler", ".transforms", ".utils"),
    ".utils.data",
)
_FILED_BY_CLASS = ("autograd", "distributions", "optim", "utils.data")
_LAYER_FILES = (
    *("activation", "batchnorm", "container", "conv", "distance", "dropout", "flatten"),
    *("instancenorm", "linear", "loss", "module", "normalization", "padding", "pooling", "rnn"),
    *("sparse", "transformer", "upsampling", "utils"),
)
_SPECIAL = {"expit": "sigmoid", "gammaln": "lgamma"} | {
    name: name
    for name in (
        *("digamma", "erf", "erfc", "erfinv", "exp2", "expm1", "log1p", "log_softmax", "logit"),
        *("logsumexp", "softmax", "xlogy"),
    )
}
_FUNCTIONAL = ("celu", "conv1d", "conv2d", "layer_norm", "max_pool1d", "max_pool2d", "selu")
_METHODS = ("clamp_", "relu_", "sigmoid_", "tanh_", "zero_")
_FOR_EACH = ("add_", "copy_", "div_", "lerp_", "mul_", "norm", "sub_")
_PRIVATE = {  # in PyTorch's `nn.modules`, from where scripts take them all the same
    "_BatchNorm": batch_norm.BatchNorm,
    "_ConvNd": convolution.Convolution,
    "_DropoutNd": dropout._Dropout,
    "_InstanceNorm": batch_norm._InstanceNorm,
    "_Loss": losses._Loss,
    "_WeightedLoss": losses._WeightedLoss,
    "_single": utilities.repeater(1),
    "_pair": utilities.repeater(2),
    "_triple": utilities.repeater(3),
}


def absence(name: str) -> str:
    """What to tell someone who asked for a dotted name that does not exist."""
    inner = name.partition(".")[2]
    return f"tinyreg has no {inner}: it covers a part of PyTorch, listed in its docs/pytorch.md"


def complete() -> None:
    """Give the public namespaces their other spellings and their error. Call it once, last."""
    for name in ("Variable", "detect_anomaly", "set_detect_anomaly"):
        setattr(autograd, name, getattr(stubs, name))
    vars(autograd.function)["once_differentiable"] = utilities.once_differentiable
    layers = _attach("nn.modules", **_classes(nn), **_PRIVATE)
    vars(layers).update(dict.fromkeys(_LAYER_FILES, layers))
    _attach("autograd.functional", **_exports(derivatives))
    _attach("func", **_exports(pure))
    _attach("special", **{name: getattr(tinyreg, own) for name, own in _SPECIAL.items()})
    vars(tinyreg).update({f"_foreach_{name}": utilities.for_each(name) for name in _FOR_EACH})
    vars(tinyreg).update({name: getattr(nn.functional, name) for name in _FUNCTIONAL})
    vars(tinyreg).update({name: getattr(tinyreg.Tensor, name) for name in _METHODS})
    vars(tinyreg).update(dropout=utilities.dropout, vmap=pure.vmap, spmm=tinyreg.mm)
    _attach("optim.swa_utils", **_exports(averaging))
    _attach("random", **_exports(streams), fork_rng=utilities.fork_rng)
    _attach("testing", assert_close=utilities.assert_close)
    _attach("utils.checkpoint", checkpoint=utilities.checkpoint)
    packages = [sys.modules.get(f"tinyreg{name}") for name in _PACKAGES]
    for module in filter(None, packages + stubs.NAMESPACES):
        explain_absences(module)
    pickles.follow_moves()


def explain_absences(module: ModuleType) -> ModuleType:
    """Let a module say of a name that it lacks that tinyreg lacks it."""
    own = vars(module).get("__getattr__")
    vars(module)["__getattr__"] = functools.partial(_look_further, module, own)
    return module


def _attach(name: str, /, **members: Any) -> ModuleType:
    parent, _, child = f"tinyreg.{name}".rpartition(".")
    module = vars(sys.modules[parent])[child] = stubs.namespace(name, **members)
    return module


def _exports(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}


def _classes(module: ModuleType) -> dict[str, type]:
    return {name: value for name, value in vars(module).items() if isinstance(value, type)}


def _look_further(module: ModuleType, own: Any, name: str) -> Any:
    if own is not None:
        try:
            return own(name)
        except AttributeError:
            pass
    # PyTorch has a file for each class, as in `torch.distributions.normal.Normal`.
    by_class = module.__name__.endswith(_FILED_BY_CLASS) and name[:1] != "_"
    if by_class and name.replace("_", "") in map(str.lower, _classes(module)):
        return module
    raise AttributeError(absence(f"{module.__name__}.{name}"), name=name, obj=module)
