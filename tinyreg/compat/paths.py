"""PyTorch's small modules that hold type aliases, or repeat names from elsewhere."""

from tinyreg import nn, onnx
from tinyreg._absent import stub_module
from tinyreg._tensor import Tensor
from tinyreg.autograd.profiler import record_function
from tinyreg.compat.stubs import compile
from tinyreg.ops import public

__all__ = ["export", "functional", "fx", "profiler", "types"]


_FUNCTIONAL = "broadcast_tensors cdist einsum meshgrid norm split tensordot unique"
functional = stub_module(
    "functional",
    F=nn.functional,
    Tensor=Tensor,
    **{name: getattr(public, name) for name in _FUNCTIONAL.split()},
)
export = stub_module("export", Dim=onnx.Dim)
fx = stub_module("fx", wrap=compile)
profiler = stub_module("profiler", record_function=record_function)
types = stub_module(
    "types",
    Device=public.device | str | int | None,
    Number=int | float | bool,
    Tensor=Tensor,
    _device=public.device,
    _dtype=public.dtype,
    _size=list[int] | tuple[int, ...],
)
