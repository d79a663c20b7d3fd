"""Methods and layer functions that PyTorch also offers at its top level."""

from collections.abc import Callable
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.nn import functional as F
from tinyreg.nn.functional import celu, conv1d, conv2d, layer_norm, max_pool1d, max_pool2d, selu
from tinyreg.ops.public import mm as spmm

__all__ = [
    "_foreach_add",
    "_foreach_add_",
    "_foreach_addcdiv_",
    "_foreach_addcmul_",
    "_foreach_copy_",
    "_foreach_div",
    "_foreach_div_",
    "_foreach_lerp_",
    "_foreach_mul",
    "_foreach_mul_",
    "_foreach_norm",
    "_foreach_sign_",
    "_foreach_sqrt",
    "_foreach_sqrt_",
    "_foreach_sub",
    "_foreach_sub_",
    "_foreach_zero_",
    "celu",
    "cholesky",
    "clamp_",
    "conv1d",
    "conv2d",
    "dropout",
    "layer_norm",
    "max_pool1d",
    "max_pool2d",
    "qr",
    "relu_",
    "selu",
    "sigmoid_",
    "spmm",
    "tanh_",
    "triangular_solve",
    "typename",
    "zero_",
]


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`, without defaults."""
    return F.dropout(input, p, train)


def typename(obj: Any) -> str:
    """The name of a value's type, such as "torch.FloatTensor", for messages."""
    if isinstance(obj, Tensor):
        return str(obj.type())
    kind = type(obj)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def _for_each(method: str) -> Callable[..., Any]:
    """A tensor method for lists of tensors. An argument that is no list serves them all."""

    def call(tensors: Any, *args: Any, **options: Any) -> list[Any]:
        columns = (x if isinstance(x, list | tuple) else [x] * len(tensors) for x in args)
        rows = list(zip(tensors, *columns, strict=True))
        return [getattr(tensor, method)(*rest, **options) for tensor, *rest in rows]

    return call


_foreach_add = _for_each("add")
_foreach_add_ = _for_each("add_")
_foreach_addcdiv_ = _for_each("addcdiv_")
_foreach_addcmul_ = _for_each("addcmul_")
_foreach_copy_ = _for_each("copy_")
_foreach_div = _for_each("div")
_foreach_div_ = _for_each("div_")
_foreach_lerp_ = _for_each("lerp_")
_foreach_mul = _for_each("mul")
_foreach_mul_ = _for_each("mul_")
_foreach_norm = _for_each("norm")
_foreach_sign_ = _for_each("sign_")
_foreach_sqrt = _for_each("sqrt")
_foreach_sqrt_ = _for_each("sqrt_")
_foreach_sub = _for_each("sub")
_foreach_sub_ = _for_each("sub_")
_foreach_zero_ = _for_each("zero_")

cholesky, qr, triangular_solve = Tensor.cholesky, Tensor.qr, Tensor.triangular_solve
clamp_ = Tensor.clamp_
relu_ = Tensor.relu_
sigmoid_ = Tensor.sigmoid_
tanh_ = Tensor.tanh_
zero_ = Tensor.zero_
